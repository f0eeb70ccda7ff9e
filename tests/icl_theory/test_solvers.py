"""Identities and inequalities of the iterations and constructions, over shapes, spectra and scales."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import icl_theory as icl


@st.composite
def systems(draw, digits=2.0):
    """(G, b, ridge, rng), where G has a condition number of up to 10^digits."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    unknowns, scale = draw(st.integers(1, 6)), 10.0 ** draw(st.integers(-6, 6))
    rows = unknowns + draw(st.integers(0, 12))
    left, _, right = np.linalg.svd(rng.normal(size=(rows, unknowns)), full_matrices=False)
    G = scale * left * np.logspace(0, -draw(st.floats(0, digits)), unknowns) @ right
    return G, scale * rng.normal(size=rows), scale**2 * draw(st.sampled_from([0, 1e-3, 1])), rng


def oracle(G, b, ridge):
    return np.linalg.lstsq(*icl.with_ridge_rows(G, b, ridge), rcond=0)[0]


def assert_close(actual, expected, tolerance=1e-9):
    assert np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected)


def relative_errors(iterates, G, b, ridge):
    H, target = icl.normal_matrix(G, ridge), oracle(G, b, ridge)
    return icl.norm_in(H, iterates - target) / icl.norm_in(H, target)


@given(systems(), st.floats(0.01, 1.99))
def test_richardson_contracts_for_any_positive_preconditioner(system, gain):
    G, b, ridge, rng = system
    H, root = icl.normal_matrix(G, ridge), rng.normal(size=(G.shape[1], G.shape[1] + 2))
    B = gain * root @ root.T / np.linalg.eigvalsh(root.T @ H @ root)[-1]
    iterates = icl.richardson(G, b, 20, preconditioner=B, ridge=ridge, every_layer=True)
    assert (
        relative_errors(iterates, G, b, ridge) <= icl.contraction_factor(H, B) ** np.arange(21) + 1e-9
    ).all()


@given(systems())
def test_accelerated_iterations_meet_their_bounds(system):
    G, b, ridge, _ = system
    root, L = np.sqrt(np.linalg.cond(icl.normal_matrix(G, ridge))), np.arange(61)
    q = (root - 1) / (root + 1)
    for method, bound in [(icl.heavy_ball, (1 + L * (1 + q)) * q**L), (icl.chebyshev, 2 * q**L)]:
        iterates = method(G, b, 60, ridge=ridge, every_layer=True)
        assert (relative_errors(iterates, G, b, ridge) <= bound + 1e-9).all()


@given(systems())
def test_jacobi_damped_by_one_over_k_is_safe(system):
    H = icl.normal_matrix(system[0], system[2])
    safe = icl.contraction_factor(H, icl.jacobi(H, 1 / len(H)))
    assert icl.contraction_factor(H, icl.jacobi(H)) - 1e-12 <= safe < 1


@given(systems(), st.integers(0, 8))
def test_linear_heads_that_sum_to_the_identity_are_richardson(system, depth):
    G, b, ridge, rng = system
    frame = np.linalg.qr(rng.normal(size=(6, G.shape[1])))[0].reshape(3, 2, -1)
    B = icl.jacobi(icl.normal_matrix(G, ridge))
    z = icl.RichardsonTransformer(icl.linear_heads(frame), B, ridge)(G, b, depth)
    assert_close(z, icl.richardson(G, b, depth, preconditioner=B, ridge=ridge))


@given(systems())
def test_momentum_weights_give_heavy_ball(system):
    G, b, ridge, _ = system
    low, high = np.sqrt(np.linalg.eigvalsh(icl.normal_matrix(G, ridge))[[0, -1]])
    routing = icl.linear_heads(np.eye(G.shape[1]))
    model = icl.RichardsonTransformer(
        routing, 4 / (low + high) ** 2, ridge, ((high - low) / (high + low)) ** 2
    )
    assert_close(model(G, b, 9), icl.heavy_ball(G, b, 9, ridge=ridge))


