"""The misfit between a model's solutions and observed values under a model of the noise, and its derivatives."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from elliptic.arrays import Array
from elliptic.family import EllipticFamily
from elliptic.instruments import Information
from elliptic.linear import Solver, dense
from elliptic.noise import Noise
from elliptic.observations import Observations
from elliptic.threads import MOST_THREADS, in_threads

MOST_ADJOINT_ENTRIES = 3 * 10**7
BLOCK_ENTRIES = 10**6  # of the derivatives that are formed at once, unless one pair has more
PLENTY = 1000  # values for each coefficient, past which their leverages are small enough to count as equal


@dataclass(frozen=True, eq=False)
class Misfit:
    """The residual r of each pair at z, and r^T C^-1 r for the covariance C of its noise.

    Errors in f are further unknowns c with a standard normal prior. They act on the observations through B, so that
    with the weights W, r^T C^-1 r is the least value of |W r - B c|^2 + |c|^2. J stands for d(residual)/dz.
    """

    family: EllipticFamily
    loads: Array
    data: Observations
    noise: Noise
    z: Array
    _inverses: dict[int, Array] = field(
        default_factory=dict, init=False
    )  # small matrices, kept for each pair
    _projectors: dict[int, Array] = field(default_factory=dict, init=False)

    @property
    def solver(self) -> Solver:
        return self.family.solver(self.z)

    @cached_property
    def solutions(self) -> Array:
        return self.solver(self.family.forcing(self.z, self.loads))

    @cached_property
    def residual(self) -> Array:
        """(pairs, places), and 0 for a value that has no weight."""
        return np.where(self.noise.weights > 0, self.data.values - self.data.observe(self.solutions), 0)

    @property
    def model(self) -> Array:
        """Its u at the places, and NaN in the gaps."""
        return self.data.given - self.data.values + self.data.observe(self.solutions)

    @cached_property
    def whitened(self) -> Array:
        return np.array([self.whiten(pair, row[None])[0] for pair, row in enumerate(self.residual)])

    @cached_property
    def squared(self) -> float:
        return float(np.sum(self.whitened**2))

    def whiten(self, pair: int, rows: Array) -> Array:
        """[W r - B c, c] for each row r. The inner products of the results are those under C^-1."""
        rows = self._weighted(pair, rows)
        if self.noise.source is None:
            return rows
        B, inverse = self._source_effects(pair)
        c = rows @ B.T @ inverse
        return np.hstack([rows - c @ B, c])

    def columns(self, pairs: slice) -> Array:
        """The loads (K, pairs, rows) whose solutions make J."""
        solutions = self.mended_solutions[pairs]
        return self.family.columns(solutions, np.ones(len(solutions)), self.loads[pairs])

    def blocks(self, width: int = 0) -> list[slice]:
        """Runs of pairs for which K + `width` load vectors each take little memory."""
        step = max(1, BLOCK_ENTRIES // ((self.family.size + width) * self.family.rows))
        return [slice(start, min(start + step, len(self.loads))) for start in range(0, len(self.loads), step)]

    @cached_property
    def gradient(self) -> Array:
        """J^T C^-1 r, by one adjoint solve for each pair."""
        weights = self.noise.weights
        adjoints = self.solver(self.data.spread(weights * self.whitened[:, : weights.shape[1]]))
        return np.sum([np.tensordot(self.columns(pairs), adjoints[pairs]) for pairs in self.blocks()], axis=0)

    def gram(self) -> Array:
        """J^T C^-1 J. Each thread forms J for a few pairs at a time, so memory does not grow with the prompt."""
        blocks, respond = self.blocks(), self._response()

        def lane(first: int) -> Array:
            total = np.zeros((self.family.size, self.family.size))
            for _, rows in self._jacobians(blocks[first::MOST_THREADS], respond):
                total += rows @ rows.T
            return total

        lanes = range(min(len(blocks), MOST_THREADS))
        return np.sum(in_threads(lane, lanes, self.family.size * self.family.rows), axis=0)

    def spare(self, gram: Array) -> Array:
        """One less the leverage: the share of each value's noise that the fit leaves in the residual."""
        root, seen = Information(gram).root, self.noise.weights > 0
        spare = seen.astype(np.float64)
        if seen.sum() > PLENTY * self.family.size:
            spare *= 1 - root.shape[1] / seen.sum()
        else:
            for pair, rows in self._jacobians(self.blocks(), self._response()):
                spare[pair] -= np.sum((root.T @ rows[:, : seen.shape[1]]) ** 2, 0)
        for pair in range(len(spare)) if self.noise.source else ():
            B, inverse = self._source_effects(pair)
            spare[pair] -= np.sum(inverse @ B * B, 0)
        return spare.clip(0)

    def _jacobians(self, blocks: list[slice], respond: Solver) -> Iterator[tuple[int, Array]]:
        """Each pair's whitened J^T."""
        for pairs in blocks:
            columns = self.columns(pairs)
            rows = respond(columns.reshape(-1, self.family.rows)).reshape(*columns.shape[:2], -1)
            for pair in range(pairs.start, pairs.stop):
                yield pair, self.whiten(pair, rows[:, pair - pairs.start])

    def _response(self) -> Solver:
        """Loads to observed values. A is symmetric, so with few sensors it is cheaper to solve for those."""
        most = min(self.family.size * len(self.loads), MOST_ADJOINT_ENTRIES // self.family.rows)
        solver, probe = self.solver, self.data.probe  # factored here, once for all threads
        if probe is None or probe.shape[0] > most:
            return lambda loads: self.data.observe(solver(loads))
        adjoints = solver(dense(probe))
        return lambda loads: loads @ adjoints.T

    def _weighted(self, pair: int, rows: Array) -> Array:
        weights, patterns = self.noise.weights[pair], self.noise.patterns
        if patterns is None:
            return rows * weights
        basis = patterns * weights
        if pair not in self._projectors:
            self._projectors[pair] = np.linalg.pinv(basis @ basis.T, hermitian=True, rtol=1e-10)
        return (rows * weights) @ basis.T @ self._projectors[pair] @ basis

    @cached_property
    def _source_solutions(self) -> Array:
        assert self.noise.source
        return self.solver(self.noise.source.loads)

    def _source_effects(self, pair: int) -> tuple[Array, Array]:
        """B^T and (I + B^T B)^-1."""
        assert self.noise.source
        B = self._weighted(pair, self.noise.source.roots[pair] @ self.data.observe(self._source_solutions))
        if pair not in self._inverses:
            self._inverses[pair] = np.linalg.inv(np.eye(len(B)) + B @ B.T)
        return B, self._inverses[pair]

    @cached_property
    def mended_solutions(self) -> Array:
        """For the likeliest true f. With the noisy f in J, the noise would bias the estimate."""
        if self.noise.source is None:
            return self.solutions
        c = self.whitened[:, None, len(self.data.places) :]
        return self.solutions + (c @ self.noise.source.roots)[:, 0] @ self._source_solutions
