"""The [data] section of a problem file: pairs (f, u), sensors and new sources."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from elliptic.arrays import Array
from elliptic.threads import in_threads
from elliptic.uncertainty import significance
from iclpde.files.columns import Columns, partners, without_labels
from iclpde.files.problem import ProblemFile, formula
from iclpde.files.tables import counts, read_named_table
from iclpde_errors import InputError

TABLE = "the name of a table with a row per node and a column per pair"


@dataclass(frozen=True, eq=False)
class Pairs:
    """A row per pair. `observed` holds u at `sensors`, or at the space's interior nodes if there are none."""

    loads: Array
    observed: Array
    sensors: Array | None
    new_loads: Array


def read_pairs(problem: ProblemFile) -> Pairs:
    """The loads, observed values, sensors and new loads that the problem's [data] section names."""
    domain, space = problem.domain, problem.domain.space
    table, sensors = _solutions(problem)
    u, (loads, new_loads) = table.values, _loads(problem, table)
    if sensors is None:
        _require_zero_boundary(problem, u[:, domain.rows])
        seen = space.interior[space.interior < len(domain.rows)]
        if not len(seen):
            raise InputError(
                f"Every node of {problem.mesh} is on the boundary, where u = 0. Use a finer mesh."
            )
        u = u[:, domain.rows[seen]]
        sensors = None if len(seen) == space.size else space.all_nodes[seen]
    return Pairs(loads, u, sensors, new_loads)


def read_loads(problem: ProblemFile) -> tuple[Array, Array]:
    """The pairs' loads and the new ones alone, which a refined problem has too."""
    return _loads(problem, _solutions(problem)[0])


def _solutions(problem: ProblemFile) -> tuple[Columns, Array | None]:
    """The table of u, and the sensors if there are any."""
    data, domain, space = problem.data, problem.domain, problem.domain.space
    sensors = _sensors(problem) if "sensors" in data.values else None
    places = domain.points if sensors is None else np.pad(sensors, [(0, 0), (0, 3 - space.dimension)])
    table = _table(problem, "u", len(places), "nodes" if sensors is None else "sensors")
    # Any of its columns may be labels, as neither row numbers nor a coordinate vanish on the boundary.
    table = without_labels(table, places, space.dimension, len(table.values))
    if not len(table.values):
        raise InputError(
            f"{data.where('u')}: the table holds only the positions. Add a column of u per pair."
        )
    return table, sensors


def _loads(problem: ProblemFile, table: Columns) -> tuple[Array, Array]:
    """A load vector for each u in the table, and one for each new source."""
    data, domain, u = problem.data, problem.domain, table.values
    if "f" not in data.values and not (problem.family.sources.size or problem.family.known_source.any()):
        raise data.wrong("f", f'{TABLE}, or formulas such as ["1", "x"]')
    # f = x is a fair source, so only the columns that f has to spare may be labels.
    if isinstance(data.values.get("f"), str):
        f, labels = _sources(problem, "f", lambda columns: columns - len(u))
        loads = domain.loads(f.values[partners(f, table)] if len(f.values) == len(u) else f.values)
    else:
        loads, labels = _formulas(problem, "f"), 4
        if len(loads) <= 1:
            loads = np.tile(loads.sum(0), (len(u), 1))  # one formula, or none, serves every pair
    if len(loads) != len(u):
        raise InputError(
            f"{problem.path}: f has {len(loads)} columns and u has {len(u)}, but each pair needs one of each."
        )
    if isinstance(data.values.get("new_f"), str):
        new_f, _ = _sources(problem, "new_f", lambda columns: min(labels, columns - 1))
        return loads, domain.loads(new_f.values)
    return loads, _formulas(problem, "new_f")