@pytest.mark.parametrize(
    "variant", [icl.signed_softmax, icl.mirrored_softmax, icl.vector_values, icl.projected_values]
)
@given(systems(), st.floats(0.3, 30))
def test_each_softmax_variant_runs_its_stated_recurrence(variant, system, coldness):
    G, b, ridge, rng = system
    routing = variant(rng.normal(size=(3, G.shape[1])), len(G), coldness * abs(G).max())
    Z, step, z = routing.instruments(G), 0.3 / np.trace(icl.normal_matrix(G, ridge)), np.zeros(G.shape[1])
    for _ in range(3):
        z = z + step * (Z.T @ (b - G @ z) - ridge * z)
    output = icl.forward(icl.RichardsonTransformer(routing, step, ridge).weights, routing.tokens(G, b), 3)
    np.testing.assert_allclose(output, z, rtol=1e-8, atol=1e-10)


@given(systems(), st.floats(0.01, 1))
def test_mirrored_moment_is_within_its_bound(system, theta):
    G, r, _, _ = system
    routing = icl.mirrored_softmax(np.eye(G.shape[1]), len(G), abs(G).max() / theta)
    message = icl.forward(icl.RichardsonTransformer(routing, 1.0).weights, routing.tokens(G, r), 1)
    assert np.linalg.norm(message - G.T @ r) <= theta**2 / 2 * np.linalg.norm(G) * np.linalg.norm(r)


@given(systems(), st.floats(0.1, 100))
def test_signed_pair_is_near_the_centred_moment(system, coldness):
    G, r, _, _ = system
    tau = coldness * abs(G).max()
    routing = icl.signed_softmax(np.eye(G.shape[1]), len(G), tau)
    message = icl.forward(icl.RichardsonTransformer(routing, 1.0).weights, routing.tokens(G, r), 1)
    bound = 5 * len(G) * np.ptp(r) * np.ptp(G, axis=0) ** 3 / (96 * tau**2)
    assert (abs(message - (G - G.mean(axis=0)).T @ r) <= bound + 1e-14 * tau * len(G) * abs(r).max()).all()


@given(systems(), st.integers(0, 7), st.floats(1e-3, 1.9))
def test_doubling_head_is_richardson_iterate_two_to_the_depth(system, depth, gain):
    G, b, ridge, _ = system
    step = gain / np.linalg.norm(icl.normal_matrix(G, ridge), 2)
    expected = icl.richardson(G, b, 2**depth, preconditioner=step, ridge=ridge)
    assert_close(icl.doubling_head(G, b, depth, step=step, ridge=ridge), expected)


@given(systems(digits=4))
def test_solve_ridge_matches_lstsq_in_any_units(system):
    G, b, ridge, rng = system
    assert_close(icl.solve_ridge(G, b, ridge).z, oracle(G, b, ridge), 1e-7)
    units = 10.0 ** rng.integers(-100, 100, size=G.shape[1])
    assert_close(icl.solve_ridge(G * units, b).z * units, oracle(G, b, 0), 1e-7)


@given(systems(digits=10))
def test_solve_ridge_does_not_square_the_condition_number(system):
    G, _, _, rng = system
    z = rng.normal(size=G.shape[1])
    assert_close(icl.solve_ridge(G, G @ z).z, z, 1e-14 * np.linalg.cond(G))


@given(systems(digits=1), st.sampled_from(["near", "unrelated", "negated"]))
def test_solve_instrumental_needs_only_an_invertible_matrix(system, kind):
    G, b, _, rng = system
    noise = abs(G).max() * rng.normal(size=G.shape)
    Z = {"near": G + 0.01 * noise, "unrelated": noise, "negated": -G}[kind]
    tolerance = 1e-12 * np.linalg.cond(Z.T @ G) ** 2
    assert_close(icl.solve_instrumental(Z, G, b).z, np.linalg.solve(Z.T @ G, Z.T @ b), tolerance)


