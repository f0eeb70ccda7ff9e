"""The mesh's error, on exact solutions of the PDE."""

import numpy as np
import pytest
import skfem
from made_data import DATA, FAMILY, TRUTH, assert_covers, errors_and_bars, manufactured, noisy, on_a_grid

import elliptic
import iclpde


@pytest.mark.parametrize(
    "grid",
    [
        ("interval", 32, "P1"),
        ("interval", 8, "P2"),
        ("square", 16, "P1"),
        ("square", 8, "P2"),
        ("square", 16, "Q1"),
        ("square", 8, "Q2"),
        ("cube", 8, "P1"),
    ],
    ids=str,
)
def test_the_meshs_error_is_corrected_and_in_the_error_bars(invert, grid):
    text, f, u = on_a_grid(*grid)
    result = invert(text, f=f, u=u)
    errors, bars = errors_and_bars(result)
    shift = np.concatenate([result["mesh_error"]["shift"][part] for part in TRUTH])
    assert result["mesh_error"]["kind"] == "corrected" and np.all(abs(errors) < 1.96 * bars)
    assert np.linalg.norm(errors) < np.linalg.norm(errors - shift) / 4


def test_a_corrected_estimate_predicts_as_closely_as_it_fits(invert, tmp_path):
    text, f, u = on_a_grid("square", 16)
    result = invert(f'{text}new_f = "f.csv"', f=f, u=u)
    miss = np.linalg.norm(np.loadtxt(tmp_path / "out/predictions.csv", delimiter=",") - u) / np.linalg.norm(u)
    assert result["mesh_error"]["kind"] == "corrected" and miss < 1.5 * result["relative_misfit"]


def test_adjacent_marks_for_gaps_do_not_spoil_the_correction(invert):
    text, f, u = on_a_grid("square", 8, "P2")
    u[[140, 141], 0] = -999
    result = invert(text, f=f, u=u)
    errors, bars = errors_and_bars(result)
    assert (result["mesh_error"]["kind"], len(result["left_out"])) == ("corrected", 2)
    assert np.all(abs(errors) < 1.96 * bars)


def test_a_mesh_error_that_leaves_no_residual_is_in_the_error_bars(invert):
    u = np.sin(np.pi * np.linspace(0, 1, 17))
    result = invert(f'mesh = "interval"\ncells = 16\n[a]\nmodes = ["1"]\n{DATA}', f=np.pi**2 * u, u=u)
    assert result["relative_misfit"] < 1e-10 and result["mesh_error"]["kind"] == "included"
    assert abs(result["coefficients"]["a"][0] - 1) == pytest.approx(result["stderr"]["a"][0], rel=0.1)


def test_data_from_the_mesh_itself_get_no_mesh_error(invert, square):
    result = invert(square[0] + FAMILY + DATA, f=square[1], u=square[2])
    assert result["mesh_error"] == {"kind": "absent", "shift": None}
    assert errors_and_bars(result)[1].max() < 1e-7


@pytest.mark.parametrize("given", ["table", "load vectors"])
def test_elliptic_gives_the_commands_answer(invert, given):
    text, f, u = on_a_grid("square", 8, "P2", V=4.0)
    result = invert(text, f=f, u=u)
    space = elliptic.finite_elements("square", 8, "P2")
    f, u = (table.T for table in manufactured(space.all_nodes, [(1, 1), (2, 1), (1, 2), (3, 2)], 4.0))
    family = elliptic.EllipticFamily(
        space, a=1.0, a_modes=[1.0, lambda x, y: x**2], V_modes=[1.0], source_modes=[lambda x, y: x]
    )
    fit = elliptic.invert(
        family, elliptic.AtNodes(f) if given == "table" else space.nodal_loads(f), u[:, space.interior]
    )
    (V,), (stderr,) = result["coefficients"]["V"], result["stderr"]["V"]
    assert fit.z[-1] == pytest.approx(V, abs=1e-8 if given == "table" else stderr)
    assert abs(fit.z[-1] - 4) < 1.96 * fit.stderr[-1] and fit.mesh_error.kind == "corrected"


@pytest.mark.parametrize("grid", [("square", 40, "P1"), ("square", 40, "Q1"), ("square", 16, "P2")], ids=str)
@pytest.mark.parametrize("affordable", [0, 10**5])
def test_the_bars_cover_on_a_mesh_that_counts_as_large(invert, monkeypatch, grid, affordable):
    monkeypatch.setattr("elliptic.mesh_error.CHEAP", {2: 0})
    monkeypatch.setattr("elliptic.mesh_error.AFFORDABLE", {2: affordable})
    text, f, u = on_a_grid(*grid)
    errors, bars = errors_and_bars(invert(text, f=f, u=u))
    assert np.all(abs(errors) < 1.96 * bars) and bars[0] < 0.05


def test_curved_cells_get_the_meshs_error_too():
    mesh = skfem.MeshTri2.init_circle(2)
    squared = np.sum(mesh.doflocs**2, 0)
    result = iclpde.invert({"mesh": mesh, "a": {"modes": 1}}, f=["32*(x^2 + y^2)"], u=1 - squared**2)
    assert result["mesh_error"]["kind"] in ("corrected", "included")
    assert_covers(result, 2, within=0.005)


def test_a_large_mesh_knows_its_own_data(invert, square, monkeypatch):
    monkeypatch.setattr("elliptic.mesh_error.CHEAP", {2: 0})
    result = invert(square[0] + FAMILY + DATA, f=square[1], u=noisy(square[2], 1e-4))
    assert result["mesh_error"]["kind"] == "absent" and result["model_check"]["passed"]
