"""`forecast`: continues a record in its own units, with a band, and checks itself on frames that it was not shown."""

import functools
import math
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from conservation import bands
from conservation.cautions import ForecastWarning, cautions
from conservation.cleaning import spikes
from conservation.identification import Law
from conservation.identification.inflow import Measured
from conservation.identification.runs import Run, informative_stride
from conservation.identification.selection import identify_runs, refitted
from conservation.prediction import predict, recursive
from conservation.prompts import require_boundary
from conservation.records import Record, end_values, shared_time_step, tidied
from conservation.weno import Boundary
from iclpde_errors import InputError

Method = str | os.PathLike[str]
MAX_FRAMES, MAX_VALUES, MAX_HELD_OUT = 100_000, 10**8, 1000
ROUNDING = 0.02  # of a frame: how far a time that was typed with few digits may be off
TABLE_ROWS = 101
FAR_ENDS = 0.5  # of the observed range. Nearer to it, the band allows for the extrapolation
POOR = "The held-out frames were predicted little better than by holding the last frame. Go by the band."
UNKNOWN_INFLOW = (
    "What comes in at the {side} end changes during the record, and its future is unknown. The band covers that. "
    "If you know the values there, give them as the ends."
)


@dataclass(frozen=True)
class HeldOut:
    """Mean absolute errors on frames that were kept from the fit: its own, and that of holding the last."""

    frames: int
    error: float
    holding: float


@dataclass(frozen=True, eq=False)
class Forecast:
    """The frames `u` on the grid `x`, at times `t` that run away from the record. All but `law` is in its units."""

    t: np.ndarray
    x: np.ndarray
    u: np.ndarray
    low: np.ndarray  # a pointwise 95% band for u without its noise
    high: np.ndarray
    record: Record
    references: tuple[Record, ...]
    start: np.ndarray  # the record's last frame, or its first for a hindcast, without gaps and noise
    law: Law
    flux_columns: tuple[str, ...]
    flux_table: np.ndarray  # rows of u, f(u), f'(u) and its standard error; and of s(u), if there is a source
    viscosity: float
    held_out: HeldOut | None  # None if there are too few frames
    round_trip_error: float | None  # by how much a hindcast, solved forward, misses `start`
    warnings: tuple[str, ...]


def forecast(
    record: Record,
    to: float,
    *,
    references: Sequence[Record] = (),
    method: Method = "flux",
    boundary: Boundary | None = None,
    ends: tuple[ArrayLike, ArrayLike | None, ArrayLike | None] | None = None,
) -> Forecast:
    """The frames from the record to the time `to`, at the record's spacing. An earlier time gives a hindcast.

    `references` are other records of the same law, grid and spacing. `method` and `boundary` are as in `predict`.
    `ends` is (t, left, right): the values in the end cells during the forecast, or None for a side that is unknown.
    Each reason for doubt is issued as a `ForecastWarning`, and kept in the result's `warnings`.
    """
    require_boundary(boundary)
    if ends is not None and (boundary == "periodic" or method != "flux" or to < record.t[0]):
        raise InputError(
            "Given ends go only with a forecast by the method flux, whose ends are not periodic."
        )
    boundary = "open" if ends is not None else boundary
    record, *references = records = [tidied(one, boundary) for one in (record, *references)]
    boundary = boundary or ("periodic" if record.repeated_end else None)
    dt, backward = shared_time_step(records), to < record.t[0]
    strides = _strides(record, dt, to)
    if method != "flux":
        _check_network(method, records, strides, dt)
    faulty = [spikes(one.states) for one in records]
    runs = [
        Run((one.t - one.t[0]) / dt, np.where(bad, np.nan, one.states))
        for one, bad in zip(records, faulty, strict=True)
    ]
    given = None
    if ends is not None:
        times, values = end_values(record, ends, to)
        given = Measured((times - record.t[-1]) / dt, values)
    law = identify_runs([run for run in runs if len(run.t) > 1], boundary)

    start, u, spread = _continued(law, runs[0], runs, strides, method, backward, given)
    check, misfit = _held_out(law, runs, method, backward, given)
    if misfit is not None:
        spread = np.hypot(spread, misfit.at(strides, most=2 * law.scale.unit[:, 0]))

    found = cautions(law, start, -strides[-1] if backward else strides[-1])
    if given is not None and law.extrapolates(
        given.values[given.t > 0][:, given.sides].swapaxes(1, 2), FAR_ENDS
    ):
        found.append(
            "The given ends are far outside the observed range, where the flux is extrapolated, so what comes in "
            "may move at a wrong speed. Check that they have the record's units."
        )
    for side, kind in enumerate(law.ends):
        if kind == "measured" and not backward and (given is None or not given.sides[side]):
            found.append(UNKNOWN_INFLOW.format(side=("left", "right")[side]))
    if check and not found and check.error > check.holding / 2 + np.mean(law.noise + 1e-4 * law.scale.unit):
        found.append(POOR)
    if count := sum(map(np.count_nonzero, faulty)):
        found.append(f"Lone values far outside the range of all others were taken as gaps: {count} of them.")
    for text in found:
        warnings.warn(text, ForecastWarning, stacklevel=2)

    t = record.t[0] - dt * strides if backward else record.t[-1] + dt * strides
    t = np.r_[np.where(np.abs(t) < 1e-9 * dt, 0, t)[:-1], to]  # 0 and `to` are free of round-off
    missed = float(np.abs(law.forecast(u[-1], strides[-1:]) - start).mean()) if backward else None
    u, low, high = (frames.reshape(-1, *record.u.shape[1:]) for frames in (u, u - spread[0], u + spread[1]))
    start, viscosity = start.reshape(u.shape[1:]), law.viscosity * record.length**2 / dt
    table = _flux_table(law, record, dt)
    columns, rows = tuple(table), np.column_stack(list(table.values()))
    return Forecast(
        t, record.x, u, low, high, record, tuple(references), start, law, columns, rows, viscosity, check, missed,
        tuple(found),
    )  # fmt: skip


