"""The columns of a table of f or u: which of them only say where a row belongs, and which pair each is."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from os.path import commonprefix
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from elliptic.arrays import Array, Indices
from iclpde.files.tables import INDEX_NAMES, counts
from iclpde_errors import InputError

_UNIT = re.compile(r"\s+[(\[].*|\[.*")
_AXIS = re.compile(r"(?:coord\w*?|pos\w*?)?[\W_]*([xyz])[\W_]*(?:coord\w*|pos\w*|\(.*)?|points[:_]([012])")


@dataclass(frozen=True, eq=False)
class Columns:
    """`values` is (columns, places), and each of `headers` names the columns."""

    path: Path
    values: Array
    headers: Sequence[list[str]] = ()

    def select(self, columns: Sequence[int], rows: Indices | slice = slice(None)) -> "Columns":
        headers = [[names[k] for k in columns] for names in self.headers]
        return replace(self, values=self.values[list(columns)][:, rows], headers=headers)

    def named_axes(self, dimension: int) -> list[int]:
        """The columns headed x, y and z, in that order; none unless all of this dimension's are there."""
        for names in self.headers:
            matches = [_AXIS.fullmatch(_plain(name)) for name in names]
            axes = [match and (match[1] or "xyz"[int(match[2])]) for match in matches]
            if all(axes.count(axis) == 1 for axis in "xyz"[:dimension]):
                return [axes.index(axis) for axis in "xyz" if axis in axes]
        return []


def without_labels(table: Columns, places: Array, dimension: int, most: int) -> Columns:
    """Drop the columns that say which of `places` (count, 3) a row is, and put the rows in their order.

    Columns without a telling name count as such if they come first or last, and are at most `most`.
    """
    count, axes = len(table.values), table.named_axes(dimension)
    numbers = [k for k in range(count) if any(_plain(names[k]) in INDEX_NAMES for names in table.headers)]
    numbers = [k for k in numbers if not np.any(table.values[k] % 1) and np.ptp(table.values[k])]
    if not numbers and most > 0 and len(places) > 2 and counts(table.values[0]) and 0 not in axes:
        numbers = [0]

    def dropping(labels: Sequence[int], rows: Indices) -> Columns:
        return table.select([k for k in range(count) if k not in labels], rows)

    if 0 < len(axes) < count:
        rows = _rows(table.values[axes[:dimension]], places)
        if rows is None:
            ends = (table.values[axes[:dimension]].T, places[:, :dimension])
            found, needed = (f"{points.min(0).tolist()} to {points.max(0).tolist()}" for points in ends)
            raise InputError(
                f"{table.path}: its coordinates, which span {found}, are not the mesh's nodes or the "
                f"sensors, which span {needed}. Check their units, or rename the columns if they are pairs."
            )
        return dropping(numbers + axes, rows)

    width = np.flatnonzero(np.ptp(places, axis=0)).max(initial=0) + 1
    for size in range(3, width - 1, -1):  # the plane's own z may be there too
        for start in (len(numbers), 0, count - size):
            labels = sorted({*numbers, *range(start, start + size)})
            fits = 0 <= start <= count - size and len(labels) <= most
            if fits and (rows := _rows(table.values[start : start + size], places)) is not None:
                return dropping(labels, rows)
    ranks = [np.argsort(table.values[k]) for k in numbers if counts(np.sort(table.values[k]))]
    return dropping(numbers, ranks[0] if ranks else np.arange(len(places)))


def partners(f: Columns, u: Columns) -> list[int]:
    """The column of f for each column of u: that of the same name, or else that in the same place."""
    spellings: list[Callable[[str], str]] = [str.strip, _plain]
    headers = [
        ([*map(spell, one)], [*map(spell, other)])
        for spell, one, other in product(spellings, f.headers, u.headers)
    ]
    headers += [(_differences(one), _differences(other)) for one, other in headers]
    headers = [names for names in headers if all(len(set(row)) == len(row) for row in names)]
    for in_f, in_u in headers:
        if set(in_f) == set(in_u):
            return [in_f.index(name) for name in in_u]
    for in_f, in_u in headers:
        for place, name in enumerate(in_u):
            if name in in_f and in_f[place] != name and not name.isdigit():
                raise InputError(
                    f"{f.path} and {u.path} have {name!r} in different columns, but their other names do "
                    "not all match. Give the two columns of each pair the same name."
                )
    return list(range(len(u.values)))


def _plain(name: str) -> str:
    """In lower case, and without a unit in brackets."""
    return _UNIT.sub("", name.strip().casefold()) or name.strip()


def _differences(names: list[str]) -> list[str]:
    """Without the start and the end that they all share, so that f_2 matches u_2."""
    start, end = (len(commonprefix([name[::way] for name in names])) for way in (1, -1))  # noqa: RUF071
    return [name[start : len(name) - end] for name in names]


def _rows(coordinates: Array, places: Array) -> Indices | None:
    """The row of each place, if these coordinates (axes, rows) are the places, perhaps rounded."""
    tolerance = 1e-3 * np.ptp(places, axis=0).max() + 1e-5 * abs(places).max()
    places = places[:, : len(coordinates)]
    gaps = abs(np.sort(coordinates, 1) - np.sort(places.T, 1)).max(1)
    if gaps.max() > tolerance or np.ptp(coordinates[np.ptp(places, axis=0) == 0], axis=1).any():
        return None  # a small u is near a constant z, but not constant
    distances, rows = KDTree(coordinates.T).query(places)
    if distances.max() <= 2 * tolerance and len(np.unique(rows)) == len(rows):
        return rows
    return np.arange(len(places)) if abs(coordinates.T - places).max() <= tolerance else None
