"""Candidate laws as parameter vectors, and solving many of them at once.

Here the domain has length 1, a stride takes time 1, and the data lie in [-1, 1]. A vector holds the Chebyshev
coefficients of the wave speed, then the viscosity, and last the scheme's dissipation: one, or one for each pair.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import chebyshev

from conservation import weno
from conservation.fluxes import FluxFamily
from conservation.lanes import LANES, STENCIL_OPTIONS, device_for, map_blocks
from conservation.weno import Boundary

DEGREE = 32  # of the flux, at most
SPEED, VISCOSITY, ALPHA = slice(DEGREE), DEGREE, slice(DEGREE + 1, None)
PARAMETERS = DEGREE + 2  # with one dissipation
ACCURATE, ROUGH = 0.3, 0.55  # time steps, as fractions of the longest stable one
_INTEGRAL = chebyshev.chebint(np.eye(DEGREE))  # wave speed -> flux
_LEVELS = np.cos(np.linspace(np.pi, 0, 4 * DEGREE))
_SAMPLES = chebyshev.chebvander(_LEVELS, DEGREE - 1).T


class Chebyshev(FluxFamily):
    """A Chebyshev series on [-1, 1], continued along its tangents."""

    coefficients: Array
    end_speeds: Array

    def __call__(self, u: Array) -> Array:
        inside = u.clip(-1, 1)
        b2: Array | float = 0.0
        twice, b1 = 2 * inside, self.coefficients[-1]
        for coefficient in self.coefficients[-2:0:-1]:  # Clenshaw's recurrence
            b1, b2 = coefficient - b2 + twice * b1, b1
        return (
            self.coefficients[0]
            - b2
            + inside * b1
            + (u - inside) * jnp.where(u < 0, self.end_speeds[0], self.end_speeds[1])
        )


def without(law: np.ndarray, *parts: int | slice) -> np.ndarray:
    law = law.copy()
    for part in parts:
        law[part] = 0
    return law


def top_speed(laws: np.ndarray) -> np.ndarray:
    return np.abs(laws[..., SPEED] @ _SAMPLES).max(axis=-1)


def top_speeds(laws: np.ndarray, u: np.ndarray) -> np.ndarray:
    """(..., states): the top speed over each of the (states, cells)' own range of values."""
    low, high = (end.clip(-1, 1) for end in (u.min(axis=-1, keepdims=True), u.max(axis=-1, keepdims=True)))
    reached = (low - 0.025 <= _LEVELS) & (high + 0.025 >= _LEVELS)  # the levels' widest spacing
    return (np.abs(laws[..., None, SPEED] @ _SAMPLES) * reached).max(axis=-1)


@jax.jit(static_argnames="boundary", compiler_options=STENCIL_OPTIONS)
def _advance(u: Array, numbers: Array, boundary: Boundary) -> Array:
    duration, steps, alpha, viscosity = numbers[:4]
    flux, scheme = Chebyshev(numbers[6:], numbers[4:6]), weno.Scheme(1 / len(u), alpha, viscosity)
    return weno.evolve(u, duration[None], steps.astype(jnp.int32)[None], flux, scheme, boundary)[0]


@dataclass(frozen=True)
class Solver:
    """WENO in float32 on `cells` cells. With `free_alpha`, a law's own dissipation is used, if it is enough.

    With `separate_runs`, each state has a dissipation of its own, which need only be enough for its own waves.
    """

    cells: int
    boundary: Boundary
    free_alpha: bool = False
    separate_runs: bool = False

    def speeds(self, laws: np.ndarray, u: np.ndarray) -> np.ndarray:
        """(..., states or 1): the speeds that the dissipation must match."""
        return top_speeds(laws, u) if self.separate_runs else top_speed(laws)[..., None]

    def alpha(self, laws: np.ndarray, speeds: np.ndarray) -> np.ndarray:
        return np.maximum(laws[..., ALPHA], 0.7 * speeds) if self.free_alpha else 1.1 * speeds

    def steps(self, laws: np.ndarray, fraction: float, duration: float = 1.0) -> np.ndarray:
        """How many steps cross `duration` at that fraction of the waves' stable step. Viscosity may use more."""
        speed = top_speed(laws)
        fastest = np.maximum(self.alpha(laws, speed[..., None]).max(axis=-1), speed) + 1e-30
        cautious = weno.Scheme(1 / self.cells, fastest / fraction, laws[..., VISCOSITY] / 0.85)
        return np.ceil(duration / weno.longest_stable_step(cautious))

    def advance(
        self, u: np.ndarray, laws: np.ndarray, steps: np.ndarray, duration: float = 1.0
    ) -> np.ndarray:
        """(laws, states, cells): each of the states `u`, moved on under each of the laws in its number of steps."""
        shape = len(laws), len(u)
        rows: list[np.ndarray | float] = [
            duration,
            steps[:, None],
            self.alpha(laws, self.speeds(laws, u)),
            laws[:, [VISCOSITY]],
        ]
        rows += list((laws[:, SPEED] @ np.hstack([_SAMPLES[:, [0, -1]], _INTEGRAL.T])).T[..., None])
        numbers: np.ndarray = np.empty((len(rows), *shape), np.float32)
        for place, row in enumerate(rows):
            numbers[place] = row
        numbers = numbers.reshape(len(rows), -1)
        lines = np.tile(u.astype(np.float32), (len(laws), 1)).T
        # Few shapes mean few compilations: one long line, or else blocks of lines.
        count = lines.shape[1]
        width = 1 if count == 1 else LANES
        blocks = np.arange(-(-count // width) * width).clip(max=count - 1).reshape(-1, width)

        def move(block: np.ndarray) -> np.ndarray:
            with device_for(width * self.cells):
                return np.asarray(_advance(lines[:, block], numbers[:, block], self.boundary))

        moved = map_blocks(move, list(blocks), width * self.cells * steps.mean())
        return np.hstack(moved).T[:count].reshape(*shape, self.cells)
