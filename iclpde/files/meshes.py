"""Meshes from files or built in, with the order of the user's nodes kept for their data."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import meshio
import numpy as np
import skfem
from skfem.io.meshio import from_meshio, to_meshio

from elliptic import Boundary, FiniteElements, finite_elements
from elliptic.arrays import Array, Indices
from elliptic.elements import DOMAINS
from elliptic.geometry import halves, space_on, varying_axes, without_repeats
from iclpde.files.mesh_formats import read_mesh
from iclpde.files.regions import Regions, regions_of, tagged_facets
from iclpde_errors import InputError

MAX_NODES = 2_000_000
CELL_TYPES = "line triangle triangle6 quad quad9 tetra tetra10 hexahedron hexahedron27".split()  # noqa: SIM905
# From the names of the axes and a way to look up tagged facets, to the conditions on the boundary.
type BoundaryReader = Callable[[str, Callable[[str, str], Array]], Sequence[Boundary]]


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
    notes: Sequence[str] = ()

    @property
    def axis_names(self) -> str:
        return "".join("xyz"[axis] for axis in self.axes)

    @property
    def reading(self) -> str:
        return (
            f"{self.name}: {len(self.points):,} nodes in {', '.join(self.axis_names)}, "
            f"{len(self.cells):,} cells of type {self.cells.type}, {self.space.element_name} elements"
        )

    def at_points(self, u: Array, loads: Array | None = None) -> Array:
        """Values (count, points) of the solutions for these loads, with 0 at unused points."""
        fixed = None if loads is None else self.space.split_loads(loads)[1]
        values = np.zeros((len(u), len(self.points)))
        values[:, self.rows] = self.space.with_boundary(u, fixed)[:, : len(self.rows)]
        return values

    def errors_at_points(self, stderr: Array) -> Array:
        """Likewise for standard errors, which are 0 where u is given."""
        values = np.zeros((len(stderr), len(self.points)))
        values[:, self.rows] = self.space.with_boundary(stderr, np.zeros(1))[:, : len(self.rows)]
        return values


def built_in_domain(
    name: str, cells: int, element: str | None = None, boundary: BoundaryReader = lambda *_: ()
) -> Domain:
    """Its points are all the element's nodes, with x running fastest, then y, then z."""
    side = cells * (2 if element in ("P2", "Q2") else 1)
    nodes = {"interval": side, "square": side**2, "lshape": 3 * side**2, "cube": side**3}[name]
    _check_size(nodes, f"The {name} with {cells:,} cells per side")

    def tagged(tag: str, where: str) -> Array:
        raise InputError(f'{where}: a built-in mesh has no tags. Use `where`, such as "x < 0.001".')

    space = finite_elements(name, cells, element or "P1", boundary=boundary("xyz"[: DOMAINS[name]], tagged))
    order = np.lexsort(np.round(space.all_nodes.T * side))
    rows = np.argsort(order)
    (block,) = to_meshio(space.mesh, encode_cell_data=False).cells
    renumbered, axes = meshio.CellBlock(block.type, rows[block.data]), list(range(space.dimension))
    return Domain(f"the {name}", space, _in_3d(space.all_nodes[order]), renumbered, rows, axes)


def read_domain(
    mesh: Any, element: str | None = None, tags: str | None = None, boundary: BoundaryReader = lambda *_: ()
) -> Domain:
    """From a path, or a mesh of meshio or scikit-fem. Every cell of the highest dimension is used."""
    name, source = (str(mesh), read_mesh(mesh)) if isinstance(mesh, Path) else ("the mesh", mesh)
    source = to_meshio(source) if isinstance(source, skfem.Mesh) else source
    if not isinstance(source, meshio.Mesh):
        raise InputError(
            f'`mesh` is {mesh!r:.80}, but it needs a mesh file, or "interval", "square", "lshape" or "cube".'
        )
    _check_size(len(source.points), name)
    points = _in_3d(np.asarray(source.points, dtype=np.float64))
    block, origin = _cells(name, source.cells, points)
    cells, position = without_repeats(block.data)  # Gmsh repeats a cell for each physical group that it is in
    regions = regions_of(source, block.dim, tags, lambda tagged: np.bincount(position, tagged[origin]) > 0)

    def as_mesh(points: Array, cells: Indices) -> skfem.Mesh:
        return from_meshio(meshio.Mesh(points, [(block.type, cells)]))

    def tagged(tag: str, where: str) -> Array:
        return points[tagged_facets(source, block.dim, tags, tag, where)][..., axes].mean(1)

    with _naming(name):
        axes = varying_axes(points[np.unique(cells)], block.dim)
    conditions = boundary("".join("xyz"[axis] for axis in axes), tagged)
    with _naming(name):
        space, rows = space_on(points[:, axes], cells, as_mesh, element, conditions)
    notes = []
    if halved := np.sum(np.diff(origin) == 0):
        notes.append(f"The mesh's {halved} quadrilaterals were each split into two triangles.")
    if unused := len(points) - len(rows):
        notes.append(f"{unused} of the mesh's nodes are in no cell; their rows are ignored.")
    integers = {key: values for key, values in source.point_data.items() if values.dtype.kind in "iu"}
    numbers = {key: values.ravel() for key, values in integers.items() if values.size == len(points)}
    used = meshio.CellBlock(block.type, cells)
    return Domain(name, space, points, used, rows, axes, regions, numbers, notes)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _cells(name: str, blocks: list[meshio.CellBlock], points: Array) -> tuple[meshio.CellBlock, Indices]:
    """Those of the highest dimension as one block, and the file's cell that each comes from."""
    dimension = max((block.dim for block in blocks if len(block)), default=0)
    if not dimension:
        raise InputError(f"{name} has no cells, but a mesh needs lines, triangles or the like. Export them.")
    blocks = [block for block in blocks if block.dim == dimension and len(block)]
    kinds = {block.type for block in blocks}
    mixed = kinds == {"triangle", "quad"}
    if not mixed and (len(kinds) > 1 or not kinds <= set(CELL_TYPES)):
        raise InputError(
            f"{name} has cells of type {' and '.join(sorted(kinds))}, but one of {', '.join(CELL_TYPES)} is "
            "needed, or triangles with quadrilaterals. Remesh with one of these."
        )
    cells, pieces = [], []
    for block in blocks:
        if block.data.min() < 0 or block.data.max() >= len(points):
            raise InputError(
                f"A cell of {name} refers to a node that the file does not list. Export it again."
            )
        halve = mixed and block.type == "quad"
        cells.append(halves(points, block.data) if halve else block.data)
        pieces.append(np.full(len(block), 1 + halve))
    counts = np.concatenate(pieces)
    joined = meshio.CellBlock("triangle" if mixed else kinds.pop(), np.concatenate(cells).astype(np.int64))
    return joined, np.repeat(np.arange(len(counts)), counts)


def _check_size(nodes: int, what: str) -> None:
    if nodes > MAX_NODES:
        raise InputError(f"{what} has about {nodes:,} nodes; the limit is {MAX_NODES:,}. Use a coarser mesh.")


def _in_3d(points: Array) -> Array:
    return np.pad(points, [(0, 0), (0, 3 - points.shape[1])])
