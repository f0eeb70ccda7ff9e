"""Richardson, heavy-ball and Chebyshev iterations for H z = G^T b, started from z = 0.

Each returns z after `depth` steps as (..., K), or all iterates as (depth + 1, ..., K) if `every_layer`.
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice, repeat

import numpy as np
from numpy.typing import ArrayLike, NDArray

from icl_theory.systems import check_depth, checked_system, normal_matrix
from iclpde_errors import InputError


def spectrum_ends(H: NDArray) -> tuple[NDArray, NDArray]:
    """The least and the greatest eigenvalue, shaped (..., 1, 1) to multiply matrices."""
    spectrum = np.linalg.eigvalsh(H)
    least, greatest = spectrum[..., :1, None], spectrum[..., -1:, None]
    if (least <= np.finfo(float).eps * greatest).any():
        raise InputError(
            f"Got a singular H, with least eigenvalue {least.min():.3g}; needed a positive definite one. "
            "Add prompt pairs or a ridge."
        )
    return least, greatest


def best_scalar(H: NDArray) -> NDArray:
    """B = 2 I / (mu + mu_max), the scalar step with the least contraction factor."""
    least, greatest = spectrum_ends(H)
    return 2 / (least + greatest) * np.eye(H.shape[-1])


def jacobi(H: NDArray, damping: float | None = None) -> NDArray:
    """B = damping * diag(H)^-1. The default is the best damping; 1/K is always safe, and 1 often diverges."""
    diagonal = np.diagonal(H, axis1=-2, axis2=-1)[..., None]
    if (diagonal <= 0).any():
        raise InputError(
            "Got a zero on the diagonal of H; needed positive ones. Drop that column or add a ridge."
        )
    if damping is None:
        return best_scalar(H / np.sqrt(diagonal * diagonal.mT)) / diagonal
    return damping * np.eye(H.shape[-1]) / diagonal


def as_preconditioner(preconditioner: ArrayLike, unknowns: int) -> NDArray:
    """A step or a matrix, as (..., K, K)."""
    B = np.asarray(preconditioner, dtype=float)
    if B.ndim == 0 and 0 < B < np.inf:
        return B * np.eye(unknowns)
    if B.shape[-2:] == (unknowns, unknowns) and np.isfinite(B).all():
        return B
    raise InputError(
        f"Got the preconditioner {B if B.ndim == 0 else f'of shape {B.shape}'}; needed a positive step or a "
        f"finite matrix (..., {unknowns}, {unknowns}). Try best_scalar(H) or jacobi(H)."
    )


def contraction_factor(H: NDArray, preconditioner: ArrayLike, momentum: ArrayLike = 0.0) -> NDArray:
    """The spectral radius of the error recursion: that of I - B H without momentum."""
    gains = np.linalg.eigvals(as_preconditioner(preconditioner, H.shape[-1]) @ H).astype(complex)
    beta = np.asarray(momentum, dtype=float)[..., None]
    centre = (1 + beta - gains) / 2  # an eigenvector's error scales by the roots of t^2 - 2 centre t + beta
    offset = np.sqrt(centre**2 - beta)
    return np.maximum(abs(centre + offset), abs(centre - offset)).max(axis=-1)


def refuse_divergence(H: NDArray, preconditioner: ArrayLike, momentum: ArrayLike = 0.0) -> None:
    """Raise if the error grows. A factor of 1 is allowed: it belongs to directions that are never updated."""
    factor = contraction_factor(H, preconditioner, momentum)
    if (diverges := factor > 1 + 1e-10).any():
        raise InputError(
            f"The step diverges on {diverges.sum()} of {diverges.size} tasks: a layer multiplies the error "
            f"by up to {factor.max():.6g}, and needs a factor below 1. Try a smaller step (a scalar one must "
            f"be below 2/mu_max = {2 / np.linalg.matrix_norm(H, ord=2).max():.3g}), or solve_ridge, which "
            "needs none."
        )


def richardson(
    G: ArrayLike,
    b: ArrayLike,
    depth: int,
    *,
    preconditioner: ArrayLike | None = None,
    ridge: float = 0.0,
    every_layer: bool = False,
) -> NDArray:
    """z <- z + B (G^T b - H z), where B is a step or a matrix, by default `best_scalar(H)`."""
    H, right_side = _normal_equations(G, b, ridge)
    B = best_scalar(H) if preconditioner is None else as_preconditioner(preconditioner, H.shape[-1])
    refuse_divergence(H, B)
    return _collect(_iterates(H, right_side, repeat((B, np.zeros(1)))), depth, every_layer)


def heavy_ball(
    G: ArrayLike, b: ArrayLike, depth: int, *, ridge: float = 0.0, every_layer: bool = False
) -> NDArray:
    """Polyak's step 4 / (sqrt(mu) + sqrt(mu_max))^2 and momentum q^2, the same in every layer."""
    H, right_side = _normal_equations(G, b, ridge)
    low, high = np.sqrt(spectrum_ends(H))
    step, q = 4 / (low + high) ** 2, (high - low) / (high + low)
    schedule = repeat((step * np.eye(H.shape[-1]), q[..., 0] ** 2))
    return _collect(_iterates(H, right_side, schedule), depth, every_layer)


def chebyshev(
    G: ArrayLike, b: ArrayLike, depth: int, *, ridge: float = 0.0, every_layer: bool = False
) -> NDArray:
    """The three-term Chebyshev recurrence, whose weights change from layer to layer."""
    H, right_side = _normal_equations(G, b, ridge)
    least, greatest = spectrum_ends(H)
    B, rho = best_scalar(H), (greatest - least) / (greatest + least)

    def schedule() -> Iterator[tuple[NDArray, NDArray]]:
        yield B, np.zeros(1)
        omega = np.full_like(rho, 2.0)
        while True:
            omega = 1 / (1 - rho**2 * omega / 4)
            yield omega * B, omega[..., 0] - 1

    return _collect(_iterates(H, right_side, schedule()), depth, every_layer)


def _collect(iterates: Iterator[NDArray], depth: int, every_layer: bool) -> NDArray:
    check_depth(depth)
    wanted = islice(iterates, depth + 1)
    return np.stack(list(wanted)) if every_layer else deque(wanted, maxlen=1)[0]


def _normal_equations(G: ArrayLike, b: ArrayLike, ridge: float) -> tuple[NDArray, NDArray]:
    G, b = checked_system(G, b, ridge)
    return normal_matrix(G, ridge), np.vecmat(b, G)


def _iterates(
    H: NDArray, right_side: NDArray, schedule: Iterator[tuple[NDArray, NDArray]]
) -> Iterator[NDArray]:
    z = previous = np.zeros_like(right_side)
    for B, momentum in schedule:
        yield z
        z, previous = z + np.matvec(B, right_side - np.matvec(H, z)) + momentum * (z - previous), z
