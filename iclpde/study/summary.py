"""The sections of the report of `iclpde rates`."""

import numpy as np
from numpy.typing import ArrayLike

from elliptic.arrays import Array
from icl_theory import fit_rate
from icl_theory.bounds import TERMS
from iclpde.evidence import Evidence, Figure, Table
from iclpde.study.calculator import requirements
from iclpde.study.plots import CONFIDENCE, ROUND_OFF, rate_plot, rms
from iclpde.study.subjects import Subject
from iclpde.study.sweeps import Records, Sweep
from iclpde.study.trial import NETWORKS
from iclpde_errors import InputError

# These three tables go by the name of the sweep.
METHODS = {
    "prompt-length": "The doubling head, run to convergence.",
    "depth": "16 pairs. The depth part is the distance to the output at infinite depth.",
    "depth-doubling": "16 pairs. Each layer doubles the number of Richardson steps.",
    "temperature": "16 pairs. The architecture part is the distance from the limit to the ridge solution.",
    "effective-dimension": "16 pairs. The tasks are narrowed, and the ridge is raised to match.",
    "condition-number": "16 pairs. Here alone, the preconditioner is made from each prompt.",
    "mesh": "16 pairs, solved on each mesh. A larger space of quadratic elements stands in for the PDE.",
    "budget": "The terms of the least of the theorem's three bounds, each as an rms over the tasks.",
}
# The record whose slope is reported.
FITTED = {"prompt-length": "error", "temperature": "architecture part", "mesh": "error"}
TABLED = ("prompt-length", "budget")


def section(sweep: Sweep, records: Records, noisy: bool) -> Evidence:
    """Without noise, only the Galerkin error has a rate."""
    figures, fitted = [], FITTED.get(sweep.name)
    if fitted and (noisy or sweep.meshes):
        figures = slope(f"slope of the squared {fitted}", sweep.x, records[fitted][0], sweep.slopes[0])
    figures.append(Figure("share of prompts on which the hypotheses hold", float(records["holds"].mean())))
    figures.append(Figure("forward pass against its closed form", float(records["forward gap"].max())))
    tables = [_table(sweep, records)] if sweep.name in TABLED else []
    return Evidence(figures, [rate_plot(sweep, records)], tables, METHODS[sweep.name])


def _table(sweep: Sweep, records: Records) -> Table:
    """For a sweep with one line."""
    columns = {"rms error": rms(records["error"]), "bound": rms(records["bound"])}
    columns["hypotheses hold"] = records["holds"].mean(axis=-1)
    if sweep.stacked:
        columns |= {name: rms(records[name]) for name in TERMS if np.nansum(rms(records[name]))}
    network, points = sweep.lines[0][0].kind.label, np.vstack([sweep.x, *columns.values()]).T.tolist()
    rows = [[network, *(value if np.isfinite(value) else "none" for value in point)] for point in points]
    return Table("Relative rms errors", ["network", sweep.xlabel, *columns], rows)


def slope(name: str, x: ArrayLike, errors: Array, predicted: float) -> list[Figure]:
    """The rate of the squared errors, unless they are all round-off."""
    if np.sum(rms(errors) > 100 * ROUND_OFF) < 2:
        return []
    rate = fit_rate(x, errors**2, confidence=CONFIDENCE)
    return [Figure(name, rate.slope, rate.half_width, predicted)]


def needs(subject: Subject, target: float, seed: int, tasks: int) -> Evidence:
    """The prompt length and depth at which the bound reaches the target, for each network."""
    header, rows, notes = ["network", "pairs $m$", "layers $L$", "bound"], [], []
    for name, network in NETWORKS.items():
        try:
            bound = requirements(subject.study(), target, network=name, tasks=tasks, seed=seed)
        except InputError as error:
            notes.append(f"With the {network.label}: {error}")
        else:
            rows.append((network.label, bound.design.pairs, bound.design.depth, bound.total))
    table = Table(f"For a relative rms error of {target:g}", header, rows)
    method = "From the bound alone, against the solution on your own mesh: the Galerkin error comes on top."
    return Evidence([], tables=[table] if rows else [], method="\n\n".join([method, *notes]))
