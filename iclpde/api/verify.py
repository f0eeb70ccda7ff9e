"""`iclpde.verify`."""

import sys
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from iclpde.catalogue import select_claims
from iclpde.cells import Cell, Outcome, running
from iclpde.claim import Size
from iclpde.drawing.formats import Look
from iclpde.files.output import PathLike, json_text, plain
from iclpde.parameters import variants
from iclpde.report.folder import VERIFICATION, ReportFolder
from iclpde.report.pages import proofs_of, verification_files
from iclpde.results import Result, Settings, check, summary
from iclpde_errors import InputError


def verify(
    *ids: str,
    full: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: PathLike | None = None,
    source: PathLike | None = None,
    parameters: Mapping[str, Any] | None = None,
    style: PathLike | None = None,
    width: float | None = None,
) -> dict[str, Any]:
    """Check claims, and return the content of results.json. A claim that crashes has its `error` there.

    The options are those of `iclpde verify`, where `source` is --from. `parameters` is --set, as in
    {"noise": 0.1, "K": [4, 8]}. With `out`, the report is written there, and an interrupted call resumes.
    Progress goes to stderr.
    """
    if not 0 <= seed < 2**31:
        raise InputError(f"--seed is {seed}, but must be a whole number from 0 to {2**31 - 1}.")
    source = None if source is None else Path(source)
    claims = {claim.id: claim for claim in select_claims(ids, source)}
    settings = Settings(
        seed, Size.FULL if full else Size.DEFAULT, source and source.resolve(), Look.checked(style, width)
    )
    planned = [
        Result(claims[id], values, run=number if len(runs) > 1 else 0)
        for id, runs in variants(list(claims.values()), parameters or {}).items()
        for number, values in enumerate(runs, start=1)
    ]
    runs = {result.name: result for result in planned}
    proofs = proofs_of(claims.values(), source)
    report = None if out is None else ReportFolder(Path(out), VERIFICATION, [source] if source else [])
    # The last topics take longest. Starting with them leaves no job idle at the end.
    cells = [
        Cell(
            result.name,
            check,
            {"name": result.claim.id, "settings": settings, "parameters": result.parameters},
        )
        for result in reversed(planned)
    ]
    finished = count(1)

    def announce(outcome: Outcome) -> None:
        result = runs[outcome.name].after(outcome)
        print(f"[{next(finished)}/{len(cells)}] {result.title}: {result.finding}", file=sys.stderr)

    # A claim's plots are known only once it has run, so expect those of the last report.
    plots = [name for name in report.linked() if Path(name).parent.name in runs] if report else []
    reserved = report.reserved(["results.json", *plots]) if report else nullcontext()
    run = partial(running, cells, jobs=jobs, scheduler=scheduler, title="Checking claims", on_done=announce)
    with reserved as store, run(store=store) as outcomes:
        results = [runs[outcome.name].after(outcome) for outcome in reversed(outcomes)]
        content = plain(summary(results, settings))
        if report:
            files = verification_files(results, settings, proofs)
            report.write(files | {"results.json": json_text(content).encode()})
    return content
