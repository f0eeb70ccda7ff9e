"""`iclpde evaluate`."""

from pathlib import Path
from typing import Any, Literal

from iclpde_errors import InputError

MAX_PROMPTS = 10**7


def evaluate(
    method: str = "icon",
    *,
    protocol: Literal["all", "cubic", "rollout"] = "all",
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
        Which of the two to run.
    grid
        Cubic protocol: points per coefficient in [-1, 1].
    instances
        Cubic protocol: prompts per cubic. The paper has 100.
    examples
        Cubic protocol: examples per prompt.
    draws
        Rollout protocol: initial fields per flux.
    seed
        The same seed gives the same figures, and the same prompts to every method.
    jobs
        Local processes. The default is one per core, as far as memory allows.
    scheduler
        Address of a Dask scheduler, to run on its workers instead.
    out
        Folder for scores.json, and for finished cells until the run ends.
    """
    import numpy as np

    from conservation.icon import named, runs_backward
    from conservation.protocols import BEST_PUBLISHED
    from conservation.training.checkpoints import SHIPPED
    from icl_theory import mean_and_half_width
    from iclpde.cells import run_cells
    from iclpde.cells.identity import versions
    from iclpde.evaluation import cubic_cells, rollout_cells
    from iclpde.files.output import check_output, write_json

    for name, value, least, most in [
        ("--grid", grid, 2, 200),
        ("--instances", instances, 1, MAX_PROMPTS // max(grid, 1) ** 3),
        ("--examples", examples, 1, 1000),
        ("--draws", draws, 2, MAX_PROMPTS),
        ("--seed", seed, 0, 2**63),
    ]:
        if not least <= value <= most:
            raise InputError(f"{name} is {value}, but it must be from {least} to {most:,}.")
    check_output(out / "scores.json")
    chosen = method if method in ("flux", *SHIPPED) else Path(method).resolve()
    both_ways = isinstance(chosen, str) or runs_backward(named(method))
    cells = cubic_cells(chosen, grid, instances, examples, seed) if protocol != "rollout" else []
    cells = [cell for cell in cells if both_ways or cell.name != "reverse"]
    cells += rollout_cells(chosen, draws, seed) if protocol != "cubic" else []
    outcomes = run_cells(
        cells, jobs=jobs, scheduler=scheduler, store=out / ".cells", title=f"Scoring {method}"
    )

    scores: dict[str, Any] = {}
    print("Mean errors, with 95% intervals")
    for name in dict.fromkeys(outcome.name for outcome in outcomes):
        parts, published = (
            [outcome.value for outcome in outcomes if outcome.name == name],
            BEST_PUBLISHED.get(name),
        )
        errors = np.vstack(parts)[:, [0, -1]].T if published else np.hstack(parts)
        for index, label in enumerate(["L1 at horizon 1", "L1 at horizon 10"] if published else ["L1", "L2"]):
            mean, half_width = mean_and_half_width(errors[index])
            title = f"{name} {label}" if published else f"cubics {name} {label}"
            scores[title] = {
                "mean": mean,
                "half_width": half_width,
                "worst": errors[index].max(),
                "prompts": len(errors[index]),
            }
            print(
                f"{title:34} {mean:.2e} +/- {half_width:.0e}"
                + (f"   best published {published[index]:.2e}" if published else "")
            )
    if method == "icon" and protocol != "cubic":
        print("icon saw a wider family of fluxes than the published networks, which saw cubics only.")
    resumed = sum(outcome.resumed for outcome in outcomes)
    if resumed:
        print(f"{resumed} of {len(outcomes)} cells come from an interrupted run.")
    settings = {"method": method, "seed": seed, "grid": grid, "instances": instances, "examples": examples}
    settings |= {"draws": draws, "resumed_cells": resumed, "versions": versions()}
    write_json(out / "scores.json", {"format": 1, **settings, "scores": scores})
    print(f"Wrote {out / 'scores.json'}")
