"""What can be read off records without solving: their scale, their ends, and the windows that are worth fitting."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from conservation.cleaning import denoised, filled
from conservation.identification.model import KNOTS, MEASURED, End
from conservation.identification.norm import ROUND_OFF

TRAVEL = 0.08  # of the domain: far enough for the flux to stand out from noise and from the grid
INTERPOLATION = 0.05  # of the sixth difference: the error of values between the cells
AUDIBLE = 1e-3  # the least noise or change that matters, for data in [-1, 1]
SHORT = 4  # times shorter are every other window, which catch a ramp before it becomes a shock


@dataclass(frozen=True, eq=False)
class Run:
    """One record: (frames, components, cells) values with NaN in gaps, at times in units of the usual spacing."""

    t: np.ndarray
    u: np.ndarray

    @cached_property
    def whole(self) -> np.ndarray:
        """u without gaps."""
        return filled(self.u)

    @property
    def ends(self) -> np.ndarray:
        """(frames, 2, components): the values in the two end cells."""
        return self.whole[..., [0, -1]].swapaxes(1, 2)


def runs_in(conditions: np.ndarray, qois: np.ndarray) -> list[Run]:
    """Join pairs into records wherever one starts on the frame that the last one ended on."""
    conditions, qois = (u.reshape(len(u), -1, u.shape[-1]).astype(float) for u in (conditions, qois))
    breaks = 1 + np.flatnonzero((conditions[1:] != qois[:-1]).any(axis=(1, 2)))
    pieces = zip(np.split(conditions, breaks), np.split(qois, breaks), strict=True)
    return [Run(np.arange(len(q) + 1.0), np.vstack([c[:1], q])) for c, q in pieces]


def between(t: np.ndarray, values: np.ndarray, start: float, stop: float) -> np.ndarray:
    """(KNOTS, ...): a series of values, interpolated at evenly spaced times. It does not overshoot at a jump."""
    from scipy.interpolate import Akima1DInterpolator

    first, last = np.searchsorted(t, [start, stop])
    near = np.s_[max(0, first - 3) : last + 4]
    times = np.linspace(start, stop, KNOTS).clip(t[0], t[-1])
    return Akima1DInterpolator(t[near], values[near], method="makima")(times)


def wavelength(frames: np.ndarray) -> float:
    """The length of the waves that carry most mass: 1 / k for a sine that repeats k times, and at most 1."""
    waves = frames - frames.mean(axis=-1, keepdims=True)
    mass = np.cumsum(waves, axis=-1).std(axis=-1).mean() / frames.shape[-1]
    return float(min(1, (2 * np.pi * mass + 1e-30) / (waves.std(axis=-1).mean() + 1e-30)))


def travel(before: np.ndarray, after: np.ndarray) -> float:
    """How far waves would have to move to make this change, if that is a small part of their length."""
    variation = np.abs(np.diff([before, after])).sum() / 2
    return float(min(1, np.abs(after - before).sum() / before.shape[-1] / (variation + 1e-30)))


def informative_stride(records: Sequence[np.ndarray], noise: np.ndarray | float = 0.0) -> int:
    """The least number of frames over which waves move `TRAVEL`, or a sixth of their length if that is less.

    The longest record must have pairs to spare.
    """
    frames = max(records, key=len)
    most, stride = max(1, min(len(frames) // 2, len(frames) - 5)), 1
    starts = np.unique(np.linspace(0, len(frames) - 1 - most, 4).astype(int))
    before = denoised(frames[starts], noise)
    far = min(TRAVEL, wavelength(before) / 6)
    while stride < most and travel(before, denoised(frames[starts + stride], noise)) < far:
        stride = min(most, stride + 1 + stride // 4)
    return stride


@dataclass(frozen=True, eq=False)
class Windows:
    """Pairs of frames, each from one of the `runs`: a start that is free of gaps and noise, and a measured target."""

    class Span(NamedTuple):
        run: int
        first: int
        last: int

    runs: Sequence[Run]
    spans: Sequence[Span]
    noise: np.ndarray

    @classmethod
    def spread(cls, runs: Sequence[Run], count: int, noise: np.ndarray) -> "Windows":
        """About `count` windows. The runs share them, and those with the widest range of values come first."""
        runs = sorted(runs, key=lambda run: -np.ptp(run.whole))[: 3 * count]
        stride = informative_stride([run.whole for run in runs], noise)
        pairs, spans = sum(len(run.t) - 1 for run in runs), set()
        for number, run in enumerate(runs):
            steps = len(run.t) - 1
            share = max(1, round(count * steps / pairs))
            for k, place in enumerate(np.linspace(0, 1, share)):
                length = min(steps, stride if k % 2 or share == 1 or noise.any() else max(1, stride // SHORT))
                first = round(place * (steps - length))
                spans.add(cls.Span(number, first, first + length))
        return cls(runs, sorted(spans), noise)

    @cached_property
    def starts(self) -> np.ndarray:
        return denoised(np.array([self.runs[run].whole[first] for run, first, _ in self.spans]), self.noise)

    @cached_property
    def targets(self) -> np.ndarray:
        return np.array([self.runs[run].whole[last] for run, _, last in self.spans])

    @cached_property
    def counted(self) -> np.ndarray:
        """Where a target was measured. The end cells never count, since a model may take them from the record."""
        known = np.array([~np.isnan(self.runs[run].u[last]) for run, _, last in self.spans])
        known[..., [0, -1]] = False
        return known

    @cached_property
    def run(self) -> np.ndarray:
        return np.array([span.run for span in self.spans])

    @cached_property
    def times(self) -> np.ndarray:
        return np.array([self.runs[run].t[[first, last]] for run, first, last in self.spans])

    @property
    def durations(self) -> np.ndarray:
        return self.times[:, 1] - self.times[:, 0]

    @cached_property
    def age(self) -> np.ndarray:
        """How long before its run's last frame each window lies, as a share of that run. 0 in a run of one pair."""
        first, last = np.array([self.runs[run].t[[0, -1]] for run in self.run]).T
        return (last - self.times.mean(axis=1)) / (last - first) * (self.durations < last - first)

    @cached_property
    def measured(self) -> np.ndarray:
        """(windows, KNOTS, 2, components): the end cells during each window."""
        series = [(run.t, run.ends) for run in self.runs]
        return np.array(
            [between(*series[run], *times) for run, times in zip(self.run, self.times, strict=True)]
        )

    @cached_property
    def floor(self) -> float:
        """The least error that any law can reach: round-off, and what interpolation misses of short waves."""
        return ROUND_OFF + INTERPOLATION * float(np.median(np.abs(np.diff(self.starts, 6))))

    @cached_property
    def change(self) -> float:
        """The mean absolute error of assuming that nothing changes."""
        return float(np.abs(self.targets - self.starts).mean())

    @cached_property
    def speed(self) -> float:
        """About how fast the waves move, in the run where they are fastest."""
        starts, targets = self.starts, denoised(self.targets, self.noise)
        runs = (self.run == run for run in set(self.run))
        return max(travel(starts[own], targets[own]) / self.durations[own].mean() for own in runs) + 1e-7

    def held_ends(self, side: int) -> list[End]:
        """Fixed at the value that this side keeps best, in the end cell's centre or at the end of the domain.

        It may also be measured, if that value changes by more than noise does.
        """
        cell, beside = (np.vstack([run.whole[..., ~k if side else k] for run in self.runs]) for k in (0, 1))
        ways = (0.5, cell), (0.0, (3 * cell - beside) / 2)
        place, series = min(ways, key=lambda way: way[1].std(axis=0).sum())
        changes = bool(np.any(series.std(axis=0) > AUDIBLE + 1.2 * self.noise))
        return [End("fixed", place, tuple(np.median(series, axis=0).tolist()))] + [MEASURED] * changes

    def keeps_mass(self) -> bool:
        return bool(np.abs((self.targets - self.starts).mean(axis=-1)).max() < 1e-5)

    def has_seam(self) -> bool:
        """Whether the two ends differ by a lasting jump, which a ring would not show."""
        frames = np.vstack([self.starts, self.targets])
        beside = np.abs(frames[..., [1, -1]] - frames[..., [0, -2]]).sum(axis=-1)
        return bool(np.mean(np.abs(frames[..., 0] - frames[..., -1]) > 0.05 + 4 * beside) > 0.7)
