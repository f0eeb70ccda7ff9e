"""A plot in the forms that a report needs. Drawing takes a while, so cells do it, side by side."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypedDict

from iclpde.drawing import plot_csv, render
from iclpde.evidence import Plot
from iclpde.files.output import PathLike, write_bytes
from iclpde_errors import InputError

FILE_NAME = re.compile(r"\w[\w.+-]*")


class Picture(TypedDict):
    svg: bytes
    pdf: bytes
    csv: bytes


def draw_pictures(plots: Sequence[Plot]) -> list[Picture]:
    names = [plot.name for plot in plots]
    for name in names:
        if not FILE_NAME.fullmatch(name) or names.count(name) > 1:
            raise InputError(
                f"The plot name {name!r} must be unique, and made of letters, digits and . _ + -"
            )
    drawn = [render(plot, ["svg", "pdf"]) for plot in plots]
    return [
        Picture(svg=files["svg"], pdf=files["pdf"], csv=plot_csv(plot).encode())
        for plot, files in zip(plots, drawn, strict=True)
    ]


def save_pictures(
    folder: Path, plots: Sequence[Plot], pictures: Sequence[Picture], inputs: Iterable[PathLike] = ()
) -> None:
    for plot, picture in zip(plots, pictures, strict=False):
        write_bytes(folder / f"{plot.name}.pdf", picture["pdf"], inputs=inputs)
        write_bytes(folder / f"{plot.name}.csv", picture["csv"], inputs=inputs)
