"""The WENO scheme against exact solutions and symmetries, and its random fields against their covariance."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np

from conservation.fields import gaussian_fields
from conservation.fluxes import Cubic, buckley_leverett
from conservation.protocols import random_fields
from conservation.riemann import riemann_averages
from conservation.solver import solve
from conservation.weno import Boundary

NODES, WEIGHTS = np.polynomial.legendre.leggauss(6)


def _burgers(u: np.ndarray) -> np.ndarray:
    return u**2 / 2


def _sampled(u: Callable[[np.ndarray], np.ndarray], cells: int, averages: bool) -> np.ndarray:
    centres = (np.arange(cells) + 0.5) / cells
    return u(centres[:, None] + NODES / (2 * cells)) @ WEIGHTS / 2 if averages else u(centres)


def smooth_wave_error(seed: int, cells: int, averages: bool = True) -> float:
    """The L1 error on a sine wave under Burgers' equation, given as cell averages or as values at the centres."""
    level, amplitude, phase = np.random.default_rng(seed).uniform([0.3, 0.4, 0], [0.7, 0.6, 1])
    time = 0.3 / (2 * np.pi * amplitude)  # the wave breaks at 1 / (2 pi amplitude)

    def wave(x: np.ndarray, time: float) -> np.ndarray:
        """By characteristics, u = u0(x - u t). That map is a contraction before the wave breaks."""
        u = np.zeros_like(x)
        for _ in range(40):
            u = level + amplitude * np.sin(2 * np.pi * (x - u * time + phase))
        return u

    start, end = (_sampled(partial(wave, time=t), cells, averages) for t in (0, time))
    return np.abs(solve(start, _burgers, [time], dt=0.5 * cells**-1.25)[0] - end).mean()


def mass_drift(seed: int, count: int, times: np.ndarray, dtype: str, boundary: Boundary) -> np.ndarray:
    """The largest change of mass at each time, among `count` random cubics and fields."""
    u0 = random_fields(np.random.default_rng(seed), count).astype(dtype)
    flux = Cubic(*np.random.default_rng(seed).uniform(-1, 1, (3, count)))
    mass = solve(u0, flux, times, boundary=boundary).mean(axis=-1, dtype=float)
    return np.abs(mass - u0.mean(axis=-1, dtype=float)[:, None]).max(axis=0)


def riemann_solutions(seed: int, problem: str, cells: int, alpha: float | None) -> tuple[np.ndarray, ...]:
    """The cells' centres, the scheme's solution with dissipation `alpha`, and the entropy solution."""
    high = np.random.default_rng(seed).uniform(0.9, 1.0)
    problems: dict[str, tuple[Callable, float, float, float]] = {
        "transonic fan": (_burgers, -high, high, 0.3),
        "Burgers shock": (_burgers, high, -0.3, 0.3),
        "cubic": (lambda u: u**3, high, -0.8, 0.12),
        "Buckley-Leverett": (buckley_leverett, high, 0.0, 0.3),
    }
    flux, left, right, time = problems[problem]
    faces = np.linspace(-0.5, 0.5, cells + 1)
    u = solve(np.repeat([left, right], cells // 2), flux, [time], boundary="open", alpha=alpha)[0]
    return faces[1:] - 0.5 / cells, u, riemann_averages(flux, left, right, faces, time)


def symmetry_gaps(seed: int, count: int, time: float, rescale_flux: bool = True) -> dict[str, np.ndarray]:
    """For each symmetry, the L1 gaps between solving directly and solving the transformed problems."""
    rng, u0 = np.random.default_rng(seed), random_fields(np.random.default_rng(seed), count).astype(float)
    a, b, c = rng.uniform(-0.5, 0.5, (3, count))
    k, unit, centre = rng.uniform(2, 4), rng.uniform(1.2, 1.6), rng.uniform(-1, 1)
    shift = rng.integers(1, 100)

    def end(u: np.ndarray, *coefficients: np.ndarray, speed: float = 1) -> np.ndarray:
        return solve(u, Cubic(*coefficients), [time / speed], dt=5e-4 / speed)[:, 0]

    def changed(unit: float, centre: float) -> np.ndarray:
        """Solve for v = (u - centre) / unit, whose flux is f(unit v + centre) / unit."""
        flux = (a * unit**2, unit * (3 * a * centre + b), 3 * a * centre**2 + 2 * b * centre + c)
        return centre + unit * end((u0 - centre) / unit, *(flux if rescale_flux else (a, b, c)))

    direct = end(u0, a, b, c)
    transformed = {
        "stride scaling": end(u0, k * a, k * b, k * c, speed=k),
        "translation": np.roll(end(np.roll(u0, shift, axis=1), a, b, c), -shift, axis=1),
        "reflection": end(u0[:, ::-1], -a, -b, -c)[:, ::-1],
        "shift of u": changed(1, centre),
        "sign of u": changed(-1, 0),
        "scale of u": changed(unit, centre),
    }
    return {name: np.abs(u - direct).mean(axis=1) for name, u in transformed.items()}


def field_moments(seed: int, count: int, length_scale: float) -> tuple[np.ndarray, np.ndarray]:
    """The sample mean and covariance of the Gaussian fields."""
    draw = jax.jit(gaussian_fields, static_argnums=1)
    u = np.asarray(draw(jax.random.key(seed), count, length_scale=length_scale))
    return u.mean(axis=0, dtype=float), u.T.astype(float) @ u / count
