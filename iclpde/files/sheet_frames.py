"""Finds t, x and u in a sheet: a matrix under a header, a row per point, or a bare matrix."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import mode

import numpy as np
import pandas as pd

from conservation.records import MOST_COMPONENTS
from iclpde.files.clocks import CLOCK, DATE, is_time, seconds
from iclpde.files.frames import Axis, Frames, axis_named, best_named, first_word, spaced
from iclpde.files.layout import Layout
from iclpde.files.numerals import decimal_mark, fault, is_number, to_number
from iclpde.files.sheets import Sheet
from iclpde.files.tables import counts, doubt, has_index
from iclpde_errors import InputError

# A prefix such as "x=", a number, and a unit.
_LABEL = re.compile(r"([^\d.,+\N{MINUS SIGN}-]*)(.*\d\.?)(\D*)")


def frames_in_sheet(sheet: Sheet, layout: Layout) -> Frames:
    sheet = _with_one_time_column(sheet)
    if has_index(sheet) and any(axis_named(cell) for cells in sheet.headers.values() for cell in cells[1:]):
        sheet = replace(sheet, body=sheet.body.iloc[:, 1:])
    names = [cells for cells in sheet.headers.values() if layout.time in cells or not _are_labels(cells)]
    stated = layout.time, layout.position
    names.sort(key=lambda cells: sum(bool(axis_named(cell)) or cell in stated for cell in cells))
    return (_from_points(sheet, names[-1], layout) if names else None) or _from_matrix(sheet, layout)


def _with_one_time_column(sheet: Sheet) -> Sheet:
    """A column of dates takes in the clock times beside it."""
    first = sheet.body.iloc[0].astype(str)
    for date, clock in zip(first.index, first.index[1:], strict=False):
        if DATE.fullmatch(first[date]) and ":" not in first[date] and CLOCK.fullmatch(first[clock]):
            body = sheet.body.drop(columns=date)
            body[clock] = sheet.body[date].str.strip() + " " + sheet.body[clock]
            return replace(sheet, body=body)
    return sheet


def _are_labels(cells: list[str]) -> bool:
    """Whether most of a header's cells after its corner are numbered."""
    return sum(is_time(cell) or bool(_LABEL.fullmatch(cell)) for cell in cells[1:20]) > len(cells[1:20]) / 2


def column_axis(sheet: Sheet, column: int, layout: Layout, source: str, of_time: bool) -> Axis:
    def place(index: int) -> str:
        return f"{sheet.path}, row {sheet.body.index[index]}"

    if of_time and (layout.date_format or is_time(str(sheet.body[column].iloc[0]))):
        return _clock_axis(sheet.body[column], layout, place, source)
    return Axis(sheet.numbers([column])[:, 0], place, source)


def _clock_axis(cells: pd.Series, layout: Layout, place: Callable[[int], str], source: str) -> Axis:
    values, start = seconds(cells, layout.date_format, place)
    return Axis(values, place, f"{source}, as seconds from {start}", str(start))


def _from_points(sheet: Sheet, names: list[str], layout: Layout) -> Frames | None:
    """A row per point. None unless these names, or a column of dates, show where the times are."""
    headings = dict(zip(sheet.body.columns, names, strict=True))
    free = {column: first_word(heading) for column, heading in headings.items()}

    def take(role: str, stated: str | None, option: str, others: Sequence[int] = ()) -> int:
        """The stated column, or the best named, or the only one of the `others`."""
        found = [k for k in free if headings[k] == stated] if stated else best_named(free, role) or others
        if len(found) != 1:
            listed = ", ".join(map(repr, names[:12]))
            raise InputError(f"{sheet.path} has the columns {listed}. Say with {option} which is {role}.")
        del free[found[0]]
        return found[0]

    dated = [k for k in free if is_time(str(sheet.body[k].iloc[0]))]
    if len(names) < 3 or not (layout.time or dated or best_named(free, "t")):
        return None
    time = take("t", layout.time or (headings[dated[0]] if len(dated) == 1 else None), "--time")
    if sheet.body[time].is_unique and (layout.dx or not (layout.position or best_named(free, "x"))):
        return None  # a frame per row
    t = column_axis(sheet, time, layout, f"column {headings[time]!r}", of_time=True)
    times, first_t, frame = np.unique(t.values, return_index=True, return_inverse=True)
    numeric = [k for k in free if not sheet.is_text(k) and headings[k] not in ("", layout.array)]
    per_frame = [k for k in numeric if sheet.body[k].nunique() * len(times) == len(frame)]
    position = take("x", layout.position, "--position", per_frame)
    # A column that only follows the time or the position, such as a sensor's number, is no component.
    fields = [
        k for k in numeric if k != position and not any(_follows(sheet, k, axis) for axis in (time, position))
    ]
    if layout.array and layout.array not in names:
        values = [take("u", name, "--array") for name in re.split(r"\s*,\s*", layout.array)]
    elif not layout.array and 1 < len(fields) <= MOST_COMPONENTS:
        values = fields
    else:
        values = [take("u", layout.array, "--array", [k for k in numeric if k != position])]
    x = column_axis(sheet, position, layout, f"column {headings[position]!r}", of_time=False)
    u = sheet.numbers(values, gaps=True)
    positions, first_x, cell = np.unique(x.values, return_index=True, return_inverse=True)
    slots, first = np.unique(frame * len(positions) + cell, return_index=True)
    if len(slots) < len(u):
        again = np.setdiff1d(np.arange(len(u)), first)[0]
        raise InputError(
            f"{t.place(again)}: t = {t.values[again]:.10g}, x = {x.values[again]:.10g} appears twice. Remove one."
        )
    if len(slots) < len(times) * len(positions) / 4:
        raise InputError(
            f"{sheet.path} has {len(u)} rows for {len(times)} times and {len(positions)} positions, so most values "
            "would be gaps. The frames must share their positions, and the points of a frame their time."
        )
    grid = np.full((len(times), len(values), len(positions)), np.nan)
    grid[frame, :, cell] = u
    components = tuple(headings[k] for k in values)
    return Frames(
        Axis(times, lambda index: t.place(first_t[index]), t.source, t.origin),
        Axis(positions, lambda index: x.place(first_x[index]), x.source),
        grid if len(values) > 1 else grid[:, 0],
        f"column{'s' * (len(values) > 1)} {', '.join(map(repr, components))}",
        components if len(values) > 1 else (),
    )


