"""Linear solves. Vectors are rows, so a batch of right-hand sides is (..., rows of A)."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.linalg import lapack, lstsq
from scipy.sparse.linalg import lsmr, splu

from elliptic.arrays import Array, Matrix, checked, not_negative
from elliptic.dissection import Cholesky, Dissection
from iclpde_errors import InputError

Solver = Callable[[Array], Array]
DENSE_LIMIT = 300  # unknowns up to which dense factors beat sparse ones
SVD_LIMIT = 2000  # rows or columns up to which a sparse least-squares problem is solved by a dense SVD
BLOCK = 16  # right-hand sides per sparse solve; more fall out of the cache


def dense(matrix: Matrix) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix, dtype=np.float64)


def unit_diagonal(matrix: Array) -> tuple[Array, Array]:
    """D^-1 matrix D^-1 with ones on its diagonal, so that the modes' units drop out, and the diagonal of D."""
    scales = np.sqrt(np.where(np.diag(matrix) > 0, np.diag(matrix), 1.0))
    return matrix / scales / scales[:, None], scales


def definite_solver(A: Matrix) -> Solver:
    """Factor a symmetric positive definite A once; raises LinAlgError if it is not definite."""
    if A.shape[0] <= DENSE_LIMIT or not sparse.issparse(A):
        factor, failed = lapack.dpotrf(dense(A), lower=True)
        if failed:
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        return partial(_solve_dense, factor)
    try:
        lu = splu(A.tocsc(), "MMD_AT_PLUS_A", 0.0, relax=1, options={"SymmetricMode": True})
    except RuntimeError as error:
        raise np.linalg.LinAlgError("The matrix is singular.") from error
    if not np.array_equal(lu.perm_r, lu.perm_c) or lu.U.diagonal().min() <= 0:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")

    def solve_sparse(f: Array) -> Array:
        rows = f.reshape(-1, A.shape[0])
        u = np.empty(rows.shape)
        for start in range(0, len(rows), BLOCK):
            u[start : start + BLOCK] = lu.solve(rows[start : start + BLOCK].T).T
        return u.reshape(f.shape)

    return solve_sparse


def _solve_dense(factor: Array, f: Array) -> Array:
    return lapack.dpotrs(factor, f.reshape(-1, len(factor)).T, lower=True)[0].T.reshape(f.shape)


class SparseSolvers:
    """Called with a symmetric positive definite matrix, it gives its solver. The matrices all couple these `nodes` in
    the pattern of `couplings`, so the order of elimination is found once."""

    def __init__(self, nodes: Array, couplings: Matrix) -> None:
        self.nodes, self.couplings = nodes, couplings

    def __call__(self, A: Matrix) -> Solver:
        small = len(self.nodes) <= DENSE_LIMIT or not sparse.issparse(A)
        return definite_solver(A) if small else Cholesky(A, self._dissection)

    @cached_property
    def _dissection(self) -> Dissection:
        return Dissection(self.nodes, self.couplings)


def least_squares(A: Matrix, f: ArrayLike, gamma: float = 0.0) -> Array:
    """The u of least norm that minimises |A u - f|^2 + gamma |u|^2, for each f (..., rows).

    A may be singular, rectangular or ill-conditioned: A^T A is never formed.
    """
    not_negative("gamma", gamma)
    rows, columns = A.shape
    checked("A", *((A.data, ("entries",)) if sparse.issparse(A) else (A, (rows, columns))))
    batch = np.shape(f)[:-1]
    loads = checked("f", f, (*batch, rows)).reshape(-1, rows).T
    if sparse.issparse(A) and max(rows, columns) > SVD_LIMIT:
        return _sparse_least_squares(A, loads, gamma).T.reshape(*batch, columns)
    A = dense(A)
    if gamma:
        A = np.vstack([A, np.sqrt(gamma) * np.eye(columns)])
        loads = np.pad(loads, [(0, columns), (0, 0)])
    return lstsq(A, loads, cond=max(A.shape) * np.finfo(float).eps)[0].T.reshape(*batch, columns)


def _sparse_least_squares(A: Matrix, loads: Array, gamma: float) -> Array:
    rows, columns = A.shape
    system, right = A, loads
    if gamma or rows != columns:  # the augmented system, whose unknowns are the scaled residual and u
        scale = np.sqrt(gamma) or 1e-8 * abs(A).max()
        upper, lower = (scale, scale) if gamma else (scale, 0.0) if rows > columns else (0.0, scale)
        blocks = [[upper * sparse.eye_array(rows), A], [A.T, -lower * sparse.eye_array(columns)]]
        system, right = sparse.block_array(blocks), np.pad(loads, [(0, columns), (0, 0)])
    try:
        lu = splu(system.tocsc())
        pivots = abs(lu.U.diagonal())
        if gamma or pivots.min() > len(pivots) * np.finfo(float).eps * pivots.max():
            return lu.solve(right)[-columns:]
    except RuntimeError:  # SuperLU's way to say that the matrix is singular
        pass
    # A is rank deficient. LSMR, started from 0, converges to the solution of least norm.
    runs = [lsmr(A, f, np.sqrt(gamma), 1e-14, 1e-14, conlim=0, maxiter=50 * columns) for f in loads.T]
    if any(run[1] == 7 for run in runs):  # LSMR's code for running out of iterations
        raise InputError(
            f"The {rows} x {columns} matrix is singular and too ill-conditioned to solve by iteration. "
            "Pass gamma > 0."
        )
    return np.array([run[0] for run in runs]).T
