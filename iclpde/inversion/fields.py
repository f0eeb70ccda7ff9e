"""The recovered a, V and source as fields on the user's mesh."""

import meshio
import numpy as np

from elliptic.arrays import Array
from elliptic.geometry import right_handed
from iclpde.files.meshes import Domain


def field_mesh(
    domain: Domain, fields: dict[str, Array], means: dict[str, tuple[Array, Array]], predictions: Array
) -> meshio.Mesh:
    """The user's nodes in their order, with the fields and predictions; and cell `means` with their errors."""
    nodes, point_data, cell_data = domain.space.cell_nodes.ravel(), {}, dict[str, list]()
    for part, values in fields.items():
        point_data[part] = np.full(len(domain.points), np.nan)
        sums, counts = (np.bincount(nodes, weights)[: len(domain.rows)] for weights in (values.ravel(), None))
        point_data[part][domain.rows] = sums / counts  # where a field jumps, the mean of its sides
    point_data |= {f"u_new_{k}": u for k, u in enumerate(predictions.T)}
    for part, (mean, stderr) in means.items():
        cell_data |= {part: [mean], f"{part}_stderr": [stderr]}
    cells = right_handed(domain.points, domain.cells.data) if domain.cells.dim == 3 else domain.cells.data
    return meshio.Mesh(domain.points, [(domain.cells.type, cells)], point_data, cell_data)
