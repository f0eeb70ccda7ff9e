"""Learns an `OperatorLaw` from prompts. The modes come from most tasks, and the variances from the others.

Modes always fit their own tasks too well, so only tasks that were held out show how large the remainder is.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from icl_theory.learning.law import Condensed, OperatorLaw, Posterior
from icl_theory.learning.threads import in_threads

MOST_MODES = 320
MOST_ROUNDS = 40
WORK = 1e11  # multiplications for all rounds together, of which there are at least two
SETTLED = 1e-3  # gain in the held-out deviance per entry, for each round
ROUND_OFF = 1e-12  # the least noise variance, where y has the mean square 1


def fit_law(tasks: Sequence[Condensed], held_out: Sequence[Condensed]) -> Iterator[OperatorLaw]:
    """Each law that it yields explains the held-out tasks better than the last."""
    (p, q), pairs = (tasks[0].x.shape[1], tasks[0].y.shape[1]), np.mean([len(task.x) for task in tasks])
    count = sum(task.count for task in tasks)
    mean = sum(task.x.T @ task.y for task in tasks) / count  # x has the second moment I
    sizes = np.sum([np.sum((task.y - task.x @ mean) ** 2, 0) + task.spare for task in tasks], 0) / count
    noise = max(sizes.min() / 2, ROUND_OFF)
    law = OperatorLaw(mean, np.zeros((p, q, 0)), sizes + noise, np.full(p, 1 / p), 0.01, noise, 0 * mean)
    entries, work, history = q * sum(task.count for task in held_out), 0.0, list[float]()
    while True:
        law, deviance = fit_variances(law, held_out, 2 if history else 12)
        if deviance < min(history, default=np.inf):
            yield law
        history.append(deviance)
        stalled = len(history) > 3 and min(history[:-3]) - min(history[-3:]) < 3 * SETTLED * entries
        if stalled or len(history) > MOST_ROUNDS or (work > WORK and len(history) > 2):
            return
        work += len(tasks) * pairs * q * law.rank * (p + law.rank / 2)
        law = _with_new_modes(law, tasks)


def fit_variances(law: OperatorLaw, tasks: Sequence[Condensed], steps: int) -> tuple[OperatorLaw, float]:
    """MacKay's fixed point for the likelihood: each variance is multiplied by the squares seen over those expected.

    The deviance is that of the law returned.
    """
    for _ in range(steps):
        seen, expected = np.sum(_of_posteriors(_squares, law, tasks), 0)
        # The last two rows stand for the unmodelled part and the noise, which share their squares.
        columns = np.r_[law.columns, law.unmodelled]
        columns *= (seen[:-1] @ law.rows / (expected[:-1] @ law.rows) + 1e-2) ** 0.5
        rows = law.rows * (columns @ seen[:-1] / (columns @ expected[:-1]) + 1e-2) ** 0.5
        noise = max(law.noise * seen[-1].sum() / expected[-1].sum(), ROUND_OFF)
        law = replace(law, rows=rows, columns=columns[:-1], unmodelled=columns[-1], noise=noise)
    return law, sum(_of_posteriors(lambda posterior: posterior.deviance, law, tasks))


def adapted(law: OperatorLaw, prompt: Condensed, steps: int = 20) -> OperatorLaw:
    """With the sizes of the remainder and the noise that suit one prompt, if they are larger than the law's."""
    remainder = noise = 1.0
    weights = np.outer(np.r_[law.columns, law.unmodelled], law.rows)
    for _ in range(steps):
        seen, expected = _squares(Posterior(law.scaled(remainder, noise), prompt))
        remainder = max(1.0, remainder * np.sum(weights * seen[:-1]) / np.sum(weights * expected[:-1]))
        noise = max(1.0, noise * seen[-1].sum() / expected[-1].sum())
    return law.scaled(remainder, noise)


