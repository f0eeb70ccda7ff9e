"""The weak-form system G z = b: when it holds, and when it determines z."""

from collections.abc import Callable
from functools import partial

import numpy as np
import skfem
from skfem.helpers import dot, grad

import elliptic
from elliptic import EllipticFamily, Family, Prompt
from elliptic.arrays import Array
from elliptic.problem import Case
from iclpde.claim import Claim, Origin, Size
from iclpde.claims._evidence import relative
from iclpde.evidence import Evidence, Figure, Plot, Series, Table, Verdict

# Round-off, times the condition numbers of A and then of G, which stay below 1e4 and 1e6 here.
RESIDUAL_TOLERANCE, RECOVERY_TOLERANCE = 1e-11, 1e-8
MESHES = [("interval", 12, "P2"), ("square", 8, "P1"), ("lshape", 2, "Q2"), ("cube", 4, "Q1")]
PROPOSAL = "Aiad and Han"


def _independent_pairs(
    space: elliptic.FiniteElements, modes: dict[str, list], z: dict[str, Array], loads: Array
) -> Prompt:
    """Solve with scikit-fem's own forms and the summed coefficients, without the family's matrices."""
    basis = skfem.Basis(space.mesh, space.element, intorder=space.quadrature_order)
    x = np.asarray(basis.global_coordinates())
    a, V, source = (
        known + sum(weight * mode(*x) for weight, mode in zip(z[part], modes[part], strict=True))
        for part, known in [("a", 1.0), ("V", 20.0), ("source", 0.0)]
    )
    A = skfem.BilinearForm(lambda u, v, _: a * dot(grad(u), grad(v)) + V * u * v).assemble(basis)
    hidden = skfem.LinearForm(lambda v, _: source * v).assemble(basis)[space.interior]
    return Prompt(
        loads, np.linalg.solve(A[space.interior][:, space.interior].toarray(), (loads + hidden).T).T
    )


def exactness(case: Case, seed: int, size: Size, *, matched: bool = True) -> Evidence:
    rng, lengths, tasks = np.random.default_rng(seed), [2, 4, 8, 16], size.pick(1, 4, 50)
    counts = {"source": (3, 0, 0), "operator": (0, 3, 2), "joint": (3, 3, 2)}[case]
    residuals, series = [], []
    for domain, cells, element in MESHES:
        space = elliptic.finite_elements(domain, cells, element)
        modes = {
            part: elliptic.cosine_modes(count, space.dimension, amplitude=amplitude)
            for part, count, amplitude in zip(["source", "a", "V"], counts, [10, 1, 20], strict=True)
        }
        family = EllipticFamily(
            space, a_modes=modes["a"], V=20.0, V_modes=modes["V"], source_modes=modes["source"]
        )
        choices = [None, elliptic.smooth_tests(space, 16), elliptic.whitened_tests(family)]
        errors = np.zeros((len(lengths), tasks, len(choices)))
        for task in range(tasks):
            z = rng.uniform(-0.25, 0.25, family.size)
            loads = 10 * rng.standard_normal((lengths[-1], space.size)) @ space.mass()
            pairs = _independent_pairs(space, modes, family.split(z), loads)
            if not matched:
                pairs = Prompt(loads[::-1], pairs.solutions)
            for i, j in np.ndindex(len(lengths), len(choices)):
                system = elliptic.encode(family, pairs[: lengths[i]], choices[j])
                residuals.append(relative(system.G @ z - system.b, system.b))
                errors[i, task, j] = relative(elliptic.solve_ridge(system) - z, z)
        series.append(Series(f"{element}, {domain}", lengths, errors.max((1, 2))))
    worst = max(np.max(curve.y) for curve in series)
    return Evidence(
        [
            Figure("Largest relative residual at the true z", max(residuals), at_most=RESIDUAL_TOLERANCE),
            Figure("Largest relative error of the recovered z", worst, at_most=RECOVERY_TOLERANCE),
        ],
        [
            Plot(
                "recovery",
                f"Exact recovery, {case} case",
                "pairs $m$",
                "largest relative error in $z$",
                series,
            )
        ],
        method=(
            f"{tasks} tasks with $K = {sum(counts)}$ on each of four meshes, tested against all basis "
            "functions, 16 smooth ones, and whitened ones, with $\\lambda = 0$. The solutions come from "
            "scikit-fem's own assembly of the summed coefficients, not from the matrices $A_k$ that the "
            "encoder uses."
        ),
    )


