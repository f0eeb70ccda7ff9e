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
from iclpde.drawing.formats import OURS, Look, Picture, draw_pictures
from iclpde.evidence import Evidence, Figure, Verdict
from iclpde.parameters import Values, parameters_of


@dataclass(frozen=True)
class Settings:
    """`source` is a user's file of claims."""

    seed: int = 0
    size: Size = Size.DEFAULT
    source: Path | None = None
    look: Look = OURS


def check(name: str, settings: Settings, parameters: Values) -> dict[str, Any]:
    """The fields of a `Result`. If a plot or the control goes wrong, that is an error, but the evidence is kept."""
    [claim] = select_claims([name], settings.source)
    evidence = _evidence(claim.measure(settings.seed, settings.size, **parameters))
    fields: dict[str, Any] = {"evidence": evidence}
    try:
        failure = "A plot could not be drawn"
        fields["pictures"] = draw_pictures(evidence.plots, settings.look)
        if evidence.verdict == claim.expected:
            failure = "The control crashed"
            fields["control"] = control_verdict(claim, parameters)
    except Exception as error:
        fields |= {"error": f"{failure}: {error}", "traceback": traceback.format_exc()}
    return fields


def control_verdict(claim: Claim, parameters: Values) -> Verdict:
    """A control tests the check and not the draw, so it runs at the small size and at seed 0.

    It gets those of the parameters that it takes, but for the ones that make it the control.
    """
    own, wrong = parameters_of(claim.control), getattr(claim.control, "keywords", {})
    shared = {name: value for name, value in parameters.items() if name in own and name not in wrong}
    return _evidence(claim.control(0, Size.TEST, **shared)).verdict


def _evidence(returned: Any) -> Evidence:
    if not isinstance(returned, Evidence):
        raise TypeError(f"The claim's function returned {type(returned).__name__}, but must return Evidence.")
    return replace(returned, figures=[_in_floats(figure) for figure in returned.figures])


def _in_floats(figure: Figure) -> Figure:
    """A value that is not a number then crashes its own claim, and not the whole report."""
    numbers = {name: value for name, value in vars(figure).items() if name != "name" and value is not None}
    return Figure(figure.name, **{name: float(value) for name, value in numbers.items()})


@dataclass(frozen=True)
class Result:
    """`parameters` are those that the user set. `run` counts the runs of a sweep from 1, and is 0 outside one."""

    claim: Claim
    parameters: Values = field(default_factory=dict)
    run: int = 0
    evidence: Evidence | None = None
    pictures: Mapping[str, Picture] = field(default_factory=dict)
    control: str | None = None  # its verdict, if it was run
    error: str | None = None
    traceback: str = ""
    seconds: float = 0.0
    resumed: bool = False

    def after(self, outcome: Outcome) -> Result:
        fields = outcome.value or {"error": outcome.error, "traceback": outcome.traceback}
        return replace(self, **fields, seconds=outcome.seconds, resumed=outcome.resumed)

    @property
    def name(self) -> str:
        return f"{self.claim.id}+{self.run}" if self.run else self.claim.id

    @property
    def title(self) -> str:
        return ", ".join([self.claim.id, *(f"{name} = {value}" for name, value in self.parameters.items())])

    @property
    def vacuous(self) -> bool:
        """The check gives the expected verdict on its control too, so it shows nothing."""
        return self.control == self.claim.expected

    @property
    def verdict(self) -> str:
        if self.vacuous:
            return "vacuous"
        return "crashed" if self.evidence is None else self.evidence.verdict

    @property
    def contradicts(self) -> bool:
        """An inconclusive run contradicts nothing."""
        return {self.verdict, self.claim.expected} == {Verdict.HOLDS, Verdict.FAILS}

    @property
    def alarming(self) -> bool:
        return self.contradicts or self.vacuous or self.error is not None

    @property
    def finding(self) -> str:
        return self.claim.finding(self.verdict)

    @property
    def plot_folder(self) -> str:
        return f"plots/{self.name}/"


def summary(results: Sequence[Result], settings: Settings) -> dict[str, Any]:
    """The content of results.json."""
    run = {"format": 1, "seed": settings.seed, "size": settings.size, "versions": versions()}
    return run | {"claims": [_entry(result) for result in results]}


def _entry(result: Result) -> dict[str, Any]:
    claim, evidence = result.claim, result.evidence or Evidence([])
    defaults = {name: parameter.default for name, parameter in parameters_of(claim.measure).items()}
    return {
        "id": claim.id,
        "name": result.name,
        "parameters": defaults | dict(result.parameters),
        "verdict": result.verdict,
        "control": result.control,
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
