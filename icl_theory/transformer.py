"""A transformer with tied layers. Nothing here knows what the tokens mean.

Tokens are (..., tokens, width), as NumPy or JAX arrays. The weights are named tuples of arrays, so a
`Transformer` is a JAX pytree as it stands: it can be differentiated, mapped over and passed to an optimiser.
Weights may carry leading axes too, to give each task of a batch its own.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

Array = Any  # a NumPy or a JAX array
PIECE = 16384  # tokens, over all tasks, whose temporaries stay in cache
SHORTEST_PIECE = 128


class Heads(NamedTuple):
    """The weights of multi-head attention, each acting on a token from the left."""

    query: Array  # W_Q: (heads, key size, width)
    key: Array  # W_K: (heads, key size, width)
    value: Array  # W_V: (heads, value size, width)
    output: Array  # W_O: (heads, value size, output width), the transposed block of each head


class LinearAttention(Heads):
    """sum_l (q_j . k_l) v_l, summed over l first, so that the cost is linear in the tokens."""

    def __call__(self, tokens: Array) -> Array:
        return self.over([tokens])(tokens)

    def over(self, pieces: Sequence[Array]) -> Callable[[Array], Array]:
        """What each token receives from all these pieces of one prompt."""
        memory = sum(_split(piece, self.key).mT @ _split(piece, self.value) for piece in pieces)
        return lambda tokens: _merge(_split(tokens, self.query) @ memory, self.output)


class SoftmaxAttention(Heads):
    """sum_l softmax_l(q_j . k_l) v_l. The temperature is part of W_Q."""

    def __call__(self, tokens: Array) -> Array:
        return _softmax_attention(self, tokens, [tokens])


class PooledSoftmaxAttention(Heads):
    """Softmax attention with one query per head, formed from the mean token. All tokens get its message.

    It equals `SoftmaxAttention` whenever W_Q reads only channels that all tokens share, at linear cost.
    """

    def __call__(self, tokens: Array) -> Array:
        return self.over([tokens])(tokens)

    def over(self, pieces: Sequence[Array]) -> Callable[[Array], Array]:
        """What each token receives from all these pieces of one prompt."""
        total = sum(piece.sum(axis=-2, keepdims=True) for piece in pieces)
        message = _softmax_attention(self, total / sum(piece.shape[-2] for piece in pieces), pieces)
        return lambda tokens: message


class FeedForward(NamedTuple):
    """The gated block W_down ((W_gate x) * (W_up x)). A gate on a constant channel makes it linear."""

    gate: Array  # (hidden, width)
    up: Array  # (hidden, width)
    down: Array  # (output width, hidden)

    def __call__(self, tokens: Array) -> Array:
        return ((tokens @ self.gate.mT) * (tokens @ self.up.mT)) @ self.down.mT


class Linear(NamedTuple):
    weight: Array  # (output width, width)

    def __call__(self, tokens: Array) -> Array:
        return tokens @ self.weight.mT


Block = LinearAttention | SoftmaxAttention | PooledSoftmaxAttention | FeedForward | Linear


class Transformer(NamedTuple):
    """An embedding, one layer of residual blocks that is repeated, and a read-out at the first token."""

    embedding: Block
    layer: tuple[Block, ...]
    readout: Block

    def advance(self, stream: Array) -> Array:
        """Apply the layer once."""
        _apply_layer(self.layer, pieces := [stream])
        return pieces[0]

    def read(self, stream: Array) -> Array:
        return _read(self.readout, [stream])


def forward(model: Transformer, tokens: Array, depth: int, *, every_layer: bool = False) -> Array:
    """The output after `depth` layers, or after 0, ..., depth layers along a new first axis."""
    pieces, outputs = [model.embedding(piece) for piece in _pieces(model, tokens)], []

    for _ in range(depth):
        if every_layer:
            outputs.append(_read(model.readout, pieces))
        _apply_layer(model.layer, pieces)
    last = _read(model.readout, pieces)
    return last.__array_namespace__().stack([*outputs, last]) if every_layer else last


def _pieces(model: Transformer, tokens: Array) -> list[Array]:
    """A long NumPy prompt is cut up, if tokens meet only through sums over all of them."""
    kinds = LinearAttention | PooledSoftmaxAttention | FeedForward | Linear
    summing = all(isinstance(block, kinds) for block in (*model.layer, model.readout))
    if not (isinstance(tokens, np.ndarray) and isinstance(model.embedding, Linear) and summing):
        return [tokens]
    length = max(SHORTEST_PIECE, PIECE // math.prod(tokens.shape[:-2]))
    return np.array_split(tokens, max(1, tokens.shape[-2] // length), axis=-2)


def _over(block: Block, pieces: Sequence[Array]) -> Callable[[Array], Array]:
    if isinstance(block, LinearAttention | PooledSoftmaxAttention):
        return block.over(pieces)
    return lambda tokens: block(tokens)


def _read(readout: Block, pieces: Sequence[Array]) -> Array:
    return _over(readout, pieces)(pieces[0])[..., 0, :].copy()  # a view would keep every token's output alive


def _apply_layer(layer: Sequence[Block], pieces: list[Array]) -> None:
    for block in layer:
        update = _over(block, pieces)
        for index, piece in enumerate(pieces):
            pieces[index] = piece + update(piece)


def _softmax_attention(heads: Heads, askers: Array, pieces: Sequence[Array]) -> Array:
    """The sums run over one piece after another, relative to the highest score so far."""
    queries, xp = _split(askers, heads.query), askers.__array_namespace__()
    highest: Array = -np.inf
    total: Array = 0.0
    messages: Array = 0.0
    for piece in pieces:
        scores = queries @ _split(piece, heads.key).mT
        before, highest = highest, xp.maximum(highest, scores.max(axis=-1, keepdims=True))
        weights, kept = xp.exp(scores - highest), xp.exp(before - highest)
        total = kept * total + weights.sum(axis=-1, keepdims=True)
        messages = kept * messages + weights @ _split(piece, heads.value)
    return _merge(messages / total, heads.output)


def _split(tokens: Array, weight: Array) -> Array:
    """Project for all heads in one product: (..., tokens, width) -> (..., heads, tokens, size)."""
    *batch, heads, size, width = weight.shape
    projected = weight.reshape(*batch, heads * size, width) @ tokens.mT
    return projected.reshape(*projected.shape[:-2], heads, size, -1).mT


def _merge(messages: Array, output: Array) -> Array:
    """Sum the heads' outputs: (..., heads, tokens, size) -> (..., tokens, output width)."""
    *batch, heads, size, width = output.shape
    joined = messages.swapaxes(-3, -2)
    return joined.reshape(*joined.shape[:-2], heads * size) @ output.reshape(*batch, heads * size, width)
