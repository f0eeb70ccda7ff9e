"""`iclpde.rates`."""

from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from iclpde.cells import Outcome, running
from iclpde.cells.identity import content_hash, versions
from iclpde.files.output import PathLike, json_text, plain
from iclpde.files.problem import read_problem
from iclpde.report.folder import RATES, ReportFolder
from iclpde.report.pages import find_proofs, study_files
from iclpde.study.plan import Plan
from iclpde.study.subjects import FromFile
from iclpde.study.training import MOST_COEFFICIENTS
from iclpde_errors import InputError


def rates(
    problem: PathLike,
    *,
    out: PathLike | None = None,
    target: float = 0.001,
    tasks: int | None = None,
    full: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Measure the error rates of a problem file's family, and return the content of rates.json.

    The options are those of `iclpde rates`. With `out`, it writes the report, and resumes after an interrupt.
    """
    tasks = (256 if full else 32) if tasks is None else tasks
    if tasks < 2 or not 0 < target < float("inf"):
        raise InputError(f"--tasks ({tasks}) must be 2 or more, and --target ({target}) a positive error.")
    problem = Path(problem)
    file = read_problem(problem)
    contents = tuple(content_hash(path) for path in (problem, file.locate(file.mesh)) if path.is_file())
    subject = FromFile(path=problem.absolute(), contents=contents, noise=file.noise_level)
    plan = Plan(subject, target, seed, tasks, full, noise_on_u=file.noise_on == "u")
    report = None if out is None else ReportFolder(Path(out), RATES, file.inputs)
    own_files = ["rates.json", *(f"{name}.{kind}" for name in plan.plot_names for kind in ("pdf", "csv"))]
    run = partial(running, jobs=jobs, scheduler=scheduler, title="Measuring", on_done=Outcome.raise_error)
    reserved = report.reserved(own_files) if report else nullcontext()
    with reserved as store, run(plan.cells, store=store) as outcomes:
        sections = plan.sections([outcome.value for outcome in outcomes])
        about = {"format": 1, "seed": seed, "versions": versions(), "reading": file.reading}
        result = plain(about | {"sections": {name: asdict(part) for name, part in sections.items()}})
        if report:
            proofs = find_proofs(["main-theorem", "trained-weights"])
            files = study_files("rates.html", sections, proofs, file=file, plan=plan, most=MOST_COEFFICIENTS)
            report.write(files | {"rates.json": json_text(result).encode()})
    return result
