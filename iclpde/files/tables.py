"""A table of numbers with the names of its rows and columns: from text, a workbook, an array file or memory."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from iclpde.files.arrays import SUFFIXES, UNWRITTEN, as_numbers, open_arrays
from iclpde.files.gaps import Gaps, with_nans, with_stand_ins
from iclpde.files.layout import Layout
from iclpde.files.numerals import is_missing, is_number
from iclpde.files.output import PathLike
from iclpde.files.sheets import LABEL, Sheet, read_sheet, sheet_in
from iclpde.files.text import frame_lines, read_lines
from iclpde_errors import InputError

ROW_NUMBERS = ("", "index", "row", "unnamed: 0")  # headings of a row's place in the file
INDEX = "index"  # their key among a table's labels
_DECIMAL = re.compile(r"\W*\d*[.,]\d")
_UNIT = re.compile(r"\s+[(\[].*|\[.*")


@dataclass(frozen=True, eq=False)
class Table:
    """Each of `headers` names the columns of `values`, and each of `labels`, kept by its heading, the rows.

    `lost` names a skipped row that may have held data. It is `doubtful` if only the number of rows that the
    table should have can tell.
    """

    source: str
    values: np.ndarray
    headers: Sequence[list[str]] = ()
    labels: dict[str, pd.Index] = field(default_factory=dict)
    choices: tuple[str, ...] = ()
    lost: str = ""
    doubtful: bool = False

    @property
    def width(self) -> int:
        return self.values.shape[1]

    @property
    def reading(self) -> str:
        return f"{self.source} ({len(self.values):,} x {self.width}; {', '.join(self.choices)})"

    def transposed(self) -> Table:
        labels = {f"header {k}": as_labels(names) for k, names in enumerate(self.headers, 1)}
        headers = [[*map(str, names)] for names in self.labels.values()]
        return replace(self, values=self.values.T, headers=headers, labels=labels).saying("transposed")

    def saying(self, choice: str) -> Table:
        return replace(self, choices=(*self.choices, choice))

    def without(self, columns: Sequence[int]) -> Table:
        return self.only([k for k in range(self.width) if k not in columns])

    def only(self, columns: list[int]) -> Table:
        headers = [[names[k] for k in columns] for names in self.headers]
        return replace(self, values=self.values[:, columns], headers=headers)

    def labelled_by(self, column: int, heading: str) -> Table:
        labels = self.labels | {heading: as_labels(self.values[:, column])}
        return replace(self.without([column]), labels=labels)

    def columns_named(self, name: str) -> list[int]:
        return sorted({k for row in self.headers for k, own in enumerate(row) if plain(own) == plain(name)})


def read_table(path: PathLike, **layout: Any) -> np.ndarray:
    """The numbers as a finite float64 array (rows, columns), without headers, row numbers or columns of words.

    `layout` may name the `array`, `sheet`, `delimiter` or `decimal`.
    """
    if Path(path).suffix.lower() in SUFFIXES:
        return _as_table(_in_arrays(Path(path), Layout(**layout).array), str(path))
    sheet = read_sheet(Path(path), Layout(**layout))
    columns = sheet.body.columns[int(has_index(sheet)) :]
    values = sheet.numbers([k for k in columns if not _is_words(sheet.body[k])])
    if lost := doubt(sheet):
        raise InputError(lost)
    return values


def labelled_table(
    given: Any, name: str, layout: Layout, wanted: Sequence[str] = (), gaps: Gaps = "none"
) -> Table:
    """From a path, a pandas table or an array. Only `wanted` columns, if any are named, must hold numbers.

    Any `gaps` become NaN.
    """
    if isinstance(given, str | os.PathLike) and Path(given).suffix.lower() in SUFFIXES:
        name, given = str(given), _in_arrays(Path(given), layout.array, gaps != "none")
    if hasattr(given, "to_pandas") and np.ndim(given) < 3:  # xarray
        given = given.to_pandas()
    if isinstance(given, pd.DataFrame | pd.Series):
        sheet = sheet_in(
            Path(name), with_stand_ins(frame_lines(pd.DataFrame(given)), "\t", gaps), "\t", "a data frame"
        )
    elif not isinstance(given, str | os.PathLike):
        values = _as_table(given, name, gaps != "none")
        return Table(name, values, choices=(f"array {layout.array!r}" if layout.array else "an array",))
    else:
        lines, delimiter, choices = read_lines(Path(given), layout)
        sheet = sheet_in(
            Path(given), with_stand_ins(lines, delimiter, gaps), delimiter, choices, layout.decimal
        )

    headers = [dict(zip(sheet.body.columns, cells, strict=True)) for cells in sheet.headers.values()]
    labels, numeric, chosen = {}, [], {*map(plain, wanted)}
    for column, cells in sheet.body.items():
        headings = [plain(names[column]) for names in headers if names[column]] or [""] * bool(headers)
        known = next((word for word in headings if word in ROW_NUMBERS or LABEL.fullmatch(word)), None)
        if chosen & {*headings}:
            numeric.append(column)
        elif known in ROW_NUMBERS and cells.dtype.kind in "iuf" and _is_whole(cells):
            labels[INDEX] = as_labels(cells)
        elif _is_words(cells) or known in ("id", "name", "label") or (known is not None and _is_whole(cells)):
            heading = next((word for word in [known, *headings] if word and word not in ROW_NUMBERS), None)
            labels[heading or f"column {column}"] = as_labels(cells)
        elif not chosen or (cells.dtype.kind in "iuf" and np.isfinite(cells).all()):
            numeric.append(column)
    names = [[row[column] for column in numeric] for row in headers]
    lost, doubtful = _lost(sheet)
    values = sheet.numbers(numeric) if gaps == "none" else with_nans(sheet.numbers(numeric))
    return Table(str(sheet.path), values, names, labels, (sheet.choices,), lost, doubtful)


def as_labels(cells: Any) -> pd.Index:
    """Numbers, however they are printed, or names in lower case."""
    if np.asarray(cells).dtype.kind in "iuf" and not np.any(np.asarray(cells) % 1):
        return pd.Index(np.asarray(cells).astype(np.int64))
    names = [str(cell).strip().casefold() for cell in cells]
    labels = pd.Index([float(name) if re.fullmatch(r"\d+(\.\d*)?", name) else name for name in names])
    return labels.astype(np.int64) if labels.dtype.kind == "f" and not (labels % 1).any() else labels


def plain(name: str) -> str:
    """In lower case, and without a unit in brackets."""
    return _UNIT.sub("", name.strip().casefold()) or name.strip()


def has_index(sheet: Sheet) -> bool:
    """Whether the first column only numbers the rows, as pandas and R write it."""
    first = sheet.body.iloc[:, 0]
    named = any(cells[0].lower() in (*ROW_NUMBERS, "#", "id", "node") for cells in sheet.headers.values())
    return named and sheet.body.shape[1] > 1 and first.dtype.kind in "iuf" and counts(first.to_numpy())


def counts(values: np.ndarray) -> bool:
    return values[0] in (0, 1) and bool(np.all(np.diff(values) == 1))


def doubt(sheet: Sheet) -> str:
    """A message about a skipped row that probably held data, if there is one."""
    lost, doubtful = _lost(sheet)
    return lost * doubtful


def _is_whole(cells: pd.Series) -> bool:
    """Whether these could be the rows' numbers, or their names with some numbers among them."""
    if cells.dtype.kind not in "iuf":
        return not any(_DECIMAL.match(cell) or is_missing(cell) for cell in cells)
    return not (cells % 1).any() and (len(cells) == 1 or cells.nunique() > 1)


