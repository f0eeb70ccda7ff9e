"""The law of z that explains many tasks, each summed up by a quadratic misfit: empirical Bayes, by EM.

The covariance is drawn towards a diagonal target, as if some further tasks had come from it. That keeps the
directions that no training task happened to show, and drops those that are only noise. The target's size, decay and
pull are fitted to tasks that the covariance has not seen.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import polygamma

from elliptic.arrays import Array
from elliptic.laplace.posterior import RESOLUTION, Law, Noise, Posterior, Quadratic, inverse

VALIDATION = 4  # one task in so many fits the target
ROUNDS, CLEARLY = 8, 4  # rounds of EM after any change, and a gain in -2 log probability
PULL = 0.3  # at first: the target's weight against the tasks, over sqrt(directions / tasks): the size of sampling noise
VARIANCES, LEAST_SPREAD = (1e-9, 100.0), 0.03  # bounds on a target, and on the spread of log sigma


@dataclass(eq=False)
class Target:
    """The variances exp(weights @ features). The weights are about 0, within their `doubts`."""

    features: Array
    doubts: Array
    weights: Array = field(init=False)

    def __post_init__(self) -> None:
        self.weights = np.zeros(len(self.features))

    @property
    def variances(self) -> Array:
        return np.clip(np.exp(self.weights @ self.features), *VARIANCES)

    def adapt(self, found: Array, expected: Array, count: int) -> None:
        """A damped Newton step towards variances for which the squared scores are as large as expected."""
        found, expected = (count / 2 * self.variances * scores for scores in (found, expected))
        slope = self.features @ (found - expected) - self.weights / self.doubts**2
        curvature = self.features * np.maximum(expected, 0) @ self.features.T + np.diag(self.doubts**-2.0)
        step = np.linalg.solve(curvature, slope)
        self.weights = self.weights + 0.7 * step / max(1.0, abs(step @ self.features).max())


@dataclass(frozen=True, eq=False)
class Scores:
    """Means over tasks, in the coordinates in which the law is standard: of the posterior mean, of its square,
    and of the share of the variance that the data remove. The last two agree if the law is right."""

    mean: Array
    square: Array
    information: Array
    cost: float  # -2 log of the tasks' probability, up to a constant


class EmpiricalBayes:
    """`law` is for a new task, and `noise` for its noise. `fit` improves both."""

    def __init__(self, features: Array, doubts: Array, sigmas: Array) -> None:
        self.target, self.mean_target = Target(features, doubts), Target(features, doubts)
        self.law = self._law = Law.standard(features.shape[1])
        self.sigmas, self.noise = sigmas.copy(), Noise(float(np.median(sigmas)), 0.3)
        self.pull = PULL
        self._squares, self._freedoms = np.zeros((2, len(sigmas)))

    def fit(self, misfits: Sequence[Quadratic]) -> None:
        """The first call also chooses the target's pull: it is changed threefold for as long as that helps."""
        everyone, first = np.arange(len(misfits)), not self._freedoms.any()
        cost = self._validate(misfits, ROUNDS * (3 if first else 1))
        for factor in (1 / 3, 3) if first else ():
            start = self.pull
            for _ in range(2):
                trial = copy.deepcopy(self)
                trial.pull *= factor
                if (trial_cost := trial._validate(misfits, ROUNDS)) > cost - CLEARLY:
                    break
                cost, self.__dict__ = trial_cost, vars(trial)
            if self.pull != start:
                break
        for _ in range(ROUNDS):
            self._improve(misfits, everyone)

    def _validate(self, misfits: Sequence[Quadratic], rounds: int) -> float:
        """Fit the law to most tasks and the target to the others, and give -2 log of the others' probability."""
        everyone = np.arange(len(misfits))
        unseen = everyone % VALIDATION == 0
        for _ in range(rounds):
            self._improve(misfits, everyone[~unseen])
            scores, unwhiten = self._expect(misfits, everyone[unseen], self.law), _inverse_root(self.law)
            found, expected = (
                np.sum(part @ unwhiten * unwhiten, 0) for part in (scores.square, scores.information)
            )
            self.target.adapt(found, expected, int(unseen.sum()))
            self._adapt_noise()
        return scores.cost

    def _expect(self, misfits: Sequence[Quadratic], tasks: Array, law: Law) -> Scores:
        """The E step. Each task's noise level is renewed on the way."""
        modes, covariance, cost = (
            [],
            np.zeros(law.covariance.shape),
            2 * len(tasks) * np.log(np.diag(law.root)).sum(),
        )
        for j in tasks:
            least = np.sqrt(RESOLUTION * np.diag(misfits[j].gram) @ np.diag(law.covariance))
            self.sigmas[j] = max(self.sigmas[j], least)
            posterior = Posterior(misfits[j], law.mean, law.precision, self.sigmas[j])
            self._squares[j] = max(posterior.squared, posterior.freedom * least**2)
            self._freedoms[j] = posterior.freedom
            cost += posterior.squared / self.sigmas[j] ** 2 + 2 * misfits[j].count * np.log(self.sigmas[j])
            cost += law.distance(posterior.mode) + posterior.log_determinant
            modes.append(posterior.mode - law.mean)
            covariance += posterior.covariance / len(tasks)
        unwhiten = _inverse_root(law)
        white = modes @ unwhiten.T
        information = np.eye(len(unwhiten)) - unwhiten @ covariance @ unwhiten.T
        return Scores(
            white.mean(0), white.T @ white / len(tasks), _of_eigenvalues(information, _positive), float(cost)
        )

    def _improve(self, misfits: Sequence[Quadratic], tasks: Array) -> None:
        """The M step: Newton's for the mean, and for the covariance the minorise-maximise step of Zhou, Hu, Zhou and
        Lange (2019), which has EM's fixed points but shrinks a needless variance geometrically."""
        old, count, size = self._law, len(tasks), len(self.law.mean)
        scores, root, unwhiten = self._expect(misfits, tasks, old), old.root, _inverse_root(old)

        widths = self.mean_target.variances
        doubt = root @ inverse(count * scores.information + root.T / widths @ root)[0] @ root.T
        mean = old.mean + doubt @ (count * scores.mean @ unwhiten - old.mean / widths)
        self.mean_target.adapt((mean / widths) ** 2, (1 - np.diag(doubt) / widths) / widths, 1)

        weight, variances = self.pull * np.sqrt(size / count), self.target.variances
        shift = unwhiten @ (mean - old.mean)
        moved = scores.information @ shift
        square = (
            scores.square
            - np.outer(scores.mean, scores.mean)
            + np.outer(scores.mean - moved, scores.mean - moved)
        )
        left = np.linalg.cholesky(scores.information + weight * np.eye(size))
        right = square + weight * unwhiten * variances @ unwhiten.T
        outer = solve_triangular(
            left, root.T, lower=True
        ).T  # the new covariance X solves X (left left^T) X = right
        covariance = (
            outer @ _of_eigenvalues(left.T @ right @ left, lambda x: np.sqrt(np.maximum(x, 1e-8))) @ outer.T
        )
        self._law = Law(mean, covariance)

        # Where the tasks exceed the target, it has only diluted them.
        scales = np.sqrt(np.outer(variances, variances))
        excess = scales * _of_eigenvalues(covariance / scales, lambda x: _positive(x - 1))
        self.law = Law(mean, covariance + weight * excess + doubt)

    def _adapt_noise(self) -> None:
        """Each task's level is its own estimate, drawn to the common one as far as the tasks agree."""
        squares, freedoms, common = self._squares, self._freedoms, self.noise.sigma**2
        common *= np.sum(squares / self.sigmas**2) / freedoms.sum()
        if (enough := freedoms > 2).sum() > 1:
            logs = np.log(squares[enough] / freedoms[enough])
            excess = logs.var(ddof=1) - polygamma(1, freedoms[enough] / 2).mean()
        else:
            excess = 0.0
        readings = Noise(1.0, spread := max(float(max(excess, 0)) ** 0.5 / 2, LEAST_SPREAD)).readings
        variances = (readings * common + squares) / (readings + freedoms)
        self.sigmas, self.noise = (
            np.sqrt(variances),
            Noise(float(np.exp(np.log(variances).mean() / 2)), spread),
        )


def _inverse_root(law: Law) -> Array:
    return solve_triangular(law.root, np.eye(len(law.mean)), lower=True)


def _positive(x: Array) -> Array:
    return np.maximum(x, 0)


def _of_eigenvalues(matrix: Array, function: Callable[[Array], Array]) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * function(values) @ vectors.T
