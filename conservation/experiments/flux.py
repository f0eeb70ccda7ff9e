"""A smooth record as a least-squares system for its flux."""

import numpy as np

from conservation.fluxes import Cubic
from conservation.identification import weak_form
from conservation.prompts import examples
from conservation.solver import solve


def smooth_wave_system(seed: int, spacing: float, shuffle: bool = False) -> tuple[np.ndarray, ...]:
    """G, b and the true z of six frames under a random cubic. z is `spacing` times f', in Chebyshev terms."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.uniform(0.3, 0.8, 3) * rng.choice([-1, 1], 3)
    u0 = 0.95 * np.sin(2 * np.pi * ((np.arange(1024) + 0.5) / 1024 + rng.uniform()))
    conditions, qois = examples(solve(u0, Cubic(a, b, c), spacing * np.arange(6)))
    G, rhs = weak_form(conditions, np.roll(qois, 1, axis=0) if shuffle else qois, degree=3)
    return G, rhs, spacing * np.polynomial.chebyshev.poly2cheb([c, 2 * b, 3 * a])
