"""An inversion's result as data and as text, with whatever limits its meaning."""

from typing import Any

import numpy as np
from scipy.linalg import qr

from elliptic import Inversion, Prompt
from elliptic.arrays import Array, Mask
from elliptic.definiteness import indefinite_estimate
from elliptic.uncertainty import FAR
from iclpde.files.pairs import Pairs
from iclpde.files.problem import ProblemFile
from iclpde.inversion.mesh_error import MeshError

PARTS = ("a", "V", "source")
MOST_ROWS, MOST_DIRECTIONS, MOST_TERMS = 70, 5, 8  # that are printed
MESH_ERRORS = {
    "corrected": "The estimate is corrected for the mesh's error, and the error bars include that correction.",
    "included": "The error bars include the mesh's error.",
    "absent": "u fits this mesh better than a finer one, as if simulated on it, so no mesh error is added.",
    "unknown": "The error bars leave out the mesh's error, which could not be estimated here.",
}


def summarise(
    problem: ProblemFile, pairs: Pairs, fit: Inversion, mesh_error: MeshError, predictions: Array
) -> dict[str, Any]:
    """The content of result.json."""
    family = problem.family

    def by_part(values: Any) -> dict[str, Any]:
        return {part: values[family.parts[part]] for part in PARTS}

    misfit = float(np.linalg.norm(fit.residual) / np.linalg.norm(pairs.observed[~fit.left_out]))
    a, left_out = family.a(fit.z), _values(problem, pairs, fit.left_out)
    return {
        "format": 1,
        "coefficients": by_part(fit.z),
        "stderr": by_part(fit.stderr),
        "modes": by_part(problem.labels),
        "pairs": len(pairs.loads),
        "observations": fit.residual.size,
        "left_out": left_out,
        "noise": {"sigma": fit.sigma, "kind": fit.noise},
        "relative_misfit": misfit,
        "mesh_error": {
            "kind": mesh_error.kind,
            "shift": None if mesh_error.shift is None else by_part(mesh_error.shift),
        },
        "a_range": [a.min(), a.max()],
        "rank": fit.rank,
        "undetermined": _sparse_directions(family.names, fit),
        "projected": fit.projected,
        "converged": fit.converged,
        "covariance": {"order": family.names, "matrix": fit.covariance},
        "notes": [
            *problem.domain.notes,
            *_outlier_note(left_out),
            *_suspect_note(problem, pairs, fit),
            *(_indefinite_note(problem, pairs, fit, misfit) or _cautions(problem, fit, misfit, predictions)),
        ],
    }


def describe(result: dict[str, Any]) -> str:
    """The summary for a terminal."""
    rows = [
        (f"{part}[{k}]", value, error, label)
        for part in PARTS
        for k, (value, error, label) in enumerate(
            zip(*(result[key][part] for key in ("coefficients", "stderr", "modes")), strict=True)
        )
    ]
    lines = [f"{'':12}{'estimate':>14}{'std. error':>14}  mode"]
    for name, value, error, label in rows[:MOST_ROWS]:
        shown = f"{error:.2g}" if np.isfinite(error) else "undetermined"
        lines.append(f"{name:12}{value:14.6g}{shown:>14}  {label if label.isprintable() else repr(label)}")
    if len(rows) > MOST_ROWS:
        lines.append(f"... and {len(rows) - MOST_ROWS} more in result.json")
    low, high = result["a_range"]
    lines += [
        "",
        f"Pairs: {result['pairs']}. Values of u: {result['observations']:,}. "
        f"Misfit: {100 * result['relative_misfit']:.3g}% of u. a runs from {low:.4g} to {high:.4g}.",
        MESH_ERRORS[result["mesh_error"]["kind"]],
    ]
    if directions := result["undetermined"]:
        lines.append(
            f"The data determine {result['rank']} of {len(rows)} directions. Any multiple of these can be "
            "added without changing the fit, so add pairs or remove a mode:"
        )
        lines += ["  " + _combination(direction) for direction in directions[:MOST_DIRECTIONS]]
        if len(directions) > MOST_DIRECTIONS:
            lines.append(f"  ... and {len(directions) - MOST_DIRECTIONS} more in result.json")
    return "\n".join(lines + [f"Note: {note}" for note in result["notes"]])