def _is_words(cells: pd.Series) -> bool:
    """Names or remarks. A column with any number in it is data, so that its damage is reported."""
    return cells.dtype.kind not in "iuf" and not all(map(is_missing, cells)) and not any(map(_numeric, cells))


def _numeric(cell: str) -> bool:
    """A number, or a damaged one."""
    return is_number(cell) or bool(_DECIMAL.match(cell))


def _lost(sheet: Sheet) -> tuple[str, bool]:
    """The skipped row that is likeliest to have held data, and whether that is likely."""
    rows, width = sheet.body.index, sheet.body.columns[-1]
    others = sheet.skipped | {row: cells for row, cells in sheet.above.items() if row not in sheet.comments}
    empty = [row for row in sorted(others) if not any(others[row])]
    text = [row for row in sorted(others) if any(others[row])]
    above, below = [row for row in text if row < rows[0]][-1:], [row for row in text if row > rows[-1]][:1]
    double_spaced = len(rows) > 2 and not np.ptp(np.diff(rows))
    gaps = [row for row in empty if rows[0] < row < rows[-1] and not double_spaced]
    named = _is_words(sheet.body.iloc[:, 0])

    def message(row: int) -> str:
        cells = others[row][sheet.body.columns[0] - 1 :] or [""]
        column = next((k for k, cell in enumerate(cells) if k >= named and not is_number(cell)), 0)
        found = f"holds {cells[column][:40]!r}" if cells[column] else "is empty"
        return (
            f"{sheet.place(row, sheet.body.columns[0] + column)}: the cell {found}. If the row is data, put a "
            "number there and nothing else. If not, remove the row or start it with #."
        )

    def heads_labels(cells: list[str]) -> bool:
        """An empty corner does so above names or row numbers, and before the columns' numbers."""
        corner, *rest = [plain(cell) for cell in cells[sheet.body.columns[0] - 1 :]] or [""]
        if corner:
            return corner in ("x", *ROW_NUMBERS) or bool(LABEL.fullmatch(corner))
        return named or has_index(sheet) or rest[:1] == ["0"]

    for row in [row for row in above if not heads_labels(others[row])] + below:
        cells = others[row]
        if any(map(_numeric, cells)) and any(cells[width - 1 : width]) and not any(cells[width:]):
            return message(row), True
    if gaps and sheet.body.shape[1] == 1:
        return message(gaps[0]), True
    return next(map(message, [*gaps, *empty, *below, *above]), ""), False


