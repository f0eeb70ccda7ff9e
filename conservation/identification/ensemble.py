"""One uncertainty: an ensemble that draws the law, the start, the unknown inflow and any ends that are in doubt.

Its first member is the best guess, and the others come in opposite pairs. Values are scaled to [-1, 1].
"""

from dataclasses import replace

import numpy as np

from conservation.grids import resample
from conservation.identification.fit import CAUTION, Fit
from conservation.identification.inflow import Measured
from conservation.identification.model import MEASURED, OPEN, PERIODIC, End
from conservation.identification.rollout import forecasting_model, reversed_laws, rollout

PAIRS = 15  # one more draw lies beyond the extremes of these about one time in 16
TAILS = 0.2  # of the top speed: how far the speed's slope may change where the observed range ends
UNDECIDED = 6  # a difference of scores that leaves the loser odds of 1 to 20


def drawn_laws(fit: Fit) -> np.ndarray:
    rng, model = np.random.default_rng(0), fit.misfit.model
    draws, normal = fit.near.draws(fit.structure, PAIRS, rng), rng.standard_normal((PAIRS, 3))
    parts, normal = model.parts(draws), np.vstack([normal, -normal])
    parts.tails[...] = TAILS * fit.misfit.top_speed(fit.law) * normal[:, :2]
    parts.drift[...] *= normal[:, 2]  # nothing says that a drift goes on as it began
    return np.vstack([model.vector(fit.law, drift=0), draws])


def other_ends(fit: Fit, boundary_given: bool) -> tuple[End, End] | None:
    """Ends that explain the data about as well as those chosen, as when no wave reaches them."""
    model = fit.misfit.model
    left, right = (end if end == MEASURED else OPEN for end in model.ends)
    ends = (PERIODIC, PERIODIC) if model.ends == (OPEN, OPEN) else (left, right)
    if ends == model.ends or (boundary_given and PERIODIC in (*ends, *model.ends)):
        return None
    r = replace(fit.misfit, model=replace(model, ends=ends))(fit.law[None])
    behind = fit.near.misses(r.ravel()) - fit.near.misses(fit.residuals.ravel())
    # An open end keeps letting in the noise of its start, so it loses 5% to a fixed one even where it is true.
    handicap = fit.near.count / 10 * any(end.kind == "fixed" for end in model.ends)
    return ends if behind < max(UNDECIDED, handicap) else None


def spread(
    fit: Fit,
    laws: np.ndarray,
    start: tuple[np.ndarray, np.ndarray],
    frames: np.ndarray,
    times: np.ndarray,
    *,
    given: Measured | None,
    other: tuple[End, End] | None,
    backward: bool,
) -> np.ndarray:
    """(2, times, components, cells): how far below and above the `frames` the ensemble reaches.

    `start` is a frame and its variance. Every third member takes the `other` ends. The members of an exact law are
    solved on a coarser grid than the frames, whose own error then follows from the difference.
    """
    fine = forecasting_model(fit, given)
    model = replace(fine, cells=fit.misfit.cells if fine.scheme == "exact" else fine.cells)
    grid_error = 2 * model.cells / fine.cells * (model.cells < fine.cells and not backward)
    if backward:  # what has left the domain comes in again, and is unknown
        sides = model.ends if model.boundary == "periodic" else (MEASURED, MEASURED)
        model, laws = replace(model, scheme="exact", ends=sides), reversed_laws(model, laws)
    left, right = (
        own if own == MEASURED else end for own, end in zip(model.ends, other or model.ends, strict=True)
    )
    ends = [(left, right) if member % 3 == 2 else model.ends for member in range(len(laws))]

    u, variance = start
    errors = CAUTION * np.sqrt(variance) * np.random.default_rng(1).standard_normal((PAIRS, *u.shape))
    # The start has lost its shortest waves, but an end cell has no neighbour outside to be averaged with.
    errors[..., 1:-1] = (errors[..., :-2] + 2 * errors[..., 1:-1] + errors[..., 2:]) / 4
    starts, found = u + np.vstack([0 * errors[:1], errors, -errors]), []
    for frame, states in zip(frames, rollout(fit, model, laws, starts, times, given, ends), strict=True):
        reach = np.array([states[0] - states.min(axis=0), states.max(axis=0) - states[0]])
        reach = np.hypot(reach, grid_error * (states[0] - resample(frame, model.cells, model.boundary)))
        found.append(np.abs(resample(reach, u.shape[-1], "open")))
    return np.stack(found, axis=1)
