"""What `iclpde forecast` tells its user, in words and in a picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from iclpde.drawing import canvas, save_figure
from iclpde.forecasting.forecast import Forecast, HeldOut


def _span(low: float, high: float) -> str:
    """Both ends, with enough digits to show their difference."""
    digits = 4 + int(np.log10(max(abs(low), abs(high)) / (high - low)).clip(0, 12)) if high > low else 6
    return f"{low:.{digits}g} to {high:.{digits}g}"


def remarks(result: Forecast, check: HeldOut | None, method: str) -> list[str]:
    law, table = result.law, result.flux_table()
    lines = [
        f"Identified law: {law.boundary} ends, wave speed {table[:, 2].min():.4g} to {table[:, 2].max():.4g} "
        f"for u from {_span(*law.observed)}, viscosity {result.viscosity:.4g}."
    ]
    if method != "flux":
        lines.append(
            "The frames come from the network. The law and the flux table come from flux identification."
        )
    if law.noise:
        lines.append(f"The frames carry noise of deviation about {law.noise:.2g}.")
    if check:
        lines.append(
            f"Mean absolute error on {check.frames} held-out frame{'s' * (check.frames > 1)}: {check.error:.3g}. "
            f"Holding the last frame gives {check.holding:.3g}."
        )
    else:
        lines.append("The record has too few frames to hold one out, so the error is unchecked.")
    if result.backward:
        lines.append(
            "A hindcast across a shock is one of many pasts that lead to the same frame, so it can differ from the "
            f"true one. Solved forward, this one misses the record's first frame by {result.round_trip_error():.3g}."
        )
    if law.drift:
        lines.append(
            "WARNING: no scalar conservation law explains these data, since the mean of u changes by "
            f"{law.drift:.3g} although the ends are periodic. The forecast has no source or sink. Do not trust it."
        )
    elif not law.explains_data:
        lines.append(
            f"WARNING: no scalar conservation law explains these data. The best misses a frame by {law.misfit:.3g}, "
            f"where no change misses it by {law.change:.3g}. Do not trust the forecast."
        )
    elif check and check.is_poor(law):
        lines.append(
            "WARNING: the held-out frames were predicted poorly. A sound forecast has less than a tenth of the error "
            "of holding the last frame, so treat this one as rough."
        )
    if result.rests_on_guessed_ends:
        lines.append(
            f"WARNING: no wave reaches an end in the record, so {law.boundary} ends are a guess, and the forecast "
            "depends on it. Set --boundary to open or periodic."
        )
    if law.unseen:
        lines.append(
            f"Values of u from {_span(*law.unseen)} occur only inside jumps, if at all. The data fix the speed of "
            "those jumps, but the flux table between these values is a guess."
        )
    if law.extrapolates(result.question):
        lines.append(
            f"WARNING: the starting frame spans u = {_span(result.question.min(), result.question.max())}, "
            "outside the observed range, where the flux is extrapolated."
        )
    return lines


def draw_forecast(result: Forecast, path: Path, inputs: Sequence[Path]) -> None:
    record, table = result.record, result.flux_table()
    start = record.t[0 if result.backward else -1]
    t, u = np.r_[record.t, result.t], np.vstack([record.u, result.u])
    order = np.argsort(t)[np.unique(np.linspace(0, len(t) - 1, 1000).round().astype(int))]
    with canvas(10.5, 3.1) as figure:
        field, profiles, flux = figure.subplots(1, 3)
        thin = slice(None, None, 1 + len(record.x) // 2000)
        mesh = field.pcolormesh(record.x[thin], t[order], u[order, thin], shading="nearest", rasterized=True)
        figure.colorbar(mesh, label="$u$")
        field.axhline(start, color="white", linestyle="--")
        side = "below" if result.backward else "above"
        field.set(xlabel="$x$", ylabel="$t$", title=f"The record, and {side} the line the prediction")

        profiles.plot(record.x, result.question, color="0.2", label=f"$t$ = {start:.4g}, given")
        for index in np.unique(np.linspace(-1, len(result.t) - 1, 4).round().astype(int)[1:].clip(0)):
            profiles.plot(record.x, result.u[index], label=f"$t$ = {result.t[index]:.4g}")
        profiles.set(xlabel="$x$", ylabel="$u$", title="Profiles")
        profiles.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2)

        speed = flux.twinx()
        for axes, column, label, style in (
            (flux, 1, "flux $f(u)$", "C0-"),
            (speed, 2, "wave speed $f'(u)$", "C1--"),
        ):
            axes.plot(table[:, 0], table[:, column], style)
            axes.set_ylabel(label, color=style[:2])
        speed.spines.right.set_visible(True)
        flux.set(xlabel="$u$", title="The identified law")
        save_figure(figure, path, inputs=inputs)
