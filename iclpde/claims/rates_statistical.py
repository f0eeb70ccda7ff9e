"""The rate in the prompt's length: none without noise, K_eff / m with it, and nothing faster."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

import elliptic
import icl_theory as icl
from icl_theory.experiments.least_squares import Systems, gaussian, observed
from iclpde.claim import Claim, Origin, Size
from iclpde.claims._evidence import mean_figure, near, slope_figure, worst
from iclpde.claims._rate_study import SETTING, covered, sample
from iclpde.evidence import Evidence, Plot, Series
from iclpde.study import sweeps
from iclpde.study.plots import measured, rate_plot
from iclpde.study.subjects import Reference

K, SIGMA = 8, 0.5


def noiseless(seed: int, size: Size, ridge: float = 0.0) -> Evidence:
    rng, tasks, lengths = np.random.default_rng(seed), size.pick(2, 16, 256), [1, 2, 4, 8, 16]
    figures, series = [], []
    for case in elliptic.CASES:
        problem = elliptic.reference_problem(case)
        gram, errors = problem.family.space.gram("H1"), np.empty((len(lengths), tasks))
        for task in range(tasks):
            z = problem.tasks.draw(rng)
            prompt, query = problem.prompt(rng, z, lengths[-1]), problem.moment_prompt(z).solutions
            for point, pairs in enumerate(lengths):
                system = elliptic.encode(problem.family, prompt[:pairs])
                estimate = icl.solve_ridge(system.G, system.b, ridge).z
                errors[point, task] = np.sqrt(
                    problem.prediction_mse(estimate, z, gram) / np.sum(query * (query @ gram))
                )
        figures.append(worst(f"{case}: worst relative H1 error", errors, 1e-10))
        series.append(measured(case, lengths, errors))
    noisy = sweeps.by_prompt_length(lengths).run(Reference(), seed, tasks, 1)["error"][0]
    series.append(measured("operator, 1% noise", lengths, noisy))
    return Evidence(
        figures,
        [
            Plot(
                "noiseless",
                "Exact pairs: round-off from the first pair on",
                "pairs $m$",
                "relative error",
                series,
            )
        ],
        method=f"{tasks} tasks per case of the reference problem ($d = 121$; $K$ = 3, 8 and 11), with all "
        "test functions. The doubling head finds $z$, and the error is the exact rms over queries, against "
        "the solution on the same mesh. For scale, the plot adds the error in the energy norm under noise on "
        "$f$.",
    )


def prompt_length(seed: int, size: Size, effective: bool = True) -> Evidence:
    rng, tasks, pairs = np.random.default_rng(seed), size.pick(2000, 4000, 16_000), 256
    rows, dimensions, errors, ratios = rng.standard_normal((tasks, pairs, K)), [], [], []
    for decay in np.geomspace(1, 6, size.pick(2, 4, 8)):
        scales = decay ** -np.arange(K)
        systems = observed(rng, rows * scales, SIGMA, ridge=SIGMA**2)
        dimensions.append(np.mean(K - systems.ridge * np.linalg.inv(systems.H).trace(axis1=1, axis2=2)))
        errors.append(np.sum((scales * (systems.solution - systems.z)) ** 2, axis=-1))  # over a new row
        ratios.append(errors[-1] * pairs / (SIGMA**2 * (dimensions[-1] if effective else K)))
    figures = [
        mean_figure(f"error over sigma^2 K_eff / m at K_eff = {dimension:.1f}", ratio, **near(1, 0.2))
        for dimension, ratio in zip(dimensions, ratios, strict=True)
    ]
    law = Series(
        r"$\sigma^2 K_{\mathrm{eff}}/m$",
        dimensions,
        SIGMA**2 * np.array(dimensions) / pairs,
        style="predicted",
    )
    constant = Plot(
        "constant",
        "Gaussian rows, $K = 8$, $m = 256$",
        r"$K_{\mathrm{eff}}$",
        "mean squared error",
        [measured("ridge", dimensions, errors), law],
        "linear",
        "linear",
    )

    subject, lengths = (
        Reference(),
        size.pick([16, 256], [4, 16, 64, 256], [4, 8, 16, 32, 64, 128, 256, 512, 1024]),
    )
    chosen, draws = [sweeps.by_prompt_length(lengths), sweeps.by_effective_dimension(subject)], sample(size)
    by_length = chosen[0].run(subject, seed, *draws)
    by_dimension = chosen[1].run(subject, seed, size.pick(2, *[draws[0]] * 2), draws[1])
    long = np.array(lengths) >= 16
    squared, leading = by_length["error"][0, long] ** 2, by_length["leading"][0, long] ** 2
    figures += [
        slope_figure(
            "finite elements: slope in m", np.array(lengths)[long], squared, -1, size.pick(0.3, 0.2, 0.1)
        ),
        mean_figure(
            "finite elements: error over the exact leading term",
            np.mean(squared / leading, axis=0),
            **near(1, size.pick(0.4, 0.25, 0.1)),
        ),
        covered("finite elements", by_length, draws[1]),
        covered("narrowed tasks", by_dimension, draws[1]),
    ]
    return Evidence(
        figures,
        [rate_plot(chosen[0], by_length), constant, rate_plot(chosen[1], by_dimension)],
        method=f"The constant is tested on {tasks} tasks with Gaussian rows whose scales decay "
        r"geometrically, which moves $K_{\mathrm{eff}}$ at fixed $K$. The error is on a new row, so it "
        f"exceeds the formula by about $K/m$. The slope is fitted from $m = 16$ on {draws[0]} finite-element "
        f"tasks with {draws[1]} draws of the noise. " + SETTING,
    )


def _fourth_power_fit(systems: Systems) -> NDArray:
    """Newton's method for the least sum of r^4, which gains from noise with light tails."""
    G, z = systems.G, systems.solution
    for _ in range(3):
        r = systems.b - (G @ z[..., None])[..., 0]
        z = z + icl.direct_solution(G, r / 3, instruments=G * r[..., None] ** 2)
    return z


