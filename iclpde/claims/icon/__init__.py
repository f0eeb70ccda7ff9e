"""Claims about ICON, the in-context operator network of Yang and Osher (2024), and what they share with the solver's.

They import `conservation` late, so listing them loads no JAX.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from iclpde.claims._evidence import linear_plot, mean_figure
from iclpde.evidence import Figure, Plot, Series, Table, Verdict
from iclpde.study.plots import measured

CONFIDENCE = 0.95
METHODS = {"icon-cubic": "icon-cubic", "icon": "icon (saw a wider family)", "flux": "flux identification"}
OURS = "icon-cubic"  # the network that a claim checks, unless it is given another
TOLD = {
    OURS: "It has a sixth of the paper's size, and its design was chosen on cubics and on the three test fluxes. It "
    "was trained on cubics only, mostly under the change of variables at $r = 1$, and on records up to $t = 1.6$ where "
    "the paper's end at 0.5.",
    "icon-paper": "It has the paper's design, data and loss, and a shorter training by another optimiser.",
}

mean = partial(mean_figure, confidence=CONFIDENCE)
semilog_plot = partial(Plot, xscale="linear")


def about(network: str) -> str:
    return " ".join(filter(None, [f"The network is `{network}`.", TOLD.get(network), "Intervals are 95%."]))


def curve(label: str, x: ArrayLike, samples: ArrayLike) -> Series:
    """The means of (len(x), samples), with their band if there are enough to give one."""
    series, count = measured(label, x, samples, confidence=CONFIDENCE), np.shape(samples)[-1]
    return series if count > 2 else Series(f"{label}, {count} instances", x, series.y)


def level(method: str, x: ArrayLike, errors: np.ndarray) -> Series:
    """A method's mean error from five examples, drawn across the plot."""
    ends = [np.min(x), np.max(x)]
    return Series(f"{METHODS[method]}, 5 examples", ends, [errors.mean()] * 2, style="predicted")


def profile_plot(name: str, title: str, frames: dict[str, np.ndarray]) -> Plot:
    """Predictions are dashed, and frames whose labels end in the same word share a colour."""
    x, series = (np.arange(100) + 0.5) / 100, []
    for label, u in frames.items():
        dashed, colour = "predict" in label, label.split()[-1]
        series.append(Series(label, x, u, style="predicted" if dashed else "curve", group=colour))
    return linear_plot(name, title, "$x$", "$u$", series)


def beats(name: str, errors: np.ndarray, others: np.ndarray) -> Figure:
    """The check that `errors` are typically below their paired `others`, by the mean log ratio."""
    return mean(f"log ratio, {name}", np.log(errors / others), at_most=0)


def settle(name: str, blocks: Iterator[np.ndarray], looks: int, at_most: float) -> tuple[Figure, int]:
    """Check the mean of 1, 2, 4, ... blocks of samples until it is clear. Also gives the number of samples used.

    The `looks` share the risk of a wrong interval equally, so stopping early does not raise it.
    """
    drawn: list[np.ndarray] = []
    for look in range(looks):
        drawn += islice(blocks, 2**look - len(drawn))
        figure = mean(name, np.concatenate(drawn), confidence=1 - (1 - CONFIDENCE) / looks, at_most=at_most)
        if figure.verdict != Verdict.INCONCLUSIVE:
            break
    return figure, sum(map(len, drawn))


def counts(*rows: tuple[str, float | str, float | str]) -> Table:
    return Table("Sample counts", ["", "here", "in the paper"], rows)
