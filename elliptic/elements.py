"""Lagrange elements of degree 1 and 2 on any scikit-fem mesh, and the built-in meshes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import skfem
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from skfem.quadrature import get_quadrature

from elliptic.arrays import Array, Mask, checked
from elliptic.boundary import Boundary, Datum, Side, divide
from elliptic.conformity import boundary_vertices, require_conforming
from elliptic.locate import locate, shape_functions
from elliptic.narrow import Cutter
from elliptic.space import Field, Space
from elliptic.threads import in_threads
from iclpde_errors import InputError

ELEMENTS = {
    skfem.refdom.RefLine: {"P1": skfem.ElementLineP1, "P2": skfem.ElementLineP2},
    skfem.refdom.RefTri: {"P1": skfem.ElementTriP1, "P2": skfem.ElementTriP2},
    skfem.refdom.RefTet: {"P1": skfem.ElementTetP1, "P2": skfem.ElementTetP2},
    skfem.refdom.RefQuad: {"Q1": skfem.ElementQuad1, "Q2": skfem.ElementQuad2},
    skfem.refdom.RefHex: {"Q1": skfem.ElementHex1, "Q2": skfem.ElementHex2},
}
LINEAR_MESHES = {
    kind.elem.refdom: kind
    for kind in (skfem.MeshLine1, skfem.MeshTri, skfem.MeshQuad, skfem.MeshTet, skfem.MeshHex)
}
DOMAINS = {"interval": 1, "square": 2, "lshape": 2, "cube": 3}


def uniform_mesh(domain: str, cells: int, element: str = "P1") -> skfem.Mesh:
    """The unit "interval", "square" or "cube", or the "lshape" (-1, 1)^2 less [0, 1)^2; h = 1 / cells."""
    if domain not in DOMAINS or not isinstance(cells, int | np.integer) or cells < 1:
        raise InputError(
            f"Got the domain {domain!r} with {cells} cells, but one of {', '.join(DOMAINS)} "
            "with a whole number of at least 1 cell per side is needed."
        )
    axis = np.linspace(-1, 1, 2 * cells + 1) if domain == "lshape" else np.linspace(0, 1, cells + 1)
    if domain == "interval":
        return skfem.MeshLine(axis)
    simplex, tensor = (skfem.MeshTet, skfem.MeshHex) if domain == "cube" else (skfem.MeshTri, skfem.MeshQuad)
    mesh = (tensor if element.startswith("Q") else simplex).init_tensor(*[axis] * DOMAINS[domain])
    if domain == "lshape":
        return mesh.remove_elements(np.flatnonzero((mesh.p[:, mesh.t].mean(1) > 0).all(0)))
    return mesh


class FiniteElements(Space):
    """`element` is "P1" or "P2" on simplices and "Q1" or "Q2" otherwise; by default it has the mesh's degree.

    The unknowns are the values at `nodes`, which are the rows `interior` of `all_nodes`: those where
    `boundary` does not give u. `sides` has the facets of each of its entries. A mesh whose cells do not
    join face to face is refused. Pass `check=False` if it has a slit on purpose, which then counts as boundary.
    """

    def __init__(
        self,
        mesh: skfem.Mesh,
        element: str | None = None,
        *,
        boundary: Sequence[Boundary] = (),
        quadrature_order: int | None = None,
        check: bool = True,
    ) -> None:
        choices = ELEMENTS.get(mesh.refdom, {})
        element = element or next((name for name, kind in choices.items() if kind is mesh.elem), None)
        if element not in choices:
            raise InputError(
                f"The element {element!r} does not fit a mesh of {mesh.refdom.name.lower()} cells. "
                f"Use {' or '.join(choices) or 'simplices, quadrilaterals or hexahedra'}."
            )
        self.mesh = replace(mesh)  # a copy, without the large tables that scikit-fem caches on it below
        self.curved = mesh.doflocs.shape[1] > mesh.nvertices
        self.element_name, self.element = element, choices[element]()
        order = quadrature_order or 2 * min(self.element.maxdeg, int(element[1]) + 1)
        while get_quadrature(mesh.refdom, order)[1].min() <= 0:  # so that a > 0 makes the matrix definite
            order += 1
        self.quadrature_order = order
        X, W = get_quadrature(mesh.refdom, order)
        distinct = 1 if element == "P1" and mesh.affine else len(W)  # gradients and Jacobians in a cell
        with np.errstate(all="ignore"):
            basis = skfem.Basis(mesh, self.element, quadrature=(X[:, :distinct], np.ones(distinct)))
        if not (basis.dx > 0).all():
            cell = np.argmin(basis.dx.min(1))
            raise InputError(
                f"The cell with corners {mesh.p[:, mesh.t[:, cell]].T.tolist()} is flat, but every cell "
                "needs a positive size. Repair the mesh there."
            )
        if check:
            require_conforming(mesh)
        self.cell_nodes, self.all_nodes = basis.element_dofs.T, basis.doflocs.T
        self.sides: list[Side] = []
        if boundary:
            self.sides, zero = divide(basis, boundary, order)
        else:
            zero = boundary_vertices(mesh) if element[1] == "1" else basis.get_dofs().all()
        fixed = np.unique(
            np.concatenate([zero[:0], *(side.nodes for side in self.sides if side.is_dirichlet)])
        )
        self.interior = np.setdiff1d(np.flatnonzero(np.bincount(self.cell_nodes.ravel())), np.r_[zero, fixed])
        if not len(self.interior):
            raise InputError("Every node of the mesh is on the boundary, where u is given. Use a finer mesh.")
        numbers = np.full(basis.N, -1, np.int32)
        numbers[self.interior] = np.arange(len(self.interior))
        values = shape_functions(self.element, X)[0]
        super().__init__(
            values=np.broadcast_to(values, (mesh.nelements, *values.shape)),
            gradients=np.stack([np.moveaxis(phi.grad, 0, 1) for (phi,) in basis.basis], axis=1),
            points=mesh.doflocs.take(mesh.dofs.element_dofs.T, 1) @ shape_functions(mesh.elem(), X)[0],
            weights=basis.dx * W,
            unknowns=numbers[self.cell_nodes],
            nodes=self.all_nodes[self.interior],
        )
        if boundary:
            self.fixed = fixed
            robin = sum((side.robin for side in self.sides), sparse.csr_array((basis.N, basis.N)))
            self.robin = robin[self.interior][:, np.r_[self.interior, fixed]]
            self.boundary_load = np.sum([self.side_load(k, e.datum) for k, e in enumerate(boundary)], axis=0)
            self.floating = self._pieces_without((numbers < 0) | (robin.diagonal() > 0))

    def side_load(self, entry: int, datum: Datum) -> Array:
        """The load vector of a value or flux on this entry of the boundary. A later value holds at shared nodes."""
        side, load = self.sides[entry], np.zeros(self.load_size)
        if side.is_dirichlet:
            values = np.zeros(len(self.all_nodes))
            values[side.nodes] = side.values(datum)
            for later in self.sides[entry + 1 :]:
                values[later.nodes] *= not later.is_dirichlet
            load[self.size :] = values[self.fixed]
        else:
            load[: self.size] = side.integrals(datum)[self.interior]
        return load

    def lifting(self, a: Field = 0.0, V: Field = 0.0) -> sparse.csr_array:
        if not len(self.fixed):
            return super().lifting()
        cells = np.flatnonzero(np.isin(self.cell_nodes, self.fixed).any(1))
        a, V = (self.sample(field)[cells] * self.weights[cells] for field in (a, V))
        gradients, values = self.gradients[cells], self.values[cells]
        a = a.sum(1, keepdims=True) if gradients.shape[-1] == 1 else a
        local = np.einsum("eidq,ejdq->eij", gradients * a[:, None, None], gradients)
        local += values * V[:, None] @ values.mT
        rows, columns = np.broadcast_arrays(self.cell_nodes[cells, :, None], self.cell_nodes[cells, None])
        whole = sparse.csr_array((local.ravel(), (rows.ravel(), columns.ravel())), (len(self.all_nodes),) * 2)
        return whole[self.interior][:, self.fixed]

    @property
    def enrichment(self) -> tuple[int, str]:
        """The halvings of h and the element of the next better space: quadratic, or finer if it is already."""
        shape, degree = self.element_name[0], int(self.element_name[1])
        return degree - 1, f"{shape}2"

    def probe(self, points: ArrayLike, fixed: bool = False) -> sparse.csr_array:
        cells, reference = locate(self.mesh, checked("points", points, ("count", self.dimension)))
        values, nodes = shape_functions(self.element, reference)[0].T, self.cell_nodes[cells]
        rows = np.repeat(np.arange(len(cells)), nodes.shape[1])
        shape = (len(cells), len(self.all_nodes))
        whole = sparse.csr_array((values.ravel(), (rows, nodes.ravel())), shape=shape)
        return whole[:, np.r_[self.interior, self.fixed] if fixed else self.interior]

    def interpolate(self, at_nodes: Array) -> Array:
        return at_nodes

    def nodal_loads(self, f: ArrayLike) -> Array:
        """Load vectors (count, size) of the functions with values f (count, all nodes), boundary included."""
        f = checked("f", f, ("count", len(self.all_nodes)))
        loads = in_threads(
            lambda row: self.load(row[self.cell_nodes] @ self.values[0]), list(f), self.weights.size
        )
        return np.reshape(loads, (-1, self.size))

    def with_boundary(self, u: Array, fixed: Array | None = None) -> Array:
        """Values (..., all nodes) from coefficients (..., size) and `fixed` values, by default the boundary's own."""
        values = np.zeros((*u.shape[:-1], len(self.all_nodes)))
        values[..., self.interior] = u
        values[..., self.fixed] = self.boundary_load[self.size :] if fixed is None else fixed
        return values

    def _local_loads(self, f: Field, samples: Array) -> Array:
        local = super()._local_loads(f, samples)
        if callable(f):
            self._cutter.mend(f, samples, self.weights, local)
        return local

    @cached_property
    def _cutter(self) -> Cutter:
        return Cutter(self.mesh, self.element, LINEAR_MESHES[self.mesh.refdom], self.quadrature_order)

    def _in_cells(self, u: Array) -> Array:
        return self.with_boundary(u)[self.cell_nodes]

    def _pieces_without(self, nodes: Mask) -> list[Mask]:
        """The cells of each connected piece of the mesh that has none of these nodes."""
        first, others = np.broadcast_arrays(self.cell_nodes[:, :1], self.cell_nodes)
        links = sparse.coo_array((np.ones(first.size), (first.ravel(), others.ravel())), (len(nodes),) * 2)
        pieces = connected_components(links, directed=False)[1]
        return [pieces[first[:, 0]] == piece for piece in np.setdiff1d(pieces, pieces[nodes])]


def finite_elements(
    domain: str, cells: int, element: str = "P1", *, boundary: Sequence[Boundary] = ()
) -> FiniteElements:
    """Finite elements on one of the meshes of `uniform_mesh`."""
    return FiniteElements(uniform_mesh(domain, cells, element), element, boundary=boundary, check=False)
