import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.io import savemat

from iclpde.files import limits, text
from iclpde.files.tables import read_table

TABLE = [[0.5, -1250.75], [3.0, 1e-5], [-0.125, 2.0]]
CLEAN = "0.5,-1250.75\n3,1e-5\n-0.125,2\n"


def read(tmp_path, content):
    path = tmp_path / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path).tolist()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.strip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        *(CLEAN.replace(",", delimiter) for delimiter in (";", "\t", "|", "   ", " , ")),
        *(CLEAN.replace(",", delimiter).replace(".", ",") for delimiter in (";", "\t", " ")),
        '"0,5","-1250,75"\n"3","1E-05"\n"-0,125","2"\n',
        '0.5,"-1,250.75"\n3,1e-5\n-0.125,2\n',
        "0,5;-1.250,75\n3;1,0D-05\n-0,125;2\n",
        "0,5;-1\N{NO-BREAK SPACE}250,75\n3;1e-5\n\N{MINUS SIGN}0,125;2\n",
        "Plate 7, second run, 2 pairs\n\nfirst,second\n-,mm\n" + CLEAN + "\n,\nMeasured on 3 May\n",
        "Prüfung\n".encode("latin-1") + CLEAN.encode(),
        "# 1,2\n0.5,-1250.75\n# a remark\n\n3,1e-5\n-0.125,2\n",
        CLEAN.replace("\n", ",,\n"),
        ",a,b\n,0.5,-1250.75\n,3,1e-5\n,-0.125,2\n",
        ",0,1\n0,0.5,-1250.75\n1,3,1e-5\n2,-0.125,2\n",
        '"","V1","V2"\n"1",0.5,-1250.75\n"2",3,1e-5\n"3",-0.125,2\n',
        "a,b\n0.5,-1250.75\na,b\n3,1e-5\n-0.125,2\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_table(tmp_path, content):
    assert read(tmp_path, content) == TABLE


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("0,05\n1,5\n", [[0.05], [1.5]]),
        ("2\n1,5\n", [[2], [1.5]]),
        ("u\n2,5\n1,5\n", [[2.5], [1.5]]),
        ("x,y\n2,5\n1,5\n", [[2, 5], [1, 5]]),
        ("u\n\n0.5\n\n1.5\n\n2\n\n", [[0.5], [1.5], [2]]),
        ("x,0.1,0.2\n1.5,2,3\n", [[1.5, 2, 3]]),
        ("0.5,\n1.5,\n", [[0.5], [1.5]]),
        ("1,2,3\n4,5,6\n", [[1, 2, 3], [4, 5, 6]]),
        ("1,234;2,345\n3,456;4,567\n", [[1.234, 2.345], [3.456, 4.567]]),
        ("x,y\n0,0.5\n1,0.5\n", [[0, 0.5], [1, 0.5]]),
    ],
)
def test_what_a_comma_or_a_count_means(tmp_path, content, expected):
    assert read(tmp_path, content) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("title\n\n1.5,2,3\n4,,6\n", "row 4, column 2: the cell is empty"),
        ("NaN,NaN\n1.5,2\n", "row 1, column 1.*Gaps"),
        ("1.5,2\n#N/A,#N/A\n", "row 2, column 1.*Gaps"),
        (",1.5,2\n4,5,6\n", "row 1, column 1"),
        ("about 0.5,2,3\n4,5,6\n", "row 1, column 1.*'about 0.5'"),
        ("0.5,two\n4,5.5\n", "row 1, column 2.*'two'"),
        ("a,b\noops,2.5\n4,5.5\n", "row 2, column 1.*'oops'"),
        ("0.5 mm,2 mm\n4,5.5\n", "row 1, column 1.*'0.5 mm'"),
        ("0.5 mm\n4\n5.5\n", "row 1, column 1.*'0.5 mm'"),
        ("4\n5.5\n0.5 mm\n", "row 3, column 1.*'0.5 mm'"),
        ("u\n0.5\n\n4\n5.5\n", "row 3, column 1: the cell is empty"),
        ('0.5\n""\n4\n', "row 2, column 1: the cell is empty"),
        ("0.5\n(0.25)\n", "row 2, column 1"),
        ("1.5,2\n3,1e999\n", "row 2, column 2"),
        ("1.5,2,3\n4,5,6\n7,8\n", "row 3, column 3: the cell is empty"),
        ("a,b,c\n1.5,2,\n4,5,\n", "row 2, column 3: the cell is empty"),
        ("1.5,2\n3,4\nTotal,6\n", "row 3, column 1"),
        ("2,5\n1,5\n", "row 1.*one number or two"),
        ("1,234\t2,345\n", "row 1, column 1.*1234 or 1.234"),
        ("0,5;1.234\n", "row 1, column 2.*1234 or 1.234"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_damage_and_ambiguity_are_named(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content)


@given(arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.floats(-1e300, 1e300)), st.booleans())
def test_every_digit_survives(tmp_path_factory, table, german):
    text = "\n".join(",".join(f"{value:.17e}" for value in row) for row in table)
    text = text.replace(",", ";").replace(".", ",") if german else text
    assert read(tmp_path_factory.mktemp("table"), text) == table.tolist()


@given(st.text('0123456789.,;\t\n -e"#a', max_size=30))
def test_any_text_gives_a_finite_table_or_a_message_that_names_the_file(tmp_path_factory, text):
    try:
        assert np.isfinite(read(tmp_path_factory.mktemp("table"), text)).all()
    except ValueError as error:
        assert "table.csv" in str(error)


def test_binary_tables(tmp_path):
    np.save(tmp_path / "a.npy", TABLE)
    np.savez(tmp_path / "a.npz", f=TABLE)
    savemat(tmp_path / "a.mat", {"f": TABLE})
    for name in ("a.npy", "a.npz", "a.mat"):
        assert read_table(tmp_path / name).tolist() == TABLE
    np.savez(tmp_path / "two.npz", f=TABLE, u=TABLE)
    with pytest.raises(ValueError, match="one array"):
        read_table(tmp_path / "two.npz")


def test_size_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 5)
    with pytest.raises(ValueError, match="3 x 2 values, and the limit is 5"):
        read(tmp_path, CLEAN)
    monkeypatch.setattr(text, "MAX_TEXT_BYTES", 10)
    with pytest.raises(ValueError, match="limit for its format"):
        read(tmp_path, CLEAN)
