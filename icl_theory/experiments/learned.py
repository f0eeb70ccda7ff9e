"""The risks of the estimators in `icl_theory.learned_bounds`, on laws of tasks whose constants are known."""

from collections.abc import Callable

import numpy as np
import scipy  # which loads the slow scipy.stats only when it is used
from numpy.random import Generator
from numpy.typing import NDArray

from icl_theory.learned_bounds import (
    NoisyBounds,
    best_linear_risk,
    depth_bound,
    estimate_by_projection,
    estimate_by_ridge,
    estimate_tasks,
    learn_span,
    predict_in_span,
    prior_with_floor,
    second_moment,
    span_system,
)

QUERIES = 32  # drawn at random: clipping is not linear, so a basis of queries would not give the mean

# (rng, tasks, pairs, d) -> rows with the Gram matrix of that many standard normal loads, for each task
Normals = Callable[[Generator, int, int, int], NDArray]


class ExactLaw:
    """Solution operators I + O/2, with one random orthogonal O for each probability, and white loads."""

    ALPHA = 2 / 3

    def __init__(self, rng: Generator, d: int, probabilities: NDArray) -> None:
        self.rng, self.d, self.probabilities = rng, d, probabilities
        self.T = np.eye(d) + scipy.stats.ortho_group.rvs(d, len(probabilities), rng) / 2
        self.size = d / self.ALPHA**2

    def prompts(self, T: NDArray, pairs: int) -> tuple[NDArray, NDArray]:
        loads = self.rng.standard_normal((len(T), pairs, self.d))
        return loads, loads @ T.mT

    def trained(self, tasks: int, pairs: int) -> NDArray:
        """The span of this many random tasks. One that is drawn again adds nothing, so it gets one prompt."""
        drawn = self.rng.multinomial(tasks, self.probabilities) > 0
        return learn_span(*self.prompts(self.T[drawn], pairs))

    def risk(self, basis: NDArray, pairs: int, depth: int | None = None) -> float:
        """The mean over the law and over sampled white queries, with one new prompt for each task."""
        queries = self.rng.standard_normal((QUERIES, self.d))
        predictions = predict_in_span(basis, *self.prompts(self.T, pairs), queries, self.ALPHA, depth)
        return float(
            self.probabilities @ np.sum((predictions - queries @ self.T.mT) ** 2, axis=(1, 2)) / QUERIES
        )

    def depth_bound(self, basis: NDArray, pairs: int, depth: int, samples: int) -> float:
        """For a basis of the whole span."""
        T = self.rng.choice(self.T, samples, p=self.probabilities)
        mu = np.linalg.matrix_norm(span_system(basis, *self.prompts(T, pairs))[0], ord=-2) ** 2
        return depth_bound(self.size, len(basis), 2 * self.d**0.5 / self.ALPHA, pairs, depth, mu)


def hardest_exact_law(rng: Generator, d: int, tasks: int) -> ExactLaw:
    """The law of the lower bound for this many training tasks: I, and one rare task."""
    law = ExactLaw(rng, d, np.array([tasks, 1]) / (tasks + 1))
    law.T[0] = np.eye(d)
    return law


def cube_tasks(rng: Generator, count: int, d: int, rank: int, half_width: float) -> NDArray:
    """Symmetric solution operators about I, from the law of the lower bound under noise."""
    directions = rng.standard_normal((rank, d, d))
    directions[0] = np.eye(d)
    basis = np.linalg.qr((directions + directions.mT).reshape(rank, -1).T).Q.T.reshape(rank, d, d)
    z = scipy.stats.cosine.rvs(scale=half_width / np.pi, size=(count, rank), random_state=rng)
    return np.eye(d) + np.tensordot(z, basis, 1)


class NoisyLaw:
    """The uniform law on the solution operators T, with white loads and noise of deviation sigma on u."""

    def __init__(self, rng: Generator, T: NDArray, sigma: float, normals: Normals) -> None:
        self.rng, self.T, self.sigma, self.normals, self.d = rng, T, sigma, normals, T.shape[-1]
        theta = T.reshape(len(T), -1)
        self.moment, self.rank = theta.T @ theta / len(T), int(np.linalg.matrix_rank(theta))
        left, singular, _ = np.linalg.svd(theta, full_matrices=False)
        x = left[:, : self.rank] * len(T) ** 0.5  # the whitened tasks
        beta = np.linalg.norm(x.T * np.sum(x**2, axis=1) @ x / len(T), 2)
        radius, spectrum = np.linalg.norm(theta, axis=1).max(), singular[: self.rank] ** 2 / len(T)
        self.bounds = NoisyBounds(self.d, sigma, float(radius), spectrum, float(beta))

    def prompts(self, T: NDArray, pairs: int) -> tuple[NDArray, NDArray]:
        loads = self.normals(self.rng, len(T), pairs, self.d)
        return loads, loads @ T.mT + self.sigma * self.rng.standard_normal(loads.shape)

    def trained(self, tasks: int, pairs: int, split: bool = True) -> NDArray:
        """The estimate of Sigma. Without `split`, one half of each prompt is used twice, which biases it."""
        T = self.rng.choice(self.T, tasks)
        first, second = (estimate_tasks(*self.prompts(T, pairs // 2), pairs // 2) for _ in range(2))
        return second_moment(first, second if split else first)

    def errors(self, moment: NDArray, floor: float, pairs: int, count: int) -> dict[str, NDArray]:
        """Squared errors on new tasks. The projections, on the learned and the true range, need a long prompt."""
        T = self.rng.choice(self.T, count)
        prompt, prior = self.prompts(T, pairs), prior_with_floor(moment, floor)
        estimates = {"ridge": estimate_by_ridge(prior, *prompt, self.sigma, self.bounds.radius)}
        if pairs >= self.d + 2:
            estimates["projection"] = estimate_by_projection(moment, self.rank, *prompt)
            estimates["oracle"] = estimate_by_projection(self.moment, self.rank, *prompt)
        return {
            name: np.sum((theta - T.reshape(count, -1)) ** 2, axis=1) for name, theta in estimates.items()
        }

    def training_cost(self, tasks: int, pairs: int, split: bool) -> tuple[float, float]:
        """The risk above the oracle's: for ridge at its worst test length, and for the projection at an endless one."""
        moment, floor = self.trained(tasks, pairs, split), self.bounds.floor(tasks, pairs)
        errors = (self.errors(moment, floor, pairs // 2 * 4**power, 32) for power in range(4))
        ridge = max(np.mean(at["ridge"] - at["oracle"]) for at in errors)
        return float(ridge), float(self.errors(moment, floor, 10**16, 32)["projection"].mean())

    def ridge_bound(self, tasks: int, training_pairs: int, pairs: int, count: int) -> float:
        """Part (a), with its mean over the loads taken on `count` prompts."""
        widened = self.moment + self.bounds.floor(tasks, training_pairs) * np.eye(self.d**2)
        best = best_linear_risk(widened, self.normals(self.rng, count, pairs, self.d), self.sigma)
        return self.bounds.ridge(tasks, training_pairs, float(best.mean()))
