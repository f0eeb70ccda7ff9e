"""`solve`: the WENO (weighted essentially non-oscillatory) scheme, with its input checked and its result guarded.

A line is one initial state on the grid, and a batch holds many. The scheme itself is in `conservation.weno`.
"""

import math
from collections.abc import Callable
from typing import Any, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from conservation import weno
from conservation.fluxes import Flux, FluxFamily, TracedFlux
from conservation.lanes import STENCIL_OPTIONS, device_for, map_blocks
from conservation.prompts import as_array
from conservation.scheme import for_steep_flux, misses_a_slope, paper_scheme, step_counts
from conservation.systems import solve_system
from conservation.weno import Boundary, Scheme
from iclpde_errors import InputError

CHUNK, VECTOR = 64, 16  # lines that fit in a core's cache together, and in one vector instruction
BLOW_UP = (
    "The solution left the range of the initial values or became NaN, which no entropy solution does. "
    "Try a smaller dt, and check that the flux is smooth."
)
TOO_STEEP = (
    "The flux jumps, or is steeper than 100 samples show. Under jit or vmap, pass its top slope as alpha."
)


def solve(
    u0: ArrayLike,
    flux: Callable[..., Any],
    times: ArrayLike,
    *,
    length: float = 1.0,
    dt: float | None = None,
    boundary: Boundary = "periodic",
    viscosity: float = 0.0,
    alpha: float | None = None,
    source: Callable[..., Any] | None = None,
    components: int | None = None,
) -> Any:
    """Solve u_t + f(u)_x = viscosity u_xx: cell averages (..., cells) at t = 0 -> (..., len(times), cells).

    The result has u0's precision. It is a NumPy array, or a JAX one when `u0` is or when JAX is tracing.
    `flux` uses jax.numpy, or is a `FluxFamily` with one member per line. Steps are at most `dt` long, and land
    exactly on `times`; without `dt`, each line takes a stable step of its own. An "open" boundary has zero
    gradient. `alpha` replaces the dissipation, 1.1 max |f'| over each line's initial range. Without it, a flux
    that jumps or has a pole in that range is refused.
    Under jit or vmap, `dt` is required. Under any JAX transform, float64 needs JAX's own x64 setting.

    `source` adds s(u) on the right. With `components`, u0 is (..., components, cells), and the flux and the source
    take one argument for each component and return as many values. Neither option runs under a JAX transform.
    """
    from_jax = isinstance(u0, jax.Array)
    u: Any = u0 if from_jax else as_array(u0, "u0")
    intervals = durations(times)
    _check(u, length, dt, boundary, viscosity, alpha)
    if source is not None or components is not None:
        shape = u.shape[-1:] if components is None else (components, u.shape[-1])
        if u.shape[-len(shape) :] != shape or not callable(flux):
            raise InputError(
                f"u0 has shape {u.shape}. It must end in {shape}, and the flux must be a function."
            )
        lines = as_array(u, "u0").reshape(-1, components or 1, shape[-1]).astype(float)
        numbers: dict[str, Any] = {"length": length, "dt": dt, "viscosity": viscosity, "alpha": alpha}
        frames = solve_system(lines, flux, source, intervals, periodic=boundary == "periodic", **numbers)
        return frames.reshape(*u.shape[: -len(shape)], -1, *shape).astype(np.result_type(u.dtype, 1.0))
    f, dtype, x64 = _in_precision(flux, u, (viscosity, alpha))
    with jax.enable_x64(x64):
        lines = u.reshape(-1, u.shape[-1]).T.astype(dtype)
        f = _per_line(f, lines) if isinstance(f, FluxFamily) else f
        scheme, stable = paper_scheme(lines, f, *_scalars(dtype, length / len(lines), alpha, viscosity))
        stable = jax.lax.stop_gradient(stable)
        # A user's flux may be steeper than the paper's dissipation assumes. Families are smooth.
        may_be_steep = alpha is None and not isinstance(f, FluxFamily) and intervals.any()
        slow = length / intervals.sum() if may_be_steep else 0
        if may_be_steep and not _traced(stable):
            scheme, stable = for_steep_flux(scheme, stable, lines, f, flux, slow)
        steps = step_counts(intervals, stable, dt)
        spans = np.broadcast_to(intervals[:, None], steps.shape)

        if _traced((lines, f, scheme)):
            # Values are unknown until the compiled code runs, so it makes the checks itself.
            frames, blown = _evolve(lines, spans, steps, f, scheme, boundary, int(steps.max()))
            if may_be_steep and _traced(stable):
                frames = eqx.error_if(frames, misses_a_slope(scheme, lines, f, slow), TOO_STEEP)
            frames = eqx.error_if(frames, blown | ((dt or 0) > stable).any(), f"dt is unstable. {BLOW_UP}")
        else:
            frames = evolve_in_chunks(np.asarray(lines), spans, steps, f, scheme, boundary)
            frames = jnp.asarray(frames) if from_jax else frames
        return frames.reshape(*u.shape[:-1], *frames.shape[1:])


