"""Meshes from files or built in, with the order of the user's nodes kept for their data."""

import contextlib
import io
from dataclasses import dataclass, field
from pathlib import Path

import meshio
import numpy as np
import skfem
from numpy.typing import NDArray
from scipy.spatial import KDTree
from skfem.io.meshio import from_meshio, to_meshio

from elliptic import FiniteElements, finite_elements
from elliptic.arrays import Array, Indices
from elliptic.locate import locate, shape_functions
from elliptic.recovery import recover
from iclpde_errors import InputError

MAX_BYTES = 2**30
MAX_NODES = 2_000_000
CELL_TYPES = [
    "line",
    "triangle",
    "triangle6",
    "quad",
    "quad9",
    "tetra",
    "tetra10",
    "hexahedron",
    "hexahedron27",
]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Domain:
    """A finite-element space, and the mesh as the user knows it.

    `points` (count, 3) are the user's nodes in their order, unused ones included, and `cells` index them.
    Node j of the space is point `rows[j]`; P2 or Q2 on a linear mesh file has further nodes that are no
    points. `regions` maps each tag's name to its cells, and `partition` names those that tile the mesh.
    """

    space: FiniteElements
    points: Array
    cells: meshio.CellBlock
    rows: Indices
    regions: dict[str, Mask] = field(default_factory=dict)
    partition: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def loads(self, f: Array) -> Array:
        """Load vectors from values (count, points)."""
        space, values = self.space, f[:, self.rows]
        if len(self.rows) < len(space.all_nodes):
            linear = shape_functions(space.mesh.elem(), space.element.doflocs.T)[0]
            corners, values = values[:, space.mesh.t.T], np.empty((len(f), len(space.all_nodes)))
            values[:, space.cell_nodes] = corners @ linear
        return space.nodal_loads(values)

    def at_points(self, u: Array) -> Array:
        """Values (count, points) from coefficients; 0 on the boundary and at unused points."""
        values = np.zeros((len(u), len(self.points)))
        values[:, self.rows] = self.space.with_boundary(u)[:, : len(self.rows)]
        return values


@dataclass(frozen=True, eq=False, kw_only=True)
class FinerDomain(Domain):
    """A larger space for the same tables. Cell k of `space` lies in cell `parents[k]` of `coarse`."""

    coarse: FiniteElements
    parents: Indices

    def loads(self, f: Array) -> Array:
        """From polynomials of twice the degree that `Domain.loads` interpolates with."""
        coarse, points = self.coarse, np.moveaxis(self.space.points, 0, -1)
        cells = coarse.cell_nodes[:, coarse.cell_nodes[0] < len(self.rows)]
        degree = 2 if cells.shape[1] == len(coarse.mesh.t) else 4
        sources = recover(coarse.all_nodes, cells, f[:, self.rows], degree, points, self.parents)
        return np.array([self.space.load(source) for source in sources])


def refine(domain: Domain, refinements: int, element: str | None = None) -> FinerDomain:
    """After halving h this many times."""
    coarse = domain.space
    space = FiniteElements(coarse.mesh.refined(refinements), element or coarse.element_name)
    parents: Indices = np.arange(len(space.weights))
    if refinements:
        weights = np.random.default_rng(0).dirichlet(np.ones(space.points.shape[-1]))
        parents = locate(coarse.mesh, (space.points @ weights).T)[0]  # of a generic point inside each cell
    return FinerDomain(space, domain.points, domain.cells, domain.rows, coarse=coarse, parents=parents)


def built_in_domain(name: str, cells: int, element: str | None = None) -> Domain:
    """Its points are all the element's nodes, with x running fastest, then y, then z."""
    per_side = cells * (2 if element in ("P2", "Q2") else 1)
    nodes = {"interval": per_side, "square": per_side**2, "lshape": 3 * per_side**2, "cube": per_side**3}[
        name
    ]
    _check_size(nodes, f"The {name} with {cells:,} cells per side")
    space = finite_elements(name, cells, element or "P1")
    order = np.lexsort(np.round(space.all_nodes.T * per_side))
    rows = np.argsort(order)
    (block,) = to_meshio(space.mesh, encode_cell_data=False).cells
    return Domain(space, _in_3d(space.all_nodes[order]), meshio.CellBlock(block.type, rows[block.data]), rows)


