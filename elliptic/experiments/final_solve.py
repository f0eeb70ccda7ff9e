"""A least-squares solver `solve(A, f, gamma)` on matrices of known SVD, and the error that z passes on to u."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

import elliptic
from elliptic.arrays import Array
from elliptic.experiments.recovery import relative

SHAPES = {"square": (30, 30, 30), "singular": (30, 30, 20), "tall": (45, 30, 30), "wide": (20, 30, 20)}


def _planted(rng: Generator, shape: str, condition: float) -> tuple[Array, Array, Array]:
    """The factors of A = U diag(s) V^T."""
    rows, columns, rank = SHAPES[shape]
    U, V = (np.linalg.qr(rng.standard_normal((length, rank)))[0] for length in (rows, columns))
    return U, np.geomspace(1, 1 / condition, rank), V


def normal_equations(A: Array, f: Array, gamma: float) -> Array:
    """A poor solver: it squares the condition number."""
    return np.linalg.lstsq(A.T @ A + gamma * np.eye(A.shape[1]), A.T @ f)[0]


def consistent_error(rng: Generator, solve: Callable, shape: str, condition: float) -> float:
    """The relative error in u when f = A u."""
    U, s, V = _planted(rng, shape, condition)
    A, u = U * s @ V.T, V @ rng.standard_normal(len(s))
    return relative(solve(A, A @ u, 0.0) - u, u)


def general_error(rng: Generator, solve: Callable, shape: str, gamma: float) -> float:
    """The relative error in u when f has a part outside the range of A."""
    U, s, V = _planted(rng, shape, 100)
    f = rng.standard_normal(len(U))
    u = V @ (s / (s**2 + gamma) * (f @ U))
    return relative(solve(U * s @ V.T, f, gamma) - u, u)


def biases(rng: Generator, solve: Callable, gammas: Array, trials: int) -> tuple[Array, Array]:
    """The relative bias (1 + trials, gammas) of the weakest direction and of random ones, and its bound."""
    U, s, V = _planted(rng, "square", 100)
    A, solutions = U * s @ V.T, [V[:, -1], *rng.standard_normal((trials, len(s)))]
    bias = [[relative(solve(A, A @ u, gamma) - u, u) for gamma in gammas] for u in solutions]
    return np.array(bias), gammas / (gammas + s[-1] ** 2)


def propagation(rng: Generator, trials: int) -> list[float]:
    """|u_hat - u|_X over its bound |G_q (z_hat - z)|_{X^-1} / alpha, with X = A_0."""
    problem = elliptic.reference_problem("joint", cells=6)
    family, X = problem.family, problem.family.base
    alpha, tests, ratios = elliptic.coercivity(family, problem.tasks, X), elliptic.dual_tests(X), []
    for _ in range(trials):
        z, z_hat = problem.tasks.draw(rng), problem.tasks.draw(rng)
        query = problem.prompt(rng, z, 1)
        error = family.space.norm(elliptic.predict(family, z_hat, query.loads) - query.solutions, X)[0]
        ratios.append(error * alpha / np.linalg.norm(elliptic.encode(family, query, tests).G @ (z_hat - z)))
    return ratios
