"""A sweep's records as a plot. The proved bound is drawn where its hypotheses hold on every task."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from elliptic.arrays import Array
from icl_theory import mean_with_band
from icl_theory.bounds import TERMS
from iclpde.evidence import Plot, Series
from iclpde.study.sweeps import Records, Sweep
from iclpde.study.trial import NETWORKS

CONFIDENCE = 0.99
ROUND_OFF = 1e-13  # the theorem is about exact arithmetic, so no bound is drawn below this relative error
YLABEL = "relative mean squared error"


def measured(
    label: str, x: ArrayLike, samples: ArrayLike, group: str | None = None, *, confidence: float = CONFIDENCE
) -> Series:
    """The mean of samples (len(x), count), with its band."""
    return Series(label, x, *mean_with_band(samples, confidence), group=group)


def rms(values: Array) -> Array:
    """Over the tasks, and NaN where one of them is infinite."""
    root = np.sqrt(np.mean(values**2, axis=-1))
    return np.where(np.isfinite(root), root, np.nan)


def positions(sweep: Sweep, records: Records) -> Array:
    return np.median(records[sweep.x][0], axis=-1) if isinstance(sweep.x, str) else np.asarray(sweep.x, float)


def rate_plot(sweep: Sweep, records: Records) -> Plot:
    x, series = positions(sweep, records), []

    def add(label: str, error: str, bound: str, bound_label: str, line: int = 0) -> None:
        bounds = np.maximum(rms(records[bound][line]), ROUND_OFF) ** 2
        series.append(measured(label, x, records[error][line] ** 2))
        series.append(Series(bound_label, x, bounds, style="bound", group=label))

    for line, designs in enumerate(sweep.lines):
        add(NETWORKS[designs[0].network], "error", "bound", "proved bound", line)
    if sweep.part:
        add(f"its {sweep.part} part", f"{sweep.part} error", f"{sweep.part} bound", "bound on that part")
    elif sweep.meshes:
        add("without the Galerkin error", "estimation", "estimation bound", "its bound")
    elif sweep.name == "prompt-length":
        first = rms(records["first theorem"][0]) ** 2
        series.append(Series("bound of Theorem 1 alone", x, first, style="bound"))
    xscale: Literal["linear", "log"] = "linear" if sweep.part == "depth" else "log"
    return Plot(sweep.name, sweep.title, sweep.xlabel, YLABEL, series, xscale, slopes=sweep.slopes)


def budget_plot(sweep: Sweep, records: Records) -> Plot:
    """The bound's terms, stacked from the smallest kind to the largest so that each shows on a log axis."""
    x, covered = positions(sweep, records), records["holds"][0].all(axis=-1)
    shares = {name: rms(records[name][0])[covered] for name in TERMS}
    series = [Series(name, x[covered], share, style="share") for name, share in shares.items() if share.any()]
    curves = [("measured", "error"), ("measured without Galerkin", "estimation")]
    for label, name in curves if sweep.meshes else curves[:1]:
        series.append(Series(label, x, *np.sqrt(mean_with_band(records[name][0] ** 2, CONFIDENCE))))
    return Plot(sweep.name, sweep.title, sweep.xlabel, "relative rms error", series)
