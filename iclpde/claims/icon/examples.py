"""ICON in context: what a prediction may see, and how the error falls with the examples (sections 2.1 and 4.2)."""

from functools import partial

import numpy as np

from iclpde.cells import cell_seed, step
from iclpde.claim import Origin, Size, claim
from iclpde.claims._evidence import linear_plot, worst
from iclpde.claims.icon import (
    METHODS,
    OURS,
    about,
    beats,
    counts,
    curve,
    level,
    mean,
    profile_plot,
    semilog_plot,
)
from iclpde.evidence import Evidence, Figure, Series


@claim("icon.causal", Origin.PUBLISHED, control={"leak": True})
def causal(seed: int, size: Size, *, leak: bool = False) -> Evidence:
    """The prediction of a QoI depends on the earlier pairs and on its own condition, and on nothing else.

    Source: Yang and Osher (2024), equation (2)
    """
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


def _more_examples(seed: int, size: Size, network: str, order: int, *, reverse: bool) -> Evidence:
    from conservation.experiments.cubics import profiles
    from conservation.protocols import cubic_grid, score_cubics

    grid = np.random.default_rng(seed).permutation(cubic_grid())
    cubics = size.pick(grid[:32], grid[:64], np.tile(grid, (4, 1)))
    few, x = cubics[: size.pick(0, 4, 100)], [1, 5] if size == Size.TEST else [1, 2, 3, 4, 5]
    score = partial(step, score_cubics, reverse=reverse, seed=cell_seed(seed, "cubics"))
    errors = np.array([score(method=network, cubics=cubics, examples=n) for n in x[::order]])
    alternatives = {"icon": cubics, "flux": few} if size != Size.TEST and network == OURS else {}
    others = {by: score(method=by, cubics=shown, examples=5) for by, shown in alternatives.items()}
    figures, plots, title = [], [], "Error on the grid of cubics (Figure 4)"
    for k, norm in enumerate((1, 2)):
        figures.append(beats(f"L{norm} with five examples over one", errors[-1, k], errors[0, k]))
        figures.append(mean(f"L{norm} with five examples", errors[-1, k]))
        series = [curve(network, x, errors[:, k]), *(level(by, x, others[by][k]) for by in others)]
        plots.append(semilog_plot(f"l{norm}", title, "examples", f"$L^{norm}$ error", series))
    for k, (operator, frames) in enumerate(profiles(network, seed, (0.5, -0.5), reverse).items()):
        plots.append(profile_plot(f"profile-{k}", f"$a = b = c = {operator}$ (Figure 5)", frames))
    table = counts(
        ("prompts from the 11 x 11 x 11 grid", len(cubics), 133_100),
        *((f"prompts for {METHODS[by]}", len(shown), "none") for by, shown in alternatives.items()),
    )
    method = f"Each prompt is scored with its first 1 to 5 examples. {about(network)}"
    return Evidence(figures, plots, [table], method)


@claim("icon.examples", Origin.PUBLISHED, control={"order": -1})
def forward(seed: int, size: Size, *, network: str = OURS, order: int = 1) -> Evidence:
    """On cubics, the forward $L^1$ and $L^2$ errors fall from one example to five.

    Source: Yang and Osher (2024), section 4.2 and Figures 4 and 5
    """
    return _more_examples(seed, size, network, order, reverse=False)


@claim("icon.reverse", Origin.PUBLISHED, control={"order": -1})
def reverse(seed: int, size: Size, *, network: str = OURS, order: int = 1) -> Evidence:
    """On cubics, the reverse errors, scored through the exact forward operator, fall from one example to five.

    Source: Yang and Osher (2024), section 4.2 and Figures 4 and 5
    """
    return _more_examples(seed, size, network, order, reverse=True)
