"""The main theorem (proofs/main-theorem.md) as a calculator, for one task z and one matrix G.

It bounds the rms prediction error over the noise and the query. The names follow that page.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from icl_theory.iterations import as_preconditioner, contraction_factor
from icl_theory.systems import checked_system, normal_matrix
from iclpde_errors import InputError

TERMS = ("architecture", "depth", "model", "second order", "statistical", "Galerkin")
COERCIVE = "A(z) >= alpha X on the task set"
DEFINITE = "H is positive definite"
CONTRACTS = "the layers contract"


@dataclass(frozen=True)
class Geometry:
    """What the theorem needs to know about the PDE. Theorem 2 (Gaussian noise) needs the optional fields."""

    coercivity: float  # alpha
    query_moment: NDArray  # Sigma_q
    galerkin: float = 0.0  # the square root of eps_Gal
    sensitivity_moment: NDArray | None = None  # Sigma_J
    omega: float = np.inf  # how fast the operator changes with z, in the norm of H
    room: ArrayLike = 0.0  # the distance from each z_k to the nearer end of the box


@dataclass(frozen=True)
class Bound:
    """The theorem gives up to three bounds, `totals`. `terms` are the parts of the least one.

    All terms are infinite if a hypothesis fails. `leading` is S, the exact first-order error. `depth` bounds
    the rms distance from z^L to its limit, and `architecture` that from the limit to the ridge solution, both
    in the norm of Sigma_J.
    """

    hypotheses: dict[str, bool]
    terms: dict[str, float]
    totals: dict[str, float]
    leading: float = np.inf
    depth: float = np.inf
    architecture: float = np.inf

    @property
    def total(self) -> float:
        return sum(self.terms.values())

    @property
    def holds(self) -> bool:
        return all(self.hypotheses.values())


class MainTheorem:
    """The system b = G z + noise + model_error, solved by layers with the preconditioner B.

    `noise` is a variance, or the covariance of one pair's rows. `instruments` is the matrix Z of mirrored
    softmax, and None for linear attention.
    """

    def __init__(
        self,
        G: ArrayLike,
        z: ArrayLike,
        noise: ArrayLike,
        preconditioner: ArrayLike,
        geometry: Geometry,
        *,
        ridge: float = 0.0,
        instruments: NDArray | None = None,
        model_error: ArrayLike = 0.0,
    ) -> None:
        G, self.z, block = np.asarray(G, dtype=float), np.asarray(z, dtype=float), np.atleast_2d(noise)
        if G.ndim != 2 or self.z.shape != G.shape[1:] or block.shape != block.T.shape or len(G) % len(block):
            raise InputError(
                f"Got G {G.shape}, z {self.z.shape} and noise {block.shape}; needed (pairs R, K), (K,) and a "
                "variance or (R, R). Give one task at a time."
            )
        G, mean = checked_system(G, G @ self.z + model_error, ridge)
        variances, self.B = np.linalg.eigvalsh(block), as_preconditioner(preconditioner, len(self.z))
        if not variances[0] >= -1e-12 * variances[-1]:
            raise InputError(f"Got a noise variance of {variances[0]:.3g}; needed one of at least 0.")
        self.geometry, self.ridge, self.H = geometry, ridge, normal_matrix(G, ridge)
        self._noise_moment = G.T @ (block @ G.reshape(-1, len(block), len(self.z))).reshape(G.shape)
        self._noise_norm, self._model = variances[-1], np.linalg.norm(np.broadcast_to(model_error, len(G)))
        self._rms_b = np.sqrt(mean @ mean + len(G) / len(block) * variances.sum())
        self._gap = 0 * self.H if instruments is None else normal_matrix(instruments - G)

    def bound(self, steps: float) -> Bound:
        """The bound after this many Richardson steps: L for L layers, but 2^L with the doubling head."""
        if not steps >= 0:
            raise InputError(f"Got {steps} steps; needed at least 0.")
        if not all(self.hypotheses.values()):
            return Bound(self.hypotheses, dict.fromkeys(TERMS, np.inf), {})
        geometry, chi, alpha = self.geometry, self.defect, self.geometry.coercivity
        parts = {
            "statistical": self._statistical(self.H),
            "model": self._model / (1 - chi),
            "depth": self.contraction**steps / (1 - chi) * self._rms_b,
            "architecture": chi / (1 - chi) * np.sqrt(self._noise_norm + self.ridge * self.z @ self.z / 4),
        }

        def scaled(factor: float, second_order: float = 0.0) -> dict[str, float]:
            terms = {name: factor * part for name, part in parts.items()}
            terms |= {"second order": second_order, "Galerkin": geometry.galerkin}
            return {name: float(terms[name]) for name in TERMS}

        # Theorem 1 needs only the size of the noise. Theorems 2a and 2b are sharper, for Gaussian noise.
        versions = {"1": scaled(np.sqrt(greatest_ratio(geometry.query_moment, self.H)) / alpha)}
        exact: dict[str, float] = {}
        if geometry.sensitivity_moment is not None:
            gain = np.sqrt(greatest_ratio(geometry.sensitivity_moment, self.H))
            leading = self._statistical(geometry.sensitivity_moment)
            T_squared = np.sqrt(3) * sum(parts.values()) ** 2
            radius = np.min(geometry.room / np.sqrt(np.diag(self._inverse)))
            if np.isfinite(geometry.omega):
                curvature = geometry.omega / alpha
                versions["2a"] = scaled(gain, gain * T_squared * curvature)
                if radius > 0:
                    second_order = gain * T_squared * (curvature + 1 / (4 * radius))
                    versions["2b"] = scaled(gain, second_order) | {"statistical": leading}
            exact = {"leading": leading} | {name: gain * parts[name] for name in ("depth", "architecture")}
        totals = {name: sum(terms.values()) for name, terms in versions.items()}
        return Bound(self.hypotheses, versions[min(totals, key=totals.__getitem__)], totals, **exact)

    @cached_property
    def hypotheses(self) -> dict[str, bool]:
        definite = is_definite(self.H)
        symmetric = abs(self.B - self.B.T).max() <= 1e-9 * abs(self.B).max()
        contracts = definite and symmetric and self.contraction < 1
        return {COERCIVE: bool(self.geometry.coercivity > 0), DEFINITE: definite, CONTRACTS: bool(contracts)}

    @cached_property
    def defect(self) -> float:
        """chi = |H^-1/2 (Z - G)^T|_F: how far softmax attention is from linear attention."""
        return float(np.sqrt(np.sum(self._inverse * self._gap)))

    @cached_property
    def contraction(self) -> float:
        """rho_tau = rho + (1 + rho) chi. If it is below 1, then B is positive definite and chi < 1."""
        rho = float(contraction_factor(self.H, self.B))
        return rho + (1 + rho) * self.defect

    @cached_property
    def _inverse(self) -> NDArray:
        return np.linalg.inv(self.H)

    def _statistical(self, metric: NDArray) -> float:
        """The rms of the ridge solution's error H^-1 (G^T noise - ridge z), in the norm of `metric`."""
        second_moment = self._noise_moment + self.ridge**2 * np.outer(self.z, self.z)
        return float(np.sqrt(np.trace(metric @ self._inverse @ second_moment @ self._inverse).clip(min=0)))


def greatest_ratio(S: NDArray, H: NDArray) -> float:
    """lambda_max(H^-1 S), for a positive definite H."""
    whiten = np.linalg.inv(np.linalg.cholesky(H))
    return float(np.linalg.eigvalsh(whiten @ S @ whiten.T)[-1])


def is_definite(H: NDArray) -> bool:
    """Whether H is positive definite beyond round-off, whatever the units of the coefficients."""
    scales = np.sqrt(np.diag(H))
    return bool(scales.all() and np.linalg.eigvalsh(H / scales / scales[:, None])[0] > 1e-13)
