"""Distributions of tasks and loads, and the prompts drawn from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from elliptic.arrays import Array, Matrix, checked, not_negative
from elliptic.elements import finite_elements
from elliptic.family import EllipticFamily, Family
from elliptic.modes import cosine_modes, sine_modes
from elliptic.prompt import Prompt
from iclpde_errors import InputError

Case = Literal["source", "operator", "joint"]
CASES: tuple[Case, ...] = ("source", "operator", "joint")
Noisy = Literal["f", "u"]


class Box:
    """The coefficient vectors between `low` and `high`; as a distribution, the uniform one."""

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self.low, self.high = np.broadcast_arrays(np.asarray(low, np.float64), np.asarray(high, np.float64))
        if self.low.ndim != 1 or not (self.low <= self.high).all():
            raise InputError(
                f"The box runs from {self.low} to {self.high}, but low <= high is needed, "
                "with an entry for each coefficient."
            )

    @property
    def mean(self) -> Array:
        return (self.low + self.high) / 2

    def draw(self, rng: np.random.Generator) -> Array:
        return rng.uniform(self.low, self.high)


class Gaussian:
    """mean + sum_j xi_j modes[j] with standard normal xi_j. It serves for tasks and for load vectors."""

    def __init__(self, modes: ArrayLike, mean: ArrayLike | None = None) -> None:
        self.modes = checked("modes", modes, ("modes", "length"))
        length = self.modes.shape[1]
        self.mean = np.zeros(length) if mean is None else checked("mean", mean, (length,))

    def draw(self, rng: np.random.Generator, *count: int) -> Array:
        return self.mean + rng.standard_normal((*count, len(self.modes))) @ self.modes


@dataclass(frozen=True, eq=False)
class Problem[FamilyKind: Family, TaskKind: Box | Gaussian]:
    """A family, with the distributions of its tasks z and of its load vectors."""

    family: FamilyKind
    tasks: TaskKind
    loads: Gaussian

    def __post_init__(self) -> None:
        checked("The tasks' mean", self.tasks.mean, (self.family.size,))
        self.family.checked_loads("The loads' mean", self.loads.mean, ())

    def moment_prompt(self, z: ArrayLike) -> Prompt:
        """Exact pairs such that a quadratic summed over them is its expectation over one random pair.

        The first pair has the mean load and the hidden source, and the others have one load mode each.
        """
        z = checked("z", z, (self.family.size,))
        loads = np.vstack([self.loads.mean, self.loads.modes])
        weights = np.eye(1, len(loads))[0]
        return Prompt(loads, self.family.solver(z)(self.family.forcing(z, loads, weights)), weights)

    def sigma(self, noisy: Noisy, level: float) -> float:
        """The deviation of noise that is `level` times the rms entry of f or u, taken at the mean task."""
        return not_negative("The noise level", level) * self._rms[_checked_side(noisy)]

    def prompt(
        self,
        rng: np.random.Generator,
        z: ArrayLike,
        pairs: int,
        *,
        noisy: Noisy = "u",
        sigma: float = 0.0,
        solved_on: Problem | None = None,
    ) -> Prompt:
        """Draw pairs for the task z, with white noise of deviation `sigma` on the loads or on the solutions.

        `solved_on` is the same problem on a finer mesh, whose solutions are then interpolated on this one.
        """
        if pairs < 1:
            raise InputError(f"Got {pairs} pairs, but a prompt needs at least one.")
        z = checked("z", z, (self.family.size,))
        weights = np.column_stack([np.ones(pairs), rng.standard_normal((pairs, len(self.loads.modes)))])
        loads = weights[:, 1:] @ self.loads.modes + self.loads.mean
        if solved_on is not None:
            solutions = weights @ self._transfer(solved_on, solved_on.moment_prompt(z))
        elif pairs > weights.shape[1]:  # u is linear in f, so each mode is solved for once
            solutions = weights @ self.moment_prompt(z).solutions
        else:
            solutions = self.family.solver(z)(self.family.forcing(z, loads))
        observed = {"f": loads[:, : self.family.rows], "u": solutions}[_checked_side(noisy)]
        if not_negative("sigma", sigma):
            observed += sigma * rng.standard_normal(observed.shape)
        return Prompt(loads, solutions)

    def prediction_mse(self, estimate: ArrayLike, z: ArrayLike, gram: Matrix = None) -> float:
        """E |u_hat - u|^2 over a random query, in the norm with matrix `gram` (default Euclidean)."""
        gap = self.moment_prompt(estimate).solutions - self.moment_prompt(z).solutions
        return float(np.sum(gap * (gap if gram is None else gap @ gram)))

    def _transfer(self, finer: Problem, pairs: Prompt) -> Array:
        if not (
            isinstance(self.family, EllipticFamily)
            and isinstance(finer.family, EllipticFamily)
            and len(finer.loads.modes) == len(self.loads.modes)
        ):
            raise InputError("solved_on must be the same elliptic family and loads on another mesh.")
        space = self.family.space
        if finer not in self._probes:
            self._probes[finer] = finer.family.space.probe(space.nodes, fixed=True)
        values = finer.family.space.evaluate(self._probes[finer], pairs.solutions, pairs.loads, pairs.weights)
        return space.interpolate(values)

    @cached_property
    def _probes(self) -> dict[Problem, Array]:
        return {}

    @cached_property
    def _rms(self) -> dict[str, float]:
        pairs = self.moment_prompt(self.tasks.mean)
        sides = {"f": pairs.loads[:, : self.family.rows], "u": pairs.solutions}
        return {name: float(np.sqrt(np.sum(side**2) / side.shape[1])) for name, side in sides.items()}


def reference_problem(
    case: Case = "operator",
    *,
    cells: int = 12,
    spread: float = 0.15,
    element: str = "P1",
    dimension: int = 2,
    a_modes: int = 6,
) -> Problem[EllipticFamily, Box]:
    """The unit square with loads of 16 sine modes, and z uniform on [-spread, spread]^K.

    The "operator" case has a = 1 + six cosine modes and V = 20 (1 + two cosine modes), so K = 8. The "source"
    case has a = 1, V = 20 and a hidden source of 10 times three cosine modes. The "joint" case has all 11.
    `dimension` 1 and 3 give the interval and the cube, and `a_modes` replaces the six.
    """
    if case not in CASES:
        raise InputError(f"The case is {case!r}, but one of {', '.join(CASES)} is needed.")
    space = finite_elements(("interval", "square", "cube")[dimension - 1], cells, element)
    family = EllipticFamily(
        space,
        a_modes=cosine_modes(0 if case == "source" else a_modes, dimension),
        V=20.0,
        V_modes=cosine_modes(0 if case == "source" else 2, dimension, amplitude=20.0),
        source_modes=cosine_modes(0 if case == "operator" else 3, dimension, amplitude=10.0),
    )
    loads = Gaussian([space.load(mode) for mode in sine_modes(16, dimension)])
    return Problem(family, Box(np.full(family.size, -spread), spread), loads)


def _checked_side(noisy: str) -> str:
    if noisy not in ("f", "u"):
        raise InputError(f"The noise is on {noisy!r}, but 'f' or 'u' is needed.")
    return noisy
