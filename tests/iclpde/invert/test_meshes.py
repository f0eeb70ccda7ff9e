"""Meshes, their regions and their elements."""

import meshio
import numpy as np
import pytest
import skfem
from made_data import DATA, FAMILY, SQUARE, as_text, assert_truth, solve
from skfem.io.meshio import to_meshio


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
