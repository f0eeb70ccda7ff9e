import os
import traceback

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from iclpde import InputError
from iclpde.cells import Cell, cell_seed, identity, run_cells, running, step
from iclpde.evidence import Evidence, Figure, Table


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def interrupt_after(cells, store):
    with pytest.raises(KeyboardInterrupt), running(cells, store=store):
        raise KeyboardInterrupt


def test_an_interrupted_run_resumes_and_a_completed_one_does_not(work, log, store):
    cells = [
        Cell("first", work.gram, {"seed": 1, "log": log}),
        Cell("second", work.echo, {"value": 2, "log": log, "interrupts": 1}),
    ]
    with pytest.raises(KeyboardInterrupt):
        run_cells(cells, store=store)
    resumed = run_cells(cells, store=store)
    assert [outcome.resumed for outcome in resumed] == [True, False]
    assert work.calls(log) == ["1", "echo", "echo"]
    assert not store.exists()

    fresh = run_cells(cells, store=store)
    assert [outcome.resumed for outcome in fresh] == [False, False]
    assert_array_equal(fresh[0].value, resumed[0].value)


def test_another_seed_reuses_nothing_and_destroys_nothing(work, log, store):
    first, second = ([Cell("cell", work.gram, {"seed": seed, "log": log})] for seed in (1, 2))
    interrupt_after(first, store)
    assert not run_cells(second, store=store)[0].resumed
    assert run_cells(first, store=store)[0].resumed


@pytest.mark.parametrize("changed", ["code", "numpy", "jaxlib", "python"])
def test_other_code_reuses_nothing(work, log, store, monkeypatch, changed):
    cells = [Cell("cell", work.gram, {"seed": 1, "log": log})]
    interrupt_after(cells, store)
    assert changed in identity.versions()
    monkeypatch.setitem(identity.versions(), changed, "other")
    assert not run_cells(cells, store=store)[0].resumed
    assert not store.exists()


def test_a_changed_input_file_reuses_nothing(work, store, tmp_path):
    cells = [Cell("cell", work.read, {"path": tmp_path / "input"})]
    (tmp_path / "input").write_text("old")
    interrupt_after(cells, store)
    (tmp_path / "input").write_text("new")
    assert run_cells(cells, store=store)[0].value == "new"


def test_the_code_hash_covers_weights_but_not_bytecode(tmp_path):
    for folder in ("weights", "__pycache__"):
        (tmp_path / folder).mkdir()
    (tmp_path / "weights" / "net.safetensors").write_bytes(b"1")
    before = identity.content_hash(tmp_path)
    (tmp_path / "__pycache__" / "a.pyc").write_bytes(b"1")
    assert identity.content_hash(tmp_path) == before
    (tmp_path / "weights" / "net.safetensors").write_bytes(b"2")
    assert identity.content_hash(tmp_path) != before


def test_a_damaged_store_is_recomputed(work, log, store):
    cells = [Cell("cell", work.echo, {"value": 2, "log": log})]
    interrupt_after(cells, store)
    [stored] = store.rglob("*.json")
    stored.write_bytes(stored.read_bytes()[:10])
    [outcome] = run_cells(cells, store=store)
    assert (outcome.value, outcome.resumed) == (2, False)


def test_a_long_cell_resumes_at_its_steps_and_says_so(work, log, store):
    cells = [Cell("long", work.two_steps, {"log": log})]
    with pytest.raises(KeyboardInterrupt):
        run_cells(cells, store=store)
    [outcome] = run_cells(cells, store=store)
    assert outcome.resumed and work.calls(log) == ["1", "echo", "echo"]
    assert_array_equal(outcome.value[0], work.two_steps(log)[0])


def test_a_step_repeated_within_one_run_is_not_called_resumed(work, log, store):
    [outcome] = run_cells([Cell("cell", work.same_step_twice, {"log": log})], store=store)
    assert (outcome.value, outcome.resumed) == ([2, 2], False)


def test_a_closure_is_refused_since_its_state_is_unknown():
    with pytest.raises(TypeError, match="top-level"):
        step(lambda: 1)


def test_stored_values_come_back_exactly(work, log, store):
    evidence = Evidence([Figure("x", 0.1 + 0.2, at_most=np.inf)], tables=[Table("t", ("a",), [["b"]])])
    plain = {(1, "a"): [None, True, 2**70, b"\xff", {"tuple": "é"}], 2: evidence}
    array = np.array([[np.nan, 1 / 3]], np.float32).T
    cells = [Cell("cell", work.echo, {"value": (plain, array), "log": log})]
    interrupt_after(cells, store)
    [outcome] = run_cells(cells, store=store)
    assert outcome.resumed and outcome.value[0] == plain
    assert_array_equal(outcome.value[1], array, strict=True)


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("kind", [InputError, ValueError, OSError, KeyError])
def test_an_error_keeps_its_kind_and_its_traceback(work, store, kind, jobs):
    environment = dict(os.environ)
    with pytest.raises(Exception, match="m is 0") as caught:
        run_cells([Cell("cell", work.fail, {"error": kind("m is 0")})], jobs=jobs, store=store)
    assert caught.type is (RuntimeError if kind is KeyError else kind)
    assert "cell_work.py" in "".join(traceback.format_exception(caught.value))
    assert dict(os.environ) == environment and not store.exists()


def test_seeds_differ_by_run_and_by_cell():
    seeds = {cell_seed(seed, name, m) for seed in range(10) for name in "ab" for m in range(10)}
    assert len(seeds) == 200 and max(seeds) < 2**31
    assert cell_seed(0, "a", np.int64(3)) == cell_seed(0, "a", 3)
