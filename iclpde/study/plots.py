"""A sweep's records as a plot, with the proved bound drawn in.

A bound is drawn only where the theorem's hypotheses hold on every task.
"""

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

    def add(label: str, errors: Array, bounds: Array, bound_label: str = "proved bound") -> None:
        series.append(measured(label, x, errors**2))
        series.append(
            Series(bound_label, x, np.maximum(rms(bounds), ROUND_OFF) ** 2, style="bound", group=label)
        )

    for line, label in enumerate(sweep.lines):
        add(label, records["error"][line], records["bound"][line])
    if sweep.part:
        errors, bounds = records[f"{sweep.part} error"][0], records[f"{sweep.part} bound"][0]
        add(f"its {sweep.part} part", errors, bounds, "bound on that part")
    elif sweep.meshes:
        add(
            "without the Galerkin error",
            records["estimation"][0],
            records["estimation bound"][0],
            "its bound",
        )
    elif sweep.name == "prompt-length":
        series.append(
            Series("bound of Theorem 1 alone", x, rms(records["first theorem"][0]) ** 2, style="bound")
        )
    return Plot(sweep.name, sweep.title, sweep.xlabel, YLABEL, series, sweep.xscale, slopes=sweep.slopes)


def budget_plot(sweep: Sweep, records: Records) -> Plot:
    """The bound's terms, stacked from the smallest kind to the largest so that each shows on a log axis."""
    x, covered = positions(sweep, records), records["holds"][0].all(axis=-1)
    shares = {name: rms(records[name][0])[covered] for name in TERMS}
    series = [Series(name, x[covered], share, style="share") for name, share in shares.items() if share.any()]
    curves = (
        {"measured": "error", "measured without Galerkin": "estimation"}
        if sweep.meshes
        else {"measured": "error"}
    )
    for label, name in curves.items():
        series.append(Series(label, x, *np.sqrt(mean_with_band(records[name][0] ** 2, CONFIDENCE))))
    return Plot(sweep.name, sweep.title, sweep.xlabel, "relative rms error", series)