def without_potential(seed: int, size: Size, *, repaired: bool = False) -> Evidence:
    rng, potentials = np.random.default_rng(seed), [0.01, 0.1, 1.0, 12.0, 100.0]

    def error(space: elliptic.Space, modes: list, z: Array, V: float) -> Array:
        truth = EllipticFamily(space, a_modes=modes, V=V)
        loads = rng.standard_normal((4, space.size)) @ space.mass()
        encoder = truth if repaired else EllipticFamily(space, a_modes=modes)
        system = elliptic.encode(encoder, Prompt(loads, elliptic.predict(truth, z, loads)))
        return elliptic.solve_ridge(system) - z

    (smallest,) = error(elliptic.finite_elements("interval", 2), [1.0], np.zeros(1), V=12.0)
    square, z = elliptic.finite_elements("square", size.pick(6, 12, 24)), rng.uniform(-0.15, 0.15, 6)
    errors = [relative(error(square, elliptic.cosine_modes(6, 2), z, V), z) for V in potentials]
    return Evidence(
        [
            Figure("Error in z with one unknown, V = 12", abs(smallest), at_most=RECOVERY_TOLERANCE),
            Figure("Relative error in z on the square, V = 12", errors[3], at_most=RECOVERY_TOLERANCE),
        ],
        [
            Plot(
                "potential",
                "The error is proportional to the dropped potential",
                "$V$",
                "relative error in $z$",
                [Series("with the mass term" if repaired else "as written", potentials, errors)],
                slopes=[1],
            )
        ],
        method="Four exact pairs, solved with a constant known $V$ and encoded as in Appendix A.",
    )


def identifiability(seed: int, size: Size, *, rank_of: Callable = lambda system: system.rank) -> Evidence:
    rng, d = np.random.default_rng(seed), size.pick(7, 11, 23)
    rows: list[tuple[str, int, int, int]] = []

    def pairs_for(family: Family, z: Array, loads: Array) -> Prompt:
        return Prompt(loads, elliptic.predict(family, z, loads))

    def record(name: str, family: Family, pairs: Prompt, rank: int, tests: Array | None = None) -> Array:
        system = elliptic.encode(family, pairs, tests)
        rows.append((name, family.size, rank, rank_of(system)))
        return system.null_directions

    def distance(vector: Array, null_directions: Array) -> float:
        return relative(vector - null_directions @ vector @ null_directions, vector)

    units = np.eye(d)
    symmetric = Family(d * units, [np.outer(*units[[i, j]]) + np.outer(*units[[j, i]]) for i, j in _upper(d)])
    z, white = rng.uniform(-0.3, 0.3, symmetric.size), rng.standard_normal((2 * d, d))
    lengths = np.arange(1, d + 1)
    ranks = lengths * d - lengths * (lengths - 1) // 2
    for m, rank in zip(lengths, ranks, strict=True):
        record(f"Any symmetric A, m = {m}", symmetric, pairs_for(symmetric, z, white[:m]), rank)
    series = [
        Series("measured", lengths, [row[3] for row in rows], group="rank"),
        Series("$md - m(m-1)/2$", lengths, ranks, style="predicted", group="rank"),
    ]
    general = Family(d * units, rng.standard_normal((3 * d, d, d)) / d, rng.standard_normal((2, d)))
    pairs, tests = (
        pairs_for(general, rng.uniform(-0.3, 0.3, general.size), white),
        rng.standard_normal((d, 2)),
    )
    record("Joint, R = 2, m = 3: rank R m", general, pairs[:3], 6, tests)
    record("Joint, R = 2, m = 2d: rank R (d + 1)", general, pairs, 2 * (d + 1), tests)
    record("Joint, W = I, loads span affinely", general, pairs[: d + 1], general.size)
    sources = Family(units, sources=rng.standard_normal((4, d)))
    record("Four source modes, R = 2", sources, pairs_for(sources, np.ones(4), white), 2, tests)

    line, cosines = elliptic.finite_elements("interval", d + 1), elliptic.cosine_modes(3, 1)
    free, pinned = (EllipticFamily(line, a_modes=cosines[k:], source_modes=cosines) for k in (0, 1))
    z, w = rng.uniform(-0.2, 0.2, 6), np.array([2.0, 0.5, -0.3])
    inside = np.tile(w @ free.sources, (3, 1))
    null = record("Scale: both conditions", free, pairs_for(free, z, inside), 5)
    scale_gap = distance(z + np.concatenate([w, [1, 0, 0]]), null)
    record("Scale: loads vary", free, pairs_for(free, z, white[:3]), 6)
    record("Scale: mean of a fixed", pinned, pairs_for(pinned, z[:5], inside), 5)

    cells = list(np.eye(d + 1))
    a_only, both = EllipticFamily(line, a_modes=cells), EllipticFamily(line, a_modes=cells, V_modes=cells)
    pairs = pairs_for(a_only, rng.uniform(-0.3, 0.3, d + 1), white[:2])
    null = record("1D, a per cell, m = 1", a_only, pairs[:1], d)
    slope_gap = distance(1 / np.diff(np.pad(pairs.solutions[0], 1)), null)
    record("1D, a per cell, m = 2", a_only, pairs, d + 1)
    z = rng.uniform(0.1, 0.5, both.size)
    pairs = pairs_for(both, z, white)
    record("1D, a and V per cell, m = 2d", both, pairs, 2 * d - 1)
    fitted = both.matrix(elliptic.solve_ridge(elliptic.encode(both, pairs))).toarray()
    matrix_gap = relative(fitted - both.matrix(z), fitted)
    return Evidence(
        [
            Figure("Ranks that differ from the prediction", sum(row[2] != row[3] for row in rows), at_most=0),
            Figure("Distance of the scaling from the null space", scale_gap, at_most=RECOVERY_TOLERANCE),
            Figure("Distance of 1/u' from the null space", slope_gap, at_most=RECOVERY_TOLERANCE),
            Figure("Error in A where z is not determined", matrix_gap, at_most=RECOVERY_TOLERANCE),
        ],
        [Plot("rank", f"Symmetric $A$, $d = {d}$", "pairs $m$", "rank of $G$", series, "linear", "linear")],
        [Table("Ranks", ["Family and prompt", "K", "Predicted rank", "Measured rank"], rows)],
        method=f"Exact pairs with $d = {d}$ unknowns. Ranks are read from $G$ with its columns normalised.",
    )


