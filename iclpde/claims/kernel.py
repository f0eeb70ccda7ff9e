"""The kernel viewpoint: what scores and feature maps can and cannot add to the solver."""

from functools import partial
from math import comb

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

import icl_theory as icl
from icl_theory.kernel import FeatureRouting, leverage, route_by_scores
from icl_theory.trained_analysis import clipped_loss
from icl_theory.transformer import Array
from iclpde.claim import Claim, Origin, Size
from iclpde.claims._evidence import mean_figure, near, ratio_figure, worst
from iclpde.evidence import Evidence, Plot, Series, Table, Verdict
from iclpde.study.plots import measured

K, DEPTH, CLIP = 4, 3, 3.0


def _variance(G: NDArray, scores: NDArray, sigma: NDArray) -> NDArray:
    """E |z_hat - z|^2 given the rows, at the fixed point of the layer that weights them by these scores."""
    Z = softmax(scores, axis=-1)[..., None] * G
    return np.sum((np.linalg.inv(Z.mT @ G) @ Z.mT * sigma[:, None]) ** 2, axis=(1, 2))


def weights(seed: int, size: Size, power: float = 2.0) -> Evidence:
    rng, tasks, rows = np.random.default_rng(seed), size.pick(64, 256, 4096), 512
    G, quiet = rng.standard_normal((tasks, rows, K)), rng.random((tasks, rows)) < 0.5
    contrasts, uniform, figures, gains, predicted = [2, 3, 5, 10], np.zeros((tasks, rows)), [], [], []
    for contrast in contrasts:
        sigma = np.where(quiet, 1 / contrast, 1.0)
        scores = -power * np.log(sigma)
        plain, routed = _variance(G, uniform, sigma), _variance(G, scores, sigma)
        gain = (1 + contrast**-2) * (1 + contrast**2) / 4
        figures.append(
            ratio_figure(f"gain at a contrast of {contrast}", plain, routed, **near(gain, 0.1 * gain))
        )
        gains.append(plain / routed)
        predicted.append(gain)

    equal, others = (
        np.ones((tasks, rows)),
        [G[..., 0], np.log(leverage(G)), -np.log(leverage(G)), 0.1 * G[..., 0]],
    )
    best_other = np.min([_variance(G, other, equal) for other in others], axis=0)
    figures.append(
        worst(
            "largest gain of other scores under equal noise", _variance(G, uniform, equal) / best_other, 1.0
        )
    )

    G, scores, sigma = G[:2], scores[:2], sigma[:2]
    b = G @ rng.standard_normal(K) + sigma * rng.standard_normal(sigma.shape)
    weighted = icl.direct_solution(G / sigma[..., None], b / sigma)
    gap = abs(route_by_scores(G, b, scores, 0.8 / rows, 60) - weighted)
    figures.append(worst("gap between 60 layers and weighted least squares", gap, 1e-9))
    series = [
        measured(r"scores $-\log \sigma_j^2$", contrasts, gains, "gain"),
        Series(r"$E\sigma^2 \cdot E\sigma^{-2}$", contrasts, predicted, style="predicted", group="gain"),
    ]
    return Evidence(
        figures,
        [
            Plot(
                "kernel-weights",
                "Routing under unequal noise",
                "ratio of the two noise levels",
                "gain in squared error",
                series,
            )
        ],
        method=f"{tasks} Gaussian systems with 512 rows and $K = 4$. Each row has one of two noise levels, "
        "at even odds. The error of a fixed point is averaged over the noise exactly. Under equal noise the "
        "scores tried are linear in the row, or plus or minus its log leverage. The forward pass is run on "
        "two systems.",
    )


def ridge(seed: int, size: Size, in_values: bool = True) -> Evidence:
    rng, tasks, rows, degree, penalty, depth = (
        np.random.default_rng(seed),
        size.pick(2, 8, 128),
        16,
        3,
        1.0,
        2000,
    )
    g, grid = rng.uniform(-1, 1, (tasks, rows)), np.linspace(-1, 1, 41)
    b = np.sin(3 * g) + 0.1 * rng.standard_normal(g.shape)

    def features(x: NDArray) -> NDArray:
        """phi(x) . phi(y) = (1 + x y)^3."""
        return np.stack([comb(degree, k) ** 0.5 * x**k for k in range(degree + 1)], axis=-1)

    gram, to_grid = (1 + g[..., None] * g[:, None]) ** degree, (1 + grid[:, None] * g[:, None]) ** degree
    system, step = gram + penalty * np.eye(rows), 1 / (rows * 2**degree + penalty)
    alphas = [np.zeros((tasks, rows, 1))]
    for _ in range(depth):
        alphas.append(alphas[-1] + step * (b[..., None] - system @ alphas[-1]))
    dual, exact = (
        (to_grid @ np.array(alphas))[..., 0],
        (to_grid @ np.linalg.solve(system, b[..., None]))[..., 0],
    )

    if in_values:
        heads = icl.linear_heads(np.eye(degree + 1))
        w = icl.RichardsonTransformer(heads, step, penalty)(features(g), b, depth, every_layer=True)
        predicted = w @ features(grid).T
    else:  # the features set the scores, and nothing else
        predicted = route_by_scores(g[..., None], b, features(g).mean(axis=-1), step, depth)[None] * grid
    series = [
        Series("transformer", grid[::2], predicted[-1, 0, ::2]),
        Series("kernel ridge regression", grid, exact[0], style="predicted"),
    ]
    return Evidence(
        [
            worst("gap to the dual iterates, over all layers", abs(predicted - dual), 1e-10),
            worst("gap to kernel ridge regression at the last layer", abs(predicted[-1] - exact), 1e-5),
        ],
        [
            Plot(
                "kernel-ridge",
                "Features in keys, residuals and values",
                "$g$",
                "prediction",
                series,
                xscale="linear",
                yscale="linear",
            )
        ],
        method=rf"{tasks} prompts of 16 points with $b = \sin 3g$ plus noise, the kernel $(1 + g g')^3$ and "
        r"$\lambda = 1$. Linear heads run 2000 layers on the kernel's four features, with a fixed step. The "
        "dual iteration and the direct solve use only the kernel matrix.",
    )


