"""Training the one-layer model. Its risk is quadratic in P and in Q, so each is solved for in turn.

Both routines start from P = I, and end at a local optimum.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from icl_theory.baseline import Baseline
from iclpde_errors import InputError

Step = Callable[[NDArray], NDArray]


def train_baseline(moments: NDArray, queries: NDArray, answers: NDArray, sweeps: int = 300) -> Baseline:
    """Minimise sum_j |P C_j Q f_j - u_j|^2 over N tasks, with moments C (N, d, d) and f and u (N, d).

    The tasks are first summed into normal equations with d^6 entries, so this suits d up to about 12.
    """
    tasks, d = queries.shape
    if moments.shape != (tasks, d, d) or answers.shape != (tasks, d) or tasks < d**2:
        raise InputError(
            f"Got moments {moments.shape}, queries {queries.shape} and answers {answers.shape}; needed "
            "(N, d, d), (N, d) and (N, d) with N >= d^2. Give one prompt and one query for each task."
        )
    X = (moments[..., None] * queries[:, None, None, :]).reshape(tasks, -1)  # C_j Q f_j = X_j vec(Q)
    gram = (X.T @ X).reshape(d, d * d, d, d * d).swapaxes(1, 2).reshape(d * d, -1)
    cross = (answers.T @ X).reshape(d * d, d * d)

    def best_Q(P: NDArray) -> NDArray:
        return _solve(((P.T @ P).ravel() @ gram).reshape(d * d, -1), P.ravel() @ cross).reshape(d, d)

    def best_P(Q: NDArray) -> NDArray:
        return _solve((gram @ np.outer(Q, Q).ravel()).reshape(d, d), (cross @ Q.ravel()).reshape(d, d).T).T

    return Baseline(*_alternate(best_P, best_Q, d, sweeps))


def fit_baseline(
    T: NDArray, F: NDArray, pairs: float, sigma: float = 0.0, gram: NDArray | None = None, sweeps: int = 300
) -> Baseline:
    """Minimise the closed-form risk over the tasks T (N, d, d). This is training on endlessly many prompts.

    `gram` is the matrix of the error norm, by default I.
    """
    tasks, d = len(T), len(F)
    X, root = np.eye(d) if gram is None else gram, np.linalg.cholesky(F)
    S = (T @ root).reshape(tasks, -1)  # in whitened loads, T becomes S and Q becomes root^T Q root
    second = (S.T @ S / tasks).reshape(d, d, d, d)
    # `sandwich` takes a flattened M to E S M S^T, and its transpose takes it to E S^T M S.
    sandwich = second.swapaxes(1, 2).reshape(d * d, -1)
    power = np.einsum("acbc->ab", second) + sigma**2 * np.eye(d)  # E u u^T

    def best_Q(P: NDArray) -> NDArray:
        square, cross = (np.stack([P.T @ X @ P, P.T @ X]).reshape(2, -1) @ sandwich).reshape(2, d, d)
        return _solve((1 + 1 / pairs) * square + np.trace(P.T @ X @ P @ power) / pairs * np.eye(d), cross)

    def best_P(Q: NDArray) -> NDArray:
        square, cross = (np.stack([Q @ Q.T, Q]).reshape(2, -1) @ sandwich.T).reshape(2, d, d)
        return _solve((1 + 1 / pairs) * square + np.sum(Q**2) / pairs * power, cross).T

    P, Q = _alternate(best_P, best_Q, d, sweeps)
    return Baseline(P, np.linalg.inv(root).T @ Q @ np.linalg.inv(root))


def _alternate(best_P: Step, best_Q: Step, d: int, sweeps: int) -> tuple[NDArray, NDArray]:
    P = np.eye(d)
    for _ in range(sweeps):
        P = best_P(best_Q(P))
    return P, best_Q(P)


def _solve(matrix: NDArray, right_side: NDArray) -> NDArray:
    """Solve with the diagonal scaled to 1, since the modes' sizes span many decades."""
    scale = np.sqrt(np.diag(matrix))
    return (np.linalg.solve(matrix / np.outer(scale, scale), (right_side.T / scale).T).T / scale).T
