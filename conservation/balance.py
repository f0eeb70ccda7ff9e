"""The WENO scheme for balance laws and systems,  u_t + f(u)_x = viscosity u_xx + s(u),  with any kind of ends.

States are (components, cells, lines), and each line is a problem of its own, so the last axis of every other array
runs over the lines too. Lengths are in cells. With one component, no source and no correction, this is the scheme of
`conservation.weno`. Nothing is checked here.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from conservation.weno import GHOSTS, face_offset

RK4_WEIGHTS, RK4_NEXT = np.array([1, 2, 2, 1]) / 6, np.array([0.5, 0.5, 1, 0])


class Correction(NamedTuple):
    """How another finite-volume scheme differs from ours. All zeros is no difference.

    The first three move the reconstruction from WENO towards none, and towards a gently or a steeply limited slope.
    The next three add dissipation in proportion to the local speed, its square, and the jump at the face.
    The last adds a third difference.
    """

    flat: Any
    gentle: Any
    steep: Any
    upwind: Any
    squared: Any
    jump: Any
    third: Any


class Equation(NamedTuple):
    flux: Callable[[Array], Array]
    source: Callable[[Array], Array] | None
    viscosity: Any
    alpha: Any  # Lax-Friedrichs dissipation
    correction: Correction | None = None
    top_speed: Any = None  # for the correction


class Ends(NamedTuple):
    """Ends that are not periodic have zero gradient, unless they are held at given values."""

    periodic: Any
    held: Any  # (2, lines): left and right, as below
    place: Any  # how far inside the domain the value is held
    values: Any  # (knots, 2, components, lines), at evenly spaced times from the start to the finish


def minmod(a: Array, b: Array) -> Array:
    """The smaller in size, or 0 if the signs differ."""
    return jnp.maximum(jnp.minimum(a, b), jnp.minimum(jnp.maximum(a, b), 0))


def _offset(differences: Sequence[Array], c: Correction | None) -> Array:
    weno = face_offset(differences, 1.0)
    if c is None:
        return weno
    gentle = minmod(differences[1], differences[2])
    steep = minmod(2 * gentle, (differences[1] + differences[2]) / 2)
    return (1 - c.flat - c.gentle - c.steep) * weno + (c.gentle * gentle + c.steep * steep) / 2


def face_flux(padded: Array, equation: Equation) -> Array:
    """F at each of the cells + 1 faces."""
    faces, c = padded.shape[1] - 2 * GHOSTS + 1, equation.correction
    u = [padded[:, k : k + faces] for k in range(2 * GHOSTS)]  # the face lies between u[2] and u[3]
    d = [u[k + 1] - u[k] for k in range(5)]
    left, right = u[2] + _offset(d[:4], c), u[3] - _offset(d[:0:-1], c)
    f_left, f_right, alpha = equation.flux(left), equation.flux(right), equation.alpha
    total = (f_left + f_right) / 2 - equation.viscosity / 12 * (14 * d[2] - d[1] - d[3])
    if c is not None:
        jump = sum(jnp.abs(right - left))
        speed = jnp.minimum(sum(jnp.abs(f_right - f_left)) / (jump + 1e-6), equation.top_speed)
        alpha = alpha + (c.upwind + c.squared * speed) * speed + c.jump * jump
        alpha = jnp.maximum(alpha, speed / 2)  # any less would be unstable
        total += c.third * (d[1] - 2 * d[2] + d[3])
    return total - alpha / 2 * (right - left)


def _padded(u: Array, ends: Ends, progress: Array, rim: int) -> Array:
    """u with its ghost cells. At a held end, they and the `rim` cells lie on a line through the held value."""
    knot = progress * (len(ends.values) - 1)
    before = jnp.minimum(knot.astype(jnp.int32), len(ends.values) - 2)
    earlier, later = lax.dynamic_slice_in_dim(ends.values, before, 2)
    values = earlier + (knot - before) * (later - earlier)
    centres = jnp.arange(-GHOSTS, rim, dtype=u.dtype)[:, None] + 0.5

    def end(side: int, inwards: Array, far: Array) -> Array:
        a, b, c = (inwards[:, rim + k, None] for k in range(3))
        value, place = values[side][:, None], ends.place[side]
        # Without the limit, a shock that waits outside could not enter.
        slope = minmod((a - value) / (rim + 0.5 - place), 2 * minmod(b - a, c - b))
        free = jnp.concatenate([jnp.where(ends.periodic, far, inwards[:, :1]), inwards[:, :rim]], axis=1)
        return jnp.where(ends.held[side], value + slope * (centres - place), free)

    left = end(0, u[:, : rim + 3], u[:, -GHOSTS:])
    right = end(1, u[:, -rim - 3 :][:, ::-1], u[:, :GHOSTS][:, ::-1])[:, ::-1]
    padded = jnp.pad(u, ((0, 0), (GHOSTS, GHOSTS), (0, 0)))
    padded = lax.dynamic_update_slice_in_dim(padded, left, 0, axis=1)
    return lax.dynamic_update_slice_in_dim(padded, right, u.shape[1] + GHOSTS - rim, axis=1)


def advance(u: Array, equation: Equation, ends: Ends, duration: Array, steps: Array, rim: int = 1) -> Array:
    """u after `duration`, by `steps` equal steps of the classical Runge-Kutta method (RK4).

    The loop runs over stages, so the scheme is compiled once and not four times.
    """
    dt, inner = duration / steps.astype(u.dtype), np.s_[:, GHOSTS:-GHOSTS]
    weights, ahead = jnp.asarray(RK4_WEIGHTS, u.dtype), jnp.asarray(RK4_NEXT, u.dtype)

    def stage(count: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (u, gained, padded), (step, k) = state, jnp.divmod(count, 4)
        # Dividing last makes the compiler store F, and not compute it anew for both of its cells.
        transport = face_flux(padded, equation) / lax.optimization_barrier(1 / dt)
        change = transport[:, :-1] - transport[:, 1:]
        if equation.source is not None:
            change += dt * equation.source(padded[inner])
        gained += weights[k] * change
        u, gained = jnp.where(k == 3, u + gained, u), jnp.where(k == 3, 0, gained)
        progress = (step + jnp.where(k < 2, 0.5, 1)).astype(u.dtype) / steps.astype(u.dtype)
        return u, gained, _padded(u + ahead[k] * change, ends, progress, rim)

    start = u, jnp.zeros_like(u), _padded(u, ends, jnp.zeros((), u.dtype), rim)
    return lax.fori_loop(0, 4 * steps, stage, start)[2][inner]
