"""ICON against networks that learn one operator and are then fine-tuned (section 4.3)."""

from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from iclpde.cells import cell_seed, step
from iclpde.claim import Claim, Origin, Size
from iclpde.claims._icon import ALTERNATIVES, PAPER, counts, curve, level, log_ratio, mean, method
from iclpde.evidence import Evidence, Figure, Plot, Series, Table

BASELINES = {"fno": "FNO", "deeponet": "DeepONet"}
PRETRAINED_ON, TARGETS = 0.2, (0.21, 0.25, 0.3)  # a = b = c
EXAMPLES, RATES = (5, 10, 30, 100, 300, 1000), (1e-5, 1e-4, 1e-3)
STEPS = (0, 1, 3, 10, 30, 100, 300, 1000)
GROUPS, TESTS = 4, 100


def _pairs(seed: int, operator: float, count: int) -> np.ndarray:
    """(2, count, cells)."""
    from conservation.protocols import cubic_pairs

    return cubic_pairs(np.random.default_rng(seed), np.full((1, 3), operator), count)[:, 0]


def pretrained(preset: str, seed: int) -> list[np.ndarray]:
    import jax

    from conservation.training import loop
    from conservation.training.plans import PRESETS

    plan = replace(PRESETS[preset], seed=seed)
    *_, last = loop.train(loop.start(plan), every=plan.steps)
    return [np.asarray(weights) for weights in jax.tree.leaves(last.checkpoint.network)]


@lru_cache(maxsize=1)
def _network(preset: str, seed: int) -> Any:
    import jax

    from conservation.networks import blank
    from conservation.training.plans import PRESETS

    weights = jax.device_put(step(pretrained, preset=preset, seed=seed))
    return jax.tree.unflatten(jax.tree.structure(blank(PRESETS[preset].network)), weights)


def _largest_that_fit() -> dict[str, str]:
    """Preset -> name."""
    import jax

    suffix = "" if jax.default_backend() == "cpu" else "-large"
    return {preset + suffix: name for preset, name in BASELINES.items()}


def tuned_errors(
    preset: str, seed: int, operator: float, examples: int, rate: float, group: int
) -> np.ndarray:
    """The mean test error after each of the `STEPS` of fine-tuning. Each group has its own data."""
    from conservation.training.finetuning import apply, fine_tune

    network = _network(preset, seed)
    conditions, qois = _pairs(cell_seed(seed, "test", group), operator, TESTS)
    tuning = fine_tune(
        network,
        _pairs(cell_seed(seed, "tune", group), operator, examples),
        rate,
        np.random.default_rng(group),
    )
    stages = zip(range(STEPS[-1] + 1), chain([network], tuning), strict=False)
    return np.array(
        [np.abs(apply(tuned, conditions) - qois).mean() for done, tuned in stages if done in STEPS]
    )


def in_context_errors(by: Any, seed: int, operator: float, tests: int = TESTS) -> np.ndarray:
    """Each group's mean error on the same tests, from five examples."""
    errors = []
    for group in range(GROUPS):
        conditions, qois = _pairs(cell_seed(seed, "test", group), operator, TESTS)[:, :tests]
        examples = _pairs(cell_seed(seed, "tune", group), operator, 5)
        answers = method(by)(examples[0], examples[1], conditions, steps=1, reverse=False)[:, 0]
        errors.append(np.abs(answers - qois).mean())
    return np.array(errors)


def _need_more_than_five(name: str, tuned_on_five: np.ndarray, icon: np.ndarray) -> Figure:
    return log_ratio(
        f"{name} fine-tuned on five examples over ICON, at {TARGETS[-1]}", tuned_on_five, icon, at_least=0
    )


