"""What a claim measures, and the verdict that follows from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from numpy.typing import ArrayLike


class Verdict(StrEnum):
    """What the evidence says of a claim's statement."""

    HOLDS = "holds"
    FAILS = "fails"
    INCONCLUSIVE = "inconclusive"  # the run was too small to tell


@dataclass(frozen=True)
class Figure:
    """A measured number, known to within `uncertainty` (half the width of its confidence interval).

    With `at_least` or `at_most` it is a check, and the statement needs it in that range.
    """

    name: str
    measured: float
    uncertainty: float = 0.0
    predicted: float | None = None
    at_least: float | None = None
    at_most: float | None = None

    @property
    def verdict(self) -> Verdict | None:
        """Holds if the whole interval is in range, fails if none of it is; None if this is no check."""
        if self.at_least is None and self.at_most is None:
            return None
        floor = -math.inf if self.at_least is None else self.at_least
        ceiling = math.inf if self.at_most is None else self.at_most
        low, high = self.measured - self.uncertainty, self.measured + self.uncertainty
        if floor <= low and high <= ceiling:
            return Verdict.HOLDS
        if math.isnan(self.measured) or high < floor or low > ceiling:
            return Verdict.FAILS
        return Verdict.INCONCLUSIVE


@dataclass(frozen=True)
class Series:
    """One curve, with its confidence band from `low` to `high`.

    "measured" has markers, "curve" is a plain line such as a profile, "predicted" is dashed, "bound" is
    dotted, and the "share" series of a plot are stacked. Series of one `group` share a colour.
    """

    label: str
    x: ArrayLike
    y: ArrayLike
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    style: Literal["measured", "curve", "predicted", "bound", "share"] = "measured"
    group: str | None = None


@dataclass(frozen=True)
class Plot:
    """Plot data. `name` is the file stem, labels take $mathtext$, and `slopes` are reference slopes."""

    name: str
    title: str
    xlabel: str
    ylabel: str
    series: Sequence[Series]
    xscale: Literal["log", "linear"] = "log"
    yscale: Literal["log", "linear"] = "log"
    slopes: Sequence[float] = ()


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | float]]


@dataclass(frozen=True)
class Evidence:
    """`method` (Markdown) says what was run. `deferred` says what `--full` would run that this size did not."""

    figures: Sequence[Figure]
    plots: Sequence[Plot] = ()
    tables: Sequence[Table] = ()
    method: str = ""
    deferred: str = ""

    @property
    def verdict(self) -> Verdict:
        """One failed check refutes the statement. It holds only if there are checks, and all of them hold."""
        verdicts = {figure.verdict for figure in self.figures} - {None}
        if Verdict.FAILS in verdicts:
            return Verdict.FAILS
        return Verdict.HOLDS if verdicts == {Verdict.HOLDS} and not self.deferred else Verdict.INCONCLUSIVE
