"""The TOML file that describes an elliptic problem, for `invert` and `rates`."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from elliptic import Box, EllipticFamily, Gaussian, Problem, block_modes, nominal, sine_modes
from elliptic.elements import DOMAINS
from elliptic.problem import Noisy
from elliptic.space import Field
from iclpde.files.meshes import Domain, built_in_domain, read_domain, refine
from iclpde.files.sections import Section, read_toml
from iclpde.formula import parse_formula
from iclpde_errors import InputError

PARTS = ("source", "a", "V")  # in the order of z
EXPANSION_KEYS = ("known", "modes", "regions", "blocks", "range")
KEYS = {
    "": ("mesh", "cells", "element", "a", "V", "source", "loads", "noise", "data"),
    **dict.fromkeys(PARTS, EXPANSION_KEYS),
    "loads": ("modes", "mean"),
    "noise": ("on", "level"),
    "data": ("f", "u", "sensors", "new_f"),
}
DEFAULT_CELLS = {"interval": 64, "square": 16, "lshape": 8, "cube": 6}
MAX_COEFFICIENTS = 2000
MAX_TABLE = 10**9  # coefficients times quadrature points


@dataclass(frozen=True, eq=False)
class Expansion:
    """known + sum z_k modes[k]. `labels` name the modes, and `range` is (modes, 2), infinite if not given."""

    known: Field
    modes: list[Field]
    labels: list[str]
    range: np.ndarray


@dataclass(frozen=True, eq=False)
class ProblemFile:
    """`expansions` has the keys "source", "a" and "V". `data` is the [data] section, not yet loaded."""

    path: Path
    mesh: str
    domain: Domain
    expansions: dict[str, Expansion]
    load_modes: list[Field]
    load_mean: Field
    noise_on: Noisy
    noise_level: float
    data: Section

    @cached_property
    def family(self) -> EllipticFamily:
        source, a, V = (self.expansions[part] for part in PARTS)
        return EllipticFamily(
            self.domain.space,
            a=a.known,
            a_modes=a.modes,
            V=V.known,
            V_modes=V.modes,
            source=source.known,
            source_modes=source.modes,
        )

    @property
    def labels(self) -> list[str]:
        """The user's text for each entry of z."""
        return [label for part in PARTS for label in self.expansions[part].labels]

    @property
    def bounds(self) -> Box:
        """The ranges that the file gives, and no limit elsewhere."""
        return Box(*np.vstack([self.expansions[part].range for part in PARTS]).T)

    @cached_property
    def problem(self) -> Problem[EllipticFamily, Box]:
        """Tasks are uniform on the ranges, or on `_default_ranges` where there are none."""
        space, given, default = self.domain.space, self.bounds, _default_ranges(self.family, self.bounds)
        tasks = Box(
            np.where(np.isfinite(given.low), given.low, np.minimum(default.low, given.high)),
            np.where(np.isfinite(given.high), given.high, np.maximum(default.high, given.low)),
        )
        modes = np.reshape([space.load(mode) for mode in self.load_modes], (-1, space.size))
        return Problem(self.family, tasks, Gaussian(modes, space.load(self.load_mean)))

    @property
    def inputs(self) -> list[Path]:
        """Every file that the problem names, which no output may replace."""
        names = [self.mesh, *(value for value in self.data.values.values() if isinstance(value, str))]
        return [self.path, *(self.locate(name) for name in names)]

    def refined(self, refinements: int, element: str | None = None) -> "ProblemFile":
        """The same problem after halving h this many times."""
        domain = refine(self.domain, refinements, element)
        expansions = {  # a region is a value per cell, which each child inherits
            part: replace(
                terms, modes=[m[domain.parents] if isinstance(m, np.ndarray) else m for m in terms.modes]
            )
            for part, terms in self.expansions.items()
        }
        return replace(self, domain=domain, expansions=expansions)

    def locate(self, name: str) -> Path:
        return _locate(self.path, name)


def read_problem(path: str | Path, *, cells: int | None = None) -> ProblemFile:
    """`cells` replaces the file's number of cells per side, for studies in h on a built-in mesh."""
    path = Path(path)
    top = read_toml(path, KEYS)
    mesh = top.get("mesh", str, 'a mesh file, or "interval", "square", "lshape" or "cube"')
    element = top.choice("element", ["P1", "P2", "Q1", "Q2"], None)
    if mesh.lower() in DOMAINS:
        mesh = mesh.lower()
        cells = cells or top.get("cells", int, "the number of cells per side", DEFAULT_CELLS[mesh])
        domain = built_in_domain(mesh, cells, element)
    elif (cells or "cells" in top.values) and _locate(path, mesh).is_file():
        raise InputError(
            f"{path}: `cells` is for built-in meshes, but the mesh is the file {mesh}. Remove it."
        )
    else:
        domain = read_domain(_locate(path, mesh), element)

    expansions = {part: _expansion(top.section(part), domain) for part in PARTS}
    count = sum(len(expansion.modes) for expansion in expansions.values())
    if not count:
        raise InputError(
            f"{path} has no unknowns. Add `modes`, `regions` or `blocks` under [a], [V] or [source]."
        )
    if not top.section("a").values:
        raise InputError(
            f'{path} says nothing of a, which is then 0. Add [a], with known = "1" or with modes.'
        )
    _check_count(path, count, domain)
    loads, noise = top.section("loads"), top.section("noise")
    level = noise.get("level", int | float, "a share of the rms value, such as 0.01", 0.01)
    if not 0 <= level < np.inf:
        raise noise.wrong("level", "a share of the rms value, such as 0.01")
    return ProblemFile(
        path=path,
        mesh=mesh,
        domain=domain,
        expansions=expansions,
        load_modes=_load_modes(loads, domain),
        load_mean=formula(loads, "mean", loads.values.get("mean", 0), domain),
        noise_on=noise.choice("on", ["f", "u"], "f"),
        noise_level=float(level),
        data=top.section("data"),
    )


