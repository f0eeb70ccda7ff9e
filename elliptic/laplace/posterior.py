"""Gaussian laws of coordinates z, and their posteriors given a misfit that is quadratic in z."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize_scalar

from elliptic.arrays import Array

RESOLUTION = 1e-14  # of a Gram matrix: a smaller noise variance would be lost in its round-off
FREEDOM = 3  # of Student's law of log sigma, whose heavy tails let the data overrule it


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The squared misfit of `count` values at z + d is about squared + 2 gradient . d + d . gram d."""

    z: Array
    squared: float
    gradient: Array
    gram: Array
    count: int

    def at(self, z: Array) -> float:
        d = z - self.z
        return max(self.squared + d @ (2 * self.gradient + self.gram @ d), 0.0)


@dataclass(frozen=True)
class Noise:
    """The law of the noise's deviation: log sigma lies about `spread` from log `sigma`."""

    sigma: float
    spread: float

    def penalty(self, sigma: Array | float) -> Array:
        """-2 log density, up to a constant."""
        return (FREEDOM + 1) * np.log1p((np.log(sigma / self.sigma) / self.spread) ** 2 / FREEDOM)

    @property
    def readings(self) -> float:
        """How many readings of pure noise would tell as much about sigma."""
        return 0.5 / self.spread**2


@dataclass(frozen=True, eq=False)
class Law:
    """z is Gaussian."""

    mean: Array
    covariance: Array

    @classmethod
    def standard(cls, size: int) -> Self:
        return cls(np.zeros(size), np.eye(size))

    @cached_property
    def root(self) -> Array:
        """z = mean + root @ standard normal numbers."""
        return np.linalg.cholesky(self.covariance)

    @cached_property
    def precision(self) -> Array:
        return inverse(self.covariance)[0]

    def distance(self, z: Array) -> float:
        """Squared, in standard deviations."""
        return float((z - self.mean) @ self.precision @ (z - self.mean))


class Spectrum:
    """A Gram matrix in the law's own axes, in which the posterior at any noise level is diagonal."""

    def __init__(self, gram: Array, law: Law) -> None:
        strengths, vectors = np.linalg.eigh(law.root.T @ gram @ law.root)
        self.law, self.strengths, self.axes = law, np.maximum(strengths, 0), law.root @ vectors
        self.least_sigma = float(np.sqrt(RESOLUTION * self.strengths.sum())) or 1e-300

    def mode(self, misfit: Quadratic, sigma: float) -> Array:
        offsets, slopes = self._in_axes(misfit)
        return misfit.z - self.axes @ ((slopes + sigma**2 * offsets) / (self.strengths + sigma**2))

    def root(self, sigma: float) -> Array:
        """The posterior covariance is root^T root."""
        return (self.axes / np.sqrt(1 + self.strengths / sigma**2)).T

    def determined(self, sigma: float) -> float:
        """The number of directions that the data determine, each counted by the share of its variance they remove."""
        return float(np.sum(self.strengths / (self.strengths + sigma**2)))

    def best_noise(self, misfit: Quadratic, noise: Noise) -> tuple[float, float]:
        """The likeliest sigma, and -2 log of the data's probability there, up to a constant."""
        offsets, slopes = self._in_axes(misfit)

        def cost(log_sigma: Array) -> Array:
            variance = np.exp(2 * log_sigma)[..., None]
            gain = np.sum((slopes + variance * offsets) ** 2 / (self.strengths + variance), -1)
            fit = np.maximum((misfit.squared - gain) / variance[..., 0] + offsets @ offsets, 0)
            volume = np.log1p(self.strengths / variance).sum(-1) + 2 * misfit.count * log_sigma
            return fit + volume + noise.penalty(np.exp(log_sigma))

        most = 3 * max(np.sqrt(misfit.at(self.law.mean) / misfit.count), noise.sigma, self.least_sigma)
        tried = np.linspace(np.log(self.least_sigma), np.log(most), 200)
        best = int(cost(tried).argmin())
        around = tried[max(best - 1, 0)], tried[min(best + 1, len(tried) - 1)]
        found = minimize_scalar(cost, bounds=around, options={"xatol": 1e-3})
        return float(np.exp(found.x)), float(found.fun)

    def _in_axes(self, misfit: Quadratic) -> tuple[Array, Array]:
        return self.law.precision @ (misfit.z - self.law.mean) @ self.axes, misfit.gradient @ self.axes


class Posterior:
    """At one noise level, by one factorisation. `squared` is the misfit at the `mode`."""

    def __init__(self, misfit: Quadratic, mean: Array, precision: Array, sigma: float) -> None:
        self.covariance, self.log_determinant = inverse(precision + misfit.gram / sigma**2)
        pull = misfit.gradient / sigma**2 + precision @ (misfit.z - mean)
        self.mode = misfit.z - self.covariance @ pull
        self.squared = misfit.at(self.mode)
        determined = len(mean) - np.vdot(precision, self.covariance)
        self.freedom = max(misfit.count - determined, 1e-6)


def inverse(matrix: Array) -> tuple[Array, float]:
    """The inverse of a positive definite matrix, and the logarithm of the matrix's determinant."""
    factor, failed = lapack.dpotrf(matrix, lower=True)
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    lower = lapack.dpotri(factor, lower=True)[0]
    return lower + lower.T - np.diag(np.diag(lower)), 2 * float(np.log(np.diag(factor)).sum())
