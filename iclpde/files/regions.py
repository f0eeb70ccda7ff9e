"""The named groups of a mesh's cells and facets, from its sets or from one of its arrays of tags."""

from collections.abc import Callable
from dataclasses import dataclass, field

import meshio
import numpy as np
from scipy.spatial import KDTree
from skfem.io.meshio import from_meshio

from elliptic.arrays import Indices, Mask
from iclpde_errors import InputError

MOST_TAGS = 1000


@dataclass(frozen=True, eq=False)
class Regions:
    """`cells` has each name's cells, and `whole` the names that "all" means. `source` says where they come from,
    unless the file leaves `rivals`: several arrays that could be meant."""

    cells: dict[str, Mask] = field(default_factory=dict)
    whole: tuple[str, ...] = ()
    source: str = ""
    rivals: tuple[str, ...] = ()

    def select(self, names: list[str], where: str) -> dict[str, Mask]:
        if self.rivals:
            raise InputError(
                f"{where}: the mesh has several arrays of cell tags, {', '.join(map(repr, self.rivals))}. "
                f'Name one above the first section, as in tags = "{self.rivals[-1]}".'
            )
        if not self.cells:
            advice = 'Use `blocks`, or a mode such as "x < 0.5".'
            raise InputError(f"{where}: the mesh has no region {names[0]!r}, and no cell tags. {advice}")
        known = ", ".join(map(repr, self.cells))
        if names == ["all"]:
            names = list(self.whole)
            if np.sum([self.cells[name] for name in names], 0).max() > 1:
                raise InputError(
                    f'{where}: the regions {known} overlap, so "all" is unclear. List those that you mean.'
                )
        if missing := [name for name in names if name not in self.cells]:
            raise InputError(
                f'{where}: the mesh has no region {missing[0]!r}. It has {known}; "all" takes each once.'
            )
        return {name: self.cells[name] for name in names}


def regions_of(mesh: meshio.Mesh, dimension: int, tags: str | None, kept: Callable[[Mask], Mask]) -> Regions:
    """`tags` names the array to use. `kept` carries a mask of the file's cells to the cells that are used."""
    sets, arrays = _groups(mesh, dimension)
    cells = {name: kept(mask) for name, mask in sets.items() if mask.any()}
    if tags is not None and tags not in arrays:
        known = ", ".join(map(repr, arrays)) or "none"
        raise InputError(f"The mesh has no array of cell tags {tags!r}. It has {known}.")
    key = tags or "gmsh:physical"
    if key not in arrays:
        candidates = [] if cells else _telling(arrays)
        if len(candidates) != 1:
            return Regions(cells, _tiling(cells), "its sets", tuple(candidates))
        key = candidates[0]
    names = {
        int(tag[0]): name for name, tag in mesh.field_data.items() if np.array_equal(tag[1:], [dimension])
    }
    tagged = {}
    for number in np.unique(arrays[key]).astype(int).tolist():  # a named region also answers to its number
        name = names.get(number, str(number))
        cells[str(number)] = tagged[name] = cells.setdefault(name, kept(arrays[key] == number))
    return Regions(cells, _tiling(tagged), f"the array {key!r}")


def tagged_facets(mesh: meshio.Mesh, dimension: int, tags: str | None, name: str, where: str) -> Indices:
    """The corners (facets, corners) of the facets with this tag, in a mesh whose cells have this dimension."""
    saved = [key.removeprefix("skfem:b:") for key in mesh.cell_data if key.startswith("skfem:b:")]
    if name in saved:  # scikit-fem marks the sides of cells, and numbers the nodes its own way
        own = from_meshio(mesh)
        corners = own.p.T[own.facets.T[own.boundaries[name]]]
        return KDTree(mesh.points[:, : own.dim()]).query(corners)[1]
    blocks = [block for block in mesh.cells if block.dim == dimension - 1 and len(block)]
    groups = regions_of(mesh, dimension - 1, tags, lambda mask: mask) if blocks else Regions()
    if not groups.rivals and name not in groups.cells:
        known = ", ".join(map(repr, [*groups.cells, *saved])) or 'none: use `where`, such as "x < 0.001"'
        raise InputError(f"{where}: the mesh has no boundary tag {name!r}. It has {known}.")
    corners = 4 if blocks[0].type.startswith("quad") else dimension
    return np.vstack([block.data[:, :corners] for block in blocks])[groups.select([name], where)[name]]


def _groups(mesh: meshio.Mesh, dimension: int) -> tuple[dict[str, Mask], dict[str, np.ndarray]]:
    """The sets, and the arrays that could hold tags, over the file's cells of this dimension."""
    blocks = [k for k, block in enumerate(mesh.cells) if block.dim == dimension and len(block)]
    sets, arrays = {}, {}
    for key, data in mesh.cell_data.items():
        values = np.concatenate([data[k] for k in blocks]).squeeze()
        if values.ndim != 1 or values.dtype.kind not in "biuf" or (values % 1).any():
            continue
        if key.startswith("skfem:s:"):  # how scikit-fem saves a subdomain
            sets[key.removeprefix("skfem:s:")] = values > 0
        elif not key.startswith("skfem:") and len(np.unique(values)) <= MOST_TAGS:
            arrays[key] = values
    for name, members in mesh.cell_sets.items():
        if not name.startswith("gmsh:"):
            chosen: list = [[] if indices is None else indices for indices in members]
            sets[name] = np.concatenate([np.isin(np.arange(len(mesh.cells[k])), chosen[k]) for k in blocks])
    return sets, arrays


def _telling(arrays: dict[str, np.ndarray]) -> list[str]:
    """One array for each way of dividing the cells, if there is any other than into one group or single cells."""
    divisions: dict[bytes, str] = {}
    for key, values in arrays.items():
        _, first, group = np.unique(values, return_index=True, return_inverse=True)
        if 1 < len(first) < len(values):
            divisions.setdefault(first[group].tobytes(), key)
    return list(divisions.values()) or list(arrays)[:1]


def _tiling(regions: dict[str, Mask]) -> tuple[str, ...]:
    """The first regions that cover the mesh without overlap, passing over any that is the whole mesh. Else all."""
    parts = [name for name, cells in regions.items() if not cells.all()] or list(regions)[:1]
    covered: np.ndarray = np.zeros(1, int)
    for count, name in enumerate(parts, 1):
        covered = covered + regions[name]
        if (covered == 1).all():
            return tuple(parts[:count])
    return tuple(regions)
