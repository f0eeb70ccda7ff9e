"""Meshes from files or built in, with the order of the user's nodes kept for their data."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import meshio
import numpy as np
import skfem
from scipy.spatial import KDTree
from skfem.io.meshio import from_meshio, to_meshio

from elliptic import FiniteElements, finite_elements
from elliptic.arrays import Array, Indices
from iclpde.files.mesh_formats import read_mesh
from iclpde.files.regions import Regions, regions_of
from iclpde_errors import InputError

MAX_NODES = 2_000_000
CELL_TYPES = "line triangle triangle6 quad quad9 tetra tetra10 hexahedron hexahedron27".split()  # noqa: SIM905


@dataclass(frozen=True, eq=False)
class Domain:
    """A finite-element space, and the mesh as the user knows it.

    `points` (count, 3) are the user's nodes in their order, unused ones included, and `cells` index them. The
    space has the coordinates `axes` of these. Its node j is point `rows[j]`; P2 or Q2 on a linear mesh file has
    further nodes that are no points. `numbers` holds the file's own ways of numbering the points.
    """

    name: str
    space: FiniteElements
    points: Array
    cells: meshio.CellBlock
    rows: Indices
    axes: list[int]
    regions: Regions = field(default_factory=Regions)
    numbers: dict[str, Indices] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def axis_names(self) -> str:
        return "".join("xyz"[axis] for axis in self.axes)

    @property
    def reading(self) -> str:
        return (
            f"{self.name}: {len(self.points):,} nodes in {', '.join(self.axis_names)}, "
            f"{len(self.cells):,} cells of type {self.cells.type}, {self.space.element_name} elements"
        )

    def at_points(self, u: Array) -> Array:
        """Values (count, points) from coefficients; 0 on the boundary and at unused points."""
        values = np.zeros((len(u), len(self.points)))
        values[:, self.rows] = self.space.with_boundary(u)[:, : len(self.rows)]
        return values


def built_in_domain(name: str, cells: int, element: str | None = None) -> Domain:
    """Its points are all the element's nodes, with x running fastest, then y, then z."""
    side = cells * (2 if element in ("P2", "Q2") else 1)
    nodes = {"interval": side, "square": side**2, "lshape": 3 * side**2, "cube": side**3}[name]
    _check_size(nodes, f"The {name} with {cells:,} cells per side")
    space = finite_elements(name, cells, element or "P1")
    order = np.lexsort(np.round(space.all_nodes.T * side))
    rows = np.argsort(order)
    (block,) = to_meshio(space.mesh, encode_cell_data=False).cells
    renumbered, axes = meshio.CellBlock(block.type, rows[block.data]), list(range(space.dimension))
    return Domain(f"the {name}", space, _in_3d(space.all_nodes[order]), renumbered, rows, axes)


def read_domain(mesh: Any, element: str | None = None, tags: str | None = None) -> Domain:
    """From a path, or a mesh of meshio or scikit-fem. Every cell of the highest dimension is used."""
    name = str(mesh) if isinstance(mesh, Path) else "the mesh"
    source = (
        read_mesh(mesh)
        if isinstance(mesh, Path)
        else to_meshio(mesh)
        if isinstance(mesh, skfem.Mesh)
        else mesh
    )
    if not isinstance(source, meshio.Mesh):
        raise InputError(
            f'`mesh` is {mesh!r:.80}, but it needs a mesh file, or "interval", "square", "lshape" or "cube".'
        )
    _check_size(len(source.points), name)
    dimension = max((block.dim for block in source.cells if len(block)), default=0)
    if not dimension:
        raise InputError(
            f"{name} has no cells, but a mesh needs lines, triangles or the like. Export them too."
        )
    points = _in_3d(np.asarray(source.points, dtype=np.float64))
    used = np.unique(
        np.concatenate([block.data.ravel() for block in source.cells if block.dim == dimension])
    ).astype(int)
    if used[0] < 0 or used[-1] >= len(points):
        raise InputError(f"A cell of {name} refers to a node that the file does not list. Export it again.")
    kind, cells, origin, notes = _cells(name, source, dimension, points)
    axes = _axes(name, points[used], dimension)
    # Gmsh repeats a cell for each physical group that it is in.
    _, first, copy_of = np.unique(np.sort(cells, 1), axis=0, return_index=True, return_inverse=True)
    kept = np.sort(first)
    position, cells = np.searchsorted(kept, first)[copy_of], cells[kept]
    regions = regions_of(source, dimension, tags, lambda tagged: np.bincount(position, tagged[origin]) > 0)

    tree = KDTree(points[used][:, axes])
    _refuse_twin_nodes(name, tree, used)
    nearby = used[tree.indices]  # numbering neighbours together makes the sparse algebra faster
    renumbered = np.zeros(len(points), int)
    renumbered[nearby] = np.arange(len(used))
    if len(used) < len(points):
        notes.append(f"{len(points) - len(used)} of the mesh's nodes are in no cell; their rows are ignored.")
    try:
        space = FiniteElements(
            from_meshio(meshio.Mesh(points[nearby][:, axes], [(kind, renumbered[cells])])), element
        )
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if len(space.all_nodes) < len(used):
        raise InputError(
            f"{name} has quadratic cells ({kind}), but the element {element} would ignore their extra nodes. "
            "Leave `element` out, or export a linear mesh."
        )
    rows = used[tree.query(space.all_nodes[: len(used)])[1]]
    numbers = {
        key: v.ravel()
        for key, v in source.point_data.items()
        if v.size == len(points) and v.dtype.kind in "iu"
    }
    return Domain(
        name, space, points, meshio.CellBlock(kind, cells), rows, axes, regions, numbers, tuple(notes)
    )


