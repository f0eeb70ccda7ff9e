"""Weak-form rows of a small finite-element family, for many tasks at once: K = 3, and 4 rows per pair."""

from functools import cache

import numpy as np

from elliptic import EllipticFamily, cosine_modes, finite_elements, sine_modes, smooth_tests
from elliptic.arrays import Array

ROWS, SPREAD = 4, 0.3  # as many load modes as rows; the coefficients lie within +-SPREAD


@cache
def small_problem() -> tuple[EllipticFamily, Array, Array]:
    """The family, its test functions and its load modes."""
    space = finite_elements("square", 5)
    family = EllipticFamily(space, a_modes=cosine_modes(2, 2), V=40.0, V_modes=[40.0])
    return family, smooth_tests(space, ROWS), np.array([space.load(mode) for mode in sine_modes(ROWS, 2)])


def mode_rows(z: Array) -> Array:
    """The rows W^T A_k A(z)^-1 f of each load mode f, as (tasks, load modes, ROWS * K)."""
    family, tests, loads = small_problem()
    modes = np.array([mode.toarray() for mode in family.modes])
    solutions = np.linalg.solve(family.base.toarray() + np.tensordot(z, modes, 1), loads.T)
    return solutions.mT @ np.einsum("dr,kde->erk", tests, modes).reshape(family.unknowns, -1)


def element_rows(rng: np.random.Generator, z: Array, pairs: int) -> Array:
    """G for uniform z (tasks, K) of unit variance, scaled so that its entries have a mean square of 1."""
    rows = rng.standard_normal((len(z), pairs, ROWS)) @ mode_rows(z * SPREAD / 3**0.5)
    return rows.reshape(len(z), -1, z.shape[1]) / np.sqrt(ROWS * np.mean(mode_rows(0 * z[:1]) ** 2))
