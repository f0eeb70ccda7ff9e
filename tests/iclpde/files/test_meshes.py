import meshio
import numpy as np
import pytest
import skfem

from iclpde import InputError
from iclpde.files.meshes import read_domain

SQUARE = skfem.MeshTri().refined(2)
POINTS, TRIANGLES = np.pad(SQUARE.p.T, [(0, 0), (0, 1)]), SQUARE.t.T
LEFT, LOW = SQUARE.p[:, SQUARE.t].mean(1) < 0.5


def regions(path, names=("all",), tags=None):
    found = read_domain(path, tags=tags).regions.select(list(names), "here")
    return {name: cells.tolist() for name, cells in found.items()}


def test_no_cell_of_a_mixed_mesh_is_dropped(reference_data):
    path = reference_data / "meshes/mixedtriquad.msh"
    source, area = meshio.read(path), 0
    for kind in ("triangle", "quad"):
        x, y, _ = source.points[source.cells_dict[kind]].T
        area += abs(np.sum(x * np.roll(y, 1, 0) - y * np.roll(x, 1, 0), 0)).sum() / 2
    domain = read_domain(path)
    assert domain.space.weights.sum() == pytest.approx(area) and "36 quadrilaterals" in domain.notes[0]


def test_named_subdomains(reference_data):
    domain = read_domain(reference_data / "meshes/oriented_squares.msh")
    assert domain.regions.whole == ("poly_box", "background")
    assert np.array_equal(domain.regions.cells["poly_box"], ~domain.regions.cells["background"])


def test_a_cell_listed_in_two_groups_counts_once(tmp_path):
    tags = np.repeat([1, 2], [len(TRIANGLES), 5])
    cells = [("triangle", np.vstack([TRIANGLES, TRIANGLES[:5]]))]
    meshio.Mesh(POINTS, cells, cell_data={"group": [tags]}).write(tmp_path / "m.vtu")
    domain = read_domain(tmp_path / "m.vtu")
    assert domain.space.weights.sum() == pytest.approx(1)
    assert domain.regions.cells["1"].all() and np.flatnonzero(domain.regions.cells["2"]).tolist() == [
        0,
        1,
        2,
        3,
        4,
    ]


@pytest.mark.parametrize(
    ("points", "cells", "message"),
    [
        (POINTS[:, [0, 1, 1]], [("triangle", TRIANGLES)], "3 of its coordinates vary"),
        (POINTS[TRIANGLES.ravel()], [("triangle", np.arange(TRIANGLES.size).reshape(-1, 3))], "coincide"),
        (POINTS, [("wedge", [[0, 1, 2, 3, 4, 5]])], "type wedge"),
        (POINTS, [("vertex", [[0]])], "has no cells"),
    ],
)
def test_meshes_are_refused_with_the_cause(tmp_path, points, cells, message):
    meshio.Mesh(points, cells).write(tmp_path / "m.vtu")
    with pytest.raises(ValueError, match=message):
        read_domain(tmp_path / "m.vtu")


@pytest.mark.parametrize("name", ["m.vtu", "m.msh", "m.docx"])
def test_an_unreadable_mesh_does_not_end_the_program(tmp_path, name):
    (tmp_path / name).write_text("not a mesh")
    with pytest.raises(ValueError, match="Cannot read"):
        read_domain(tmp_path / name)


def test_meshios_own_reason_is_passed_on(tmp_path):
    (tmp_path / "m.vtu").write_text('<VTKFile type="PolyData" version="0.1"></VTKFile>')
    with pytest.raises(InputError, match="PolyData"):
        read_domain(tmp_path / "m.vtu")


def test_a_newer_gmsh_format_is_told_the_export_that_works(tmp_path):
    (tmp_path / "m.msh").write_text("$MeshFormat\n4.2 0 8\n$EndMeshFormat\n")
    with pytest.raises(InputError, match="-format msh41"):
        read_domain(tmp_path / "m.msh")


def test_a_section_keeps_the_names_of_its_axes(tmp_path):
    meshio.Mesh(POINTS[:, [0, 2, 1]] * [1, 1, 3] + [0, 7, 0], [("triangle", TRIANGLES)]).write(
        tmp_path / "m.vtu"
    )
    domain = read_domain(tmp_path / "m.vtu")
    assert domain.axis_names == "xz" and domain.space.all_nodes.max(0).tolist() == [1, 3]


def test_one_of_several_arrays_of_tags_must_be_named(tmp_path):
    tags = {"cell": np.arange(32), "partition": 1 * LOW, "material": 2 - LEFT, "rank": 0 * LOW}
    meshio.Mesh(POINTS, [("triangle", TRIANGLES)], cell_data={k: [v] for k, v in tags.items()}).write(
        tmp_path / "m.vtu"
    )
    with pytest.raises(InputError, match="tags, 'partition', 'material'"):
        regions(tmp_path / "m.vtu")
    assert regions(tmp_path / "m.vtu", tags="material") == {"1": LEFT.tolist(), "2": (~LEFT).tolist()}


def test_scikit_fems_subdomains_are_regions(tmp_path):
    tagged = SQUARE.with_subdomains({"fluid": np.flatnonzero(LEFT), "solid": np.flatnonzero(~LEFT)})
    tagged.with_boundaries({"inlet": lambda x: x[0] == 0}).save(tmp_path / "m.vtu")
    assert regions(tmp_path / "m.vtu") == {"fluid": LEFT.tolist(), "solid": (~LEFT).tolist()}


NODES = "*NODE\n" + "".join(f"{k + 1},{k % 3 / 2},{k // 3 / 2}\n" for k in range(9))
LOWER, UPPER = "1,1,2,5,4\n2,2,3,6,5\n", "3,4,5,8,7\n4,5,6,9,8\n"
QUADS = "*ELEMENT,TYPE=CPS4"


@pytest.mark.parametrize(
    "text",
    [
        f"{QUADS}\n{LOWER}*ELSET,ELSET=low\n1,2\n{QUADS}\n{UPPER}*ELSET,ELSET=up\n3,4\n",
        f"{QUADS},ELSET=S1\n{LOWER}{QUADS},ELSET=S2\n{UPPER}*ELSET,ELSET=low\n1,2,\n*ELSET,ELSET=up\nS2\n",
        f"*ELEMENT,TYPE=T2D2\n9,1,2\n{QUADS},ELSET=low\n{LOWER}** a remark\n{QUADS},ELSET=up\n{UPPER}",
        f"{QUADS},ELSET=Eall\n{LOWER}{UPPER}*Elset, elset=low, generate\n1,2,1\n*Elset, elset=up, generate\n3,4",
    ],
    ids=range(4),
)
def test_abaqus_sets_take_each_cell_once(tmp_path, text):
    (tmp_path / "nodes.inp").write_text(NODES)
    (tmp_path / "m.inp").write_text("*Heading\nplate\n*INCLUDE, INPUT=nodes.inp\n" + text)
    assert regions(tmp_path / "m.inp") == {
        "low": [True, True, False, False],
        "up": [False, False, True, True],
    }


def test_overlapping_regions_must_be_listed(tmp_path):
    (tmp_path / "m.inp").write_text(
        f"{NODES}{QUADS}\n{LOWER}{UPPER}*ELSET,ELSET=a\n1,2,3\n*ELSET,ELSET=b\n3,4\n"
    )
    with pytest.raises(InputError, match="overlap"):
        regions(tmp_path / "m.inp")
    assert regions(tmp_path / "m.inp", ["b"]) == {"b": [False, False, True, True]}
