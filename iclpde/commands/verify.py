"""`iclpde verify`."""

import time
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from iclpde.commands.claims import Source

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

    Args:
        ids: Ids, topics or globs, such as weno.order, weno or "rate.*". The default is every claim.
        full: Use publication-size samples.
        seed: The same seed gives the same figures.
        jobs: Local processes. The default is one per core, as far as memory allows.
        scheduler: Address of a Dask scheduler, to run on its workers instead.
        out: Folder for the report.
        source: A Python file that defines CLAIMS, to run and check instead of the built-in claims.
    """
    from iclpde.api.verify import verify as check_claims

    start = time.perf_counter()
    results = check_claims(*ids, full=full, seed=seed, jobs=jobs, scheduler=scheduler, out=out, source=source)
    surprises = _print_table(results["claims"])
    tally = Counter(claim["finding"] for claim in results["claims"])
    print("; ".join(f"{finding}: {number}" for finding, number in tally.most_common()))
    print("\n".join(surprises) or "No verdict contradicts the expected one.")
    print(f"Report: {out / 'index.html'} ({time.perf_counter() - start:.0f} s)")
    return 1 if surprises else 0


def _print_table(claims: list[dict[str, Any]]) -> list[str]:
    """Gives a line for each crash and each unexpected verdict."""
    from rich import box, get_console
    from rich.table import Column, Table

    names = Column("Claim", no_wrap=True, min_width=max(len(claim["id"]) for claim in claims))
    table = Table(names, "Verdict", "Expected", Column("Seconds", justify="right"), box=box.SIMPLE_HEAD)
    surprises = []
    for claim in claims:
        name, verdict, expected = claim["id"], claim["verdict"], claim["expected"]
        alarms = [] if claim["error"] is None else [f"ERROR in {name}: {claim['error']}"]
        if claim["contradicts"]:
            alarms.append(f"UNEXPECTED: {name} {verdict}; expected: {expected}.")
        colour = "bold red" if alarms else COLOURS[verdict]
        seconds = "resumed" if claim["resumed"] else f"{claim['seconds']:.1f}"
        table.add_row(name, f"[{colour}]{claim['finding']}", expected, seconds)
        surprises += alarms
    get_console().print(table)
    return surprises
