"""A `Plot` drawn on a pair of axes."""

import math
import re
from typing import Any

import numpy as np
from matplotlib import ticker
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
OVER_AREAS = ["#000000", "#882255", "#332288"]
MARKERS = "osD^vP<X>h*"
GUIDES = {"predicted": (0, (4, 2)), "bound": (0, (1, 1.4))}
MAX_MARKERS = 30


def columns(series: Series) -> list[np.ndarray]:
    """[x, y] or [x, y, low, high], as float vectors of one length."""
    band = [series.y if edge is None else edge for edge in (series.low, series.high)]
    given = [series.x, series.y, *([] if series.low is None and series.high is None else band)]
    arrays = [np.atleast_1d(np.asarray(values, float)) for values in given]
    if arrays[0].ndim != 1 or any(array.shape not in (arrays[0].shape, (1,)) for array in arrays):
        raise InputError(
            f"The series {series.label!r} has shapes {[array.shape for array in arrays]}, "
            "but x, y and the band must be vectors of one length."
        )
    return list(np.broadcast_arrays(*arrays))


def draw(plot: Plot, axes: Axes) -> None:
    """Curves, bands, stacked shares and reference slopes, with the legend beneath, where it hides nothing."""
    axes.set_xscale(plot.xscale)
    axes.set_yscale(plot.yscale)
    data = [columns(series) for series in plot.series]
    tops = _stack(plot, data)
    every_x = np.unique(np.concatenate([[], *(x for x, *_ in data)]))
    bottom, top = _y_range(plot, data, tops)
    axes.set(xlim=_padded(_visible(every_x, plot.xscale), plot.xscale, 0.04), xlabel=wrap(plot.xlabel, 60))
    axes.set(ylim=(bottom, top), ylabel=wrap(plot.ylabel, 42))
    axes.set_title(wrap(plot.title, 55), y=1.0)

    groups = list(dict.fromkeys(series.group or series.label for series in plot.series))
    shares = sum(series.style == "share" for series in plot.series)
    handles: dict[str, Any] = {}
    for series, (x, y, *band), upper in zip(plot.series, data, tops, strict=True):
        number = groups.index(series.group or series.label)
        colour = COLOURS[number % len(COLOURS)]
        if shares and series.style != "share":  # lines must stand out from the areas
            colour = OVER_AREAS[(number - shares) % len(OVER_AREAS)]
        if series.style == "share":
            lower, upper = np.maximum([upper - y, upper], bottom)
            handle: Any = axes.fill_between(x, lower, upper, color=colour, alpha=0.6, lw=0)
        else:
            if band:
                _draw_band(axes, x, np.maximum(band[0], bottom), np.clip(band[1], bottom, top), colour)
            handle = _draw_line(axes, series, x, y, colour, number)
            if series.style in GUIDES and series.label in handles:  # a grey entry stands for all colours
                handles[series.label] = Line2D([], [], color="0.3", linestyle=GUIDES[series.style])
        handles.setdefault(series.label, handle)

    if plot.slopes:
        draw_slopes(axes, plot.slopes)
    _set_ticks(axes.xaxis, every_x)
    _set_ticks(axes.yaxis, np.empty(0))
    axes.grid(color="0.9", linewidth=0.5)
    axes.set_axisbelow(True)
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


def _stack(plot: Plot, data: list[list[np.ndarray]]) -> list[np.ndarray]:
    """The height at which each series is drawn: a share sits on the shares before it."""
    tops, total = [], np.zeros(1)
    for series, (_, y, *_) in zip(plot.series, data, strict=True):
        if series.style == "share":
            total = total + y
        tops.append(total if series.style == "share" else y)
    return tops


def _visible(values: np.ndarray, scale: str) -> np.ndarray:
    """The values that the axis can show, in its own coordinate."""
    values = values[np.isfinite(values)]
    return np.log10(values[values > 0]) if scale == "log" else values


def _padded(values: np.ndarray, scale: str, margin: float) -> tuple[float, float]:
    low, high = (values.min(), values.max()) if values.size else (0.0, 1.0)
    flat = high - low <= 1e-12 * max(abs(low), abs(high))
    pad = (0.5 if scale == "log" else abs(low) / 10 or 0.5) if flat else margin * (high - low)
    ends = np.array([low - pad, high + pad])
    return tuple(10 ** np.clip(ends, -307, 307) if scale == "log" else ends)


