"""How large residuals are, and how much they say."""

from typing import NamedTuple

import numpy as np

ROUND_OFF = 1.5e-5  # of float32 and of the time steps, for data in [-1, 1]
BLOCKS = 5  # in a frame: a model's own errors are alike over about such a part of the domain
# Independent residuals. Errors other than noise repeat from window to window, so they have a limit, which is for
# each wave in each component.
FEWEST, MOST = 30, 80


class Norm(NamedTuple):
    """A power mean. A small power ignores outliers, such as a shock's shape within its cell."""

    power: float
    floor: float  # no law can be told from another by residuals below this

    def __call__(self, r: np.ndarray) -> np.ndarray:
        """Over the last axis."""
        return np.mean(self._squares(r) ** (self.power / 2), axis=-1) ** (1 / self.power)

    def weights(self, r: np.ndarray) -> np.ndarray:
        """Those of the sum of squares that has the slope of 2 log(norm) at these residuals."""
        squares = self._squares(r)
        terms = squares ** (self.power / 2)
        return terms / terms.sum() / squares

    def independent(self, r: np.ndarray, noisy: bool) -> float:
        """How many of these (..., components, cells) residuals count as independent, by their sums over blocks."""
        signs = r / np.sqrt(self._squares(r.ravel())).reshape(r.shape)
        sums = np.add.reduceat(
            signs, np.linspace(0, r.shape[-1], BLOCKS, endpoint=False).astype(int), axis=-1
        )
        total = np.sum(signs**2)  # about half the number of residuals that are not 0
        count = 2 * total * min(1, total / (np.sum(sums**2) + 1e-30))
        return float(np.clip(count, FEWEST, np.inf if noisy else MOST * r.shape[-2] ** 2))

    def _squares(self, r: np.ndarray) -> np.ndarray:
        """r^2, kept away from 0 by the typical residual."""
        typical = np.mean(np.sqrt(np.abs(r)), axis=-1, keepdims=True) ** 2
        return r**2 + (typical + self.floor) ** 2
