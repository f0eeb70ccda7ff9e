"""Whitened instruments: the estimator for noise on u, and the Cramer-Rao bound that it attains."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from elliptic.arrays import Array, checked
from elliptic.encoder import encode
from elliptic.estimate import Estimate
from elliptic.family import Family
from elliptic.linear import unit_diagonal
from elliptic.problem import Box, Problem
from elliptic.projection import nominal, project
from elliptic.prompt import Prompt
from elliptic.threads import one_thread
from iclpde_errors import InputError

InnerSolver = Callable[[Array, Array, Array], ArrayLike]  # (Z, G, b) -> the z with Z^T G z = Z^T b
INFORMATION_TOLERANCE = 1e-13  # on eigenvalues of Z^T Z scaled to a unit diagonal


def direct_solve(Z: Array, G: Array, b: Array) -> Array:
    return np.linalg.lstsq(Z.T @ G, Z.T @ b, rcond=1e-15)[0]


class Information:
    """The matrix Z^T Z, split into the directions that it determines and those that it does not.

    The columns of `basis` (K, rank) span the determined directions, and Z @ basis has columns of unit length.
    At full rank `basis` is diagonal.
    """

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix
        scaled, self.scales = unit_diagonal(matrix)
        values, vectors = np.linalg.eigh(scaled)
        seen = values > INFORMATION_TOLERANCE * values[-1]
        self.determined = np.linalg.norm(vectors[:, ~seen], axis=1) < 1e-5  # for each coefficient
        vectors = vectors / self.scales[:, None]
        self.root = vectors[:, seen] / np.sqrt(values[seen])  # root @ root.T is a generalised inverse
        self.basis = np.diag(1 / self.scales) if seen.all() else self.root
        self.null_directions = np.linalg.qr(vectors[:, ~seen])[0].T

    @property
    def inverse(self) -> Array:
        return self.root @ self.root.T


def sensitivities(family: Family, z: Array, prompt: Prompt) -> Array:
    """J (pairs * unknowns, K), with J_i = A^-1 [-Phi, A_k u_i(z)] = -du_i/dz. It needs only the loads."""
    solver = family.solver(z)
    solutions = solver(family.forcing(z, prompt.loads, prompt.weights))
    return solver(family.columns(solutions, prompt.weights, prompt.loads)).reshape(family.size, -1).T


@one_thread()
def whitened_instruments(
    family: Family,
    prompt: Prompt,
    *,
    passes: int = 2,
    solve: InnerSolver = direct_solve,
    start: ArrayLike | None = None,
    box: Box | None = None,
) -> Estimate:
    """Estimate z from solutions with white noise of unknown size.

    Each pass tests the weak form with A^-1 at the current z, which gives G and b, and solves Z^T G z = Z^T b.
    The instruments Z are G with each noisy u_i replaced by the model's solution, so the noise causes no bias
    as pairs are added. The first pass starts from `start`, by default the nominal z; the second makes the
    estimate efficient.

    `solve(Z, G, b)` computes the pass's correction. It gets a system of full rank, with the columns of Z
    scaled to unit length, so the eigenvalues of Z^T G are of order K at most.
    """
    if passes < 1:
        raise InputError(f"Got {passes} passes, but at least one is needed. Two is the default.")
    prompt.require_shape(family)
    prompt = prompt.condensed()
    z = nominal(family, box) if start is None else checked("start", start, (family.size,))
    for _ in range(passes):
        step, information = _correction(family, prompt, z, solve)
        z, projected = project(family, z + step, information.matrix, box)
    return Estimate(z, information.null_directions, projected)


def _correction(family: Family, prompt: Prompt, z: Array, solve: InnerSolver) -> tuple[Array, Information]:
    Z = sensitivities(family, z, prompt)
    information = Information(Z.T @ Z)
    basis = information.basis
    if not basis.size:
        return np.zeros(len(z)), information
    Z = Z @ basis
    system = encode(family, prompt, family.solver(z))
    return basis @ np.asarray(solve(Z, system.G @ basis, system.b - system.G @ z)), information


def cramer_rao(family: Family, z: ArrayLike, prompt: Prompt, sigma: float) -> Array:
    """The least covariance of an unbiased estimate of z from these loads, under Gaussian noise on u."""
    J = sensitivities(family, checked("z", z, (family.size,)), prompt.condensed())
    information = Information(J.T @ J)
    if len(information.null_directions):
        raise InputError(
            f"These loads determine {information.root.shape[1]} of {family.size} coefficients, so the "
            "bound is infinite. Add pairs, or remove the modes that depend on others."
        )
    return sigma**2 * information.inverse


def cramer_rao_mse(problem: Problem, z: ArrayLike, prompt: Prompt, sigma: float) -> float:
    """The least E |u_hat - u|^2 that the Cramer-Rao bound allows for a random query, to first order."""
    J = sensitivities(problem.family, np.asarray(z), problem.moment_prompt(z))
    return float(np.sum(cramer_rao(problem.family, z, prompt, sigma) * (J.T @ J)))
