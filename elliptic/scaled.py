"""A problem whose box of tasks is rescaled to y in [-1, 1]^K, so that nothing depends on the units of z."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elliptic.arrays import Array, Matrix, checked
from elliptic.constants import coercivity
from elliptic.elements import FiniteElements
from elliptic.encoder import encode, informative_tests
from elliptic.linear import definite_solver
from elliptic.problem import Box, Problem
from iclpde_errors import InputError

PILOT_TASKS, PILOT_SEED = 24, 2**40
MOST_COEFFICIENTS, MOST_ENTRIES = 256, 2 * 10**8
MOST_SIZE = 1e60  # of an equation, since the bound takes fourth powers


@dataclass(frozen=True, eq=False)
class Task:
    """One task. Each pair or query is the mean load plus a random combination of the load modes."""

    y: Array
    solutions: Array  # (1 + load modes, d): for the mean load and for each mode
    blocks: Array  # (1 + load modes, R, K + 1): the equations [G, b] of each

    def equations(self, rng: np.random.Generator, pairs: int, condensed: bool = False) -> tuple[Array, Array]:
        """G and the exact b of a random prompt. A condensed one has fewer rows, but the same G^T G."""
        weights = rng.standard_normal((pairs, len(self.blocks)))
        weights[:, 0] = 1.0
        rows = np.tensordot(np.linalg.qr(weights, mode="r") if condensed else weights, self.blocks, axes=1)
        rows = rows.reshape(-1, rows.shape[-1])
        return rows[:, :-1], rows[:, -1]


class ScaledProblem:
    """A symmetric, coercive problem in the coordinates y, with noise on f. `gram` is X = A(centre)."""

    def __init__(
        self,
        problem: Problem,
        noise: float = 0.01,
        *,
        tests: Array | None = None,
        finer: Problem | None = None,
    ) -> None:
        _check(problem)
        family, box = problem.family, problem.tasks
        self.problem, self.finer, self.sigma = problem, finer, problem.sigma("f", noise)
        self.centre, self.radius = box.mean, (box.high - box.low) / 2
        self.gram: Matrix = family.matrix(self.centre)
        if finer is not None:
            _check_finer(problem, finer)
            self._to_finer = family.space.probe(finer.family.space.nodes, fixed=True)
            self.prolongation = self._to_finer[:, : family.unknowns]
            self.finer_gram = finer.family.matrix(self.centre)
            self.gram = (self.prolongation.T @ self.finer_gram @ self.prolongation).tocsr()
        try:
            self._solve_gram, self.alpha = definite_solver(self.gram), coercivity(family, box, self.gram)
        except np.linalg.LinAlgError:  # X itself is not definite
            self.alpha = -np.inf
        if not self.alpha > 0:
            raise InputError(
                f"The operator is not positive definite on the whole range of tasks (alpha = "
                f"{self.alpha:.3g}), as the theorem needs. Narrow the ranges, or raise the known part of a."
            )

        self._pilot_ys = np.random.default_rng(PILOT_SEED).uniform(-1, 1, (PILOT_TASKS, family.size))
        if tests is None:
            prompts = [problem.moment_prompt(self.z(y)) for y in self._pilot_ys[:2]]
            columns = [family.columns(p.solutions, p.weights, p.loads) for p in prompts]
            tests = informative_tests(np.hstack(columns))
        self.tests = checked("The test functions", tests, (family.rows, "functions"))
        # A pair's noise has the covariance root^T root.
        self.noise_root = np.linalg.qr(self.sigma * self.tests)[1]

    def z(self, y: Array) -> Array:
        return self.centre + self.radius * y

    def task(self, y: Array) -> Task:
        pairs = self.problem.moment_prompt(self.z(y))
        system = encode(self.problem.family, pairs, self.tests)
        rows = np.column_stack([system.G * self.radius, system.b - system.G @ self.centre])
        return Task(y, pairs.solutions, rows.reshape(len(pairs), -1, len(y) + 1))

    def squared_norm(self, u: Array) -> float:
        return float(np.sum(u.T * (self.gram @ u.T)))

    @cached_property
    def pilots(self) -> list[Task]:
        """Tasks that describe the family. They are not among those on which errors are measured."""
        tasks = [self.task(y) for y in self._pilot_ys]
        signal, noise = abs(tasks[0].blocks[..., :-1]).max(initial=0), abs(self.noise_root).max(initial=0)
        if not (signal > 1 / MOST_SIZE and max(signal, noise) < MOST_SIZE):
            raise InputError(
                f"G has the size {signal:.3g} and its noise {noise:.3g}; needed {1 / MOST_SIZE:g} < G and both "
                f"below {MOST_SIZE:g}. Check the units and the noise, and that loads, modes and tests are not 0."
            )
        return tasks

    @cached_property
    def scale(self) -> float:
        """The rms norm of a solution."""
        return float(np.sqrt(np.mean([self.squared_norm(task.solutions) for task in self.pilots])))

    @cached_property
    def pair_moment(self) -> Array:
        """E G_i^T G_i, over tasks too."""
        blocks = [task.blocks[..., :-1] for task in self.pilots]
        return np.mean([(G.mT @ G).sum(axis=0) for G in blocks], axis=0)

    @cached_property
    def largest_entry(self) -> float:
        """The greatest deviation of an entry of G."""
        return float(max(np.linalg.norm(task.blocks[..., :-1], axis=0).max() for task in self.pilots))

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """The weights and loads to which a task's solutions belong."""
        pairs = self.problem.moment_prompt(self.centre)
        return pairs.weights, pairs.loads

    def query_moments(self, task: Task) -> tuple[Array, Array]:
        """Sigma_q = E G_q^T X^-1 G_q and Sigma_J = E J^T X J over the query, where J = -du/dy."""
        family, units = self.problem.family, np.outer(self.radius, self.radius)
        columns = family.columns(task.solutions, *self._moments)
        J = family.solver(self.z(task.y))(columns)
        XJ = (self.gram @ J.reshape(-1, family.unknowns).T).T
        Sigma_q = np.tensordot(columns, self._solve_gram(columns), axes=((1, 2), (1, 2)))
        return Sigma_q * units, J.reshape(family.size, -1) @ XJ.reshape(family.size, -1).T * units

    def galerkin_error(self, task: Task) -> tuple[float, Array]:
        """(eps, c) such that `task.solutions + e` has the squared error |e|^2 + 2 c . e + eps^2 on `finer`."""
        if self.finer is None:
            return 0.0, np.zeros_like(task.solutions)
        weights, loads = self._moments
        own = self.problem.family.space.evaluate(self._to_finer, task.solutions, loads, weights)
        gap = (own - self.finer.moment_prompt(self.z(task.y)).solutions).T
        weighted = self.finer_gram @ gap
        return np.sqrt(np.sum(gap * weighted)), (self.prolongation.T @ weighted).T


