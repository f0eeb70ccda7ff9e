"""What Jacobi preconditioning repairs, and what it does not."""

import numpy as np

from icl_theory.experiments.depth import layers
from icl_theory.experiments.heads import (
    ROWS,
    K,
    jacobi_errors,
    jacobi_spectra,
    jacobi_variants,
    scaled_columns,
)
from iclpde.claim import Origin, Size, claim
from iclpde.claims._evidence import depth_plot, mean_figure
from iclpde.evidence import Evidence, Figure, Verdict
from iclpde.study.plots import measured

LAYERS = range(31)
ACCURATE, FAILED = 1e-4, 0.1  # the two levels of MSE that Appendix D tells apart
REPAIRED = ("linear", "mirrored softmax", "vector values, 4 queries")


@claim("jacobi.scaled", Origin.PUBLISHED, control={"precondition": False}, proof="jacobi")
def scaled(seed: int, size: Size, precondition: bool = True) -> Evidence:
    r"""When the ill conditioning comes from the columns' scales and $\tau \ge 10 \max |G_{jk}|$, Jacobi
    preconditioning makes linear and mirrored heads accurate at capacity, and vector values below it. Projected values
    and low-rank linear heads still fail.

    Source: Aiad and Han, Appendix D, last finding
    """
    tasks, figures, series = size.pick(8, 32, 512), [], []
    for name, errors in jacobi_variants(scaled_columns(seed, tasks), LAYERS[-1], precondition).items():
        limit = {"at_most": ACCURATE} if name in REPAIRED else {"at_least": FAILED}
        figures.append(Figure(f"{name}: median MSE", float(np.median(errors[-1])), **limit))
        series.append(measured(name, LAYERS, errors))
    return Evidence(
        figures,
        [depth_plot("jacobi-scaled", "Scaled columns, with Jacobi", "MSE per coordinate", series)],
        method=f"30 layers on {tasks} Gaussian prompts with 128 rows and $K = 8$, whose columns are scaled "
        r"from 1 to 100, so that $\kappa \approx 10^4$. The diagonal of $H$ and the best damping come from "
        r"outside the network.",
    )


@claim(
    "jacobi.rotated",
    Origin.OVER_READING,
    control={"doubling": True},
    expected=Verdict.FAILS,
    proof="jacobi",
    repair="attention.doubling",
)
def rotated(seed: int, size: Size, doubling: bool = False) -> Evidence:
    r"""Jacobi preconditioning repairs any ill-conditioned system.

    Source: An over-reading of Aiad and Han, Appendix D, last finding

    Counterexample: The $2 \times 2$ matrix $H$ with ones on the diagonal and $c$ off it has
    $\kappa = (1 + c)/(1 - c)$, which is as large as one likes, and Jacobi leaves it unchanged. The doubling head
    needs a depth of order $\log \kappa$ in any basis.
    """
    tasks = size.pick(16, 64, 1024)
    systems, aligned = scaled_columns(seed, tasks, rotate=True), scaled_columns(seed, tasks)
    with_jacobi, unrotated = (jacobi_errors(s, LAYERS[-1]) for s in (systems, aligned))
    doubled = systems.mse(layers(systems, LAYERS[-1], 1 / (ROWS * K * 100**2), doubling=True))
    kappa, kappa_after, rho = jacobi_spectra(systems.H)
    series = [
        measured("Jacobi, rotated", LAYERS, with_jacobi),
        measured("Jacobi, not rotated", LAYERS, unrotated),
        measured("doubling head, rotated", LAYERS, doubled),
    ]
    return Evidence(
        [
            mean_figure("MSE after 30 layers", (doubled if doubling else with_jacobi)[-1], at_most=ACCURATE),
            Figure("median kappa", np.median(kappa)),
            Figure("median kappa after Jacobi", np.median(kappa_after)),
            Figure("share on which undamped Jacobi diverges", float(np.mean(rho > 1))),
        ],
        [depth_plot("jacobi-rotated", "The same spectrum in a random basis", "MSE per coordinate", series)],
        method=f"The {tasks} matrices with scaled columns, each multiplied by a random rotation. Jacobi gets "
        "each task's best damping. The doubling head has one fixed step for all tasks.",
    )
