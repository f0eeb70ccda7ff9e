"""Point sources, narrow sources, gaps, sensors of each pair, and unequal noise."""

import shutil
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from made_data import LOADS, PLAIN, SENSORS, as_text, assert_covers, noisy, on_the_square

import iclpde
from iclpde.files.pairs import read_pairs
from iclpde.files.problem import read_problem

U = on_the_square(LOADS.values(), SENSORS)
TEXT = 'mesh = "square"\n[a]\nmodes = ["1"]\n[data]\nf = ["1", "x", "y^2"]\n'


def green(source, points):
    """Of the Laplacian on the unit square, by its sine series in x."""
    k, (x, y) = np.pi * np.arange(1, 2000)[:, None], points.T
    low, high = np.minimum(y, source[1]), np.maximum(y, source[1])
    across = (
        np.exp(k * (low - high)) * np.expm1(-2 * k * low) * np.expm1(-2 * k * (1 - high)) / -np.expm1(-2 * k)
    )
    return np.sum(np.sin(k * source[0]) * np.sin(k * x) * across / k, axis=0)


@pytest.mark.parametrize(("width", "background"), [(0.01, 0), (0.005, 0), (1e-5, 0), (1e-4, 1)])
def test_a_narrow_source_is_integrated(width, background):
    f = f"{background} + exp(-((x-0.52)^2 + (y-0.47)^2) / (2*{width}^2)) / (2*pi*{width}^2)"
    result = iclpde.invert(PLAIN, f=[f], u=green((0.52, 0.47), SENSORS) / 2 + background * U[:, 0])
    assert_covers(result, 2, within=0.03)


def test_point_sources_without_the_reading_at_each():
    u = np.transpose([3 * green(SENSORS[0], SENSORS), 5 * green(SENSORS[1], SENSORS)]) / 2
    u += green((0.5, 0.5), SENSORS)[:, None] / 2
    points = [
        {"at": SENSORS[0].tolist(), "rate": [3, 0]},
        {"at": SENSORS[1].tolist(), "rate": [0, 5], "new": [5]},
        {"at": [0.5, 0.5], "rate": 1},
    ]
    result = iclpde.invert({"mesh": "square", "a": {"modes": 1}, "point": points}, u=u, sensors=SENSORS)
    assert_covers(result, 2, within=0.05)
    assert "(2 in all)" in result["notes"][0]
    corner = np.array([[0.125, 0.875]])  # node 240
    expected = (5 * green(SENSORS[1], corner) + green((0.5, 0.5), corner)) / 2
    assert result["predictions"][240] == pytest.approx(expected, rel=0.01)


def test_the_shipped_pumping_tests(tmp_path):
    shutil.copytree(files("iclpde") / "examples", tmp_path / "in")
    assert_covers(iclpde.invert(tmp_path / "in/pumping.toml"), 0.018, within=0.03)


GAPS = {
    "scattered": lambda gaps: gaps | (np.random.default_rng(0).random(gaps.shape) < 0.2),
    "most": lambda gaps: gaps | (np.random.default_rng(1).random(gaps.shape) < 0.65),
    "corners": lambda gaps: gaps | np.isin(np.arange(gaps.size), [0, 2, gaps.size - 1]).reshape(gaps.shape),
    "rows": lambda gaps: gaps | np.isin(np.arange(len(gaps)), [0, 7, len(gaps) - 1])[:, None],
}
WRITERS = {
    "bare.csv": lambda frame, path: frame.to_csv(path, index=False, header=False),
    "header.csv": lambda frame, path: frame.to_csv(path, index=False),
    "numbered.csv": lambda frame, path: frame.set_axis(range(3), axis=1).to_csv(path),
    "german.csv": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", index=False),
    "marks.txt": lambda frame, path: frame.to_csv(path, sep=" ", na_rep="NaN", index=False, header=False),
    "wide.csv": lambda frame, path: frame.T.to_csv(path, na_rep="NA", index=False, header=False),
    "book.xlsx": lambda frame, path: frame.to_excel(path),
    "array.npy": lambda frame, path: np.save(path, frame.to_numpy()),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("pattern", GAPS)
def test_gaps_are_read_wherever_they_lie(tmp_path, name, pattern):
    u = np.where(GAPS[pattern](np.zeros(U.shape, bool)), np.nan, U)
    WRITERS[name](pd.DataFrame(u, columns=[*"abc"]), tmp_path / name)
    np.testing.assert_allclose(read_pairs(read_problem(PLAIN, u=tmp_path / name)).observed, u.T)


def test_a_damaged_cell_beside_a_gap_is_named(tmp_path):
    (tmp_path / "u.csv").write_text("a,b,c\n,0.2?,0.3\n0.1,,0.3\n0.1,0.2,0.3\n")
    with pytest.raises(iclpde.InputError, match=r"row 2, column 2: the cell holds '0.2\?'"):
        read_pairs(read_problem(PLAIN, u=tmp_path / "u.csv", sensors=SENSORS[:3]))


@pytest.mark.parametrize("mark", [np.nan, -999, 9999])
def test_a_fifth_of_the_values_may_be_missing(mark):
    u = noisy(U)
    u.flat[::5] = mark
    assert_covers(iclpde.invert(PLAIN, u=u), 2, within=0.02)


def test_each_pair_may_have_its_own_sensors(invert):
    u, rows = noisy(U), [slice(0, 8), slice(5, 20), slice(12, 15)]
    tables = {f"u{k}": as_text(np.c_[SENSORS[own], u[own, k]], "x,y,u") for k, own in enumerate(rows)}
    names = ["u0.csv", "u1.csv", "u2.csv"]
    result = invert(f"{TEXT}u = {names}\nsensors = {names}", **tables)
    with_gaps = np.full(u.shape, np.nan)
    for k, own in enumerate(rows):
        with_gaps[own, k] = u[own, k]
    assert result["coefficients"]["a"] == pytest.approx(
        iclpde.invert(PLAIN, u=with_gaps)["coefficients"]["a"]
    )
    assert result["observations"] == 26


def test_stated_noise_weights_the_sensors_and_is_checked(invert):
    levels = np.where(np.arange(len(U)) % 2, 1e-2, 1e-4)
    u = U + levels[:, None] * np.random.default_rng(0).standard_normal(U.shape)
    text = f'element = "P2"\n{TEXT}u = "u.csv"\nsensors = "s.csv"\n'
    table = as_text(np.c_[SENSORS, levels], "x,y,sigma")
    assert_covers(
        invert(text + 'noise = {file = "s.csv", columns = ["sigma"]}', u=u, s=table), 2, within=0.002
    )
    assert invert(f"{text}noise = {(levels / 3).tolist()}")["model_check"]["cause"] == "noise"


def test_stated_noise_gives_one_value_its_error_bar():
    result = iclpde.invert(
        PLAIN | {"element": "P2"}, f=[1], u=U[:1, :1], sensors=SENSORS[:1], noise=U[0, 0] / 100
    )
    assert result["stderr"]["a"] == pytest.approx([0.02], rel=0.02)
