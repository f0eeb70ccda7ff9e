"""The learners of the proofs against the one-layer model of Cole et al., on its own task, with the bounds of both."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from elliptic.published import Prompts, SineTask, condensed_normals
from icl_theory.baseline_training import fit_baseline
from icl_theory.experiments.learned import QUERIES, NoisyLaw
from icl_theory.learned_bounds import learn_span, predict_in_span, span_bound

NOISE, TRAINING_PAIRS, SWEEPS = 0.01, 64, 20


class Point(NamedTuple):
    """Risks over E|u|^2 at one (m, n, N). The measured ones have a sample for each test task."""

    ours: NDArray
    our_bound: float
    theirs: NDArray
    their_rate: float  # 1/m + 1/n^2 + 1/sqrt(N), which is quoted for exact data, without a constant
    their_floor: float  # no weights of the one-layer model have a lower risk
    no_prompt: float  # the risk of always using the mean solution operator
    untrained: NDArray  # least squares on the test prompt alone


def exact_data(rng: Generator, d: int, counts: list[int], pairs: int, tests: int) -> list[Point]:
    """For each count of training tasks. The law is cut off at the largest solution operator that is drawn."""
    task = SineTask(d)
    training, unseen = np.split(T := task.operators(rng, max(counts) + tests), [max(counts)])
    long, short = task.prompts(rng, training, TRAINING_PAIRS), task.prompts(rng, unseen, pairs)
    bases = [learn_span(long.loads[:tasks], long.solutions[:tasks]) for tasks in counts]
    alpha, rank = 1 / np.linalg.matrix_norm(T, ord=2).max(), len(bases[-1])
    size = np.sum(task.root**2) / alpha**2
    queries, untrained = rng.standard_normal((QUERIES, d)) @ task.root, _untrained_risk(task, unseen, short)
    points = []
    for tasks, basis in zip(counts, bases, strict=True):
        predicted = predict_in_span(basis, short.loads, short.solutions, queries, alpha)
        ours = np.sum((predicted - queries @ unseen.mT) ** 2, axis=(1, 2)) / QUERIES
        theirs = _one_layer_risk(task, training[:tasks], unseen, pairs, 0.0)
        points.append(
            _point(ours, span_bound(size, rank, tasks), theirs, untrained, T @ task.root, pairs, tasks)
        )
    return points


def noisy_data(rng: Generator, d: int, tasks: int, lengths: list[int], tests: int) -> list[Point]:
    """For each length of the test prompt. The law is uniform on 1,024 drawn tasks, so its constants are known."""
    task = SineTask(d)
    T = task.operators(rng, 1024)
    law = NoisyLaw(rng, T @ task.root, task.sigma(NOISE), condensed_normals)
    moment, floor = law.trained(tasks, TRAINING_PAIRS), law.bounds.floor(tasks, TRAINING_PAIRS)
    points = []
    for pairs in lengths:
        ours = law.errors(moment, floor, pairs, tests)["ridge"]
        bound = law.ridge_bound(tasks, TRAINING_PAIRS, pairs, 1024)
        theirs = _one_layer_risk(task, T, T, pairs, law.sigma)
        untrained = _untrained_risk(task, T, task.prompts(rng, T, pairs, NOISE))
        points.append(_point(ours, bound, theirs, untrained, law.T, pairs, tasks))
    return points


def _one_layer_risk(task: SineTask, training: NDArray, tests: NDArray, pairs: int, sigma: float) -> NDArray:
    """The model is fitted to its closed-form risk at the test's own length, which favours it."""
    F = task.root**2
    return fit_baseline(training, F, pairs, sigma, sweeps=SWEEPS).risk(tests, F, pairs, sigma)


def _untrained_risk(task: SineTask, T: NDArray, prompts: Prompts) -> NDArray:
    fitted = (np.linalg.pinv(prompts.loads) @ prompts.solutions).mT
    return np.sum(((fitted - T) @ task.root) ** 2, axis=(1, 2))


def _point(
    ours: NDArray, bound: float, theirs: NDArray, untrained: NDArray, T: NDArray, pairs: int, tasks: int
) -> Point:
    """T holds the solution operators for whitened loads."""
    power, spread = np.sum(T**2) / len(T), T.var(axis=0).sum()
    rate = 1 / pairs + 1 / TRAINING_PAIRS**2 + tasks**-0.5
    return Point(
        ours / power, bound / power, theirs / power, rate, 2 / (pairs + 2), spread / power, untrained / power
    )
