"""The protocols, cut into independent cells, and their outcomes put together again."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from conservation.protocols import BEST_PUBLISHED, cubic_grid, score_cubics, score_rollout
from iclpde.cells import Cell, Outcome, cell_seed

PER_CELL = 100  # prompts


def rollout_cells(method: str | Path, fluxes: Iterable[str], draws: int, seed: int) -> Iterator[Cell]:
    """Cells are named after their flux."""
    for flux in fluxes:
        for first in range(0, draws, PER_CELL):
            part = {"count": min(PER_CELL, draws - first), "seed": cell_seed(seed, flux, first)}
            yield Cell(flux, score_rollout, {"method": method, "flux": flux, **part})


def cubic_cells(
    method: str | Path, grid: int, instances: int, examples: int, seed: int, both_ways: bool
) -> Iterator[Cell]:
    """Cells are named "forward" or "reverse"."""
    cubics = np.tile(cubic_grid(grid), (instances, 1))
    for name in ("forward", "reverse") if both_ways else ("forward",):
        shared = {"method": method, "examples": examples, "reverse": name == "reverse"}
        for first in range(0, len(cubics), PER_CELL):
            part = {"cubics": cubics[first : first + PER_CELL], "seed": cell_seed(seed, "cubic", first)}
            yield Cell(name, score_cubics, shared | part)


def gathered_errors(outcomes: Sequence[Outcome]) -> Iterator[tuple[str, np.ndarray, float | None]]:
    """Each score's title, the error of every prompt, and the best published mean if there is one."""
    for name in dict.fromkeys(outcome.name for outcome in outcomes):
        parts = [outcome.value for outcome in outcomes if outcome.name == name]
        if name in ("forward", "reverse"):
            for norm, errors in zip(("L1", "L2"), np.hstack(parts), strict=True):
                yield f"cubics {name} {norm}", errors, None
        else:
            for horizon, best in zip((1, 10), BEST_PUBLISHED.get(name, (None, None)), strict=True):
                yield f"{name} L1 at horizon {horizon}", np.vstack(parts)[:, horizon - 1], best
