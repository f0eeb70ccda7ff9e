"""The values at measured ends during a forecast: as given, or else drawn like those of the records."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from conservation.cleaning import noise_level
from conservation.identification.model import KNOTS
from conservation.identification.runs import Run, between

BEND = 0.1  # of the second difference


class Measured(NamedTuple):
    """The (times, 2, components) values in the end cells. A side that is not known is NaN throughout."""

    t: np.ndarray
    values: np.ndarray

    @property
    def sides(self) -> np.ndarray:
        """Whether each is known."""
        return ~np.isnan(self.values).any(axis=(0, 2))


class Inflow:
    """An Ornstein-Uhlenbeck process for each end cell. The first line follows its mean, and the rest are draws.

    It relaxes to that cell's mean in the records. What came in may be a small part of what can, so it spreads as
    widely as the records do anywhere. Its memory is the longest for which it changes at least as fast as the records'
    end cell does, over every lag.
    """

    def __init__(self, runs: Sequence[Run], starts: np.ndarray, given: Measured | None) -> None:
        self.given, self.rng = given, np.random.default_rng(2)
        self.now = starts[..., [0, -1]].swapaxes(1, 2)
        series, frames = np.vstack([run.ends for run in runs]), np.vstack([run.whole for run in runs])
        self.mean = series.mean(axis=0)
        anywhere = frames.var(axis=(0, 2)) + (frames.mean(axis=(0, 2)) - self.mean) ** 2
        self.variance = np.maximum(series.var(axis=0), anywhere) + 1e-30
        # Given values are as noisy as the records, and the solver's straight line through them misses a bend.
        bend = np.median(np.abs(np.diff(frames, 2)), axis=(0, 2))
        self.errors = self._normal() * (BEND * bend + [noise_level(part) for part in frames.swapaxes(0, 1)])
        ends = max(runs, key=lambda run: len(run.t)).ends
        lags = np.unique(np.geomspace(1, max(1, len(ends) // 2), 12).astype(int))
        lost = np.array([np.mean((ends[lag:] - ends[:-lag]) ** 2, axis=0) for lag in lags]) / (
            2 * self.variance
        )
        self.rate = np.max(-np.log(1 - lost.clip(0, 0.8)) / lags[:, None, None], axis=0)

    def during(self, start: float, stop: float) -> np.ndarray:
        """(lines, KNOTS, 2, components). Calls follow one another in time."""
        kept, before = np.exp(-self.rate * (stop - start)), self.now
        self.now = (
            self.mean + kept * (before - self.mean) + self._normal() * np.sqrt(self.variance * (1 - kept**2))
        )
        values = np.linspace(before, self.now, KNOTS, axis=1)
        if self.given is None:
            return values
        given = between(self.given.t, np.nan_to_num(self.given.values), start, stop) + self.errors[:, None]
        return np.where(self.given.sides[:, None], given, values)

    def _normal(self) -> np.ndarray:
        """0 for the first line, and opposite pairs for the rest."""
        draws = self.rng.standard_normal((len(self.now) // 2, *self.now.shape[1:]))
        return np.vstack([0 * self.now[:1], draws, -draws])
