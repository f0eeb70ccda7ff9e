"""Moving cell averages between grids, with their mass kept."""

import numpy as np

from conservation import weno
from conservation.weno import Boundary

HALVING_WEIGHTS = (3, 10, 3)  # of the three stencils' slopes, for fifth order


def halve_cells(u: np.ndarray, boundary: Boundary) -> np.ndarray:
    """Averages over each half of each cell, by WENO: accurate where u is smooth, and monotone at a jump."""
    cells, widths = u.shape[-1], [(0, 0)] * (u.ndim - 1) + [(2, 2)]
    size = np.ptp(u, axis=-1, keepdims=True)
    size = np.where(size > 0, size, 1).astype(float)
    periodic = boundary == "periodic"
    padded = np.pad(u, widths, "wrap") if periodic else np.pad(u, widths, "reflect", reflect_type="odd")
    differences = [np.diff(padded)[..., k : k + cells] / size for k in range(4)]
    roughness = weno.smoothness(differences)
    weights = [w / (weno.EPSILON + beta) ** 2 for w, beta in zip(HALVING_WEIGHTS, roughness, strict=True)]
    slope = sum(w * weno.apply_stencil(row, differences) for w, row in zip(weights, weno.SLOPES, strict=True))
    # The right half lies `rise` above the cell's average. The limit keeps it from overshooting beside a jump.
    limit = np.minimum(*np.abs(differences[1:3])) + np.minimum(*np.abs(differences[::3])) / 4
    rise = size * np.clip(slope / (8 * sum(weights)), -limit, limit)
    return np.stack([u - rise, u + rise], axis=-1).reshape(*u.shape[:-1], -1).astype(u.dtype)


def resample(u: np.ndarray, cells: int, boundary: Boundary = "periodic") -> np.ndarray:
    """(..., any number of cells) -> (..., cells) over the same interval."""
    while u.shape[-1] % cells and u.shape[-1] < 8 * cells:
        u = halve_cells(u, boundary)
    if u.shape[-1] % cells == 0:
        return u if u.shape[-1] == cells else u.reshape(*u.shape[:-1], cells, -1).mean(axis=-1)
    # The mass to the left of each new face is that of some whole old cells, and part of the next.
    whole, part = np.divmod(np.arange(cells + 1) * u.shape[-1], cells)
    padded = np.concatenate([u, u[..., :1]], axis=-1).astype(float)
    mass = (np.cumsum(padded, axis=-1) - padded)[..., whole] + part / cells * padded[..., whole]
    return (np.diff(mass) * cells / u.shape[-1]).astype(u.dtype)
