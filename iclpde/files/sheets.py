"""Delimited text, as people save it, to a block of numbers and the rows above it."""

import csv
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from iclpde.files.limits import MAX_TEXT_BYTES, check_bytes, check_values
from iclpde.files.numerals import decimal_mark, is_missing, is_number, to_number
from iclpde_errors import InputError

DELIMITERS = (";", "\t", "|", ",", " ")
SAMPLE_ROWS = 200
_COMMENT = re.compile(r"\s*[#%](?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's #N/A or #DIV/0!

Line = tuple[int, str]  # its number in the file, counted from 1, and its text
Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Sheet:
    """`values[i]` stands in row `rows[i]` of the file. `headers` are the rows above that are as wide."""

    values: np.ndarray
    rows: list[int]
    headers: list[Row]
    first_column: int
    mark: str | None  # the decimal mark
    skipped: list[Row]  # all other rows but comments, empty ones included


def read_sheet(path: Path) -> Sheet:
    """Titles, comments, empty rows and columns, and notes below the numbers are passed over."""
    check_bytes(path, MAX_TEXT_BYTES)
    text = path.read_text(encoding="utf-8-sig", errors="replace")  # a title's odd letters do no harm
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV (UTF-8).")
    every = list(enumerate(text.removesuffix("\n").split("\n"), 1))
    lines = [line for line in every if line[1].strip(' \t,;|"\x1a')]
    try:
        delimiter = _delimiter(path, lines[:SAMPLE_ROWS])
        sheet = _assemble(path, lines, delimiter)
        used = set(sheet.rows)
        others = (line for line in every if line[0] not in used and not _COMMENT.match(line[1]))
        skipped = [(number, cells[sheet.first_column - 1 :]) for number, cells in _split(others, delimiter)]
        return replace(sheet, skipped=skipped)
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). Save it as CSV.") from None


def row_values(path: Path, row: Row, mark: str | None, first_column: int) -> list[float]:
    values = []
    for column, cell in enumerate(row[1], first_column):
        try:
            values.append(to_number(cell, mark))
        except ValueError as error:
            raise InputError(f"{path}, row {row[0]}, column {column}: the cell {error}") from None
    return values


def _split(lines: Iterable[Line], delimiter: str) -> Iterator[Row]:
    """Each line's cells, without the empty ones at its end."""
    for number, line in lines:
        line = line.strip() if delimiter == " " else line
        if '"' in line:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        else:
            cells = line.split(None if delimiter == " " else delimiter)
        while len(cells) > 1 and not cells[-1].strip():
            cells.pop()
        yield number, cells


def _delimiter(path: Path, lines: list[Line]) -> str:
    """The one that yields the most rows of numbers. A comma comes late, since it may be a decimal mark."""

    def score(delimiter: str) -> float:
        rows = [cells[:50] for _, cells in _split(lines, delimiter) if len(cells) > 1]
        values = [[is_number(cell) or is_missing(cell) for cell in row] for row in rows if _is_data(row)]
        return sum(sum(row) / len(row) for row in values)

    present = [delimiter for delimiter in DELIMITERS if any(delimiter in line for _, line in lines)]
    best = max(present, key=score, default=";")
    single = [row for row in lines if is_number(row[1])]
    if (
        best == ","
        and len(single) >= score(",")
        and all(re.fullmatch(r"[^.,]*,?[^.,]*", n) for _, n in single)
    ):
        return _two_columns_or_decimals(path, lines, single)
    ending = lines[-1][1].strip()[-1] if lines else ""  # a single column may still end in a delimiter
    return best if score(best) else ending if ending in DELIMITERS else ";"


def _two_columns_or_decimals(path: Path, lines: list[Line], numbers: list[Line]) -> str:
    """Rows like 3,5 are one number or two. A header tells, and so do rows like 3 or 3,05."""
    if not numbers or any("," not in line or re.search(r",0\d|-0,|e", line.lower()) for _, line in numbers):
        return ";"
    if above := [line for number, line in lines if number < numbers[0][0]]:
        return "," if "," in above[-1] else ";"
    raise InputError(
        f"{path}, row {numbers[0][0]}: {numbers[0][1].strip()!r} could be one number or two. "
        "Use decimal points, or add a header row that names each column."
    )


