"""The [data] section of a problem file: pairs (f, u), sensors and new sources."""

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from elliptic import AtNodes, FiniteElements
from elliptic.arrays import Array
from elliptic.nodal import Sources, interior_values, load_vectors
from iclpde.files.entries import read_sensors, table_at
from iclpde.files.joining import partners
from iclpde.files.labels import Places
from iclpde.files.problem import ProblemFile
from iclpde.files.schema import listed
from iclpde.files.tables import Table, as_labels, plain
from iclpde_errors import InputError


@dataclass(frozen=True, eq=False)
class Pairs:
    """A row per pair. `observed` holds u at `sensors`, or at the space's interior nodes if there are none.

    `reading` says how the tables were read.
    """

    space: FiniteElements
    sources: Sources
    observed: Array
    sensors: Array | None
    new_sources: Sources
    reading: str

    @cached_property
    def loads(self) -> Array:
        return load_vectors(self.space, self.sources)

    @cached_property
    def new_loads(self) -> Array:
        return load_vectors(self.space, self.new_sources)


def read_pairs(problem: ProblemFile) -> Pairs:
    """The sources, observed values, sensors and new sources that the problem's [data] section names."""
    domain, data, family = problem.domain, problem.data, problem.family
    if data.u is None or (data.f is None and not (family.sources.size or family.known_source.any())):
        raise InputError(
            f"{problem.where('u' if data.u is None else 'f', 'data')} is missing. It needs the name of a table "
            'with a row per node and a column per pair; f may also be formulas, such as ["1", "x"].'
        )
    numbers = {plain(key): as_labels(values) for key, values in domain.numbers.items()}
    nodes, readings = Places("nodes", domain.points, domain.axes, numbers), []

    def at_nodes(key: str, kept: int) -> tuple[Table, Array]:
        table, rows = table_at(problem, key, nodes, kept)
        if missing := (rows[domain.rows] < 0).sum():
            raise InputError(f"{table.source} has no row for {missing:,} of the nodes. Add them.")
        readings.append(f"{key} from {table.reading}")
        return table, table.values[rows[domain.rows]].T

    points: Array | None
    if data.sensors is None:
        u, values = at_nodes("u", kept=0)
        observed, points = interior_values(domain.space, values)
    else:
        sensors, reading = read_sensors(problem)
        u, rows = table_at(problem, "u", sensors, kept=0)
        observed, points = u.values[rows[rows >= 0]].T, sensors.points[rows >= 0][:, domain.axes]
        unread = f", {sum(rows < 0)} of them without a row of u" * bool(min(rows) < 0)
        readings += [reading + unread, f"u from {u.reading}"]

    # f = x is a fair source, so only the columns that f has to spare may be coordinates. new_f follows f.
    sources: Sources
    if _is_formulas(data.f):
        formulas = [problem.formula(text, "f", "data") for text in listed(data.f) or [0]]
        sources = formulas * len(observed) if len(formulas) == 1 else formulas
        count, bare = len(sources), False
    else:
        f, values = at_nodes("f", kept=len(observed))
        sources = AtNodes(values[partners(f, u)] if len(values) == len(observed) else values)
        count, bare = len(values), "rows in order" in f.choices and not f.labels
    if count != len(observed):
        names = f" ({', '.join(u.headers[0][:8])}). List the pairs as `columns`" if u.headers else ""
        raise InputError(
            f"{problem.path}: f has {count} columns and u has {len(observed)}{names}. Each pair needs both."
        )
    new_sources: Sources
    if _is_formulas(data.new_f):
        new_sources = [problem.formula(text, "new_f", "data") for text in listed(data.new_f)]
    else:
        new_sources = AtNodes(at_nodes("new_f", kept=sys.maxsize if bare else 1)[1])
    return Pairs(domain.space, sources, observed, points, new_sources, "; ".join(readings))


def _is_formulas(entry: Any) -> bool:
    return not isinstance(entry, str) and all(isinstance(item, str | int | float) for item in listed(entry))
