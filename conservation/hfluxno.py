"""The test sets of HFluxNO (arXiv:2605.05488), generated afresh from its authors' settings.

Each trajectory has 100 periodic cells and frames 0.005 apart, and was solved on that same grid, so it carries its
scheme's error. A method sees 20 frames and predicts the next 20. An error is a relative L2 norm: of the first
predicted frame, or of the whole block.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from conservation.identification import identify
from conservation.identification.runs import informative_stride
from conservation.prediction import recursive
from conservation.protocols import predictor

CELLS, SPACING, FRAMES, GIVEN = 100, 0.005, 99, 20
# At one step and over the block. The sine set starts from steps, and the others from smooth fields.
PUBLISHED = {
    "cubic": (0.00410, 0.0521),
    "sine": (0.00485, 0.0606),
    "burgers": (0.00132, 0.0172),
    "shallow-water": (0.00627, 0.0755),
}
# From the states on both sides of each face to the (waves, faces) speeds and the (waves, components, faces) jumps.
Riemann = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def _smooth(rng: np.random.Generator) -> np.ndarray:
    """A Gaussian process by a mirrored circulant embedding, which leaves it only nearly periodic."""
    covariance = np.exp(-2 * np.sin(np.pi * np.arange(CELLS) / CELLS) ** 2)
    spectrum = np.fft.fft(np.r_[covariance, covariance[-2:0:-1]]).real.clip(0)
    return np.fft.ifft(np.sqrt(spectrum) * np.fft.fft(rng.standard_normal(len(spectrum)))).real[:CELLS]


def _gaussian(rng: np.random.Generator, variance: float, length: float) -> np.ndarray:
    n, x = np.arange(-16, 16), np.arange(CELLS) / CELLS
    sizes, phases = (
        np.sqrt(2 * variance * length * np.exp(-4 * np.pi * (n * length) ** 2)),
        2 * np.pi * np.outer(n, x),
    )
    a, b = sizes * rng.standard_normal((2, len(n)))
    return a @ np.cos(phases) + b @ np.sin(phases)


def _steps(rng: np.random.Generator) -> np.ndarray:
    pieces = rng.integers(1, 6)
    breaks = np.sort(rng.choice(np.arange(1, CELLS), pieces - 1, replace=False))
    return np.roll(
        rng.uniform(-1, 1, pieces)[np.searchsorted(breaks, np.arange(CELLS), "right")], rng.integers(CELLS)
    )


def _run(
    u: np.ndarray, step: Callable[[np.ndarray, float], tuple[np.ndarray, float]], frames: int
) -> np.ndarray:
    """`step` takes the time that is left to the next frame, and returns the new state and the time that it took."""
    found = [u]
    while len(found) < frames:
        left = SPACING
        while left > 1e-12:
            u, taken = step(u, left)
            left -= taken
        found.append(u)
    return np.array(found)


def _wave_propagation(u: np.ndarray, riemann: Riemann, longest: float, frames: int) -> np.ndarray:
    """LeVeque's second-order method with the MC limiter, at a CFL number of at most 0.5."""

    def step(u: np.ndarray, left: float) -> tuple[np.ndarray, float]:
        speeds, waves = riemann(np.roll(u, 1, axis=-1), u)
        s = speeds[:, None]
        dt = min(left, longest, max(0.5 / CELLS / (np.abs(s).max() + 1e-30), 1e-5))
        upwind = np.where(s > 0, np.roll(waves, 1, axis=-1), np.roll(waves, -1, axis=-1))
        ratio = np.sum(upwind * waves, axis=1, keepdims=True) / (
            np.sum(waves**2, axis=1, keepdims=True) + 1e-300
        )
        limited = np.minimum((1 + ratio) / 2, 2 * ratio).clip(0, 2) * waves
        extra = np.abs(s) * (1 - dt * CELLS * np.abs(s)) / 2 * limited
        change = s.clip(0) * waves - extra + np.roll(s.clip(max=0) * waves + extra, -1, axis=-1)
        return u - dt * CELLS * change.sum(axis=0), dt

    return _run(u, step, frames)