def _continued(
    law: Law,
    run: Run,
    shown: Sequence[Run],
    times: np.ndarray,
    method: Method,
    backward: bool,
    ends: Measured | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The start, the frames at those times from the run's near end, and the ensemble's spread about them."""
    start, deviation = law.filtered(Run(run.t[:1], run.u[:1]) if backward else run)
    if method == "flux":
        u = law.hindcast(start, times) if backward else law.forecast(start, times, ends)
    else:
        network = functools.partial(predict, method=method, boundary=law.boundary)
        frames = [one.whole[:, 0] for one in shown[::-1] if len(one.t) > 1]
        longest = min(informative_stride(frames), min(map(len, frames)) - 1)
        u = recursive(network, frames, start[0], len(times), max_stride=longest, reverse=backward)[:, None]
    spread = law.spread((start, deviation), u, times, ends, backward)
    return start, u, bands.with_grid_error(spread, u, 2 * law.scale.unit[:, 0])


def _held_out(
    law: Law, runs: Sequence[Run], method: Method, backward: bool, given: Measured | None
) -> tuple[HeldOut | None, bands.Misfit | None]:
    """Fit again without the longest record's last fifth (its first, for a hindcast), and predict that.

    The sides that are given for the forecast are given here too.
    """
    longest = max(runs, key=lambda run: len(run.t))
    count = min(max(1, len(longest.t) // 5), MAX_HELD_OUT)
    kept, hidden = (np.s_[count:], np.s_[count - 1 :: -1]) if backward else (np.s_[:-count], np.s_[-count:])
    shortened = Run(longest.t[kept], longest.u[kept])
    shown = [run for run in (shortened, *runs) if run is not longest and len(run.t) > 1]
    if not shown:
        return None, None
    origin = shortened.t[0 if backward else -1]
    times = np.abs(longest.t[hidden] - origin)
    ends = None if given is None else Measured(longest.t - origin, longest.ends + 0 * given.values[0])
    start, u, spread = _continued(refitted(law, shown), shortened, shown, times, method, backward, ends)
    errors = longest.u[hidden] - u
    error, holding = (float(np.nanmean(np.abs(e))) for e in (errors, longest.u[hidden] - start))
    return HeldOut(count, error, holding), bands.held_out_misfit(
        times, errors, spread, np.atleast_1d(law.noise)
    )


def _strides(record: Record, dt: float, to: float) -> np.ndarray:
    """How many frames each output lies from the record's near end."""
    span = max(to - record.t[-1], record.t[0] - to) / dt
    if not span > ROUNDING:
        raise InputError(
            f"The time to reach is {to:.12g}, but the record covers t = {record.t[0]:.12g} to {record.t[-1]:.12g}. "
            "Choose a later time, or an earlier one for a hindcast."
        )
    if span > min(MAX_FRAMES, MAX_VALUES / record.u[0].size):
        raise InputError(
            f"t = {to:g} is {span:.3g} frames away. The limits are {MAX_FRAMES:,} frames and {MAX_VALUES:,} values."
        )
    return np.r_[1 : math.ceil(span - ROUNDING), span]


def _check_network(method: Method, records: Sequence[Record], strides: np.ndarray, dt: float) -> None:
    from conservation.icon import named  # Optax and the networks load only when they are needed

    named(method)
    if abs(strides[-1] - len(strides)) > ROUNDING:
        raise InputError(
            f"A network moves by whole frames of {dt:g}, and the time to reach lies between two."
        )
    if any(one.u.ndim > 2 or np.any(np.abs(np.diff(one.t) - dt) > ROUNDING * dt) for one in records):
        raise InputError("A network needs one component, at evenly spaced times. Use the method flux.")


def _flux_table(law: Law, record: Record, dt: float) -> dict[str, np.ndarray]:
    """Columns by name, over the observed range of a scalar, or at states of a system that the records show."""
    if law.components == 1:
        u, names, waves = np.linspace(*law.observed, TABLE_ROWS)[None], [""], [""]
    else:
        seen = np.hstack([np.hstack(law.scale.outward(run.whole)) for run in law.fit.misfit.windows.runs])
        u = seen[:, np.argsort(seen[0])[np.linspace(0, seen.shape[1] - 1, TABLE_ROWS).astype(int)]]
        names, waves = [f"_{name}" for name in record.names], [f"_{k + 1}" for k in range(len(u))]
    speed = record.length / dt  # the law's units are the length of the domain and the time between frames
    groups = [
        ("", record.names if law.components > 1 else ["u"], u),
        ("flux", names, speed * law.flux(u)),
        ("wave_speed", waves, speed * law.wave_speed(u)),
        ("wave_speed_stderr", waves, speed * law.wave_speed_stderr(u)),
        *[("source", names, law.source(u) / dt)] * law.has_source,
    ]
    return {
        stem + label: row for stem, labels, rows in groups for label, row in zip(labels, rows, strict=True)
    }
