"""`iclpde invert` on data made by scikit-fem's own assembly."""

import io
import json
import re
import shutil
import tomllib
from importlib.resources import files
from itertools import product

import meshio
import numpy as np
import pandas as pd
import pytest
import skfem
from scipy.spatial import KDTree
from skfem.helpers import dot, grad
from skfem.io.meshio import to_meshio

import elliptic
import iclpde
from elliptic.elements import DOMAINS
from iclpde.cli import run

FAMILY = '[a]\nknown = "1"\nmodes = ["1", "x^2"]\n[V]\nmodes = ["1"]\n[source]\nmodes = ["x"]\n'
TRUTH = {"a": [0.5, 0.3], "V": [2.0], "source": [1.5]}
DATA = '[data]\nf = "f.csv"\nu = "u.csv"\n'
SQUARE = skfem.MeshTri().refined(3)


def solve(mesh, points, *, element=None, a=lambda x: 1.5 + 0.3 * x[0] ** 2, V=2.0, source=1.5, pairs=4):
    """Tables of f and u with a row for each of the points, and 77 where a point is not in the mesh."""
    basis = skfem.Basis(mesh, element or mesh.elem())
    A = skfem.BilinearForm(lambda u, v, w: a(w.x) * dot(grad(u), grad(v)) + V * u * v).assemble(basis)
    mass = skfem.BilinearForm(lambda u, v, _: u * v).assemble(basis)
    hidden = skfem.LinearForm(lambda v, w: source * w.x[0] * v).assemble(basis)
    phases = basis.doflocs.T @ np.random.default_rng(0).normal(0, 3, (mesh.dim(), pairs))
    f = 10 * (np.cos(phases) if element is None else 0.3 + phases)
    u = np.array(
        [skfem.solve(*skfem.condense(A, mass @ load + hidden, D=basis.get_dofs())) for load in f.T]
    ).T
    distance, nearest = KDTree(basis.doflocs.T).query(points[:, : mesh.dim()])
    return [np.where(distance[:, None] < 1e-9, table[nearest], 77.0) for table in (f, u)]


def as_text(table, header=""):
    text = io.StringIO()
    np.savetxt(text, table, delimiter=",", header=header, comments="")
    return text.getvalue()


@pytest.fixture
def invert(tmp_path):
    def command(text, *options, code=0, **tables):
        (tmp_path / "problem.toml").write_text(text)
        for name, table in tables.items():
            (tmp_path / f"{name}.csv").write_text(table if isinstance(table, str) else as_text(table))
        assert (
            run(["invert", str(tmp_path / "problem.toml"), "--out", str(tmp_path / "out"), *options]) == code
        )
        return None if code else json.loads((tmp_path / "out/result.json").read_text())

    return command


@pytest.fixture
def square(tmp_path):
    """The first line of a problem on SQUARE, and its tables."""
    points = np.pad(SQUARE.p.T, [(0, 0), (0, 1)])
    meshio.Mesh(
        points,
        [("triangle", SQUARE.t.T)],
        cell_data={"material": [7 + (SQUARE.p[0, SQUARE.t].mean(0) > 0.5)]},
    ).write(tmp_path / "m.vtu")
    return 'mesh = "m.vtu"\n', *solve(SQUARE, points)


def assert_truth(result, tolerance=1e-7):
    for part, values in TRUTH.items():
        assert result["coefficients"][part] == pytest.approx(values, abs=tolerance)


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


