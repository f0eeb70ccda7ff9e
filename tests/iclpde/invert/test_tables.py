"""How tables are joined to the nodes and sensors."""

import numpy as np
import pytest
import skfem
from made_data import DATA, FAMILY, SQUARE, as_text, assert_truth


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


def test_noise_on_the_boundary_is_no_fault(invert, square):
    mesh, f, u = square
    result = invert(
        mesh + FAMILY + DATA, f=f, u=u + np.random.default_rng(0).normal(0, 0.2 * u.std(), u.shape)
    )
    assert result["noise"]["sigma"] == pytest.approx(0.2 * u.std(), rel=0.2)