def _upper(d: int) -> list[tuple[int, int]]:
    return [(i, j) for i in range(d) for j in range(i, d)]


def _rank_behind_the_ridge(system: elliptic.WeakSystem) -> int:
    return int(np.linalg.matrix_rank(system.G.T @ system.G + 1e-3 * np.eye(system.G.shape[1])))


def _exactness_claim(case: Case, unknowns: str) -> Claim:
    return Claim(
        id=f"encoder.{case}",
        statement=(
            f"For {unknowns}, exact pairs give $G_m z = b_m$ at the true $z$, and least squares recovers $z$ "
            "to round-off."
        ),
        source=f"{PROPOSAL}, section 2 and Appendix A, with the potential included",
        origin=Origin.PUBLISHED,
        measure=partial(exactness, case),
        control=partial(exactness, case, matched=False),
        proof="identifiability",
    )


CLAIMS = [
    _exactness_claim("source", "a hidden source"),
    _exactness_claim("operator", "modes of $a$ and $V$"),
    _exactness_claim("joint", "a hidden source together with modes of $a$ and $V$"),
    Claim(
        id="encoder.without-potential",
        statement=(
            "The system of Appendix A, whose $b$ is $\\int f_i v_r - \\int a_0 \\nabla u_i \\cdot \\nabla "
            "v_r$, holds at the true $z$ when $V \\neq 0$."
        ),
        source=f"{PROPOSAL}, Appendix A",
        origin=Origin.PUBLISHED,
        measure=without_potential,
        control=partial(without_potential, repaired=True),
        expected=Verdict.FAILS,
        proof="missing-potential",
        counterexample=(
            "Two P1 cells on $(0, 1)$ leave one unknown, with stiffness $4$ and mass $1/3$. Take $a = 1 + z$ "
            "with $z = 0$, and $V = 12$, so that $8u = f$. Appendix A gives $G = 4u$ and $b = f - 4u = 4u$, "
            "hence $\\hat z = 1$. Subtracting $\\int V u_i v_r = 4u$ from $b$ gives $\\hat z = 0$."
        ),
        repair="encoder.operator",
    ),
    Claim(
        id="encoder.identifiability",
        statement=(
            "The rank of $G_m$ is at most $R \\min(m, d + 1)$, at most $R$ for a source, and at most "
            "$md - m(m-1)/2$ for symmetric operators if $m \\le d$; these are attained. The scale of "
            "$(a, f)$ is lost when $A_0$ is in the span of the modes and all loads equal one hidden source. "
            "In 1D one pair leaves the null vector $1/u'$, and with $V$ per cell $A$ is determined though "
            "$z$ is not."
        ),
        source="proofs/identifiability.md",
        origin=Origin.OURS,
        measure=identifiability,
        control=partial(identifiability, rank_of=_rank_behind_the_ridge),
        proof="identifiability",
    ),
]
