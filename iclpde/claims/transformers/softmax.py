"""Softmax attention: the signed pair and its repair, and vector values."""

import numpy as np
from numpy.typing import NDArray

import icl_theory as icl
from icl_theory.experiments.heads import ROWS, K, Variant, appendix_d, softmax_against_bounds, uncentred
from iclpde.claim import Origin, Size, claim
from iclpde.claims._evidence import depth_plot, mean_figure, near, slope_figure, with_bound, worst
from iclpde.evidence import Evidence, Plot, Series, Verdict
from iclpde.parameters import Count, Positive
from iclpde.study.plots import measured

EVERY_AXIS, FOUR_AXES = np.eye(K), np.eye(K)[:4]
TAU = r"temperature $\tau$"


@claim(
    "softmax.signed-pair",
    Origin.OPEN_QUESTION,
    control={"variant": icl.mirrored_softmax},
    expected=Verdict.FAILS,
    proof="signed-pair",
    repair="softmax.mirrored",
)
def signed_pair(seed: int, size: Size, variant: Variant = icl.signed_softmax) -> Evidence:
    r"""The messages of the queries $p$ and $-p$, with scalar values $r_j$, can be combined to approximate the signed
    moment $\sum_j (p \cdot g_j)\, r_j$.

    Source: Aiad and Han, Appendix C

    Counterexample: Take one row and $p = 1$. The prompts $(g, r) = (1, 1)$ and $(-1, 1)$ both give $m_+ = m_- = 1$ at
    every temperature, yet their moments are $1$ and $-1$, so no function of the messages gives both. The pair sees
    only the centred rows $g_j - \bar g$. Adding the token $(-g_j, -b_j)$ for each row centres them and keeps the
    moment.
    """
    tasks, taus = size.pick(16, 128, 2048), np.geomspace(1, 1000, 7)
    systems, centred_law = uncentred(seed, tasks), appendix_d(seed, tasks)
    routings = [variant(EVERY_AXIS, ROWS, tau) for tau in taus]
    errors = np.array([systems.moment_error(routing) for routing in routings])
    centred = systems.G - systems.G.mean(axis=1, keepdims=True)
    to_centred = np.array([systems.moment_error(routing, centred) for routing in routings])
    zero_mean = np.array([centred_law.moment_error(routing) for routing in routings])
    series = [
        measured("to $G^T r$", taus, errors),
        measured("to $G^T r$, rows of mean 0", taus, zero_mean),
        measured("to the centred moment", taus, to_centred),
    ]
    return Evidence(
        [
            mean_figure("relative error at each task's best temperature", errors.min(axis=0), at_most=0.01),
            mean_figure("the same for rows of mean 0", zero_mean.min(axis=0)),
            mean_figure("distance to the centred moment at tau = 1000", to_centred[-1]),
        ],
        [Plot("signed-pair", "What the signed pair returns", TAU, "relative distance", series, slopes=(-2,))],
        method=f"One layer on {tasks} prompts with $K = 8$ and 128 rows of entries $N(0.5, 1)$, with "
        r"coordinate queries and the combination $(\tau M/2)(m_+ - m_-)$. Rows of mean 0, as in Appendix D, "
        "hide most of the gap.",
    )


@claim("softmax.mirrored", Origin.OURS, control={"variant": icl.signed_softmax}, proof="mirrored-softmax")
def mirrored(
    seed: int, size: Size, K: Count = K, noise: Positive = 0.1, variant: Variant = icl.mirrored_softmax
) -> Evidence:
    r"""With mirrored tokens, scalar-value softmax gives $G^T r$ to within $\theta^2 \|G\|_F |r| / 2$, if
    $\theta = \max |G_{jk}| / \tau \le 1$. If also $\chi = \theta^2 \|G\|_F / (2\sqrt{\mu}) < 1$, a layer's Lipschitz
    constant is at most $\rho + (1 + \rho)\chi$, and the limit is within $\chi |r_*| / (1 - \chi)$ of ridge in the
    $H$-norm.

    Source: The repair of Aiad and Han, Appendix C
    """
    tasks, taus = size.pick(8, 64, 1024), np.geomspace(30, 1000, 4)
    systems, series = uncentred(seed, tasks, K, noise), []
    found, allowed = np.stack([softmax_against_bounds(systems, variant, tau) for tau in taus], axis=2)
    figures = [slope_figure("slope of the moment's error in tau", taus, found[0], **near(-2, 0.05))]
    for name, values, bounds in zip(["moment", "contraction", "fixed point"], found, allowed, strict=True):
        figures.append(worst(f"{name}: worst value / bound", values / bounds, 1.0))
        if name != "contraction":
            series += with_bound(name, taus, values, bounds.mean(1))
    return Evidence(
        figures,
        [Plot("mirrored", "Mirrored softmax against its bounds", TAU, "error", series, slopes=(-2,))],
        method=f"{tasks} prompts with $K = {K}$ and 128 rows of entries $N(0.5, 1)$, on which the signed pair "
        "fails. The moment is the forward pass's first message. The layer's Lipschitz constant and its fixed "
        "point come from the closed form of the same weights.",
    )


