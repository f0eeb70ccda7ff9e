"""A `Plot` drawn on a pair of axes."""

import math
import re
from typing import Any

import numpy as np
from matplotlib import rcParams, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D

from iclpde.drawing.slopes import draw_slopes
from iclpde.evidence import Plot, Series
from iclpde_errors import InputError

# Okabe and Ito's palette without its yellow, then three of Tol's. Markers differ too, for print in grey.
COLOURS = [
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#882255", "#999933", "#332288"),
]
OVER_AREAS = ["#000000", "#882255", "#332288"]  # for lines that must stand out from stacked shares
MARKERS = "osD^vP<X>h*"
GUIDES = {"predicted": (0, (4, 2)), "bound": (0, (1, 1.4))}
MAX_MARKERS = 30
AXES_WIDTH = 3.1  # inches, unless a width is asked for


def columns(series: Series) -> list[np.ndarray]:
    """[x, y] or [x, y, low, high], as float vectors of one length."""
    band = [series.y if edge is None else edge for edge in (series.low, series.high)]
    given = [series.x, series.y, *([] if series.low is None and series.high is None else band)]
    arrays = [np.atleast_1d(np.asarray(values, float)) for values in given]
    if arrays[0].ndim != 1 or any(array.shape not in (arrays[0].shape, (1,)) for array in arrays):
        shapes = [array.shape for array in arrays]
        raise InputError(f"The series {series.label!r} needs vectors of one length, but has shapes {shapes}.")
    return list(np.broadcast_arrays(*arrays))


def draw(plot: Plot, axes: Axes) -> None:
    """Curves, bands, stacked shares and reference slopes, with the legend beneath, where it hides nothing."""
    axes.set(xscale=plot.xscale, yscale=plot.yscale, xmargin=0.04, ymargin=0.07, axisbelow=True)
    axes.set(xlabel=wrap(plot.xlabel, 60), ylabel=wrap(plot.ylabel, 42))
    axes.set_title(wrap(plot.title, 55), y=1.0)
    axes.grid(color="0.9", linewidth=0.5)

    groups = list(dict.fromkeys(series.group or series.label for series in plot.series))
    shares = sum(series.style == "share" for series in plot.series)
    colours = rcParams["axes.prop_cycle"].by_key().get("color", COLOURS)
    handles: dict[str, Any] = {}
    stack, measurements, others = np.zeros(1), list[np.ndarray](), list[np.ndarray]()
    for series in plot.series:
        x, y, *band = columns(series)
        number = groups.index(series.group or series.label)
        colour = colours[number % len(colours)]
        if series.style == "share":
            handle: Any = axes.fill_between(x, stack, stack + y, color=colour, alpha=0.6, lw=0)
            y = stack = stack + y
        else:
            colour = OVER_AREAS[(number - shares) % len(OVER_AREAS)] if shares else colour
            handle = _draw_line(axes, series, colour, number)
            if series.style in GUIDES and series.label in handles:  # a grey entry stands for all colours
                handles[series.label] = Line2D([], [], color="0.3", linestyle=GUIDES[series.style])
        handles.setdefault(series.label, handle)
        (measurements if series.style in ("measured", "curve") else others).append(y)
        others += band

    axes.autoscale_view()
    if plot.yscale == "log":
        _cut_off(axes, np.concatenate([stack, *measurements]), others)
    elif shares:
        axes.set_ylim(bottom=0)
    draw_slopes(axes, plot.slopes)
    _set_ticks(axes.xaxis, np.unique(np.concatenate([[], *(columns(series)[0] for series in plot.series)])))
    _set_ticks(axes.yaxis, np.empty(0))
    _draw_legend(axes, {label: handle for label, handle in handles.items() if label})


def wrap(label: str, width: int) -> str:
    """Break a long label between words, never inside $maths$."""
    lines = [""]
    for word in re.findall(r"(?:\\\$|\$[^$]*\$|\S)+", label):
        if lines[-1] and _width(f"{lines[-1]} {word}") > width:
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".strip()
    return "\n".join(lines)


def _width(label: str) -> int:
    """About how many characters the label takes once typeset."""
    return len(re.sub(r"[${}^_]", "", re.sub(r"\\[A-Za-z]+", "m", label)))