def baselines(seed: int, size: Size) -> Evidence:
    if size != Size.FULL:
        runs = len(BASELINES) * len(TARGETS) * len(EXAMPLES) * GROUPS
        return Evidence([], deferred=f"Pretrains an FNO and a DeepONet, and fine-tunes them {runs} times.")
    from conservation.training.plans import PRESETS

    methods = {"icon-cubic": "icon-cubic"} | ALTERNATIVES
    in_context = {
        (by, target): step(in_context_errors, by=by, seed=seed, operator=target)
        for by in methods
        for target in TARGETS
    }
    figures, plots, rows = (
        [mean(f"icon-cubic at {target}", in_context["icon-cubic", target]) for target in TARGETS],
        [],
        [],
    )
    for preset, name in (presets := _largest_that_fit()).items():

        def errors(
            operator: float, examples: int, rate: float, group: int, preset: str = preset
        ) -> np.ndarray:
            return step(
                tuned_errors,
                preset=preset,
                seed=seed,
                operator=operator,
                examples=examples,
                rate=rate,
                group=group,
            )

        # The rate is chosen for each number of examples, on a group that is never reported.
        rates = {
            n: min((errors(TARGETS[1], n, rate, GROUPS)[-1], rate) for rate in RATES)[1] for n in EXAMPLES
        }
        tuned = np.array(
            [[[errors(t, n, rates[n], group) for group in range(GROUPS)] for n in EXAMPLES] for t in TARGETS]
        )
        figures.append(
            Figure(
                f"{name} on the operator that it was pretrained on", errors(PRETRAINED_ON, 5, RATES[0], 0)[0]
            )
        )
        figures.append(_need_more_than_five(name, tuned[-1, 0, :, -1], in_context["icon-cubic", TARGETS[-1]]))
        for target, by_examples in zip(TARGETS, tuned.mean(axis=2), strict=True):
            enough = np.flatnonzero(by_examples[:, -1] <= in_context["icon-cubic", target].mean())
            needed = str(EXAMPLES[enough[0]]) if len(enough) else f"over {EXAMPLES[-1]}"
            rows.append(
                (name, str(target), by_examples[0, 0], by_examples[0, -1], by_examples[-1, -1], needed)
            )

        def levels(x: tuple[int, ...]) -> list[Series]:
            return [
                level(f"{label}, 5 examples", x, in_context[by, TARGETS[-1]]) for by, label in methods.items()
            ]

        against_examples = [
            curve(f"to {target}", EXAMPLES, values[..., -1])
            for target, values in zip(TARGETS, tuned, strict=True)
        ]
        against_steps = [
            curve(f"{n} examples", STEPS[1:], values.T[1:])
            for n, values in zip(EXAMPLES, tuned[-1], strict=True)
        ]
        plots += [
            Plot(
                f"{name.lower()}-examples",
                f"{name} after fine-tuning (Figure 6)",
                "examples",
                "$L^1$ error",
                against_examples + levels(EXAMPLES),
            ),
            Plot(
                f"{name.lower()}-steps",
                f"{name} on its way to {TARGETS[-1]} (Figure 7)",
                "steps",
                "$L^1$ error",
                against_steps + levels(STEPS[1:]),
            ),
        ]
    header = ["Network", "Target", "Not tuned", "5 examples", "1000 examples", "Examples to match icon-cubic"]
    return Evidence(
        figures,
        plots,
        [
            Table("Mean L1 error", header, rows),
            counts(
                ("groups of data", GROUPS, 100),
                *(
                    (f"pretraining steps, {name}", PRESETS[preset].steps, "not given")
                    for preset, name in presets.items()
                ),
            ),
        ],
        f"The presets `{'` and `'.join(presets)}` are pretrained by ICON's loop and loss. They have the paper's sizes "
        "on a GPU, and are far smaller on a CPU. "
        "Fine-tuning takes 1000 AdamW steps on at most 32 examples each, at the best of three rates. ICON was "
        "trained on a GPU, on far more data, though of all cubics. Intervals are 95%, over groups.",
    )


def baselines_control(seed: int, size: Size) -> Evidence:
    """The baseline's place is taken by the shipped network, and ICON's by predicting no change."""
    good, bad = (in_context_errors(by, seed, TARGETS[-1], tests=4) for by in ("icon-cubic", "hold"))
    return Evidence([_need_more_than_five("control", good, bad)])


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
