"""The prompt-length study for noise on u, which is outside the main theorem."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

import elliptic
from iclpde.evidence import Plot, Series
from iclpde.study.plots import YLABEL, measured, rms
from iclpde.study.subjects import Subject
from iclpde.study.sweeps import Records
from iclpde.study.trial import Draw
from iclpde_errors import InputError

ESTIMATORS = ("whitened instruments", "least squares")


def measure_task(subject: Subject, lengths: Sequence[int], draws: int, seed: int) -> Records:
    """Relative rms errors of both estimators, and the Cramer-Rao bound of the same loads, for each length."""
    study = subject.study()
    draw, problem, family = Draw(study, seed), study.problem, study.problem.family
    z, sigma, rng = study.z(draw.task.y), problem.sigma("u", subject.noise), draw.rng("noise")
    metric = draw.geometry.sensitivity_moment / np.outer(study.radius, study.radius)
    squares = np.full((3, len(lengths), draws), np.inf)
    for repeat in range(draws):
        prompt = problem.prompt(rng, z, lengths[-1], noisy="u", sigma=sigma)
        for point, pairs in enumerate(lengths):
            estimates = (
                elliptic.whitened_instruments(family, prompt[:pairs], box=problem.tasks),
                elliptic.ridge(family, prompt[:pairs], tests=study.tests, box=problem.tasks),
            )
            squares[:2, point, repeat] = [
                problem.prediction_mse(found.z, z, study.gram) for found in estimates
            ]
            with suppress(InputError):  # these loads do not determine z, so the bound is infinite
                squares[2, point, repeat] = np.sum(
                    elliptic.cramer_rao(family, z, prompt[:pairs], sigma) * metric
                )
    return dict(zip((*ESTIMATORS, "Cramer-Rao"), np.sqrt(squares.mean(axis=-1)) / study.scale, strict=True))


def plot(lengths: Sequence[int], records: Records) -> Plot:
    series = [measured(name, lengths, records[name] ** 2) for name in ESTIMATORS]
    least = rms(records["Cramer-Rao"]) ** 2
    series.append(Series("Cram\u00e9r-Rao bound", lengths, least, style="predicted", group=ESTIMATORS[0]))
    return Plot(
        "noise-on-u", "Error against prompt length, noise on $u$", "pairs $m$", YLABEL, series, slopes=(-1,)
    )
