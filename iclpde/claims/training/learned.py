"""The proved bounds for learning the family from prompts, and the comparison with Cole et al."""

import numpy as np
from numpy.typing import ArrayLike

from elliptic.published import condensed_normals
from icl_theory.experiments.learned import ExactLaw, NoisyLaw, cube_tasks, hardest_exact_law
from icl_theory.learned_bounds import span_bound
from iclpde.claim import Origin, Size, claim
from iclpde.claims._evidence import mean_figure, near, slope_figure, with_bound, worst
from iclpde.claims.training._settings import SINE_TASK
from iclpde.evidence import Evidence, Figure, Plot, Series
from iclpde.study.like_for_like import Point, exact_data, noisy_data
from iclpde.study.plots import measured

ROUND_OFF = 1e-20  # of a squared error
HALF_WIDTH = 0.5  # of the cube of tasks under noise


def _extreme_ratio(name: str, samples: ArrayLike, bounds: ArrayLike, **limit: float) -> Figure:
    """Mean over bound, at the point of the curve that is nearest to the limit."""
    ratios = np.asarray(samples) / np.asarray(bounds)[:, None]
    nearest = np.argmax if "at_most" in limit else np.argmin
    return mean_figure(name, ratios[nearest(ratios.mean(axis=1))], **limit)


@claim("learned.span", Origin.OURS, control={"most_tasks": 8}, proof="learned-span")
def span(seed: int, size: Size, most_tasks: int = 2**19) -> Evidence:
    r"""For bounded tasks and exact prompts with $n \ge d$ and $m \ge m_0$, least squares in the learned span has a risk
    below its proved bound, which falls as $1/N$ and has no term in $m$ or $n$. A deep enough doubling head does as
    well. For $m < d$, a law that is chosen for the given $N$ keeps the risk above a multiple of $1/N$.

    Source: The main objective of Aiad and Han, Section 3
    """
    rng, draws = np.random.default_rng(seed), size.pick(128, 256, 4096)
    d, rank, pairs, counts, depths = 8, 22, 4, [2**13, 2**16, 2**19], [32, 36, 40]
    odds = 2.0 ** -np.arange(rank)
    law = ExactLaw(rng, d, odds / odds.sum())
    risks = [[law.risk(law.trained(min(N, most_tasks), d), pairs) for _ in range(draws)] for N in counts]
    bounds = [span_bound(law.size, rank, N) for N in counts]
    hardest = [hardest_exact_law(rng, d, 64) for _ in range(draws)]
    least = (d - pairs) / (4 * np.e * 65)
    over_least = [hard.risk(hard.trained(64, d), pairs) / least for hard in hardest]
    spans = [law.trained(10**9, n) for n in (d, d + 1, 4 * d, 64 * d)]
    whole, past_thresholds = spans[0], [law.risk(basis, m) for basis in spans for m in range(3, d)]
    by_depth = [law.risk(whole, pairs, depth) / law.depth_bound(whole, pairs, depth, 64) for depth in depths]
    figures = [
        _extreme_ratio("risk over the bound of part (a), at worst", risks, bounds, at_most=1.0),
        slope_figure("slope in N", counts, risks, **near(-1, 0.25)),
        mean_figure("risk over the lower bound of part (d), on its law", over_least, at_least=1.0),
        worst("risk with the whole span, m = 3 to 7 and n = 8 to 512", past_thresholds, ROUND_OFF),
        worst("risk of the doubling head over its part of the bound (c)", by_depth, 1.0),
        Figure("its risk at 48 layers", law.risk(whole, pairs, 48), at_most=ROUND_OFF),
    ]
    series = with_bound("learned span", counts, risks, bounds, "proved bound")
    return Evidence(
        figures,
        [Plot("learned-span", "Exact data, $m = 4$", "training tasks $N$", "risk", series, slopes=[-1])],
        method="Here $d = n = 8$, and the loads are white. There are 22 solution operators $I + O/2$, with "
        "random orthogonal $O$. Each is half as likely as the last, so that some are unseen at every $N$ tried. "
        f"Each point has {draws} training sets. The lower bound is tried at $N = 64$, and the head's bound at 32 "
        "to 40 layers. Guessing $I$ has the risk 2, and each upper bound that is tried is below that.",
    )


