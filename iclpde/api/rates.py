"""`iclpde.rates`."""

from contextlib import nullcontext
from dataclasses import asdict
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

    The options are those of `iclpde rates`. With `out`, the report is written there, and an interrupted call
    resumes.
    """
    tasks = (256 if full else 32) if tasks is None else tasks
    if tasks < 2 or not 0 < target < float("inf"):
        raise InputError(
            f"Got --tasks {tasks} and --target {target}; needed 2 or more tasks and a positive error."
        )
    problem = Path(problem)
    file = read_problem(problem)
    contents = tuple(content_hash(path) for path in (problem, file.locate(file.mesh)) if path.is_file())
    subject = FromFile(path=problem.absolute(), contents=contents, noise=file.noise_level)
    plan = Plan(subject, target, seed, tasks, full, noise_on_u=file.noise_on == "u")
    report = None if out is None else ReportFolder(Path(out), RATES, file.inputs)

    with (
        report.reserved(["rates.json", *_plot_files(plan)]) if report else nullcontext() as store,
        running(
            plan.cells,
            jobs=jobs,
            scheduler=scheduler,
            store=store,
            title="Measuring",
            on_done=Outcome.raise_error,
        ) as outcomes,
    ):
        sections = plan.sections([outcome.value for outcome in outcomes])
        numbers = {name: asdict(evidence) for name, evidence in sections.items()}
        result = plain({"format": 1, "seed": seed, "versions": versions(), "sections": numbers})
        if report:
            proofs = find_proofs(["main-theorem", "trained-weights"])
            introduction = {"plan": plan, "modes": file.labels, "most_coefficients": MOST_COEFFICIENTS}
            files = study_files(
                "rates.html", sections, proofs, title=f"Rates for {problem.name}", **introduction
            )
            report.write(files | {"rates.json": json_text(result).encode()})
    return result


def _plot_files(plan: Plan) -> list[str]:
    return [f"{name}.{kind}" for name in plan.plot_names for kind in ("pdf", "csv")]
