"""`forecast`: continues a record in its own units, and checks itself on frames that it was not shown."""

import functools
import math
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from conservation.cautions import ForecastWarning, cautions
from conservation.identification import Law, identify
from conservation.identification.pairs import informative_stride
from conservation.prediction import predict, recursive
from conservation.prompts import examples
from conservation.records import Record, on_even_grid, shared_time_step
from conservation.weno import Boundary
from iclpde_errors import InputError

Method = str | os.PathLike[str]
MAX_FRAMES, MAX_VALUES, MAX_HELD_OUT = 100_000, 10**8, 1000
ROUNDING = 0.02  # of a frame: how far a time that was typed with few digits may be off
POOR = (
    "The held-out frames were predicted poorly. A sound forecast has less than a tenth of the error of holding "
    "the last frame, so treat this one as rough."
)


@dataclass(frozen=True)
class HeldOut:
    """Mean absolute errors on frames that were kept from the method: its own, and that of holding the last."""

    frames: int
    error: float
    holding: float


@dataclass(frozen=True, eq=False)
class Forecast:
    """The frames `u` on the grid `x`, at times `t` that run away from the record. All but `law` is in its units."""

    t: np.ndarray
    x: np.ndarray
    u: np.ndarray
    record: Record
    references: tuple[Record, ...]
    start: np.ndarray  # the record's last frame, or its first for a hindcast
    law: Law
    flux_table: np.ndarray  # rows of u, f(u) and f'(u) over the observed range
    viscosity: float
    held_out: HeldOut | None = None  # None if there are too few frames
    round_trip_error: float | None = None  # by how much a hindcast, solved forward, misses `start`
    warnings: tuple[str, ...] = ()


def forecast(
    record: Record,
    to: float,
    *,
    references: Sequence[Record] = (),
    method: Method = "flux",
    boundary: Boundary | None = None,
) -> Forecast:
    """The frames from the record to the time `to`, at the record's spacing. An earlier time gives a hindcast.

    `references` are other records of the same law, grid and spacing. `method` and `boundary` are as in `predict`.
    Each reason for doubt is issued as a `ForecastWarning`, and kept in the result's `warnings`.
    """
    record, *references = records = [on_even_grid(one) for one in (record, *references)]
    dt = shared_time_step(records)
    result = _continued(record, references, to, method, boundary)
    law, backward = result.law, to < record.t[0]
    check = _held_out(records, method, law.boundary, backward)
    shown = [other.u for other in records if len(other.t) > 1]
    found = cautions(law, shown, result.start, result.u, ends_given=boundary is not None)
    if law.explains_data and check and check.error > 0.1 * check.holding + 1.5 * law.noise + 1e-4 * law.unit:
        found.insert(0, POOR)
    for text in found:
        warnings.warn(text, ForecastWarning, stacklevel=2)
    if backward:
        returned = law.forecast(result.u[-1], [(record.t[0] - to) / dt])
        result = replace(result, round_trip_error=float(np.abs(returned - result.start).mean()))
    return replace(result, held_out=check, warnings=tuple(found))


def _continued(
    record: Record, references: Sequence[Record], to: float, method: Method, boundary: Boundary | None
) -> Forecast:
    """The forecast itself, without its checks."""
    dt = shared_time_step([record, *references])
    strides, backward = _strides(record, dt, to), to < record.t[0]
    shown = [other.u for other in (*references, record) if len(other.t) > 1]
    start = record.u[0 if backward else -1]
    if method != "flux":
        from conservation.icon import named  # Optax and the networks load only when they are needed

        checkpoint = named(method)
        if abs(strides[-1] - len(strides)) > ROUNDING:
            raise InputError(
                f"A network moves by whole frames of {dt:g}, and t = {to:.12g} lies between two. Choose one of them."
            )
    law = identify(*examples(shown), boundary=boundary)
    if method == "flux":
        u = law.hindcast(start, strides) if backward else law.forecast(law.denoised(record.u), strides)
    else:
        network = functools.partial(predict, method=checkpoint, boundary=law.boundary)
        longest = informative_stride(shown)
        u = recursive(network, shown, start, len(strides), max_stride=longest, reverse=backward)
    t = record.t[0] - dt * strides if backward else record.t[-1] + dt * strides
    t = np.r_[np.where(np.abs(t) < 1e-9 * dt, 0, t)[:-1], to]  # 0 and `to` are free of round-off
    # The law's units are the length of the domain and the time between frames.
    values, speed_unit = np.linspace(law.observed[0], law.observed[1], 101), record.length / dt
    table = np.column_stack([values, speed_unit * law.flux(values), speed_unit * law.wave_speed(values)])
    viscosity = law.viscosity * record.length**2 / dt
    return Forecast(t, record.x, u, record, tuple(references), start, law, table, viscosity)


def _strides(record: Record, dt: float, to: float) -> np.ndarray:
    """How many frames each output lies from the record's near end."""
    span = max(to - record.t[-1], record.t[0] - to) / dt
    if not span > ROUNDING:
        raise InputError(
            f"The time to reach is {to:.12g}, but the record covers t = {record.t[0]:.12g} to {record.t[-1]:.12g}. "
            "Choose a later time, or an earlier one for a hindcast."
        )
    if span > min(MAX_FRAMES, MAX_VALUES / len(record.x)):
        raise InputError(
            f"t = {to:g} is {span:.3g} frames away. The limits are {MAX_FRAMES:,} frames and {MAX_VALUES:,} values."
        )
    return np.r_[1 : math.ceil(span - ROUNDING), span]


def _held_out(
    records: Sequence[Record], method: Method, boundary: Boundary, backward: bool
) -> HeldOut | None:
    """Start afresh without the longest record's last fifth (its first, for a hindcast), and predict that."""
    longest = max(records, key=lambda record: len(record.t))
    others = [record for record in records if record is not longest]
    count = min(max(1, len(longest.t) // 5), MAX_HELD_OUT)
    if len(longest.t) < 3 and all(len(other.t) < 2 for other in others):
        return None
    kept, hidden = (np.s_[count:], np.s_[count - 1 :: -1]) if backward else (np.s_[:-count], np.s_[-count:])
    shortened = longest.with_frames(longest.t[kept], longest.u[kept])
    result = _continued(shortened, others, longest.t[hidden][-1], method, boundary)
    error, holding = (float(np.abs(u - longest.u[hidden]).mean()) for u in (result.u, result.start))
    return HeldOut(count, error, holding)
