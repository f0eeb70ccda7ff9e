"""Fits the WENO scheme to a flux and initial data: its dissipation, and how many steps it takes.

The CFL number is the number of cells that the fastest wave crosses in one step.
"""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer
from jax.lax import stop_gradient

from conservation import weno
from conservation.fluxes import Flux
from conservation.sampling import flux_round_off, flux_slopes
from conservation.weno import Scheme
from iclpde_errors import InputError

SAFE_FRACTION = 0.3  # of the longest stable step: a CFL number of 0.52
MOST_STEPS = 10**9


@eqx.filter_jit
def paper_scheme(
    u: Array, flux: Flux, dx: Array, alpha: Array | None, viscosity: Array | None
) -> tuple[Scheme, Array]:
    """The scheme of Yang and Osher for the (cells, lines) data `u`, and each line's longest stable step."""
    low, high = u.min(axis=0), u.max(axis=0)
    # Lines far from unit size are judged for smoothness as if they had the nearest size in [0.1, 10].
    amplitude = jnp.where(high > low, (high - low) / 2, 1)
    unit = amplitude / amplitude.clip(0.1, 10)
    needed = weno.dissipation(flux, low, high)
    needed = jnp.where(jnp.isfinite(flux(low) + flux(high)), needed, jnp.nan)
    # A flux such as u^1.5 is undefined just past the data, and is then never asked for a value there.
    domain = [
        jnp.where(jnp.isfinite(flux(end + side * amplitude)), side * jnp.inf, end)
        for end, side in ((low, -1), (high, 1))
    ]
    scheme = Scheme(dx, needed if alpha is None else alpha, viscosity, unit, (domain[0], domain[1]))
    stable = weno.longest_stable_step(scheme._replace(alpha=jnp.maximum(needed, scheme.alpha)))
    return scheme, jnp.asarray(stable)


def for_steep_flux(
    scheme: Scheme, stable: Array, u: Array, flux: Flux, given: Flux, slow: float
) -> tuple[Scheme, Array]:
    """The same scheme and step, unless the flux is steeper than the paper's 100 samples show. Refuses a jump or a pole.

    The scheme finds the entropy solution only if alpha is at least |f'| over the whole range of the data.
    `given` and `slow` are as in `flux_slopes`.
    """
    flux = stop_gradient(flux)
    values, alpha = np.asarray(stop_gradient(u)), np.asarray(stop_gradient(scheme.alpha))
    low, high = values.min(axis=0), values.max(axis=0)
    if low.min() == high.max() or not np.isfinite(alpha).all():
        return scheme, stable
    pieces = flux_slopes(flux, given, low.min(), high.max(), expected=alpha.max(), slow=slow)
    a, b, slope = pieces["left"], pieces["right"], pieces["slope"]
    # Reconstructions overshoot the data a little. They must not meet a jump that lies just outside.
    if (slope > 10 * alpha.max()).any():
        scheme = scheme._replace(domain=(jnp.asarray(low), jnp.asarray(high)))
    steepest = np.zeros_like(alpha)
    for line in np.flatnonzero(alpha < slope.max()):
        within = np.where((a >= low[line]) & (b <= high[line]), slope, 0)
        steepest[line] = within.max()
        if steepest[line] == np.inf:
            raise InputError(
                f"Near u = {a[within.argmax()]:.4g} the flux jumps, has a pole, or is too steep to be solved. It must "
                "be continuous, with a moderate slope, over the range of the initial values. Smooth it there."
            )
    if (steepest > alpha).any():
        scheme = scheme._replace(alpha=jnp.where(steepest > alpha, weno.MARGIN * steepest, scheme.alpha))
        stable = stop_gradient(weno.longest_stable_step(scheme))
    return scheme, stable


def misses_a_slope(scheme: Scheme, u: Array, flux: Flux, slow: float) -> Array:
    """Whether a chord between the paper's samples is steeper than alpha. This much can be seen under jit."""
    values = jnp.linspace(u.min(axis=0), u.max(axis=0), weno.SAMPLES)
    f = flux(values)
    round_off = flux_round_off(values, f, scheme.alpha + slow, u.dtype)[1:]
    return (jnp.abs(jnp.diff(f, axis=0)) > scheme.alpha * jnp.diff(values, axis=0) + round_off).any()


def step_counts(intervals: np.ndarray, stable: Array, dt: float | None) -> np.ndarray:
    """The (intervals, lines) numbers of steps, given each line's longest `stable` one."""
    if isinstance(stable, Tracer):
        if dt is None:
            raise InputError("Under jit or vmap the wave speed is not known in advance, so pass dt.")
        longest = np.full(stable.shape, dt)
    else:
        limit = np.asarray(stable, float)
        if not (limit > 0).all():
            raise InputError(
                "The flux has no finite value or slope somewhere in the range of u0, so no step is stable."
            )
        if dt is not None and dt > limit.min():
            raise InputError(
                f"dt = {dt:g} is unstable: these wave speeds, viscosity and cells allow at most {limit.min():.3g}. "
                "Leave dt out to have it chosen."
            )
        longest = SAFE_FRACTION * limit if dt is None else np.full(limit.shape, dt)
    steps = np.ceil(intervals[:, None] / longest * (1 - 1e-9))
    if (needed := steps.sum(axis=0).max()) > MOST_STEPS:
        raise InputError(f"This needs {needed:.1e} steps, over {MOST_STEPS:.0e}. Check the units.")
    return steps.astype(np.int32)
