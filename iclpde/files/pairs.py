"""The [data] section of a problem file: pairs (f, u), sensors and new sources."""

import os
import sys
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from elliptic import AtNodes, FiniteElements, Loads
from elliptic.arrays import Array
from elliptic.nodal import Fields, interior_values, load_vectors
from elliptic.observations import merged
from iclpde.files.entries import read_sensors, table_at
from iclpde.files.joining import partners
from iclpde.files.labels import Places
from iclpde.files.problem import ProblemFile
from iclpde.files.schema import listed
from iclpde.files.tables import Table, as_labels, plain
from iclpde_errors import InputError


@dataclass(frozen=True, eq=False)
class Pairs:
    """A row per pair. `observed` holds u at `sensors`, or at the space's `nodes` if there are none; NaN is a gap.

    `noise` holds the deviation of each value, if that is stated. `reading` says how the tables were read.
    """

    space: FiniteElements
    sources: Loads
    observed: Array
    sensors: Array | None
    noise: Array | None
    new_sources: Loads
    reading: str

    @cached_property
    def loads(self) -> Array:
        return load_vectors(self.space, self.sources)

    @cached_property
    def new_loads(self) -> Array:
        return load_vectors(self.space, self.new_sources)


def read_pairs(problem: ProblemFile) -> Pairs:
    """The sources, observed values, sensors and new sources that the problem's [data] section names."""
    data, keys, space = problem.data, problem.keys, problem.domain.space
    driven = (
        keys.boundary
        or keys.point
        or len(problem.terms["source"]) > 1
        or space.load(problem.terms["source"][0]).any()
    )
    if data.u is None or (data.f is None and not driven):
        raise InputError(
            f"{problem.where('u' if data.u is None else 'f', 'data')} is missing. It needs the name of a table "
            'with a row per node and a column per pair; f may also be formulas, such as ["1", "x"].'
        )
    tables = _Tables(problem)
    u, observed, points, noise = tables.observations()

    # f = x is a fair source, so only the columns that f has to spare may be coordinates. new_f follows f.
    f: Fields
    if _is_formulas(data.f):
        formulas = [problem.formula(text, "f", "data") for text in listed(data.f) or [0]]
        f = formulas * len(observed) if len(formulas) == 1 else formulas
        count, bare = len(f), False
    else:
        table, values = tables.at_nodes("f", data.f, kept=len(observed))
        f = AtNodes(values[partners(table, u)] if len(values) == u.width == len(observed) else values)
        count, bare = len(values), "rows in order" in table.choices and not table.labels
    if count != len(observed):
        names = f" ({', '.join(u.headers[0][:8])}). List the pairs as `columns`" if u.headers else ""
        raise InputError(
            f"{problem.path}: f has {count} columns and u has {len(observed)}{names}. Each pair needs both."
        )
    sources = problem.conditions.loads(f, count)

    new_f: Fields
    if _is_formulas(data.new_f):
        new_f = [problem.formula(text, "new_f", "data") for text in listed(data.new_f)]
    else:
        new_f = AtNodes(tables.at_nodes("new_f", data.new_f, kept=sys.maxsize if bare else 1)[1])
    new_sources = problem.conditions.loads(
        new_f, len(Loads(new_f)) or problem.conditions.listed_pairs(True), True
    )

    if points is None:
        fixed = (
            space.split_loads(load_vectors(space, replace(sources, f=[0.0] * count)))[1]
            if space.sides
            else None
        )
        observed, points = interior_values(space, observed, fixed)
        noise = None if noise is None else noise[:, space.interior[: observed.shape[1]]]
    return Pairs(space, sources, observed, points, noise, new_sources, "; ".join(tables.readings))


class _Tables:
    """Reads the problem's tables as (pairs, places), and keeps `readings` of how it did."""

    def __init__(self, problem: ProblemFile) -> None:
        self.problem, self.domain, self.readings = problem, problem.domain, list[str]()
        numbers = {plain(key): as_labels(values) for key, values in self.domain.numbers.items()}
        self.nodes = Places("nodes", self.domain.points, self.domain.axes, numbers)

    def at_nodes(self, key: str, given: Any, kept: int = 0) -> tuple[Table, Array]:
        table, rows = table_at(self.problem, key, given, self.nodes, kept)
        if missing := (rows[self.domain.rows] < 0).sum():
            raise InputError(f"{table.source} has no row for {missing:,} of the nodes. Add them.")
        self.readings.append(f"{key} from {table.reading}")
        return table, table.values[rows[self.domain.rows]].T

    def observations(self) -> tuple[Table, Array, Array | None, Array | None]:
        """The table of u, its values, any sensors and any noise. Lists of tables are for one pair after another."""
        data = self.problem.data
        if not _is_tables(data.u):
            return self._observed(data.u, data.sensors, data.noise)
        sensors, noise = (
            entry if _is_tables(entry) else [entry] * len(data.u) for entry in (data.sensors, data.noise)
        )
        if not len(data.u) == len(sensors) == len(noise):
            raise InputError(
                f"{self.problem.path}: u lists {len(data.u)} tables, so a list of sensors or noise must too."
            )
        parts = [self._observed(*entries) for entries in zip(data.u, sensors, noise, strict=True)]
        u = [row for _, values, _, _ in parts for row in values]
        levels = [row for *_, values in parts if values is not None for row in values]
        unnamed = replace(parts[0][0], headers=())
        if data.sensors is None:
            return unnamed, np.array(u), None, np.array(levels) if levels else None
        places, observed, deviations = merged([part[2] for part in parts for _ in part[1]], u, levels or None)
        return unnamed, observed, places, deviations

    def _observed(self, u: Any, sensors: Any, noise: Any) -> tuple[Table, Array, Array | None, Array | None]:
        if sensors is None:
            (table, values), points, places, kept = self.at_nodes("u", u), None, self.nodes, self.domain.rows
        else:
            places, reading = read_sensors(self.problem, sensors)
            table, rows = table_at(self.problem, "u", u, places)
            kept = np.flatnonzero(rows >= 0)
            values, points = table.values[rows[kept]].T, places.points[kept][:, self.domain.axes]
            unread = f", {sum(rows < 0)} of them without a row of u" * bool(min(rows) < 0)
            self.readings += [reading + unread, f"u from {table.reading}"]
        if gaps := np.isnan(values).sum():
            self.readings[-1] += f", with {gaps:,} gap{'s' * int(gaps > 1)}"
        if noise is None or isinstance(noise, int | float):
            return table, values, points, None if noise is None else np.full(values.shape, float(noise))
        levels, rows = table_at(self.problem, "noise", noise, places)
        if levels.width not in (1, len(values)):
            raise InputError(
                f"{levels.source} has {levels.width} columns of noise, but needs one, or one for each pair."
            )
        self.readings.append(f"noise from {levels.reading}")
        columns = partners(levels, table) if levels.width > 1 else [0] * len(values)
        return table, values, points, np.where(rows[kept] < 0, np.nan, levels.values[rows[kept]].T[columns])


def _is_tables(entry: Any) -> bool:
    """A list of files, table entries or data frames. A list of numbers, points or arrays is one table."""
    kinds = str | os.PathLike | dict | pd.DataFrame
    return isinstance(entry, list | tuple) and bool(entry) and all(isinstance(item, kinds) for item in entry)


def _is_formulas(entry: Any) -> bool:
    return not isinstance(entry, str) and all(isinstance(item, str | int | float) for item in listed(entry))
