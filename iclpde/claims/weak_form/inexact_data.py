"""Solutions that do not fit the encoder's equations: from a finer mesh, or with noise on u."""

import numpy as np

import elliptic
from elliptic.arrays import Array
from elliptic.experiments import noise
from elliptic.experiments.recovery import finer_mesh
from icl_theory import mean_and_half_width, solve_instrumental
from iclpde.claim import Origin, Size, claim
from iclpde.claims._evidence import mean_figure, near, ratio_samples, slope_figure
from iclpde.evidence import Evidence, Figure, Plot, Series, Table, Verdict
from iclpde.parameters import Dimension
from iclpde.study.plots import measured

ESTIMATORS = {"least squares": elliptic.ridge, "instruments": elliptic.whitened_instruments}
SHORT, LONG = 16, 256
LEVELS = (0.01, 0.05)
TARGET = 1.1


@claim("rate.mesh-mismatch", Origin.OURS, control={"finer": False}, proof="mesh-mismatch")
def mismatch(seed: int, size: Size, *, finer: bool = True) -> Evidence:
    """Prompts solved on a finer mesh than the encoder's leave a bias of order $h^2$ in $z$, which more pairs do not
    remove.

    Source: proofs/mesh-mismatch.md
    """
    tasks = size.pick(8, 24, 100)
    cells, finest = size.pick(([8, 16], 48), ([6, 12, 24], 96), ([6, 12, 24, 48], 192))
    solved_on = finest if finer else None
    errors, long_errors = finer_mesh(seed, ESTIMATORS.values(), cells, solved_on, tasks, SHORT, LONG)
    h, figures, series = 1 / np.array(cells), [], []
    for name, error, long_error in zip(ESTIMATORS, errors, long_errors, strict=True):
        longer = f"Error at m = {LONG} over that at m = {SHORT}, {name}"
        figures += [
            slope_figure(f"Order in h, {name}", h, error, confidence=0.95, **near(2, 0.5)),
            mean_figure(longer, long_error / error[1], confidence=0.95, predicted=1, at_least=0.5),
        ]
        series.append(measured(name, h, error, confidence=0.95))
    return Evidence(
        figures,
        [Plot("bias", "Exact pairs from a finer mesh", "$h$", "$|\\hat z - z|$", series, slopes=[2])],
        method=f"{tasks} tasks of the reference problem, solved without noise on {finest} x {finest} cells and "
        f"interpolated at the nodes of coarser P1 meshes, with {SHORT} pairs. The order must round to 2. "
        f"On the second mesh {LONG} pairs are tried too, which would divide a statistical error by 4.",
    )


@claim(
    "rate.noisy-solutions-ridge",
    Origin.OVER_READING,
    control={"estimate": noise.instruments},
    expected=Verdict.FAILS,
    proof="noisy-ridge",
    repair="rate.noisy-solutions-iv",
)
def plateau(seed: int, size: Size, *, estimate: noise.Estimator = noise.least_squares) -> Evidence:
    r"""Ridge on $G_m z = b_m$ keeps the rate $K_{\text{eff}} / m$ when the $u_i$ are noisy.

    Source: Aiad and Han, section 3, whose target bound does not say where the noise enters

    Counterexample: One unknown: $z u = f$ with $z = 1$ and $f \sim N(0, 1)$, where $u$ is observed with noise of
    variance $\sigma^2$. Least squares gives $\sum u_i f_i / \sum u_i^2 \to 1 / (1 + \sigma^2)$, not $1$. With $f_i$
    as the instrument, $\sum f_i^2 / \sum f_i u_i \to 1$.
    """
    rng, problem = np.random.default_rng(seed), elliptic.reference_problem(cells=size.pick(8, 12, 12))
    lengths = size.pick([4, 16, 256], [4, 16, 64, 256, 1024], [4, 16, 64, 256, 1024, 4096])
    tasks = size.pick(24, 48, 300)
    errors, limit = noise.squared_errors(rng, problem, estimate, lengths, 0.05, tasks)
    limits = {"predicted": -1, "at_most": -0.75}
    series = [
        measured("measured", lengths, errors, confidence=0.95),
        Series("limit of least squares", lengths, np.full(len(lengths), limit), style="predicted"),
    ]
    return Evidence(
        [
            slope_figure("Slope of the squared error in m", lengths, errors, confidence=0.95, **limits),
            mean_figure(f"Squared error at m = {lengths[-1]}", errors[-1], confidence=0.95, predicted=limit),
        ],
        [Plot("plateau", "5% noise on $u$", "pairs $m$", "$E\\,|\\hat z - z|^2$", series, slopes=[-1])],
        method=f"{tasks} tasks of the reference problem (operator case, $d = {problem.family.unknowns}$), with "
        "white noise of 5% of the rms solution and $\\lambda = 0$; a fixed $\\lambda$ has the same "
        "limit. The prediction is the squared limiting bias $-(\\Sigma + \\sigma^2 T)^{-1} \\sigma^2 t$.",
    )


