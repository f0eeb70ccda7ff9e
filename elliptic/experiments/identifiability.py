"""The rank and the null space of G, for families and prompts in which theory predicts them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import elliptic
from elliptic import EllipticFamily, Family, Prompt, WeakSystem
from elliptic.arrays import Array
from elliptic.experiments.recovery import relative


class Ranks(NamedTuple):
    rows: list[tuple[str, int, int, int]]  # the case, K, the predicted rank and the measured one
    scale_gap: float  # the distance from the null space of the direction that scales a and f together
    slope_gap: float  # the same for 1/u', in 1D
    matrix_gap: float  # the relative error in A where z is not determined


def rank_with_ridge(system: WeakSystem) -> int:
    """A wrong way to read the rank: the ridge makes it full."""
    return int(np.linalg.matrix_rank(system.G.T @ system.G + 1e-3 * np.eye(system.G.shape[1])))


def ranks(rng: np.random.Generator, d: int, rank_of: Callable[[WeakSystem], int]) -> Ranks:
    """Exact pairs with d unknowns. The first d rows are those of any symmetric A, with 1 to d pairs."""
    rows: list[tuple[str, int, int, int]] = []

    def pairs_for(family: Family, z: Array, loads: Array) -> Prompt:
        return Prompt(loads, elliptic.predict(family, z, loads))

    def record(name: str, family: Family, pairs: Prompt, rank: int, tests: Array | None = None) -> Array:
        system = elliptic.encode(family, pairs, tests)
        rows.append((name, family.size, rank, rank_of(system)))
        return system.null_directions

    def distance(vector: Array, null_directions: Array) -> float:
        return relative(vector - null_directions @ vector @ null_directions, vector)

    units = np.eye(d)
    entries = [np.outer(units[i], units[j]) for i in range(d) for j in range(i, d)]
    symmetric = Family(d * units, [entry + entry.T for entry in entries])
    z, white = rng.uniform(-0.3, 0.3, symmetric.size), rng.standard_normal((2 * d, d))
    for m in range(1, d + 1):
        rank = m * d - m * (m - 1) // 2
        record(f"Any symmetric A, m = {m}", symmetric, pairs_for(symmetric, z, white[:m]), rank)
    general = Family(d * units, rng.standard_normal((3 * d, d, d)) / d, rng.standard_normal((2, d)))
    pairs = pairs_for(general, rng.uniform(-0.3, 0.3, general.size), white)
    tests = rng.standard_normal((d, 2))
    record("Joint, R = 2, m = 3: rank R m", general, pairs[:3], 6, tests)
    record("Joint, R = 2, m = 2d: rank R (d + 1)", general, pairs, 2 * (d + 1), tests)
    record("Joint, W = I, loads span affinely", general, pairs[: d + 1], general.size)
    sources = Family(units, sources=rng.standard_normal((4, d)))
    record("Four source modes, R = 2", sources, pairs_for(sources, np.ones(4), white), 2, tests)

    line, cosines = elliptic.finite_elements("interval", d + 1), elliptic.cosine_modes(3, 1)
    free, pinned = (EllipticFamily(line, a_modes=cosines[k:], source_modes=cosines) for k in (0, 1))
    z, w = rng.uniform(-0.2, 0.2, 6), np.array([2.0, 0.5, -0.3])
    inside = np.tile(w @ free.sources, (3, 1))
    null = record("Scale: both conditions", free, pairs_for(free, z, inside), 5)
    scale_gap = distance(z + np.concatenate([w, [1, 0, 0]]), null)
    record("Scale: loads vary", free, pairs_for(free, z, white[:3]), 6)
    record("Scale: mean of a fixed", pinned, pairs_for(pinned, z[:5], inside), 5)

    cells = list(np.eye(d + 1))
    a_only, both = EllipticFamily(line, a_modes=cells), EllipticFamily(line, a_modes=cells, V_modes=cells)
    pairs = pairs_for(a_only, rng.uniform(-0.3, 0.3, d + 1), white[:2])
    null = record("1D, a per cell, m = 1", a_only, pairs[:1], d)
    slope_gap = distance(1 / np.diff(np.pad(pairs.solutions[0], 1)), null)
    record("1D, a per cell, m = 2", a_only, pairs, d + 1)
    z = rng.uniform(0.1, 0.5, both.size)
    pairs = pairs_for(both, z, white)
    record("1D, a and V per cell, m = 2d", both, pairs, 2 * d - 1)
    fitted = both.matrix(elliptic.solve_ridge(elliptic.encode(both, pairs))).toarray()
    return Ranks(rows, scale_gap, slope_gap, relative(fitted - both.matrix(z), fitted))
