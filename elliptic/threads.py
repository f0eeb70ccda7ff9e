"""Who uses the cores: BLAS for large products, and our own threads for many independent jobs.

Both keep within the caller's limit on BLAS threads, such as OMP_NUM_THREADS.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

import scipy.linalg  # noqa: F401  (SciPy's BLAS can be limited only once it is loaded)
from threadpoolctl import ThreadpoolController

MOST_THREADS = 4  # each needs memory for its own temporary arrays
WORTH_A_THREAD = 2**19  # a job that handles fewer numbers is quicker than starting a thread
_BLAS = ThreadpoolController().select(user_api="blas")
_allowed = ContextVar("threads", default=0)  # the caller's limit, remembered while we hold BLAS to 1


def allowed_threads() -> int:
    return _allowed.get() or min([pool.num_threads for pool in _BLAS.lib_controllers] or _system_limits())


def _system_limits() -> list[int]:
    """For a BLAS that threadpoolctl cannot see, such as Apple's Accelerate: the cores, and any limits set."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    settings = [os.getenv(name, "").split(",")[0] for name in ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")]
    return [cores, *(int(text) for text in settings if text.strip().isdecimal() and int(text))]


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS to one thread. On small or thin products, its threads wait far longer than they work."""
    token = _allowed.set(allowed_threads())
    try:
        with _BLAS.limit(limits=1):
            yield
    finally:
        _allowed.reset(token)


@contextmanager
def all_threads() -> Iterator[None]:
    """Give BLAS its threads back, for a large product inside `one_thread`."""
    with _BLAS.limit(limits=allowed_threads()):
        yield


def in_threads[Item, Result](job: Callable[[Item], Result], items: Sequence[Item], size: int) -> list[Result]:
    """[job(item) for item in items], in parallel if it pays. `size` is how many numbers one job handles."""
    if size < WORTH_A_THREAD or (threads := min(allowed_threads(), MOST_THREADS, len(items))) < 2:
        return [job(item) for item in items]
    # Each worker is allowed one thread, so that a job which calls this function again runs it serially.
    with one_thread(), ThreadPoolExecutor(threads, initializer=_allowed.set, initargs=(1,)) as pool:
        return list(pool.map(job, items))
