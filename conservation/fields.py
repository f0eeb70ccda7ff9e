"""Random initial data: the periodic Gaussian field of Yang and Osher's equation (17)."""

import jax
import jax.numpy as jnp
from jax import Array

LIMIT = 3.0  # the paper drops fields that leave [-3, 3]


def covariance(distance: Array, length_scale: Array | float = 1.0) -> Array:
    return jnp.exp(-(1 - jnp.cos(2 * jnp.pi * distance)) / length_scale**2)


def gaussian_fields(key: Array, count: int, cells: int = 100, length_scale: Array | float = 1.0) -> Array:
    """(count, cells) float32 draws. `length_scale` is a number, or (count, 1)."""
    # The covariance is circulant, so its square root is a Fourier multiplier.
    kernel = covariance(jnp.arange(cells, dtype=jnp.float32) / cells, length_scale)
    spectrum = jnp.fft.rfft(kernel).real
    resolved = spectrum > 1e-6 * spectrum[..., :1]  # the rest is round-off, which a square root would magnify
    white = jax.random.normal(key, (count, cells), jnp.float32)
    return jnp.fft.irfft(jnp.sqrt(jnp.where(resolved, spectrum, 0)) * jnp.fft.rfft(white), cells)


def initial_fields(key: Array, count: int, cells: int = 100, length_scale: Array | float = 1.0) -> Array:
    """Gaussian fields, each redrawn until it lies within [-3, 3]."""

    def too_large(fields: Array) -> Array:
        return jnp.abs(fields).max(axis=-1, keepdims=True) > LIMIT

    def redraw(state: tuple[Array, Array]) -> tuple[Array, Array]:
        key, fields = state
        key, draw = jax.random.split(key)
        return key, jnp.where(too_large(fields), gaussian_fields(draw, count, cells, length_scale), fields)

    start = key, jnp.full((count, cells), jnp.inf, jnp.float32)
    return jax.lax.while_loop(lambda state: too_large(state[1]).any(), redraw, start)[1]