def _table(problem: ProblemFile, key: str, count: int, kind: str) -> Columns:
    """The table may be saved either way round."""
    path = problem.locate(problem.data.get(key, str, TABLE))
    table = read_named_table(path)
    for values, headers in [(table.values, table.headers), (table.values.T, ())]:
        if len(values) == count and (values is table.values or not table.doubtful):
            return Columns(path, values.T, headers)
        if len(values) == count + 1 and counts(values[0]) and not table.doubtful:  # the columns' numbers
            return Columns(path, values[1:].T, [[f"{number:g}" for number in values[0]]])
    rows, width = table.values.shape
    hint = "Give a row for every node of the mesh file, boundary and unused ones included, or list `sensors`."
    if table.doubtful or (table.lost and rows == count - 1):
        hint = table.lost
    elif kind == "sensors":
        hint = "Give a row per sensor, in the order of `sensors`."
    elif not problem.domain.regions and not problem.locate(problem.mesh).exists():
        hint = f"Check `cells` and `element`, which set the nodes of the {problem.mesh}, or list `sensors`."
    raise InputError(f"{path} has {rows} rows of {width}, but there are {count} {kind}. {hint}")


def _formulas(problem: ProblemFile, key: str) -> Array:
    data, domain = problem.data, problem.domain
    formulas = [formula(data, key, text, domain) for text in data.listed(key)]
    return np.reshape(
        in_threads(domain.space.load, formulas, domain.space.weights.size), (-1, domain.space.size)
    )


def _sources(problem: ProblemFile, key: str, spare: Callable[[int], int]) -> tuple[Columns, int]:
    """A table's sources, and how many label columns were dropped, of the `spare(columns)` that may be."""
    data, domain = problem.data, problem.domain
    if not problem.locate(data.values[key].strip()).exists():
        raise data.wrong(key, 'the name of a file that exists, or formulas in brackets such as ["1", "x"]')
    table = _table(problem, key, len(domain.points), "nodes")
    f = without_labels(table, domain.points, domain.space.dimension, spare(len(table.values)))
    return f, len(table.values) - len(f.values)


def _sensors(problem: ProblemFile) -> Array:
    data, dimension = problem.data, problem.domain.space.dimension
    needed = f"a table or a list with {dimension} coordinates for each sensor"
    if isinstance(data.values["sensors"], str):
        path = problem.locate(data.get("sensors", str, needed))
        table = read_named_table(path)
        if table.doubtful:
            raise InputError(table.lost)
        if axes := Columns(path, table.values.T, table.headers).named_axes(dimension):
            return table.values[:, axes[:dimension]]
        sensors = table.values
    else:
        try:
            sensors = np.array(data.listed("sensors"), dtype=np.float64)
            sensors = sensors.reshape(len(sensors), -1)
        except (TypeError, ValueError):
            raise data.wrong("sensors", needed) from None
    if sensors.shape[1] > dimension and len(sensors) > 2 and counts(sensors[:, 0]):
        sensors = sensors[:, 1:]
    if dimension < sensors.shape[1] <= 3 and not np.ptp(sensors[:, dimension:], axis=0).any():
        sensors = sensors[:, :dimension]  # the plane's own z
    if sensors.shape[1] != dimension and len(sensors) == dimension:
        sensors = sensors.T
    if sensors.shape[1] != dimension:
        raise InputError(f"{data.where('sensors')} has {sensors.shape[1]} columns, but it needs {needed}.")
    return sensors


def _require_zero_boundary(problem: ProblemFile, u: Array) -> None:
    """Noise on the boundary is fine. Values that agree with their neighbours' are not noise."""
    space = problem.domain.space
    on_boundary = ~np.isin(np.arange(u.shape[1]), space.interior)
    share = np.sqrt(np.mean(u[:, on_boundary] ** 2) / (np.mean(u**2) or 1.0))
    if share <= 0.05:
        return
    edges = np.sort(space.mesh.t[:2].T, 1) if space.dimension == 1 else space.mesh.facets[:2].T
    first, second = np.unique(edges[on_boundary[edges].any(1)], axis=0).T
    # Sum each boundary node's neighbours first, since products that share a noisy value are not independent.
    first, second = np.where(on_boundary[first], [first, second], [second, first])
    products = np.array([row * np.bincount(first, row[second], len(row)) for row in u])
    if significance(products) > 5:
        worst = np.argmax(np.sum(u**2, 0) * on_boundary)
        raise InputError(
            f"{problem.data.where('u')}: u is {u[np.argmax(abs(u[:, worst])), worst]:.4g} at node "
            f"{problem.domain.rows[worst] + 1}, which is on the boundary, and its neighbours agree, so this "
            "is not noise. The equation needs u = 0 on the whole boundary, holes included. Subtract the "
            "boundary value, and check that the rows follow the mesh's node order."
        )
