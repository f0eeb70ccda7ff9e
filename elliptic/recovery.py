"""A function between the nodes of a mesh, to a higher order than its interpolant has."""

from collections.abc import Iterator
from functools import reduce
from itertools import combinations_with_replacement, product

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from elliptic.arrays import Array, Indices

RIDGE = 1e-10  # keeps a polynomial tame where its patch has too few nodes, as in a corner


def recover(
    nodes: Array, cells: Indices, values: Array, degree: int, points: Array, parents: Indices
) -> Iterator[Array]:
    """Each row of `values` (count, nodes) at `points` (groups, points, dimension), group g in cell parents[g].

    Zienkiewicz and Zhu's patch recovery, with a patch per cell: a polynomial of this degree is fitted to the
    nodes of the cells that touch it, with most weight on the nearest.
    """
    patches, present = _patches(cells)
    centres = nodes[cells].mean(1, keepdims=True)
    corners = nodes[cells] - centres
    # In these coordinates every cell is round and of unit size, however stretched the mesh is.
    frames = np.linalg.inv(np.linalg.cholesky(corners.mT @ corners / cells.shape[1])).mT / 2
    local = (nodes[patches] - centres) @ frames
    powers, fits = _polynomial_fits(local, present, degree)
    at_points = _monomials((points - centres[parents]) @ frames[parents], powers)
    for row in values:
        yield (at_points @ (fits @ row[patches, None])[parents])[..., 0]


def extrapolation(nodes: Array, points: Array, degree: int) -> sparse.csr_array:
    """The matrix from values at `nodes` to values at `points`, by polynomials through the nearest nodes."""
    count = min(len(nodes), 2 * (degree + 1) ** nodes.shape[1])
    distances, patches = KDTree(nodes).query(points, np.arange(count) + 1)
    local = (nodes[patches] - points[:, None]) / distances.mean(1)[:, None, None]
    at_centre = _polynomial_fits(local, np.ones(patches.shape), degree)[1][:, 0]
    starts = np.arange(len(points) + 1) * count
    return sparse.csr_array((at_centre.ravel(), patches.ravel(), starts), shape=(len(points), len(nodes)))


def polynomials(points: Array, degree: int) -> Array:
    """The monomials (count, points) up to this degree, in coordinates that run from -1 to 1."""
    x = [np.ones(len(points)), *(2 * (points - points.min(0)) / np.ptp(points, axis=0).clip(1e-300) - 1).T]
    return np.array([np.prod(factors, axis=0) for factors in combinations_with_replacement(x, degree)])


def _polynomial_fits(local: Array, present: Array, degree: int) -> tuple[Indices, Array]:
    """The monomials' powers, and for each patch the matrix from its values to their coefficients."""
    powers = np.array([p for p in product(range(degree + 1), repeat=local.shape[-1]) if sum(p) <= degree])
    basis = _monomials(local, powers)
    weighted = basis.mT * (present / (1 + np.sum(local**2, axis=-1)) ** (2 * degree))[:, None]
    return powers, np.linalg.solve(weighted @ basis + RIDGE * np.diag(powers.any(1)), weighted)


def _patches(cells: Indices) -> tuple[Indices, Array]:
    """The nodes of the cells that touch each cell, padded to one length, and 0 for the padding or else 1."""
    starts = np.arange(len(cells) + 1) * cells.shape[1]
    incidence = sparse.csr_array((np.ones(cells.size), cells.ravel(), starts))
    near = incidence @ (incidence.T @ incidence)
    counts = np.diff(near.indptr)
    present = np.arange(counts.max()) < counts[:, None]
    patches = np.zeros(present.shape, int)
    patches[present] = near.indices
    return patches, present.astype(np.float64)


def _monomials(x: Array, powers: Indices) -> Array:
    table = np.vander(x.ravel(), powers.max() + 1, increasing=True).reshape(*x.shape, -1)
    return reduce(np.multiply, (table[..., axis, power] for axis, power in enumerate(powers.T)))
