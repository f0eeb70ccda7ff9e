"""The final least-squares solve, and how an error in z reaches the solution."""

from collections.abc import Callable
from functools import partial

import numpy as np

import elliptic
from elliptic.arrays import Array
from icl_theory.experiments.least_squares import orthonormal
from iclpde.claim import Claim, Origin, Size
from iclpde.claims._evidence import relative
from iclpde.evidence import Evidence, Figure, Plot, Series

EPS = np.finfo(float).eps
GROWTH = 100  # a backward-stable solve of this size errs by less than GROWTH * EPS * condition number
SHAPES = {"square": (30, 30, 30), "singular": (30, 30, 20), "tall": (45, 30, 30), "wide": (20, 30, 20)}


def _planted(rng: np.random.Generator, shape: str, condition: float) -> tuple[Array, Array, Array]:
    """The factors of A = U diag(s) V^T."""
    rows, columns, rank = SHAPES[shape]
    U, V = (orthonormal(rng, length, rank) for length in (rows, columns))
    return U, np.geomspace(1, 1 / condition, rank), V


def _normal_equations(A: Array, f: Array, gamma: float) -> Array:
    return np.linalg.lstsq(A.T @ A + gamma * np.eye(A.shape[1]), A.T @ f)[0]


def _propagation(rng: np.random.Generator, trials: int) -> float:
    """The largest |u_hat - u|_X over its bound |G_q (z_hat - z)|_{X^-1} / alpha, with X = A_0."""
    problem = elliptic.reference_problem("joint", cells=6)
    family, X = problem.family, problem.family.base
    alpha, tests, ratios = elliptic.coercivity(family, problem.tasks, X), elliptic.dual_tests(X), []
    for _ in range(trials):
        z, estimate = problem.tasks.draw(rng), problem.tasks.draw(rng)
        query = problem.prompt(rng, z, 1)
        error = family.space.norm(elliptic.predict(family, estimate, query.loads) - query.solutions, X)[0]
        ratios.append(
            error * alpha / np.linalg.norm(elliptic.encode(family, query, tests).G @ (estimate - z))
        )
    return max(ratios)


def final_solve(seed: int, size: Size, *, solve: Callable = elliptic.least_squares) -> Evidence:
    rng, trials = np.random.default_rng(seed), size.pick(2, 20, 500)
    conditions, gammas = np.logspace(0, 12, 7), np.logspace(-8, 0, 5)
    figures, series = [], []
    for shape in SHAPES:
        errors, general = np.zeros((len(conditions), trials)), []
        for i, trial in np.ndindex(errors.shape):
            U, s, V = _planted(rng, shape, float(conditions[i]))
            u = V @ rng.standard_normal(len(s))
            errors[i, trial] = relative(solve(U * s @ V.T, U * s @ V.T @ u, 0.0) - u, u)
        for gamma in [0.0, *gammas]:  # f now has a part outside the range of A
            U, s, V = _planted(rng, shape, 100)
            f = rng.standard_normal(len(U))
            u = V @ (s / (s**2 + gamma) * (f @ U))
            general.append(relative(solve(U * s @ V.T, f, gamma) - u, u))
        growth = np.max(errors.max(1) / (EPS * conditions))
        figures += [
            Figure(f"Error / (eps * condition number), {shape}", growth, at_most=GROWTH),
            Figure(f"Error for any f and gamma, {shape}", max(general), at_most=GROWTH * EPS / gammas[0]),
        ]
        series.append(Series(shape, conditions, errors.max(1)))
    series.append(
        Series(f"${GROWTH}\\,\\epsilon\\,\\kappa$", conditions, GROWTH * EPS * conditions, style="bound")
    )

    U, s, V = _planted(rng, "square", 100)
    A, bound = U * s @ V.T, gammas / (gammas + s[-1] ** 2)
    solutions = [V[:, -1], *rng.standard_normal((trials, len(s)))]
    bias = np.array([[relative(solve(A, A @ u, gamma) - u, u) for gamma in gammas] for u in solutions])
    figures += [
        Figure("Largest bias / bound", np.max(bias / bound), at_most=1 + 1e-6),
        Figure("Bias / bound along the weakest direction", np.min(bias[0] / bound), at_least=1 - 1e-6),
        Figure("Largest prediction error / its bound from z", _propagation(rng, 5 * trials), at_most=1),
    ]
    biases = [
        Series("weakest direction", gammas, bias[0]),
        Series("random $u$, largest", gammas, bias[1:].max(0)),
        Series("$\\gamma / (\\gamma + s_{\\min}^2)$", gammas, bound, style="bound"),
    ]
    return Evidence(
        figures,
        [
            Plot("conditioning", "The final solve", "condition number $\\kappa$", "relative error", series),
            Plot("bias", "The price of $\\gamma$", "$\\gamma$", "relative bias", biases),
        ],
        method=(
            f"Matrices are built from a chosen singular value decomposition, {trials} for each shape and "
            "condition number, so the exact answer is known. The last check draws pairs of tasks from the "
            "joint reference problem on a 6 x 6 mesh, with $X = A_0$."
        ),
    )


CLAIMS = [
    Claim(
        id="predict.least-squares",
        statement=(
            "The final solve returns the minimiser of $\\|Au - f\\|^2 + \\gamma \\|u\\|^2$ of least norm for "
            "singular, rectangular and ill-conditioned $A$, without squaring the condition number. The "
            "relative bias is at most $\\gamma / (\\gamma + s_{\\min}^2)$, sharply. If $A(\\hat z) \\succeq "
            "\\alpha X$ then $\\|\\hat u - u\\|_X \\le \\|G_q (\\hat z - z)\\|_{X^{-1}} / \\alpha$."
        ),
        source="Aiad and Han, section 1 and Appendix A",
        origin=Origin.PUBLISHED,
        measure=final_solve,
        control=partial(final_solve, solve=_normal_equations),
        proof="prediction-error",
    )
]
