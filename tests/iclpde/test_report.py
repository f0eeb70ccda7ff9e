import re
from html import unescape

import pytest
from matplotlib.figure import Figure as Canvas

from iclpde import InputError
from iclpde.drawing import literal
from iclpde.evidence import Evidence, Figure, Plot, Series, Table
from iclpde.report import check_report_folder, quoted, write_study
from iclpde.report.markup import Typesetter, measured, number, tolerance
from iclpde.report.maths import GarbledMaths, mathml


def text_of(html):
    return unescape(re.sub("<[^>]+>", "", str(html).replace("<sup>", "^"))).replace("\N{THIN SPACE}", "")


@pytest.mark.parametrize(
    "tex", [r"\nonsense x", r"\frac{a}", "{a", "a}", "x^", "a & b", r"\left( x", r"\text{\alpha}"]
)
def test_garbled_maths_is_noticed(tex):
    with pytest.raises(GarbledMaths):
        mathml(tex)
    assert 'class="garbled"' in Typesetter({}).markdown(f"${tex}$")


@pytest.mark.parametrize(
    ("tex", "expected"),
    [
        (r"\mathbb E \mathcal N \mathbb R", "\U0001d53c\U0001d4a9\N{DOUBLE-STRUCK CAPITAL R}"),
        (r"\begin{aligned} a &= b \\ &< c \end{aligned}", "a=b<c"),
        (r"\bigl\| x \bigr\|", "‖x‖"),
    ],
)
def test_maths_that_browsers_would_get_wrong(tex, expected):
    assert text_of(mathml(tex, display=True)) == expected


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (0, "0"),
        (0.12345, "0.123"),
        (32000.0, "32,000"),
        (1e-6, "10^-6"),
        (-2.5e-7, "-2.5x10^-7"),
        (9.9999e8, "10^9"),
    ],
)
def test_numbers(value, shown):
    assert text_of(number(value)) == shown.replace("-", "\N{MINUS SIGN}").replace(
        "x", "\N{MULTIPLICATION SIGN}"
    )


def test_a_near_miss_does_not_print_as_its_limit():
    figure = Figure("ratio", 1.00002, at_most=1.00001)
    assert (text_of(measured(figure)), text_of(tolerance(figure))) == ("1.00002", "≤ 1.00001")


@pytest.mark.parametrize(
    ("low", "high", "shown"),
    [(None, None, ""), (0, None, "≥ 0"), (None, 0, "≤ 0"), (0, 0, "= 0"), (0, 2, "0 to 2")],
)
def test_limits(low, high, shown):
    assert tolerance(Figure("x", 1, at_least=low, at_most=high)) == shown


def test_a_study_shows_users_text_as_typed(tmp_path):
    name = r"<i>$5 *a* [b](c) $6_&amp;.toml"
    plot = Plot("curve", literal(name), "x", "y", [Series(literal(name), [1, 2], [1, 2])])
    evidence = Evidence([Figure(literal(name), 1)], [plot], [Table("table", ["file"], [[literal(name)]])])
    page = write_study(tmp_path, name, quoted(name), {literal(name): evidence}).read_text()
    assert text_of(page).count(name) == 7
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "curve.csv",
        "curve.json",
        "curve.pdf",
        "index.html",
    ]


def study(folder, *names, **options):
    plots = [Plot(name, "", "x", "y", [Series("", [1, 2], [1, 2])]) for name in names]
    write_study(folder, "A study", "", {"Plots": Evidence([], plots)}, **options)
    return {path.name for path in folder.iterdir()}


def test_a_study_removes_its_own_old_plots_and_no_others(tmp_path):
    study(tmp_path, "a", "b", "c")
    (tmp_path / "copy.csv").write_bytes((tmp_path / "b.csv").read_bytes())
    Canvas().savefig(tmp_path / "c.pdf")
    assert study(tmp_path, "a") == {"index.html", "a.csv", "a.json", "a.pdf", "copy.csv", "c.pdf"}
    with pytest.raises(InputError, match=r"c\.pdf is not an earlier"):
        study(tmp_path, "c")
    assert (tmp_path / "a.pdf").exists()


def test_the_unsigned_plots_of_release_0_1_are_replaced(tmp_path):
    study(tmp_path, "a")
    pdf = tmp_path / "a.pdf"
    pdf.write_bytes(pdf.read_bytes().replace(b"(iclpde)", b"(Matplotlib v3.9.0, https://matplotlib.org)"))
    study(tmp_path, "a")
    assert b"/Creator (iclpde)" in pdf.read_bytes()


def test_a_refused_study_leaves_nothing(tmp_path):
    check_report_folder(tmp_path / "new")
    with pytest.raises(InputError, match="no proof page 'nowhere'"):
        study(tmp_path / "new", "a", proof_pages=["nowhere"])
    assert not any(tmp_path.iterdir())
