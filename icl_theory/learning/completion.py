"""Completes the matrices of many tasks, when each shows only a few rows U A = F, and all lie near one affine span.

With A = sum_k z_k basis[k] and z_0 = 1, the misfit is quadratic in the basis and in the z, so each is solved for in
turn. When that stalls, the rank grows along the directions in which the tasks' misfits differ most.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

WORK = 1e11  # multiplications in all
MOST_SWEEPS = 200
SLOW = 0.8  # a sweep that leaves more of the squared misfit has stalled
ROUND_OFF = 1e-14  # relative


def completed(systems: Sequence[tuple[NDArray, NDArray]]) -> tuple[NDArray, float]:
    """Each task's A, and the size of the error in an entry. Both sides of the systems should be whitened."""
    pairs, rows = max(len(U) for U, _ in systems), sum(len(U) for U, _ in systems)
    U, F = (
        np.array([np.pad(M, [(0, pairs - len(M)), (0, 0)]) for M in side])
        for side in zip(*systems, strict=True)
    )
    (tasks, _, p), d = U.shape, F.shape[2]
    # At most half of the equations are spent on the unknowns, in the basis and in a task's own z.
    most = min(rows // (2 * p), rows * d // (2 * tasks), tasks // 2)
    z, basis, residual = np.ones((tasks, 1)), np.zeros((1, p, d)), F
    misfit, at_last_growth, work = 1.0, np.inf, 0.0
    for _ in range(MOST_SWEEPS):
        design = (z[:, None, :, None] * U[:, :, None]).reshape(tasks * pairs, -1)
        basis = basis + _step(design.T @ design, design.T @ residual.reshape(-1, d)).reshape(basis.shape)
        residual = F - U @ np.tensordot(z, basis, 1)
        if len(basis) > 1:
            G = np.einsum("tip,kpd->tkid", U, basis[1:], optimize=True).reshape(tasks, len(basis) - 1, -1)
            z[:, 1:] += _step(G @ G.mT, G @ residual.reshape(tasks, -1, 1))[..., 0]
        matrices = np.tensordot(z, basis, 1)
        residual = F - U @ matrices
        before, misfit = misfit, float(np.sum(residual**2) / (rows * d))
        work += rows * design.shape[1] * (design.shape[1] / 2 + 4 * d)
        if misfit < ROUND_OFF**2 or work > WORK:
            break
        if misfit > SLOW * before:
            more = min(1 + len(basis) // 3, most - len(basis))
            if (
                more <= 0 or misfit > (1 - 2 * more * p / rows) * at_last_growth
            ):  # no better than fitting noise
                break
            gradients = (U.mT @ residual).reshape(tasks, -1)
            new = np.linalg.eigh(gradients @ gradients.T)[1][:, -more:] * tasks**0.5
            z, basis, at_last_growth = np.c_[z, new], np.pad(basis, [(0, more), (0, 0), (0, 0)]), misfit
    return matrices, (misfit / p) ** 0.5


def _step(H: NDArray, gradient: NDArray) -> NDArray:
    """A little damping keeps H invertible, and leaves the fixed point as it is."""
    diagonal = np.diagonal(H, axis1=-2, axis2=-1)
    damping = 1e-10 * diagonal + 1e-30 * diagonal.max() + 1e-300
    return np.linalg.solve(H + damping[..., None] * np.eye(H.shape[-1]), gradient)
