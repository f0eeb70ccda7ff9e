"""The house style, and a plot as PDF, PNG, SVG or CSV."""

import io
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure as Canvas
from matplotlib.rcsetup import cycler

from iclpde.drawing.axes import COLOURS, columns, draw, wrap
from iclpde.evidence import Plot
from iclpde.files.output import PathLike, csv_text, write_bytes
from iclpde.files.recognisers import GENERATOR, PLOT_COLUMNS
from iclpde_errors import InputError

Picture = dict[str, bytes]  # the content of a file, by its format
FILE_NAME = r"\w[\w.+-]*"
STYLE = ["default", Path(__file__).with_name("house.mplstyle"), {"axes.prop_cycle": cycler(color=COLOURS)}]
_METADATA: dict[str, dict[str, str | None]] = {
    "pdf": {"CreationDate": None, "Creator": GENERATOR},
    "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
    "png": {"Software": GENERATOR},
}
_ONE_AT_A_TIME = threading.RLock()  # Matplotlib's settings and font caches are shared by all threads


@contextmanager
def canvas(width: float, height: float, layout: Any = "constrained") -> Iterator[Canvas]:
    """An empty figure (inches) for a picture of your own. Draw and save it inside the block."""
    with _ONE_AT_A_TIME, matplotlib.style.context(STYLE):  # type: ignore[arg-type]
        yield Canvas(figsize=(width, height), layout=layout)


def literal(text: str) -> str:
    """Users' text as a label, never read as mathtext."""
    return text.replace("$", r"\$")


def save_figure(figure: Canvas, path: PathLike, *, inputs: Iterable[PathLike] = ()) -> None:
    """Write a figure from `canvas` as .pdf, .png or .svg, never over one of `inputs`."""
    write_bytes(path, _encode(figure, Path(path).suffix.lower()[1:]), inputs=inputs)


def save_plot(plot: Plot, path: PathLike, *, inputs: Iterable[PathLike] = ()) -> None:
    """Write a .pdf, .png or .svg, or the data as .csv."""
    kind = Path(path).suffix.lower()[1:]
    content = plot_csv(plot).encode() if kind == "csv" else render(plot, [kind], titled=kind == "png")[kind]
    write_bytes(path, content, inputs=inputs)


def render(plot: Plot, formats: Sequence[str], *, titled: bool = False) -> Picture:
    """Draw once for all formats, one column wide. The title is left to the caption unless `titled`."""
    with canvas(3.1, 2.25, layout=None) as figure:
        axes = figure.add_axes((0, 0, 1, 1))
        draw(plot, axes)
        axes.set_title(wrap(plot.title, 55) if titled else "", y=1.0)
        extent = figure.get_tightbbox().padded(0.05)
        return {kind: _encode(figure, kind, bbox_inches=extent) for kind in formats}


def draw_pictures(plots: Sequence[Plot]) -> dict[str, Picture]:
    """Each plot in the forms that a report needs, by name."""
    names = [plot.name for plot in plots]
    for name in names:
        if not re.fullmatch(FILE_NAME, name) or names.count(name) > 1:
            raise InputError(f"The plot name {name!r} must be unique, of letters, digits and . _ + -")
    return {plot.name: render(plot, ["svg", "pdf"]) | {"csv": plot_csv(plot).encode()} for plot in plots}


def inline_svg(svg: bytes, prefix: str) -> str:
    """An SVG file as an element of a page: its ids start with `prefix`, and its style stays its own."""
    text = svg.decode()
    text = re.sub(r"<style.*?</style>|<!--.*?-->|\n *", " ", text[text.index("<svg") :], flags=re.DOTALL)
    text = re.sub(r'( id="|href="#|url\(#)', rf"\g<1>{prefix}-", text)
    return text.replace("<svg", '<svg stroke-linejoin="round"', 1)


def plot_csv(plot: Plot) -> str:
    """One row per point. `low` and `high` are empty where a series has no band."""
    rows = []
    for series in plot.series:
        x, y, *band = columns(series)
        points = np.column_stack([x, y, *band]).tolist()
        rows += [[series.label, series.style, *point, *([] if band else ["", ""])] for point in points]
    return csv_text(PLOT_COLUMNS, rows)


def _encode(figure: Canvas, kind: str, **options: Any) -> bytes:
    if kind not in _METADATA:
        raise InputError(f"Cannot draw a .{kind} file: a picture's name must end in .pdf, .png or .svg.")
    content = io.BytesIO()
    figure.savefig(content, format=kind, metadata=_METADATA[kind], **options)
    return content.getvalue()
