"""Continues a record with any method."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

import conservation
from conservation.identification.pairs import informative_stride
from conservation.weno import Boundary
from iclpde.files.limits import MAX_VALUES
from iclpde.files.records import Record
from iclpde_errors import InputError

if TYPE_CHECKING:
    from conservation.training.checkpoints import Checkpoint

MAX_FRAMES, MAX_HELD_OUT = 100_000, 1000
SAME_TIME = 0.02  # of a frame, for times that were rounded in print
POOR = 0.1  # of the error of holding the last frame


@dataclass(frozen=True, eq=False)
class Forecast:
    """The frames `u` at times `t`, which run away from the record, and the law that the record obeys."""

    record: Record
    t: np.ndarray
    u: np.ndarray
    law: conservation.Law
    dt: float
    backward: bool
    question: np.ndarray
    rests_on_guessed_ends: bool  # waves reach an end in the forecast, and in no record

    @property
    def viscosity(self) -> float:
        return self.law.viscosity * self.record.length**2 / self.dt

    def flux_table(self) -> np.ndarray:
        """Rows of u, f(u) and f'(u) over the observed range."""
        u, speed_unit = np.linspace(*self.law.observed, 101), self.record.length / self.dt
        return np.column_stack([u, speed_unit * self.law.flux(u), speed_unit * self.law.wave_speed(u)])

    def round_trip_error(self) -> float:
        """How far the earliest frame of a hindcast lands from the record's first, under the identified law."""
        return float(
            np.abs(
                self.law.forecast(self.u[-1], [(self.record.t[0] - self.t[-1]) / self.dt]) - self.question
            ).mean()
        )


@dataclass(frozen=True)
class HeldOut:
    """Mean absolute errors on frames that were kept from the method: its own, and that of holding the last."""

    frames: int
    error: float
    holding: float

    def is_poor(self, law: conservation.Law) -> bool:
        return self.error > POOR * self.holding + 1.5 * law.noise + 1e-4 * law.unit


def spacing(records: Sequence[Record]) -> float:
    """The time between frames, which all the records must share, as they must the grid."""
    first, moving = records[0], [record for record in records if len(record.t) > 1]
    if not moving:
        raise InputError(
            "The record has one frame, which shows no law. Give two or more, or add a --reference."
        )
    for record in records:
        if len(record.x) != len(first.x) or not math.isclose(record.dx, first.dx, rel_tol=1e-3):
            raise InputError(
                f"A reference has {len(record.x)} cells of width {record.dx:g}, but the record has {len(first.x)} "
                f"of width {first.dx:g}. Save them on one grid."
            )
    for record in moving:
        if not math.isclose(record.dt, moving[0].dt, rel_tol=1e-3):
            raise InputError(
                f"The records' frames are {moving[0].dt:g} and {record.dt:g} apart. They need one spacing."
            )
    return moving[0].dt


def _strides(record: Record, dt: float, to: float) -> np.ndarray:
    """How many frames each output lies from the record's near end."""
    span = max(to - record.t[-1], record.t[0] - to) / dt
    if not span > SAME_TIME:
        raise InputError(
            f"--to is {to:.12g}, but the record covers t = {record.t[0]:.12g} to {record.t[-1]:.12g}. Choose a "
            "later time, or an earlier one for a hindcast."
        )
    if span > min(MAX_FRAMES, MAX_VALUES / len(record.x)):
        raise InputError(
            f"--to {to:g} is {span:.3g} frames away. The limits are {MAX_FRAMES:,} frames and {MAX_VALUES:,} values."
        )
    return np.r_[1 : math.ceil(span - SAME_TIME), span]


def _ends_rest(frames: np.ndarray, law: conservation.Law) -> bool:
    """Whether both ends keep one value, as they may be open or periodic."""
    return bool(frames[:, [0, -1]].std() <= 1e-3 * law.unit + 1.5 * law.noise)


def _network(method: str) -> "Checkpoint":
    from conservation.icon import named  # Optax and the networks load only when they are needed

    return named(method)


def forecast(
    record: Record,
    references: Sequence[Record],
    to: float,
    *,
    method: str = "flux",
    boundary: Boundary | None = None,
) -> Forecast:
    dt = spacing([record, *references])
    strides, backward = _strides(record, dt, to), to < record.t[0]
    shown = [other.u for other in (*references, record) if len(other.t) > 1]
    question = record.u[0 if backward else -1]
    checkpoint = None if method == "flux" else _network(method)
    if checkpoint and abs(strides[-1] - len(strides)) > SAME_TIME:
        raise InputError(
            f"A network moves by whole frames of {dt:g}, and --to {to:.12g} lies between two. Choose one of them."
        )
    law = conservation.identify(*conservation.examples(shown), boundary=boundary)
    if checkpoint is None:
        u = law.hindcast(question, strides) if backward else law.forecast(law.denoised(record.u), strides)
    else:
        network = functools.partial(conservation.predict, method=checkpoint, boundary=law.boundary)
        longest = informative_stride(shown)
        u = conservation.recursive(
            network, shown, question, len(strides), max_stride=longest, reverse=backward
        )
    t = record.t[0] - dt * strides if backward else record.t[-1] + dt * strides
    t = np.r_[np.where(np.abs(t) < 1e-9 * dt, 0, t)[:-1], to]
    guessed = boundary is None and all(_ends_rest(frames, law) for frames in shown)
    return Forecast(record, t, u, law, dt, backward, question, guessed and not _ends_rest(u, law))


def held_out(
    records: Sequence[Record], *, method: str, boundary: Boundary | None, backward: bool
) -> HeldOut | None:
    """Start afresh without the longest record's last fifth (its first, for a hindcast), and predict that."""
    longest = max(records, key=lambda record: len(record.t))
    others = [record for record in records if record is not longest]
    count = min(max(1, len(longest.t) // 5), MAX_HELD_OUT)
    if len(longest.t) < 3 and all(len(other.t) < 2 for other in others):
        return None
    kept, hidden = (np.s_[count:], np.s_[count - 1 :: -1]) if backward else (np.s_[:-count], np.s_[-count:])
    shortened = longest.with_frames(longest.t[kept], longest.u[kept])
    result = forecast(shortened, others, longest.t[hidden][-1], method=method, boundary=boundary)
    error, holding = (float(np.abs(u - longest.u[hidden]).mean()) for u in (result.u, result.question))
    return HeldOut(count, error, holding)
