"""What the command writes and the function returns."""

import json
import shutil
import tomllib
from importlib.resources import files

import meshio
import numpy as np
import pandas as pd
import pytest
from made_data import DATA, FAMILY, SQUARE, assert_truth, on_a_grid, solve

import iclpde
from iclpde.cli import run


@pytest.mark.parametrize("solver", ["direct", "transformer"])
def test_the_shipped_example(tmp_path, solver):
    shutil.copytree(files("iclpde") / "examples", tmp_path / "in")
    assert run(["invert", str(tmp_path / "in/plate.toml"), "--out", str(tmp_path), "--solver", solver]) == 0
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["format"] == 1 and bool(result["layers"]) == (solver == "transformer")
    for part, values in {"a": [0.2, -0.1, 0.15], "V": [4], "source": [3]}.items():
        assert np.all(
            abs(np.subtract(result["coefficients"][part], values)) < 3 * np.array(result["stderr"][part])
        )
    assert (tmp_path / "fields.png").read_bytes().startswith(b"\x89PNG")


def test_fields_jump_only_where_their_modes_do(tmp_path, invert, square):
    f, u = solve(SQUARE, SQUARE.p.T, a=lambda x: 1 + x[1] + 2 * (x[0] > 0.5), V=0, source=0)
    invert(f'{square[0]}[a]\nmodes = ["1 + y", "x > 0.5", "abs(x - 0.5) / (x - 0.5)"]\n{DATA}', f=f, u=u)
    (x, y), a = SQUARE.p, meshio.read(tmp_path / "out/fields.vtu").point_data["a"]
    inner = (y > 0) & (y < 1)  # where a node on the jump has as many cells on each side
    np.testing.assert_allclose(a[inner], (2 + y + np.sign(x - 0.5))[inner], atol=1e-6)


def test_an_input_is_never_replaced(tmp_path, invert, square, capsys):
    (tmp_path / "out").mkdir()
    shutil.copy(tmp_path / "m.vtu", tmp_path / "out/fields.vtu")
    invert(f'mesh = "out/fields.vtu"\n{FAMILY}{DATA}', code=2, f=square[1], u=square[2])
    assert "also an input" in capsys.readouterr().err
    assert (tmp_path / "out/fields.vtu").read_bytes() == (tmp_path / "m.vtu").read_bytes()


def test_the_function_takes_arrays_and_returns_what_the_command_writes(tmp_path, invert, square):
    mesh, f, u = square
    written = invert(f'{mesh}{FAMILY}{DATA}new_f = "f.csv"', f=f, u=u)
    assert iclpde.invert(tmp_path / "problem.toml", out=tmp_path / "out") | {"predictions": 0} == written | {
        "predictions": 0
    }
    frame = pd.DataFrame(u, columns=[*"abcd"]).sample(frac=1, random_state=0)
    result = iclpde.invert(tomllib.loads(FAMILY) | {"mesh": SQUARE}, f=f, u=frame, new_f=f[:, 0])
    assert_truth(result)
    np.testing.assert_allclose(result["predictions"], u[:, :1], atol=1e-7)


def test_a_solids_cells_are_written_with_positive_volumes(tmp_path, invert):
    text, f, u = on_a_grid("cube", 4)
    invert(text, f=f, u=u)
    fields = meshio.read(tmp_path / "out/fields.vtu")
    corners = fields.points[fields.cells_dict["tetra"]]
    assert np.linalg.det(corners[:, 1:] - corners[:, :1]).sum() / 6 == pytest.approx(1)


def test_old_predictions_go_but_the_users_own_files_stay(tmp_path, invert, square, capsys):
    (mesh, f, u), predictions = square, tmp_path / "out/predictions.csv"
    invert(f'{mesh}{FAMILY}{DATA}new_f = ["1"]', f=f, u=u)
    assert predictions.exists()
    invert(mesh + FAMILY + DATA)
    assert not predictions.exists()
    predictions.write_text("1.5\n2.5\n")
    invert(mesh + FAMILY + DATA)
    invert(f'{mesh}{FAMILY}{DATA}new_f = ["1"]', code=2)
    assert predictions.read_text() == "1.5\n2.5\n" and "would be lost" in capsys.readouterr().err
