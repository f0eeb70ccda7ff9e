"""What the claims about ICON share. The science is imported late, so that listing claims is quick."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from iclpde.claims._evidence import mean_figure
from iclpde.evidence import Figure, Series, Table
from iclpde.study.plots import measured

if TYPE_CHECKING:
    from conservation.prediction import Predictor

PAPER = "Yang and Osher (2024)"
CONFIDENCE = 0.95
DIRECTIONS = {"forward": False, "reverse": True}
# Shown beside icon-cubic in every plot, so that a reader sees which method to choose.
ALTERNATIVES = {"icon": "icon (saw a wider family)", "flux": "flux identification"}
DIFFERENCES = (
    "The network is `icon-cubic`: a sixth of the paper's size, of another design, and trained on cubics only, "
    "mostly under the change of variables. Intervals are 95%."
)


def method(name: Any, **options: Any) -> "Predictor":
    """Any method of `predict`, or "hold"."""
    from iclpde.evaluation import scored

    return hold if name == "hold" else scored(name, boundary="periodic", **options)


def hold(
    conditions: np.ndarray, qois: np.ndarray, question: np.ndarray, *, steps: int, reverse: bool
) -> np.ndarray:
    """The method that predicts no change."""
    return np.repeat(question[..., None, :], steps, axis=-2)


def curve(label: str, x: ArrayLike, samples: ArrayLike) -> Series:
    """The means of (len(x), samples), with their band if there are enough to give one."""
    series, count = measured(label, x, samples, confidence=CONFIDENCE), np.shape(samples)[-1]
    return series if count > 2 else Series(f"{label}, {count} instances", x, series.y)


def level(label: str, x: Sequence[float], samples: ArrayLike) -> Series:
    """One mean, drawn across the plot."""
    return Series(label, [min(x), max(x)], np.full(2, np.mean(np.asarray(samples))), style="predicted")


def mean(name: str, samples: ArrayLike, **limits: float) -> Figure:
    return mean_figure(name, samples, confidence=CONFIDENCE, **limits)


def log_ratio(name: str, errors: np.ndarray, others: np.ndarray, **limits: float) -> Figure:
    """The mean log ratio of paired errors: negative if the first are typically the smaller."""
    return mean(f"log ratio, {name}", np.log(errors / others), **limits)


def counts(*rows: tuple[str, float | str, float | str]) -> Table:
    return Table("Sample counts", ["", "here", "in the paper"], rows)
