"""The same fields and sources in a larger space, whose solutions stand in for those of the PDE."""

from functools import cached_property

import numpy as np
import skfem
from scipy import sparse
from scipy.sparse.linalg import splu
from skfem.models import mass

from elliptic.arrays import Array, Indices
from elliptic.elements import FiniteElements
from elliptic.family import EllipticFamily
from elliptic.locate import locate
from elliptic.nodal import AtNodes, Sources, load_vectors
from elliptic.recovery import extrapolation, recover
from elliptic.space import Field


class Refinement:
    """`space` has this element, and the cells of `coarse` halved so many times. Cell k lies in `parents[k]`."""

    def __init__(self, coarse: FiniteElements, halvings: int, element: str | None = None) -> None:
        self.coarse = coarse
        self.space = FiniteElements(
            coarse.mesh.refined(halvings), element or coarse.element_name, check=False
        )
        self.parents: Indices = np.arange(len(self.space.weights))
        if halvings:
            weights = np.random.default_rng(0).dirichlet(np.ones(self.space.points.shape[-1]))
            inside = (self.space.points @ weights).T  # a generic point of each cell
            self.parents = locate(coarse.mesh, inside)[0]

    def family(self, terms: dict[str, list[Field]]) -> EllipticFamily:
        """A field that has a value per cell passes it on to the cell's children."""
        carried = {
            part: [np.asarray(field)[self.parents] if np.ndim(field) else field for field in fields]  # type: ignore[arg-type]
            for part, fields in terms.items()
        }
        return EllipticFamily.from_terms(self.space, carried)

    def loads(self, f: Sources) -> Array:
        """A table is carried over by polynomials of twice the degree that the coarse space interpolates with."""
        if not isinstance(f, AtNodes):
            return load_vectors(self.space, f)
        coarse, values = self.coarse, np.asarray(f.values)
        cells = coarse.cell_nodes[:, coarse.cell_nodes[0] < values.shape[1]]
        degree = 2 if cells.shape[1] == len(coarse.mesh.t) else 4
        points = np.moveaxis(self.space.points, 0, -1)
        sources = recover(coarse.all_nodes, cells, values, degree, points, self.parents)
        return np.array([self.space.load(source) for source in sources])

    def readings(self, loads: Array) -> list[Array]:
        """The finer loads that coarse load vectors may stand for, when the sources themselves are not known.

        They are the integrals either of a table's interpolant, or of a smooth source itself.
        """
        table = self._table(loads)
        if_interpolated = self.loads(AtNodes(table))
        coarse_basis = self.coarse.probe(self.space.nodes)
        if_smooth = self.loads(AtNodes(table + self._table(loads - if_interpolated @ coarse_basis)))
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
