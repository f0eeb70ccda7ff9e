"""Generated records on which forecasts are scored: their error, their wave speed, and their band's coverage.

The records come from a solver that shares nothing with ours: second-order finite volumes with Godunov's flux, on a
grid 8 times finer. A record is fixed by its number. Those below `UNTUNED` may serve to choose a design; keep the
others for final scores.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from conservation.cautions import ForecastWarning
from conservation.forecasting import forecast
from conservation.records import Record

UNTUNED = 10**6
REFINEMENT = 8
Function = Callable[[np.ndarray], np.ndarray]
# Each is for u near [0, 1], and has a shape parameter in [0, 1].
FLUXES: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "linear": lambda u, p: u,
    "parabola": lambda u, p: (u - p / 2) ** 2,
    "cubic": lambda u, p: (u - p) ** 3 + u / 4,
    "s-shaped": lambda u, p: u**2 / (u**2 + (0.5 + p) * (1 - u) ** 2),
    "sine": lambda u, p: np.sin((2 + 3 * p) * u),
    "triangle": lambda u, p: np.minimum(u, 0.3 + 0.3 * p - (u - 0.3 - 0.3 * p) / 2),
    "underwood": lambda u, p: u * np.exp(-(1 + 2 * p) * u),
}
SCORES = "error", "wave speed error", "coverage", "band width", "failed checks"


@dataclass(frozen=True, eq=False)
class Case:
    record: Record
    future: Record  # without noise or gaps
    wave_speed: Function
    traits: dict[str, str]


def case(number: int) -> Case:
    """6 to 40 frames, in which the fastest wave crosses 15 to 50% of the domain. The future is half as long."""
    rng = np.random.default_rng(number)
    traits = {
        "flux": str(rng.choice(list(FLUXES))),
        "start": str(rng.choice(["waves", "waves", "steps", "pulse"])),
        "ends": str(rng.choice(["periodic", "periodic", "open", "fixed", "inflow"])),
        "term": str(rng.choice(["none", "none", "viscosity", "source"])),
        "noise": str(rng.choice(["0", "0", "0.003", "0.02"])),
        "sampling": str(rng.choice(["even", "even", "uneven", "gaps"])),
    }
    cells, frames, shape = int(rng.choice([64, 100])), int(rng.choice([6, 11, 21, 40])), rng.uniform()
    levels = np.linspace(-0.5, 1.5, 4001)
    table = FLUXES[traits["flux"]](levels, shape)
    table = table * rng.choice([-1, 1]) / np.abs(np.gradient(table, levels)[1000:3001]).max()
    steps = rng.uniform(0.5, 1.5, frames - 1) if traits["sampling"] == "uneven" else np.ones(frames - 1)
    t = np.r_[0, np.cumsum(steps)] * rng.uniform(0.15, 0.5) / steps.sum()
    x = (np.arange(cells) + 0.5) / cells
    future = t[-1] + Record(t, x, np.zeros((frames, cells))).dt * np.arange(1, frames // 2 + 1)

    u0 = _start(traits["start"], REFINEMENT * cells, traits["ends"] == "periodic", rng)
    rate, level = rng.uniform(0.2, 1.5) * (traits["term"] == "source"), rng.uniform()
    viscosity = 10 ** rng.uniform(-3.3, -2.5) * (traits["term"] == "viscosity")
    pace, phase = rng.uniform(5, 25, (2, 3, 1)), rng.uniform(0, 7, (2, 3, 1))

    def outside(u: np.ndarray, time: float) -> np.ndarray:
        swing = 0.1 * np.sum(np.sin(pace * time + phase) - np.sin(phase), axis=(1, 2))
        ways = {"periodic": u[[-1, 0]], "open": u[[0, -1]], "fixed": u0[[0, -1]]}
        return ways.get(traits["ends"], (u0[[0, -1]] + swing).clip(0, 1))

    u = _godunov(u0, levels, table, viscosity, lambda u: rate * (level - u), outside, np.r_[t, future])
    u = u.reshape(len(u), cells, REFINEMENT).mean(axis=-1)
    seen = u[:frames] + float(traits["noise"]) * rng.standard_normal((frames, cells))
    if traits["sampling"] == "gaps":
        seen[rng.uniform(size=seen.shape) < 0.05] = np.nan
    speeds = np.gradient(table, levels)
    return Case(
        Record(t, x, seen), Record(future, x, u[frames:]), lambda u: np.interp(u, levels, speeds), traits
    )


def _start(kind: str, cells: int, periodic: bool, rng: np.random.Generator) -> np.ndarray:
    x, k = (np.arange(cells) + 0.5) / cells, np.arange(1, 4)[:, None]
    if kind == "waves":
        u = np.sum(
            rng.normal(size=k.shape)
            / k
            * np.sin(2 * np.pi * k * x * (1 if periodic else 0.7) + 7 * rng.uniform(size=k.shape)),
            axis=0,
        )
    elif kind == "steps":
        u = rng.uniform(size=5)[np.searchsorted(np.sort(rng.uniform(0.05, 0.95, 4)), x)]
    else:
        u = np.exp(-(((x - rng.uniform(0.3, 0.7)) / rng.uniform(0.05, 0.12)) ** 2))
    return np.interp(u, (u.min(), u.max()), (rng.uniform(0, 0.3), rng.uniform(0.7, 1)))


def _godunov(
    u: np.ndarray,
    levels: np.ndarray,
    table: np.ndarray,
    viscosity: float,
    source: Function,
    outside: Callable[[np.ndarray, float], np.ndarray],
    times: np.ndarray,
) -> np.ndarray:
    """Heun's method with van Leer's slopes, for a tabulated flux whose top speed is about 1."""
    cells, turns = len(u), np.flatnonzero(np.diff(np.diff(table) > 0)) + 1

    def rate(u: np.ndarray, time: float) -> np.ndarray:
        before, after = outside(u, time)
        d = np.diff(u, prepend=before, append=after)
        half = np.maximum(d[1:] * d[:-1], 0) / (d[1:] + d[:-1] + 1e-300)
        left, right = (np.concatenate(side) for side in (([0], u + half), (u - half, [0])))
        left[0], right[-1] = outside(np.array([right[0], left[-1]]), time)
        # The least flux between a rising pair of values, and the greatest between a falling one.
        sign, low, high = np.where(right >= left, 1, -1), np.minimum(left, right), np.maximum(left, right)
        flux = np.minimum(sign * np.interp(left, levels, table), sign * np.interp(right, levels, table))
        for turn in turns:
            flux = np.where(
                (low < levels[turn]) & (levels[turn] < high), np.minimum(flux, sign * table[turn]), flux
            )
        return source(u) - cells * np.diff(sign * flux - viscosity * cells * d)

    frames = [u]
    for start, stop in pairwise(times):
        count = int(np.ceil((stop - start) * cells * (1.6 + 2.2 * viscosity * cells)))
        for time in np.linspace(start, stop, count, endpoint=False):
            ahead = u + (dt := (stop - start) / count) * rate(u, time)
            u = (u + ahead + dt * rate(ahead, time + dt)) / 2
        frames.append(u)
    return np.array(frames)


def scores(one: Case) -> np.ndarray:
    """The `SCORES` of one forecast. Errors and widths are means, for u of range about 1 and speeds up to 1."""
    with warnings.catch_warnings(action="ignore", category=ForecastWarning):
        result = forecast(one.record, one.future.t[-1])
    truth, (u, _, speed, *_) = one.future.u, result.flux_table.T
    covered = (result.low <= truth) & (truth <= result.high)
    figures = np.abs(result.u - truth), np.abs(speed - one.wave_speed(u)), covered, result.high - result.low
    return np.array([*map(np.mean, figures), not result.law.explains_data])


def score_records(first: int, count: int) -> np.ndarray:
    """(count, SCORES), for the untuned records from that one on."""
    return np.array([scores(case(UNTUNED + number)) for number in range(first, first + count)])
