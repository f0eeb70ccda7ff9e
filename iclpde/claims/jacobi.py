"""What Jacobi preconditioning repairs, and what it does not."""

from functools import partial

import numpy as np

import icl_theory as icl
from icl_theory.experiments.least_squares import Systems, observed, orthonormal
from iclpde.claim import Claim, Origin, Size
from iclpde.claims._evidence import depth_plot, mean_figure
from iclpde.evidence import Evidence, Figure, Verdict
from iclpde.study.plots import measured

K, ROWS, LAYERS = 8, 128, np.arange(31)
ACCURATE, FAILED = 1e-4, 0.1  # the two levels of MSE that Appendix D tells apart


def _scaled(seed: int, tasks: int, rotate: bool = False) -> Systems:
    rng = np.random.default_rng(seed)
    G = rng.standard_normal((tasks, ROWS, K)) * np.geomspace(1, 100, K)
    return observed(rng, G @ orthonormal(rng, tasks, K, K) if rotate else G, sigma=0.1, ridge=0.01)


def scaled(seed: int, size: Size, precondition: bool = True) -> Evidence:
    tasks = size.pick(8, 32, 512)
    systems = _scaled(seed, tasks)
    tau, half = 10 * abs(systems.G).max(), np.eye(K)[::2]
    shape = icl.jacobi(systems.H, 1.0) if precondition else None
    variants = {
        "linear": (icl.linear_heads(np.eye(K)), shape, True),
        "mirrored softmax": (icl.mirrored_softmax(np.eye(K), ROWS, tau), shape, True),
        "vector values, 4 queries": (icl.vector_values(half, ROWS, tau), shape, True),
        "projected values": (icl.projected_values(half, ROWS, tau), shape, False),
        "linear, rank 4": (icl.linear_heads(half), shape, False),
        "linear, scalar step": (icl.linear_heads(np.eye(K)), None, False),
    }
    figures, series = [], []
    for name, (routing, B, accurate) in variants.items():
        errors = systems.mse(systems.iterates(routing, LAYERS[-1], B))
        limit = {"at_most": ACCURATE} if accurate else {"at_least": FAILED}
        figures.append(Figure(f"{name}: median MSE", float(np.median(errors[-1])), **limit))
        series.append(measured(name, LAYERS, errors))
    return Evidence(
        figures,
        [depth_plot("jacobi-scaled", "Scaled columns, with Jacobi", "MSE per coordinate", series)],
        method=f"30 layers on {tasks} Gaussian prompts with 128 rows and $K = 8$, whose columns are scaled "
        r"from 1 to 100, so that $\kappa \approx 10^4$. The diagonal of $H$ and the best damping come from "
        r"outside the network.",
    )


def rotated(seed: int, size: Size, doubling: bool = False) -> Evidence:
    tasks = size.pick(16, 64, 1024)
    aligned, systems = _scaled(seed, tasks), _scaled(seed, tasks, rotate=True)
    heads, undamped = icl.linear_heads(np.eye(K)), icl.jacobi(systems.H, 1.0)
    with_jacobi = systems.mse(systems.iterates(heads, LAYERS[-1], undamped))
    step = 1 / (ROWS * K * 100**2)
    doubled = icl.doubling_head(
        systems.G, systems.b, LAYERS[-1], step=step, ridge=systems.ridge, every_layer=True
    )
    errors = systems.mse(doubled) if doubling else with_jacobi
    series = [
        measured("Jacobi, rotated", LAYERS, with_jacobi),
        measured(
            "Jacobi, not rotated",
            LAYERS,
            aligned.mse(aligned.iterates(heads, LAYERS[-1], icl.jacobi(aligned.H))),
        ),
        measured("doubling head, rotated", LAYERS, systems.mse(doubled)),
    ]
    return Evidence(
        [
            mean_figure("MSE after 30 layers", errors[-1], at_most=ACCURATE),
            Figure("median kappa", float(np.median(np.linalg.cond(systems.H)))),
            Figure(
                "median kappa after Jacobi",
                float(np.median(np.linalg.cond(undamped**0.5 @ systems.H @ undamped**0.5))),
            ),
            Figure(
                "share on which undamped Jacobi diverges",
                float(np.mean(icl.contraction_factor(systems.H, undamped) > 1)),
            ),
        ],
        [depth_plot("jacobi-rotated", "The same spectrum in a random basis", "MSE per coordinate", series)],
        method=f"The {tasks} matrices with scaled columns, each multiplied by a random rotation. Jacobi gets "
        "each task's best damping. The doubling head has one fixed step for all tasks.",
    )


CLAIMS = [
    Claim(
        id="jacobi.scaled",
        statement=r"When the ill conditioning comes from the columns' scales and "
        r"$\tau \ge 10 \max |G_{jk}|$, Jacobi preconditioning makes linear and mirrored heads accurate at "
        "capacity, and vector values below it. Projected values and low-rank linear heads still fail.",
        source="Aiad and Han, Appendix D, last finding",
        origin=Origin.PUBLISHED,
        measure=scaled,
        control=partial(scaled, precondition=False),
        proof="jacobi",
    ),
    Claim(
        id="jacobi.rotated",
        statement="Jacobi preconditioning repairs any ill-conditioned system.",
        source="An over-reading of Aiad and Han, Appendix D, last finding",
        origin=Origin.OVER_READING,
        measure=rotated,
        control=partial(rotated, doubling=True),
        expected=Verdict.FAILS,
        proof="jacobi",
        counterexample=r"The $2 \times 2$ matrix $H$ with ones on the diagonal and $c$ off it has "
        r"$\kappa = (1 + c)/(1 - c)$, which is as large as one likes, and Jacobi leaves it unchanged. The "
        r"doubling head needs a depth of order $\log \kappa$ in any basis.",
        repair="attention.doubling",
    ),
]
