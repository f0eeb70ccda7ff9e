"""The protocols, cut into independent cells, and their outcomes put together again."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from conservation import hfluxno, yardstick
from conservation.protocols import (
    BEST_PUBLISHED,
    BEST_PUBLISHED_LONG,
    LONG_STEPS,
    cubic_grid,
    score_cubics,
    score_long_rollout,
    score_rollout,
)
from iclpde.cells import Cell, Outcome, cell_seed

PER_CELL, SLOW_PER_CELL = 100, 20  # prompts
RECORDS_PER_SEED = 10**7


def rollout_cells(method: str | Path, fluxes: Iterable[str], draws: int, seed: int) -> Iterator[Cell]:
    """Cells are named after their flux."""
    for flux in fluxes:
        for first in range(0, draws, PER_CELL):
            part = {"count": min(PER_CELL, draws - first), "seed": cell_seed(seed, flux, first)}
            yield Cell(flux, score_rollout, {"method": method, "flux": flux, **part})


def long_cells(method: str | Path, draws: int, seed: int) -> Iterator[Cell]:
    """Cells are named "long" and their flux."""
    for flux in BEST_PUBLISHED_LONG:
        for first in range(0, draws, SLOW_PER_CELL):
            part = {"count": min(SLOW_PER_CELL, draws - first), "seed": cell_seed(seed, "long", flux, first)}
            yield Cell(f"long {flux}", score_long_rollout, {"method": method, "flux": flux, **part})


def hfluxno_cells(method: str | Path, draws: int, seed: int) -> Iterator[Cell]:
    """Cells are named "hfluxno" and their set. A network knows no systems."""
    for name in (name for name in hfluxno.PUBLISHED if method == "flux" or name != "shallow-water"):
        for first in range(0, draws, SLOW_PER_CELL):
            part = {
                "count": min(SLOW_PER_CELL, draws - first),
                "seed": cell_seed(seed, "hfluxno", name, first),
            }
            yield Cell(f"hfluxno {name}", hfluxno.score_windows, {"method": method, "name": name, **part})


def record_cells(draws: int, seed: int) -> Iterator[Cell]:
    """Cells are named "records"."""
    for first in range(0, draws, SLOW_PER_CELL):
        part = {"first": seed * RECORDS_PER_SEED + first, "count": min(SLOW_PER_CELL, draws - first)}
        yield Cell("records", yardstick.score_records, part)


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
        elif name == "records":
            for score, figures in zip(yardstick.SCORES, np.vstack(parts).T, strict=True):
                yield f"records {score}", figures, None
        else:
            errors = np.vstack(parts)
            columns = {"L1 at horizon 1": errors[:, 0], "L1 at horizon 10": errors[:, -1]}
            published: Sequence[float | None] = BEST_PUBLISHED.get(name, (None, None))
            match name.split():
                case "hfluxno", which:
                    columns = {"at one step": errors[:, 0], "over 20 steps": errors[:, 1]}
                    published = hfluxno.PUBLISHED[which]
                case "long", which:
                    columns = {f"at step {step}": errors[:, step - 1] for step in LONG_STEPS}
                    columns["over all steps"], published = errors.mean(axis=1), BEST_PUBLISHED_LONG[which]
            for (title, column), mean in zip(columns.items(), published, strict=True):
                yield f"{name} {title}", column, mean
