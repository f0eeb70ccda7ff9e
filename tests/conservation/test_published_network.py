"""The paper's network, against a plain transformer that reads the whole prompt at once."""

import json
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from conservation import predict, protocols
from conservation.networks import Architecture, blank
from conservation.networks.blocks import attend, standardise
from conservation.networks.paper import CONDITION, QOI, QUERY, ROLES, visibility
from conservation.training.checkpoints import Checkpoint
from conservation.training.head_start import OFFSETS, head_start
from conservation.training.plans import PRESETS, Plan, optimiser

SIZE = Architecture("paper", width=8, layers=2, hidden=12, heads=2, head_size=8)


def test_the_papers_mask():
    pair, role = np.array(
        [(0, CONDITION), (0, QOI), (1, CONDITION), (1, QOI), (1, QUERY), (1, QUERY), (2, CONDITION)]
    ).T
    wanted = ["1000000", "1100000", "1110000", "1111000", "1110100", "1110010", "1111001"]
    assert ["".join(map(str, row)) for row in np.asarray(visibility(pair, role), int)] == wanted


def plain_transformer(network, conditions, qois):
    """Every function of every pair in one sequence, with JAX's own attention. If folded, W_K = W_V = I."""
    u = np.stack([conditions, qois, 0 * qois], axis=1)
    pair, role, cell = np.indices(u.shape).reshape(3, -1)
    x = network.embed(jnp.stack([cell / u.shape[-1], u.ravel()], axis=-1)) + network.places[pair, role]
    for layer in range(SIZE.layers):
        block = jax.tree.map(lambda weights, layer=layer: weights[layer], network.blocks)
        qkv = jnp.hstack([block.qkv(x), jnp.tile(x, 2 * SIZE.heads)]) if block.folded else block.qkv(x)
        qkv = qkv.reshape(len(x), 3, SIZE.heads, -1).swapaxes(0, 1)
        mixed = jax.nn.dot_product_attention(*qkv, mask=visibility(pair, role)[None]).reshape(len(x), -1)
        x = standardise(x + block.out(mixed)) * block.gains[0] + block.offsets[0]
        x = standardise(x + block.down(jax.nn.gelu(block.up(x)))) * block.gains[1] + block.offsets[1]
    return network.head(x).reshape(-1, len(ROLES), u.shape[-1])[1:, QUERY]


def random_network(size, rng):
    return jax.tree.map(lambda w: 0.7 * rng.standard_normal(w.shape, np.float32), blank(size))


@pytest.mark.parametrize(("folded", "cells"), [(False, 3), (True, 27)])
def test_reading_in_parts_equals_one_masked_sequence(folded, cells):
    rng = np.random.default_rng(0)
    network = random_network(replace(SIZE, folded=folded), rng)
    conditions, qois = rng.standard_normal((2, 3, cells), np.float32)

    @jax.jit
    def answers(network):
        memory = network.encode(conditions[:2], qois[:2], None, None, jnp.float32)
        in_rollout = network.decode(memory, conditions[2:], jnp.float32)
        in_training = network.next_functions(conditions, qois, jnp.float32)
        return plain_transformer(network, conditions, qois), in_training, in_rollout

    wanted, in_training, in_rollout = answers(network)
    assert np.ptp(wanted) > 0.01
    np.testing.assert_allclose(in_training, wanted, atol=2e-5)
    np.testing.assert_allclose(in_rollout, wanted[-1:], atol=2e-5)


@pytest.mark.parametrize("shared", [False, True])
def test_attention_has_the_gradient_of_the_plain_formula(shared):
    rng, heads = np.random.default_rng(0), 1 if shared else 2
    shapes = [(3, 2, 4), (5, heads, 4), (5, heads, 4), (1, 3, 5)]
    inputs = [rng.standard_normal(shape, np.float32) for shape in shapes]

    def gradient(attention):
        return jax.jit(jax.grad(lambda inputs: jnp.sin(attention(*inputs)).sum()))(inputs)

    for ours, plain in zip(gradient(attend), gradient(jax.nn.dot_product_attention), strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-5)


def test_a_head_start_shows_each_cell_a_window_of_its_own_condition():
    size = replace(
        SIZE, width=64, head_size=64, heads=3, hidden=512, layers=3, cells=40, folded=True, head_start=True
    )
    frames = np.asarray(protocols.random_fields(np.random.default_rng(0), 60, 3))[..., :80:2]

    @jax.jit
    def last_tokens(network, u):
        """A QoI of zeros after two blocks, which is what the third keeps as keys."""
        shown = {(0, CONDITION): u[0], (0, QOI): u[1], (1, CONDITION): u[2], (1, QOI): 0 * u[2]}
        return network.read([], shown, jnp.float32)[1][1][0][-size.cells :, 0]

    network = head_start(size, jax.random.key(0))
    tokens = np.vstack([last_tokens(network, u) for u in frames])
    for offset in OFFSETS[: size.heads]:
        wanted = np.roll(frames[:, 2], -round(offset * size.cells), axis=-1).ravel()
        misfit = tokens @ np.linalg.lstsq(tokens, wanted)[0] - wanted
        assert misfit.std() < 0.15 * wanted.std()


def test_a_head_start_is_the_published_network_and_keeps_its_first_block():
    size = replace(SIZE, width=40, head_size=40, hidden=64, cells=8, folded=True, head_start=True)
    network, rng = head_start(size, jax.random.key(0)), np.random.default_rng(0)
    method = optimiser("muon", 0.01, 10, head_start=True)

    @jax.jit
    def trained(network):
        gradient = jax.tree.map(jnp.ones_like, network)
        state = method.update(gradient, method.init(network), network)[1]  # the first step has the rate 0
        return optax.apply_updates(network, method.update(gradient, state, network)[0]).blocks

    for before, after in zip(*map(jax.tree.leaves, (network.blocks, trained(network))), strict=True):
        assert np.array_equal(before[0], after[0]) and not np.array_equal(before[1], after[1])
    pairs = rng.standard_normal((2, 3, 8), np.float32)
    both = jax.jit(
        lambda network: (network.next_functions(*pairs, jnp.float32), plain_transformer(network, *pairs))
    )
    np.testing.assert_allclose(*both(network), atol=2e-5)


def test_the_grid_gets_finer_as_training_goes_on():
    plan = replace(PRESETS["icon-paper"], steps=100, coarse=(0.2, 0.5))
    assert [plan.thinning(step) for step in (0, 19, 20, 49, 50, 99)] == [4, 4, 2, 2, 1, 1]
    assert Plan.from_dict(json.loads(json.dumps(plan.to_dict()))) == plan


def test_a_network_trained_on_plain_data_is_scored_on_them_and_rescaled_for_users():
    rng, plan = np.random.default_rng(0), replace(PRESETS["paper"], network=replace(SIZE, cells=8))
    checkpoint = Checkpoint(plan, random_network(plan.network, rng), None, step=0, seconds={})
    prompt = *rng.standard_normal((2, 2, 8)), rng.standard_normal(8)
    answer = predict(*prompt, method=checkpoint, boundary="periodic")
    in_other_units = predict(*(200 + 30 * u for u in prompt), method=checkpoint, boundary="periodic")
    np.testing.assert_allclose(in_other_units, 200 + 30 * answer, atol=1e-3)
    plain = predict(*prompt, method=checkpoint, boundary="periodic", radius=None)
    assert np.array_equal(protocols.predictor(checkpoint)(*prompt, steps=1, reverse=False), plain)
    assert np.abs(plain - answer).max() > 0.01
