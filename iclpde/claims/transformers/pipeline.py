"""From a finite-element prompt, through a constructed transformer, to a predicted solution."""

import numpy as np

import elliptic
from elliptic.experiments.pipeline import Pipeline
from icl_theory.experiments.depth import fixed_weight_solvers
from iclpde.claim import Origin, Size, claim
from iclpde.claims._evidence import worst
from iclpde.evidence import Evidence, Plot
from iclpde.parameters import Count, Dimension
from iclpde.study.plots import measured


@claim("pipeline.end-to-end", Origin.OURS, control={"most_layers": 3}, proof="main-theorem")
def end_to_end(
    seed: int, size: Size, dimension: Dimension = 2, pairs: Count = 16, most_layers: int = 5000
) -> Evidence:
    """A finite-element prompt, encoded and passed through a constructed transformer with fixed weights, gives the
    prediction of the direct solve in the source, operator and joint cases.

    Source: The method of Aiad and Han, Section 2, on the elliptic problems of Section 1
    """
    rng, tasks, cells = np.random.default_rng(seed), size.pick(1, 4, 64), size.pick(6, 12, 12)
    figures, plots = [], []
    for case in elliptic.CASES:
        run, series = (
            Pipeline(rng, elliptic.reference_problem(case, cells=cells, dimension=dimension), tasks, pairs),
            [],
        )
        for name, z in fixed_weight_solvers(run.G, run.b, run.typical, pairs, most_layers).items():
            layers = np.unique(np.geomspace(1, len(z) - 1, 16).round().astype(int))
            gaps = [run.gaps(z[L]) for L in layers]
            figures.append(worst(f"{case}, {name}: relative H1 gap", gaps[-1], 1e-6))
            series.append(measured(name, layers, gaps))
        title = f"Transformer against direct solve, {case} case"
        plots.append(Plot(f"pipeline-{case}", title, "layers $L$", "relative $H^1$ gap", series))
    return Evidence(
        figures,
        plots,
        method=f"{tasks} tasks per case in {dimension}D with {cells} P1 cells a side, {pairs} pairs with 1% "
        "noise on $f$, up to 16 smooth test functions and 4 queries. One set of weights serves all tasks of a "
        r"case: the preconditioner is $(8\,E[H])^{-1}$, averaged over other tasks, and the doubling head's "
        r"step is $0.01/\mathrm{tr}\,E[H]$. The depth is that at which the slowest task's bound is "
        r"$10^{-9}$, or 40 with doubling. The direct solve uses the SVD.",
    )
