"""The rates in m, n and N of the one-layer model of Cole et al., on its own elliptic task."""

from functools import partial

import numpy as np

from elliptic.published import SineTask
from icl_theory import fit_rate
from icl_theory.baseline import Baseline
from icl_theory.baseline_training import fit_baseline, train_baseline
from iclpde.claim import Claim, Origin, Size
from iclpde.claims._evidence import mean_figure, near, slope_figure
from iclpde.claims.training._settings import SINE_TASK
from iclpde.evidence import Evidence, Figure, Plot, Series
from iclpde.study.plots import CONFIDENCE, measured


def rates(seed: int, size: Size, distinct_pairs: int = 4096) -> Evidence:
    rng, task, n = np.random.default_rng(seed), SineTask(d=4), 64
    T, F = task.operators(rng, size.pick(4096, 16_384, 131_072)), task.root**2

    def trained(tasks: int) -> Baseline:
        drawn, queries = T[rng.integers(len(T), size=tasks)], task.queries(rng, tasks, 1)
        return train_baseline(task.prompts(rng, drawn, n).moment, queries[:, 0], (queries @ drawn.mT)[:, 0])

    counts = [4**power for power in range(4, size.pick(9, 9, 10))]
    models = [[trained(tasks) for _ in range(size.pick(12, 24, 64))] for tasks in counts]
    least = fit_baseline(T, F, n).risk(T, F, n).mean()
    excess = np.array([[model.risk(T, F, n).mean() - least for model in row] for row in models])
    rate = fit_rate(counts, excess, floor=0.0, confidence=CONFIDENCE)

    # The rows of F^(1/2), taken as queries, give the mean over all queries.
    model, lengths, answers = models[-1][0], [4**power for power in range(1, 7)], task.root @ T.mT
    moments = (task.prompts(rng, T, min(m, distinct_pairs)).moment for m in lengths)
    predictions = np.array([model(moment, task.root) for moment in moments])
    simulated = np.sum((predictions - answers) ** 2, axis=(2, 3))
    variance = np.sum((predictions - model(T @ F, task.root)) ** 2, axis=(2, 3))
    closed = np.array([model.risk(T, F, m) for m in lengths])
    ratios = np.mean(simulated / closed.mean(axis=1, keepdims=True), axis=0)

    ns, sweeps = 10.0 ** np.arange(1, 11), size.pick(100, 1000, 5000)
    bias = [fit_baseline(T, F, length, sweeps=sweeps).risk(T, F, np.inf).mean() for length in ns]
    figures = [
        mean_figure("simulated risk over the closed form", ratios, **near(1, 0.1)),
        slope_figure("slope in m of the risk above its limit", lengths, variance, -1, 0.1),
        Figure("slope in n of that limit, for n >= 1e8", fit_rate(ns[-3:], bias[-3:]).slope, **near(-2, 0.1)),
        Figure("the same for n <= 1000", fit_rate(ns[:3], bias[:3], floor=0.0).slope),
        Figure("slope in N of the excess risk", rate.slope, rate.half_width, predicted=-1.0, at_most=-0.5),
    ]
    lower_bound = 2 * np.sum(answers**2) / len(T) / np.add(lengths, 2)
    in_m = [
        measured("simulated", lengths, simulated, "risk"),
        Series("closed form", lengths, closed.mean(axis=1), style="predicted", group="risk"),
        measured("above its limit", lengths, variance),
        Series("proved lower bound", lengths, lower_bound, style="bound", group="risk"),
    ]
    in_n, in_N = [Series("fitted to the closed form", ns, bias)], [measured("trained", counts, excess)]
    by_m, by_n = "One-layer model, trained at $n = 64$", "One-layer model with an endless test prompt"
    by_N = "One-layer model, $n = m = 64$"
    plots = [
        Plot("baseline-m", by_m, "test pairs $m$", "risk", in_m, slopes=[-1]),
        Plot("baseline-n", by_n, "training pairs $n$", "risk", in_n, slopes=[-1, -2]),
        Plot("baseline-tasks", by_N, "training tasks $N$", "excess risk", in_N, slopes=[-0.5, -1]),
    ]
    method = (
        f"Here $d = 4$, and the population has {len(T)} tasks. $P$ and $Q$ minimise the squared "
        "error on $N$ sampled prompts of 64 pairs with one query each, by alternating least squares from $P "
        "= I$. The curve in $n$ minimises the closed-form risk instead, since sampling error would hide it."
    )
    return Evidence(figures, plots, method=SINE_TASK + method)


CLAIMS = [
    Claim(
        id="baseline.rates",
        statement="The one-layer model of Cole et al., trained on sampled prompts, has its closed-form "
        "risk. That has a term in $1/m$ and, for long training prompts, one in $1/n^2$. The excess risk "
        r"falls at least as fast as $1/\sqrt{N}$.",
        source="The bound of Cole et al. (arXiv:2409.12293), as quoted by Aiad and Han, Section 3",
        origin=Origin.PUBLISHED,
        measure=rates,
        control=partial(rates, distinct_pairs=16),
        proof="baseline-risk",
    ),
]
