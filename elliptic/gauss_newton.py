"""The best fit of z under a given model of the noise, by Gauss-Newton steps."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from elliptic.arrays import Array, batches
from elliptic.encoder import WeakSystem
from elliptic.estimate import solve_ridge
from elliptic.family import EllipticFamily
from elliptic.instruments import Information, InnerSolver, whitened_instruments
from elliptic.misfit import Misfit
from elliptic.problem import Box
from elliptic.projection import anchors, box_floors, is_elliptic, nearest, project
from elliptic.prompt import Prompt
from iclpde_errors import InputError

LOG_DEVIATION = 2.0  # of the weak prior on log a about its mean
MOST_STEPS, MOST_HALVINGS = 100, 20
SETTLED = 0.01  # a step whose square is this many noise variances moves z by a tenth of its error bar
ROUND_OFF = 1e-12  # relative to the data
COSTLY, MOST_DRIFT = 10**7, 0.05  # a J of so many entries is kept until a and u have moved by this share
PILOT_ENTRIES = 8 * 10**6  # the first estimate uses as many pairs as keep G within this size


@dataclass(frozen=True, eq=False)
class Descent:
    """Where the steps ended. `gram` is J^T C^-1 J, and `prior` the matrix that the prior on log a adds to it."""

    misfit: Misfit
    gram: Array
    prior: Array
    converged: bool
    projected: bool
    round_off: float

    @property
    def z(self) -> Array:
        return self.misfit.z

    @cached_property
    def information(self) -> Information:
        return Information(self.gram)

    @property
    def freedom(self) -> int:
        """The number of values less that of the fitted directions."""
        return self.misfit.noise.count - self.information.root.shape[1]

    @property
    def variance(self) -> float:
        """Of the whitened noise. It is NaN if none is stated and no value is left over to measure it."""
        least = self.misfit.noise.least
        return max(self.misfit.squared / self.freedom, least) if self.freedom > 0 else least or np.nan


def descend(misfit: Misfit, box: Box | None, solve: InnerSolver, gram: Array | None = None) -> Descent:
    """Minimise the misfit from its z, with a kept positive. `gram` may come from a nearby fit with the same noise.

    A weak prior on log a is weighted by the noise variance, so it acts only where the data say little, and vanishes
    for exact data. `solve` computes every step.
    """
    family, weights = misfit.family, misfit.noise.weights
    round_off = ROUND_OFF**2 * float(np.nansum((weights * misfit.data.given) ** 2))
    costly = family.size * len(misfit.loads) * family.rows > COSTLY
    gram = misfit.gram() if gram is None else gram
    drift = 0.0  # how far a and u have moved since it was formed
    for _ in range(MOST_STEPS):
        start, pull, weight = misfit.z, misfit.gradient, misfit.squared / misfit.noise.count
        prior, prior_pull = _prior(family, start)
        step, size = _step(family, start, gram + weight * prior, pull + weight * prior_pull, box, solve)
        # An older matrix is good enough to show that the fit has settled.
        if size > SETTLED * weight + round_off and drift > MOST_DRIFT * costly:
            drift, gram = 0.0, misfit.gram()
            step, size = _step(family, start, gram + weight * prior, pull + weight * prior_pull, box, solve)
        converged = bool(size <= SETTLED * weight + round_off)
        if converged and costly:
            break
        # The last step is too small to matter, so it is tried once and not halved.
        last, misfit = (
            misfit,
            _line_search(misfit, step, weight, round_off, 1 if converged else MOST_HALVINGS),
        )
        if converged or misfit is last:
            break
        drift += abs(family.a(misfit.z) / family.a(start) - 1).max()
        drift += np.linalg.norm(misfit.solutions - last.solutions) / np.linalg.norm(misfit.solutions)
    if drift > MOST_DRIFT * costly:  # the error bars, and what is undetermined, are those of the last z
        gram = misfit.gram()
    unconstrained = start - Information(gram).inverse @ pull
    projected = not is_elliptic(family, unconstrained) or _on_a_face(misfit.z, unconstrained, box)
    return Descent(misfit, gram, weight * prior, converged, projected, round_off)


def pilot_pairs(family: EllipticFamily) -> int:
    return max(2, PILOT_ENTRIES // (family.size * family.rows))


def first_estimate(plain: Misfit, box: Box | None, solve: InnerSolver) -> Misfit:
    """By whitened instruments where the whole solution is seen, and else the nominal z of `plain`, rescaled."""
    family, used, candidates = plain.family, plain.noise.weights > 0, []
    if plain.data.probe is None:
        u = plain.data.values
        if not used.all():  # any modest value will do here, since the later steps ignore it
            u = np.where(used, u, np.median(u[used]))
        # A large problem gets one pass on its strongest pairs, and the first Gauss-Newton step is its second.
        pilot, most = Prompt(plain.loads, u).condensed(), pilot_pairs(family)
        passes = 2 if len(pilot) <= most else 1
        estimate = whitened_instruments(
            family, pilot[:most], passes=passes, solve=solve, start=plain.z, box=box
        )
        candidates.append(replace(plain, z=estimate.z))
        if used.all() and not estimate.projected:
            return candidates[0]
    candidates.append(plain)
    if not family.a.known.any():
        candidates.append(replace(plain, z=project(family, _rescaled(plain), box=box)[0]))
    return min(candidates, key=lambda misfit: misfit.squared)


def _rescaled(misfit: Misfit) -> Array:
    """a has no known part to give it units, so fit u by a multiple of what the sources drive, plus hidden ones."""
    family, z, weights = misfit.family, misfit.z.copy(), misfit.noise.weights
    sources = (
        family.space.split_loads(misfit.loads)[0]
        + family.known_source
        + z[family.source_part] @ family.sources
    )
    driven, hidden = (misfit.data.observe(misfit.solver(loads)) for loads in (sources, family.sources))
    columns = [(weights * effect).ravel() for effect in (driven, *hidden)]
    factor, *strengths = solve_ridge(
        WeakSystem(np.transpose(columns), (weights * (misfit.residual + driven)).ravel())
    )
    if factor:
        z[family.operator_part] /= abs(factor)
        z[family.source_part] += np.divide(strengths, abs(factor))
    return z


def _log_deviations(family: EllipticFamily, z: Array) -> tuple[Array, Array]:
    """log a less its mean, and weights that give the penalty one unit of LOG_DEVIATION per mode of a."""
    shares, logs = family.space.weights.ravel() / family.space.weights.sum(), np.log(family.a(z))
    return logs - shares @ logs, shares * len(family.a.modes) / LOG_DEVIATION**2


def _prior(family: EllipticFamily, z: Array) -> tuple[Array, Array]:
    """The Gauss-Newton matrix and the gradient of half the penalty."""
    matrix, gradient, part = np.zeros((family.size, family.size)), np.zeros(family.size), family.a.part
    if len(family.a.modes):
        deviations, weights = _log_deviations(family, z)
        a, modes = family.a(z), family.a.modes
        mean_slopes = modes @ (weights / a) / weights.sum()
        for points in batches(len(a), len(modes)):
            slopes = (modes[:, points] / a[points] - mean_slopes[:, None]) * np.sqrt(weights[points])
            matrix[part, part] += slopes @ slopes.T
        gradient[part] = modes @ (weights * deviations / a)  # the deviations' weighted mean is 0
    return matrix, gradient


def _step(
    family: EllipticFamily, z: Array, hessian: Array, gradient: Array, box: Box | None, solve: InnerSolver
) -> tuple[Array, float]:
    """The Newton step, held to the box and to a fifth of a, and its square in the Hessian's norm."""
    information, a = Information(hessian), family.a(z)
    if not information.basis.size:
        return np.zeros(len(z)), 0.0
    rows = (
        information.root.T @ hessian @ information.basis
    )  # least squares, with one row per determined direction
    free = information.basis @ np.asarray(solve(rows, rows, -gradient @ information.root))
    floors = [*box_floors(box), (family.a, np.clip(1e-9 * a.mean(), a / 5, a))]
    floors += [(mean, mean(z) / 5) for mean, _ in anchors(family, 0.0)]
    step = nearest(z + free, hessian, floors) - z
    return step, float(step @ hessian @ step)


def _line_search(misfit: Misfit, step: Array, weight: float, round_off: float, tries: int) -> Misfit:
    """The first of step, step / 2, ... that lowers the penalised misfit, or changes it by no more than round-off."""

    def cost(candidate: Misfit) -> float:
        deviations, weights = _log_deviations(misfit.family, candidate.z)
        return candidate.squared + weight * float(weights @ deviations**2)

    current = cost(misfit)
    for halvings in range(tries):
        with suppress(InputError):  # the operator is indefinite there
            trial = replace(misfit, z=misfit.z + step / 2**halvings)
            if (
                np.sum((trial.whitened - misfit.whitened) ** 2) <= round_off * (not halvings)
                or cost(trial) <= current
            ):
                return trial
    return misfit


def _on_a_face(z: Array, unconstrained: Array, box: Box | None) -> bool:
    if box is None:
        return False
    clipped = np.clip(unconstrained, box.low, box.high)
    return bool(np.any(abs(z - clipped) < 1e-3 * abs(unconstrained - clipped)))
