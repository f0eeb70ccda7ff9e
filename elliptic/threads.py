"""Who uses the cores: BLAS for large products, and our own threads for many independent jobs.

Both keep within the caller's limit on BLAS threads, such as OMP_NUM_THREADS.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import scipy.linalg  # noqa: F401  (SciPy's BLAS can be limited only once it is loaded)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
MOST_THREADS = 4  # each holds its own temporaries
WORTH_A_THREAD = 2**19  # numbers that one job goes through
_BLAS = ThreadpoolController().select(user_api="blas")
_allowed = ContextVar("threads", default=0)


def allowed_threads() -> int:
    return _allowed.get() or min((pool.num_threads for pool in _BLAS.lib_controllers), default=1)


@contextmanager
def one_thread() -> Iterator[None]:
    """For small or thin products. On a busy machine, BLAS threads wait for one another far longer than
    they work on these."""
    token = _allowed.set(allowed_threads())
    try:
        with _BLAS.limit(limits=1):
            yield
    finally:
        _allowed.reset(token)


@contextmanager
def all_threads() -> Iterator[None]:
    """For a large product inside `one_thread`."""
    with _BLAS.limit(limits=allowed_threads()):
        yield


def in_threads(job: Callable[[Item], Result], items: Sequence[Item], size: int) -> list[Result]:
    """Each item's result, in order. `size` is how many numbers a job goes through."""
    if size < WORTH_A_THREAD or (threads := min(allowed_threads(), MOST_THREADS, len(items))) < 2:
        return [job(item) for item in items]
    with one_thread(), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(job, items))
