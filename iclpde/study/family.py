"""A family of tasks, with the transformer's weights that are fixed for it."""

from functools import cached_property
from itertools import cycle, islice

import numpy as np

from elliptic.arrays import Array
from elliptic.constants import omega
from elliptic.scaled import PILOT_SEED, ScaledProblem
from icl_theory import normal_matrix
from icl_theory.bounds import is_definite

PILOT_PROMPTS = 96


class Study(ScaledProblem):
    """Tasks uniform on a box, with white noise on f whose deviation is `noise` times the rms load.

    Errors are in the energy norm of the box's centre, relative to the rms solution. `tests` is a matrix W, by
    default a few informative test vectors. `finer` is the same problem in a larger space that contains this
    one. Its solutions stand in for the PDE's; without it, the Galerkin error is left out.
    """

    @cached_property
    def ridge(self) -> float:
        """The noise variance over the variance 1/3 of each y_k.

        Without noise that is 0. If the pairs then leave z undetermined, a tiny ridge keeps H invertible.
        """
        least = 0.0 if is_definite(self.pair_moment) else 1e-9 * np.trace(self.pair_moment)
        return float(max(3 * np.sum(self.noise_root**2) / self.tests.shape[1], least))

    def preconditioner(self, pairs: int, ridge: float) -> tuple[Array, Array]:
        """The root of a fixed B = root^T root, and the eigenvalues of B H on the pilot prompts.

        B is the multiple of (E H)^-1 that makes the greatest of them 1. The layers diverge above 2.
        """
        if (pairs, ridge) not in self._preconditioners:
            rng, size = np.random.default_rng(PILOT_SEED + 1), len(self.centre)
            root = np.linalg.inv(np.linalg.cholesky(pairs * self.pair_moment + ridge * np.eye(size)))
            prompts = (task.equations(rng, pairs, True) for task in islice(cycle(self.pilots), PILOT_PROMPTS))
            gains = np.linalg.eigvalsh([root @ normal_matrix(G, ridge) @ root.T for G, _ in prompts])
            self._preconditioners[pairs, ridge] = root / np.sqrt(gains.max()), gains / gains.max()
        return self._preconditioners[pairs, ridge]

    @cached_property
    def _preconditioners(self) -> dict[tuple[int, float], tuple[Array, Array]]:
        return {}

    def depth_for(self, pairs: int, accuracy: float) -> int:
        """The depth at which linear heads shrink the error by `accuracy` on nine pilot prompts in ten."""
        slowest = np.quantile(self.preconditioner(pairs, self.ridge)[1][:, 0], 0.1)
        return int(np.ceil(np.log(accuracy) / np.log1p(-np.clip(slowest, 1e-6, 0.5))))

    @cached_property
    def omega(self) -> tuple[Array, float]:
        """A typical matrix S, and the theorem's constant omega at H = S, which is costly to compute.

        omega^2 grows linearly with H^-1, so for any other H it is at most lambda_max(H^-1 S) times as large.
        """
        S = self.pair_moment + self.ridge / 16 * np.eye(len(self.centre))
        return S, omega(self.problem.family, self.gram, np.linalg.inv(S) * np.outer(self.radius, self.radius))
