"""The paper's three training set-ups, and the ramped weight that it leaves as future work (section 4.2)."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from iclpde.cells import cell_seed, step
from iclpde.claim import Claim, Origin, Size
from iclpde.claims._icon import ALTERNATIVES, DIRECTIONS, PAPER, counts, curve, level, log_ratio, mean, method
from iclpde.evidence import Evidence, Plot

if TYPE_CHECKING:
    from conservation.prediction import Predictor

# The loss and the prompts per step. A consistency loss uses each prompt in both directions.
SET_UPS = {
    "consistency 4+4": ("consistency", 4),
    "ramped 4+4": ("ramped", 4),
    "L2 4+4": ("l2", 8),
    "L2 8+8": ("l2", 16),
}
STEPS, SEEDS, OPERATORS = 2500, 6, 200
EXAMPLES = [1, 2, 3, 4, 5]


def _errors(predictor: "Predictor", seed: int, operators: int, examples: list[int]) -> np.ndarray:
    """(direction, examples, norm, operators), on random cubics."""
    from conservation import protocols

    rng = np.random.default_rng(seed)
    cubics = rng.uniform(-1, 1, (operators, 3))
    pairs = protocols.cubic_pairs(rng, cubics)
    return np.array(
        [
            [protocols.cubic_errors(predictor, cubics, pairs, examples=n, reverse=back) for n in examples]
            for back in DIRECTIONS.values()
        ]
    )


def trained_errors(set_up: str, run: int, seed: int) -> np.ndarray:
    """(direction, examples, norm) mean errors of one training run."""
    from conservation.training import loop
    from conservation.training.data import Recipe
    from conservation.training.plans import PRESETS

    loss, batch = SET_UPS[set_up]
    recipe = Recipe(questions=3, fewer_examples=0.5)
    plan = replace(
        PRESETS["compact"], recipe=recipe, steps=STEPS, batch=batch, loss=loss, seed=cell_seed(seed, run)
    )
    *_, last = loop.train(loop.start(plan), every=STEPS)
    return _errors(method(last.checkpoint), seed, OPERATORS, EXAMPLES).mean(axis=-1)


def _compare(errors: dict[str, np.ndarray]) -> Evidence:
    """Each set-up's errors are (direction, examples, norm, samples)."""
    l1 = {name: values[:, -1, 0] for name, values in errors.items()}
    figures = [
        log_ratio(
            f"{direction} error, {first} over consistency 4+4",
            l1[first][index],
            l1["consistency 4+4"][index],
            at_most=0,
        )
        for first, directions in {"L2 8+8": (0, 1), "L2 4+4": (0, 1), "ramped 4+4": (1,)}.items()
        for index, direction in enumerate(DIRECTIONS)
        if index in directions
    ]
    figures += [
        mean(f"{direction} L1, {name}", l1[name][index])
        for name in l1
        for index, direction in enumerate(DIRECTIONS)
    ]
    return Evidence(figures)


def losses(seed: int, size: Size) -> Evidence:
    if size != Size.FULL:
        return Evidence(
            [], deferred=f"Trains {len(SET_UPS)} set-ups with {SEEDS} seeds each, for {STEPS} steps."
        )
    errors = {
        name: np.stack(
            [step(trained_errors, set_up=name, run=run, seed=seed) for run in range(SEEDS)], axis=-1
        )
        for name in SET_UPS
    }
    others = {
        label: _errors(method(name), seed, 60, [5])
        for name, label in ({"icon-cubic": "icon-cubic"} | ALTERNATIVES).items()
    }
    plots = [
        Plot(
            f"{direction}-l{norm + 1}",
            f"{direction.capitalize()} $L^{norm + 1}$ error of each set-up (Figure 4)",
            "examples",
            f"{direction} $L^{norm + 1}$ error",
            [curve(name, EXAMPLES, values[index, :, norm]) for name, values in errors.items()]
            + [
                level(f"{label}, 5 examples", EXAMPLES, values[index, 0, norm])
                for label, values in others.items()
            ],
            xscale="linear",
        )
        for index, direction in enumerate(DIRECTIONS)
        for norm in (0, 1)
    ]
    return replace(
        _compare(errors),
        plots=plots,
        tables=[
            counts(
                ("training steps", STEPS, 10**6), ("seeds", SEEDS, 1), ("test prompts", OPERATORS, 133_100)
            )
        ],
        method="Each set-up trains the `compact` preset (0.2M weights, Muon) on the paper's data, for equal steps. "
        "Runs with one seed start from the same weights and are compared in pairs; intervals are 95%, over seeds.",
    )


def losses_control(seed: int, size: Size) -> Evidence:
    """The consistency arm is the shipped network, and the others predict no change."""
    good, bad = (_errors(method(by), seed, 8, [5]) for by in ("icon-cubic", "hold"))
    return _compare(dict.fromkeys(SET_UPS, bad) | {"consistency 4+4": good})


CLAIMS = [
    Claim(
        "icon.losses",
        "At equal steps, both $L^2$ set-ups reach lower forward and reverse errors than the consistency loss, and "
        "ramping up the weight of the consistency loss lowers its reverse error.",
        f"{PAPER}, section 4.2 and Figure 4",
        Origin.PUBLISHED,
        losses,
        losses_control,
    )
]
