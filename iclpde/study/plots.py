"""A sweep's records as a plot. The proved bound is drawn where its hypotheses hold on every task."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from elliptic.arrays import Array
from icl_theory import mean_with_band
from icl_theory.bounds import TERMS
from iclpde.evidence import Plot, Series
from iclpde.study.sweeps import Records, Sweep

CONFIDENCE = 0.99
ROUND_OFF = 1e-13  # the theorem is about exact arithmetic, so no bound is drawn below this relative error
YLABEL = "relative mean squared error"


class Curve(NamedTuple):
    """An error and its bound: each as the name of a record, and a label."""

    error: str
    label: str
    bound: str
    bound_label: str


DEPTH_PART = Curve("depth part", "its depth part", "depth bound", "bound on that part")
SECOND_CURVES = {  # drawn beside the whole error, by the name of the sweep
    "prompt-length": Curve("", "", "first theorem", "bound of Theorem 1 alone"),
    "depth": DEPTH_PART,
    "depth-doubling": DEPTH_PART,
    "temperature": Curve(
        "architecture part", "its architecture part", "architecture bound", "bound on that part"
    ),
    "mesh": Curve("estimation", "without the Galerkin error", "estimation bound", "its bound"),
}


def measured(
    label: str, x: ArrayLike, samples: ArrayLike, group: str | None = None, *, confidence: float = CONFIDENCE
) -> Series:
    """The mean of samples (len(x), count), with its band."""
    return Series(label, x, *mean_with_band(samples, confidence), group=group)


def rms(values: Array) -> Array:
    """Over the tasks, and NaN where one of them is infinite."""
    root = np.sqrt(np.mean(values**2, axis=-1))
    return np.where(np.isfinite(root), root, np.nan)


def rate_plot(sweep: Sweep, records: Records) -> Plot:
    x = np.median(records[sweep.x][0], axis=-1) if isinstance(sweep.x, str) else np.asarray(sweep.x, float)
    if sweep.stacked:
        return Plot(sweep.name, sweep.title, sweep.xlabel, "relative rms error", _stacked(sweep, x, records))
    curves = [
        (line, Curve("error", designs[0].kind.label, "bound", "proved bound"))
        for line, designs in enumerate(sweep.lines)
    ]
    if sweep.name in SECOND_CURVES:
        curves.append((0, SECOND_CURVES[sweep.name]))
    series = []
    for line, curve in curves:
        if curve.error:
            series.append(measured(curve.label, x, records[curve.error][line] ** 2))
        bounds = np.maximum(rms(records[curve.bound][line]), ROUND_OFF) ** 2
        series.append(Series(curve.bound_label, x, bounds, style="bound", group=curve.label or None))
    return Plot(sweep.name, sweep.title, sweep.xlabel, YLABEL, series, sweep.xscale, slopes=sweep.slopes)


def _stacked(sweep: Sweep, x: Array, records: Records) -> list[Series]:
    """The bound's terms, from the smallest kind to the largest so that each shows on a log axis."""
    covered = records["holds"][0].all(axis=-1)
    shares = {name: rms(records[name][0])[covered] for name in TERMS}
    series = [Series(name, x[covered], share, style="share") for name, share in shares.items() if share.any()]
    curves = [("measured", "error"), ("measured without Galerkin", "estimation")]
    for label, name in curves if sweep.meshes else curves[:1]:
        series.append(Series(label, x, *np.sqrt(mean_with_band(records[name][0] ** 2, CONFIDENCE))))
    return series
