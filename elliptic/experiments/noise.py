"""Estimators under white noise on u: their error as pairs are added, and their loss against Cramer-Rao."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

import elliptic
from elliptic import Family, Problem, Prompt
from elliptic.arrays import Array
from elliptic.instruments import InnerSolver, direct_solve

Estimator = Callable[[Family, Prompt], Array]


def least_squares(family: Family, prompt: Prompt) -> Array:
    return elliptic.solve_ridge(elliptic.encode(family, prompt))


def instruments(family: Family, prompt: Prompt, solve: InnerSolver = direct_solve) -> Array:
    return elliptic.whitened_instruments(family, prompt, solve=solve).z


def whitening_alone(family: Family, prompt: Prompt) -> Array:
    return elliptic.ridge(family, prompt, tests=elliptic.whitened_tests(family)).z


def squared_errors(
    rng: Generator, problem: Problem, estimate: Estimator, lengths: list[int], level: float, tasks: int
) -> tuple[Array, float]:
    """|z_hat - z|^2 as (lengths, tasks), and the mean to which it tends for least squares."""
    errors, limits, sigma = np.zeros((len(lengths), tasks)), [], problem.sigma("u", level)
    for task in range(tasks):
        z = problem.tasks.draw(rng)
        pairs = problem.prompt(rng, z, lengths[-1], sigma=sigma)
        errors[:, task] = [np.sum((estimate(problem.family, pairs[:m]) - z) ** 2) for m in lengths]
        limits.append(np.sum(_limit_bias(problem, z, sigma) ** 2))
    return errors, float(np.mean(limits))


def _limit_bias(problem: Problem, z: Array, sigma: float) -> Array:
    """-(Sigma + sigma^2 T)^-1 sigma^2 t, with T_kl = tr(A_k^T A_l) and t_k = tr(A_k^T A(z))."""
    modes = np.array([mode.toarray().ravel() for mode in problem.family.modes])
    T, t = modes @ modes.T, modes @ problem.family.matrix(z).toarray().ravel()
    return -np.linalg.solve(elliptic.pair_moment(problem, z) + sigma**2 * T, sigma**2 * t)


def losses(
    rng: Generator,
    problem: Problem,
    estimate: Estimator,
    lengths: list[int],
    levels: Sequence[float],
    other_solve: InnerSolver | None,
) -> Array:
    """For one task, as (4, levels, lengths): the estimate's prediction MSE, an oracle's, the Cramer-Rao bound,
    and the estimate's distance from instruments that use `other_solve` (0 if there is none)."""
    family, z = problem.family, problem.tasks.draw(rng)
    exact = problem.prompt(rng, z, lengths[-1])
    noise = rng.standard_normal(exact.solutions.shape)
    J_query = elliptic.sensitivities(family, z, problem.moment_prompt(z))
    results = np.zeros((4, len(levels), len(lengths)))
    for j, m in enumerate(lengths):
        # The oracle linearises at the true z. Its expected loss is exactly the bound.
        unit_noise = Prompt(exact.loads[:m], noise[:m]).condensed()
        J = elliptic.sensitivities(family, z, unit_noise)
        covariance = np.linalg.inv(J.T @ J)
        oracle = np.sum((J_query @ (covariance @ (unit_noise.solutions.ravel() @ J))) ** 2)
        bound = np.sum(covariance * (J_query.T @ J_query))
        for i, level in enumerate(levels):
            sigma = problem.sigma("u", level)
            pairs = Prompt(exact.loads[:m], exact.solutions[:m] + sigma * noise[:m])
            z_hat = estimate(family, pairs)
            gap = np.max(abs(instruments(family, pairs, other_solve) - z_hat)) if other_solve else 0.0
            results[:, i, j] = problem.prediction_mse(z_hat, z), sigma**2 * oracle, sigma**2 * bound, gap
    return results
