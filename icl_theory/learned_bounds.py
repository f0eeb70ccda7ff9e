"""The estimators of the proofs "learned-span" and "learned-prior", as those pages define them, and their bounds.

They are chosen to be analysed, not to be the most accurate. Vectors are rows: `loads` and `solutions` are
(tasks, pairs, d). A solution operator T, with u = T f, is flattened row by row into theta, of D = d^2 entries.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from icl_theory.doubling import doubling_head

RANK_THRESHOLD = 1e-12  # relative singular values below this are taken for round-off


def learn_span(loads: NDArray, solutions: NDArray) -> NDArray:
    """An orthonormal basis (K, d, d) of the matrices A behind exact prompts of at least d pairs."""
    matrices = _least_squares(solutions, loads)
    _, singular, basis = np.linalg.svd(matrices.reshape(len(loads), -1), full_matrices=False)
    return basis[singular > RANK_THRESHOLD * singular[0]].reshape(-1, *matrices.shape[1:])


def span_system(basis: NDArray, loads: NDArray, solutions: NDArray) -> tuple[NDArray, NDArray]:
    """The weak form G z = b of each prompt, with G_i = [A_1 u_i, ..., A_K u_i] and b_i = f_i."""
    columns = (solutions[:, None] @ basis.mT).reshape(len(loads), len(basis), -1)
    return columns.mT, loads.reshape(len(loads), -1)


def predict_in_span(
    basis: NDArray,
    loads: NDArray,
    solutions: NDArray,
    queries: NDArray,
    alpha: float,
    depth: int | None = None,
) -> NDArray:
    """Clipped predictions for queries (count, d), by least squares or by `depth` layers of the doubling head.

    The prompt must determine z, and the head's step must be safe. The theorem also covers the other cases.
    """
    G, b = span_system(basis, loads, solutions)
    z = doubling_head(G, b, depth, step=2 ** (-depth / 2)) if depth else _least_squares(G, b[..., None])[:, 0]
    predictions = np.linalg.solve(np.tensordot(z, basis, 1), queries.T).mT
    return _clip(predictions, np.linalg.norm(queries, axis=-1, keepdims=True) / alpha)


def span_bound(size: float, rank: int, tasks: int) -> float:
    """Part (a), where `size` is Delta^2 = E|f|^2 / alpha^2."""
    return 4 * size * rank / (tasks + 1)


def depth_bound(size: float, rank: int, kappa: float, pairs: int, depth: int, mu: NDArray) -> float:
    """What part (c) adds to part (a). `mu` holds samples of the least eigenvalue of G^T G."""
    step_too_long = 4 * rank * pairs * size * 2 ** (-depth / 2)
    unconverged = np.minimum(4, 9 * kappa**2 * np.exp(-(2 ** (depth / 2 + 1)) * mu))
    return size * (step_too_long + float(unconverged.mean()))


def estimate_tasks(loads: NDArray, solutions: NDArray, pairs: int) -> NDArray:
    """An unbiased theta from each prompt with white loads. Fewer rows may stand for the `pairs` pairs."""
    if pairs >= loads.shape[-1] + 4:
        return _least_squares(loads, solutions).reshape(len(loads), -1)
    return (solutions.mT @ loads / pairs).reshape(len(loads), -1)


def second_moment(first: NDArray, second: NDArray) -> NDArray:
    """Sigma from two independent estimates of each task, whose errors therefore leave no bias."""
    return (first.T @ second + second.T @ first) / (2 * len(first))


def prior_with_floor(moment: NDArray, floor: float) -> NDArray:
    values, vectors = np.linalg.eigh(moment)
    return vectors * (np.maximum(values, 0) + floor) @ vectors.T


def estimate_by_ridge(
    prior: NDArray, loads: NDArray, solutions: NDArray, sigma: float, radius: float
) -> NDArray:
    """The posterior mean of theta under N(0, prior), clipped to the radius."""
    moments = (solutions.mT @ loads).reshape(len(loads), -1, 1)  # G^T b
    return _clip((prior @ np.linalg.solve(_ridge_matrix(prior, loads, sigma), moments))[..., 0], radius)


def estimate_by_projection(moment: NDArray, rank: int, loads: NDArray, solutions: NDArray) -> NDArray:
    """Least squares on the prompt, projected on the leading eigenvectors of the second moment."""
    leading = np.linalg.eigh(moment).eigenvectors[:, -rank:]
    return _least_squares(loads, solutions).reshape(len(loads), -1) @ leading @ leading.T


def best_linear_risk(moment: NDArray, loads: NDArray, sigma: float) -> NDArray:
    """The least risk of an estimate that is linear in the solutions, for each prompt's loads."""
    return sigma**2 * np.linalg.trace(np.linalg.solve(_ridge_matrix(moment, loads, sigma).mT, moment))


