"""The recovered a, V and source as fields on the user's mesh."""

import meshio
import numpy as np

from elliptic import Inversion
from elliptic.arrays import Array
from elliptic.fields import cell_means
from elliptic.geometry import right_handed
from elliptic.threads import one_thread
from iclpde.files.problem import ProblemFile


@one_thread()
def field_mesh(
    problem: ProblemFile, fit: Inversion, fields: dict[str, Array], predictions: Array
) -> meshio.Mesh:
    """The user's nodes in their order, with the fields and predictions; and cell averages of a and V."""
    domain, family = problem.domain, problem.family
    nodes, point_data, cell_data = domain.space.cell_nodes.ravel(), {}, dict[str, list]()
    for part, values in fields.items():
        point_data[part] = np.full(len(domain.points), np.nan)
        sums, counts = (np.bincount(nodes, weights)[: len(domain.rows)] for weights in (values.ravel(), None))
        point_data[part][domain.rows] = sums / counts  # where a field jumps, the mean of its sides
    point_data |= {f"u_new_{k}": u for k, u in enumerate(predictions.T)}
    for part, coefficient in [("a", family.a), ("V", family.V)]:
        means, stderr = cell_means(domain.space, coefficient, fit)
        cell_data |= {part: [means], f"{part}_stderr": [stderr]}
    cells = right_handed(domain.points, domain.cells.data) if domain.cells.dim == 3 else domain.cells.data
    return meshio.Mesh(domain.points, [(domain.cells.type, cells)], point_data, cell_data)
