"""The weak-form system G z = b: when it holds, and when it determines z."""

from collections.abc import Callable
from functools import partial

import numpy as np

import elliptic
from elliptic.experiments.identifiability import rank_with_ridge, ranks
from elliptic.experiments.recovery import dropped_potential, same_mesh
from iclpde.claim import Claim, Origin, Size, claim
from iclpde.claims._evidence import linear_plot, worst
from iclpde.evidence import Evidence, Figure, Plot, Series, Table, Verdict

# Round-off, times the condition numbers of A and then of G, which stay below 1e4 and 1e6 here.
RESIDUAL_TOLERANCE, RECOVERY_TOLERANCE = 1e-11, 1e-8
MESHES = [("interval", 12, "P2"), ("square", 8, "P1"), ("lshape", 2, "Q2"), ("cube", 4, "Q1")]
MODE_COUNTS = {"source": (3, 0, 0), "operator": (0, 3, 2), "joint": (3, 3, 2)}


def exactness(case: str, seed: int, size: Size, *, matched: bool = True) -> Evidence:
    rng, lengths, tasks = np.random.default_rng(seed), [2, 4, 8, 16], size.pick(1, 4, 50)
    counts, spaces = MODE_COUNTS[case], [elliptic.finite_elements(*mesh) for mesh in MESHES]
    residuals, errors = np.stack([same_mesh(rng, s, counts, lengths, tasks, matched) for s in spaces], 1)
    series = [
        Series(f"{element}, {domain}", lengths, error.max((1, 2)))
        for (domain, _, element), error in zip(MESHES, errors, strict=True)
    ]
    title = f"Exact recovery, {case} case"
    return Evidence(
        [
            worst("Largest relative residual at the true z", residuals, RESIDUAL_TOLERANCE),
            worst("Largest relative error of the recovered z", errors, RECOVERY_TOLERANCE),
        ],
        [Plot("recovery", title, "pairs $m$", "largest relative error in $z$", series)],
        method=f"{tasks} tasks with $K = {sum(counts)}$ on each of four meshes, tested against all basis "
        r"functions, 16 smooth ones, and whitened ones, with $\lambda = 0$. The solutions come from scikit-fem's "
        "own assembly of the summed coefficients, not from the matrices $A_k$ that the encoder uses.",
    )


def _exactness_claim(case: str, unknowns: str) -> Claim:
    return Claim(
        id=f"encoder.{case}",
        statement=f"For {unknowns}, exact pairs give $G_m z = b_m$ at the true $z$, and least squares recovers $z$ "
        "to round-off.",
        source="Aiad and Han, section 2 and Appendix A, with the potential included",
        origin=Origin.PUBLISHED,
        measure=partial(exactness, case),
        control=partial(exactness, case, matched=False),
        proof="identifiability",
    )


source = _exactness_claim("source", "a hidden source")
operator = _exactness_claim("operator", "modes of $a$ and $V$")
joint = _exactness_claim("joint", "a hidden source together with modes of $a$ and $V$")


@claim(
    "encoder.without-potential",
    Origin.PUBLISHED,
    control={"repaired": True},
    expected=Verdict.FAILS,
    proof="missing-potential",
    repair="encoder.operator",
)
def without_potential(seed: int, size: Size, *, repaired: bool = False) -> Evidence:
    r"""The system of Appendix A, whose $b$ is $\int f_i v_r - \int a_0 \nabla u_i \cdot \nabla v_r$, holds at the
    true $z$ when $V \neq 0$.

    Source: Aiad and Han, Appendix A

    Counterexample: Two P1 cells on $(0, 1)$ leave one unknown, with stiffness $4$ and mass $1/3$. Take $a = 1 + z$
    with $z = 0$, and $V = 12$, so that $8u = f$. Appendix A gives $G = 4u$ and $b = f - 4u = 4u$, hence $\hat z = 1$.
    Subtracting $\int V u_i v_r = 4u$ from $b$ gives $\hat z = 0$.
    """
    rng, potentials = np.random.default_rng(seed), [0.01, 0.1, 1.0, 12.0, 100.0]
    smallest, errors = dropped_potential(rng, size.pick(6, 12, 24), potentials, keep=repaired)
    title = "The error is proportional to the dropped potential"
    series = [Series("with the mass term" if repaired else "as written", potentials, errors)]
    return Evidence(
        [
            Figure("Error in z with one unknown, V = 12", smallest, at_most=RECOVERY_TOLERANCE),
            Figure("Relative error in z on the square, V = 12", errors[3], at_most=RECOVERY_TOLERANCE),
        ],
        [Plot("potential", title, "$V$", "relative error in $z$", series, slopes=[1])],
        method="Four exact pairs, solved with a constant known $V$ and encoded as in Appendix A.",
    )


@claim("encoder.identifiability", Origin.OURS, control={"rank_of": rank_with_ridge}, proof="identifiability")
def identifiability(seed: int, size: Size, *, rank_of: Callable = lambda system: system.rank) -> Evidence:
    r"""The rank of $G_m$ is at most $R \min(m, d + 1)$, at most $R$ for a source, and at most $md - m(m-1)/2$ for
    symmetric operators if $m \le d$; these are attained. The scale of $(a, f)$ is lost when $A_0$ is in the span of
    the modes and all loads equal one hidden source. In 1D one pair leaves the null vector $1/u'$, and with $V$ per
    cell $A$ is determined though $z$ is not.

    Source: proofs/identifiability.md
    """
    d = size.pick(7, 11, 23)
    rows, scale_gap, slope_gap, matrix_gap = ranks(np.random.default_rng(seed), d, rank_of)
    lengths, (*_, predicted, measured) = np.arange(1, d + 1), zip(*rows[:d], strict=True)
    series = [
        Series("measured", lengths, measured, group="rank"),
        Series("$md - m(m-1)/2$", lengths, predicted, style="predicted", group="rank"),
    ]
    return Evidence(
        [
            Figure("Ranks that differ from the prediction", sum(row[2] != row[3] for row in rows), at_most=0),
            Figure("Distance of the scaling from the null space", scale_gap, at_most=RECOVERY_TOLERANCE),
            Figure("Distance of 1/u' from the null space", slope_gap, at_most=RECOVERY_TOLERANCE),
            Figure("Error in A where z is not determined", matrix_gap, at_most=RECOVERY_TOLERANCE),
        ],
        [linear_plot("rank", f"Symmetric $A$, $d = {d}$", "pairs $m$", "rank of $G$", series)],
        [Table("Ranks", ["Family and prompt", "K", "Predicted rank", "Measured rank"], rows)],
        method=f"Exact pairs with $d = {d}$ unknowns. Ranks are read from $G$ with its columns normalised.",
    )
