"""A picture of each recovered field, above its coefficients and their 95% intervals."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import MaxNLocator

from elliptic import Inversion
from elliptic.arrays import Array
from elliptic.fields import from_inside, weighted_terms
from elliptic.geometry import cross_section
from iclpde.drawing import canvas, literal, save_figure
from iclpde.files.problem import ProblemFile

TITLES = {"a": "$a$", "V": "$V$", "source": "hidden source"}
MOST_LABELS = 10


def save_picture(path: Path, problem: ProblemFile, fit: Inversion, fields: dict[str, Array]) -> None:
    """`fields` has the values at each cell's nodes. A solid is shown in the plane that halves its thinnest side."""
    parts = [part for part in TITLES if len(problem.terms[part]) > 1]
    with canvas(0.6 + 3.4 * len(parts), 5.2) as figure:
        panels = figure.subplots(2, len(parts), squeeze=False, height_ratios=[3, 2])
        for part, (above, below) in zip(parts, panels.T, strict=True):
            _draw_field(above, problem, fit.z, part, fields[part])
            chosen = problem.family.parts[part]
            _intervals(below, fit.z[chosen], fit.stderr[chosen], problem.labels[chosen])
        save_figure(figure, path)


def _draw_field(axes: Axes, problem: ProblemFile, z: Array, part: str, values: Array) -> None:
    space, names = problem.domain.space, problem.domain.axis_names
    corners = space.all_nodes[space.mesh.t.T]
    values = values[:, : corners.shape[1]]
    axes.set_title(TITLES[part])
    if space.dimension == 1:
        order = np.argsort(corners[..., 0] + 1e-6 * (corners.mean(1) - corners[..., 0]), axis=None)
        axes.plot(corners.ravel()[order], values.ravel()[order])
        axes.set_xlabel(f"${names}$")
    elif space.dimension == 2:
        paint(axes, corners, values, names)
    else:
        normal, level, cells, polygons = cross_section(space)
        values = from_inside(weighted_terms(problem.family, z, part), cells, polygons)
        paint(axes, np.delete(polygons, normal, 2), values, names.replace(names[normal], ""))
        axes.set_title(f"{TITLES[part]} at ${names[normal]} = {level:.3g}$")


def paint(axes: Axes, polygons: Array, values: Array, names: str) -> None:
    """Each polygon keeps its own corner values, so jumps between cells stay sharp."""
    count, sides = values.shape
    fan = np.array([[0, k, k + 1] for k in range(1, sides - 1)])
    triangles = (sides * np.arange(count)[:, None, None] + fan).reshape(-1, 3)
    x, y = polygons.reshape(-1, 2).T
    low, high = np.percentile(values[np.isfinite(values)], [0.1, 99.9])
    if high - low < 1e-8 * abs(high):  # a constant, whose round-off is not worth a colour scale
        low, high = low - 0.05 * abs(low), high + 0.05 * abs(high)
    scale = LogNorm if 0 < 30 * low < high < 1e7 * low else Normalize  # below that, low is a nudged 0
    image = axes.tripcolor(
        x, y, values.ravel(), triangles=triangles, shading="gouraud", norm=scale(low, high)
    )
    axes.set(aspect="equal", xlabel=f"${names[0]}$", ylabel=f"${names[1]}$")
    axes.margins(0)
    image.set_in_layout(False)
    bar = axes.figure.colorbar(image, ax=axes, shrink=0.85)
    if scale is Normalize:
        bar.ax.ticklabel_format(useOffset=False)


def _intervals(axes: Axes, z: Array, stderr: Array, labels: list[str]) -> None:
    positions, known = np.arange(len(z)), np.isfinite(stderr)
    axes.errorbar(positions[known], z[known], 1.96 * stderr[known], fmt="o", markersize=3, capsize=2)
    if not known.all():
        axes.plot(positions[~known], z[~known], "x")
        axes.set_title("the model check failed" if np.isnan(stderr).all() else "crosses are undetermined")
    axes.set(xlabel="mode", ylabel="coefficient, 95% interval", xlim=(-0.7, len(z) - 0.3))
    if len(z) <= MOST_LABELS:
        short = [literal(label if len(label) <= 20 else label[:17] + "...") for label in labels]
        slanted = len(z) * max(map(len, short)) > 40
        axes.set_xticks(positions, short, rotation=30 * slanted, ha="right" if slanted else "center")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
