"""The misfit between a model's solutions and observed values, and its linearisation."""

from dataclasses import dataclass

import numpy as np

from elliptic.arrays import Array, Mask, Matrix
from elliptic.family import Family
from elliptic.linear import Solver, dense
from elliptic.threads import MOST_THREADS, in_threads

MOST_GROUPS = 8 * MOST_THREADS  # so that each group belongs to one thread
MOST_ADJOINT_ENTRIES = 3 * 10**7


@dataclass(frozen=True, eq=False)
class Linearisation:
    """Sums over the observations, with J = d(residual)/dz, kept apart for each group of pairs.

    `grams` (groups, K, K) holds J^T J, `gradients` (groups, K) holds J^T r, and `scatter` is J^T diag(r^2) J.
    """

    grams: Array
    gradients: Array
    scatter: Array


class Misfit:
    """The residual `observed` - model at z, and 0 where `left_out`. `probe` takes a solution to any sensors."""

    def __init__(
        self, family: Family, loads: Array, observed: Array, probe: Matrix, z: Array, left_out: Mask
    ) -> None:
        self.left_out = left_out
        self.family, self.loads, self.observed, self.probe, self.z = family, loads, observed, probe, z
        self.solutions = self.solver(family.forcing(z, loads))
        self.residual = observed - self.observe(self.solutions)
        self.residual[left_out] = 0
        self.squared = float(np.sum(self.residual**2))

    @property
    def solver(self) -> Solver:
        return self.family.solver(self.z)

    def at(self, z: Array) -> Misfit:
        return Misfit(self.family, self.loads, self.observed, self.probe, z, self.left_out)

    def observe(self, solutions: Array) -> Array:
        return solutions if self.probe is None else (self.probe @ solutions.T).T

    def linearise(self) -> Linearisation:
        """J is formed for one pair at a time in each thread, so memory does not grow with the prompt."""
        size, groups, respond = self.family.size, min(len(self.loads), MOST_GROUPS), self._response()
        grams, gradients = np.zeros((groups, size, size)), np.zeros((groups, size))

        def add_lane(lane: int) -> Array:
            scatter = np.zeros((size, size))
            for pair in range(lane, len(self.loads), MOST_THREADS):
                rows = respond(self.family.columns(self.solutions[pair, None], np.ones(1))[:, 0])
                rows[:, self.left_out[pair]], residual = 0, self.residual[pair]
                grams[pair % groups] += rows @ rows.T
                gradients[pair % groups] += rows @ residual
                rows *= residual
                scatter += rows @ rows.T
            return scatter

        scatters = in_threads(add_lane, range(min(groups, MOST_THREADS)), size * self.family.rows)
        return Linearisation(grams, gradients, np.sum(scatters, axis=0))

    def curvature(self, other: Misfit) -> float:
        """The squared gap between the other residual and its linear prediction from this one."""
        change = self.family.matrix(other.z - self.z) - self.family.base
        gap = self.solver((change @ (other.solutions - self.solutions).T).T)
        return float(np.sum(self.observe(gap) ** 2))

    def _response(self) -> Solver:
        """Loads to observed values. A is symmetric, so with few sensors it is cheaper to solve for those."""
        most = min(self.family.size * len(self.loads), MOST_ADJOINT_ENTRIES // self.family.rows)
        if self.probe is None or self.probe.shape[0] > most:
            solver = self.solver  # factored here, once for all threads
            return lambda loads: self.observe(solver(loads))
        adjoints = self.solver(dense(self.probe))
        return lambda loads: loads @ adjoints.T
