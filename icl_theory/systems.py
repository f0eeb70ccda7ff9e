"""The least-squares system G z = b, with H = G^T G + ridge I. Leading axes are a batch of tasks."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iclpde_errors import InputError


def checked_system(G: ArrayLike, b: ArrayLike, ridge: float = 0.0) -> tuple[NDArray, NDArray]:
    """G as (..., rows, K) and b as (..., rows), in float64."""
    G, b = np.asarray(G, dtype=float), np.asarray(b, dtype=float)
    if G.ndim < 2 or G.shape[:-1] != b.shape:
        raise InputError(
            f"Got G of shape {G.shape} and b of shape {b.shape}; needed (..., rows, K) and (..., rows). "
            "Give one entry of b for each row of G."
        )
    if G.size == 0:
        raise InputError(f"Got an empty prompt, G of shape {G.shape}; give at least one row and one column.")
    if not (np.isfinite(G).all() and np.isfinite(b).all()):
        raise InputError("Got NaN or infinity in the system; needed finite numbers. Drop those rows.")
    check_ridge(ridge)
    return G, b


def checked_instruments(Z: ArrayLike, G: NDArray) -> NDArray:
    Z = np.asarray(Z, dtype=float)
    if Z.shape != G.shape:
        raise InputError(
            f"Got instruments of shape {Z.shape} for G of shape {G.shape}; give one for each entry of G."
        )
    if not np.isfinite(Z).all():
        raise InputError("Got NaN or infinity in the instruments; needed finite numbers. Drop those rows.")
    return Z


def check_ridge(ridge: float) -> None:
    if not 0 <= ridge < np.inf:
        raise InputError(f"Got ridge = {ridge}; needed a finite weight of at least 0. Use 0 for exact data.")


def check_depth(depth: int) -> None:
    if not isinstance(depth, int | np.integer) or depth < 0:
        raise InputError(f"Got depth = {depth}; needed a whole number of layers, at least 0.")


def normal_matrix(G: NDArray, ridge: float = 0.0, instruments: NDArray | None = None) -> NDArray:
    """H = G^T G + ridge I, or Z^T G + ridge I with instruments Z."""
    return (G if instruments is None else instruments).mT @ G + ridge * np.eye(G.shape[-1])


def direct_solution(
    G: NDArray, b: NDArray, ridge: float = 0.0, instruments: NDArray | None = None
) -> NDArray:
    """(Z^T G + ridge I)^-1 Z^T b, with Z = G by default: the limit of the iterations, by a direct solve."""
    right_side = np.vecmat(b, G if instruments is None else instruments)
    return np.linalg.solve(normal_matrix(G, ridge, instruments), right_side[..., None])[..., 0]


def norm_in(H: NDArray, v: NDArray) -> NDArray:
    """|v|_H = sqrt(v^T H v)."""
    return np.sqrt(np.maximum(np.vecdot(v, np.matvec(H, v)), 0.0))


def effective_dimension(G: NDArray, ridge: float = 0.0) -> NDArray:
    """K_eff = tr(G^T G H^-1), which is the rank of G without a ridge."""
    if ridge == 0:
        return np.asarray(np.linalg.matrix_rank(G), dtype=float)
    spectrum = np.linalg.svd(G, compute_uv=False) ** 2
    return np.sum(spectrum / (spectrum + ridge), axis=-1)


def with_ridge_rows(G: NDArray, b: NDArray, ridge: float) -> tuple[NDArray, NDArray]:
    """Append the K rows (sqrt(ridge) e_k, 0), so that plain least squares gives the ridge solution."""
    xp, batch, unknowns = G.__array_namespace__(), G.shape[:-2], G.shape[-1]
    rows = xp.broadcast_to(ridge**0.5 * xp.eye(unknowns, dtype=G.dtype), (*batch, unknowns, unknowns))
    return xp.concat([G, rows], axis=-2), xp.concat([b, xp.zeros_like(rows[..., 0])], axis=-1)
