"""`iclpde.rates`."""

from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from iclpde.cells import Outcome, running
from iclpde.cells.identity import content_hash, versions
from iclpde.files.output import PathLike, json_text, plain
from iclpde.files.problem import ProblemFile, read_problem
from iclpde.report import quoted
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
            files = study_files(f"Rates for {problem.name}", _introduction(file, plan), sections, proofs)
            report.write(files | {"rates.json": json_text(result).encode()})
    return result


def _plot_files(plan: Plan) -> list[str]:
    names = [sweep.name for sweep in plan.sweeps.values()] + ["noise-on-u"] * plan.noise_on_u
    names += (
        ["training-tasks", "training-length"] if len(plan.subject.study().centre) <= MOST_COEFFICIENTS else []
    )
    return [f"{name}.{kind}" for name in names for kind in ("pdf", "csv")]


def _introduction(file: ProblemFile, plan: Plan) -> str:
    study = plan.subject.study()
    box, family = study.problem.tasks, study.problem.family
    ranges = zip(family.names, file.labels, box.low, box.high, strict=True)
    paragraphs = [
        f"The family has $K = {family.size}$ coefficients and $d = {family.unknowns}$ unknowns. Each point "
        f"averages {plan.tasks} tasks, uniform on the ranges below, and {plan.draws} draws of white noise of "
        f"{100 * plan.subject.noise:g}% on $f$. Errors are in the energy norm of the central task, relative to "
        "the rms solution, with 99% bands. Only the mesh plot and the budget include the Galerkin error.",
        f"The weights are fixed for the family, which is coercive with $\\alpha = {study.alpha:.3f}$. Each "
        f"pair gives {study.tests.shape[1]} equations. A bound is drawn where the hypotheses of [the "
        "theorem](main-theorem.md) hold on every task. Only the plots against $N$ and $n$ train weights, "
        f"and they need $K \\le {MOST_COEFFICIENTS}$.",
        "| Coefficient | Mode | From | To |\n|---|---|---|---|\n"
        + "\n".join(
            f"| {quoted(name)} | {quoted(label)} | {low:.4g} | {high:.4g} |"
            for name, label, low, high in ranges
        ),
    ]
    if file.noise_on == "u":
        paragraphs.insert(
            1,
            "Your noise is on $u$, which the first section studies. The main theorem covers noise on $f$, so "
            "the other sections put it there.",
        )
    if len(plan.subject.meshes()) < 2:
        paragraphs.insert(1, "There is no mesh plot, as this mesh is curved or too large to refine.")
    return "\n\n".join(paragraphs)
