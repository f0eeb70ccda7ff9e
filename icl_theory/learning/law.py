"""A Gaussian law of solution operators, and what a prompt says about one of them.

A pair is y = T x + error, in the coordinates of `icl_theory.learning.coordinates`, where

    T = mean + sum_k z_k modes[k] + remainder,    z ~ N(0, I).

The remainder's entry (a, b) has the variance rows[a] * columns[b]. The error's entry a has the variance
rows[a] * unmodelled + noise: the first part belongs to u, and the second to its measurement.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve, cholesky, solve_triangular


@dataclass(frozen=True, eq=False)
class Condensed:
    """`count` pairs, rotated so that at most as many are left as x has entries. The others have x = 0, and `spare`
    is the sum of their y^2."""

    x: NDArray
    y: NDArray
    spare: NDArray
    count: int

    @classmethod
    def of(cls, x: NDArray, y: NDArray) -> Self:
        Q, R = np.linalg.qr(x)
        along = Q.T @ y
        return cls(R, along, np.sum((y - Q @ along) ** 2, 0), len(x))


@dataclass(frozen=True, eq=False)
class OperatorLaw:
    """`mean` is (p, q), for x with p entries and y with q, and `modes` is (p, q, rank).

    `doubt` (p, q) is the variance that the noise of the training data leaves in each entry of T.
    """

    mean: NDArray
    modes: NDArray
    rows: NDArray
    columns: NDArray
    unmodelled: float
    noise: float
    doubt: NDArray

    @property
    def rank(self) -> int:
        return self.modes.shape[2]

    @property
    def floor(self) -> NDArray:
        """The variance of each entry of the error."""
        return self.rows * self.unmodelled + self.noise

    def features(self, x: NDArray) -> NDArray:
        """(pairs, q, rank): what each mode makes of each x."""
        return np.tensordot(x, self.modes, 1)

    def scaled(self, remainder: float, noise: float) -> Self:
        return replace(self, rows=self.rows * remainder, noise=self.noise * noise)


class Posterior:
    """The law of T given a prompt.

    Its pairs are rotated so that the remainder and the error are independent between all entries of y, with the
    `variances` (pairs, q). Dividing by their roots leaves the ridge system G z = b, with the weight 1.
    """

    def __init__(self, law: OperatorLaw, prompt: Condensed) -> None:
        squares, rotation = np.linalg.eigh(prompt.x * law.columns @ prompt.x.T)
        self.law, self.prompt, self.x = law, prompt, rotation.T @ prompt.x
        self.floor = law.floor
        self.variances = np.outer(np.maximum(squares, 0), law.rows) + self.floor
        self.deviations = rotation.T @ prompt.y - self.x @ law.mean

        weights = self.variances.ravel() ** -0.5
        self.G = law.features(self.x).reshape(len(weights), law.rank)
        self.G *= weights[:, None]
        b = self.deviations.ravel() * weights
        self.root = cholesky(self.G.T @ self.G + np.eye(law.rank), lower=True, check_finite=False)
        self.z = cho_solve((self.root, True), b @ self.G, check_finite=False)
        self.residual = (b - self.G @ self.z).reshape(self.variances.shape)

    @property
    def chi_squared(self) -> float:
        """Its mean under the law is the prompt's number of entries."""
        return float(np.sum(self.residual**2) + self.z @ self.z + np.sum(self.prompt.spare / self.floor))

    @property
    def deviance(self) -> float:
        """-2 log likelihood, up to a constant."""
        spare = (self.prompt.count - len(self.x)) * np.log(self.floor).sum()
        return (
            self.chi_squared + np.log(self.variances).sum() + spare + 2 * np.log(self.root.diagonal()).sum()
        )

    @property
    def score(self) -> NDArray:
        """(p, q): the gradient of the log likelihood in the mean."""
        return self.x.T @ (self.residual / np.sqrt(self.variances))

    @property
    def information(self) -> NDArray:
        """(p, q): the curvature that goes with `score`, if z were known."""
        return self.x.T**2 @ (1 / self.variances)

    @cached_property
    def precisions(self) -> NDArray:
        """(pairs, q): the diagonal of the inverse covariance of y."""
        leverage = np.sum(solve_triangular(self.root, self.G.T, lower=True, check_finite=False) ** 2, 0)
        return np.maximum(1 - leverage.reshape(self.variances.shape), 1e-12) / self.variances

    def predict(self, x: NDArray, novelty: float = 1.0) -> tuple[NDArray, NDArray, NDArray]:
        """The mean of T x, and its covariance as a diagonal plus F^T F. `novelty` multiplies the unmodelled part."""
        law, shape = self.law, self.variances.shape
        covariances = np.outer(self.x @ (law.columns * x), law.rows)  # of the remainder, with the prompt's
        weights = covariances / np.sqrt(self.variances)
        unexplained = law.features(x) - np.einsum("ia,iak->ak", weights, self.G.reshape(*shape, law.rank))
        mean = x @ law.mean + np.sum(covariances / self.variances * self.deviations, 0) + unexplained @ self.z
        diagonal = law.rows * (law.columns @ x**2 + novelty * law.unmodelled) - np.sum(weights**2, 0)
        factor = solve_triangular(self.root, unexplained.T, lower=True, check_finite=False)
        return mean, np.maximum(diagonal, 0) + x**2 @ law.doubt, factor
