"""The network of `icl_theory.learning.network`, trained by gradient descent on the query loss. Loads JAX.

The weights that belong to the family are trained: the modes, from random values, and the mean operator. They
fill the encoder and the read-out. The tied layer is the same for every family, and keeps its constructed weights.
"""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from icl_theory.learning.network import Encoder, Network, Wiring
from icl_theory.trained import minimise
from icl_theory.transformer import Array

DEPTH, STEP = 24, 2.0**-20
RATE = 0.02
TEMPERATURES = {"linear": None, "softmax": 4.0}  # the scores y_j . g_l stay between -1 and 1


class Scaling(NamedTuple):
    """x is f, and y is what the tasks' pooled map leaves of u. Each is scaled to an rms of 1."""

    to_x: float
    pooled: NDArray
    size: float

    @classmethod
    def of(cls, f: NDArray, u: NDArray) -> Self:
        f, u = f.reshape(-1, f.shape[-1]), u.reshape(-1, u.shape[-1])
        pooled = np.linalg.solve(f.T @ f, f.T @ u)
        return cls(1 / float(np.std(f)), pooled, float(np.std(u - f @ pooled)))

    def pairs(self, f: NDArray, u: NDArray) -> tuple[NDArray, NDArray]:
        return f * self.to_x, (u - f @ self.pooled) / self.size

    def u(self, f: NDArray, y: Array) -> NDArray:
        return f @ self.pooled + self.size * np.asarray(y, float)

    def examples(self, f: NDArray, u: NDArray, length: int, rng: np.random.Generator) -> list[NDArray]:
        """x and y of the tasks' pairs, cut into sequences of this length, in four random orders."""
        orders = [rng.permutation(f.shape[1])[: f.shape[1] // length * length] for _ in range(4)]
        sides = [side.astype(np.float32) for side in self.pairs(f, u)]
        return [side[:, np.concatenate(orders)].reshape(-1, length, side.shape[-1]) for side in sides]


class Weights(NamedTuple):
    """y = x (mean + sum_k z_k modes[k]) / sqrt(d) + noise of the deviation exp(`log_noise`)."""

    mean: Array
    modes: Array
    log_noise: Array


@dataclass(frozen=True, eq=False)
class TiedNetwork:
    scaling: Scaling
    weights: Weights
    heads: str

    @classmethod
    def trained(
        cls,
        f: NDArray,
        u: NDArray,
        rng: np.random.Generator,
        *,
        heads: str,
        pairs: int,
        modes: int,
        steps: int,
    ) -> Self:
        """From f and u of shape (tasks, count, d). An example has a prompt of `pairs`, and as many queries."""
        scaling, shape = Scaling.of(f, u), (f.shape[-1], u.shape[-1])
        start = Weights(np.zeros(shape), 0.1 * rng.standard_normal((*shape, modes)), np.zeros(()))
        examples = scaling.examples(f, u, 2 * pairs, rng)
        return cls(scaling, minimise(_query_loss(heads), start, examples, rng, steps=steps, rate=RATE), heads)

    def predict(self, f: NDArray, u: NDArray, new_f: NDArray) -> NDArray:
        """With a leading axis of tasks. It equals `network` up to round-off, and is much quicker."""
        y = _answer(self.weights, *self.scaling.pairs(f, u), new_f * self.scaling.to_x, self.heads)
        return self.scaling.u(new_f, y)

    @property
    def network(self) -> Network:
        """Its variances were not trained, and are 0."""
        (to_x, pooled, size), (mean, modes, log_noise) = self.scaling, self.weights
        (points, outputs), noise = pooled.shape, size * np.exp(log_noise)
        mean, modes = pooled + size * to_x * mean / points**0.5, size * modes / points**0.5
        to_b = np.c_[-mean.T, np.eye(outputs), np.zeros(outputs)] / noise
        encoder = Encoder(to_x * np.eye(points, points + outputs + 1), to_b, modes / noise, points)
        wiring = Wiring(encoder, TEMPERATURES[self.heads])
        query, u = wiring.at.new_f[:-1], wiring.at.u
        return wiring.network(DEPTH, STEP, [wiring.respond(to_x * query, noise * u)], u + mean.T @ query)


@partial(jax.jit, static_argnames="heads")
def _answer(weights: Weights, x: Array, y: Array, queries: Array, heads: str) -> Array:
    """What the forward pass computes, without the products of channels that hold zeros."""
    p, _, K = weights.modes.shape
    noise, mean, modes = jnp.exp(weights.log_noise), weights.mean / p**0.5, weights.modes / p**0.5
    G = jnp.tensordot(x, modes / noise, 1).reshape(len(x), -1, K)
    b = ((y - x @ mean) / noise).reshape(len(x), 1, -1)
    layer = partial(_layer, G.mT @ G + jnp.eye(K), TEMPERATURES[heads])
    Y = jnp.broadcast_to(STEP * jnp.eye(K, dtype=G.dtype), (len(x), K, K))
    Y = jax.lax.fori_loop(0, DEPTH, lambda _, Y: layer(Y), Y)
    return queries @ (mean + jnp.tensordot((b @ G @ Y)[:, 0], modes, (1, 2)))


def _layer(H: Array, temperature: float | None, Y: Array) -> Array:
    weights = Y @ H.mT
    if temperature is not None:
        scores = weights / temperature
        weights = temperature * jnp.sinh(scores) / jnp.cosh(scores).mean(axis=-1, keepdims=True)
    return 2 * Y - weights @ Y


@cache  # as in `icl_theory.trained`
def _query_loss(heads: str) -> Any:
    def loss(weights: Weights, x: Array, y: Array) -> Array:
        (x, queries), (y, answers) = jnp.split(x, 2, axis=1), jnp.split(y, 2, axis=1)
        return (_answer(weights, x, y, queries, heads) - answers) ** 2

    return loss
