"""Gaussian laws of log a, log V and the source, against finite differences, dense formulas and planted truths."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.special import k1
from scipy.stats import multivariate_normal

from elliptic import AtNodes, Boundary, Loads, finite_elements, sine_modes
from elliptic.experiments.learned_law import OnSines
from elliptic.laplace import LOG_FIELD, SOURCE_FIELD, FieldModel, Task, Unknown, invert, recover
from elliptic.laplace.empirical import EmpiricalBayes
from elliptic.laplace.grid import Grid, Matern
from elliptic.laplace.posterior import Law, Noise, Quadratic, Spectrum
from elliptic.laplace.state import Misfit, State
from elliptic.nodal import load_vectors
from iclpde_errors import InputError

SIDES = [
    Boundary(lambda x, y: x < 1e-9, value=lambda x, y: 3 + y),
    Boundary(lambda x, y: y > 1 - 1e-9, flux=1.0, transfer=2.0),
]


def simulated(model, theta, sources, rng, sensors=None, level=0.01, on=None):
    """A task on the space `on`, with noise of this share of the deviation of u."""
    space, loads = model.space, load_vectors(model.space, sources)
    u = State(model, theta).solutions(loads)[0]
    if on or sensors is not None:
        u = space.evaluate(space.probe(on.nodes if sensors is None else sensors, fixed=True), u, loads)
    return Task.of(on or space, sources, u + level * u.std() * rng.standard_normal(u.shape), sensors)


@pytest.mark.parametrize("element, sensors, adjoints", [("P1", 0, 0), ("P2", 7, 500), ("Q1", 7, 0)])
def test_derivatives_agree_with_finite_differences(element, sensors, adjoints, monkeypatch):
    monkeypatch.setattr("elliptic.laplace.state.MOST_ADJOINTS", adjoints)
    rng, space = np.random.default_rng(0), finite_elements("square", 3, element, boundary=SIDES)
    model = FieldModel(space, a=LOG_FIELD, V=Unknown(5.0, [lambda x, y: x], field=True), source=SOURCE_FIELD)
    sources = Loads(sine_modes(2, 2), points=[[0.4, 0.3]], rates=[[1.0], [0.0]], boundary={0: [1.0, -2.0]})
    points = rng.uniform(size=(sensors, 2)) if sensors else None
    observed = rng.standard_normal((2, sensors or space.size))
    observed[0, 1] = np.nan
    task = Task.of(space, sources, observed, points, rng.uniform(1, 2, observed.shape))
    theta, rows = 0.3 * rng.standard_normal(model.size), rng.standard_normal((4, model.size))

    def residual(theta):
        return Misfit(model, theta, task).residual.ravel()

    J = np.array([residual(theta + 1e-5 * row) - residual(theta - 1e-5 * row) for row in rows]) / 2e-5
    misfit = Misfit(model, theta, task)
    np.testing.assert_allclose(rows @ misfit.gradient(), J @ residual(theta), rtol=1e-6)
    np.testing.assert_allclose(misfit.gram(rows), J @ J.T, rtol=1e-6)
    np.testing.assert_allclose(misfit.gram_product(rows) @ rows.T, J @ J.T, rtol=1e-6)


def test_the_law_has_materns_covariance_away_from_the_boundary():
    grid = Grid(finite_elements("square", 60))
    law, centre = Matern(grid, 0.7, 0.25), np.linalg.norm(grid.nodes - 0.5, axis=1)
    covariance = law.colour(law.colour_transposed(np.eye(1, grid.size, centre.argmin())))[0]
    near, r = (centre > 0) & (centre < 0.25), np.sqrt(8) / 0.25 * centre
    assert covariance[centre.argmin()] == pytest.approx(0.7**2, rel=0.04)
    np.testing.assert_allclose(covariance[near], 0.7**2 * r[near] * k1(r[near]), rtol=0.04)


def test_the_cost_is_the_log_probability_of_linear_data():
    rng = np.random.default_rng(0)
    J, root, z, mean = rng.standard_normal((9, 4)), rng.standard_normal((4, 4)), *rng.standard_normal((2, 4))
    y, law, noise = J @ mean + rng.standard_normal(9), Law(mean, root @ root.T), Noise(1.0, 1.0)
    r = J @ z - y
    sigma, cost = Spectrum(J.T @ J, law).best_noise(Quadratic(z, r @ r, J.T @ r, J.T @ J, 9), noise)

    def exact(sigma):
        log_density = multivariate_normal(J @ mean, J @ law.covariance @ J.T + sigma**2 * np.eye(9)).logpdf(y)
        return -2 * log_density - 9 * np.log(2 * np.pi) + noise.penalty(sigma)

    assert cost == pytest.approx(exact(sigma))
    assert cost < min(exact(1.05 * sigma), exact(sigma / 1.05))


def test_the_oracle_is_the_posterior_mode():
    """Against SciPy's optimiser, on the published task's own matrices."""
    rng, setting = np.random.default_rng(0), OnSines(spread=8.0)
    [task], _ = setting.draw(rng, 1, 2)

    class Planted:
        def standard_normal(self, shape):
            return self.z.reshape(shape)

    def operator(z):
        Planted.z = z
        return setting.task.operators(Planted(), 1)[0]

    def residual(z):
        return np.r_[(task.loads @ operator(z) - task.data.values).ravel() / setting.task.sigma(0.01), z]

    expected = task.loads @ operator(least_squares(residual, np.zeros(64), ftol=1e-5).x)
    assert np.linalg.norm(setting.oracle(task, task.loads) - expected) < 0.5 * setting.task.sigma(0.01)


def test_em_finds_a_planted_law_that_no_single_task_shows():
    """Each task sees 4 of the 8 directions. Two directions vary, and the rest are fixed at a mean."""
    rng = np.random.default_rng(0)
    mean, modes, misfits = rng.standard_normal(8), rng.standard_normal((2, 8)) / 2, []
    for _ in range(300):
        J = rng.standard_normal((12, 4)) @ rng.standard_normal((4, 8))
        y = J @ (mean + rng.standard_normal(2) @ modes) + 0.1 * rng.standard_normal(12)
        misfits.append(Quadratic(np.zeros(8), y @ y, -J.T @ y, J.T @ J, 12))
    bayes = EmpiricalBayes(np.ones((1, 8)), np.array([10.0]), np.full(300, 0.3))
    bayes.fit(misfits)
    fixed = np.linalg.svd(modes)[2][2:]
    assert bayes.noise.sigma == pytest.approx(0.1, rel=0.05)
    assert np.linalg.norm(bayes.law.covariance - modes.T @ modes) < 0.2 * np.linalg.norm(modes.T @ modes)
    assert abs(fixed @ (bayes.law.mean - mean)).max() < 0.01
    assert np.trace(fixed @ bayes.law.covariance @ fixed.T) < 1e-3


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e7])
def test_exact_data_give_the_logarithms_in_any_units(unit):
    space = finite_elements("square", 6, boundary=SIDES[:1])
    model = FieldModel(
        space, a=Unknown(1.0, [1.0, lambda x, y: x], log=True), V=Unknown(1.0, [1.0], log=True)
    )
    theta = np.array([np.log(unit), 3.0, np.log(300 * unit)])
    sources = sine_modes(3, 2, amplitude=100 * unit)
    answer = invert(model, simulated(model, theta, sources, np.random.default_rng(0), level=0.0))
    np.testing.assert_allclose(answer.coefficients()[0], theta, atol=1e-6)
    assert answer.model_check.passed and answer.mesh_error.kind == "absent"


def test_intervals_of_logarithms_cover_with_few_sensors():
    rng, space = np.random.default_rng(0), finite_elements("interval", 12)
    model, theta = FieldModel(space, a=Unknown(1.0, [1.0, lambda x: x], log=True)), np.array([0.5, -1.5])
    sensors, sources, covered = np.array([[0.2], [0.55], [0.8]]), sine_modes(2, 1), []
    for _ in range(100):
        fit = recover(model, simulated(model, theta, sources, rng, sensors))
        covered += list(abs(fit.theta - theta) < 1.96 * np.linalg.norm(fit.root, axis=0))
    assert 0.9 <= np.mean(covered) <= 0.99


def test_the_meshs_error_is_corrected_and_a_missing_mode_is_caught():
    rng, coarse = np.random.default_rng(0), finite_elements("square", 8)
    a, theta = Unknown(1.0, [1.0, lambda x, y: x * y], log=True), np.array([0.2, 1.0])
    fine = FieldModel(finite_elements("square", 16, "P2"), a=a)
    task = simulated(fine, theta, sine_modes(3, 2), rng, level=0.001, on=coarse)
    plain, answer = recover(FieldModel(coarse, a=a), task), invert(FieldModel(coarse, a=a), task)
    z, covariance, _ = answer.coefficients()
    assert answer.mesh_error.kind == "corrected" and answer.model_check.passed
    assert np.linalg.norm(z - theta) < np.linalg.norm(plain.theta - theta) / 5
    assert (abs(z - theta) < 1.96 * np.sqrt(np.diag(covariance))).all()
    wrong = invert(FieldModel(coarse, a=replace(a, modes=[1.0])), task)
    assert not wrong.model_check.passed and np.isnan(wrong.cell_means("a")[1]).all()


def test_boundary_values_alone_do_not_fix_the_size_of_a():
    space = finite_elements("square", 5, boundary=SIDES[:1])
    model, theta = (
        FieldModel(space, a=Unknown(1.0, [1.0, lambda x, y: x - 0.5], log=True)),
        np.array([4.0, 1.0]),
    )
    z, _, [free] = invert(
        model, simulated(model, theta, [0.0], np.random.default_rng(0), level=1e-3)
    ).coefficients()
    assert z[1] == pytest.approx(1.0, abs=0.05) and abs(free[1]) < 1e-3 * abs(free[0])


@pytest.mark.parametrize("sensors, level", [(40, 0.01), (0, 0.01), (0, 0.0)])
def test_a_field_is_recovered_with_a_map_that_covers(sensors, level):
    rng, model = np.random.default_rng(1), FieldModel(finite_elements("square", 14))
    truth = np.r_[-7.0, Matern(model.grid, 0.6, 0.5).colour(rng.standard_normal((1, model.grid.size)))[0]]
    sources = AtNodes(rng.standard_normal((6, 9)) @ [mode(*model.grid.nodes.T) for mode in sine_modes(9, 2)])
    points = rng.uniform(size=(sensors, 2)) if sensors else None
    answer = invert(model, simulated(model, truth, sources, rng, points, level))
    (a, stderr), exact = answer.cell_means("a"), model.values("a", truth).mean(1)
    assert answer.model_check.passed
    assert np.std(np.log(a / exact)) < (0.4 if level else 0.05) * np.std(np.log(exact))
    assert np.mean(abs(np.log(a / exact)) < 1.96 * stderr / a) > 0.9
    assert np.median(stderr / a) < 0.4 * np.std(np.log(exact))
    assert 0.3 < answer.fit.laws["a"].scale < 1.2 and 0.25 < answer.fit.laws["a"].length < 1.2


def test_only_positive_parts_have_logarithms():
    with pytest.raises(InputError, match="positive known part"):
        FieldModel(finite_elements("interval", 4), V=Unknown(0.0, [1.0], log=True))
