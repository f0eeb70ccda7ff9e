"""Runs cells on this machine or on a cluster. Each way yields (index, fields of the Outcome) as cells finish."""

import os
import signal
import threading
import time
from collections import Counter, deque
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from functools import partial
from pathlib import Path
from typing import Any

import psutil
from loky.process_executor import ProcessPoolExecutor, TerminatedWorkerError

from iclpde.allocator import keep_freed_memory
from iclpde.cells.cell import Cell, execute
from iclpde.cells.identity import versions
from iclpde_errors import InputError

Tasks = dict[int, tuple[Cell, Path | None]]
Finished = Generator[tuple[int, dict[str, Any]]]

ATTEMPTS = 2
CONNECT_SECONDS = 10
WORKER_SECONDS = 600  # a batch queue may take a while to start the first worker
LOST = {"error": "Its worker died, more than once. If memory ran out, try fewer --jobs.", "lost": True}


def locally(tasks: Tasks, jobs: int) -> Finished:
    """One job is this process. Of several, each is a pool of one worker, since a death fails its whole pool."""
    if jobs <= 1:
        yield from ((index, execute(*task)) for index, task in tasks.items())
        return
    pools = [_pool(job, jobs) for job in range(min(jobs, len(tasks)))]
    waiting, idle, deaths = deque(tasks), list(range(len(pools))), Counter[int]()
    busy: dict[Future, tuple[int, int]] = {}  # the job, and the index of its cell
    try:
        while waiting or busy:
            while waiting and idle:
                try:
                    future = pools[idle[-1]].submit(execute, *tasks[waiting[0]])
                    busy[future] = idle.pop(), waiting.popleft()
                except TerminatedWorkerError:
                    pools[idle[-1]] = _pool(idle[-1], jobs)
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                job, index = busy.pop(future)
                idle.append(job)
                died = isinstance(future.exception(), TerminatedWorkerError)
                deaths[index] += died
                if died and deaths[index] < ATTEMPTS:
                    waiting.appendleft(index)
                else:
                    yield index, LOST | {"traceback": str(future.exception())} if died else future.result()
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _pool(job: int, jobs: int) -> ProcessPoolExecutor:
    never_restart = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}  # loky takes JAX's compilations for a leak
    return ProcessPoolExecutor(1, initializer=partial(_prepare, job, jobs, os.getpid()), env=never_restart)


def _prepare(job: int, jobs: int, parent: int) -> None:
    """A worker keeps to its own cores, leaves an interrupt to its parent, and ends when its parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    keep_freed_memory()
    if hasattr(os, "sched_setaffinity") and jobs <= len(cores := sorted(os.sched_getaffinity(0))):
        os.sched_setaffinity(0, cores[job::jobs])

    def end_with_parent() -> None:
        started_by = os.getppid()  # changes as soon as that process dies, except on Windows
        while os.getppid() == started_by and psutil.pid_exists(parent):
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


def on_cluster(tasks: Tasks, scheduler: str) -> Finished:
    """Dask itself hands a dead worker's cell to another."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise InputError("--scheduler needs Dask. Install it with: pip install 'iclpde[cluster]'") from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        advice = "Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
        raise InputError(f"No Dask scheduler answers at {scheduler!r} ({error}). {advice}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise InputError(f"The cluster has no workers. Run `dask worker {scheduler}`.") from None
        remote = partial(_execute_remotely, versions())
        futures = {client.submit(partial(remote, *tasks[i]), pure=False, priority=-i): i for i in tasks}
        for future in as_completed(futures, loop=client.loop):
            try:
                yield futures[future], future.result()
            except KilledWorker:
                yield futures[future], LOST
            except CancelledError:
                raise ConnectionError("The Dask scheduler went away. Run again to resume.") from None


def _execute_remotely(needed: dict[str, str], cell: Cell, folder: Path | None) -> dict[str, Any]:
    """A cluster's worker refuses a cell unless it would compute the same figures."""
    for name, version in versions().items():
        if version != needed[name] and name != "python":
            advice = "Install the same versions everywhere, and restart the workers."
            raise InputError(f"A worker has {name} {version} (here {needed[name]}). {advice}")
    return execute(cell, folder)
