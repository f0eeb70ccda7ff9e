"""Gaussian laws of the fields: errors beside the oracle's, coverage, and time on a mesh of 10,000 nodes.

Run with -s to see the errors.
"""

import numpy as np
import pytest

import iclpde
from elliptic import AtNodes, finite_elements
from elliptic.experiments.learned_law import OnSines
from elliptic.laplace import FieldModel, Task, invert
from elliptic.laplace.state import State

SEED = 2027
CELLS = 99


@pytest.mark.parametrize("spread", [1.0, 8.0])
def test_against_the_oracle(spread):
    rng, setting = np.random.default_rng(SEED), OnSines(spread)
    prior, found = setting.train(rng, tasks=400, pairs=8), []
    for pairs in (1, 4, 8, 32):
        found.append(setting.compare(rng, prior, tasks=150, pairs=pairs))
        print(f"\nFields times {spread:g}, m = {pairs}: {found[-1]}", flush=True)
    for errors in found:
        assert errors.learned["L2"] <= 1.1 * errors.oracle["L2"]
        assert errors.learned["H1"] <= 1.25 * errors.oracle["H1"]
        assert 0.92 <= errors.coverage <= 0.98


def random_fields(rng, nodes, count, length, rough=False):
    """Sums of random cosines, of deviation 1, with a Gaussian covariance or else with Matérn's of smoothness 1."""
    waves = rng.normal(0, 1 / length, (300, 2))
    if rough:
        waves *= np.sqrt(8 / rng.chisquare(2, (300, 1)))
    return (
        rng.standard_normal((count, 300))
        @ np.cos(waves @ nodes.T + rng.uniform(0, 2 * np.pi, (300, 1)))
        / 150**0.5
    )


def darcy(rng, model, pairs, rough):
    """log a and the sources at all nodes, and the solutions."""
    nodes = model.grid.nodes
    [log_a], f = 0.5 * random_fields(rng, nodes, 1, 0.3, rough), random_fields(rng, nodes, pairs, 0.2)
    return log_a, f, State(model, np.r_[0.0, log_a]).solutions(model.space.nodal_loads(f))[0]


@pytest.mark.parametrize("rough", [False, True])
def test_a_field_without_modes(rough, measure):
    rng, model, answers = np.random.default_rng(SEED), FieldModel(finite_elements("square", CELLS)), []
    (log_a, f, u), sensors = darcy(rng, model, 8, rough), rng.uniform(0.02, 0.98, (100, 2))
    u = u @ model.space.probe(sensors).T
    task = Task.of(
        model.space, AtNodes(f), u + 0.01 * np.sqrt(np.mean(u**2)) * rng.standard_normal(u.shape), sensors
    )
    measure(
        f"invert, a {'rough' if rough else 'smooth'} field",
        lambda: answers.append(invert(model, task)),
        once=True,
    )
    (a, stderr), exact = answers[0].cell_means("a"), model.values("a", np.r_[0.0, log_a]).mean(1)
    error, law = np.log(a / exact), answers[0].fit.laws["a"]
    covered = np.mean(abs(error) < 1.96 * stderr / a)
    print(f"\nError of log a {error.std():.2g} of {log_a.std():.2g}, coverage {covered:.3f}, {law}")
    assert covered >= 0.9


@pytest.mark.parametrize("tasks", [50, 200])
def test_learning_on_a_mesh(tasks, measure):
    rng, model, priors = np.random.default_rng(SEED), FieldModel(finite_elements("square", CELLS)), []
    _, f, u = map(np.array, zip(*(darcy(rng, model, 4, rough=False) for _ in range(tasks)), strict=True))
    u = model.space.with_boundary(u + 0.01 * np.sqrt(np.mean(u**2)) * rng.standard_normal(u.shape))
    problem = {"mesh": model.space.mesh, "a": {"field": True}, "data": {"f": f, "u": u}}
    name = f"learn, 10,000 nodes, {tasks} tasks"
    measure(name, lambda: priors.append(iclpde.learn(problem, jobs=None)), once=True)
    print(f"\n{name}: held-out errors {priors[0].held_out}")
    assert priors[0].held_out[-1][1] < 0.015
