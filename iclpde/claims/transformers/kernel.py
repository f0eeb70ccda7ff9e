"""The kernel viewpoint: what scores and feature maps can and cannot add to the solver."""

import numpy as np

from icl_theory.experiments import kernels
from iclpde.claim import Origin, Size, claim
from iclpde.claims._evidence import linear_plot, mean_figure, near, ratio_figure, worst
from iclpde.evidence import Evidence, Plot, Series, Table, Verdict
from iclpde.study.plots import measured


@claim("kernel.weights", Origin.OURS, control={"power": 0.5}, proof="kernel")
def weights(seed: int, size: Size, power: float = 2.0) -> Evidence:
    r"""Under unequal noise, the scores $-\log \sigma_j^2$ divide the squared error by $E\sigma^2 \cdot E\sigma^{-2}$.
    Under equal noise, no score of the rows beats uniform weights.

    Source: Makes precise the kernel viewpoint of Aiad and Han, Section 2
    """
    tasks, contrasts, figures = size.pick(64, 256, 4096), [2, 3, 5, 10], []
    found = kernels.unequal_noise(np.random.default_rng(seed), tasks, contrasts, power)
    predicted = [(1 + contrast**-2) * (1 + contrast**2) / 4 for contrast in contrasts]
    for contrast, plain, routed, gain in zip(contrasts, found.plain, found.routed, predicted, strict=True):
        limits = near(gain, 0.1 * gain)
        figures.append(ratio_figure(f"gain at a contrast of {contrast}", plain, routed, **limits))
    figures += [
        worst("largest gain of other scores under equal noise", found.gain_under_equal_noise, 1.0),
        worst("gap between 60 layers and weighted least squares", found.gap_to_weighted, 1e-9),
    ]
    series = [
        measured(r"scores $-\log \sigma_j^2$", contrasts, found.plain / found.routed, "gain"),
        Series(r"$E\sigma^2 \cdot E\sigma^{-2}$", contrasts, predicted, style="predicted", group="gain"),
    ]
    axes = "ratio of the two noise levels", "gain in squared error"
    return Evidence(
        figures,
        [Plot("kernel-weights", "Routing under unequal noise", *axes, series)],
        method=f"{tasks} Gaussian systems with 512 rows and $K = 4$. Each row has one of two noise levels, "
        "at even odds. The error of a fixed point is averaged over the noise exactly. Under equal noise the "
        "scores tried are linear in the row, or plus or minus its log leverage. The forward pass is run on "
        "two systems.",
    )


@claim("kernel.ridge", Origin.OURS, control={"in_values": False}, proof="kernel")
def ridge(seed: int, size: Size, in_values: bool = True) -> Evidence:
    """With a feature map in the keys, residuals and values, the layers do kernel ridge regression.

    Source: Makes precise the kernel viewpoint of Aiad and Han, Section 2
    """
    tasks, grid = size.pick(2, 8, 128), np.linspace(-1, 1, 41)
    predicted, dual, exact = kernels.kernel_ridge(np.random.default_rng(seed), tasks, grid, in_values)
    series = [
        Series("transformer", grid[::2], predicted[-1, 0, ::2]),
        Series("kernel ridge regression", grid, exact[0], style="predicted"),
    ]
    return Evidence(
        [
            worst("gap to the dual iterates, over all layers", abs(predicted - dual), 1e-10),
            worst("gap to kernel ridge regression at the last layer", abs(predicted[-1] - exact), 1e-5),
        ],
        [linear_plot("kernel-ridge", "Features in keys, residuals and values", "$g$", "prediction", series)],
        method=rf"{tasks} prompts of 16 points with $b = \sin 3g$ plus noise, the kernel $(1 + g g')^3$ and "
        r"$\lambda = 1$. Linear heads run 2000 layers on the kernel's four features, with a fixed step. The "
        "dual iteration and the direct solve use only the kernel matrix.",
    )


@claim(
    "kernel.sparse-routing",
    Origin.OVER_READING,
    control={"short_noise": 10.0},
    expected=Verdict.FAILS,
    proof="kernel",
    repair="kernel.weights",
)
def sparse_routing(seed: int, size: Size, short_noise: float = 0.2) -> Evidence:
    """For sparse $z$, learned feature maps give rows of high leverage more than their share of attention, and have a
    risk at least 5% below that of linear keys.

    Source: Aiad and Han, Section 2, kernel viewpoint, read as a statement about training

    Counterexample: The learned features do beat linear keys, but by turning *away* from rows of high leverage. That
    evens out $Z^T G$, so a few layers get further. Sparsity plays no part: the estimate is linear in $b$, so its
    squared error depends on $z$ only through $E z z^T$. Rows of high leverage are favoured when they are the less
    noisy ones, which is the control.
    """
    rng, steps = np.random.default_rng(seed), size.pick(500, 2000, 20_000)
    training = kernels.sparse_tasks(rng, 4 * steps, short_noise)
    tasks = size.pick(16_384, 4096, 65_536)  # the tests run the control, whose ratio of 0.9 is near the limit
    test, losses, series = kernels.sparse_tasks(rng, tasks, short_noise), {}, []
    for name, quadratic in [("linear keys", 0.0), ("learned features", 1.0)]:
        losses[name], attention = kernels.trained_routing(rng, training, test, steps, quadratic)
        series.append(measured(name, np.arange(1, 33), attention.T))
    linear, learned, on_top = losses["linear keys"], losses["learned features"], attention[:, -8:].mean(-1)
    axes = "row, by rising leverage", "attention over uniform"
    return Evidence(
        [
            mean_figure(
                "attention on the quarter of rows with most leverage, over uniform", on_top, at_least=1
            ),
            ratio_figure("risk of learned features over linear keys", learned, linear, at_most=0.95),
        ],
        [linear_plot("kernel-sparse-routing", "Where trained heads attend", *axes, series)],
        [Table("Test risk", ["scores", "risk"], [[name, loss.mean()] for name, loss in losses.items()])],
        method=r"$K = 4$, with one nonzero coefficient, and 32 Gaussian rows of which a third are four times "
        r"longer. The noise has deviation 0.2. Head $k$ has the scores $p_k \cdot g + g^T S_k g$ and the "
        f"values $g_{{jk}} r_j$; linear keys have $S = 0$. Adam trains $p$, $S$ and the preconditioner for "
        f"{steps} steps through 3 layers. Of four random starts, the one with the least training risk is "
        "kept.",
    )
