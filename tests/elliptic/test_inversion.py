import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import least_squares
from threadpoolctl import threadpool_info, threadpool_limits

import elliptic
from elliptic.instruments import direct_solve

PROBLEM = elliptic.reference_problem("joint", cells=8)
FAMILY = PROBLEM.family
SENSORS = np.random.default_rng(0).uniform(0.1, 0.9, (10, 2))


def test_the_fit_is_that_of_scipy_least_squares():
    pairs = PROBLEM.prompt(np.random.default_rng(0), PROBLEM.tasks.high, 4, sigma=PROBLEM.sigma("u", 0.05))
    fit = elliptic.invert(FAMILY, pairs.loads, pairs.solutions)
    peer = least_squares(
        lambda z: (elliptic.predict(FAMILY, z, pairs.loads) - pairs.solutions).ravel(), 0 * fit.z
    )
    assert np.max(abs(fit.z - peer.x) / fit.stderr) < 0.15
    assert fit.sigma == pytest.approx(PROBLEM.sigma("u", 0.05), rel=0.2)
    assert (fit.noise, fit.converged, fit.projected) == ("white", True, False)


@given(st.integers(0, 2**32 - 1), st.floats(-9, 9), st.floats(0, 3), st.booleans())
def test_no_known_part_in_any_units_and_contrast(seed, exponent, decades, at_sensors):
    rng, space = np.random.default_rng(seed), FAMILY.space
    family = elliptic.EllipticFamily(space, a=0.0, a_modes=elliptic.block_modes([2, 2]), V_modes=[1.0])
    z, loads = 10 ** (exponent + rng.uniform(0, decades, 5)), PROBLEM.loads.draw(rng, 6)
    u, sensors = elliptic.predict(family, z, loads), SENSORS if at_sensors else None
    fit = elliptic.invert(family, loads, u @ space.probe(SENSORS).T if at_sensors else u, sensors=sensors)
    np.testing.assert_allclose(fit.z, z, rtol=1e-6)
    assert fit.converged and not fit.projected


def test_a_missing_mode_shows_as_correlated_noise():
    pairs = PROBLEM.prompt(np.random.default_rng(0), PROBLEM.tasks.high, 4, sigma=PROBLEM.sigma("u", 0.001))
    too_small = elliptic.EllipticFamily(FAMILY.space, a_modes=[1.0], V=20.0)
    assert elliptic.invert(too_small, pairs.loads, pairs.solutions).noise == "correlated"


def test_too_few_sensors_leave_no_error_bars():
    pairs = PROBLEM.prompt(np.random.default_rng(0), PROBLEM.tasks.high, 1)
    observed = pairs.solutions @ FAMILY.space.probe(SENSORS[:4]).T
    fit = elliptic.invert(FAMILY, pairs.loads, observed, sensors=SENSORS[:4])
    assert fit.rank == 4 and np.isinf(fit.stderr).all() and abs(fit.residual).max() < 1e-9


def test_data_that_need_a_negative_a_are_projected():
    pairs = PROBLEM.prompt(np.random.default_rng(0), np.zeros(FAMILY.size), 4)
    family = elliptic.EllipticFamily(FAMILY.space, a_modes=[1.0], V=2000.0)  # V alone is too stiff for this u
    fit = elliptic.invert(family, pairs.loads, pairs.solutions)
    assert fit.projected and family.a(fit.z).min() > 0


def test_the_ten_aristoff_bangerth_forward_vectors(reference_data):
    folder, space = reference_data / "aristoff_bangerth", elliptic.finite_elements("square", 32, "Q1")
    family = elliptic.EllipticFamily(space, a=0.0, a_modes=elliptic.block_modes([8, 8]))
    probe = space.probe([((i + 1) / 14, (j + 1) / 14) for i in range(13) for j in range(13)])
    for k in range(10):
        u = elliptic.predict(family, np.loadtxt(folder / f"input.{k}.txt").ravel(), space.load(10.0))
        np.testing.assert_allclose(
            probe @ u, np.loadtxt(folder / f"output.{k}.z.txt").ravel(), rtol=0, atol=1e-9
        )


def test_complex_data_are_refused_and_not_cut_to_their_real_part():
    pairs = PROBLEM.prompt(np.random.default_rng(0), PROBLEM.tasks.high, 2)
    with pytest.raises(ValueError, match="complex128, but real numbers"):
        elliptic.invert(FAMILY, pairs.loads, pairs.solutions + 1j)


def test_blas_has_one_thread_during_a_fit_and_its_own_number_after():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def solve(*system):
        assert threads() <= {1}
        return direct_solve(*system)

    pairs = PROBLEM.prompt(np.random.default_rng(0), PROBLEM.tasks.high, 2)
    with threadpool_limits(2):
        before = threads()
        elliptic.invert(FAMILY, pairs.loads, pairs.solutions, solve=solve)
        assert threads() == before


