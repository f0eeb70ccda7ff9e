"""A record: the frames of a field u(t, x), with their times and positions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from iclpde_errors import InputError


@dataclass(frozen=True, eq=False)
class Record:
    """Cell averages u, of shape (len(t), len(x)) and in float64, at the times t and the cell centres x."""

    t: np.ndarray
    x: np.ndarray
    u: np.ndarray

    def __post_init__(self) -> None:
        for name in ("t", "x", "u"):
            object.__setattr__(self, name, np.asarray(getattr(self, name), float))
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
