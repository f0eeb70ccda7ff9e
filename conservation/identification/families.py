"""The fluxes and sources that a fit chooses from. Each is a sum of terms, for data that lie in [-1, 1].

States have their components on the first axis. A family gives its terms in NumPy, for the weak form and for tables,
and as a module in JAX with one member per line, for the solver.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import chebyshev, polynomial

TERMS, FEW_TERMS = 32, 7  # of a scalar wave speed. The solver is compiled for both, and is quicker with few
OUTER = 0.6  # the part of [-1, 1] next to each end whose trend goes on beyond it
REACH = (
    3.0  # a system's flux and any source's curvature stay constant beyond this, so that neither can blow up
)


class Parts(NamedTuple):
    """The numbers of a law. Leading axes run over several laws."""

    flux: Any  # (components, terms)
    kink: Any  # the size and the place of a term size |u - place|
    tails: Any  # extra slopes of the wave speed below and above the observed range. Only an ensemble has them
    viscosity: Any
    source: Any  # (components, terms)
    drift: Any  # by what share the law speeds up during the record. A true law has none
    dissipation: Any  # of the data's own scheme, in each run
    correction: Any  # a `balance.Correction` for that scheme


_INTEGRAL = chebyshev.chebint(np.eye(TERMS)).T  # of the speed -> of the flux


def _trend(end: float) -> np.ndarray:
    """Coefficients -> the speed at that end, and the slope and half the curvature of a parabola fitted beside it."""
    d = np.linspace(0, -end * OUTER)
    parabola = polynomial.polyfit(d, chebyshev.chebvander(end + d, TERMS - 1), 2)
    return np.vstack([end ** np.arange(TERMS), parabola[1:]]).T


_TRENDS = np.hstack([_trend(-1.0), _trend(1.0)])


def _beyond(law: Parts) -> np.ndarray:
    """(..., side, 3): the wave speed's parabolas past both ends. They curve only as far as both ends agree."""
    parabolas = (law.flux[..., 0, :] @ _TRENDS).reshape(*law.tails.shape, 3)
    parabolas[..., 1] += law.tails
    curvatures = parabolas[..., 2]
    curvatures[:] = np.clip(0, curvatures.min(axis=-1), curvatures.max(axis=-1))[..., None]
    return parabolas


class _ScalarFlux(eqx.Module):
    series: Array
    beyond: Array
    kink: Array

    def __call__(self, u: Array) -> Array:
        inside = u.clip(-1, 1)
        y = 2 * inside**2 - 1  # even and odd terms each make a series in y, and two short sums are quicker
        (e0, e1), (o0, o1) = (_clenshaw(self.series[first::2], 2 * y) for first in (0, 1))
        d, (a, b, c) = u - inside, (jnp.where(u < 0, *self.beyond[:, k]) for k in range(3))
        tails, kink = d * (a + d * (b + d * c)), self.kink[0] * jnp.abs(u - self.kink[1])
        return e0 - y * e1 + inside * (o0 - o1) + tails + kink


def _clenshaw(coefficients: Array, twice: Array) -> tuple[Any, Any]:
    """The last two values of Clenshaw's recurrence."""
    b0, b1 = coefficients[-1], jnp.zeros_like(coefficients[-1])
    for k in range(len(coefficients) - 2, -1, -1):
        b0, b1 = coefficients[k] - b1 + twice * b0, b0
    return b0, b1


def _combined(coefficients: Array, terms: list[Any]) -> Any:
    return sum(coefficients[:, k, None] * term for k, term in enumerate(terms))


class _Source(eqx.Module):
    coefficients: Array  # (components, terms, lines)

    def __call__(self, u: Array) -> Array:
        return _combined(self.coefficients, source_terms(u))


def source_terms(u: Any) -> list[Any]:
    """A cubic for one component, and a linear function for several."""
    near = u[0].clip(-REACH / 2, REACH / 2)
    return [1 + 0 * u[0], *u, *([near**2, near**3] if len(u) == 1 else [])]


