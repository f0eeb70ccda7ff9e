"""A smooth record as a least-squares system for its flux."""

from typing import Any

import numpy as np

from conservation.fluxes import TEST_FLUXES, Cubic
from conservation.identification import weak_form
from conservation.prompts import examples
from conservation.protocols import predictor, rollout_errors, rollout_records
from conservation.solver import solve


def smooth_wave_system(seed: int, spacing: float, shuffle: bool = False) -> tuple[np.ndarray, ...]:
    """G, b and the true z of six frames under a random cubic. z is `spacing` times f', in Chebyshev terms."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.uniform(0.3, 0.8, 3) * rng.choice([-1, 1], 3)
    u0 = 0.95 * np.sin(2 * np.pi * ((np.arange(1024) + 0.5) / 1024 + rng.uniform()))
    conditions, qois = examples(solve(u0, Cubic(a, b, c), spacing * np.arange(6)))
    G, rhs = weak_form(conditions, np.roll(qois, 1, axis=0) if shuffle else qois, degree=3)
    return G, rhs, spacing * np.polynomial.chebyshev.poly2cheb([c, 2 * b, 3 * a])


def identified_rollout(flux: str, count: int, seed: int, mirrored: bool = False) -> np.ndarray:
    """The errors of `score_rollout` by flux identification. Examples `mirrored` in x are those of the opposite flux."""
    predict = predictor("flux", boundary=None)

    def shown(conditions: np.ndarray, qois: np.ndarray, question: np.ndarray, **options: Any) -> np.ndarray:
        order = np.s_[..., :: -1 if mirrored else 1]
        return predict(conditions[order], qois[order], question, **options)

    return rollout_errors(shown, rollout_records(np.random.default_rng(seed), TEST_FLUXES[flux], count))
