"""A task's matrices are small, so threads do better on separate tasks than within BLAS."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _blas() -> tuple[ThreadpoolController, int]:
    """The libraries, and the number of threads that they were allowed."""
    libraries = ThreadpoolController().select(user_api="blas")
    return libraries, max((library["num_threads"] for library in libraries.info()), default=1)


def one_blas_thread() -> AbstractContextManager:
    return _blas()[0].limit(limits=1)


def in_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with one_blas_thread(), ThreadPoolExecutor(_blas()[1]) as pool:
        return list(pool.map(function, items))
