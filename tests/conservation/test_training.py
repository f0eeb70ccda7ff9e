import json
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
import scipy.stats

from conservation import protocols
from conservation.networks import build
from conservation.networks.blocks import EXAMPLES, Network, Prompt
from conservation.training import checkpoints, finetuning, loop, losses
from conservation.training.data import FIELDS, LONG, SHORT, Pool, Recipe, draw_fluxes, draw_prompt
from conservation.training.plans import PRESETS, learning_rate


@pytest.mark.parametrize(
    ("preset", "millions"), [("paper", 15.8), ("fno-paper", 20.3), ("deeponet-paper", 14.9)]
)
def test_published_sizes(preset, millions):
    shapes = jax.eval_shape(lambda: build(PRESETS[preset].network, jax.random.key(0)))
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) / 1e6 == pytest.approx(millions, abs=0.1)


def test_the_papers_schedule():
    rates = [learning_rate("adamw", 1e-4, 1000, step) for step in (0, 50, 100, 550, 1000)]
    assert rates == pytest.approx([0, 5e-5, 1e-4, 5e-5, 0], abs=1e-10)


def test_training_cubics_are_uniform_on_the_papers_cube():
    for coefficients in jax.tree.leaves(draw_fluxes(jax.random.key(0), Recipe(fluxes=2000))):
        assert scipy.stats.kstest(coefficients, "uniform", (-1, 2)).pvalue > 1e-3


def test_the_compact_network_reads_only_the_examples_in_use():
    network = checkpoints.shipped("icon-cubic").network
    frames = protocols.random_fields(np.random.default_rng(0), 2, EXAMPLES + 1)

    @jax.jit
    def answer(frames, used):
        context = network.encode(*frames[:, :-1], used, False, jnp.float32)
        return network.decode(context, frames[0, -1:], jnp.float32)

    changed, but_first = jnp.asarray(frames).at[1, 0].mul(-1), np.arange(EXAMPLES) > 0
    np.testing.assert_array_equal(answer(changed, but_first), answer(frames, but_first))
    assert abs(answer(changed, ~but_first) - answer(frames, ~but_first)).max() > 0.01


def test_no_example_shows_an_answer_and_all_pairs_share_a_stride():
    def labelled(*shape):  # each frame holds its own number
        return 1 + jnp.arange(np.prod(shape), dtype=jnp.float32).reshape(*shape, 1) * jnp.ones(4)

    pool = Pool(labelled(1, FIELDS, SHORT + 1), 1000 + labelled(1, LONG + 1))
    recipe = Recipe(fluxes=1, questions=6, records=0.6, shorter_strides=0.5)
    prompts = jax.jit(jax.vmap(lambda key: draw_prompt(key, pool, recipe)))(
        jax.random.split(jax.random.key(0), 2000)
    )
    conditions, qois = (np.abs(np.asarray(u)[..., 0]) for u in prompts[:2])
    strides = (qois - conditions) * np.where(prompts.reverse, -1, 1)[:, None]
    assert np.all(strides == strides[:, :1]) and set(strides[:, 0]) == set(range(1, 11))
    shown = np.hstack([conditions[:, :EXAMPLES], qois[:, :EXAMPLES]])
    assert not (qois[:, EXAMPLES:, None] == shown[:, None]).any()
    assert conditions.max() > 1000 + LONG - 10  # records are used to their end


class Adder(Network):
    """Learns u -> u + c from the examples, with a planted error in reverse."""

    mistake: jax.Array

    def encode(self, conditions, qois, used, reverse, dtype):
        return (qois - conditions).mean() + self.mistake * reverse

    def decode(self, context, questions, dtype):
        return questions + context


def test_consistency_loss_is_the_round_trip_error():
    u = jnp.arange(28.0).reshape(7, 4)
    prompt = Prompt(u, u + 3, jnp.ones(EXAMPLES, bool), jnp.array(False), jnp.array(1.0))
    value, gradient = jax.value_and_grad(losses.consistency)(Adder(jnp.array(0.5)), prompt, jnp.float32)
    assert (value, gradient.mistake) == pytest.approx((0.25, 1))
    assert losses.LOSSES["ramped"](
        Adder(jnp.array(0.5)), prompt, jnp.array(0.25), jnp.float32
    ) == pytest.approx(0.25 / 4)


@pytest.mark.parametrize("loss", ["l2", "consistency"])
def test_every_weight_of_the_papers_network_gets_a_gradient(loss):
    size = replace(PRESETS["paper-small"].network, layers=1)
    u = jax.random.normal(jax.random.key(0), (2, 6, 4))
    prompt = Prompt(*u, jnp.ones(EXAMPLES, bool), jnp.array(False), jnp.array(1.0))
    gradient = jax.jit(lambda key: jax.grad(losses.LOSSES[loss])(build(size, key), prompt, 1.0, jnp.float32))
    assert all(
        np.isfinite(leaf).all() and np.any(leaf) for leaf in jax.tree.leaves(gradient(jax.random.key(1)))
    )


@pytest.mark.parametrize("preset", ["fno", "deeponet"])
def test_baselines_fit_their_examples(preset):
    rng, network = np.random.default_rng(0), loop.start(PRESETS[preset]).network
    pairs = protocols.cubic_pairs(rng, np.full((1, 3), 0.2))[:, 0]
    tuning = finetuning.fine_tune(network, pairs, 2e-3, rng)
    *_, tuned = (next(tuning) for _ in range(150))
    assert (
        np.abs(finetuning.apply(tuned, pairs[0]) - pairs[1]).mean() < 0.5 * np.abs(pairs[0] - pairs[1]).mean()
    )


@pytest.mark.parametrize("name", checkpoints.SHIPPED)
def test_shipped_weights_are_small_and_come_from_their_preset(name):
    checkpoint = checkpoints.shipped(name)
    assert (checkpoints.WEIGHTS / f"{name}.safetensors").stat().st_size < 8e6
    assert (
        checkpoint.plan == PRESETS[name] and checkpoint.step == checkpoint.plan.steps and checkpoint.seconds
    )


def test_broken_and_foreign_files_are_refused(tmp_path):
    whole = (checkpoints.WEIGHTS / "icon.safetensors").read_bytes()
    arrays = {"w": np.ones(3)}
    header = {"format": 1, "plan": PRESETS["compact"].to_dict()}
    files = {
        "truncated": whole[: len(whole) // 2],
        "another program": b"\x80\x04 a pickle",
        "lacks 'iclpde'": safetensors.numpy.save(arrays),
        "lacks 'network/": safetensors.numpy.save(arrays, {"iclpde": json.dumps(header)}),
        "upgrade iclpde": safetensors.numpy.save(arrays, {"iclpde": json.dumps(header | {"format": 2})}),
    }
    for message, content in files.items():
        (tmp_path / "file").write_bytes(content)
        with pytest.raises(ValueError, match=message):
            checkpoints.load(tmp_path / "file")
