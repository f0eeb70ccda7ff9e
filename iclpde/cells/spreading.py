"""`map` over local processes or a Dask cluster, for many small jobs that share one large function."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from iclpde.cells import engines
from iclpde.cells.cell import Cell, Outcome
from iclpde.cells.codec import decode
from iclpde.cells.run import default_jobs, progress_bar
from iclpde_errors import InputError

BATCH = 8  # items in a cell


def spread(
    function: Callable[[Any], Any], items: Sequence[Any], *, jobs: int | None, scheduler: str | None
) -> list[Any]:
    """The results are those that a cell may have. Nothing is stored, so the function and items may be any objects."""
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs is {jobs}, but must be at least 1. Leave it out to use every core.")
    batches = [items[start : start + BATCH] for start in range(0, len(items), BATCH)]
    cells: engines.Tasks = {
        k: (Cell(f"batch {k + 1}", _each, {"function": function, "items": batch}), None)
        for k, batch in enumerate(batches)
    }
    engine = (
        engines.on_cluster(cells, scheduler)
        if scheduler
        else engines.locally(cells, min(jobs or default_jobs(), len(cells)))
    )
    results = {}
    with progress_bar() as progress, closing(engine) as finished:
        for k, fields in progress.track(finished, len(cells), description="Fitting"):
            results[k] = decode(fields.pop("value", None))
            Outcome(cells[k][0].name, **fields).raise_error()
    return [result for k in cells for result in results[k]]


def _each(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [function(item) for item in items]
