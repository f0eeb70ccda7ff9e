"""Times a call cold and warm, records its peak memory, and prints one table of everything."""

import ctypes
import gc
import re
import time
from pathlib import Path
from typing import NamedTuple

import pytest

LEDGER = {}
SECONDS = 1.0  # spent on the warm rounds of one case, roughly


class Cost(NamedTuple):
    cold: float
    warm: float
    megabytes: float


def _status(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def peak_megabytes(call):
    """How far the call raises the resident size, XLA's and SciPy's own memory included. Needs Linux."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _status("VmRSS")
    call()
    return _status("VmHWM") - before


@pytest.fixture
def ledger():
    """Name -> Cost, of the cases so far."""
    return LEDGER


@pytest.fixture
def record(benchmark):
    def enter(name, cold, megabytes):
        LEDGER[name] = Cost(cold, benchmark.stats["min"], megabytes)
        benchmark.extra_info.update(LEDGER[name]._asdict())
        return LEDGER[name]

    return enter


@pytest.fixture
def measure(benchmark, record):
    def run(name, call, *, once=False):
        """The warm time is the least of several rounds. A slow peer runs `once`."""
        began = time.perf_counter()
        if not once:
            call()
        cold = time.perf_counter() - began
        megabytes = peak_megabytes(call if not once else lambda: benchmark.pedantic(call))
        if not once:
            again = time.perf_counter() - began - cold
            benchmark.pedantic(call, rounds=min(30, int(SECONDS / again) + 1))
        return record(name, benchmark.stats["min"] if once else cold, megabytes)

    return run


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("cold s, warm s, peak MB")
    for name, (cold, warm, megabytes) in LEDGER.items():
        terminalreporter.line(f"{name:58} {cold:9.3f} {warm:10.5f} {megabytes:7.0f}")
