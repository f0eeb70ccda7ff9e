"""Every command in a new process, with an empty compile cache and then a filled one, at three sizes."""

import os
import re
import shlex
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import conservation
import elliptic
from iclpde.files.problem import read_problem
from iclpde.files.records import Record, write_record
from iclpde.formula import parse_formula

MODES = {
    "xy": [f"0.025*cos({i}*pi*x)*cos({j}*pi*y)" for i, j in np.ndindex(8, 4)],
    "xyz": [f"0.025*cos({i}*pi*x)*cos({j}*pi*y)*cos({k}*pi*z)" for i, j, k in np.ndindex(4, 4, 2)],
}


def problem_file(folder, nodes, size=8, pairs=6, axes="xy"):
    mesh, cells = "square" if axes == "xy" else "cube", round(nodes ** (1 / len(axes)))
    text = (
        f'mesh = "{mesh}"\ncells = {cells}\n[a]\nknown = "1"\nmodes = {MODES[axes][:size]}\nrange = [-1, 1]\n'
    )
    (folder / "p.toml").write_text(text)
    family, rng = read_problem(folder / "p.toml").family, np.random.default_rng(1)
    across = "*sin(pi*z)" * (axes == "xyz")
    sources = [f"sin({i}*pi*x)*sin({j}*pi*y){across}" for i in range(1, 5) for j in range(1, 5)][:pairs]
    loads = [family.space.load(parse_formula(source, axes)) for source in sources]
    u = np.zeros((len(family.space.all_nodes), pairs))
    u[family.space.interior] = elliptic.predict(family, rng.uniform(-0.8, 0.8, size), np.array(loads)).T
    u[family.space.interior] += 0.01 * u.std() * rng.standard_normal(u[family.space.interior].shape)
    header = ",".join([*axes, *(f"u{k}" for k in range(pairs))])
    np.savetxt(
        folder / "u.csv", np.hstack([family.space.all_nodes, u]), "%.9g", ",", header=header, comments=""
    )
    (folder / "p.toml").write_text(f'{text}[data]\nf = {sources}\nu = "u.csv"\n')
    return "p.toml"


def record_file(folder, cells):
    t, x = 0.02 * np.arange(21), (np.arange(4 * cells) + 0.5) / (4 * cells)
    u = (
        conservation.solve(0.6 + 0.35 * np.sin(2 * np.pi * x), lambda u: u**3, t)
        .reshape(21, cells, 4)
        .mean(axis=-1)
    )
    write_record(folder / "r.csv", Record(t, x.reshape(cells, 4).mean(axis=-1), u))
    return "r.csv"


COMMANDS = {  # name -> line, from a folder and a scale
    "simulate, 400 cells": lambda at, s: (
        f"simulate --flux u^3 --initial sin(2*pi*x) --to 0.3 --cells {int(400 * s)} --out s.npz"
    ),
    "forecast, 200 cells": lambda at, s: f"forecast {record_file(at, int(200 * s))} --to 0.8 --out f.csv",
    "forecast by icon, 200 cells": lambda at, s: (
        f"forecast {record_file(at, int(200 * s))} --to 0.8 --method icon --out f.csv"
    ),
    "invert, 3,000 nodes": lambda at, s: f"invert {problem_file(at, 3000 * s)} --out i",
    "rates, 150 nodes": lambda at, s: f"rates {problem_file(at, 150 * s, size=4)} --tasks 4 --out r",
    "evaluate, 20 draws": lambda at, s: f"evaluate icon --protocol rollout --draws {int(20 * s)} --out e",
    "train, 20 steps": lambda at, s: f"train --steps {int(20 * s)} --out t.safetensors",
    "verify and its report, 1, 3 and 6 topics": lambda at, s: (
        "verify "
        + {
            0.1: "jacobi",
            1: "jacobi softmax encoder",
            10: "jacobi softmax encoder galerkin attention richardson",
        }[s]
    ),
}


