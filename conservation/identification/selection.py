"""Lets the data choose among models: each of the `RIVALS` gets the same fit, and one score decides."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from conservation.balance import Correction
from conservation.cleaning import noise_level
from conservation.identification.families import Scalar, System
from conservation.identification.fit import Fit, Structure, fit
from conservation.identification.law import Law, Scale
from conservation.identification.misfit import Misfit
from conservation.identification.model import MEASURED, OPEN, PERIODIC, Model
from conservation.identification.norm import ROUND_OFF, Norm
from conservation.identification.rollout import finer
from conservation.identification.runs import AUDIBLE, Run, Windows, runs_in, wavelength
from conservation.identification.search import good_enough, search, weak_law
from conservation.prompts import checked
from conservation.weno import Boundary

WINDOWS, NOISY_WINDOWS = 8, 16
ROBUST = 0.3  # the power of the residuals, once a fit is close
BASE_CELLS, FIT_CELLS = 200, 512  # at most, for a first fit and for a rival
SHORT_WAVE_CELLS, CELLS_PER_WAVE = 1024, 24  # short waves may get more. A rival gets up to 4 times this
REFINEMENT = 4  # of the record's grid, at most
VISCOUS_STEPS = 300  # in a window, at most: a law that diffuses faster gets a coarser grid
HOPELESS = 8  # times the best error: a rival that starts this far off is not fitted
# -2 log of each choice's prior odds. They settle ties, as when no wave reaches an end.
PRICES = {"periodic": 0, "open": 1, "fixed": 3, "measured": 6, "exact": 0, "ours": 10, "other": 20}

Rival = tuple[Model, np.ndarray, Structure]


def identify(conditions: ArrayLike, qois: ArrayLike, *, boundary: Boundary | None = None) -> Law:
    """The law that takes each of the conditions forward to its QoI.

    Both are (examples, cells), or (examples, components, cells) for a system. Without `boundary`, the ends that
    fit best are taken. With "open", each side may also be fixed or measured.
    """
    conditions, qois, _ = checked(conditions, qois, boundary=boundary, batched=False)
    return identify_runs(runs_in(conditions, qois), boundary)


@threadpool_limits.wrap(1, "blas")  # the products are small, and idle threads would spin between them
def identify_runs(runs: Sequence[Run], boundary: Boundary | None) -> Law:
    """The law of these records. Each has at least two frames."""
    scale = Scale.of([run.whole for run in runs])
    runs = [Run(run.t, scale.inward(run.u)) for run in runs]
    sample = np.vstack([run.u[:: 1 + len(run.u) // 50] for run in runs])
    noise = np.array([noise_level(component) for component in sample.swapaxes(0, 1)])
    # Short waves can pass for a little noise, but a law leaves nothing of them.
    best = _first_fit(_windows(runs, noise * (noise > 5 * AUDIBLE)), scale, boundary)
    left = np.array([noise_level(component) for component in best.residuals.swapaxes(0, 1)])
    noise = np.minimum(noise, 1.2 * left * (runs[0].u.shape[-1] / best.misfit.cells) ** 0.5)
    noise *= noise > np.clip(best.error / 2, AUDIBLE, 5 * AUDIBLE)
    if not np.array_equal(noise, best.misfit.windows.noise):
        best = fit(replace(best.misfit, windows=_windows(runs, noise)), best.law, best.structure)

    power = ROBUST if not noise.any() and best.error < 0.1 * best.misfit.windows.change else 1.0
    for rival in RIVALS:
        if start := rival(best, boundary):
            best = _challenged(best, *start, power)
    return Law(best, scale, boundary is not None)


def _challenged(best: Fit, model: Model, law: np.ndarray, structure: Structure, power: float) -> Fit:
    misfit = replace(best.misfit, model=model)
    if model.ends != best.misfit.model.ends:  # `_ends` has scored them already
        return fit(misfit, law, structure, power=power)
    if (
        structure.kinked == best.structure.kinked
        and _prospect(best, misfit(law[None])) > HOPELESS * best.error + ROUND_OFF
    ):
        return best
    # Another scheme starts far off, where a small power would lead it astray.
    rival = fit(misfit, law, structure, power=1 if model.scheme == "other" else power)
    if rival.near.norm.power != power and rival.error < 2 * best.error:
        rival = fit(misfit, rival.law, rival.structure, power=power)
    return _better(best, rival, power)


@threadpool_limits.wrap(1, "blas")
def refitted(law: Law, runs: Sequence[Run]) -> Law:
    """The same model and structure, with the numbers that these records give."""
    old = law.fit
    windows = _windows([Run(run.t, law.scale.inward(run.u)) for run in runs], old.misfit.windows.noise)
    model = replace(old.misfit.model, runs=len(windows.runs))
    parts = old.misfit.model.parts(old.law)
    start = model.vector(**parts._replace(dissipation=np.median(parts.dissipation))._asdict())
    misfit = Misfit(windows, model, old.misfit.cells)
    return replace(law, fit=fit(misfit, start, old.structure, power=old.near.norm.power, iterations=5))


def _windows(runs: Sequence[Run], noise: np.ndarray) -> Windows:
    runs = sorted(runs, key=lambda run: -np.ptp(run.whole))[:NOISY_WINDOWS]
    return Windows.spread(runs, NOISY_WINDOWS if noise.any() else WINDOWS, noise)


def _prospect(best: Fit, r: np.ndarray) -> float:
    """The error that a step would leave of these residuals, if they changed with the law as the best fit's do."""
    jacobian, r = best.near.jacobian.T, r.ravel()
    return float(min(np.abs(r).mean(), np.abs(r - jacobian @ np.linalg.lstsq(jacobian, r)[0]).mean()))


