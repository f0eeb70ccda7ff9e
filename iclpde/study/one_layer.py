"""The one-layer model of Cole et al. on its own task: against other methods, under shifts, and its rates."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from elliptic.published import SineTask
from icl_theory import doubling_head
from icl_theory.baseline import Baseline, family_free
from icl_theory.baseline_training import fit_baseline, train_baseline

LONG, SHORT, NOISE, QUERIES = 32_000, 8, 0.01, 50
WEAK, ONE_LAYER = "weak form, 8 pairs", "one layer, 32,000 pairs"
HOME = SineTask()
Errors = dict[str, NDArray]  # each task's mean relative error, by norm


def fitted(rng: Generator, level: float, tasks: int, sweeps: int) -> dict[str, Baseline]:
    """The weights for a long prompt with this level of noise, fitted once for each norm."""
    T = HOME.operators(rng, tasks)
    return {
        norm: fit_baseline(T, HOME.root**2, LONG, HOME.sigma(level), np.diag(weights), sweeps)
        for norm, weights in HOME.norms.items()
    }


def _head(level: float) -> partial[NDArray]:
    return partial(doubling_head, depth=32, step=0.01, ridge=level**2 + 1e-6)


def compare(
    rng: Generator, tasks: int, few: list[int], training: tuple[int, int], own_prompt: bool
) -> Iterator[dict[tuple[str, int], Errors]]:
    """The errors by method and pairs: on exact solutions, and then on noisy ones.

    The weak form gets `few` pairs, which are those of another task unless `own_prompt`.
    """
    T, queries = HOME.operators(rng, tasks), HOME.queries(rng, tasks, QUERIES)
    many, identity = [SHORT, 128, 2000, LONG], Baseline(np.eye(HOME.d), np.linalg.inv(HOME.root**2))
    for level in (0.0, NOISE):
        prompts = {m: HOME.prompts(rng, T, m, level) for m in sorted({*few, 4, 16, *many})}
        predictions = {("no prompt: a = V = 1", 0): queries @ HOME.nominal.T}
        for m in many:
            predictions["one layer, P = I and Q = inverse of F", m] = identity(prompts[m].moment, queries)
        for norm, model in fitted(rng, level, *training).items():
            predictions[f"one layer, P and Q fitted in {norm}", LONG] = model(prompts[LONG].moment, queries)
        for m in (4, SHORT, 16, 128):
            f, u = prompts[m].loads, prompts[m].solutions
            ridge = HOME.d * HOME.sigma(level) ** 2 * np.sum(f**2, axis=(1, 2)) / np.sum(u**2, axis=(1, 2))
            predictions["family-free", m] = family_free(f, u, queries, ridge)
        for m in few:
            given = prompts[m] if own_prompt else HOME.prompts(rng, np.roll(T, 1, axis=0), m, level)
            predictions["weak form", m] = HOME.weak_form(given, queries, _head(level))
        yield {row: HOME.errors(predicted, queries @ T.mT) for row, predicted in predictions.items()}


def under_shift(rng: Generator, task: SineTask, tasks: int, models: dict[str, Baseline]) -> dict[str, Errors]:
    """The errors by method on a shifted task, with all weights as they were made for the published one."""
    T, queries = task.operators(rng, tasks), task.queries(rng, tasks, QUERIES)
    short, long = (task.prompts(rng, T, pairs, NOISE) for pairs in (SHORT, LONG))
    score = partial(task.errors, exact=queries @ T.mT)
    return {
        WEAK: score(HOME.weak_form(short, queries, _head(NOISE))),
        ONE_LAYER: {norm: score(model(long.moment, queries))[norm] for norm, model in models.items()},
        "no prompt": score(queries @ HOME.nominal.T),
    }


class Risks:
    """The model's risk against N, m and n, over a finite population of tasks with d = 4."""

    TRAINING_PAIRS = 64

    def __init__(self, rng: Generator, tasks: int) -> None:
        self.rng, self.task = rng, SineTask(d=4)
        self.T, self.F = self.task.operators(rng, tasks), self.task.root**2

    def trained(self, tasks: int) -> Baseline:
        """From one prompt and one query for each of this many random tasks."""
        T, queries = self.T[self.rng.integers(len(self.T), size=tasks)], self.task.queries(self.rng, tasks, 1)
        moments = self.task.prompts(self.rng, T, self.TRAINING_PAIRS).moment
        return train_baseline(moments, queries[:, 0], (queries @ T.mT)[:, 0])

    def excess(self, models: list[list[Baseline]]) -> NDArray:
        """Each model's risk above the least one, at the length of the training prompts."""
        setting = self.T, self.F, self.TRAINING_PAIRS
        least = fit_baseline(*setting).risk(*setting).mean()
        return np.array([[model.risk(*setting).mean() - least for model in row] for row in models])

    def simulated(self, model: Baseline, lengths: list[int]) -> tuple[NDArray, NDArray]:
        """On drawn prompts, the squared distance to the solutions and to the output for an endless prompt."""
        queries = self.task.root  # a sum over the rows of F^(1/2) is the mean over all queries
        moments = [self.task.prompts(self.rng, self.T, m).moment for m in lengths]
        outputs = np.array([model(moment, queries) for moment in moments])
        exact, limit = queries @ self.T.mT, model(self.T @ self.F, queries)
        return np.sum((outputs - exact) ** 2, axis=(2, 3)), np.sum((outputs - limit) ** 2, axis=(2, 3))

    def lower_bound(self, lengths: list[int]) -> NDArray:
        """No P and Q have a risk below 2 E|u|^2 / (m + 2)."""
        return 2 * np.sum((self.task.root @ self.T.mT) ** 2) / len(self.T) / np.add(lengths, 2)

    def bias(self, pairs: float, sweeps: int) -> float:
        """The risk on an endless prompt of the weights that are best for this many pairs."""
        return fit_baseline(self.T, self.F, pairs, sweeps=sweeps).risk(self.T, self.F, np.inf).mean()
