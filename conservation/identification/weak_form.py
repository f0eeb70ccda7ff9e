"""A record's weak form, as a linear system G z = b for the coefficients z of its flux."""

from collections.abc import Callable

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

    def basis(u: np.ndarray) -> np.ndarray:
        return chebyshev.chebvander(u[0], degree) @ chebyshev.chebint(np.eye(degree))

    G, diffusion, b = weak_system(np.stack([conditions, qois], axis=1)[:, :, None], basis, boundary, waves)
    G = G.reshape(-1, degree)
    return np.column_stack([G, diffusion.ravel()]) if viscous else G, b.ravel()


def weak_system(
    frames: np.ndarray, basis: Callable[[np.ndarray], np.ndarray], boundary: Boundary, waves: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same for (windows, times, components, cells) frames that each span a unit time, and any terms F_k.

    The factors of the terms are (windows, tests, terms). Those of the viscosity, and the right-hand sides, are
    (windows, tests, components).
    """
    times, cells = frames.shape[1], frames.shape[-1]
    k = np.arange(1, min(waves, cells // 4) + 1)[:, None]
    x = (np.arange(cells) + 0.5) / cells
    frequency, phase = 2 * np.pi * np.vstack([k, k]), np.vstack([0 * k, 0 * k + np.pi / 2])
    if boundary == "open":
        frequency, phase = np.pi * np.vstack([2 * k - 1, 2 * k]), 0 * phase
    v, slope = np.sin(frequency * x + phase) / frequency, np.cos(frequency * x + phase)
    fluxes, u = (np.trapezoid(f, axis=1) / (times - 1) for f in (basis(np.moveaxis(frames, 2, 0)), frames))
    u = np.pad(u, ((0, 0), (0, 0), (1, 1)), "edge" if boundary == "open" else "wrap")
    change = frames[:, -1] - frames[:, 0]
    return slope @ fluxes / cells, cells * v @ np.diff(u, 2).swapaxes(1, 2), v @ change.swapaxes(1, 2) / cells
