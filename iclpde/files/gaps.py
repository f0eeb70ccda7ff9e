"""A table's gaps get a stand-in number while its layout is found, so that they cannot pass for a header or a note."""

import csv
import io
import re
from collections import Counter
from typing import Literal

import numpy as np

from iclpde.files.numerals import is_missing, is_number
from iclpde.files.text import split

type Gaps = Literal[
    "none", "cells", "rows"
]  # that a table may have. A row that is wholly empty may be mere spacing
STAND_IN = "7e-300"  # reads the same with either decimal mark


def with_stand_ins(lines: list[str], delimiter: str, gaps: Gaps) -> list[str]:
    """The lines, with the stand-in for each missing cell in the rows and columns of values."""
    if gaps == "none":
        return lines
    rows = {
        k: split(line, delimiter) for k, line in enumerate(lines) if not re.match(r"\s*[#%](?!N/A)", line)
    }
    numbers = Counter(j for cells in rows.values() for j, cell in enumerate(cells) if is_number(cell))
    words = Counter(j for cells in rows.values() for j, cell in enumerate(cells) if _is_word(cell))
    marks = Counter(j for cells in rows.values() for j, cell in enumerate(cells) if cell and _is_gap(cell))
    columns = [j for j, count in (numbers + marks).items() if 2 * count >= words[j]]
    if not columns:
        return lines
    wide = [
        k for k, cells in rows.items() if len(cells) > 1 or columns == [0]
    ]  # unlike a title or a blank line
    rows = {k: rows[k] + [""] * (max(columns) + 1 - len(rows[k])) for k in wide}
    valued = {k for k, cells in rows.items() if any(is_number(cells[j]) for j in columns)}
    text = {k for k, cells in rows.items() if any(_is_word(cells[j]) for j in columns)}
    text -= valued - {*wide[:1]}  # below the first row, a word beside numbers is a damaged cell
    if not (body := sorted(valued - text)):
        return lines
    if len(body) > 1 and [rows[k][0] for k in body] in (
        ["", *map(str, range(start, start + len(body) - 1))] for start in (0, 1)
    ):
        text.add(body.pop(0))  # a header of numbers, with an empty corner above the rows' numbers
    if gaps == "rows":
        first = max((k for k in text if k < body[0]), default=-1)
        last = min((k for k in text if k > body[-1]), default=len(lines))
        body = [k for k in rows if first < k < last and k not in text]
    else:
        body = [k for k in rows if body[0] <= k <= body[-1] and k not in text and any(rows[k])]
    lines = lines.copy()
    for k in body:
        filled = [STAND_IN if j in columns and _is_gap(cell) else cell for j, cell in enumerate(rows[k])]
        if filled != rows[k]:
            csv.writer(line := io.StringIO(), delimiter=delimiter, lineterminator="").writerow(filled)
            lines[k] = line.getvalue()
    return lines


def with_nans(values: np.ndarray) -> np.ndarray:
    return np.where(np.isclose(values, float(STAND_IN), rtol=1e-9, atol=0), np.nan, values)


def _is_gap(cell: str) -> bool:
    return is_missing(cell) and "inf" not in cell.lower()


def _is_word(cell: str) -> bool:
    return not (is_number(cell) or _is_gap(cell))
