"""One task and one prompt: the theorem's bound, and the error measured over draws of the noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

import icl_theory as icl
from elliptic import Box
from elliptic.arrays import Array
from elliptic.projection import box_floors, nearest
from icl_theory.bounds import DEFINITE, greatest_ratio, is_definite
from icl_theory.systems import check_depth
from iclpde.cells import cell_seed
from iclpde.study.family import Study
from iclpde_errors import InputError

Network = Literal["doubling", "linear", "softmax"]
NETWORKS: dict[Network, str] = {
    "doubling": "doubling head",
    "linear": "linear heads",
    "softmax": "mirrored softmax",
}
CHECKED_LAYERS = 12


@dataclass(frozen=True)
class Design:
    """A prompt length m, and a network of depth L.

    `temperature` is tau over the greatest deviation of an entry of G. `spread` narrows the tasks about the
    centre, and raises the ridge to match. `kappa` replaces the fixed preconditioner by one that is
    made from the prompt's own H, so that B H has this condition number.
    """

    pairs: int = 16
    depth: int = 30
    network: Network = "doubling"
    temperature: float = 100.0
    spread: float = 1.0
    kappa: float | None = None
    softmax: Callable[[Array, int, float], icl.Routing] = icl.mirrored_softmax

    def __post_init__(self) -> None:
        check_depth(self.depth)
        if self.network not in NETWORKS or self.pairs < 1 or not 0 < self.spread <= 1 <= (self.kappa or 1):
            raise InputError(
                f"Got {self.pairs} pairs, the network {self.network!r}, spread {self.spread} and kappa "
                f"{self.kappa}; needed at least one pair, one of {', '.join(NETWORKS)}, and 0 < spread <= 1 "
                f"<= kappa."
            )

    @property
    def steps(self) -> int:
        return 2 ** min(self.depth, 1000) if self.network == "doubling" else self.depth


class Draw:
    """A random task. Its seed gives the same loads and noise under every design, so curves are paired."""

    def __init__(self, study: Study, seed: int, spread: float = 1.0) -> None:
        self.study, self.seed = study, seed
        self.task = study.task(spread * self.rng("task").uniform(-1, 1, len(study.centre)))
        self.geometry, self.cross = study.geometry(self.task)

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng(cell_seed(self.seed, purpose))


class Trial:
    def __init__(self, draw: Draw, design: Design) -> None:
        study, axes = draw.study, np.eye(len(draw.task.y))
        self.draw, self.design, self.ridge = draw, design, study.ridge / design.spread**2
        self.G, self.b = draw.task.equations(draw.rng("loads"), design.pairs)
        self.root = study.preconditioner(design.pairs, self.ridge)[0]
        if design.kappa:
            gains, vectors = np.linalg.eigh(self._preconditioned(self.G)[0])
            wanted = np.geomspace(1 / design.kappa, 1, len(axes))
            self.root = (vectors * np.sqrt(wanted / np.maximum(gains, 1e-12))).T @ self.root
        self.B = self.root.T @ self.root
        self.routing, self.Z = icl.linear_heads(axes), self.G
        if design.network == "softmax":
            self.routing = design.softmax(axes, len(self.G), design.temperature * study.largest_entry)
            self.Z = self.routing.instruments(self.G)

    @cached_property
    def theorem(self) -> icl.MainTheorem:
        study, geometry, H = self.draw.study, self.draw.geometry, icl.normal_matrix(self.G, self.ridge)
        if is_definite(H):
            moment, omega = study.omega
            geometry = replace(geometry, omega=omega * np.sqrt(greatest_ratio(moment, H)))
        noise = study.noise_root.T @ study.noise_root
        return icl.MainTheorem(
            self.G, self.draw.task.y, noise, self.B, geometry, ridge=self.ridge, instruments=self.Z
        )

    def record(self, draws: int) -> dict[str, float]:
        """Relative rms errors beside their bounds. All but `error` leave out the Galerkin error.

        `error` and `estimation` are sampled, and each `... deviation` is the standard error of their square.
        The other means over the noise are exact.
        """
        study, geometry, H = self.draw.study, self.draw.geometry, self.theorem.H
        bound, Sigma_J = self.theorem.bound(self.design.steps), np.asarray(geometry.sensitivity_moment)
        output, limit, ridge = self._output(self.design.steps), self._limit(self.Z), self._limit(self.G)
        sampled = self._squared_errors(output, draws, bound.hypotheses[DEFINITE])
        errors = bound.terms | {name: np.sqrt(max(squares.mean(), 0)) for name, squares in sampled.items()}
        errors |= {
            "bound": bound.total,
            "estimation bound": sum(term for name, term in bound.terms.items() if name != "Galerkin"),
            "first theorem": bound.totals.get("1", np.inf) - geometry.galerkin,
            "leading": bound.leading,
            "Galerkin": geometry.galerkin,
            "depth error": self._rms(output - limit, Sigma_J),
            "depth bound": bound.depth,
            "architecture error": self._rms(limit - ridge, Sigma_J),
            "architecture bound": bound.architecture,
        }
        deviations = {
            f"{name} deviation": float(np.std(squares) / np.sqrt(max(draws - 1, 1))) / study.scale**2
            for name, squares in sampled.items()
        }
        return (
            {name: float(value) / study.scale for name, value in errors.items()}
            | deviations
            | {
                "depth error in H": self._rms(output - limit, H) / (self._rms(limit, H) or 1.0),
                "holds": float(bound.holds),
                "rho": float(abs(1 - np.linalg.eigvalsh(self._preconditioned(self.G)[0])).max()),
                "K_eff": float(icl.effective_dimension(self.G, self.ridge)),
            }
        )

    def _squared_errors(self, network: Array, draws: int, definite: bool) -> dict[str, Array]:
        """For each draw of the noise, an unbiased estimate of each mean squared error.

        The error's linear part has a known mean. That mean replaces the part, which removes most of the
        scatter, unless the error is as large as the range of y. This is decided without seeing the draws.
        """
        study, task, geometry = self.draw.study, self.draw.task, self.draw.geometry
        axes, Sigma_J = np.eye(len(task.y)), np.asarray(geometry.sensitivity_moment)
        with np.errstate(over="ignore", invalid="ignore"):
            outputs = self._noisy(draws) @ network
            reach = abs(self.b @ network - task.y) + np.linalg.norm(self._noise_response(network), axis=0)
        if not (definite and abs(outputs).max() < 1e12):
            outputs = np.clip(np.nan_to_num(outputs), -1, 1)  # the theorem is silent here: any task will do
        floors = box_floors(Box(-np.ones(len(axes)), np.ones(len(axes))))
        gaps = [
            study.problem.moment_prompt(study.z(nearest(y, self.theorem.H, floors))).solutions
            - task.solutions
            for y in outputs
        ]
        squares = np.array([study.squared_norm(gap) for gap in gaps])
        if definite and reach.max() < 1:
            squares += self._rms(network, Sigma_J, task.y) ** 2 - icl.norm_in(Sigma_J, outputs - task.y) ** 2
        cross = np.sum(self.draw.cross * gaps, axis=(1, 2))
        return {"error": squares + 2 * cross + geometry.galerkin**2, "estimation": squares}

    def _rms(self, network: Array, metric: Array, target: Array | float = 0.0) -> float:
        """The exact rms of b @ network - target over the noise in b."""
        with np.errstate(over="ignore", invalid="ignore"):
            parts = np.vstack([self.b @ network - target, self._noise_response(network)])
            return float(np.linalg.norm(icl.norm_in(metric, parts)))

    def _noise_response(self, network: Array) -> Array:
        """The change of b @ network for each independent unit of noise."""
        blocks = network.reshape(self.design.pairs, -1, network.shape[1])
        return (self.draw.study.noise_root @ blocks).reshape(-1, network.shape[1])

    def forward_gap(self) -> float:
        """The relative distance from the closed form to the forward pass itself, over the first layers."""
        short, b = replace(self.design, depth=min(self.design.depth, CHECKED_LAYERS)), self._noisy(1)
        if short.network == "doubling":
            weights, tokens = (
                icl.doubling_weights(len(self.B), self.B),
                icl.instrument_tokens(self.G, b[0], self.ridge),
            )
        else:
            weights = icl.RichardsonTransformer(self.routing, self.B, self.ridge).weights
            tokens = self.routing.tokens(self.G, b[0])
        closed_form = b[0] @ self._output(short.steps)
        gap = np.linalg.norm(icl.forward(weights, tokens, short.depth) - closed_form)
        return float(gap / (np.linalg.norm(closed_form) or 1.0))

    def _noisy(self, draws: int) -> Array:
        root = self.draw.study.noise_root
        noise = self.draw.rng("noise").standard_normal((self.design.pairs, draws, len(root))) @ root
        return self.b + noise.swapaxes(0, 1).reshape(draws, -1)

    def _output(self, steps: int) -> Array:
        """The matrix that takes b to the network's output. A layer is an affine map, raised to a power."""
        (gain, Z), size = self._preconditioned(self.Z), len(self.root)
        layer = np.block([[np.eye(size) - gain, np.eye(size)], [np.zeros((size, size)), np.eye(size)]])
        with np.errstate(over="ignore", invalid="ignore"):
            return Z @ np.linalg.matrix_power(layer, steps)[:size, size:].T @ self.root

    def _limit(self, instruments: Array) -> Array:
        gain, Z = self._preconditioned(instruments)
        return Z @ np.linalg.pinv(gain).T @ self.root

    def _preconditioned(self, Z: Array) -> tuple[Array, Array]:
        """Z^T G + ridge I and Z in the coordinates where B = I, which keeps round-off small."""
        Z, G = Z @ self.root.T, self.G @ self.root.T
        return Z.T @ G + self.ridge * self.root @ self.root.T, Z
