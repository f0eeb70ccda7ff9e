"""How far a law is from explaining the windows, and how that changes with each parameter."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from conservation import weno
from conservation.balance import Correction
from conservation.grids import resample
from conservation.identification.model import ACCURATE, MEASURED, ROUGH, Model
from conservation.identification.runs import Windows

NUDGE = 5e-3  # of a parameter's scale: a difference that stands well above float32's round-off
SHIFT = 0.02  # of a cell: how much farther the waves of a nudged flux move
WILD = 9  # a value, for data in [-1, 1]


@dataclass(frozen=True)
class Misfit:
    """What is left of each target after solving from its start. The two are compared on `cells` cells."""

    windows: Windows
    model: Model
    cells: int
    # Their misfit grows with a wave's distance, so it does not lock onto the wrong one.
    running_sums: bool = False

    @cached_property
    def _data(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        w, boundary = self.windows, self.model.boundary
        counted = resample(1.0 * w.counted, self.cells, "open") > 0.5
        counted[..., [0, -1]] = False
        return (
            resample(w.starts, self.model.cells, boundary),
            resample(w.targets, self.cells, boundary),
            counted,
        )

    @cached_property
    def states(self) -> np.ndarray:
        return self.model.family.samples(np.vstack([self.windows.starts, self.windows.targets]))

    @cached_property
    def _states_by_run(self) -> list[np.ndarray]:
        w = self.windows
        return [self.model.family.samples(w.starts[w.run == run]) for run in range(len(w.runs))]

    def run_speeds(self, law: np.ndarray) -> np.ndarray:
        return np.array([self.model.top_speed(law, states) for states in self._states_by_run])

    def top_speed(self, laws: np.ndarray) -> np.ndarray:
        return self.model.top_speed(laws, self.states)

    def __call__(self, laws: np.ndarray, *, alike: bool = False) -> np.ndarray:
        """(laws, parameters) -> (laws, windows, components, cells). Laws that are `alike` share their steps."""
        (starts, targets, counted), w, model = self._data, self.windows, self.model
        law, speed = model.parts(laws), self.top_speed(laws[:1] if alike else laws)
        alpha = weno.MARGIN * speed[:, None] if model.scheme == "exact" else law.dissipation[:, w.run]
        durations = w.durations * (1 - law.drift[:, None] * w.age)
        fraction = ROUGH if alike or self.running_sums else ACCURATE
        steps = model.steps(laws, speed, alpha.max(axis=1), durations.max(axis=1), fraction)
        steps = np.full_like(steps, steps.max()) if alike else steps
        measured = w.measured if MEASURED in model.ends else 0.0
        solved = model.advance(
            laws, starts, durations=durations, steps=steps, alpha=alpha, speed=speed, measured=measured
        )
        solved = np.where(np.abs(solved) < WILD, solved, WILD)
        r = (resample(solved, self.cells, model.boundary) - targets) * counted
        if self.running_sums:
            r = np.cumsum(r, axis=-1) * (8 / self.cells)
            r -= r.mean(axis=-1, keepdims=True)
        return r

    def scales(self, law: np.ndarray) -> np.ndarray:
        """The plausible size of each parameter of a law like this one. It is 0 where the model has none to fit."""
        model, parts = self.model, self.model.parts(law)
        # Not the top speed: a law that is wild where the data are silent would then excuse itself.
        speed = 1.5 * np.abs(model.family.speeds(parts, self.states)).mean() + self.windows.speed
        other = Correction(1, 1, 1, upwind=1, squared=0.3 / speed, jump=speed, third=0.1 * speed)
        return model.vector(
            flux=speed,
            kink=(speed, 1),
            viscosity=max(parts.viscosity, 0.02 * speed),
            source=2 * speed,
            drift=0.3 * self.windows.age.any(),
            dissipation=speed * (model.scheme != "exact"),
            correction=np.array(other) * (model.scheme == "other"),
        )

    def jacobian(self, law: np.ndarray, free: np.ndarray) -> np.ndarray:
        """(free parameters, residuals), by differences: one batched solve, with a vector lane for each parameter."""
        scales, parts = self.scales(law), self.model.parts
        nudge = NUDGE * scales
        parts(nudge).flux[...] = parts(nudge).kink[0] = (
            SHIFT / self.model.cells / self.windows.durations.max()
        )
        parts(nudge).viscosity[...] = NUDGE * (
            parts(law).viscosity + parts(scales).flux.max() / self.model.cells
        )
        r = self(np.vstack([law, law + np.diag(nudge)[free]]), alike=True)
        return (r[1:] - r[0]).reshape(len(r) - 1, -1) / nudge[free, None]
