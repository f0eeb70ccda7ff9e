"""The constants of the error bound: coercivity, and second moments of the weak-form equations."""

import itertools

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh
from scipy.sparse.linalg import LinearOperator, eigsh

from elliptic.arrays import Array, Matrix
from elliptic.encoder import Tests, encode
from elliptic.family import EllipticFamily, Family
from elliptic.linear import DENSE_LIMIT, definite_solver, dense
from elliptic.problem import Box, Problem

MOST_VERTICES = 256


def coercivity(family: Family, box: Box, gram: Matrix) -> float:
    """An alpha with A(z) >= alpha X on the whole box, where X = `gram`. It is <= 0 if the box is too wide.

    The least eigenvalue is concave in z, so the best alpha is its minimum over the box's vertices. If a mode
    never changes sign, only the end of its range that lowers a or V is tried. With too many vertices or a fine
    mesh, an elliptic family gets a lower bound instead: the least eigenvalue for the pointwise minima of a and V.
    """
    ends = [{low, high} for low, high in zip(box.low, box.high, strict=True)]
    ends[family.source_part] = [{0.0}] * len(family.sources)
    if isinstance(family, EllipticFamily):
        lowest = []
        for coefficient in (family.a, family.V):
            low, high = box.low[coefficient.part, None], box.high[coefficient.part, None]
            least = np.minimum(low * coefficient.modes, high * coefficient.modes).sum(0)
            lowest.append((coefficient.known + least).reshape(family.space.weights.shape))
            for k, mode in enumerate(coefficient.modes, coefficient.part.start):
                ends[k] = {box.low[k]} if mode.min() >= 0 else {box.high[k]} if mode.max() <= 0 else ends[k]
        if np.prod([float(len(end)) for end in ends]) > MOST_VERTICES or family.unknowns > DENSE_LIMIT:
            space = family.space
            least = space.stiffness(lowest[0]) + space.mass(lowest[1]) + space.robin[:, : space.size]
            return _least_eigenvalue(least, gram)
    if np.prod([float(len(end)) for end in ends]) > MOST_VERTICES:  # Weyl's inequality about the centre
        radii = ((box.high - box.low) / 2)[family.operator_part]
        norms = [-min(_least_eigenvalue(A, gram), _least_eigenvalue(-A, gram)) for A in family.modes]
        return _least_eigenvalue(family.matrix(box.mean), gram) - float(radii @ norms)
    return min(_least_eigenvalue(family.matrix(vertex), gram) for vertex in itertools.product(*ends))


def pair_moment(problem: Problem, z: ArrayLike, tests: Tests = None) -> Array:
    """Sigma = E G_i^T G_i over the load of one exact pair, for the task z."""
    G = encode(problem.family, problem.moment_prompt(z), tests).G
    return G.T @ G


def query_moment(problem: Problem, z: ArrayLike, gram: Matrix) -> Array:
    """Sigma_q = E G_q^T X^-1 G_q over the query's load, for the task z, where X = `gram`."""
    query = problem.moment_prompt(z)
    columns = problem.family.columns(query.solutions, query.weights, query.loads)
    return np.tensordot(columns, definite_solver(gram)(columns), axes=((1, 2), (1, 2)))


def omega(family: Family, gram: Matrix, inverse: Array) -> float:
    """The root of lambda_max(X^-1 sum_kl inverse_kl A_k X^-1 A_l), over the operator's coefficients."""
    modes, solve, size = family.modes, definite_solver(gram), family.unknowns
    weights = inverse[family.operator_part, family.operator_part]
    if not any(A.count_nonzero() for A in modes):
        return 0.0

    def product(x: Array) -> Array:
        mixed = np.tensordot(weights, solve(np.array([(A @ x).T for A in modes])), axes=1)
        return np.sum([A @ y.T for A, y in zip(modes, mixed, strict=True)], axis=0)

    if size <= DENSE_LIMIT:
        return float(np.sqrt(eigh(product(np.eye(size)), dense(gram), eigvals_only=True)[-1]))
    operator, inverse_gram = (LinearOperator((size, size), f, dtype=float) for f in (product, solve))
    start = np.random.default_rng(0).standard_normal(size)
    (value,), _ = eigsh(operator, 1, gram, Minv=inverse_gram, which="LA", v0=start, tol=1e-2)
    return float(np.sqrt(1.02 * value))  # Lanczos approaches from below


def _least_eigenvalue(A: Matrix, gram: Matrix) -> float:
    A = (A + A.T) / 2
    if A.shape[0] <= DENSE_LIMIT:
        return float(eigh(dense(A), dense(gram), eigvals_only=True, subset_by_index=(0, 0))[0])
    start = np.random.default_rng(0).standard_normal(A.shape[0])
    (value,), _ = eigsh(A, 1, gram, which="SA", v0=start, tol=1e-3, ncv=40)
    return float(value - 1e-3 * abs(value))  # Lanczos overestimates it, so subtract the tolerance
