"""`iclpde simulate`, as a command and as a function."""

import h5py
import numpy as np
import pytest
from scipy.io import loadmat

import iclpde
from conservation.riemann import riemann_averages
from iclpde.cli import run
from iclpde.files.records import read_record
from iclpde.formula import parse_formula

STEP = "where(x<0.5,1,0)"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_narrow_pulse_has_its_mass():
    line = "simulate --flux u --initial where(0.5<x<0.501,100,0) --to 0.1 --frames 2 --out r.csv"
    assert run(line.split()) == 0
    assert read_record("r.csv").u.mean(axis=1) == pytest.approx(0.1, rel=1e-9)


def test_a_steep_flux_converges():
    """f' reaches 101 between two of the paper's 100 samples."""
    flux, errors = "u+0.1*tanh(1000*(u-0.5))", []
    for cells in (100, 1600):
        record = iclpde.simulate(flux=flux, initial=STEP, to=0.2, boundary="open", cells=cells, frames=2)
        exact = riemann_averages(parse_formula(flux, "u"), 1, 0, np.linspace(-0.5, 0.5, cells + 1), 0.2)
        errors.append(np.abs(record.u[-1] - exact).mean())
    assert errors[1] < errors[0] / 4  # order 1/2, which monotone schemes guarantee
    # With too little dissipation the state behind the shock is 0.588, however fine the grid.
    behind_the_shock = (record.x > 0.72) & (record.x < 0.77)
    assert np.abs(record.u[-1] - exact)[behind_the_shock].max() < 0.002


def test_initial_data_may_be_a_function_or_the_averages(tmp_path):
    faces = np.linspace(0, 1, 101)
    averages = -np.diff(np.cos(2 * np.pi * faces)) * 100 / (2 * np.pi)
    for initial in ("sin(2*pi*x)", lambda x: np.sin(2 * np.pi * x), averages):
        record = iclpde.simulate(flux=lambda u: u, initial=initial, to=0.1, frames=2)
        assert np.abs(record.u - [averages, np.roll(averages, 10)]).max() < 1e-6
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (f"--flux where(u>0.5,0.1,0) --initial {STEP} --boundary open", "Near u = 0.5 the flux jumps"),
        ("--flux tan(u) --initial 3*x", "Near u = 1.571 the flux jumps, has a pole"),
        ("--flux E*u --initial x", "'E' is unknown"),
        ("--flux u --initial log(x-1)", "undefined near"),
        ("--flux u --initial x --dt 1", "unstable"),
        ("--flux u --initial x --frames 1", "at least 2"),
        ("--flux u --initial x --length 0", "positive"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(options, message, tmp_path, capsys):
    assert run(f"simulate {options} --to 1 --out r.csv".split()) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


def stored(name):
    if name.endswith(".h5"):
        with h5py.File(name) as file:
            return dict(file.attrs)
    arrays = np.load(name) if name.endswith(".npz") else loadmat(name)
    return {key: arrays[key].item() for key in arrays if key not in (*"txu", "axes") and key[0] != "_"}


@pytest.mark.parametrize(("name", "more"), [("r.h5", "--dt 0.01"), ("r.npz", "--dt 0.01"), ("r.mat", "")])
def test_the_record_holds_enough_to_run_it_again(name, more):
    options = f"--cells 20 --frames 3 --left -1 --length 3 --boundary open --viscosity 0.02 {more}"
    assert run(f"simulate --flux u^2 --initial cos(x) --to 0.3 {options} --out {name}".split()) == 0
    settings, record = stored(name), read_record(name)
    assert settings.pop("generator") == "iclpde"
    again = iclpde.simulate(**settings)
    assert all(np.array_equal(getattr(again, axis), getattr(record, axis)) for axis in "txu")


def test_replaces_only_its_own_record(tmp_path):
    options = {"flux": "u", "initial": "x", "frames": 2, "out": "r.csv"}
    iclpde.simulate(**options, to=0.1)
    assert np.array_equal(iclpde.simulate(**options, to=0.2).u, read_record("r.csv").u)
    (tmp_path / "r.csv").write_text(mine := "t,0.25,0.75\n0,1.5,2.5\n1,1.4,2.6\n")
    with pytest.raises(iclpde.InputError, match="would be lost"):
        iclpde.simulate(**options, to=0.1)
    assert (tmp_path / "r.csv").read_text() == mine
