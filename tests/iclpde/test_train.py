"""`iclpde train` in real processes, on a network and a pool small enough to compile quickly."""

import os
import socket
import subprocess
import sys
from dataclasses import replace
from unittest.mock import Mock

import jax
import numpy as np
import pytest
from jax._src import distributed

from conservation.networks.blocks import Architecture
from conservation.training import checkpoints, devices, loop
from conservation.training.data import Recipe
from conservation.training.plans import Plan
from iclpde.cli import run

# A pool lasts two steps, so a pause after three or five falls inside one.
PLAN = Plan(
    Architecture("compact", 8, 1, 8, 1, 4, 1, cells=16), Recipe(fluxes=2, reuse=4), 6, 4, "l1", "muon", 1e-2
)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Checkpoints after three steps and after six, from one unbroken run."""
    return [progress.checkpoint for progress in loop.train(loop.start(PLAN), every=3)]


def command(out, *options):
    cache = {"XDG_CACHE_HOME": str(out.parent), "JAX_PLATFORMS": "cpu"}
    arguments = [sys.executable, "-m", "iclpde", "train", "--out", str(out), *options]
    return subprocess.Popen(arguments, env=os.environ | cache, stdout=subprocess.PIPE, text=True)


def weights(checkpoint):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(checkpoint.network)])


def test_a_paused_run_equals_an_unbroken_one_to_the_last_bit(runs, tmp_path):
    """Both run in processes of their own, since an earlier test may have changed this one's threads."""
    unbroken, paused = tmp_path / "unbroken", tmp_path / "paused"
    for path in (unbroken, paused):
        checkpoints.save(runs[0], path)
    for path, step in [(unbroken, 6), (paused, 5), (paused, 6)]:
        assert f"step {step}/6" in command(path, "--until", str(step)).communicate(timeout=300)[0]
    assert np.array_equal(weights(checkpoints.load(paused)), weights(checkpoints.load(unbroken)))
    assert np.abs(weights(checkpoints.load(paused)) - weights(runs[1])).max() < 1e-4
    assert np.abs(weights(runs[1]) - weights(runs[0])).max() > 1e-3


def two_processes(*outs):
    """Their exit codes."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        shared = ["--coordinator", f"127.0.0.1:{probe.getsockname()[1]}", "--processes", "2"]
    processes = [command(out, *shared, "--process-id", str(rank)) for rank, out in enumerate(outs)]
    try:
        return [process.wait(timeout=300) for process in processes]
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def test_hosts_with_different_checkpoints_are_refused(runs, tmp_path):
    for name, checkpoint in zip("ab", (runs[0], replace(runs[0], step=2)), strict=True):
        checkpoints.save(checkpoint, tmp_path / name)
    assert two_processes(tmp_path / "a", tmp_path / "b") == [2, 2]


def test_two_processes_match_one(runs, tmp_path):
    checkpoints.save(runs[0], tmp_path / "run")
    assert two_processes(tmp_path / "run", tmp_path / "run") == [0, 0]
    result = checkpoints.load(tmp_path / "run")
    assert "2 x cpu" in result.seconds and np.abs(weights(result) - weights(runs[1])).max() < 1e-4


def test_an_existing_file_is_never_replaced_by_another_run(runs, tmp_path, capsys):
    out, foreign, exported = tmp_path / "run", tmp_path / "notes", tmp_path / "weights"
    checkpoints.save(runs[0], out)
    checkpoints.save(runs[0], exported, weights_only=True)
    foreign.write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path, options, message in [
        (out, ["--seed", "1"], "another seed"),
        (out, ["paper"], "another network"),
        (out, ["--export", str(out)], "would replace"),
        (tmp_path / "new", ["--export", str(out)], "would replace"),
        (out, ["--export", str(foreign)], "would replace"),
        (exported, [], "weights only"),
        (foreign, [], "not an earlier output"),
        (out, ["nonsense"], "no preset"),
    ]:
        assert run(["train", *options, "--out", str(path)]) == 2
        assert message in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_a_second_run_on_the_same_outputs_is_refused_while_the_first_works(runs, tmp_path, capsys):
    out, export = tmp_path / "run", tmp_path / "weights"
    checkpoints.save(replace(runs[0], plan=replace(PLAN, steps=10**9)), out)
    first = command(out, "--export", str(export), "--every", str(10**9))
    try:
        assert "at step 3" in first.stdout.readline()
        for options in (["--out", str(out)], ["--out", str(tmp_path / "other"), "--export", str(export)]):
            assert run(["train", *options, "--until", "3"]) == 2
            assert "Another run" in capsys.readouterr().err
    finally:
        first.kill()
        first.communicate()
    assert run(["train", "--out", str(out), "--until", "3"]) == 0, "a killed run blocks nobody"


def test_a_run_resumes_through_a_link_and_replaces_an_earlier_export(runs, tmp_path):
    link, export = tmp_path / "link", tmp_path / "weights"
    checkpoints.save(runs[0], tmp_path / "run")
    checkpoints.save(runs[0], export, weights_only=True)
    link.symlink_to("run")
    assert run(["train", "--out", str(link), "--export", str(export)]) == 0
    assert checkpoints.load(tmp_path / "run").step == checkpoints.load(export).step == 6
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link", "run", "weights"]


SLURM = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_STEP_NUM_NODES": "1"}
SLURM |= {"SLURM_NTASKS": "1", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
OPEN_MPI = {"OMPI_MCA_orte_hnp_uri": "1.0;tcp://127.0.0.1:1", "OMPI_COMM_WORLD_SIZE": "1"}
OPEN_MPI |= {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_LOCAL_RANK": "0"}


@pytest.mark.parametrize(
    ("variables", "gpus"),
    [(SLURM, "all"), (OPEN_MPI, "all"), (SLURM | {"JAX_LOCAL_DEVICE_IDS": "2,3"}, "2,3")],
)
def test_a_launcher_does_not_hide_devices(variables, gpus, monkeypatch):
    """JAX's own start-up runs, with mocks in place of its sockets, and of the settings that it would change."""
    settings = {"jax_cuda_visible_devices": "all"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(distributed, "_jax", Mock())
    monkeypatch.setattr(distributed, "config", Mock(update=settings.__setitem__))
    monkeypatch.setattr(distributed, "global_state", distributed.State())
    monkeypatch.setattr(distributed.xla_bridge, "backends_are_initialized", lambda: False)
    devices.join("127.0.0.1:1234", 1, 0)
    assert settings["jax_cuda_visible_devices"] == gpus


def test_a_diverging_run_never_yields_a_ruined_checkpoint(runs):
    with pytest.raises(ValueError, match="lower learning rate"):
        next(loop.train(replace(runs[0], plan=replace(PLAN, learning_rate=1e30)), every=1))
