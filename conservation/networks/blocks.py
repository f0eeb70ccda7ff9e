"""What the networks share: their description, their interface, and layers.

Weights are float32. A layer multiplies in the precision of its input, so a GPU can train in 16 bits.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

EXAMPLES = 5  # in a training prompt


@dataclass(frozen=True)
class Architecture:
    kind: Literal["compact", "paper", "fno", "deeponet"]
    width: int
    layers: int
    hidden: int
    heads: int = 0
    head_size: int = 0
    example_layers: int = 0  # of the compact network
    modes: int = 0  # Fourier modes, of the two baselines
    cells: int = 100
    folded: bool = False  # of the paper's network, whose module explains it
    head_start: bool = False  # of a folded one: see the training module of that name


class Prompt(NamedTuple):
    """Pairs from one operator. The first `EXAMPLES` are examples where `used`; the rest are questions."""

    conditions: Array  # (pairs, cells)
    qois: Array
    used: Array  # (EXAMPLES,) bool
    reverse: Array
    unit: Array  # of u, after the change of variables


class Network(eqx.Module):
    """Maps one prompt's examples to a context, and with it (questions, cells) to their QoIs."""

    def encode(self, conditions: Array, qois: Array, used: Array, reverse: Array, dtype: DTypeLike) -> Any:
        return None

    def decode(self, context: Any, questions: Array, dtype: DTypeLike) -> Array:
        raise NotImplementedError

    def trained_outputs(self, prompt: Prompt, dtype: DTypeLike) -> Array:
        """Predictions for the prompt's last pairs, as many as training scores."""
        examples = prompt.conditions[:EXAMPLES], prompt.qois[:EXAMPLES]
        context = self.encode(*examples, prompt.used, prompt.reverse, dtype)
        return self.decode(context, prompt.conditions[EXAMPLES:], dtype)


def normal(key: Array, shape: tuple[int, ...], deviation: float) -> Array:
    return deviation * jax.random.normal(key, shape, jnp.float32)


def _precision(x: Array) -> str | None:
    """Without "highest", a GPU keeps three digits of a float32 product."""
    return "highest" if x.dtype == jnp.float32 else None


class Dense(eqx.Module):
    weight: Array  # (inputs, outputs)
    bias: Array

    def __init__(self, inputs: int, outputs: int, key: Array, gain: float = 1.0) -> None:
        self.weight = normal(key, (inputs, outputs), gain * inputs**-0.5)
        self.bias = jnp.zeros(outputs, jnp.float32)

    def __call__(self, x: Array) -> Array:
        return jnp.matmul(x, self.weight.astype(x.dtype), precision=_precision(x)) + self.bias.astype(x.dtype)


def standardise(x: Array) -> Array:
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred * jax.lax.rsqrt(jnp.mean(centred**2, axis=-1, keepdims=True) + 1e-6)


def _scores(queries: Array, keys: Array, dtype: DTypeLike) -> Array:
    return jnp.einsum(
        "...qhsd,...khd->...hqsk", queries, keys, precision=_precision(keys), preferred_element_type=dtype
    )


@jax.custom_jvp
def _attention_weights(queries: Array, keys: Array, bias: Array) -> Array:
    scores = _scores(queries, keys, jnp.float32) * keys.shape[-1] ** -0.5
    return jax.nn.softmax(scores + bias).astype(keys.dtype)


@_attention_weights.defjvp
def _attention_weights_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    # Tuning: the usual rule would keep the scores in float32 for the gradient, and multiply in float32.
    (queries, keys, _), (d_queries, d_keys, d_bias) = primals, tangents
    weights = _attention_weights(*primals)
    d_scores = _scores(d_queries, keys, keys.dtype) + _scores(queries, d_keys, keys.dtype)
    change = d_scores.astype(jnp.float32) * keys.shape[-1] ** -0.5 + d_bias
    change -= (weights * change).sum(axis=-1, keepdims=True)
    return weights, (weights * change).astype(keys.dtype)


def attend(queries: Array, keys: Array, values: Array, bias: Array | float = 0.0) -> Array:
    """Softmax attention on (..., tokens, heads, size). `bias` is added to the (..., heads, query, key) scores.

    Keys and values may have a single head, which all heads of the queries then share.
    """
    queries = queries.reshape(*queries.shape[:-2], keys.shape[-2], -1, keys.shape[-1])
    weights = _attention_weights(queries, keys, jnp.atleast_1d(jnp.float32(bias))[..., None, :])
    mixed = jnp.einsum("...hqsk,...khd->...qhsd", weights, values, precision=_precision(values))
    return mixed.reshape(*mixed.shape[:-3], -1)


def hide(visible: ArrayLike) -> Array:
    """A mask as an attention bias."""
    return jnp.where(visible, jnp.float32(0), jnp.float32(-1e9))


def split_heads(x: Array, parts: int, heads: int) -> list[Array]:
    return [part.reshape(*x.shape[:-1], heads, -1) for part in jnp.split(x, parts, axis=-1)]


def stack[Layer](make: Callable[[Array], Layer], count: int, key: Array) -> Layer:
    """`count` layers as one, with a leading axis on each weight."""
    return jax.vmap(make)(jax.random.split(key, count))


def through[Layer](layers: Layer, x: Array, apply: Callable[[Layer, Array], Array]) -> Array:
    """Apply stacked layers in turn."""
    unroll = jax.default_backend() != "cpu"  # a GPU runs faster unrolled, and a CPU compiles faster as a loop
    return jax.lax.scan(lambda x, layer: (apply(layer, x), None), x, layers, unroll=unroll)[0]
