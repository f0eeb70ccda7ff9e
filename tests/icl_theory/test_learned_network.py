"""The learned solvers as weights for the generic forward pass."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from icl_theory.experiments.descent import Scaling, TiedNetwork, Weights
from icl_theory.learning import as_transformer, learn
from iclpde import InputError


def family(rng, tasks, pairs, d=5):
    """Unsymmetric matrices of three parameters, with a hidden source."""
    modes = np.random.default_rng(0).normal(size=(3, d, d)) / d
    A, f = (
        np.eye(d) + np.tensordot(0.2 * rng.normal(size=(tasks, 3)), modes, 1),
        rng.normal(size=(tasks, pairs, d)),
    )
    return 40 * f, np.linalg.solve(A, (f + 1).mT).mT


@pytest.mark.parametrize(("noise", "sensors", "tolerance"), [(0.01, 3, 1e-10), (0, 3, 1e-5), (0, 5, 1e-5)])
def test_the_forward_pass_gives_the_fast_paths_answer(noise, sensors, tolerance):
    rng = np.random.default_rng(1)
    f, u = family(rng, 61, 12)
    u = u[..., :sensors] + noise * rng.normal(size=(61, 12, sensors))
    solver = learn(f[1:], u[1:])
    network = as_transformer(solver)
    assert bool(solver.span) == (sensors == 5)
    for m in (2, 9):
        fast, (mean, variance) = (call(f[0, :m], u[0, :m], f[0, -2:]) for call in (solver.predict, network))
        assert_allclose([mean, variance**0.5], [fast.u, fast.stderr], rtol=0, atol=tolerance)


def test_a_solver_too_large_for_dense_weights_is_refused():
    with pytest.raises(InputError, match="dense weights"):
        as_transformer(learn(*family(np.random.default_rng(2), 12, 8, d=40)))


@pytest.mark.parametrize("heads", ["linear", "softmax"])
def test_descent_trains_what_the_forward_pass_computes(heads):
    rng = np.random.default_rng(3)
    f, u = family(rng, 10, 12)
    weights = Weights(rng.normal(size=(5, 5)), rng.normal(size=(5, 5, 4)), np.array(-1.0))
    tied = TiedNetwork(Scaling.of(f, u), weights, heads)
    for m in (1, 9):
        with jax.enable_x64(True):
            quick = tied.predict(f[:1, :m], u[:1, :m], f[:1, -2:])[0]
        assert_allclose(tied.network(f[0, :m], u[0, :m], f[0, -2:])[0], quick, atol=1e-9)


def test_the_law_stays_well_conditioned_when_its_modes_explain_an_entry_exactly():
    f, u = family(np.random.default_rng(1), 61, 12)
    answer = replace(learn(f[1:], u[1:]), span=None).predict(f[0, :3], u[0, :3], f[0, 3:])
    assert np.linalg.norm(answer.u - u[0, 3:]) < 0.01 * np.linalg.norm(u[0, 3:])
