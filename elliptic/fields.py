"""The recovered a, V and source as fields on the mesh, with their standard errors."""

import numpy as np

from elliptic.arrays import Array, Indices, batches
from elliptic.elements import FiniteElements
from elliptic.family import Coefficient, EllipticFamily
from elliptic.inversion import Inversion
from elliptic.space import Field

Weighted = list[tuple[float, Field]]


def weighted_terms(family: EllipticFamily, z: Array, part: str) -> Weighted:
    """The field "a", "V" or "source" is the sum of these weights times these fields."""
    return list(zip([1.0, *z[family.parts[part]]], family.terms[part], strict=True))


def from_inside(terms: Weighted, cells: Indices | slice, points: Array) -> Array:
    """The sum at `points` (cells, count, dimension), as the limit from inside each cell."""
    inside = np.moveaxis(points + 1e-9 * (points.mean(1, keepdims=True) - points), -1, 0).copy()
    total = np.zeros(points.shape[:2])
    for weight, mode in terms:
        total += weight * (mode(*inside) if callable(mode) else np.asarray(mode)[cells, None])
    return total


def at_cell_nodes(space: FiniteElements, terms: Weighted) -> Array:
    """(cells, nodes of a cell). A term that cannot jump is evaluated once per node, which is quicker."""
    continuous, others = np.zeros(len(space.all_nodes)), []
    for weight, mode in terms:
        smooth = not getattr(mode, "may_jump", True)
        values = mode(*space.all_nodes.T) if callable(mode) and smooth else np.nan
        if np.isfinite(values).all():
            continuous += weight * values
        else:
            others.append((weight, mode))
    jumping = from_inside(others, slice(None), space.all_nodes[space.cell_nodes]) if others else 0
    return continuous[space.cell_nodes] + jumping


def cell_means(space: FiniteElements, coefficient: Coefficient, fit: Inversion) -> tuple[Array, Array]:
    """The mean of a or V in each cell, and its standard error: NaN where the data do not determine it."""
    shares, part = space.weights / space.weights.sum(1)[:, None], coefficient.part
    modes, stderr = coefficient.modes.reshape(-1, *shares.shape), np.empty(len(shares))
    typical = abs(fit.null_directions * fit.scales).max(1) / fit.scales[part, None]
    for cells in batches(len(shares), len(modes)):
        means = np.einsum("keq,eq->ek", modes[:, cells], shares[cells])
        variance = np.sum(means @ fit.covariance[part, part] * means, 1)
        undetermined = (abs(means @ fit.null_directions[:, part].T) > 1e-5 * abs(means) @ typical).any(1)
        stderr[cells] = np.where(undetermined, np.nan, np.sqrt(abs(variance)))
    return np.sum(shares * coefficient(fit.z).reshape(shares.shape), 1), stderr
