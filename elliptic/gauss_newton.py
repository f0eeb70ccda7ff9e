"""The best fit of z in one space, by Gauss-Newton steps, with the error bars that the noise gives it."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from elliptic.arrays import Array, Mask, Matrix, batches
from elliptic.encoder import WeakSystem
from elliptic.estimate import Estimate, solve_ridge
from elliptic.family import EllipticFamily
from elliptic.instruments import Information, InnerSolver, whitened_instruments
from elliptic.misfit import Misfit
from elliptic.problem import Box
from elliptic.projection import box_floors, is_elliptic, nearest, nominal, project
from elliptic.prompt import Prompt
from elliptic.uncertainty import NoiseKind, classify_noise, covariance, outliers
from iclpde_errors import InputError

LOG_DEVIATION = 2.0  # of the weak prior on log a about its mean
MOST_STEPS, MOST_HALVINGS, MOST_REFITS = 100, 20, 5
SETTLED = 0.01  # a step whose square is this many noise variances moves z by a tenth of its error bar
ROUND_OFF = 1e-12  # relative to the data
PILOT_ENTRIES = 8 * 10**6  # the first estimate uses as many pairs as keep G within this size


@dataclass(frozen=True, eq=False)
class Fit(Estimate):
    """`sigma` is the noise's rms size and `noise` its kind, both read from `residual` (pairs, observations).

    `stderr` is infinite for a coefficient that takes part in a null direction, and for all of them if no
    observation is left over to measure the noise. `covariance` is valid across the null directions only.
    `scales` is the size of each coefficient's effect on the observations. `left_out` marks gross outliers, which
    the fit ignores and where `residual` is 0.
    """

    covariance: Array
    stderr: Array
    scales: Array
    sigma: float
    noise: NoiseKind
    residual: Array
    converged: bool
    left_out: Mask


def best_fit(
    family: EllipticFamily, pairs: Prompt, sensors: Array | None, box: Box | None, solve: InnerSolver
) -> Fit:
    """`pairs.solutions` holds u at the sensors, if there are any.

    Whitened instruments give a first estimate where the whole solution is seen. Gauss-Newton steps then
    minimise the misfit with a kept positive. They add a weak prior on log a, weighted by the noise variance,
    which acts only where the data say little and vanishes for exact data. `solve` computes every step.
    If some values are far out of line with the fit, it is repeated without them.
    """
    locations = family.space.nodes if sensors is None else sensors
    probe = None if sensors is None else family.space.probe(sensors)
    left_out = np.zeros(pairs.solutions.shape, bool)
    for _ in range(1 + MOST_REFITS):
        start = _first_estimate(family, pairs, left_out, probe, box, solve)
        fit, model = _descend(family, start, locations, box, solve)
        left_out = outliers(pairs.solutions, model, locations)
        if np.array_equal(left_out, fit.left_out):
            break
    return fit


def _descend(
    family: EllipticFamily, misfit: Misfit, locations: Array, box: Box | None, solve: InnerSolver
) -> tuple[Fit, Array]:
    """Gauss-Newton steps from this first estimate: the result, and its model of the observations."""
    round_off = ROUND_OFF**2 * np.sum(misfit.observed**2)

    for _ in range(MOST_STEPS):
        sums, weight = misfit.linearise(), misfit.squared / misfit.residual.size
        gram, pull = sums.grams.sum(0), sums.gradients.sum(0)
        prior, prior_pull = _prior(family, misfit.z)
        hessian, gradient = gram + weight * prior, pull + weight * prior_pull
        start, a = misfit.z, family.a(misfit.z)
        floors = [*box_floors(box), (family.a, np.clip(1e-9 * a.mean(), a / 5, a))]
        step = nearest(start + _newton_step(hessian, gradient, solve), hessian, floors) - start
        tolerance = SETTLED * weight + round_off
        converged = bool(step @ hessian @ step <= tolerance)
        # The last step is too small to matter, so it is tried once and not halved.
        trial, whole = _line_search(family, misfit, step, weight, tries=1 if converged else MOST_HALVINGS)
        if whole and not converged and trial.squared > 0.9 * misfit.squared:
            converged = bool(trial.curvature(misfit) <= tolerance)  # the model was nearly linear
        stuck, misfit = trial is misfit, trial
        if converged or stuck:
            break

    information = Information(gram)
    unconstrained = start - information.inverse @ pull
    freedom = int(np.sum(~misfit.left_out)) - information.root.shape[1]
    variance = misfit.squared / freedom if freedom > 0 else np.nan
    noise = classify_noise(misfit.residual, locations) if misfit.squared > 1e4 * round_off else "white"
    spread = covariance(sums, weight * prior, variance, freedom or np.nan, noise)
    spread = spread + round_off * information.inverse
    return Fit(
        z=misfit.z,
        null_directions=information.null_directions,
        projected=not is_elliptic(family, unconstrained) or _on_a_face(misfit.z, unconstrained, box),
        covariance=spread,
        stderr=np.where(information.determined & (freedom > 0), np.sqrt(np.diag(spread)), np.inf),
        scales=information.scales,
        sigma=float(np.sqrt(variance)),
        noise=noise,
        residual=misfit.residual,
        converged=converged,
        left_out=misfit.left_out,
    ), misfit.observe(misfit.solutions)


def pilot_pairs(family: EllipticFamily) -> int:
    return max(2, PILOT_ENTRIES // (family.size * family.rows))


def _first_estimate(
    family: EllipticFamily, pairs: Prompt, left_out: Mask, probe: Matrix, box: Box | None, solve: InnerSolver
) -> Misfit:
    if left_out.any():  # any modest value will do here, since the later steps ignore it
        medians = np.median(pairs.solutions, 1, keepdims=True)
        pairs = Prompt(pairs.loads, np.where(left_out, medians, pairs.solutions))
    z, candidates = nominal(family, box), []
    if probe is None:
        # A large problem gets one pass on its strongest pairs, and the first Gauss-Newton step is its second.
        pilot, most = pairs.condensed(), pilot_pairs(family)
        passes = 2 if len(pilot) <= most else 1
        estimate = whitened_instruments(family, pilot[:most], passes=passes, solve=solve, start=z, box=box)
        candidates.append(Misfit(family, pairs.loads, pairs.solutions, None, estimate.z, left_out))
        if not estimate.projected:
            return candidates[0]
    candidates.append(plain := Misfit(family, pairs.loads, pairs.solutions, probe, z, left_out))
    if not family.a.known.any():
        candidates.append(plain.at(project(family, _rescaled(family, plain), box=box)[0]))
    return min(candidates, key=lambda misfit: misfit.squared)


def _rescaled(family: EllipticFamily, misfit: Misfit) -> Array:
    """a has no known part to give it units, so fit u by a multiple of the model, plus the hidden source."""
    model, z = misfit.observe(misfit.solutions), misfit.z.copy()
    responses = [np.tile(response, len(model)) for response in misfit.observe(misfit.solver(family.sources))]
    system = WeakSystem(np.column_stack([model.ravel(), *responses]), misfit.observed.ravel())
    factor, *sources = solve_ridge(system)
    if factor:
        z[family.a.part] /= abs(factor)
        z[family.source_part] += np.divide(sources, abs(factor))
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


def _newton_step(hessian: Array, gradient: Array, solve: InnerSolver) -> Array:
    """Solve the least-squares problem, condensed to one row per determined direction, with this Hessian."""
    information = Information(hessian)
    if not information.basis.size:
        return np.zeros(len(gradient))
    rows = information.root.T @ hessian @ information.basis
    return information.basis @ np.asarray(solve(rows, rows, -gradient @ information.root))


def _line_search(
    family: EllipticFamily, misfit: Misfit, step: Array, weight: float, tries: int
) -> tuple[Misfit, bool]:
    """The first of step, step / 2, ... that lowers the penalised misfit, and whether that is `step`."""

    def cost(candidate: Misfit) -> float:
        deviations, weights = _log_deviations(family, candidate.z)
        return candidate.squared + weight * float(weights @ deviations**2)

    current = cost(misfit)
    for halvings in range(tries):
        with suppress(InputError):  # the operator is indefinite there
            trial = misfit.at(misfit.z + step / 2**halvings)
            if cost(trial) <= current or (not halvings and _negligible(trial, misfit)):
                return trial, not halvings
    return misfit, False


def _negligible(trial: Misfit, misfit: Misfit) -> bool:
    change = np.linalg.norm(trial.residual - misfit.residual)
    return bool(change <= ROUND_OFF * np.linalg.norm(misfit.observed))


def _on_a_face(z: Array, unconstrained: Array, box: Box | None) -> bool:
    if box is None:
        return False
    clipped = np.clip(unconstrained, box.low, box.high)
    return bool(np.any(abs(z - clipped) < 1e-3 * abs(unconstrained - clipped)))
