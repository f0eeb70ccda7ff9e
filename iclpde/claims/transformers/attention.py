"""Linear attention: when heads are exact, the floor below capacity, and the doubling head."""

import numpy as np

import icl_theory as icl
from icl_theory.experiments.depth import gap_to_doubled_steps, layers
from icl_theory.experiments.heads import K, defect_errors, frame_errors
from icl_theory.experiments.least_squares import conditioned, depth_to_reach, gaussian
from iclpde.claim import Origin, Size, claim
from iclpde.claims._evidence import depth_plot, linear_plot, mean_figure, near, with_bound, worst
from iclpde.evidence import Evidence, Plot, Series, Verdict
from iclpde.parameters import Count
from iclpde.study.plots import measured
from iclpde_errors import InputError


@claim("attention.linear-exact", Origin.PUBLISHED, control={"sum_to_identity": False}, proof="capacity")
def linear_exact(seed: int, size: Size, sum_to_identity: bool = True) -> Evidence:
    r"""Linear heads with projections $P_h$ return $G^T r$ for every prompt if and only if $S = \sum_h P_h^T P_h = I$.

    Source: Aiad and Han, Appendix D, second finding; the converse is added here
    """
    rng, tasks, defects = np.random.default_rng(seed), size.pick(8, 64, 1024), np.geomspace(1e-10, 1, 6)
    systems = gaussian(rng, tasks, 32, K, sigma=0.1)
    errors = frame_errors(rng, systems, tight=sum_to_identity)
    typical, misses = defect_errors(rng, systems, defects)
    series = [
        measured("random prompts", defects, typical),
        Series("worst prompt", defects, misses),
        Series(r"$\|S - I\|$", defects, defects, style="bound", group="worst prompt"),
    ]
    return Evidence(
        [
            worst("relative error of the moment when S = I", errors, 1e-12),
            worst("worst prompt's error minus |S - I|", abs(misses - defects), 1e-14),
        ],
        [Plot("linear-exact", "Error of the heads' message", r"$\|S - I\|$", "relative error", series)],
        method=f"One layer of the transformer on {tasks} Gaussian prompts with $K = 8$, for six splits into "
        "heads of random tight frames. For the converse, one direction of $S$ is shrunk and the prompt "
        "points along it.",
    )


@claim(
    "attention.capacity-sufficient",
    Origin.OVER_READING,
    control={"shared": 0},
    expected=Verdict.FAILS,
    proof="capacity",
    repair="attention.linear-exact",
)
def capacity_sufficient(seed: int, size: Size, shared: int = 4) -> Evidence:
    r"""Linear attention recovers all $K$ coefficients whenever the number of heads times the head size is at least
    $K$.

    Source: An over-reading of Aiad and Han, Appendix D, second finding

    Counterexample: Take $K = 2$, $G = I$, $b = (1, 1)$ and two heads $P_1 = P_2 = (1, 0)$. The count is met, but
    $z_2$ is never updated, so the limit is $(1, 0)$ instead of $(1, 1)$. The count is only necessary. The proposal's
    own condition, $\sum_h P_h^T P_h = I$, is sufficient.
    """
    tasks, L = size.pick(4, 16, 256), range(61)
    systems = gaussian(np.random.default_rng(seed), tasks, 128, K, sigma=0.1)
    errors = {}
    for overlap in sorted({0, 1, shared}):
        projections = np.stack([np.eye(K)[:4], np.eye(K)[4 - overlap : K - overlap]])
        errors[overlap] = systems.relative_error(systems.iterates(icl.linear_heads(projections), L[-1]))
    series = [measured(f"{overlap} of 4 directions shared", L, curve) for overlap, curve in errors.items()]
    return Evidence(
        [mean_figure("relative error after 60 layers", errors[shared][-1], at_most=1e-6)],
        [depth_plot("capacity-overlap", "Two heads of size 4, $K = 8$", "relative error", series)],
        method=f"{tasks} Gaussian prompts with 128 rows. Two coordinate heads of size 4 share {shared} "
        "directions, and each task gets its best scalar step.",
    )