def _in_test_pairs(law: NoisyLaw, tests: int, split: bool) -> tuple[list[Figure], Plot]:
    tasks, pairs, lengths = 16_384, 64, [16, 64, 256]
    moment, floor = law.trained(tasks, pairs, split), law.bounds.floor(tasks, pairs)
    errors = [law.errors(moment, floor, m, tests) for m in lengths]
    ridge, projection = ([at[name] for at in errors] for name in ("ridge", "projection"))
    most = [law.ridge_bound(tasks, pairs, m, 512) for m in lengths]
    rate = [law.bounds.rate(tasks, pairs, m) for m in lengths]
    most_projected = [law.bounds.projection(tasks, pairs, m) for m in lengths]
    least = law.sigma**2 * law.rank / np.add(lengths, (np.pi * law.sigma / HALF_WIDTH) ** 2)
    first_term = law.sigma**2 * law.rank / np.subtract(lengths, law.d + 1)
    over_first_term = np.mean(projection / first_term[:, None], axis=0)
    figures = [
        _extreme_ratio("ridge: risk over the bound (a), at worst", ridge, most, at_most=1.0),
        _extreme_ratio("ridge: risk over the bound (b), at worst", ridge, rate, at_most=1.0),
        _extreme_ratio("ridge: risk over the lower bound (d), at worst", ridge, least, at_least=1.0),
        slope_figure("ridge: slope in m", lengths, ridge, **near(-1, 0.15)),
        _extreme_ratio(
            "projection: risk over the bound (c), at worst", projection, most_projected, at_most=1.0
        ),
        mean_figure("projection: risk over that bound's term in m", over_first_term, **near(1, 0.05)),
    ]
    series = [
        *with_bound("ridge", lengths, ridge, most, "bound (a)"),
        *with_bound("projection", lengths, projection, most_projected, "bound (c)"),
        Series("lower bound (d)", lengths, least, style="predicted"),
    ]
    return figures, Plot("learned-m", "Noise on $u$", "test pairs $m$", "risk", series, slopes=[-1])


@claim("learned.prior", Origin.OURS, control={"split": False}, proof="learned-prior")
def prior(seed: int, size: Size, split: bool = True) -> Evidence:
    r"""For bounded tasks, Gaussian loads and Gaussian noise on $u$ of a known size, the risk of the learned prior is
    below its proved bounds, and falls as $1/m$. The excess over least squares in the true span is only measured: it
    falls at least as fast as $n^{-0.7}$ and $N^{-0.35}$, or $N^{-0.7}$ for the learner that is told the rank.

    Source: The main objective of Aiad and Han, Section 3
    """
    rng, draws = np.random.default_rng(seed), size.pick(20, 48, 512)
    law = NoisyLaw(rng, cube_tasks(rng, 4096, 2, 2, HALF_WIDTH), 0.1, condensed_normals)
    figures, in_m = _in_test_pairs(law, size.pick(8192, 32_768, 262_144), split)
    plots, ns, counts = [in_m], [64, 1024, 16_384], [128, 1024, 8192]
    sweeps = [
        ("n", "pairs", ns, [(256, n) for n in ns], -1.0),
        ("N", "tasks", counts, [(N, 64) for N in counts], -0.5),
    ]
    for symbol, counted, x, settings, ridge_rate in sweeps:
        costs = np.array([[law.training_cost(*setting, split) for _ in range(draws)] for setting in settings])
        series = []
        for name, samples, rate in [
            ("ridge", costs[..., 0], ridge_rate),
            ("projection", costs[..., 1], -1.0),
        ]:
            label = f"{name}: slope in {symbol} of the excess risk"
            figures.append(slope_figure(label, x, samples, predicted=rate, at_most=0.7 * rate))
            series.append(measured(name, x, samples))
        xlabel = f"training {counted} ${symbol}$"
        plots.append(
            Plot(f"learned-{counted}", "The cost of training", xlabel, "excess risk", series, slopes=[-1])
        )
    return Evidence(
        figures,
        plots,
        method=r"Here $d = 2$, $r = 2$ and $\sigma = 0.1$. The law is uniform on 4,096 tasks from that of the lower "
        "bound (d), with $w = 0.5$. That bound is proved for the continuous law, so on these atoms it is only a "
        "yardstick. The curves in $m$ have $N = 16384$ and $n = 64$. The excess risk is that above "
        "least squares in the true span. For ridge it is the largest over $m$ from $n/2$ to $32n$, and for the "
        f"projection it is taken on an endless prompt. It has $N = 256$ or $n = 64$, and {draws} training sets "
        r"for each point. The predicted slopes are those of the bounds' terms $1/(n\sqrt{N})$ and $1/(nN)$.",
    )