def _in_arrays(path: Path, name: str | None, gaps: bool = False) -> np.ndarray | pd.DataFrame:
    """With its coordinates as labels, if it is a NetCDF variable that has any."""
    with open_arrays(path) as arrays:
        coordinates = {a.key: a for a in arrays if any(a.key in other.dims for other in arrays)}
        chosen = [a for a in arrays if name in (a.name, a.key) or (name is None and a.key not in coordinates)]
        if len(chosen) != 1:
            found = ", ".join(f"{array.name!r} {array.shape}" for array in arrays[:10]) or "nothing"
            raise InputError(f"{path} holds {found}, but a table is one array. Say which `array` to read.")
        dims, values = chosen[0].dims, _numbers(chosen[0].read(), f"{path}: {chosen[0].name!r}", gaps)
        labelled = coordinates.keys() & dims
        if values.ndim > 2 or not labelled:
            return values
        labels = {dim: pd.Index(coordinates[dim].read().astype(str), name="id") for dim in labelled}
        return pd.DataFrame(values, *map(labels.get, dims))


def _as_table(given: Any, name: str, gaps: bool = False) -> np.ndarray:
    try:
        values = np.ma.atleast_1d(np.ma.asarray(given))
    except ValueError:
        raise InputError(f"{name} has rows of different lengths, but must be a table of numbers.") from None
    if values.ndim > 2:
        raise InputError(f"{name} has the shape {values.shape}, but a table has one or two axes.")
    values = values.astype(float).filled(np.nan) if np.ma.is_masked(values) else values.data
    return _numbers(values, name, gaps).reshape(len(values), -1)


def _numbers(values: np.ndarray, name: str, gaps: bool) -> np.ndarray:
    if not gaps or values.dtype.kind != "f":
        return as_numbers(values, name)
    missing = np.isnan(values) | (values == np.float64(UNWRITTEN))
    return np.where(missing, np.nan, as_numbers(np.where(missing, 0, values), name))
