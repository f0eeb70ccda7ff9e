"""ICON in context: what a prediction may see, and how the error falls with the examples (sections 2.1 and 4.2)."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from iclpde.cells import cell_seed, step
from iclpde.claim import Claim, Origin, Size
from iclpde.claims._icon import (
    ALTERNATIVES,
    DIFFERENCES,
    PAPER,
    counts,
    curve,
    level,
    log_ratio,
    mean,
    method,
)
from iclpde.evidence import Evidence, Figure, Plot, Series

if TYPE_CHECKING:
    from conservation.networks.paper import PaperIcon

EXAMPLES = [1, 2, 3, 4, 5]


def causal(seed: int, size: Size, *, leak: bool = False) -> Evidence:
    import jax
    import jax.numpy as jnp

    from conservation.networks import build
    from conservation.training.plans import PRESETS

    shape = PRESETS["paper" if size == Size.FULL else "paper-small"].network
    pairs = np.random.default_rng(seed).standard_normal((6, 2, size.pick(8, 20, 100))).astype(np.float32)
    network = jax.jit(build, static_argnums=0)(shape, jax.random.key(seed))

    @jax.jit
    def predictions(network: "PaperIcon", pairs: jax.Array) -> jax.Array:
        qois = jnp.roll(pairs[:, 1], -1, axis=0) if leak else pairs[:, 1]
        return network.next_functions(pairs[:, 0], qois, range(1, 6), jnp.float32)

    base, place = (
        predictions(network, pairs),
        np.arange(12),
    )  # functions in order: condition 1, QoI 1, condition 2, ...
    nudged = [pairs + (place == k).reshape(6, 2, 1).astype(np.float32) for k in place]
    effect = np.array([np.abs(predictions(network, other) - base).max(axis=1) for other in nudged])
    allowed = place[:, None] <= 2 * np.arange(1, 6)
    series = [Series(f"QoI {i + 2}", place + 1, column) for i, column in enumerate(effect.T)]
    return Evidence(
        [
            Figure("largest effect of a later function or of the answer", effect[~allowed].max(), at_most=0),
            Figure(
                "least effect of an earlier pair or of the own condition",
                effect[allowed].min(),
                at_least=1e-6,
            ),
        ],
        [
            Plot(
                "effect",
                "Change of each prediction",
                "function changed (conditions are odd)",
                "change",
                series,
                "linear",
                "linear",
            )
        ],
        method="Each of the twelve functions is changed in turn, in the paper's network with random weights, at its "
        "full size in `--full`. The compact network is never shown a question's answer.",
    )


def _profiles(seed: int, reverse: bool) -> list[Plot]:
    from conservation import protocols, solve
    from conservation.fluxes import Cubic

    cubics, x, plots = np.array([[0.5] * 3, [-0.5] * 3]), (np.arange(100) + 0.5) / 100, []
    pairs = protocols.cubic_pairs(np.random.default_rng(seed), cubics)
    conditions, qois = pairs[::-1] if reverse else pairs
    answers = method("icon-cubic")(
        conditions[:, :5], qois[:, :5], conditions[:, 5], steps=1, reverse=reverse
    )[:, 0]
    for k, (cubic, answer) in enumerate(zip(cubics, answers, strict=True)):
        series = [
            Series("question", x, conditions[k, 5], style="curve"),
            Series("true QoI", x, qois[k, 5], style="curve"),
        ]
        series.append(Series("prediction", x, answer, style="predicted"))
        if reverse:
            series.append(
                Series(
                    "prediction, solved forward", x, solve(answer, Cubic(*cubic), [0.1])[0], style="predicted"
                )
            )
        plots.append(
            Plot(
                f"profile-{k}",
                f"$a = b = c = {cubic[0]}$ (Figure 5)",
                "$x$",
                "$u$",
                series,
                "linear",
                "linear",
            )
        )
    return plots


def more_examples(seed: int, size: Size, *, reverse: bool, examples: list[int] = EXAMPLES) -> Evidence:
    from conservation.protocols import cubic_grid
    from iclpde.evaluation import cubic_errors

    grid = np.random.default_rng(seed).permutation(cubic_grid())
    cubics = size.pick(grid[:32], grid[:64], np.tile(grid, (4, 1))).tolist()
    errors_of = partial(step, cubic_errors, reverse=reverse, seed=cell_seed(seed, "cubics"))
    shown = size.pick([0, -1], range(5), range(5))
    errors = np.array(
        [errors_of(method="icon-cubic", coefficients=cubics, examples=examples[k]) for k in shown]
    )
    few = cubics[: size.pick(0, 4, 100)]
    others = {
        label: errors_of(method=name, coefficients=few if name == "flux" else cubics, examples=5)
        for name, label in ALTERNATIVES.items()
        if few
    }
    figures, plots, x = [], [], [EXAMPLES[k] for k in shown]
    for norm, name in enumerate(("L1", "L2")):
        figures.append(
            log_ratio(f"{name} with five examples over one", errors[-1, norm], errors[0, norm], at_most=0)
        )
        figures.append(mean(f"{name} with five examples", errors[-1, norm]))
        series = [curve("icon-cubic", x, errors[:, norm])]
        series += [level(f"{label}, 5 examples", x, values[norm]) for label, values in others.items()]
        plots.append(
            Plot(
                name.lower(),
                "Error on the grid of cubics (Figure 4)",
                "examples",
                f"$L^{norm + 1}$ error",
                series,
                xscale="linear",
            )
        )
    return Evidence(
        figures,
        plots + (_profiles(seed, reverse) if size != Size.TEST else []),
        [
            counts(
                ("prompts from the 11 x 11 x 11 grid", len(cubics), 133_100),
                ("prompts for flux identification", len(few), "none"),
            )
        ],
        method=f"Each prompt is scored with its first 1 to 5 examples. {DIFFERENCES}",
    )


CLAIMS = [
    Claim(
        "icon.causal",
        "The prediction of a QoI depends on the earlier pairs and on its own condition, and on nothing else.",
        f"{PAPER}, equation (2)",
        Origin.PUBLISHED,
        causal,
        partial(causal, leak=True),
    ),
    *(
        Claim(
            name,
            statement,
            f"{PAPER}, section 4.2 and Figures 4 and 5",
            Origin.PUBLISHED,
            partial(more_examples, reverse=reverse),
            partial(more_examples, reverse=reverse, examples=EXAMPLES[::-1]),
        )
        for name, reverse, statement in [
            (
                "icon.examples",
                False,
                "On cubics, the forward $L^1$ and $L^2$ errors fall from one example to five.",
            ),
            (
                "icon.reverse",
                True,
                "On cubics, the reverse errors, scored through the exact forward operator, fall "
                "from one example to five.",
            ),
        ]
    ),
]
