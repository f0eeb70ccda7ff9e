"""The nodes that carry an unknown field, and Matérn's law of such a field."""

from dataclasses import dataclass, field
from functools import cached_property
from math import gamma

import numpy as np
from scipy import sparse

from elliptic.arrays import Array
from elliptic.elements import FiniteElements, finite_elements
from elliptic.linear import Solver, SparseSolvers
from elliptic.locate import locate, shape_functions
from elliptic.space import Space


class Grid:
    """Functions given by their values at all the nodes of a finite-element space, those on the boundary included.

    A spectral space has no such nodes, so it gets linear elements that are three times finer than its own points.
    `at_quadrature` takes the values to the space's quadrature points. `mass` is the lumped mass matrix.
    """

    def __init__(self, space: Space) -> None:
        if isinstance(space, FiniteElements):
            elements, cells = space, np.repeat(np.arange(len(space.weights)), space.weights.shape[1])
            shapes = space.values.mT.reshape(len(cells), -1)
        else:
            side = 3 * round(space.size ** (1 / space.dimension))
            elements = finite_elements(["interval", "square", "cube"][space.dimension - 1], side)
            cells, reference = locate(elements.mesh, space.points.reshape(space.dimension, -1).T)
            shapes = shape_functions(elements.element, reference)[0].T
        self.elements, self.nodes, self.size = elements, elements.all_nodes, len(elements.all_nodes)
        starts = np.arange(0, shapes.size + 1, shapes.shape[1])
        self.at_quadrature = sparse.csr_array(
            (shapes.ravel(), elements.cell_nodes[cells].ravel(), starts), shape=(len(cells), self.size)
        )
        self.dimension, self.diameter = space.dimension, float(np.linalg.norm(np.ptp(self.nodes, axis=0)))

    @cached_property
    def mass(self) -> Array:
        """Each cell's size is shared out like the diagonal of its mass matrix, which is positive at any degree."""
        elements = self.elements
        diagonal = np.einsum("eiq,eiq,eq->ei", elements.values, elements.values, elements.weights)
        shares = diagonal * (elements.weights.sum(1) / diagonal.sum(1))[:, None]
        mass = np.bincount(elements.cell_nodes.ravel(), shares.ravel(), self.size)
        return np.where(mass > 0, mass, shares.min())  # a node that no cell uses

    @cached_property
    def stiffness(self) -> sparse.csr_array:
        elements = self.elements
        gradients = np.broadcast_to(
            elements.gradients, (*elements.gradients.shape[:3], elements.weights.shape[1])
        )
        local = np.einsum("eidq,ejdq,eq->eij", gradients, gradients, elements.weights)
        rows, columns = np.broadcast_arrays(elements.cell_nodes[:, :, None], elements.cell_nodes[:, None, :])
        return sparse.csr_array(
            (local.ravel(), (rows.ravel(), columns.ravel())), shape=(self.size, self.size)
        )

    @cached_property
    def finest(self) -> float:
        """The size of the smallest cell."""
        return float(self.elements.weights.sum(1).min() ** (1 / self.dimension))

    @cached_property
    def solvers(self) -> SparseSolvers:
        return SparseSolvers(self.nodes, self.stiffness + sparse.eye_array(self.size))


@dataclass(frozen=True, eq=False)
class Matern:
    """The field that solves (kappa^2 - Laplacian) field = tau * white noise, with no flux through the boundary.

    Far from the boundary it has Matérn's covariance, of smoothness 2 - dimension / 2, with the standard deviation
    `scale` and a correlation of about 0.13 at the distance `length` (Lindgren, Rue and Lindström, 2011).
    """

    grid: Grid = field(repr=False)
    scale: float
    length: float

    @property
    def smoothness(self) -> float:
        return 2 - self.grid.dimension / 2

    @property
    def kappa(self) -> float:
        return (8 * self.smoothness) ** 0.5 / self.length

    @property
    def tau(self) -> float:
        nu = self.smoothness
        return self.scale * self.kappa**nu * ((4 * np.pi) ** (self.grid.dimension / 2) / gamma(nu)) ** 0.5

    def colour(self, white: Array) -> Array:
        """Fields (count, nodes) with this law, from standard normal numbers."""
        return self.tau * self._solve(white * np.sqrt(self.grid.mass))

    def colour_transposed(self, rows: Array) -> Array:
        return self.tau * self._solve(rows) * np.sqrt(self.grid.mass)

    def whiten(self, fields: Array) -> Array:
        """The inverse of `colour`."""
        return fields @ self._operator / (self.tau * np.sqrt(self.grid.mass))

    @cached_property
    def _operator(self) -> sparse.csr_array:
        return self.grid.stiffness + sparse.diags_array(self.kappa**2 * self.grid.mass)

    @cached_property
    def _solve(self) -> Solver:
        return self.grid.solvers(self._operator)
