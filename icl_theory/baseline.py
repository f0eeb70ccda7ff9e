"""The one-layer linear transformer of Cole et al., u_hat = P (mean_i u_i f_i^T) Q f, and its risk.

Vectors are rows, and leading axes are a batch of tasks. A task is its solution operator T, with u = T f.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iclpde_errors import InputError


class Baseline(NamedTuple):
    P: NDArray
    Q: NDArray

    def __call__(self, moment: NDArray, queries: NDArray) -> NDArray:
        """The predictions for queries (..., count, d), given the prompt's moment mean_i u_i f_i^T."""
        return queries @ (self.P @ moment @ self.Q).mT

    def risk(self, T: NDArray, F: NDArray, pairs: float, sigma: float = 0) -> NDArray:
        """E |u_hat - T f|^2 for each task, with loads N(0, F) and white noise of deviation sigma on the u_i.

        `pairs` may be infinite. The matrices may hold SymPy symbols, as they do in the proof's check.
        """
        if not pairs > 0:
            raise InputError(f"Got {pairs} pairs, but a prompt needs at least one.")
        P, Q = self
        Y, PT = Q @ F @ Q.T, P @ T
        bias = _squared_norm(PT @ F @ Q - T, F)
        variance = np.trace(Y @ F) * (_squared_norm(PT, F) + sigma**2 * np.sum(P * P))
        return bias + (variance + _squared_norm(PT @ F, Y)) / pairs


def family_free(
    loads: NDArray, solutions: NDArray, queries: NDArray, ridge: NDArray | float = 0.0
) -> NDArray:
    """u_hat = [u_i] [f_i]^+ f, which inverts the loads' sample covariance. A ridge damps that inverse."""
    left, singular, right = np.linalg.svd(loads, full_matrices=False)
    seen = singular > 1e-14 * singular[..., :1]
    gains = seen * singular / np.where(seen, singular**2 + np.asarray(ridge)[..., None], 1.0)
    return queries @ right.mT * gains[..., None, :] @ left.mT @ solutions


def _squared_norm(A: NDArray, X: NDArray) -> NDArray:
    """tr(A X A^T)."""
    return np.sum(A @ X * A, axis=(-2, -1))
