"""ICON against networks that learn one operator and are then fine-tuned (section 4.3)."""

import numpy as np

from iclpde.cells import cell_seed, step
from iclpde.claim import Origin, Size, claim
from iclpde.claims.icon import METHODS, beats, counts, curve, level, mean
from iclpde.evidence import Evidence, Figure, Plot, Series, Table

GROUPS = 4  # of data, and one more that only chooses the rates
METHOD = (
    "Both are pretrained by ICON's loop and loss, and not with the settings of the paper's authors. With `--full` "
    "on a GPU they have the paper's sizes. Otherwise they are far smaller, and by default they are trained briefly. "
    "Fine-tuning takes AdamW steps on at most 32 examples each, at the best of three rates. ICON was trained on "
    "a GPU, on far more data, though of all cubics. Intervals are 95%, over groups of data that all methods share."
)


def _groups(seed: int) -> list[list[int]]:
    return [[cell_seed(seed, part, group) for part in ("tune", "test")] for group in range(GROUPS + 1)]


def _plot(name: str, in_context: dict[str, np.ndarray], axis: str, series: list[Series], title: str) -> Plot:
    levels = [level(by, series[0].x, errors[-1]) for by, errors in in_context.items()]
    return Plot(f"{name.lower()}-{axis}", f"{name} {title}", axis, "$L^1$ error", series + levels)


def _control(seed: int, size: Size) -> Evidence:
    """The baseline's place is taken by the shipped network, and ICON's by predicting no change."""
    from conservation.experiments.baselines import in_context_errors

    bad, good = (in_context_errors(by, [0.3], _groups(seed), tests=4)[0] for by in ("hold", "icon-cubic"))
    return Evidence([beats("control", bad, good)])


@claim("icon.baselines", Origin.PUBLISHED, control=_control)
def baselines(seed: int, size: Size) -> Evidence:
    """An FNO and a DeepONet pretrained on $0.2(u^3 + u^2 + u)$ need fine-tuning on more than five examples of
    $0.3(u^3 + u^2 + u)$ to match ICON with five.

    Source: Yang and Osher (2024), section 4.3 and Figures 6 and 7
    """
    if size == Size.TEST:
        return Evidence([], deferred="Pretrains an FNO and a DeepONet, and fine-tunes them.")
    from conservation.experiments.baselines import budget, fine_tuning_errors, in_context_errors

    full = size == Size.FULL
    targets, shown = ([0.21, 0.25, 0.3], [5, 10, 30, 100, 300, 1000]) if full else ([0.3], [5])
    data = {"targets": targets, "groups": _groups(seed), "tests": 100 if full else 20}
    methods = METHODS if full else ["icon-cubic"]
    in_context = {by: step(in_context_errors, method=by, **data) for by in methods}
    icon = in_context["icon-cubic"]
    figures = [mean(f"icon-cubic at {target}", errors) for target, errors in zip(targets, icon, strict=True)]
    plots, rows, sizes, deferred = [], [], [("groups of data", str(GROUPS), "100")], ""
    for name in ("FNO", "DeepONet"):
        effort = {"kind": name.lower(), "brief": not full}
        preset, steps, stages = budget(name.lower(), brief=not full)
        own, tuned = step(fine_tuning_errors, seed=seed, examples=shown, **effort, **data)
        on_five = tuned[-1, 0, :, -1]
        sizes.append((f"steps of {preset}: pretraining, fine-tuning", f"{steps}, {stages[-1]}", ""))
        figures.append(Figure(f"{name} on the operator that it was pretrained on", own))
        figures.append(beats(f"ICON over {name} fine-tuned on five examples, at 0.3", icon[-1], on_five))
        if own > on_five.mean() / 2:  # poor pretraining, and not the new operator, would explain its loss
            deferred = f"Pretrains the {name} for longer: here it is too poor on its own operator to be a fair rival."
        by_steps = [curve(f"{n} examples", stages[1:], tuned[-1, k].T[1:]) for k, n in enumerate(shown)]
        plots.append(_plot(name, in_context, "steps", by_steps, "on its way to 0.3 (Figure 7)"))
        if full:
            by_examples = [curve(f"to {t}", shown, tuned[k, ..., -1]) for k, t in enumerate(targets)]
            plots.append(_plot(name, in_context, "examples", by_examples, "after fine-tuning (Figure 6)"))
        for target, errors, goal in zip(targets, tuned.mean(axis=2), icon.mean(axis=1), strict=True):
            needed = min(np.compress(errors[:, -1] <= goal, shown), default=f"over {shown[-1]}")
            rows.append((name, str(target), errors[0, 0], errors[0, -1], errors[:, -1].min(), str(needed)))
    header = ["Network", "Target", "Not tuned", "5 examples", "At best", "Examples to match icon-cubic"]
    return Evidence(figures, plots, [Table("Mean L1 error", header, rows), counts(*sizes)], METHOD, deferred)
