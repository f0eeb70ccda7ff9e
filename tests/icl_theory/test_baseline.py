"""The one-layer model against explicit prompts, and its training against a general optimiser."""

import numpy as np
import pytest
from scipy.optimize import minimize

from icl_theory.baseline import Baseline, family_free
from icl_theory.baseline_training import fit_baseline, train_baseline

ROOT = np.array([[1.0, 0.0], [0.5, 0.6]])
F = ROOT @ ROOT.T


def operators(rng, tasks):
    return np.array([[1.0, 0.3], [-0.2, 0.5]]) + 0.2 * rng.normal(size=(tasks, 2, 2))


def least(objective):
    """The least value over P and Q, by BFGS from P = Q = I."""
    return minimize(lambda x: objective(Baseline(*x.reshape(2, 2, 2))), np.ravel([np.eye(2)] * 2)).fun


@pytest.mark.parametrize("sigma", [0.0, 0.8])
def test_closed_form_matches_explicit_prompts(sigma):
    rng, samples, m = np.random.default_rng(0), 200_000, 3
    model, T = Baseline(*rng.normal(size=(2, 2, 2))), operators(rng, 1)[0]
    f, queries = (rng.normal(size=(samples, count, 2)) @ ROOT.T for count in (m, 1))
    u = f @ T.T + sigma * rng.normal(size=f.shape)
    losses = np.sum((model(u.mT @ f / m, queries) - queries @ T.T) ** 2, axis=(1, 2))
    assert model.risk(T, F, m, sigma) == pytest.approx(losses.mean(), abs=4 * losses.std() / samples**0.5)


def test_identity_weights_have_the_relative_risk_d_plus_one_over_m():
    T = operators(np.random.default_rng(0), 5)
    risks = Baseline(np.eye(2), np.linalg.inv(F)).risk(T, F, 30)
    np.testing.assert_allclose(risks, 3 / 30 * np.sum((T @ ROOT) ** 2, axis=(1, 2)))


@pytest.mark.parametrize(("sigma", "weights"), [(0.0, [1, 1]), (0.5, [1, 9])])
def test_fit_reaches_the_least_closed_form_risk(sigma, weights):
    T, half = operators(np.random.default_rng(0), 20), np.diag(np.sqrt(weights))

    def risk(model):
        """In the weighted norm. The noise adds its variance through P alone."""
        scaled = Baseline(half @ model.P @ np.linalg.inv(half), model.Q)
        noise = sigma**2 * np.sum((half @ model.P) ** 2) * np.trace(model.Q @ F @ model.Q.T @ F) / 8
        return scaled.risk(half @ T, F, 8).mean() + noise

    assert risk(fit_baseline(T, F, 8, sigma, half**2)) == pytest.approx(least(risk), rel=1e-6)


def test_training_reaches_the_least_empirical_risk():
    rng = np.random.default_rng(0)
    T, f, queries = operators(rng, 100), rng.normal(size=(100, 8, 2)), rng.normal(size=(100, 1, 2))
    moments, answers = T @ f.mT @ f / 8, queries @ T.mT

    def risk(model):
        return np.mean((model(moments, queries) - answers) ** 2)

    assert risk(train_baseline(moments, queries[:, 0], answers[:, 0])) == pytest.approx(least(risk), rel=1e-6)


def test_family_free_is_least_squares_or_ridge():
    rng = np.random.default_rng(0)
    f, u, queries = rng.normal(size=(3, 3, 5))
    f[2] = f[0]
    np.testing.assert_allclose(family_free(f, u, queries), queries @ np.linalg.pinv(f) @ u)
    ridge = np.linalg.solve(f.T @ f + 0.3 * np.eye(5), f.T @ u)
    np.testing.assert_allclose(family_free(f, u, queries, 0.3), queries @ ridge)


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="at least one"):
        Baseline(np.eye(2), np.eye(2)).risk(np.eye(2), F, 0)
    with pytest.raises(ValueError, match=r"N >= d\^2"):
        train_baseline(np.ones((3, 2, 2)), np.ones((3, 2)), np.ones((3, 2)))
