"""`iclpde verify`."""

import sys
import time
from collections import Counter
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from iclpde.commands.claims import Source
from iclpde_errors import InputError

if TYPE_CHECKING:
    from iclpde.cells import Outcome
    from iclpde.results import Result

COLOURS = {"holds": "green", "fails": "magenta", "inconclusive": "yellow"}


def verify(
    *ids: str,
    full: Annotated[bool, Parameter(negative=())] = False,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: Path = Path("report"),
    source: Source = None,
) -> int:
    """Check claims, and write index.html, results.json and each plot as PDF and CSV.

    Exits with 1 if a verdict contradicts the expected one or a claim crashes.
    After an interrupt, the same command resumes.

    Parameters
    ----------
    ids
        Ids, topics or globs, such as weno.order, weno or "rate.*". The default is every claim.
    full
        Use publication-size samples.
    seed
        The same seed gives the same figures.
    jobs
        Local processes. The default is one per core, as far as memory allows.
    scheduler
        Address of a Dask scheduler, to run on its workers instead.
    out
        Folder for the report.
    source
        A Python file that defines CLAIMS, to run and check instead of the built-in claims.
    """
    from iclpde.catalogue import select_claims
    from iclpde.cells import running
    from iclpde.claim import Size
    from iclpde.report import check_report_folder
    from iclpde.report.verification import write_verification
    from iclpde.results import Result, Settings

    start = time.perf_counter()
    if not 0 <= seed < 2**31:
        raise InputError(f"--seed is {seed}, but must be a whole number from 0 to {2**31 - 1}.")
    claims = {claim.id: claim for claim in select_claims(ids, source)}
    check_report_folder(out)
    settings = Settings(seed, Size.FULL if full else Size.DEFAULT, source and source.resolve())
    # The last topics take longest. Starting with them leaves no job idle at the end.
    cells = [settings.cell(claim) for claim in reversed(claims.values())]
    finished = count(1)

    def announce(outcome: "Outcome") -> None:
        result = Result.of(claims[outcome.name], outcome)
        print(f"[{next(finished)}/{len(cells)}] {outcome.name}: {result.finding}", file=sys.stderr)

    with running(
        cells, jobs=jobs, scheduler=scheduler, store=out / ".cells", title="Checking claims", on_done=announce
    ) as outcomes:
        results = [Result.of(claims[outcome.name], outcome) for outcome in reversed(outcomes)]
        write_verification(out, results, settings)
    _print_summary(results)
    print(f"Report: {out / 'index.html'} ({time.perf_counter() - start:.0f} s)")
    return int(any(result.alarming for result in results))


def _print_summary(results: Sequence["Result"]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    name = Column("Claim", no_wrap=True, min_width=max(len(result.claim.id) for result in results))
    table = Table(name, "Verdict", "Expected", Column("Seconds", justify="right"), box=box.SIMPLE_HEAD)
    for result in results:
        verdict = Text(result.finding, "bold red" if result.alarming else COLOURS[result.verdict])
        seconds = "resumed" if result.resumed else f"{result.seconds:.1f}"
        table.add_row(result.claim.id, verdict, result.claim.expected, seconds)
    Console().print(table)

    tally = Counter(result.finding for result in results).most_common()
    print("; ".join(f"{finding}: {number}" for finding, number in tally))
    for result in results:
        if result.error is not None:
            print(f"ERROR in {result.claim.id}: {result.error}")
        if result.contradicts:
            print(f"UNEXPECTED: {result.claim.id} {result.verdict}; expected: {result.claim.expected}.")
    if not any(result.alarming for result in results):
        print("No verdict contradicts the expected one.")
