"""Reference slopes, as the triangles of a convergence plot, each beside the curve that it describes."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from matplotlib.axes import Axes

SIDE = 0.2  # a triangle's longer side, as a share of the axes
CLEARANCE = 0.035  # the gap wanted between a triangle and anything else


def draw_slopes(axes: Axes, slopes: Sequence[float]) -> None:
    """Slopes are in the axes' own coordinates: on log-log axes, y ~ x^slope."""
    to_unit_square = axes.transScale + axes.transLimits
    run, rise = np.diff(axes.transScale.transform(axes.viewLim.get_points()), axis=0)[0]
    curves = [_resample(to_unit_square.transform(line.get_xydata())) for line in axes.get_lines()]
    curves = [curve for curve in curves if len(curve)]
    obstacles = np.concatenate([[(np.inf, np.inf)], *curves])  # never empty
    for slope in slopes:
        triangle, label = _place(slope * run / rise, curves, obstacles)
        outline = triangle[[0, 1, 2, 0]]
        axes.plot(*outline.T, color="0.35", linewidth=0.7, transform=axes.transAxes, zorder=1.5)
        fraction = Fraction(slope).limit_denominator(6)
        text = str(fraction) if abs(fraction - slope) < 1e-9 else f"{slope:.3g}"
        text = text.replace("-", "\N{MINUS SIGN}")
        axes.text(label[0], label[1], text, transform=axes.transAxes, size=8.5, ha="center", va="center")
        obstacles = np.concatenate([obstacles, _resample(outline), [label]])


def _resample(points: np.ndarray, count: int = 60) -> np.ndarray:
    """Points along a polyline, inside the unit square."""
    points = points[np.isfinite(points).all(axis=1)]
    if len(points) < 2:
        return points
    along = np.linspace(0, len(points) - 1, count)
    dense = np.column_stack([np.interp(along, np.arange(len(points)), column) for column in points.T])
    return dense[((dense >= 0) & (dense <= 1)).all(axis=1)]


def _place(tilt: float, curves: list[np.ndarray], obstacles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners and the label's position: in free space, near a stretch of curve with that tilt."""
    half = np.array([1, tilt]) * SIDE / 2 / max(1, abs(tilt))
    normal = np.array([-tilt, 1]) / np.hypot(tilt, 1)
    # An anchor is a point to sit beside, with the mismatch in direction there. The first nine are a last resort.
    anchors = [(1.0, np.array([x, y])) for x in (0.25, 0.5, 0.75) for y in (0.2, 0.5, 0.8)]
    for curve in curves:
        for start in range(0, len(curve) - 12, 6):
            dx, dy = curve[start + 12] - curve[start]
            mismatch = abs(np.sin(np.arctan2(dy, dx) - np.arctan(tilt)))
            anchors.append((mismatch + 0.03 * abs(curve[start + 6, 0] - 0.6), curve[start + 6]))

    def candidate(mismatch: float, anchor: np.ndarray, offset: float) -> tuple[float, np.ndarray, np.ndarray]:
        first, second = anchor + offset * normal - half, anchor + offset * normal + half
        on_the_right = (offset > 0) == (tilt < 0)  # the right angle points away from the curve
        upright, level = (second, first) if on_the_right else (first, second)
        corner = np.array([upright[0], level[1]])
        label = (corner + upright) / 2 + [0.045 if on_the_right else -0.045, 0]
        triangle = np.array([first, second, corner])
        probes = np.concatenate([triangle, (triangle + triangle[[1, 2, 0]]) / 2, [label]])
        gap = np.sqrt(np.min(np.sum((probes[:, None] - obstacles) ** 2, axis=-1)))
        crowding = max(0, 1 - gap / CLEARANCE) + 10 * np.any(np.abs(probes - 0.5) > 0.475)
        return mismatch + crowding + abs(offset), triangle, label

    anchors.sort(key=lambda anchor: anchor[0])
    tried = anchors[:16] + anchors[-9:]  # the best stretches of curve, and the last resorts
    options = [candidate(*anchor, offset) for anchor in tried for offset in (-0.05, 0.05, -0.11, 0.11)]
    return min(options, key=lambda option: option[0])[1:]
