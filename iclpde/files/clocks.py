"""Dates and clock times, as seconds from the first of them."""

import re
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from iclpde_errors import InputError

DAY = 86_400
_CLOCK = r"\d+:\d\d(:\d\d)?([.,]\d+)?"
CLOCK = re.compile(rf"\s*(\d+ days?,? )?{_CLOCK}\s*([ap]m)?\s*", re.IGNORECASE)
DATE = re.compile(
    r"\s*(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){1,2}|\d\d?[- .]+[a-z]{3,9}[- .,]+\d{2,4}"
    rf"|[a-z]{{3,9}}\.? \d\d?,? \d{{4}})([ ,T]+{_CLOCK}.*)?\s*",
    re.IGNORECASE,
)


def is_time(cell: str) -> bool:
    return bool(CLOCK.fullmatch(cell) or DATE.fullmatch(cell))


def seconds(cells: pd.Series, date_format: str | None, place: Callable[[int], str]) -> tuple[np.ndarray, str]:
    """The seconds from the earliest cell, and that cell's time. `place(i)` says where cell i stands."""
    cells = cells.astype(str).str.strip().str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    if date_format is None and CLOCK.fullmatch(cells.iloc[0]):
        return _from_clock(cells, place)
    readings = [_parsed(cells, form) for form in ([date_format] if date_format else _formats(cells.iloc[0]))]
    whole = [times for times in readings if times.notna().all()]
    if not whole:
        raise _no_time(cells, max(readings, key=pd.Series.count), place)
    elapsed = [(times - times.min()).dt.total_seconds().to_numpy() for times in whole]
    if not np.array_equal(elapsed[0], elapsed[-1]):
        raise InputError(
            f"{place(0)}: in {cells.iloc[0]!r}, either the day or the month could come first. "
            'Give a --date-format, such as "%d/%m/%Y %H:%M".'
        )
    return elapsed[0], cells.iloc[elapsed[0].argmin()]


def _formats(example: str) -> list[str]:
    """The year first means year, month, day, and dots mean day, month, year. Otherwise both orders are tried."""
    if re.match(r"\d{4}-\d\d-\d\d", example):
        return ["ISO8601"]
    example = re.sub(r"(?i)\d+(:[\d:.]+\s*)[ap]m", r"01\1AM", example)  # pandas guesses %p only before noon
    short = re.match(r"\d\d?([-/.])\d\d?\1(?=\d\d(?!\d))", example)  # pandas guesses only four-digit years
    example = f"{short[0]}20{example[short.end() :]}" if short else example
    year_first, dotted = re.match(r"\d{4}", example), re.match(r"\d+\.", example)
    day_first = [False] if year_first else [True] if dotted else [True, False]
    with warnings.catch_warnings(action="ignore"):  # where the example itself rules an order out
        formats = [guess_datetime_format(example, dayfirst=order) or "ISO8601" for order in day_first]
    return [form.replace("%Y", "%y") if short else form for form in formats]


def _parsed(cells: pd.Series, form: str) -> pd.Series:
    try:
        return pd.to_datetime(cells, format=form, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"The date format {form!r} cannot be used: {error}") from None


def _from_clock(cells: pd.Series, place: Callable[[int], str]) -> tuple[np.ndarray, str]:
    """Times of day start after their longest pause, so that a record may run through midnight."""
    if cells.iloc[0][-1].isalpha():  # am or pm
        times = pd.to_datetime(cells, format="mixed", errors="coerce")
        times -= times.dt.normalize()
    else:
        cells = cells.str.replace(r"^(\d+:\d\d\.)", r"0:\1", regex=True)  # a spreadsheet's mm:ss.0
        full = cells.where(cells.str.count(":") == 2, cells + ":00").where(cells.str.fullmatch(CLOCK.pattern))
        times = pd.to_timedelta(full, errors="coerce")
    if times.isna().any():
        raise _no_time(cells, times, place)
    values = times.dt.total_seconds().to_numpy()
    steps = np.round(np.diff(values) % DAY, 9)
    if len(steps) and 0 < steps.min() == steps.max() < DAY / 2:  # in order, perhaps over several days
        return steps[0] * np.arange(len(values)), cells.iloc[0]
    if values.max() >= DAY:
        return values - values.min(), cells.iloc[values.argmin()]
    distinct = np.unique(values)
    pauses = np.diff(distinct, prepend=distinct[-1] - DAY)
    start = distinct[pauses.argmax()] if np.ptp(pauses) else values[0]
    return np.round((values - start) % DAY, 9), cells.iloc[np.argmax(values == start)]


def _no_time(cells: pd.Series, times: pd.Series, place: Callable[[int], str]) -> InputError:
    index = int(times.isna().argmax())
    return InputError(
        f"{place(index)}: {cells.iloc[index][:40]!r} is no date or time in the form of the others. "
        "Mend it, or give a --date-format."
    )
