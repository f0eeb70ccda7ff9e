"""The task of Cole et al. (arXiv:2409.12293): -0.1 (a u')' + V u = f on (0, 1), a = e^g_1, V = e^(2 g_2)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from elliptic import EllipticFamily, Prompt, SineBasis, encode, predict, project

WAVES = np.pi * np.arange(1, 33)
DEVIATIONS = 1 / (WAVES**2 + 2)  # of the sine coefficients of the fields and of the loads
MODES = 8  # of each field, in the linearised family


@dataclass(frozen=True)
class Prompts:
    """`loads` and `solutions` are (tasks, rows, d), and have the Gram matrices of this many pairs."""

    loads: NDArray
    solutions: NDArray
    pairs: int

    @property
    def moment(self) -> NDArray:
        return self.solutions.mT @ self.loads / self.pairs


@dataclass(frozen=True)
class SineTask:
    """`spread` multiplies the fields. The k-th load has the deviation size * s_1 * (s_k / s_1)^decay."""

    d: int = 32
    spread: float = 1.0
    size: float = 1.0
    decay: float = 1.0

    @cached_property
    def space(self) -> SineBasis:
        return SineBasis(self.d, gauss_points=64)

    @cached_property
    def fields(self) -> NDArray:
        """The modes of g at the quadrature points."""
        return DEVIATIONS[:, None] * np.sin(np.outer(WAVES, self.space.points))

    @cached_property
    def family(self) -> EllipticFamily:
        """The equation linearised about a = V = 1."""
        modes = self.fields[:MODES, None]
        return EllipticFamily(self.space, a=0.1, a_modes=list(0.1 * modes), V=1.0, V_modes=list(2 * modes))

    @cached_property
    def nominal(self) -> NDArray:
        """The solution operator for a = V = 1."""
        return np.linalg.inv(self.family.base.toarray())

    @property
    def root(self) -> NDArray:
        """The square root of the loads' covariance F."""
        return np.diag(self.size * DEVIATIONS[0] * (DEVIATIONS[: self.d] / DEVIATIONS[0]) ** self.decay)

    @property
    def norms(self) -> dict[str, NDArray]:
        """The weights of the squared coefficients."""
        return {"L2": np.ones(self.d), "H1": 1 + WAVES[: self.d] ** 2}

    def sigma(self, level: float) -> float:
        """The deviation of noise that is `level` times the rms entry of u at a = V = 1."""
        return level * float(np.linalg.norm(self.nominal @ self.root)) / self.d**0.5

    def operators(self, rng: np.random.Generator, tasks: int) -> NDArray:
        """The solution operators T = A^-1 of random tasks."""
        g_1, g_2 = self.spread * rng.standard_normal((2, tasks, len(WAVES))) @ self.fields
        weights, values, slopes = self.space.weights, self.space.values[0], self.space.gradients[0, :, 0]
        stiffness, mass = (np.einsum("iq,jq->qij", basis, basis * weights) for basis in (slopes, values))
        a, V = 0.1 * np.exp(g_1), np.exp(2 * g_2)
        return np.linalg.inv(np.tensordot(a, stiffness, 1) + np.tensordot(V, mass, 1))

    def queries(self, rng: np.random.Generator, tasks: int, count: int) -> NDArray:
        return rng.standard_normal((tasks, count, self.d)) @ self.root

    def prompts(self, rng: np.random.Generator, T: NDArray, pairs: int, level: float = 0.0) -> Prompts:
        loads = condensed_normals(rng, len(T), pairs, self.d) @ self.root
        noise = self.sigma(level) * rng.standard_normal(loads.shape) if level else 0.0
        return Prompts(loads, loads @ T.mT + noise, pairs)

    def errors(self, predicted: NDArray, exact: NDArray) -> dict[str, NDArray]:
        """Each task's mean relative error over its queries, in each norm."""
        return {
            name: np.sqrt(((predicted - exact) ** 2 @ weights) / (exact**2 @ weights)).mean(axis=-1)
            for name, weights in self.norms.items()
        }

    def weak_form(self, prompts: Prompts, queries: NDArray, solve: Callable[..., NDArray]) -> NDArray:
        """Predictions from the linearised family, where `solve(G, b)` gives z for a batch of systems."""
        scales = np.sqrt(np.mean(prompts.solutions**2, axis=(1, 2)))
        systems = [
            encode(self.family, Prompt(f / scale, u / scale), self.nominal.T)
            for f, u, scale in zip(prompts.loads, prompts.solutions, scales, strict=True)
        ]
        estimates = solve(
            np.array([system.G for system in systems]), np.array([system.b for system in systems])
        )
        admissible = [project(self.family, z)[0] for z in estimates]
        return np.array([predict(self.family, z, f) for z, f in zip(admissible, queries, strict=True)])


def condensed_normals(rng: np.random.Generator, tasks: int, pairs: int, d: int) -> NDArray:
    """The factor R in X = Q R for `pairs` standard normal rows X, drawn directly (Bartlett's decomposition).

    R^T R has the law of X^T X, so at most d rows stand for a prompt of any length.
    """
    rows = np.arange(min(pairs, d))
    factor = np.triu(rng.standard_normal((tasks, len(rows), d)))
    factor[:, rows, rows] = np.sqrt(rng.chisquare(pairs - rows, (tasks, len(rows))))
    return factor
