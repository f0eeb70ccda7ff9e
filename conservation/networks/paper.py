"""The in-context operator network of Yang and Osher (2024): a token per cell, and each QoI from what precedes it.

No token sees a later pair, so a prompt can be read in parts. What later tokens need of earlier ones is kept in a
memory, and a rollout reads its examples once.

If each head is as wide as the model, as in the paper, then W_K can be multiplied into W_Q and W_V into W_O.
A *folded* network stores only those products. It computes the same functions, with the tokens as keys and values.
"""

from operator import itemgetter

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
)
from iclpde_errors import InputError

CONDITION, QOI, QUERY = ROLES = range(3)
# For each layer that attends, the keys and values of the conditions and QoIs read so far.
Memory = list[tuple[Array, Array]]


def visibility(pair: np.ndarray, role: np.ndarray) -> np.ndarray:
    """Whether each token (row) sees each other (column), given every token's pair and role."""
    earlier, same = pair[:, None] > pair, pair[:, None] == pair
    own_pair = (role == CONDITION) | ((role[:, None] == QOI) & (role == QOI))
    return (earlier & (role != QUERY)) | (same & own_pair) | np.eye(len(pair), dtype=bool)


class Block(eqx.Module):
    """Self-attention and a GELU network, with layer norm after each residual sum."""

    qkv: Dense  # if folded, it gives the queries alone
    out: Dense
    up: Dense
    down: Dense
    gains: Array
    offsets: Array
    heads: int = eqx.field(static=True)
    folded: bool = eqx.field(static=True)

    def __init__(self, size: Architecture, key: Array) -> None:
        keys, inner = jax.random.split(key, 4), size.heads * size.head_size
        self.qkv = Dense(size.width, inner if size.folded else 3 * inner, keys[0])
        self.out = Dense(inner, size.width, keys[1])
        self.up, self.down = Dense(size.width, size.hidden, keys[2]), Dense(size.hidden, size.width, keys[3])
        self.gains, self.offsets = (jnp.full((2, size.width), value, jnp.float32) for value in (1, 0))
        self.heads, self.folded = size.heads, size.folded

    def project(self, x: Array, rows: slice) -> tuple[Array, Array, Array]:
        """The queries of the tokens x[rows], and the keys and values of all."""
        if self.folded:
            return split_heads(self.qkv(x[rows]), 1, self.heads)[0], x[:, None], x[:, None]
        queries, keys, values = split_heads(self.qkv(x), 3, self.heads)
        return queries[rows], keys, values

    def after_attention(self, x: Array, dtype: DTypeLike) -> Array:
        x = standardise(x) * self.gains[0] + self.offsets[0]
        x = x + self.down(jax.nn.gelu(self.up(x.astype(dtype))))
        return standardise(x) * self.gains[1] + self.offsets[1]


