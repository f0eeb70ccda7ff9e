"""Batches of abstract systems b = G z + noise, as in Aiad and Han's Appendix D."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from icl_theory import RichardsonTransformer, Routing, direct_solution, forward, norm_in, normal_matrix


@dataclass(frozen=True)
class Systems:
    G: NDArray  # (tasks, rows, K)
    b: NDArray
    z: NDArray
    ridge: float = 0.0

    @cached_property
    def H(self) -> NDArray:
        return normal_matrix(self.G, self.ridge)

    @cached_property
    def solution(self) -> NDArray:
        return direct_solution(self.G, self.b, self.ridge)

    def first(self, tasks: int) -> Systems:
        return Systems(self.G[:tasks], self.b[:tasks], self.z[:tasks], self.ridge)

    def relative_error(self, z: NDArray) -> NDArray:
        """The distance to the ridge solution in the H-norm, over that of z = 0."""
        return norm_in(self.H, z - self.solution) / norm_in(self.H, self.solution)

    def mse(self, z: NDArray) -> NDArray:
        """Appendix D's measure: the mean squared distance to the ridge solution, per coordinate."""
        return np.mean((z - self.solution) ** 2, axis=-1)

    def tuned(self, routing: Routing, shape: NDArray | None = None) -> RichardsonTransformer:
        """The routing with each task's best multiple of the preconditioner `shape` (by default I)."""
        shape = np.eye(self.G.shape[-1]) if shape is None else shape
        Z = routing.instruments(self.G)
        gains = np.sort(abs(np.linalg.eigvals(shape @ normal_matrix(self.G, self.ridge, Z))))
        least, greatest = gains[:, -np.linalg.matrix_rank(Z[0])], gains[:, -1]  # of the nonzero gains
        return RichardsonTransformer(routing, 2 / (least + greatest)[:, None, None] * shape, self.ridge)

    def iterates(self, routing: Routing, depth: int, shape: NDArray | None = None) -> NDArray:
        """The tuned transformer's output after each layer."""
        return self.tuned(routing, shape)(self.G, self.b, depth, every_layer=True)

    def mse_by_layer(self, routing: Routing, depth: int, shape: NDArray | None = None) -> NDArray:
        return self.mse(self.iterates(routing, depth, shape))

    def limit(self, routing: Routing) -> NDArray:
        """The output at infinite depth under any convergent scalar step, in closed form."""
        return RichardsonTransformer(routing, 1.0, self.ridge).fixed_point(self.G, self.b)

    def moment_error(self, routing: Routing, target: NDArray | None = None) -> NDArray:
        """The relative distance from the first layer's message to `target`^T b, by default G^T b."""
        message = first_message(routing, self.G, self.b)
        moment = np.vecmat(self.b, self.G if target is None else target)
        return np.linalg.norm(message - moment, axis=-1) / np.linalg.norm(moment, axis=-1)


def first_message(routing: Routing, G: NDArray, r: NDArray) -> NDArray:
    """What attention returns for the residuals r: one layer of the forward pass with B = I."""
    return forward(RichardsonTransformer(routing, 1.0).weights, routing.tokens(G, r), 1)


def observed(rng: np.random.Generator, G: NDArray, sigma: float = 0.0, ridge: float = 0.0) -> Systems:
    """Standard normal z and noise of deviation sigma for these matrices."""
    z = rng.standard_normal((len(G), G.shape[-1]))
    return Systems(G, np.matvec(G, z) + sigma * rng.standard_normal(G.shape[:-1]), z, ridge)


def gaussian(
    rng: np.random.Generator, tasks: int, rows: int, unknowns: int, sigma: float = 0.0, ridge: float = 0.0
) -> Systems:
    return observed(rng, rng.standard_normal((tasks, rows, unknowns)), sigma, ridge)


def orthonormal(rng: np.random.Generator, *shape: int) -> NDArray:
    """Random matrices with orthonormal columns."""
    return np.linalg.qr(rng.standard_normal(shape))[0]


def conditioned(rng: np.random.Generator, tasks: int, rows: int, unknowns: int, kappa: float) -> Systems:
    """G^T G has random eigenvectors and eigenvalues spread geometrically from 1/kappa to 1."""
    left, right = orthonormal(rng, tasks, rows, unknowns), orthonormal(rng, tasks, unknowns, unknowns)
    return observed(rng, left * np.geomspace(1, kappa**-0.5, unknowns) @ right, sigma=0.1)


def depth_to_reach(errors: NDArray, target: float) -> NDArray:
    """The depth from which the errors (layers, tasks) stay below the target, or else `len(errors)`."""
    return np.max((errors > target) * np.arange(1, len(errors) + 1)[:, None], axis=0)