@claim("attention.capacity-floor", Origin.OURS, control={"below_capacity": False}, proof="capacity")
def capacity_floor(
    seed: int, size: Size, K: Count = K, rows: Count = 32, below_capacity: bool = True
) -> Evidence:
    """Tied heads of total rank $r < K$ stop at a mean squared error per coordinate of $(1 - r/K)(1 + r/(M - r - 1))$,
    for standard normal $G$ and $z$ with $M$ rows and no noise.

    Source: The floor that Aiad and Han observe in Appendix D, in closed form
    """
    if not 2 <= K < rows - 3:
        raise InputError(
            f"K = {K} and rows = {rows}, but the floor has a finite spread only for 2 <= K < rows - 3."
        )
    tasks = size.pick(6000, 8000, 100_000)
    ranks = np.unique(np.maximum(1, K * np.array(size.pick([2, 4], [2, 4, 6], range(1, 8))) // 8))
    systems = gaussian(np.random.default_rng(seed), tasks, rows, K)
    routings = [icl.linear_heads(np.eye(K)[: rank if below_capacity else K]) for rank in ranks]
    limits, few = np.array([systems.limit(routing) for routing in routings]), systems.first(8)
    gaps = [few.iterates(routing, 150)[-1] for routing in routings] - limits[:, :8]
    errors, floors = systems.mse(limits), (1 - ranks / K) * (1 + ranks / (rows - ranks - 1))
    figures = [
        mean_figure(f"MSE at rank {rank}", error, **near(floor, floor / 10))
        for rank, error, floor in zip(ranks, errors, floors, strict=True)
    ]
    series = [measured("measured", ranks, errors), Series("closed form", ranks, floors, style="predicted")]
    return Evidence(
        [*figures, worst("150 layers minus the limit", abs(gaps), 1e-6)],
        [linear_plot("capacity-floor", "The floor below capacity", "rank $r$", "MSE per coordinate", series)],
        method=f"{tasks} noiseless Gaussian tasks with $K = {K}$ and $M = {rows}$. The limit is computed in closed "
        "form, and the transformer is run to it on the first 8. The tolerance of 10% is over six standard "
        "errors.",
    )


@claim("attention.doubling", Origin.OURS, control={"doubles": False}, proof="doubling")
def doubling(seed: int, size: Size, K: Count = 16, doubles: bool = True) -> Evidence:
    r"""One tied linear head with fixed weights does $2^L$ Richardson steps in $L$ layers. At $\kappa = 10^4$ it
    reaches $10^{-6}$ in at most 20 layers with the step $1/\mu_{\max}$, and in at most 30 with one 1000 times
    smaller.

    Source: The Newton-Schulz iteration as an attention head
    """
    tasks, kappa, L = size.pick(8, 64, 1024), 1e4, range(37)
    systems = conditioned(np.random.default_rng(seed), tasks, 4 * K, K, kappa)
    gap = gap_to_doubled_steps(systems, 10, doubles)
    figures, series = [worst("L layers minus 2^L steps, L <= 10", gap, 1e-10)], []
    for step, most in [(1.0, 20), (1e-3, 30)]:
        errors = systems.relative_error(layers(systems, L[-1], step, doubles))
        bounds, label = np.exp(np.log1p(-step / kappa) * np.exp2(L)), rf"$\eta = {step:g}/\mu_{{\max}}$"
        figures += [
            worst(f"layers to 1e-6 at the step {step:g} / mu_max", depth_to_reach(errors, 1e-6), most),
            worst(f"error above the bound at the step {step:g} / mu_max", errors - bounds[:, None], 1e-10),
        ]
        series += with_bound(label, L, errors, bounds, r"$(1 - \eta\mu)^{2^L}$")
    single = systems.relative_error(layers(systems, L[-1], 1.0, doubling=False))
    series.append(measured("one step per layer", L, single))
    return Evidence(
        figures,
        [depth_plot("doubling", r"The doubling head at $\kappa = 10^4$", "relative error", series)],
        method=f"One set of weights for {tasks} systems with {4 * K} rows, $K = {K}$ and $\\kappa = 10^4$. Errors "
        "are in the $H$-norm, and each figure is the worst over the tasks.",
    )
