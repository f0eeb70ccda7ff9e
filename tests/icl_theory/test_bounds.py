"""The calculator, against hand-worked numbers and against the exact error of the real networks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import icl_theory as icl
from icl_theory.bounds import COERCIVE, CONTRACTS, DEFINITE


def test_each_term_of_a_scalar_example():
    # G = (3, 4), ridge = 11: H = 36. Z - G = (0, 0.6): chi = 0.1. B = 1/72: rho = 0.5, so rho_tau = 0.65.
    geometry = icl.Geometry(0.5, np.array([[9.0]]), 0.01, np.array([[4.0]]), omega=0.02, room=0.5)
    theorem = icl.MainTheorem(
        [[3.0], [4.0]],
        [0.2],
        0.25,
        1 / 72,
        geometry,
        ridge=11,
        instruments=np.array([[3.0], [4.6]]),
        model_error=[0.0, 0.09],
    )
    statistical = np.sqrt((0.25 * 25 + 121 * 0.04) / 36)
    others = 0.09 / 0.9 + 0.65**3 / 0.9 * np.sqrt(0.6**2 + 0.89**2 + 0.5) + np.sqrt(0.25 + 0.11) / 9
    T = statistical + others
    assert theorem.bound(3).totals == pytest.approx(
        {
            "1": 0.01 + (3 / 6) / 0.5 * T,
            "2a": 0.01 + (2 / 6) * T * (1 + 3**0.5 * 0.02 * T / 0.5),
            "2b": 0.01 + (2 / 6) * (statistical + others + 3**0.5 * T**2 * (0.02 / 0.5 + 1 / (4 * 3))),
        }
    )
    assert theorem.bound(3).total == pytest.approx(min(theorem.bound(3).totals.values()))


@given(
    st.integers(0, 2**32),
    st.integers(1, 4),
    st.integers(0, 40),
    st.sampled_from([0, 0.1, 10]),
    st.sampled_from([None, 10, 100]),
    st.sampled_from([0, 0.1]),
)
def test_bound_covers_the_exact_error_of_a_linear_problem(seed, unknowns, depth, ridge, temperature, model):
    """The prediction is J z, and the network is linear in b, so its mean squared error is a finite sum."""
    rng, pairs, R = np.random.default_rng(seed), 6, 3
    G, z = rng.normal(size=(pairs * R, unknowns)), rng.normal(size=unknowns)
    J, root, e = (
        rng.normal(size=(5, unknowns)),
        0.3 * rng.normal(size=(R, R)),
        model * rng.normal(size=len(G)),
    )
    axes, B = np.eye(unknowns), icl.jacobi(icl.normal_matrix(G, ridge))
    routing = icl.mirrored_softmax(axes, len(G), temperature) if temperature else icl.linear_heads(axes)
    b = np.vstack([G @ z + e, np.kron(np.eye(pairs), root)])  # the mean, then each direction of the noise
    outputs = icl.RichardsonTransformer(routing, B, ridge)(np.tile(G, (len(b), 1, 1)), b, depth)
    outputs[0] -= z
    exact = np.linalg.norm(outputs @ J.T)

    geometry = icl.Geometry(1.0, J.T @ J, sensitivity_moment=J.T @ J, omega=0.0, room=np.inf)
    bound = icl.MainTheorem(
        G, z, root.T @ root, B, geometry, ridge=ridge, instruments=routing.instruments(G), model_error=e
    ).bound(depth)
    assert bound.holds
    assert abs(exact - bound.leading) <= bound.total - bound.leading + 1e-12


@pytest.mark.parametrize(
    ("G", "step", "alpha", "failed"),
    [
        (np.eye(2), 1.0, -0.1, [COERCIVE]),
        (np.ones((2, 2)), 0.1, 1.0, [DEFINITE, CONTRACTS]),
        (np.eye(2), 2.0, 1.0, [CONTRACTS]),
        (np.eye(2), [[1.0, 50.0], [0.0, 1.0]], 1.0, [CONTRACTS]),
    ],
)
def test_a_failed_hypothesis_is_named_and_gives_no_bound(G, step, alpha, failed):
    bound = icl.MainTheorem(G, [1.0, 1.0], 0.01, step, icl.Geometry(alpha, np.eye(2))).bound(10)
    assert [name for name, holds in bound.hypotheses.items() if not holds] == failed
    assert bound.total == np.inf


def test_exact_data_and_deep_layers_leave_no_error():
    assert (
        icl.MainTheorem(np.eye(2), [1.0, 2.0], 0.0, 0.5, icl.Geometry(1.0, np.eye(2))).bound(2000).total == 0
    )


@pytest.mark.parametrize(
    ("z", "noise", "message"),
    [
        ([1.0], 1.0, "one task"),
        ([1, 1], np.ones((1, 2)), "one task"),
        ([1, 1], np.eye(3), "one task"),
        ([1, 1], np.diag([1, -0.5]), "-0.5"),
    ],
)
def test_a_wrong_shape_or_an_indefinite_noise_is_refused(z, noise, message):
    with pytest.raises(ValueError, match=message):
        icl.MainTheorem(np.eye(2), z, noise, 0.5, icl.Geometry(1.0, np.eye(2)))
