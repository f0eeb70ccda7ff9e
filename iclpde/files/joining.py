"""Which node or sensor each row of a table belongs to, and which column of f goes with each column of u."""

import re
from collections.abc import Callable
from itertools import product

import numpy as np
from scipy.spatial import KDTree

from elliptic.arrays import Array, Indices
from iclpde.files.labels import Places, is_permutation, rows_by_label
from iclpde.files.tables import INDEX, Table, as_labels, plain
from iclpde_errors import InputError

VOCABULARIES = [
    ("x", "y", "z"),
    ("east(ing)?", "north(ing)?", "z|elevation"),
    ("lon(g|gitude)?", "lat(itude)?", "z|elevation"),
    ("points[:_]0", "points[:_]1", "points[:_]2"),
]
_HEADING = r"(coord\w*?|pos\w*?|utm)?[\W_]*({})[\W_]*(coord\w*|pos\w*|[ck]?m|mm|\(.*)?"
# Among the sensors' few columns, a word anywhere in a heading is enough.
_LOOSE = [("x1", "x2", "x3"), *VOCABULARIES, ("e|rechtswert|ost", "n|hochwert|nord", "z")]
_EXTRAS = re.compile(r"points[:_]magnitude|vtk.*")  # that ParaView adds


def named_axes(table: Table, loosely: bool = False) -> dict[int, int]:
    """The column of each coordinate that a header names once, in the first vocabulary that names most."""
    form, found = r"(.*[\W_])?({})([\W_].*)?" if loosely else _HEADING, []
    for names, vocabulary in product(table.headers, _LOOSE if loosely else VOCABULARIES):
        patterns = [re.compile(form.format(word)) for word in vocabulary]
        columns = [[k for k, name in enumerate(names) if p.fullmatch(plain(name))] for p in patterns]
        found.append({axis: k[0] for axis, k in enumerate(columns) if len(k) == 1})
    return max(found, key=len, default={})


def coordinate_columns(table: Table, axes: list[int]) -> list[int]:
    """Those named for these axes. A section that is meshed in x and y may have its data in x and z."""
    named = named_axes(table)
    if named.keys() >= {*axes}:
        return [named[axis] for axis in axes]
    return list(named.values()) if len(named) == len(axes) > 1 else []


def with_unnamed_labels(table: Table, places: Places, spare: int) -> Table:
    """A column of whole numbers labels the rows if the places have one of its name, or if it comes first and
    numbers them."""
    for heading in places.labels.keys() - {INDEX}:
        for column in table.columns_named(heading)[:1]:
            if not (table.values[:, column] % 1).any():
                table, spare = table.labelled_by(column, heading), spare - 1
    first = table.values[:, :1].ravel()
    unnamed = spare > 0 and not table.labels and len(first) > 2 and 0 not in named_axes(table).values()
    if unnamed and not (first % 1).any() and (is_permutation(first) or places.has(as_labels(first))):
        return table.labelled_by(0, "column 1")
    return table


def joined(table: Table, places: Places, spare: int) -> tuple[Table, Indices]:
    """The table without its coordinates, and the row of each place: -1 if it has none.

    Columns without a telling name count as coordinates if they come first or last, and are at most `spare`.
    """
    width, needed = table.width, places.points[:, places.axes]
    named = coordinate_columns(table, places.axes)
    if named and len(named_axes(table)) < width:
        found = table.values[:, named]
        if (rows := _rows_at(found, needed)) is None:
            spans = [f"{points.min(0).tolist()} to {points.max(0).tolist()}" for points in (found, needed)]
            raise InputError(
                f"{table.source}: its coordinates, which span {spans[0]}, are not those of the {places.kind}, which "
                f"span {spans[1]}. Check their units, or list the pairs' `columns`."
            )
        extras = [k for row in table.headers for k, name in enumerate(row) if _EXTRAS.fullmatch(plain(name))]
        return table.without([*named_axes(table).values(), *extras]).saying("rows by their coordinates"), rows
    # Constant coordinates may be there too.
    for axes in [[0, 1, 2], [0, 1], [0]] if places.axes == [0] else [[0, 1, 2], places.axes]:
        for start in (0, width - len(axes)) if len(axes) <= min(spare, width) else ():
            columns = list(range(start, start + len(axes)))
            if (rows := _rows_at(table.values[:, columns], places.points[:, axes])) is not None:
                return table.without(columns).saying("rows by their coordinates"), rows
    heading, rows = rows_by_label(table, places)
    return table.saying("rows in order" if heading is None else f"rows by {heading!r}"), rows


def _rows_at(coordinates: Array, points: Array) -> Indices | None:
    """The row of each point, if these coordinates are the points, perhaps rounded."""
    tolerance = 1e-3 * np.ptp(points, axis=0).max() + 1e-5 * abs(points).max()
    if len(coordinates) != len(points) or np.isnan(coordinates).any():
        return None
    if abs(np.sort(coordinates, 0) - np.sort(points, 0)).max() > tolerance:
        return None
    if np.ptp(coordinates[:, np.ptp(points, axis=0) == 0], axis=0).any():
        return None  # a small u is near a constant z, but not constant
    distances, rows = KDTree(coordinates).query(points)
    if distances.max() <= 2 * tolerance and len(np.unique(rows)) == len(rows):
        return rows
    return np.arange(len(points)) if abs(coordinates - points).max() <= tolerance else None


def partners(f: Table, u: Table) -> list[int]:
    """The column of f for each column of u: that of the same name, or else that in the same place."""
    spellings: list[Callable[[str], str]] = [str.strip, plain]
    every_way = product(spellings, f.headers, u.headers)
    headers = [([*map(spell, one)], [*map(spell, other)]) for spell, one, other in every_way]
    headers += [(_differences(one), _differences(other)) for one, other in headers]
    headers = [names for names in headers if all(len(set(row)) == len(row) for row in names)]
    for in_f, in_u in headers:
        if set(in_f) == set(in_u):
            return [in_f.index(name) for name in in_u]
    for in_f, in_u in headers:
        for place, name in enumerate(in_u):
            if name in in_f and in_f[place] != name and not name.isdigit():
                raise InputError(
                    f"{f.source} and {u.source} have {name!r} in different columns, but their other names do "
                    "not all match. Give the two columns of each pair the same name."
                )
    return list(range(u.width))


def _differences(names: list[str]) -> list[str]:
    """Without the start and the end that they all share, so that f_2 matches u_2."""
    for end, rest in [(0, slice(1, None)), (-1, slice(None, -1))]:
        while all(names) and len({name[end] for name in names}) == 1:
            names = [name[rest] for name in names]
    return names
