"""A record: the frames of a field u(t, x), with their times and positions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from conservation.prompts import LEAST_CELLS, as_array, real_values
from conservation.spacing import even_grid
from iclpde_errors import InputError


@dataclass(frozen=True, eq=False)
class Record:
    """Cell averages u, of shape (len(t), len(x)) and in float64, at the times t and the cell centres x."""

    t: np.ndarray
    x: np.ndarray
    u: np.ndarray

    def __post_init__(self) -> None:
        for name in ("t", "x", "u"):
            values = as_array(getattr(self, name), name)
            if values.dtype.kind not in "fiub":
                raise InputError(f"A record's {name} has type {values.dtype}, but it must hold real numbers.")
            object.__setattr__(self, name, np.asarray(values, float))
        if self.t.ndim != 1 or self.x.ndim != 1 or self.u.shape != (self.t.size, self.x.size):
            raise InputError(
                f"A record needs u of shape (len(t), len(x)), but t, x and u have the shapes "
                f"{self.t.shape}, {self.x.shape} and {self.u.shape}."
            )

    @property
    def dt(self) -> float:
        if len(self.t) < 2:
            raise InputError("The record has one frame, so it has no time step. Give at least two frames.")
        return float(self.t[-1] - self.t[0]) / (len(self.t) - 1)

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


def on_even_grid(record: Record) -> Record:
    """The record with the exact t and x behind any rounded ones. Refuses gaps, and uneven or falling steps."""
    if len(real_values(record.u, "u")) < 1 or len(record.x) < LEAST_CELLS:
        raise InputError(f"u has shape {record.u.shape}, but needs frames of at least {LEAST_CELLS} cells.")

    def even(values: np.ndarray, name: str) -> np.ndarray:
        if (np.diff(real_values(values, name)) < 0).any():
            raise InputError(f"The record's {name} falls somewhere, but it must rise. Sort the record.")
        return even_grid(values, name, lambda index: f"At index {index}")

    return replace(record, t=even(record.t, "t"), x=even(record.x, "x"))


def shared_time_step(records: Sequence[Record]) -> float:
    """The time between frames, which all the records must share, as they must the grid."""
    first, moving = records[0], [record for record in records if len(record.t) > 1]
    for record in records:
        if len(record.x) != len(first.x) or not math.isclose(record.dx, first.dx, rel_tol=1e-3):
            raise InputError(
                f"A reference has {len(record.x)} cells of width {record.dx:g}, but the record has {len(first.x)} "
                f"of width {first.dx:g}. Save them on one grid."
            )
        if len(record.t) > 1 and not math.isclose(record.dt, moving[0].dt, rel_tol=1e-3):
            raise InputError(
                f"The records' frames are {moving[0].dt:g} and {record.dt:g} apart. They need one spacing."
            )
    if not moving:
        raise InputError(
            "The record has one frame, which shows no law. Give two or more, or add a reference."
        )
    return moving[0].dt