def _in_precision(flux: Flux, u: Any, numbers: Any) -> tuple[Flux, np.dtype, bool]:
    """The flux as JAX sees it, the type to compute in, and the x64 setting that this needs.

    Float64 data switch x64 on for the call. Under a JAX transform they cannot, since its work goes on after the
    call has returned, so they fall to float32 unless the caller has switched it on.
    """

    def held(dtype: np.dtype, x64: bool) -> tuple[Flux, np.dtype, bool]:
        with jax.enable_x64(x64):
            return flux if isinstance(flux, FluxFamily) else TracedFlux(flux, dtype), dtype, x64

    single, double = np.dtype("float32"), np.dtype("float64")
    x64 = jax.config.jax_enable_x64  # type: ignore[attr-defined]
    if u.dtype in (np.float16, np.float32):
        return held(single, x64)
    if not x64 and _traced((u, numbers, jnp.zeros(()))):  # under jit, even a constant is traced
        return held(single, x64)
    in_double = held(double, True)
    return held(single, x64) if not x64 and _traced(in_double[0]) else in_double


def _scalars(dtype: np.dtype, dx: float, alpha: float | None, viscosity: float) -> tuple[Any, Any, Any]:
    """The same as arrays of one type. A viscosity of 0 becomes None, which leaves its term out."""
    numbers = (dx, alpha, None if not _traced(viscosity) and viscosity == 0 else viscosity)
    return jax.tree.map(lambda number: (jnp if _traced(number) else np).asarray(number, dtype), numbers)


