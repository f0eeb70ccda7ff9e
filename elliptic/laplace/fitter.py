"""The work that training does on one task, which may run in another process."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from elliptic.arrays import Array
from elliptic.laplace.descent import Basis, find_mode, holds
from elliptic.laplace.posterior import Law, Noise, Posterior, Quadratic, Spectrum
from elliptic.laplace.state import Misfit, Task
from elliptic.threads import one_thread
from iclpde_errors import InputError

COARSE_RANK, COARSE_STEPS = 48, 4


@dataclass(frozen=True, eq=False)
class Fitter:
    """What a worker needs to fit a task. `gram` is a typical task's, and shows which directions matter most."""

    basis: Basis
    law: Law
    noise: Noise
    gram: Array

    @one_thread()
    def renew(self, job: tuple[Task, Quadratic | None, float]) -> tuple[dict[str, Any], float] | None:
        """The task's quadratic misfit near its mode, and its noise; or None if its last quadratic still holds there."""
        task, last, sigma = job
        if last:
            posterior = Posterior(last, self.law.mean, self.law.precision, sigma)
            with suppress(InputError):  # a or V is out of bounds there
                squared = Misfit(self.basis.model, self.basis.theta(posterior.mode), task).squared
                if holds((squared - posterior.squared) / sigma**2, last.count - posterior.freedom):
                    return None
        mode = find_mode(
            self.basis, task, self.law, self.noise, last.z if last else self._start(task), nearby=True
        )
        return vars(mode.quadratic), mode.sigma

    @one_thread()
    def test(self, job: tuple[Task, Task]) -> tuple[float, float]:
        """The squared error of the prompt's answer to the query, and the query's squared size."""
        prompt, query = job
        mode = find_mode(self.basis, prompt, self.law, self.noise, self._start(prompt), nearby=True)
        theta = self.basis.theta(mode.spectrum.mode(mode.quadratic, mode.sigma))
        size = np.sum((query.data.weights * np.nan_to_num(query.data.given)) ** 2)
        return Misfit(self.basis.model, theta, query).squared, float(size)

    def _start(self, task: Task) -> Array:
        """The first steps are far cheaper in the few directions that matter most."""
        few = Basis(self.basis.model, self.basis.theta(self.law.mean), self._leading @ self.basis.rows)
        mode = find_mode(few, task, Law.standard(len(few.rows)), self.noise, steps=COARSE_STEPS, nearby=True)
        return self.law.mean + mode.z @ self._leading

    @cached_property
    def _leading(self) -> Array:
        return Spectrum(self.gram, self.law).axes.T[-COARSE_RANK:]
