"""What a report gives for a paper: LaTeX that compiles, and plots in the user's style."""

import re
import shutil
import subprocess

import pytest
from matplotlib.image import imread

from iclpde.claims import all_claims
from iclpde.cli import run
from iclpde.drawing.formats import draw_pictures
from iclpde.evidence import Evidence, Figure, Plot, Series, Table
from iclpde.report import latex, write_study
from iclpde.report.pages import proofs_of, verification_files
from iclpde.results import Result, Settings

TEXT = r"50% of a_b & #1 {x} ~ ^ \input{secret} \$5 <b> [é] ∞"
PLOT = Plot(
    "error",
    "A title",
    "pairs $m$",
    "error",
    [Series("ours", [1, 2, 4], [1, 0.5, 0.3], [0.9, 0.4, 0.3])],
    slopes=[-1],
)


def test_a_page_becomes_theorems_and_proofs():
    tex = latex.page(
        "# T\n## Lemma 1 (tails)\nIf $x_1$.\n\n*Proof.* By Tropp. ∎\n## Theorem\nSo.\n## Proof\nYes.\n## Checks\n- a_b"
    )
    assert re.findall(r"\\(begin|end)\{(\w+)", tex) == [
        (side, name)
        for name in ("lemma", "proof", "theorem", "proof", "itemize")
        for side in ("begin", "end")
    ]
    assert all(part in tex for part in ("[{tails}]", "$x_1$", r"Tropp~\cite{tropp2010}", r"a\_b"))


def test_a_table_is_booktabs_with_rounded_numbers():
    tex = latex.tabular(["$L$", "error"], [[latex.label(1024), latex.label(-2.78123e-5)]])
    assert tex.splitlines()[1:-1] == [
        r"\toprule",
        r"$L$ & error \\",
        r"\midrule",
        r"$1{,}024$ & $-2.781\times10^{-5}$ \\",
        r"\bottomrule",
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs a TeX installation")
def test_every_statement_and_proof_compiles_with_its_citations(tmp_path):
    figures = [Figure(TEXT, 1e-9, 1e-10, 0, at_least=0, at_most=float("inf")), Figure("nan", float("nan"))]
    evidence = Evidence(figures, [PLOT], [Table(TEXT, [TEXT, "b"], [["[1]", True], ["*", -2.5]])], TEXT)
    first, *rest = all_claims()
    results = [Result(first, evidence=evidence, pictures=draw_pictures([PLOT])), *map(Result, rest)]
    for name, content in verification_files(results, Settings(), proofs_of([], None)).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    for command in ("pdflatex -halt-on-error -draftmode main", "bibtex main"):
        done = subprocess.run(command.split(), cwd=tmp_path / "latex", capture_output=True, input=b"")
        assert done.returncode == 0, done.stdout[-1500:]
    assert (tmp_path / "latex" / "main.bbl").read_text().count(r"\bibitem") == len(latex.bibliography())


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_study("study", "Title", "", {"Section": Evidence([], [PLOT])})
    return tmp_path


def test_a_stored_plot_is_redrawn_to_the_byte(study):
    assert run(["redraw", "study"]) == 0
    assert (study / "figures" / "error.pdf").read_bytes() == (study / "study" / "error.pdf").read_bytes()


@pytest.mark.parametrize("width", [2.5, 6.75])
def test_a_plot_takes_the_style_and_the_width(study, width):
    (study / "mine.mplstyle").write_text("axes.facecolor: red\nsavefig.dpi: 100\n")
    assert run(f"redraw study/error.json --style mine.mplstyle --width {width} --format png".split()) == 0
    pixels = imread(study / "figures" / "error.png")
    assert pixels.shape[1] == pytest.approx(100 * width, abs=2)
    assert (pixels[..., :3] == (1, 0, 0)).all(axis=-1).mean() > 0.1


@pytest.mark.parametrize("kind", ["pdf", "png", "svg"])
def test_redrawing_replaces_only_our_pictures(study, capsys, kind):
    command = ["redraw", "study", "--format", kind]
    assert run(command) == run(command) == 0
    (study / "figures" / f"error.{kind}").write_text("mine")
    assert run(command) == 2 and "would be lost" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("study --style nope", "ggplot"),
        ("study --width 0", "2 to 20"),
        ("study/error.csv", "not a stored plot"),
    ],
)
def test_bad_input_to_redraw(study, capsys, line, message):
    assert run(["redraw", *line.split()]) == 2 and message in capsys.readouterr().err
