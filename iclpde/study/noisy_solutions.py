"""The prompt-length study for noise on u, which is outside the main theorem."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from elliptic import cramer_rao, ridge, whitened_instruments
from iclpde.cells import cell_seed
from iclpde.evidence import Evidence, Plot, Series
from iclpde.study.plots import YLABEL, measured, rms
from iclpde.study.subjects import Subject
from iclpde.study.summary import slope
from iclpde.study.sweeps import Records
from iclpde.study.trial import Draw
from iclpde_errors import InputError

ESTIMATORS = ("whitened instruments", "least squares")
PLOT = "noise-on-u"


def measure_task(subject: Subject, lengths: Sequence[int], draws: int, seed: int, task: int) -> Records:
    """Relative rms errors of both estimators, and the Cramer-Rao bound of the same loads, for each length."""
    study = subject.study()
    draw, problem, family = Draw(study, cell_seed(seed, task)), study.problem, study.problem.family
    z, sigma, rng = study.z(draw.task.y), problem.sigma("u", subject.noise), draw.rng("noise")
    metric = draw.Sigma_J / np.outer(study.radius, study.radius)
    squares = np.full((3, len(lengths), draws), np.inf)
    for repeat in range(draws):
        longest = problem.prompt(rng, z, lengths[-1], noisy="u", sigma=sigma)
        for point, prompt in enumerate(longest[:pairs] for pairs in lengths):
            estimates = (
                whitened_instruments(family, prompt, box=problem.tasks),
                ridge(family, prompt, tests=study.tests, box=problem.tasks),
            )
            squares[:2, point, repeat] = [problem.prediction_mse(at.z, z, study.gram) for at in estimates]
            with suppress(InputError):  # these loads do not determine z, so the bound is infinite
                squares[2, point, repeat] = np.sum(cramer_rao(family, z, prompt, sigma) * metric)
    return dict(zip((*ESTIMATORS, "Cramer-Rao"), np.sqrt(squares.mean(axis=-1)) / study.scale, strict=True))


def section(lengths: Sequence[int], records: Records) -> Evidence:
    series = [measured(name, lengths, records[name] ** 2) for name in ESTIMATORS]
    least, title = rms(records["Cramer-Rao"]) ** 2, "Error against prompt length, noise on $u$"
    series.append(Series("Cramér-Rao bound", lengths, least, style="predicted", group=ESTIMATORS[0]))
    return Evidence(
        slope("slope of the squared error with instruments", lengths, records[ESTIMATORS[0]], -1),
        [Plot(PLOT, title, "pairs $m$", YLABEL, series, slopes=(-1,))],
        method="[Whitened instruments](instruments.md) with two passes, and least squares on the study's test "
        "functions, both projected onto the ranges. The Cramér-Rao bound is for unbiased estimators.",
    )