@pytest.mark.parametrize(
    "mesh",
    [
        skfem.MeshLine().refined(4),
        SQUARE,
        skfem.MeshQuad().refined(3),
        skfem.MeshTri2.init_circle(2),
        skfem.MeshTet().refined(2),
        skfem.MeshHex().refined(2),
    ],
    ids=lambda mesh: type(mesh).__name__,
)
def test_shuffled_and_unused_nodes_never_shift_the_data(tmp_path, invert, mesh):
    plain = to_meshio(mesh, encode_cell_data=False)
    points = np.vstack([plain.points, 5 + plain.points[:3]])
    order = np.random.default_rng(0).permutation(len(points))
    points = np.pad(points[order], [(0, 0), (0, 3 - mesh.dim())])
    cells = [(plain.cells[0].type, np.argsort(order)[plain.cells[0].data])]
    meshio.Mesh(points, cells).write(tmp_path / "m.vtu")
    f, u = solve(mesh, points, pairs=5)
    result = invert(f'mesh = "m.vtu"\n{FAMILY}{DATA}new_f = "new.csv"', f=f[:, :4], u=u[:, :4], new=f[:, 4])
    tolerance = 1e-3 if isinstance(mesh, skfem.MeshHex) else 1e-7  # whose quadrature rules differ
    assert_truth(result, tolerance)
    assert result["notes"] == ["3 of the mesh's nodes are in no cell; their rows are ignored."]
    used, fields = points[:, 0] < 3, meshio.read(tmp_path / "out/fields.vtu")
    np.testing.assert_allclose(np.loadtxt(tmp_path / "out/predictions.csv")[used], u[used, 4], atol=tolerance)
    np.testing.assert_allclose(fields.point_data["u_new_0"][used], u[used, 4], atol=tolerance)
    np.testing.assert_allclose(fields.point_data["a"][used], 1.5 + 0.3 * points[used, 0] ** 2, atol=tolerance)


@pytest.mark.parametrize(
    "name", ["annulus", "beams", "box", "cuubat", "cylinder_stokes", "oriented_squares", "quadratic_tri"]
)
def test_public_meshes(reference_data, invert, name):
    path = reference_data / "meshes" / f"{name}.msh"
    f, u = solve(skfem.Mesh.load(path), meshio.read(path).points)
    assert_truth(invert(f"mesh = '{path}'\n{FAMILY}{DATA}", f=f, u=u), 1e-6)


def test_aristoff_bangerth_inclusions(reference_data, invert):
    folder = reference_data / "aristoff_bangerth"
    text = 'mesh = "square"\ncells = 32\nelement = "Q1"\n[a]\nblocks = [8, 8]\n'
    sensors = [((i + 1) / 14, (j + 1) / 14) for i in range(13) for j in range(13)]
    result = invert(f"{text}[data]\nf = 10\nu = '{folder / 'z_hat.txt'}'\nsensors = 's.csv'", s=sensors)
    ratios = result["coefficients"]["a"] / np.loadtxt(folder / "theta_true.txt")
    assert abs(ratios - 1).max() < 0.02  # the data come from a finer mesh, which uncorrected leaves 30%


def test_regions_without_a_known_part(invert, square):
    f, u = solve(SQUARE, SQUARE.p.T, a=lambda x: np.where(x[0] < 0.5, 2e4, 3e6), V=0, source=0)
    result = invert(f'{square[0]}[a]\nregions = "all"\n{DATA}', f=f, u=u)
    assert result["coefficients"] == {"a": pytest.approx([2e4, 3e6]), "V": [], "source": []}
    assert result["modes"]["a"] == ["region 7", "region 8"]


def test_quadratic_elements_on_a_linear_mesh(invert, square):
    f, u = solve(SQUARE, SQUARE.p.T, element=skfem.ElementTriP2())
    assert_truth(invert(f'{square[0]}element = "P2"\n{FAMILY}{DATA}', f=f, u=u))


def test_sensors(invert, square):
    mesh, f, u = square
    sensors = np.random.default_rng(0).uniform(0, 1, (6, 2))
    observed = skfem.Basis(SQUARE, SQUARE.elem()).probes(sensors.T) @ u
    assert_truth(invert(f"{mesh}{FAMILY}{DATA}sensors = {sensors.tolist()}", f=f, u=observed))


def test_rows_with_coordinates_may_come_in_any_order(invert, square):
    mesh, f, u = square
    order = np.random.default_rng(0).permutation(len(u))
    numbered = np.column_stack([np.arange(len(u)), SQUARE.p.T, 0 * u[:, 0], f])
    assert_truth(invert(mesh + FAMILY + DATA, f=numbered, u=np.hstack([SQUARE.p.T.round(4), u])[order]))


