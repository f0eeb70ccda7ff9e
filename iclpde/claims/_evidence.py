"""Figures and plots from samples, by default at the confidence that the solver and rate claims use."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from icl_theory import fit_rate, mean_and_half_width
from iclpde.evidence import Figure, Plot, Series
from iclpde.study.plots import CONFIDENCE, measured

linear_plot = partial(Plot, xscale="linear", yscale="linear")


def mean_figure(name: str, samples: ArrayLike, *, confidence: float = CONFIDENCE, **limits: float) -> Figure:
    mean, half_width = mean_and_half_width(samples, confidence)
    return Figure(name, float(mean), float(half_width), **limits)


def ratio_samples(above: NDArray, below: NDArray) -> NDArray:
    """Samples whose mean is mean(above) / mean(below), and whose spread is that ratio's to first order."""
    scale = np.mean(below, axis=-1, keepdims=True)
    ratio = np.mean(above, axis=-1, keepdims=True) / scale
    return ratio + (above - ratio * below) / scale


def ratio_figure(name: str, above: NDArray, below: NDArray, **limits: float) -> Figure:
    return mean_figure(name, ratio_samples(above, below), **limits)


def near(predicted: float, tolerance: float) -> dict[str, float]:
    """The limits of a figure that must be within `tolerance` of `predicted`."""
    return {"predicted": predicted, "at_least": predicted - tolerance, "at_most": predicted + tolerance}


def slope_figure(
    name: str, x: ArrayLike, errors: ArrayLike, *, confidence: float = CONFIDENCE, **limits: float
) -> Figure:
    """The power law through all the points. None is left out, so a floor counts against the claim."""
    rate = fit_rate(x, errors, floor=0.0, confidence=confidence)
    return Figure(name, rate.slope, rate.half_width, **limits)


def worst(name: str, values: ArrayLike, at_most: float) -> Figure:
    return Figure(name, float(np.asarray(values).max()), at_most=at_most)


def with_bound(
    label: str, x: ArrayLike, samples: ArrayLike, bound: ArrayLike, name: str = "bound"
) -> list[Series]:
    """The mean of the samples with its band, and a bound in the same colour."""
    return [measured(label, x, samples), Series(name, x, bound, style="bound", group=label)]


def depth_plot(name: str, title: str, ylabel: str, series: list[Series]) -> Plot:
    """Errors against depth, on axes where a geometric decay is a straight line."""
    return Plot(name, title, "layers $L$", ylabel, series, xscale="linear")
