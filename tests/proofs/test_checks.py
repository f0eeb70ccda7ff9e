"""Every symbolic check holds, and fails when given a wrong formula or wrong weights."""

import numpy as np
import pytest

import elliptic
import icl_theory
from conservation import weno
from proofs.checks import CHECKS
from proofs.symbolic import holds


def encode_without_potential(family, prompt):
    system = elliptic.encode(family, prompt)
    return elliptic.WeakSystem(system.G, system.b + family.space.mass(20.0) @ prompt.solutions[0])


def doubling_without_the_doubling(unknowns, step):
    model = icl_theory.doubling_weights(unknowns, step)
    return model._replace(layer=model.layer[:1])


WRONG = [
    ("weak_form", {"potential": 0}),
    ("encoded_system", {"encode": encode_without_potential}),
    ("prediction_identities", {"sign": 1}),
    ("mismatch_example", {"divisor": 6}),
    ("error_recursion", {"heads": lambda P: icl_theory.linear_heads(P[:1])}),
    ("head_capacity", {"heads": lambda P: icl_theory.linear_heads(np.stack([P[0], P[0]]))}),
    ("heavy_ball_polynomial", {"momentum_power": 1}),
    ("doubling_identity", {"weights": doubling_without_the_doubling}),
    ("fixed_point_gap", {"penalty": 0}),
    ("signed_pair", {"variant": icl_theory.mirrored_softmax}),
    ("mirrored_heads", {"variant": icl_theory.signed_softmax}),
    ("bias_variance", {"bias_power": 1}),
    ("wick_formula", {"pairings": 1}),
    ("baseline_risk", {"risk": lambda model, T, F, m, sigma: model.risk(T, F, m + 1, sigma)}),
    ("noisy_solutions", {"noise_in_instruments": 1}),
    ("span_identities", {"reflection": 1}),
    ("task_moments", {"pairings": 0}),
    ("split_moment", {"independent": False}),
    ("best_linear_gain", {"noise_power": 1}),
    ("weno_reconstruction", {"weights": weno.LINEAR_WEIGHTS[::-1]}),
    ("weno_reconstruction", {"candidates": ((-1, 4, 0, 0), *weno.CANDIDATES[1:])}),
    ("weno_smoothness", {"smoothness": lambda differences: weno.smoothness(differences)[::-1]}),
]


@pytest.mark.parametrize("name", CHECKS)
def test_check_holds(name):
    assert holds(CHECKS[name]())


@pytest.mark.parametrize(("name", "wrong"), WRONG)
def test_check_can_fail(name, wrong):
    assert not holds(CHECKS[name](**wrong))


def test_every_check_is_shown_to_fail():
    assert {name for name, _ in WRONG} == set(CHECKS)
