"""The tables that a problem's [data] section names, read as its entries say."""

import os
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from elliptic.arrays import Indices
from iclpde.files.gaps import Gaps
from iclpde.files.joining import coordinate_columns, joined, named_axes, with_unnamed_labels
from iclpde.files.labels import Places, is_permutation
from iclpde.files.layout import Layout
from iclpde.files.problem import ProblemFile
from iclpde.files.schema import TableEntry, validated
from iclpde.files.tables import INDEX, Table, as_labels, counts, labelled_table, plain
from iclpde_errors import InputError


def table_at(
    problem: ProblemFile, key: str, given: Any, places: Places, kept: int = 0
) -> tuple[Table, Indices]:
    """The table `given` under this key, and each place's row in it. At least `kept` columns are values.

    u and its noise may have gaps. Empty rows count as gaps only where the number of rows needs them.
    """
    try:
        return _joined_table(problem, key, given, places, kept, "none")
    except InputError:
        if key not in ("u", "noise"):
            raise
    try:
        return _joined_table(problem, key, given, places, kept, "cells")
    except InputError:
        with suppress(InputError):
            return _joined_table(problem, key, given, places, kept, "rows")
        raise


def _joined_table(
    problem: ProblemFile, key: str, given: Any, places: Places, kept: int, gaps: Gaps
) -> tuple[Table, Indices]:
    """It may be saved either way round."""
    table, entry = _table(problem, key, given, gaps)
    count, (height, width) = len(places.points), table.values.shape
    ways = {None: [table, table.transposed()], False: [table], True: [table.transposed()]}[entry.transpose]
    if entry.label is None:
        ways = [with_unnamed_labels(way, places, way.width - kept) for way in ways]
    # Labels that the places know show which way round it is, and then some places may be missing.
    named = [way for way in ways if any(places.has(v) for k, v in way.labels.items() if k != INDEX)]
    for way in [] if table.doubtful and height != count else named + ways:
        if len(way.values) == count + 1 and counts(way.values[0]) and not way.labels:  # pandas' header
            way = replace(way, values=way.values[1:], headers=[[f"{k:g}" for k in way.values[0]]])
        if len(way.values) == count or way in named:
            way, rows = joined(way, places, way.width - kept)
            if not way.width:
                raise InputError(
                    f"{way.source} holds only positions or labels. Add a column of {key} per pair."
                )
            return way, rows
    hint = _size_hint(problem, table, places)
    raise InputError(
        f"{table.source} has {height} rows of {width}, but there are {count} {places.kind}. {hint}"
    )


def _size_hint(problem: ProblemFile, table: Table, places: Places) -> str:
    """The likeliest reason why the table does not have a row per place."""
    if table.doubtful or (table.lost and len(table.values) == len(places.points) - 1):
        return table.lost
    for own, theirs in product(table.labels.values(), places.labels.values()):
        if own.isin(theirs).any() and len(strays := own.difference(theirs)):
            return f"{str(strays[0])!r} is none of them."
    if places.kind == "sensors":
        return "Give a row per sensor, in the order of `sensors` or with their labels."
    if problem.cells:
        return "Check `cells` and `element`, which set the nodes of a built-in mesh, or list `sensors`."
    return "Give a row for every node of the mesh file, boundary and unused ones included, or list `sensors`."


def read_sensors(problem: ProblemFile, given: Any) -> tuple[Places, str]:
    """The sensors, and how they were read."""
    (table, entry), domain = _table(problem, "sensors", given), problem.domain
    axes = domain.axes
    if table.doubtful:
        raise InputError(table.lost)
    in_columns = table.width == len(axes) or named_axes(table) or _in_space(table, axes)
    if entry.transpose or (entry.transpose is None and len(table.values) == len(axes) and not in_columns):
        table = table.transposed()
    columns = list(range(len(entry.columns))) or coordinate_columns(table, axes)
    if not columns:
        if table.width > len(axes) and len(table.values) > 2 and is_permutation(table.values[:, 0]):
            table = table.labelled_by(0, "column 1")
        columns = list(axes if _in_space(table, axes) else range(table.width))
        for axis, column in named_axes(table, loosely=True).items():  # such as POINT_X beside "depth"
            if axis in axes and column in columns:
                columns.insert(axes.index(axis), columns.pop(columns.index(column)))
    if len(columns) != len(axes):
        raise InputError(
            f"{problem.where('sensors', 'data')} has {len(columns)} columns, but it needs {len(axes)} coordinates "
            f"for each sensor. Head them {', '.join(domain.axis_names)}, or list the `columns`."
        )
    points = np.tile(domain.points[domain.rows[0]], (len(table.values), 1))
    points[:, axes] = table.values[:, columns]
    labels, rest = dict(table.labels), table.without([*columns, *named_axes(table).values()])
    for heading, values in zip(next(iter(rest.headers), []), rest.values.T, strict=False):
        if entry.label is None and not (values % 1).any() and len(set(values)) == len(values):
            labels[plain(heading)] = as_labels(values)
    names = [repr(table.headers[0][k]) if table.headers else f"column {k + 1}" for k in columns]
    choice = f"{', '.join(domain.axis_names)} = {', '.join(names)}"
    return Places("sensors", points, axes, labels), f"{len(points):,} sensors from {table.source} ({choice})"


def _in_space(table: Table, axes: list[int]) -> bool:
    """Whether the columns are x, y and perhaps z, with those constant along which the mesh does not extend."""
    fits = max(axes) < table.width <= 3 and len(table.values) > 1
    return fits and not np.ptp(table.without(axes).values, axis=0).any()


def _table(problem: ProblemFile, key: str, given: Any, gaps: Gaps = "none") -> tuple[Table, TableEntry]:
    place = problem.where(key, "data")
    entry = validated(given, TableEntry, place) if isinstance(given, dict) else TableEntry(given)
    file = problem.locate(entry.file) if isinstance(entry.file, str | os.PathLike) else entry.file
    if isinstance(file, os.PathLike) and not os.path.exists(file):
        formulas = ', or formulas in brackets such as ["1", "x"]' * key.endswith("f")
        raise InputError(f"{place} is {entry.file!r}, but it needs the name of a file that exists{formulas}.")
    layout = Layout(sheet=entry.sheet, array=entry.array, delimiter=entry.delimiter, decimal=entry.decimal)
    table = labelled_table(file, key, layout, entry.columns, gaps)

    def column(name: str) -> int:
        if len(found := table.columns_named(name)) != 1:
            raise InputError(f"{place}: {table.source} has {len(found)} columns of numbers named {name!r}.")
        return found[0]

    if entry.label is not None:
        label = plain(entry.label)
        table = table.labelled_by(column(label), label) if label and label not in table.labels else table
        table = replace(table, labels={label: table.labels[label]} if label else {})
    if chosen := [column(name) for name in entry.columns]:
        coordinates = [] if key == "sensors" else coordinate_columns(table, problem.domain.axes)
        table = table.only(list(dict.fromkeys(chosen + coordinates)))
    return table, entry
