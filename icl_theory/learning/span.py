"""The weak form, learned: exact pairs give each task's matrix A, and a family's matrices span few directions.

The solution operators A^-1 span many more, so where this applies it is far more accurate than their law.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from icl_theory.learning.completion import completed

MOST_TASKS, MOST_ROWS = 400, 8000
MOST_POINTS = 128  # independent ones
ROUND_OFF = 1e-13

Pairs = tuple[NDArray, NDArray]  # f and u, as rows


@dataclass(frozen=True, eq=False)
class MatrixSpan:
    """f `to_f` = [u `to_u`, 1] A, where A = mean + sum_k z_k modes[k] + errors of the size `error`, and z ~ N(0, I).

    The last row of A is a hidden source.
    """

    to_f: NDArray
    to_u: NDArray
    from_u: NDArray
    mean: NDArray
    modes: NDArray
    error: float

    @classmethod
    def of(cls, tasks: Sequence[Pairs], held_out: Sequence[Pairs]) -> Self | None:
        """None unless u determines f, and the prompts show enough of their matrices."""
        longest = max(len(f) for f, _ in tasks)
        some = [pairs for pairs in tasks if len(pairs[0]) == longest][: 1 + 4096 // longest]
        (to_f, _), (to_u, from_u) = (_whitening(np.vstack(side)) for side in zip(*some, strict=True))
        d = to_u.shape[1]
        if not to_f.shape[1] == d <= MOST_POINTS:
            return None

        def systems(group: Sequence[Pairs]) -> list[Pairs]:
            """With exactly d pairs, a prompt shows its matrix only if there is no source."""
            return [(np.c_[u @ to_u, np.full(len(u), d != longest)], f @ to_f) for f, u in group]

        def matrices(group: Sequence[Pairs]) -> NDArray:
            whole = [system for system in systems(group[:MOST_TASKS]) if len(system[0]) >= d + (d < longest)]
            return np.array([np.linalg.lstsq(*system)[0] for system in whole])

        known, others = matrices(tasks), matrices(held_out)
        if incomplete := min(len(known), len(others)) < 2:
            known, error = completed(systems(tasks[: MOST_ROWS // longest]))
        mean = known.mean(0)
        _, sizes, directions = np.linalg.svd((known - mean).reshape(len(known), -1), full_matrices=False)
        if incomplete:
            kept = sizes >= ROUND_OFF * sizes[0]
            sizes, directions = sizes[kept], directions[kept]
        else:
            missed = (others - mean).reshape(len(others), -1)
            error = float(np.sqrt(np.mean((missed - missed @ directions.T @ directions) ** 2)))
        modes = (sizes[:, None] * directions).reshape(-1, *mean.shape) / len(known) ** 0.5
        return cls(to_f, to_u, from_u, mean, modes, max(error, ROUND_OFF))

    def predict(self, f: NDArray, u: NDArray, new_f: NDArray) -> tuple[NDArray, NDArray]:
        """u for the new loads, and its variance, which grows with the prompt's misfit."""
        rank, d = len(self.modes), self.mean.shape[1]
        Q, R = np.linalg.qr(np.c_[u @ self.to_u, np.ones(len(u))])
        tests = np.linalg.pinv(R) @ Q.T / self.error  # make the errors of the equations independent
        rows = tests @ Q @ R
        G, b = (rows @ self.modes).reshape(rank, -1).T, (tests @ f @ self.to_f - rows @ self.mean).ravel()
        factor = np.linalg.qr(
            np.block([[G, b[:, None]], [np.eye(rank), np.zeros((rank, 1))], [np.zeros(rank + 1)]]), "r"
        )
        root, chi_squared = factor[:rank, :rank], factor[rank, rank] ** 2
        A = self.mean + np.tensordot(solve_triangular(root, factor[:rank, rank]), self.modes, 1)

        inverse = np.linalg.pinv(A[:-1], rtol=0) @ self.from_u
        solutions = (new_f @ self.to_f - A[-1]) @ inverse
        y = np.c_[solutions @ self.to_u, np.ones(len(new_f))]
        changes = solve_triangular(root, (y @ self.modes @ inverse).reshape(rank, -1), trans="T")
        variances = np.sum(changes**2, 0).reshape(solutions.shape)
        variances += self.error**2 * np.outer(np.sum(y**2, 1), np.sum(inverse**2, 0))
        return solutions, variances * max(1.0, chi_squared / max(1, len(R) * d))


def _whitening(rows: NDArray) -> tuple[NDArray, NDArray]:
    """To coordinates in which the rows have the second moment I, and back."""
    _, sizes, directions = np.linalg.svd(rows / len(rows) ** 0.5, full_matrices=False)
    kept = sizes > ROUND_OFF * sizes[0]
    return directions[kept].T / sizes[kept], sizes[kept, None] * directions[kept]
