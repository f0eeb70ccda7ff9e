"""What a tied transformer learns from random weights, held against the constructed one."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np

from icl_theory.experiments.training import DEPTH, K, alignments, examine
from iclpde.cells import cell_seed, step
from iclpde.claim import Origin, Size, claim
from iclpde.claims._evidence import linear_plot, mean_figure, ratio_figure
from iclpde.claims.training._settings import KINDS, TASKS, TRAINING
from iclpde.evidence import Evidence, Figure, Plot, Series, Table, Verdict
from iclpde.study.plots import measured

UNEXPLAINED = 0.25  # the most that Richardson's steps may leave of the network's squared solver error
ALIGNED = 0.9  # the least squared cosine between a head and its nearest eigenvector


def _networks(seed: int, size: Size, constructed: bool) -> tuple[dict[str, dict[str, Any]], str]:
    """What `examine` finds in each setting, pooled over the repeats; and how they were trained."""
    steps, repeats, networks = size.pick(1000, 2000, 20_000), size.pick(1, 1, 2), {}
    for kind, heads in list(product(KINDS, ["linear", "softmax"]))[: size.pick(1, 4, 4)]:
        run = partial(step, examine, heads=heads, draw_rows=KINDS[kind], steps=steps, constructed=constructed)
        runs = [run(seed=cell_seed(seed, heads, kind, repeat)) for repeat in range(repeats)]
        networks[f"{heads}, {kind}"] = {name: np.hstack([run[name] for run in runs]) for name in runs[0]}
    sizes = f"Per setting, {repeats} of them trained for {steps} steps on {4 * steps} tasks of 4 pairs. "
    return networks, TASKS + TRAINING + sizes


@claim(
    "trained.preconditioner",
    Origin.OVER_READING,
    control={"constructed": True},
    expected=Verdict.FAILS,
    proof="trained-weights",
    repair="richardson.contraction",
)
def preconditioner(seed: int, size: Size, constructed: bool = False) -> Evidence:
    """From random weights, the tied transformer learns a preconditioned Richardson step: one matrix $B$ explains
    three quarters of its squared distance to the ridge solution, and at least halves the condition number of $E[H]$.

    Source: Aiad and Han, Section 2 and the end of Appendix D, read as a statement about training

    Counterexample: The nearest Richardson iteration does have a good preconditioner, but the network is not that
    iteration. At the depth it was trained for, it beats Richardson's steps with a trained $B$. Run for twice as many
    layers, it gets worse, where they keep improving.
    """
    networks, method = _networks(seed, size, constructed)
    figures, plots, rows, layers = [], [], [], np.arange(2 * DEPTH + 1)
    curves = ("network", "constructed", "trained B")
    for setting, found in networks.items():
        kappa, preconditioned = found["kappa"].mean(), found["preconditioned kappa"].max()
        label = f"{setting}: share of the solver error that no B explains"
        figures.append(ratio_figure(label, found["unexplained"], found["solver error"], at_most=UNEXPLAINED))
        figures.append(Figure(f"{setting}: condition number of B E[H]", preconditioned, at_most=kappa / 2))
        risks, ridge = [found[name][DEPTH].mean() for name in curves], found["ridge"].mean()
        rows.append([setting, *risks, ridge, found["network"][-1].mean(), kappa, preconditioned])
        series = [measured(name, layers, found[name]) for name in curves]
        series.append(Series("ridge solution", layers, np.full(len(layers), ridge), style="predicted"))
        name, title = f"trained-depth-{setting.replace(', ', '-').lower()}", f"Trained at 3 layers: {setting}"
        plots.append(Plot(name, title, "layers run $L$", "test risk", series, xscale="linear"))
    header = ["setting", *curves, "ridge", "network run for 6 layers", "condition of E[H]", "of B E[H]"]
    return Evidence(
        figures,
        plots,
        [Table("Test risk at 3 layers, and the effect of the fitted preconditioner", header, rows)],
        method=method + "On 1024 fresh tasks, $B$ is fitted so that 3 Richardson steps come nearest to the "
        "network's output. The mean squared gap that remains is divided by the network's own to the ridge "
        r"solution. The constructed network has $B = (2\,E[H])^{-1}$, and 'trained B' is that network with "
        "only $B$ trained.",
    )


@claim(
    "trained.spectral-heads",
    Origin.OVER_READING,
    control={"constructed": True},
    expected=Verdict.FAILS,
    proof="trained-weights",
    repair="attention.linear-exact",
)
def spectral_heads(seed: int, size: Size, constructed: bool = False) -> Evidence:
    """From random weights, every head's direction comes to lie along an eigenvector of $E[G^T G]$, with a squared
    cosine of at least 0.9.

    Source: Aiad and Han, Section 2, on the useful choice of queries, read as a statement about training

    Counterexample: Some heads lie far from every eigenvector.
    Nothing forces them closer: any orthonormal directions give the same exact moment.
    """
    networks, method = _networks(seed, size, constructed)
    learned = np.sort(np.hstack([found["alignments"] for found in networks.values()]))
    chance = alignments(np.random.default_rng(seed).standard_normal((100_000, K)))
    shares = np.linspace(0, 1, 101)
    series = [
        Series("trained heads", learned, np.arange(1, len(learned) + 1) / len(learned)),
        Series("random directions", np.quantile(chance, shares), shares, style="predicted"),
        Series("needed of every head", [ALIGNED, ALIGNED], [0, 1], style="bound"),
    ]
    figures = [
        Figure("least squared cosine of a head to its nearest eigenvector", learned[0], at_least=ALIGNED),
        mean_figure("its mean over the heads, against random directions", learned, predicted=chance.mean()),
    ]
    title, xlabel = "Alignment of the heads with eigenvectors", "squared cosine to the nearest eigenvector"
    header = ["setting", "least squared cosine", "mean", "least singular value of the directions"]
    rows = [
        [setting, found["alignments"].min(), found["alignments"].mean(), found["span"].min()]
        for setting, found in networks.items()
    ]
    return Evidence(
        figures,
        [linear_plot("trained-heads", title, xlabel, "share of heads below", series)],
        [Table("Head directions (all three are 1 for constructed spectral heads)", header, rows)],
        method=method + r"A head's direction $p_h$ is read from its weights: in the first layer, key times "
        r"value contains $(p_h \cdot g_j)\, b_j$. For a constructed head that is its query.",
    )
