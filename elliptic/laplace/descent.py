"""The posterior mode of one task under a Gaussian law, by Gauss-Newton steps."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from elliptic.arrays import Array
from elliptic.laplace.model import FieldModel
from elliptic.laplace.posterior import Law, Noise, Quadratic, Spectrum
from elliptic.laplace.state import Misfit, Task
from iclpde_errors import InputError

MOST_STEPS, MOST_HALVINGS = 40, 12
ROWS_PER_STEP = 100  # of a Gram matrix, which cost about as much as one step
SETTLED = 0.1  # a squared step, in posterior deviations
LONGEST = 2.0  # change of log a or log V in one step
COOLING = 10  # the noise is taken as no less than the residual over this, so that early steps stay smooth


@dataclass(frozen=True, eq=False)
class Basis:
    """theta = origin + z @ rows."""

    model: FieldModel
    origin: Array
    rows: Array

    def theta(self, z: Array) -> Array:
        return self.origin + z @ self.rows


@dataclass(frozen=True, eq=False)
class Mode:
    """Laplace's approximation is the posterior of `quadratic`. `cost` is -2 log of the data's probability."""

    misfit: Misfit
    quadratic: Quadratic
    spectrum: Spectrum
    sigma: float
    cost: float
    converged: bool

    @property
    def z(self) -> Array:
        return self.quadratic.z


def find_mode(
    basis: Basis,
    task: Task,
    law: Law,
    noise: Noise,
    z: Array | None = None,
    *,
    steps: int = MOST_STEPS,
    nearby: bool = False,
) -> Mode:
    """Minimise |residual|^2 / sigma^2 + law.distance(z), from `z` or from the law's mean, with sigma at its likeliest.

    Every step has the exact gradient, from adjoints. The Gram matrix costs far more, so it serves for further steps
    while these do as it predicts. Only a fresh one may choose sigma, or end the search. With `nearby` it ends at the
    first quadratic that holds as far as the mode.
    """
    z, count = law.mean if z is None else z, int(task.data.seen.sum())
    misfit = Misfit(basis.model, basis.theta(z), task)
    for remaining in range(steps, -1, -1):
        quadratic = Quadratic(
            z, misfit.squared, basis.rows @ misfit.gradient(), misfit.gram(basis.rows), count
        )
        spectrum = Spectrum(quadratic.gram, law)
        sigma, cost = spectrum.best_noise(quadratic, noise)
        warm = max(sigma, np.sqrt(misfit.squared / count) / COOLING)
        step, promised = _newton_step(spectrum, quadratic, warm)
        mode = Mode(misfit, quadratic, spectrum, sigma, cost, converged=promised < 1 and warm == sigma)
        if (promised < SETTLED and warm == sigma) or not remaining:
            break
        for _ in range(1 + min(len(z) // ROWS_PER_STEP, 3)):
            if not (found := _line_search(basis, misfit, z, step, law, warm)):
                break
            first, (misfit, z, gained) = misfit is mode.misfit, found
            if nearby and first and warm == sigma and holds(gained - promised, spectrum.determined(sigma)):
                return mode
            if abs(gained / promised - 1) > 0.5:
                break
            step, promised = _newton_step(
                spectrum, replace(quadratic, z=z, gradient=basis.rows @ misfit.gradient()), warm
            )
            if promised < SETTLED / 4:
                break
        if misfit is mode.misfit:
            break
    return mode


def holds(error: float, determined: float) -> bool:
    """Whether a quadratic's error in the cost is small beside the spread that the noise gives that cost."""
    return abs(error) < 0.5 * np.sqrt(1 + determined)


def _newton_step(spectrum: Spectrum, quadratic: Quadratic, sigma: float) -> tuple[Array, float]:
    """The step, and by how much it should lower the cost."""
    step = spectrum.mode(quadratic, sigma) - quadratic.z
    return step, float(step @ (spectrum.law.precision + quadratic.gram / sigma**2) @ step) or 1e-300


def _line_search(
    basis: Basis, misfit: Misfit, z: Array, step: Array, law: Law, sigma: float
) -> tuple[Misfit, Array, float] | None:
    """The first of step, step / 2, ... that lowers the cost, and by how much."""
    before = misfit.squared / sigma**2 + law.distance(z)
    step = step / max(1.0, abs(_log_change(basis.model, step @ basis.rows)).max() / LONGEST)
    for halvings in range(MOST_HALVINGS):
        moved = z + step / 2**halvings
        with suppress(InputError):  # a or V is out of bounds there
            trial = Misfit(basis.model, basis.theta(moved), misfit.task)
            if (gained := before - trial.squared / sigma**2 - law.distance(moved)) > 0:
                return trial, moved, gained
    return None


def _log_change(model: FieldModel, change: Array) -> Array:
    return np.concatenate([[0.0], *(model.sums(part, change) for part in "aV" if model.unknowns[part].log)])
