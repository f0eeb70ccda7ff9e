"""The two published protocols, cut into independent cells."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from conservation import predict, protocols
from conservation.fluxes import TEST_FLUXES
from conservation.prediction import Predictor
from iclpde.cells import Cell, cell_seed

PER_CELL = 100  # prompts


def scored(method: Any, **options: Any) -> Predictor:
    """`predict` without its warnings, since a poor fit or an extrapolation shows in the score."""

    def predictor(*prompt: np.ndarray, steps: int, reverse: bool) -> np.ndarray:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return predict(*prompt, method=method, steps=steps, reverse=reverse, **options)

    return predictor  # type: ignore[return-value]


def rollout_errors(method: str | Path, flux: str, count: int, seed: int) -> np.ndarray:
    """(count, horizon) L1 errors on fresh draws."""
    records = protocols.rollout_records(np.random.default_rng(seed), TEST_FLUXES[flux], count)
    return protocols.rollout_errors(scored(method), records)


def cubic_errors(
    method: str | Path, coefficients: list[list[float]], examples: int, reverse: bool, seed: int
) -> np.ndarray:
    """(norm, operators): the L1 and the L2 error on one fresh prompt for each cubic."""
    cubics = np.array(coefficients)
    pairs = protocols.cubic_pairs(np.random.default_rng(seed), cubics, max(6, examples + 1))
    predictor = scored(method, boundary="periodic")
    return np.array(protocols.cubic_errors(predictor, cubics, pairs, examples=examples, reverse=reverse))


def rollout_cells(method: str | Path, draws: int, seed: int) -> list[Cell]:
    """Cells are named after their flux."""
    return [
        Cell(
            flux,
            rollout_errors,
            {
                "method": method,
                "flux": flux,
                "count": min(PER_CELL, draws - first),
                "seed": cell_seed(seed, flux, first),
            },
        )
        for flux in TEST_FLUXES
        for first in range(0, draws, PER_CELL)
    ]


def cubic_cells(method: str | Path, grid: int, instances: int, examples: int, seed: int) -> list[Cell]:
    """Cells are named "forward" or "reverse"."""
    cubics = np.tile(protocols.cubic_grid(grid), (instances, 1))
    shared = {"method": method, "examples": examples}
    return [
        Cell(
            name,
            cubic_errors,
            shared
            | {
                "coefficients": cubics[first : first + PER_CELL].tolist(),
                "reverse": name == "reverse",
                "seed": cell_seed(seed, "cubic", first),
            },
        )
        for name in ("forward", "reverse")
        for first in range(0, len(cubics), PER_CELL)
    ]