@dataclass(frozen=True)
class NoisyBounds:
    """The constants of a law of tasks, and the bounds for N `tasks` of n `training_pairs` and m test `pairs`."""

    d: int
    sigma: float
    radius: float  # Delta
    spectrum: NDArray  # the nonzero eigenvalues of Sigma
    beta: float

    def entry_variance(self, training_pairs: int) -> float:
        """s, for the estimate from half of a training prompt."""
        half = training_pairs // 2
        if half >= self.d + 4:
            return self.sigma**2 / (half - self.d - 3)
        return (2 * self.radius**2 + self.sigma**2) / half

    def floor(self, tasks: int, training_pairs: int) -> float:
        """The tau of part (b)."""
        D = self.d**2
        return D * self.entry_variance(training_pairs) * (tasks**-0.5 + 4 * D / tasks)

    def ridge(self, tasks: int, training_pairs: int, best_risk: float) -> float:
        """Part (a) at that floor and a good epsilon, where `best_risk` is R*_m(Sigma + tau I)."""
        epsilon, rank, D = np.linspace(0.01, 0.99, 99), len(self.spectrum), self.d**2
        spread = D * self.entry_variance(training_pairs) * (tasks**-0.5 + 2 * rank / (epsilon * tasks))
        zeta = spread / self.floor(tasks, training_pairs)
        factor = (1 + epsilon) / (1 - epsilon) ** 2 * (1 + 2 * zeta + 2 * zeta**2)
        bad_set = rank * np.exp(-(epsilon**2) * tasks / (2 * self.beta))
        return float(np.min(factor * best_risk + 4 * self.radius**2 * bad_set))

    def rate(self, tasks: int, training_pairs: int, pairs: int) -> float:
        """Part (b), which needs at least d + 2 test pairs."""
        rank, floor = len(self.spectrum), self.floor(tasks, training_pairs)
        best_risk = self.sigma**2 * rank / (pairs - self.d - 1) + self.d**2 * floor
        return float(30 * best_risk + 4 * self.radius**2 * rank * np.exp(-tasks / (8 * self.beta)))

    def projection(self, tasks: int, training_pairs: int, pairs: int) -> float:
        """Part (c), which needs at least d + 2 test pairs."""
        rank, trace = len(self.spectrum), self.spectrum.sum()
        noise = self.d**2 * self.entry_variance(training_pairs)
        missed = 8 * noise * (2 * trace + noise) / (self.spectrum.min() * tasks)
        bad_set = rank * np.exp(-tasks / (8 * self.beta))
        return float(self.sigma**2 * rank / (pairs - self.d - 1) + missed + trace * bad_set)


def _least_squares(inputs: NDArray, outputs: NDArray) -> NDArray:
    """The matrix that best takes each row of `inputs`, which have full column rank, to that of `outputs`."""
    Q, R = np.linalg.qr(inputs)
    return np.linalg.solve(R, Q.mT @ outputs).mT


def _ridge_matrix(prior: NDArray, loads: NDArray, sigma: float) -> NDArray:
    """G^T G C + sigma^2 I, where G^T G repeats the loads' Gram matrix once for each row of T."""
    return np.kron(np.eye(loads.shape[-1]), loads.mT @ loads) @ prior + sigma**2 * np.eye(len(prior))


def _clip(vectors: NDArray, radius: NDArray | float) -> NDArray:
    return vectors * radius / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), radius)
