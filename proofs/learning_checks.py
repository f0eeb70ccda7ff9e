"""The algebra behind the bounds for learning the family from prompts."""

import numpy as np
import sympy as sp

from icl_theory.learned_bounds import estimate_tasks, second_moment, span_system
from proofs.symbolic import Identities, eye, gaussian_mean, inverse, symbols, symmetric

sigma = sp.Symbol("sigma")


def span_identities(reflection: int = 2) -> Identities:
    """The encoder is exact in the span; the error of a perturbed solve; and two tasks with one prompt."""
    basis, z, u, v, f = (
        symbols("a", 2, 2, 2),
        symbols("z", 2),
        symbols("u", 2),
        symbols("v", 2),
        symbols("f", 2),
    )
    A, A_hat, M = np.tensordot(z, basis, 1), symbols("h", 2, 2), symbols("o", 2, 2)
    G, b = span_system(basis, (A @ u)[None, None], u[None, None])
    projection = np.outer(v, v) / (v @ v)  # on the one load v
    first, second = eye(2) + M / 2, eye(2) + M @ (reflection * projection - eye(2)) / 2
    return [
        (G @ z, b),
        (inverse(A_hat) @ A @ u - u, inverse(A_hat) @ (A - A_hat) @ u),
        (first @ v, second @ v),
        ((first - second) @ f, M @ (eye(2) - projection) @ f),
    ]


def task_moments(pairings: int = 1) -> Identities:
    """The mean and variance of the moment estimate from one pair, and the fourth moment of a quadratic form."""
    T, normals, w = symbols("t", 2, 2), symbols("x", 2, 2), symbols("w", 2)
    f, noise = normals
    error = estimate_tasks(f[None, None], (T @ f + sigma * noise)[None, None], 1).reshape(2, 2) - T
    variance = np.sum(T**2, axis=1, keepdims=True) + sigma**2 + pairings * T**2
    return [
        (gaussian_mean(error, normals), 0),
        (gaussian_mean(error**2, normals), variance),
        (gaussian_mean((w @ (f**2 - 1)) ** 4, normals), 3 * (2 * w @ w) ** 2 + 48 * np.sum(w**4)),
    ]


def split_moment(independent: bool = True) -> Identities:
    """Two independent estimates give theta theta^T without bias, and the variance before symmetrising."""
    theta, normals = symbols("t", 2), symbols("x", 2, 2)
    first, second = theta + sigma * normals[0], theta + sigma * normals[int(independent)]
    error, noise = np.outer(first, second) - np.outer(theta, theta), 2 * sigma**2
    return [
        (gaussian_mean(second_moment(first[None], second[None]), normals), np.outer(theta, theta)),
        (gaussian_mean(np.sum(error**2), normals), noise * (2 * theta @ theta + noise)),
    ]


def best_linear_gain(noise_power: int = 2) -> Identities:
    """Any other gain loses a square, in the norm of the data's second moment V."""
    G, C, gain = symbols("g", 1, 2), symmetric("c", 2), symbols("k", 2, 1)

    def loss(Psi: np.ndarray) -> sp.Expr:
        return ((eye(2) - Psi @ G) @ C @ (eye(2) - Psi @ G).T).trace() + sigma**2 * np.sum(Psi**2)

    V = G @ C @ G.T + sigma**noise_power
    best = C @ G.T / V
    return [(loss(gain) - loss(best), ((gain - best) @ V @ (gain - best).T).trace())]


CHECKS = [span_identities, task_moments, split_moment, best_linear_gain]
