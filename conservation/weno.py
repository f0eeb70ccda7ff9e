"""The fifth-order WENO (weighted essentially non-oscillatory) scheme for u_t + f(u)_x = viscosity u_xx.

1. Three parabolas, each through three cell averages, give three values of u at a face. They are blended with the
   weights  w_k ~ d_k / (epsilon + beta_k)^2,  where beta_k is large if a jump crosses parabola k (Jiang and Shu, 1996).
2. The values from the left and the right give the Lax-Friedrichs flux  F = (f(u-) + f(u+) - alpha (u+ - u-)) / 2.
3. The classical Runge-Kutta method (RK4) advances  du/dt = (F at the left face - F at the right face) / dx.

Arrays hold cell averages as (cells, lines), where each line is a problem of its own. Nothing is checked here:
`conservation.solve` does that.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from conservation.fluxes import Flux, FluxFamily, wave_speed
from conservation.lanes import Fold

Boundary = Literal["periodic", "open"]

# One row per parabola. Each acts on the four differences between the five cells centred on a cell.
CANDIDATES = ((-2, 5, 0, 0), (0, 1, 2, 0), (0, 0, 4, -1))  # 6 (value at the right face - cell average)
CURVATURES = ((-1, 1, 0, 0), (0, -1, 1, 0), (0, 0, -1, 1))
SLOPES = ((-1, 3, 0, 0), (0, 1, 1, 0), (0, 0, 3, -1))
LINEAR_WEIGHTS = (1, 6, 3)  # d_k, in tenths: the blend that has fifth order on smooth data
EPSILON = 1e-6
GHOSTS = 3  # cells that the stencils need beyond each end
MARGIN, SAMPLES = 1.1, 100  # Yang and Osher take alpha = 1.1 max |f'| on 100 values of u


class Scheme(NamedTuple):
    """Numbers that are fixed along a line. `dx` is a scalar; the rest are scalars, or one per line."""

    dx: Any
    alpha: Any  # Lax-Friedrichs dissipation
    viscosity: Any = None
    unit: Any = 1.0  # u is divided by this in beta, since EPSILON suits data of size 1
    domain: tuple[Array, Array] | None = None  # f is evaluated only between these values of u


def apply_stencil(row: Sequence[int], differences: Sequence[Any]) -> Any:
    first, *rest = (weight * d for weight, d in zip(row, differences, strict=True) if weight)
    return sum(rest, first)


def smoothness(differences: Sequence[Any]) -> list[Any]:
    """12 beta_k for each parabola, where beta = 13/12 curvature^2 + 1/4 slope^2."""
    return [
        13 * apply_stencil(curvature, differences) ** 2 + 3 * apply_stencil(slope, differences) ** 2
        for curvature, slope in zip(CURVATURES, SLOPES, strict=True)
    ]


def face_offset(differences: Sequence[Array], unit: Array | float) -> Array:
    """u at the face that the differences run towards, minus the cell average: sum(w_k c_k) / sum(w_k)."""
    c0, c1, c2 = (apply_stencil(row, differences) for row in CANDIDATES)
    s0, s1, s2 = ((12 * EPSILON + beta * unit**-2) ** 2 for beta in smoothness(differences))
    # w_k = d_k / s_k. Multiplying all three by s0 s1 s2 saves three divisions.
    w0, w1, w2 = (d * others for d, others in zip(LINEAR_WEIGHTS, (s1 * s2, s0 * s2, s0 * s1), strict=True))
    return _divide(w0 * c0 + w1 * c1 + w2 * c2, 6 * (w0 + w1 + w2))


def face_flux(padded: Array, flux: Flux, scheme: Scheme) -> Array:
    """F at each of the cells + 1 faces, from cell averages that are `padded` with ghost cells."""
    faces = len(padded) - 2 * GHOSTS + 1
    u = [padded[k : k + faces] for k in range(2 * GHOSTS)]  # the face lies between u[2] and u[3]
    d = [u[k + 1] - u[k] for k in range(5)]
    left = u[2] + face_offset(d[:4], scheme.unit)
    right = u[3] - face_offset(d[:0:-1], scheme.unit)
    f_left, f_right = (flux(v if scheme.domain is None else v.clip(*scheme.domain)) for v in (left, right))
    total = 0.5 * (f_left + f_right - scheme.alpha * (right - left))
    if scheme.viscosity is not None:  # minus viscosity times u_x, to fourth order
        total -= scheme.viscosity / (12 * scheme.dx) * (14 * d[2] - d[1] - d[3])
    return total


def moved(u: Array, transport: Array) -> Array:
    """Cells gain what crosses their left face and lose what crosses their right, so mass is kept to round-off."""
    return u + (transport[:-1] - transport[1:])


def transport(u: Array, dt: Array, flux: Flux, scheme: Scheme, pad: Callable[[Array], Array]) -> Array:
    """What crosses each face in one RK4 step, per cell width."""

    def rate(v: Array) -> Array:
        # Dividing last is faster: the compiler then stores F, and does not compute it anew for both of its cells.
        return face_flux(pad(v), flux, scheme) / scheme.dx

    k1 = rate(u)
    k2 = rate(moved(u, dt / 2 * k1))
    k3 = rate(moved(u, dt / 2 * k2))
    k4 = rate(moved(u, dt * k3))
    return dt / 6 * (k1 + 2 * (k2 + k3) + k4)


def dissipation(flux: Flux, low: ArrayLike, high: ArrayLike) -> Array:
    """The paper's alpha for each line, whose values run from `low` to `high`."""
    return MARGIN * jnp.abs(wave_speed(flux, jnp.linspace(low, high, SAMPLES))).max(axis=0)