def _price(model: Model) -> float:
    return sum(PRICES[choice] for choice in (model.scheme, *(end.kind for end in model.ends)))


def _better(best: Fit, rival: Fit, power: float) -> Fit:
    # A poor fit has few independent residuals, and by its own count would seem to have little against it.
    norm, count = Norm(power, best.misfit.windows.floor), max(best.near.count, rival.near.count)
    return min(best, rival, key=lambda one: one.score(norm, count) + _price(one.misfit.model))


def _first_fit(windows: Windows, scale: Scale, boundary: Boundary | None) -> Fit:
    """On the record's own grid, or a coarser one, with periodic ends or with measured ones, which suit any record."""
    frames = np.vstack([windows.starts, windows.targets])
    components, cells = frames.shape[1:]
    families = [Scalar()] if components == 1 else System.choices(frames, scale.inward(np.zeros((1, 1)))[:, 0])
    sides = {"periodic": [PERIODIC], "open": [MEASURED], None: [MEASURED, PERIODIC]}[boundary]
    if boundary is None and windows.has_seam():
        sides = [MEASURED]
    elif boundary is None and windows.keeps_mass():
        sides = [PERIODIC]
    best = None
    for side in sides:
        models = [Model(family, cells, len(windows.runs), cells, (side, side)) for family in families]
        model, (weak, _) = min(((one, weak_law(windows, one)) for one in models), key=lambda way: way[1][1])
        base = best.misfit.cells if best else _base_cells(windows, float(model.parts(weak).viscosity))
        found = search(Misfit(windows, replace(model, cells=base), base), weak)
        best = _better(best or found, found, 1.0)
        if (
            good_enough(best) and not windows.noise.any()
        ):  # under noise, measured ends fit a ring well enough too
            break
    assert best is not None
    return best


