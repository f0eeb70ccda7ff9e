"""One task and one prompt: the theorem's bound, and the error measured over draws of the noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Literal, NamedTuple

import numpy as np

import icl_theory as icl
from elliptic import Box
from elliptic.arrays import Array
from elliptic.projection import box_floors, nearest
from icl_theory.bounds import DEFINITE, greatest_ratio, is_definite
from icl_theory.closed_form import Layers
from icl_theory.systems import check_depth
from iclpde.cells import cell_seed
from iclpde.study.family import Study
from iclpde_errors import InputError


class Network(NamedTuple):
    label: str
    deepest: int  # the most layers that `requirements` tries
    doubles: bool = False  # L layers do 2^L Richardson steps, and not L
    softmax: bool = False


NetworkName = Literal["doubling", "linear", "softmax"]
NETWORKS: dict[NetworkName, Network] = {
    "doubling": Network("doubling head", 60, doubles=True),
    "linear": Network("linear heads", 2**24),
    "softmax": Network("mirrored softmax", 2**24, softmax=True),
}
CHECKED_LAYERS = 12  # the forward pass runs this many, to check the closed form


@dataclass(frozen=True)
class Design:
    """A prompt length m, and a network of depth L.

    `temperature` is tau in units of the largest standard deviation of an entry of G. `spread` shrinks the box
    of tasks about its centre, and raises the ridge to match. With `kappa`, the preconditioner B is not fixed
    but made from each prompt's own H, so that B H has this condition number.
    """

    pairs: int = 16
    depth: int = 30
    network: NetworkName = "doubling"
    temperature: float = 100.0
    spread: float = 1.0
    kappa: float | None = None
    softmax: Callable[[Array, int, float], icl.Routing] = icl.mirrored_softmax

    def __post_init__(self) -> None:
        check_depth(self.depth)
        in_range = self.pairs >= 1 and 1e-15 <= self.spread <= 1 <= (self.kappa or 1) < np.inf
        if not (in_range and isinstance(self.pairs, Integral) and self.network in NETWORKS):
            raise InputError(
                f"Got {self.pairs} pairs, the network {self.network!r}, spread {self.spread} and kappa "
                f"{self.kappa}; needed at least one pair (a whole number), one of {', '.join(NETWORKS)}, "
                "1e-15 <= spread <= 1 and a finite kappa >= 1."
            )

    @property
    def kind(self) -> Network:
        return NETWORKS[self.network]

    @property
    def steps(self) -> int:
        """The Richardson steps that the layers do. At most 2^1000, which a float can still hold."""
        return 2 ** min(self.depth, 1000) if self.kind.doubles else min(self.depth, 2**1000)


class Draw:
    """A random task. Every design sees the same loads and noise on it, which makes curves smoother."""

    def __init__(self, study: Study, seed: int, spread: float = 1.0) -> None:
        self.study, self.seed = study, seed
        self.task = study.task(spread * self.rng("task").uniform(-1, 1, len(study.centre)))
        self.Sigma_q, self.Sigma_J = study.query_moments(self.task)
        self.galerkin, self.cross = study.galerkin_error(self.task)

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng(cell_seed(self.seed, purpose))


class Trial:
    """A design on one prompt of a task. Each matrix M here is an estimator, whose output is b @ M."""

    def __init__(self, draw: Draw, design: Design) -> None:
        self.draw, self.design, self.study, self.y = draw, design, draw.study, draw.task.y
        self.G, self.b = draw.task.equations(draw.rng("loads"), design.pairs)
        self.ridge, axes = self.study.ridge / design.spread**2, np.eye(len(self.y))
        self.layers = Layers(self.G, self.study.preconditioner(design.pairs, self.ridge)[0], self.ridge)
        if design.kappa:
            self.layers = self.layers.with_condition_number(design.kappa)
        self.B = self.layers.root.T @ self.layers.root
        self.routing, self.Z = icl.linear_heads(axes), self.G
        if design.kind.softmax:
            self.routing = design.softmax(axes, len(self.G), design.temperature * self.study.largest_entry)
            self.Z = self.routing.instruments(self.G)

    @cached_property
    def theorem(self) -> icl.MainTheorem:
        draw, study, H = self.draw, self.study, icl.normal_matrix(self.G, self.ridge)
        S, omega_at_S = study.omega
        omega = omega_at_S * np.sqrt(greatest_ratio(S, H)) if is_definite(H) else np.inf
        room = 1 - abs(self.y)
        geometry = icl.Geometry(study.alpha, draw.Sigma_q, draw.galerkin, draw.Sigma_J, omega, room)
        noise = study.noise_root.T @ study.noise_root
        return icl.MainTheorem(self.G, self.y, noise, self.B, geometry, ridge=self.ridge, instruments=self.Z)

    def record(self, draws: int) -> dict[str, float]:
        """Relative rms errors and their bounds, by name.

        "error" is the whole error, and "estimation" is that without the Galerkin error. Both are averaged over
        draws of the noise, and "... deviation" is the standard error of their mean square. The "depth part"
        and the "architecture part" are averaged over the noise exactly.
        """
        bound, H, scale = self.theorem.bound(self.design.steps), self.theorem.H, self.study.scale
        output = self.layers.after(self.design.steps, self.Z)
        limit, ridge_solution = self.layers.limit(self.Z), self.layers.limit(self.G)
        errors = bound.terms | {
            "bound": bound.total,
            "estimation bound": sum(term for name, term in bound.terms.items() if name != "Galerkin"),
            "first theorem": bound.totals.get("1", np.inf) - self.draw.galerkin,
            "leading": bound.leading,
            "Galerkin": self.draw.galerkin,
            "depth part": self._rms(output - limit, self.draw.Sigma_J),
            "depth bound": bound.depth,
            "architecture part": self._rms(limit - ridge_solution, self.draw.Sigma_J),
            "architecture bound": bound.architecture,
        }
        record = {name: float(value) / scale for name, value in errors.items()}
        for name, squares in self._squared_errors(output, draws, bound.hypotheses[DEFINITE]).items():
            record[name] = np.sqrt(squares.mean().clip(min=0)) / scale
            record[f"{name} deviation"] = np.std(squares) / np.sqrt(max(draws - 1, 1)) / scale**2
        return record | {
            "depth part in H": self._rms(output - limit, H) / (self._rms(limit, H) or 1.0),
            "holds": float(bound.holds),
            "rho": self.layers.rho,
            "K_eff": float(icl.effective_dimension(self.G, self.ridge)),
        }

    def forward_gap(self) -> float:
        """The relative distance from the closed form to the forward pass itself, over the first layers."""
        short, b = replace(self.design, depth=min(self.design.depth, CHECKED_LAYERS)), self._noisy_b(1)[0]
        if short.kind.doubles:
            weights = icl.doubling_weights(len(self.B), self.B)
            tokens = icl.instrument_tokens(self.G, b, self.ridge)
        else:
            weights = icl.RichardsonTransformer(self.routing, self.B, self.ridge).weights
            tokens = self.routing.tokens(self.G, b)
        closed_form = b @ self.layers.after(short.steps, self.Z)
        gap = np.linalg.norm(icl.forward(weights, tokens, short.depth) - closed_form)
        return float(gap / (np.linalg.norm(closed_form) or 1.0))

    def _squared_errors(self, M: Array, draws: int, definite: bool) -> dict[str, Array]:
        """For each draw of the noise, an unbiased estimate of each mean squared error.

        The error is nearly linear in the noise, and the linear part's mean square is known. Using that mean in
        place of the sampled value (a control variate) removes most of the scatter. It does not help when the
        error is as large as the range of y, and is then left out. That choice does not depend on the draws,
        so it adds no bias.
        """
        draw, study, y = self.draw, self.study, self.y
        with np.errstate(over="ignore", invalid="ignore"):
            outputs = self._noisy_b(draws) @ M
            reach = abs(self.b @ M - y) + np.linalg.norm(self._noise_response(M), axis=0)
        if not (definite and abs(outputs).max() < 1e12):
            # No bound holds here. Any point of the box will do, so that the solves below succeed.
            outputs = np.clip(np.nan_to_num(outputs), -1, 1)
        cube = box_floors(Box(-np.ones(len(y)), 1))
        estimates = [study.z(nearest(output, self.theorem.H, cube)) for output in outputs]
        gaps = [study.problem.moment_prompt(z).solutions - draw.task.solutions for z in estimates]
        squares = np.array([study.squared_norm(gap) for gap in gaps])
        if definite and reach.max() < 1:
            squares += self._rms(M, draw.Sigma_J, y) ** 2 - icl.norm_in(draw.Sigma_J, outputs - y) ** 2
        cross = np.sum(draw.cross * gaps, axis=(1, 2))
        return {"error": squares + 2 * cross + draw.galerkin**2, "estimation": squares}

    def _rms(self, M: Array, metric: Array, target: Array | float = 0.0) -> float:
        """The exact rms of b @ M - target over the noise in b."""
        with np.errstate(over="ignore", invalid="ignore"):
            parts = np.vstack([self.b @ M - target, self._noise_response(M)])
            return float(np.linalg.norm(icl.norm_in(metric, parts)))

    def _noise_response(self, M: Array) -> Array:
        """The change of b @ M for each independent unit of noise."""
        return (self.study.noise_root @ M.reshape(self.design.pairs, -1, M.shape[1])).reshape(-1, M.shape[1])

    def _noisy_b(self, draws: int) -> Array:
        root = self.study.noise_root
        noise = self.draw.rng("noise").standard_normal((self.design.pairs, draws, len(root))) @ root
        return self.b + noise.swapaxes(0, 1).reshape(draws, -1)