def _both_models(
    name: str, title: str, xlabel: str, x: list[int], points: list[Point], *more: Series
) -> Plot:
    ours, our_bound, theirs, _, floor, no_prompt, untrained = map(np.array, zip(*points, strict=True))
    series = [
        measured("Cole et al.", x, theirs),
        Series("proved floor of their model", x, floor, style="predicted", group="Cole et al."),
        *with_bound("ours", x, ours, our_bound, "our bound"),
        Series("no prompt", x, no_prompt, style="predicted"),
        measured("untrained least squares", x, untrained),
        *more,
    ]
    return Plot(name, title, xlabel, "relative mean squared error", series)


@claim("learned.comparison", Origin.OURS, control={"most_tasks": 16}, proof="learned-prior")
def comparison(seed: int, size: Size, most_tasks: int = 2**20) -> Evidence:
    """On the elliptic task of Cole et al., cut down to a bounded law, and with enough training tasks, our proved upper
    bounds lie below the least risk of their model, with exact data and with 1% noise. Our measured errors lie below
    those bounds.

    Source: Compares with the model of Cole et al. (arXiv:2409.12293), on the task of their public code
    """
    rng, tests = np.random.default_rng(seed), size.pick(32, 128, 1024)
    exact_d, noisy_d = size.pick((8, 4), (16, 8), (32, 8))
    counts = [N for N in (4, 16, 64, 256, 1024, 4096, 16_384)[: size.pick(5, 6, 7)] if most_tasks >= N]
    tasks, lengths = min(size.pick(2**14, 2**16, 2**18), most_tasks), [4**power for power in range(7)]
    exact, noisy = exact_data(rng, exact_d, counts, 6, tests), noisy_data(rng, noisy_d, tasks, lengths, tests)
    figures = []
    for data, points, compared in [("exact", exact, exact[-1:]), ("noisy", noisy, noisy)]:
        ours, bounds = [point.ours for point in points], [point.our_bound for point in points]
        gaps = [point.our_bound / point.their_floor for point in compared]
        figures += [
            _extreme_ratio(f"{data}: our risk over our bound, at worst", ours, bounds, at_most=1.0),
            worst(f"{data}: our bound over the least risk of their model", gaps, 1.0),
        ]
    figures.append(worst("exact: our error on the worst task, at the largest N", exact[-1].ours, 1e-16))
    figures += [
        Figure(
            f"noisy: our bound over untrained least squares, m = {m}",
            point.our_bound / point.untrained.mean(),
        )
        for m, point in zip(lengths, noisy, strict=True)
    ]
    constant = max(point.theirs.mean() / point.their_rate for point in exact)
    quoted = [constant * point.their_rate for point in exact]
    their_bound = Series("their bound, least constant", counts, quoted, style="bound", group="Cole et al.")
    plots = [
        _both_models("learned-noisy", "The task of Cole et al., 1% noise", "test pairs $m$", lengths, noisy),
        _both_models(
            "learned-exact",
            "The task of Cole et al., 6 exact pairs",
            "training tasks $N$",
            counts,
            exact,
            their_bound,
        ),
    ]
    return Evidence(
        figures,
        plots,
        method=f"{SINE_TASK}Neither learner is told the family, and $n = 64$. On exact data $d = {exact_d}$ and "
        "$m = 6$. The law is cut off at the largest solution operator drawn, and ours is told that size. The bound "
        rf"is compared with their model at $N = {counts[-1]}$. With 1% noise on $u$, $d = {noisy_d}$ and "
        rf"$N = {tasks}$. The law is then uniform on 1,024 drawn tasks, and ours is told their largest size, $\sigma$ "
        "and the loads' covariance. Their model is fitted to its closed-form risk at the test's own length, from "
        r"the true operators, $\sigma$ and that covariance. Their bound is quoted for exact data and without a "
        "constant, so it is drawn there with the least one that covers their errors. The floor is $2/(m + 2)$. "
        "With no prompt, the mean solution operator is used. Untrained least squares is told nothing, and "
        "sees only the test prompt.",
    )
