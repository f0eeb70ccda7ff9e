"""Training every weight of a tied transformer, from random values, through the generic forward pass.

Importing this module loads JAX. Training is in float32, and the weights come back as float64 NumPy arrays.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from numpy.typing import ArrayLike, NDArray

from icl_theory.systems import check_depth
from icl_theory.transformer import Array, LinearAttention, Saturation, Transformer, forward
from iclpde_errors import InputError

BATCH, WARM_UP = 32, 50
STRIDE = 50  # steps per compiled call. Its shapes are then the same for any number of steps and tasks
LARGEST_TOKEN = 3.0  # rms. A layer has the degree 6 in the tokens, so without a limit a few layers overflow
ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.zero_nans(), optax.scale_by_adam(b2=0.99))


def train(
    like: Transformer,
    tokens: ArrayLike,
    z: ArrayLike,
    depth: int,
    rng: np.random.Generator,
    *,
    steps: int = 2000,
    clip: float = 3.0,
) -> Transformer:
    """Weights with the shapes of `like`, trained so that `forward(weights, tokens, depth)` gives z.

    No value of `like` is used. The layer gets a last block, a `Saturation`, so that no depth overflows.
    The loss is the squared error per coordinate. Above `clip` it grows as a logarithm, so a prompt that goes
    wrong still pulls on the weights. Entries of `tokens` (tasks, count, channels) and z (tasks, K) must be of order 1.
    Linear heads sum over the tokens, so their weights are scaled for this count of tokens and suit no other.
    """
    tokens, z = np.asarray(tokens, dtype=float), np.asarray(z, dtype=float)
    check_depth(depth)
    channels, unknowns = np.shape(like.embedding[0])[-1], np.shape(like.readout[-1])[-2]
    if tokens.ndim != 3 or tokens.shape[2] != channels or z.shape != (len(tokens), unknowns) or not z.size:
        raise InputError(
            f"Got tokens of shape {tokens.shape} and z of shape {z.shape}; needed (tasks, count, {channels}) "
            f"and (tasks, {unknowns}). Make the tokens with the routing's own `tokens(G, b)`."
        )
    sizes = np.sqrt([np.mean(tokens[..., :unknowns] ** 2), np.mean(z**2)])
    if not (np.isfinite(tokens).all() and sizes.min() > 1 / 3 and sizes.max() < 3 and sizes[1] ** 2 < clip):
        raise InputError(
            f"Got G of rms {sizes[0]:.3g} and z of rms {sizes[1]:.3g}; needed finite tokens, both rms "
            f"between 1/3 and 3, and that of z below sqrt(clip) = {clip**0.5:.3g}. Scale G and z to unit "
            "variance."
        )
    like = like._replace(layer=tuple(block for block in like.layer if not isinstance(block, Saturation)))
    start = jax.tree.map(lambda W: rng.normal(scale=0.5 / np.sqrt(W.shape[-1]), size=W.shape), like)
    weights = minimise(_loss(depth, clip), start, (tokens, z), rng, steps=steps)
    return _network(weights, tokens.shape[1], depth)


def minimise[Weights](
    loss: Callable[..., Array],
    weights: Weights,
    data: Sequence[NDArray],
    rng: np.random.Generator,
    *,
    steps: int,
    rate: float = 0.02,
) -> Weights:
    """Adam on the mean of loss(weights, *batch), with a rate that warms up and then falls linearly to 0.

    The first axis of each array in `data` runs over the tasks. A batch whose gradient overflows is ignored.
    """
    if steps < 0 or steps % STRIDE:
        raise InputError(f"Got {steps} steps; needed a multiple of {STRIDE}, such as 2000.")
    weights = jax.tree.map(lambda W: np.asarray(W, np.float32), weights)
    data = [array.astype(np.float32) for array in data]
    rates = rate * np.minimum(np.arange(steps) / WARM_UP, np.linspace(1, 0, steps))
    state = ADAM.init(np.zeros(sum(W.size for W in jax.tree.leaves(weights)), np.float32))
    for stride in rates.astype(np.float32).reshape(-1, STRIDE):
        tasks = rng.integers(len(data[0]), size=(STRIDE, BATCH))
        weights, state = jax.block_until_ready(
            _descend(loss, weights, state, [array[tasks] for array in data], stride)
        )
    return jax.tree.map(lambda W: np.asarray(W, np.float64), weights)


@partial(jax.jit, static_argnums=0)
def _descend(loss: Callable[..., Array], weights: Any, state: Any, batches: Any, rates: Array) -> Any:
    start, unravel = ravel_pytree(weights)

    def step(carry: Any, inputs: Any) -> Any:
        (flat, state), (batch, rate) = carry, inputs
        direction, state = ADAM.update(jax.grad(lambda x: loss(unravel(x), *batch).mean())(flat), state)
        return (flat - rate * direction, state), None

    with jax.default_matmul_precision("highest"):  # a GPU would otherwise round each product to TF32
        (flat, state), _ = jax.lax.scan(step, (start, state), (batches, rates))
    return unravel(flat), state


@cache  # JAX compiles again for each new function object, so equal arguments must give the same one
def _loss(depth: int, clip: float) -> Callable[[Transformer, Array, Array], Array]:
    def loss(weights: Transformer, tokens: Array, z: Array) -> Array:
        estimate = forward(_network(weights, tokens.shape[-2], depth), tokens, depth)
        error = jnp.mean((estimate - z) ** 2, axis=-1)
        return jnp.minimum(error, clip) + clip * jnp.log(jnp.maximum(error / clip, 1))

    return loss


def _network(weights: Transformer, count: int, depth: int) -> Transformer:
    """Each block's output is shared among the layers, and linear attention takes the mean over `count` tokens, as
    softmax does. So weights of order 1 change a token by order 1 in all. The layer ends by saturating."""

    def scaled(block: Any) -> Any:
        shares = max(depth, 1) * (count if isinstance(block, LinearAttention) else 1)
        return type(block)(*block[:-1], block[-1] / shares)

    return weights._replace(layer=(*map(scaled, weights.layer), Saturation(LARGEST_TOKEN)))
