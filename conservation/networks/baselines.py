"""Classic operator learning: networks that learn one operator each, and ignore the examples."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from conservation.networks.blocks import Architecture, Dense, Network, Prompt, normal, stack, through


class SingleOperator(Network):
    def trained_outputs(self, prompt: Prompt, dtype: DTypeLike) -> Array:
        return self.decode(None, prompt.conditions, dtype)


class FourierLayer(eqx.Module):
    """x + GELU(F^-1 R F x + W x), where F keeps the lowest Fourier modes and R mixes the channels of each."""

    spectral: Array  # (real and imaginary part, modes, width, width)
    local: Dense

    def __init__(self, size: Architecture, key: Array) -> None:
        keys = jax.random.split(key)
        self.spectral = normal(keys[0], (2, size.modes, size.width, size.width), 0.5 * size.width**-0.5)
        self.local = Dense(size.width, size.width, keys[1])

    def __call__(self, x: Array) -> Array:
        # Tuning: F is the real matrix `waves`, which at 100 cells is faster than an FFT.
        cells, modes = x.shape[1], self.spectral.shape[1]
        angle = 2 * jnp.pi / cells * (jnp.outer(jnp.arange(modes), jnp.arange(cells)) % cells).astype(x.dtype)
        waves = jnp.stack([jnp.cos(angle), jnp.sin(angle)]) * (2 / cells) ** 0.5
        amplitudes = jnp.einsum("pmx,bxi->mpbi", waves, x, precision="highest")
        real, imaginary = (
            jnp.einsum("mpbi,mio->pmbo", amplitudes, w, precision="highest") for w in self.spectral
        )
        mixed = jnp.stack([real[0] - imaginary[1], real[1] + imaginary[0]])
        return x + jax.nn.gelu(jnp.einsum("pmx,pmbo->bxo", waves, mixed, precision="highest") + self.local(x))


class Fno(SingleOperator):
    """The Fourier neural operator of Li et al. (2021), with residual layers."""

    embed: Dense
    blocks: FourierLayer
    project: Dense
    head: Dense

    def __init__(self, size: Architecture, key: Array) -> None:
        keys = jax.random.split(key, 4)
        self.embed, self.project = Dense(1, size.width, keys[0]), Dense(size.width, size.hidden, keys[1])
        self.blocks = stack(lambda key: FourierLayer(size, key), size.layers, keys[2])
        self.head = Dense(size.hidden, 1, keys[3], gain=0.1)

    def decode(self, context: None, questions: Array, dtype: DTypeLike) -> Array:
        x = through(self.blocks, self.embed(questions[..., None]), lambda block, x: block(x))
        return self.head(jax.nn.gelu(self.project(x)))[..., 0]


class Perceptron(eqx.Module):
    embed: Dense
    blocks: Dense
    head: Dense

    def __init__(self, inputs: int, size: Architecture, key: Array, gain: float) -> None:
        keys = jax.random.split(key, 3)
        self.embed = Dense(inputs, size.hidden, keys[0])
        self.head = Dense(size.hidden, size.width, keys[1], gain)
        self.blocks = stack(lambda key: Dense(size.hidden, size.hidden, key), size.layers, keys[2])

    def __call__(self, x: Array) -> Array:
        return self.head(through(self.blocks, self.embed(x), lambda dense, x: x + jax.nn.gelu(dense(x))))


class DeepOnet(SingleOperator):
    """The deep operator network of Lu et al. (2021). The trunk reads Fourier features of x, as x is periodic."""

    branch: Perceptron
    trunk: Perceptron
    modes: int = eqx.field(static=True)

    def __init__(self, size: Architecture, key: Array) -> None:
        keys = jax.random.split(key)
        self.branch = Perceptron(size.cells, size, keys[0], gain=0.1 * size.width**-0.5)
        self.trunk = Perceptron(2 * size.modes, size, keys[1], gain=1.0)
        self.modes = size.modes

    def decode(self, context: None, questions: Array, dtype: DTypeLike) -> Array:
        x = jnp.arange(questions.shape[1], dtype=jnp.float32) / questions.shape[1]
        k = jnp.arange(1, self.modes + 1, dtype=jnp.float32)
        angle = 2 * jnp.pi * jnp.outer(x, k)
        basis = self.trunk(jnp.hstack([jnp.cos(angle), jnp.sin(angle)]) / jnp.tile(k, 2) ** 0.5)
        return jnp.matmul(self.branch(questions), basis.T, precision="highest")
