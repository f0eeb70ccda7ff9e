"""`iclpde rates`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from iclpde_errors import InputError

if TYPE_CHECKING:
    from iclpde.files.problem import ProblemFile
    from iclpde.study.subjects import Subject


def rates(
    problem: Path,
    /,
    *,
    out: Path = Path("rates"),
    target: float = 0.001,
    tasks: int | None = None,
    full: Annotated[bool, Parameter(negative=())] = False,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> None:
    """Draw the error against m, n, N, L, tau, h, K_eff and kappa, with the proved bound, and the error budget.

    Writes index.html, rates.json, and each plot as PDF and CSV. After an interrupt, the same command resumes.

    Parameters
    ----------
    problem
        The TOML file of your family. Its [data] section is not used.
    out
        Folder for the report.
    target
        The relative rms error for which to find the prompt length and depth.
    tasks
        Random tasks per point. The default is 32, or 256 with --full.
    full
        Use publication-size samples and longer prompts.
    seed
        The same seed gives the same figures.
    jobs
        Local processes. The default is one per core, as far as memory allows.
    scheduler
        Address of a Dask scheduler, to run on its workers instead. They must see the same files.
    """
    from iclpde.cells import run_cells
    from iclpde.cells.identity import content_hash, versions
    from iclpde.files.output import check_output, write_json
    from iclpde.files.problem import read_problem
    from iclpde.report import check_report_folder, write_study
    from iclpde.study.plan import Plan
    from iclpde.study.subjects import FromFile

    tasks = (256 if full else 32) if tasks is None else tasks
    if tasks < 2 or not 0 < target < float("inf"):
        raise InputError(
            f"Got --tasks {tasks} and --target {target}; needed 2 or more tasks and a positive error."
        )
    file = read_problem(problem)
    check_report_folder(out, inputs=file.inputs)
    check_output(out / "rates.json", inputs=file.inputs)
    contents = tuple(content_hash(path) for path in (problem, file.locate(file.mesh)) if path.is_file())
    subject = FromFile(path=problem.absolute(), contents=contents, noise=file.noise_level)
    plan = Plan(subject, target, seed, tasks, full, noise_on_u=file.noise_on == "u")

    outcomes = run_cells(plan.cells, jobs=jobs, scheduler=scheduler, store=out / ".cells", title="Measuring")
    sections = plan.sections([outcome.value for outcome in outcomes])
    title, introduction = f"Rates for {problem.name}", _introduction(file, subject, tasks, plan.draws)
    page = write_study(
        out,
        title,
        introduction,
        sections,
        proof_pages=["main-theorem", "trained-weights"],
        inputs=file.inputs,
    )
    numbers = {name: asdict(evidence) for name, evidence in sections.items()}
    write_json(out / "rates.json", {"format": 1, "seed": seed, "versions": versions(), "sections": numbers})

    for name, evidence in sections.items():
        for figure in evidence.figures:
            if figure.predicted is not None:
                print(
                    f"{name}: {figure.name} is {figure.measured:.2f} +- {figure.uncertainty:.1g} "
                    f"({figure.predicted:g} in the limit, for a smooth problem)"
                )
    needed = sections[plan.NEEDS]
    galerkin = f"is {needed.figures[0].measured:.2g}" if needed.figures else "was not measured"
    for network, pairs, depth, _ in (row for table in needed.tables for row in table.rows):
        print(
            f"With the {network}, the bound on your mesh reaches {target:g} at m = {pairs}, L = {depth}. "
            f"The mesh's own (Galerkin) error comes on top, and {galerkin}."
        )
    for note in needed.method.split("\n\n")[1:]:
        print(note)
    print(f"Report: {page}")


def _introduction(file: "ProblemFile", subject: "Subject", tasks: int, draws: int) -> str:
    from iclpde.report import quoted
    from iclpde.study.training import MOST_COEFFICIENTS

    study = subject.study()
    box, family = study.problem.tasks, study.problem.family
    ranges = zip(family.names, file.labels, box.low, box.high, strict=True)
    paragraphs = [
        f"The family has $K = {family.size}$ coefficients and $d = {family.unknowns}$ unknowns. Each point "
        f"averages {tasks} tasks, uniform on the ranges below, and {draws} draws of white noise of "
        f"{100 * subject.noise:g}% on $f$. Errors are in the energy norm of the central task, relative to "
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
    if len(subject.meshes()) < 2:
        paragraphs.insert(1, "There is no mesh plot, as this mesh is curved or too large to refine.")
    return "\n\n".join(paragraphs)
