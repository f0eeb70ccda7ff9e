"""Numbers as spreadsheets print them: decimal commas, thousands separators, typographic signs."""

import math
import re
from collections.abc import Iterable

from iclpde_errors import InputError

_TYPOGRAPHY = str.maketrans("\N{MINUS SIGN}\N{EN DASH}DdE", "--eee", "\"'\N{RIGHT SINGLE QUOTATION MARK}")
_SPACED_THOUSANDS = re.compile(r"[-+]?\d{1,3}(\s\d{3})+([.,]\d*)?")
_NUMERAL = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?")
_GROUPED = {
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_MISSING = re.compile(r"|[-+]?(nan|inf|infinity)|n/?a|null|none|missing|-+|\?|#(n/a|\S+[!?])", re.IGNORECASE)


def is_number(cell: str) -> bool:
    return _NUMERAL.fullmatch(_tidy(cell)) is not None


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell.strip()) is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first number that can be read only one way; None if all are like 12 or 1,234."""
    for cell in map(_tidy, cells):
        marks = re.findall("[.,]", cell)
        if not marks or not _NUMERAL.fullmatch(cell):
            continue
        if len(set(marks)) == 2 or not _GROUPED[marks[0]].fullmatch(cell):
            return marks[-1]
    return None


def to_number(cell: str, mark: str | None) -> float:
    """The value of `cell` in a file with that decimal mark. A ValueError completes "the cell ..."."""
    text = _tidy(cell)
    if is_missing(cell):
        found = f"holds {cell.strip()!r}" if cell.strip() else "is empty"
        raise InputError(f"{found}. Gaps cannot be read: fill in the value.")
    for separator, grouped in _GROUPED.items():
        if grouped.fullmatch(text) and len(re.findall("[.,]", text)) > 1:
            text = text.replace(separator, "")
            break
        if grouped.fullmatch(text) and separator != (mark or "."):
            raise InputError(
                f"holds {cell.strip()!r}, which could be {text.replace(separator, '')} or "
                f"{text.replace(',', '.')}. Save it with decimal points and no thousands separators."
            )
    text = text.replace(",", ".")
    if not _NUMERAL.fullmatch(text) or text.count(".") > 1 or not math.isfinite(float(text)):
        raise InputError(f"holds {cell.strip()[:40]!r}, but must hold a number and nothing else.")
    return float(text)


def _tidy(cell: str) -> str:
    text = cell.strip().translate(_TYPOGRAPHY)
    return re.sub(r"\s", "", text) if _SPACED_THOUSANDS.fullmatch(text) else text
