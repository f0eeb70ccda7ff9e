"""`learn` told the equation, `predict` and `invert` with its prior, and `invert` with fields."""

import json

import meshio
import numpy as np
import pytest

import iclpde
from elliptic import uniform_mesh
from iclpde import priors
from iclpde.cli import run

X = np.linspace(0, 1, 25)
SINES = np.sin(np.pi * np.outer(np.arange(1, 6), X))
PROBLEM = {"mesh": "interval", "cells": 24}
SIGMA = 2e-4


def draw(rng, tasks, pairs, V=0.0, wave=1):
    """f, the exact u and log a in each cell, by the three-point scheme with u = 0 at both ends."""
    h, centres = X[1], (X[1:] + X[:-1]) / 2
    log_a = 0.5 + 0.4 * rng.standard_normal((tasks, 2)) @ [np.cos(wave * np.pi * centres), centres**2]
    slopes = np.diff(np.eye(len(X)), axis=0)[:, 1:-1]
    mass = h / 6 * sum(w * np.eye(len(X) - 2, len(X), k) for k, w in enumerate([1, 4, 1]))
    A = slopes.T * np.exp(log_a)[:, None] @ slopes / h + V * mass[:, 1:-1]
    f = rng.standard_normal((tasks, pairs, len(SINES))) @ SINES
    return f, np.pad(np.linalg.solve(A, mass @ f.mT).mT, [(0, 0), (0, 0), (1, 1)]), log_a


def noisy(rng, u):
    return u + SIGMA * rng.standard_normal(u.shape)


