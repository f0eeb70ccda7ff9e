"""Depth as a count of iterations: contraction, Appendix D's table, and acceleration."""

from functools import partial

import numpy as np

from icl_theory import mean_and_half_width
from icl_theory.experiments import depth as experiment
from icl_theory.experiments.heads import appendix_d
from icl_theory.experiments.least_squares import conditioned
from iclpde.claim import Origin, Size, claim
from iclpde.claims._evidence import depth_plot, mean_figure, near, slope_figure, with_bound, worst
from iclpde.evidence import Evidence, Figure, Plot, Series, Table
from iclpde.parameters import Count, Positive
from iclpde.study.plots import measured


@claim("richardson.contraction", Origin.PUBLISHED, control={"euclidean": True}, proof="richardson")
def contraction(seed: int, size: Size, K: Count = 6, depth: Count = 24, euclidean: bool = False) -> Evidence:
    r"""For a symmetric positive definite $B$, each Richardson step multiplies the $H$-norm of the error by at most
    the spectral radius $\rho$ of $I - BH$. The bound $\rho^L$ is attained, and a scalar step above $2/\mu_{\max}$
    diverges.

    Source: Aiad and Han, Appendix B
    """
    tasks, L, figures, series = size.pick(32, 256, 4096), range(depth + 1), [], []
    systems = experiment.correlated(np.random.default_rng(seed), tasks, K)
    for name, B in experiment.preconditioners(systems).items():
        errors, slowest, bounds = experiment.contraction(
            systems, B, L[-1], np.eye(K) if euclidean else systems.H
        )
        figures += [
            worst(f"{name}: worst error / bound", errors / (bounds + 1e-10), 1 + 1e-8),
            worst(f"{name}: gap to the bound on the slowest mode", abs(slowest - bounds), 1e-8),
        ]
        series += with_bound(name, L, errors, bounds.mean(1), r"$\rho^L$")
    growth = experiment.growth_per_layer(systems, 2.05).min()
    figures.append(Figure("growth per layer at the step 2.05 / mu_max", growth, **near(1.05, 1e-8)))
    return Evidence(
        figures,
        [depth_plot("contraction", "Error under three preconditioners", "relative error", series)],
        method=f"{tasks} systems with {2 * K} rows and {K} correlated columns whose scales span a factor of 30. The "
        "general preconditioner inverts the normal matrix of three quarters of the rows. For sharpness and for "
        "divergence the solution is put along the slowest eigenvector of $I - BH$.",
    )


# Each row is a depth, the published error, and the factor by which ours may differ. The published batch is
# unknown, and a mean over it scatters more at greater depth, where a few slow tasks dominate.
APPENDIX_D = [(1, 1.18e-1, 1.15), (8, 2.78e-5, 1.5), (16, 1e-8, 10**0.5)]


@claim("richardson.depth-table", Origin.PUBLISHED, control={"best_step": False}, proof="richardson")
def depth_table(seed: int, size: Size, noise: Positive = 0.1, best_step: bool = True) -> Evidence:
    r"""With $K = 16$ and 128 rows, the error to the ridge solution is about $1.18 \times 10^{-1}$ at $L = 1$,
    $2.78 \times 10^{-5}$ at $L = 8$, $10^{-8}$ at $L = 16$, and at numerical precision by $L = 32$.

    Source: Aiad and Han, Appendix D, first finding
    """
    tasks, L = size.pick(2048, 8192, 16384), range(33)
    errors, gap = experiment.depth_table(appendix_d(seed, tasks, unknowns=16, sigma=noise), L[-1], best_step)
    figures = [
        mean_figure(f"MSE at L = {n}", errors[n], predicted=mse, at_least=mse / by, at_most=mse * by)
        for n, mse, by in APPENDIX_D
    ]
    figures += [
        mean_figure("MSE at L = 32", errors[32], at_most=1e-12),
        worst("transformer minus iteration", gap, 1e-12),
    ]
    printed = {n: mse for n, mse, _ in APPENDIX_D} | {32: "numerical precision"}
    rows = [(n, *map(float, mean_and_half_width(errors[n], 0.95)), printed[n]) for n in printed]
    depths, published, _ = zip(*APPENDIX_D, strict=True)
    series = [measured("measured", L, errors), Series("Appendix D", depths, published)]
    return Evidence(
        figures,
        [depth_plot("depth-table", "Error to the ridge solution", "MSE per coordinate", series)],
        [
            Table(
                "Mean squared error to the ridge solution",
                ["layers $L$", "measured", "95% half-width", "Appendix D"],
                rows,
            )
        ],
        method=f"{tasks} tasks with standard normal $G$ ($128 \\times 16$) and $z$, $\\sigma = {noise:g}$ and "
        r"$\lambda = 0.01$. The appendix does not give its protocol; this is a reading under which its "
        r"figures come out. The step $2/(\mu + \mu_{\max})$ needs each task's eigenvalues from outside the "
        "network. Numerical precision is read as single precision. A four-head transformer repeats the first "
        "16 tasks.",
    )


@claim(
    "richardson.acceleration",
    Origin.OURS,
    control={"methods": {"no momentum": experiment.RICHARDSON}},
    proof="richardson",
)
def acceleration(
    seed: int, size: Size, K: Count = 16, methods: dict[str, experiment.Method] = experiment.ACCELERATED
) -> Evidence:
    r"""Heavy ball and Chebyshev iteration need a depth of order $\sqrt{\kappa}$, where Richardson needs one of order
    $\kappa$.

    Source: Classical results, applied to the proposal's recurrence
    """
    rng, tasks = np.random.default_rng(seed), size.pick(8, 16, 32)
    kappas = np.geomspace(*size.pick((10, 300, 4), (10, 1e3, 5), (10, 1e4, 7)))
    batches = [conditioned(rng, tasks, 2 * K, K, kappa) for kappa in kappas]
    figures, series, columns = [], [], []
    for name, method in {**methods, "Richardson": experiment.RICHARDSON}.items():
        runs = map(partial(experiment.depth_needed, method), batches, kappas, strict=True)
        depths, limits, ratios = zip(*runs, strict=True)
        order = 0.5 if name in methods else 1.0
        figures += [
            slope_figure(f"{name}: slope of depth in kappa", kappas, depths, **near(order, 0.1)),
            worst(f"{name}: worst error / bound", ratios, 1 + 1e-6),
        ]
        series += with_bound(name, kappas, depths, limits)
        columns.append(np.mean(depths, axis=1))
    title = "Layers to a relative error of $10^{-6}$"
    return Evidence(
        figures,
        [Plot("acceleration", title, r"condition number $\kappa$", "layers $L$", series, slopes=(0.5, 1))],
        [Table(title, ["kappa", *methods, "Richardson"], np.column_stack([kappas, *columns]).tolist())],
        method=f"{tasks} systems per $\\kappa$, with $K = {K}$ and a geometric spectrum. All three methods "
        "are given both ends of the spectrum. The slope may be 0.1 off, for the logarithm in the heavy-ball "
        "bound.",
    )
