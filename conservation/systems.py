"""`solve` for a system, or for a law with a source. Their wave speeds can grow, so each step finds its own."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from conservation import balance, weno
from conservation.scheme import MOST_STEPS, SAFE_FRACTION
from iclpde_errors import InputError

SQUARINGS = 5
SOURCE_STEP = 0.1  # the share by which a source may change u in one step
BROKE_DOWN = (
    "The solution became NaN or infinite before t = {:.6g}. It may have blown up, or left the values for which the "
    "flux is defined, as a depth or a pressure does that reaches 0."
)
Field = Callable[[Array], Array]


def solve_system(
    u0: np.ndarray,
    flux: Callable[..., Any],
    source: Callable[..., Any] | None,
    intervals: np.ndarray,
    *,
    length: float,
    dt: float | None,
    periodic: bool,
    viscosity: float,
    alpha: float | None,
) -> np.ndarray:
    """(lines, components, cells) -> (lines, intervals, components, cells), in float64."""
    lines, components, cells = u0.shape
    # WENO's epsilon suits data of size 1. A component that starts flat takes its own size, or else the largest.
    sizes = [np.ptp(u0, axis=-1) / 2, np.abs(u0).max(axis=-1), np.abs(u0).max(axis=(1, 2))[:, None]]
    unit = np.select([size > 0 for size in sizes], sizes, 1).T[:, None]
    dx, held = length / cells, np.zeros((2, lines), bool)
    ends = balance.Ends(np.full(lines, periodic), held, 0.0 * held, np.zeros((2, 2, components, lines)))
    f, s = _on_arrays(flux, "flux", unit, 1), source and _on_arrays(source, "source", unit, dx)

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        u, left, count = state
        faces = jnp.concatenate([u, (u[:, 1:] + u[:, :-1]) / 2], axis=1)  # a jump can hide faster waves
        needed = weno.MARGIN * _radius(_jacobians(f, faces))
        dissipation = needed if alpha is None else alpha + 0 * needed
        stable = weno.longest_stable_step(weno.Scheme(1, jnp.maximum(needed, dissipation), viscosity / dx))
        longest = SAFE_FRACTION * stable
        if s is not None:  # the source changes little in a step, and so do the values
            growth = jnp.max(jnp.abs(s(u)) / (1 + jnp.abs(u)), axis=(0, 1))
            longest = 1 / (1 / longest + (_radius(_jacobians(s, u)) + growth) / SOURCE_STEP)
        duration = jnp.minimum(left, longest if dt is None else jnp.minimum(longest, dt / dx))
        equation = balance.Equation(f, s, viscosity / dx, dissipation)
        return balance.advance(u, equation, ends, duration, jnp.int32(1)), left - duration, count + 1

    @jax.jit
    def cross(u: Array, duration: Array) -> tuple[Array, Array, Array]:
        start = u, jnp.full(lines, duration / dx), jnp.int32(0)
        return lax.while_loop(
            lambda state: (state[1] > 0).any() & (state[2] < MOST_STEPS // cells), step, start
        )

    frames = []
    with jax.enable_x64(True):
        u = jnp.asarray(np.moveaxis(u0, 0, -1) / unit, float)
        _require_hyperbolic(np.asarray(_jacobians(f, u)))
        for time, duration in zip(np.cumsum(intervals), intervals, strict=True):
            u, left, _ = cross(u, duration)
            if not np.isfinite(u).all() or not np.isfinite(left).all():
                raise InputError(BROKE_DOWN.format(time))
            if left.any():
                raise InputError(
                    f"Reaching t = {time:.6g} takes over {MOST_STEPS // cells:,} steps. Check the units."
                )
            frames.append(np.asarray(u) * unit)
    return np.moveaxis(frames, -1, 0)


def _on_arrays(function: Callable[..., Any], name: str, unit: np.ndarray, factor: float) -> Field:
    """The user's function of each component, as one of (components, cells, lines) values in those units."""

    def field(u: Array) -> Array:
        try:
            values = function(*(u * unit))
        except TypeError as error:
            raise InputError(
                f"The {name} must take {len(u)} arrays, one for each component, and use arithmetic and jax.numpy. "
                f"Python said: {str(error).splitlines()[0]}"
            ) from error
        values = values if isinstance(values, tuple | list) or jnp.ndim(values) == u.ndim else [values]
        if len(values) != len(u):
            raise InputError(f"The {name} gives {len(values)} values, but there are {len(u)} components.")
        return factor / unit * jnp.stack([value + jnp.zeros_like(u[0]) for value in values])

    return field


def _jacobians(field: Field, u: Array) -> Array:
    """(components, components, cells, lines)."""
    directions = jnp.eye(len(u))[:, :, None, None] + 0 * u
    return jnp.stack([jax.jvp(field, (u,), (direction,))[1] for direction in directions], axis=1)


def _radius(matrices: Array) -> Array:
    """A close upper bound on each line's largest eigenvalue: Gelfand's |A^n|^(1/n), by repeated squaring."""
    radius = jnp.ones(())
    for k in range(SQUARINGS + 1):
        norm = jnp.abs(matrices).sum(axis=1).max(axis=0) + 1e-300
        radius, matrices = radius * norm ** (0.5**k), matrices / norm
        matrices = jnp.sum(matrices[:, :, None] * matrices[None], axis=1)
    return jnp.max(radius, axis=0)


def _require_hyperbolic(jacobians: np.ndarray) -> None:
    if not np.isfinite(jacobians).all():
        raise InputError("The flux has no finite slope at some of the initial values, as at a depth of 0.")
    speeds = np.linalg.eigvals(np.moveaxis(jacobians, (0, 1), (-2, -1)))
    if np.abs(speeds.imag).max() > 1e-4 * np.abs(speeds).max():
        raise InputError(
            "The system has complex wave speeds at some of the initial values, so it is not hyperbolic and has no "
            "stable solution. Check the signs in the flux."
        )