def relative(guess, exact):
    return np.linalg.norm(guess - exact) / np.linalg.norm(exact)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With a prior from the command line. The tasks are ragged, and have gaps."""
    folder, rng = tmp_path_factory.mktemp("prior"), np.random.default_rng(0)
    f, u, _ = draw(rng, 48, 3)
    u = noisy(rng, u)
    f[::5, 2] = u[::5, 2] = u[:, 0, 7] = np.nan
    np.savez(folder / "tasks.npz", f=f, u=u)
    (folder / "all.toml").write_text(
        'mesh = "interval"\ncells = 24\n[data]\nf = "tasks.npz"\nu = "tasks.npz"'
    )
    assert (
        run(["learn", str(folder / "all.toml"), "--out", str(folder / "p.safetensors"), "--jobs", "1"]) == 0
    )
    return folder


def test_predictions_beat_those_without_a_prior_and_their_bars_cover(folder):
    rng = np.random.default_rng(1)
    f, u, _ = draw(rng, 30, 3)
    seen = noisy(rng, u[:, :1])
    np.savez(folder / "prompt.npz", f=f[:, :1], u=seen, new_f=f[:, 1:])
    files = [str(folder / name) for name in ("p.safetensors", "prompt.npz", "answer.npz")]
    assert run(["predict", *files[:2], "--out", files[2]]) == 0
    with np.load(files[2]) as answer:
        errors, stderr, unlike = answer["u"] - u[:, 1:], answer["stderr"], answer["unlike"]
    alone = [
        iclpde.invert(PROBLEM, f=f[j, 0], u=seen[j, 0], new_f=f[j, 1:].T)["predictions"].T for j in range(8)
    ]
    assert np.linalg.norm(errors[:8]) < 0.7 * np.linalg.norm(alone - u[:8, 1:])
    assert 0.9 < np.mean(abs(errors) < 1.96 * stderr, where=stderr > 0) < 0.995
    assert unlike.sum() <= 1


def test_invert_takes_the_prior_with_other_sensors(folder, tmp_path):
    rng = np.random.default_rng(2)
    [f], [u], [log_a] = draw(rng, 1, 3)
    data = {"f": f[:2].T, "u": noisy(rng, u[:2, 4:-1:4]).T, "sensors": X[4:-1:4, None], "new_f": f[2]}
    result = iclpde.invert(PROBLEM, prior=folder / "p.safetensors", out=tmp_path, **data)
    cells = meshio.read(tmp_path / "fields.vtu").cell_data
    a, stderr = cells["a"][0], cells["a_stderr"][0]
    assert relative(a, np.exp(log_a)) < 0.03 and np.mean(abs(a - np.exp(log_a)) < 3 * stderr) > 0.9
    assert not result["unlike"] and result["coefficients"]["V"] == []
    assert relative(result["predictions"][:, 0], u[2]) < 0.02
    assert np.array_equal(np.loadtxt(tmp_path / "predictions_stderr.csv"), result["predictions_stderr"][:, 0])
    iclpde.invert(PROBLEM | {"a": {"modes": ["1", "x"]}}, out=tmp_path, **data)
    assert not (tmp_path / "predictions_stderr.csv").exists()


def test_an_unlike_prompt_is_flagged_and_fitted_without_the_prior(folder):
    rng = np.random.default_rng(3)
    f, u, _ = draw(rng, 3, 4, wave=5)
    answer = iclpde.predict(
        folder / "p.safetensors", {"f": f[:, :3], "u": noisy(rng, u[:, :3]), "new_f": f[:, 3:]}
    )
    assert answer.unlike.all() and relative(answer.u, u[:, 3:]) < 0.03


def test_a_noisier_prompt_keeps_the_prior_and_gets_wider_bars(folder):
    rng = np.random.default_rng(4)
    [f], [u], _ = draw(rng, 1, 3)
    noise = noisy(rng, 0 * u[:2])
    quiet, loud = (
        iclpde.predict(folder / "p.safetensors", {"f": f[:2], "u": u[:2] + size * noise, "new_f": f[2:]})
        for size in (1, 10)
    )
    assert not loud.unlike and 4 < loud.stderr.sum() / quiet.stderr.sum() < 15


@pytest.mark.parametrize(
    "change, message",
    [
        ({"cells": 12}, "another mesh"),
        ({"a": {"modes": ["1"]}}, r"under \[a\]"),
        ({"V": {"known": "3"}}, r"under \[V\]"),
    ],
)
def test_a_prior_is_refused_for_another_problem(folder, change, message):
    with pytest.raises(iclpde.InputError, match=message):
        iclpde.invert(PROBLEM | change, prior=folder / "p.safetensors", f=["1"], u=X * (1 - X))


def test_bad_files_are_named(folder, tmp_path):
    f, u, _ = draw(np.random.default_rng(0), 12, 2)
    for data, message in [
        ({"f": f[:5], "u": u[:5]}, "at least 10"),
        ({"f": f[:11], "u": u}, "u has 12 tasks and f has 11"),
        ({"f": f[0].T, "u": u[0].T}, "must hold many tasks"),
        ({"f": f, "u": u[..., :-1]}, "Task 1: .* 25 nodes"),
        ({"f": f, "u": str(tmp_path / "u_*.csv")}, "no file matches"),
    ]:
        with pytest.raises(iclpde.InputError, match=message):
            iclpde.learn(PROBLEM | {"data": data})
    with pytest.raises(iclpde.InputError, match="The mesh has 25 nodes"):
        iclpde.predict(folder / "p.safetensors", {"f": f[0, :, 1:], "u": u[0], "new_f": f[0]})
    (tmp_path / "cut.safetensors").write_bytes((folder / "p.safetensors").read_bytes()[:-100])
    with pytest.raises(iclpde.InputError, match="damaged"):
        iclpde.invert(PROBLEM, prior=tmp_path / "cut.safetensors", f=f[0].T, u=u[0].T)


def test_a_file_for_each_task_with_sensors_a_hidden_v_and_two_jobs(tmp_path):
    rng, chosen = np.random.default_rng(5), slice(2, -1, 3)
    f, u, _ = draw(rng, 21, 3, V=20.0)
    for j in range(20):
        np.savetxt(tmp_path / f"f_{j}.csv", f[j].T, delimiter=",")
        np.savetxt(tmp_path / f"u_{j}.csv", noisy(rng, u[j, :, chosen].T), delimiter=",")
    data = {"f": str(tmp_path / "f_*.csv"), "u": str(tmp_path / "u_*.csv"), "sensors": X[chosen, None]}
    prior = iclpde.learn(PROBLEM | {"data": data})
    assert list(prior.problem.model.spans) == ["a", "V"]
    assert prior.noise == pytest.approx(SIGMA, rel=0.2) and [pairs for pairs, _ in prior.held_out] == [1, 2]
    answer = iclpde.predict(prior, {"f": f[20, :2], "u": u[20, :2, chosen], "new_f": f[20, 2:]})
    assert relative(answer.u, u[20, 2:]) < 0.02
    named = PROBLEM | {"a": {"field": True}, "V": {"field": True}, "data": data}
    np.testing.assert_allclose(iclpde.learn(named, jobs=2).law.law.mean, prior.law.law.mean, atol=1e-6)


def test_a_prior_holds_its_mesh_with_regions_and_boundary(tmp_path):
    """Two layers between u = 300 and a given flux, so that u is piecewise linear."""
    rng, mesh = np.random.default_rng(6), uniform_mesh("square", 4)
    layers = {"layer": [1 + (mesh.p[0, mesh.t].mean(0) > 0.5)]}
    meshio.Mesh(np.c_[mesh.p.T, 0 * mesh.p[0]], [("triangle", mesh.t.T)], cell_data=layers).write(
        tmp_path / "m.vtu"
    )
    x, a = mesh.p[0], np.exp(rng.normal([0, 2], 0.3, (13, 2)))
    u = 300 + (1 / a @ [np.minimum(x, 0.5), np.maximum(x - 0.5, 0)])[:, None]
    boundary = [
        {"where": "1", "flux": "0"},
        {"where": "x < 0.01", "value": "300"},
        {"where": "x > 0.99", "flux": "1"},
    ]
    problem = {"mesh": str(tmp_path / "m.vtu"), "a": {"regions": "all", "log": True}, "boundary": boundary}
    iclpde.learn(problem | {"data": {"u": noisy(rng, u[1:])}}, out=tmp_path / "p.safetensors")
    (tmp_path / "m.vtu").unlink()
    answer = iclpde.predict(
        tmp_path / "p.safetensors", {"f": [0 * x], "u": noisy(rng, u[0]), "new_f": [0 * x]}
    )
    assert abs(answer.u - u[0]).max() < SIGMA and not answer.unlike


def test_invert_without_modes_maps_a_field(tmp_path, capsys):
    rng = np.random.default_rng(7)
    [f], [u], [log_a] = draw(rng, 1, 4, wave=3)
    np.savez(tmp_path / "f.npz", f.T)
    np.savez(tmp_path / "u.npz", noisy(rng, u).T)
    (tmp_path / "p.toml").write_text('mesh = "interval"\ncells = 24\n[data]\nf = "f.npz"\nu = "u.npz"')
    assert run(["invert", str(tmp_path / "p.toml"), "--out", str(tmp_path / "out")]) == 0
    assert "correlation length" in capsys.readouterr().out
    result = json.loads((tmp_path / "out/result.json").read_text())
    assert abs(result["coefficients"]["a"][0] - log_a.mean()) < 3 * result["stderr"]["a"][0] < 0.05
    assert relative(meshio.read(tmp_path / "out/fields.vtu").cell_data["a"][0], np.exp(log_a)) < 0.08
    assert run(["invert", str(tmp_path / "p.toml"), "--out", str(tmp_path / "out")]) == 0


def test_logarithms_are_refused_where_they_have_no_meaning(tmp_path):
    (tmp_path / "logs.toml").write_text('mesh = "interval"\n[a]\nmodes = ["1"]\nlog = true')
    logs = PROBLEM | {"a": {"modes": ["1"], "log": True}}
    with pytest.raises(iclpde.InputError, match="only invert and learn"):
        iclpde.rates(tmp_path / "logs.toml", out=tmp_path / "rates")
    with pytest.raises(iclpde.InputError, match="range"):
        iclpde.invert(PROBLEM | {"a": {"field": True, "range": [0, 1]}}, f=["1"], u=X * (1 - X))
    with pytest.raises(iclpde.InputError, match="transformer"):
        iclpde.invert(logs, solver="transformer", f=["1"], u=X * (1 - X))


def test_a_wrong_model_gets_no_bars_and_its_files_can_be_replaced(folder, tmp_path):
    """The data have a V, which neither the prior nor a field of a can imitate for several pairs."""
    rng = np.random.default_rng(8)
    [f], [u], _ = draw(rng, 1, 5, V=60.0)
    data = {"f": f[:4].T, "u": noisy(rng, u[:4]).T, "new_f": f[4]}
    for _ in range(2):
        result = iclpde.invert(PROBLEM, out=tmp_path, **data)
    assert not result["model_check"]["passed"] and result["stderr"]["a"] == [None]
    assert np.isnan(result["predictions_stderr"]).all()
    answer = iclpde.predict(folder / "p.safetensors", {"f": f[:4], "u": data["u"].T, "new_f": f[4:]})
    assert answer.unlike and np.mean(abs(answer.u - u[4]) <= 3 * answer.stderr) > 0.8
    right = iclpde.invert(PROBLEM | {"a": {"field": True}, "V": {"modes": ["1"], "log": True}}, **data)
    assert abs(right["coefficients"]["V"][0] - np.log(60)) < 3 * right["stderr"]["V"][0] < 0.2


def test_the_law_of_plain_modes_and_a_hidden_source():
    """a is constant and the source is s x, so u = (x (1 - x) f / 2 + s x (1 - x^2) / 6) / a."""
    rng = np.random.default_rng(9)
    a, s, f = rng.uniform(2, 3, (25, 1, 1)), rng.normal(4, 1, (25, 1, 1)), np.array([[1.0], [-2.0]])
    u = (X * (1 - X) * f / 2 + s * X * (1 - X**2) / 6) / a
    problem = PROBLEM | {"a": {"modes": ["1"], "range": [1, 4]}, "source": {"modes": ["x"]}}
    prior = iclpde.learn(problem | {"data": {"f": ["1", "-2"], "u": noisy(rng, u[1:])}})
    result = iclpde.invert(problem, prior=prior, f=["1"], u=noisy(rng, u[0, 0]))
    for part, truth in [("a", a), ("source", s)]:
        assert abs(result["coefficients"][part][0] - truth.flat[0]) < 3 * result["stderr"][part][0] < 0.5
    fields = PROBLEM | {"a": {"modes": ["1"]}, "source": {"field": True}}
    result = iclpde.invert(fields, f=["1", "-2"], u=noisy(rng, u[0]).T)
    assert result["coefficients"]["source"][0] == pytest.approx(s.flat[0] / 2, rel=0.1)


def test_a_wrong_equation_is_not_taken_for_noise(folder):
    rng = np.random.default_rng(5)
    f, u, _ = draw(rng, 24, 3)
    u = noisy(rng, u + 0.1 * np.roll(u, 6, axis=-1) * np.sin(np.pi * X))  # no symmetric operator does this
    sensors = slice(4, None, 4)
    prior = iclpde.learn(
        PROBLEM
        | {
            "a": {"field": True},
            "V": {"known": "0"},
            "source": {"known": "0"},
            "data": {"f": f, "u": u[..., sensors], "sensors": X[sensors, None]},
        }
    )
    assert 0.005 < prior.law.unexplained < 0.1
    assert priors.load(folder / "p.safetensors").law.unexplained < 0.005


@pytest.mark.parametrize("a", [{"field": True}, {"modes": ["1"], "log": True}])
def test_a_mark_for_a_gap_is_left_out_of_a_logarithms_fit(a):
    u = noisy(np.random.default_rng(0), X * (1 - X) / 4)
    u[7] = -999
    result = iclpde.invert(PROBLEM | {"a": a}, f=["1"], u=u)
    assert [value["u"] for value in result["left_out"]] == [-999]
    assert result["coefficients"]["a"][0] == pytest.approx(np.log(2), abs=0.02)


def test_boundary_values_alone_leave_a_fields_scale_undetermined():
    boundary = [{"where": "x > 0.999", "value": 2}]
    result = iclpde.invert(PROBLEM | {"boundary": boundary}, u=noisy(np.random.default_rng(0), 2 * X))
    assert result["stderr"]["a"] == [None] and list(result["undetermined"][0]) == ["a[0]"]


def test_a_field_does_not_imitate_the_meshs_error_at_a_well():
    rng, well = np.random.default_rng(0), np.array([0.43, 0.52])
    sensors = np.r_[rng.uniform(0.05, 0.95, (25, 2)), [well + np.array([0.03, 0])]]
    u = -np.log(np.linalg.norm(sensors - well, axis=1)) / (2 * np.pi) + 1e-3 * rng.standard_normal(26)
    problem = {
        "mesh": "square",
        "cells": 16,
        "element": "P1",
        "point": [{"at": well.tolist(), "rate": 1}],
        "boundary": [{"where": "1", "value": "-log(hypot(x - 0.43, y - 0.52)) / (2*pi)"}],
    }
    assert iclpde.invert(problem, u=u, sensors=sensors)["a_range"] == pytest.approx([1, 1], abs=0.1)