def _sparse_tasks(
    rng: np.random.Generator, tasks: int, short_noise: float
) -> tuple[NDArray, NDArray, NDArray]:
    long = rng.random((tasks, 32)) < 1 / 3
    G = rng.standard_normal((tasks, 32, K)) * np.where(long, 1.6, 0.4)[..., None]
    z = np.eye(K)[rng.integers(K, size=tasks)] * rng.choice([-2.0, 2.0], (tasks, 1))
    return G, (G @ z[..., None])[..., 0] + rng.normal(scale=np.where(long, 0.2, short_noise)), z


def _routing_loss(model: FeatureRouting, G: Array, b: Array, z: Array, quadratic: Array) -> Array:
    estimate = model._replace(S=model.S * quadratic[0])(G, b, DEPTH)
    return ((estimate - z) ** 2).mean(axis=-1).clip(max=CLIP)


def sparse_routing(seed: int, size: Size, short_noise: float = 0.2) -> Evidence:
    from icl_theory.trained import minimise

    rng, steps = np.random.default_rng(seed), size.pick(500, 2000, 20_000)
    training, (G, b, z) = (
        _sparse_tasks(rng, tasks, short_noise) for tasks in (4 * steps, size.pick(2048, 4096, 65_536))
    )

    def best_of_four(quadratic: float) -> FeatureRouting:
        """Training has poor local optima, so it starts four times and keeps the least training risk."""
        data = (*training, np.full(4 * steps, quadratic))
        starts = [FeatureRouting(*(rng.normal(0, 0.05, (K,) * axes) for axes in (2, 3, 2))) for _ in range(4)]
        ends = [minimise(_routing_loss, start, data, rng, steps=steps) for start in starts]
        best = min(ends, key=lambda model: _routing_loss(model, *data).mean())
        return best._replace(S=best.S * quadratic)

    models = {"linear keys": best_of_four(0.0), "learned features": best_of_four(1.0)}
    losses = {name: clipped_loss(model(G, b, DEPTH), z, CLIP) for name, model in models.items()}
    order = np.argsort(leverage(G), axis=-1)
    attention = {
        name: np.take_along_axis(32 * model.attention(G).mean(axis=-1), order, -1)
        for name, model in models.items()
    }
    series = [measured(name, np.arange(1, 33), by_rank.T) for name, by_rank in attention.items()]
    return Evidence(
        [
            mean_figure(
                "attention on the quarter of rows with most leverage, over uniform",
                attention["learned features"][:, -8:].mean(axis=-1),
                at_least=1.0,
            ),
            ratio_figure(
                "risk of learned features over linear keys",
                losses["learned features"],
                losses["linear keys"],
                at_most=0.95,
            ),
        ],
        [
            Plot(
                "kernel-sparse-routing",
                "Where trained heads attend",
                "row, by rising leverage",
                "attention over uniform",
                series,
                xscale="linear",
                yscale="linear",
            )
        ],
        [Table("Test risk", ["scores", "risk"], [[name, loss.mean()] for name, loss in losses.items()])],
        method=r"$K = 4$, with one nonzero coefficient, and 32 Gaussian rows of which a third are four times "
        r"longer. The noise has deviation 0.2. Head $k$ has the scores $p_k \cdot g + g^T S_k g$ and the "
        f"values $g_{{jk}} r_j$; linear keys have $S = 0$. Adam trains $p$, $S$ and the preconditioner for "
        f"{steps} steps through 3 layers. Of four random starts, the one with the least training risk is "
        "kept.",
    )


CLAIMS = [
    Claim(
        id="kernel.weights",
        statement=r"Under unequal noise, the scores $-\log \sigma_j^2$ divide the squared error by "
        r"$E\sigma^2 \cdot E\sigma^{-2}$. Under equal noise, no score of the rows beats uniform weights.",
        source="Makes precise the kernel viewpoint of Aiad and Han, Section 2",
        origin=Origin.OURS,
        measure=weights,
        control=partial(weights, power=0.5),
        proof="kernel",
    ),
    Claim(
        id="kernel.ridge",
        statement="With a feature map in the keys, residuals and values, the layers do kernel ridge "
        "regression.",
        source="Makes precise the kernel viewpoint of Aiad and Han, Section 2",
        origin=Origin.OURS,
        measure=ridge,
        control=partial(ridge, in_values=False),
        proof="kernel",
    ),
    Claim(
        id="kernel.sparse-routing",
        statement="For sparse $z$, learned feature maps give rows of high leverage more than their share of "
        "attention, and have a risk at least 5% below that of linear keys.",
        source="Aiad and Han, Section 2, kernel viewpoint, read as a statement about training",
        origin=Origin.OVER_READING,
        measure=sparse_routing,
        control=partial(sparse_routing, short_noise=10.0),
        expected=Verdict.FAILS,
        proof="kernel",
        counterexample="The learned features do beat linear keys, but by turning *away* from rows of high "
        "leverage. That evens out $Z^T G$, so a few layers get further. Sparsity plays no part: the "
        "estimate is linear in $b$, so its squared error depends on $z$ only through $E z z^T$. Rows of "
        "high leverage are favoured when they are the less noisy ones, which is the control.",
        repair="kernel.weights",
    ),
]
