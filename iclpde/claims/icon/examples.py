"""ICON in context: what a prediction may see, and how the error falls with the examples (sections 2.1 and 4.2)."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from iclpde.cells import cell_seed, step
from iclpde.claim import Claim, Origin, Size
from iclpde.claims._evidence import linear_plot, worst
from iclpde.claims.icon._shared import DIFFERENCES, PAPER, beats, counts, curve, level, mean, semilog_plot
from iclpde.evidence import Evidence, Figure, Plot, Series


def causal(seed: int, size: Size, *, leak: bool = False) -> Evidence:
    from conservation.experiments.cubics import causal_effects

    preset = "paper" if size == Size.FULL else "paper-small"
    effect = causal_effects(seed, preset, size.pick(8, 20, 100), leak)
    place = np.arange(1, 13)  # condition k is function 2k - 1, and QoI k is function 2k
    allowed = place[:, None] < 2 * np.arange(2, 7)
    least = effect[allowed].min()
    figures = [
        worst("largest effect of a later function or of the answer", effect[~allowed], 0),
        Figure("least effect of an earlier pair or of the own condition", least, at_least=1e-6),
    ]
    series = [Series(f"QoI {k}", place, column) for k, column in enumerate(effect.T, start=2)]
    title, xlabel = "Change of each prediction", "function changed (conditions are odd)"
    return Evidence(
        figures,
        [linear_plot("effect", title, xlabel, "change", series)],
        method="Each of the twelve functions is changed in turn, in the paper's network with random weights, at its "
        "full size in `--full`. The compact network is never shown a question's answer.",
    )


def _profile_plots(seed: int, reverse: bool) -> Iterator[Plot]:
    from conservation.experiments.cubics import profiles

    operators, x = (0.5, -0.5), (np.arange(100) + 0.5) / 100
    curves = profiles(seed, operators, reverse)
    for k, operator in enumerate(operators):
        series = [
            Series(name, x, u[k], style="predicted" if name.startswith("prediction") else "curve")
            for name, u in curves.items()
        ]
        yield linear_plot(f"profile-{k}", f"$a = b = c = {operator}$ (Figure 5)", "$x$", "$u$", series)


def more_examples(seed: int, size: Size, *, reverse: bool, order: int = 1) -> Evidence:
    from conservation.protocols import cubic_grid, score_cubics

    grid = np.random.default_rng(seed).permutation(cubic_grid())
    cubics = size.pick(grid[:32], grid[:64], np.tile(grid, (4, 1)))
    few, x = cubics[: size.pick(0, 4, 100)], [1, 5] if size == Size.TEST else [1, 2, 3, 4, 5]
    score = partial(step, score_cubics, reverse=reverse, seed=cell_seed(seed, "cubics"))
    errors = np.array([score(method="icon-cubic", cubics=cubics, examples=n) for n in x[::order]])
    alternatives = {} if size == Size.TEST else {"icon": cubics, "flux": few}
    others = {by: score(method=by, cubics=shown, examples=5) for by, shown in alternatives.items()}
    figures, plots, title = [], [], "Error on the grid of cubics (Figure 4)"
    for k, norm in enumerate((1, 2)):
        figures.append(beats(f"L{norm} with five examples over one", errors[-1, k], errors[0, k]))
        figures.append(mean(f"L{norm} with five examples", errors[-1, k]))
        series = [curve("icon-cubic", x, errors[:, k]), *(level(by, x, others[by][k]) for by in others)]
        plots.append(semilog_plot(f"l{norm}", title, "examples", f"$L^{norm}$ error", series))
    plots += _profile_plots(seed, reverse) if size != Size.TEST else []
    table = counts(
        ("prompts from the 11 x 11 x 11 grid", len(cubics), 133_100),
        ("prompts for flux identification", len(few), "none"),
    )
    method = f"Each prompt is scored with its first 1 to 5 examples. {DIFFERENCES}"
    return Evidence(figures, plots, [table], method)


CLAIMS = [
    Claim(
        "icon.causal",
        "The prediction of a QoI depends on the earlier pairs and on its own condition, and on nothing else.",
        f"{PAPER}, equation (2)",
        Origin.PUBLISHED,
        causal,
        partial(causal, leak=True),
    ),
    Claim(
        "icon.examples",
        "On cubics, the forward $L^1$ and $L^2$ errors fall from one example to five.",
        f"{PAPER}, section 4.2 and Figures 4 and 5",
        Origin.PUBLISHED,
        partial(more_examples, reverse=False),
        partial(more_examples, reverse=False, order=-1),
    ),
    Claim(
        "icon.reverse",
        "On cubics, the reverse errors, scored through the exact forward operator, fall from one example to five.",
        f"{PAPER}, section 4.2 and Figures 4 and 5",
        Origin.PUBLISHED,
        partial(more_examples, reverse=True),
        partial(more_examples, reverse=True, order=-1),
    ),
]