def _combination(direction: dict[str, float]) -> str:
    return _first_terms([f"{name} {weight:+.4g}" for name, weight in direction.items()])


def _first_terms(terms: list[str]) -> str:
    return ", ".join(terms[:MOST_TERMS]) + (", ..." if len(terms) > MOST_TERMS else "")


def _sparse_directions(names: list[str], fit: Inversion) -> list[dict[str, float]]:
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


def _values(problem: ProblemFile, pairs: Pairs, chosen: Mask) -> list[dict[str, Any]]:
    points = problem.domain.space.nodes if pairs.sensors is None else pairs.sensors
    return [
        {"pair": pair + 1, "point": points[place], "u": pairs.observed[pair, place]}
        for pair, place in np.argwhere(chosen)
    ]


def _outlier_note(left_out: list[dict[str, Any]]) -> list[str]:
    if not left_out:
        return []
    others = f", and {len(left_out) - 1:,} more like it" * (len(left_out) > 1)
    return [
        f"{_out_of_line(left_out[0])}. The fit and its misfit leave it out{others}, as a slip or a mark for a gap. "
        "If it is right, the modes miss something there."
    ]


def _suspect_note(problem: ProblemFile, pairs: Pairs, fit: Inversion) -> list[str]:
    """The worst value that stayed in the fit, if it is far out of line but not plainly a slip."""
    sizes = abs(fit.residual)
    if sizes.max() <= FAR * np.quantile(sizes, 0.9) + 1e-6 * np.median(abs(pairs.observed)):
        return []
    worst = _values(problem, pairs, sizes == sizes.max())[0]
    return [f"{_out_of_line(worst)}. If that is a slip or marks a gap, mend it: it can spoil the whole fit."]


def _out_of_line(value: dict[str, Any]) -> str:
    where = ", ".join(f"{coordinate:.6g}" for coordinate in value["point"])
    return f"In pair {value['pair']}, u is {value['u']:.6g} at ({where}), far out of line with the rest"


def _indefinite_note(problem: ProblemFile, pairs: Pairs, fit: Inversion, misfit: float) -> list[str]:
    """This cause replaces the cautions, which would blame others."""
    if pairs.sensors is not None or misfit < 0.02 or not (fit.projected or fit.noise == "correlated"):
        return []
    family, kept = problem.family, Prompt(pairs.loads, np.where(fit.left_out, 0.0, pairs.observed))
    z = indefinite_estimate(family, kept, misfit / 2, problem.bounds)
    if z is None:
        return []
    values = [f"{name} = {value:.3g}" for name, value in zip(family.names, z, strict=True)]
    return [
        "Do not use these coefficients: the data come from an indefinite operator, and the fit keeps to "
        f"positive definite ones. The weak form, which does not, has V fall to {family.V(z).min():.3g}, with "
        f"{_first_terms(values)}."
    ]


def _cautions(problem: ProblemFile, fit: Inversion, misfit: float, predictions: Array) -> list[str]:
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
        "V is negative in places. A `range` under [V] can forbid that.": _negative_potential(problem, fit),
        "The predictions depend on an undetermined direction, so they are one choice among many.": (
            _predictions_are_open(problem, fit, predictions)
        ),
    }
    return [caution for caution, applies in cautions.items() if applies]


def _negative_potential(problem: ProblemFile, fit: Inversion) -> bool:
    """By more than three standard errors."""
    V = problem.family.V
    values = V(fit.z)
    modes = V.modes[:, values.argmin()]
    return bool(values.min() < -3 * np.sqrt(abs(modes @ fit.covariance[V.part, V.part] @ modes)))


def _predictions_are_open(problem: ProblemFile, fit: Inversion, predictions: Array) -> bool:
    for solution in predictions if len(fit.null_directions) else []:
        columns = problem.family.columns(solution[None], np.ones(1))[:, 0]
        change = np.linalg.norm(fit.null_directions @ columns, axis=1)
        if (change > 1e-5 * abs(fit.null_directions) @ np.linalg.norm(columns, axis=1)).any():
            return True
    return False