def source_module(law: Parts) -> _Source:
    return _Source(np.moveaxis(law.source, 0, -1))


class _WithSource:
    def source(self, law: Parts, u: np.ndarray) -> np.ndarray:
        """(components, states), for one law."""
        return law.source @ np.array(source_terms(u))


@dataclass(frozen=True)
class Scalar(_WithSource):
    """The wave speed is a Chebyshev series, perhaps with one step, and goes on along parabolas outside [-1, 1]."""

    components: ClassVar[int] = 1
    terms: ClassVar[int] = TERMS
    source_sizes: ClassVar[tuple[int, ...]] = (0, 2, 3, 4)

    @cached_property
    def priors(self) -> np.ndarray:
        """Rows of deviations for the terms: a flux of degree 1, 2 or 3, and then ever slower geometric decays."""
        k = np.arange(TERMS)
        decays = [(k < size) * 1e-3 ** (k / size) for size in (5, 7, 10, 13, 16, 20, 25, 32, 64)]
        return np.array([(k < size) / (1 + k) for size in (1, 2, 3)] + decays)

    def basis(self, u: np.ndarray) -> np.ndarray:
        return chebyshev.chebvander(u[0].clip(-1, 1), TERMS) @ _INTEGRAL.T

    def flux(self, law: Parts, u: np.ndarray) -> np.ndarray:
        """(1, states), for one law."""
        d, (a, b, c) = u - u.clip(-1, 1), _beyond(law)[(u[0] > 0).astype(int)].T
        tails = d * (a + d * (b / 2 + d * c / 3))
        return law.flux @ self.basis(u).T + tails + law.kink[0] * np.abs(u - law.kink[1])

    def speeds(self, law: Parts, u: np.ndarray) -> np.ndarray:
        """(..., states, 1)."""
        inside = u[0].clip(-1, 1)
        speed = law.flux[..., 0, :] @ np.cos(np.outer(np.arange(TERMS), np.arccos(inside)))
        if (d := u[0] - inside).any():
            parabolas = _beyond(law)[..., (d > 0).astype(int), :]
            speed = speed + d * (parabolas[..., 1] + d * parabolas[..., 2])
        return (speed + law.kink[..., :1] * np.sign(u[0] - law.kink[..., 1:]))[..., None]

    def samples(self, frames: np.ndarray) -> np.ndarray:
        """States that show the wave speeds of these (..., components, cells) frames."""
        return np.linspace(frames.min(), frames.max(), 2 * TERMS)[None]

    def module(self, law: Parts) -> _ScalarFlux:
        beyond = np.moveaxis(_beyond(law) / (1, 2, 3), 0, -1)
        terms = TERMS if law.flux[..., FEW_TERMS:].any() else FEW_TERMS
        return _ScalarFlux((law.flux[:, 0] @ _INTEGRAL).T[: terms + 1], beyond, law.kink.T)


def _monomials(u: Any, numbers: Any, density: int | None, powers: tuple[tuple[int, ...], ...]) -> list[Any]:
    """`numbers` holds, for each component, the scaled value of 0, and the centre and unit of its ratio."""
    w = list(u)
    if density is not None:
        zeros, centres, units = numbers
        mass = (u[density] - zeros[density]).clip(units[density], None)
        w = [v if k == density else ((v - zeros[k]) / mass - centres[k]) / units[k] for k, v in enumerate(w)]
    w = [v.clip(-REACH, REACH) for v in w]
    found: dict[tuple[int, ...], Any] = {(0,) * len(w): 1.0}
    for power in powers:  # each is an earlier one times a variable
        k = int(np.flatnonzero(power)[0])
        found[power] = found[(*power[:k], power[k] - 1, *power[k + 1 :])] * w[k]
    return [found[power] for power in powers]


