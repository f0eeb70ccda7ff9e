"""What limits the meaning of a fit, in words: outliers, an indefinite operator, and what the data leave open."""

from typing import Any

import numpy as np
from scipy.linalg import qr

from elliptic.arrays import Array, Mask
from elliptic.encoder import encode
from elliptic.estimate import solve_ridge
from elliptic.family import EllipticFamily
from elliptic.gauss_newton import Fit, pilot_pairs
from elliptic.problem import Box
from elliptic.projection import is_elliptic, nominal
from elliptic.prompt import Prompt
from elliptic.uncertainty import FAR

MOST_TERMS = 8  # that a message lists


def notes_on(
    family: EllipticFamily,
    pairs: Prompt,
    sensors: Array | None,
    box: Box | None,
    fit: Fit,
    misfit: float,
    predictions: Array,
) -> list[str]:
    """`misfit` is the residual as a share of u."""
    notes = _outlier_notes(pairs.solutions, family.space.nodes if sensors is None else sensors, fit)
    suspect = sensors is None and misfit >= 0.02 and (fit.projected or fit.noise == "correlated")
    if suspect and (z := _indefinite_estimate(family, pairs, fit.left_out, misfit / 2, box)) is not None:
        values = first_terms([f"{name} = {value:.3g}" for name, value in zip(family.names, z, strict=True)])
        return [  # without the cautions, which would blame other causes
            *notes,
            "Do not use these coefficients: the data come from an indefinite operator, and the fit keeps to positive "
            f"definite ones. The weak form, which does not, has V fall to {family.V(z).min():.3g}, with {values}.",
        ]
    cautions = {
        "The best fit has an a that is not positive, or leaves a given range, so it was projected. "
        "The error bars ignore that limit.": fit.projected,
        "The fit did not settle, so these coefficients may not be the best ones.": not fit.converged,
        "The misfit is smooth, unlike noise on u: the modes or the mesh miss something, or f is noisy. The "
        "error bars cover the scatter between pairs, but not a missing mode or another error that they share.": (
            fit.noise == "correlated"
        ),
        "The model explains little of u. Unless u is that noisy, check that the rows follow the order of "
        "the nodes, that each column of f belongs to the same column of u, and that V is not so negative as "
        "to make the operator indefinite.": misfit > 0.5,
        "No value of u is left over to measure the noise, so there are no error bars.": np.isnan(fit.sigma),
        "V is negative in places. A `range` under [V] can forbid that.": _negative_potential(family, fit),
        "The predictions depend on an undetermined direction, so they are one choice among many.": (
            _predictions_are_open(family, fit, predictions)
        ),
    }
    return notes + [caution for caution, applies in cautions.items() if applies]


def first_terms(terms: list[str]) -> str:
    return ", ".join(terms[:MOST_TERMS]) + (", ..." if len(terms) > MOST_TERMS else "")


def undetermined(names: list[str], fit: Fit) -> list[dict[str, float]]:
    """The null directions in reduced echelon form, so that each involves few coefficients."""
    if not len(fit.null_directions):
        return []
    scaled = fit.null_directions * fit.scales
    pivots = np.sort(qr(scaled, mode="r", pivoting=True)[1][: len(scaled)])
    reduced = np.linalg.solve(scaled[:, pivots], scaled)
    return [
        {names[k]: row[k] * fit.scales[pivot] / fit.scales[k] for k in np.flatnonzero(abs(row) > 1e-5)}
        for pivot, row in zip(pivots, reduced, strict=True)
    ]


def listed_values(observed: Array, places: Array, chosen: Mask) -> list[dict[str, Any]]:
    """Pairs count from 1."""
    return [{"pair": i + 1, "point": places[j], "u": observed[i, j]} for i, j in np.argwhere(chosen)]


def _outlier_notes(observed: Array, places: Array, fit: Fit) -> list[str]:
    """On the values that were left out, and on the worst that stayed in if it too is far out of line."""

    def first(chosen: Mask) -> str:
        value = listed_values(observed, places, chosen)[0]
        where = ", ".join(f"{coordinate:.6g}" for coordinate in value["point"])
        return f"In pair {value['pair']}, u is {value['u']:.6g} at ({where}), far out of line with the rest"

    notes, sizes = [], abs(fit.residual)
    if count := int(fit.left_out.sum()):
        others = f", and {count - 1:,} more like it" * (count > 1)
        notes.append(
            f"{first(fit.left_out)}. The fit and its misfit leave it out{others}, as a slip or a mark for a gap. "
            "If it is right, the modes miss something there."
        )
    if sizes.max() > FAR * np.quantile(sizes, 0.9) + 1e-6 * np.median(abs(observed)):
        worst = first(sizes == sizes.max())
        notes.append(f"{worst}. If that is a slip or marks a gap, mend it: it can spoil the whole fit.")
    return notes


def _indefinite_estimate(
    family: EllipticFamily, pairs: Prompt, left_out: Mask, within: float, box: Box | None
) -> Array | None:
    """The least-squares z of the weak form, which needs no definite operator, if its a is positive, its
    operator is indefinite and its relative residual is below `within`."""
    if not (family.V.modes.any() or family.V.known.min() < 0):
        return None
    pairs = Prompt(pairs.loads, np.where(left_out, 0.0, pairs.solutions)).condensed()[: pilot_pairs(family)]
    whiten = family.solver(nominal(family, box))
    system = encode(family, pairs, whiten)
    z = solve_ridge(system)
    forcing = whiten(family.forcing(z, pairs.loads, pairs.weights))
    explains = np.linalg.norm(system.G @ z - system.b) < within * np.linalg.norm(forcing)
    return z if explains and family.a(z).min() > 0 and not is_elliptic(family, z) else None


def _negative_potential(family: EllipticFamily, fit: Fit) -> bool:
    """By more than three standard errors."""
    V, values = family.V, family.V(fit.z)
    modes = V.modes[:, values.argmin()]
    return bool(values.min() < -3 * np.sqrt(abs(modes @ fit.covariance[V.part, V.part] @ modes)))


def _predictions_are_open(family: EllipticFamily, fit: Fit, predictions: Array) -> bool:
    for solution in predictions if len(fit.null_directions) else []:
        columns = family.columns(solution[None], np.ones(1))[:, 0]
        change = np.linalg.norm(fit.null_directions @ columns, axis=1)
        if (change > 1e-5 * abs(fit.null_directions) @ np.linalg.norm(columns, axis=1)).any():
            return True
    return False
