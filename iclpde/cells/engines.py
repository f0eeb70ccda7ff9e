"""The three ways to run cells. Each yields (index, the fields of its Outcome) as cells finish."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections import Counter, deque
from collections.abc import Generator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from iclpde.allocator import keep_freed_memory
from iclpde.cells.cell import Cell, execute
from iclpde.cells.identity import versions
from iclpde_errors import InputError

Tasks = dict[int, tuple[Cell, Path | None]]
Finished = Generator[tuple[int, dict[str, Any]], None, None]

ATTEMPTS = 2
CONNECT_SECONDS = 10
WORKER_SECONDS = 600  # a batch queue may take a while to start the first worker


def in_this_process(tasks: Tasks) -> Finished:
    for index, task in tasks.items():
        yield index, execute(*task)


def in_local_processes(tasks: Tasks, jobs: int) -> Finished:
    """Each worker has a pipe of its own, so one that dies costs only a second attempt at its cell."""
    context = multiprocessing.get_context("spawn")  # JAX does not survive a fork
    waiting = deque(tasks)
    attempts: Counter[int] = Counter()
    workers: dict[Any, Any] = {}  # pipe -> process
    places: dict[Any, int] = {}  # pipe -> which share of the cores
    busy: dict[Any, int] = {}  # pipe -> index
    try:
        while waiting or busy:
            while waiting and len(busy) < jobs:
                pipe = next((pipe for pipe in workers if pipe not in busy and workers[pipe].is_alive()), None)
                if pipe is None:
                    pipe, far_end = context.Pipe()
                    taken = {places[other] for other in workers if workers[other].is_alive()}
                    places[pipe] = min(set(range(jobs)) - taken)
                    process = context.Process(target=_serve, args=(far_end, places[pipe], jobs))
                    process.start()
                    far_end.close()
                    workers[pipe] = process
                busy[pipe] = waiting.popleft()
                with contextlib.suppress(ConnectionError):  # its death shows when we read
                    pipe.send(tasks[busy[pipe]])
            ready: list[Any] = wait(list(busy))
            for pipe in ready:
                index = busy.pop(pipe)
                try:
                    yield index, pipe.recv()
                except (EOFError, OSError):
                    workers[pipe].join()
                    attempts[index] += 1
                    if attempts[index] < ATTEMPTS:
                        waiting.appendleft(index)
                    else:
                        yield index, _lost(f"with exit code {workers[pipe].exitcode}")
    finally:
        for pipe, process in workers.items():
            process.kill()
            process.join()
            pipe.close()


def on_cluster(tasks: Tasks, scheduler: str) -> Finished:
    """Dask itself hands a dead worker's cell to another."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise InputError("--scheduler needs Dask. Install it with: pip install 'iclpde[cluster]'") from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler!r} ({error}). "
            "Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise InputError(
                f"The cluster has no workers. Start some with `dask worker {scheduler}`."
            ) from None
        futures = {
            client.submit(_Remote(*task, versions()), key=f"cell-{client.id}-{index}", priority=-index): index
            for index, task in tasks.items()
        }
        for future in as_completed(futures, loop=client.loop):
            try:
                yield futures[future], future.result()
            except KilledWorker:
                yield futures[future], _lost("on the cluster")
            except CancelledError:
                raise ConnectionError("The Dask scheduler went away. Run again to resume.") from None


@dataclass(frozen=True)
class _Remote:
    """A cell for a cluster's worker, which refuses it unless it would compute the same figures."""

    cell: Cell
    folder: Path | None
    needed: dict[str, str]

    def __call__(self) -> dict[str, Any]:
        differences = [
            f"{name} {version} (here {self.needed[name]})"
            for name, version in versions().items()
            if version != self.needed[name] and name != "python"
        ]
        if differences:
            raise InputError(
                f"A worker has {', '.join(differences)}. Install the same versions everywhere, "
                "and restart the workers."
            )
        return execute(self.cell, self.folder)


def _serve(pipe: Connection, place: int, jobs: int) -> None:
    """A local worker. Its parent handles an interrupt, and it ends when its parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    keep_freed_memory()
    if hasattr(os, "sched_setaffinity") and jobs <= len(cores := sorted(os.sched_getaffinity(0))):
        os.sched_setaffinity(0, cores[place::jobs])  # else workers' JAX threads wait behind one another
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            pipe.send(execute(*pipe.recv()))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _lost(how: str) -> dict[str, Any]:
    message = f"Its worker died {how}, more than once. If memory ran out, try fewer --jobs."
    return {"error": message, "lost": True}