def _doubling_head(Z: Array, G: Array, b: Array) -> Array:
    return solve_instrumental(Z, G, b).z


@claim(
    "rate.noisy-solutions-iv", Origin.OURS, control={"estimate": noise.whitening_alone}, proof="instruments"
)
def efficiency(
    seed: int, size: Size, *, dimension: Dimension = 2, estimate: noise.Estimator = noise.instruments
) -> Evidence:
    r"""Under white noise on $u$, two passes of whitened instruments have a prediction MSE of at most 1.1 times the
    Cramér-Rao bound, which tends to $\sigma^2 K / m$, in the source, operator and joint cases. The doubling head
    computes each pass.

    Source: proofs/instruments.md
    """
    rng, tasks = np.random.default_rng(seed), size.pick(8, 80, 2000)
    lengths = size.pick([16, 128], [16, 64, 256, 1024], [16, 32, 64, 128, 256, 512, 1024])
    by_head = size.pick(1, 2, 50) if estimate is noise.instruments else 0
    heads = [_doubling_head if task < by_head else None for task in range(tasks)]
    figures, plots, rows, pooled, gaps = [], [], [], [], []
    for case in elliptic.CASES:
        problem, series = elliptic.reference_problem(case, dimension=dimension), []
        runs = [noise.losses(rng, problem, estimate, lengths, LEVELS, head) for head in heads]
        loss, oracle, bound, gap = np.stack(runs, axis=-1)
        ratio, width = mean_and_half_width(ratio_samples(loss - oracle + bound, bound))
        plain, plain_width = mean_and_half_width(ratio_samples(loss, bound))
        pooled.append(np.mean(oracle / bound))
        gaps.append(gap.max())
        for i, level in enumerate(LEVELS):
            name, group = f"{case}, {level:.0%} noise", f"{level:.0%} noise"
            j = np.argmax(ratio[i] - width[i] if ratio[i].max() > TARGET else ratio[i] + width[i])
            figures.append(Figure(f"Worst MSE / bound, {name}", ratio[i, j], width[i, j], 1, at_most=TARGET))
            if size == Size.FULL:
                j = np.argmax(plain[i] + plain_width[i])
                label = f"Worst MSE / bound by plain averages, {name}"
                figures.append(Figure(label, plain[i, j], plain_width[i, j], 1, at_most=TARGET))
            table = zip(lengths, ratio[i], width[i], plain[i], plain_width[i], strict=True)
            rows += [(case, f"{level:.0%}", *row) for row in table]
            series += [
                measured(group, lengths, loss[i], group, confidence=0.95),
                Series(f"bound, {group}", lengths, bound[i].mean(-1), style="bound", group=group),
            ]
        limit = problem.sigma("u", LEVELS[0]) ** 2 * problem.family.size / lengths[-1]
        label = f"Bound / (sigma^2 K / m) at m = {lengths[-1]}, {case}"
        figures.append(Figure(label, bound[0, -1].mean() / limit, **near(1, 0.2)))
        plots.append(Plot(case, f"The {case} case", "pairs $m$", "prediction MSE", series, slopes=[-1]))
    # An oracle loss over its mean is close to chi^2_K / K, with K = 3, 8, 11. Allow five standard errors.
    slack = 5 * np.sqrt(np.sum(2 / np.array([3, 8, 11])) / tasks) / 3
    figures += [
        Figure("Oracle's MSE / bound", float(np.mean(pooled)), **near(1, slack)),
        Figure("Largest gap in z between the doubling head and the direct solve", max(gaps), at_most=1e-9),
    ]
    header = ["Case", "Noise", "m", "MSE / bound", "95% half-width", "By plain averages", "95% half-width"]
    return Evidence(
        figures,
        plots,
        [Table("Prediction MSE over the Cramér-Rao bound", header, rows)],
        method=f"{tasks} tasks of the reference problem in each case ($d = {problem.family.unknowns}$; "
        "$K = 3, 8, 11$), two passes, "
        "with neither the noise level nor the tasks' box given to the estimator. The MSE is averaged "
        "over the query exactly, and the bound is that of the drawn loads. The loss of an oracle that "
        "linearises at the true $z$ has exactly the bound as its mean, so the ratio is estimated from "
        "loss minus oracle loss plus bound, which has the same mean and far less variance. Plain "
        f"averages are tabulated too. On {by_head} of the tasks the doubling head also computes both "
        "passes, in every setting.",
    )
