"""Geometry of a mesh that is given as arrays: `points` (count, 3), and `cells` that index them in VTK's order."""

from collections.abc import Callable, Sequence

import numpy as np
import skfem
from scipy.spatial import KDTree

from elliptic.arrays import Array, Indices
from elliptic.boundary import Boundary
from elliptic.elements import FiniteElements
from iclpde_errors import InputError

# The corners that span a solid cell from its first, and the order of its mirror image.
_TETRA = [1, 2, 3], "0 2 1 3  6 5 4 7 9 8"
_HEXAHEDRON = [1, 3, 4], "0 3 2 1 4 7 6 5  11 10 9 8 15 14 13 12 16 19 18 17  22 23 20 21 24 25 26"


def varying_axes(points: Array, dimension: int) -> list[int]:
    """The coordinates along which cells of this dimension extend."""
    if not np.isfinite(points).all():
        raise InputError("A node has a coordinate that is not a finite number. Export the mesh again.")
    extent = np.ptp(points, axis=0)
    axes = np.flatnonzero(extent > 1e-9 * extent.max()).tolist()
    if len(axes) != dimension:
        raise InputError(
            f"The mesh has {dimension}D cells, but {len(axes)} of its coordinates vary. Rotate it onto the axes, "
            "or export its volume cells if it is the surface of a solid."
        )
    return axes


def halves(points: Array, quads: Indices) -> Indices:
    """Two triangles each, cut along the diagonal from the first corner unless that lies outside the cell."""
    first, diagonal, last = (points[quads[:, k]] - points[quads[:, 0]] for k in (1, 2, 3))
    inside = np.vecdot(np.cross(first, diagonal), np.cross(diagonal, last)) > 0
    return np.where(inside[:, None], quads, np.roll(quads, 1, 1))[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def without_repeats(cells: Indices) -> tuple[Indices, Indices]:
    """Each cell once, in order, and the place among these of every cell that was given."""
    _, first, copy_of = np.unique(np.sort(cells, 1), axis=0, return_index=True, return_inverse=True)
    kept = np.sort(first)
    return cells[kept], np.searchsorted(kept, first)[copy_of]


def right_handed(points: Array, solids: Indices) -> Indices:
    """Tetrahedra or hexahedra, with the mirrored ones turned over. Viewers count their volume as negative."""
    spanning, mirrored = _TETRA if solids.shape[1] in (4, 10) else _HEXAHEDRON
    inverted = np.linalg.det(points[solids[:, spanning]] - points[solids[:, :1]]) < 0
    order = np.array(mirrored.split(), int)[: solids.shape[1]]
    return np.where(inverted[:, None], solids[:, order], solids)


def space_on(
    points: Array,
    cells: Indices,
    as_mesh: Callable[[Array, Indices], skfem.Mesh],
    element: str | None,
    boundary: Sequence[Boundary] = (),
) -> tuple[FiniteElements, Indices]:
    """Elements on the `points` (count, dimension) that the cells use, and the point at each of their nodes.

    Neighbours are numbered together, which makes the sparse algebra faster.
    """
    used = np.unique(cells)
    tree = KDTree(points[used])
    distances, neighbours = tree.query(tree.data, k=2)
    closest = distances[:, 1].argmin()
    if distances[closest, 1] <= 1e-12 * np.max(tree.maxes - tree.mins):
        one, other = np.sort(used[neighbours[closest]]) + 1
        raise InputError(
            f"Nodes {one} and {other} coincide at {tuple(tree.data[closest].tolist())}, which would cut the mesh "
            "and force u = 0 along the cut. Merge duplicate nodes in the mesher (Gmsh: Coherence Mesh; "
            "ParaView: Clean to Grid)."
        )
    numbers = np.zeros(len(points), int)
    numbers[used[tree.indices]] = np.arange(len(used))
    space = FiniteElements(as_mesh(tree.data[tree.indices], numbers[cells]), element, boundary=boundary)
    if len(space.all_nodes) < len(used):
        raise InputError(
            f"The mesh has quadratic cells, but the element {element} would ignore their extra nodes. "
            "Leave `element` out, or export a linear mesh."
        )
    return space, used[tree.query(space.all_nodes[: len(used)])[1]]


def cross_section(space: FiniteElements) -> tuple[int, float, Indices, Array]:
    """The plane that halves a solid's thinnest side: its axis and level, the cells it cuts, and its polygon in each."""
    corners = space.all_nodes[space.mesh.t.T]
    axis = 2 - int(np.argmin(np.ptp(space.all_nodes, axis=0)[::-1]))
    heights = corners[..., axis]
    centres, middle = heights.mean(1), (heights.min() + heights.max()) / 2
    level = middle if np.any((heights.min(1) <= middle) & (middle < heights.max(1))) else centres[0]
    cells = np.flatnonzero((heights.min(1) <= level) & (level < heights.max(1)))
    start, end = (corners[cells][:, ends] for ends in np.transpose(space.mesh.refdom.edges))
    crosses = (start[..., axis] <= level) != (end[..., axis] <= level)
    share = (level - start[..., axis]) / np.where(crosses, (end - start)[..., axis], 1.0)
    points = start + share[..., None] * (end - start)
    # An edge that the plane misses repeats a corner of the polygon.
    points = np.where(crosses[..., None], points, points[np.arange(len(cells)), crosses.argmax(1)][:, None])
    offsets = np.delete(points - points.mean(1, keepdims=True), axis, 2)
    order = np.argsort(np.arctan2(offsets[..., 1], offsets[..., 0]), 1)
    return axis, level, cells, np.take_along_axis(points, order[..., None], 1)
