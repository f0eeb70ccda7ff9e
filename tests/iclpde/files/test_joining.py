"""Each row of u reaches its own sensor or node, or the table is refused. The value of u tells which place it is for."""

import meshio
import numpy as np
import pandas as pd
import pytest
import skfem
import xarray
from numpy.testing import assert_allclose

from iclpde import InputError
from iclpde.files.pairs import read_pairs
from iclpde.files.problem import read_problem

RNG = np.random.default_rng(5)
X, Y = RNG.uniform(0.1, 0.9, (2, 7))
SHUFFLE, OTHER = np.array([3, 0, 6, 1, 5, 2, 4]), np.array([6, 2, 1, 4, 0, 5, 3])
NAMES = ["gate", "north", "pond", "Mill", "barn", "oak", "lane"]


def true_u(x, y):
    return np.array([x * (1 - x) * y * (1 - y) * (1 + x + 3 * y), np.sin(np.pi * x) * y * (1 - y)])


ALL = pd.DataFrame(
    {"id": range(1, 8), "name": NAMES, "x": X, "y": Y} | dict(zip("ab", true_u(X, Y), strict=True))
)
ALL["well"], ALL["Pegel"], ALL["kind"] = [f"W{k}" for k in range(7)], 100 + 3 * ALL["id"], "deep"


def csv(columns, rows=slice(None), index=False, **renamed):
    return ALL.iloc[rows][columns.split()].rename(columns=renamed).to_csv(index=index)


def read(tmp_path, mesh="square", **tables):
    data = {"f": "1"}
    for key, table in tables.items():
        text, options = table if isinstance(table, tuple) else (table, {})
        (tmp_path / f"{key}.csv").write_text(text)
        data[key] = {"file": tmp_path / f"{key}.csv", **options}
    return read_pairs(read_problem({"mesh": mesh, "a": {"modes": "1"}, "data": data | {"f": ["1"]}}))


JOINS = {
    "ids in one order": (csv("id x y", SHUFFLE), csv("id a b", SHUFFLE)),
    "u sorted by id": (csv("id x y", SHUFFLE), csv("id a b")),
    "ids in two orders": (csv("x y id", SHUFFLE), csv("a id b", OTHER)),
    "ids under two headings": (csv("id x y", SHUFFLE), csv("id a b", OTHER, id="Sensor No.")),
    "names": (csv("name x y", SHUFFLE), csv("name a b", OTHER).upper()),
    "names and remarks": (csv("kind name x y", SHUFFLE), csv("kind a b name", OTHER)),
    "numbers under a heading of the user's": (csv("Pegel x y", SHUFFLE), csv("Pegel a b", OTHER)),
    "named sensors and counted rows": (csv("well x y"), csv("id a b")),
    "named sensors and bare rows": (csv("name x y", SHUFFLE), csv("a b", SHUFFLE)),
    "named rows and bare sensors": (csv("x y", SHUFFLE), csv("name a b", SHUFFLE)),
    "northing first": (csv("y x", y="Northing (m)", x="easting_m"), csv("a b")),
    "latitude first": (csv("y x", y="lat", x="lon"), csv("a b")),
    "depth first": (csv("y x", y="depth"), csv("a b")),
    "x and z for a mesh in x and y": (csv("y x", y="z"), csv("a b")),
    "pandas' index on both": (csv("x y", SHUFFLE, index=True), csv("a b", OTHER, index=True)),
    "pandas' index beside ids": (csv("id x y", SHUFFLE, index=True), csv("id a b", OTHER, index=True)),
    "a column per name": (csv("name x y", SHUFFLE), ALL.iloc[OTHER].set_index("name")[["a", "b"]].T.to_csv()),
    "a column per id": (csv("id x y", SHUFFLE), ALL.iloc[OTHER].set_index("id")[["a", "b"]].T.to_csv()),
    "years above names": (csv("name x y", SHUFFLE), csv("name a b", OTHER, a="2019", b="2020")),
    "dates above names": (csv("name x y", SHUFFLE), csv("name a b", OTHER, a="2024-03-01", b="2024-04-01")),
    "years above ids": (csv("id x y", SHUFFLE), csv("id a b", OTHER, a="2019", b="2020")),
    "names without a heading": (csv("well x y", well=""), csv("well a b", OTHER, well="")),
    "names without a header": (csv("well x y").partition("\n")[2], csv("well a b", OTHER).partition("\n")[2]),
    "ids under #": (csv("Pegel x y", Pegel="#"), csv("Pegel a b", OTHER, Pegel="#")),
    "ArcGIS": (csv("y x", y="POINT_Y", x="POINT_X"), csv("a b")),
    "N and E": (csv("y x", y="UTM_N", x="UTM_E"), csv("a b")),
    "x and y beside lat and lon": (csv("a b y x", a="lat", b="lon"), csv("a b")),
    "no headers": (csv("id x y", SHUFFLE).partition("\n")[2], csv("id a b", OTHER).partition("\n")[2]),
    "coordinates": (csv("x y", SHUFFLE), csv("y a b x", OTHER)),
    "stated columns": (
        (csv("y Pegel x", y="p", x="q"), {"columns": ["q", "p"]}),
        (csv("b x a", x="c"), {"columns": ["a", "b"]}),
    ),
    "labels to be ignored": (csv("x y", SHUFFLE), (csv("id a b", SHUFFLE), {"label": ""})),
    "a stated label": (csv("id x y", SHUFFLE), (csv("id a b", OTHER, id="k"), {"label": "k"})),
}


