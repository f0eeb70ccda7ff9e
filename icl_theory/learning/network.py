"""A learned solver as the weights of a tied transformer, whose forward pass gives u and its variance.

The tokens are the query, the pairs, and one slot for each unknown z_k. A slot holds only its position e_k.

1. The embedding is the encoder. A pair says b = sum_k z_k x modes[k] + white noise, where x and b are affine in
   (f, u). One head for each entry of b sums over the pairs, and gives slot k its row of H = G^T G + I and of G^T b.
2. The tied layer is the doubling head, which turns the slots' y into the rows of H^-1.
3. The read-out applies the posterior mean and covariance of z to the query. For a learned weak form it first
   assembles A(z), and inverts that with the doubling head too.
"""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from icl_theory.doubling import doubling_layer
from icl_theory.recurrent import gated_units
from icl_theory.tokens import channels
from icl_theory.transformer import (
    Block,
    FeedForward,
    Linear,
    LinearAttention,
    PooledSoftmaxAttention,
    SoftmaxAttention,
    Stack,
    Transformer,
    forward,
)

MASKED = -1e3  # the score of a token that a softmax head is to ignore
COLD = 1e12


class Encoder(NamedTuple):
    """x = `to_x` (f, u, 1) and b = `to_b` (f, u, 1). `modes` is (x, b, unknowns), and f has `points` entries."""

    to_x: NDArray
    to_b: NDArray
    modes: NDArray
    points: int


class Network(NamedTuple):
    """`slots` are the positions of the slot tokens, as rows."""

    weights: Transformer
    depth: int
    slots: NDArray

    def tokens(self, f: NDArray, u: NDArray, new_f: NDArray) -> NDArray:
        """For one query. A token has the channels (new_f, 1), (f, u, 1) and (position, 1), of which it fills one."""
        groups = new_f[None], np.c_[f, u], self.slots
        return block_diag(*(np.c_[group, np.ones(len(group))] for group in groups))

    def __call__(self, f: NDArray, u: NDArray, new_f: NDArray) -> list[NDArray]:
        """u and its variance for each row of `new_f`, by one forward pass each."""
        outputs = [forward(self.weights, self.tokens(f, u, query), self.depth) for query in new_f]
        return np.hsplit(np.array(outputs), 2)