def _axes(name: str, points: Array, dimension: int) -> list[int]:
    """The coordinates that vary."""
    if not np.isfinite(points).all():
        raise InputError(f"A node of {name} has a coordinate that is not a finite number. Export it again.")
    extent = np.ptp(points, axis=0)
    axes = np.flatnonzero(extent > 1e-9 * extent.max()).tolist()
    if len(axes) != dimension:
        raise InputError(
            f"{name} has {dimension}D cells, but {len(axes)} of its coordinates vary. Rotate the mesh onto the axes, "
            "or export its volume cells if it is the surface of a solid."
        )
    return axes


def _refuse_twin_nodes(name: str, tree: KDTree, used: Indices) -> None:
    distances, neighbours = tree.query(tree.data, k=2)
    if distances[:, 1].min() <= 1e-12 * np.max(tree.maxes - tree.mins):
        closest = distances[:, 1].argmin()
        one, other = np.sort(used[neighbours[closest]]) + 1
        raise InputError(
            f"Nodes {one} and {other} of {name} coincide at {tuple(tree.data[closest].tolist())}, which would cut the "
            "mesh and force u = 0 along the cut. Merge duplicate nodes in the mesher (Gmsh: Coherence Mesh; "
            "ParaView: Clean to Grid)."
        )


def _cells(
    name: str, source: meshio.Mesh, dimension: int, points: Array
) -> tuple[str, Indices, Indices, list[str]]:
    """The cells' type, their nodes, the file's cell that each comes from, and what was changed."""
    blocks = [block for block in source.cells if block.dim == dimension]
    kinds = {block.type for block in blocks if len(block)}
    split = kinds == {"triangle", "quad"}
    if not split and (len(kinds) > 1 or not kinds <= set(CELL_TYPES)):
        raise InputError(
            f"{name} has cells of type {' and '.join(sorted(kinds))}, but one of {', '.join(CELL_TYPES)} is "
            "needed, or triangles with quadrilaterals. Remesh with one of these."
        )
    cells, pieces = [], []
    for block in filter(len, blocks):
        halve = split and block.type == "quad"
        cells.append(_halves(block.data, points) if halve else block.data)
        pieces.append(np.full(len(block), 1 + halve))
    counts = np.concatenate(pieces)
    notes = [f"The mesh's {np.sum(counts == 2)} quadrilaterals were each split into two triangles."] * split
    origin = np.repeat(np.arange(len(counts)), counts)
    return "triangle" if split else kinds.pop(), np.concatenate(cells).astype(np.int64), origin, notes


def _halves(quads: Indices, points: Array) -> Indices:
    """Cut along the diagonal from the first corner, unless that lies outside the cell."""
    first, diagonal, last = (points[quads[:, k]] - points[quads[:, 0]] for k in (1, 2, 3))
    inside = np.vecdot(np.cross(first, diagonal), np.cross(diagonal, last)) > 0
    return np.where(inside[:, None], quads, np.roll(quads, 1, 1))[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def _check_size(nodes: int, what: str) -> None:
    if nodes > MAX_NODES:
        raise InputError(f"{what} has about {nodes:,} nodes; the limit is {MAX_NODES:,}. Use a coarser mesh.")


def _in_3d(points: Array) -> Array:
    return np.pad(points, [(0, 0), (0, 3 - points.shape[1])])
