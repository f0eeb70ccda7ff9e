"""Adaptive sampling: of initial data for their cell averages, and of a flux for its steepest slope.

Both cut an interval into pieces, give each piece a doubt, and cut the doubtful pieces again. Samples alone can miss
a narrow feature. So a typed formula is also bounded on each piece, and whatever the bounds allow is searched for.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.polynomial import legendre

from conservation.fluxes import Flux, wave_speed
from conservation.prompts import require_counts
from iclpde_errors import InputError

FIRST_PIECES, FIRST_PIECES_WITHOUT_BOUNDS = 2**11, 2**18
ROUNDS, MOST_CUT, PARTS = 24, 2**13, 8  # each round cuts at most so many pieces into so many parts
AIMED_ERROR, WORST_ERROR = 1e-14, 1e-5  # of the averages, relative to the integral of |u|
STEEPEST = 5e4  # times the slope across the flux's whole range. A steeper one needs tens of millions of steps
GAUSS_NODES, GAUSS_WEIGHTS = legendre.leggauss(8)
# Takes the values at the Gauss nodes to those of their polynomial at -1 and 1.
TO_THE_ENDS = legendre.legvander([-1, 1], 7) @ np.linalg.inv(legendre.legvander(GAUSS_NODES, 7))

Pieces = dict[str, np.ndarray]  # "left", "right", "doubt" and any findings, with one value for each piece


def cell_averages(function: Callable, cells: int, *, left: float = 0.0, length: float = 1.0) -> np.ndarray:
    """The averages of a function of NumPy arrays over equal cells, by adaptive Gauss quadrature.

    Jumps and peaks may lie anywhere. Unless it is a typed formula, a peak under 1e-6 of the length can be missed.
    """
    require_counts(cells=cells)
    per_cell = -(-(FIRST_PIECES if _is_formula(function) else FIRST_PIECES_WITHOUT_BOUNDS) // cells)
    edges = np.linspace(left, left + length, cells * per_cell + 1)
    if not (np.diff(edges) > 0).all():
        raise InputError(f"The domain from {left:g}, of length {length:g}, cannot be cut into finite cells.")
    finest = _finest(edges)

    def examine(a: np.ndarray, b: np.ndarray) -> Pieces:
        x, width = np.vstack([a, (a + b) / 2 + np.outer(GAUSS_NODES, b - a) / 2, b]), b - a
        u = np.broadcast_to(function(x.ravel()), x.size).reshape(x.shape)
        if u.dtype.kind not in "fiub":
            raise InputError(f"The initial data have type {u.dtype}, but they must be real numbers.")
        u, undefined = u.astype(float), ~np.isfinite(u)
        if (gaps := undefined[1:-1].any(axis=0) & (width > 1e3 * finest)).any():
            raise InputError(f"The initial data are undefined near x = {a[gaps][0]:g}.")
        # A single point, such as 0 in log(x) or sin(x) / x, has no weight. It takes the piece's largest value.
        u = np.where(undefined, np.nan_to_num(np.fmax.reduce(np.where(undefined, np.nan, u))), u)
        inner, ends = u[1:-1], u[[0, -1]]
        mean = inner[0] + GAUSS_WEIGHTS / 2 @ (inner - inner[0])  # exact for a constant
        unseen = _beyond_samples(function, a, b, u)
        error = np.abs(TO_THE_ENDS @ inner - ends).max(axis=0)
        error += np.where((width <= finest) & np.isfinite(unseen), unseen, 0)  # no cut can reveal it
        doubt = error + WORST_ERROR * unseen  # bounds are loose, so they count for less
        return {"left": a, "right": b, "doubt": doubt * width, "error": error * width, "mean": mean}

    def size(pieces: Pieces) -> float:
        return np.abs(pieces["mean"]) @ (pieces["right"] - pieces["left"])

    with np.errstate(all="ignore"):
        pieces = _refined(examine(edges[:-1], edges[1:]), examine, lambda pieces: AIMED_ERROR * size(pieces))
    a, mean, width = pieces["left"], pieces["mean"], pieces["right"] - pieces["left"]
    if not pieces["error"].sum() <= WORST_ERROR * size(pieces):
        raise InputError(
            f"The initial data cannot be averaged near x = {a[pieces['error'].argmax()]:g}, where they have a pole "
            "or a feature too narrow for double precision. Widen it, or give the cell averages."
        )
    cell = np.searchsorted(edges[::per_cell], a, side="right") - 1
    return np.clip(np.bincount(cell, mean * width) / np.bincount(cell, width), mean.min(), mean.max())


def flux_slopes(flux: Flux, given: Flux, low: Any, high: Any, *, expected: float, slow: float) -> Pieces:
    """Pieces from just below `low` to just above `high`, with the "slope" |f'| on each.

    Slopes above `expected` are measured to 1%. They count as infinite at a jump or a pole, and past `STEEPEST`.
    `given` is the flux as the user gave it, which may be a typed formula. `slow` is as in `flux_round_off`.
    """
    dtype, span = low.dtype, float(high) - float(low)

    def sample(u: np.ndarray) -> np.ndarray:
        blocks = np.resize(u.astype(dtype), (-(-u.size // FIRST_PIECES), FIRST_PIECES))  # one size to compile
        return np.hstack([_value_and_slope(flux, block) for block in blocks], dtype=float)[:, : u.size]

    def examine(a: np.ndarray, b: np.ndarray, samples: Any = None) -> Pieces:
        f, speed = np.stack(samples or (sample(a), sample(b)), axis=1)
        rise, width, top = f[1] - f[0], b - a, np.abs(speed).max(axis=0)
        # The slopes at the two ends must explain the rise. At a kink, any slope between them will do.
        leeway = np.where(top > expected, 0.01 * np.abs(rise), width * np.abs(speed[1] - speed[0]) / 2)
        round_off = flux_round_off(a, f[0], np.fmin(top, expected) + slow, dtype)
        unexplained = np.abs(rise - width * speed.mean(axis=0)) - leeway - round_off - negligible
        slope = np.fmax(np.minimum(top, (np.abs(rise) - round_off) / width), 0)
        too_steep = (unexplained > 0) | (slope > max(expected, STEEPEST * height / span))
        doubt = np.fmax(unexplained, _beyond_samples(given, a, b, f) - 1e-3 * height - round_off)
        return {"left": a, "right": b, "doubt": doubt, "slope": np.where(too_steep, np.inf, slope)}

    edges = np.r_[low - span / 100, np.linspace(float(low), float(high), FIRST_PIECES - 2), high + span / 100]
    edges = np.unique(edges.astype(dtype)).astype(float)
    first = sample(edges)
    height = np.ptp(first[0, (low <= edges) & (edges <= high) & np.isfinite(first[0])])
    negligible = np.finfo(dtype).eps ** 0.5 * height
    with np.errstate(all="ignore"):
        pieces = examine(edges[:-1], edges[1:], (first[:, :-1], first[:, 1:]))
        return _refined(pieces, examine, lambda pieces: 0, dtype)


def flux_round_off(u: Any, f: Any, speed: Any, dtype: Any) -> Any:
    """An error in f that rounding f and u can cause. `speed` includes one that crosses the domain once in the run."""
    return 100 * np.finfo(dtype).eps * (abs(f) + abs(u) * speed)


@jax.jit(compiler_options={"xla_backend_optimization_level": 0})  # compiling costs far more than running
def _value_and_slope(flux: Flux, u: Any) -> Any:
    return jax.numpy.stack([flux(u), wave_speed(flux, u)])


def _refined(pieces: Pieces, examine: Callable, allowed: Callable, dtype: Any = float) -> Pieces:
    """Cut the pieces whose doubt is more than `allowed(pieces)`, the most doubtful first."""
    finest = _finest(np.r_[pieces["left"], pieces["right"]].astype(dtype))
    for _ in range(ROUNDS):
        a, b, doubt = pieces["left"], pieces["right"], pieces["doubt"]
        cut = np.flatnonzero((doubt > allowed(pieces)) & (b - a > finest))
        if not len(cut):
            break
        cut = cut[np.argsort(-doubt[cut])[:MOST_CUT]]
        edges = np.linspace(a[cut], b[cut], PARTS + 1).astype(dtype).astype(float)
        wide = edges[1:] > edges[:-1]
        parts = examine(edges[:-1][wide], edges[1:][wide])
        pieces = {name: np.r_[np.delete(values, cut), parts[name]] for name, values in pieces.items()}
    return pieces


def _finest(edges: np.ndarray) -> float:
    """The gap between neighbouring floating-point numbers at the far end."""
    return float(np.spacing(np.abs(edges).max()))


def _is_formula(function: Any) -> bool:
    """A typed formula can be bounded on an interval."""
    return hasattr(function, "bounds")


def _beyond_samples(function: Any, a: np.ndarray, b: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """How far a typed formula may go beyond its samples on each piece. For any other function, 0."""
    if not _is_formula(function):
        return np.zeros(len(a))
    least, greatest = function.bounds((a, b))
    return np.fmax(np.fmax(greatest - samples.max(axis=0), samples.min(axis=0) - least), 0)
