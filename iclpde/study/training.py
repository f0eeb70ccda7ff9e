"""The risk of a preconditioner that is trained on N of the family's tasks, with prompts of length n."""

import numpy as np
from numpy.typing import ArrayLike

from elliptic.arrays import Array
from elliptic.instruments import Information
from icl_theory.trained_analysis import Moments, Population
from iclpde.cells import cell_seed
from iclpde.evidence import Evidence, Plot, Series
from iclpde.study.family import Study
from iclpde.study.plots import measured
from iclpde.study.subjects import Subject
from iclpde.study.summary import slope
from iclpde.study.sweeps import PAIRS, gather

DEPTH, CLIP = 4, 3.0
MOST_COEFFICIENTS = 32  # since B has K^2 weights
LENGTHS = [1, 4, PAIRS, 64]
PLOTS = ["training-tasks", "training-length"]
SAMPLES_PER_TASK = 64  # the population has this many prompts for each of --tasks
REPEATS = 6  # trainings for each N
LEAST_EXCESS = 1e-7  # a smaller excess risk only shows where L-BFGS stopped
LARGEST_WEIGHT = 4.0  # of an entry of B, where E[H] is the identity


def population(study: Study, pairs: int, samples: int, seed: int) -> Population:
    """Tasks with two noisy prompts each, in coordinates where E[H] = I and the estimate 0 has a risk of 1."""
    rng, task_rng = (np.random.default_rng(cell_seed(seed, purpose)) for purpose in ("prompts", "tasks"))
    root = Information(study.pair_moment).root  # root root^T inverts E H where the pairs determine y
    whiten = study.pair_moment @ root
    unit = np.sqrt(np.mean(np.sum(whiten**2, axis=0)) / 3)
    H, c, z = [], [], []
    for y in task_rng.uniform(-1, 1, (samples // 2, len(study.centre))):
        task = study.task(y)
        for _ in range(2):
            G, b = task.equations(rng, pairs, condensed=True)
            noise = rng.standard_normal(len(b)).reshape(-1, len(study.noise_root)) @ study.noise_root
            G = G @ root
            H.append(G.T @ G / pairs)
            c.append(G.T @ (b + noise.ravel()) / (pairs * unit))
            z.append(y @ whiten / unit)
    moments = Moments(np.stack(H, axis=-1), np.stack(c, axis=-1))
    return Population(moments, np.array(z), DEPTH, CLIP, LARGEST_WEIGHT * root.shape[1])


def counts(tasks: int) -> list[int]:
    """The values of N, up to half the population."""
    return [4**power for power in range(1, 12) if 4**power <= SAMPLES_PER_TASK * tasks / 2]


def measure(subject: Subject, pairs: int, tasks: int, seed: int) -> dict[str, Array | float]:
    """Risks at each N for the usual prompt length, and at the largest N for the others."""
    samples = population(subject.study(), pairs, SAMPLES_PER_TASK * tasks, seed)
    sizes = counts(tasks) if pairs == PAIRS else counts(tasks)[-1:]
    curve = samples.learning_curve(sizes, REPEATS, np.random.default_rng(cell_seed(seed, "training")))
    safe_step = 1 / np.linalg.eigvalsh(samples.moments.H.T).max()
    constructed = samples.risk(safe_step * np.eye(samples.z.shape[1]))
    return {"risks": curve.risks, "least": curve.least, "bound": curve.bound, "constructed": constructed}


def risk_series(x: list[int], risks: ArrayLike, bounds: ArrayLike) -> list[Series]:
    return [
        measured("$B$ trained", x, risks, "B"),
        Series("its proved bound", x, bounds, style="bound", group="B"),
    ]


def section(tasks: int, by_length: list[dict[str, Array]]) -> Evidence:
    """`by_length` holds what `measure` gives for each of the `LENGTHS`."""
    N, usual = counts(tasks), by_length[LENGTHS.index(PAIRS)]
    excess = usual["risks"] - usual["least"]
    in_N = [
        *risk_series(N, usual["risks"], usual["bound"]),
        Series("$B$ constructed", N, np.full(len(N), usual["constructed"]), style="predicted"),
        measured("its excess risk", N, excess),
    ]
    last = gather([{name: np.atleast_1d(value)[-1] for name, value in at.items()} for at in by_length])
    in_n = risk_series(LENGTHS, last["risks"].T, last["bound"])
    in_n.append(Series("$B$ constructed", LENGTHS, last["constructed"], style="predicted"))
    by_N, by_n = f"Risk against tasks, $n = {PAIRS}$", f"Risk against length, $N = {N[-1]}$"
    plots = [
        Plot(PLOTS[0], by_N, "training tasks $N$", "risk", in_N, slopes=[-1]),
        Plot(PLOTS[1], by_n, "pairs $n = m$", "risk", in_n),
    ]
    resolved = excess.mean(axis=1).min() > LEAST_EXCESS
    return Evidence(
        slope("slope of the excess risk in N", N, np.sqrt(excess), -1) if resolved else [],
        plots,
        method=f"Linear heads with {DEPTH} layers, whose preconditioner $B$ is trained by L-BFGS, {REPEATS} times "
        f"for each point. The population is {SAMPLES_PER_TASK * tasks // 2} tasks with two prompts each, so "
        "the risk is exact. The loss is the squared error of the coefficients in the norm of $E H$, relative "
        f"to that of the estimate 0 and clipped at {CLIP:g}. [The bound](trained-weights.md) takes the "
        "training to be exact, and says nothing where it is above 1.",
    )
