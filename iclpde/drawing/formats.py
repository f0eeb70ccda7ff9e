"""The house style, and a plot as PDF, PNG, SVG or CSV."""

import io
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure as Canvas
from matplotlib.rcsetup import cycler

from iclpde.drawing.axes import AXES_WIDTH, COLOURS, columns, draw, wrap
from iclpde.drawing.stored import plot_json
from iclpde.evidence import Plot
from iclpde.files.output import PathLike, csv_text, write_bytes
from iclpde.files.recognisers import GENERATOR, PLOT_COLUMNS
from iclpde_errors import InputError

Picture = dict[str, bytes]  # the content of a file, by its format
FILE_NAME = r"\w[\w.+-]*"
STYLE = ["default", Path(__file__).with_name("house.mplstyle"), {"axes.prop_cycle": cycler(color=COLOURS)}]
LABELS = 0.65  # inches beside the axes, about
_METADATA: dict[str, dict[str, str | None]] = {
    "pdf": {"CreationDate": None, "Creator": GENERATOR},
    "svg": {"Date": None, "Creator": GENERATOR, "Format": None, "Type": None},
    "png": {"Software": GENERATOR},
}
_ONE_AT_A_TIME = threading.RLock()  # Matplotlib's settings and font caches are shared by all threads


@dataclass(frozen=True)
class Look:
    """A Matplotlib style on top of ours, and the width of a whole picture in inches."""

    style: str | Path | None = None
    width: float | None = None

    @classmethod
    def checked(cls, style: PathLike | None, width: float | None) -> Look:
        if width is not None and not 2 <= width <= 20:
            raise InputError(f"--width is {width:g}, but must be from 2 to 20 inches.")
        if style is None or style in matplotlib.style.available:
            return cls(style, width)
        if not Path(style).is_file():
            raise InputError(
                f"--style {style} is neither a file nor one of {', '.join(matplotlib.style.available)}."
            )
        return cls(Path(style).resolve(), width)


OURS = Look()


@contextmanager
def canvas(
    width: float, height: float, layout: Any = "constrained", style: PathLike | None = None
) -> Iterator[Canvas]:
    """An empty figure (inches) for a picture of your own. Draw and save it inside the block."""
    with _ONE_AT_A_TIME, matplotlib.style.context([*STYLE, style or {}]):  # type: ignore[list-item]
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


def render(plot: Plot, formats: Sequence[str], *, titled: bool = False, look: Look = OURS) -> Picture:
    """Draw once for all formats, one column wide. The title is left to the caption unless `titled`."""
    width = look.width - LABELS if look.width else AXES_WIDTH
    with canvas(width, width * 2.25 / AXES_WIDTH, layout=None, style=look.style) as figure:
        axes = figure.add_axes((0, 0, 1, 1))
        draw(plot, axes)
        axes.set_title(wrap(plot.title, 55) if titled else "", y=1.0)
        extent = figure.get_tightbbox().padded(0.05)
        if look.width:  # the labels keep their size, and the axes take what is left
            figure.set_figwidth(max(width + look.width - extent.width, width / 2))
            extent = figure.get_tightbbox().padded(0.05)
        return {kind: _encode(figure, kind, bbox_inches=extent) for kind in formats}


def draw_pictures(plots: Sequence[Plot], look: Look = OURS) -> dict[str, Picture]:
    """Each plot in the forms that a report needs, by name."""
    names = [plot.name for plot in plots]
    for name in names:
        if not re.fullmatch(FILE_NAME, name) or names.count(name) > 1:
            raise InputError(f"The plot name {name!r} must be unique, of letters, digits and . _ + -")
    data = {plot.name: {"csv": plot_csv(plot).encode(), "json": plot_json(plot).encode()} for plot in plots}
    return {plot.name: render(plot, ["svg", "pdf"], look=look) | data[plot.name] for plot in plots}


def inline_svg(svg: bytes, prefix: str) -> str:
    """An SVG file as an element of a page: its ids start with `prefix`, and its style stays its own."""
    text = svg.decode()
    text = re.sub(
        r"<style.*?</style>|<metadata>.*?</metadata>|<!--.*?-->|\n *",
        " ",
        text[text.index("<svg") :],
        flags=re.DOTALL,
    )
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
