"""The table of `forecast --ends`: the values in a record's two end cells, at times during the forecast."""

from pathlib import Path

import numpy as np

from iclpde.files.layout import Layout
from iclpde.files.output import PathLike
from iclpde.files.records import Record
from iclpde_errors import InputError


def read_ends(
    path: PathLike, record: Record, date_format: str | None
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """(t, left, right), with None for a side that has no column. A system has columns such as left_h and left_m."""
    import pandas as pd

    from iclpde.files.frames import axis_named
    from iclpde.files.sheet_frames import column_axis
    from iclpde.files.sheets import read_sheet

    sheet = read_sheet(Path(path), Layout())
    wanted = [[f"{side}_{name}" for name in record.names] or [side] for side in ("left", "right")]
    header = next((cells for cells in sheet.headers.values() if "t" in map(axis_named, cells)), [])
    columns = {
        "t" if axis_named(cell) == "t" else cell.strip().lower(): column
        for cell, column in zip(header, sheet.body.columns, strict=False)
    }
    found = [[columns[name.lower()] for name in side if name.lower() in columns] for side in wanted]
    if not any(found) or any(0 < len(side) < len(wanted[0]) for side in found):
        listed = ", ".join(["t", *wanted[0], *wanted[1]])
        raise InputError(
            f"{path} needs a header with the columns {listed}. Those of one side may be left out."
        )

    times = column_axis(sheet, columns["t"], Layout(date_format=date_format), "", of_time=True)
    if times.origin and not record.origin:
        raise InputError(
            f"{path} has dates or clock times, but the record has none. Give t as the record does."
        )
    shift = (pd.Timestamp(times.origin) - pd.Timestamp(record.origin)).total_seconds() if times.origin else 0
    order = np.argsort(times.values)
    left, right = (
        sheet.numbers(side, gaps=True)[order].reshape(-1, *record.u.shape[1:-1]) if side else None
        for side in found
    )
    return times.values[order] + shift, left, right