def _is_data(cells: list[str]) -> bool:
    """A row of numbers, even a damaged one: it must be reported, and never pass for a header or a note."""
    first, *rest = [cell.strip() for cell in cells[_indent(cells) :][:50]]
    numbers = sum(map(is_number, rest))
    if is_number(first):
        return numbers > 0 or all(map(is_missing, rest))
    if is_missing(first):
        return numbers > 0 or any(re.search("[A-Za-z]", cell) and is_missing(cell) for cell in (first, *rest))
    if not rest:
        return re.fullmatch(r"\W*\d+\W?\d*\W*", first) is not None
    return numbers > len(rest) / 2 and re.search(r"^\W*\d|\d[.,]\d", first) is not None


def _assemble(path: Path, lines: list[Line], delimiter: str) -> Sheet:
    above, body, margin = _locate(path, lines, delimiter)
    widths = [len(cells) - margin for _, cells in _split(body[:SAMPLE_ROWS], delimiter) if _is_data(cells)]
    width = max(widths, key=lambda width: (widths.count(width), width))
    if above and all(len(cells) != width for _, cells in above):
        last = above[-1][1]
        has_empty_columns = len(last) == body[0][1].count(delimiter) + 1 - margin and delimiter != " "
        if len(last) > width and (is_number(last[-1]) or has_empty_columns):
            width = len(last)  # every row is short of its header, which the first one will report
    headers = [row for row in above if len(row[1]) == width]
    check_values(path, (len(body), width))

    mark = decimal_mark(cell for _, cells in _split(body, delimiter) for cell in cells)
    if mark is None and delimiter == ";" and any("," in line for _, line in body):
        mark = ","
    if not margin and mark != ",":
        with suppress(ValueError):  # the quick way; on anything odd, the rows below name the cause
            plain = np.loadtxt(
                [line for _, line in body], delimiter=delimiter.strip(" ") or None, comments=None, ndmin=2
            )
            if plain.shape == (len(body), width) and np.isfinite(plain).all():
                return Sheet(plain, [number for number, _ in body], headers, 1, mark, [])
    values = np.empty((len(body), width))
    rows: list[int] = []
    for number, cells in _split(body, delimiter):
        if margin and _indent(cells) < margin:
            raise InputError(f"{path}, row {number}: it starts further left than the other rows. Align them.")
        row = number, cells[margin:]
        if headers and row[1] == headers[-1][1] and not is_number(row[1][0]):
            continue  # the header again, where files were joined
        if len(row[1]) != width:
            raise InputError(
                f"{path}, row {number}: it has {len(row[1])} values, where {width} are needed. "
                "Complete the row, or remove it."
            )
        values[len(rows)] = _plain_values(row[1], mark) or row_values(path, row, mark, margin + 1)
        rows.append(number)
    return Sheet(values[: len(rows)], rows, headers, margin + 1, mark, [])


def _locate(path: Path, lines: list[Line], delimiter: str) -> tuple[list[Row], list[Line], int]:
    """The rows above the numbers, the lines of numbers, and how many empty columns stand to their left."""
    kept = [line for line in lines if not _COMMENT.match(line[1])]
    start = next((i for i, (_, cells) in enumerate(_split(kept, delimiter)) if _is_data(cells)), None)
    if start is None:
        raise InputError(
            f"{path} has no rows that hold only numbers. It needs a table of them, with no column of text."
        )
    sample = [cells for _, cells in _split(kept[start : start + SAMPLE_ROWS], delimiter) if _is_data(cells)]
    margin = min(map(_indent, sample))
    if [_indent(cells) for cells in sample[:2]] == [margin + 1, margin]:
        start += 1  # numbers after an empty corner are a header
    body = kept[start:]
    while not _has_values(next(_split(body[-1:], delimiter))[1], len(sample[0])):
        body.pop()
    preamble = takewhile(lambda line: line[0] < body[0][0], lines)
    uncommented = [(number, re.sub(r"^\s*[#%]+ *(?=\w)", "", line)) for number, line in preamble]
    return [(number, cells[margin:]) for number, cells in _split(uncommented, delimiter)], body, margin


def _indent(cells: list[str]) -> int:
    return next((index for index, cell in enumerate(cells) if cell.strip()), 0)


def _has_values(cells: list[str], width: int) -> bool:
    """False for a note under the table."""
    return _is_data(cells) or (len(cells) == width and any(map(is_number, cells)))


def _plain_values(cells: list[str], mark: str | None) -> list[float] | None:
    """The quick way, for a row with nothing odd in it."""
    if mark == ",":
        if any("." in cell for cell in cells):
            return None
        cells = [cell.replace(",", ".") for cell in cells]
    try:
        values = list(map(float, cells))
    except ValueError:
        return None
    return values if math.isfinite(sum(values)) else None
