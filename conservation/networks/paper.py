"""The in-context operator network of Yang and Osher (2024): a token per cell, and each QoI from what precedes it."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from conservation.networks.blocks import (
    EXAMPLES,
    Architecture,
    Dense,
    Network,
    Prompt,
    attend,
    hide,
    normal,
    split_heads,
    stack,
    standardise,
    through,
)
from iclpde_errors import InputError

CONDITION, QOI, QUERY = ROLES = range(3)


def visibility(pair: Array, role: Array) -> Array:
    """Whether each token (row) sees each other (column), given every token's pair and role."""
    earlier, same = pair[:, None] > pair, pair[:, None] == pair
    own_pair = (role == CONDITION) | ((role[:, None] == QOI) & (role == QOI))
    return (earlier & (role != QUERY)) | (same & own_pair) | jnp.eye(len(pair), dtype=bool)


class Block(eqx.Module):
    """Self-attention and a GELU network, with layer norm after each residual sum."""

    qkv: Dense
    out: Dense
    up: Dense
    down: Dense
    gains: Array
    offsets: Array
    heads: int = eqx.field(static=True)

    def __init__(self, size: Architecture, key: Array) -> None:
        keys, inner = jax.random.split(key, 4), size.heads * size.head_size
        self.qkv, self.out = Dense(size.width, 3 * inner, keys[0]), Dense(inner, size.width, keys[1])
        self.up, self.down = Dense(size.width, size.hidden, keys[2]), Dense(size.hidden, size.width, keys[3])
        self.gains, self.offsets = (jnp.full((2, size.width), value, jnp.float32) for value in (1, 0))
        self.heads = size.heads

    def __call__(self, x: Array, mask: Array, dtype: DTypeLike) -> Array:
        queries, keys, values = split_heads(self.qkv(x.astype(dtype)), 3, self.heads)
        x = standardise(x + self.out(attend(queries, keys, values, mask))) * self.gains[0] + self.offsets[0]
        x = x + self.down(jax.nn.gelu(self.up(x.astype(dtype))))
        return standardise(x) * self.gains[1] + self.offsets[1]


class PaperIcon(Network):
    embed: Dense
    places: Array  # (pair, role, width)
    blocks: Block
    head: Dense

    def __init__(self, size: Architecture, key: Array) -> None:
        keys = jax.random.split(key, 4)
        self.embed, self.head = Dense(2, size.width, keys[0]), Dense(size.width, 1, keys[1])
        # Large first weights on x let attention tell neighbouring cells apart early in training.
        self.embed = eqx.tree_at(lambda dense: dense.weight, self.embed, self.embed.weight.at[0].mul(6))
        self.places = normal(keys[2], (EXAMPLES + 1, len(ROLES), size.width), 1.0)
        self.blocks = stack(lambda key: Block(size, key), size.layers, keys[3])

    def next_functions(self, conditions: Array, qois: Array, asked: range, dtype: DTypeLike) -> Array:
        """Equation (2): the QoIs of the `asked` pairs, each from its condition and the pairs before it."""
        if len(conditions) > len(self.places):
            raise InputError(
                f"The prompt has {len(conditions) - 1} examples, but the paper's network holds {EXAMPLES}. "
                "Drop some, or use a compact network."
            )
        cells = conditions.shape[1]
        functions = [(i, CONDITION) for i in range(len(conditions))] + [(i, QOI) for i in range(len(qois))]
        pair, role = jnp.repeat(np.array(functions + [(i, QUERY) for i in asked]).T, cells, axis=1)
        values = jnp.concatenate([conditions, qois, jnp.zeros((len(asked), cells), jnp.float32)])
        x = jnp.broadcast_to(jnp.arange(cells, dtype=jnp.float32) / cells, values.shape)
        tokens = self.embed(jnp.stack([x.ravel(), values.ravel()], axis=-1)) + self.places[pair, role]
        mask = hide(visibility(pair, role))
        tokens = through(self.blocks, tokens, lambda block, tokens: block(tokens, mask, dtype))
        return self.head(tokens[-len(asked) * cells :]).reshape(len(asked), cells)

    def encode(
        self, conditions: Array, qois: Array, used: Array, reverse: Array, dtype: DTypeLike
    ) -> tuple[Array, Array]:
        return conditions, qois

    def decode(self, context: tuple[Array, Array], questions: Array, dtype: DTypeLike) -> Array:
        conditions, qois = context
        last = range(len(qois), len(qois) + 1)
        answer = jax.vmap(lambda u: self.next_functions(jnp.vstack([conditions, u]), qois, last, dtype)[0])
        return answer(questions)

    def trained_outputs(self, prompt: Prompt, dtype: DTypeLike) -> Array:
        return self.next_functions(prompt.conditions, prompt.qois, range(1, len(prompt.qois)), dtype)
