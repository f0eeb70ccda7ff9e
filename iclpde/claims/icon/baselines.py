"""ICON against networks that learn one operator and are then fine-tuned (section 4.3)."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from iclpde.cells import cell_seed, step
from iclpde.claim import Claim, Origin, Size
from iclpde.claims.icon._shared import METHODS, PAPER, counts, curve, level, mean
from iclpde.evidence import Evidence, Figure, Plot, Table

BASELINES = ("FNO", "DeepONet")
PRETRAINED_ON, TARGETS = 0.2, (0.21, 0.25, 0.3)  # a = b = c
EXAMPLES, RATES = (5, 10, 30, 100, 300, 1000), (1e-5, 1e-4, 1e-3)
STEPS = (0, 1, 3, 10, 30, 100, 300, 1000)
GROUPS, TESTS = 4, 100


def _data(seed: int, operator: float, examples: int, group: int) -> tuple[np.ndarray, np.ndarray]:
    """A group's examples and tests, which are the same for every method."""
    from conservation.experiments.baselines import operator_pairs

    tests = operator_pairs(cell_seed(seed, "test", group), operator, TESTS)
    return operator_pairs(cell_seed(seed, "tune", group), operator, examples), tests


@lru_cache(maxsize=1)
def _pretrained(preset: str, seed: int) -> Any:
    from conservation.experiments.baselines import pretrained_weights, with_weights

    return with_weights(preset, step(pretrained_weights, preset=preset, seed=seed))


def _tuned(preset: str, seed: int, operator: float, examples: int, rate: float, group: int) -> np.ndarray:
    from conservation.experiments.baselines import tuned_errors

    pairs, tests = _data(seed, operator, examples, group)
    return tuned_errors(_pretrained(preset, seed), pairs, tests, rate, STEPS, seed=group)


def _in_context(by: str, seed: int, operator: float, count: int = TESTS) -> np.ndarray:
    from conservation.experiments.baselines import in_context_error

    groups = (_data(seed, operator, 5, group) for group in range(GROUPS))
    return np.array([in_context_error(by, examples, tests[:, :count]) for examples, tests in groups])


def _fine_tuning(preset: str, seed: int) -> tuple[float, np.ndarray]:
    """The error on the operator of pretraining, and the (TARGETS, EXAMPLES, GROUPS, STEPS) errors on the others."""

    def errors(operator: float, n: int, rate: float, group: int) -> np.ndarray:
        return step(_tuned, preset=preset, seed=seed, operator=operator, examples=n, rate=rate, group=group)

    # The rate is chosen for each number of examples, on a group that is never reported.
    rates = {n: min((errors(TARGETS[1], n, rate, GROUPS)[-1], rate) for rate in RATES)[1] for n in EXAMPLES}
    tuned = [[[errors(t, n, rates[n], group) for group in range(GROUPS)] for n in EXAMPLES] for t in TARGETS]
    return errors(PRETRAINED_ON, 5, RATES[0], 0)[0], np.array(tuned)


def _needs_more_than_five(name: str, tuned_on_five: np.ndarray, icon: np.ndarray) -> Figure:
    name = f"log ratio, {name} fine-tuned on five examples over ICON, at {TARGETS[-1]}"
    return mean(name, np.log(tuned_on_five / icon), at_least=0)


def _plots(name: str, tuned: np.ndarray, in_context: dict[str, np.ndarray]) -> list[Plot]:
    by_examples = [curve(f"to {target}", EXAMPLES, tuned[k, ..., -1]) for k, target in enumerate(TARGETS)]
    by_steps = [curve(f"{n} examples", STEPS[1:], tuned[-1, k].T[1:]) for k, n in enumerate(EXAMPLES)]
    plots = []
    for xlabel, x, series, title in [
        ("examples", EXAMPLES, by_examples, f"{name} after fine-tuning (Figure 6)"),
        ("steps", STEPS[1:], by_steps, f"{name} on its way to {TARGETS[-1]} (Figure 7)"),
    ]:
        levels = [level(by, x, errors[-1]) for by, errors in in_context.items()]
        plots.append(Plot(f"{name.lower()}-{xlabel}", title, xlabel, "$L^1$ error", series + levels))
    return plots


def baselines(seed: int, size: Size) -> Evidence:
    if size != Size.FULL:
        runs = len(BASELINES) * len(TARGETS) * len(EXAMPLES) * GROUPS
        return Evidence([], deferred=f"Pretrains an FNO and a DeepONet, and fine-tunes them {runs} times.")
    from conservation.experiments.baselines import largest_preset
    from conservation.training.plans import PRESETS

    prompted = partial(step, _in_context, seed=seed)
    in_context = {by: np.array([prompted(by=by, operator=target) for target in TARGETS]) for by in METHODS}
    icon, presets = in_context["icon-cubic"], {name: largest_preset(name.lower()) for name in BASELINES}
    figures = [mean(f"icon-cubic at {target}", errors) for target, errors in zip(TARGETS, icon, strict=True)]
    plots, rows = [], []
    for name, preset in presets.items():
        own_error, tuned = _fine_tuning(preset, seed)
        figures.append(Figure(f"{name} on the operator that it was pretrained on", own_error))
        figures.append(_needs_more_than_five(name, tuned[-1, 0, :, -1], icon[-1]))
        plots += _plots(name, tuned, in_context)
        for target, errors, goal in zip(TARGETS, tuned.mean(axis=2), icon.mean(axis=1), strict=True):
            enough = np.compress(errors[:, -1] <= goal, EXAMPLES)
            needed = str(enough[0]) if len(enough) else f"over {EXAMPLES[-1]}"
            rows.append((name, str(target), errors[0, 0], errors[0, -1], errors[-1, -1], needed))
    header = ["Network", "Target", "Not tuned", "5 examples", "1000 examples", "Examples to match icon-cubic"]
    steps = [(f"pretraining steps, {name}", PRESETS[presets[name]].steps, "not given") for name in BASELINES]
    return Evidence(
        figures,
        plots,
        [Table("Mean L1 error", header, rows), counts(("groups of data", GROUPS, 100), *steps)],
        f"The presets `{'` and `'.join(presets.values())}` are pretrained by ICON's loop and loss. "
        "They have the paper's sizes on a GPU, and are far smaller on a CPU. "
        "Fine-tuning takes 1000 AdamW steps on at most 32 examples each, at the best of three rates. ICON was "
        "trained on a GPU, on far more data, though of all cubics. Intervals are 95%, over groups.",
    )


def baselines_control(seed: int, size: Size) -> Evidence:
    """The baseline's place is taken by the shipped network, and ICON's by predicting no change."""
    good, bad = (_in_context(by, seed, TARGETS[-1], count=4) for by in ("icon-cubic", "hold"))
    return Evidence([_needs_more_than_five("control", good, bad)])


CLAIMS = [
    Claim(
        "icon.baselines",
        "An FNO and a DeepONet pretrained on $0.2(u^3 + u^2 + u)$ need fine-tuning on more than five examples of "
        "$0.3(u^3 + u^2 + u)$ to match ICON with five.",
        f"{PAPER}, section 4.3 and Figures 6 and 7",
        Origin.PUBLISHED,
        baselines,
        baselines_control,
    )
]
