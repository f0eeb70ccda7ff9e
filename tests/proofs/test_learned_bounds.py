"""The steps of the proofs on learning the family, and their estimators against independent formulas."""

from itertools import product

import numpy as np
import pytest

from elliptic.published import condensed_normals
from icl_theory.experiments.learned import NoisyLaw, cube_tasks
from icl_theory.learned_bounds import (
    NoisyBounds,
    best_linear_risk,
    estimate_by_ridge,
    estimate_tasks,
    learn_span,
    predict_in_span,
    second_moment,
    span_bound,
)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.mark.parametrize("tasks", [1, 3, 5])
def test_chance_of_a_new_task(tasks):
    """Rare independent tasks bring the chance within a factor 5 of its bound."""
    atoms, odds = np.eye(3), np.array([tasks + 1, 1, 1]) / (tasks + 3)
    chance = 0.0
    for draw in map(list, product(range(3), repeat=tasks + 1)):
        new = np.linalg.matrix_rank(atoms[draw]) > np.linalg.matrix_rank(atoms[draw[:-1]])
        chance += new * odds[draw].prod()
    assert 0.2 < chance / span_bound(size=1 / 4, rank=3, tasks=tasks) <= 1


@pytest.mark.parametrize("delta", [0.01, 0.5, 2 / 3, 0.9, 1.1, 4 / 3, 2.0])
def test_error_of_a_clipped_solve(delta):
    """The prompt comes from A_hat, so that is what the estimator finds. The truth is A = I, with alpha = 1."""
    A_hat, queries = np.diag([1 - delta, 1.0]), np.array([[1.0, 0.0], [0.6, 0.8], [0.1, 1.0]])
    predicted = predict_in_span(A_hat[None], A_hat[None], np.eye(2)[None], queries, alpha=1.0)[0]
    errors = np.linalg.norm(predicted - queries, axis=1) / np.linalg.norm(queries, axis=1)
    assert errors.max() <= min(2, 3 * delta) + 1e-12


def test_span_of_unsymmetric_matrices_from_fewer_pairs_than_unknowns(rng):
    A = np.tensordot(1 + rng.random((6, 3)), np.eye(5) + 0.1 * rng.standard_normal((3, 5, 5)), 1)
    solutions = rng.standard_normal((6, 5, 5))
    loads = solutions @ A.mT
    basis = learn_span(loads[:5], solutions[:5])
    predicted = predict_in_span(basis, loads[5:, :1], solutions[5:, :1], loads[5], alpha=0.1)
    assert len(basis) == 3
    np.testing.assert_allclose(predicted[0], solutions[5], atol=1e-9)


@pytest.mark.parametrize("half", [1, 6, 7, 16])
def test_moments_of_one_tasks_estimate(rng, half):
    T, sigma = np.diag([2.0, 0.0, 0.0]), 0.5
    loads = rng.standard_normal((20_000, half, 3))
    errors = estimate_tasks(loads, loads @ T + sigma * rng.standard_normal(loads.shape), half) - T.ravel()
    s = NoisyBounds(3, sigma, 2.0, np.ones(1), 1.0).entry_variance(2 * half + 1)
    assert np.abs(errors.mean(axis=0)).max() < 0.03 * s**0.5
    assert 0.3 * s < np.mean(errors**2, axis=0).max() < 1.1 * s  # the moment attains s, so allow for sampling
    assert np.mean(errors**4) < 15 * s**2


@pytest.mark.parametrize("scale", [0.01, 1.0, 100.0])
@pytest.mark.parametrize("epsilon", [0.1, 0.9])
def test_estimated_moment_is_sandwiched(rng, scale, epsilon):
    """The least Z that will do has an rms below the lemma's bound, however large the tasks are."""
    tasks, D, rank = 50, 4, 2
    theta = scale * rng.standard_normal((tasks, rank)) @ rng.standard_normal((rank, D))
    S = theta.T @ theta / tasks
    errors = np.array([second_moment(*theta + rng.standard_normal((2, tasks, D))) - S for _ in range(100)])
    Z = np.linalg.eigvalsh(np.stack([errors, -errors]) - epsilon * S).max(axis=(0, 2), initial=0)
    assert np.mean(Z**2) ** 0.5 <= D * (tasks**-0.5 + 2 * rank / (epsilon * tasks))


@pytest.mark.parametrize("pairs", [1, 5])
def test_ridge_is_the_best_linear_gain(rng, pairs):
    d, sigma, root = 3, 0.3, rng.standard_normal((9, 4))
    loads, solutions = rng.standard_normal((2, 1, pairs, d))
    C, G = root @ root.T, np.concatenate([np.kron(np.eye(d), f) for f in loads[0]])
    gain = C @ G.T @ np.linalg.inv(G @ C @ G.T + sigma**2 * np.eye(len(G)))
    loss = np.sum(((np.eye(9) - gain @ G) @ root) ** 2) + sigma**2 * np.sum(gain**2)
    np.testing.assert_allclose(
        estimate_by_ridge(C, loads, solutions, sigma, 1e3)[0], gain @ solutions.ravel()
    )
    np.testing.assert_allclose(best_linear_risk(C, loads, sigma), loss)


@pytest.mark.parametrize("size", [0.01, 0.3, 1.0, 10.0])
def test_leading_eigenvectors_miss_little(rng, size):
    S, errors = np.diag([0.0, 0.5, 2.0]), size * rng.standard_normal((200, 3, 3))  # gamma / 2 = 0.5
    errors += errors.mT
    last = np.linalg.eigh(S + errors).eigenvectors[..., 0]
    assert (np.sum(last @ S * last, axis=1) <= 4 * np.sum(errors**2, axis=(1, 2))).all()


def test_two_pairs_per_training_task_suffice(rng):
    """With n = 2 and m = 1 at d = 3, the risk falls towards that of the best linear predictor."""
    law = NoisyLaw(rng, cube_tasks(rng, 256, 3, 2, 0.5), 0.5, condensed_normals)
    best = best_linear_risk(law.moment, condensed_normals(rng, 4096, 1, 3), law.sigma).mean()
    risks = {}
    for tasks in (1000, 100_000):
        errors = law.errors(law.trained(tasks, 2), law.bounds.floor(tasks, 2), 1, 4096)["ridge"]
        risks[tasks] = errors.mean()
        assert risks[tasks] <= law.ridge_bound(tasks, 2, 1, 512)
    assert risks[100_000] - best < (risks[1000] - best) / 2


@pytest.mark.parametrize(
    ("tasks", "training_pairs", "pairs"), [(10, 2, 5), (1000, 64, 16), (10**8, 64, 4096)]
)
def test_the_rate_covers_the_bound_that_it_simplifies(rng, tasks, training_pairs, pairs):
    law = NoisyLaw(rng, cube_tasks(rng, 256, 3, 2, 0.5), 0.5, condensed_normals)
    assert law.ridge_bound(tasks, training_pairs, pairs, 256) <= law.bounds.rate(tasks, training_pairs, pairs)