class Wiring:
    """The channels of the residual stream, and the blocks that all such networks share.

    With a `temperature` the tied layer has softmax heads, and each slot comes twice, as e_k and as -e_k.
    """

    def __init__(self, encoder: Encoder, temperature: float | None = None, **more: int) -> None:
        self.encoder, self.temperature = encoder, temperature
        (_, q, K), given = encoder.modes.shape, encoder.to_x.shape[1]
        points = given - encoder.points - 1
        inputs = {"new_f": encoder.points + 1, "pair": given, "position": K, "is_slot": 1}
        solve = {"g": K, "y": K, "c": 1, "z": 1, "residual": q, "chi_squared": 1}
        solve |= {"ratio": 1, "excess": 1, "scale": 1}
        answer = {"left": points, "right": points, "share": points, "u": points, "variance": points}
        sizes = inputs | solve | answer | more
        self.at = at = SimpleNamespace(**dict(zip(sizes, channels(*sizes.values()), strict=True)))
        self.inputs, self.is_query, self.is_pair = sum(inputs.values()), at.new_f[-1:], at.pair[-1:]
        self.one = self.is_query + self.is_pair + at.is_slot
        self.slots = np.eye(K) if temperature is None else np.r_[np.eye(K), -np.eye(K)]
        self.each_slot = K / len(self.slots)  # the weight of one copy
        self.modes = encoder.modes.swapaxes(0, 1)  # a head for each entry of b

    def network(self, depth: int, step: float, readout: list[Block], mean: NDArray) -> Network:
        """The `step` must be below 2 / |H|. `mean` takes the last stream's first token to u."""
        at, x, b = self.at, self.encoder.to_x @ self.at.pair, self.encoder.to_b @ self.at.pair
        start = np.eye(at.g.shape[1]) + (at.g + step * at.y).T @ at.position
        values = np.stack([np.r_[x, entry[None]] for entry in b])
        outputs = np.stack([np.r_[head @ at.g, at.c] for head in self.modes])
        encode = attention(self.modes @ at.position, x, values, outputs)
        embedding = Stack((Linear(start[:, : self.inputs]), encode))
        solve = attention(at.position, self.each_slot * at.y, at.c, at.z)
        last = Linear(np.r_[mean, at.variance])
        return Network(
            Transformer(embedding, self._layer(), Stack((solve, *readout, last))), depth, self.slots
        )

    def _layer(self) -> tuple[Block, ...]:
        at, (correction, double) = self.at, doubling_layer(self.at.g, self.at.y, self.one)
        if self.temperature is None:
            return correction, double
        # Over mirrored slots, a signed pair of heads has the weights sinh(s) / mean cosh(s) = s + O(s^3).
        signs, mask = np.array([1, -1])[:, None, None], MASKED * (self.one - at.is_slot)
        query = np.stack([np.r_[sign * at.y / self.temperature, self.one] for sign in signs])
        output = signs * correction.output * self.temperature * len(at.y) / 2
        return SoftmaxAttention(*attention(query, np.r_[at.g, mask], at.y, output)), double

    def respond(self, x: NDArray, output: NDArray) -> LinearAttention:
        """Each token gets sum_k z_k x modes[k] for its own x, and writes that through `output`."""
        return attention(x, self.each_slot * self.modes @ self.at.position, self.at.z, output[:, None])

    def sensitivities(self, x: NDArray, left: NDArray, right: NDArray) -> list[Block]:
        """Slot k gets the query's x times modes[k], and x times the combination of the modes that is its y."""
        ends = [(self.at.position, left), (self.at.y, right)]
        return [attention(self.modes @ z, x, self.is_query, output[:, None]) for z, output in ends]

    def variance(self, into: NDArray) -> list[Block]:
        """The query sums the slots' `left` times `right`, which is a quadratic form in H^-1."""
        at = self.at
        total = attention(self.is_query, self.each_slot * at.is_slot, at.share, into)
        return [FeedForward(at.left, at.right, at.share.T), total]

    def misfit(self, prior_entries: int) -> list[Block]:
        """`scale` becomes (chi^2 + prior_entries) / (the prompt's entries + prior_entries), and at least 1."""
        at, q = self.at, len(self.at.residual)
        errors = np.r_[self.encoder.to_b @ at.pair - at.residual, self.each_slot**0.5 * at.z]
        squares = FeedForward(errors, errors, at.chi_squared.T @ np.ones((1, len(errors))))
        total = attention(self.is_query, self.one, at.chi_squared, at.chi_squared)
        # Softmax does the division: each pair weighs q, and the query, which holds the sum, `prior_entries`.
        scores = np.log(q) * self.is_pair + np.log(prior_entries) * self.is_query + MASKED * at.is_slot
        masked = gated_units(
            (self.is_query, at.chi_squared, at.chi_squared.T), (self.one, at.chi_squared, -at.chi_squared.T)
        )
        mean = attention(self.one, scores, at.chi_squared / prior_entries + self.is_query, at.ratio)
        # A very cold softmax is a maximum, here of the query's ratio - 1 and the other tokens' 0.
        excess = FeedForward(self.is_query, at.ratio - self.one, at.excess.T)
        greatest = attention(self.one, COLD * at.excess, at.excess + self.one, at.scale)
        fitted = self.respond(self.encoder.to_x @ at.pair, at.residual)
        return [
            fitted,
            squares,
            total,
            masked,
            PooledSoftmaxAttention(*mean),
            excess,
            PooledSoftmaxAttention(*greatest),
        ]


def attention(query: NDArray, key: NDArray, value: NDArray, output: NDArray) -> LinearAttention:
    """A weight without an axis of heads is shared by all of them."""
    weights = query, key, value, output
    heads = max(len(W) if W.ndim == 3 else 1 for W in weights)
    return LinearAttention(*(np.broadcast_to(W, (heads, *W.shape[-2:])) for W in weights))
