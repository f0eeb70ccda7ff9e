"""A Galerkin space: its matrices, load vectors and norms."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from elliptic.arrays import Array, Indices, Mask, Matrix
from iclpde_errors import InputError

# A number, a function of (x), (x, y) or (x, y, z), a value per cell, or a value per quadrature point.
type Field = float | Callable[..., Any] | Array
Norm = Literal["L2", "H1", "H1-seminorm"]


class Space(ABC):
    """Basis functions tabulated at the quadrature points of each cell.

    `values` is (cells, local functions, points per cell), `gradients` is (cells, local functions, dimension,
    points per cell), `points` is (dimension, cells, points per cell) and `weights` is (cells, points per
    cell). `unknowns` (cells, local functions) numbers each local function, with -1 where u is given.
    Gradients that are constant in each cell have a last axis of length 1.
    `nodes` (size, dimension) are points at which values determine a member of the space.

    A load vector holds the integrals of the sources and fluxes against the basis. It may go on with the values of u
    at the `fixed` nodes. `boundary_load` is what the boundary adds to the load of every pair, and `robin` (size,
    load_size) holds the boundary integrals of h phi_i phi_j. `floating` has the cells of each connected piece whose
    boundary has only fluxes. By default u = 0 on the whole boundary, and there is none of these.
    """

    def __init__(
        self,
        *,
        values: Array,
        gradients: Array,
        points: Array,
        weights: Array,
        unknowns: Indices,
        nodes: Array,
    ) -> None:
        self.values, self.gradients, self.points, self.weights = values, gradients, points, weights
        self.unknowns, self.nodes = unknowns, nodes
        self.size, self.dimension = nodes.shape
        self.fixed: Indices = np.zeros(0, int)
        self.boundary_load: Array = np.zeros(self.size)
        self.robin = sparse.csr_array((self.size, self.size))
        self.floating: list[Mask] = []

    @property
    def load_size(self) -> int:
        return self.size + len(self.fixed)

    @abstractmethod
    def probe(self, points: ArrayLike, fixed: bool = False) -> Matrix:
        """The matrix that takes coefficients, and the `fixed` values if asked, to values at `points`."""

    def split_loads(self, loads: Array, weights: ArrayLike = 1.0) -> tuple[Array, Array]:
        """The integrals and the fixed values of these loads, with `weights` times the boundary's own data added."""
        shared = np.multiply.outer(np.broadcast_to(weights, loads.shape[:-1]), self.boundary_load)
        shared[..., : loads.shape[-1]] += loads
        return shared[..., : self.size], shared[..., self.size :]

    def evaluate(self, probe: Matrix, u: Array, loads: Array, weights: ArrayLike = 1.0) -> Array:
        """The solutions u (count, size) for these loads at the points of `probe(points, fixed=True)`."""
        return (probe @ np.hstack([u, self.split_loads(loads, weights)[1]]).T).T

    def lifting(self, a: Field = 0.0, V: Field = 0.0) -> sparse.csr_array:
        """The integrals of a grad(phi_i) . grad(phi_j) + V phi_i phi_j, for j among the `fixed` nodes."""
        return sparse.csr_array((self.size, 0))

    def require_anchored(self, V: Array) -> None:
        """`V` is given at the quadrature points."""
        for cells in self.floating:
            if np.sum((V.reshape(self.weights.shape) * self.weights)[cells]) <= 0:
                where = self.describe_point(int(cells.argmax()) * self.weights.shape[1])
                raise InputError(
                    f"The boundary around {where} has only fluxes, and V is not positive, so u is known only up to "
                    "a constant. Give a `value` or a `transfer` on some part of the boundary, or a positive V."
                )

    @abstractmethod
    def interpolate(self, at_nodes: Array) -> Array:
        """The coefficients (..., size) of the function with these values at `nodes`."""

    def sample(self, field: Field, name: str = "the field") -> Array:
        """The field at every quadrature point, as (cells, points per cell)."""
        with np.errstate(all="ignore"):
            values = np.asarray(field(*self.points) if callable(field) else field, dtype=np.float64)
        if values.shape not in [(), self.weights.shape[:1], self.weights.shape]:
            raise InputError(
                f"{name} gives values of shape {values.shape}, but one number, one per cell "
                f"({len(self.weights)}) or one per point is needed. Pass a function of the coordinates."
            )
        values = np.broadcast_to(values[:, None] if values.ndim == 1 else values, self.weights.shape)
        if not np.isfinite(values).all():
            where = np.argmin(np.isfinite(values))
            raise InputError(
                f"{name} is {values.flat[where]} at {self.describe_point(int(where))}, but it must be finite "
                "on the whole domain. Look for a division by zero, or a root or logarithm of a negative."
            )
        return values

    def describe_point(self, index: int) -> str:
        coordinates = self.points.reshape(self.dimension, -1)[:, index]
        return "(" + ", ".join(f"{coordinate:.4g}" for coordinate in coordinates) + ")"

    def stiffness(self, a: Field = 1.0) -> sparse.csr_array:
        """The integrals of a grad(phi_i) . grad(phi_j)."""
        if self.gradients.shape[-1] == 1:  # constant in each cell, so only the cell's integral of a is needed
            integrals = np.einsum("eq,eq->e", self.sample(a), self.weights)
            return self._assemble(self._gradient_products, integrals)
        weighted = self.gradients * (self.sample(a) * self.weights)[:, None, None]
        return self._assemble(np.einsum("eidq,ejdq->eij", weighted, self.gradients, optimize=True))

    def mass(self, V: Field = 1.0) -> sparse.csr_array:
        """The integrals of V phi_i phi_j."""
        weighted = self.values * (self.sample(V) * self.weights)[:, None]
        return self._assemble(weighted @ self.values.transpose(0, 2, 1))

    def couplings(self) -> sparse.csr_array:
        """Positive wherever phi_i and phi_j share a cell, even if their integrals happen to vanish."""
        return self._pattern.copy()

    def load(self, f: Field) -> Array:
        """The integrals of f phi_i."""
        local = self._local_loads(f, self.sample(f))
        return np.bincount(self.unknowns.ravel() + 1, local.ravel(), self.size + 1)[1:].astype(np.float64)

    def gram(self, norm: Norm) -> sparse.csr_array:
        """The matrix X with |u|^2 = u^T X u. For the energy norm, X is `family.matrix(z)`."""
        if norm not in ("L2", "H1", "H1-seminorm"):
            raise InputError(f"The norm is {norm!r}, but 'L2', 'H1' or 'H1-seminorm' is needed.")
        if norm == "H1":
            return self.stiffness() + self.mass()
        return self.mass() if norm == "L2" else self.stiffness()

    def norm(self, u: ArrayLike, norm: Norm | Matrix = "L2") -> Array:
        """The norm of each u (..., size). For the energy norm pass `family.matrix(z)`."""
        gram = self.gram(norm) if isinstance(norm, str) else norm  # type: ignore[arg-type]
        rows = np.reshape(u, (-1, self.size))
        return np.sqrt(np.einsum("ij,ji->i", rows, gram @ rows.T)).reshape(np.shape(u)[:-1])

    def errors(self, u: Array, exact: Field, gradient: Sequence[Field]) -> tuple[float, float]:
        """The L2 and H1 norms of u minus a function given with its partial derivatives."""
        local = self._in_cells(u)
        gap = np.einsum("ei,eiq->eq", local, self.values) - self.sample(exact)
        slope_gap = np.einsum("ei,eidq->deq", local, self.gradients) - [self.sample(g) for g in gradient]
        l2_squared = np.sum(self.weights * gap**2)
        return np.sqrt(l2_squared), np.sqrt(l2_squared + np.sum(self.weights * slope_gap**2))

    def free_tables(self) -> None:
        """Free the memory of the tables that speed up assembly. The next assembly rebuilds them."""
        for name in ("_gradient_products", "_slots"):
            vars(self).pop(name, None)

    def _local_loads(self, f: Field, samples: Array) -> Array:
        return np.einsum("eiq,eq->ei", self.values, samples * self.weights)

    def _in_cells(self, u: Array) -> Array:
        """The coefficient of each cell's local functions."""
        return u[self.unknowns]

    @cached_property
    def _gradient_products(self) -> Array:
        return self.gradients[..., 0] @ self.gradients[..., 0].mT

    @cached_property
    def _pattern(self) -> sparse.csr_array:
        """The sparsity pattern of every matrix: the pairs of unknowns that share a cell."""
        numbers = self.unknowns.astype(np.int32) + 1
        cells = np.repeat(np.arange(len(numbers), dtype=np.int32), numbers.shape[1])
        incidence = sparse.csr_array((np.ones(numbers.size), (numbers.ravel(), cells)))[1:]
        return (incidence @ incidence.T).sorted_indices()

    @cached_property
    def _slots(self) -> Indices:
        """The position in the pattern of each entry of each cell's matrix, from 1. Boundary entries get 0."""
        numbers, pattern = self.unknowns.astype(np.int32) + 1, self._pattern
        slots = sparse.csr_array(
            (np.arange(pattern.nnz, dtype=np.int32) + 1, pattern.indices + 1, np.pad(pattern.indptr, (1, 0))),
            shape=(self.size + 1, self.size + 1),
        )
        rows, columns = np.broadcast_arrays(numbers[:, :, None], numbers[:, None, :])
        return slots[rows.ravel(), columns.ravel()]

    def _assemble(self, local: Array, factors: Array | None = None) -> sparse.csr_array:
        """The sum of the cells' local matrices, each times its factor."""
        slots, pattern, cells = self._slots, self._pattern, len(local)
        starts = np.arange(0, local.size + 1, local[0].size, dtype=sparse.get_index_dtype(maxval=local.size))
        scatter = sparse.csc_array((local.ravel(), slots, starts), shape=(pattern.nnz + 1, cells))
        matrix = pattern.copy()
        matrix.data = (scatter @ (np.ones(cells) if factors is None else factors))[1:]
        matrix.eliminate_zeros()
        return matrix
