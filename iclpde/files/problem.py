"""An elliptic problem as a TOML file describes it, for `invert` and `rates`."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import asdict, replace

from elliptic import Boundary, Box, EllipticFamily, Gaussian, Problem, block_modes, load_vectors, sine_modes
from elliptic.elements import DOMAINS
from elliptic.laplace import FieldModel, Unknown
from elliptic.modes import stretched
from elliptic.projection import safe_box
from elliptic.refinement import Refinement
from elliptic.space import Field, Space
from iclpde.files.conditions import Conditions
from iclpde.files.meshes import Domain, built_in_domain, read_domain
from iclpde.files.output import PathLike, paths_among
from iclpde.files.schema import MAX_COEFFICIENTS, Expansion, Keys, listed, read_toml, validated, where
from iclpde.formula import Formula, parse_formula
from iclpde_errors import InputError

PARTS = ("source", "a", "V")  # in the order of z
DEFAULT_CELLS = {"interval": 64, "square": 16, "lshape": 8, "cube": 6}
FIELD = Expansion(field=True)
MAX_TABLE = 10**9  # coefficients times quadrature points


@dataclass(eq=False)
class ProblemFile:
    """`terms` holds each field's known part and then its modes, and `labels` the user's text for each entry of z.

    `bounds` are the ranges that the file gives, with no limit elsewhere. `data` is [data], not yet loaded.
    """

    path: Path
    keys: Keys
    domain: Domain
    cells: int = 0  # per unit length of a built-in mesh
    terms: dict[str, list[Field]] = field(init=False, default_factory=dict)
    labels: list[str] = field(init=False, default_factory=list)

    def __post_init__(self) -> None:
        ranges = []
        for part in PARTS:
            section = self.section(part)
            modes = self._modes(part, section)
            self.terms[part] = [self.formula(section.known, "known", part), *(mode for _, mode in modes)]
            self.labels += [label for label, _ in modes]
            ranges.append(self._range(part, section, len(modes)))
        if not self.labels:
            raise InputError(
                f"{self.path} has no unknowns. Add `modes`, `regions` or `blocks` under [a], [V] or [source]."
            )
        if self.keys.a in (None, Expansion()):
            raise InputError(
                f'{self.path} says nothing of a, which is then 0. Add [a], with known = "1" or with modes.'
            )
        self._check_count(len(self.labels))
        self.bounds = Box(*np.vstack(ranges).T)
        self.mesh, self.data = str(self.keys.mesh).strip(), self.keys.data
        self.noise_on, self.noise_level = self.keys.noise.on.strip().lower(), self.keys.noise.level
        self._load_mean, self._load_modes = self.formula(self.keys.loads.mean, "mean", "loads"), self._sines()

    def section(self, part: str) -> Expansion:
        """With its defaults filled in. A field of a or V is one of logarithms, and has at least the mode 1."""
        section = getattr(self.keys, part) or Expansion()
        log = section.field and part != "source" if section.log is None else section.log
        if log and section.range is not None:
            raise InputError(
                f"{self.where('range', part)} is only for modes that add to {part}, not to its logarithm."
            )
        known = int(log) if section.known is None else section.known
        return replace(
            section,
            known=known,
            log=log,
            modes=["1"] if section.field and not section.has_modes else section.modes,
        )

    @property
    def is_affine(self) -> bool:
        return not any(section.log or section.field for section in map(self.section, PARTS))

    @property
    def conditions(self) -> Conditions:
        return Conditions(str(self.path), self.keys, self.domain.axis_names)

    @cached_property
    def family(self) -> EllipticFamily:
        if not self.is_affine:
            raise InputError(
                f"{self.path} has `log` or `field`, which only invert and learn take. Give plain modes."
            )
        return EllipticFamily.from_terms(self.domain.space, self.terms)

    @cached_property
    def model(self) -> FieldModel:
        unknowns = {}
        for part, (known, *modes) in self.terms.items():
            section = self.section(part)
            unknowns[part] = Unknown(known, modes, bool(section.log), section.field)
        return FieldModel(self.domain.space, **unknowns)

    @cached_property
    def problem(self) -> Problem[EllipticFamily, Box]:
        """Tasks are uniform on the ranges, or on safe ones where there are none."""
        return Problem(self.family, Box(*safe_box(self.family, self.bounds)), self._loads(self.domain.space))

    def refined_problem(self, halvings: int, element: str | None = None) -> Problem[EllipticFamily, Box]:
        finer = Refinement(self.domain.space, halvings, element)
        return Problem(finer.family(self.terms), self.problem.tasks, self._loads(finer.space))

    @property
    def reading(self) -> str:
        """How the mesh was read."""
        tagged = any(label.startswith("region ") for label in self.labels)
        regions = f", regions from {self.domain.regions.source}" if tagged else ""
        counts = [f"{len(side.facets):,}" for side in self.domain.space.sides]
        sides = f", boundary conditions on {' + '.join(counts)} facets" * bool(counts)
        return f"Read {self.domain.reading}{regions}{sides}."

    @property
    def inputs(self) -> list[Path]:
        """Every file that the problem names, which no output may replace."""
        data = asdict(self.data)
        entries = [
            data.pop("f"),
            data.pop("new_f"),
            *(item for entry in data.values() for item in listed(entry)),
        ]
        names = [self.keys.mesh, *(e.get("file") if isinstance(e, dict) else e for e in entries)]
        return [self.path, *(self.locate(name) for name in paths_among(*names))]

    def locate(self, name: PathLike) -> Path:
        return _locate(self.path, name)

    def where(self, key: str, section: str) -> str:
        return where(str(self.path), key, section)

    def formula(self, text: Any, key: str, section: str) -> Formula:
        """In the coordinates along which the mesh extends."""
        try:
            return parse_formula(str(text), self.domain.axis_names)
        except InputError as error:
            raise InputError(f"{self.where(key, section)}: {error}") from None

    def _modes(self, part: str, section: Expansion) -> list[tuple[str, Field]]:
        modes: list[tuple[str, Field]] = []
        modes += [(str(text), self.formula(text, "modes", part)) for text in listed(section.modes)]
        if names := [str(name) for name in listed(section.regions)]:
            regions = self.domain.regions.select(names, self.where("regions", part))
            modes += [(f"region {name}", cells.astype(np.float64)) for name, cells in regions.items()]
        if blocks := listed(section.blocks):
            nodes = self.domain.space.all_nodes
            if len(blocks) != nodes.shape[1]:
                raise InputError(
                    f"{self.where('blocks', part)} needs a number for each axis, such as {[4] * nodes.shape[1]}."
                )
            self._check_count(int(np.prod(blocks, dtype=float)))
            labels = [f"block {', '.join(map(str, index[::-1]))}" for index in np.ndindex(*blocks[::-1])]
            modes += zip(labels, block_modes(blocks, low=nodes.min(0), high=nodes.max(0)), strict=True)
        return modes

    def _range(self, part: str, section: Expansion, count: int) -> np.ndarray:
        ends = np.array([-np.inf, np.inf] if section.range is None else section.range, object)
        paired = ends.shape in [(2,), (count, 2)] and not any(isinstance(end, list) for end in ends.flat)
        if not paired or not np.all(ends[..., 0] < ends[..., 1]):
            raise InputError(
                f"{self.where('range', part)} is {section.range}, but it needs [low, high] with low < high, or one "
                f"such pair for each of the {count} coefficients."
            )
        return np.broadcast_to(ends.astype(float), (count, 2))

    def _sines(self) -> list[Field]:
        """The modes of the loads: formulas, or so many sines on the bounding box."""
        given, nodes = self.keys.loads.modes, self.domain.space.all_nodes
        if not isinstance(given, int):
            return [self.formula(text, "modes", "loads") for text in listed(given)]
        low, high = nodes.min(0), nodes.max(0)
        return [stretched(mode, low, high) for mode in sine_modes(given, nodes.shape[1])]

    def _loads(self, space: Space) -> Gaussian:
        """Each pair that the boundary data or point sources are listed for gives one more mode."""
        modes = load_vectors(space, self._load_modes)
        mean = load_vectors(space, self.conditions.shared([self._load_mean]))[0]
        if count := self.conditions.listed_pairs():
            shared = load_vectors(space, self.conditions.shared([0.0]))
            modes = np.vstack([modes, load_vectors(space, self.conditions.loads((), count)) - shared])
        return Gaussian(modes, mean)

    def _check_count(self, count: int) -> None:
        most = min(MAX_COEFFICIENTS, MAX_TABLE // self.domain.space.weights.size)
        if count > most:
            raise InputError(
                f"{self.path} has {count:,} coefficients; on this mesh the limit is {most:,}. Use fewer."
            )


def read_problem(
    path: PathLike | Mapping[str, Any],
    *,
    cells: int | None = None,
    tags: str | None = None,
    unsaid: Mapping[str, Expansion] | None = None,
    **data: Any,
) -> ProblemFile:
    """From a TOML file, or from a dictionary with the same keys. The other arguments replace its entries.

    If it names no unknowns, it gets the sections in `unsaid`. It keeps a known a, and any V or source of its own.
    """
    values, path = (
        (path, Path("The problem")) if isinstance(path, Mapping) else (read_toml(Path(path)), Path(path))
    )
    keys = validated(values, Keys, str(path))
    sections = {part: getattr(keys, part) or Expansion() for part in PARTS}
    if not any(section.has_modes or section.field for section in sections.values()):
        for part, default in (unsaid or {}).items():
            if (known := sections[part].known) is None or part == "a":
                keys = replace(keys, **{part: default if known is None else replace(default, known=known)})
    given = {key: value for key, value in data.items() if value is not None}
    keys = replace(keys, data=replace(keys.data, **given))
    cells, element = keys.cells if cells is None else cells, keys.element and keys.element.strip().upper()

    def boundary(axis_names: str, tagged: Callable[[str, str], np.ndarray]) -> list[Boundary]:
        return Conditions(str(path), keys, axis_names).boundary(tagged)

    if (name := str(keys.mesh).strip().lower()) in DOMAINS:
        cells = DEFAULT_CELLS[name] if cells is None else cells
        return ProblemFile(path, keys, built_in_domain(name, cells, element, boundary), cells)
    mesh = _locate(path, keys.mesh) if isinstance(keys.mesh, str | os.PathLike) else keys.mesh
    domain = read_domain(mesh, element, tags or keys.tags, boundary)
    if cells is not None:
        raise InputError(f"{path}: `cells` is for built-in meshes, but the mesh is your own. Remove it.")
    return ProblemFile(path, keys, domain)


def _locate(problem: Path, name: PathLike) -> Path:
    return problem.parent / str(name).strip().replace("\\", "/")
