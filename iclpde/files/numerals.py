"""Numbers as spreadsheets print them: decimal commas, thousands separators, typographic signs."""

import math
import re
from collections.abc import Iterable

_TYPOGRAPHY = str.maketrans("\N{MINUS SIGN}\N{EN DASH}DdE", "--eee", "\"'\N{RIGHT SINGLE QUOTATION MARK}")
_SPACED_THOUSANDS = re.compile(r"[-+]?\d{1,3}(\s\d{3})+([.,]\d*)?")
_GROUPED = {
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_PLAIN = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?")
_MISSING = re.compile(r"|[-+]?(nan|inf|infinity)|n/?a|null|none|missing|-+|\?|#(n/a|\S+[!?])", re.IGNORECASE)


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(_tidy(cell)) for pattern in (_PLAIN, *_GROUPED.values()))


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell.strip()) is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first number that can be read only one way; None if all are like 12 or 1,234."""
    for cell in map(_tidy, filter(is_number, cells)):
        marks = re.findall("[.,]", cell)
        if marks and (len(set(marks)) == 2 or not _GROUPED[marks[0]].fullmatch(cell)):
            return marks[-1]
    return None


def to_number(cell: str, mark: str | None, stated: bool = False) -> float:
    """The cell's value in a file with this decimal mark, or NaN if it has none or `two_readings`."""
    text = _tidy(cell)
    for separator, grouped in _GROUPED.items():
        several = len(re.findall("[.,]", text)) > 1
        if grouped.fullmatch(text) and (several or separator != (mark or ".")):
            text = text.replace(separator, "") if several or stated else ""
            break
    return float(text.replace(",", ".")) if _PLAIN.fullmatch(text) else math.nan


def fault(cell: str) -> str:
    """Why `to_number` gave no finite value. It completes "the cell ..."."""
    cell, text = cell.strip(), _tidy(cell)
    if is_missing(cell):
        return f"{f'holds {cell!r}' if cell else 'is empty'}. Gaps cannot be read: fill in the value."
    if any(grouped.fullmatch(text) for grouped in _GROUPED.values()):
        readings = f"{re.sub('[.,]', '', text)} or {text.replace(',', '.')}"
        return f"holds {cell!r}, which could be {readings}. Say which mark is `decimal`."
    return f"holds {cell[:40]!r}, but must hold a number and nothing else."


def _tidy(cell: str) -> str:
    text = cell.strip().translate(_TYPOGRAPHY)
    return re.sub(r"\s", "", text) if _SPACED_THOUSANDS.fullmatch(text) else text
