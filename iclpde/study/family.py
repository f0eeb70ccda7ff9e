"""A family of tasks, made ready for the main theorem, with transformer weights that are fixed for it.

Coefficients are rescaled to y in [-1, 1]^K, so that the ridge and the plots do not depend on their units.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice

import numpy as np

from elliptic import Box, Problem, coercivity, encode
from elliptic.arrays import Array, Matrix, checked
from elliptic.linear import definite_solver
from icl_theory import Geometry, normal_matrix
from icl_theory.bounds import is_definite
from iclpde.study.constants import informative_tests, omega
from iclpde_errors import InputError

PILOT_TASKS, PILOT_PROMPTS, PILOT_SEED = 24, 96, 2**40
MOST_COEFFICIENTS, MOST_ENTRIES = 256, 2 * 10**8


@dataclass(frozen=True, eq=False)
class Task:
    """One task. A pair, or a query, is a combination of the mean load and the load modes: see `equations`."""

    y: Array
    solutions: Array  # (1 + load modes, d)
    blocks: Array  # (1 + load modes, R, K + 1): the equations [G, b] of each

    def equations(self, rng: np.random.Generator, pairs: int, condensed: bool = False) -> tuple[Array, Array]:
        """G and the exact b of a random prompt. A condensed one has fewer rows, but the same G^T G."""
        weights = rng.standard_normal((pairs, len(self.blocks)))
        weights[:, 0] = 1.0
        rows = np.tensordot(np.linalg.qr(weights, mode="r") if condensed else weights, self.blocks, axes=1)
        rows = rows.reshape(-1, rows.shape[-1])
        return rows[:, :-1], rows[:, -1]


class Study:
    """Tasks uniform on a box, with white noise on f whose deviation is `noise` times the rms load.

    Errors are in the energy norm of the box's centre, relative to the rms solution. `tests` is a matrix W, by
    default a few informative test vectors. `finer` is the same problem in a larger space that contains this
    one. Its solutions stand in for the PDE's; without it, the Galerkin error is left out.
    """

    def __init__(
        self,
        problem: Problem,
        noise: float = 0.01,
        *,
        tests: Array | None = None,
        finer: Problem | None = None,
    ) -> None:
        family, box = problem.family, problem.tasks
        _check(problem)
        self.problem, self.finer, self.sigma = problem, finer, problem.sigma("f", noise)
        self.centre, self.radius = box.mean, (box.high - box.low) / 2
        self.gram: Matrix = family.matrix(self.centre)
        if finer is not None:
            self.prolongation = family.space.probe(finer.family.space.nodes)
            self.finer_gram = finer.family.matrix(self.centre)
            self.gram = (self.prolongation.T @ self.finer_gram @ self.prolongation).tocsr()
        self.alpha = coercivity(family, box, self.gram)
        if not self.alpha > 0:
            raise InputError(
                f"The operator is not positive definite on the whole range of tasks (alpha = "
                f"{self.alpha:.3g}), as the theorem needs. Narrow the ranges, or raise the known part of a."
            )

        self._solve_gram = definite_solver(self.gram)
        self._pilot_ys = np.random.default_rng(PILOT_SEED).uniform(-1, 1, (PILOT_TASKS, family.size))
        if tests is None:
            prompts = [problem.moment_prompt(self.z(y)) for y in self._pilot_ys[:2]]
            tests = informative_tests(np.hstack([family.columns(p.solutions, p.weights) for p in prompts]))
        self.tests = checked("The test functions", tests, (family.rows, "functions"))
        self.noise_root = np.linalg.qr(self.sigma * self.tests)[1]  # C = root^T root, for one pair
        self._gains: dict[tuple[int, float], tuple[Array, Array]] = {}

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
        """The tasks from which the weights are set. They are not among those on which errors are measured."""
        return [self.task(y) for y in self._pilot_ys]

    @cached_property
    def scale(self) -> float:
        """The rms norm of a solution."""
        return float(np.sqrt(np.mean([self.squared_norm(task.solutions) for task in self.pilots])))

    @cached_property
    def pair_moment(self) -> Array:
        """E G_i^T G_i, over tasks too."""
        return np.mean([normal_matrix(task.blocks[..., :-1]).sum(axis=0) for task in self.pilots], axis=0)

    @cached_property
    def largest_entry(self) -> float:
        """The greatest deviation of an entry of G. Temperatures are multiples of it."""
        return float(max(np.linalg.norm(task.blocks[..., :-1], axis=0).max() for task in self.pilots))

    @cached_property
    def ridge(self) -> float:
        """The noise variance over the prior's, 1/3. Without noise it is 0, unless z is not identifiable."""
        least = 0.0 if is_definite(self.pair_moment) else 1e-9 * np.trace(self.pair_moment)
        return float(max(3 * np.sum(self.noise_root**2) / self.tests.shape[1], least))

    def preconditioner(self, pairs: int, ridge: float) -> tuple[Array, Array]:
        """The root of a fixed B = root^T root, and the eigenvalues of B H on the pilot prompts, at most 1.

        B is a multiple of (E H)^-1. It could be twice as large before any pilot diverged.
        """
        if (pairs, ridge) not in self._gains:
            rng, size = np.random.default_rng(PILOT_SEED + 1), len(self.centre)
            root = np.linalg.inv(np.linalg.cholesky(pairs * self.pair_moment + ridge * np.eye(size)))
            prompts = (task.equations(rng, pairs, True) for task in islice(cycle(self.pilots), PILOT_PROMPTS))
            gains = np.linalg.eigvalsh([root @ normal_matrix(G, ridge) @ root.T for G, _ in prompts])
            self._gains[pairs, ridge] = root / np.sqrt(gains.max()), gains / gains.max()
        return self._gains[pairs, ridge]

    def layers(self, pairs: int, accuracy: float) -> int:
        """The depth at which linear heads shrink the error by `accuracy` on nine pilot prompts in ten."""
        slowest = np.quantile(self.preconditioner(pairs, self.ridge)[1][:, 0], 0.1)
        return int(np.ceil(np.log(accuracy) / np.log1p(-np.clip(slowest, 1e-6, 0.5))))

    @cached_property
    def omega(self) -> tuple[Array, float]:
        """(S, omega at H = S). As omega^2 is monotone and linear in H^-1, this bounds it for every H."""
        S = self.pair_moment + self.ridge / 16 * np.eye(len(self.centre))
        return S, omega(self.problem.family, self.gram, np.linalg.inv(S) * np.outer(self.radius, self.radius))

    def geometry(self, task: Task) -> tuple[Geometry, Array]:
        """The theorem's constants but omega, and c with |u_hat - u|^2 = |e|^2 + 2 c . e + eps_Gal.

        Here e is the distance from u_hat to the Galerkin solution, for each load mode.
        """
        family, z, units = self.problem.family, self.z(task.y), np.outer(self.radius, self.radius)
        columns = family.columns(task.solutions, np.eye(len(task.solutions))[0])
        J = family.solver(z)(columns)
        XJ = (self.gram @ J.reshape(-1, family.unknowns).T).T
        Sigma_J = J.reshape(len(z), -1) @ XJ.reshape(len(z), -1).T
        Sigma_q = np.tensordot(columns, self._solve_gram(columns), axes=((1, 2), (1, 2)))
        galerkin, cross = 0.0, np.zeros_like(task.solutions)
        if self.finer is not None:
            gap = self.prolongation @ task.solutions.T - self.finer.moment_prompt(z).solutions.T
            weighted = self.finer_gram @ gap
            galerkin, cross = np.sqrt(np.sum(gap * weighted)), (self.prolongation.T @ weighted).T
        return Geometry(self.alpha, Sigma_q * units, galerkin, Sigma_J * units, room=1 - abs(task.y)), cross


def _check(problem: Problem) -> None:
    family, box = problem.family, problem.tasks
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
