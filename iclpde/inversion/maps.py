"""The result of a fit with logarithms, fields or a prior: as data, on the user's mesh, and as a picture."""

from pathlib import Path
from typing import Any

import numpy as np

from elliptic.arrays import Array
from elliptic.diagnosis import left_out_note, listed_values, undetermined
from elliptic.geometry import cross_section
from elliptic.laplace import FieldInversion
from elliptic.model_check import CAUSES
from iclpde.files.pairs import Pairs
from iclpde.files.problem import ProblemFile
from iclpde.files.tasks import stated_noise
from iclpde.inversion.summary import PARTS

UNLIKE = "The pairs are unlike the training tasks, so the prior was {}."


def summarise_fields(problem: ProblemFile, pairs: Pairs, answer: FieldInversion) -> dict[str, Any]:
    """The content of result.json."""
    fit, model, check = answer.fit, problem.model, answer.model_check
    parts = answer.parts
    names = [f"{part}[{k}]" for part, unknown in model.unknowns.items() for k in range(len(unknown.modes))]

    def by_part(values: Any) -> dict[str, Any]:
        return {part: np.asarray(values)[parts == part] for part in PARTS}

    z, covariance, null_directions = answer.coefficients()
    stderr, shift, a = np.sqrt(np.diag(covariance)), answer.mesh_error.shift, model.values("a", fit.theta)
    free = answer.undetermined
    logs = [part for part in PARTS if model.unknowns[part].log]
    labels = [
        f"{label}, in log {part}" if part in logs else label
        for part, label in zip(parts, problem.labels, strict=True)
    ]
    notes = [
        f"{'log ' * (part in logs)}{part} also has a field, with the scale {law.scale:.2g} "
        f"and the correlation length {law.length:.3g}. fields.vtu maps it."
        for part, law in fit.laws.items()
    ]
    if fit.unlike:
        notes.append(UNLIKE.format("widened" if fit.learned else "set aside"))
    elif fit.learned and check.passed:
        notes.append("The pairs are like the training tasks.")
    notes += ["The fit did not settle, so it may not be the best one."] * (not fit.mode.converged)
    data = fit.mode.misfit.data
    left_out = listed_values(pairs.observed, data.places, answer.left_out)
    notes += [left_out_note(left_out)] if left_out else []
    if poles := np.count_nonzero(~np.isnan(pairs.observed)) - data.seen.sum() - len(left_out):
        notes.append(f"{poles} values were taken at a point source, where u is infinite, and are left out.")
    return {
        "format": 1,
        "coefficients": by_part(z),
        "stderr": by_part(np.where(free, np.inf, stderr)),
        "modes": by_part(labels),
        "log": logs,
        "fields": {part: {"scale": law.scale, "length": law.length} for part, law in fit.laws.items()},
        "unlike": fit.unlike or (fit.learned and not check.passed),
        "model_check": vars(check) | {"explanation": CAUSES.get(check.cause or "")},
        "pairs": len(pairs.observed),
        "observations": np.count_nonzero(~np.isnan(pairs.observed)),
        "left_out": left_out,
        "noise": {
            "sigma": fit.mode.sigma * stated_noise(fit.mode.misfit.task),
            "kind": "unequal" if np.ptp(data.weights[data.seen]) else "white",
            "depends_on": [],
            "f_sigma": 0.0,
        },
        "relative_misfit": answer.relative_misfit,
        "mesh_error": {
            "kind": answer.mesh_error.kind,
            "shift": None if shift is None else by_part(model.onto_modes() @ shift),
        },
        "a_range": [a.min(), a.max()],
        "rank": len(z) - len(null_directions),
        "undetermined": undetermined(names, null_directions * free, 1 / np.where(free, stderr, 1.0))
        if free.any()
        else [],
        "projected": False,
        "converged": fit.mode.converged,
        "covariance": {"order": names, "matrix": covariance},
        "notes": [*problem.domain.notes, *notes],
        "reading": f"{problem.reading[:-1]}; {pairs.reading}.",
    }


def save_maps(path: Path, problem: ProblemFile, maps: dict[str, tuple[Array, Array]]) -> None:
    """Each unknown part's cell means, above their standard errors."""
    from iclpde.drawing import canvas, save_figure
    from iclpde.inversion.picture import TITLES, paint

    space, names = problem.domain.space, problem.domain.axis_names
    polygons, cells, plane = space.all_nodes[space.mesh.t.T], np.arange(len(space.weights)), ""
    if space.dimension == 3:
        normal, level, cells, polygons = cross_section(space)
        polygons, plane = np.delete(polygons, normal, 2), f" at ${names[normal]} = {level:.3g}$"
        names = names.replace(names[normal], "")
    parts = [part for part in TITLES if part in problem.model.spans]
    with canvas(0.6 + 3.4 * len(parts), 5.2) as figure:
        for part, panels in zip(parts, figure.subplots(2, len(parts), squeeze=False).T, strict=True):
            for axes, values, title in zip(
                panels, maps[part], [TITLES[part] + plane, "standard error"], strict=True
            ):
                axes.set_title(title)
                if np.isnan(values).all():
                    axes.text(0.5, 0.5, "none: see the summary", ha="center", transform=axes.transAxes)
                    axes.set_axis_off()
                elif space.dimension == 1:
                    centres = polygons.mean((1, 2))
                    axes.plot(np.sort(centres), values[np.argsort(centres)])
                    axes.set_xlabel(f"${names}$")
                else:
                    paint(axes, polygons, np.repeat(values[cells, None], polygons.shape[1], 1), names)
        save_figure(figure, path)
