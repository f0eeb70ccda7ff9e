"""`iclpde simulate`, `forecast` and `evaluate`, as users call them."""

import json
import re

import numpy as np
import pytest

import iclpde
from conservation import solve
from iclpde.cli import run
from iclpde.files.records import Record, read_record, write_record


def exact(t, x):
    """Traffic on a ring of 230 m, by characteristics. No jam forms before t = 8."""
    u = np.zeros((len(t), len(x)))
    for _ in range(200):
        u = 60 + 30 * np.sin(2 * np.pi * (x - 11 * (1 - u / 75) * t[:, None]) / 230)
    return u


X = (np.arange(100) + 0.5) * 2.3


@pytest.fixture(autouse=True)
def ring(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    t = 0.25 * np.arange(11)
    write_record("ring.csv", Record(t, X, exact(t, X)))


def test_simulate_matches_the_characteristics():
    formulas = ["--flux", "11*u*(1 - u/150)", "--initial", "-30*sin(-2*pi*x/230) + 60"]
    assert (
        run(["simulate", *formulas, "--length", "230", "--to", "3", "--frames", "4", "--out", "s.npz"]) == 0
    )
    record = read_record("s.npz")
    assert record.t.tolist() == [0, 1, 2, 3] and np.abs(record.u - exact(record.t, X)).max() < 0.03


@pytest.mark.parametrize(
    ("method", "to", "times", "most"),
    [
        ("flux", 3.1, [2.75, 3, 3.1], 0.003),
        ("flux", -0.5, [-0.25, -0.5], 0.003),
        ("icon", 3.25, [2.75, 3, 3.25], 0.1),
    ],
)
def test_forecast_in_physical_units(method, to, times, most, tmp_path, capsys):
    assert run(["forecast", "ring.csv", "--to", str(to), "--method", method, "--out", "next.csv"]) == 0
    rows = np.loadtxt("next.csv", delimiter=",", skiprows=1)
    assert rows[:, 0].tolist() == times and np.abs(rows[:, 1:] - exact(rows[:, 0], X)).mean() < most
    u, flux, speed, stderr = np.loadtxt("next_flux.csv", delimiter=",", skiprows=1).T
    assert np.abs(speed - 11 * (1 - u / 75)).max() < 0.02
    low, high = (read_record(f"next_{edge}.csv") for edge in ("low", "high"))
    assert np.all(low.u < high.u) and np.mean(high.u - low.u) < 10 * most and 0 < stderr.max() < 0.02
    assert np.ptp(flux - 11 * u * (1 - u / 150)) < 0.2
    said = capsys.readouterr().out
    error, holding = map(
        float, re.search(r"frames: (\S+)\. Holding the last frame gives (\S+)\.", said).groups()
    )
    assert error < most < holding / 5 and ("one of many" in said) == (to < 0) and "WARNING" not in said
    assert (tmp_path / "next.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "warns"), [("--to 20", True), ("--to 3", False), ("--to 20 --boundary open", False)]
)
def test_ends_that_no_wave_has_reached_are_called_a_guess(options, warns, capsys):
    t = 0.25 * np.arange(11)
    write_record("pulse.csv", Record(t, X, np.exp(-(((X - 80 - 10 * t[:, None]) / 15) ** 2))))
    assert run(["forecast", "pulse.csv", *options.split(), "--out", "next.csv"]) == 0
    assert ("ends are a guess" in capsys.readouterr().out) == warns


def test_one_frame_with_a_reference_warns_outside_its_range(capsys):
    write_record("start.csv", Record([7.0], X, 20 + exact(np.zeros(1), X)))
    assert run(["forecast", "start.csv", "--reference", "ring.csv", "--to", "8", "--out", "next.csv"]) == 0
    assert "outside the observed range" in capsys.readouterr().out
    faster = 20 + exact(np.ones(1), X + 11 * 20 / 75)  # 20 more vehicles per km slow every wave alike
    assert np.abs(read_record("next.csv").u[-1] - faster).mean() < 0.01


def test_a_decaying_record_gets_its_source(capsys):
    t, x = 0.02 * np.arange(21), X / 230
    u0 = 1 + np.sin(2 * np.pi * x) + 0.5 * np.cos(6 * np.pi * x)
    u = np.exp(-t[:, None]) * solve(u0, lambda u: u**2 / 2, 1 - np.exp(-t))  # u_t + u u_x = -u
    write_record("leak.csv", Record(t, x, u))
    assert run(["forecast", "leak.csv", "--to", "0.5", "--out", "next.csv"]) == 0
    table = np.genfromtxt("next_flux.csv", delimiter=",", names=True)
    assert np.abs(table["source"] + table["u"]).max() < 0.03 and "WARNING" not in capsys.readouterr().out


def test_measured_ends_are_read_in_the_records_own_clock(tmp_path, capsys):
    t, x = np.arange(31.0), (np.arange(100) + 0.5) / 100
    u = np.sin(5 * (x - 0.02 * t[:, None])) + np.sin(13 * (x - 0.02 * t[:, None])) / 2
    clock = [f"2024-03-01 08:{minute:02.0f}:00" for minute in t]
    rows = [",".join(map(str, [time, *row])) for time, row in zip(["t", *clock], [x, *u], strict=True)]
    (tmp_path / "road.csv").write_text("\n".join(rows[:22]))
    (tmp_path / "ends.csv").write_text("t,left\n" + "\n".join(f"{clock[k]},{u[k, 0]}" for k in range(21, 31)))
    line = "forecast road.csv --ends ends.csv --out next.csv --to"
    assert run([*line.split(), "1800"]) == 0 and "WARNING" not in capsys.readouterr().out
    assert np.abs(read_record("next.csv").u - u[21:]).mean() < 1e-3
    assert run([*line.split(), "1900"]) == 2 and "stop before t = 1900" in capsys.readouterr().err


def test_a_system_is_simulated_and_forecast_as_a_long_table(tmp_path):
    law = [
        "--components",
        "h,m",
        "--flux",
        "m; m^2/h + h^2/2",
        "--initial",
        "2 + sin(2*pi*x)/2; cos(2*pi*x)/2",
    ]
    for name, to, frames in (("water.csv", "0.1", "11"), ("truth.npz", "0.15", "16")):
        assert run(["simulate", *law, "--to", to, "--frames", frames, "--out", name]) == 0
    for _ in range(2):  # the second run knows the first's files
        assert run(["forecast", "water.csv", "--to", "0.15", "--out", "next.csv"]) == 0
    assert (tmp_path / "next_high.csv").read_text().startswith("t,x,h,m\n0.11,0.005,")
    assert np.abs(read_record("next.csv").u - read_record("truth.npz").u[11:]).max() < 2e-3
    table = np.genfromtxt("next_flux.csv", delimiter=",", names=True)
    assert np.abs(table["wave_speed_2"] - table["m"] / table["h"] - np.sqrt(table["h"])).max() < 5e-3


def test_references_are_chosen_from_a_file_of_several_samples(capsys):
    t = np.arange(3.0)
    np.savez("set.npz", t=t, x=X, u=[0 * exact(t, X) + 60, exact(t, X)])
    write_record("start.csv", Record([1.0], X, exact(t[1:2], X)))
    line = "forecast start.csv --reference set.npz --to 3 --out next.csv"
    assert run(line.split()) == 2 and "--reference-sample" in capsys.readouterr().err
    assert run(f"{line} --reference-sample 1".split()) == 0
    assert np.abs(read_record("next.csv").u[-1] - exact(t + 1, X)[-1]).mean() < 0.003
    line = "forecast set.npz --sample 0 --reference-sample 1 --to 3 --out flat.csv"
    assert run(line.split()) == 0
    assert "for u from 30" in capsys.readouterr().out.splitlines()[-3]


def test_options_say_how_to_read_a_bare_matrix(capsys):
    np.savetxt("bare.txt", exact(0.25 * np.arange(11), X).T)
    line = "forecast bare.txt --axes x,t --dt 0.25 --dx 2.3 --to 3 --out next.csv"
    assert run(line.split()) == 0
    first_line = capsys.readouterr().out.splitlines()[0]
    assert "11 times from 0 to 2.5" in first_line and "100 positions" in first_line
    written = read_record("next.csv")
    assert np.abs(written.u - exact(written.t, written.x)).mean() < 0.003


def test_the_function_returns_what_it_writes_from_paths_or_arrays(tmp_path):
    record = read_record("ring.csv")
    from_arrays = iclpde.forecast((record.t, record.x, record.u), to=3)
    assert [path.name for path in tmp_path.iterdir()] == ["ring.csv"]
    for _ in range(2):  # the second run replaces the first's files
        result = iclpde.forecast("ring.csv", to=3, out="next.npz")
    assert np.array_equal(result.u, from_arrays.u) and np.array_equal(result.u, read_record("next.npz").u)
    assert np.array_equal(result.flux_table, np.loadtxt("next_flux.csv", delimiter=",", skiprows=1))
    for options in ({"axes": "x,t"}, {"bounday": "open"}, {"sample": 1}):
        with pytest.raises(iclpde.InputError):
            iclpde.forecast(record, to=3, **options)


@pytest.mark.parametrize("name", ["next.csv", "next_low.csv", "next_flux.csv", "next.png"])
def test_an_unrelated_file_is_kept(name, tmp_path, capsys):
    (tmp_path / name).write_text(mine := "day,flux\n1,0.25\n")
    assert run(["forecast", "ring.csv", "--to", "3", "--out", "next.csv"]) == 2
    assert f"{name} is not an earlier output" in capsys.readouterr().err
    assert (tmp_path / name).read_text() == mine and len(list(tmp_path.iterdir())) == 2


def test_two_frames_with_huge_offsets(capsys):
    t = np.arange(4.0)
    write_record("two.npz", Record(1.7e9 + t[:2], X, 1e9 + exact(t[:2], X)))
    assert run(["forecast", "two.npz", "--to", "1700000003", "--out", "next.mat"]) == 0
    assert np.abs(read_record("next.mat").u - 1e9 - exact(t[2:], X)).mean() < 0.003
    assert "from 1000000030 to 1000000090" in capsys.readouterr().out


def test_says_when_no_law_explains_the_record(capsys):
    t = np.arange(6.0)
    write_record("string.csv", Record(t, X, np.cos(0.7 * t[:, None]) * np.sin(2 * np.pi * X / 230)))
    assert run(["forecast", "string.csv", "--to", "6", "--out", "next.csv"]) == 0
    assert capsys.readouterr().out.startswith("WARNING: no scalar conservation law explains")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("forecast ring.csv --to 1 --out next.csv", "covers t = 0 to 2.5"),
        ("forecast ring.csv --to nan --out next.csv", "covers t = 0 to 2.5"),
        ("forecast ring.csv --to 1e9 --out next.csv", "limits are"),
        ("forecast ring.csv --to 3 --out ring.csv", "also an input"),
        ("forecast ring.csv --to 3.1 --method icon --out next.csv", "whole frames"),
        ("forecast ring.csv --to 3 --method icom --out next.csv", "neither flux"),
        ("evaluate --examples 0", "--examples is 0"),
        ("evaluate icom --protocol rollout --draws 2 --jobs 1", "neither flux"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(line, message, tmp_path, capsys):
    assert run(line.split()) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["ring.csv"]


def test_evaluate_scores_both_protocols(tmp_path, capsys):
    assert run(["evaluate", "icon", "--grid", "2", "--draws", "4", "--jobs", "1"]) == 0
    scores = json.loads((tmp_path / "evaluation" / "scores.json").read_text())["scores"]
    assert scores["cubics forward L1"]["prompts"] == 8 and len(scores) == 10
    assert 0 < scores["tanh L1 at horizon 1"]["mean"] < scores["tanh L1 at horizon 10"]["mean"] < 0.03
    assert "wider family" in capsys.readouterr().out


def test_arrays_with_a_repeated_end_point_are_read_like_a_file():
    t, x = np.linspace(0, 0.2, 11), np.linspace(0, 1, 51)
    result = iclpde.forecast((t, x, np.sin(2 * np.pi * (x - 0.7 * t[:, None]))), to=0.4)
    np.testing.assert_allclose(result.u[-1], np.sin(2 * np.pi * (x[:-1] - 0.7 * 0.4)), atol=1e-4)


@pytest.mark.parametrize(
    ("method", "protocol", "score", "most"),
    [
        ("flux", "long", "long tanh over all steps", 0.01),
        ("icon", "hfluxno", "hfluxno cubic over 20 steps", 0.2),
        ("flux", "records", "records error", 0.02),
    ],
)
def test_evaluate_has_the_further_protocols(method, protocol, score, most, tmp_path):
    assert run(["evaluate", method, "--protocol", protocol, "--draws", "2", "--jobs", "1"]) == 0
    assert (
        0 < json.loads((tmp_path / "evaluation" / "scores.json").read_text())["scores"][score]["mean"] < most
    )
