"""The compact in-context operator network (ICON), which ships.

Each example is encoded alone, and the question looks up what happened to values like its own.
A token is a patch of cells, and positions are relative and periodic. Nothing pools the examples into one summary
of the flux, so a network that was trained on cubics is not tied to fitting a cubic.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from conservation.networks.blocks import (
    Architecture,
    Dense,
    Network,
    attend,
    hide,
    normal,
    split_heads,
    stack,
    standardise,
    through,
)

PATCH = 4  # cells in a token
FREQUENCIES = (0, 1, 2, 0, 1, 3, 4, 0, 1, 2, 6, 0, 8, 5, 3, 11)  # of `rotate`; whole, as x is periodic


def patches(u: Array) -> Array:
    return u.reshape(*u.shape[:-1], -1, PATCH)


def features(u: Array) -> Array:
    """(..., cells) -> (..., tokens, 6 PATCH): values and compressed differences of a patch and its neighbours."""
    differences = jnp.arcsinh(20 * (jnp.roll(u, -1, axis=-1) - u)) / 2
    return jnp.concatenate(
        [jnp.roll(patches(v), k, axis=-2) for v in (u, differences) for k in (1, 0, -1)], axis=-1
    )


def rotate(x: Array) -> Array:
    """Turn pairs of channels of (..., tokens, heads, size) by each token's position, so that scores see distances."""
    tokens, _, size = x.shape[-3:]
    angle = 2 * np.pi / tokens * np.arange(tokens)[:, None, None] * np.resize(FREQUENCIES, size // 2)
    cos, sin = jnp.asarray(np.cos(angle), x.dtype), jnp.asarray(np.sin(angle), x.dtype)
    a, b = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], axis=-1)


class Block(eqx.Module):
    """Attention within one function, then a gated network on each token mixed with its two neighbours."""

    qkv: Dense
    out: Dense
    taps: Array  # the weights of the left and the right neighbour
    up: Dense
    down: Dense
    heads: int = eqx.field(static=True)

    def __init__(self, size: Architecture, key: Array) -> None:
        keys, inner = jax.random.split(key, 5), size.heads * size.head_size
        self.qkv, self.out = Dense(size.width, 3 * inner, keys[0]), Dense(inner, size.width, keys[1], 0.1)
        self.up = Dense(size.width, 2 * size.hidden, keys[2])
        self.down = Dense(size.hidden, size.width, keys[3], 0.1)
        self.taps = normal(keys[4], (2, size.width), 0.3)
        self.heads = size.heads

    def __call__(self, x: Array, dtype: DTypeLike) -> Array:
        queries, keys, values = split_heads(self.qkv(standardise(x).astype(dtype)), 3, self.heads)
        x = x + self.out(attend(rotate(queries), rotate(keys), values))
        h, taps = standardise(x).astype(dtype), self.taps.astype(dtype)
        h = h + taps[0] * jnp.roll(h, 1, axis=-2) + taps[1] * jnp.roll(h, -1, axis=-2)
        gate, value = jnp.split(self.up(h), 2, axis=-1)
        return x + self.down(jax.nn.silu(gate) * value)


class Memory(NamedTuple):
    """The tokens of all examples as one set, without positions."""

    keys: Array
    values: Array
    levels: Array  # each token's mean condition
    visible: Array
    reverse: Array


class QuestionBlock(eqx.Module):
    """Attention to the examples, then a `Block`."""

    query: Dense
    out: Dense
    block: Block

    def __init__(self, size: Architecture, key: Array) -> None:
        keys, inner = jax.random.split(key, 3), size.heads * size.head_size
        self.query, self.out = Dense(size.width, inner, keys[0]), Dense(inner, size.width, keys[1], 0.1)
        self.block = Block(size, keys[2])

    def __call__(self, x: Array, memory: Memory, bias: Array, dtype: DTypeLike) -> Array:
        queries = self.query(standardise(x).astype(dtype)).reshape(-1, *memory.keys.shape[1:])
        recalled = self.out(attend(queries, memory.keys, memory.values, bias))
        return self.block(x + recalled.reshape(x.shape), dtype)


class CompactIcon(Network):
    embed_pair: Dense
    embed_question: Dense
    direction: Array
    example_blocks: Block
    remember: Dense
    question_blocks: QuestionBlock
    head: Dense
    heads: int = eqx.field(static=True)

    def __init__(self, size: Architecture, key: Array) -> None:
        keys = jax.random.split(key, 7)
        self.embed_pair = Dense(12 * PATCH, size.width, keys[0])
        self.embed_question = Dense(6 * PATCH, size.width, keys[1])
        self.direction = normal(keys[2], (2, size.width), 0.3)
        self.example_blocks = stack(lambda key: Block(size, key), size.example_layers, keys[3])
        self.remember = Dense(size.width, 2 * size.heads * size.head_size, keys[4])
        self.question_blocks = stack(lambda key: QuestionBlock(size, key), size.layers, keys[5])
        self.head = Dense(size.width, 2 * PATCH, keys[6], 0.01)
        self.heads = size.heads

    def encode(self, conditions: Array, qois: Array, used: Array, reverse: Array, dtype: DTypeLike) -> Memory:
        x = self.embed_pair(jnp.concatenate([features(conditions), features(qois)], axis=-1))
        x += jnp.where(reverse, self.direction[1], self.direction[0])
        x = through(self.example_blocks, x, lambda block, x: block(x, dtype))
        tokens = standardise(x).astype(dtype).reshape(-1, x.shape[-1])
        keys, values = split_heads(self.remember(tokens), 2, self.heads)
        levels = patches(conditions).mean(axis=-1).ravel()
        return Memory(keys, values, levels, jnp.repeat(used, x.shape[1]), reverse)

    def decode(self, context: Memory, questions: Array, dtype: DTypeLike) -> Array:
        # Each head prefers example tokens of a similar u: the first head mildly, and the last strongly.
        apart = jnp.abs(patches(questions).mean(axis=-1).reshape(-1, 1) - context.levels)
        preference = np.geomspace(4, 32, self.heads, dtype=np.float32)[:, None, None]
        bias = hide(context.visible) - preference * apart
        x = self.embed_question(features(questions))
        x += jnp.where(context.reverse, self.direction[1], self.direction[0])
        x = through(self.question_blocks, x, lambda block, x: block(x, context, bias, dtype))
        gate, offset = jnp.split(self.head(standardise(x)), 2, axis=-1)
        change = gate.reshape(questions.shape) * questions + offset.reshape(questions.shape)
        return questions + change - change.mean(axis=-1, keepdims=True)  # so mass is exact
