"""Linear attention: when heads are exact, the floor below capacity, and the doubling head."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

import icl_theory as icl
from icl_theory.experiments.least_squares import (
    Systems,
    conditioned,
    depth_to_reach,
    first_message,
    gaussian,
    orthonormal,
)
from iclpde.claim import Claim, Origin, Size
from iclpde.claims._evidence import depth_plot, mean_figure, near, worst
from iclpde.evidence import Evidence, Plot, Series, Verdict
from iclpde.study.plots import measured

K = 8


def linear_exact(seed: int, size: Size, sum_to_identity: bool = True) -> Evidence:
    rng, tasks = np.random.default_rng(seed), size.pick(8, 64, 1024)
    systems, errors = gaussian(rng, tasks, 32, K, sigma=0.1), []
    for heads, head_size in [(1, 8), (2, 4), (4, 2), (8, 1), (3, 4), (5, 3)]:
        shape = (heads * head_size, K)
        frame = orthonormal(rng, *shape) if sum_to_identity else rng.standard_normal(shape) / shape[0] ** 0.5
        errors.append(systems.moment_error(icl.linear_heads(frame.reshape(heads, head_size, K))))

    defects, basis = np.geomspace(1e-10, 1, 6), orthonormal(rng, K, K)
    spoilt = [icl.linear_heads(np.vstack([(1 - defect) ** 0.5 * basis[:1], basis[1:]])) for defect in defects]
    misses = np.array([np.linalg.norm(first_message(r, np.eye(K), basis[0]) - basis[0]) for r in spoilt])
    series = [
        measured("random prompts", defects, [systems.moment_error(routing) for routing in spoilt]),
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


def capacity_sufficient(seed: int, size: Size, shared: int = 4) -> Evidence:
    tasks, L = size.pick(4, 16, 256), np.arange(61)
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


def capacity_floor(seed: int, size: Size, below_capacity: bool = True) -> Evidence:
    tasks, rows, ranks = (
        size.pick(6000, 8000, 100_000),
        32,
        np.array(size.pick([2, 4], [2, 4, 6], range(1, 8))),
    )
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
        [
            Plot(
                "capacity-floor",
                "The floor below capacity",
                "rank $r$",
                "MSE per coordinate",
                series,
                "linear",
                "linear",
            )
        ],
        method=f"{tasks} noiseless Gaussian tasks with $K = 8$ and $M = 32$. The limit is computed in closed "
        "form, and the transformer is run to it on the first 8. The tolerance of 10% is over six standard "
        "errors.",
    )


def _single_state(systems: Systems, depth: int, step: float) -> NDArray:
    transformer = icl.RichardsonTransformer(icl.linear_heads(np.eye(16)), step)
    return transformer(systems.G, systems.b, depth, every_layer=True)


def doubling(seed: int, size: Size, doubles: bool = True) -> Evidence:
    tasks, kappa, L = size.pick(8, 64, 1024), 1e4, np.arange(37)
    systems = conditioned(np.random.default_rng(seed), tasks, 64, 16, kappa)
    head = partial(icl.doubling_head, systems.G, systems.b, every_layer=True)
    run = head if doubles else partial(_single_state, systems)
    steps = icl.richardson(systems.G, systems.b, 2**10, preconditioner=1.0, every_layer=True)[2 ** L[:11]]
    gap = icl.norm_in(systems.H, run(10, step=1.0) - steps) / icl.norm_in(systems.H, steps)
    figures, series = [worst("L layers minus 2^L steps, L <= 10", gap, 1e-10)], []
    for step, most in [(1.0, 20), (1e-3, 30)]:
        errors = systems.relative_error(run(L[-1], step=step))
        bounds, label = np.exp(np.log1p(-step / kappa) * 2.0**L), rf"$\eta = {step:g}/\mu_{{\max}}$"
        figures += [
            worst(f"layers to 1e-6 at the step {step:g} / mu_max", depth_to_reach(errors, 1e-6), most),
            worst(f"error above the bound at the step {step:g} / mu_max", errors - bounds[:, None], 1e-10),
        ]
        series += [
            measured(label, L, errors),
            Series(r"$(1 - \eta\mu)^{2^L}$", L, bounds, style="bound", group=label),
        ]
    series.append(
        measured("one step per layer", L, systems.relative_error(_single_state(systems, L[-1], 1.0)))
    )
    return Evidence(
        figures,
        [depth_plot("doubling", r"The doubling head at $\kappa = 10^4$", "relative error", series)],
        method=f"One set of weights for {tasks} systems with 64 rows, $K = 16$ and $\\kappa = 10^4$. Errors "
        "are in the $H$-norm, and each figure is the worst over the tasks.",
    )


CLAIMS = [
    Claim(
        id="attention.linear-exact",
        statement=r"Linear heads with projections $P_h$ return $G^T r$ for every prompt if and only if "
        r"$S = \sum_h P_h^T P_h = I$.",
        source="Aiad and Han, Appendix D, second finding; the converse is added here",
        origin=Origin.PUBLISHED,
        measure=linear_exact,
        control=partial(linear_exact, sum_to_identity=False),
        proof="capacity",
    ),
    Claim(
        id="attention.capacity-sufficient",
        statement=r"Linear attention recovers all $K$ coefficients whenever the number of heads times the "
        "head size is at least $K$.",
        source="An over-reading of Aiad and Han, Appendix D, second finding",
        origin=Origin.OVER_READING,
        measure=capacity_sufficient,
        control=partial(capacity_sufficient, shared=0),
        expected=Verdict.FAILS,
        proof="capacity",
        counterexample=r"Take $K = 2$, $G = I$, $b = (1, 1)$ and two heads $P_1 = P_2 = (1, 0)$. The count "
        "is met, but $z_2$ is never updated, so the limit is $(1, 0)$ instead of $(1, 1)$. The count is only "
        r"necessary. The proposal's own condition, $\sum_h P_h^T P_h = I$, is sufficient.",
        repair="attention.linear-exact",
    ),
    Claim(
        id="attention.capacity-floor",
        statement=r"Tied heads of total rank $r < K$ stop at a mean squared error per coordinate of "
        r"$(1 - r/K)(1 + r/(M - r - 1))$, for standard normal $G$ and $z$ with $M$ rows and no noise.",
        source="The floor that Aiad and Han observe in Appendix D, in closed form",
        origin=Origin.OURS,
        measure=capacity_floor,
        control=partial(capacity_floor, below_capacity=False),
        proof="capacity",
    ),
    Claim(
        id="attention.doubling",
        statement=r"One tied linear head with fixed weights does $2^L$ Richardson steps in $L$ layers. At "
        r"$\kappa = 10^4$ it reaches $10^{-6}$ in at most 20 layers with the step $1/\mu_{\max}$, and in at "
        "most 30 with one 1000 times smaller.",
        source="The Newton-Schulz iteration as an attention head",
        origin=Origin.OURS,
        measure=doubling,
        control=partial(doubling, doubles=False),
        proof="doubling",
    ),
]
