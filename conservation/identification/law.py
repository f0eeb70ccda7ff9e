"""An identified law in the data's own units, with its uncertainty, and its forecasts and hindcasts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from conservation.grids import resample
from conservation.identification import ensemble, rollout
from conservation.identification.families import Parts
from conservation.identification.fit import Fit
from conservation.identification.inflow import Measured
from conservation.identification.model import End, Kind, Model
from conservation.identification.runs import AUDIBLE, Run
from conservation.identification.start import filtered
from conservation.prompts import LEAST_CELLS, real_values
from conservation.solver import durations
from conservation.weno import Boundary
from iclpde_errors import InputError

RADIUS = 0.99  # each component's range is mapped onto [-RADIUS, RADIUS]
UNEXPLAINED, DRIFT = 0.1, 0.01  # the model check's limits: shares of the frames' change, and of the speed


class Scale(NamedTuple):
    """The change of variables for (..., components, cells)."""

    centre: np.ndarray
    unit: np.ndarray

    @classmethod
    def of(cls, records: Sequence[np.ndarray]) -> "Scale":
        frames = np.vstack(records)
        low, high = frames.min(axis=(0, 2))[:, None], frames.max(axis=(0, 2))[:, None]
        return cls((high + low) / 2, (high - low + (high == low)) / (2 * RADIUS))

    def inward(self, u: np.ndarray) -> np.ndarray:
        return (u - self.centre) / self.unit

    def outward(self, u: np.ndarray) -> np.ndarray:
        return self.centre + self.unit * u


@dataclass(frozen=True, eq=False)
class Law:
    """u_t + f(u)_x = viscosity u_xx + s(u), where the domain has length 1 and the examples' stride takes time 1.

    For a system, states have their components on the first axis, and frames are (components, cells).
    """

    fit: Fit
    scale: Scale
    boundary_given: bool

    @cached_property
    def draws(self) -> np.ndarray:
        """The best law, and then laws from the posterior."""
        return ensemble.drawn_laws(self.fit)

    @cached_property
    def other_ends(self) -> tuple[End, End] | None:
        return ensemble.other_ends(self.fit, self.boundary_given)

    @property
    def model(self) -> Model:
        return self.fit.misfit.model

    @property
    def components(self) -> int:
        return self.model.family.components

    @property
    def boundary(self) -> Boundary:
        """Any ends that are not periodic count as open."""
        return self.model.boundary

    @property
    def ends(self) -> tuple[Kind, Kind]:
        return self.model.ends[0].kind, self.model.ends[1].kind

    @property
    def viscosity(self) -> float:
        return float(self._parts.viscosity)

    @property
    def has_source(self) -> bool:
        return bool(self.fit.structure.source)

    @property
    def kink(self) -> float | None:
        """The value of u at which the wave speed steps."""
        return self.scale.outward(self._parts.kink[1]).item() if self.fit.structure.kinked else None

    @property
    def observed(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest u in the examples."""
        frames = np.vstack([run.whole for run in self.fit.misfit.windows.runs])
        low, high = (self.scale.outward(end(frames, axis=(0, 2))[:, None]) for end in (np.min, np.max))
        return low.squeeze()[()], high.squeeze()[()]

    @property
    def noise(self) -> np.ndarray:
        """The deviation of the noise on u, or 0 if it is too small to matter."""
        return (self.fit.misfit.windows.noise * self.scale.unit[:, 0]).squeeze()[()]

    @property
    def unexplained(self) -> float:
        """The share of the change between frames that neither the law nor noise accounts for."""
        windows = self.fit.misfit.windows
        if windows.change < windows.noise.mean() and windows.noise.mean() > 0.7 * windows.targets.std():
            return 1.0  # nothing but noise
        excess = self.fit.error - windows.noise.mean() - windows.floor
        return float(np.clip(excess / (windows.change + 1e-30), 0, 1))

    @property
    def drift(self) -> float:
        """By what share of its last speed the law sped up during the record, which no true law does."""
        return float(self._parts.drift)

    @property
    def explains_data(self) -> bool:
        """The model check."""
        return self.unexplained < UNEXPLAINED and abs(self.drift) < DRIFT

    def flux(self, u: ArrayLike) -> np.ndarray:
        """f(u). The data fix it up to a constant; it is 0 at the least observed u."""
        states = np.hstack([self._states(self.observed[0]), self._states(u)])
        f = self.scale.unit * self.model.family.flux(self._parts, states)
        return (f[:, 1:] - f[:, :1]).reshape(np.shape(u))[()]

    def source(self, u: ArrayLike) -> np.ndarray:
        """s(u)."""
        return (self.scale.unit * self.model.family.source(self._parts, self._states(u))).reshape(
            np.shape(u)
        )[()]

    def wave_speed(self, u: ArrayLike) -> np.ndarray:
        """f'(u), or for a system its eigenvalues in rising order."""
        return self._speeds(u)[0]

    def wave_speed_stderr(self, u: ArrayLike) -> np.ndarray:
        speeds = self._speeds(u)
        return np.sqrt(np.mean((speeds[1:] - speeds[0]) ** 2, axis=0))

    def extrapolates(self, u: np.ndarray, margin: float = 0.01) -> bool:
        """Whether these frames leave the observed range by this share of it, and by more than noise would."""
        reach = np.abs(self.scale.inward(u.reshape(-1, self.components, u.shape[-1])))
        return bool(np.any(reach > 1 + 2 * margin + 3 * self.fit.misfit.windows.noise[:, None]))

    def depends_on_guessed_ends(self, u: np.ndarray, time: float) -> bool:
        """Whether the data leave open if the ends are periodic, and frames at that time from these depend on it."""
        if not self.other_ends or "periodic" not in (self.boundary, self.other_ends[0].kind):
            return False
        model, laws = replace(self.model, cells=self.fit.misfit.cells), self.draws[[0, 0]]
        laws = laws if time > 0 else rollout.reversed_laws(model, laws)
        times, ends = np.linspace(0, abs(time), 5)[1:], [model.ends, self.other_ends]
        return any(
            np.abs(one - other).mean() > 10 * AUDIBLE + self.fit.misfit.windows.noise.max()
            for start in self.scale.inward(u.reshape(-1, 1, self.components, u.shape[-1]))
            for one, other in rollout.rollout(self.fit, model, laws, start, times, ends=ends)
        )

    def forecast(self, u: ArrayLike, times: ArrayLike, ends: Measured | None = None) -> np.ndarray:
        """The (len(times), ..., cells) frames at rising `times` after the frame `u`.

        At a measured end that `ends` does not give, the value relaxes to the examples' mean there.
        """
        given, best = self._given(ends), self.model.vector(self.fit.law, drift=0)
        model = rollout.forecasting_model(self.fit, given)
        return self._outward(
            rollout.rollout(self.fit, model, best[None], self._frame(u)[None], times, given), u
        )

    def hindcast(self, u: ArrayLike, times: ArrayLike) -> np.ndarray:
        """The frames at rising `times` before `u`, along one solution that leads to it. Across a shock, many do."""
        best = self.model.vector(self.fit.law, drift=0)
        return self._outward(rollout.hindcast(self.fit, best, self._frame(u), np.cumsum(durations(times))), u)

    def filtered(self, run: Run) -> tuple[np.ndarray, np.ndarray]:
        """The run's last frame without its gaps and noise, and the deviation of what is left of them."""
        u, variance = filtered(self.fit, Run(run.t, self.scale.inward(run.u)))
        return self.scale.outward(u), self.scale.unit * np.sqrt(variance)

    def spread(
        self,
        start: tuple[np.ndarray, np.ndarray],
        frames: np.ndarray,
        times: np.ndarray,
        ends: Measured | None,
        backward: bool,
    ) -> np.ndarray:
        """(2, times, components, cells): how far an ensemble from a `filtered` start reaches below and above."""
        start, frames = (self._frame(start[0]), (start[1] / self.scale.unit) ** 2), self.scale.inward(frames)
        given, other = self._given(ends), self.other_ends
        return self.scale.unit * ensemble.spread(
            self.fit, self.draws, start, frames, times, given=given, other=other, backward=backward
        )

    def _given(self, ends: Measured | None) -> Measured | None:
        return ends and Measured(ends.t, self.scale.inward(ends.values.swapaxes(1, 2)).swapaxes(1, 2))

    @property
    def _parts(self) -> Parts:
        return self.model.parts(self.fit.law)

    def _states(self, u: ArrayLike) -> np.ndarray:
        return self.scale.inward(np.reshape(np.asarray(u, float), (self.components, -1)))

    def _speeds(self, u: ArrayLike) -> np.ndarray:
        speeds = self.model.family.speeds(self.model.parts(self.draws), self._states(u)).real
        return speeds.swapaxes(1, 2).reshape(len(speeds), *np.shape(u))

    def _frame(self, frame: ArrayLike) -> np.ndarray:
        u, rows = real_values(frame, "the frame"), self.components
        if u.shape[:-1] not in ((rows,), () if rows == 1 else None) or u.shape[-1] < LEAST_CELLS:
            wanted = "one row" if rows == 1 else f"{rows} rows"
            raise InputError(
                f"The frame has shape {u.shape}, but must be {wanted} of {LEAST_CELLS} cells or more."
            )
        return self.scale.inward(u.reshape(rows, -1).astype(float))

    def _outward(self, states: Iterable[np.ndarray], like: ArrayLike) -> np.ndarray:
        frames = [resample(state[0].astype(float), np.shape(like)[-1], self.boundary) for state in states]
        return self.scale.outward(np.array(frames)).reshape(-1, *np.shape(like))
