"""Recipes for a family, small enough to send to a worker, which builds it on a ladder of nested meshes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from elliptic import Problem, dual_tests, reference_problem
from elliptic.problem import Case
from iclpde.files.problem import ProblemFile, read_problem
from iclpde.study.family import Study

# Unknowns of the space that stands in for the PDE, by dimension: the size up to which further meshes are
# added, and that past which the Galerkin error is left out.
COMFORTABLE, MOST = {1: 2_000, 2: 10_000, 3: 5_000}, {1: 200_000, 2: 200_000, 3: 30_000}


@dataclass(frozen=True, kw_only=True)
class Subject(ABC):
    noise: float = 0.01
    dual: bool = False  # test with all d functions, in the dual norm

    @abstractmethod
    def problem(self, refinements: int = 0, element: str | None = None) -> Problem:
        """The problem after halving h this many times."""

    @abstractmethod
    def can_coarsen(self) -> bool: ...

    def meshes(self) -> list[int]:
        """The refinements on which the Galerkin error is measured. None on a curved or very large mesh."""
        space = _problem(self, 0).family.space
        dimension = space.dimension
        sizes = [space.size * 2 ** (dimension * (level + 1)) for level in range(3)]  # of the stand-in
        if space.curved or sizes[0] > MOST[dimension]:
            return []
        levels = [-1, 0] if self.can_coarsen() else [0]
        for level in (1, 2):
            if sizes[level] <= (COMFORTABLE if len(levels) > 1 else MOST)[dimension]:
                levels.append(level)
        return levels

    def study(self, mesh: int | None = None) -> Study:
        """On one of `meshes`, with the Galerkin error; or on the problem's own mesh, without it."""
        return _study(self, mesh)


@dataclass(frozen=True, kw_only=True)
class Reference(Subject):
    """`elliptic.reference_problem`."""

    case: Case = "operator"
    cells: int = 12
    spread: float = 0.15
    dimension: int = 2
    a_modes: int = 6

    def problem(self, refinements: int = 0, element: str | None = None) -> Problem:
        cells = int(self.cells * 2.0**refinements)
        return reference_problem(
            self.case,
            cells=cells,
            spread=self.spread,
            element=element or "P1",
            dimension=self.dimension,
            a_modes=self.a_modes,
        )

    def can_coarsen(self) -> bool:
        return _halves(self.cells)


@dataclass(frozen=True, kw_only=True)
class FromFile(Subject):
    """A problem file. `contents` hashes it and its mesh, so that an edit is never served from a cache."""

    path: Path
    contents: tuple[str, ...]

    def problem(self, refinements: int = 0, element: str | None = None) -> Problem:
        own = _file(self)
        if not refinements and not element:
            return own.problem
        file = read_problem(self.path, cells=own.cells // 2) if refinements < 0 else own
        return replace(file.refined_problem(max(refinements, 0), element), tasks=own.problem.tasks)

    def can_coarsen(self) -> bool:
        return _halves(_file(self).cells)


def _halves(cells: int) -> bool:
    return cells >= 4 and cells % 2 == 0


@lru_cache(maxsize=2)
def _file(subject: FromFile) -> ProblemFile:
    return read_problem(subject.path)


@lru_cache(maxsize=8)
def _problem(subject: Subject, refinements: int, element: str | None = None) -> Problem:
    return subject.problem(refinements, element)


@lru_cache(maxsize=8)
def _study(subject: Subject, mesh: int | None) -> Study:
    problem, finer = _problem(subject, mesh or 0), None
    if mesh is not None:
        halvings, element = problem.family.space.enrichment
        finer = _problem(subject, subject.meshes()[-1] + halvings, element)
    tests = dual_tests(problem.family.matrix(problem.tasks.mean)) if subject.dual else None
    return Study(problem, subject.noise, tests=tests, finer=finer)
