"""A prompt: pairs of a load vector and the solution observed for it."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from elliptic.arrays import Array, checked
from elliptic.family import Family
from iclpde_errors import InputError


class Prompt:
    """`loads` (pairs, rows) holds the integrals of f_i against the basis, `solutions` the u_i's coefficients.

    A load may go on with the pair's own values on the boundary. `weights` multiplies the source and the boundary
    data that all pairs share, pair by pair. It is 1 except in pairs that are linear combinations of others.
    """

    def __init__(self, loads: ArrayLike, solutions: ArrayLike, weights: ArrayLike | None = None) -> None:
        if not np.size(loads):
            raise InputError("The prompt is empty, but at least one pair (f, u) is needed. Add a pair.")
        self.loads = checked("loads", loads, ("pairs", "rows"))
        pairs = len(self.loads)
        self.solutions = checked("solutions", solutions, (pairs, "unknowns"))
        self.weights = np.ones(pairs) if weights is None else checked("weights", weights, (pairs,))

    def __len__(self) -> int:
        return len(self.loads)

    def __getitem__(self, pairs: slice) -> Prompt:
        return Prompt(self.loads[pairs], self.solutions[pairs], self.weights[pairs])

    def require_shape(self, family: Family) -> None:
        rows, unknowns = family.rows, family.unknowns
        if self.loads.shape[1] not in (rows, family.load_size) or self.solutions.shape[1] != unknowns:
            raise InputError(
                f"The prompt has loads of length {self.loads.shape[1]} and solutions of length "
                f"{self.solutions.shape[1]}, but the family needs {rows} and {unknowns}. "
                "Give a row per pair, without the nodes where u is given."
            )

    def condensed(self) -> Prompt:
        """Orthonormal combinations of the pairs, one per independent load, strongest first.

        White noise stays white, and the combinations left out have no load and no source, so they hold only
        noise. Estimates from instruments or from the likelihood are unchanged, and their cost stops growing
        with the number of pairs.
        """
        # Integrals, boundary values and weights are scaled alike, so that none is lost in another's round-off.
        blocks = [*np.hsplit(self.loads, [self.solutions.shape[1]]), self.weights[:, None]]
        basis = _column_space(np.hstack([block / (np.linalg.norm(block) or 1.0) for block in blocks]))
        if not basis.size:
            return self
        return Prompt(basis.T @ self.loads, basis.T @ self.solutions, basis.T @ self.weights)


def _column_space(matrix: Array) -> Array:
    """An orthonormal basis, from a pivoted Cholesky factorisation of the smaller Gram matrix."""
    tall = len(matrix) > matrix.shape[1]
    factor, pivots, rank, _ = lapack.dpstrf(matrix.T @ matrix if tall else matrix @ matrix.T, lower=True)
    spanning = matrix[:, pivots[:rank] - 1] if tall else np.tril(factor)[np.argsort(pivots), :rank]
    return np.linalg.qr(spanning)[0]
