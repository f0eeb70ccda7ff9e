"""Joins a table's rows to the nodes or sensors by their labels, and refuses labels that leave the order in doubt."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from elliptic.arrays import Array, Indices
from iclpde.files.sheets import LABEL
from iclpde.files.tables import INDEX, Table, counts
from iclpde_errors import InputError

ADVICE = (
    'Use the same labels in both, or say which column is the `label`; label = "" takes the rows in order.'
)


@dataclass(frozen=True, eq=False)
class Places:
    """The "nodes" or "sensors" at `points` (count, 3), of which the coordinates `axes` count."""

    kind: str
    points: Array
    axes: list[int]
    labels: dict[str, pd.Index]

    def has(self, labels: pd.Index) -> bool:
        """Whether these name places, each a different one."""
        return labels.is_unique and any(_within(labels, own) for own in self.labels.values())


def rows_by_label(table: Table, places: Places) -> tuple[str | None, Indices]:
    """The heading that decides, if any does, and the row of each place: -1 if it has none."""
    # Names count before row numbers. A column with repeats holds remarks, unless there is no other.
    unique = {key: labels for key, labels in table.labels.items() if key != INDEX and labels.is_unique}
    own, theirs = unique or table.labels, places.labels
    orders = {(key, name): _orders(key, own[key], name, places) for key, name in product(own, theirs)}
    # Of the columns that fit, prefer those of one kind (row numbers, or names), and then those of one heading.
    pairs = [pair for pair in orders if orders[pair]]
    pairs = [(key, name) for key, name in pairs if (key == INDEX) == (name == INDEX)] or pairs
    pairs = [(key, name) for key, name in pairs if key == name] or pairs
    if found := [order for pair in pairs for order in orders[pair]]:
        if any(not np.array_equal(order, found[0]) for order in found):
            raise InputError(
                f"{table.source}: its labels fit the {places.kind} in more than one way. {ADVICE}"
            )
        return pairs[0][0], found[0]
    for key, labels in own.items():
        names = [other for name, other in theirs.items() if INDEX not in (key, name)]
        if doubt := _doubt(key, labels, places.kind, names):
            raise InputError(f"{table.source}: {doubt}. {ADVICE}")
        if places.kind == "nodes" and labels.dtype.kind == "i" and _shuffled(labels):
            return key, np.argsort(labels)
    return None, np.arange(len(places.points))


def _orders(key: str, own: pd.Index, name: str, places: Places) -> list[Indices]:
    """The row orders that follow if the table's labels under `key` are the places' labels under `name`."""
    theirs = places.labels[name]
    if not own.is_unique or not _within(own, theirs):
        return []
    matched = own.get_indexer(theirs)
    if name == INDEX and (_counts(own) or _counts(theirs)):
        return [matched, np.arange(len(theirs))]  # numbers that only count may have been added after a sort
    if key == INDEX != name and (places.kind == "nodes" or _counts(own)):
        return []  # the table's own row numbers name no place
    return [matched]


def _doubt(key: str, labels: pd.Index, kind: str, theirs: list[pd.Index]) -> str:
    """Why labels that match none of `theirs` cannot be passed over or taken as places in the file, if so."""
    if any(map(labels.equals, theirs)):
        return ""
    if not labels.is_unique:
        named = LABEL.fullmatch(key) or any(labels.isin(other).all() for other in theirs)
        return f"the label {str(labels[labels.duplicated()][0])!r} appears twice" * bool(named)
    for other in theirs:
        related = other.is_unique or labels.isin(other).any()
        if related and (not _counts(labels) or _shuffled(other)):
            strays = labels[~labels.isin(other)]
            return f"{str(strays[0])!r} is none of the {kind}" if len(strays) else f"two {kind} share a label"
    # Nodes are numbered by their place in the mesh file. Sensors without labels may or may not be.
    out_of_order = labels.dtype.kind == "i" and _shuffled(labels)
    if out_of_order and is_permutation(_numbers(labels)) == (kind == "sensors"):
        return f"its rows have numbers out of order, but the {kind} have no such numbers"
    return ""


def _counts(labels: pd.Index) -> bool:
    return counts(_numbers(labels))


def is_permutation(numbers: Array) -> bool:
    """Of 0, 1, ... or of 1, 2, ..."""
    return numbers.min() in (0, 1) and bool(np.all(np.diff(np.sort(numbers)) == 1))


def _within(labels: pd.Index, others: pd.Index) -> bool:
    return others.is_unique and bool(labels.isin(others).all())


def _numbers(labels: pd.Index) -> Array:
    """The last number in each label, or NaN."""
    if labels.dtype.kind != "i":
        labels = labels.astype(str).str.extract(r"(\d+)\D*$", expand=False)
    return np.asarray(labels.astype(float))


def _shuffled(labels: pd.Index) -> bool:
    return bool((np.diff(_numbers(labels)) < 0).any())
