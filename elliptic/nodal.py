"""Sources and solutions that are given by their values at a mesh's nodes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from elliptic.arrays import Array, checked
from elliptic.boundary import Datum
from elliptic.elements import ELEMENTS, FiniteElements
from elliptic.locate import shape_functions
from elliptic.space import Space
from elliptic.threads import in_threads
from elliptic.uncertainty import significance
from iclpde_errors import InputError


@dataclass(frozen=True, eq=False)
class AtNodes:
    """Sources f by their values (count, nodes) at `space.all_nodes`, or at the mesh's vertices alone."""

    values: Array


type Fields = AtNodes | Sequence[Callable[..., Array]]  # tables, or functions of the coordinates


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
    values = checked("f", f.values, ("count", "nodes"))
    if values.shape[1] == space.mesh.nvertices < len(space.all_nodes):
        linear_element = next(iter(ELEMENTS[space.mesh.refdom].values()))
        linear = shape_functions(linear_element(), space.element.doflocs.T)[0]
        corners, values = values[:, space.mesh.t.T], np.empty((len(values), len(space.all_nodes)))
        values[:, space.cell_nodes] = corners @ linear
    return space.nodal_loads(values)


def interior_values(space: FiniteElements, u: Array) -> tuple[Array, Array | None]:
    """From u at all nodes, or at the vertices alone: the values off the boundary, and their points unless they
    are all the space's unknowns. These are `observed` and `sensors` for `invert`."""
    seen = space.interior[space.interior < u.shape[1]]
    if not len(seen):
        raise InputError("Every node of the mesh is on the boundary, where u = 0. Use a finer mesh.")
    _require_zero_boundary(space, u)
    return u[:, seen], None if len(seen) == space.size else space.all_nodes[seen]


def _require_zero_boundary(space: FiniteElements, u: Array) -> None:
    """Noise on the boundary is fine. Values that agree with their neighbours' are not noise."""
    on_boundary = ~np.isin(np.arange(u.shape[1]), space.interior)
    if np.sqrt(np.mean(u[:, on_boundary] ** 2) / (np.mean(u**2) or 1.0)) <= 0.05:
        return
    edges = np.sort(space.mesh.t[:2].T, 1) if space.dimension == 1 else space.mesh.facets[:2].T
    first, second = np.unique(edges[on_boundary[edges].any(1)], axis=0).T
    # Sum each boundary node's neighbours first, since products that share a noisy value are not independent.
    first, second = np.where(on_boundary[first], [first, second], [second, first])
    products = np.array([row * np.bincount(first, row[second], len(row)) for row in u])
    if significance(products) > 5:
        worst = np.argmax(np.sum(u**2, 0) * on_boundary)
        raise InputError(
            f"u is {u[np.argmax(abs(u[:, worst])), worst]:.4g} at {tuple(space.all_nodes[worst].tolist())}, "
            "which is on the boundary, and its neighbours agree, so this is not noise. The equation needs u = 0 "
            "on the whole boundary, holes included. Subtract the boundary value, and check that the rows follow "
            "the mesh's node order."
        )