@claim(
    "softmax.vector-values",
    Origin.PUBLISHED,
    control={"variant": icl.projected_values},
    proof="vector-values",
)
def vector_values(seed: int, size: Size, variant: Variant = icl.vector_values) -> Evidence:
    """With the full values $g_j r_j$ and four queries for $K = 8$, softmax reaches an error around $10^{-5}$, while
    linear attention of rank 4 stays between $10^{-1}$ and $1$.

    Source: Aiad and Han, Appendix D, fourth finding
    """
    tasks, L = size.pick(32, 128, 1024), range(26)
    systems = appendix_d(seed, tasks)
    full = systems.mse_by_layer(variant(FOUR_AXES, ROWS, 1.0), L[-1])
    low_rank = systems.mse_by_layer(icl.linear_heads(FOUR_AXES), L[-1])
    series = [measured("softmax, vector values", L, full), measured("linear, rank 4", L, low_rank)]
    return Evidence(
        [
            mean_figure("MSE with vector values", full[-1], predicted=1e-5, at_least=1e-6, at_most=1e-4),
            mean_figure("MSE of low-rank linear attention", low_rank[-1], at_least=0.1, at_most=1.0),
        ],
        [depth_plot("vector-values", "Four queries for $K = 8$", "MSE per coordinate", series)],
        method=f"25 layers on {tasks} Gaussian prompts with 128 rows, $\\sigma = 0.1$, four coordinate "
        r"queries and $\tau = 1$, with each task's best scalar step. The appendix does not give its noise or "
        "temperature, so its figure is tested as an order of magnitude.",
    )


@claim(
    "softmax.vector-values-ridge",
    Origin.OVER_READING,
    control={"queries": 0 * FOUR_AXES},
    expected=Verdict.FAILS,
    proof="vector-values",
    repair="softmax.mirrored",
)
def vector_values_ridge(seed: int, size: Size, queries: NDArray = FOUR_AXES) -> Evidence:
    r"""With full vector values, the layers converge to the ridge solution.

    Source: An over-reading of Aiad and Han, Appendix D, fourth finding

    Counterexample: Take $K = 1$, the rows $(g, b) = (1, 1)$ and $(-1, 0)$, $p = \tau = 1$ and $\lambda = 0$. Least
    squares gives $1/2$, but the layers converge to $e^2/(1 + e^2) \approx 0.88$. They solve least squares weighted by
    the attention. Zero queries make the weights uniform and the limit exact, and mirrored tokens bring it within
    $O(\tau^{-2})$.
    """
    tasks, taus = size.pick(16, 64, 1024), np.geomspace(1, 1000, 4)
    systems = appendix_d(seed, tasks)
    routings = [icl.vector_values(queries, ROWS, tau) for tau in taus]
    gaps = [systems.relative_error(systems.limit(routing)) for routing in routings]
    deep = systems.iterates(routings[0], 60)[-1]
    to_ridge, to_weighted = systems.relative_error(deep), abs(deep - systems.limit(routings[0])).max(axis=1)
    title, series = "The limit with vector values", [measured("infinite depth", taus, gaps)]
    return Evidence(
        [
            mean_figure("relative distance to ridge after 60 layers", to_ridge, at_most=1e-8),
            mean_figure("distance to weighted least squares", to_weighted),
        ],
        [Plot("vector-values-limit", title, TAU, "relative distance to ridge", series, slopes=(-1,))],
        method=f"{tasks} Gaussian prompts with 128 rows, $K = 8$ and $\\sigma = 0.1$. The transformer runs "
        r"at $\tau = 1$, and the plot shows its limit in closed form.",
    )


@claim(
    "softmax.projected-values",
    Origin.PUBLISHED,
    control={"variant": icl.vector_values},
    proof="vector-values",
)
def projected_values(seed: int, size: Size, variant: Variant = icl.projected_values) -> Evidence:
    """Values projected onto the four queries' subspace give an error around 0.56 for $K = 8$, matching low-rank
    linear attention.

    Source: Aiad and Han, Appendix D, fifth finding
    """
    tasks, L = size.pick(2048, 4096, 16384), range(81)
    systems, routing = appendix_d(seed, tasks), variant(FOUR_AXES, ROWS, 1.0)
    limit, few = systems.limit(routing), systems.first(size.pick(4, 32, 256))
    errors, iterates = systems.mse(limit), few.iterates(routing, L[-1])
    excess = errors - systems.mse(systems.limit(icl.linear_heads(FOUR_AXES)))
    series = [
        measured("projected values", L, few.mse(iterates)),
        measured("full values", L, few.mse_by_layer(icl.vector_values(FOUR_AXES, ROWS, 1.0), L[-1])),
        Series("Appendix D", L, 0.56, style="predicted", group="projected values"),
    ]
    return Evidence(
        [
            mean_figure("MSE with projected values", errors, **near(0.56, 0.1)),
            mean_figure("that minus the MSE of low-rank linear attention", excess, **near(0, 0.03)),
            worst("80 layers minus the limit", abs(iterates[-1] - limit[: len(few.G)]), 1e-6),
        ],
        [depth_plot("projected-values", "Four queries for $K = 8$", "MSE per coordinate", series)],
        method=f"The limit in closed form on {tasks} Gaussian prompts with 128 rows and $\\tau = 1$; the "
        f"transformer runs on the first {len(few.G)}. The appendix does not give its row count. The floor is "
        "0.57 at 32 rows and tends to 0.5, and a mean over 256 tasks varies by 0.05, hence the tolerance of "
        "0.1.",
    )
