"""Sparse solvers on a Delaunay mesh of the cube: CPU time to set up, and for each right-hand side.

Run with -s. The peers are PyAMG, and CHOLMOD as the wheel of cholespy has it.
"""

import time

import numpy as np
import pytest
import skfem
from scipy import sparse
from scipy.spatial import Delaunay

from elliptic import FiniteElements
from elliptic.linear import SparseSolvers

SOLVES = 64  # for each matrix. A Gauss-Newton step takes the number of pairs times that of the coefficients


def ours(space, A):
    return SparseSolvers(space.nodes, A)(A)


def multigrid(space, A):
    levels = pytest.importorskip("pyamg").smoothed_aggregation_solver(sparse.csr_matrix(A))
    return lambda loads: np.array([levels.solve(f, tol=1e-10, accel="cg") for f in loads])


def cholmod(space, A):
    cholespy = pytest.importorskip("cholespy")
    arrays = A.indptr.astype(np.int32), A.indices.astype(np.int32), A.data
    factors = cholespy.CholeskySolverD(space.size, *arrays, cholespy.MatrixType.CSR)

    def solve(loads):
        u = np.empty(loads.T.shape)
        factors.solve(np.ascontiguousarray(loads.T), u)
        return u.T

    return solve


def jittered_cube(side):
    grid = np.mgrid[:side, :side, :side].reshape(3, -1).T
    inner = (grid > 0) & (grid < side - 1)
    points = (grid + inner * np.random.default_rng(0).uniform(-0.35, 0.35, grid.shape)) / (side - 1)
    cells = Delaunay(points).simplices
    cells = cells[abs(np.linalg.det(points[cells[:, 1:]] - points[cells[:, :1]])) > 1e-14]
    return FiniteElements(skfem.MeshTet(points.T.copy(), cells.T.copy()), check=False)


@pytest.mark.parametrize("side", [14, 22, 31, 46])
def test_ours_is_the_fastest(side):
    space, totals = jittered_cube(side), {}
    A, loads = space.stiffness(), np.random.default_rng(0).standard_normal((SOLVES, space.size))
    for solver in [ours, multigrid, cholmod][: 2 if side > 40 else 3]:  # CHOLMOD would take minutes
        f, began = loads[: 2 if solver is multigrid else SOLVES], time.process_time()
        solve = solver(space, A)
        ready, u = time.process_time(), solve(f)
        each = (time.process_time() - ready) / len(f)
        print(
            f"\n{side**3:,} nodes, {solver.__name__}: {ready - began:.2g} s, then {1000 * each:.2g} ms each"
        )
        assert np.linalg.norm(u @ A - f) < 1e-8 * np.linalg.norm(f)
        totals[solver] = ready - began + SOLVES * each
    assert min(totals, key=totals.get) is ours
