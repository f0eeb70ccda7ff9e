"""The rate study's shortcuts, each against the long way round."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import eigh

import elliptic
import icl_theory as icl
from elliptic.constants import omega
from iclpde.claims.rates._study import covered
from iclpde.study import Design, Study, error_bound, requirements
from iclpde.study.subjects import Reference
from iclpde.study.trial import Draw, Trial
from iclpde_errors import InputError

SUBJECT = Reference(case="joint", cells=6)
SMALL = elliptic.reference_problem(cells=4)


@pytest.mark.parametrize("cells", [5, 20])  # dense, and Lanczos
def test_omega_is_its_definition(cells):
    family = elliptic.reference_problem("joint", cells=cells).family
    root, X = np.random.default_rng(0).normal(size=(11, 11)), family.base.toarray()
    mixed = np.tensordot(root[3:].T, [A.toarray() for A in family.modes], axes=1)
    exact = np.sqrt(eigh(sum(A @ np.linalg.solve(X, A) for A in mixed), X, eigvals_only=True)[-1])
    assert exact * (1 - 1e-9) <= omega(family, family.base, root @ root.T) <= exact * 1.011


def test_constants_are_the_encoders_own():
    study = SUBJECT.study()
    draw, units = Draw(study, 0), np.outer(study.radius, study.radius)
    z, problem = study.z(draw.task.y), study.problem
    np.testing.assert_allclose(
        draw.Sigma_q, elliptic.query_moment(problem, z, study.gram) * units, atol=1e-15
    )
    step = 1e-6 * np.random.default_rng(0).normal(size=len(z))
    expected = problem.prediction_mse(z + study.radius * step, z, study.gram)
    assert step @ draw.Sigma_J @ step == pytest.approx(expected, rel=1e-4, abs=0)


def test_error_is_that_of_the_forward_pass_against_the_finer_solution():
    study, draws = SUBJECT.study(0), 1000
    draw = Draw(study, 1)
    trial = Trial(draw, Design(4, 25, "softmax", temperature=5))
    network = icl.RichardsonTransformer(trial.routing, trial.B, trial.ridge)
    outputs = network(np.broadcast_to(trial.G, (draws, *trial.G.shape)), trial._noisy_b(draws), 25)
    metric = icl.normal_matrix(trial.G, trial.ridge) / np.outer(study.radius, study.radius)
    fine, squares = study.finer.moment_prompt(study.z(draw.task.y)).solutions, []
    for y in outputs:
        z = elliptic.project(study.problem.family, study.z(y), metric, study.problem.tasks)[0]
        gap = study.problem.moment_prompt(z).solutions @ study.prolongation.T - fine
        squares.append(np.sum(gap.T * (study.finer_gram @ gap.T)) / study.scale**2)
    record, scatter = trial.record(64), np.std(squares)
    tolerance = 3 * np.hypot(scatter / np.sqrt(draws), record["error deviation"])
    assert record["error"] ** 2 == pytest.approx(np.mean(squares), abs=tolerance)
    assert tolerance < 0.2 * record["estimation"] ** 2, "the test could not see a fault"


@pytest.mark.parametrize(
    ("squares", "deviations", "verdict"),
    [
        ([0.5, 0.99], [0.05, 0.0], "holds"),
        ([0.5, 1.01], [0.5, 0.0], "fails"),
        ([0.9, 0.99], [0.1, 0.0], "inconclusive"),
    ],
)
def test_a_bound_covers_an_error_only_up_to_a_ratio_of_one(squares, deviations, verdict):
    records = {"error": np.sqrt(squares), "error deviation": deviations, "bound": [1.0, 1.0]}
    records = {name: np.reshape(values, (1, 2, 1)) for name, values in records.items()}
    assert covered("", records, draws=16).verdict == verdict


def test_bound_covers_prompts_from_the_real_sampler_and_is_close():
    study, rng = SUBJECT.study(), np.random.default_rng(0)
    problem, squares = study.problem, []
    for _ in range(300):
        z = problem.tasks.draw(rng)
        prompt = problem.prompt(rng, z, 16, noisy="f", sigma=study.sigma)
        estimate = elliptic.ridge(problem.family, prompt, tests=study.tests, box=problem.tasks)
        squares.append(problem.prediction_mse(estimate.z, z, study.gram))
    assert 1 < error_bound(study, Design(16)).total / (np.sqrt(np.mean(squares)) / study.scale) < 2


def test_bound_does_not_depend_on_the_coefficients_units():
    def bound(unit):
        space = elliptic.finite_elements("interval", 16)
        family = elliptic.EllipticFamily(space, a_modes=[lambda x: unit * x, lambda x: np.cos(3 * x)])
        loads = elliptic.Gaussian([space.load(mode) for mode in elliptic.sine_modes(3, 1)])
        box = elliptic.Box([-0.2 / unit, -0.2], [0.3 / unit, 0.2])
        return error_bound(
            Study(elliptic.Problem(family, box, loads)), Design(8, 9, "softmax"), tasks=4
        ).terms

    assert bound(1e9) == pytest.approx(bound(1.0), rel=1e-6)


@pytest.mark.parametrize("network", ["doubling", "linear", "softmax"])
def test_requirements_meet_the_target_with_no_layer_to_spare(network):
    study = SUBJECT.study()
    design = requirements(study, 2e-3, network=network, tasks=4).design

    def bound(**changes):
        return error_bound(study, replace(design, **changes), tasks=4).total

    assert bound() <= 2e-3 < min(bound(depth=design.depth - 1), bound(pairs=design.pairs // 2))


def test_a_hot_softmax_fails_its_hypothesis():
    bound = error_bound(SUBJECT.study(), Design(4, 100, "softmax", temperature=0.1), tasks=4)
    assert not bound.holds and bound.total == np.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: requirements(SUBJECT.study(0), 1e-3, tasks=2), "Galerkin error"),
        (lambda: Design(pairs=0), "at least one pair"),
        (lambda: Design(pairs=2.5), "whole number"),
        (lambda: Study(SMALL, finer=elliptic.reference_problem(cells=3)), "in a larger space"),
        (lambda: Study(SMALL, finer=elliptic.reference_problem("joint", cells=8)), "same modes"),
        (lambda: requirements(Study(SMALL, tests=np.zeros((9, 2))), 0.1), "G has the size 0"),
        (lambda: error_bound(Study(SMALL, noise=1e200), Design()), "Check the units and the noise"),
        (lambda: Design(network="lstm"), "one of doubling"),
        (lambda: Study(elliptic.reference_problem(cells=4, spread=0.9)), "Narrow the ranges"),
        (lambda: Study(elliptic.reference_problem(cells=4, spread=0.0)), "low < high"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("base", "mode", "cause"),
    [
        (np.tri(4), np.eye(4), "A_0 is not symmetric"),
        (np.eye(4), np.tri(4), "A_1 is not symmetric"),
        (np.eye(5, 4), np.eye(5, 4), "5 x 4"),
        (np.diag([1.0, -1, 1, 1]), np.eye(4), "not positive definite"),
        (-np.eye(400), np.eye(400), "not positive definite"),  # past the dense solvers
        (np.eye(4), 20 * np.eye(4), "not positive definite"),  # only at one end of the box
    ],
)
def test_a_family_outside_the_theorem_is_refused_with_the_cause(base, mode, cause):
    loads = elliptic.Gaussian(np.eye(2, len(base)))
    with pytest.raises(InputError, match=cause):
        Study(elliptic.Problem(elliptic.Family(base, [mode]), elliptic.Box([-0.1], [0.1]), loads))


def test_a_trial_gives_the_theorem_an_upper_bound_on_omega():
    study = SUBJECT.study()
    theorem = Trial(Draw(study, seed=0), Design(pairs=16, depth=40)).theorem
    exact = omega(
        study.problem.family, study.gram, np.linalg.inv(theorem.H) * np.outer(study.radius, study.radius)
    )
    assert 0 < exact <= theorem.geometry.omega < 3 * exact
