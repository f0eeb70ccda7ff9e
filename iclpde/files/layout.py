"""What a user may say about a file, where its content leaves a choice or the reader's choice is wrong."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How to read a record. Whatever is left out is told from the file.

    Args:
        axes: t,x if each row of the matrix is a time, or x,t if each is a position.
        array: The array or column that holds u, or those of a system's components, as in h,m.
        time: The array or column that holds the times.
        position: The array or column that holds the positions.
        dt: The time between frames, for a matrix without times. They then start at 0.
        dx: The width of a cell, for a matrix without positions. The domain then starts at 0.
        date_format: Of the times, such as "%d/%m/%Y %H:%M".
        sheet: The sheet of a workbook.
        delimiter: The character between the cells of a text file, or "tab".
        decimal: The decimal mark. The other one then separates thousands.
    """

    axes: Literal["t,x", "x,t"] | None = None
    array: str | None = None
    time: str | None = None
    position: str | None = None
    dt: float | None = None
    dx: float | None = None
    date_format: str | None = None
    sheet: str | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
