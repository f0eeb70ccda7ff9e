"""The same fields and sources in a larger space, whose solutions stand in for those of the PDE."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import skfem
from scipy import sparse
from scipy.sparse.linalg import splu
from skfem.models import mass

from elliptic.arrays import Array, Indices
from elliptic.boundary import midpoints_of
from elliptic.elements import LINEAR_MESHES, FiniteElements
from elliptic.family import EllipticFamily
from elliptic.locate import locate, shape_functions
from elliptic.nodal import AtNodes, Loads, Sources, load_vectors
from elliptic.recovery import extrapolation, recover
from elliptic.space import Field


class Refinement:
    """`space` has this element, and the cells of `coarse` halved so many times. Cell k lies in `parents[k]`."""

    def __init__(self, coarse: FiniteElements, halvings: int, element: str | None = None) -> None:
        self.coarse = coarse
        mesh, sides = coarse.mesh, [side.facets for side in coarse.sides]
        self.parents: Indices = np.arange(len(coarse.weights))
        if halvings:
            mesh, self.parents, sides = _halved(coarse, halvings)
        boundary = [
            replace(side.entry, where=midpoints_of(mesh, facets))
            for side, facets in zip(coarse.sides, sides, strict=True)
        ]
        self.space = FiniteElements(
            replace(mesh), element or coarse.element_name, boundary=boundary, check=False
        )

    def family(self, terms: dict[str, list[Field]]) -> EllipticFamily:
        carried = {part: [self._carried(field) for field in fields] for part, fields in terms.items()}
        return EllipticFamily.from_terms(self.space, carried)

    def family_at(self, family: EllipticFamily, z: Array) -> EllipticFamily:
        """With a and V fixed at z, so that only one matrix is assembled. The source keeps its modes."""
        terms = {"source": [self._carried(field) for field in family.terms["source"]]}
        for part in ("a", "V"):
            weighted = zip([1.0, *z[family.parts[part]]], family.terms[part], strict=True)
            terms[part] = [
                sum(weight * self.space.sample(self._carried(field)) for weight, field in weighted)
            ]
        return EllipticFamily.from_terms(self.space, terms)

    def _carried(self, field: Field) -> Field:
        """A field that has a value per cell passes it on to the cell's children."""
        return np.asarray(field)[self.parents] if np.ndim(field) else field  # type: ignore[arg-type]

    def loads(self, sources: Sources) -> Array:
        """A table is carried over by polynomials of twice the degree that the coarse space interpolates with."""
        loads = sources if isinstance(sources, Loads) else Loads(sources)
        if not isinstance(loads.f, AtNodes):
            return load_vectors(self.space, loads)
        coarse, values = self.coarse, np.asarray(loads.f.values)
        cells = coarse.cell_nodes[:, coarse.cell_nodes[0] < values.shape[1]]
        degree = 2 if cells.shape[1] == len(coarse.mesh.t) else 4
        points = np.moveaxis(self.space.points, 0, -1)
        vectors = load_vectors(self.space, replace(loads, f=[0.0] * len(values)))
        recovered = recover(coarse.all_nodes, cells, values, degree, points, self.parents)
        vectors[:, : self.space.size] += [self.space.load(source) for source in recovered]
        return vectors

    def readings(self, loads: Array) -> list[Array]:
        """The finer loads that coarse load vectors may stand for, when the sources themselves are not known.

        They are the integrals either of a table's interpolant, or of a smooth source itself.
        """
        size, fine = self.coarse.size, self.space
        loads, fixed = np.hsplit(loads, [size])
        table = self._table(loads)
        if_interpolated = self.loads(AtNodes(table))
        coarse_basis = self.coarse.probe(self.space.nodes)
        if_smooth = self.loads(
            AtNodes(table + self._table(loads - if_interpolated[:, : fine.size] @ coarse_basis))
        )
        if fixed.any():
            along = self.coarse.probe(fine.all_nodes[fine.fixed], fixed=True)[:, size:]
            if_interpolated[:, fine.size :] = if_smooth[:, fine.size :] = fixed @ along.T
        return [if_interpolated, if_smooth]

    def _table(self, loads: Array) -> Array:
        """Values at all coarse nodes whose interpolant has these loads. Those on the boundary are extrapolated."""
        extend, factors = self._extended_mass
        return (extend @ factors.solve(loads.T)).T

    @cached_property
    def _extended_mass(self) -> tuple:
        coarse = self.coarse
        boundary = np.delete(np.arange(len(coarse.all_nodes)), coarse.interior)
        outwards = extrapolation(
            coarse.nodes, coarse.all_nodes[boundary], 2 * int(coarse.element_name[1]) + 1
        )
        extend = sparse.vstack([sparse.eye_array(coarse.size), outwards], "csr")
        extend = extend[np.argsort(np.r_[coarse.interior, boundary])]
        whole_mass = mass.assemble(skfem.Basis(coarse.mesh, coarse.element))[coarse.interior]
        return extend, splu((whole_mass @ extend).tocsc())


def _halved(coarse: FiniteElements, halvings: int) -> tuple[skfem.Mesh, Indices, list[Indices]]:
    """The finer mesh, the parent of each cell, and the facets of each side. Curved cells keep their shape."""
    mesh, kind = coarse.mesh, type(coarse.mesh)
    linear = LINEAR_MESHES[mesh.refdom].elem()
    straight, nodes = mesh, mesh.dofs.element_dofs.T
    if coarse.curved:
        doflocs = mesh.doflocs.copy()
        doflocs[:, nodes] = mesh.p[:, mesh.t.T] @ shape_functions(linear, mesh.elem().doflocs.T)[0]
        straight = replace(mesh, doflocs=doflocs)
        fine = kind.from_mesh(LINEAR_MESHES[mesh.refdom].from_mesh(mesh).refined(halvings))
    else:
        fine = replace(mesh, _boundaries=None, _subdomains=None).refined(halvings)
    parents, sides = locate(straight, fine.p.T[fine.t].mean(0))[0], []
    if coarse.sides:
        facets = fine.boundary_facets()
        cells, reference = locate(straight, midpoints_of(fine, facets))
        on = shape_functions(linear, reference)[0][mesh.refdom.facets].sum(1).argmax(0)
        sides = [facets[np.isin(mesh.t2f[on, cells], side.facets)] for side in coarse.sides]
    if coarse.curved:
        cells, reference = locate(straight, fine.doflocs.T)
        shapes = shape_functions(mesh.elem(), reference)[0]
        fine = replace(
            fine, doflocs=np.einsum("xni,in->xn", mesh.doflocs[:, nodes[cells]], shapes, order="C")
        )
    return fine, parents, sides