class PaperIcon(Network):
    embed: Dense
    places: Array  # (pair, role, width)
    blocks: Block
    head: Dense
    head_start: bool = eqx.field(static=True)

    def __init__(self, size: Architecture, key: Array) -> None:
        if size.folded and size.head_size != size.width:
            raise InputError(
                f"A folded network needs heads of its width, {size.width}, not of {size.head_size}."
            )
        keys = jax.random.split(key, 4)
        self.embed, self.head = Dense(2, size.width, keys[0]), Dense(size.width, 1, keys[1])
        # Large first weights on x let attention tell neighbouring cells apart early in training.
        self.embed = eqx.tree_at(lambda dense: dense.weight, self.embed, self.embed.weight.at[0].mul(6))
        self.places = normal(keys[2], (EXAMPLES + 1, len(ROLES), size.width), 1.0)
        self.blocks = stack(lambda key: Block(size, key), size.layers, keys[3])
        self.head_start = size.head_start

    def read(
        self, memory: Memory, functions: dict[tuple[int, int], Array], dtype: DTypeLike
    ) -> tuple[Array, Memory]:
        """Read functions, by (pair, role) and with the queries last. Gives their answers, and the longer memory."""
        u = jnp.stack(list(functions.values()))
        cells, past = u.shape[1], len(memory[0][0]) if memory else 0
        pair, role = np.repeat(np.array(list(functions)).T, cells, axis=1)
        x = jnp.broadcast_to(jnp.arange(cells, dtype=jnp.float32) / cells, u.shape)
        places = jnp.stack([self.places[place] for place in functions])
        tokens = (self.embed(jnp.stack([x, u], axis=-1)) + places[:, None]).reshape(u.size, -1)

        blocks = [jax.tree.map(itemgetter(k), self.blocks) for k in range(len(self.blocks.gains))]
        if (
            self.head_start
        ):  # the first block is never trained, its attention adds zero, and it needs every digit
            tokens = jax.lax.stop_gradient(blocks.pop(0).after_attention(tokens, jnp.float32))

        # Tuning: a GPU is fast only on multiples of 8, so add keys that no token sees.
        spare = -(past + u.size) % 8
        visible = np.pad(visibility(pair, role), ((0, 0), (past, spare)), constant_values=((0, 0), (1, 0)))
        asked, longer = int(np.sum(role == QUERY)), []
        kept = past + u.size - asked
        for layer, block in enumerate(blocks):
            rows = slice(-asked if block is blocks[-1] else 0, None)  # in the end only the queries matter
            queries, keys, values = block.project(tokens.astype(dtype), rows)
            if memory:
                keys, values = jnp.vstack([memory[layer][0], keys]), jnp.vstack([memory[layer][1], values])
            longer.append((keys[:kept], values[:kept]))
            keys, values = (jnp.pad(part, ((0, spare), (0, 0), (0, 0))) for part in (keys, values))
            attended = attend(queries, keys, values, hide(visible[rows]))
            tokens = block.after_attention(tokens[rows] + block.out(attended), dtype)
        return self.head(tokens[:asked]).reshape(asked // cells, cells), longer

    def next_functions(self, conditions: Array, qois: Array, dtype: DTypeLike) -> Array:
        """Equation (2): every QoI but the first, each from its condition and the pairs before it."""
        count, cells = qois.shape
        # Tuning: reading pair by pair skips most masked scores, which repays its longer code on all but tiny grids.
        parts = [[i] for i in range(count)] if cells > 25 else [list(range(count))]
        memory: Memory = []
        answers = []
        for part in parts:
            functions = {(i, CONDITION): conditions[i] for i in part}
            functions |= {(i, QOI): qois[i] for i in part if i < count - 1}
            functions |= {(i, QUERY): jnp.zeros_like(qois[i]) for i in part if i > 0}
            answer, memory = self.read(memory, functions, dtype)
            answers.append(answer)
        return jnp.concatenate(answers)

    def encode(
        self, conditions: Array, qois: Array, used: object, reverse: object, dtype: DTypeLike
    ) -> Memory:
        if len(qois) > EXAMPLES:
            raise InputError(
                f"The prompt has {len(qois)} examples, but the paper's network holds {EXAMPLES}. "
                "Drop some, or use a compact network."
            )
        by_role = {CONDITION: conditions, QOI: qois}
        functions = {(i, role): u[i] for i in range(len(qois)) for role, u in by_role.items()}
        return self.read([], functions, dtype)[1]

    def decode(self, context: Memory, questions: Array, dtype: DTypeLike) -> Array:
        pair = len(context[0][0]) // (2 * questions.shape[-1])

        def answer(u: Array) -> Array:
            return self.read(context, {(pair, CONDITION): u, (pair, QUERY): jnp.zeros_like(u)}, dtype)[0][0]

        return jax.vmap(answer)(questions)

    def trained_outputs(self, prompt: Prompt, dtype: DTypeLike) -> Array:
        return self.next_functions(prompt.conditions, prompt.qois, dtype)
