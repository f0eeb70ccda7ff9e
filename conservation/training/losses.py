"""The loss of one prompt. `progress` runs from 0 to 1 over the training."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from conservation.networks.blocks import EXAMPLES, Network, Prompt

Loss = Callable[[Network, Prompt, Array, DTypeLike], Array]


def errors(network: Network, prompt: Prompt, dtype: DTypeLike) -> Array:
    predictions = network.trained_outputs(prompt, dtype)
    return (predictions - prompt.qois[-len(predictions) :]) * prompt.unit


def l2(network: Network, prompt: Prompt, progress: Array, dtype: DTypeLike) -> Array:
    """The paper's equation (8)."""
    return jnp.mean(errors(network, prompt, dtype) ** 2)


def l1(network: Network, prompt: Prompt, progress: Array, dtype: DTypeLike) -> Array:
    """L1 of the error and of its integral, which is the distance that mass would have to move.

    The integral matters most in reverse. Many pasts lead to the same shock, and the pointwise median, which plain L1
    would learn, is not one of them. But they all put the same mass into the shock, and the integral measures that.
    """
    error = errors(network, prompt, dtype)
    misplaced = jnp.cumsum(error - error.mean(axis=-1, keepdims=True), axis=-1) / error.shape[-1]
    misplaced -= misplaced.mean(axis=-1, keepdims=True)
    return jnp.abs(error).mean() + jnp.where(prompt.reverse, 30, 5) * jnp.abs(misplaced).mean()


def consistency(network: Network, forward: Prompt, dtype: DTypeLike) -> Array:
    """Equation (9): a frozen copy, shown the other pairs, must take each hindcast back to its condition."""
    backward = forward._replace(conditions=forward.qois, qois=forward.conditions, reverse=~forward.reverse)
    hindcasts = network.trained_outputs(backward, dtype)
    frozen = jax.lax.stop_gradient(network)
    pairs = np.arange(len(forward.qois))
    scored = pairs[-len(hindcasts) :]

    def recover(others: Array, hindcasts: Array) -> Array:
        examples = forward.conditions[others], forward.qois[others]
        context = frozen.encode(*examples, forward.used, forward.reverse, dtype)
        return frozen.decode(context, hindcasts, dtype)

    if scored[0] >= EXAMPLES:  # the questions share their examples
        recovered = recover(jnp.arange(EXAMPLES), hindcasts)
    else:
        others = jnp.array([pairs[pairs != i] for i in scored])
        recovered = jax.vmap(recover)(others, hindcasts[:, None])[:, 0]
    return jnp.mean(((recovered - forward.qois[scored]) * forward.unit) ** 2)


def l2_and_consistency(network: Network, prompt: Prompt, progress: Array, dtype: DTypeLike) -> Array:
    return (l2(network, prompt, progress, dtype) + consistency(network, prompt, dtype)) / 2


def l2_and_ramped_consistency(network: Network, prompt: Prompt, progress: Array, dtype: DTypeLike) -> Array:
    """The weight rises from 0 to 1 over the first half, while the frozen copy becomes a useful solver."""
    weight = jnp.minimum(2 * progress, 1)
    return (l2(network, prompt, progress, dtype) + weight * consistency(network, prompt, dtype)) / 2


LOSSES: dict[str, Loss] = {
    "l1": l1,
    "l2": l2,
    "consistency": l2_and_consistency,
    "ramped": l2_and_ramped_consistency,
}
BOTH_WAYS = ("consistency", "ramped")  # these take forward prompts, and reverse each one themselves
