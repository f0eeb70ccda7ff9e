"""What trained weights do: the preconditioner that they imitate, their heads' directions, and their risk."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from icl_theory.systems import normal_matrix
from icl_theory.transformer import Heads, Transformer
from iclpde_errors import InputError


@dataclass(frozen=True)
class Moments:
    """The means over the rows, H = G^T G / M and c = G^T b / M, with the tasks along the last axis."""

    H: NDArray
    c: NDArray

    @classmethod
    def of(cls, G: NDArray, b: NDArray) -> Moments:
        rows = G.shape[-2]
        return cls(np.moveaxis(normal_matrix(G) / rows, 0, -1).copy(), (np.vecmat(b, G) / rows).T.copy())

    def __getitem__(self, tasks: NDArray) -> Moments:
        return Moments(self.H.take(tasks, axis=-1), self.c.take(tasks, axis=-1))

    def times(self, z: NDArray) -> NDArray:
        """H z, for z of shape (K, tasks)."""
        return np.einsum("klt,lt->kt", self.H, z)

    def richardson(self, B: NDArray, depth: int) -> NDArray:
        """z <- z + B (c - H z) from 0, as (tasks, K). It is what linear heads with the step B / M compute."""
        z = np.zeros_like(self.c)
        for _ in range(depth):
            z += B @ (self.c - self.times(z))
        return z.T

    def lipschitz(self, radius: float, depth: int, clip: float) -> float:
        """A Lipschitz constant of `clipped_loss(richardson(B), z)` on |B|_F <= radius, for all these tasks.

        A change dB moves z by D, where D <- (I - B H) D + dB (c - H z) in each layer. `growth` sums the powers
        of |I - B H|, so that |z| <= radius |c| growth.
        """
        H, c = np.linalg.norm(self.H, axis=(0, 1)).max(), np.linalg.norm(self.c, axis=0).max()
        growth = sum((1 + radius * H) ** layer for layer in range(depth))
        return float(2 * np.sqrt(clip / len(self.c)) * growth * c * (1 + H * radius * growth))


def clipped_loss(estimate: NDArray, z: NDArray, clip: float) -> NDArray:
    """The squared error per coordinate, at most `clip`. An estimate that overflowed counts as `clip`."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.fmin(np.mean((estimate - z) ** 2, axis=-1), clip)


def fit_preconditioner(
    moments: Moments, targets: NDArray, depth: int, clip: float, radius: float = np.inf
) -> NDArray:
    """The B, with entries up to radius / K, whose Richardson steps come nearest to the targets (tasks, K).

    With the true z as targets this trains B. With a network's outputs it finds the B that it imitates.
    """
    K = targets.shape[-1]

    def risk_and_gradient(entries: NDArray) -> tuple[float, NDArray]:
        B = entries.reshape(K, K)
        z, moves = np.zeros_like(moments.c), []
        for _ in range(depth):
            moves.append(moments.c - moments.times(z))
            z += B @ moves[-1]
        loss = clipped_loss(z.T, targets, clip)
        adjoint, gradient = 2 * (z - targets.T) * (loss < clip) / z.size, np.zeros((K, K))
        for move in reversed(moves):  # back-propagation through the layers
            gradient += adjoint @ move.T
            adjoint -= moments.times(B.T @ adjoint)
        return loss.mean(), gradient.ravel()

    start = np.eye(K).ravel() * min(0.5 / moments.H.trace().mean(), radius / K)
    bounds, options = [(-radius / K, radius / K)] * K**2, {"maxcor": 30, "gtol": 1e-7}
    return minimize(risk_and_gradient, start, jac=True, bounds=bounds, options=options).x.reshape(K, K)


def head_directions(model: Transformer) -> NDArray:
    """Each head's unit direction p_h, as (heads, K): in the first layer it sums (p_h . g_j) b_j.

    Key and value are both linear in the token (g_j, b_j, 1), and p_h is the coefficient of g_j b_j in their
    product. A softmax head has that term to first order. For the constructed heads, p_h is the query.
    """
    heads = model.layer[0]
    if not isinstance(heads, Heads) or heads.key.shape[1] != 1 or heads.value.shape[1] != 1:
        raise InputError(
            "Needed a layer that starts with heads of size 1. Try linear_heads(np.eye(K)[:, None])."
        )
    key, value = (W[:, 0] @ model.embedding[0] for W in (heads.key, heads.value))
    directions = key[:, :-2] * value[:, -2:-1] + value[:, :-2] * key[:, -2:-1]
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def trained_risk_bound(
    least_risk: float | NDArray,
    tasks: float | NDArray,
    weights: int,
    radius: float,
    lipschitz: float,
    clip: float,
) -> NDArray:
    """A bound on the mean risk of the weights that best fit N tasks (proofs/trained-weights.md)."""
    if np.min(radius * lipschitz * tasks) < clip:
        raise InputError(
            f"Got radius * lipschitz * tasks = {np.min(radius * lipschitz * tasks):.3g}; needed at least "
            f"clip = {clip:g}. A larger Lipschitz constant is valid too."
        )
    Q = clip / tasks * (weights * np.log(3 * radius * lipschitz * tasks / clip) + 2)
    c = np.e / (np.e - 1)
    return np.minimum(c * least_risk, least_risk + 2 * np.sqrt(least_risk * Q)) + c * Q


@dataclass(frozen=True)
class LearningCurve:
    risks: NDArray  # (counts, repeats)
    bound: NDArray  # on the mean risk, for each count
    best: NDArray  # the B trained on all the tasks
    least: float  # the least risk found


@dataclass(frozen=True)
class Population:
    """Finitely many tasks, so that the risk of a preconditioner B and its Lipschitz constant are exact."""

    moments: Moments
    z: NDArray
    depth: int
    clip: float
    radius: float  # of the ball that holds B

    def risk(self, B: NDArray) -> float:
        return float(clipped_loss(self.moments.richardson(B, self.depth), self.z, self.clip).mean())

    def learning_curve(
        self, counts: Sequence[int], repeats: int, rng: np.random.Generator, shuffled: bool = False
    ) -> LearningCurve:
        """Train B on each count of random tasks. With `shuffled`, each gets another task's label."""

        def trained(count: int) -> NDArray:
            tasks = rng.integers(len(self.z), size=count)
            labels = self.z[rng.permutation(tasks) if shuffled else tasks]
            return fit_preconditioner(self.moments[tasks], labels, self.depth, self.clip, self.radius)

        best = fit_preconditioner(self.moments, self.z, self.depth, self.clip, self.radius)
        risks = np.array([[self.risk(trained(count)) for _ in range(repeats)] for count in counts])
        least = min(self.risk(best), float(risks.min()))
        lipschitz = self.moments.lipschitz(self.radius, self.depth, self.clip)
        bound = trained_risk_bound(least, np.array(counts), best.size, self.radius, lipschitz, self.clip)
        return LearningCurve(risks, bound, best, least)
