from functools import partial

import jax
import numpy as np
import pytest

from conservation import examples, predict, protocols, recursive
from conservation.fluxes import TEST_FLUXES
from conservation.generalisation import cubic_fit
from conservation.networks import build
from conservation.training.checkpoints import Checkpoint
from conservation.training.plans import PRESETS

CLOCK = np.arange(11.0)[:, None] * np.ones(8)  # each frame holds its own time


def exact_clock(conditions, qois, question, *, steps, reverse):
    stride = (qois - conditions).mean()
    assert (stride < 0) == reverse and np.all(qois - conditions == stride)
    return question[..., None, :] + stride * np.arange(1, steps + 1)[:, None]


def test_examples_never_straddle_two_records():
    conditions, qois = examples([CLOCK, 100 + CLOCK[:4], CLOCK[:2]], 3)
    assert conditions[:, 0].tolist() == [*range(8), 100] and np.all(qois - conditions == 3)
    assert examples(CLOCK, 2, reverse=True, count=3)[1][:, 0].tolist() == [8, 4, 0]


@pytest.mark.parametrize("max_stride", [1, 3, 5, 10])
@pytest.mark.parametrize("reverse", [False, True])
def test_recursive_scheme_reaches_each_frame_once(max_stride, reverse):
    run = partial(recursive, exact_clock, CLOCK, np.zeros(8), 8, max_stride=max_stride, reverse=reverse)
    wanted = (-1 if reverse else 1) * np.arange(1, 9)
    assert run()[:, 0].tolist() == wanted.tolist()
    assert run(sparse=True)[:, 0].tolist() == wanted[::-max_stride][::-1].tolist()


def test_the_rollout_protocol_scores_only_frames_that_were_not_given():
    records = np.arange(16.0)[None, :, None] * np.ones(8)
    assert not protocols.rollout_errors(exact_clock, records).any()
    holding = protocols.rollout_errors(lambda c, q, u, **_: u[:, None], records)
    assert holding.tolist() == [list(range(1, 11))]


def test_a_cubic_is_its_own_fit():
    assert cubic_fit(lambda u: 2 * u**3 - u + 7, 0.5, 2) == pytest.approx([2, 0, -1], abs=1e-9)


@pytest.fixture(scope="module")
def records():
    return protocols.rollout_records(np.random.default_rng(2), TEST_FLUXES["tanh"], 12).astype(float)


@pytest.mark.parametrize(("method", "share"), [("icon", 0.5), ("icon-cubic", 1)])
def test_shipped_networks_beat_the_published_rollout(records, method, share):
    errors = protocols.rollout_errors(partial(predict, method=method), records).mean(axis=0)
    assert np.all(errors[[0, -1]] < share * np.array(protocols.BEST_PUBLISHED["tanh"]))


def test_network_keeps_mass_and_ignores_units_and_the_order_of_examples(records):
    (conditions, qois), question = examples(records[0, :6]), records[0, 5]
    answer = predict(conditions, qois, question, method="icon", steps=3)
    assert np.abs(answer.mean(axis=-1) - question.mean()).max() < 1e-14
    changed = predict(
        *(1e6 + 50 * u for u in (conditions[::-1], qois[::-1], question)), method="icon", steps=3
    )
    assert np.abs((changed - 1e6) / 50 - answer).max() < 1e-3
    with jax.enable_x64(True):
        assert np.abs(predict(conditions, qois, question, method="icon", steps=3) - answer).max() < 1e-3


@pytest.mark.parametrize(("frames", "cells"), [(2, 100), (10, 100), (6, 50)])
def test_network_takes_any_number_of_examples_and_any_grid(records, frames, cells):
    coarse = records[:4].reshape(4, 16, cells, -1).mean(axis=-1)
    answer = predict(*examples(coarse[:, :frames]), coarse[:, frames - 1], method="icon")[:, 0]
    assert (
        np.abs(answer - coarse[:, frames]).mean()
        < 0.1 * np.abs(coarse[:, frames - 1] - coarse[:, frames]).mean()
    )


WAVE = np.sin(2 * np.pi * np.arange(100) / 100) * np.ones((2, 1))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"qois": WAVE[:1]}, "both must be"),
        ({"conditions": WAVE[:0], "qois": WAVE[:0]}, "at least one"),
        ({"question": WAVE[0, :50]}, "100 cells"),
        ({"question": WAVE[0] * np.nan}, "in the question"),
        ({"conditions": [WAVE] * 2, "qois": [WAVE] * 2, "question": [WAVE[0]] * 3}, "broadcast"),
        ({"question": np.ma.masked_greater(WAVE[0], 0.9)}, "masked values in the question"),
        ({"method": "icon", "radius": 0}, "radius is 0"),
        ({"steps": 0}, "at least 1"),
        ({"method": "fluxx"}, "neither flux, icon, icon-cubic"),
        ({"method": "icon", "boundary": "open"}, "periodic ends only"),
        ({"method": "icon", "qois": WAVE + 0.1}, "do not keep their mass"),
        (  # a prompt in large units does not excuse its neighbour
            {"method": "icon", "conditions": [WAVE, 1e7 * WAVE], "qois": [WAVE + 0.1, 1e7 * WAVE]},
            "do not keep their mass",
        ),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        predict(**{"conditions": WAVE, "qois": WAVE, "question": WAVE[0]} | changes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: examples([]), "shapes"),
        (lambda: examples([CLOCK, CLOCK[:, :5]]), "alike in all but frames"),
        (lambda: examples(CLOCK, 1.5), "stride is 1.5"),
        (lambda: examples(CLOCK, count=0), "count is 0"),
        (lambda: examples([np.ma.masked_less(CLOCK, 1)]), "masked"),
        (lambda: recursive(exact_clock, CLOCK, [0] * 8, 0), "frames is 0"),
        (lambda: jax.vmap(lambda u: predict(WAVE, WAVE, u))(WAVE), "only `solve` runs under"),
    ],
)
def test_bad_records_and_counts_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_lists_serve_as_arrays():
    assert recursive(exact_clock, CLOCK.tolist(), [0] * 8, 2)[:, 0].tolist() == [1, 2]


def test_a_forward_operator_is_not_passed_off_as_a_hindcast():
    plan = PRESETS["fno"]
    baseline = Checkpoint(plan, jax.eval_shape(lambda: build(plan.network, jax.random.key(0))), None, 0, {})
    with pytest.raises(ValueError, match="cannot run back"):
        predict(WAVE, WAVE, WAVE[0], method=baseline, reverse=True)
