"""A generic GPT-style transformer for in-context regression, as a baseline. Loads JAX.

It has causal softmax attention, layer norm, GELU blocks, learned positions and untied layers. A token holds one
load and the whole pair before it, so every position predicts its load's solution from all the earlier pairs.
"""

from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from icl_theory.experiments.descent import Scaling
from icl_theory.trained import minimise
from icl_theory.transformer import Array

HEADS = 4
RATE = 3e-3

Weights = dict[str, Array]


@dataclass(frozen=True, eq=False)
class GPT:
    scaling: Scaling
    weights: Weights

    @classmethod
    def trained(
        cls,
        f: NDArray,
        u: NDArray,
        rng: np.random.Generator,
        *,
        pairs: int,
        width: int,
        layers: int,
        steps: int,
    ) -> Self:
        """From f and u of shape (tasks, count, d), for prompts of up to `pairs` pairs."""
        shapes = {
            "embedding": (2 * f.shape[-1] + u.shape[-1], width),
            "positions": (pairs + 1, width),
            "attention": (layers, width, 3 * width),
            "merge": (layers, width, width),
            "up": (layers, width, 4 * width),
            "down": (layers, 4 * width, width),
            "readout": (width, u.shape[-1]),
        }
        start = {name: 0.02 * rng.standard_normal(shape) for name, shape in shapes.items()}
        start["bias"] = np.zeros((layers, 4 * width))
        scaling = Scaling.of(f, u)
        examples = scaling.examples(f, u, pairs + 1, rng)
        return cls(scaling, minimise(_loss, start, examples, rng, steps=steps, rate=RATE))

    def predict(self, f: NDArray, u: NDArray, new_f: NDArray) -> NDArray:
        """With a leading axis of tasks."""
        x, y = self.scaling.pairs(f, u)
        queries = (new_f * self.scaling.to_x).swapaxes(0, 1)[:, :, None]
        answers = [_forward(self.weights, np.concatenate([x, query], 1), y)[:, -1] for query in queries]
        return self.scaling.u(new_f, np.stack(answers, 1))


@jax.jit
def _forward(weights: Weights, x: Array, y: Array) -> Array:
    """The predictions for all the loads x, from y for all but the last."""
    before = jnp.pad(jnp.concatenate([x[:, :-1], y], -1), [(0, 0), (1, 0), (0, 0)])
    stream = jnp.concatenate([x, before], -1) @ weights["embedding"] + weights["positions"][: x.shape[1]]

    def layer(stream: Array, own: list[Array]) -> tuple[Array, None]:
        attention, merge, up, bias, down = own
        heads = (jax.nn.standardize(stream) @ attention).reshape(*stream.shape[:2], 3 * HEADS, -1)
        messages = jax.nn.dot_product_attention(*jnp.split(heads, 3, axis=2), is_causal=True)
        stream += messages.reshape(stream.shape) @ merge
        return stream + jax.nn.gelu(jax.nn.standardize(stream) @ up + bias) @ down, None

    stream, _ = jax.lax.scan(
        layer, stream, [weights[name] for name in ("attention", "merge", "up", "bias", "down")]
    )
    return stream @ weights["readout"]  # a last layer norm would hide the size of the load


def _loss(weights: Weights, x: Array, y: Array) -> Array:
    return (_forward(weights, x, y[:, :-1]) - y) ** 2
