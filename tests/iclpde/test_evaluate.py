"""`iclpde evaluate` replaces only its own scores, and keeps the held-out fluxes apart."""

import json

import pytest

from conservation.protocols import HELD_OUT_FLUXES
from iclpde.cli import run
from iclpde.files.ownership import owning
from iclpde.files.recognisers import is_scores


def evaluate(out, protocol="rollout"):
    return run(["evaluate", "--protocol", protocol, "--draws", "2", "--jobs", "1", "--out", str(out)])


@pytest.mark.parametrize("content", ['{"format": 1, "scores": {"Ada": 9}}', "[1, 2]", "not JSON"])
def test_a_users_scores_are_kept(content, tmp_path, capsys):
    (tmp_path / "scores.json").write_text(content)
    assert evaluate(tmp_path) == 2
    assert "not an earlier output" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == [content]


def test_scores_of_the_first_release_are_replaced_with_the_same_keys(tmp_path):
    released = {"format": 1, "method": "flux", "seed": 0, "grid": 11, "instances": 1, "examples": 5}
    released |= {"draws": 500, "resumed_cells": 0, "versions": {}, "scores": {}}
    (tmp_path / "scores.json").write_text(json.dumps(released))
    assert evaluate(tmp_path) == 0
    (written,) = (json.loads(path.read_text()) for path in tmp_path.iterdir())
    assert list(written) == list(released) and written["draws"] == 2
    assert list(written["scores"]["tanh L1 at horizon 10"]) == ["mean", "half_width", "worst", "prompts"]


def test_a_folder_on_which_another_run_works_is_refused(tmp_path, capsys):
    with owning({tmp_path / "scores.json": is_scores}):
        assert evaluate(tmp_path) == 2
    assert "Another run" in capsys.readouterr().err


def test_the_held_out_protocol_scores_its_own_fluxes_and_no_others(tmp_path, capsys):
    """No score is bounded here, since that would make it something to tune on."""
    assert evaluate(tmp_path, "held-out") == 0
    scores = json.loads((tmp_path / "scores.json").read_text())["scores"]
    assert list(scores) == [f"{flux} L1 at horizon {k}" for flux in HELD_OUT_FLUXES for k in (1, 10)]
    assert "published" not in capsys.readouterr().out
