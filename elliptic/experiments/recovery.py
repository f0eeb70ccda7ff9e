"""Recovery of z from exact pairs: on the same mesh, with the potential dropped, and from a finer mesh."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
import skfem
from numpy.random import Generator
from skfem.helpers import dot, grad

import elliptic
from elliptic import EllipticFamily, FiniteElements, Prompt, encode, solve_ridge
from elliptic.arrays import Array


def relative(error: Array, reference: Array) -> float:
    return float(np.linalg.norm(error) / np.linalg.norm(reference))


def same_mesh(
    rng: Generator,
    space: FiniteElements,
    counts: Sequence[int],
    lengths: list[int],
    tasks: int,
    matched: bool,
) -> Array:
    """The relative residual at the true z, and the relative error in z, as (2, lengths, tasks, kinds of tests).

    `counts` are the numbers of modes of the source, a and V. Unless `matched`, the loads are in reverse order.
    """
    modes = {
        part: elliptic.cosine_modes(count, space.dimension, amplitude=amplitude)
        for part, count, amplitude in zip(["source", "a", "V"], counts, [10, 1, 20], strict=True)
    }
    family = EllipticFamily(
        space, a_modes=modes["a"], V=20.0, V_modes=modes["V"], source_modes=modes["source"]
    )
    tests = [None, elliptic.smooth_tests(space, 16), elliptic.whitened_tests(family)]
    errors = np.zeros((2, len(lengths), tasks, len(tests)))
    for task in range(tasks):
        z = rng.uniform(-0.25, 0.25, family.size)
        loads = 10 * rng.standard_normal((lengths[-1], space.size)) @ space.mass()
        pairs = Prompt(
            loads if matched else loads[::-1], _solve_by_skfem(space, modes, family.split(z), loads)
        )
        for i, j in np.ndindex(len(lengths), len(tests)):
            system = encode(family, pairs[: lengths[i]], tests[j])
            errors[0, i, task, j] = relative(system.G @ z - system.b, system.b)
            errors[1, i, task, j] = relative(solve_ridge(system) - z, z)
    return errors


def _solve_by_skfem(
    space: FiniteElements, modes: dict[str, list], z: dict[str, Array], loads: Array
) -> Array:
    """Solve with scikit-fem's own forms and the summed coefficients, without the family's matrices."""
    basis = skfem.Basis(space.mesh, space.element, intorder=space.quadrature_order)
    x = np.asarray(basis.global_coordinates())
    a, V, source = (
        known + sum(weight * mode(*x) for weight, mode in zip(z[part], modes[part], strict=True))
        for part, known in [("a", 1.0), ("V", 20.0), ("source", 0.0)]
    )
    A = skfem.BilinearForm(lambda u, v, _: a * dot(grad(u), grad(v)) + V * u * v).assemble(basis)
    hidden = skfem.LinearForm(lambda v, _: source * v).assemble(basis)[space.interior]
    return np.linalg.solve(A[space.interior][:, space.interior].toarray(), (loads + hidden).T).T


def exact_prediction(
    rng: Generator, problem: elliptic.Problem, solve: Callable, lengths: list[int], tasks: int
) -> Array:
    """The relative rms H1 error over queries, as (lengths, tasks), when `solve(G, b)` finds z from exact pairs."""
    gram, errors = problem.family.space.gram("H1"), np.empty((len(lengths), tasks))
    for task in range(tasks):
        z = problem.tasks.draw(rng)
        prompt, query = problem.prompt(rng, z, lengths[-1]), problem.moment_prompt(z).solutions
        systems = [encode(problem.family, prompt[:pairs]) for pairs in lengths]
        squares = [problem.prediction_mse(solve(system.G, system.b), z, gram) for system in systems]
        errors[:, task] = np.sqrt(np.divide(squares, np.sum(query * (query @ gram))))
    return errors


def dropped_potential(rng: Generator, cells: int, potentials: list[float], keep: bool) -> tuple[float, list]:
    """The error in z with one unknown and V = 12, and the relative error on the square for each potential.

    The pairs are solved with V, and encoded without it unless `keep`.
    """

    def error(space: FiniteElements, modes: list, z: Array, V: float) -> Array:
        truth = EllipticFamily(space, a_modes=modes, V=V)
        loads = rng.standard_normal((4, space.size)) @ space.mass()
        assumed = truth if keep else EllipticFamily(space, a_modes=modes)
        return solve_ridge(encode(assumed, Prompt(loads, elliptic.predict(truth, z, loads)))) - z

    (smallest,) = error(elliptic.finite_elements("interval", 2), [1.0], np.zeros(1), V=12.0)
    square, z = elliptic.finite_elements("square", cells), rng.uniform(-0.15, 0.15, 6)
    return abs(smallest), [relative(error(square, elliptic.cosine_modes(6, 2), z, V), z) for V in potentials]


def finer_mesh(
    seed: int, estimators: Collection, cells: list[int], finest: int | None, tasks: int, short: int, long: int
) -> tuple[Array, Array]:
    """|z_hat - z| from pairs solved on the `finest` mesh, or on the encoder's own if that is None.

    Returns (estimators, cells, tasks) for `short` prompts, and (estimators, tasks) for `long` ones on cells[1].
    """
    rng, truth = np.random.default_rng(seed), elliptic.reference_problem(cells=finest) if finest else None
    problems = [elliptic.reference_problem(cells=count) for count in cells]
    errors, long_errors = np.zeros((len(estimators), len(cells), tasks)), np.zeros((len(estimators), tasks))
    for task in range(tasks):
        z = problems[0].tasks.draw(rng)
        for j, problem in enumerate(problems):
            pairs = problem.prompt(np.random.default_rng([seed, 1, task]), z, long, solved_on=truth)
            for i, estimate in enumerate(estimators):
                errors[i, j, task] = np.linalg.norm(estimate(problem.family, pairs[:short]).z - z)
                if j == 1:
                    long_errors[i, task] = np.linalg.norm(estimate(problem.family, pairs).z - z)
    return errors, long_errors
