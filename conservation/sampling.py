"""Samples a function ever more finely where it is unresolved: initial data for their averages, fluxes for their slope.

Samples can miss a narrow feature. So a function may offer `bounds(left, right)`, its least and greatest possible
values on each of those intervals, as typed formulas do. Whatever the bounds leave room for is then searched for.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.polynomial import legendre

from conservation.fluxes import Flux, wave_speed
from conservation.prompts import require_counts
from iclpde_errors import InputError

CUTS, ROUNDS, MOST_CUT = 8, 24, 2**13  # each round cuts at most so many pieces, the most doubtful, into 8
FIRST_PIECES, FIRST_PIECES_WITHOUT_BOUNDS = 2**11, 2**18
STEEPEST = 5e4  # times the slope across the flux's whole range. A steeper one needs tens of millions of steps
GAUSS_NODES, GAUSS_WEIGHTS = legendre.leggauss(8)
# Takes the values at the Gauss nodes to those of their polynomial at -1 and 1.
TO_THE_ENDS = legendre.legvander([-1, 1], 7) @ np.linalg.inv(legendre.legvander(GAUSS_NODES, 7))


def cell_averages(function: Callable, cells: int, *, left: float = 0.0, length: float = 1.0) -> np.ndarray:
    """The averages of a function of NumPy arrays over equal cells, by adaptive Gauss quadrature.

    Jumps and narrow peaks may lie anywhere. Without `bounds`, one narrower than 1e-6 of the length can be missed.
    """
    require_counts(cells=cells)
    bounded = hasattr(function, "bounds")
    per_cell = -(-(FIRST_PIECES if bounded else FIRST_PIECES_WITHOUT_BOUNDS) // cells)
    edges = np.linspace(left, left + length, cells * per_cell + 1)
    if not (np.diff(edges) > 0).all():
        raise InputError(
            f"The domain from {left:g}, of length {length:g}, cannot be cut into rising, finite steps."
        )
    finest = _finest(edges)

    def examine(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        x = np.vstack([a, (a + b) / 2 + np.outer(GAUSS_NODES, b - a) / 2, b])
        with np.errstate(all="ignore"):
            u = np.broadcast_to(function(x.ravel()), x.size).reshape(x.shape)
        inner = u[1:-1]
        if u.dtype.kind not in "fiub" or not np.isfinite(inner).all():
            raise InputError(
                f"The initial data are undefined near x = {x[1:-1].flat[np.isfinite(inner).argmin()]:g}."
            )
        mean = inner[0] + GAUSS_WEIGHTS / 2 @ np.subtract(
            inner, inner[0], dtype=float
        )  # exact for a constant
        ends = np.where(np.isfinite(u[[0, -1]]), u[[0, -1]], inner[[0, -1]])  # log(x) has averages too
        error = np.abs(TO_THE_ENDS @ inner - ends).max(axis=0)
        hidden = _hidden(function, a, b, np.vstack([inner, ends]))
        error += np.where((b - a <= finest) & np.isfinite(hidden), hidden, 0)  # no cut can find it
        return np.array([a, b, (error + 1e-5 * hidden) * (b - a), mean, error * (b - a)])

    def size(pieces: np.ndarray) -> float:
        return np.abs(pieces[3]) @ (pieces[1] - pieces[0])  # the integral of |u|

    a, b, _, mean, error = pieces = _refined(
        examine(edges[:-1], edges[1:]), examine, lambda p: 1e-14 * size(p)
    )
    if error.sum() > 1e-5 * size(pieces):
        raise InputError(
            f"The initial data cannot be averaged near x = {a[error.argmax()]:g}, where they have a pole or a feature "
            "too narrow for double precision. Widen it, or give the cell averages."
        )
    cell = np.searchsorted(edges[::per_cell], a, side="right") - 1
    return np.clip(np.bincount(cell, mean * (b - a)) / np.bincount(cell, b - a), mean.min(), mean.max())


def flux_slopes(
    flux: Flux, given: Flux, low: Any, high: Any, *, expected: float, slow: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rising pieces [a, b] from just below `low` to just above `high`, and |f'| on each.

    Slopes above `expected` are measured to 1%. They count as infinite at a jump or a pole, and past `STEEPEST`.
    `given` is the flux as the user gave it, with any bounds. `slow` is as in `flux_round_off`.
    """
    dtype, span = low.dtype, float(high) - float(low)

    def sample(u: np.ndarray) -> np.ndarray:
        blocks = np.resize(u.astype(dtype), (-(-u.size // FIRST_PIECES), FIRST_PIECES))  # one size to compile
        return np.hstack([_value_and_slope(flux, block) for block in blocks], dtype=float)[:, : u.size]

    def examine(a: np.ndarray, b: np.ndarray, samples: Any = None) -> np.ndarray:
        f, speed = np.stack(samples or (sample(a), sample(b)), axis=1)
        rise, width, top = f[1] - f[0], b - a, np.abs(speed).max(axis=0)
        # The slopes at the two ends must explain the rise. At a kink, any slope between them will do.
        leeway = np.where(top > expected, 0.01 * np.abs(rise), width * np.abs(speed[1] - speed[0]) / 2)
        round_off = flux_round_off(a, f[0], np.fmin(top, expected) + slow, dtype)
        unexplained = np.abs(rise - width * speed.mean(axis=0)) - leeway - round_off - negligible
        slope = np.fmax(np.minimum(top, (np.abs(rise) - round_off) / width), 0)
        too_steep = (unexplained > 0) | (slope > max(expected, STEEPEST * height / span))
        doubt = np.fmax(unexplained, _hidden(given, a, b, f) - 1e-3 * height - round_off)
        return np.array([a, b, doubt, np.where(too_steep, np.inf, slope)])

    edges = np.r_[low - span / 100, np.linspace(float(low), float(high), FIRST_PIECES - 2), high + span / 100]
    edges = np.unique(edges.astype(dtype)).astype(float)
    first = sample(edges)
    height = np.ptp(first[0, (low <= edges) & (edges <= high) & np.isfinite(first[0])])
    negligible = np.finfo(dtype).eps ** 0.5 * height
    with np.errstate(all="ignore"):
        pieces = examine(edges[:-1], edges[1:], (first[:, :-1], first[:, 1:]))
        a, b, _, slope = _refined(pieces, examine, lambda pieces: 0, dtype)
    order = np.argsort(a, kind="stable")
    return a[order], b[order], slope[order]


def flux_round_off(u: Any, f: Any, speed: Any, dtype: Any) -> Any:
    """An error in f that rounding f and u can cause. `speed` includes one that crosses the domain once in the run."""
    return 100 * np.finfo(dtype).eps * (abs(f) + abs(u) * speed)


@jax.jit(compiler_options={"xla_backend_optimization_level": 0})  # compiling costs far more than running
def _value_and_slope(flux: Flux, u: Any) -> Any:
    return jax.numpy.stack([flux(u), wave_speed(flux, u)])


def _refined(pieces: np.ndarray, examine: Callable, allowed: Callable, dtype: Any = float) -> np.ndarray:
    """Cut the pieces whose doubt is more than `allowed(pieces)`. Their rows are left end, right end, doubt, and more."""
    finest = _finest(pieces[:2].astype(dtype))
    for _ in range(ROUNDS):
        a, b, doubt = pieces[:3]
        cut = np.flatnonzero((doubt > allowed(pieces)) & (b - a > finest))
        if not len(cut):
            break
        cut = cut[np.argsort(-doubt[cut])[:MOST_CUT]]
        edges = np.linspace(a[cut], b[cut], CUTS + 1).astype(dtype).astype(float)
        wide = edges[1:] > edges[:-1]
        pieces = np.hstack([np.delete(pieces, cut, axis=1), examine(edges[:-1][wide], edges[1:][wide])])
    return pieces


def _finest(edges: np.ndarray) -> float:
    """The gap between neighbouring floating-point numbers at the far end."""
    return float(np.spacing(np.abs(edges).max()))


def _hidden(function: Any, a: np.ndarray, b: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """How far the function may go beyond its samples on each piece, or 0 if it has no bounds."""
    if not hasattr(function, "bounds"):
        return np.zeros(len(a))
    least, greatest = function.bounds(a, b)
    return np.fmax(np.fmax(greatest - samples.max(axis=0), samples.min(axis=0) - least), 0)
