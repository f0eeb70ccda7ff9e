"""The recovered a, V and source as fields on the user's mesh."""

import meshio
import numpy as np

from elliptic import Inversion
from elliptic.arrays import Array
from elliptic.fields import cell_means
from elliptic.threads import one_thread
from iclpde.files.problem import ProblemFile

# By VTK's node order: the corners that span a solid cell from its first, and the order of its mirror image.
_TETRA = [1, 2, 3], "0 2 1 3  6 5 4 7 9 8"
_HEXAHEDRON = [1, 3, 4], "0 3 2 1 4 7 6 5  11 10 9 8 15 14 13 12 16 19 18 17  22 23 20 21 24 25 26"


@one_thread()
def field_mesh(problem: ProblemFile, fit: Inversion, fields: dict[str, Array]) -> meshio.Mesh:
    """The user's nodes in their order, with the fields and predictions; and cell averages of a and V."""
    domain, family = problem.domain, problem.family
    nodes, point_data, cell_data = domain.space.cell_nodes.ravel(), {}, {}
    for part, values in fields.items():
        point_data[part] = np.full(len(domain.points), np.nan)
        sums, counts = (np.bincount(nodes, weights)[: len(domain.rows)] for weights in (values.ravel(), None))
        point_data[part][domain.rows] = sums / counts  # where a field jumps, the mean of its sides
    point_data |= {f"u_new_{k}": u for k, u in enumerate(domain.at_points(fit.predictions))}
    for part, coefficient in [("a", family.a), ("V", family.V)]:
        means, stderr = cell_means(domain.space, coefficient, fit)
        cell_data |= {part: [means], f"{part}_stderr": [stderr]}
    return meshio.Mesh(domain.points, [_right_handed(domain.points, domain.cells)], point_data, cell_data)


def _right_handed(points: Array, cells: meshio.CellBlock) -> meshio.CellBlock:
    """Viewers count the volume of a mirrored solid as negative."""
    if cells.dim < 3:
        return cells
    nodes, (spanning, mirrored) = cells.data, _TETRA if cells.type.startswith("tetra") else _HEXAHEDRON
    inverted = np.linalg.det(points[nodes[:, spanning]] - points[nodes[:, :1]]) < 0
    order = np.array(mirrored.split(), int)[: nodes.shape[1]]
    return meshio.CellBlock(cells.type, np.where(inverted[:, None], nodes[:, order], nodes))
