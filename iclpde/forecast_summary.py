"""What `iclpde forecast` tells its user, in words and in a picture."""

from pathlib import Path
from typing import Any

import numpy as np

from conservation.cautions import UNCERTAIN, interval_text
from conservation.forecasting import Forecast
from iclpde.drawing import canvas, save_figure
from iclpde.files.records import Record


def remarks(result: Forecast, method: str) -> list[str]:
    law, check = result.law, result.held_out
    # Values that occur only inside jumps are common, and seldom do harm.
    doubts = [
        text if UNCERTAIN in text else f"WARNING: {text[0].lower()}{text[1:]}" for text in result.warnings
    ]
    lines = [] if law.explains_data else [doubts.pop(0)]
    lines += [one.reading for one in (result.record, *result.references) if isinstance(one, Record)]
    lines.append(f"Identified law: {', '.join(_law(result))}.")
    if method != "flux":
        lines.append("The frames come from the network, and the law and its table from flux identification.")
    if law.noise.any():
        levels = " and ".join(f"{level:.2g}" for level in np.ravel(law.noise))
        lines.append(
            f"The frames carry noise of deviation about {levels}. The forecast and its band leave it out."
        )
    width = (
        f" At the last time, the 95% band is {np.mean(result.high[-1] - result.low[-1]):.2g} wide on average."
    )
    if check:
        lines.append(
            f"Mean absolute error on {check.frames} held-out frame{'s' * (check.frames > 1)}: {check.error:.3g}. "
            f"Holding the last frame gives {check.holding:.3g}.{width}"
        )
    else:
        lines.append(f"The record has too few frames to hold one out, so the error is unchecked.{width}")
    if result.round_trip_error is not None:
        lines.append(
            "A hindcast across a shock is one of many pasts that lead to the same frame, so it can differ from the "
            f"true one. Solved forward, this one misses the record's first frame by {result.round_trip_error:.3g}."
        )
    return lines + doubts


def _columns(result: Forecast, stem: str, count: int) -> np.ndarray:
    """The flux table's columns for one quantity, as rows."""
    first = next(k for k, name in enumerate(result.flux_columns) if k >= count and name.startswith(stem))
    return result.flux_table.T[first : first + count]


def _law(result: Forecast) -> list[str]:
    law, (left, right) = result.law, result.law.ends
    parts = [f"{left} ends" if left == right else f"{left} left end, {right} right end"]
    speeds = " and ".join(
        f"{row.min():.4g} to {row.max():.4g}" for row in _columns(result, "wave_speed", law.components)
    )
    if law.components > 1:
        parts.append(f"wave speeds {speeds}")
    else:
        parts.append(f"wave speed {speeds} for u from {interval_text(*law.observed)}")
    if law.kink is not None:
        parts.append(f"a kink at u = {law.kink:.4g}")
    parts.append(f"viscosity {result.viscosity:.4g}")
    if law.has_source:
        sources = _columns(result, "source", law.components)
        parts.append("source " + " and ".join(f"{row[0]:.3g} to {row[-1]:.3g}" for row in sources))
    return parts


def draw_forecast(result: Forecast, path: Path) -> None:
    """A row for each component."""
    names = result.record.names or ("$u$",)
    with canvas(10.5, 3.1 * len(names)) as figure:
        for k, (field, profiles, law) in enumerate(figure.subplots(len(names), 3, squeeze=False)):
            _draw_frames(result, k, names[k], field, profiles)
            _draw_law(result, k, names[0], law)
        save_figure(figure, path)


def _draw_frames(result: Forecast, k: int, name: str, field: Any, profiles: Any) -> None:
    record, shape = result.record, result.record.states.shape[1:]
    start, u, low, high = (
        a.reshape(-1, *shape)[:, k] for a in (result.start, result.u, result.low, result.high)
    )
    backward = result.t[-1] < record.t[0]
    origin = record.t[0 if backward else -1]
    t, both = np.r_[record.t, result.t], np.vstack([record.states[:, k], u])
    order = np.argsort(t)[np.unique(np.linspace(0, len(t) - 1, 1000).round().astype(int))]
    thin = slice(None, None, 1 + len(record.x) // 2000)
    mesh = field.pcolormesh(record.x[thin], t[order], both[order, thin], shading="nearest", rasterized=True)
    field.figure.colorbar(mesh, label=name)
    field.axhline(origin, color="white", linestyle="--")
    side = "below" if backward else "above"
    field.set(xlabel="$x$", ylabel="$t$", title=f"The record, and {side} the line the prediction")

    profiles.plot(record.x, start[0], color="0.2", label=f"$t$ = {origin:.4g}, given")
    for index in np.unique(np.linspace(-1, len(result.t) - 1, 4).round().astype(int)[1:].clip(0)):
        (line,) = profiles.plot(record.x, u[index], label=f"$t$ = {result.t[index]:.4g}")
        profiles.fill_between(
            record.x, low[index], high[index], color=line.get_color(), alpha=0.2, linewidth=0
        )
    profiles.set(xlabel="$x$", ylabel=name, title="Profiles, with 95% bands")
    profiles.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2)


def _draw_law(result: Forecast, k: int, name: str, axes: Any) -> None:
    count, u = result.law.components, result.flux_table[:, 0]
    flux, speed, stderr = (
        _columns(result, stem, count)[k] for stem in ("flux", "wave_speed", "wave_speed_stderr")
    )
    if count > 1:
        axes.errorbar(u, speed, 1.96 * stderr, fmt="C1.")
        axes.set(xlabel=name, ylabel=f"speed of wave {k + 1}", title="The identified law, at observed states")
        return
    axes.plot(u, flux, "C0-")
    axes.set(xlabel=name, title="The identified law")
    axes.set_ylabel("flux $f(u)$", color="C0")
    twin = axes.twinx()
    twin.plot(u, speed, "C1--")
    twin.fill_between(u, speed - 1.96 * stderr, speed + 1.96 * stderr, color="C1", alpha=0.2, linewidth=0)
    twin.set_ylabel("wave speed $f'(u)$", color="C1")
    twin.spines.right.set_visible(True)
