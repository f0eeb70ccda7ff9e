"""Learns an `OperatorLaw` from prompts. The modes come from most tasks, and the variances from the others.

Modes always fit their own tasks too well, so only tasks that were held out show how large the remainder is.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from icl_theory.learning.law import Condensed, OperatorLaw, Posterior
from icl_theory.learning.threads import in_threads

MOST_MODES = 256
MOST_ROUNDS = 40
WORK = 1e11  # multiplications for all rounds together, of which there are at least two
SETTLED = 1e-3  # gain in the held-out deviance per entry, for each round
ROWS_PER_ENTRY = 100  # of x, from which the information's correlations are taken
LAST_LEVEL = 0.1  # the share of the remainder that the last round takes for noise
LEAST_REMAINDER = (
    1e-10  # of the modes' variance in an entry. With less, round-off would swamp the solve for z
)
TINY = 1e-300
ROUND_OFF = 1e-24  # the least noise variance, where y has the mean square 1


def fit_law(tasks: Sequence[Condensed], held_out: Sequence[Condensed]) -> Iterator[OperatorLaw]:
    """Each law that it yields explains the held-out tasks better than the last."""
    (p, q), pairs = (tasks[0].x.shape[1], tasks[0].y.shape[1]), np.mean([len(task.x) for task in tasks])
    count = sum(task.count for task in tasks)
    mean = sum(task.x.T @ task.y for task in tasks) / count  # x has the second moment I
    sizes = np.sum([np.sum((task.y - task.x @ mean) ** 2, 0) + task.spare for task in tasks], 0) / count
    noise = max(sizes.min() / 2, ROUND_OFF)
    law = OperatorLaw(
        mean, np.zeros((p, q, 0)), sizes + noise, np.full(p, 1 / p), 1e-8, 0.01, noise, 0 * mean
    )
    entries, work, history = q * sum(task.count for task in held_out), 0.0, list[float]()
    while True:
        law, deviance = fit_variances(law, held_out, 2 if history else 12)
        if deviance < min(history, default=np.inf):
            yield law
        history.append(deviance)
        stalled = len(history) > 3 and min(history[:-3]) - min(history[-3:]) < 3 * SETTLED * entries
        # Where the remainder outweighs the noise it is a long tail of real modes, and half the work is kept for those.
        has_tail = np.median(law.rows) * law.columns.sum() > law.noise
        if stalled or len(history) > MOST_ROUNDS or (work > WORK / (1 + has_tail) and len(history) > 2):
            break
        work += len(tasks) * pairs * q * law.rank * (p + law.rank / 2)
        law = _with_new_modes(law, tasks)
    if has_tail:
        law, deviance = fit_variances(_with_new_modes(law, tasks, LAST_LEVEL), held_out, 2)
        if deviance < min(history):
            yield law


def fit_variances(law: OperatorLaw, tasks: Sequence[Condensed], steps: int) -> tuple[OperatorLaw, float]:
    """MacKay's fixed point for the likelihood: each variance is multiplied by the squares seen over those expected.

    The deviance is that of the law returned.
    """
    of_modes = np.sum(law.modes**2, 2)
    for _ in range(steps):
        seen, expected = np.sum(_of_posteriors(_squares, law, tasks), 0)
        # The last two rows stand for the unmodelled part and the noise, which share their squares.
        columns = law.weights * (seen[:-1] @ law.rows / (expected[:-1] @ law.rows + TINY) + 1e-2) ** 0.5
        rows = law.rows * (columns @ seen[:-1] / (columns @ expected[:-1]) + 1e-2) ** 0.5
        rows = np.maximum(rows, LEAST_REMAINDER * np.max(of_modes / columns[:-2, None], 0))
        noise = max(law.noise * seen[-1].sum() / expected[-1].sum(), ROUND_OFF)
        law = replace(
            law, rows=rows, columns=columns[:-2], outside=columns[-2], unmodelled=columns[-1], noise=noise
        )
    return law, sum(_of_posteriors(lambda posterior: posterior.deviance, law, tasks))


def adapted(law: OperatorLaw, prompt: Condensed, steps: int = 20) -> OperatorLaw:
    """With the sizes of the modes, the remainder and the noise that suit one prompt, if they exceed the law's."""
    factors, weights = np.ones(3), np.outer(law.weights, law.rows)
    for _ in range(steps):
        posterior = Posterior(law.scaled(*factors), prompt)
        squares = _squares(posterior)
        of_modes = posterior.z @ posterior.z, np.sum(1 - posterior.precisions * posterior.variances)
        seen, expected = np.transpose(
            [of_modes, np.sum(weights * squares[:, :-1], (1, 2)), squares[:, -1].sum(1)]
        )
        factors = np.maximum(1, factors * seen / np.maximum(expected, TINY))
    return law.scaled(*factors)


