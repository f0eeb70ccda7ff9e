"""What the claims on conservation laws share. They import `conservation` late, so listing them loads no JAX."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from iclpde.claims._evidence import mean_figure
from iclpde.evidence import Figure, Plot, Series, Table
from iclpde.study.plots import measured

PAPER = "Yang and Osher (2024)"
CONFIDENCE = 0.95
# The other two are shown beside icon-cubic in every plot, so that a reader sees which method to choose.
METHODS = {"icon-cubic": "icon-cubic", "icon": "icon (saw a wider family)", "flux": "flux identification"}
DIFFERENCES = (
    "The network is `icon-cubic`: a sixth of the paper's size, of another design, and trained on cubics only, "
    "mostly under the change of variables. Intervals are 95%."
)

mean = partial(mean_figure, confidence=CONFIDENCE)
semilog_plot = partial(Plot, xscale="linear")


def curve(label: str, x: ArrayLike, samples: ArrayLike) -> Series:
    """The means of (len(x), samples), with their band if there are enough to give one."""
    series, count = measured(label, x, samples, confidence=CONFIDENCE), np.shape(samples)[-1]
    return series if count > 2 else Series(f"{label}, {count} instances", x, series.y)


def level(method: str, x: Sequence[float], errors: np.ndarray) -> Series:
    """A method's mean error from five examples, drawn across the plot."""
    return Series(f"{METHODS[method]}, 5 examples", [min(x), max(x)], [errors.mean()] * 2, style="predicted")


def beats(name: str, errors: np.ndarray, others: np.ndarray, factor: float = 1) -> Figure:
    """The check that `errors` are typically `factor` times below their paired `others`, by the mean log ratio."""
    return mean(f"log ratio, {name}", np.log(errors / others), at_most=np.log(1 / factor))


def counts(*rows: tuple[str, float | str, float | str]) -> Table:
    return Table("Sample counts", ["", "here", "in the paper"], rows)
