"""A record's weak form, as a linear system G z = b for the wave speed's Chebyshev coefficients z."""

import numpy as np
from numpy.polynomial import chebyshev

from conservation.weno import Boundary


def weak_form(
    conditions: np.ndarray,
    qois: np.ndarray,
    degree: int,
    *,
    boundary: Boundary = "periodic",
    waves: int = 8,
    viscous: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Test u_t + f(u)_x = 0 against functions v(x), with f = sum z_k F_k and F_k' = T_k:

        sum_k z_k int int F_k(u) v' dx dt = int (qoi - condition) v dx.

    Pairs are (examples, cells) with values in [-1, 1], on a unit domain and a unit time apart. The time integral
    is the trapezoid rule, so the frames must be close. A row is one pair and one v; open ends take v that vanish.
    With `viscous`, a last unknown multiplies int int u_xx v dx dt.
    """
    cells = conditions.shape[-1]
    k = np.arange(1, min(waves, cells // 4) + 1)[:, None]
    x = (np.arange(cells) + 0.5) / cells
    frequency, phase = 2 * np.pi * np.vstack([k, k]), np.vstack([0 * k, 0 * k + np.pi / 2])
    if boundary == "open":
        frequency, phase = np.pi * np.vstack([2 * k - 1, 2 * k]), 0 * phase
    v, slope = np.sin(frequency * x + phase) / frequency, np.cos(frequency * x + phase)
    basis = chebyshev.chebint(np.eye(degree))
    fluxes = sum(chebyshev.chebvander(u, degree) for u in (conditions, qois)) @ basis / 2
    G = (slope @ fluxes).reshape(-1, degree) / cells
    if viscous:
        u = np.pad((conditions + qois) / 2, ((0, 0), (1, 1)), "edge" if boundary == "open" else "wrap")
        G = np.column_stack([G, cells * (np.diff(u, 2) @ v.T).ravel()])
    return G, ((qois - conditions) @ v.T).ravel() / cells
