"""The 95% band of a forecast: an ensemble's spread, widened by what held-out frames show that it lacks.

Arrays are (times, components, cells), and a spread is two of them: below and above the forecast.
"""

from typing import NamedTuple

import numpy as np

Z = 1.96  # deviations in half a band
COVERAGE = 0.95
SHARP = 0.05  # of the fourth difference: how well a grid's cells can place a shock or a corner
ROUND_OFF = 1e-5  # of the range of u
STAGES = 3  # parts of the held-out time that are each given a misfit of their own


class Misfit(NamedTuple):
    """The extra half-width that held-out frames needed, (stages, components), at those times after their start."""

    times: np.ndarray
    widths: np.ndarray

    def at(self, times: np.ndarray, most: np.ndarray) -> np.ndarray:
        """Errors in a speed grow in proportion to the time, until the forecast says nothing."""
        widths = np.array([np.interp(times, self.times, column) for column in self.widths.T]).T
        return np.minimum(widths * np.maximum(1, times / self.times[-1])[:, None], most)[..., None]


def with_grid_error(spread: np.ndarray, u: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Members share a grid, so their spread lacks its error."""
    rough = np.pad(np.abs(np.diff(u, 4)), ((0, 0), (0, 0), (2, 2)), "edge")
    return np.hypot(spread, SHARP * rough + ROUND_OFF * ranges[:, None])


def held_out_misfit(times: np.ndarray, errors: np.ndarray, spread: np.ndarray, noise: np.ndarray) -> Misfit:
    """`errors` are the measured frames minus their forecast, with NaN in gaps."""
    allowed = np.where(errors > 0, spread[1], spread[0]) ** 2 + (Z * noise[:, None]) ** 2
    lacking = np.where(np.isnan(errors), 0, errors**2 - allowed)
    stages = np.array_split(np.arange(len(times)), min(STAGES, len(times)))
    widths = []
    for stage in stages:
        # Noise alone leaves a share outside that varies by chance, and must not be blamed on the law.
        chance = 2.5 * np.sqrt(COVERAGE * (1 - COVERAGE) / lacking[stage, 0].size) * noise.any()
        widths.append(np.sqrt(np.quantile(lacking[stage], COVERAGE - chance, axis=(0, 2)).clip(0)))
    return Misfit(np.array([times[stage].mean() for stage in stages]), np.maximum.accumulate(widths))
