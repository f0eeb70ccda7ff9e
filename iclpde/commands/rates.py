"""`iclpde rates`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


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

    Writes index.html, rates.json, and each plot as PDF, CSV and JSON. After an interrupt, the same command resumes.

    Args:
        problem: The TOML file of your family. Its [data] section is not used.
        out: Folder for the report.
        target: The relative rms error for which to find the prompt length and depth.
        tasks: Random tasks per point. The default is 32, or 256 with --full.
        full: Use publication-size samples and longer prompts.
        seed: The same seed gives the same figures.
        jobs: Local processes. The default is one per core, as far as memory allows.
        scheduler: Address of a Dask scheduler, to run on its workers instead. They must see the same files.
    """
    options = dict(locals())
    from iclpde.api.rates import rates as measure
    from iclpde.files.problem import read_problem
    from iclpde.study.plan import Plan

    print(read_problem(problem).reading, flush=True)  # before the long work, which a misreading would waste
    sections = measure(**options)["sections"]
    for name, section in sections.items():
        for figure in (figure for figure in section["figures"] if figure["predicted"] is not None):
            slope = f"{_shown(figure['measured'], '.2f')} +- {_shown(figure['uncertainty'], '.2g')}"
            limit = f"{figure['predicted']:g} in the limit, for a smooth problem"
            print(f"{name}: {figure['name']} is {slope} ({limit})")
    needed = sections[Plan.NEEDS]
    galerkin = _shown(needed["figures"][0]["measured"], ".2g") if needed["figures"] else "not measured"
    for network, pairs, depth, _ in (row for table in needed["tables"] for row in table["rows"]):
        reach = f"With the {network}, the bound on your mesh reaches {target:g} at m = {pairs}, L = {depth}."
        print(f"{reach} The mesh's own (Galerkin) error comes on top, and is {galerkin}.")
    print(*needed["method"].split("\n\n")[1:], f"Report: {out / 'index.html'}", sep="\n")


def _shown(number: float | None, style: str) -> str:
    return "nan" if number is None else format(number, style)
