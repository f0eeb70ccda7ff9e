"""`iclpde.verify`."""

import sys
from contextlib import nullcontext
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from iclpde.catalogue import select_claims
from iclpde.cells import Cell, Outcome, running
from iclpde.claim import Size
from iclpde.files.output import PathLike, json_text, plain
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
) -> dict[str, Any]:
    """Check claims, and return the content of results.json. A claim that crashes has its `error` there.

    The options are those of `iclpde verify`, where `source` is --from. With `out`, the report is written
    there, and an interrupted call resumes. Progress goes to stderr.
    """
    if not 0 <= seed < 2**31:
        raise InputError(f"--seed is {seed}, but must be a whole number from 0 to {2**31 - 1}.")
    source = None if source is None else Path(source)
    claims = {claim.id: claim for claim in select_claims(ids, source)}
    settings = Settings(seed, Size.FULL if full else Size.DEFAULT, source and source.resolve())
    proofs = proofs_of(claims.values(), source)
    report = None if out is None else ReportFolder(Path(out), VERIFICATION, [source] if source else [])
    # The last topics take longest. Starting with them leaves no job idle at the end.
    cells = [Cell(name, check, {"name": name, "settings": settings}) for name in reversed(claims)]
    finished = count(1)

    def announce(outcome: Outcome) -> None:
        finding = Result.of(claims[outcome.name], outcome).finding
        print(f"[{next(finished)}/{len(cells)}] {outcome.name}: {finding}", file=sys.stderr)

    # A claim's plots are known only once it has run, so expect those of the last report.
    plots = [name for name in report.linked() if Path(name).parent.name in claims] if report else []
    reserved = report.reserved(["results.json", *plots]) if report else nullcontext()
    run = partial(running, cells, jobs=jobs, scheduler=scheduler, title="Checking claims", on_done=announce)
    with reserved as store, run(store=store) as outcomes:
        results = [Result.of(claims[outcome.name], outcome) for outcome in reversed(outcomes)]
        content = plain(summary(results, settings))
        if report:
            files = verification_files(results, settings, proofs)
            report.write(files | {"results.json": json_text(content).encode()})
    return content