def test_a_long_prompt_gives_the_same_solution_at_the_same_depth(monkeypatch):
    rng = np.random.default_rng(0)
    G, b = rng.normal(size=(2, 20_001, 4)) * [1e-9, 1, 5, 1e9], rng.normal(size=(2, 20_001))
    Z = G * rng.uniform(0, 2, size=G.shape)
    shortened = icl.solve_instrumental(Z, G, b, 0.5), icl.solve_ridge(G, b)
    monkeypatch.setattr("icl_theory.doubling.MOST_TOKENS", 10**6)
    for short, long in zip(
        shortened, (icl.solve_instrumental(Z, G, b, 0.5), icl.solve_ridge(G, b)), strict=True
    ):
        np.testing.assert_allclose(short.z, long.z, rtol=1e-9)
        assert short.depth == long.depth


def test_a_large_batch_keeps_its_shape_and_order():
    rng = np.random.default_rng(0)
    G, z = rng.standard_normal((3, 200, 50, 4)), rng.standard_normal((3, 200, 4))
    assert_close(icl.solve_ridge(G, (G @ z[..., None])[..., 0]).z, z, 1e-12)


def test_tasks_of_a_batch_do_not_mix():
    rng = np.random.default_rng(0)
    G, b = rng.normal(size=(2, 3, 20, 4)), rng.normal(size=(2, 3, 20))

    def mirrored(G, b):
        B = icl.jacobi(icl.normal_matrix(G))
        return icl.RichardsonTransformer(icl.mirrored_softmax(np.eye(4), 20, 30.0), B)(G, b, 4)

    for solve in [mirrored, lambda G, b: icl.solve_ridge(G, b, 0.5).z, lambda G, b: icl.chebyshev(G, b, 4)]:
        assert_close(solve(G, b)[1, 2], solve(G[1, 2], b[1, 2]))


EYE, ONES = np.eye(2), np.ones(2)
DEPENDENT = np.outer([0.1, 0.7, 0.3], [1.0, 1 / 3])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: icl.richardson(EYE, ONES, 1, preconditioner=2.001), "diverges"),
        (lambda: icl.doubling_head(EYE, ONES, 1, step=2.001), "diverges"),
        (lambda: icl.RichardsonTransformer(icl.linear_heads(EYE), 2.001)(EYE, ONES, 1), "diverges"),
        (lambda: icl.RichardsonTransformer(icl.linear_heads(EYE), 1, momentum=1.1)(EYE, ONES, 1), "diverges"),
        (lambda: icl.RichardsonTransformer(icl.mirrored_softmax(EYE, 3, 9), 1)(EYE, ONES, 1), "need 3 and 2"),
        (lambda: icl.richardson(EYE, ONES, 1, preconditioner=-1), "positive step"),
        (lambda: icl.richardson(EYE, ONES, 1.5), "whole number"),
        (lambda: icl.mirrored_softmax(EYE, 2, 0), "temperature"),
        (lambda: icl.solve_ridge(DEPENDENT, np.ones(3)), "do not determine"),
        (lambda: icl.solve_ridge(np.ones((1, 2)), np.ones(1)), "do not determine"),
        (lambda: icl.solve_instrumental(DEPENDENT, np.eye(3, 2), np.ones(3)), "do not determine"),
        (lambda: icl.doubling_head(DEPENDENT, np.ones(3), 5, step=0.1), "do not determine"),
        (lambda: icl.solve_ridge(EYE, [1, np.nan]), "NaN"),
        (lambda: icl.solve_ridge(EYE, np.ones(3)), "one entry of b"),
        (lambda: icl.solve_ridge(np.ones((0, 2)), np.ones(0)), "empty prompt"),
        (lambda: icl.solve_ridge(EYE, ONES, -1), "ridge = -1"),
        (lambda: icl.solve_instrumental(np.eye(3), EYE, ONES), "instruments"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