def formula(section: Section, key: str, text: Any, domain: Domain) -> Field:
    """One formula of the entry `key`, in the coordinates that the mesh has."""
    if isinstance(text, bool) or not isinstance(text, str | int | float):
        raise section.wrong(key, 'formulas in quotes, such as "1 + x*y"')
    try:
        return parse_formula(str(text), "xyz"[: domain.space.dimension])
    except ValueError as error:
        raise InputError(f"{section.where(key)}: {error}") from None


def _expansion(section: Section, domain: Domain) -> Expansion:
    texts = section.listed("modes")
    modes = [formula(section, "modes", text, domain) for text in texts]
    labels = [str(text) for text in texts]
    for name in _region_names(section, domain):
        modes.append(domain.regions[name].astype(np.float64))
        labels.append(f"region {name}")
    if blocks := section.listed("blocks"):
        dimension, nodes = domain.space.dimension, domain.space.all_nodes
        if len(blocks) != dimension or not all(type(count) is int and count > 0 for count in blocks):
            raise section.wrong("blocks", f"a number of blocks for each axis, such as {[4] * dimension}")
        _check_count(section.path, int(np.prod(blocks, dtype=float)), domain)
        modes += block_modes(blocks, low=nodes.min(0), high=nodes.max(0))
        labels += [f"block {', '.join(map(str, index[::-1]))}" for index in np.ndindex(*blocks[::-1])]
    known = formula(section, "known", section.values.get("known", 0), domain)
    return Expansion(known, modes, labels, _range(section, len(modes)))


def _region_names(section: Section, domain: Domain) -> list[str]:
    asked = [str(name) for name in section.listed("regions")]
    if asked == ["all"] and domain.partition:
        return list(domain.partition)
    for name in asked:
        if name not in domain.regions:
            raise InputError(
                f"{section.where('regions')}: the mesh has no region {name!r}. "
                + (
                    f'It has {", ".join(map(repr, domain.regions))}; "all" takes each of them once.'
                    if domain.regions
                    else 'It has no cell tags: use `blocks`, or a mode such as "x < 0.5".'
                )
            )
    return asked


def _range(section: Section, count: int) -> np.ndarray:
    needed = f"[low, high] with low < high, or one such pair for each of the {count} coefficients"
    try:
        ends = np.array(section.values.get("range", [-np.inf, np.inf]), dtype=np.float64)
    except (TypeError, ValueError):
        raise section.wrong("range", needed) from None
    if ends.shape not in [(2,), (count, 2)] or not (ends[..., 0] < ends[..., 1]).all():
        raise section.wrong("range", needed)
    return np.broadcast_to(ends, (count, 2))


def _load_modes(loads: Section, domain: Domain) -> list[Field]:
    count = loads.values.get("modes", 16)
    if type(count) is not int:
        return [formula(loads, "modes", text, domain) for text in loads.listed("modes")]
    if not 0 <= count <= MAX_COEFFICIENTS:
        raise loads.wrong("modes", f"a list of formulas, or a number of sine modes up to {MAX_COEFFICIENTS}")
    low, extent = domain.space.all_nodes.min(0), np.ptp(domain.space.all_nodes, axis=0)

    def on_bounding_box(mode: Any) -> Field:
        return lambda *x: mode(
            *((axis - start) / side for axis, start, side in zip(x, low, extent, strict=True))
        )

    return [on_bounding_box(mode) for mode in sine_modes(count, domain.space.dimension)]


def _default_ranges(family: EllipticFamily, bounds: Box) -> Box:
    """Ranges about the nominal task in which a changes by at most half and the operator stays definite."""
    centre, radii = nominal(family, bounds), np.ones(family.size)
    a = family.a(centre)
    width = np.ptp(family.space.points.reshape(family.space.dimension, -1), axis=1).min()
    V_room = np.maximum(family.V(centre), 0) + a.min() * (np.pi / width) ** 2 / 2  # by Poincare's inequality
    for coefficient, room in [(family.a, a), (family.V, V_room)]:
        if coefficient.modes.any():
            sizes = abs(coefficient.modes).max(1)
            sizes[sizes == 0] = 1.0
            radii[coefficient.part] = 0.5 / np.max((1 / sizes) @ abs(coefficient.modes) / room) / sizes
    if not family.V.known.any():  # keep V >= 0 where the modes allow it
        centre[family.V.part] += radii[family.V.part] * (family.V.modes >= 0).all(1)
    return Box(centre - radii, centre + radii)


def _check_count(path: Path, count: int, domain: Domain) -> None:
    most = min(MAX_COEFFICIENTS, MAX_TABLE // domain.space.weights.size)
    if count > most:
        raise InputError(f"{path} has {count:,} coefficients; on this mesh the limit is {most:,}. Use fewer.")


def _locate(problem: Path, name: str) -> Path:
    return problem.parent / name.replace("\\", "/")
