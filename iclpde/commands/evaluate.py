"""`iclpde evaluate`."""

from pathlib import Path
from typing import Literal

from iclpde_errors import InputError

MAX_PROMPTS = 10**7
# What a reader must know before setting a method's rollout errors beside the published ones.
TOLD = {
    "icon": "icon saw a wider family, which fits these three fluxes closely. The published network saw cubics only.",
    "icon-cubic": "icon-cubic was trained on cubics only, but its design was chosen on these three fluxes.",
    "flux": "flux solves with the scheme that made these data, which favours it.",
}


def evaluate(
    method: str = "icon",
    *,
    protocol: Literal["all", "cubic", "rollout", "held-out", "long", "hfluxno", "records"] = "all",
    grid: int = 11,
    instances: int = 1,
    examples: int = 5,
    draws: int = 500,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: Path = Path("evaluation"),
) -> None:
    """Score a method on the paper's grid of cubics and on the published rollout protocol. Writes scores.json.

    Parameters
    ----------
    method
        flux, icon, icon-cubic, or a checkpoint file.
    protocol
        all is both of those. held-out rolls out six other fluxes: keep it for final scores, and choose nothing by it.
        long is the rollout over 144 steps, and hfluxno that paper's four test sets. records scores the forecasts and
        bands of flux on generated records with sources, real ends, noise and gaps.
    grid
        Cubic protocol: points per coefficient in [-1, 1].
    instances
        Cubic protocol: prompts per cubic. The paper has 100.
    examples
        Cubic protocol: examples per prompt.
    draws
        The other protocols: initial fields per flux or set, or records.
    seed
        The same seed gives the same figures, and the same prompts to every method.
    jobs
        Local processes. The default is one per core, as far as memory allows.
    scheduler
        Address of a Dask scheduler, to run on its workers instead.
    out
        Folder for scores.json, and for finished cells until the run ends.
    """
    from conservation.icon import named, runs_backward
    from conservation.protocols import BEST_PUBLISHED, HELD_OUT_FLUXES
    from conservation.training.checkpoints import SHIPPED
    from icl_theory import mean_and_half_width
    from iclpde.cells import run_cells
    from iclpde.cells.identity import versions
    from iclpde.evaluation import (
        cubic_cells,
        gathered_errors,
        hfluxno_cells,
        long_cells,
        record_cells,
        rollout_cells,
    )
    from iclpde.files.output import write_json
    from iclpde.files.ownership import owning
    from iclpde.files.recognisers import is_scores

    for name, value, least, most in [
        ("--grid", grid, 2, 200),
        ("--instances", instances, 1, MAX_PROMPTS // max(grid, 1) ** 3),
        ("--examples", examples, 1, 1000),
        ("--draws", draws, 2, MAX_PROMPTS),
        ("--seed", seed, 0, 2**63),
    ]:
        if not least <= value <= most:
            raise InputError(f"{name} is {value}, but it must be from {least} to {most:,}.")
    chosen = method if method in ("flux", *SHIPPED) else Path(method).resolve()
    both_ways = isinstance(chosen, str) or runs_backward(named(method))
    protocols = {
        "cubic": cubic_cells(chosen, grid, instances, examples, seed, both_ways),
        "rollout": rollout_cells(chosen, BEST_PUBLISHED, draws, seed),
        "held-out": rollout_cells(chosen, HELD_OUT_FLUXES, draws, seed),
        "long": long_cells(chosen, draws, seed),
        "hfluxno": hfluxno_cells(chosen, draws, seed),
        "records": record_cells(draws, seed),
    }
    if protocol == "records" and method != "flux":
        raise InputError("The protocol records has open ends and gaps, which only the method flux takes.")
    names = ["cubic", "rollout"] if protocol == "all" else [protocol]
    cells = [cell for name in names for cell in protocols[name]]
    with owning({out / "scores.json": is_scores}) as make_way:
        title = f"Scoring {method}"
        outcomes = run_cells(cells, jobs=jobs, scheduler=scheduler, store=out / ".cells", title=title)
        print("Mean errors, with 95% intervals")
        scores, resumed = {}, sum(outcome.resumed for outcome in outcomes)
        for name, errors, best in gathered_errors(outcomes):
            mean, spread = mean_and_half_width(errors)
            scores[name] = {"mean": mean, "half_width": spread, "worst": errors.max(), "prompts": len(errors)}
            published = f"   best published {best:.2e}" if best else ""
            print(f"{name:38} {mean:.2e} +/- {spread:.0e}{published}")
        if method in TOLD and {"rollout", "long"} & {*names}:
            print(TOLD[method])
        if protocol == "hfluxno":
            print(
                "The sets are generated afresh from the published settings, with one window from each trajectory."
            )
        if resumed:
            print(f"{resumed} of {len(outcomes)} cells come from an interrupted run.")
        run = {"method": method, "seed": seed, "grid": grid, "instances": instances, "examples": examples}
        run |= {"draws": draws, "resumed_cells": resumed, "versions": versions()}
        make_way()
        write_json(out / "scores.json", {"format": 1, **run, "scores": scores})
    print(f"Wrote {out / 'scores.json'}")
