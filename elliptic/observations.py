"""Observed values of u: where they were taken, which are missing, and how noisy they are said to be."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from elliptic.arrays import Array, Mask, Matrix, checked
from elliptic.nodal import Loads
from elliptic.space import Space
from iclpde_errors import InputError

COINCIDENT = 1e-4  # of the largest distance from a source to a sensor


@dataclass(frozen=True, eq=False)
class Observations:
    """`given` (pairs, places) is u at `places`, with NaN for a gap.

    `values` is u less the share of the Dirichlet nodes, and so what `observe` must match. `weights` is one over the
    `stated` noise, or else 1. Both are 0 in the gaps. `probe` is None if the places are the space's own nodes.
    """

    places: Array
    probe: Matrix
    given: Array
    values: Array
    weights: Array
    stated: bool

    @classmethod
    def of(
        cls, space: Space, loads: Array, observed: Any, sensors: Any = None, noise: ArrayLike | None = None
    ) -> Self:
        """`sensors` is (count, dimension), or a list of such arrays with one for each pair.

        `noise` is the deviation of all values, of each sensor, or of each value of `observed`.
        """
        if sensors is not None and len(sensors) and np.ndim(sensors[0]) == 2:
            sensors, observed, noise = merged(sensors, observed, noise)
        places = space.nodes if sensors is None else checked("sensors", sensors, ("count", space.dimension))
        given = checked("observed", observed, (len(loads), len(places)), gaps=True)
        seen, values, probe = ~np.isnan(given), given, None
        if not seen.any():
            raise InputError("Every value of u is a gap, so there is nothing to fit.")
        if sensors is not None:
            whole = space.probe(places, fixed=True)
            probe = whole[:, : space.size]
            values = given - (whole[:, space.size :] @ space.split_loads(loads)[1].T).T
        return cls(places, probe, given, np.where(seen, values, 0), _weights(noise, seen), noise is not None)

    @property
    def seen(self) -> Mask:
        return self.weights > 0

    def without_poles(self, sources: Loads | None) -> Self:
        """In 2D and 3D u is infinite at a point source, so a value taken there, as in a pumped well, is a gap."""
        if sources is None or not np.size(sources.points) or self.places.shape[1] == 1:
            return self
        distances = cdist(np.asarray(sources.points), self.places)
        return self.without((np.asarray(sources.rates) != 0) @ (distances <= COINCIDENT * distances.max()))

    def without(self, gaps: Mask) -> Self:
        given = np.where(gaps, np.nan, self.given)
        return replace(self, given=given, values=self.values * ~gaps, weights=self.weights * ~gaps)

    def observe(self, solutions: Array) -> Array:
        """(count, places) from (count, size)."""
        return solutions if self.probe is None else (self.probe @ solutions.T).T

    def spread(self, values: Array) -> Array:
        """The transpose of `observe`: loads (count, size) from strengths at the places."""
        return values if self.probe is None else values @ self.probe


def _weights(noise: ArrayLike | None, seen: Mask) -> Array:
    if np.shape(noise) not in [(), seen.shape[1:], seen.shape]:  # type: ignore[arg-type]
        raise InputError(
            f"The noise has shape {np.shape(noise)}, but it needs one number, one for each of the "  # type: ignore[arg-type]
            f"{seen.shape[1]} sensors, or one for each value of u."
        )
    deviations = np.where(seen, 1.0 if noise is None else noise, 1.0)
    if len(bad := deviations[~(np.isfinite(deviations) & (deviations > 0))]):
        raise InputError(f"A noise level is {bad[0]}, but each must be a positive standard deviation.")
    return seen / deviations


def merged(sensors: Any, observed: Any, noise: Any) -> tuple[Array, Array, Any]:
    """One list of places for all pairs, with gaps where a pair has no sensor. Sensors at one point share a place."""
    if len(sensors) != len(observed):
        raise InputError(f"There are sensors for {len(sensors)} pairs, but values of u for {len(observed)}.")
    numbers: dict[tuple, int] = {}
    columns = []
    for own in sensors:
        points = [
            tuple(point) for point in checked("sensors", own, ("count", np.shape(sensors[0])[-1])).tolist()
        ]
        keys = [(point, points[:k].count(point)) for k, point in enumerate(points)]  # a repeat is a new place
        columns.append([numbers.setdefault(key, len(numbers)) for key in keys])

    def spread(name: str, rows: Any) -> Array:
        table = np.full((len(columns), len(numbers)), np.nan)
        for pair, (own, row) in enumerate(zip(columns, rows, strict=False)):
            table[pair, own] = checked(f"{name} of pair {pair + 1}", row, (len(own),), gaps=True)
        return table

    noise = noise if noise is None or np.isscalar(noise) else spread("The noise", noise)
    return np.array([point for point, _ in numbers]), spread("u", observed), noise
