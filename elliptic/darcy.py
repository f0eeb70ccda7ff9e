"""The Darcy tasks of DeepOSets (arXiv:2512.16074): -div(k grad u) = f, with a hidden log-normal k.

Each function gives f and u of shape (tasks, pairs, points), at the interior nodes.
"""

import numpy as np
from scipy.linalg import solveh_banded

from elliptic.arrays import Array

LENGTH = 0.4  # of the correlations
FEATURES, BLOCK = 100, 500  # random cosines, and the tasks that share them
CELLS = 32


def darcy_1d(rng: np.random.Generator, tasks: int, pairs: int) -> tuple[Array, Array]:
    """The three-point scheme on 50 interior nodes, with the mean of k on each face."""
    x = np.linspace(0, 1, 52)
    variances, modes = np.linalg.eigh(np.exp(-(np.subtract.outer(x, x) ** 2) / (2 * LENGTH**2)))
    root = (modes * np.sqrt(np.maximum(variances, 0))).T
    k = np.exp(0.5 * rng.standard_normal((tasks, len(x))) @ root)
    f = 2 * rng.standard_normal((tasks, pairs, len(x))) @ root[:, 1:-1]
    slopes = np.diff(np.eye(len(x)), axis=0)[:, 1:-1] / x[1]
    A = slopes.T * (k[:, None, 1:] + k[:, None, :-1]) / 2 @ slopes
    return f, np.linalg.solve(A, f.mT).mT


def darcy_2d(rng: np.random.Generator, tasks: int, pairs: int) -> tuple[Array, Array]:
    """Bilinear elements on 32 x 32 cells, with k and f interpolated from the nodes."""
    side, gauss = CELLS + 1, (1 + np.array([-1, 1]) / 3**0.5) / 2
    nodes = np.mgrid[:side, :side].reshape(2, -1).T / CELLS
    number = np.pad(np.arange((CELLS - 1) ** 2).reshape(CELLS - 1, -1), 1, constant_values=-1).ravel()
    corners = (side * np.arange(CELLS)[:, None] + np.arange(CELLS)).reshape(-1, 1) + np.array(
        [0, 1, side, side + 1]
    )
    values, slopes = np.c_[1 - gauss, gauss], np.tile([-1.0, 1.0], (2, 1))
    gradients = np.array([np.kron(slopes, values), np.kron(values, slopes)])
    local = (
        np.einsum("qc,xqi,xqj->cij", np.kron(values, values), gradients, gradients) / 4
    )  # for k = 1 at corner c
    i, j = np.broadcast_arrays(number[corners][:, :, None], number[corners][:, None, :])
    lower = (j >= 0) & (i >= j)
    mass = np.sum([w * np.eye(CELLS - 1, side, k) for k, w in enumerate([1, 4, 1])], 0) / (6 * CELLS)

    def cosines() -> Array:
        phases = rng.normal(0, 1 / LENGTH, (FEATURES, 2)) @ nodes.T + rng.uniform(0, 2 * np.pi, (FEATURES, 1))
        return (2 / FEATURES) ** 0.5 * np.cos(phases)

    f, u = np.empty((2, tasks, pairs, number.max() + 1))
    for task in range(tasks):
        if task % BLOCK == 0:
            of_k, of_f = cosines(), cosines()
        k = np.exp(0.3 * rng.standard_normal(FEATURES) @ of_k)
        sources = 5 * rng.standard_normal((pairs, FEATURES)) @ of_f
        bands = np.zeros((side, f.shape[2]))
        np.add.at(bands, ((i - j)[lower], j[lower]), np.tensordot(k[corners], local, 1)[lower])
        loads = (mass @ sources.reshape(pairs, side, side) @ mass.T).reshape(pairs, -1)
        f[task], u[task] = sources[:, number >= 0], solveh_banded(bands, loads.T, lower=True).T
    return f, u
