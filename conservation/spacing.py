"""The even grid behind printed coordinates, and whether its last point repeats the first."""

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from iclpde_errors import InputError

JITTERS = (0, *np.geomspace(1e-7, 1e-3, 9))  # of a step: what a solver's accumulated round-off may add


def even_grid(values: np.ndarray, name: str, locate: Callable[[int], str]) -> np.ndarray:
    """The evenly spaced points that print as the ascending `values`. `locate(i)` says where one stands."""
    if (grid := _even(values, name, locate)) is not None:
        return grid
    steps = np.diff(values)
    usual = np.sort(steps)[(len(steps) - 1) // 2]
    index = int(np.argmax(np.abs(steps - usual))) + 1
    raise InputError(
        f"{locate(index)}: {name} goes from {values[index - 1]:.10g} to {values[index]:.10g}, but its "
        f"usual step is {usual:.6g}. It must be evenly spaced: add the missing positions as gaps, or interpolate."
    )


def even_if_possible(values: np.ndarray, name: str, locate: Callable[[int], str]) -> np.ndarray:
    """The same, or the values themselves if they are truly uneven."""
    return values if (grid := _even(values, name, locate)) is None else grid


def _even(values: np.ndarray, name: str, locate: Callable[[int], str]) -> np.ndarray | None:
    steps = np.diff(values)
    if np.any(steps == 0):
        index = int(np.argmin(steps)) + 1
        raise InputError(
            f"{locate(index)}: {name} = {values[index]:.10g} appears twice. "
            "Remove one, or print more digits if they differ."
        )
    if len(values) < 3 or np.ptp(steps) <= 1e-9 * steps.min():
        return values
    count = np.arange(len(values))
    rounding = _rounding(values) + 4 * np.spacing(np.abs(values).max())
    ladder = [np.full(len(values), 1e-8 * steps.min()), *(rounding + j * np.median(steps) for j in JITTERS)]
    for slack in ladder:  # as little as explains the values
        low, high = _possible_steps(values, slack)
        if low <= high:
            break
    has_gap = steps.max() > 1.75 * steps.min()  # a doubled step is never put down to rounding
    if has_gap or low > high:
        return None
    step = _simplest(low, high)
    offsets = values - step * count
    start = (offsets.max() + offsets.min()) / 2
    aligned = round(2 * start / step) * step / 2  # nodes or cell centres of a grid through 0
    fits = np.all(np.abs(offsets - aligned) <= slack)
    return (aligned if fits else start) + step * count


def repeats_first_point(x: np.ndarray, u: np.ndarray, periodic: bool | None) -> bool:
    """Whether the last column is the first one again, a period later. Ends that merely agree are not."""
    size = np.ptp(u)
    mismatch = np.abs(u[:, -1] - u[:, 0]).max()
    if periodic is False or len(x) < 6 or mismatch > 1e-6 * size:
        return False
    inner_step = min(np.abs(u[:, 1] - u[:, 0]).max(), np.abs(u[:, -1] - u[:, -2]).max())
    if inner_step <= max(1e-4 * size, 1e3 * mismatch):  # nothing has reached the ends
        return bool(periodic) and _spans_a_round_length(x)
    if np.abs(u[:, 1] - u[:, -2]).max() <= 1e-6 * size:  # a mirror image agrees at its ends on any grid
        return bool(periodic) and _spans_a_round_length(x)
    if periodic or np.ptp(u[:, 0]) > 1e-4 * size:
        return True
    # Both ends stay at one value. They are one point only if the profile runs smoothly through it.
    bends = np.abs(np.diff(u[:, [-4, -3, -2, 0, 1, 2, 3]], 2)).max(axis=0)
    return bool(bends[2] <= 2 * np.delete(bends, 2).max() + 1e-6 * size)


def _rounding(values: np.ndarray) -> np.ndarray:
    """Half a unit of each value's last digit, printed to fixed decimals, fixed digits or single precision."""
    values = np.where(np.abs(values) < 1e-200, 0, values)
    magnitude = np.floor(np.log10(np.maximum(np.abs(values), 1e-200)))
    slack = np.abs(values) * 2.0**-23 * np.array_equal(values, values.astype(np.float32)) * np.any(values % 1)
    for leading in (np.full(len(values), magnitude.max()), magnitude):
        for digits in range(1, 14):
            unit = 10.0 ** (leading + 1 - digits)
            if np.all(np.abs(values / unit - np.round(values / unit)) < 1e-15 * 10**digits):
                slack = np.maximum(slack, unit / 2)
                break
    return slack


def _possible_steps(values: np.ndarray, slack: np.ndarray) -> tuple[float, float]:
    """The range of steps that every pair of points allows; one of each pair is from a sample of 64."""
    low, high = 0.0, np.inf
    for first in np.unique(np.linspace(0, len(values) - 1, 64).astype(int)):
        others = np.delete(np.arange(len(values)), first)
        rise, play = np.abs(values[others] - values[first]), slack[others] + slack[first]
        run = np.abs(others - first)
        low, high = max(low, ((rise - play) / run).max()), min(high, ((rise + play) / run).min())
    return low, high


def _simplest(low: float, high: float) -> float:
    """A fraction such as 1/30 in the range, if it is too simple to lie there by chance; else the middle."""
    middle = (low + high) / 2
    largest = int(min(1e9, max(1, (high - low + 1e-18) ** -0.5)))
    fraction = float(Fraction(middle).limit_denominator(largest))
    return fraction if low <= fraction <= high else middle


def _spans_a_round_length(x: np.ndarray) -> bool:
    """Whether the points reach from end to end, as in 0 to 1, and not a step short, as in 0 to 0.99."""

    def digits(length: float) -> int:
        return min(len(f"{length / unit:.6e}".split("e")[0].rstrip("0")) for unit in (1, np.pi))

    return digits(x[-1] - x[0]) < digits(x[-1] - x[0] + x[1] - x[0])
