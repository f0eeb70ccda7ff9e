"""The error of a solution from its own higher derivatives, for meshes that are too large to refine.

With I u the interpolant of the true u, Galerkin orthogonality gives A (I u - u_h) = -a(u - I u, phi).
And u - I u is about sum_m c_m (m - I m), over the monomials m of one degree above the element's.
The c_m are fitted to u_h near each node and interpolated, which keeps the sum continuous.
"""

from functools import reduce
from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from elliptic.arrays import Array, Indices, batches
from elliptic.elements import FiniteElements
from elliptic.family import EllipticFamily
from elliptic.locate import locate, shape_functions

NODES_PER_FIT = {1: 2, 2: 4, 3: 24}  # by dimension
RIDGE = 1e-9  # keeps a polynomial tame where its patch has too few nodes


def local_defect(
    family: EllipticFamily, z: Array, loads: Array, table: Array | None, sensors: Array | None
) -> Array:
    """The true solutions less the mesh's own, at the sensors or nodes. `table` is f at all nodes, if it is one."""
    space, solve = family.space, family.solver(z)
    assert isinstance(space, FiniteElements)
    terms = list(combinations_with_replacement(range(space.dimension), int(space.element_name[1]) + 1))
    u = space.with_boundary(solve(family.forcing(z, loads)), space.split_loads(loads)[1])
    leading, nearest = _leading_coefficients(space, u if table is None else np.vstack([u, table]), terms)
    a, V = (field(z).reshape(space.weights.shape) for field in (family.a, family.V))

    of_u, of_f = (np.ascontiguousarray(part) for part in np.split(leading, [len(u)], axis=2))
    forcing = np.zeros((len(space.all_nodes), len(u)))
    for cells in batches(len(a), 8 * len(terms)):
        nodes = space.cell_nodes[cells]
        operator, mass = _interpolation_loads(space, cells, terms, a[cells], V[cells])
        local = -operator @ of_u[nearest[nodes]].reshape(len(nodes), -1, len(u))
        if table is not None:
            local += mass @ of_f[nearest[nodes[:, 0]]]
        used, rows = np.unique(nodes, return_inverse=True)
        scatter = sparse.csc_array((np.ones(nodes.size), rows.ravel(), np.arange(nodes.size + 1)))
        forcing[used] += scatter @ local.reshape(nodes.size, -1)
    defect = solve(forcing[space.interior].T)
    if sensors is None:
        return defect
    found, reference = locate(space.mesh, sensors)
    nodes, shapes = space.cell_nodes[found], shape_functions(space.element, reference)[0]
    at_nodes = _monomials(space.all_nodes.T[:, nodes] - sensors.T[..., None], terms)  # m is 0 at the sensor
    between = np.einsum("emi,ie,je,ejmp->pe", at_nodes, shapes, shapes, of_u[nearest[nodes]], optimize=True)
    return (space.probe(sensors) @ defect.T).T - between


def _interpolation_loads(
    space: FiniteElements, cells: slice, terms: list, a: Array, V: Array
) -> tuple[Array, Array]:
    """With e_m = m - I m: a(phi_j e_m, phi_i) as (cells, i, j and m), and (e_m, phi_i) as (cells, i, m)."""
    nodes, weights = space.all_nodes.T[:, space.cell_nodes[cells]], space.weights[cells]
    x, shapes, gradients = space.points[:, cells] - nodes[..., :1], space.values[0], space.gradients[cells]
    at_nodes = _monomials(nodes - nodes[..., :1], terms)
    error = _monomials(x, terms) - np.tensordot(at_nodes, shapes, 1)
    mass, a = np.tensordot(error * weights[:, None], shapes.T, 1).mT, a * weights

    def slopes(x: Array) -> Array:
        """grad e_m, as (cells, m, dimension, points)."""
        total = np.zeros((len(a), len(terms), len(x), x.shape[-1]))
        for m, term in enumerate(terms):
            for place, axis in enumerate(term):
                total[:, m, axis] += _monomials(x, [term[:place] + term[place + 1 :]])[:, 0]
        return total - (at_nodes @ gradients.reshape(*gradients.shape[:2], -1)).reshape(*total.shape[:3], -1)

    if (
        gradients.shape[-1] == 1
    ):  # grad e_m is linear, so it is needed only at the centre of mass of each a phi_j
        masses = a @ shapes.T
        flux = (slopes((x * a) @ shapes.T / masses) * masses[:, None, None]).transpose(0, 2, 3, 1)
        flux += gradients[..., 0].mT[..., None] * (error @ a[..., None]).mT[:, None]
        operator = (gradients[..., 0] @ flux.reshape(len(a), len(x), -1)).reshape(
            len(a), len(shapes), len(shapes), -1
        )
    else:
        operator = shapes @ np.einsum("emdq,eidq->eiqm", slopes(x) * a[:, None, None], gradients)
        operator += np.einsum("ejdq,eidq->eijq", gradients, gradients) @ (error * a[:, None]).mT[:, None]
    operator += mass[:, :, None] * (V.mean(1) / len(shapes))[:, None, None, None]
    return operator.reshape(len(a), len(shapes), -1), mass


def _leading_coefficients(space: FiniteElements, values: Array, terms: list) -> tuple[Array, Indices]:
    """The coefficients (fits, terms, rows of values) of polynomials around a sample of cells, and each node's fit."""
    cells, nodes, degree = space.cell_nodes, space.all_nodes, len(terms[0])
    count = min(len(cells), 1 + len(nodes) // NODES_PER_FIT[space.dimension])
    sample = np.sort(np.random.default_rng(0).choice(len(cells), count, replace=False))
    incidence = sparse.csr_array(
        (np.ones(cells.size, bool), cells.ravel(), np.arange(len(cells) + 1) * cells.shape[1])
    )
    adjacent = (incidence.T @ incidence).tocsr()
    patches = incidence[sample] @ adjacent
    patches = (
        patches @ adjacent if degree == 2 else patches
    )  # wide enough to smooth out the error at the nodes
    lower = [term for d in range(degree) for term in combinations_with_replacement(range(space.dimension), d)]
    centres, sizes = nodes[cells[sample]].mean(1), np.diff(patches.indptr)
    leading, columns = np.empty((count, len(terms), len(values))), np.ascontiguousarray(values.T)
    for fits in np.array_split(np.argsort(sizes), 1 + patches.nnz // 2**15):
        slots = np.arange(sizes[fits].max())
        present = slots < sizes[fits, None]
        patch = patches.indices[patches.indptr[fits, None] + slots * present]
        x = np.moveaxis(nodes[patch] - centres[fits, None], -1, 0) * present
        scales = abs(x).max(-1, keepdims=True)
        basis = _monomials(x / scales, terms + lower) * present[:, None]
        inverse = np.linalg.inv(basis @ basis.mT + RIDGE * np.diag([len(term) > 0 for term in terms + lower]))
        leading[fits] = inverse[:, : len(terms)] @ (basis @ columns[patch]) / _monomials(scales, terms)
    return leading, KDTree(centres).query(nodes)[1]


def _monomials(x: Array, terms: list) -> Array:
    """(cells, terms, points) from x (dimension, cells, points). A term lists the axis of each of its factors."""
    return np.stack(
        [reduce(np.multiply, [x[axis] for axis in term] or [np.ones(x.shape[1:])]) for term in terms], 1
    )