def longest_stable_step(scheme: Scheme) -> Any:
    """RK4 is stable up to a CFL number alpha dt / dx of 1.73, and up to 2.78 for dt times the fastest decay rate."""
    diffusion = 0 if scheme.viscosity is None else 16 / 3 * scheme.viscosity / scheme.dx**2
    return 1 / (scheme.alpha / scheme.dx / 1.73 + diffusion / 2.78)


# The tuned part: the loop over steps, laid out for vector instructions, and a division that is safe to differentiate.


def evolve(
    u: Array,
    durations: Array,
    steps: Array,
    flux: Flux,
    scheme: Scheme,
    boundary: Boundary = "periodic",
    most_steps: int | None = None,
) -> Array:
    """The (intervals, cells, lines) frames after each of the `durations`, crossed in that many equal `steps`.

    Both are (intervals, lines), so no line's result depends on its neighbours in the batch. Reverse-mode
    differentiation needs the longest loop's length at compile time, as `most_steps`.
    """
    cells, lines = u.shape
    fold = Fold(cells, lines, GHOSTS, periodic=boundary == "periodic")
    scheme = jax.tree.map(lambda value: fold.repeat(jnp.asarray(value, u.dtype)), scheme)
    # Hide the value of dx, or the compiler would turn the division in `transport` into a multiplication.
    scheme = scheme._replace(dx=lax.optimization_barrier(scheme.dx))
    if isinstance(flux, FluxFamily):
        flux = jax.tree.map(fold.repeat, flux)

    def interval(u: Array, plan: tuple[Array, Array]) -> tuple[Array, Array]:
        dt, count = plan

        def step(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            # A step applies the last step's transport, which makes the compiler store it. Finished lines take dt = 0.
            u = moved(*state)
            return u, transport(u, jnp.where(k < count, dt, 0), flux, scheme, fold.pad)

        state = u, jnp.zeros((len(u) + 1, u.shape[1]), u.dtype)
        if most_steps is None:
            u = moved(*lax.fori_loop(0, count.max(), step, state))
        else:
            u = moved(*lax.fori_loop(0, most_steps, jax.checkpoint(step), state))
        return u, fold.join(u)

    dt = (durations / jnp.maximum(steps, 1)).astype(u.dtype)
    return lax.scan(interval, fold.split(u), (fold.repeat(dt), fold.repeat(steps)))[1]


@jax.custom_jvp
def _divide(numerator: Array, denominator: Array) -> Array:
    return numerator / denominator


@_divide.defjvp
def _divide_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    # JAX's own derivative squares the denominator, which is too small for float32 where the data are flat.
    ratio = _divide(*primals)
    return ratio, (tangents[0] - ratio * tangents[1]) / primals[1]