def _squares(posterior: Posterior) -> NDArray:
    """(2, p + 3, q): the squared scores of T's entries, of S and of the error, and what the law expects of them."""
    prompt, floor = posterior.prompt, posterior.floor
    seen = np.sum(posterior.residual**2 / posterior.variances, 0) + prompt.spare / floor**2
    expected = posterior.precisions.sum(0) + (prompt.count - len(prompt.x)) / floor
    of_entries = posterior.x.T**2 @ posterior.precisions
    outside = np.sum((posterior.w.T @ (posterior.residual / np.sqrt(posterior.variances))) ** 2, 0)
    of_outside = np.sum(posterior.w**2, 1) @ posterior.precisions
    return np.array(
        [[*posterior.score**2, outside, seen, seen], [*of_entries, of_outside, expected, expected]]
    )


def _with_new_modes(law: OperatorLaw, tasks: Sequence[Condensed], level: float = 1.0) -> OperatorLaw:
    """The principal components of an unbiased estimate of each task's T, with the estimates' noise taken off.

    That noise is taken as `level` times what the law says.
    """
    seen = _of_posteriors(attrgetter("z", "score", "information", "x", "variances"), law, tasks)
    *stacked, xs, variances = zip(*seen, strict=True)
    z, scores, informations = map(np.array, stacked)
    usual = informations.mean(0)
    shares = np.mean(informations / usual, (1, 2))[:, None]  # of a usual prompt's information
    root = _information_root(xs, variances, usual / level)
    inverse = np.linalg.inv(root)
    # One step of Fisher scoring from the modes' own fit. In these units its noise has the variance 1.
    operators = z @ _times(root, law.modes).reshape(usual.size, -1).T
    operators += _times(inverse.mT, np.moveaxis(scores, 0, -1)).reshape(usual.size, -1).T / (shares * level)
    weights = shares / shares.sum()
    mean = np.sum(weights * operators, 0)
    spectrum, directions = _principal(np.sqrt(weights) * (operators - mean))

    # The spiked covariance model gives the variance that a sample's component has in the population.
    ratio = usual.size / len(tasks)
    rank = min(MOST_MODES, np.sum(spectrum > (1 + ratio**0.5) ** 2))
    excess = spectrum[:rank] - 1 - ratio
    spikes = (excess + np.sqrt(excess**2 - 4 * ratio)) / 2
    modes = directions[:, :rank] * np.sqrt(spikes * (1 - ratio / spikes**2) / (1 + ratio / spikes))
    # Entries of T that are no larger than their estimates' noise are shrunk towards 0.
    mean = mean.reshape(usual.shape) + _times(root, law.mean[..., None])[..., 0]
    modes = modes.reshape(*usual.shape, rank)
    kept_mean = _signal_share(mean**2 * len(tasks), 1)
    kept_modes = _signal_share(np.sum(modes**2, 2) * len(tasks) / max(rank, 1), rank)
    doubt = law.noise / sum(task.count for task in tasks) * (kept_mean + rank * kept_modes)
    mean, modes = (
        _times(inverse, (kept_mean * mean)[..., None]),
        _times(inverse, kept_modes[..., None] * modes),
    )
    return replace(law, mean=mean[..., 0], modes=np.ascontiguousarray(modes), doubt=doubt)


def _information_root(xs: Sequence[NDArray], variances: Sequence[NDArray], diagonal: NDArray) -> NDArray:
    """(q, p, p): for each entry of y, R with R^T R = a usual prompt's information on that column of T.

    The diagonal alone would stall the fit in directions that few prompts show. But those few know more than a usual
    prompt does, and would overshoot, so an eigenvalue of the correlations that is below 1 is raised to its root.
    """
    enough = 1 + np.searchsorted(np.cumsum([len(x) for x in xs]), ROWS_PER_ENTRY * len(diagonal))
    x = np.vstack(xs[:enough])
    information = np.array([x.T / column @ x for column in np.vstack(variances[:enough]).T])
    sizes = np.sqrt(information.diagonal(axis1=1, axis2=2))
    values, vectors = np.linalg.eigh(information / sizes[:, None] / sizes[..., None])
    return (
        vectors
        * np.maximum(values, np.sqrt(np.maximum(values, 1e-4)))[:, None] ** 0.5
        @ vectors.mT
        * np.sqrt(diagonal.T)[:, None]
    )


def _times(matrices: NDArray, operators: NDArray) -> NDArray:
    """Each column of the operators (p, q, count), times its own matrix."""
    return (matrices @ operators.swapaxes(0, 1)).swapaxes(0, 1)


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