def _y_range(plot: Plot, data: list[list[np.ndarray]], tops: list[np.ndarray]) -> tuple[float, float]:
    """Every measurement shows. On a log axis, a guide, band or share that runs far away is cut off."""
    core, rest = [np.empty(0)], [np.empty(0)]
    shares = [top for series, top in zip(plot.series, tops, strict=True) if series.style == "share"]
    for series, (_, _, *band), top in zip(plot.series, data, tops, strict=True):
        measured = series.style in ("measured", "curve") or (bool(shares) and top is shares[-1])
        (core if measured else rest).append(_visible(top, plot.yscale))
        rest += [_visible(edge, plot.yscale) for edge in band]
    shown = np.concatenate(core)
    for values in filter(np.size, rest):
        if plot.yscale == "log" and np.concatenate(core).size:
            low, high = np.concatenate(core).min(), np.concatenate(core).max()
            reach = max(2.0, (high - low) / 4)
            values = np.clip(values, min(low, values.max()) - reach, max(high, values.min()) + reach)
        shown = np.concatenate([shown, values])
    if shares and plot.yscale == "linear":
        return 0.0, _padded(np.append(shown, 0), "linear", 0.03)[1]
    return _padded(shown, plot.yscale, 0.07)


def _set_ticks(axis: Axis, points: np.ndarray) -> None:
    """A short sweep over whole numbers, such as powers of two, is labelled at its own `points`."""
    low, high = axis.get_view_interval()
    whole = points.size > 0 and bool(np.all(points == np.round(points)))
    evenly = ticker.MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole)
    if axis.get_scale() == "linear":
        axis.set_major_locator(evenly)
        return
    first, last = np.log10([low, high])
    decades = last - first
    sweep = whole and points.size > 1 and points[0] > 0 and high < 1e5
    if sweep and np.diff(np.log10(points)).min() > decades / 10:
        axis.set_major_locator(ticker.FixedLocator(points.tolist()))
    elif decades > 2.2:
        powers = ticker.MaxNLocator(7, steps=[1, 2, 3, 4, 5, 10], integer=True).tick_values(first, last)
        axis.set_major_locator(ticker.FixedLocator([10.0**power for power in powers if power <= last]))
        axis.set_minor_locator(ticker.LogLocator(subs="auto") if decades < 4.5 else ticker.NullLocator())
        return
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)) if decades > 0.9 else evenly)
    axis.set_minor_locator(ticker.NullLocator())
    scientific = ticker.LogFormatterSciNotation(minor_thresholds=(np.inf, np.inf))  # labels every tick
    axis.set_major_formatter("{x:g}" if low > 5e-4 and high < 1e5 else scientific)


def _draw_band(axes: Axes, x: np.ndarray, low: np.ndarray, high: np.ndarray, colour: str) -> None:
    if len(x) == 1:
        axes.vlines(x, low, high, color=colour)
    else:
        axes.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)


def _draw_line(axes: Axes, series: Series, x: np.ndarray, y: np.ndarray, colour: str, number: int) -> Any:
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
            foot = np.full(below.sum(), axes.get_ylim()[0])
            axes.plot(x[below], foot, "v", color=colour, markerfacecolor="white", clip_on=False, zorder=4)
        y = np.where(below, np.nan, y)
    return axes.plot(x, y, **style)[0]


def _draw_legend(axes: Axes, handles: dict[str, Any]) -> None:
    if not handles:
        return
    widest = max(map(_width, handles))
    rows = math.ceil(len(handles) / np.clip(70 // (widest + 8), 1, 4))
    drop = 22 + 12 * (axes.get_xlabel().count("\n") + 1)  # points: tick labels and the axis label
    axes.legend(
        handles.values(),
        [wrap(label, 58) for label in handles],
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=drop / 9,
        ncols=math.ceil(len(handles) / rows),
        handlelength=1.9,
        handletextpad=0.5,
        columnspacing=1.1,
        labelspacing=0.25,
        borderpad=0,
    )
