"""The number of threads under a BLAS that threadpoolctl cannot see, as with Accelerate on a Mac."""

import os
import threading

import pytest
from threadpoolctl import ThreadpoolController

from elliptic import threads


@pytest.fixture(autouse=True)
def mac_with_eight_cores(monkeypatch):
    monkeypatch.setattr(threads, "_BLAS", ThreadpoolController().select(user_api="none"))
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)


@pytest.mark.parametrize(
    ("omp", "veclib", "expected"),
    [("", "", 8), ("3", "", 3), ("", "2", 2), ("4", "1", 1), ("64", "", 8), ("2,1", "", 2), ("0", "all", 8)],
)
def test_the_cores_are_used_within_the_limits_set(omp, veclib, expected, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", omp)
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", veclib)
    with threads.one_thread():
        assert threads.allowed_threads() == expected


def test_only_the_usable_cores_count(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 5}, raising=False)
    assert threads.allowed_threads() == 2


def test_jobs_run_together_and_start_no_threads_of_their_own():
    all_four = threading.Barrier(4, timeout=60)

    def job(item):
        all_four.wait()
        return threads.allowed_threads()

    assert threads.in_threads(job, range(4), threads.WORTH_A_THREAD) == [1, 1, 1, 1]
