"""The block of values in a sheet as people save it, and the rows of names above it."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from iclpde.files.layout import Layout
from iclpde.files.limits import check_values
from iclpde.files.numerals import decimal_mark, fault, is_missing, is_number, to_number
from iclpde.files.text import is_value, read_lines, split
from iclpde_errors import InputError

SAMPLE_ROWS, SAMPLE_COLUMNS = 100, 12  # that show where the values are
LABEL = re.compile(r"(node|sensor|station|well|probe|point)?[\W_]*(id|name|label|tag|number|no|nr)?\.?")
_NEAR_1000 = (r"\d{3}", r"[1-9]\.\d{3}")
_NOTE = re.compile(r"-*t[t?-]*|-+|t[vt]*-+")  # in `_Pattern.kinds`: no values, or text first and too few
_COMMENT = re.compile(r"\s*[#%](?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's #N/A or #DIV/0!


@dataclass(frozen=True, eq=False)
class Sheet:
    """Rows and columns keep their numbers in the file, counted from 1. Empty ones are left out.

    `body` has a column of floats wherever every cell is a plain number, and else of text. `above` holds the cells
    of the rows before it, `comments` included, and `skipped` the other lines that are no comments.
    """

    path: Path
    body: pd.DataFrame
    above: dict[int, list[str]]
    skipped: dict[int, list[str]]
    comments: set[int]
    choices: str
    decimal: str | None
    stated: bool = False

    @property
    def headers(self) -> dict[int, list[str]]:
        """The rows above that end where the body does, with a cell for each of its columns."""
        rows = {row: cells for row, cells in self.above.items() if _width(cells) == self.body.columns[-1]}
        return {row: [cells[column - 1] for column in self.body.columns] for row, cells in rows.items()}

    def place(self, row: int, column: int) -> str:
        return f"{self.path}, row {row}, column {column}"

    def is_text(self, column: int) -> bool:
        cells = self.body[column]
        return cells.dtype.kind not in "iuf" and np.mean([*map(is_number, cells.iloc[:SAMPLE_ROWS])]) <= 0.5

    def numbers(self, columns: Sequence[int], *, gaps: bool = False) -> np.ndarray:
        """(rows, columns) of finite floats. With `gaps`, a cell that is empty or says so becomes NaN."""
        cells = self.body[list(columns)]
        odd = cells.select_dtypes(exclude="number")
        values = np.empty(cells.shape)
        plain = ~cells.columns.isin(odd.columns)
        values[:, plain] = cells.loc[:, plain]
        values[:, ~plain] = odd.map(to_number, mark=self.decimal, stated=self.stated)
        wrong = ~np.isfinite(values)
        if gaps and wrong.any():
            wrong[wrong] = [not is_missing(str(cell)) for cell in cells.to_numpy()[wrong]]
            values[np.isinf(values)] = np.nan
        if wrong.any():
            i, j = np.argwhere(wrong)[0]
            place = self.place(cells.index[i], columns[j])
            raise InputError(f"{place}: the cell {fault(str(cells.iat[i, j]))}")
        return values


def read_sheet(path: Path, layout: Layout) -> Sheet:
    return sheet_in(path, *read_lines(path, layout), layout.decimal)


def sheet_in(path: Path, lines: list[str], delimiter: str, choices: str, decimal: str | None = None) -> Sheet:
    """Titles, comments, empty rows and columns, a repeated header and notes below are passed over."""
    filled = [row for row, line in enumerate(lines, 1) if line.strip(' \t,;|"\x1a')]
    comments = {row for row in filled if _COMMENT.match(lines[row - 1])}

    def cells(row: int) -> list[str]:
        line = re.sub(r"^\s*[#%]+ *(?=\w)", "", lines[row - 1]) if row in comments else lines[row - 1]
        try:
            return split(line, delimiter)
        except csv.Error as error:
            raise InputError(f"{path}, row {row} is not part of a table ({error}). Save it as CSV.") from None

    rows = [row for row in filled if row not in comments]
    sample = [cells(row) for row in rows[len(rows) // 3 :][:: 1 + len(rows) // SAMPLE_ROWS]]
    if not (sample := [found for found in sample if any(map(is_value, found))]):
        raise InputError(f"{path} has no rows of numbers. It needs a table of them.")
    pattern = _Pattern(sample)
    rows = rows[pattern.block(len(rows), lambda k: cells(rows[k]))]
    above = {row: cells(row) for row in takewhile(lambda row: row < rows[0], filled)}
    repeats = {lines[row - 1] for row, found in above.items() if "t" in pattern.kinds(found)}
    data = {row: lines[row - 1] for row in rows if lines[row - 1] not in repeats}
    check_values(path, (len(data), pattern.width))

    marked = (cell for row, line in data.items() if _has_mark(line, delimiter) for cell in cells(row))
    mark = decimal or decimal_mark(marked)
    if not mark and delimiter == ";":
        # Where commas are decimal, 1.200 beside 980 may well be a thousand and more.
        text = "\n".join(data.values())
        if "," in text or all(re.search(rf";{cell}(;|\n|$)", text) for cell in _NEAR_1000):
            mark = ","
    body = _parse(path, data, delimiter, mark, pattern.width)
    body = _filled_or_named(body, [*above.values()], pattern)
    skipped = {row: cells(row) for row in set(range(1, len(lines) + 1)).difference(data, comments, above)}
    choices += ", decimal commas" * (mark == ",")
    return Sheet(path, body, above, skipped, comments, choices, mark, bool(decimal))


class _Pattern:
    """What the rows of values look like, from a sample of them."""

    def __init__(self, sample: list[list[str]]) -> None:
        def mostly(test: Callable[[str], bool], column: int) -> bool:
            return 2 * sum(test(_at(cells, column)) for cells in sample) >= len(sample)

        self.length = len(sample[0])  # with any empty cells at the end
        self.width = int(np.median([*map(_width, sample)]) + 0.5)
        probed = sorted({*range(min(self.width, SAMPLE_COLUMNS)), self.width - 1})
        self.numeric = [k for k in probed if mostly(is_value, k)]
        self.first = next((k for k in probed if mostly(bool, k)), 0)

    def kinds(self, cells: list[str]) -> str:
        """What a row has where values belong: v for a value, - for none, ? for a gap's mark, t for text."""
        found = [_at(cells, k) for k in self.numeric]
        return "".join("v" if is_value(c) else "-" if not c else "?" if is_missing(c) else "t" for c in found)

    def block(self, count: int, row: Callable[[int], list[str]]) -> slice:
        """From the first whole row, or damaged ones just above it, to the last that is no note."""

        def heads(k: int) -> bool:
            """Values are a header after "name" or an empty corner, as years above named rows are."""
            corner = _at(row(k), self.first).lower()
            if self.first not in self.numeric:
                under_header = not corner and k > 0 and _width(row(k - 1)) >= self.width
                return bool(LABEL.fullmatch(corner)) and not under_header
            return not any(map(str.isalpha, corner)) and bool(re.fullmatch(r"-v+|[?-]+", self.kinds(row(k))))

        def damaged(k: int) -> bool:
            kinds = self.kinds(row(k))
            if "t" in kinds:  # a row that starts with a value, below a header
                return kinds[0] == "v" and k > 0 and _width(row(k - 1)) == self.width
            return not heads(k) and bool(kinds.strip("-"))

        whole = (k for k in range(count) if set(self.kinds(row(k))) == {"v"} and not heads(k))
        start = next(whole, count // 3)
        while start and damaged(start - 1):
            start -= 1
        while count > start + 1 and _NOTE.fullmatch(self.kinds(row(count - 1))):
            count -= 1
        return slice(start, count)


def _parse(path: Path, lines: dict[int, str], delimiter: str, mark: str | None, width: int) -> pd.DataFrame:
    text = io.StringIO("\n".join(lines.values()))
    most = max(len(row.split()) if delimiter == " " else row.count(delimiter) + 1 for row in lines.values())
    check_values(path, (len(lines), most))
    try:
        body = pd.read_csv(
            text,
            sep=r"\s+" if delimiter == " " else delimiter,
            names=range(1, max(most, width) + 1),
            decimal=mark if mark and mark != delimiter else "." if mark != "," else "\1",
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise InputError(f"{path} is not a table ({error}). Check its quotes, or save it as CSV.") from None
    if len(body) != len(lines):
        raise InputError(f"{path} has a quote that its row does not close. Remove it.")
    odd = body.select_dtypes(exclude="number").columns
    return body.astype(dict.fromkeys(odd, str)).set_axis(list(lines))


def _filled_or_named(body: pd.DataFrame, above: list[list[str]], pattern: _Pattern) -> pd.DataFrame:
    """A column under a name stays even if it has no values, so that its gaps are reported."""
    headers = [cells for cells in above if len(cells) == pattern.length or is_value(cells[-1])]
    last = max([pattern.width, *(_width(cells) for cells in headers if "-" not in pattern.kinds(cells)[1:])])
    named = {k for cells in headers if _width(cells) == last for k, cell in enumerate(cells, 1) if cell}
    body = body.reindex(columns=range(1, max(last, body.shape[1]) + 1), fill_value="")
    unnamed = [k for k in body.select_dtypes(exclude="number") if k not in named]
    return body.drop(columns=[k for k in unnamed if not body[k].str.strip().any()])


def _has_mark(line: str, delimiter: str) -> bool:
    return "." in line or ("," in line and (delimiter != "," or '"' in line))


def _at(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _width(cells: list[str]) -> int:
    """Without the empty cells at its end."""
    return next((len(cells) - k for k, cell in enumerate(reversed(cells)) if cell), 0)
