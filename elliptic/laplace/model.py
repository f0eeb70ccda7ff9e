"""-div(a grad u) + V u = f + source, as a function of the parameters theta of a, V and the source."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from elliptic.arrays import Array, Indices
from elliptic.laplace.grid import Grid
from elliptic.linear import SparseSolvers, unit_diagonal
from elliptic.locate import locate, shape_functions
from elliptic.space import Field, Space
from iclpde_errors import InputError


@dataclass(frozen=True, eq=False)
class Unknown:
    """known + g, or known * exp(g) if `log`, where g = sum_k z_k modes[k], plus a value at each node if `field`."""

    known: Field = 0.0
    modes: Sequence[Field] = ()
    log: bool = False
    field: bool = False


LOG_FIELD = Unknown(1.0, [1.0], log=True, field=True)
SOURCE_FIELD = Unknown(0.0, [1.0], field=True)


@dataclass(frozen=True)
class Block:
    """The entries `span` of theta: the coefficients of a part's modes, or its `field`."""

    part: str
    field: bool
    span: slice


class FieldModel:
    """theta holds the source, a and V in this order, each as its coefficients and then its field on `grid`.

    `tables[part]` takes the entries `spans[part]` of theta to g at the quadrature points.
    """

    def __init__(
        self, space: Space, *, a: Unknown = LOG_FIELD, V: Unknown | None = None, source: Unknown | None = None
    ) -> None:
        self.space, self.unknowns = space, {"source": source or Unknown(), "a": a, "V": V or Unknown()}
        self.blocks: list[Block] = []
        self.known, self.tables, self.spans = dict[str, Array](), {}, dict[str, slice]()
        self.size = 0
        for part, unknown in self.unknowns.items():
            self.known[part] = space.sample(unknown.known, f"The known part of {part}").ravel()
            if unknown.log and (part == "source" or self.known[part].min() < 0 or not self.known[part].any()):
                raise InputError(
                    f"{part} cannot be known * exp(...): that is for a and V, and needs a positive known part."
                )
            modes = [
                space.sample(mode, f"Mode {k} of {part}").ravel() for k, mode in enumerate(unknown.modes)
            ]
            tables = {False: sparse.csr_array(np.transpose(modes))} if modes else {}
            tables |= {True: self.grid.at_quadrature} if unknown.field else {}
            start = self.size
            for is_field, table in tables.items():
                self.blocks.append(Block(part, is_field, slice(self.size, self.size + table.shape[1])))
                self.size += table.shape[1]
            if tables:
                self.tables[part] = sparse.hstack(list(tables.values()), format="csr")
                self.spans[part] = slice(start, self.size)
        if not self.size:
            raise InputError("a, V and the source are all known, so there is nothing to estimate.")

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.space)

    @cached_property
    def solvers(self) -> SparseSolvers:
        return SparseSolvers(self.space.nodes, self.space.couplings())

    @cached_property
    def known_load(self) -> Array:
        return self.space.load(self.unknowns["source"].known)

    @cached_property
    def source_loads(self) -> sparse.csr_array:
        """The load vector of each parameter of the source, as rows."""
        space, source = self.space, self.unknowns["source"]
        loads = [sparse.csr_array(np.reshape([space.load(mode) for mode in source.modes], (-1, space.size)))]
        if source.field:
            loads.append(self.integrals(self.grid.at_quadrature, 1.0, space.values.mT[:, :, None]))
        return sparse.vstack(loads, format="csr")

    def integrals(self, table: sparse.csr_array, factor: Array | float, forms: Array) -> sparse.csr_array:
        """The integrals of each column of `table` times `factor` times `forms`, as (columns, count * unknowns).

        `forms` is (cells, points, count, local functions), with one point if it is constant in each cell.
        """
        space, (cells, points, count, functions) = self.space, forms.shape
        weights = (space.weights * factor).ravel()
        starts = np.arange(0, len(weights) + 1, len(weights) // (cells * points))
        weighted = sparse.csr_array((weights, np.arange(len(weights)), starts)) @ table
        entries = forms * (space.unknowns >= 0)[:, None, None]
        columns = np.maximum(space.unknowns, 0)[:, None, None] + space.size * np.arange(count)[:, None]
        starts = np.arange(cells * points + 1) * count * functions
        arrays = entries.ravel(), np.broadcast_to(columns, entries.shape).ravel(), starts
        return weighted.T.tocsr() @ sparse.csr_array(arrays, shape=(cells * points, count * space.size))

    def coefficient_span(self, part: str) -> slice:
        """The entries of theta that multiply this part's modes."""
        start = self.spans[part].start if part in self.spans else 0
        return slice(start, start + len(self.unknowns[part].modes))

    def onto_modes(self) -> Array:
        """The matrix from theta to the coefficients for which the modes alone come nearest to each g."""
        blocks = []
        for part, table in self.tables.items():
            count = len(self.unknowns[part].modes)
            products = (table[:, :count].multiply(self.space.weights.reshape(-1, 1)).T @ table).toarray()
            gram, lengths = unit_diagonal(products[:, :count])
            of_field = (
                np.linalg.pinv(gram, 1e-12) @ (products[:, count:] / lengths[:, None]) / lengths[:, None]
            )
            blocks.append(np.hstack([np.eye(count), of_field]))
        return block_diag(*blocks)

    def sums(self, part: str, theta: Array) -> Array:
        """g at the quadrature points, for each theta (..., size)."""
        if part not in self.tables:
            return np.zeros((*theta.shape[:-1], self.space.weights.size))
        return (self.tables[part] @ theta[..., self.spans[part]].T).T

    def values(self, part: str, theta: Array) -> Array:
        """a, V or the source, as (cells, points per cell)."""
        g, known = self.sums(part, theta), self.known[part]
        return (known * np.exp(g) if self.unknowns[part].log else known + g).reshape(self.space.weights.shape)

    def in_cells(self, part: str, theta: Array, cells: Indices, reference: Array, points: Array) -> Array:
        """a, V or the source at `points` (dimension, count), which have these `reference` coordinates in `cells`."""
        unknown, count = self.unknowns[part], len(self.unknowns[part].modes)

        def sample(field: Field) -> Array:
            return (
                field(*points)
                if callable(field)
                else np.asarray(field)[cells]
                if np.ndim(field)
                else np.asarray(field)
            )

        own, g = theta[self.spans.get(part, slice(0))], np.zeros(len(cells))
        for z, mode in zip(own[:count], unknown.modes, strict=True):
            g += z * sample(mode)
        if unknown.field:
            elements = self.grid.elements
            g += np.sum(
                own[count:][elements.cell_nodes[cells]] * shape_functions(elements.element, reference)[0].T, 1
            )
        return sample(unknown.known) * np.exp(g) if unknown.log else sample(unknown.known) + g

    def function(self, part: str, theta: Array) -> Field:
        """a, V or the source as a function of the coordinates, which another space on this domain can take."""
        if part not in self.spans:
            return self.unknowns[part].known

        def at(*x: Array) -> Array:
            if np.shape(x) == self.space.points.shape and np.array_equal(x, self.space.points):
                return self.values(part, theta)
            points = np.reshape(x, (len(x), -1))
            found = locate(self.grid.elements.mesh, points.T)
            return self.in_cells(part, theta, *found, points).reshape(np.shape(x[0]))

        return at

    def at_nodes(self, part: str, theta: Array) -> Array:
        """(cells, nodes of a cell), as the limit from inside each cell."""
        elements = self.grid.elements
        nodes, (cells, count) = elements.all_nodes[elements.cell_nodes], elements.cell_nodes.shape
        inside = (nodes + 1e-9 * (nodes.mean(1, keepdims=True) - nodes)).reshape(cells * count, -1).T
        reference = np.tile(elements.element.doflocs.T, cells)
        return self.in_cells(part, theta, np.repeat(np.arange(cells), count), reference, inside).reshape(
            cells, count
        )
