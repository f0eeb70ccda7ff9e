import ast
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from distributed import LocalCluster
from numpy.testing import assert_array_equal

from iclpde.cells import Cell, engines, identity, run_cells, running


def grams(work, log, deaths):
    """Three cells. The second kills its worker `deaths` times."""
    return [Cell(str(s), work.gram, {"seed": s, "log": log, "deaths": deaths * (s == 1)}) for s in range(3)]


def assert_same_as_in_this_process(outcomes, work, log):
    for found, here in zip(outcomes, run_cells(grams(work, log, 0)), strict=True):
        assert_array_equal(found.value, here.value)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_local_jobs_give_the_same_figures_though_a_worker_is_killed(work, log):
    outcomes = run_cells(grams(work, log, 1), jobs=2)
    assert sorted(work.calls(log)) == ["0", "1", "1", "2"]
    assert_same_as_in_this_process(outcomes, work, log)


SCRIPT = """
import os
from iclpde.cells import Cell, run_cells, step

def square(x):
    return x * x

def work(x):
    return step(square, x=x), sorted(os.sched_getaffinity(0))

print([outcome.value for outcome in run_cells([Cell("", work, {"x": x}) for x in (2, 3)], jobs=2, store="s")])
"""


@pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_a_script_needs_no_guard_and_each_job_has_its_own_cores(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    run = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert not run.stderr
    (four, cores), (nine, others) = ast.literal_eval(run.stdout)
    assert (four, nine) == (4, 9) and sorted(cores + others) == sorted(os.sched_getaffinity(0))


def test_jax_figures_do_not_depend_on_the_machines_threads(work, monkeypatch):
    values = []
    for threads in ("1", "8"):
        monkeypatch.setenv("PJRT_NPROC", threads)
        values += [run_cells([Cell("cell", work.jax_gram, {"seed": 0})], jobs=2)[0].value]
    assert_array_equal(*values)


def test_a_cell_that_keeps_killing_its_worker_loses_nothing_else(work, log, tmp_path):
    cells = grams(work, log, engines.ATTEMPTS)
    with running(cells, jobs=2, store=tmp_path / "store") as outcomes:
        assert [outcome.lost for outcome in outcomes] == [False, True, False]
    outcomes = run_cells(cells, store=tmp_path / "store")
    assert [outcome.resumed for outcome in outcomes] == [True, False, True]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_finished_cells_outlive_the_run_and_its_workers_do_not(work, log, tmp_path, ending):
    store = tmp_path / "store"
    script = (
        "import signal, cell_work; from iclpde.cells import Cell, run_cells;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        f"cells = [Cell('a', cell_work.gram, dict(seed=0, log={log!r})),"
        f"Cell('b', cell_work.stall, dict(log={log!r}))];"
        f"run_cells(cells, jobs=2, store={str(store)!r})"
    )
    pid = Path(f"{log}.pid")
    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(work.__file__).parent) as process:
        try:
            wait_until(lambda: list(store.rglob("outcome.json")) and pid.exists() and pid.read_text())
            worker = psutil.Process(int(pid.read_text()))
        finally:
            process.send_signal(ending)
    wait_until(lambda: has_ended(worker))
    cells = [Cell("a", work.gram, {"seed": 0, "log": log}), Cell("b", work.stall, {"log": log})]
    assert [outcome.resumed for outcome in run_cells(cells, store=store)] == [True, False]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_dask_cluster_gives_the_same_figures_though_a_worker_is_killed(work, log, tmp_path, monkeypatch):
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=tmp_path,
    ) as cluster:
        address = cluster.scheduler_address
        outcomes = run_cells(grams(work, log, 1), scheduler=address, store=tmp_path / "store")
        assert work.calls(log).count("1") == 2
        assert_same_as_in_this_process(outcomes, work, log)

        monkeypatch.setitem(identity.versions(), "numpy", "0.1")
        with pytest.raises(ValueError, match=r"A worker has numpy .* \(here 0.1\)"):
            run_cells(grams(work, log, 0), scheduler=address)


def test_a_scheduler_that_does_not_answer_is_bad_input(work, log, monkeypatch):
    monkeypatch.setattr(engines, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent, pytest.raises(ValueError, match="No Dask scheduler answers"):
        silent.bind(("127.0.0.1", 0))
        run_cells(grams(work, log, 0), scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")
