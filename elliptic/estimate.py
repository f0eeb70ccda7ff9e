"""An estimate of z with the directions that the data do not determine, and the ridge estimator."""

from dataclasses import dataclass

import numpy as np

from elliptic.arrays import Array, checked, not_negative
from elliptic.encoder import Tests, WeakSystem, column_lengths, encode
from elliptic.family import Family
from elliptic.linear import least_squares
from elliptic.problem import Box
from elliptic.projection import project
from elliptic.prompt import Prompt


@dataclass(frozen=True, eq=False)
class Estimate:
    """The rows of `null_directions` span what the data do not determine, however z was regularised.

    `projected` says that the raw estimate was not admissible, and that z is the nearest one that is.
    """

    z: Array
    null_directions: Array
    projected: bool

    @property
    def rank(self) -> int:
        return len(self.z) - len(self.null_directions)


def solve_ridge(system: WeakSystem, lam: float = 0.0) -> Array:
    """(G^T G + lam I)^-1 G^T b without forming G^T G; at lam = 0, least squares with the least norm."""
    G = checked("G", system.G, ("equations", "coefficients"))
    b = checked("b", system.b, (len(G),))
    if not_negative("lam", lam):
        return least_squares(G, b, lam)
    lengths, null = column_lengths(G), system.null_directions
    pins = null / lengths  # extra equations that set z's part in the null space to zero
    pins /= np.linalg.norm(pins, axis=1, keepdims=True)
    return least_squares(np.vstack([G / lengths, pins]), np.pad(b, (0, len(null)))) / lengths


def ridge(
    family: Family, prompt: Prompt, lam: float = 0.0, *, tests: Tests = None, box: Box | None = None
) -> Estimate:
    """The ridge estimate, projected in the norm of H = G^T G + lam I if it is not admissible.

    It suits exact data and noise on f. Noise on u biases it: use `whitened_instruments` for that.
    """
    system = encode(family, prompt, tests)
    H = system.G.T @ system.G + lam * np.eye(family.size)
    z, projected = project(family, solve_ridge(system, lam), H, box)
    return Estimate(z, system.null_directions, projected)
