"""How far a law is from explaining the pairs, and how that changes with each parameter."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from conservation.grids import resample
from conservation.identification.model import ACCURATE, ALPHA, ROUGH, VISCOSITY, Solver, top_speed

BLOCKS = 25


@dataclass(frozen=True)
class Misfit:
    """What is left of each QoI after solving from its condition. Both are (pairs, cells), on any grid."""

    conditions: np.ndarray
    qois: np.ndarray
    solver: Solver
    # Their misfit grows with a wave's distance, so it does not lock onto the wrong one.
    running_sums: bool = False
    noisy: bool = False  # then residuals are averaged over blocks of cells, and nearly independent

    @cached_property
    def _data(self) -> tuple[np.ndarray, np.ndarray]:
        cells, boundary = self.solver.cells, self.solver.boundary
        return resample(self.conditions, cells, boundary), resample(
            self.qois, min(cells, self.qois.shape[-1]), boundary
        )

    def __call__(self, laws: np.ndarray, steps: np.ndarray | None = None) -> np.ndarray:
        """(laws, parameters) -> (laws, residuals)."""
        conditions, qois = self._data
        steps = self.solver.steps(laws, ROUGH if self.running_sums else ACCURATE) if steps is None else steps
        solved = self.solver.advance(conditions, laws, steps)
        r = resample(np.nan_to_num(solved, nan=9).clip(-9, 9), qois.shape[-1], self.solver.boundary) - qois
        if self.running_sums:
            r = np.cumsum(r, axis=-1) * (8 / r.shape[-1])
            r -= r.mean(axis=-1, keepdims=True)
        elif self.noisy:
            edges = np.unique(np.linspace(0, r.shape[-1], BLOCKS + 1).astype(int))
            r = np.add.reduceat(r, edges[:-1], axis=-1) / np.diff(edges)
        return r.reshape(len(laws), -1)

    def ranked(self, laws: np.ndarray) -> np.ndarray:
        """The laws, closest first."""
        return laws[np.argsort(np.abs(self(laws)).mean(axis=1))]

    def with_dissipation(self, law: np.ndarray) -> np.ndarray:
        """The law with as many dissipations as the solver has, each at the value that takes effect."""
        speeds, alpha = self.solver.speeds(law, self._data[0]), law[ALPHA]
        if len(alpha) != len(speeds) or not alpha.any():
            alpha = 1.2 * speeds + 1e-9
        law = np.r_[law[: ALPHA.start], alpha]
        if self.solver.free_alpha:
            law[ALPHA] = self.solver.alpha(law, speeds)
        return law

    def jacobian(self, law: np.ndarray, free: np.ndarray) -> np.ndarray:
        """(parameters, residuals), by differences: one batched solve, with a vector lane for each free parameter.

        A pair feels only its own dissipation, so those all share one lane.
        """
        cells, speed = self.solver.cells, top_speed(law)
        nudge = np.full(len(law), 0.02 / cells)
        nudge[ALPHA] = 0.03 * law[ALPHA] + 1e-9
        nudge[VISCOSITY] = 0.01 * law[VISCOSITY] + 3e-3 * (speed + 0.1 / cells) / cells
        lane = np.minimum(np.arange(len(law)), ALPHA.start)
        lanes = np.unique(lane[free])
        laws = np.vstack([law, law + nudge * (lane == lanes[:, None])])
        r = self(laws, np.full(len(laws), self.solver.steps(laws, ROUGH).max()))
        jacobian = (lane[:, None] == lanes) @ (r[1:] - r[0]) / nudge[:, None]
        count = len(law[ALPHA])
        jacobian[ALPHA] *= np.eye(count).repeat(r.shape[1] // count, axis=1)
        return jacobian
