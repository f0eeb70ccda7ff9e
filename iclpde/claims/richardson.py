"""Depth as a count of iterations: contraction, Appendix D's table, and acceleration."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

import icl_theory as icl
from icl_theory.experiments.least_squares import Systems, conditioned, depth_to_reach, gaussian, observed
from iclpde.claim import Claim, Origin, Size
from iclpde.claims._evidence import depth_plot, mean_figure, near, slope_figure, worst
from iclpde.evidence import Evidence, Figure, Plot, Series, Table
from iclpde.study.plots import measured


def contraction(seed: int, size: Size, euclidean: bool = False) -> Evidence:
    rng, tasks, L = np.random.default_rng(seed), size.pick(32, 256, 4096), np.arange(25)
    mixed = rng.standard_normal((tasks, 12, 6)) + rng.standard_normal((tasks, 12, 1))
    systems = observed(rng, mixed * np.geomspace(1, 30, 6), sigma=0.1, ridge=0.01)
    G, H = systems.G, systems.H
    sketch = np.linalg.inv(icl.normal_matrix(G[:, :9], systems.ridge))
    preconditioners = {
        "scalar": icl.best_scalar(H),
        "Jacobi": icl.jacobi(H),
        "general": sketch / np.linalg.eigvals(sketch @ H).real.max(axis=-1)[:, None, None],
    }

    def decay(systems: Systems, B: NDArray) -> NDArray:
        z = icl.richardson(G, systems.b, L[-1], preconditioner=B, ridge=systems.ridge, every_layer=True)
        norms = icl.norm_in(np.eye(6) if euclidean else H, z - systems.solution)
        return norms / norms[0]

    figures, series = [], []
    for name, B in preconditioners.items():
        errors, bounds = decay(systems, B), icl.contraction_factor(H, B) ** L[:, None]
        slowest = _slowest_mode(systems, B)
        figures += [
            worst(f"{name}: worst error / bound", errors / (bounds + 1e-10), 1 + 1e-8),
            worst(f"{name}: gap to the bound on the slowest mode", abs(decay(slowest, B) - bounds), 1e-8),
        ]
        series += [
            measured(name, L, errors),
            Series(r"$\rho^L$", L, bounds.mean(1), style="bound", group=name),
        ]

    too_long = 2.05 / icl.spectrum_ends(H)[1] * np.eye(6)
    stiff = _slowest_mode(systems, too_long)
    weights = icl.RichardsonTransformer(icl.linear_heads(np.eye(6)), too_long, systems.ridge).weights
    growth = stiff.relative_error(icl.forward(weights, icl.row_tokens(G, stiff.b), 20)) ** (1 / 20)
    figures.append(Figure("growth per layer at the step 2.05 / mu_max", growth.min(), **near(1.05, 1e-8)))
    return Evidence(
        figures,
        [depth_plot("contraction", "Error under three preconditioners", "relative error", series)],
        method=f"{tasks} systems with 12 rows and 6 correlated columns whose scales span a factor of 30. The "
        "general preconditioner inverts the normal matrix of the first 9 rows. For sharpness and for "
        "divergence the solution is put along the slowest eigenvector of $I - BH$.",
    )


def _slowest_mode(systems: Systems, B: NDArray) -> Systems:
    """The same matrices, with the ridge solution along the eigenvector of I - B H of greatest modulus."""
    root = np.linalg.cholesky(B)
    gains, vectors = np.linalg.eigh(root.mT @ systems.H @ root)
    mode = root @ np.take_along_axis(vectors, abs(1 - gains).argmax(axis=-1)[:, None, None], axis=-1)
    b = np.linalg.pinv(systems.G).mT @ systems.H @ mode
    return Systems(systems.G, b[..., 0], mode[..., 0], systems.ridge)


# Depth, the published error, and the factor by which it may differ: its batch is unknown, and its last
# digits carry the sampling error of a mean whose tail grows heavier with depth.
APPENDIX_D = [(1, 1.18e-1, 1.15), (8, 2.78e-5, 1.5), (16, 1e-8, 10**0.5)]


def depth_table(seed: int, size: Size, best_step: bool = True) -> Evidence:
    tasks, L = size.pick(2048, 8192, 16384), np.arange(33)
    systems = gaussian(np.random.default_rng(seed), tasks, 128, 16, sigma=0.1, ridge=0.01)
    least, greatest = icl.spectrum_ends(systems.H)
    B = (2 / (least + greatest) if best_step else 1 / greatest) * np.eye(16)
    z = icl.richardson(systems.G, systems.b, 32, preconditioner=B, ridge=0.01, every_layer=True)
    transformer = icl.RichardsonTransformer(icl.linear_heads(np.eye(16).reshape(4, 4, 16)), B[:16], 0.01)
    gap = transformer(systems.G[:16], systems.b[:16], 32, every_layer=True) - z[:, :16]
    errors = systems.mse(z)
    figures = [
        mean_figure(f"MSE at L = {depth}", errors[depth], predicted=mse, at_least=mse / by, at_most=mse * by)
        for depth, mse, by in APPENDIX_D
    ]
    figures += [
        mean_figure("MSE at L = 32", errors[32], at_most=1e-12),
        worst("transformer minus iteration", abs(gap), 1e-12),
    ]
    depths, published, _ = zip(*APPENDIX_D, strict=True)
    series = [measured("measured", L, errors), Series("Appendix D", depths, published)]
    return Evidence(
        figures,
        [depth_plot("depth-table", "Error to the ridge solution", "MSE per coordinate", series)],
        method=f"{tasks} tasks with standard normal $G$ ($128 \\times 16$) and $z$, $\\sigma = 0.1$ and "
        r"$\lambda = 0.01$. The appendix does not give its protocol; this is a reading under which its "
        r"figures come out. The step $2/(\mu + \mu_{\max})$ needs each task's eigenvalues from outside the "
        "network. Numerical precision is read as single precision. A four-head transformer repeats the first "
        "16 tasks.",
    )


Method = tuple[
    Callable[..., NDArray], Callable[[NDArray, float], NDArray]
]  # a solver, and its bound(L, kappa)


def _q(kappa: float) -> float:
    return (kappa**0.5 - 1) / (kappa**0.5 + 1)


PLAIN: Method = (icl.richardson, lambda L, kappa: ((kappa - 1) / (kappa + 1)) ** L)
ACCELERATED: dict[str, Method] = {
    "heavy ball": (icl.heavy_ball, lambda L, kappa: (1 + L * (1 + _q(kappa))) * _q(kappa) ** L),
    "Chebyshev": (icl.chebyshev, lambda L, kappa: 2 * _q(kappa) ** L),
}


def acceleration(seed: int, size: Size, methods: dict[str, Method] = ACCELERATED) -> Evidence:
    rng, tasks = np.random.default_rng(seed), size.pick(8, 16, 32)
    kappas = np.geomspace(*size.pick((10, 300, 4), (10, 1e3, 5), (10, 1e4, 7)))
    batches = [conditioned(rng, tasks, 32, 16, kappa) for kappa in kappas]
    figures, series, columns = [], [], []
    for name, (solve, bound) in {**methods, "Richardson": PLAIN}.items():
        depths, limits, ratios = [], [], []
        for kappa, systems in zip(kappas, batches, strict=True):
            bounds = bound(np.arange(int(8 * kappa) + 50), kappa)[:, None]
            limits.append(int(depth_to_reach(bounds, 1e-6)[0]))
            errors = systems.relative_error(solve(systems.G, systems.b, limits[-1], every_layer=True))
            depths.append(depth_to_reach(errors, 1e-6))
            ratios.append(np.max(errors / bounds[: len(errors)]))
        order = 0.5 if name in methods else 1.0
        figures += [
            slope_figure(f"{name}: slope of depth in kappa", kappas, depths, order, 0.1),
            worst(f"{name}: worst error / bound", ratios, 1 + 1e-6),
        ]
        series += [measured(name, kappas, depths), Series("bound", kappas, limits, style="bound", group=name)]
        columns.append(np.mean(depths, axis=1))
    title = "Layers to a relative error of $10^{-6}$"
    return Evidence(
        figures,
        [Plot("acceleration", title, r"condition number $\kappa$", "layers $L$", series, slopes=(0.5, 1))],
        [Table(title, ["kappa", *methods, "Richardson"], np.column_stack([kappas, *columns]).tolist())],
        method=f"{tasks} systems per $\\kappa$, with $K = 16$ and a geometric spectrum. All three methods "
        "are given both ends of the spectrum. The slope may be 0.1 off, for the logarithm in the heavy-ball "
        "bound.",
    )


CLAIMS = [
    Claim(
        id="richardson.contraction",
        statement=r"For a symmetric positive definite $B$, each Richardson step multiplies the $H$-norm of "
        r"the error by at most the spectral radius $\rho$ of $I - BH$. The bound $\rho^L$ is attained, and a "
        r"scalar step above $2/\mu_{\max}$ diverges.",
        source="Aiad and Han, Appendix B",
        origin=Origin.PUBLISHED,
        measure=contraction,
        control=partial(contraction, euclidean=True),
        proof="richardson",
    ),
    Claim(
        id="richardson.depth-table",
        statement=r"With $K = 16$ and 128 rows, the error to the ridge solution is about "
        r"$1.18 \times 10^{-1}$ at $L = 1$, $2.78 \times 10^{-5}$ at $L = 8$, $10^{-8}$ at $L = 16$, and at "
        r"numerical precision by $L = 32$.",
        source="Aiad and Han, Appendix D, first finding",
        origin=Origin.PUBLISHED,
        measure=depth_table,
        control=partial(depth_table, best_step=False),
        proof="richardson",
    ),
    Claim(
        id="richardson.acceleration",
        statement=r"Heavy ball and Chebyshev iteration need a depth of order $\sqrt{\kappa}$, where "
        r"Richardson needs one of order $\kappa$.",
        source="Classical results, applied to the proposal's recurrence",
        origin=Origin.OURS,
        measure=acceleration,
        control=partial(acceleration, methods={"no momentum": PLAIN}),
        proof="richardson",
    ),
]
