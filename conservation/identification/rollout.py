"""Solving a fitted law, or an ensemble of laws, from frame to frame. Values are scaled to [-1, 1]."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from conservation import weno
from conservation.grids import resample
from conservation.identification.fit import Fit, least_dissipation
from conservation.identification.inflow import Inflow, Measured
from conservation.identification.model import ACCURATE, MEASURED, OPEN, End, Model
from conservation.solver import durations
from iclpde_errors import InputError

REFINEMENT, MOST_CELLS = 16, 2048  # of the grid on which an exact law is solved
CORRECTIONS = 8  # of a hindcast, at most
WORTHWHILE = 0.93  # times the last miss: a correction that gains less would only amplify noise


def finer(model: Model, law: np.ndarray, states: np.ndarray, most: int) -> int:
    """A finer grid, though no finer than it takes to resolve a viscous shock."""
    cells = model.cells
    while 2 * cells <= most and model.top_speed(law, states) > 2 * model.parts(law).viscosity * cells:
        cells *= 2
    return cells


def forecasting_model(fit: Fit, given: Measured | None = None) -> Model:
    """An exact law gets a finer grid than it was fitted on, and a side that is given becomes measured."""
    model = fit.misfit.model
    if model.scheme == "exact" or model.cells < model.record_cells:
        most = max(model.record_cells, min(REFINEMENT * model.record_cells, MOST_CELLS))
        model = replace(model, scheme="exact", cells=finer(model, fit.law, fit.misfit.states, most))
    if given is not None:
        left, right = (MEASURED if known else end for known, end in zip(given.sides, model.ends, strict=True))
        model = replace(model, ends=(left, right))
    return model


def reversed_laws(model: Model, laws: np.ndarray) -> np.ndarray:
    """The laws that run back in time. Viscosity cannot, and is left out."""
    parts = model.parts(laws)
    negated = {name: -getattr(parts, name) for name in ("flux", "tails", "source")}
    return model.vector(laws, **negated, kink=parts.kink * (-1, 1), viscosity=0, correction=0)


def rollout(
    fit: Fit,
    model: Model,
    laws: np.ndarray,
    starts: np.ndarray,
    times: ArrayLike,
    given: Measured | None = None,
    ends: list[tuple[End, End]] | None = None,
) -> Iterator[np.ndarray]:
    """The (laws, components, model's cells) states at each time. `ends` is as in `Model.advance`."""
    runs, parts, family = fit.misfit.windows.runs, model.parts(laws), model.family
    state, steps = resample(starts, model.cells, model.boundary), durations(times)
    inflow = (
        Inflow(runs, resample(starts, model.record_cells, "open"), given) if MEASURED in model.ends else None
    )
    length, first_speed = max(np.ptp(run.t) for run in runs), model.top_speed(laws, family.samples(state))
    for step, time in zip(steps, np.cumsum(steps), strict=True):
        states, measured = family.samples(state), np.zeros(())
        if inflow:
            measured = inflow.during(time - step, time)[:, None]
            states = np.hstack([states, family.samples(measured.swapaxes(-1, -2))])
        speed = np.maximum(first_speed, model.top_speed(laws, states))
        alpha = weno.MARGIN * speed
        if model.scheme != "exact":
            alpha = np.maximum(_dissipation(fit, first_speed), least_dissipation(parts, speed))
        duration = step * (1 + parts.drift * (time - step / 2) / length).clip(0, 3)
        state = model.advance(
            laws,
            state[:, None],
            durations=duration[:, None],
            steps=model.steps(laws, speed, alpha, duration, ACCURATE),
            alpha=alpha[:, None],
            speed=speed,
            measured=measured,
            ends=ends,
        )[:, 0]
        if not np.isfinite(state[0]).all():
            raise InputError(
                "The identified law blew up, so it cannot be followed this far. Choose an earlier time."
            )
        yield (state := np.where(np.isfinite(state), state, state[0]))


def hindcast(fit: Fit, law: np.ndarray, u: np.ndarray, times: np.ndarray) -> list[np.ndarray]:
    """The states at rising `times` before u.

    For a convex law, the negated flux runs back to the smoothest past that leads to u. Where it starts from is
    corrected by what the forward solve then misses, which also undoes some viscosity.
    """
    model, laws, cells = forecasting_model(fit), law[None], u.shape[-1]
    left, right = (OPEN if end == MEASURED else end for end in model.ends)
    model = replace(model, ends=(left, right))
    backward = replace(model, scheme="exact"), reversed_laws(model, laws)
    aim = question = best = resample(u[None], model.cells, model.boundary)
    least = np.inf
    for _ in range(CORRECTIONS):
        (past,) = rollout(fit, *backward, aim, times[-1:])
        (returned,) = rollout(fit, model, laws, past, times[-1:])
        missed = resample(question - returned, cells, model.boundary)
        if (error := np.abs(missed).mean()) > WORTHWHILE * least:
            break
        best, least, aim = past, error, aim + resample(missed, model.cells, model.boundary)
    return list(rollout(fit, model, laws, best, times[-1] - times[::-1]))[::-1]


def _dissipation(fit: Fit, speed: np.ndarray) -> np.ndarray:
    """For a new run with that top speed. Separate runs share either their dissipation or its ratio to their speed."""
    alphas = fit.misfit.model.parts(fit.law).dissipation
    ratios = alphas / (fit.misfit.run_speeds(fit.law) + 1e-30)
    shared = alphas.std() * ratios.mean() <= ratios.std() * alphas.mean()
    return np.full_like(speed, np.median(alphas)) if shared else np.median(ratios) * speed
