"""Every feature's Python call on a small input, a usual one, and one ten times larger.

A feature takes a scale (0.1, 1 or 10), and returns the call to time.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import conservation
import elliptic
import icl_theory
from conservation import protocols
from conservation.fluxes import Cubic
from conservation.training import loop
from conservation.training.plans import PRESETS
from iclpde.study import Design, Study, error_bound

FEATURES = {}
SLACK = 1.3
NOISE_MB = 40  # allocators keep and return memory in large blocks


def feature(name, growth=10):
    """`growth` is what the method's complexity predicts for ten times the input."""
    return lambda make: FEATURES.setdefault(name, (make, growth))[0]


def family(nodes):
    space = elliptic.finite_elements("square", round(nodes**0.5), "P1")
    return elliptic.EllipticFamily(space, a=1.0, a_modes=elliptic.cosine_modes(12, 2, amplitude=0.05), V=3.0)


def noisy_prompt(family, pairs):
    rng, space = np.random.default_rng(5), family.space
    loads = rng.standard_normal((pairs, 9)) @ [space.load(mode) for mode in elliptic.sine_modes(9, 2)]
    u = elliptic.predict(family, rng.uniform(-1, 1, family.size), loads)
    return elliptic.Prompt(loads, u + 0.01 * u.std() * rng.standard_normal(u.shape))


def system(rows, tasks=8, size=12):
    rng = np.random.default_rng(6)
    return rng.standard_normal((tasks, int(rows), size)), rng.standard_normal((tasks, int(rows)))


@feature("assembly, 7,000 nodes")
def _(scale):
    return lambda: family(7000 * scale).matrix(np.zeros(12))


@feature("encoding, 7,000 nodes, 12 pairs")
def _(scale):
    mesh = family(7000 * scale)
    return partial(elliptic.encode, mesh, noisy_prompt(mesh, 12))


@feature("instruments, 900 nodes, 60 pairs")
def _(scale):
    mesh = family(900)
    return partial(elliptic.whitened_instruments, mesh, noisy_prompt(mesh, int(60 * scale)))


@feature("invert, 5,000 nodes, 8 pairs", growth=10**1.5)  # nested dissection in 2D
def _(scale):
    mesh = family(5000 * scale)
    prompt = noisy_prompt(mesh, 8)
    return partial(elliptic.invert, mesh, prompt.loads, prompt.solutions)


ROUTINGS = {
    "linear heads": lambda rows: icl_theory.linear_heads(np.eye(12)),
    "signed softmax": lambda rows: icl_theory.signed_softmax(np.eye(12), rows, 100.0),
    "mirrored softmax": lambda rows: icl_theory.mirrored_softmax(np.eye(12), rows, 100.0),
    "vector values": lambda rows: icl_theory.vector_values(np.eye(12)[:4], rows, 100.0),
    "projected values": lambda rows: icl_theory.projected_values(np.eye(12)[:4], rows, 100.0),
}
for name, routing in ROUTINGS.items():

    @feature(f"{name}, 8 x 3,000 rows, 10 layers")
    def _(scale, routing=routing):
        rows = int(3000 * scale)
        return partial(icl_theory.RichardsonTransformer(routing(rows), 0.5 / rows), *system(rows), depth=10)


@feature("doubling head, 8 x 3,000 rows, 10 layers")
def _(scale):
    return partial(icl_theory.doubling_head, *system(3000 * scale), depth=10, step=1e-4 / scale)


@feature("bound, 40 pairs")
def _(scale):
    study = Study(elliptic.reference_problem(), noise=0.02)
    return partial(error_bound, study, Design(pairs=int(40 * scale), depth=20, network="doubling"))


def fields(*shape):
    return protocols.random_fields(np.random.default_rng(7), *map(int, shape))


@feature("WENO, 300 lines, 200 steps")
def _(scale):
    return partial(conservation.solve, fields(300 * scale), Cubic(0.3, -0.4, 0.6), [0.1], dt=5e-4)


@feature("WENO, one line of 20,000 cells, 200 steps")
def _(scale):
    u0 = np.sin(np.linspace(0, 2 * np.pi, int(20_000 * scale), endpoint=False))
    return partial(conservation.solve, u0, lambda u: u * (1 - u), [20 / len(u0)], dt=0.1 / len(u0))


@feature("data generation, 200 cubics")
def _(scale):
    rng = np.random.default_rng(8)
    return partial(protocols.cubic_pairs, rng, rng.uniform(-1, 1, (int(200 * scale), 3)))


@feature("training step, compact, 10 prompts")
def _(scale):
    plan = PRESETS["compact"]
    plan = replace(plan, batch=int(10 * scale), recipe=replace(plan.recipe, fluxes=32, reuse=10**6))
    steps = loop.train(loop.start(plan), every=1)
    return partial(next, steps)  # with its held-out error


for method in ("flux", "icon", "icon-cubic"):

    @feature(f"predict {method}, 10 prompts")
    def _(scale, method=method):
        rng = np.random.default_rng(9)
        records = protocols.rollout_records(rng, lambda u: u / (1 + u**2) ** 0.5, int(10 * scale))[:, :6]
        return partial(conservation.predict, *conservation.examples(records), records[:, -1], method=method)


@pytest.mark.parametrize("scale", [0.1, 1, 10])
@pytest.mark.parametrize("name", FEATURES)
def test_call(name, scale, measure, ledger):
    make, growth = FEATURES[name]
    cost, usual = measure(f"{name} x {scale}", make(scale)), ledger.get(f"{name} x 1")
    if scale == 10 and usual:
        assert cost.warm <= SLACK * growth * usual.warm
        assert cost.megabytes <= SLACK * growth * usual.megabytes + NOISE_MB


def test_one_prediction_takes_at_most_20_ms(measure):
    assert measure("predict icon, one prompt", FEATURES["predict icon, 10 prompts"][0](0.1)).warm <= 0.02


def test_weno_takes_at_most_3_ns_per_cell_and_stage(measure):
    call = partial(conservation.solve, fields(100), Cubic(0.3, -0.4, 0.6), [0.5], dt=5e-4)
    assert measure("WENO, 100 x 100 cells, 1000 steps, float32", call).warm / (1e4 * 4000) <= 3e-9


def test_the_papers_training_set_takes_under_three_minutes(measure):
    rng = np.random.default_rng(10)
    fluxes = Cubic(*np.repeat(rng.uniform(-1, 1, (3, 1000)).astype(np.float32), 100, axis=1))
    steps = np.full((5, 100_000), protocols.STRIDE_STEPS)
    cost = measure(
        "WENO, the paper's training set",
        lambda: protocols.paper_frames(fields(100_000), fluxes, steps),
        once=True,
    )
    assert cost.warm <= 180
