"""The paper's three training set-ups, and the ramped weight that it leaves as future work (section 4.2)."""

from functools import partial

import numpy as np

from iclpde.cells import cell_seed, step
from iclpde.claim import Origin, Size, claim
from iclpde.claims.icon import METHODS, beats, counts, curve, level, mean, semilog_plot
from iclpde.evidence import Evidence, Figure

# The loss and the prompts per step. A consistency loss uses each prompt in both directions.
SET_UPS = {
    "consistency 4+4": ("consistency", 4),
    "ramped 4+4": ("ramped", 4),
    "L2 4+4": ("l2", 8),
    "L2 8+8": ("l2", 16),
}
DIRECTIONS = ("forward", "reverse")
BEAT_CONSISTENCY = {"L2 8+8": DIRECTIONS, "L2 4+4": DIRECTIONS, "ramped 4+4": ("reverse",)}
STEPS, SEEDS, PROMPTS = 2500, 6, 200
EXAMPLES = [1, 2, 3, 4, 5]


def _compare(errors: dict[str, np.ndarray]) -> list[Figure]:
    """Each set-up's errors are (direction, examples, norm, samples). The checks are on L1 with five examples."""
    l1 = {(name, way): errors[name][k, -1, 0] for name in errors for k, way in enumerate(DIRECTIONS)}
    checks = [
        beats(f"{way} error, {name} over consistency 4+4", l1[name, way], l1["consistency 4+4", way])
        for name, ways in BEAT_CONSISTENCY.items()
        for way in ways
    ]
    return checks + [mean(f"{way} L1, {name}", values) for (name, way), values in l1.items()]


def _control(seed: int, size: Size) -> Evidence:
    """Short runs of a toy network, in which the rivals of the consistency loss have a ruinous learning rate."""
    from conservation.experiments.cubics import toy_errors

    ruined, steady = toy_errors("l2", 0.5, seed), toy_errors("consistency", 1e-3, seed)
    return Evidence(_compare(dict.fromkeys(SET_UPS, ruined) | {"consistency 4+4": steady}))


@claim("icon.losses", Origin.PUBLISHED, control=_control)
def losses(seed: int, size: Size) -> Evidence:
    """At equal steps, both $L^2$ set-ups reach lower forward and reverse errors than the consistency loss, and
    ramping up the weight of the consistency loss lowers its reverse error.

    Source: Yang and Osher (2024), section 4.2 and Figure 4
    """
    if size != Size.FULL:
        deferred = f"Trains {len(SET_UPS)} set-ups with {SEEDS} seeds each, for {STEPS} steps."
        return Evidence([], deferred=deferred)
    from conservation.experiments.cubics import random_cubic_errors, trained_errors

    errors, plots = {}, []
    for name, (loss, batch) in SET_UPS.items():
        trained = partial(step, trained_errors, loss=loss, batch=batch, steps=STEPS, seed=seed, count=PROMPTS)
        errors[name] = np.stack([trained(run_seed=cell_seed(seed, run)) for run in range(SEEDS)], axis=-1)
    others = {by: random_cubic_errors(by, seed, 60, [5]) for by in METHODS}
    for k, way in enumerate(DIRECTIONS):
        for norm in (1, 2):
            series = [curve(name, EXAMPLES, values[k, :, norm - 1]) for name, values in errors.items()]
            series += [level(by, EXAMPLES, values[k, 0, norm - 1]) for by, values in others.items()]
            title = f"{way.capitalize()} $L^{norm}$ error of each set-up (Figure 4)"
            plots.append(semilog_plot(f"{way}-l{norm}", title, "examples", f"{way} $L^{norm}$ error", series))
    return Evidence(
        _compare(errors),
        plots,
        [counts(("training steps", STEPS, 10**6), ("seeds", SEEDS, 1), ("test prompts", PROMPTS, 133_100))],
        "Each set-up trains the `compact` preset (0.2M weights, Muon) on the paper's data, for equal steps. "
        "Runs with one seed start from the same weights and are compared in pairs; intervals are 95%, over seeds.",
    )