def _check(problem: Problem) -> None:
    family, box = problem.family, problem.tasks
    family.require_modes()
    if not isinstance(box, Box) or not (np.isfinite(box.high - box.low) & (box.low < box.high)).all():
        raise InputError(
            "The tasks must be uniform on a Box with finite ends and low < high, since the theorem needs a "
            "bounded set. Move any fixed coefficient into the known part."
        )
    entries = family.size * (1 + len(problem.loads.modes)) * family.unknowns
    if family.size > MOST_COEFFICIENTS or entries > MOST_ENTRIES:
        raise InputError(
            f"The family has {family.size} coefficients, and {entries:,} when multiplied by its loads and "
            f"unknowns. A rate study takes up to {MOST_COEFFICIENTS} and {MOST_ENTRIES:,}. Use a coarser "
            f"mesh or fewer modes."
        )
    for k, A in enumerate([family.base, *family.modes]):
        if family.rows != family.unknowns or abs(A - A.T).max() > 1e-10 * abs(A).max():
            raise InputError(
                f"The {family.rows} x {family.unknowns} matrix A_{k} is not symmetric, as the theorem needs. "
                "For such a family, measure the error of `elliptic.ridge` on drawn prompts instead."
            )


def _check_finer(problem: Problem, finer: Problem) -> None:
    own, other = problem.family, finer.family
    elements = all(isinstance(getattr(family, "space", None), FiniteElements) for family in (own, other))
    alike = own.size == other.size and len(problem.loads.modes) == len(finer.loads.modes)
    if not (elements and alike and own.unknowns <= other.unknowns):
        raise InputError(
            "`finer` must be the same finite-element problem, with the same modes and loads, in a larger "
            "space. Build it on a refined mesh, or leave it out."
        )