@pytest.mark.parametrize(
    ("f_names", "u_names"),
    [
        ("hot,cold,left,right", "Left,right,cold,hot"),
        ("f_1,f_2,f_3,f_10", "u_3,u_10,u_2,u_1"),
        ("load A (W),load B (W),load C (W),load D (W)", "Plate\nT_C [K],T_D [K],T_B [K],T_A [K]"),
        ("f (1),f (2),f (3),f (4)", "u[3],u[4],u[2],u[1]"),
        ("1,x,x*y,0.5 W", "x*y,0.5 W,x,1"),
    ],
)
def test_columns_are_paired_by_name(invert, square, f_names, u_names):
    mesh, f, u = square
    assert_truth(invert(mesh + FAMILY + DATA, f=as_text(f, f_names), u=as_text(u[:, [2, 3, 1, 0]], u_names)))


@pytest.mark.parametrize("header", ["a,b,Y (m),c,X (m),d", "a,b,Points:1,c,Points:0,d", "node", ""])
def test_a_rows_place_may_be_in_any_column(invert, square, header):
    (mesh, f, u), (x, y) = square, SQUARE.p
    layouts = {"node": ([*u.T, 1 + np.arange(len(u))], "a,b,c,d,Node"), "": ([*u.T, x, y], "")}
    columns, header = layouts.get(header, ([*u.T[:2], y, u[:, 2], x, u[:, 3]], header))
    shuffled = np.random.default_rng(0).permutation(np.transpose(columns))
    assert_truth(invert(mesh + FAMILY + DATA, f=f, u=as_text(shuffled, header)))


def test_one_table_may_hold_the_sensors_and_their_values(invert, square):
    mesh, f, u = square
    table = as_text(np.hstack([u, SQUARE.p.T[:, ::-1]])[-12:], "a,b,c,d,y,x")
    assert_truth(invert(f'{mesh}{FAMILY}{DATA}sensors = "u.csv"', f=f, u=table))


def test_the_number_of_nodes_tells_an_empty_row_from_a_gap(invert, square, capsys):
    mesh, f, u = square
    lines = as_text(u[:, 0]).splitlines()
    assert_truth(invert(mesh + FAMILY + DATA, f=f[:, 0], u="\n".join([*lines[:40], "", *lines[40:]])))
    for row in (40, 0):
        result = invert(mesh + FAMILY + DATA, u="\n".join([*lines[:row], "", *lines[row + 1 :]]))
        assert_truth(result)
        assert "with 1 gap" in result["reading"]
    invert(mesh + FAMILY + DATA, code=2, u="\n".join(["O", *lines[1:]]))
    assert "row 1, column 1: the cell holds 'O'" in capsys.readouterr().err


def test_tables_may_have_a_row_per_pair(invert, square):
    mesh, f, u = square
    assert_truth(invert(mesh + FAMILY + DATA, f=f.T, u=u.T))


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


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f, u: (f, u[:-1]), "has 80 rows of 4, but there are 81 nodes"),
        (lambda f, u: (f[:, :3], u), "f has 3 columns and u has 4"),
        (lambda f, u: (f, u + 1), "u = 0 on the whole boundary"),
        (lambda f, u: (u, f), "u = 0 on the whole boundary"),
        (lambda f, u: (as_text(f, "a,b,c,d"), as_text(u, "b,a,c,e")), "'b' in different columns"),
        (lambda f, u: (f, as_text(np.hstack([u, 1000 * SQUARE.p.T]), "a,b,c,d,x,y")), "Check their units"),
        (lambda f, u: (f, 0 * u), "Every observed value of u is 0"),
    ],
)
def test_bad_data_are_explained(invert, square, capsys, change, message):
    f, u = change(*square[1:])
    invert(square[0] + FAMILY + DATA, code=2, f=f, u=u)
    assert message in capsys.readouterr().err


def test_a_value_that_marks_a_gap_is_named_and_left_out(invert, square):
    mesh, f, u = square
    clean = invert(mesh + FAMILY + DATA, f=f, u=u)
    u[np.all(SQUARE.p.T == [0.5, 0.25], axis=1), 2] = -999
    result = invert(mesh + FAMILY + DATA, f=f, u=u)
    assert "In pair 3, u is -999 at (0.5, 0.25)" in result["notes"][0] and not clean["left_out"]
    assert result["left_out"] == [{"pair": 3, "point": [0.5, 0.25], "u": -999}]
    assert np.allclose(result["coefficients"]["a"], clean["coefficients"]["a"], rtol=1e-8)


