"""An identified conservation law, and its forecasts and hindcasts."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import Chebyshev
from numpy.typing import ArrayLike

from conservation.grids import resample
from conservation.identification.extension import continued
from conservation.identification.model import (
    ACCURATE,
    ALPHA,
    DEGREE,
    SPEED,
    VISCOSITY,
    Solver,
    top_speed,
    top_speeds,
    without,
)
from conservation.prompts import LEAST_CELLS, change_of_variables, real_values
from conservation.solver import durations
from conservation.weno import Boundary
from iclpde_errors import InputError

RADIUS = 0.99  # the data's range is mapped onto [-RADIUS, RADIUS]
CORRECTIONS = 8  # of a hindcast, at most
MEMORY = 8  # frames


@dataclass(frozen=True, eq=False)
class Law:
    """u_t + f(u)_x = viscosity u_xx, where the domain has length 1 and the examples' stride takes time 1.

    `misfit` is the mean absolute error on the fitted pairs, `change` is that of assuming no change, and `noise`
    is the deviation of the noise on u, or 0 if it is too small to matter. `drift` is the change in a record's
    mean of u that periodic ends forbid, or 0 if noise and sampling account for it.
    """

    parameters: np.ndarray
    solver: Solver
    centre: float
    unit: float
    observed: tuple[float, float]  # the examples' range of u
    unseen: tuple[float, float] | None  # a wide part of it that occurs only inside jumps, if at all
    misfit: float
    change: float
    noise: float
    drift: float

    @property
    def boundary(self) -> Boundary:
        return self.solver.boundary

    @property
    def viscosity(self) -> float:
        return float(self.parameters[VISCOSITY])

    @property
    def wave_speed(self) -> Chebyshev:
        """f'(u), to be trusted within `observed`."""
        return Chebyshev(self.parameters[SPEED], (self.centre - self.unit, self.centre + self.unit)).trim()

    @property
    def flux(self) -> Chebyshev:
        """f(u). The data fix it up to a constant; it is 0 at the least observed u."""
        return self.wave_speed.integ(lbnd=self.observed[0])

    @property
    def explains_data(self) -> bool:
        """Whether mass is kept, and the fit removes most of the change that noise does not account for."""
        return not self.drift and self.misfit <= 0.25 * self.change + 1.3 * self.noise + 1e-5 * self.unit

    def extrapolates(self, u: np.ndarray) -> bool:
        """Whether these values leave the observed range by more than noise would."""
        low, high = self.observed
        slack = 0.01 * (high - low) + 3 * self.noise
        return bool(u.min() < low - slack or u.max() > high + slack)

    def denoised(self, record: np.ndarray) -> np.ndarray:
        """The last of these consecutive frames, averaged with what the few before it predict."""
        if not self.noise or self.misfit > 2 * self.noise:
            return record[-1]
        u, *later = record[-MEMORY:]
        for seen, frame in enumerate(later, start=2):
            u = self.forecast(u, [1])[0]
            u += (frame - u) / seen
        return u

    def forecast(self, u: ArrayLike, times: ArrayLike) -> np.ndarray:
        """The (len(times), cells) frames at rising `times` after the frame `u`."""
        law = self._covering(u)
        return law._frames(law._state(u), times, np.shape(u)[-1])

    def hindcast(self, u: ArrayLike, times: ArrayLike) -> np.ndarray:
        """The frames at rising `times` before `u`, along one solution that leads to it. Across a shock, many do.

        For a convex law, the negated flux runs back to the smoothest such past. Where it starts from is corrected
        by what the forward solve then misses, which also undoes some viscosity.
        """
        return self._covering(u)._hindcast(u, np.cumsum(durations(times)))

    def _covering(self, frame: ArrayLike) -> "Law":
        """This law, continued over any values of the frame that the examples did not reach."""
        u = real_values(frame, "the frame")
        if u.ndim != 1 or len(u) < LEAST_CELLS:
            raise InputError(
                f"The frame has shape {u.shape}, but must be one row of {LEAST_CELLS} cells or more."
            )
        if np.abs(u.astype(float) - self.centre).max() <= self.unit:
            return self
        values = np.r_[self.observed, u][None]
        centre, unit = (number.item() for number in change_of_variables(values, RADIUS))
        series = continued(self.wave_speed, self.observed, (centre - unit, centre + unit)).coef
        parameters = np.r_[series, np.zeros(DEGREE - len(series)), self.parameters[DEGREE:]]
        return replace(self, parameters=parameters, centre=centre, unit=unit)

    def _hindcast(self, u: ArrayLike, times: np.ndarray) -> np.ndarray:
        backward, cells = -without(self.parameters, ALPHA, VISCOSITY), np.shape(u)[-1]
        aim = question = best = self._state(u)
        least = np.inf
        for _ in range(CORRECTIONS):
            past = self._solve(aim, backward, times[-1])
            missed = resample(question - self._solve(past, self.parameters, times[-1]), cells, self.boundary)
            if (error := np.abs(missed).mean()) > 0.93 * least:  # a smaller gain would only amplify noise
                break
            best, least, aim = past, error, aim + resample(missed, self.solver.cells, self.boundary)
        return self._frames(best, times[-1] - times[::-1], cells)[::-1]

    def _frames(self, state: np.ndarray, times: ArrayLike, cells: int) -> np.ndarray:
        frames = []
        for duration in durations(times):
            state = self._solve(state, self.parameters, duration)
            frames.append(resample(state.astype(float), cells, self.boundary))
        return self.centre + self.unit * np.array(frames)

    def _state(self, u: ArrayLike) -> np.ndarray:
        return resample((np.asarray(u, float) - self.centre) / self.unit, self.solver.cells, self.boundary)

    def _solve(self, state: np.ndarray, law: np.ndarray, duration: float) -> np.ndarray:
        laws, states = np.array([law]), state[None]
        if self.solver.separate_runs:
            laws[:, ALPHA] *= top_speeds(laws, states) / (top_speed(law) + 1e-30)
        moved = self.solver.advance(states, laws, self.solver.steps(laws, ACCURATE, duration), duration)[0, 0]
        if not np.isfinite(moved).all():
            raise InputError(
                "The identified law blew up, so these frames do not follow a scalar conservation law."
            )
        return moved
