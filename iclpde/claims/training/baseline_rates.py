"""The rates in m, n and N of the one-layer model of Cole et al., on the task of `elliptic.published`."""

import numpy as np

from icl_theory import fit_rate
from iclpde.claim import Origin, Size, claim
from iclpde.claims._evidence import mean_figure, near, slope_figure
from iclpde.claims.training._settings import SINE_TASK
from iclpde.evidence import Evidence, Figure, Plot, Series
from iclpde.study.one_layer import Risks
from iclpde.study.plots import measured


@claim("baseline.rates", Origin.PUBLISHED, control={"distinct_pairs": 16}, proof="baseline-risk")
def rates(seed: int, size: Size, distinct_pairs: int = 4096) -> Evidence:
    r"""The one-layer model of Cole et al., trained on sampled prompts, has its closed-form risk. That has a term in
    $1/m$ and, for long training prompts, one in $1/n^2$. The excess risk falls at least as fast as $1/\sqrt{N}$.

    Source: The bound of Cole et al. (arXiv:2409.12293), as quoted by Aiad and Han, Section 3
    """
    risks = Risks(np.random.default_rng(seed), size.pick(4096, 16_384, 131_072))
    counts = [4**power for power in range(4, size.pick(9, 9, 10))]
    models = [[risks.trained(tasks) for _ in range(size.pick(12, 24, 64))] for tasks in counts]
    model, lengths, excess = models[-1][0], [4**power for power in range(1, 7)], risks.excess(models)
    simulated, variance = risks.simulated(model, [min(m, distinct_pairs) for m in lengths])
    closed = np.array([model.risk(risks.T, risks.F, m).mean() for m in lengths])
    ns = 10.0 ** np.arange(1, 11)
    bias = [risks.bias(n, sweeps=size.pick(100, 1000, 5000)) for n in ns]
    ratios = np.mean(simulated / closed[:, None], axis=0)
    figures = [
        mean_figure("simulated risk over the closed form", ratios, **near(1, 0.1)),
        slope_figure("slope in m of the risk above its limit", lengths, variance, **near(-1, 0.1)),
        Figure("slope in n of that limit, for n >= 1e8", fit_rate(ns[-3:], bias[-3:]).slope, **near(-2, 0.1)),
        Figure("the same for n <= 1000", fit_rate(ns[:3], bias[:3], floor=0.0).slope),
        slope_figure("slope in N of the excess risk", counts, excess, predicted=-1.0, at_most=-0.5),
    ]
    in_m = [
        measured("simulated", lengths, simulated, "risk"),
        Series("closed form", lengths, closed, style="predicted", group="risk"),
        measured("above its limit", lengths, variance),
        Series("proved lower bound", lengths, risks.lower_bound(lengths), style="bound", group="risk"),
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
        f"Here $d = 4$, and the population has {len(risks.T)} tasks. $P$ and $Q$ minimise the squared "
        "error on $N$ sampled prompts of 64 pairs with one query each, by alternating least squares from $P "
        "= I$. The curve in $n$ minimises the closed-form risk instead, since sampling error would hide it."
    )
    return Evidence(figures, plots, method=SINE_TASK + method)
