"""What a study computes once per family: its test functions, and the theorem's omega."""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import LinearOperator, eigsh

from elliptic import Family
from elliptic.arrays import Array, Matrix
from elliptic.linear import DENSE_LIMIT, definite_solver, dense
from iclpde_errors import InputError

KEPT = 0.8


def informative_tests(columns: Array) -> Array:
    """Few orthonormal test vectors that keep 80% of the information about every combination of coefficients.

    `columns` is (K, pairs, d), the equations of typical pairs before testing. White noise stays white.
    """
    flat = columns.reshape(len(columns), -1)
    lengths = np.linalg.norm(flat, axis=1, keepdims=True)
    _, singular, whitened = np.linalg.svd(flat / np.where(lengths > 0, lengths, 1), full_matrices=False)
    rank = np.sum(singular > 1e-6 * singular[0])
    if not rank:
        raise InputError("Every solution is 0, so the pairs say nothing. Give the loads a mode or a mean.")
    left, strength, tests = np.linalg.svd(whitened[:rank].reshape(-1, columns.shape[-1]), full_matrices=False)
    information = np.zeros((rank, rank))
    for count, seen in enumerate((left * strength).T, 1):
        information += seen.reshape(rank, -1) @ seen.reshape(rank, -1).T
        if np.linalg.eigvalsh(information)[0] >= KEPT:
            return tests[:count].T
    return tests.T


def omega(family: Family, gram: Matrix, inverse: Array) -> float:
    """The root of lambda_max(X^-1 sum_kl inverse_kl A_k X^-1 A_l), over the operator's coefficients."""
    modes, solve, size = family.modes, definite_solver(gram), family.unknowns
    weights = inverse[family.operator_part, family.operator_part]
    if not modes:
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
