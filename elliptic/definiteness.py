"""Evidence that pairs come from an indefinite operator, which no fit can reach."""

import numpy as np

from elliptic.arrays import Array
from elliptic.encoder import encode
from elliptic.estimate import solve_ridge
from elliptic.family import EllipticFamily
from elliptic.inversion import pilot_pairs
from elliptic.problem import Box
from elliptic.projection import is_elliptic, nominal
from elliptic.prompt import Prompt


def indefinite_estimate(
    family: EllipticFamily, pairs: Prompt, within: float, box: Box | None
) -> Array | None:
    """The least-squares z of the weak form, which needs no definite operator, if its a is positive, its
    operator is indefinite and its relative residual is below `within`."""
    if not (family.V.modes.any() or family.V.known.min() < 0):
        return None
    pairs, whiten = pairs.condensed()[: pilot_pairs(family)], family.solver(nominal(family, box))
    system = encode(family, pairs, whiten)
    z = solve_ridge(system)
    forcing = whiten(family.forcing(z, pairs.loads, pairs.weights))
    explains = np.linalg.norm(system.G @ z - system.b) < within * np.linalg.norm(forcing)
    return z if explains and family.a(z).min() > 0 and not is_elliptic(family, z) else None
