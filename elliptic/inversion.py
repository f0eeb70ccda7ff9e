"""Coefficients with error bars, from solutions observed everywhere or at sensors."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from elliptic.arrays import Array, Mask
from elliptic.diagnosis import indefinite_estimate, notes_on
from elliptic.estimate import Estimate
from elliptic.family import EllipticFamily, predict
from elliptic.fitting import Fitter
from elliptic.instruments import Information, InnerSolver, direct_solve
from elliptic.mesh_error import Choice, MeshError, estimators
from elliptic.model_check import ModelCheck
from elliptic.nodal import AtNodes, Loads, Sources, load_vectors
from elliptic.observations import Observations
from elliptic.problem import Box
from elliptic.threads import one_thread
from iclpde_errors import InputError


@dataclass(frozen=True, eq=False)
class Inversion(Estimate):
    """An estimate with error bars that include the mesh's error. `notes` say what limits its meaning.

    `stderr` is infinite for a coefficient that takes part in a null direction, and for all of them if no value is
    left over to measure the noise. `covariance` is valid across the null directions only. Both are NaN if the
    `model_check` failed. `scales` is the size of each coefficient's effect on the observations.

    `residual` is (pairs, places), and 0 in the gaps and for the gross outliers that are `left_out`. `sigma` is its
    rms size, `noise` its kind and `noise_depends_on` what that size varies with. `f_sigma` is the rms noise on f.
    `predictions` (count, d) solve for the new sources, less the mesh's error if the estimate is corrected.
    """

    covariance: Array
    stderr: Array
    scales: Array
    model_check: ModelCheck
    mesh_error: MeshError
    converged: bool
    residual: Array
    left_out: Mask
    relative_misfit: float
    sigma: float
    noise: Literal["white", "unequal", "correlated"]
    noise_depends_on: tuple[str, ...]
    f_sigma: float
    predictions: Array
    notes: list[str]


@one_thread()
def invert(
    family: EllipticFamily,
    loads: ArrayLike | Sources,
    observed: Any,
    *,
    sensors: Any = None,
    noise: ArrayLike | None = None,
    box: Box | None = None,
    solve: InnerSolver = direct_solve,
    new_loads: ArrayLike | Sources = (),
    mesh_error: bool = True,
) -> Inversion:
    """Fit z to `observed`: the solutions (pairs, d), or their values at `sensors` (count, dimension). NaN is a gap.

    `loads` and `new_loads` are load vectors, or the sources themselves: functions, `AtNodes(values)` or `Loads`.
    `sensors` and `observed` may be lists with an array for each pair. `noise` is the deviation of all values, of each
    sensor or of each value, if it is known. The fit is repeated with the mesh's error taken off u, unless
    `mesh_error` is False. `solve` computes every step.
    """
    space = family.space
    sources, vectors = _given(family, "loads", loads)
    new_sources, new_vectors = _given(family, "new_loads", new_loads)
    if not len(vectors):
        raise InputError("The prompt is empty, but at least one pair (f, u) is needed. Add a pair.")
    everything = Observations.of(space, vectors, observed, sensors, noise)
    data = everything.without_poles(sources)
    if not np.nan_to_num(data.given).any():
        raise InputError("Every observed value of u is 0, which says nothing about the coefficients.")
    family.require_modes()

    fitter = Fitter(family, sources, vectors, data, box, solve)
    choice, check, defects = fitter.run(estimators(family) if mesh_error else [])

    fit = choice.fit
    misfit, information = fit.misfit, fit.information
    predictions = predict(family, fit.z, new_vectors) if len(new_vectors) else new_vectors[:, : space.size]
    if defects and choice.error.kind == "corrected" and len(new_vectors):
        with suppress(InputError):  # the operator may be indefinite in the finer space
            corrections = defects.at(fit.z, new_sources, new_vectors, None)
            predictions += corrections[min(choice.reading, len(corrections) - 1)]
    used = misfit.noise.weights > 0
    indefinite = None if check.passed else indefinite_estimate(misfit, box)
    check = check if indefinite is None else replace(check, cause="indefinite")
    covariance = _covariance(choice) if check.passed else np.full(fit.gram.shape, np.nan)
    barred = information.determined & np.isfinite(fit.variance) | (not check.passed)
    correlated = misfit.noise.source or check.cause not in (None, "noise", "sensors")
    unequal = misfit.noise.depends_on or np.ptp(misfit.noise.weights[used])
    left_out = data.seen & ~used
    return Inversion(
        z=fit.z,
        null_directions=information.null_directions,
        projected=fit.projected,
        covariance=covariance,
        stderr=np.where(barred, np.sqrt(np.diag(covariance)), np.inf),
        scales=information.scales,
        model_check=check,
        mesh_error=choice.error,
        converged=fit.converged,
        residual=misfit.residual,
        left_out=left_out,
        relative_misfit=float(np.linalg.norm(misfit.residual) / np.linalg.norm(data.given[used])),
        sigma=float(np.linalg.norm(misfit.residual) / np.sqrt(fit.freedom)) if fit.freedom > 0 else np.nan,
        noise="correlated" if correlated else "unequal" if unequal else "white",
        noise_depends_on=misfit.noise.depends_on,
        f_sigma=misfit.noise.source.sigma if misfit.noise.source else 0.0,
        predictions=predictions,
        notes=notes_on(
            fit, covariance, left_out, everything.seen & ~data.seen, (predictions, new_vectors), indefinite
        ),
    )


def _covariance(choice: Choice) -> Array:
    """The inverse information, widened so that 1.96 deviations make Student's 95% interval, and the mesh's error."""
    fit, noise = choice.fit, choice.fit.misfit.noise
    freedom = np.inf if fit.misfit.data.stated else fit.freedom or np.nan
    if noise.source:
        freedom = min(freedom, 1 + noise.source.freedom)
    student = float(stdtrit(freedom, 0.975) / ndtri(0.975)) ** 2
    spread = student * noise.widening * fit.variance * Information(fit.gram + fit.prior).inverse
    return spread + fit.round_off * fit.information.inverse + choice.covariance


def _given(family: EllipticFamily, name: str, loads: ArrayLike | Sources) -> tuple[Loads | None, Array]:
    """The sources, if they are known, and their load vectors."""
    if isinstance(loads, AtNodes) or (isinstance(loads, list | tuple) and all(map(callable, loads))):
        loads = Loads(loads)
    if isinstance(loads, Loads):
        return loads, load_vectors(family.space, loads)
    return None, family.checked_loads(name, loads, ("pairs",))  # type: ignore[arg-type]
