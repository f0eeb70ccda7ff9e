"""A claim that was run at several values of its parameters, in one table and in a plot for each figure."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from iclpde.drawing import literal
from iclpde.evidence import Evidence, Plot, Series, Table
from iclpde.results import Result


def sweeps(results: Sequence[Result]) -> dict[str, Evidence]:
    """By the id of each claim that was swept."""
    runs = {id: list(group) for id, group in groupby(results, lambda result: result.claim.id)}
    return {id: _summary(group) for id, group in runs.items() if len(group) > 1}


def _summary(runs: list[Result]) -> Evidence:
    swept = [name for name in runs[0].parameters if len({run.parameters[name] for run in runs}) > 1]
    figures = [{figure.name: figure for figure in (run.evidence or Evidence([])).figures} for run in runs]
    shared = [name for name in figures[0] if all(name in own for own in figures)]
    rows = [
        [*(run.parameters[name] for name in swept), run.finding, *(own[name].measured for name in shared)]
        for run, own in zip(runs, figures, strict=True)
    ]
    table = Table("The sweep", [*swept, "verdict", *shared], rows)
    across, *others = swept  # the first parameter is the axis, and the others tell the curves apart
    if isinstance(runs[0].parameters[across], str | bool):
        return Evidence([], tables=[table])

    x = np.array([run.parameters[across] for run in runs])
    labels = np.array([literal(", ".join(f"{n} = {run.parameters[n]}" for n in others)) for run in runs])
    curves = {str(label): np.flatnonzero(labels == label) for label in labels}
    curves = {label: members[np.argsort(x[members])] for label, members in curves.items()}
    plots = []
    for number, name in enumerate(shared, start=1):
        y, width = np.array([(own[name].measured, own[name].uncertainty) for own in figures]).T
        series = [Series(label, x[k], y[k], (y - width)[k], (y + width)[k]) for label, k in curves.items()]
        xscale, yscale = ("log" if np.all(values > 0) else "linear" for values in (x, y))
        plots.append(Plot(f"sweep-{number}", name, across, "measured", series, xscale, yscale))  # type: ignore[arg-type]
    return Evidence([], plots, [table])
