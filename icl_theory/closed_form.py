"""Richardson layers in closed form. They are linear in b, so each output is b @ M for a matrix M."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Layers:
    """z <- z + B (Z^T (b - G z) - ridge z) from 0, with B = root^T root. Linear heads have Z = G."""

    G: NDArray
    root: NDArray
    ridge: float

    def after(self, steps: int, Z: NDArray) -> NDArray:
        """M after this many steps. A step is an affine map, which is raised to a power."""
        (gain, Z), K = self._preconditioned(Z), len(self.root)
        step = np.block([[np.eye(K) - gain, np.eye(K)], [np.zeros((K, K)), np.eye(K)]])
        with np.errstate(over="ignore", invalid="ignore"):
            return Z @ np.linalg.matrix_power(step, steps)[:K, K:].T @ self.root

    def limit(self, Z: NDArray) -> NDArray:
        """M at infinite depth."""
        gain, Z = self._preconditioned(Z)
        return Z @ np.linalg.pinv(gain).T @ self.root

    @property
    def rho(self) -> float:
        """The spectral radius of I - B H."""
        return float(abs(1 - np.linalg.eigvalsh(self._preconditioned(self.G)[0])).max())

    def with_condition_number(self, kappa: float) -> Layers:
        """With the B that spreads the eigenvalues of B H geometrically from 1 / kappa to 1."""
        gains, vectors = np.linalg.eigh(self._preconditioned(self.G)[0])
        wanted = np.geomspace(1 / kappa, 1, len(gains))
        return replace(self, root=(vectors * np.sqrt(wanted / np.maximum(gains, 1e-12))).T @ self.root)

    def _preconditioned(self, Z: NDArray) -> tuple[NDArray, NDArray]:
        """The pair (Z^T G + ridge I, Z), in the coordinates where B = I. That keeps round-off small."""
        Z, G = Z @ self.root.T, self.G @ self.root.T
        return Z.T @ G + self.ridge * self.root @ self.root.T, Z