def _cut_off(axes: Axes, measured: np.ndarray, others: list[np.ndarray]) -> None:
    """A log axis shows every measurement, but only the near end of a guide, band or share that runs far away."""
    shown, *rest = (np.log10(values[(values > 0) & (values < np.inf)]) for values in [measured, *others])
    if shown.size:
        reach = max(2.5, np.ptp(shown) / 3)  # decades
        low = min([shown.min(), *(values.max() for values in rest if values.size)]) - reach
        high = max([shown.max(), *(values.min() for values in rest if values.size)]) + reach
        axes.set_ylim(10 ** np.clip(np.log10(axes.get_ylim()), low, high))


def _set_ticks(axis: Axis, points: np.ndarray) -> None:
    """A short sweep over whole numbers, such as powers of two, is labelled at its own `points`."""
    low, high = axis.get_view_interval()
    whole = points.size > 0 and bool(np.all(points == np.round(points)))
    evenly = ticker.MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole)
    if axis.get_scale() == "linear":
        axis.set_major_locator(evenly)
        return
    decades = np.log10(high) - np.log10(low)
    sweep = whole and points.size > 1 and points[0] > 0 and high < 1e5
    if sweep and np.diff(np.log10(points)).min() > decades / 10:
        axis.set_major_locator(ticker.FixedLocator(points.tolist()))
    elif decades > 2.2:
        axis.set_major_locator(ticker.LogLocator(numticks=8))
        axis.set_minor_locator(ticker.LogLocator(subs="auto") if decades < 4.5 else ticker.NullLocator())
        return
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)) if decades > 0.9 else evenly)
    axis.set_minor_locator(ticker.NullLocator())
    scientific = ticker.LogFormatterSciNotation(minor_thresholds=(np.inf, np.inf))  # labels every tick
    axis.set_major_formatter("{x:g}" if low > 5e-4 and high < 1e5 else scientific)


def _draw_line(axes: Axes, series: Series, colour: str, number: int) -> Line2D:
    x, y, *band = columns(series)
    if band and len(x) == 1:
        axes.vlines(x, band[0], band[1], color=colour)
    elif band:
        axes.fill_between(x, band[0], band[1], color=colour, alpha=0.18, linewidth=0)
    style: dict[str, Any] = {"color": colour, "linestyle": GUIDES.get(series.style, "-")}
    if series.style == "measured":
        # The line is pale and every other series has open markers, so that curves which coincide all show.
        style |= {"color": (colour, 0.5), "linewidth": 1.0, "markevery": len(x) // MAX_MARKERS + 1}
        style |= {"marker": MARKERS[number % len(MARKERS)], "markeredgecolor": colour, "markeredgewidth": 0.9}
        style |= {"markerfacecolor": "none", "markersize": 5} if number % 2 else {"markerfacecolor": colour}
        style["zorder"] = 3
        if np.any(np.diff(x) < 0) and np.any(np.diff(x) > 0):
            style |= {"linestyle": "none", "markevery": 1, "markersize": 2.5}  # a cloud, not a curve
    elif len(x) == 1:
        style |= {"marker": "_", "markersize": 10}
    if axes.get_yscale() == "log":
        below = y <= 0
        if below.any() and series.style == "measured":  # an exact zero has no logarithm: mark it at the foot
            foot: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False, "zorder": 4}
            axes.plot(x[below], np.zeros(below.sum()), "v", color=colour, markerfacecolor="white", **foot)
        y = np.where(below, np.nan, y)
    return axes.plot(x, y, **style)[0]


def _draw_legend(axes: Axes, handles: dict[str, Any]) -> None:
    if not handles:
        return
    widest = max(map(_width, handles))
    room = min(1, axes.bbox.width / axes.figure.dpi / AXES_WIDTH)
    rows = math.ceil(len(handles) / np.clip(round(70 * room) // (widest + 8), 1, 4))
    drop = 22 + 12 * (axes.get_xlabel().count("\n") + 1)  # points: tick labels and the axis label
    style: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": drop / 9}
    style |= {"handlelength": 1.9, "handletextpad": 0.5, "columnspacing": 1.1, "labelspacing": 0.25}
    labels = [wrap(label, round(58 * room)) for label in handles]
    axes.legend(handles.values(), labels, ncols=math.ceil(len(handles) / rows), borderpad=0, **style)
