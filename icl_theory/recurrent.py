"""Weights that make one tied layer one preconditioned Richardson step.

A token's channels are (g_j, b_j, 1, r_j, z, message), and every token holds the same z. Attention writes
Z^T r into the message, for a matrix Z that each variant defines. The feed-forward block then sets
z <- z + B (message - ridge z) and r_j <- b_j - g_j . z. Its K gated units g_jk * z_k form that product.

The weights depend on K and on the number of rows, never on the rows' values. Only a preconditioner that the
caller computes from the prompt, such as `best_scalar(H)` or `jacobi(H)`, brings in facts about H.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from icl_theory.iterations import as_preconditioner, refuse_divergence
from icl_theory.systems import check_depth, check_ridge, checked_system, normal_matrix
from icl_theory.tokens import channels, row_tokens
from icl_theory.transformer import Array, Block, FeedForward, Linear, Transformer, forward
from iclpde_errors import InputError


class Layout(NamedTuple):
    """For each channel, the matrix that reads it from a token. `evidence` is g_j r_j, for vector values only."""

    g: NDArray
    b: NDArray
    one: NDArray
    r: NDArray
    z: NDArray
    message: NDArray
    evidence: NDArray

    @classmethod
    def of(cls, unknowns: int, evidence: bool = False) -> Layout:
        return cls(*channels(unknowns, 1, 1, 1, unknowns, unknowns, unknowns if evidence else 0))


@dataclass(frozen=True)
class Routing:
    """An attention variant: `blocks` write the message Z^T r, and `instruments(G)` gives that Z in closed form.

    `rows` is the prompt length that the weights were scaled for, or None if they suit any.
    """

    layout: Layout
    blocks: tuple[Block, ...]
    instruments: Callable[[NDArray], NDArray]
    rows: int | None = None
    tokens: Callable[[Array, Array], Array] = row_tokens


@dataclass(frozen=True)
class RichardsonTransformer:
    """A routing, followed by the feed-forward block that takes the step B (a number or a matrix)."""

    routing: Routing
    preconditioner: ArrayLike
    ridge: float = 0.0
    momentum: float = 0.0

    def __call__(self, G: ArrayLike, b: ArrayLike, depth: int, *, every_layer: bool = False) -> NDArray:
        """Run the forward pass on (G, b), having checked the input and that the step does not diverge."""
        G, b = self._checked(G, b)
        check_depth(depth)
        H = normal_matrix(G, self.ridge, self.routing.instruments(G))
        refuse_divergence(H, self.preconditioner, self.momentum)
        return forward(self.weights, self.routing.tokens(G, b), depth, every_layer=every_layer)

    def fixed_point(self, G: ArrayLike, b: ArrayLike) -> NDArray:
        """The limit of infinite depth: (Z^T G + ridge I) z = Z^T b, in the subspace that the steps reach."""
        G, b = self._checked(G, b)
        Z, B = self.routing.instruments(G), as_preconditioner(self.preconditioner, G.shape[-1])
        gain = B @ normal_matrix(G, self.ridge, Z)
        left, singular, _ = np.linalg.svd(gain)
        reached = (singular > 1e-14 * singular[..., :1])[..., None, :]
        U = left * reached  # a basis of the range of B H, padded with zero columns
        restricted = U.mT @ gain @ U + np.eye(G.shape[-1]) * ~reached
        return (U @ np.linalg.solve(restricted, U.mT @ B @ Z.mT @ b[..., None]))[..., 0]

    @property
    def weights(self) -> Transformer:
        g, b, one, r, z, *_ = self.routing.layout
        embedding = np.hstack([g.T, b.T + r.T, one.T])  # z = 0, so r_j = b_j
        return Transformer(Linear(embedding), (*self.routing.blocks, self._step()), Linear(z))

    def _step(self) -> FeedForward:
        check_ridge(self.ridge)
        g, b, one, r, z, message, _ = self.routing.layout
        B, each = as_preconditioner(self.preconditioner, len(g)), np.ones((len(g), 1))
        gradient = message - self.ridge * z
        # Each line is (gate, up, down). A gate on the constant channel makes its units linear.
        return gated_units(
            (each @ one, gradient, z.T @ B + self.momentum * message.T),  # z += B gradient
            (each @ one, message, -message.T),  # the old message is erased
            (one, b - r, r.T),  # r_j = b_j ...
            (g, z + B @ gradient, -r.T @ each.T),  # ... - g_j . z, at the new z
        )

    def _checked(self, G: ArrayLike, b: ArrayLike) -> tuple[NDArray, NDArray]:
        G, b = checked_system(G, b, self.ridge)
        shape = (self.routing.rows or G.shape[-2], len(self.routing.layout.g))
        if G.shape[-2:] != shape:
            raise InputError(
                f"Got G with {G.shape[-2]} rows and {G.shape[-1]} columns, but these weights need {shape[0]} "
                f"and {shape[1]}. Build the routing for this shape."
            )
        return G, b


def gated_units(*groups: tuple[NDArray, NDArray, NDArray]) -> FeedForward:
    """Join groups of hidden units, each given as (gate, up, down), into one block."""

    def join(parts: tuple[NDArray, ...], axis: int) -> NDArray:
        batch = np.broadcast_shapes(*(part.shape[:-2] for part in parts))
        return np.concatenate([np.broadcast_to(part, batch + part.shape[-2:]) for part in parts], axis=axis)

    gates, ups, downs = zip(*groups, strict=True)
    return FeedForward(join(gates, -2), join(ups, -2), join(downs, -1))