@pytest.mark.parametrize("case", JOINS)
def test_each_row_finds_its_sensor(tmp_path, case):
    pairs = read(tmp_path, sensors=JOINS[case][0], u=JOINS[case][1])
    assert len(pairs.sensors) == 7
    assert_allclose(pairs.observed, true_u(*pairs.sensors.T))


def test_arrays_keep_their_labels_and_masks(tmp_path):
    problem, u = {"mesh": "square", "a": {"modes": "1"}, "data": {"f": 1}}, true_u(X, Y).T
    labelled = xarray.DataArray(u[OTHER], {"id": OTHER + 1}, ["id", "pair"], "u")
    labelled.to_netcdf(tmp_path / "u.nc", engine="scipy")
    for given in (labelled, tmp_path / "u.nc"):
        pairs = read_pairs(read_problem(problem, u=given, sensors=ALL[["id", "x", "y"]]))
        assert_allclose(pairs.observed, true_u(*pairs.sensors.T))
    masked = read_pairs(read_problem(problem, u=np.ma.masked_equal(u, u[2, 1]), sensors=np.c_[X, Y]))
    assert np.argwhere(np.isnan(masked.observed)).tolist() == [[1, 2]]


def test_sensors_without_readings_are_left_out(tmp_path):
    pairs = read(tmp_path, sensors=csv("name x y", SHUFFLE), u=csv("name a b", OTHER[:4]))
    assert len(pairs.sensors) == 4 and "rows by 'name'" in pairs.reading
    assert_allclose(pairs.observed, true_u(*pairs.sensors.T))


@pytest.mark.parametrize(
    ("sensors", "u", "message"),
    [
        (csv("x y", SHUFFLE), csv("id a b", SHUFFLE), "numbers out of order"),
        (csv("name x y"), csv("name a b", OTHER).replace("oak", "oka"), "'oka' is none of the sensors"),
        (csv("name x y"), csv("name a b", OTHER).replace("oak", "pond"), "'pond' appears twice"),
        (csv("name x y").replace("oak", "pond"), csv("name a b", OTHER), "is none of the sensors"),
        (csv("well x y", SHUFFLE), csv("id a b"), "is none of the sensors"),
        (csv("well x y"), csv("name a b", OTHER), "is none of the sensors"),
        (csv("x y", SHUFFLE, index=True), csv("a b", index=True), "more than one way"),
        (csv("x y"), csv("a b", OTHER[:5]), "5 rows of 2, but there are 7 sensors"),
        (
            csv("name x y"),
            csv("name a b").replace("gate,", "gate,about "),
            "row 2, column 2: the cell holds 'about",
        ),
        (
            csv("name x y").replace("gate,", "gate,about "),
            csv("name a b"),
            "row 2, column 2: the cell holds 'about",
        ),
        (csv("name x y"), csv("name a b") + "Total,1.5,2.5", "'total' is none of them"),
        (csv("x y", SHUFFLE), csv("a b", SHUFFLE, index=True), "numbers out of order"),
        (csv("x y", index=True), csv("a b", SHUFFLE, index=True), "more than one way"),
    ],
    ids=range(13),
)
def test_an_order_that_is_in_doubt_is_refused(tmp_path, sensors, u, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, sensors=sensors, u=u)


