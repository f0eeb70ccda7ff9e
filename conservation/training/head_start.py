"""Initial weights that let the paper's network learn in context from its first steps.

From random weights it first spends thousands of steps on finding a cell's neighbours, since its tokens hold x only
as a plain number. Here the first block turns x into sines and cosines. With those, heads of the second block read
a window of the condition around each cell, and later heads look up what became of similar windows in the examples.
None of this knows a flux or an equation. The first block and the embedding stay as they are: their terms nearly
cancel, and even small steps upset that. Every other weight is trained.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from conservation.networks import Architecture, PaperIcon, build
from conservation.networks.blocks import EXAMPLES, standardise
from conservation.networks.paper import CONDITION, QOI, ROLES

OFFSETS = (0, -0.1, 0.1, 0.04, -0.04, -0.2, 0.2, 0.015)  # in x, from a cell to the points of its window
PEAK = 7  # by how much a head's score favours the cell at its offset
PENALTY = 14  # and disfavours a token of the wrong pair or role
CONTRAST = 0.5  # the spread of the hidden units' weights on each value of u that a token holds


class Features(NamedTuple):
    """The directions in which a token holds each thing, as orthogonal rows. Layer norm only rescales them."""

    x: np.ndarray
    one: np.ndarray  # a constant, against which x is measured whatever the token's length
    u: np.ndarray
    pair: np.ndarray
    role: np.ndarray
    waves: np.ndarray  # cos and sin of 2 pi k x, for k = 1, 2, ...
    window: np.ndarray  # what each head of the second block has read
    found: np.ndarray  # and each later head


def _features(size: Architecture, rng: np.random.Generator) -> Features:
    waves = 2 * (size.cells // 8 + 3)
    counts = (1, 1, 1, EXAMPLES + 1, len(ROLES), waves, size.heads, size.heads)
    lengths = (0.5, 0.35, 0.3, 0.4, 0.4, waves**-0.5, 0.25, 0.25)  # a whole token has about length 1
    random = rng.standard_normal((size.width, sum(counts)))
    rows = size.width**0.5 * np.linalg.qr(random - random.mean(axis=0)).Q.T
    parts = np.split(rows, np.cumsum(counts)[:-1])
    return Features(*(length * part for length, part in zip(lengths, parts, strict=True)))


def _reader(rows: np.ndarray) -> np.ndarray:
    """The matrix that takes a token to its coefficients on these rows."""
    return np.linalg.pinv(rows)


def _make_waves(size: Architecture, held: Features, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights into and out of a quarter of the hidden units, which draw the waves as splines in x.

    Each unit bends at one knot, over about a cell. It rises away from the middle, so that little has to cancel.
    """
    knots = np.linspace(-0.1, 0.5, size.hidden // 8)
    x, one = _reader(held.x), _reader(held.one)
    up = size.cells * np.hstack([x - knots * one, -x - knots * one])
    tokens = np.asarray(standardise(jnp.asarray(tokens)))
    units = np.asarray(jax.nn.gelu(tokens @ up), float)
    angles = 2 * np.pi * np.outer(np.arange(size.cells) / size.cells, 1 + np.arange(len(held.waves) // 2))
    waves = np.stack([np.cos(angles), np.sin(angles)], axis=-1).reshape(size.cells, -1)
    ridge = units.T @ units + 1e-3 * np.eye(up.shape[1])
    return up, np.linalg.solve(ridge, units.T @ (tokens @ one * waves)) @ held.waves


def _look_aside(held: Features, offset: float) -> np.ndarray:
    """The matrix of the score that picks the cell at this offset, in a token's own pair."""
    angles = 2 * np.pi * offset * (1 + np.arange(len(held.waves) // 2))
    turn = scipy.linalg.block_diag(*([[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]] for a in angles))
    waves, pair = _reader(held.waves), _reader(held.pair)
    return (
        PEAK / len(angles) * waves @ turn @ waves.T - PENALTY * pair @ (1 - np.eye(len(held.pair))) @ pair.T
    )


def _only(held: Features, role: int) -> np.ndarray:
    """The matrix of the score that passes over the tokens of other roles."""
    return -PENALTY * _reader(held.one) * (_reader(held.role) @ np.not_equal(ROLES, role))


def head_start(size: Architecture, key: jax.Array) -> PaperIcon:
    """A folded network: small random weights, with the parts above added."""
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    held = _features(size, rng)
    network = jax.tree.map(np.array, jax.jit(build, static_argnums=0)(size, key))
    blocks = network.blocks
    for dense in (blocks.qkv, blocks.out, blocks.down, network.head):
        dense.weight[:] *= 0.1
    blocks.out.weight[0] = blocks.down.weight[0] = 0

    network.embed.weight[:] = np.vstack([held.x, held.u])
    network.embed.bias[:] = (held.one - held.x / 2)[0]
    network.places[:] = held.pair[:, None] + held.role
    x = np.arange(size.cells)[:, None] / size.cells
    up, down = _make_waves(size, held, x * held.x + network.embed.bias + network.places[0, 0])
    blocks.up.weight[0, :, : len(down)], blocks.down.weight[0, : len(down)] = up, down

    # u is a small part of a token. Let the hidden units bend within its range.
    values = _reader(np.vstack([held.u, held.window, held.found]))
    blocks.up.weight[1:] += (
        CONTRAST * values @ rng.standard_normal((size.layers - 1, values.shape[1], size.hidden))
    )

    window = _reader(held.window)
    for layer in range(1, size.layers):
        for head in range(size.heads):
            if layer == 1:
                score = _look_aside(held, OFFSETS[head]) + _only(held, CONDITION)
            elif head % 2:
                score = _look_aside(held, OFFSETS[(head + 3 * layer) % len(OFFSETS)])
            else:
                score = 2 * window @ window.T + _only(held, QOI)
            into = (held.window if layer == 1 else held.found)[head]
            columns = slice(head * size.width, (head + 1) * size.width)
            blocks.qkv.weight[layer, :, columns] += size.width**0.5 * score
            blocks.out.weight[layer, columns] += 0.7 * _reader(held.u) * into
    # An export keeps float16, so round now what training will not touch.
    return jax.tree.map(lambda weights: jnp.asarray(weights.astype(np.float16), jnp.float32), network)
