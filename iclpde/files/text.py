"""A text file or a workbook's sheet as lines, and the delimiter between their cells."""

import csv
import re
import warnings
from pathlib import Path

import pandas as pd

from iclpde.files.clocks import is_time
from iclpde.files.layout import Layout
from iclpde.files.limits import MAX_TEXT_BYTES, check_file
from iclpde.files.numerals import is_missing, is_number
from iclpde_errors import InputError

DELIMITERS = {";": "semicolons", "\t": "tabs", "|": "bars", ",": "commas", " ": "spaces"}
_QUOTED = re.compile(r'(?<![^,;\t\n])"[^"]*\n[^"]*"(?![^,;\t\n])')  # a cell with a line break in it
_ONE_OR_TWO = re.compile(r"\s*[-+]?\d+(,\d+)?([eE][-+]?\d+)?\s*")


def read_lines(path: Path, layout: Layout) -> tuple[list[str], str, str]:
    """The lines, their delimiter, and the choice that was made in words."""
    check_file(path, MAX_TEXT_BYTES)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        name, cells = _worksheet(path, layout.sheet)
        return frame_lines(cells, header=False, index=False), "\t", f"sheet {name!r}"
    text = path.read_text(encoding="utf-8-sig", errors="replace")  # a title's odd letters do no harm
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV (UTF-8), or as .xlsx.")
    if '"' in text:
        text = _QUOTED.sub(lambda cell: cell[0].replace("\n", " "), text)
    lines = text.removesuffix("\n").split("\n")
    stated = "\t" if layout.delimiter in ("tab", r"\t") else layout.delimiter
    if stated is not None and len(stated) != 1:
        raise InputError(f'The delimiter is {stated!r}, but it must be one character, or "tab".')
    delimiter = stated or _delimiter(path, lines, layout.decimal)
    return lines, delimiter, DELIMITERS.get(delimiter, repr(delimiter)) if delimiter in text else "one column"


def frame_lines(frame: pd.DataFrame, **options: bool) -> list[str]:
    """With tabs between the cells, and every digit kept."""
    return frame.to_csv(sep="\t", lineterminator="\0", **options).replace("\n", " ").split("\0")[:-1]


def split(line: str, delimiter: str) -> list[str]:
    line = line.replace("\t", " ").strip() if delimiter == " " else line
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if '"' in line else None
    return [cell.strip() for cell in cells or line.split(None if delimiter == " " else delimiter)]


def is_value(cell: str) -> bool:
    return is_number(cell) or is_time(cell)


def _worksheet(path: Path, name: str | None) -> tuple[str, pd.DataFrame]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and other parts that hold no values
            sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except Exception as error:  # a damaged workbook raises anything
        raise InputError(f"Cannot read {path} as a workbook ({error}). Save it again as .xlsx.") from None
    filled = [key for key, cells in sheets.items() if any(map(is_number, map(str, cells.to_numpy().flat)))]
    chosen = [key for key in sheets if key.casefold() == name.casefold()] if name else filled or [*sheets][:1]
    if len(chosen) != 1:
        raise InputError(f"{path} has the sheets {', '.join(map(repr, sheets))}. Say which `sheet` to read.")
    return chosen[0], sheets[chosen[0]].fillna("#N/A")


def _delimiter(path: Path, lines: list[str], decimal: str | None) -> str:
    """The one that yields the most rows of values. A comma comes late, since it may be a decimal mark."""
    sample = [line[:1000] for line in lines[:50] + lines[50 :: 1 + len(lines) // 100]]

    def score(delimiter: str) -> float:
        rows = [split(line, delimiter)[:10] for line in sample if delimiter in line.strip()]
        rows = [[*filter(None, row)] for row in rows if any(map(is_value, row))]
        return sum(sum(is_value(cell) or is_missing(cell) for cell in row) / len(row) for row in rows)

    scores = {delimiter: round(score(delimiter), 6) for delimiter in DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    if scores[best] < sum(map(is_number, sample)) / 2:
        return ";"  # a single column, under a title that happens to hold a delimiter
    data = ((row, line) for row, line in enumerate(lines) if re.match(r"\s*[-+]?[\d.]", line))
    if best != "," or decimal == "." or not all(_ONE_OR_TWO.fullmatch(line) for _, line in data):
        return best
    # Every row is like 3,5, which is one number or two. A header tells, and so do rows like 3 or 3,05.
    numbers = [(row, line) for row, line in enumerate(lines) if _ONE_OR_TWO.fullmatch(line)]
    if not numbers:
        return best
    if decimal or any("," not in line or re.search(r",0\d|-0,|[eE]", line) for _, line in numbers):
        return ";"
    if above := [line for line in lines[: numbers[0][0]] if line.strip()]:
        return "," if "," in above[-1] else ";"
    raise InputError(
        f"{path}, row {numbers[0][0] + 1}: {numbers[0][1].strip()!r} could be one number or two. "
        "Use decimal points, add a header row that names each column, or say which mark is `decimal`."
    )
