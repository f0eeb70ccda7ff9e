"""An inversion's result as data and as text."""

from typing import Any

import numpy as np

from elliptic import Inversion
from elliptic.diagnosis import first_terms, listed_values, undetermined
from elliptic.model_check import CAUSES
from iclpde.files.pairs import Pairs
from iclpde.files.problem import ProblemFile

PARTS = ("a", "V", "source")
MOST_ROWS, MOST_DIRECTIONS = 70, 5  # that are printed
MESH_ERRORS = {
    "corrected": "The estimate is corrected for the mesh's error, and the error bars include that correction.",
    "included": "The error bars include the mesh's error.",
    "absent": "u fits this mesh better than a finer one, as if simulated on it, so no mesh error is added.",
    "unknown": "The error bars leave out the mesh's error, which could not be estimated here.",
}
DEPENDENCES = {
    "u": "grows with u",
    "place": "varies in space",
    "sensor": "differs by sensor",
    "pair": "differs by pair",
    "value": "has heavy tails",
}


def summarise(problem: ProblemFile, pairs: Pairs, fit: Inversion) -> dict[str, Any]:
    """The content of result.json."""
    family = problem.family

    def by_part(values: Any) -> dict[str, Any]:
        return {part: values[family.parts[part]] for part in PARTS}

    a, shift = family.a(fit.z), fit.mesh_error.shift
    places = family.space.nodes if pairs.sensors is None else pairs.sensors
    return {
        "format": 1,
        "coefficients": by_part(fit.z),
        "stderr": by_part(fit.stderr),
        "modes": by_part(problem.labels),
        "model_check": vars(fit.model_check) | {"explanation": CAUSES.get(fit.model_check.cause or "")},
        "pairs": len(pairs.observed),
        "observations": np.count_nonzero(~np.isnan(pairs.observed)),
        "left_out": listed_values(pairs.observed, places, fit.left_out),
        "noise": {
            "sigma": fit.sigma,
            "kind": fit.noise,
            "depends_on": fit.noise_depends_on,
            "f_sigma": fit.f_sigma,
        },
        "relative_misfit": fit.relative_misfit,
        "mesh_error": {"kind": fit.mesh_error.kind, "shift": None if shift is None else by_part(shift)},
        "a_range": [a.min(), a.max()],
        "rank": fit.rank,
        "undetermined": undetermined(family.names, fit.null_directions, fit.scales),
        "projected": fit.projected,
        "converged": fit.converged,
        "covariance": {"order": family.names, "matrix": fit.covariance},
        "notes": [*problem.domain.notes, *fit.notes],
        "reading": f"{problem.reading[:-1]}; {pairs.reading}.",
    }


def describe(result: dict[str, Any]) -> str:
    """The summary for a terminal."""
    rows = []
    for part in PARTS:
        columns = [result[key][part] for key in ("coefficients", "stderr", "modes")]
        rows += [(f"{part}[{k}]", *row) for k, row in enumerate(zip(*columns, strict=True))]
    check, lines = result["model_check"], []
    if not check["passed"]:
        lines = [
            f"The model check failed ({_p_value(check)}): the misfit is more than noise, so there are no error bars "
            "and the coefficients may be far off.",
            f"The likeliest cause: {check['explanation']}.",
            "",
        ]
    lines += [result["reading"], "", f"{'':12}{'estimate':>14}{'std. error':>14}  mode"]
    for name, value, error, label in rows[:MOST_ROWS]:
        shown = f"{error:.2g}" if error is not None else "undetermined" if check["passed"] else "none"
        lines.append(f"{name:12}{value:14.6g}{shown:>14}  {label if label.isprintable() else repr(label)}")
    if len(rows) > MOST_ROWS:
        lines.append(f"... and {len(rows) - MOST_ROWS} more in result.json")
    low, high = result["a_range"]
    lines += [
        "",
        f"Pairs: {result['pairs']}. Values of u: {result['observations']:,}. "
        f"Misfit: {100 * result['relative_misfit']:.3g}% of u. a runs from {low:.4g} to {high:.4g}.",
    ]
    if check["passed"]:
        found = [DEPENDENCES[name] for name in result["noise"]["depends_on"]]
        lines.append(
            f"The model check passed ({_p_value(check)})."
            + f" The noise on u {' and '.join(found)}." * bool(found)
            + f" f has noise of about {result['noise']['f_sigma']:.2g}." * bool(result["noise"]["f_sigma"])
        )
        lines.append(MESH_ERRORS[result["mesh_error"]["kind"]])
    if directions := result["undetermined"]:
        lines.append(
            f"The data determine {result['rank']} of {len(rows)} directions. Any multiple of these can be "
            "added without changing the fit, so add pairs or remove a mode:"
        )
        for direction in directions[:MOST_DIRECTIONS]:
            lines.append("  " + first_terms([f"{name} {weight:+.4g}" for name, weight in direction.items()]))
        if len(directions) > MOST_DIRECTIONS:
            lines.append(f"  ... and {len(directions) - MOST_DIRECTIONS} more in result.json")
    if depths := result["layers"]:
        lines.append(f"The transformer solved {len(depths)} systems, in at most {max(depths)} layers each.")
    return "\n".join(lines + [f"Note: {note}" for note in result["notes"]])


def _p_value(check: dict[str, Any]) -> str:
    return f"p = {check['p_value']:.2g}" if check["p_value"] > 1e-12 else "p < 1e-12"