SQUARE = skfem.MeshTri().refined(2)
TAGS = RNG.permutation(25) + 1


def gmsh(version, tags):
    nodes, cells = (
        [f"{x} {y} 0" for x, y in SQUARE.p.T],
        [" ".join(map(str, row)) for row in tags[SQUARE.t.T]],
    )
    if version == "2.2":
        nodes = ["25", *(f"{tag} {node}" for tag, node in zip(tags, nodes, strict=True))]
        cells = ["32", *(f"{k} 2 2 1 1 {cell}" for k, cell in enumerate(cells, 1))]
    else:
        nodes = [f"1 25 {tags.min()} {tags.max()}", "2 1 0 25", *map(str, tags), *nodes]
        cells = ["1 32 1 32", "2 1 2 32", *(f"{k} {cell}" for k, cell in enumerate(cells, 1))]
    head = ["$MeshFormat", f"{version} 0 8", "$EndMeshFormat"]
    return "\n".join([*head, "$Nodes", *nodes, "$EndNodes", "$Elements", *cells, "$EndElements", ""])


def abaqus(tags):
    nodes = [f"{tag}, {x}, {y}" for tag, (x, y) in zip(tags, SQUARE.p.T, strict=True)]
    cells = [f"{k}, {a}, {b}, {c}" for k, (a, b, c) in enumerate(tags[SQUARE.t.T], 1)]
    return "\n".join(["*Node", *nodes, "*Element, type=DC2D3", *cells])


@pytest.mark.parametrize("tags", [TAGS, 10 * TAGS], ids=["1 to n", "with gaps"])
@pytest.mark.parametrize("kind", ["2.2", "4.1", "inp", "vtu"])
def test_a_node_column_holds_the_mesh_files_own_numbers(tmp_path, kind, tags):
    path = tmp_path / f"m.{kind if kind.isalpha() else 'msh'}"
    if kind == "vtu":
        meshio.Mesh(np.c_[SQUARE.p.T, 0 * tags], [("triangle", SQUARE.t.T)], {"node": tags}).write(path)
    else:
        path.write_text(abaqus(tags) if kind == "inp" else gmsh(kind, tags))
    table = pd.DataFrame(true_u(*SQUARE.p).T, pd.Index(tags, name="node"), ["a", "b"])
    by_place = table.reset_index(drop=True).sample(frac=1, random_state=0)
    for text in (table.sort_index().to_csv(), table.to_csv(), by_place.to_csv(index_label="index")):
        pairs = read(tmp_path, mesh=path, u=text)
        assert_allclose(pairs.observed, true_u(*pairs.space.nodes.T))
    with pytest.raises(InputError, match="none of the nodes"):
        read(tmp_path, mesh=path, u=table.sort_index().rename(lambda tag: tag - 1).to_csv())


def test_leading_rows_of_zeros_are_two_columns(tmp_path):
    u = np.r_[np.zeros((150, 2)), RNG.uniform(size=(5, 2))]
    text = "".join(f"{a:g},{b:g}\n" for a, b in u)
    sensors = "".join(f"{x},0.5\n" for x in np.linspace(0.1, 0.9, len(u)))
    assert_allclose(read(tmp_path, sensors=sensors, u=text).observed, u.T, atol=1e-6)


def test_one_workbook_may_hold_every_table(tmp_path):
    with pd.ExcelWriter(tmp_path / "site.xlsx") as book:
        ALL.iloc[SHUFFLE][["name", "x", "y"]].to_excel(
            book, sheet_name="Wells", index=False, startrow=2, startcol=1
        )
        ALL[["name", "a", "b"]].to_excel(book, sheet_name="Heads", index=False)
    problem = {"mesh": "square", "a": {"modes": "1"}, "data": {"f": 1}}
    sheets = {
        key: {"file": tmp_path / "site.xlsx", "sheet": name}
        for key, name in [("u", "heads"), ("sensors", "Wells")]
    }
    pairs = read_pairs(read_problem(problem, **sheets))
    assert_allclose(pairs.observed, true_u(*pairs.sensors.T))
    with pytest.raises(InputError, match="'Wells', 'Heads'"):
        read_pairs(read_problem(problem, u=tmp_path / "site.xlsx"))
