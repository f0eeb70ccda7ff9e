"""The rate in the prompt's length: none without noise, K_eff / m with it, and nothing faster."""

import numpy as np

import elliptic
import icl_theory as icl
from elliptic.experiments.recovery import exact_prediction
from icl_theory.experiments.ridge_risk import SIGMA, by_decay, rivals
from iclpde.claim import Origin, Size, claim
from iclpde.claims._evidence import linear_plot, mean_figure, near, slope_figure, worst
from iclpde.claims.rates._study import Modes, covered, reference, sample, setting
from iclpde.evidence import Evidence, Plot, Series
from iclpde.parameters import Count, Dimension, Positive
from iclpde.study import sweeps
from iclpde.study.plots import measured, rate_plot
from iclpde.study.subjects import Reference


@claim("rate.noiseless", Origin.OURS, control={"ridge": 1e-4}, proof="main-theorem")
def noiseless(
    seed: int, size: Size, dimension: Dimension = 2, cells: Count = 12, ridge: float = 0.0
) -> Evidence:
    r"""With exact pairs, $\lambda = 0$ and a system of full rank, the prediction is exact at finite $m$: there is no
    $1/m$ term.

    Source: The main theorem, without noise
    """
    rng, tasks, lengths = np.random.default_rng(seed), size.pick(2, 16, 256), [1, 2, 4, 8, 16]
    figures, series, solve = [], [], lambda G, b: icl.solve_ridge(G, b, ridge).z
    for case in elliptic.CASES:
        problem = elliptic.reference_problem(case, dimension=dimension, cells=cells)
        errors = exact_prediction(rng, problem, solve, lengths, tasks)
        figures.append(worst(f"{case}: worst relative H1 error", errors, 1e-10))
        series.append(measured(case, lengths, errors))
    noisy = sweeps.by_prompt_length(lengths).run(Reference(dimension=dimension, cells=cells), seed, tasks, 1)[
        "error"
    ][0]
    series.append(measured("operator, 1% noise", lengths, noisy))
    title = "Exact pairs: round-off from the first pair on"
    return Evidence(
        figures,
        [Plot("noiseless", title, "pairs $m$", "relative error", series)],
        method=f"{tasks} tasks per case of the reference problem ($d = {problem.family.unknowns}$; $K$ = 3, 8 "
        "and 11), with all test functions. The doubling head finds $z$, and the error is the exact rms over "
        "queries, against the solution on the same mesh. For scale, the plot adds the error in the energy norm "
        "under noise on $f$.",
    )


