"""Sources and solutions that are given by their values at a mesh's nodes."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from elliptic.arrays import Array, checked
from elliptic.boundary import Datum
from elliptic.elements import LINEAR_MESHES, FiniteElements
from elliptic.locate import shape_functions
from elliptic.space import Field, Space
from elliptic.threads import in_threads
from iclpde_errors import InputError


@dataclass(frozen=True, eq=False)
class AtNodes:
    """Sources f by their values (count, nodes) at `space.all_nodes`, or at the mesh's vertices alone."""

    values: Array


type Fields = AtNodes | Sequence[Field]  # tables, or functions of the coordinates


@dataclass(frozen=True, eq=False)
class Loads:
    """All that drives each pair: a source `f`, point sources, and data of its own on the boundary.

    `rates` (pairs, count) are the strengths of the sources at `points` (count, dimension). `boundary` has, by the
    index of an entry of the space's boundary, a value or flux for each pair. It is added to the entry's own.
    """

    f: Fields = ()
    _: KW_ONLY
    points: ArrayLike = ()
    rates: ArrayLike = ()
    boundary: Mapping[int, Sequence[Datum]] = field(default_factory=dict)

    def __len__(self) -> int:
        f = self.f.values if isinstance(self.f, AtNodes) else self.f
        counts = {len(part) for part in (f, np.asarray(self.rates), *self.boundary.values())} - {0}
        if len(counts) > 1:
            raise InputError(
                f"The sources and boundary data are given for {' and for '.join(map(str, sorted(counts)))} pairs. "
                "Each needs one entry for every pair."
            )
        return max(counts, default=0)


type Sources = Fields | Loads


def load_vectors(space: Space, sources: Sources) -> Array:
    """(count, load_size): the integrals of each pair's sources and fluxes, and then its own boundary values."""
    loads = sources if isinstance(sources, Loads) else Loads(sources)
    vectors = np.zeros((len(loads), space.load_size))
    if len(integrals := _integrals(space, loads.f)):
        vectors[:, : space.size] = integrals
    if np.size(loads.points) or np.size(loads.rates):
        probe = space.probe(checked("The point sources", loads.points, ("count", space.dimension)))
        vectors[:, : space.size] += checked("rates", loads.rates, ("pairs", probe.shape[0])) @ probe
    for entry, data in loads.boundary.items():
        if not (isinstance(space, FiniteElements) and 0 <= entry < len(space.sides)):
            raise InputError(
                f"There are data for entry {entry} of the boundary, but the space has no such entry."
            )
        vectors += [space.side_load(entry, datum) for datum in data]
    return vectors


def _integrals(space: Space, f: Fields) -> Array:
    """A table is interpolated."""
    if not isinstance(f, AtNodes):
        safe = all(getattr(source, "thread_safe", False) for source in f)
        return np.reshape(in_threads(space.load, f, space.weights.size * safe), (-1, space.size))
    if not isinstance(space, FiniteElements):
        raise InputError("AtNodes needs a space of finite elements. Give functions, or load vectors.")
    return space.nodal_loads(at_all_nodes(space, f.values))


def at_all_nodes(space: FiniteElements, table: ArrayLike) -> Array:
    """A table that has only the mesh's vertices is interpolated."""
    values = checked("f", table, ("count", "nodes"))
    if values.shape[1] == space.mesh.nvertices < len(space.all_nodes):
        linear = shape_functions(LINEAR_MESHES[space.mesh.refdom].elem(), space.element.doflocs.T)[0]
        corners, values = values[:, space.mesh.t.T], np.empty((len(values), len(space.all_nodes)))
        values[:, space.cell_nodes] = corners @ linear
    return values


def interior_values(
    space: FiniteElements, u: Array, fixed: Array | None = None
) -> tuple[Array, Array | None]:
    """From u at all nodes, or at the vertices alone: its values where the boundary does not give them, and their
    points unless they are all the space's unknowns. These are `observed` and `sensors` for `invert`."""
    seen = space.interior[space.interior < u.shape[1]]
    if not len(seen):
        raise InputError("Every node of the mesh is on the boundary, where u is given. Use a finer mesh.")
    _require_given_values(
        space, u, space.with_boundary(np.zeros((len(u), space.size)), fixed)[:, : u.shape[1]]
    )
    return u[:, seen], None if len(seen) == space.size else space.all_nodes[seen]


def _require_given_values(space: FiniteElements, u: Array, given: Array) -> None:
    """Noise on the boundary is fine. Departures that agree with their neighbours' are not noise."""
    on_boundary = ~np.isin(np.arange(u.shape[1]), space.interior)
    departures = np.nan_to_num(u - given) * on_boundary
    if np.sum(departures**2) <= 0.05**2 * np.nanvar(u) * on_boundary.sum() * len(u):
        return
    edges = np.sort(space.mesh.t[:2].T, 1) if space.dimension == 1 else space.mesh.facets[:2].T
    first, second = np.unique(edges[on_boundary[edges].any(1)], axis=0).T
    first, second = np.where(on_boundary[first], [first, second], [second, first])
    beside = np.where(
        on_boundary[second], departures[:, second], np.nan_to_num(u[:, second] - given[:, first])
    )
    # Sum each boundary node's neighbours first, since products that share a noisy value are not independent.
    products = departures * [np.bincount(first, row, u.shape[1]) for row in beside]
    if products.sum() > 5 * np.linalg.norm(products):
        pair, node = np.unravel_index(abs(departures).argmax(), u.shape)
        stated = "the stated values" if space.sides else "u = 0 on the whole boundary, holes included"
        raise InputError(
            f"u is {u[pair, node]:.6g} at {tuple(space.all_nodes[node].tolist())}, where the boundary has "
            f"{given[pair, node]:.6g}, and its neighbours agree, so this is not noise. The problem needs {stated}. "
            "State the true condition under [[boundary]], and check that the rows follow the mesh's node order."
        )