def test_fields_jump_only_where_their_modes_do(tmp_path, invert, square):
    f, u = solve(SQUARE, SQUARE.p.T, a=lambda x: 1 + x[1] + 2 * (x[0] > 0.5), V=0, source=0)
    invert(f'{square[0]}[a]\nmodes = ["1 + y", "x > 0.5", "abs(x - 0.5) / (x - 0.5)"]\n{DATA}', f=f, u=u)
    (x, y), a = SQUARE.p, meshio.read(tmp_path / "out/fields.vtu").point_data["a"]
    inner = (y > 0) & (y < 1)  # where a node on the jump has as many cells on each side
    np.testing.assert_allclose(a[inner], (2 + y + np.sign(x - 0.5))[inner], atol=1e-6)


def test_noise_on_the_boundary_is_no_fault(invert, square):
    mesh, f, u = square
    result = invert(
        mesh + FAMILY + DATA, f=f, u=u + np.random.default_rng(0).normal(0, 0.2 * u.std(), u.shape)
    )
    assert result["noise"]["sigma"] == pytest.approx(0.2 * u.std(), rel=0.2)


def test_an_input_is_never_replaced(tmp_path, invert, square, capsys):
    (tmp_path / "out").mkdir()
    shutil.copy(tmp_path / "m.vtu", tmp_path / "out/fields.vtu")
    invert(f'mesh = "out/fields.vtu"\n{FAMILY}{DATA}', code=2, f=square[1], u=square[2])
    assert "also an input" in capsys.readouterr().err
    assert (tmp_path / "out/fields.vtu").read_bytes() == (tmp_path / "m.vtu").read_bytes()


def manufactured(points, waves, V):
    """Tables of f and u = prod sin(k pi x) that solve the PDE itself, for a = 1.5 + 0.3 x^2 and the source 1.5 x."""
    x, k = points[:, :1], np.pi * np.array(waves)[:, : points.shape[1]]
    sines = np.sin(points[:, None] * k)
    u, u_x = sines.prod(2), k[:, 0] * np.cos(k[:, 0] * x) * sines[..., 1:].prod(2)
    return ((1.5 + 0.3 * x**2) * np.sum(k**2, 1) + V) * u - 0.6 * x * u_x - 1.5 * x, u


def on_a_grid(mesh, cells, element="P1", V=2.0):
    axis = np.linspace(0, 1, cells * int(element[1]) + 1)
    points = np.array(list(product(axis, repeat=DOMAINS[mesh])))[:, ::-1]
    f, u = manufactured(points, [(1, 1, 1), (2, 1, 1), (1, 2, 1), (3, 2, 1)], V)
    return f'mesh = "{mesh}"\ncells = {cells}\nelement = "{element}"\n{FAMILY}{DATA}', f, u


def errors_and_bars(result):
    found, bars = (
        np.concatenate([result[key][part] for part in TRUTH]) for key in ("coefficients", "stderr")
    )
    return found - np.concatenate(list(TRUTH.values())), bars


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
    text, f, u = on_a_grid("square", 16)
    notes = " ".join(invert(text, f=f, u=np.roll(u, 1, axis=1))["notes"])
    assert "each column of f" in notes and "from an indefinite" not in notes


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
    assert fit.z[-1] == pytest.approx(V, abs=1e-8 if given == "table" else 0.1 * stderr)
    assert abs(fit.z[-1] - 4) < 1.96 * fit.stderr[-1] and fit.mesh_error.kind == "corrected"


def test_a_section_in_x_and_z(tmp_path, invert):
    points = np.insert(SQUARE.p.T, 1, 0.0, axis=1)
    meshio.Mesh(points, [("triangle", SQUARE.t.T)]).write(tmp_path / "m.vtu")
    f, u = solve(SQUARE, SQUARE.p.T, a=lambda x: 2 + x[1], V=0, source=0)
    result = invert(
        f'mesh = "m.vtu"\n[a]\nmodes = ["1", "z"]\n{DATA}',
        f=f,
        u=as_text(np.c_[points, u][::-1], "x,y,z,a,b,c,d"),
    )
    assert result["coefficients"]["a"] == pytest.approx([2, 1]) and "nodes in x, z" in result["reading"]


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
