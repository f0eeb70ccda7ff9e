"""Conditions on parts of a mesh's boundary, and their integrals. A facet is a cell's end, side or face."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import skfem
from scipy import sparse
from scipy.spatial import KDTree

from elliptic.arrays import Array, Indices, Mask, checked
from iclpde_errors import InputError

type Datum = float | Callable[..., Any]  # a number, or a function of the coordinates


@dataclass(frozen=True, eq=False)
class Boundary:
    """u = `value`, or a du/dn + `transfer` u = `flux` with n pointing outwards, on the facets that `where` picks.

    `where` is a condition on a facet's midpoint, or the midpoints (facets, dimension) themselves, or the name of one
    of a scikit-fem mesh's `boundaries`. A later entry overrides an earlier one, and u = 0 wherever none applies.
    """

    where: Callable[..., Any] | Array | str
    _: KW_ONLY
    value: Datum | None = None
    flux: Datum | None = None
    transfer: Datum | None = None

    def __post_init__(self) -> None:
        if (self.value is None) == (self.flux is None and self.transfer is None):
            raise InputError("A boundary needs either a `value`, or a `flux` with or without a `transfer`.")

    @property
    def datum(self) -> Datum:
        return next((datum for datum in (self.value, self.flux) if datum is not None), 0.0)


class Side:
    """The facets on which one entry holds. `nodes` are its rows of `all_nodes`."""

    def __init__(
        self, entry: Boundary, name: str, basis: skfem.CellBasis, facets: Indices, order: int
    ) -> None:
        self.entry, self.name, self.facets = entry, name, facets
        self.nodes: Indices = basis.get_dofs(facets).all()
        self.robin = sparse.csr_array((basis.N, basis.N))
        if self.is_dirichlet:
            self._points = basis.doflocs[:, self.nodes]
            return
        on_facets = skfem.FacetBasis(basis.mesh, basis.elem, facets=facets, intorder=order)
        self._points = np.asarray(on_facets.global_coordinates()).reshape(basis.mesh.dim(), -1)
        self._weights = on_facets.dx.ravel()
        values = np.array([np.asarray(phi) for (phi,) in on_facets.basis])
        rows, columns = on_facets.element_dofs[..., None], np.arange(values[0].size).reshape(values[0].shape)
        places = tuple(np.broadcast_to(index, values.shape).ravel() for index in (rows, columns))
        self._values = sparse.csr_array((values.ravel(), places), shape=(basis.N, len(self._weights)))
        if entry.transfer is not None:
            transfer = self._sample(entry.transfer, "transfer")
            if transfer.min() < 0:
                raise InputError(
                    f"The transfer of {name} falls to {transfer.min():.4g}, but it must be >= 0."
                )
            self.robin = self._values @ sparse.diags_array(transfer * self._weights) @ self._values.T

    @property
    def is_dirichlet(self) -> bool:
        return self.entry.value is not None

    def values(self, value: Datum) -> Array:
        """A Dirichlet value at `nodes`."""
        return self._sample(value, "value")

    def integrals(self, flux: Datum) -> Array:
        """Of a flux against the basis function of every node of the mesh."""
        return self._values @ (self._sample(flux, "flux") * self._weights)

    def _sample(self, datum: Datum, kind: str) -> Array:
        with np.errstate(all="ignore"):
            values = np.broadcast_to(
                datum(*self._points) if callable(datum) else datum, self._points.shape[1]
            )
        if not np.isfinite(values).all():
            point = self._points[:, np.argmin(np.isfinite(values))]
            raise InputError(f"The {kind} of {self.name} is not finite at {tuple(point.tolist())}.")
        return values.astype(np.float64)


def divide(basis: skfem.CellBasis, entries: Sequence[Boundary], order: int) -> tuple[list[Side], Indices]:
    """A side for each entry, and the nodes of the facets that are left, where u = 0."""
    mesh, facets = basis.mesh, basis.mesh.boundary_facets()
    owners, names = np.full(len(facets), -1), [f"boundary {k + 1}" for k in range(len(entries))]
    midpoints = midpoints_of(mesh, facets)
    for k, entry in enumerate(entries):
        chosen = _chosen(mesh, midpoints, entry.where, names[k])
        if not chosen.any():
            raise InputError(
                f"No facet of the mesh's boundary belongs to {names[k]}. Their midpoints span "
                f"{midpoints.min(0).tolist()} to {midpoints.max(0).tolist()}: check the condition and its units."
            )
        owners[chosen] = k
    if hidden := set(range(len(entries))).difference(owners.tolist()):
        raise InputError(
            f"Later entries cover all of {names[min(hidden)]}, and the later one holds. Put the wider entry first."
        )
    sides = [Side(entry, names[k], basis, facets[owners == k], order) for k, entry in enumerate(entries)]
    return sides, basis.get_dofs(facets[owners < 0]).all()


def midpoints_of(mesh: skfem.Mesh, facets: Indices) -> Array:
    """(facets, dimension): the means of their corners."""
    return mesh.p.T[mesh.facets[:, facets]].mean(0)


def _chosen(mesh: skfem.Mesh, midpoints: Array, where: Callable[..., Any] | Array | str, name: str) -> Mask:
    if callable(where):
        return np.broadcast_to(where(*midpoints.T), len(midpoints)) > 0
    if isinstance(where, str):
        if where not in (named := mesh.boundaries or {}):
            raise InputError(f"The mesh has no boundary {where!r}. It has {', '.join(named) or 'none'}.")
        where = midpoints_of(mesh, named[where])
    points = checked(f"The midpoints of {name}", where, ("facets", mesh.dim()))
    distances, found = KDTree(midpoints).query(points)
    if (inside := distances > 1e-9 * np.ptp(midpoints, axis=0).max() + 1e-14 * abs(midpoints).max()).any():
        raise InputError(
            f"The facet of {name} at {tuple(points[inside][0].tolist())} is not on the mesh's boundary, and a "
            "condition cannot be set inside the domain."
        )
    return np.isin(np.arange(len(midpoints)), found)