class _SystemFlux(eqx.Module):
    coefficients: Array  # (components, terms, lines)
    numbers: Array
    density: int | None = eqx.field(static=True)
    powers: tuple[tuple[int, ...], ...] = eqx.field(static=True)

    def __call__(self, u: Array) -> Array:
        return _combined(self.coefficients, _monomials(u, self.numbers, self.density, self.powers))


@dataclass(frozen=True, eq=False)
class System(_WithSource):
    """Each component's flux is a polynomial: in the components, or in a positive one and the others' ratios to it.

    The second form is that of continuum mechanics, where a density carries a velocity or an energy.
    """

    numbers: np.ndarray
    density: int | None

    @classmethod
    def choices(cls, frames: np.ndarray, zeros: np.ndarray) -> list["System"]:
        """The forms that suit these (frames, components, cells), whose true 0 lies at the scaled values `zeros`."""
        true = frames - zeros[:, None]
        found = [cls(np.zeros((3, len(zeros))), None)]
        for density in np.flatnonzero(true.min(axis=(0, 2)) > 0):
            ratios = true / true[:, [density]]
            low, high = ratios.min(axis=(0, 2)), ratios.max(axis=(0, 2))
            units = np.where(high > low, (high - low) / 2, 1)
            units[density] = true[:, density].min() / 4  # the least density to divide by
            found.append(cls(np.array([zeros, (low + high) / 2, units]), int(density)))
        return found

    @property
    def components(self) -> int:
        return self.numbers.shape[1]

    @property
    def source_sizes(self) -> tuple[int, ...]:
        return 0, 1 + self.components

    @cached_property
    def powers(self) -> tuple[tuple[int, ...], ...]:
        degree = 7 - self.components  # 20 terms for two components, and 34 for three
        every = itertools.product(range(degree + 1), repeat=self.components)
        return tuple(sorted((power for power in every if 0 < sum(power) <= degree), key=sum))

    @property
    def terms(self) -> int:
        return len(self.powers)

    @cached_property
    def priors(self) -> np.ndarray:
        """Rows of deviations for the terms, up to each degree. They halve from one degree to the next."""
        degrees = np.sum(self.powers, axis=1)
        return np.array([(degrees <= most) * 0.5 ** (degrees - 1) for most in np.unique(degrees)])

    def basis(self, u: np.ndarray) -> np.ndarray:
        return np.stack(_monomials(u, self.numbers, self.density, self.powers), axis=-1)

    def flux(self, law: Parts, u: np.ndarray) -> np.ndarray:
        """(components, states), for one law."""
        return law.flux @ self.basis(u).T

    def speeds(self, law: Parts, u: np.ndarray) -> np.ndarray:
        """(..., states, components): the eigenvalues of f'(u), which are complex where it is not hyperbolic."""
        nudges = 1e-6 * np.eye(self.components)[:, None]
        slopes = (self.basis(u[..., None] + nudges) - self.basis(u[..., None] - nudges)) / 2e-6
        return np.sort(np.linalg.eigvals(law.flux[..., None, :, :] @ slopes.swapaxes(-1, -2)))

    def samples(self, frames: np.ndarray) -> np.ndarray:
        """The states that reach farthest in each direction of the variables, where the fastest waves usually are."""
        states = np.moveaxis(frames, -2, 0).reshape(self.components, -1)
        directions = np.array(list(itertools.product((-1, -0.4, 0.4, 1), repeat=self.components)))
        variables = np.array(_monomials(states, self.numbers, self.density, self.powers[: self.components]))
        return states[:, np.unique((directions @ variables).argmax(axis=1))]

    def module(self, law: Parts) -> _SystemFlux:
        numbers = np.repeat(self.numbers[..., None], len(law.flux), axis=-1)
        return _SystemFlux(np.moveaxis(law.flux, 0, -1), numbers, self.density, self.powers)


Family = Scalar | System
