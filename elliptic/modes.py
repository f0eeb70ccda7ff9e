"""Ready-made modes for a, V and sources. Each is a function of (x), (x, y) or (x, y, z)."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.linalg import eigh
from scipy.spatial.distance import cdist

from elliptic.arrays import Array
from elliptic.space import Space
from iclpde_errors import InputError

Mode = Callable[..., Array]
MOST_NYSTROM_POINTS = 1500


def cosine_modes(count: int, dimension: int, *, amplitude: float = 1.0) -> list[Mode]:
    """Products of cos(k pi x) on the unit cube, from the constant upwards."""
    return [partial(_wave, np.cos, amplitude, k) for k in _wavenumbers(count, dimension, first=0)]


def sine_modes(count: int, dimension: int, *, amplitude: float = 1.0) -> list[Mode]:
    """Products of sin(k pi x) on the unit cube, smoothest first."""
    return [partial(_wave, np.sin, amplitude, k) for k in _wavenumbers(count, dimension, first=1)]


def stretched(mode: Mode, low: Array, high: Array) -> Mode:
    """A mode of the unit cube, moved to the box from `low` to `high`."""
    return lambda *x: mode(*((axis - a) / (b - a) for axis, a, b in zip(x, low, high, strict=True)))


def block_modes(
    blocks: Sequence[int], *, low: Sequence[float] | None = None, high: Sequence[float] | None = None
) -> list[Mode]:
    """Indicators of a grid of blocks from `low` to `high` (by default 0 to 1), with x running fastest."""
    low, high = [0.0] * len(blocks) if low is None else low, [1.0] * len(blocks) if high is None else high
    edges = [np.linspace(start, end, n + 1)[1:-1] for start, end, n in zip(low, high, blocks, strict=True)]
    return [partial(_block, edges, index[::-1]) for index in np.ndindex(*blocks[::-1])]


def karhunen_loeve_modes(
    space: Space, count: int, *, length: float = 0.3, covariance: Callable[[Array], Array] | None = None
) -> list[Mode]:
    """Leading eigenfunctions of a covariance on the space's domain, each times its standard deviation.

    Standard normal weights then give the Gaussian field. `covariance` is a function of distance, by default
    exp(-r^2 / (2 length^2)). Nystrom's method is used, on the quadrature points or a fixed sample of them.
    """
    kernel = covariance or partial(_squared_exponential, length)
    points, weights = space.points.reshape(space.dimension, -1).T, space.weights.ravel()
    if len(points) > MOST_NYSTROM_POINTS:
        shares = (np.arange(MOST_NYSTROM_POINTS) + 0.5) / MOST_NYSTROM_POINTS
        points = points[np.searchsorted(np.cumsum(weights), shares * weights.sum())]
        weights = np.full(len(points), weights.sum() / len(points))
    roots = np.sqrt(weights)
    variances, vectors = eigh(roots[:, None] * kernel(cdist(points, points)) * roots)
    resolved = int(np.sum(variances > 1e-13 * variances[-1]))
    if not 0 < count <= resolved:
        raise InputError(
            f"Got {count} modes, but this covariance has 1 to {resolved} above round-off on this mesh. "
            "Ask for fewer, or shorten the correlation length."
        )
    return [
        partial(_nystrom, kernel, points, roots * vectors[:, -k] / np.sqrt(variances[-k]))
        for k in range(1, count + 1)
    ]


def _wavenumbers(count: int, dimension: int, first: int) -> list[tuple[int, ...]]:
    side = range(first, first + int(np.ceil(count ** (1 / dimension))))
    return sorted(itertools.product(side, repeat=dimension), key=lambda k: (max(k), np.dot(k, k)))[:count]


def _wave(shape: np.ufunc, amplitude: float, wavenumbers: Sequence[int], *x: Array) -> Array:
    return amplitude * np.prod([shape(k * np.pi * axis) for k, axis in zip(wavenumbers, x, strict=True)], 0)


def _block(edges: Sequence[Array], index: Sequence[int], *x: Array) -> Array:
    inside = [np.digitize(axis, cuts) == i for axis, cuts, i in zip(x, edges, index, strict=True)]
    return np.all(inside, axis=0).astype(np.float64)


def _squared_exponential(length: float, distance: Array) -> Array:
    return np.exp(-0.5 * (distance / length) ** 2)


def _nystrom(kernel: Callable[[Array], Array], centres: Array, weights: Array, *x: Array) -> Array:
    points = np.reshape(x, (len(x), -1)).T
    batches = np.array_split(points, 1 + len(points) // 2000)
    values = np.concatenate([kernel(cdist(batch, centres)) @ weights for batch in batches])
    return values.reshape(np.shape(x[0]))