def lower_bound(seed: int, size: Size, uniform_noise: bool = False) -> Evidence:
    rng, tasks = np.random.default_rng(seed), size.pick(1500, 3000, 20_000)
    lengths = np.array(size.pick([64, 384], [64, 128, 256, 512], [64, 128, 256, 512, 1024]))
    risks: dict[str, list[NDArray]] = {
        "ridge": [],
        "least squares": [],
        "fourth-power fit": [],
        "ridge, 30 times": [],
    }
    exact = []
    for pairs in lengths:
        batches: dict[str, list[NDArray]] = {name: [] for name in risks}
        traces = []
        for _ in range(tasks // 500):
            clean = gaussian(rng, 500, pairs, K)
            noise = (
                rng.uniform(-(3**0.5), 3**0.5, clean.b.shape)
                if uniform_noise
                else rng.standard_normal(clean.b.shape)
            )
            systems = Systems(clean.G, clean.b + SIGMA * noise, clean.z, SIGMA**2)
            others = [icl.direct_solution(systems.G, systems.b, ridge) for ridge in (0, 30 * SIGMA**2)]
            for name, z in zip(
                risks, [systems.solution, others[0], _fourth_power_fit(systems), others[1]], strict=True
            ):
                batches[name].append(np.sum((z - systems.z) ** 2, axis=-1))
            traces.append(np.linalg.inv(systems.H).trace(axis1=1, axis2=2))
        exact.append(SIGMA**2 * np.mean(traces))
        for name in risks:
            risks[name].append(np.concatenate(batches[name]))
    bound = SIGMA**2 * K / (lengths + SIGMA**2)
    ratios = {name: np.array(risk) / bound[:, None] for name, risk in risks.items()}
    figures = [
        mean_figure(f"{name}: least risk / bound", ratio[ratio.mean(axis=1).argmin()], at_least=0.92)
        for name, ratio in ratios.items()
    ]
    figures += [
        mean_figure(
            "ridge: risk / its Bayes risk",
            np.mean(risks["ridge"] / np.array(exact)[:, None], axis=0),
            **near(1, 0.07),
        ),
        mean_figure(f"ridge: risk / bound at m = {lengths[-1]}", ratios["ridge"][-1], **near(1, 0.12)),
        slope_figure("ridge: slope in m", lengths, risks["ridge"], -1, 0.15),
    ]
    series = [measured(name, lengths, risk) for name, risk in risks.items() if name != "least squares"]
    series.append(Series("lower bound", lengths, bound, style="bound", group="ridge"))
    return Evidence(
        figures,
        [
            Plot(
                "lower-bound",
                "No estimator passes the bound",
                "rows $m$",
                r"$E\,|\hat z - z|^2$",
                series,
                slopes=(-1,),
            )
        ],
        method=f"{tasks} tasks per length, with standard normal $z$ and rows, $K = 8$ and $\\sigma = 0.5$. "
        "An experiment can try only some estimators; the proof covers all. The limits allow six standard "
        "errors. With uniform noise of the same variance the fourth-power fit does pass the bound, so the "
        "Gaussian hypothesis is needed.",
    )


CLAIMS = [
    Claim(
        id="rate.noiseless",
        statement=r"With exact pairs, $\lambda = 0$ and a system of full rank, the prediction is exact at "
        "finite $m$: there is no $1/m$ term.",
        source="The main theorem, without noise",
        origin=Origin.OURS,
        measure=noiseless,
        control=partial(noiseless, ridge=1e-4),
        proof="main-theorem",
    ),
    Claim(
        id="rate.prompt-length",
        statement=r"Under noise on the right side, the squared prediction error of ridge is "
        r"$\sigma^2 K_{\mathrm{eff}}/m$, in slope and in constant, also where $K_{\mathrm{eff}}$ is far "
        r"below $K$.",
        source="The first term of the bound that Aiad and Han aim for in Section 3, with its constant",
        origin=Origin.OURS,
        measure=prompt_length,
        control=partial(prompt_length, effective=False),
        proof="statistical-error",
    ),
    Claim(
        id="rate.lower-bound",
        statement=r"For Gaussian noise and a Gaussian $z$ independent of $G$, every estimator has "
        r"$E|\hat z - z|^2 \ge \sigma^2\, \mathrm{tr}(m\Sigma + \lambda I)^{-1}$, and ridge attains this as "
        "$m$ grows. So the rate $1/m$ cannot be improved.",
        source="The limit of the objective of Aiad and Han, Section 3",
        origin=Origin.OURS,
        measure=lower_bound,
        control=partial(lower_bound, uniform_noise=True),
        proof="lower-bound",
    ),
]
