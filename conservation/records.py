"""A record: the frames of a field u(t, x), with their times and positions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from conservation.cleaning import without_marks
from conservation.prompts import LEAST_CELLS, as_array, real_values
from conservation.spacing import even_grid, even_if_possible, repeats_first_point
from iclpde_errors import InputError

MOST_COMPONENTS = 3


@dataclass(frozen=True, eq=False)
class Record:
    """Cell averages u in float64, at the times t and the cell centres x. NaN, or a masked value, is a gap.

    u has the shape (len(t), len(x)), or (len(t), components, len(x)) for a system, whose components have `names`.
    `repeated_end` says that the source also held the first point at the far end, which shows that it is periodic.
    """

    t: np.ndarray
    x: np.ndarray
    u: np.ndarray
    names: tuple[str, ...] = field(default=(), kw_only=True)
    repeated_end: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        for name in ("t", "x", "u"):
            object.__setattr__(self, name, _floats(getattr(self, name), f"A record's {name}"))
        shape = self.u.shape
        if (
            self.t.ndim != 1
            or self.x.ndim != 1
            or len(shape) > 3
            or shape[:1] + shape[1:][-1:] != (self.t.size, self.x.size)
        ):
            raise InputError(
                "A record needs u of shape (len(t), len(x)) or (len(t), components, len(x)), but t, x and u have the "
                f"shapes {self.t.shape}, {self.x.shape} and {shape}."
            )
        if len(shape) == 3:
            names = tuple(self.names) or tuple(f"u{k + 1}" for k in range(shape[1]))
            if len(set(names)) != shape[1]:
                raise InputError(f"The record has {shape[1]} components, but the names {', '.join(names)}.")
            object.__setattr__(self, "names", names)

    @property
    def states(self) -> np.ndarray:
        """u as (frames, components, cells)."""
        return self.u if self.u.ndim == 3 else self.u[:, None]

    @property
    def dt(self) -> float:
        """The usual time between frames."""
        if len(self.t) < 2:
            raise InputError("The record has one frame, so it has no time step. Give at least two frames.")
        # Jitter averages out, and a missing frame counts as a step of its own.
        steps = np.diff(self.t)
        return float(steps.sum() / np.round(steps / np.quantile(steps, 0.5, method="lower")).sum())

    @property
    def dx(self) -> float:
        return float(self.x[-1] - self.x[0]) / (len(self.x) - 1)

    @property
    def length(self) -> float:
        """Of all cells together: the period, if the ends are periodic."""
        return self.dx * len(self.x)

    def with_frames(self, t: ArrayLike, u: ArrayLike) -> Self:
        """Other frames on the same grid, such as a forecast."""
        return replace(self, t=np.asarray(t), u=np.asarray(u))

    def without_marks(self) -> Self:
        """With NaN for marks such as -999."""
        u = np.stack([without_marks(component) for component in self.states.swapaxes(0, 1)], axis=1)
        return replace(self, u=u.reshape(self.u.shape))

    def without_repeated_end(self, periodic: bool | None) -> Self:
        """Without a last column that repeats the first. x must ascend. Only frames without gaps are asked."""
        whole = [rows[np.isfinite(rows).all(axis=1)] for rows in self.states.swapaxes(0, 1)]
        repeats = (len(rows) and repeats_first_point(self.x, rows, periodic) for rows in whole)
        if self.repeated_end or len(self.x) < 2 or not all(repeats):
            return self
        return replace(self, x=self.x[:-1], u=self.u[..., :-1], repeated_end=True)


def _floats(values: ArrayLike, name: str) -> np.ndarray:
    array = values if isinstance(values, np.ma.MaskedArray) else as_array(values, name)
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} has type {array.dtype}, but it must hold real numbers.")
    return np.ma.filled(array.astype(float, copy=False), np.nan)


def tidied(record: Record, boundary: str | None) -> Record:
    """The record on its exact grid, with NaN for marks, and without empty frames or a repeated end point."""
    for name in ("t", "x"):
        if (np.diff(real_values(getattr(record, name), name)) < 0).any():
            raise InputError(f"The record's {name} falls somewhere, but it must rise. Sort the record.")
    if np.isinf(record.u).any():
        raise InputError("The record holds an infinite value. Put NaN there if it is a gap.")
    t = even_if_possible(record.t, "t", lambda index: f"At index {index}")
    x = even_grid(record.x, "x", lambda index: f"At index {index}")
    u = record.without_marks().states
    known = (~np.isnan(u)).sum(axis=-1).max(axis=-1, initial=0) >= LEAST_CELLS // 2
    if not known.any() or len(x) < LEAST_CELLS or np.isnan(u).all(axis=(0, 2)).any():
        raise InputError(
            f"u has shape {record.u.shape}, but needs frames with values in {LEAST_CELLS} cells or more."
        )
    if u.shape[1] > MOST_COMPONENTS:
        raise InputError(
            f"The record has {u.shape[1]} components, but a law may have at most {MOST_COMPONENTS}."
        )
    record = replace(record, t=t[known], x=x, u=u.reshape(record.u.shape)[known])
    return record.without_repeated_end(None if boundary is None else boundary == "periodic")


def shared_time_step(records: Sequence[Record]) -> float:
    """The usual time between frames of the first record that has one. All must share the grid and the components."""
    first, moving = records[0], [record for record in records if len(record.t) > 1]
    for record in records:
        if len(record.x) != len(first.x) or not math.isclose(record.dx, first.dx, rel_tol=1e-3):
            raise InputError(
                f"A reference has {len(record.x)} cells of width {record.dx:g}, but the record has {len(first.x)} "
                f"of width {first.dx:g}. Save them on one grid."
            )
        if record.names != first.names:
            theirs, ours = (", ".join(one.names or "u") for one in (record, first))
            raise InputError(f"A reference has the components {theirs}, but the record has {ours}.")
    if not moving:
        raise InputError(
            "The record has one frame, which shows no law. Give two or more, or add a reference."
        )
    return moving[0].dt


def end_values(
    record: Record, ends: tuple[ArrayLike, ArrayLike | None, ArrayLike | None], to: float
) -> tuple[np.ndarray, np.ndarray]:
    """Times, and the (times, 2, components) values in the end cells: the record's own, and then those of `ends`.

    Gaps are bridged, and a side that is not given is NaN.
    """
    t = real_values(ends[0], "the times of the ends").astype(float)
    if t.ndim != 1 or not t.size or (np.diff(t) <= 0).any():
        raise InputError("The times of the ends must be a list that rises.")
    later = t > record.t[-1] + 1e-3 * (to - record.t[-1]) / len(t)
    times = np.r_[record.t, t[later]]
    values = np.full((len(times), 2, record.states.shape[1]), np.nan)
    for side, (name, given) in enumerate(zip(("left", "right"), ends[1:], strict=True)):
        if given is None or np.isnan(series := _floats(given, f"The {name} end")).all():
            continue
        if series.shape != (len(t), *record.u.shape[1:-1]):
            raise InputError(
                f"The {name} end has shape {series.shape}, but needs {(len(t), *record.u.shape[1:-1])}."
            )
        joined = np.vstack([record.states[..., -side], series.reshape(len(t), -1)[later]])
        for component, column in enumerate(map(without_marks, joined.T)):
            known = np.isfinite(column)
            if not known.any() or times[known][-1] < to - 1e-3 * (to - record.t[-1]):
                raise InputError(
                    f"The values at the {name} end stop before t = {to:.12g}, the time to reach."
                )
            values[:, side, component] = np.interp(times, times[known], column[known])
    if np.isnan(values).all():
        raise InputError("The ends hold no value for either side.")
    return times, values
