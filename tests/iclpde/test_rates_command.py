import json

import meshio
import numpy as np
import pytest
import skfem

import iclpde
from iclpde.cli import run
from iclpde.study import sweeps, training
from iclpde.study.plan import Plan
from iclpde.study.subjects import FromFile

LINE = 'mesh = "interval"\ncells = 16\n[a]\nmodes = ["1", "x"]\n[loads]\nmodes = 3\n'


def subject(folder, text, noise=0.01):
    (folder / "problem.toml").write_text(text)
    return FromFile(path=folder / "problem.toml", contents=(text,), noise=noise)


def test_report_has_every_plot_and_is_the_same_with_two_jobs(tmp_path, capsys):
    path = subject(tmp_path, LINE + '[noise]\non = "u"\n').path
    for jobs in "12":
        assert run(["rates", str(path), "--out", str(tmp_path / jobs), "--tasks", "8", "--jobs", jobs]) == 0
    line = next(line for line in capsys.readouterr().out.splitlines() if "reaches 0.001 at m =" in line)
    stems = "prompt-length budget depth depth-doubling temperature mesh effective-dimension condition-number"
    plots = {
        f"{stem}.{kind}"
        for stem in [*stems.split(), "noise-on-u", "training-tasks", "training-length"]
        for kind in ("pdf", "csv", "json")
    }
    assert {file.name for file in (tmp_path / "1").iterdir()} == plots | {"index.html", "rates.json"}

    one, two = (json.loads((tmp_path / jobs / "rates.json").read_text())["sections"] for jobs in "12")
    assert one == two
    galerkin = next(s["y"][0] for s in one["Error budget"]["plots"][0]["series"] if s["label"] == "Galerkin")
    assert line.endswith(f"error comes on top, and is {galerkin:.2g}.")
    assert one[Plan.NEEDS]["figures"][0]["measured"] == pytest.approx(galerkin)
    risk, bound, constructed, excess = (line["y"] for line in one["Trained weights"]["plots"][0]["series"])
    assert risk[-1] < min(bound[-1], constructed[-1]) and excess[-1] < excess[0] / 10
    for name, expected in [("Noise on u", -1), ("Prompt length", -1), ("Temperature", -4), ("Mesh", 2)]:
        slope = one[name]["figures"][0]
        assert abs(slope["measured"] - expected) <= 0.1 + slope["uncertainty"] < 0.6


def test_the_training_population_is_whitened_and_carries_the_studys_noise(tmp_path):
    study = subject(tmp_path, LINE.replace('"x"', '"x", "2*x"'), noise=0.05).study()
    samples = training.population(study, 16, 2048, 0)
    H, c = samples.moments.H.T, samples.moments.c.T
    assert H.shape[1:] == (2, 2) and np.abs(H.mean(axis=0) - np.eye(2)).max() < 0.15  # one mode repeats
    assert np.mean(samples.z**2) == pytest.approx(1, rel=0.1)
    errors = np.linalg.solve(H, c[..., None])[..., 0] - samples.z
    longer = training.population(study, 64, 2048, 0)
    fewer = np.linalg.solve(longer.moments.H.T, longer.moments.c.T[..., None])[..., 0] - longer.z
    assert np.mean(errors**2) / np.mean(fewer**2) == pytest.approx(4, rel=0.25)


def test_regions_follow_the_cells_onto_finer_meshes(tmp_path):
    mesh = skfem.MeshTri().refined(2)
    left = mesh.p[0, mesh.t].mean(axis=0) < 0.5
    points = np.column_stack([mesh.p.T, np.zeros(mesh.nvertices)])
    meshio.write(
        tmp_path / "mesh.vtu", meshio.Mesh(points, [("triangle", mesh.t.T)], cell_data={"tag": [2 - left]})
    )
    family = subject(tmp_path, 'mesh = "mesh.vtu"\n[a]\nregions = "all"\n').problem(2, "P2").family
    np.testing.assert_array_equal(family.a.modes[0], family.space.points[0].ravel() < 0.5)


