"""[[boundary]] in a problem file, on exact solutions."""

import meshio
import numpy as np
import pytest
from made_data import LOADS, PLAIN, SENSORS, SQUARE, as_text, assert_covers, noisy, on_the_square
from skfem.io.meshio import to_meshio

import elliptic
import iclpde
from iclpde.files.problem import read_problem

X, Y = SQUARE.p
# With a = 2 and f = 4, u = value + c x - x^2 has the flux 2 (c - 2) at x = 1, and none through the top and bottom.
BAR = """
[a]
modes = ["1"]
[[boundary]]
where = "y < 0.001 or y > 0.999"
flux = 0
[[boundary]]
{left}
value = [300, 310]
new = [290]
[[boundary]]
{right}
flux = ["2*(3 - 2) + 5*302", "2*(1 - 2) + 5*310"]
transfer = 5
new = "2*(2 - 2) + 5*291"
[data]
f = 4
u = "u.csv"
new_f = [4]
"""
BAR_U = np.transpose([300 + 3 * X - X**2, 310 + X - X**2])


def write_tagged(path):
    facets = SQUARE.facets[:, SQUARE.boundary_facets()].T
    middles = SQUARE.p.T[facets].mean(1)
    numbers = np.select([middles[:, 0] == 0, middles[:, 0] == 1], [11, 12], 13)
    cells, points = [("line", facets), ("triangle", SQUARE.t.T)], np.pad(SQUARE.p.T, [(0, 0), (0, 1)])
    tags = [numbers, np.ones(SQUARE.nelements, int)]
    if path.name == "skfem.vtu":
        to_meshio(SQUARE.with_boundaries({"inlet": lambda x: x[0] == 0, "12": lambda x: x[0] == 1})).write(
            path
        )
    elif path.suffix == ".msh":
        data, names = {"gmsh:physical": tags, "gmsh:geometrical": tags}, {"inlet": np.array([11, 1])}
        meshio.Mesh(points, cells, cell_data=data, field_data=names).write(path, "gmsh22")
    else:
        meshio.Mesh(points, cells, cell_data={"part": tags}).write(path)


@pytest.mark.parametrize(
    ("mesh", "left", "right"),
    [
        ("m.vtu", 'where = "x < 0.001"', 'WHERE = "x > 0.999"'),
        ("m.vtu", "tag = 11", "tag = [12]"),
        ("m.msh", 'tag = "inlet"', "tag = 12"),
        ("skfem.vtu", 'tag = "inlet"', "tag = 12"),
    ],
)
def test_values_fluxes_and_transfers_that_differ_by_pair(tmp_path, invert, mesh, left, right):
    write_tagged(tmp_path / mesh)
    result = invert(f'mesh = "{mesh}"\nelement = "P2"' + BAR.format(left=left, right=right), u=BAR_U)
    assert result["coefficients"]["a"] == pytest.approx([2]) and "16 + 8 + 8 facets" in result["reading"]
    np.testing.assert_allclose(np.loadtxt(tmp_path / "out/predictions.csv"), 290 + 2 * X - X**2)


@pytest.mark.parametrize(("mesh", "dimension"), [("interval", 1), ("square", 2), ("cube", 3)])
@pytest.mark.parametrize("solver", ["direct", "transformer"])
def test_a_flux_alone_gives_a_its_scale(mesh, dimension, solver):
    """u = 7 + log(1 + x / 2) carries the flux 1 where a = 2 + x."""
    sides = [{"where": 1, "flux": 0}] * (dimension > 1)
    boundary = [*sides, {"where": "x < 0.001", "value": 7}, {"where": "x > 0.999", "flux": 1}]
    problem = {"mesh": mesh, "cells": 4, "a": {"modes": ["1", "x"]}, "boundary": boundary}
    sensors = np.random.default_rng(0).uniform(0, 1, (12, dimension))
    result = iclpde.invert(problem, u=7 + np.log1p(sensors[:, 0] / 2), sensors=sensors, solver=solver)
    errors = np.subtract(result["coefficients"]["a"], [2, 1])
    assert np.all(abs(errors) < np.minimum(0.01, 1.96 * np.array(result["stderr"]["a"])))


def test_an_insulated_side_fails_the_check_until_it_is_declared():
    u = noisy(on_the_square(LOADS.values(), SENSORS, free=lambda x: x[1] > 0.999))
    assert iclpde.invert(PLAIN, u=u)["model_check"]["cause"] == "boundary kind"
    assert_covers(
        iclpde.invert(PLAIN | {"boundary": [{"where": "y > 0.999", "flux": "0"}]}, u=u), 2, within=0.01
    )