@claim("rate.prompt-length", Origin.OURS, control={"effective": False}, proof="statistical-error")
def prompt_length(
    seed: int,
    size: Size,
    dimension: Dimension = 2,
    cells: Count = 12,
    K: Modes = 8,
    noise: Positive = 0.01,
    effective: bool = True,
) -> Evidence:
    r"""Under noise on the right side, the squared prediction error of ridge is $\sigma^2 K_{\mathrm{eff}}/m$, in
    slope and in constant, also where $K_{\mathrm{eff}}$ is far below $K$.

    Source: The first term of the bound that Aiad and Han aim for in Section 3, with its constant
    """
    rng, tasks, pairs = np.random.default_rng(seed), size.pick(2000, 4000, 16_000), 256
    dimensions, errors = by_decay(rng, tasks, pairs, K, np.geomspace(1, 6, size.pick(2, 4, 8)))
    law, figures = SIGMA**2 * dimensions / pairs, []
    for K_eff, error in zip(dimensions, errors, strict=True):
        ratio = error * pairs / (SIGMA**2 * (K_eff if effective else K))
        label = f"error over sigma^2 K_eff / m at K_eff = {K_eff:.1f}"
        figures.append(mean_figure(label, ratio, **near(1, 0.2)))
    series = [measured("ridge", dimensions, errors)]
    series.append(Series(r"$\sigma^2 K_{\mathrm{eff}}/m$", dimensions, law, style="predicted"))
    title = f"Gaussian rows, $K = {K}$, $m = 256$"
    constant = linear_plot("constant", title, r"$K_{\mathrm{eff}}$", "mean squared error", series)

    subject, (element_tasks, draws) = reference(dimension, cells, K, noise), sample(size)
    lengths = size.pick([16, 256], [4, 16, 64, 256], [4, 8, 16, 32, 64, 128, 256, 512, 1024])
    in_m, in_K_eff = sweeps.by_prompt_length(lengths), sweeps.by_effective_dimension(subject)
    by_length = in_m.run(subject, seed, element_tasks, draws)
    by_dimension = in_K_eff.run(subject, seed, size.pick(2, element_tasks, element_tasks), draws)
    m = np.array(lengths)
    squared, leading = by_length["error"][0, m >= 16] ** 2, by_length["leading"][0, m >= 16] ** 2
    ratio = np.mean(squared / leading, axis=0)
    slope_limits, limits = near(-1, size.pick(0.3, 0.2, 0.1)), near(1, size.pick(0.4, 0.25, 0.1))
    figures += [
        slope_figure("finite elements: slope in m", m[m >= 16], squared, **slope_limits),
        mean_figure("finite elements: error over the exact leading term", ratio, **limits),
        covered("finite elements", by_length, draws),
        covered("narrowed tasks", by_dimension, draws),
    ]
    return Evidence(
        figures,
        [rate_plot(in_m, by_length), constant, rate_plot(in_K_eff, by_dimension)],
        method=f"The constant is tested on {tasks} tasks with Gaussian rows whose scales decay "
        r"geometrically, which moves $K_{\mathrm{eff}}$ at fixed $K$. The error is on a new row, so it "
        f"exceeds the formula by about $K/m$. The slope is fitted from $m = 16$ on {element_tasks} "
        f"finite-element tasks with {draws} draws of the noise. " + setting(subject),
    )


@claim("rate.lower-bound", Origin.OURS, control={"uniform_noise": True}, proof="lower-bound")
def lower_bound(
    seed: int, size: Size, K: Count = 8, noise: Positive = SIGMA, uniform_noise: bool = False
) -> Evidence:
    r"""For Gaussian noise and a Gaussian $z$ independent of $G$, every estimator has $E|\hat z - z|^2 \ge \sigma^2\,
    \mathrm{tr}(m\Sigma + \lambda I)^{-1}$, and ridge attains this as $m$ grows. So the rate $1/m$ cannot be improved.

    Source: The limit of the objective of Aiad and Han, Section 3
    """
    rng, tasks = np.random.default_rng(seed), size.pick(1500, 3000, 20_000)
    lengths = np.array(size.pick([64, 384], [64, 128, 256, 512], [64, 128, 256, 512, 1024]))
    risks = rivals(rng, tasks, lengths.tolist(), K, noise, uniform_noise)
    bayes, bound = risks.pop("Bayes").mean(axis=1, keepdims=True), noise**2 * K / (lengths + noise**2)
    ratios = {name: risk / bound[:, None] for name, risk in risks.items()}
    figures = [
        mean_figure(f"{name}: least risk / bound", min(ratio, key=np.mean), at_least=0.92)
        for name, ratio in ratios.items()
    ]
    figures += [
        mean_figure("ridge: risk / its Bayes risk", np.mean(risks["ridge"] / bayes, axis=0), **near(1, 0.07)),
        mean_figure(f"ridge: risk / bound at m = {lengths[-1]}", ratios["ridge"][-1], **near(1, 0.12)),
        slope_figure("ridge: slope in m", lengths, risks["ridge"], **near(-1, 0.15)),
    ]
    series = [measured(name, lengths, risk) for name, risk in risks.items() if name != "least squares"]
    series.append(Series("lower bound", lengths, bound, style="bound", group="ridge"))
    title = "No estimator passes the bound"
    return Evidence(
        figures,
        [Plot("lower-bound", title, "rows $m$", r"$E\,|\hat z - z|^2$", series, slopes=(-1,))],
        method=f"{tasks} tasks per length, with standard normal $z$ and rows, $K = {K}$ and $\\sigma = {noise:g}$. "
        "An experiment can try only some estimators; the proof covers all. The limits allow six standard "
        "errors. With uniform noise of the same variance the fourth-power fit does pass the bound, so the "
        "Gaussian hypothesis is needed.",
    )
