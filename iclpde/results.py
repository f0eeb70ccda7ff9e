"""Checks one claim, and holds what that gave."""

import traceback
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from iclpde.catalogue import select_claims
from iclpde.cells import Outcome
from iclpde.cells.identity import versions
from iclpde.claim import Claim, Size
from iclpde.drawing.formats import Picture, draw_pictures
from iclpde.evidence import Evidence, Figure, Verdict


@dataclass(frozen=True)
class Settings:
    """`source` is a user's file of claims."""

    seed: int = 0
    size: Size = Size.DEFAULT
    source: Path | None = None


def check(name: str, settings: Settings) -> dict[str, Any]:
    """The fields of a `Result`. A plot that cannot be drawn is an error, but the evidence is kept."""
    [claim] = select_claims([name], settings.source)
    evidence = claim.measure(settings.seed, settings.size)
    if not isinstance(evidence, Evidence):
        raise TypeError(f"The claim's function returned {type(evidence).__name__}, but must return Evidence.")
    evidence = replace(evidence, figures=[_in_floats(figure) for figure in evidence.figures])
    try:
        return {"evidence": evidence, "pictures": draw_pictures(evidence.plots)}
    except (ValueError, TypeError) as error:
        message = f"A plot could not be drawn: {error}"
        return {"evidence": evidence, "error": message, "traceback": traceback.format_exc()}


def _in_floats(figure: Figure) -> Figure:
    """A value that is not a number then crashes its own claim, and not the whole report."""
    numbers = {name: value for name, value in vars(figure).items() if name != "name" and value is not None}
    return Figure(figure.name, **{name: float(value) for name, value in numbers.items()})


@dataclass(frozen=True)
class Result:
    claim: Claim
    evidence: Evidence | None = None
    pictures: Mapping[str, Picture] = field(default_factory=dict)
    error: str | None = None
    traceback: str = ""
    seconds: float = 0.0
    resumed: bool = False

    @classmethod
    def of(cls, claim: Claim, outcome: Outcome) -> Result:
        fields = outcome.value or {"error": outcome.error, "traceback": outcome.traceback}
        return cls(claim, **fields, seconds=outcome.seconds, resumed=outcome.resumed)

    @property
    def verdict(self) -> str:
        return "crashed" if self.evidence is None else self.evidence.verdict

    @property
    def contradicts(self) -> bool:
        """An inconclusive run contradicts nothing."""
        return {self.verdict, self.claim.expected} == {Verdict.HOLDS, Verdict.FAILS}

    @property
    def alarming(self) -> bool:
        return self.contradicts or self.error is not None

    @property
    def finding(self) -> str:
        return self.claim.finding(self.verdict)

    @property
    def plot_folder(self) -> str:
        return f"plots/{self.claim.id}/"


def summary(results: Sequence[Result], settings: Settings) -> dict[str, Any]:
    """The content of results.json."""
    run = {"format": 1, "seed": settings.seed, "size": settings.size, "versions": versions()}
    return run | {"claims": [_entry(result) for result in results]}


def _entry(result: Result) -> dict[str, Any]:
    claim, evidence = result.claim, result.evidence or Evidence([])
    return {
        "id": claim.id,
        "verdict": result.verdict,
        "expected": claim.expected,
        "finding": result.finding,
        "contradicts": result.contradicts,
        "measured": {figure.name: figure.measured for figure in evidence.figures},
        "figures": [asdict(figure) | {"verdict": figure.verdict} for figure in evidence.figures],
        "tables": [asdict(table) for table in evidence.tables],
        "plots": [f"{result.plot_folder}{name}.pdf" for name in result.pictures],
        **{name: getattr(claim, name) for name in ("statement", "source", "origin", "proof", "repair")},
        "method": evidence.method,
        "deferred": evidence.deferred,
        "error": result.error,
        "resumed": result.resumed,
        "seconds": round(result.seconds, 3),
    }