def read_domain(path: Path, element: str | None = None) -> Domain:
    """Every cell of the highest dimension is used. Lower ones only tag faces: u = 0 on the whole boundary."""
    source = _read(path)
    _check_size(len(source.points), str(path))
    dimension = max((block.dim for block in source.cells if len(block)), default=0)
    if not dimension:
        raise InputError(
            f"{path} has no cells, but a mesh needs lines, triangles or the like. Export them too."
        )
    points = _in_3d(np.asarray(source.points, dtype=np.float64))
    kind, cells, origin, notes = _cells(path, source, dimension)
    if cells.min() < 0 or cells.max() >= len(points):
        raise InputError(f"A cell of {path} refers to a node that the file does not list. Export it again.")
    # Gmsh repeats a cell for each physical group that it is in.
    _, first, copy_of = np.unique(np.sort(cells, 1), axis=0, return_index=True, return_inverse=True)
    kept = np.sort(first)
    position = np.searchsorted(kept, first)[copy_of]
    cells = cells[kept]
    tags, partition = _tags(source, dimension)
    regions = {name: np.bincount(position, tagged[origin]) > 0 for name, tagged in tags.items()}

    used = np.unique(cells)
    tree = _check_geometry(path, points, used, dimension)
    nearby = used[tree.indices]  # numbering neighbours together makes the sparse algebra faster
    numbers = np.zeros(len(points), int)
    numbers[nearby] = np.arange(len(used))
    if len(used) < len(points):
        notes.append(f"{len(points) - len(used)} of the mesh's nodes are in no cell; their rows are ignored.")
    mesh: skfem.Mesh = from_meshio(meshio.Mesh(points[nearby], [(kind, numbers[cells])]))
    space = FiniteElements(mesh, element)
    if len(space.all_nodes) < len(used):
        raise InputError(
            f"{path} has quadratic cells ({kind}), but the element {element} would ignore their extra nodes. "
            "Leave `element` out, or export a linear mesh."
        )
    rows = used[tree.query(space.all_nodes[: len(used)])[1]]
    return Domain(space, points, meshio.CellBlock(kind, cells), rows, regions, partition, tuple(notes))


def _read(path: Path) -> meshio.Mesh:
    if not path.is_file():
        raise InputError(
            f"The mesh {path} is not a file. Give a path relative to the problem file, "
            'or "interval", "square", "lshape" or "cube".'
        )
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} has {path.stat().st_size:,} bytes; the limit is {MAX_BYTES:,}.")
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            return meshio.read(path)
    except (Exception, SystemExit) as error:  # meshio's readers raise anything, and exit if they give up
        cause = f" ({error})" if isinstance(error, Exception) and str(error) else ""
        raise InputError(
            f"Cannot read {path} as a mesh{cause}. Check that it is complete and that its extension names "
            "its format, such as .vtu or .msh."
        ) from None


def _cells(path: Path, source: meshio.Mesh, dimension: int) -> tuple[str, Indices, Indices, list[str]]:
    """The cells' type, their nodes, the file's cell that each comes from, and what was changed."""
    blocks = [block for block in source.cells if block.dim == dimension]
    kinds = {block.type for block in blocks if len(block)}
    split = kinds == {"triangle", "quad"}
    if not split and (len(kinds) > 1 or not kinds <= set(CELL_TYPES)):
        raise InputError(
            f"{path} has cells of type {' and '.join(sorted(kinds))}, but one of {', '.join(CELL_TYPES)} is "
            "needed, or triangles with quadrilaterals. Remesh with one of these."
        )
    cells, pieces = [], []
    for block in filter(len, blocks):
        halve = split and block.type == "quad"
        cells.append(_halves(block.data, source.points) if halve else block.data)
        pieces.append(np.full(len(block), 1 + halve))
    counts = np.concatenate(pieces)
    notes = [f"The mesh's {np.sum(counts == 2)} quadrilaterals were each split into two triangles."] * split
    origin = np.repeat(np.arange(len(counts)), counts)
    return "triangle" if split else kinds.pop(), np.concatenate(cells).astype(np.int64), origin, notes


