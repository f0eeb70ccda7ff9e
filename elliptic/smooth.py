"""The smoothest patterns that loads make in the observations. Errors in f or in the model show mostly in these."""

import numpy as np
from scipy.linalg import qr

from elliptic.arrays import Array
from elliptic.misfit import Misfit

FEWEST, USUAL, MOST = 32, 64, 256
ENTRIES = 10**6  # of the adjoints, past which there are fewer patterns than usual


class Patterns:
    """The rows of `basis` (count, places) are orthonormal, and span all observations if there are few.

    A load f changes the observations by about (`adjoints` @ f) @ `basis`, which takes no solve.
    """

    def __init__(self, misfit: Misfit) -> None:
        family, data, solve = misfit.family, misfit.data, misfit.solver
        self.volumes = family.space.load(1.0)
        usual = np.clip(ENTRIES // family.rows, FEWEST, USUAL)
        count = int(np.clip(2 * family.size // len(misfit.loads), usual, MOST))
        self.complete = len(data.places) <= count
        if self.complete:
            self.basis = np.eye(len(data.places))
        else:  # a randomised range of the map from f to the observations, with one power iteration
            start = np.random.default_rng(0).standard_normal((count, len(data.places)))
            sketch = data.observe(
                solve(solve(data.spread(start)) * (self.volumes**2 + np.mean(self.volumes**2)))
            )
            self.basis = qr(sketch.T, mode="economic", overwrite_a=True)[0].T
        self.adjoints = solve(data.spread(self.basis))

    def of(self, loads: Array) -> Array:
        """The coordinates (..., count) of what these loads (..., rows) do to the observations."""
        return (loads.reshape(-1, loads.shape[-1]) @ self.adjoints.T).reshape(*loads.shape[:-1], -1)
