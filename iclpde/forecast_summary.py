"""What `iclpde forecast` tells its user, in words and in a picture."""

from pathlib import Path

import numpy as np

from conservation.cautions import INSIDE_JUMPS, interval_text
from conservation.forecasting import Forecast
from iclpde.drawing import canvas, save_figure
from iclpde.files.records import Record


def remarks(result: Forecast, method: str) -> list[str]:
    law, speeds, check = result.law, result.flux_table[:, 2], result.held_out
    lines = [one.reading for one in (result.record, *result.references) if isinstance(one, Record)]
    lines.append(
        f"Identified law: {law.boundary} ends, wave speed {speeds.min():.4g} to {speeds.max():.4g} "
        f"for u from {interval_text(*law.observed)}, viscosity {result.viscosity:.4g}."
    )
    if method != "flux":
        lines.append("The frames come from the network, and the law and its table from flux identification.")
    if law.noise:
        lines.append(f"The frames carry noise of deviation about {law.noise:.2g}.")
    if check:
        lines.append(
            f"Mean absolute error on {check.frames} held-out frame{'s' * (check.frames > 1)}: {check.error:.3g}. "
            f"Holding the last frame gives {check.holding:.3g}."
        )
    else:
        lines.append("The record has too few frames to hold one out, so the error is unchecked.")
    if result.round_trip_error is not None:
        lines.append(
            "A hindcast across a shock is one of many pasts that lead to the same frame, so it can differ from the "
            f"true one. Solved forward, this one misses the record's first frame by {result.round_trip_error:.3g}."
        )
    for text in result.warnings:  # values that occur only inside jumps are common, and seldom do harm
        lines.append(text if INSIDE_JUMPS in text else f"WARNING: {text[0].lower()}{text[1:]}")
    return lines


def draw_forecast(result: Forecast, path: Path) -> None:
    record, table = result.record, result.flux_table
    backward = result.t[-1] < record.t[0]
    start = record.t[0 if backward else -1]
    t, u = np.r_[record.t, result.t], np.vstack([record.u, result.u])
    order = np.argsort(t)[np.unique(np.linspace(0, len(t) - 1, 1000).round().astype(int))]
    with canvas(10.5, 3.1) as figure:
        field, profiles, flux = figure.subplots(1, 3)
        thin = slice(None, None, 1 + len(record.x) // 2000)
        mesh = field.pcolormesh(record.x[thin], t[order], u[order, thin], shading="nearest", rasterized=True)
        figure.colorbar(mesh, label="$u$")
        field.axhline(start, color="white", linestyle="--")
        side = "below" if backward else "above"
        field.set(xlabel="$x$", ylabel="$t$", title=f"The record, and {side} the line the prediction")

        profiles.plot(record.x, result.start, color="0.2", label=f"$t$ = {start:.4g}, given")
        for index in np.unique(np.linspace(-1, len(result.t) - 1, 4).round().astype(int)[1:].clip(0)):
            profiles.plot(record.x, result.u[index], label=f"$t$ = {result.t[index]:.4g}")
        profiles.set(xlabel="$x$", ylabel="$u$", title="Profiles")
        profiles.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2)

        speed = flux.twinx()
        flux.plot(table[:, 0], table[:, 1], "C0-")
        flux.set_ylabel("flux $f(u)$", color="C0")
        speed.plot(table[:, 0], table[:, 2], "C1--")
        speed.set_ylabel("wave speed $f'(u)$", color="C1")
        speed.spines.right.set_visible(True)
        flux.set(xlabel="$u$", title="The identified law")
        save_figure(figure, path)