def _follows(sheet: Sheet, column: int, axis: int) -> bool:
    return bool(sheet.body.groupby(axis)[column].nunique().max() <= 1)


def _from_matrix(sheet: Sheet, layout: Layout) -> Frames:
    """The first column gives the rows' axis, and a header the columns'. A stated spacing stands in for either."""
    path, body = sheet.path, sheet.body
    labelled = [(row, cells) for row, cells in sheet.headers.items() if _are_labels(cells)]
    row, (corner, *labels) = (labelled or [*sheet.headers.items()] or [(0, [""])])[-1]
    # pandas names the rows' axis on a line of its own, below a header that starts with the columns' axis.
    alone = [[*filter(None, cells)] for number, cells in sheet.above.items() if number > row > 0]
    corner = next((cells[0] for cells in alone if len(cells) == 1 and axis_named(cells[0])), corner)
    named = "t" if is_time(str(body.iat[0, 0])) or corner == layout.time else axis_named(corner)
    if labels and not named:  # columns such as "12:30", "t=0.1" or "x=0.5" leave the other axis to the rows
        prefix = re.match(r"([tx])\s*=", labels[0].lower())
        named = "x" if is_time(labels[0]) else prefix and {"t": "x", "x": "t"}[prefix[1]]
    steps = {"t": layout.dt, "x": layout.dx}
    if not (layout.axes or named or all(steps.values())):
        raise InputError(
            f"{path}, row {row}: the header starts with {corner!r}, so the rows could be times or positions. "
            "Write t or x there, or give --axes."
            if labelled
            else f"{path}, row {body.index[0]}: these numbers have no header that gives the positions, as in "
            "t,0.005,0.015,... Add one, or give --dt and --dx. For a row per point, give --time and --position."
        )
    down, across = (layout.axes or ("x,t" if named == "x" else "t,x")).split(",")

    # Even where a spacing stands in for them, the rows' labels are there if the header leaves a corner for them.
    has_corner = row and not _LABEL.fullmatch(corner) and (labelled or not corner)
    columns = list(body.columns[1:] if named or has_corner or not steps[down] else body.columns)
    u = sheet.numbers(columns, gaps=True)
    if len(columns) == body.shape[1] and not layout.axes and _rises_evenly(u[1:, 0]):
        raise InputError(
            f"{path}: its first column rises evenly, as times do. If it holds them, give --axes t,x and no --dt. "
            "If it holds u, give --axes t,x too."
        )
    if not row and steps[across] and len(columns) > 2 and counts(u[0]):  # pandas' numbers for the columns
        u, sheet = u[1:], replace(sheet, body=body.iloc[1:])
    if not labelled and steps[down] and (lost := doubt(sheet)):
        raise InputError(lost)
    if step := steps[down]:
        rows = spaced(down, len(u), step)
    else:
        rows = column_axis(sheet, body.columns[0], layout, "rows", of_time=down == "t")
    if step := steps[across]:
        header = spaced(across, len(columns), step)
    else:
        header = _header_axis(sheet, row, labels, across, layout)
    return Frames(rows, header, u, "the matrix") if down == "t" else Frames(header, rows, u.T, "the matrix")


def _rises_evenly(values: np.ndarray) -> bool:
    rises = np.diff(np.unique(values))
    return len(rises) > 1 and np.allclose(rises, rises[0]) and bool((np.diff(values) >= 0).all())


def _header_axis(sheet: Sheet, row: int, labels: list[str], name: str, layout: Layout) -> Axis:
    def place(index: int) -> str:
        return sheet.place(row, sheet.body.columns[index + 1])

    if labels and name == "t" and (layout.date_format or is_time(labels[0])):
        return _clock_axis(pd.Series(labels), layout, place, "columns")
    # R writes -1e-04 as X.1e.04.
    hyphened = all(re.match(r"[A-Za-z]+-\d", label) for label in labels)  # T-5 is not at -5
    tidy = [label.replace("-", "", 1) if hyphened else label for label in labels]
    matches = [_LABEL.fullmatch(re.sub(r"(^X|\de)\.(?=\d)", r"\1-", label)) for label in tidy]
    parts = [m.groups() if m else ("", label, "") for m, label in zip(matches, labels, strict=True)]
    prefix, unit = mode([(a, b) for a, _, b in parts] or [("", "")])
    numerals = [numeral if (a, b) == (prefix, unit) else f"{a}{numeral}{b}?" for a, numeral, b in parts]
    mark = layout.decimal or decimal_mark(numerals) or sheet.decimal
    values = np.array([to_number(numeral, mark, sheet.stated) for numeral in numerals])
    if not any(map(is_number, numerals)) or (prefix and "=" not in prefix and counts(values)):
        raise InputError(
            f"{sheet.path} has no header that gives the {'times' if name == 't' else 'positions'}, as in "
            f"t,0.005,0.015,... Add one, or give --d{name}."
        )
    if not np.isfinite(values).all():
        index = int(np.argmin(np.isfinite(values)))
        raise InputError(f"{place(index)}: the cell {fault(labels[index])}")
    return Axis(values, place, "columns")
