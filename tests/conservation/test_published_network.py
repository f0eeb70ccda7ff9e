"""The paper's network, against a plain transformer that reads the whole prompt at once."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from conservation.networks import Architecture, blank
from conservation.networks.blocks import attend, standardise
from conservation.networks.paper import CONDITION, QOI, QUERY, ROLES, visibility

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


@pytest.mark.parametrize(("folded", "cells"), [(False, 3), (True, 25)])
def test_reading_in_parts_equals_one_masked_sequence(folded, cells):
    rng, shapes = np.random.default_rng(0), blank(replace(SIZE, folded=folded))
    network = jax.tree.map(lambda w: 0.7 * rng.standard_normal(w.shape, np.float32), shapes)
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
