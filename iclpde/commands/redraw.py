"""`iclpde redraw`."""

from pathlib import Path
from typing import Literal

from iclpde_errors import InputError


def redraw(
    stored: Path,
    *,
    style: str | None = None,
    width: float | None = None,
    format: Literal["pdf", "png", "svg"] = "pdf",
    out: Path = Path("figures"),
) -> None:
    """Draw a report's plots again, in your style and at your width. Nothing is measured again.

    Args:
        stored: A folder that verify or rates wrote, a folder in it, or one plot's .json file.
        style: A Matplotlib style, by its name or its .mplstyle file.
        width: Of each picture, in inches, labels included.
        format: Of the pictures.
        out: Folder for the pictures.
    """
    from iclpde.drawing.formats import Look, render
    from iclpde.drawing.stored import read_plot
    from iclpde.files.output import write_bytes
    from iclpde.files.ownership import owning
    from iclpde.files.recognisers import is_signed_picture, is_stored_plot

    look, folder = Look.checked(style, width), stored if stored.is_dir() else stored.parent
    sources = sorted(filter(is_stored_plot, stored.rglob("*.json"))) if stored.is_dir() else [stored]
    if not sources:
        raise InputError(f"{stored} holds no stored plots. Run verify or rates into it first.")
    plots = {out / path.relative_to(folder).with_suffix(f".{format}"): read_plot(path) for path in sources}
    with owning(dict.fromkeys(plots, is_signed_picture)):
        pictures = {path: render(plot, [format], look=look)[format] for path, plot in plots.items()}
        for path, content in pictures.items():
            write_bytes(path, content)
    print(f"Wrote {len(plots)} of the plots into {out}")
