"""Runs a list of cells, and keeps each finished one on disk until the whole run is done."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path

import loky
import psutil
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from iclpde.cells import engines
from iclpde.cells.cell import Cell, Outcome
from iclpde.cells.codec import decode, load, save
from iclpde.cells.identity import call_key, code_key
from iclpde_errors import InputError

MAX_DEFAULT_JOBS = 16
BYTES_PER_JOB = 2 * 2**30


def default_jobs() -> int:
    """One job per usable core, as far as memory allows, and within a container's limits."""
    memory = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # no container, or one whose limit is "max"
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return max(1, min(MAX_DEFAULT_JOBS, loky.cpu_count(), round(memory / BYTES_PER_JOB)))


def run_cells(
    cells: Sequence[Cell],
    *,
    jobs: int | None = 1,
    scheduler: str | None = None,
    store: Path | None = None,
    title: str = "Running",
) -> list[Outcome]:
    """The outcomes, in the order of `cells`. The first cell that fails raises, and stops the rest.

    `jobs` is 1 for this process and None for as many as suit the machine. `scheduler` is a Dask address.
    Finished cells wait in the folder `store` until all are done, so the same call resumes after an interrupt.
    """
    stop = Outcome.raise_error
    with running(cells, jobs=jobs, scheduler=scheduler, store=store, title=title, on_done=stop) as outcomes:
        return outcomes


@contextmanager
def running(
    cells: Sequence[Cell],
    *,
    jobs: int | None = 1,
    scheduler: str | None = None,
    store: Path | None = None,
    title: str = "Running",
    on_done: Callable[[Outcome], None] = lambda outcome: None,
) -> Iterator[list[Outcome]]:
    """Like `run_cells`, but a failure is only an outcome, and the store is kept until the block succeeds."""
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs is {jobs}, but must be at least 1. Leave it out to use every core.")
    keys = [call_key(cell.function, cell.arguments) for cell in cells]
    outcomes: dict[int, Outcome] = {}
    with _folder_in(store) if store else nullcontext() as folder:
        tasks = {i: (cell, folder / keys[i] if folder else None) for i, cell in enumerate(cells)}
        with progress_bar() as progress, closing(_finished(tasks, jobs, scheduler)) as finished:
            for index, fields in progress.track(finished, len(cells), description=title):
                outcomes[index] = Outcome(cells[index].name, decode(fields.pop("value", None)), **fields)
                on_done(outcomes[index])
        yield [outcomes[index] for index in range(len(cells))]
        if folder and not any(outcome.lost for outcome in outcomes.values()):
            # Cells of other code can never be reused. Those of another unfinished run of this code can.
            outdated = set(folder.parent.glob("code-" + "[0-9a-f]" * 32)) - {folder}
            for place in [*outdated, *(folder / key for key in keys)]:
                shutil.rmtree(place, ignore_errors=True)


def _finished(tasks: engines.Tasks, jobs: int | None, scheduler: str | None) -> engines.Finished:
    """First the stored cells, and then the others, each stored as it finishes."""
    paths = {index: place / "outcome.json" for index, (_, place) in tasks.items() if place}
    stored = {index: fields | {"resumed": True} for index, path in paths.items() if (fields := load(path))}
    yield from stored.items()
    tasks = {index: task for index, task in tasks.items() if index not in stored}
    jobs = min(default_jobs(), len(tasks)) if jobs is None else jobs
    engine = engines.on_cluster(tasks, scheduler) if scheduler and tasks else engines.locally(tasks, jobs)
    with closing(engine) as finished:
        for index, fields in finished:
            if index in paths and "error" not in fields:
                save(paths[index], fields)
            yield index, fields


@contextmanager
def _folder_in(store: Path) -> Iterator[Path]:
    """Where this version of the code keeps its cells. It is not left behind empty."""
    folder = Path(store).absolute() / f"code-{code_key()}"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield folder
    finally:
        with suppress(OSError):  # not empty
            folder.rmdir()
            folder.parent.rmdir()


def progress_bar() -> Progress:
    console = Console(stderr=True)
    title = TextColumn("{task.description}", markup=False)
    columns = [title, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()]
    shown = console.is_terminal
    return Progress(*columns, console=console, transient=True, disable=not shown, redirect_stdout=False)