def _traced(tree: Any) -> bool:
    """Whether a JAX transform, such as jit or grad, has put a placeholder for any of these values."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def durations(times: ArrayLike) -> np.ndarray:
    """The intervals from 0 to the first time, and from each to the next."""
    t = np.atleast_1d(np.asarray(times, float))
    if t.ndim != 1 or not t.size or not np.isfinite(t).all() or (np.diff(t, prepend=0) < 0).any():
        raise InputError(f"times is {t}, but it must be a list of finite times that rise from 0 or later.")
    return np.diff(t, prepend=0)


def _check(
    u: Any, length: float, dt: float | None, boundary: str, viscosity: float, alpha: float | None
) -> None:
    if u.dtype.kind not in "fiub":
        raise InputError(f"u0 has type {u.dtype}, but it must hold real numbers.")
    if u.ndim == 0 or u.size == 0 or u.shape[-1] < 5:
        raise InputError(f"u0 has shape {u.shape}, but it must be (..., cells) with at least 5 cells.")
    if not _traced(u) and not np.isfinite(u).all():
        first = np.argwhere(~np.isfinite(u))[0].tolist()
        raise InputError(f"u0 is NaN or infinite at index {first}, but every cell needs a finite value.")
    if boundary not in get_args(Boundary):
        raise InputError(f"boundary is {boundary!r}, but it must be 'periodic' or 'open'.")
    for name, value in {"length": length, "dt": dt}.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{name} is {value}, but it must be positive and finite.")
    for name, value in {"viscosity": viscosity, "alpha": alpha}.items():
        if value is not None and not _traced(value) and not 0 <= value < math.inf:
            raise InputError(f"{name} is {value}, but it must be finite and at least 0.")


def _per_line(family: FluxFamily, lines: Array) -> FluxFamily:
    """The family with one value of each parameter for each line."""

    def spread(parameter: Any) -> Any:
        shape = np.shape(parameter)
        if shape[-1:] not in ((), (1,), lines.shape[1:]):
            raise InputError(f"The flux has {shape[-1]} members, but u0 has {lines.shape[1]} lines.")
        return jnp.broadcast_to(jnp.asarray(parameter, lines.dtype), (*shape[:-1], lines.shape[1]))

    family = jax.tree.map(spread, family, is_leaf=lambda node: isinstance(node, list | tuple))
    nested = any(parameter.ndim > 1 for parameter in jax.tree.leaves(family))
    if nested and jax.eval_shape(lambda u: family(u), lines[0]).shape != lines.shape[1:]:
        raise InputError(
            "The flux's parameters have an axis too many. Give each as a flat array, one per line."
        )
    return family


def _evolve(
    u: Any,
    spans: Any,
    steps: Any,
    flux: Flux,
    scheme: Scheme,
    boundary: Boundary,
    most_steps: int | None = None,
) -> tuple[Any, Array]:
    """The (lines, times, cells) frames, and whether any left its initial range by far, as no true solution does."""
    frames = weno.evolve(u, spans, steps, flux, scheme, boundary, most_steps)
    low, high = u.min(axis=0), u.max(axis=0)
    slack = (high - low) / 4 + 100 * jnp.finfo(u.dtype).eps * jnp.abs(high)
    within = (frames >= low - slack) & (frames <= high + slack)
    return frames.transpose(2, 0, 1), ~within.all()


# The tuned part: chunks of lines are solved on several cores. All have one size, so one compilation serves.

_evolve_compiled = eqx.filter_jit(_evolve, compiler_options=STENCIL_OPTIONS)  # type: ignore[call-overload]


def evolve_in_chunks(
    u: np.ndarray, spans: np.ndarray, steps: np.ndarray, flux: Flux, scheme: Scheme, boundary: Boundary
) -> np.ndarray:
    """`weno.evolve` on concrete arrays, as (lines, times, cells). Raises if a line blows up."""
    cells, lines = u.shape
    chunks = -(-lines // CHUNK) if jax.default_backend() == "cpu" else 1
    size = min(lines, -(-lines // (chunks * VECTOR)) * VECTOR)
    order = np.argsort(steps.sum(axis=0), kind="stable")  # lines with similar step counts share a chunk
    family = flux if isinstance(flux, FluxFamily) else None
    per_line = jax.tree.map(np.asarray, (u, spans, steps, family, scheme))
    frames, x64 = np.empty((lines, len(spans), cells), u.dtype), jax.config.jax_enable_x64  # type: ignore[attr-defined]

    def evolve(start: int) -> None:
        chosen = order[min(start, lines - size) :][:size]
        u, spans, steps, family, scheme = jax.tree.map(
            lambda array: array[..., chosen] if array.ndim else array, per_line
        )
        with device_for(u.size), jax.enable_x64(x64):  # each thread has its own settings
            solved, blown = _evolve_compiled(u, spans, steps, family or flux, scheme, boundary)
        if blown:
            raise InputError(BLOW_UP)
        new = order[start : start + size]  # the last chunk overlaps the one before
        frames[new] = np.asarray(solved)[-len(new) :]

    map_blocks(evolve, range(0, lines, size), cells * size * float(steps.sum(axis=0).mean()))
    return frames
