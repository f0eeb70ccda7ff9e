"""A table of numbers, from delimited text or from a file that holds one array."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from iclpde.files.arrays import SUFFIXES, open_arrays
from iclpde.files.numerals import is_number
from iclpde.files.output import PathLike
from iclpde.files.sheets import Row, Sheet, read_sheet
from iclpde_errors import InputError

INDEX_NAMES = ("", "#", "id", "index", "node", "row", "unnamed: 0")
_DECIMAL = re.compile(r"\W*\d*[.,]\d")


@dataclass(frozen=True, eq=False)
class Table:
    """`headers` are the rows of names above `values`.

    `lost` names a skipped row that may have held data. It is `doubtful` if only the number of rows that the
    table should have can tell.
    """

    values: np.ndarray
    headers: Sequence[list[str]] = ()
    lost: str = ""
    doubtful: bool = False


def read_table(path: PathLike) -> np.ndarray:
    """The numbers as a finite float64 array (rows, columns), without any header or column of row numbers."""
    table = read_named_table(Path(path))
    if table.doubtful:
        raise InputError(table.lost)
    return table.values


def read_named_table(path: Path) -> Table:
    if path.suffix.lower() in SUFFIXES:
        return Table(_only_array(path))
    sheet = read_sheet(path)
    start = int(has_index(sheet))
    return Table(sheet.values[:, start:], [cells[start:] for _, cells in sheet.headers], *_lost(path, sheet))


def has_index(sheet: Sheet) -> bool:
    """Whether the first column only numbers the rows, as pandas and R write it."""
    named = any(cells[0].strip().lower() in INDEX_NAMES for _, cells in sheet.headers)
    return named and sheet.values.shape[1] > 1 and counts(sheet.values[:, 0])


def counts(values: np.ndarray) -> bool:
    return values[0] in (0, 1) and bool(np.all(np.diff(values) == 1))


def _lost(path: Path, sheet: Sheet) -> tuple[str, bool]:
    """The skipped row that is likeliest to have held data, and whether that is likely."""
    first, last, width = sheet.rows[0], sheet.rows[-1], sheet.values.shape[1]
    empty = [row for row in sheet.skipped if not "".join(row[1]).strip()]
    text = [row for row in sheet.skipped if "".join(row[1]).strip()]
    above, below = [row for row in text if row[0] < first], [row for row in text if row[0] > last]
    gaps = [row for row in empty if first < row[0] < last]
    if len(sheet.rows) > 2 and not np.ptp(np.diff(sheet.rows)):
        gaps = []  # the file is double spaced

    def fault(row: Row) -> str:
        cells = [cell.strip() for cell in row[1]] or [""]
        column = next((k for k, cell in enumerate(cells) if not is_number(cell)), 0)
        found = f"holds {cells[column][:40]!r}" if cells[column] else "is empty"
        return (
            f"{path}, row {row[0]}, column {sheet.first_column + column}: the cell {found}. If the row is "
            "data, put a number there and nothing else. If not, remove the row or start it with #."
        )

    for row in above[-1:] * (not has_index(sheet)) + below[:1]:
        numeric = any(is_number(cell) or _DECIMAL.match(cell) for cell in row[1])
        if numeric and len(row[1]) == width and row[1][0].strip().lower() != "x":
            return fault(row), True
    if gaps and width == 1:
        return fault(gaps[0]), True
    return next(map(fault, [*gaps, *empty, *below[:1], *above[-1:]]), ""), False


def _only_array(path: Path) -> np.ndarray:
    with open_arrays(path) as arrays:
        if len(arrays) != 1 or len(arrays[0].shape) not in (1, 2):
            found = ", ".join(f"{array.name!r} {array.shape}" for array in arrays[:10]) or "nothing"
            raise InputError(f"{path} holds {found}, but a table is one array with one or two axes.")
        return arrays[0].numbers().reshape(arrays[0].shape[0], -1)
