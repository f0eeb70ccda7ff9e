"""Measured frames: their marks for missing values, their gaps and their noise. Cells are the last axis."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

NINES = np.array([999, 9999, 99999, 999999, 999.9, 999.99, 9999.9, 9999.99])
MARKS = np.r_[NINES, -NINES, -99, -99.9, -99.99, -999.25, -32767, -32768]
HUGE = 1e19  # fill values such as 1e20 and 9.97e36 lie above this
SIGNIFICANT = 2.7  # deviations: noise alone seldom gives a larger coefficient


def without_marks(u: np.ndarray) -> np.ndarray:
    """u with NaN for each customary mark, such as -999, that stands well apart from the other values."""
    suspect = (np.abs(u) > HUGE) | np.isin(u.astype(np.float32), MARKS.astype(np.float32))
    others = u[~suspect & np.isfinite(u)]
    if not suspect.any() or not others.size or not np.ptp(others):
        return u
    apart = np.maximum(others.min() - u, u - others.max()) > np.ptp(others) / 4
    return np.where(suspect & apart, np.nan, u)


def spikes(frames: np.ndarray) -> np.ndarray:
    """Where a lone cell lies far outside the range of all wider features. Only a first frame can truly hold such."""
    padded = np.concatenate([frames[..., :1], frames, frames[..., -1:]], axis=-1)
    left, right = padded[..., :-2], padded[..., 2:]
    wide = np.clip(frames, np.fmin(left, right), np.fmax(left, right))  # the median of three
    low, high = (end.reduce(wide, axis=(0, -1), keepdims=True) for end in (np.fmin, np.fmax))
    found = (np.maximum(low - frames, frames - high) > (high - low) / 2) & (high > low)
    found[0] = False
    return found


def filled(frames: np.ndarray) -> np.ndarray:
    """(frames, ..., cells) without gaps. They are interpolated along x, or in time where a row is nearly empty."""
    if not np.isnan(frames).any():
        return frames
    from scipy.interpolate import Akima1DInterpolator

    result, x = frames.copy(), np.arange(frames.shape[-1])
    for row in result.reshape(-1, len(x)):
        known = x[~np.isnan(row)]
        if 2 < len(known) < len(x):
            row[:] = Akima1DInterpolator(known, row[known], method="makima")(x.clip(known[0], known[-1]))
    t, fallback = np.arange(len(frames)), np.nanmean(frames)
    for series in result.reshape(len(t), -1).T if np.isnan(result).any() else ():
        known = ~np.isnan(series)
        series[:] = np.interp(t, t[known], series[known]) if known.any() else fallback
    return result


def noise_level(frames: np.ndarray) -> float:
    """The deviation of white noise, from median differences. Shocks move a high order more, short waves a low one."""
    levels = []
    for order in (4, 7):
        differences = np.abs(np.diff(frames, order))
        if (differences := differences[~np.isnan(differences)]).size:
            levels.append(np.median(differences) / (0.6745 * math.comb(2 * order, order) ** 0.5))
    return float(min(levels, default=0))


def denoised(frames: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
    """About the expected frames, given these noisy ones: Wiener's filter on the cosine series of sliding patches.

    A fit that started from noisy frames would add viscosity to be rid of the noise. From expected ones it does not.
    `noise` broadcasts against the frames' leading axes.
    """
    if not np.any(noise):
        return frames
    cells = frames.shape[-1]
    size = min(cells, int(np.clip(cells // 5, 16, 64)))
    cosines = np.cos(np.pi / size * np.outer(np.arange(size) + 0.5, np.arange(size)))
    cosines /= np.linalg.norm(cosines, axis=0)
    variance = np.asarray(noise)[..., None, None] ** 2 + 1e-30

    def series(u: np.ndarray) -> np.ndarray:
        return sliding_window_view(u, size, axis=-1) @ cosines

    def filtered(gain: np.ndarray) -> np.ndarray:
        gain[..., 0] = 1
        weight = 1 / np.sum(gain**2, axis=-1)  # a patch with few terms lets little noise through
        patches = (gain * measured) @ cosines.T
        total, weights = np.zeros((2, *frames.shape))
        for k in range(size):
            total[..., k : k + cells - size + 1] += weight * patches[..., k]
            weights[..., k : k + cells - size + 1] += weight
        return total / weights

    measured = series(frames)
    power = series(filtered(1.0 * (measured**2 > SIGNIFICANT**2 * variance))) ** 2
    return filtered(power / (power + variance))