def test_threads_and_unstacked_modes_change_nothing(monkeypatch):
    def fit():
        rng, space = np.random.default_rng(3), elliptic.finite_elements("cube", 9)
        family = elliptic.EllipticFamily(
            space, a_modes=elliptic.cosine_modes(5, 3, amplitude=0.1), V_modes=[1.0]
        )
        loads = space.nodal_loads(rng.standard_normal((40, len(space.all_nodes))))
        u = elliptic.predict(family, np.full(6, 0.5), loads)
        return elliptic.invert(
            family, loads, u + 0.01 * u.std() * rng.standard_normal(u.shape), mesh_error=False
        )

    plain = fit()
    for name in ("threads.WORTH_A_THREAD", "stacks.STACKED_ROWS", "dissection.LARGE"):
        monkeypatch.setattr(f"elliptic.{name}", 0)
    with threadpool_limits(3):
        threaded = fit()
    assert np.allclose(threaded.z, plain.z, 1e-9, 0) and np.allclose(threaded.stderr, plain.stderr, 1e-7, 0)
    assert np.abs(plain.z - 0.5).max() < 4 * plain.stderr.max()


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("sensors", [None, np.random.default_rng(1).uniform(0.1, 0.9, (40, 2))])
def test_gross_outliers_are_left_out(noise, sensors):
    rng = np.random.default_rng(4)
    z = PROBLEM.tasks.draw(rng)
    pairs = PROBLEM.prompt(rng, z, 8)
    u = pairs.solutions if sensors is None else pairs.solutions @ FAMILY.space.probe(sensors).T
    u = u + noise * u.std() * rng.standard_normal(u.shape)
    clean = elliptic.invert(FAMILY, pairs.loads, u, sensors=sensors)
    u[0, 3], u[0, 20], u[5, 24], u[7, 11] = -999, -999, 3 * abs(u).max(), -999
    fit = elliptic.invert(FAMILY, pairs.loads, u, sensors=sensors)
    assert not clean.left_out.any()
    assert np.argwhere(fit.left_out).tolist() == [[0, 3], [0, 20], [5, 24], [7, 11]]
    assert (np.abs(fit.z - clean.z) <= 0.5 * clean.stderr + 1e-9).all()
    assert np.allclose(fit.stderr, clean.stderr, rtol=0.1, atol=1e-9)


def test_a_sharp_peak_that_the_model_explains_is_kept():
    family = elliptic.EllipticFamily(elliptic.finite_elements("square", 16), a_modes=[1.0], V=900.0)
    loads = np.eye(family.rows)[[50, 112]]
    u = elliptic.predict(family, [0.5], loads)
    assert u.max() > 30 * np.quantile(abs(u), 0.9)
    fit = elliptic.invert(
        family, loads, u + 1e-3 * u.std() * np.random.default_rng(0).standard_normal(u.shape)
    )
    assert not fit.left_out.any() and fit.z == pytest.approx(0.5, abs=2e-3)


def test_peaks_that_carry_the_largest_noise_are_kept():
    space = elliptic.finite_elements("square", 16)
    family = elliptic.EllipticFamily(space, a=0.0, a_modes=[1.0, lambda x, y: x], V=3000.0)
    loads, rng = np.eye(space.size)[[50, 112, 170]], np.random.default_rng(4)
    u = elliptic.predict(family, [1, 0.5], loads)
    for _ in range(5):
        fit = elliptic.invert(family, loads, u * (1 + 0.01 * rng.standard_normal(u.shape)))
        assert not fit.left_out.any() and np.abs(fit.z - [1, 0.5]).max() < 0.5


def test_an_inclusion_that_the_modes_lack_is_no_outlier():
    space = elliptic.finite_elements("square", 20)
    truth = elliptic.EllipticFamily(
        space, a=lambda x, y: np.where(np.hypot(x - 0.5, y - 0.5) < 0.11, 1e-3, 1)
    )
    loads = np.array([space.load(1.0), space.load(lambda x, y: x)])
    u = elliptic.predict(truth, [], loads)
    fit = elliptic.invert(elliptic.EllipticFamily(space, a=0.0, a_modes=[1.0]), loads, u)
    assert not fit.left_out.any() and np.linalg.norm(fit.residual) > 0.5 * np.linalg.norm(u)


def test_a_family_keeps_its_own_matrices():
    mode = sparse.csr_array(np.eye(2))
    family = elliptic.Family(np.eye(2), [mode])
    mode *= 10
    family.modes[0].data[:] = 7
    assert np.allclose(elliptic.predict(family, [1], [1.0, 1.0]), 0.5)