def peaks_of(pid):
    """The peak kB of a process and of each of its descendants."""
    peaks = {}
    with suppress(OSError):  # it has just ended
        for kilobytes in re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            peaks[pid] = int(kilobytes)
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            # Until it loads its own program, a child shows its parent's memory.
            if Path(f"/proc/{child}/cmdline").read_bytes() != Path(f"/proc/{pid}/cmdline").read_bytes():
                peaks |= peaks_of(child)
    return peaks


def launch(folder, program, line):
    """Run with the compile cache in `folder`, and give the sum of its processes' peak memory in MB."""
    (folder / "t.safetensors").unlink(missing_ok=True)
    environment = os.environ | {"XDG_CACHE_HOME": str(folder)}
    process = subprocess.Popen(
        [*program, *shlex.split(line)], cwd=folder, env=environment, stdout=subprocess.DEVNULL
    )
    peaks = {}
    while process.poll() is None:  # a child's own accounting would start from this process's size
        peaks |= peaks_of(process.pid)
        time.sleep(0.01)
    assert process.returncode == 0
    return sum(peaks.values()) / 1024


@pytest.fixture
def command(benchmark, record, tmp_path):
    def run(name, line, prefix=()):
        arguments, began = (tmp_path, [*prefix, sys.executable, "-m", "iclpde"], line), time.perf_counter()
        peak = launch(*arguments)
        cold = time.perf_counter() - began
        return record(name, cold, max(peak, benchmark.pedantic(launch, arguments)))

    return run


@pytest.mark.parametrize("scale", [0.1, 1, 10])
@pytest.mark.parametrize("name", COMMANDS)
def test_command(name, scale, command, tmp_path):
    cost = command(f"iclpde {name} x {scale}", COMMANDS[name](tmp_path, scale))
    assert scale != 0.1 or cost.warm <= 5, "the small run bounds the time for imports and compilation"


@pytest.mark.parametrize("name", COMMANDS)
def test_imports_and_compilation_of_a_second_run(name, tmp_path, ledger):
    in_one_process = " --jobs 1" * name.startswith(("rates", "evaluate", "verify"))
    line, seconds = COMMANDS[name](tmp_path, 1) + in_one_process, []
    for _ in range(2):
        peak = launch(tmp_path, [sys.executable, Path(__file__).with_name("startup.py")], line)
        seconds.append(float((tmp_path / "startup.txt").read_text()))
    ledger[f"iclpde {name}: start-up"] = *seconds, peak
    assert seconds[1] <= 5


def test_a_forecast_with_its_band(tmp_path):
    seconds = []
    for scale in (1, 10):
        line = COMMANDS["forecast, 200 cells"](tmp_path, scale)
        for _ in range(2):  # the first run fills the compile cache
            began = time.perf_counter()
            launch(tmp_path, [sys.executable, "-m", "iclpde"], line)
        seconds.append(time.perf_counter() - began)
    assert seconds[0] <= 3 and seconds[1] <= 15 * seconds[0]


def test_help(command):
    assert command("iclpde --help", "--help").warm <= 0.3


@pytest.mark.parametrize("axes", MODES)
def test_large_inversion(axes, command, tmp_path):
    cost = command(
        f"iclpde invert, 100,000 nodes in {len(axes)}D, K = 32, m = 16",
        f"invert {problem_file(tmp_path, 1e5, 32, 16, axes)} --out i",
    )
    assert cost.cold <= 20 and cost.megabytes * 2**20 <= 2e9


@pytest.mark.parametrize("jobs", [1, 2])
def test_two_jobs_against_one_core(jobs, command, ledger):
    pinned = ["taskset", "-c", "0"] if jobs == 1 else []
    cost = command(
        f"iclpde evaluate, {jobs} core", f"evaluate icon --grid 8 --draws 200 --jobs {jobs}", pinned
    )
    if jobs == 2 and (alone := ledger.get("iclpde evaluate, 1 core")):
        assert 1.6 * cost.warm <= alone.warm
