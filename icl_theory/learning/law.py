"""A Gaussian law of solution operators, and what a prompt says about one of them.

A pair is y = T x + S w + error, in the coordinates of `icl_theory.learning.coordinates`, where

    T = mean + sum_k z_k modes[k] + remainder,    z ~ N(0, I).

The remainder's entry (a, b) has the variance rows[a] * columns[b]. w is the little that x leaves of the load, and
S is a remainder too, with the variances rows[a] * outside. So every linear map is possible, and enough exact pairs
give the exact answer. The error's entry a has the variance rows[a] * unmodelled + noise: the first part belongs to
u, and the second to its measurement.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve, cholesky, solve_triangular

ROUND_OFF = 1e-14  # relative


@dataclass(frozen=True, eq=False)
class Condensed:
    """`count` pairs, rotated so that as few as possible are left. The others have no load, and `spare` is
    the sum of their y^2."""

    x: NDArray
    w: NDArray
    y: NDArray
    spare: NDArray
    count: int

    @classmethod
    def of(cls, x: NDArray, w: NDArray, y: NDArray) -> Self:
        Q = np.linalg.qr(np.c_[x, w])[0]
        along = Q.T @ y
        return cls(Q.T @ x, Q.T @ w, along, np.sum((y - Q @ along) ** 2, 0), len(x))


@dataclass(frozen=True, eq=False)
class OperatorLaw:
    """`mean` is (p, q), for x with p entries and y with q, and `modes` is (p, q, rank).

    `doubt` (p, q) is the variance that the noise of the training data leaves in each entry of T.
    """

    mean: NDArray
    modes: NDArray
    rows: NDArray
    columns: NDArray
    outside: float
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

    @property
    def weights(self) -> NDArray:
        """The variances that multiply `rows`."""
        return np.r_[self.columns, self.outside, self.unmodelled]

    def loads(self, x: NDArray, w: NDArray) -> NDArray:
        """Their products, times `rows`, are the covariances of the remainders' responses."""
        return np.concatenate([x * self.columns**0.5, w * self.outside**0.5], axis=-1)

    def features(self, x: NDArray) -> NDArray:
        """(pairs, q, rank): what each mode makes of each x."""
        return np.tensordot(x, self.modes, 1)

    def scaled(self, modes: float, remainder: float, noise: float) -> Self:
        """With these three variances multiplied."""
        return replace(
            self, modes=self.modes * modes**0.5, rows=self.rows * remainder, noise=self.noise * noise
        )


class Posterior:
    """The law of T given a prompt.

    Its pairs are rotated so that the remainder and the error are independent between all entries of y, with the
    `variances` (pairs, q). Dividing by their roots leaves the ridge system G z = b, with the weight 1.
    """

    def __init__(self, law: OperatorLaw, prompt: Condensed) -> None:
        rotation, sizes, _ = np.linalg.svd(law.loads(prompt.x, prompt.w), full_matrices=False)
        self.law, self.prompt, self.floor = law, prompt, law.floor
        self.x, self.w = rotation.T @ prompt.x, rotation.T @ prompt.w
        self.variances = np.outer(sizes**2, law.rows) + self.floor
        self.deviations = rotation.T @ prompt.y - self.x @ law.mean

        weights = self.variances.ravel() ** -0.5
        self.G = law.features(self.x).reshape(len(weights), law.rank)
        self.G *= weights[:, None]
        b = self.deviations.ravel() * weights
        H = self.G.T @ self.G
        H[np.diag_indices(law.rank)] += 1 + ROUND_OFF * H.diagonal()  # which keeps it positive definite
        self.root = cholesky(H, lower=True, check_finite=False)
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

    def predict(self, x: NDArray, w: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The mean of T x + S w, and its covariance as a diagonal plus F^T F."""
        law, shape = self.law, self.variances.shape
        query, loads = law.loads(x, w), law.loads(self.x, self.w)
        gains = np.outer(loads @ query, law.rows) / self.variances  # of the remainders, on the prompt's y
        G = self.G.reshape(*shape, law.rank)
        unexplained = law.features(x) - np.einsum("ia,iak->ak", gains * np.sqrt(self.variances), G)
        mean = x @ law.mean + np.sum(gains * self.deviations, 0) + unexplained @ self.z
        diagonal = law.rows * (np.sum((query - gains.T @ loads) ** 2, 1) + law.unmodelled)
        factor = solve_triangular(self.root, unexplained.T, lower=True, check_finite=False)
        return mean, diagonal + self.floor * np.sum(gains**2, 0) + x**2 @ law.doubt, factor