def test_a_datum_fails_the_check_until_it_is_declared():
    u = 300 + noisy(on_the_square(LOADS.values(), SENSORS))
    assert iclpde.invert(PLAIN, u=u)["model_check"]["cause"] == "boundary value"
    u[3, 1] = 0  # a mark for a gap, though a small number
    result = iclpde.invert(PLAIN | {"boundary": [{"where": "x < 2", "value": 300}]}, u=u)
    assert_covers(result, 2, within=0.02)
    assert [value["u"] for value in result["left_out"]] == [0]


def test_values_alone_leave_the_scale_of_a_undetermined():
    problem = {"mesh": "square", "a": {"modes": ["1"]}, "boundary": [{"where": 1, "value": "x + 2*y"}]}
    result = iclpde.invert(problem, u=noisy(SENSORS @ [1, 2]), sensors=SENSORS)
    assert result["stderr"]["a"] == [None] and result["undetermined"] == [{"a[0]": 1}]


def test_fluxes_all_round_are_solved_with_a_V_and_refused_without():
    u = np.transpose([np.cos(np.pi * SENSORS[:, 0]) / (2 * np.pi**2 + 3), np.full(len(SENSORS), 1 / 3)])
    problem = PLAIN | {"boundary": [{"where": 1, "flux": 0}]}
    result = iclpde.invert(problem | {"V": {"modes": [1]}}, f=["cos(pi*x)", "1"], u=u)
    assert result["coefficients"] == {
        "a": pytest.approx([2], 1e-3),
        "V": pytest.approx([3], 1e-3),
        "source": [],
    }
    with pytest.raises(iclpde.InputError, match="only up to a constant"):
        iclpde.invert(problem, f=["cos(pi*x)", "1"], u=u)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[300, 310]", "[300, 310, 320]", "an item for each pair: 2 in all, but it has 3"),
        ("new = [290]", "", "needs `new`"),
        ("flux = 0", "value = 305", "where the boundary has 305"),
        ("value =", "valeu =", "under [[boundary]] is not a known key. Did you mean `value`"),
        ("flux = 0", "flux = 0\nvalue = 1", "[[boundary]] 1 needs either a `value`"),
        ("flux = 0", 'flux = "z"', "`flux` under [[boundary]] 1"),
        ("tag = 11", "tag = 17", "no boundary tag '17'. It has '11', '12', '13'"),
        ("tag = 11", "", "needs either `where`"),
        ("tag = 11", 'where = "x < -1"', "No facet"),
    ],
)
def test_faults_are_named(tmp_path, invert, capsys, old, new, message):
    write_tagged(tmp_path / "m.vtu")
    text = 'mesh = "m.vtu"' + BAR.format(left="tag = 11", right="tag = 12")
    invert(text.replace(old, new), code=2, u=as_text(BAR_U))
    assert message in capsys.readouterr().err


def test_a_rate_study_draws_prompts_with_the_files_boundary(tmp_path):
    text = 'mesh = "square"\ncells = 4' + BAR.format(left='where = "x < 0.001"', right='where = "x > 0.999"')
    (tmp_path / "p.toml").write_text(
        text.replace("[a]", "[loads]\nmodes = 2\n[a]\nknown = 1\nrange = [-0.2, 0.2]")
    )
    problem = read_problem(tmp_path / "p.toml").problem
    prompt = problem.prompt(np.random.default_rng(0), [0.1], 3)
    assert len(problem.loads.modes) == 4 and np.ptp(prompt.loads[:, -1]) > 0
    assert elliptic.ridge(problem.family, prompt).z == pytest.approx([0.1])


def test_recharge_between_fixed_heads_gives_only_its_ratio_to_a():
    x = np.linspace(0.05, 0.95, 19)
    problem = {"mesh": "interval", "a": {"modes": ["1"]}, "source": {"modes": ["1"]}}
    u = noisy(x + x * (1 - x))
    result = iclpde.invert(
        problem | {"boundary": [{"where": "x > 0.999", "value": 1}]}, u=u, sensors=x[:, None]
    )
    assert result["stderr"]["a"] == result["stderr"]["source"] == [None]
    [direction] = result["undetermined"]
    assert direction["source[0]"] / direction["a[0]"] == pytest.approx(2, rel=0.05)
