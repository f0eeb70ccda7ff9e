"""The batched tasks behind the trained and baseline claims, against `elliptic`'s own assembly and encoder."""

import numpy as np
import pytest

import elliptic
from elliptic.experiments.small_rows import mode_rows, small_problem
from elliptic.published import DEVIATIONS, SineTask, condensed_normals


def test_finite_element_rows_are_those_of_the_encoder():
    (family, tests, loads), z = small_problem(), np.array([0.2, -0.1, 0.3])
    system = elliptic.encode(family, elliptic.Prompt(loads, elliptic.predict(family, z, loads)), tests)
    np.testing.assert_allclose(mode_rows(z[None]).reshape(-1, 3), system.G, atol=1e-12)


def test_sine_operators_are_those_of_the_galerkin_space():
    task, xi = SineTask(d=6), np.random.default_rng(0).standard_normal((2, 32))

    def g(field, x):
        return np.sin(np.pi * x[..., None] * np.arange(1, 33)) @ (DEVIATIONS * xi[field])

    A = 0.1 * task.space.stiffness(lambda x: np.exp(g(0, x))) + task.space.mass(lambda x: np.exp(2 * g(1, x)))
    np.testing.assert_allclose(A @ task.operators(np.random.default_rng(0), 1)[0], np.eye(6), atol=1e-12)


def test_noise_has_its_level_relative_to_the_solutions():
    task = SineTask(size=3.0)
    u = task.queries(np.random.default_rng(0), 1, 20_000) @ task.nominal.T
    assert task.sigma(0.01) == pytest.approx(0.01 * np.sqrt(np.mean(u**2)), rel=0.02)


@pytest.mark.parametrize("pairs", [2, 3, 50])
def test_condensed_rows_have_the_wishart_moments(pairs):
    R = condensed_normals(np.random.default_rng(0), 40_000, pairs, 3)
    gram = R.mT @ R
    assert R.shape[1] == min(pairs, 3)
    np.testing.assert_allclose(gram.mean(axis=0), pairs * np.eye(3), atol=4 * (2 * pairs / len(R)) ** 0.5)
    np.testing.assert_allclose(gram.var(axis=0), pairs * (1 + np.eye(3)), rtol=0.06)