def trajectory(name: str, rng: np.random.Generator, frames: int = FRAMES) -> np.ndarray:
    """(frames, components, cells) of a set that is named in `PUBLISHED`. A run that breaks down is drawn again."""
    a, b, c = rng.uniform(-1, 1, 3)

    def cubic(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return a * (left**2 + left * right + right**2) + b * (left + right) + c, (right - left)[None]

    def sine(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return a * b * np.cos(b * (left + right) / 2), (right - left)[None]

    def shallow_water(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        alpha, beta, gamma, (dh, dm) = 1 + a / 2, 1 + b / 5, 1 + c / 2, right - left
        h = np.maximum([left[0], right[0]], 1e-8)
        v = np.sum([left[1], right[1]] / np.sqrt(h), axis=0) / np.sqrt(h).sum(axis=0)
        root = np.sqrt(np.maximum(alpha * (alpha - gamma) * v**2 + gamma * beta * h.mean(axis=0), 1e-8))
        s = np.array([alpha * v - root, alpha * v + root])
        sizes = np.array([s[1] * dh / gamma - dm, dm - s[0] * dh / gamma]) / (2 * root)
        return s, np.stack([gamma * sizes, s * sizes], axis=1)

    def burgers(u: np.ndarray, left: float) -> tuple[np.ndarray, float]:
        """Rusanov's flux and Euler's method."""
        size, viscosity, before = 1 + a / 2, 0.01 + b / 200, np.roll(u, 1, axis=-1)
        speed = 2 * size * np.maximum(np.abs(u), np.abs(before))
        dt = min(left, 0.4 / CELLS / max(speed.max(), 2 * viscosity * CELLS))
        flux = size * (before**2 + u**2) / 2 - (speed / 2 + viscosity * CELLS) * (u - before)
        return u + dt * CELLS * (flux - np.roll(flux, -1, axis=-1)), dt

    if name == "burgers":
        return _run(_gaussian(rng, 1, 0.1)[None], burgers, frames)
    if name != "shallow-water":
        start, riemann = (_smooth, cubic) if name == "cubic" else (_steps, sine)
        return _wave_propagation(start(rng)[None], riemann, SPACING / 10, frames)
    with np.errstate(all="ignore"):
        u0 = np.array([np.exp(_gaussian(rng, 0.5, 0.3)), _gaussian(rng, 1, 0.3)])
        u = _wave_propagation(u0, shallow_water, SPACING, frames)
    return u if np.isfinite(u).all() and u[:, 0].min() > 0 else trajectory(name, rng, frames)


def window(name: str, rng: np.random.Generator) -> np.ndarray:
    """Any 40 consecutive frames of a fresh trajectory. Those of a scalar have no axis for components."""
    u = trajectory(name, rng)[rng.integers(FRAMES - 2 * GIVEN + 1) :][: 2 * GIVEN]
    return u if u.shape[1] > 1 else u[:, 0]


def errors(method: Any, frames: np.ndarray) -> tuple[float, float]:
    """At one step and over the block. The method is told that the ends are periodic."""
    given, future = frames[:GIVEN], frames[GIVEN:]
    if method == "flux":
        answer = identify(given[:-1], given[1:], boundary="periodic").forecast(
            given[-1], np.arange(1, GIVEN + 1)
        )
    else:
        answer = recursive(predictor(method), given, given[-1], GIVEN, max_stride=informative_stride([given]))
    first, block = (np.linalg.norm((answer - future)[:n]) / np.linalg.norm(future[:n]) for n in (1, GIVEN))
    return float(first), float(block)


def score_windows(method: Any, name: str, count: int, seed: int) -> np.ndarray:
    """(count, 2) errors, on one window of each of that many trajectories."""
    rng = np.random.default_rng(seed)
    return np.array([errors(method, window(name, rng)) for _ in range(count)])
