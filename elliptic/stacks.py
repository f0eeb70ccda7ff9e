"""The matrices A_k of a family, stored so that sums and products over all of them are fast."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

from elliptic.arrays import Array, Matrix
from elliptic.threads import in_threads

STACKED_ROWS = 2**14  # a product with a stack of this height still fits in the cache


class StackedModes:
    """Small matrices are stacked, so that one sparse product serves many. A large one is a stack by itself."""

    def __init__(self, modes: Sequence[Matrix] | Array, rows: int) -> None:
        self.rows = rows
        self.matrices = [sparse.csr_array(mode, dtype=np.float64, copy=True) for mode in modes]
        for matrix in self.matrices:
            matrix.sum_duplicates()  # sorts the indices, which SciPy must not do once they are shared
        for one, other in pairwise(self.matrices):  # storing equal patterns once saves a third of the memory
            if np.array_equal(one.indptr, other.indptr) and np.array_equal(one.indices, other.indices):
                other.indices, other.indptr = one.indices, one.indptr
        count = max(1, STACKED_ROWS // rows)
        self._stacks = {  # by the number of their first matrix
            k: sparse.vstack(self.matrices[k : k + count], format="csr") if count > 1 else self.matrices[k]
            for k in range(0, len(modes), count)
        }

    def added_to(self, base: sparse.csr_array, weights: Array) -> sparse.csr_array:
        """base + sum_k weights[k] A_k."""
        A, identity = base.copy(), sparse.eye_array(self.rows, format="csr")
        for k, stack in self._stacks.items():
            w = weights[k : k + stack.shape[0] // self.rows]
            A = A + (w[0] * stack if len(w) == 1 else sparse.kron(w[None], identity, "csr") @ stack)
        return A

    def multiply(self, solutions: Array, out: Array) -> None:
        """out[k, i] = A_k u_i."""
        u = np.ascontiguousarray(solutions.T)

        def fill(k: int) -> None:
            products = (self._stacks[k] @ u).reshape(-1, self.rows, len(solutions))
            out[k : k + len(products)] = products.transpose(0, 2, 1)

        in_threads(fill, list(self._stacks), u.size)
