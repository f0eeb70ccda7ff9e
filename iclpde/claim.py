"""A claim: a statement, the verdict expected of it, and the function that measures it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Any

from iclpde.evidence import Evidence, Verdict


class Size(StrEnum):
    """How much a claim samples: for the tests, by default, or with `--full`."""

    TEST = "test"
    DEFAULT = "default"
    FULL = "full"

    def pick[T](self, test: T, default: T, full: T) -> T:
        return {Size.TEST: test, Size.DEFAULT: default, Size.FULL: full}[self]


class Origin(StrEnum):
    """Where a claim's statement comes from."""

    PUBLISHED = "published"  # a paper states it
    OPEN_QUESTION = "open-question"  # a paper asks whether it is true
    OVER_READING = "over-reading"  # tempting, but its authors never claimed it
    OURS = "ours"  # stated by this project


Measure = Callable[[int, Size], Evidence]


@dataclass(frozen=True)
class Claim:
    """`measure(seed, size)` gathers the evidence, and `control` is the same check with the opposite verdict.

    The control of a claim that holds feeds the check a deliberately wrong input or method; that of a claim
    that fails feeds it the repair. `statement` and `counterexample` are Markdown with $maths$. `source` names
    a paper and section, `proof` is the stem of a Markdown page in `proofs/` or beside a user's file of
    claims, and `repair` is the id of the corrected claim.
    """

    id: str
    statement: str
    source: str
    origin: Origin
    measure: Measure
    control: Measure
    expected: Verdict = Verdict.HOLDS
    proof: str | None = None
    counterexample: str | None = None
    repair: str | None = None

    @property
    def topic(self) -> str:
        return self.id.partition(".")[0]

    def finding(self, verdict: str) -> str:
        """The verdict in words that are fair to a paper: it is not blamed for what it never said."""
        wording = {
            Origin.PUBLISHED: "fails as published",
            Origin.OPEN_QUESTION: "answered no",
            Origin.OVER_READING: "false over-reading",
        }
        refuted = verdict == self.expected == Verdict.FAILS
        return wording.get(self.origin, "fails") if refuted else str(verdict)


def claim(id: str, origin: Origin, *, control: Measure | dict, **fields: Any) -> Callable[[Measure], Claim]:
    """Make a `Claim` of a measuring function, with any further `fields`.

    The function's docstring is the statement, then a paragraph that starts with "Source:", and perhaps one that
    starts with "Counterexample:". A dict as `control` holds the options that give the function the opposite verdict.
    """

    def declare(measure: Measure) -> Claim:
        text, _, example = " ".join((measure.__doc__ or "").split()).partition(" Counterexample: ")
        statement, _, source = text.partition(" Source: ")
        other = partial(measure, **control) if isinstance(control, dict) else control
        return Claim(id, statement, source, origin, measure, other, counterexample=example or None, **fields)

    return declare