def _halves(quads: Indices, points: Array) -> Indices:
    """Cut along the diagonal from the first corner, unless that lies outside the cell."""
    first, diagonal, last = (points[quads[:, k], :2] - points[quads[:, 0], :2] for k in (1, 2, 3))
    inside = np.linalg.det(np.stack([first, diagonal], 1)) * np.linalg.det(np.stack([diagonal, last], 1)) > 0
    return np.where(inside[:, None], quads, np.roll(quads, 1, 1))[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def _tags(source: meshio.Mesh, dimension: int) -> tuple[dict[str, Mask], tuple[str, ...]]:
    """The cells of each named set, and of each value of the first integer cell array."""
    blocks = [k for k, block in enumerate(source.cells) if block.dim == dimension and len(block)]
    tags = {}
    for name, members in source.cell_sets.items():
        if not name.startswith("gmsh:"):
            chosen: list = [[] if members[k] is None else members[k] for k in blocks]
            masks = [np.isin(np.arange(len(source.cells[k])), c) for k, c in zip(blocks, chosen, strict=True)]
            tags[name] = np.concatenate(masks)
    tags = {name: mask for name, mask in tags.items() if mask.any()}
    partition = tuple(tags)
    names = {
        int(tag[0]): name for name, tag in source.field_data.items() if np.array_equal(tag[1:], [dimension])
    }
    for key in sorted(source.cell_data, key=lambda key: (key != "gmsh:physical", ":" in key)):
        values = np.concatenate([source.cell_data[key][k] for k in blocks]).squeeze()
        if values.ndim == 1 and values.dtype.kind in "iuf" and (values == np.round(values)).all():
            numbers = np.unique(values)
            if len(numbers) <= 1000 and not key.startswith("skfem:"):
                for number in map(int, numbers):
                    tags.setdefault(names.get(number, str(number)), values == number)
                    tags.setdefault(str(number), values == number)
                if key == "gmsh:physical" or not partition:
                    partition = tuple(names.get(number, str(number)) for number in map(int, numbers))
                break
    return tags, partition


def _check_geometry(path: Path, points: Array, used: Indices, dimension: int) -> KDTree:
    if not np.isfinite(points[used]).all():
        raise InputError(f"A node of {path} has a coordinate that is not a finite number. Export it again.")
    extent = np.ptp(points[used], axis=0)
    if (extent[dimension:] > 1e-9 * extent.max()).any():
        raise InputError(
            f"{path} has {dimension}D cells that do not lie "
            + ("along the x axis" if dimension == 1 else "in a plane of constant z")
            + ". Rotate the mesh, or export its volume cells if it is the surface of a solid."
        )
    tree = KDTree(points[used, :dimension])
    distances, neighbours = tree.query(tree.data, k=2)
    if distances[:, 1].min() <= 1e-12 * extent.max():
        one, other = np.sort(used[neighbours[distances[:, 1].argmin()]]) + 1
        raise InputError(
            f"Nodes {one} and {other} of {path} coincide, which would cut the mesh and force u = 0 along the "
            "cut. Merge duplicate nodes in the mesher (Gmsh: Coherence Mesh; ParaView: Clean to Grid)."
        )
    return tree


def _check_size(nodes: int, what: str) -> None:
    if nodes > MAX_NODES:
        raise InputError(f"{what} has about {nodes:,} nodes; the limit is {MAX_NODES:,}. Use a coarser mesh.")


def _in_3d(points: Array) -> Array:
    return np.pad(points, [(0, 0), (0, 3 - points.shape[1])])
