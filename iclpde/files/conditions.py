"""The [[boundary]] and [[point]] entries of a problem file. A list in them has an item for each pair."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from elliptic import Boundary, Loads
from elliptic.arrays import Array
from elliptic.nodal import Fields
from iclpde.files.schema import BoundaryEntry, Keys, listed
from iclpde.formula import Formula, parse_formula
from iclpde_errors import InputError


@dataclass(frozen=True, eq=False)
class Conditions:
    """`source` names the file in messages, and `axis_names` are the coordinates that formulas may use."""

    source: str
    keys: Keys
    axis_names: str

    def boundary(self, tagged: Callable[[str, str], Array]) -> list[Boundary]:
        """With the data that all pairs share. `tagged(name, place)` gives the midpoints of a tag's facets."""
        entries = []
        for k, entry in enumerate(self.keys.boundary):
            if (entry.where is None) == (entry.tag is None):
                raise InputError(f'{self._at(k)} needs either `where`, such as "x < 0.001", or a `tag`.')
            if (entry.value is None) == (entry.flux is None and entry.transfer is None):
                raise InputError(f"{self._at(k)} needs either a `value`, or a `flux` or `transfer` or both.")
            given = {key: getattr(entry, key) for key in ("value", "flux", "transfer")}
            data = {
                key: 0.0 if isinstance(text, list) else self._formula(text, key, k)
                for key, text in given.items()
                if text is not None
            }
            if entry.tag is None:
                entries.append(Boundary(self._formula(entry.where, "where", k), **data))
            else:
                facets = np.vstack([tagged(str(tag), self._at(k, "tag")) for tag in listed(entry.tag)])
                entries.append(Boundary(facets, **data))
        return entries

    def listed_pairs(self, new: bool = False) -> int:
        """How many pairs, or `new` cases, the lists are for; 0 if there are none."""
        entries: list[Any] = [*self.keys.boundary, *self.keys.point]
        return max((len(listed(entry.new) if new else _by_pair(entry)) for entry in entries), default=0)

    def shared(self, f: Sequence[Any]) -> Loads:
        """One source, with the point sources whose rates all pairs share."""
        steady = [point for point in self.keys.point if not _by_pair(point)]
        return replace(self, keys=msgspec.structs.replace(self.keys, boundary=[], point=steady)).loads(f, 1)

    def loads(self, f: Fields, count: int, new: bool = False) -> Loads:
        """The sources f of so many pairs, with their point sources and boundary data; or those of `new` cases."""

        def items(entry: Any, place: str) -> list[Any]:
            if entry.new is not None and not _by_pair(entry):
                raise InputError(f"{place} has `new`, which is only for data that are listed by pair.")
            found = listed(entry.new) if new else _by_pair(entry)
            if _by_pair(entry) and len(found) != count:
                wanted = "`new`, with an item for each case to predict" if new else "an item for each pair"
                raise InputError(f"{place} needs {wanted}: {count} in all, but it has {len(found)}.")
            return found

        boundary = {}
        for k, entry in enumerate(self.keys.boundary):
            key = "new" if new else "flux" if entry.value is None else "value"
            if count and (texts := items(entry, self._at(k))):
                boundary[k] = [self._formula(text, key, k) for text in texts]
        points, rates = [], []
        for k, point in enumerate(self.keys.point):
            place = f"{self.source}, [[point]] {k + 1}"
            if len(listed(point.at)) != len(self.axis_names):
                raise InputError(f"{place}: `at` needs the coordinates {', '.join(self.axis_names)}.")
            idle = new and point.new is None and bool(_by_pair(point))
            points.append(listed(point.at))
            rates.append([0.0] * count if idle or not count else items(point, place) or [point.rate] * count)
        return Loads(f, points=points, rates=np.transpose(rates), boundary=boundary)

    def _at(self, entry: int, key: str = "") -> str:
        return f"{self.source}, {f'`{key}` under ' * bool(key)}[[boundary]] {entry + 1}"

    def _formula(self, text: Any, key: str, entry: int) -> Formula:
        try:
            return parse_formula(str(text), self.axis_names)
        except InputError as error:
            raise InputError(f"{self._at(entry, key)}: {error}") from None


def _by_pair(entry: Any) -> list[Any]:
    data = (entry.value, entry.flux) if isinstance(entry, BoundaryEntry) else (entry.rate,)
    return next((datum for datum in data if isinstance(datum, list)), [])
