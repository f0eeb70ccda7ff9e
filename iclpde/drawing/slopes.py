"""Reference slopes, as the triangles of a convergence plot, each beside the curve that it describes."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from matplotlib.axes import Axes

# Points are complex numbers x + iy, and the axes span the unit square.
SIDE = 0.2  # a triangle's longer side
CLEARANCE = 0.035  # the gap wanted between a triangle and anything else
CENTRES = np.add.outer(np.linspace(0.1, 0.9, 9), 1j * np.linspace(0.1, 0.9, 33)).reshape(-1, 1)


def draw_slopes(axes: Axes, slopes: Sequence[float]) -> None:
    """Slopes are in the axes' own coordinates: on log-log axes, y ~ x^slope."""
    run, rise = np.diff(axes.transScale.transform(axes.viewLim.get_points()), axis=0)[0]
    to_unit = axes.transScale + axes.transLimits
    curves = [_along([complex(*xy) for xy in to_unit.transform(line.get_xydata())]) for line in axes.lines]
    for slope in slopes:
        *corners, label = _place(slope * run / rise, curves)
        outline = np.array([*corners, corners[0]])
        axes.plot(outline.real, outline.imag, color="0.35", lw=0.7, transform=axes.transAxes, zorder=1.5)
        fraction = Fraction(slope).limit_denominator(6)
        text = str(fraction) if abs(fraction - slope) < 1e-9 else f"{slope:.3g}"
        text = text.replace("-", "\N{MINUS SIGN}")
        axes.text(label.real, label.imag, text, transform=axes.transAxes, size=8.5, ha="center", va="center")
        curves.append(_along([*outline, label]))


def _along(corners: list[complex]) -> np.ndarray:
    """Forty points along a polyline. One that has no corners is put out of sight."""
    corners = [corner for corner in corners if np.isfinite(corner)] or [-1]
    return np.interp(np.linspace(0, len(corners) - 1, 40), range(len(corners)), corners)


def _place(tilt: float, curves: list[np.ndarray]) -> np.ndarray:
    """Three corners and the label: in free space, with the long side near a stretch of curve of that tilt."""
    end = (1 + 1j * tilt) * SIDE / 2 / max(1, abs(tilt))
    shape = np.array([-end, end, end.conjugate(), end.real + 0.045])
    candidates = np.concatenate([CENTRES + shape, CENTRES - shape])
    probes = np.hstack([candidates, (candidates + np.roll(candidates, 1, axis=1)) / 2])
    points = np.array(curves or [_along([])])
    distances = np.abs(probes[:, :, None] - points.ravel())
    mismatch = np.abs(np.sin(np.angle(np.gradient(points, axis=1) / end))).ravel()
    remoteness = np.min(distances[:, 5] + mismatch, axis=1)  # probe 5 is the middle of the long side
    crowding = np.maximum(0, 1 - distances.min(axis=(1, 2)) / CLEARANCE)
    outside = np.any(np.maximum(abs(probes.real - 0.5), abs(probes.imag - 0.5)) > 0.475, axis=1)
    return candidates[np.argmin(remoteness + crowding + 10 * outside)]