def _squares(posterior: Posterior) -> NDArray:
    """(2, p + 2, q): the squared score of each entry of T and of the error, and what the law expects of it."""
    prompt, floor = posterior.prompt, posterior.floor
    seen = np.sum(posterior.residual**2 / posterior.variances, 0) + prompt.spare / floor**2
    expected = posterior.precisions.sum(0) + (prompt.count - len(prompt.x)) / floor
    of_entries = posterior.x.T**2 @ posterior.precisions
    return np.array([[*posterior.score**2, seen, seen], [*of_entries, expected, expected]])


def _with_new_modes(law: OperatorLaw, tasks: Sequence[Condensed]) -> OperatorLaw:
    """The principal components of an unbiased estimate of each task's T, with the estimates' noise taken off."""

    def estimate(posterior: Posterior) -> tuple[NDArray, NDArray, NDArray]:
        return posterior.z, posterior.score.ravel(), posterior.information.ravel()

    z, scores, informations = map(np.array, zip(*_of_posteriors(estimate, law, tasks), strict=True))
    root = np.sqrt(informations.mean(0))
    shares = np.mean(informations / root**2, 1, keepdims=True)  # of a usual prompt's information
    # One step of Fisher scoring from the modes' own fit. In these units its noise has the variance 1.
    operators = z @ law.modes.reshape(len(root), -1).T * root + scores / (shares * root)
    weights = shares / shares.sum()
    mean = np.sum(weights * operators, 0)
    variances, directions = _principal(np.sqrt(weights) * (operators - mean))

    # The spiked covariance model gives the variance that a sample's component has in the population.
    ratio = len(root) / len(tasks)
    rank = min(MOST_MODES, np.sum(variances > (1 + ratio**0.5) ** 2))
    excess = variances[:rank] - 1 - ratio
    spikes = (excess + np.sqrt(excess**2 - 4 * ratio)) / 2
    modes = directions[:, :rank] * np.sqrt(spikes * (1 - ratio / spikes**2) / (1 + ratio / spikes))
    # Entries of T that are no larger than their estimates' noise are shrunk towards 0.
    mean, modes = (
        (mean + law.mean.ravel() * root).reshape(law.mean.shape),
        modes.reshape(*law.mean.shape, rank),
    )
    kept_mean = _signal_share(mean**2 * len(tasks), 1)
    kept_modes = _signal_share(np.sum(modes**2, 2) * len(tasks) / max(rank, 1), rank)
    root, pairs = root.reshape(mean.shape), sum(task.count for task in tasks)
    doubt = law.noise / pairs * (kept_mean + rank * kept_modes)
    return replace(
        law, mean=kept_mean * mean / root, modes=(kept_modes / root)[..., None] * modes, doubt=doubt
    )


def _signal_share(squares: NDArray, count: int) -> NDArray:
    """Wiener's factor for each entry of a matrix, from the mean of `count` squares of signal plus unit noise.

    The signal's variance is fitted as a product of one factor for the row and one for the column. An entry
    that stands far above the noise by itself is kept too.
    """
    variances = np.full(squares.shape, squares.mean() + 1)
    for axis in [0, 1] * 15:
        shares = variances / (1 + variances)
        seen = np.sum(shares * squares / (1 + variances), axis, keepdims=True)
        variances = np.maximum(variances * seen / shares.sum(axis, keepdims=True), 1e-9)
    own = squares - 1 - 3 * np.sqrt(2 / max(count, 1)) - 8 / max(count, 1)
    return 1 - 1 / (1 + np.maximum(variances, own))


def _principal(samples: NDArray) -> tuple[NDArray, NDArray]:
    """The leading eigenvalues and eigenvectors of samples^T samples, from the smaller of the two Gram matrices."""
    wide = len(samples) < samples.shape[1]
    values, vectors = np.linalg.eigh(samples @ samples.T if wide else samples.T @ samples)
    values, vectors = values[::-1][:MOST_MODES], vectors[:, ::-1][:, :MOST_MODES]
    values = np.where(values > 1e-15 * values[0], values, 0)
    return values, samples.T @ vectors / np.sqrt(np.maximum(values, 1e-300)) if wide else vectors


def _of_posteriors[T](
    function: Callable[[Posterior], T], law: OperatorLaw, tasks: Sequence[Condensed]
) -> list[T]:
    return in_threads(lambda task: function(Posterior(law, task)), tasks)
