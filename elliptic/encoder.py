"""The weak-form system G z = b of a prompt, and choices of test functions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky, eigh, solve_triangular
from scipy.sparse.linalg import eigsh

from elliptic.arrays import Array, Matrix, checked
from elliptic.family import Family
from elliptic.linear import DENSE_LIMIT, Solver, dense
from elliptic.projection import nominal
from elliptic.prompt import Prompt
from elliptic.space import Space
from iclpde_errors import InputError

# None for all the basis functions, a matrix W (rows, R), or a function that applies W^T along the last axis.
type Tests = Array | Solver | None
RANK_TOLERANCE = 1e-11  # on singular values, with the columns of G scaled to unit length


@dataclass(frozen=True, eq=False)
class WeakSystem:
    """Row i R + r of G (pairs R, K) and of b belongs to pair i and test function r."""

    G: Array
    b: Array

    @cached_property
    def null_directions(self) -> Array:
        """Orthonormal rows that span the null space of G: the changes of z that leave G z as it is."""
        triangle = np.asarray(np.linalg.qr(self.G, mode="r"))
        lengths = column_lengths(triangle)
        _, singular, right = np.linalg.svd(triangle / lengths)
        unseen = right[np.sum(singular > RANK_TOLERANCE * singular.max(initial=0)) :] / lengths
        return np.linalg.qr(unseen.T)[0].T

    @property
    def rank(self) -> int:
        return self.G.shape[1] - len(self.null_directions)


def encode(family: Family, prompt: Prompt, tests: Tests = None) -> WeakSystem:
    """G_i = W^T [-Phi, A_1 u_i, ..., A_K u_i] and b_i = W^T (f_i + f_0 - A_0 u_i), stacked over the pairs.

    With values g_i on the boundary, A_k u_i becomes A_k u_i + B_k g_i, for k = 0 too.
    """
    prompt.require_shape(family)
    family.require_modes()
    G = family.columns(prompt.solutions, prompt.weights, prompt.loads)
    b = (
        family.forcing(np.zeros(family.size), prompt.loads, prompt.weights)
        - (family.base @ prompt.solutions.T).T
    )
    if callable(tests):
        G, b = tests(G), tests(b)
    elif tests is not None:
        W = checked("The test functions", tests, (family.rows, "functions"))
        G, b = G.reshape(-1, family.rows) @ W, b @ W
    return WeakSystem(G.reshape(family.size, -1).T, b.ravel())


def smooth_tests(space: Space, count: int) -> Array:
    """The `count` smoothest eigenfunctions of the Laplacian, orthonormal in L2."""
    if not 0 < count <= space.size:
        raise InputError(f"Got {count} test functions, but the space has room for 1 to {space.size}.")
    stiffness, mass = space.stiffness(), space.mass()
    if space.size <= max(DENSE_LIMIT, 2 * count):
        return eigh(dense(stiffness), dense(mass), subset_by_index=(0, count - 1))[1]
    start = np.random.default_rng(0).standard_normal(space.size)
    return eigsh(stiffness.tocsc(), count, mass, sigma=0, v0=start)[1]


def whitened_tests(family: Family, z: Array | None = None) -> Solver:
    """W^T = A(z)^-1, which makes the residual of white noise on u nearly white. By default z is nominal."""
    return family.solver(nominal(family) if z is None else z)


def dual_tests(gram: Matrix) -> Array:
    """A dense W with W W^T = X^-1, for X = `gram`. Then |G z - b| measures the residual in the dual norm."""
    return solve_triangular(cholesky(dense(gram)), np.eye(gram.shape[0]))


def informative_tests(columns: Array, kept: float = 0.8) -> Array:
    """Few orthonormal test vectors that keep this share of the information about every direction of z.

    `columns` is (K, pairs, d), the equations of typical pairs before testing. White noise stays white.
    """
    flat = columns.reshape(len(columns), -1)
    lengths = np.linalg.norm(flat, axis=1, keepdims=True)
    _, singular, whitened = np.linalg.svd(flat / np.where(lengths > 0, lengths, 1), full_matrices=False)
    rank = np.sum(singular > 1e-6 * singular[0])
    if not rank:
        raise InputError(
            "The pairs say nothing. Give the loads a mode or a mean, and a, V or the source a mode that is not 0."
        )
    left, strength, tests = np.linalg.svd(whitened[:rank].reshape(-1, columns.shape[-1]), full_matrices=False)
    information = np.zeros((rank, rank))
    for count, seen in enumerate((left * strength).T, 1):
        information += seen.reshape(rank, -1) @ seen.reshape(rank, -1).T
        if np.linalg.eigvalsh(information)[0] >= kept:
            return tests[:count].T
    return tests.T


def column_lengths(matrix: Array) -> Array:
    """The scales that give each column unit length, so that ranks do not depend on the modes' units."""
    lengths = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    return np.where(lengths > 0, lengths, 1.0)