def _base_cells(windows: Windows, viscosity: float) -> int:
    """The record's cells, or as many as its waves need and its viscosity allows. If possible, a divisor."""
    cells = windows.starts.shape[-1]
    allowed = (VISCOUS_STEPS / (2.3 * viscosity * windows.durations.max() + 1e-30)) ** 0.5
    most = int(
        min(
            max(BASE_CELLS, CELLS_PER_WAVE / wavelength(windows.starts)),
            max(allowed, BASE_CELLS / 3),
            SHORT_WAVE_CELLS,
        )
    )
    least = math.ceil(cells / most)
    return next((cells // k for k in range(least, 2 * least) if cells % k == 0), most)


def _kinked(best: Fit, boundary: Boundary | None) -> Rival | None:
    """A flux of high degree may stand for a kink, if a parabola with one matches it better than a quartic does."""
    model = best.misfit.model
    if isinstance(model.family, Scalar) and best.structure.smoothness > 2 and best.error > 10 * ROUND_OFF:
        u = np.linspace(*np.quantile(best.misfit.windows.starts, [0.01, 0.99]), 100)
        flux, polynomials = model.family.flux(model.parts(best.law), u[None])[0], model.family.basis(u[None])

        def matched(*terms: np.ndarray) -> tuple[float, np.ndarray]:
            columns = np.column_stack([polynomials[:, :2], *terms, 1 + 0 * u])
            z = np.linalg.lstsq(columns, flux)[0]
            return np.std(columns @ z - flux), z

        place = min(u[2:-2], key=lambda place: matched(np.abs(u - place))[0])
        miss, z = matched(np.abs(u - place))
        if miss < matched(polynomials[:, 2:4])[0]:
            law = model.vector(best.law, flux=0, kink=(z[2], place))
            model.parts(law).flux[0, :2] = z[:2]
            return model, law, best.structure._replace(smoothness=1, kinked=True)
    return None


def _exact(best: Fit, boundary: Boundary | None) -> Rival | None:
    """Nature's shocks are sharp or viscous, which a finer grid shows."""
    model = best.misfit.model
    refinement = max(2, REFINEMENT // model.family.components)  # a system has many more parameters to nudge
    needed = np.clip(
        4 * CELLS_PER_WAVE / wavelength(best.misfit.windows.starts), FIT_CELLS, 2 * SHORT_WAVE_CELLS
    )
    cells = finer(model, best.law, best.misfit.states, int(min(refinement * model.record_cells, needed)))
    return replace(model, cells=cells, scheme="exact"), model.vector(best.law, dissipation=0), best.structure


def _polished(best: Fit, boundary: Boundary | None) -> Rival | None:
    """If the first grid has stood up to the finer one, its rough fit is worth finishing."""
    if best.misfit.model.scheme == "ours" and best.error > ROUND_OFF:
        return best.misfit.model, best.law, best.structure
    return None


def _own_scheme(best: Fit, boundary: Boundary | None) -> Rival | None:
    """Simulated data may carry the error of their own scheme, on their own grid. Most schemes are upwind."""
    model = replace(best.misfit.model, cells=best.misfit.model.record_cells, scheme="other")
    windows = best.misfit.windows
    improvable = best.near.norm(best.residuals.ravel()) > 3 * windows.floor
    if improvable and not windows.noise.any() and model.cells <= FIT_CELLS:
        # What passed for viscosity may be the error of a first-order scheme.
        upwind = Correction(0.7 * best.structure.viscous, 0, 0, upwind=1, squared=0, jump=0, third=0)
        law = model.vector(best.law, source=0, drift=0, dissipation=0, correction=upwind)
        return model, law, best.structure._replace(source=0, drifts=False)
    return None


def _may_enter(best: Fit, side: int) -> bool:
    """Whether anything can come in at this side: by a wave, or by diffusion across a cell."""
    model = best.misfit.model
    law, states = model.parts(best.law), np.vstack([run.ends[:, side] for run in best.misfit.windows.runs])
    inward = model.family.speeds(law, states[:: 1 + len(states) // 200].T).real * (-1 if side else 1)
    return bool(inward.max() + law.viscosity * model.record_cells > 0)


def _ends(best: Fit, boundary: Boundary | None) -> Rival | None:
    """The ends that suit the present law best. Only where something can enter may a side be fixed or measured."""
    model, windows = best.misfit.model, best.misfit.windows
    if boundary == "periodic" or (model.boundary == "periodic" and windows.keeps_mass()):
        return None
    sides = ([OPEN] + windows.held_ends(side) * _may_enter(best, side) for side in (0, 1))
    choices = [*itertools.product(*sides)] + [(PERIODIC, PERIODIC)] * (boundary is None)

    def score(other: Model) -> float:
        r = replace(best.misfit, model=other)(best.law[None])
        return float(best.near.misses(r.ravel())) + _price(other)

    if (chosen := min((replace(model, ends=(left, right)) for left, right in choices), key=score)) != model:
        return chosen, best.law, best.structure
    return None


RIVALS = (_kinked, _exact, _polished, _ends, _own_scheme)
