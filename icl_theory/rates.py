"""Convergence rates with confidence intervals, leaving out the points where the error has levelled off."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from iclpde_errors import InputError

FLOOR_MARGIN = 10.0  # a point counts only if it lies this many times above the floor
FLAT = 1 / 3  # a curve has levelled off once it falls at less than this share of its earlier slope


@dataclass(frozen=True)
class Rate:
    """The line log(error) = intercept + slope * log(x), through the points marked in `used`.

    The slope lies within `half_width` of `slope`, and each mean between `low` and `high`, at the confidence
    that was asked for. The arrays follow the order of `x`.
    """

    slope: float
    half_width: float
    intercept: float
    mean: NDArray
    low: NDArray
    high: NDArray
    used: NDArray
    floor: float


def mean_and_half_width(samples: ArrayLike, confidence: float = 0.95) -> tuple[NDArray, NDArray]:
    """The mean over the last axis, and half the width of its Student interval (0 for a single sample)."""
    samples = np.asarray(samples, dtype=float)
    count, mean = samples.shape[-1], samples.mean(axis=-1)
    if count == 1:
        return mean, np.zeros_like(mean)
    return mean, stdtrit(count - 1, (1 + confidence) / 2) * samples.std(axis=-1, ddof=1) / np.sqrt(count)


def mean_with_band(samples: ArrayLike, confidence: float = 0.95) -> tuple[NDArray, NDArray, NDArray]:
    """The mean of non-negative samples over the last axis, and a band that is symmetric on a log axis."""
    mean, half_width = mean_and_half_width(samples, confidence)
    spread = np.exp(half_width / np.where(mean > 0, mean, 1.0))
    return mean, mean / spread, mean * spread


def fit_rate(
    x: ArrayLike,
    errors: ArrayLike,
    *,
    floor: float | None = None,
    confidence: float = 0.95,
    geometric: bool = False,
) -> Rate:
    """Fit mean error = C x^slope, or C exp(slope x) if `geometric`.

    `errors` is (len(x),) or (len(x), samples). With samples, the interval is the sampling error of the slope;
    columns must be independent, but a column may use one task for every x. Without, it comes from the
    scatter about the line, and is infinite for two points.

    Points whose mean is at most 10 times the floor are left out. Give `floor` if you know it, and 0 to keep
    every positive point. Otherwise the floor is the level of the curve's low end, provided that three points
    lie more than 10 times above it and the last step falls at less than a third of their slope. Failing that,
    it is 0.
    """
    x, errors = _checked(x, errors, floor, confidence, geometric)
    position = x if geometric else np.log(x)
    mean, low, high = mean_with_band(errors, confidence)
    floor = _find_floor(position, mean) if floor is None else floor
    used = mean > FLOOR_MARGIN * floor
    if used.sum() < 2:
        raise InputError(
            f"{used.sum()} of {len(x)} errors lie more than {FLOOR_MARGIN:g} times above the floor "
            f"{floor:.3g}, and a rate needs two. Measure where the error is larger."
        )

    position, log_mean = position[used], np.log(mean[used])
    weights = _slope_weights(position)
    slope = weights @ log_mean
    intercept = np.mean(log_mean - slope * position)
    if errors.shape[1] > 1:  # delta method: each column's first-order effect on the slope
        half_width = mean_and_half_width(weights @ (errors[used] / mean[used, None]), confidence)[1]
    elif freedom := len(position) - 2:
        scatter = np.linalg.norm(log_mean - intercept - slope * position) / np.sqrt(freedom)
        half_width = stdtrit(freedom, (1 + confidence) / 2) * scatter * np.linalg.norm(weights)
    else:
        half_width = np.array(np.inf)
    return Rate(float(slope), float(half_width), float(intercept), mean, low, high, used, float(floor))


def _slope_weights(position: NDArray) -> NDArray:
    """The least-squares slope through (position, y) is weights @ y."""
    centred = position - position.mean()
    return centred / (centred @ centred)


def _find_floor(position: NDArray, mean: NDArray) -> float:
    order = [index for index in np.argsort(position) if mean[index] > 0]
    if len(order) < 5:
        return 0.0
    if mean[order[0]] < mean[order[-1]]:
        order.reverse()  # now the curve runs from its high end to its low end
    position, mean = position[order], mean[order]
    level = mean[-2:].max()
    above = mean > FLOOR_MARGIN * level
    if above.sum() < 3:
        return 0.0
    earlier_slope = _slope_weights(position[above]) @ np.log(mean[above])
    last_slope = _slope_weights(position[-2:]) @ np.log(mean[-2:])
    return level if last_slope * earlier_slope < FLAT * earlier_slope**2 else 0.0


def _checked(
    x: ArrayLike, errors: ArrayLike, floor: float | None, confidence: float, geometric: bool
) -> tuple[NDArray, NDArray]:
    x, errors = np.asarray(x, dtype=float), np.asarray(errors, dtype=float)
    if x.ndim != 1 or errors.ndim not in (1, 2) or len(errors) != len(x) or errors.size == 0:
        raise InputError(
            f"Got x of shape {x.shape} and errors of shape {errors.shape}; needed (n,) with (n,) or "
            "(n, samples). Give one row of errors for each x."
        )
    if not np.isfinite(x).all() or len(np.unique(x)) < len(x) or not (geometric or (x > 0).all()):
        raise InputError(
            f"Got x = {x}; needed distinct finite values, positive for a power law. Put repeated runs in "
            "the columns of errors, and pass geometric=True for a rate in exp(x)."
        )
    if (wrong := ~np.isfinite(errors) | (errors < 0)).any():
        raise InputError(
            f"Got the error {errors[wrong][0]} at x = {x[np.nonzero(wrong)[0][0]]:g}; needed finite, "
            "non-negative errors. Pass norms or squared norms."
        )
    if not 0 < confidence < 1 or not (floor is None or floor >= 0):
        raise InputError(
            f"Got confidence {confidence} and floor {floor}; needed 0 < confidence < 1, such as 0.95, and a "
            "floor that is None or at least 0."
        )
    return x, errors.reshape(len(x), -1)
