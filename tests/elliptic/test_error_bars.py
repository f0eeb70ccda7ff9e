"""Coverage and false alarms, on data from the mesh itself. `benchmarks/error_bars.py` has more kinds and seeds."""

import numpy as np
import pytest

import elliptic
from elliptic.model_check import check_residual

SPACE = elliptic.finite_elements("square", 8)
FAMILY = elliptic.EllipticFamily(SPACE, a_modes=elliptic.cosine_modes(4, 2), V_modes=[20.0])
Z = np.array([0.5, 0.2, -0.1, 0.1, 1.0])
F = np.array([mode(*SPACE.all_nodes.T) for mode in elliptic.sine_modes(6, 2)])
U = elliptic.predict(FAMILY, Z, SPACE.nodal_loads(F))
SENSORS = np.random.default_rng(0).uniform(0.1, 0.9, (20, 2))
DEVIATIONS = {  # of u, and of f
    "white": lambda u: (0.02 * u.std(), 0),
    "proportional": lambda u: (0.02 * u, 0),
    "by sensor": lambda u: (u.std() * np.where(np.arange(u.shape[1]) % 2, 0.5, 0.005), 0),
    "on f and u": lambda u: (0.05 * u.std(), 0.1 * F.std()),
}


def fit(rng, noise, sensors=None, spoil=lambda u: u):
    u = U if sensors is None else U @ SPACE.probe(sensors).T
    on_u, on_f = DEVIATIONS[noise](u)
    f, u = F + on_f * rng.standard_normal(F.shape), u + on_u * rng.standard_normal(u.shape)
    return elliptic.invert(FAMILY, elliptic.AtNodes(f), spoil(u), sensors=sensors, mesh_error=False)


@pytest.mark.parametrize("noise", DEVIATIONS)
def test_error_bars_cover_95_percent_and_right_models_pass(noise):
    """The 200 scores of a kind measure their spread to about 0.05, so bars that are a fifth too narrow fail."""
    rng = np.random.default_rng(1)
    fits = [fit(rng, noise, sensors) for sensors in [None, SENSORS] * 20]
    scores = [(one.z - Z) / one.stderr for one in fits if one.model_check.passed]
    assert len(scores) >= 39
    assert np.mean(np.abs(scores) < 1.96) == pytest.approx(0.95, abs=0.04)
    assert np.sqrt(np.mean(np.square(scores))) == pytest.approx(1, abs=0.15)


def test_noisy_sensors_do_not_spoil_what_the_quiet_ones_say():
    both = fit(np.random.default_rng(2), "by sensor", SENSORS)
    quiet = fit(
        np.random.default_rng(2), "by sensor", SENSORS, lambda u: np.where(np.arange(20) % 2, np.nan, u)
    )
    assert both.noise_depends_on == ("sensor",) and np.all(abs(both.z - quiet.z) < 0.2 * quiet.stderr)
    assert both.stderr == pytest.approx(quiet.stderr, rel=0.05)


def test_an_exact_u_with_a_noisy_f_is_fitted_in_its_smooth_patterns():
    space, rng = elliptic.finite_elements("square", 20), np.random.default_rng(3)
    family = elliptic.EllipticFamily(space, a=0.0, a_modes=[1.0])
    f = np.tile(1 + space.all_nodes[:, 0], (30, 1))
    u = elliptic.predict(family, [2], space.nodal_loads(f))
    found = elliptic.invert(
        family, elliptic.AtNodes(f + 0.3 * rng.standard_normal(f.shape)), u, mesh_error=False
    )
    assert abs(found.z - 2) < 3 * found.stderr < 0.02 and found.f_sigma == pytest.approx(0.3, rel=0.15)


def test_the_checks_p_value_is_valid_and_not_idle():
    rng, weights = np.random.default_rng(4), np.ones((3, len(SENSORS)))
    residuals = rng.standard_normal((1000, *weights.shape))
    p_values = np.array([check_residual(r, weights, SENSORS, 60, stated=True).p_value for r in residuals])
    assert 0.05 < np.mean(p_values < 0.1) < 0.12
