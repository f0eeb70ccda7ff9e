"""Lets the data choose the ends, the viscosity and the solver's grid."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from conservation.identification.dissipation import shared_unless_clearly_worse, with_typical_dissipation
from conservation.identification.fit import (
    CLEARLY,
    CLOSE,
    NEARLY,
    ROUND_OFF,
    Fit,
    degree_of,
    improve,
    typical,
)
from conservation.identification.law import RADIUS, Law
from conservation.identification.misfit import Misfit
from conservation.identification.model import ALPHA, PARAMETERS, SPEED, VISCOSITY, Solver, top_speed, without
from conservation.identification.pairs import (
    covering_pairs,
    informative_stride,
    mass_drift,
    noise_level,
    plausible_ends,
    records_in,
    widest_gap,
)
from conservation.identification.search import search
from conservation.prompts import change_of_variables, checked, examples
from conservation.weno import Boundary

ROBUST = 0.3  # the power of the residuals, once a fit is close
COMMON = ((0.05, 0.95), (0.25, 0.75), (0.1, 0.6), (0.4, 0.9))  # ranges of quantiles of u
PAIRS, NOISY_PAIRS = 5, 20
FIT_REFINEMENT, FIT_CELLS = 4, 1024
FORECAST_REFINEMENT, FORECAST_CELLS = 16, 2048


@threadpool_limits.wrap(1, "blas")  # the products are small, and idle threads would spin between them
def identify(conditions: ArrayLike, qois: ArrayLike, *, boundary: Boundary | None = None) -> Law:
    """The law that takes each of the (examples, cells) conditions forward to its QoI.

    Without `boundary`, the ends that fit better are taken.
    """
    frames = np.array(checked(conditions, qois, boundary=boundary, batched=False)[:2], float)
    observed, cells = (float(frames.min()), float(frames.max())), frames.shape[-1]
    centre, unit = (number.item() for number in change_of_variables(np.array([observed]), RADIUS))
    records = records_in(*(frames - centre) / unit)
    stride = informative_stride(records)
    pairs = covering_pairs(records, stride, PAIRS)
    change, noise = float(np.abs(pairs[1] - pairs[0]).mean()), noise_level(pairs[1])
    only_noise = noise > 0.7 * pairs[1].std()

    good_enough = np.inf if only_noise else 0.02 * change + min(1.2 * noise, 0.5 * change) + 1e-6
    likelier, *others = [boundary] if boundary else plausible_ends(*pairs)
    fit = search(*pairs, likelier, good_enough, len(records) > 1)
    for ends in others:
        if fit.error < good_enough:  # the basin is known
            same_pairs = Misfit(*pairs, replace(fit.solver, boundary=ends))
            rival = improve(same_pairs, fit.law, viscous=fit.law[VISCOSITY] > 0, iterations=25)
        else:
            rival = search(*pairs, ends, good_enough, len(records) > 1)
        if _has_better_ends(rival, fit, records, stride, noise, change):
            fit = rival
    # Short waves can pass for noise, but a law leaves nothing of them.
    noise = min(noise, noise_level(fit.residuals) * (cells / fit.solver.cells) ** 0.5)
    noisy = noise > max(0.3 * fit.error, 1e-3) and not only_noise
    if noisy or fit.error < 0.5 * change:  # else no finer model will help
        if fit.solver.separate_runs:
            fit = shared_unless_clearly_worse(*pairs, fit, noisy)
        fit = _refined(*(covering_pairs(records, stride, NOISY_PAIRS) if noisy else pairs), fit, noisy)
        if (
            not noisy
            and fit.solver.free_alpha
            and degree_of(fit.law) > 3
            and (fit.error > CLOSE / 6 or fit.solver.separate_runs)
        ):
            fit = _cubic_if_as_good(*pairs, fit)

    solver = fit.solver
    misfit = Misfit(*pairs, solver)(fit.law[None]) if noisy else fit.residuals
    law = with_typical_dissipation(fit.law, pairs[0]) if solver.separate_runs else fit.law
    if not solver.free_alpha or solver.cells != cells:
        solver = Solver(_cells(fit, cells, FORECAST_REFINEMENT, max(cells, FORECAST_CELLS)), solver.boundary)
    drift = mass_drift(records, noise) if solver.boundary == "periodic" else 0
    sizes = (unit * float(size) for size in (np.abs(misfit).mean(), change, noise * noisy, drift))
    gap = widest_gap(np.vstack(pairs))
    unseen = gap and (centre + unit * gap[0], centre + unit * gap[1])
    return Law(law / stride, solver, centre, unit, observed, unseen, *sizes)


def _has_better_ends(
    fit: Fit, likelier: Fit, records: list[np.ndarray], stride: int, noise: float, change: float
) -> bool:
    """Whether a fit is far better overall, or else clearly better in the two end cells, or else better overall."""
    close_race = likelier.error / 2 <= fit.error < 2 * likelier.error
    if not close_race or likelier.error > 0.1 * change:  # the end cells say nothing if neither law fits
        return fit.error < 0.9 * likelier.error
    conditions, qois = examples(records, count=NOISY_PAIRS)

    def at_the_ends(fit: Fit) -> float:
        solver = Solver(min(FIT_REFINEMENT * qois.shape[-1], FIT_CELLS), fit.solver.boundary)
        r = Misfit(conditions, qois, solver)(fit.law[None] / stride).reshape(len(qois), -1)
        # A geometric mean, as no model is right while a shock or a kink sits in an end cell.
        return np.exp(np.log(np.abs(r[:, [0, -1]]).max(axis=1) + noise + ROUND_OFF).mean())

    ratio = at_the_ends(fit) / at_the_ends(likelier)
    return ratio < CLEARLY or (ratio < 1 / CLEARLY and fit.error < 0.9 * likelier.error)


def _cubic_if_as_good(conditions: np.ndarray, qois: np.ndarray, fit: Fit) -> Fit:
    """A high degree may only have soaked up the scheme's error, and is then wild where values of u are rare.

    So the cubics to start from follow the fitted speed where values are common.
    """
    misfit = Misfit(conditions, qois, fit.solver)
    laws = np.tile(without(fit.law, SPEED), (len(COMMON), 1))
    for law, quantiles in zip(laws, COMMON, strict=True):
        u = np.quantile(np.r_[conditions, qois], np.linspace(*quantiles))
        law[:3] = np.linalg.lstsq(chebyshev.chebvander(u, 2), chebyshev.chebval(u, fit.law[SPEED]))[0]
    laws = laws[
        top_speed(laws) <= max(top_speed(laws).min(), 5 * top_speed(fit.law))
    ]  # the rest would be slow
    start = misfit.ranked(laws)[0]
    cubic = improve(misfit, start, degree=3, viscous=start[VISCOSITY] > 0, iterations=8, gain=0.05)
    return cubic if cubic.error < NEARLY * fit.error + ROUND_OFF else fit


def _cells(fit: Fit, cells: int, refinement: int, most: int) -> int:
    """A finer grid, though no finer than it takes to resolve a viscous shock."""
    while refinement > 1 and 2 * cells <= most and top_speed(fit.law) > 2 * fit.law[VISCOSITY] * cells:
        cells, refinement = 2 * cells, refinement // 2
    return min(cells, most)


def _refined(conditions: np.ndarray, qois: np.ndarray, found: Fit, noisy: bool) -> Fit:
    """Nature's shocks are sharp or viscous. Only data made on their own grid by a scheme like ours carry its
    dissipation, so that explanation, and viscosity, must each fit clearly better than a sharp inviscid law.
    """
    cells, boundary = qois.shape[-1], found.solver.boundary
    own_grid = replace(found.solver, cells=min(cells, FIT_CELLS))
    clearly = 0.9 if noisy else CLEARLY

    def unless_clearly_beaten(fit: Fit, rival: Callable[[], Fit]) -> Fit:
        bar = clearly * typical(fit.residuals)
        return other if bar > ROUND_OFF and typical((other := rival()).residuals) < bar else fit

    def fit_on(solver: Solver, law: np.ndarray) -> Fit:
        misfit, was_viscous = Misfit(conditions, qois, solver, noisy=noisy), law[VISCOSITY] > 0
        inviscid = improve(misfit, without(law, VISCOSITY), power=ROBUST, iterations=0 if was_viscous else 12)
        start = law if was_viscous else inviscid.law
        return unless_clearly_beaten(
            inviscid, partial(improve, misfit, start, viscous=True, power=ROBUST, iterations=12)
        )

    def carries_dissipation(fit: Fit, close: float) -> bool:
        if noisy or fit.solver != own_grid or fit.error > close:
            return False
        return (
            np.abs(Misfit(conditions, qois, own_grid)(without(fit.law, ALPHA)[None])).mean() > 1.3 * fit.error
        )

    if carries_dissipation(found, CLOSE / 3):
        return found
    on_grid = found if found.error < ROUND_OFF else fit_on(own_grid, found.law)
    if carries_dissipation(on_grid, CLOSE):
        return on_grid
    if on_grid.error < ROUND_OFF:  # smooth data, of which a finer grid has no more to say
        return on_grid._replace(law=on_grid.law[:PARAMETERS], solver=Solver(own_grid.cells, boundary))
    finer = Solver(_cells(on_grid, cells, FIT_REFINEMENT, FIT_CELLS), boundary)
    if finer.cells == own_grid.cells:
        return on_grid
    if not noisy and np.abs(Misfit(conditions, qois, finer)(on_grid.law[None])).mean() > 5 * on_grid.error:
        return on_grid
    sharp = fit_on(finer, on_grid.law)
    # The robust loss can write off rare values of u that a higher degree would fit.
    if not sharp.law[VISCOSITY]:
        misfit = Misfit(conditions, qois, finer, noisy=noisy)
        sharp = unless_clearly_beaten(sharp, partial(improve, misfit, sharp.law, iterations=6, price=0.3))
    return on_grid if on_grid.error < clearly * sharp.error else sharp
