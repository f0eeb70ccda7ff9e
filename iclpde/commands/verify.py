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
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
    style: str | None = None,
    width: float | None = None,
) -> int:
    """Check claims, and write index.html, results.json, each plot, and the tables and proofs as LaTeX.

    Exits with 1 if a verdict contradicts the expected one, a claim is vacuous, or one crashes.
    After an interrupt, the same command resumes.

    Args:
        ids: Ids, topics or globs, such as weno.order, weno or "rate.*". The default is every claim.
        full: Use publication-size samples.
        seed: The same seed gives the same figures.
        jobs: Local processes. The default is one per core, as far as memory allows.
        scheduler: Address of a Dask scheduler, to run on its workers instead.
        out: Folder for the report.
        source: A Python file that defines CLAIMS, to run and check instead of the built-in claims.
        settings: A parameter of the claims, as in noise=0.1, or a sweep, as in K=4,8,16. `iclpde claims ID` lists them.
        style: A Matplotlib style for the plots, by its name or its .mplstyle file.
        width: Of each plot, in inches, labels included.
    """
    from iclpde.api.verify import verify as check_claims
    from iclpde.parameters import parse_settings

    start = time.perf_counter()
    parameters = parse_settings(settings or [])
    results = check_claims(
        *ids,
        full=full,
        seed=seed,
        jobs=jobs,
        scheduler=scheduler,
        out=out,
        source=source,
        parameters=parameters,
        style=style,
        width=width,
    )
    surprises = _print_table(results["claims"], list(parameters))
    tally = Counter(claim["finding"] for claim in results["claims"])
    print("; ".join(f"{finding}: {number}" for finding, number in tally.most_common()))
    print("\n".join(surprises) or "No verdict contradicts the expected one.")
    print(f"Report: {out / 'index.html'} ({time.perf_counter() - start:.0f} s)")
    return 1 if surprises else 0


def _print_table(claims: list[dict[str, Any]], parameters: list[str]) -> list[str]:
    """Gives a line for each crash, each vacuous claim and each unexpected verdict."""
    from rich import box, get_console
    from rich.markup import escape
    from rich.table import Column, Table

    names = Column("Claim", no_wrap=True, min_width=max(len(claim["id"]) for claim in claims))
    table = Table(
        names,
        *(["Parameters"] if parameters else []),
        "Verdict",
        "Expected",
        Column("Seconds", justify="right"),
        box=box.SIMPLE_HEAD,
    )
    surprises = []
    for claim in claims:
        name, verdict, expected = claim["id"], claim["verdict"], claim["expected"]
        alarms = [] if claim["error"] is None else [f"ERROR in {name}: {claim['error']}"]
        if claim["contradicts"]:
            alarms.append(f"UNEXPECTED: {name} {verdict}; expected: {expected}.")
        if verdict == "vacuous":
            alarms.append(f"VACUOUS: the control of {name} {expected} too, so its check shows nothing.")
        given = " ".join(f"{key}={value}" for key, value in claim["parameters"].items() if key in parameters)
        colour = "bold red" if alarms else COLOURS[verdict]
        seconds = "resumed" if claim["resumed"] else f"{claim['seconds']:.1f}"
        table.add_row(
            name, *([escape(given)] if parameters else []), f"[{colour}]{claim['finding']}", expected, seconds
        )
        surprises += alarms
    get_console().print(table)
    return surprises
