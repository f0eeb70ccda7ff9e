"""What limits the meaning of a fit, in words: outliers, an indefinite operator, and what the data leave open."""

from typing import Any

import numpy as np
from scipy.linalg import qr

from elliptic.arrays import Array, Mask
from elliptic.encoder import encode
from elliptic.estimate import solve_ridge
from elliptic.family import EllipticFamily
from elliptic.gauss_newton import Descent, pilot_pairs
from elliptic.misfit import Misfit
from elliptic.problem import Box
from elliptic.projection import is_elliptic, nominal
from elliptic.prompt import Prompt

MOST_TERMS = 8  # that a message lists


def notes_on(
    fit: Descent,
    covariance: Array,
    left_out: Mask,
    poles: Mask,
    new: tuple[Array, Array],
    indefinite: Array | None,
) -> list[str]:
    """`poles` marks values taken at a point source, and `new` holds the predictions and their loads.

    `indefinite` is the result of `indefinite_estimate`.
    """
    family, data, notes = fit.misfit.family, fit.misfit.data, []
    if left_out.any():
        notes.append(left_out_note(listed_values(data.given, data.places, left_out)))
    if count := int(poles.sum()):
        notes.append(
            f"The model's u is infinite at a point source, so what was read there is left out ({count:,} in all)."
        )
    if indefinite is not None:
        values = first_terms([f"{name} = {z:.3g}" for name, z in zip(family.names, indefinite, strict=True)])
        lowest = family.V(indefinite).min()
        return [
            *notes,
            f"The weak form allows an indefinite operator, and has V fall to {lowest:.3g}, with {values}.",
        ]
    unexplained = fit.misfit.squared / np.nansum((data.given * fit.misfit.noise.weights) ** 2)
    has_bars = np.isfinite(covariance).all()  # or else the model check has said more
    cautions = {
        "The best fit has an a that is not positive, or leaves a given range, so it was projected. "
        "The error bars ignore that limit.": fit.projected,
        "The fit did not settle, so these coefficients may not be the best ones.": not fit.converged,
        "The model explains little of u. Unless u is that noisy, check that the rows follow the order of the "
        "nodes, and that each column of f belongs to the same column of u.": has_bars and unexplained > 0.25,
        "No value of u is left over to measure the noise, so there are no error bars.": np.isnan(
            fit.variance
        ),
        "V is negative in places. A `range` under [V] can forbid that.": _negative_potential(
            family, fit.z, covariance
        ),
        "The predictions depend on an undetermined direction, so they are one choice among many.": (
            _predictions_are_open(family, fit.information.null_directions, *new)
        ),
    }
    return notes + [caution for caution, applies in cautions.items() if applies]


def left_out_note(values: list[dict[str, Any]]) -> str:
    value, *rest = values
    where = ", ".join(f"{coordinate:.6g}" for coordinate in value["point"])
    others = f", and {len(rest):,} more like it" * bool(rest)
    return (
        f"In pair {value['pair']}, u is {value['u']:.6g} at ({where}), far out of line with the rest. The fit "
        f"and its misfit leave it out{others}, as a slip or a mark for a gap. If it is right, the modes miss "
        "something there."
    )


def first_terms(terms: list[str]) -> str:
    return ", ".join(terms[:MOST_TERMS]) + (", ..." if len(terms) > MOST_TERMS else "")


def undetermined(names: list[str], null_directions: Array, scales: Array) -> list[dict[str, float]]:
    """The null directions in reduced echelon form, so that each involves few coefficients."""
    if not len(null_directions):
        return []
    scaled = null_directions * scales
    pivots = np.sort(qr(scaled, mode="r", pivoting=True)[1][: len(scaled)])
    reduced = np.linalg.solve(scaled[:, pivots], scaled)
    return [
        {names[k]: row[k] * scales[pivot] / scales[k] for k in np.flatnonzero(abs(row) > 1e-5)}
        for pivot, row in zip(pivots, reduced, strict=True)
    ]


def listed_values(observed: Array, places: Array, chosen: Mask) -> list[dict[str, Any]]:
    """Pairs count from 1."""
    return [{"pair": i + 1, "point": places[j], "u": observed[i, j]} for i, j in np.argwhere(chosen)]


def indefinite_estimate(misfit: Misfit, box: Box | None) -> Array | None:
    """The least-squares z of the weak form, which needs no definite operator but u at every node, if its a is
    positive, its operator is indefinite and it leaves under half the misfit."""
    family, u = misfit.family, misfit.data.values * (misfit.noise.weights > 0)
    if misfit.data.probe is not None or not (family.V.modes.any() or family.V.known.min() < 0):
        return None
    pairs = Prompt(misfit.loads, u).condensed()[: pilot_pairs(family)]
    whiten = family.solver(nominal(family, box))
    system = encode(family, pairs, whiten)
    z = solve_ridge(system)
    left = np.linalg.norm(system.G @ z - system.b) / np.linalg.norm(
        whiten(family.forcing(z, pairs.loads, pairs.weights))
    )
    explains = left < np.linalg.norm(misfit.residual) / np.linalg.norm(u) / 2
    return z if explains and family.a(z).min() > 0 and not is_elliptic(family, z) else None


def _negative_potential(family: EllipticFamily, z: Array, covariance: Array) -> bool:
    """By more than three standard errors."""
    V, values = family.V, family.V(z)
    modes = V.modes[:, values.argmin()]
    return bool(values.min() < -3 * np.sqrt(abs(modes @ covariance[V.part, V.part] @ modes)))


def _predictions_are_open(
    family: EllipticFamily, null_directions: Array, predictions: Array, loads: Array
) -> bool:
    for solution, load in zip(predictions, loads, strict=True) if len(null_directions) else []:
        columns = family.columns(solution[None], np.ones(1), load[None])[:, 0]
        change = np.linalg.norm(null_directions @ columns, axis=1)
        if (change > 1e-5 * abs(null_directions) @ np.linalg.norm(columns, axis=1)).any():
            return True
    return False
