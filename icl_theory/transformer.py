"""A transformer with tied layers. Nothing here knows what the tokens mean.

Tokens are (..., tokens, width), as NumPy or JAX arrays. The weights are named tuples of arrays, so a
`Transformer` is a JAX pytree as it stands: it can be differentiated, mapped over and passed to an optimiser.
Weights may carry leading axes too, to give each task of a batch its own.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Array = Any  # a NumPy or a JAX array
PIECE = 16384  # tokens that `_InPieces` handles at once, counted over all the tasks
SHORTEST_PIECE = 128  # but it takes at least this many of each task


class Heads(NamedTuple):
    """The weights of multi-head attention, each acting on a token from the left."""

    query: Array  # W_Q: (heads, key size, width)
    key: Array  # W_K: (heads, key size, width)
    value: Array  # W_V: (heads, value size, width)
    output: Array  # W_O: (heads, value size, output width), the transposed block of each head


class LinearAttention(Heads):
    """sum_l (q_j . k_l) v_l, summed over l first, so that the cost is linear in the tokens."""

    def __call__(self, tokens: Array) -> Array:
        memory = _split(tokens, self.key).mT @ _split(tokens, self.value)
        return _merge(_split(tokens, self.query) @ memory, self.output)


class SoftmaxAttention(Heads):
    """sum_l softmax_l(q_j . k_l) v_l. The temperature is part of W_Q."""

    def __call__(self, tokens: Array) -> Array:
        return _softmax_attention(self, tokens, tokens)


class PooledSoftmaxAttention(Heads):
    """Softmax attention with one query per head, formed from the mean token. All tokens get its message.

    It equals `SoftmaxAttention` whenever W_Q reads only channels that all tokens share, at linear cost.
    """

    def __call__(self, tokens: Array) -> Array:
        return _softmax_attention(self, tokens.mean(axis=-2, keepdims=True), tokens)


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


class Saturation(NamedTuple):
    """As a residual block, it scales a token back to the rms `limit`. It leaves a smaller token as it is."""

    limit: float

    def __call__(self, tokens: Array) -> Array:
        squares = ((tokens / self.limit) ** 2).mean(axis=-1, keepdims=True)
        return tokens * (squares.__array_namespace__().maximum(squares, 1) ** -0.5 - 1)


class Stack(NamedTuple):
    """Several blocks that serve as one embedding or read-out. Each is residual, unless it is `Linear`."""

    blocks: tuple[Block, ...]

    def __call__(self, tokens: Array) -> Array:
        for block in self.blocks:
            tokens = block(tokens) if isinstance(block, Linear) else tokens + block(tokens)
        return tokens


Block = (
    LinearAttention | SoftmaxAttention | PooledSoftmaxAttention | FeedForward | Linear | Saturation | Stack
)


class Transformer(NamedTuple):
    """An embedding, one layer of residual blocks that is repeated, and a read-out at the first token."""

    embedding: Block
    layer: tuple[Block, ...]
    readout: Block

    def advance(self, stream: Array) -> Array:
        """Apply the layer once."""
        for block in self.layer:
            stream = stream + block(stream)
        return stream

    def read(self, stream: Array) -> Array:
        return self.readout(stream)[..., 0, :].copy()  # a view would keep every token's output in memory


def forward(model: Transformer, tokens: Array, depth: int, *, every_layer: bool = False) -> Array:
    """The output after `depth` layers, or after 0, ..., depth layers along a new first axis."""
    network = _InPieces(model) if _InPieces.suits(model, tokens) else model
    stream, outputs = network.embedding(tokens), []
    for _ in range(depth):
        if every_layer:
            outputs.append(network.read(stream))
        stream = network.advance(stream)
    last = network.read(stream)
    return last.__array_namespace__().stack([*outputs, last]) if every_layer else last


def _softmax_attention(heads: Heads, askers: Array, tokens: Array) -> Array:
    scores = _split(askers, heads.query) @ _split(tokens, heads.key).mT
    weights = scores.__array_namespace__().exp(scores - scores.max(axis=-1, keepdims=True))
    return _merge(weights @ _split(tokens, heads.value) / weights.sum(axis=-1, keepdims=True), heads.output)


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


class _InPieces(NamedTuple):
    """For speed only: the same transformer, on a stream that is cut into pieces which fit in the cache."""

    model: Transformer

    @staticmethod
    def suits(model: Transformer, tokens: Array) -> bool:
        """Whether the tokens are a NumPy array, and every block mixes them only by sums over all of them."""
        kinds = LinearAttention | PooledSoftmaxAttention | FeedForward | Linear | Saturation
        summing = all(isinstance(block, kinds) for block in (*model.layer, model.readout))
        return isinstance(tokens, np.ndarray) and isinstance(model.embedding, Linear) and summing

    def embedding(self, tokens: Array) -> list[Array]:
        length = max(SHORTEST_PIECE, PIECE // math.prod(tokens.shape[:-2]))
        pieces = np.array_split(tokens, max(1, tokens.shape[-2] // length), axis=-2)
        return [self.model.embedding(piece) for piece in pieces]

    def advance(self, pieces: list[Array]) -> list[Array]:
        for block in self.model.layer:
            update = _attending_to(pieces, block)
            for index, piece in enumerate(pieces):
                pieces[index] = piece + update(piece)
        return pieces

    def read(self, pieces: list[Array]) -> Array:
        return _attending_to(pieces, self.model.readout)(pieces[0])[..., 0, :].copy()


def _attending_to(pieces: list[Array], block: Block) -> Callable[[Array], Array]:
    """The block as a function of one piece, with attention's sums taken over all the pieces."""
    if isinstance(block, LinearAttention):
        memory = sum(_split(piece, block.key).mT @ _split(piece, block.value) for piece in pieces)
        return lambda piece: _merge(_split(piece, block.query) @ memory, block.output)
    if not isinstance(block, PooledSoftmaxAttention):
        return block.__call__
    mean = sum(piece.sum(axis=-2, keepdims=True) for piece in pieces) / sum(p.shape[-2] for p in pieces)
    queries = _split(mean, block.query)
    highest, total, messages = np.array([-np.inf, 0.0, 0.0], queries.dtype)
    for piece in pieces:  # the sums are kept relative to the highest score so far, so that none overflows
        scores = queries @ _split(piece, block.key).mT
        xp = scores.__array_namespace__()  # JAX's, when it differentiates in the weights
        before, highest = highest, xp.maximum(highest, scores.max(axis=-1, keepdims=True))
        weights, kept = xp.exp(scores - highest), xp.exp(before - highest)
        total = kept * total + weights.sum(axis=-1, keepdims=True)
        messages = kept * messages + weights @ _split(piece, block.value)
    message = _merge(messages / total, block.output)
    return lambda piece: message
