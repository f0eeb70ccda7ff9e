"""The house style, and a plot as PDF, PNG, SVG or CSV."""

import io
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure as Canvas
from matplotlib.rcsetup import cycler

from iclpde.drawing.axes import COLOURS, columns, draw, wrap
from iclpde.evidence import Plot
from iclpde.files.output import PathLike, csv_text, write_bytes, write_text
from iclpde.files.recognisers import GENERATOR, PLOT_COLUMNS
from iclpde_errors import InputError

Picture = dict[str, bytes]  # the content of a file, by its format
FILE_NAME = r"\w[\w.+-]*"
STYLE: dict[str, Any] = {
    "font.family": ["STIXGeneral", "DejaVu Serif"],  # both come with Matplotlib
    "mathtext.fontset": "stix",
    "font.size": 10,
    "axes.titlesize": 10,
    "legend.fontsize": 9,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.formatter.limits": (-3, 5),
    "axes.formatter.use_mathtext": True,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.4,
    "legend.frameon": False,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "iclpde",
}
_DEFAULTS = {key: value for key, value in matplotlib.rcParamsDefault.items() if not key.startswith("backend")}
_METADATA: dict[str, dict[str, str | None]] = {
    "pdf": {"CreationDate": None, "Creator": GENERATOR},
    "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
    "png": {"Software": GENERATOR},
}
_ONE_AT_A_TIME = threading.RLock()  # Matplotlib's settings and font caches are shared by all threads


@contextmanager
def canvas(width: float, height: float, layout: Any = "constrained") -> Iterator[Canvas]:
    """An empty figure (inches) for a picture of your own. Draw and save it inside the block."""
    with _ONE_AT_A_TIME, matplotlib.rc_context(_DEFAULTS | STYLE):  # type: ignore[arg-type]
        yield Canvas(figsize=(width, height), layout=layout)


def literal(text: str) -> str:
    """Users' text as a label, never read as mathtext."""
    return text.replace("$", r"\$")


def save_figure(figure: Canvas, path: PathLike, *, inputs: Iterable[PathLike] = ()) -> None:
    """Write a figure from `canvas` as .pdf, .png or .svg, never over one of `inputs`."""
    write_bytes(path, _encode(figure, _format_of(path)), inputs=inputs)


def save_plot(plot: Plot, path: PathLike, *, inputs: Iterable[PathLike] = ()) -> None:
    """Write a .pdf, .png or .svg, or the data as .csv."""
    if Path(path).suffix.lower() == ".csv":
        write_text(path, plot_csv(plot), inputs=inputs)
    else:
        kind = _format_of(path)
        write_bytes(path, render(plot, [kind], titled=kind == "png")[kind], inputs=inputs)


def render(plot: Plot, formats: Sequence[str], *, titled: bool = False) -> Picture:
    """Draw once for all formats, one column wide. The title is left to the caption unless `titled`."""
    with canvas(3.1, 2.25, layout=None) as figure:
        axes = figure.add_axes((0, 0, 1, 1))
        draw(plot, axes)
        axes.set_title(wrap(plot.title, 55) if titled else "", y=1.0)
        extent = figure.get_tightbbox().padded(0.05)
        return {kind: _encode(figure, kind, bbox_inches=extent) for kind in formats}


def draw_pictures(plots: Sequence[Plot]) -> list[Picture]:
    """Each plot in the forms that a report needs."""
    names = [plot.name for plot in plots]
    for name in names:
        if not re.fullmatch(FILE_NAME, name) or names.count(name) > 1:
            raise InputError(
                f"The plot name {name!r} must be unique, and made of letters, digits and . _ + -"
            )
    return [render(plot, ["svg", "pdf"]) | {"csv": plot_csv(plot).encode()} for plot in plots]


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
        low, high = [edge.tolist() for edge in band] if band else [[""] * len(x)] * 2
        rows += [
            (series.label, series.style, *row) for row in zip(x.tolist(), y.tolist(), low, high, strict=True)
        ]
    return csv_text(PLOT_COLUMNS, rows)


def _format_of(path: PathLike) -> str:
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in _METADATA:
        raise InputError(f"Cannot draw to {path}: a picture's name must end in .pdf, .png or .svg.")
    return kind


def _encode(figure: Canvas, kind: str, **options: Any) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, metadata=_METADATA[kind], **options)
    return content.getvalue()
