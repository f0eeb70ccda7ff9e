"""The recovered a, V and source as fields on the user's mesh."""

import meshio
import numpy as np

from elliptic import Inversion
from elliptic.arrays import Array, Indices, batches
from elliptic.space import Field
from elliptic.threads import one_thread
from iclpde.files.problem import ProblemFile
from iclpde.formula import Formula
from iclpde.inversion.summary import PARTS

Terms = list[tuple[float, Field]]


def field_values(problem: ProblemFile, z: Array, part: str, cells: Indices, points: Array) -> Array:
    """The field at `points` (cells, count, dimension), as the limit from inside each cell."""
    return _from_inside(_terms(problem, z, part), cells, points)


def cell_fields(problem: ProblemFile, z: Array) -> dict[str, Array]:
    """Each field at the nodes of each cell, as (cells, nodes per cell)."""
    space, fields = problem.domain.space, {}
    for part in PARTS:
        continuous, others = np.zeros(len(space.all_nodes)), []
        for weight, mode in _terms(problem, z, part):
            values = mode(*space.all_nodes.T) if isinstance(mode, Formula) and not mode.may_jump else np.nan
            if np.isfinite(values).all():
                continuous += weight * values
            else:
                others.append((weight, mode))
        fields[part] = continuous[space.cell_nodes]
        if others:
            fields[part] += _from_inside(others, slice(None), space.all_nodes[space.cell_nodes])
    return fields


def _terms(problem: ProblemFile, z: Array, part: str) -> Terms:
    expansion = problem.expansions[part]
    return [(1.0, expansion.known), *zip(z[problem.family.parts[part]], expansion.modes, strict=True)]


def _from_inside(terms: Terms, cells: Indices | slice, points: Array) -> Array:
    inside = np.moveaxis(points + 1e-9 * (points.mean(1, keepdims=True) - points), -1, 0).copy()
    total = np.zeros(points.shape[:2])
    for weight, mode in terms:
        total += weight * (mode(*inside) if callable(mode) else np.asarray(mode)[cells, None])
    return total


@one_thread()
def field_mesh(
    problem: ProblemFile, fit: Inversion, fields: dict[str, Array], predictions: Array
) -> meshio.Mesh:
    """The user's nodes in their order, with the fields and predictions; and cell averages of a and V."""
    domain, family = problem.domain, problem.family
    nodes, shares = (
        domain.space.cell_nodes.ravel(),
        domain.space.weights / domain.space.weights.sum(1)[:, None],
    )
    point_data = {}
    for part, values in fields.items():
        point_data[part] = np.full(len(domain.points), np.nan)
        sums, counts = (np.bincount(nodes, weights)[: len(domain.rows)] for weights in (values.ravel(), None))
        point_data[part][domain.rows] = sums / counts  # where a field jumps, the mean of its sides
    point_data |= {f"u_new_{k}": u for k, u in enumerate(domain.at_points(predictions))}

    cell_data = {}
    for part, coefficient in [("a", family.a), ("V", family.V)]:
        cell_data[part] = np.sum(shares * coefficient(fit.z).reshape(shares.shape), 1)
        modes = coefficient.modes.reshape(-1, *shares.shape)
        cell_data[f"{part}_stderr"] = np.concatenate(
            [
                _stderr(fit, coefficient.part, np.einsum("keq,eq->ek", modes[:, cells], shares[cells]))
                for cells in batches(len(shares), len(modes))
            ]
        )
    return meshio.Mesh(
        domain.points, [domain.cells], point_data, {key: [value] for key, value in cell_data.items()}
    )


def _stderr(fit: Inversion, part: slice, modes: Array) -> Array:
    """Of each entry of modes @ z[part], and NaN where the data do not determine it."""
    variance = np.sum(modes @ fit.covariance[part, part] * modes, 1)
    typical = abs(fit.null_directions * fit.scales).max(1) / fit.scales[part, None]
    undetermined = (abs(modes @ fit.null_directions[:, part].T) > 1e-5 * abs(modes) @ typical).any(1)
    return np.where(undetermined, np.nan, np.sqrt(abs(variance)))
