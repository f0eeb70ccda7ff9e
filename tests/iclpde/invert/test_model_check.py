"""Wrong models, and problems that the data do not determine."""

import json
import re

import meshio
import numpy as np
import pytest
from made_data import DATA, FAMILY, LOADS, PLAIN, SENSORS, SQUARE, noisy, on_a_grid, on_the_square, solve

import iclpde
from iclpde.cli import run


@pytest.mark.parametrize("solver", ["direct", "transformer"])
def test_undetermined_directions_are_named(invert, square, capsys, solver):
    mesh, f, u = square
    text = mesh + FAMILY.replace('"x^2"', '"x^2", "2*x^2"') + DATA + 'new_f = ["1"]'
    result = invert(text, "--solver", solver, f=f, u=u)
    (direction,) = result["undetermined"]
    assert set(direction) == {"a[1]", "a[2]"} and direction["a[1]"] / direction["a[2]"] == pytest.approx(-2)
    assert result["stderr"]["a"][1:] == [None, None] and result["coefficients"]["a"][0] == pytest.approx(0.5)
    assert "determine 4 of 5 directions" in capsys.readouterr().out and not result["notes"]


def test_predictions_that_the_data_leave_open_are_flagged(invert, square):
    _, u = solve(SQUARE, SQUARE.p.T, a=lambda x: 2.0, V=0, pairs=1)
    text = f'{square[0]}[a]\nmodes = ["1"]\n[source]\nmodes = ["x"]\n[data]\nu = "u.csv"\nnew_f = ["1"]'
    result = invert(text, u=u - solve(SQUARE, SQUARE.p.T, a=lambda x: 2.0, V=0, source=0, pairs=1)[1])
    assert result["coefficients"]["source"][0] / result["coefficients"]["a"][0] == pytest.approx(1.5 / 2)
    assert result["rank"] == 1 and "one choice among many" in result["notes"][0]


def test_a_range_that_binds_is_reported(invert, square):
    mesh, f, u = square
    result = invert(mesh + FAMILY.replace("[V]", "[V]\nrange = [0, 1]") + DATA, f=f, u=u)
    assert result["projected"] and result["coefficients"]["V"] == pytest.approx([1])


def test_a_value_that_marks_a_gap_is_named_and_left_out(invert, square):
    mesh, f, u = square
    clean = invert(mesh + FAMILY + DATA, f=f, u=u)
    u[np.all(SQUARE.p.T == [0.5, 0.25], axis=1), 2] = -999
    result = invert(mesh + FAMILY + DATA, f=f, u=u)
    assert "In pair 3, u is -999 at (0.5, 0.25)" in result["notes"][0] and not clean["left_out"]
    assert result["left_out"] == [{"pair": 3, "point": [0.5, 0.25], "u": -999}]
    assert np.allclose(result["coefficients"]["a"], clean["coefficients"]["a"], rtol=1e-8)


@pytest.mark.parametrize(
    ("grid", "V", "indefinite"),
    [
        (("interval", 64), -25, True),
        (("interval", 64), -100, True),
        (("square", 16, "P2"), -40, True),
        (("interval", 64), -10, False),
    ],
)
def test_an_indefinite_operator_is_named(invert, grid, V, indefinite):
    text, f, u = on_a_grid(*grid, V=V)
    result = invert(text, f=f, u=u * np.random.default_rng(0).normal(1, 0.01, u.shape))
    assert result["model_check"]["cause"] == ("indefinite" if indefinite else None)
    if indefinite:
        assert float(re.search(r"V\[0\] = (\S+)\.$", result["notes"][0])[1]) == pytest.approx(V, rel=0.05)


def test_mismatched_columns_are_not_blamed_on_an_indefinite_operator(invert):
    text, f, u = on_a_grid("square", 8)
    check = invert(text, f=f, u=np.roll(u, 1, axis=1))["model_check"]
    assert not check["passed"] and check["cause"] != "indefinite"


def test_rows_in_the_wrong_order_look_like_noise_and_get_a_note():
    u = np.random.default_rng(0).permutation(on_the_square([lambda x, y: x - 0.5], SENSORS))
    assert "explains little of u" in " ".join(iclpde.invert(PLAIN, f=["x - 0.5"], u=u)["notes"])


def test_a_failed_check_comes_first_and_withholds_every_error_bar(tmp_path, capsys):
    np.savetxt(tmp_path / "u.txt", noisy(on_the_square(LOADS.values(), SENSORS, a=lambda x: 2 + 0.6 * x[1])))
    data = f'[data]\nf = {list(LOADS)}\nu = "u.txt"\nsensors = {SENSORS.tolist()}'
    (tmp_path / "p.toml").write_text(f'mesh = "square"\n[a]\nmodes = ["1", "x"]\n{data}')
    assert run(["invert", str(tmp_path / "p.toml"), "--out", str(tmp_path)]) == 0
    first, second = capsys.readouterr().out.splitlines()[:2]
    assert first.startswith("The model check failed") and "a varies" in second
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["model_check"]["passed"] is False and result["model_check"]["p_value"] < 1e-6
    assert result["stderr"]["a"] == [None, None] and result["covariance"]["matrix"] == [[None, None]] * 2
    assert np.isnan(meshio.read(tmp_path / "fields.vtu").cell_data["a_stderr"][0]).all()
    assert (tmp_path / "fields.png").exists()


@pytest.mark.parametrize(
    ("cause", "spoil"),
    [
        ("source", lambda u: u + 0.1 * u[:, :1]),
        ("pairs", lambda u: u * [1, 1.2, 1]),
        ("sensors", lambda u: u + 0.05 * u.std() * np.random.default_rng(1).standard_normal((len(u), 1))),
    ],
)
def test_the_cause_is_named(cause, spoil):
    u = noisy(spoil(on_the_square(LOADS.values(), SENSORS)))
    assert iclpde.invert(PLAIN, u=u)["model_check"]["cause"] == cause


def test_noise_on_a_table_of_f_does_not_hide_a_missing_mode(invert):
    text, f, u = on_a_grid("square", 8, "P2")
    f, u = noisy(f, 0.02), noisy(u, 0.01, seed=1)
    assert invert(text, f=f, u=u)["noise"]["f_sigma"] == pytest.approx(0.02 * f.std(), rel=0.3)
    assert invert(text.replace('"x^2"', '"y"'))["model_check"]["cause"] == "a"
