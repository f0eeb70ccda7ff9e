"""Candidate laws as parameter vectors, and solving many of them at once.

Here the domain has length 1, a stride takes time 1, and the data lie in [-1, 1]. A vector holds the Chebyshev
coefficients of the wave speed, then the scheme's dissipation and the viscosity.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import chebyshev

from conservation import weno
from conservation.fluxes import FluxFamily
from conservation.lanes import LANES, STENCIL_OPTIONS, device_for
from conservation.weno import Boundary

DEGREE = 32  # of the flux, at most
ALPHA, VISCOSITY = DEGREE, DEGREE + 1
PARAMETERS = DEGREE + 2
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
        twice, b1, b2 = 2 * inside, self.coefficients[-1], 0.0
        for coefficient in self.coefficients[-2:0:-1]:  # Clenshaw's recurrence
            b1, b2 = coefficient - b2 + twice * b1, b1
        return (
            self.coefficients[0]
            - b2
            + inside * b1
            + (u - inside) * jnp.where(u < 0, self.end_speeds[0], self.end_speeds[1])
        )


def without(law: np.ndarray, *parameters: int) -> np.ndarray:
    return np.where(np.isin(np.arange(PARAMETERS), parameters), 0, law)


def top_speed(laws: np.ndarray) -> np.ndarray:
    return np.abs(laws[..., :DEGREE] @ _SAMPLES).max(axis=-1)


def _share_of_top_speed(laws: np.ndarray, u: np.ndarray) -> np.ndarray:
    """The top speed over each state's own range of u, relative to that over all values."""
    low, high = (end.clip(-1, 1) for end in (u.min(axis=-1, keepdims=True), u.max(axis=-1, keepdims=True)))
    reached = (low - 0.025 <= _LEVELS) & (high + 0.025 >= _LEVELS)  # the levels' widest spacing
    return (np.abs(laws[..., :DEGREE] @ _SAMPLES) * reached).max(axis=-1) / (top_speed(laws) + 1e-30)


@jax.jit(static_argnames="boundary", compiler_options=STENCIL_OPTIONS)
def _advance(u: Array, numbers: Array, boundary: Boundary) -> Array:
    duration, steps, alpha, viscosity = numbers[:4]
    flux, scheme = Chebyshev(numbers[6:], numbers[4:6]), weno.Scheme(1 / len(u), alpha, viscosity)
    return weno.evolve(u, duration[None], steps.astype(jnp.int32)[None], flux, scheme, boundary)[0]


@dataclass(frozen=True)
class Solver:
    """WENO in float32 on `cells` cells. With `free_alpha`, a law's own dissipation is used, if it is enough.

    With `alpha_by_range`, each state gets less of it as its own waves are slower, as separate runs of a scheme do.
    """

    cells: int
    boundary: Boundary
    free_alpha: bool = False
    alpha_by_range: bool = False
    alpha_factors: tuple[float, ...] | float = 1.0  # for each pair of a fit

    def scheme(self, laws: np.ndarray) -> weno.Scheme:
        needed = top_speed(laws)
        alpha = np.maximum(laws[..., ALPHA], 0.7 * needed) if self.free_alpha else 1.1 * needed
        return weno.Scheme(1 / self.cells, alpha, laws[..., VISCOSITY])

    def steps(self, laws: np.ndarray, fraction: float, duration: np.ndarray | float = 1.0) -> np.ndarray:
        """How many steps cross `duration` at that fraction of the waves' stable step. Viscosity may use more."""
        scheme = self.scheme(laws)
        fastest = np.maximum(scheme.alpha, top_speed(laws)) + 1e-30
        cautious = scheme._replace(alpha=fastest / fraction, viscosity=laws[..., VISCOSITY] / 0.85)
        return np.ceil(duration / weno.longest_stable_step(cautious))

    def advance(
        self, u: np.ndarray, laws: np.ndarray, steps: np.ndarray, duration: np.ndarray | float = 1.0
    ) -> np.ndarray:
        """(..., cells) states, each moved on under its own (..., PARAMETERS) law. The arguments broadcast."""
        scheme, speeds = self.scheme(laws), laws[..., :DEGREE]
        shape = np.broadcast_shapes(u.shape[:-1], laws.shape[:-1], np.shape(duration))
        alpha = scheme.alpha
        if self.alpha_by_range:
            alpha = alpha * np.minimum(_share_of_top_speed(laws, u) * np.array(self.alpha_factors), 1 / ROUGH)
        rows = [duration, steps, alpha, scheme.viscosity]
        rows += list(np.moveaxis(speeds @ np.hstack([_SAMPLES[:, [0, -1]], _INTEGRAL.T]), -1, 0))
        numbers = np.empty((len(rows), *shape), np.float32)
        for place, row in enumerate(rows):
            numbers[place] = row
        numbers = numbers.reshape(len(rows), -1)
        lines = np.broadcast_to(u.astype(np.float32), (*shape, self.cells)).reshape(-1, self.cells).T
        # Few shapes mean few compilations: one long line, or else blocks of lines.
        count = lines.shape[1]
        width = 1 if count == 1 else LANES
        blocks = np.arange(-(-count // width) * width).clip(max=count - 1).reshape(-1, width)
        with device_for(width * self.cells):
            moved = [_advance(lines[:, block], numbers[:, block], self.boundary) for block in blocks]
        return np.hstack([np.asarray(block) for block in moved]).T[:count].reshape(*shape, self.cells)