@pytest.mark.parametrize(("mesh", "element"), [("cube", "P1"), ("square", "Q2"), ("lshape", "P1")])
def test_each_mesh_lies_in_the_stand_in_for_the_pde(tmp_path, mesh, element):
    cube = subject(tmp_path, f'mesh = "{mesh}"\ncells = 4\nelement = "{element}"\n[a]\nmodes = ["1"]\n')
    for level in cube.meshes():
        study = cube.study(level)
        own = study.problem.family.matrix(study.centre)
        assert abs(study.gram - own).max() < 1e-8 * abs(own).max()


def test_exact_pairs_predict_exactly_even_if_modes_repeat(tmp_path):
    repeated = subject(tmp_path, LINE.replace('"x"', '"x", "2*x"'), noise=0.0)
    records = sweeps.by_prompt_length([4, 256]).run(repeated, 0, tasks=2, draws=1)
    assert records["holds"].all() and records["error"].max() < 1e-8
    assert "Effective dimension" not in Plan(repeated, 1e-3, 0, 2).sweeps


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (LINE.replace("[loads]", "range = [-0.5, 1]\n[loads]"), [], "Narrow the ranges"),
        (LINE.replace("modes = 3", "modes = 0"), [], "Give the loads a mode or a mean"),
        (LINE, ["--tasks", "1"], "--tasks (1) must be 2 or more"),
        (LINE, ["--target", "0"], "positive error"),
    ],
)
def test_bad_input(tmp_path, capsys, text, options, message):
    assert run(["rates", str(subject(tmp_path, text).path), "--out", str(tmp_path / "out"), *options]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_function_returns_the_json_and_a_run_without_noise_removes_the_old_plots(tmp_path, capsys):
    out, path = tmp_path / "out", subject(tmp_path, LINE + '[noise]\non = "u"\n').path
    iclpde.rates(str(path), out=str(out), tasks=2, jobs=1)
    before = {file.name for file in out.iterdir()}
    subject(tmp_path, LINE + "[noise]\nlevel = 0\n")
    returned = iclpde.rates(path, tasks=2, jobs=1, seed=-1)
    assert not capsys.readouterr().out
    assert run(["rates", str(path), "--out", str(out), "--tasks=2", "--jobs=1", "--seed=-1"]) == 0
    assert capsys.readouterr().out.splitlines()[0] == returned["reading"]
    assert returned["reading"].startswith("Read ") and "nodes in x," in returned["reading"]
    assert repr(returned) == repr(json.loads((out / "rates.json").read_text()))
    gone = {
        f"{stem}.{kind}" for stem in ("noise-on-u", "effective-dimension") for kind in ("pdf", "csv", "json")
    }
    assert {file.name for file in out.iterdir()} == before - gone
    with pytest.raises(iclpde.InputError, match=r"index\.html is not an earlier"):
        iclpde.verify("weno.order", out=out)


@pytest.mark.parametrize(
    "name", ["mesh.csv", "depth.csv", "training-tasks.pdf", "noise-on-u.csv", "rates.json"]
)
def test_a_users_file_is_refused_before_the_work(tmp_path, monkeypatch, name):
    path = subject(tmp_path, LINE + '[noise]\non = "u"\n').path
    (tmp_path / name).write_text("x,y\n1,2\n")
    monkeypatch.setattr("iclpde.cells.engines.execute", lambda *_: pytest.fail("the work began"))
    with pytest.raises(iclpde.InputError, match=f"{name} is not an earlier"):
        iclpde.rates(path, out=tmp_path, jobs=1)
    assert {file.name for file in tmp_path.iterdir()} == {name, path.name}


def test_a_second_run_on_one_output_is_refused(tmp_path, monkeypatch):
    def run_rates(*_):
        iclpde.rates(subject(tmp_path, LINE).path, out=tmp_path / "out", jobs=1)

    monkeypatch.setattr("iclpde.cells.engines.execute", run_rates)  # while the first is at work
    with pytest.raises(iclpde.InputError, match="Another run is still working"):
        run_rates()


def test_a_missing_problem_file_is_bad_input(tmp_path):
    with pytest.raises(iclpde.InputError, match=r"missing\.toml"):
        iclpde.rates(tmp_path / "missing.toml")
