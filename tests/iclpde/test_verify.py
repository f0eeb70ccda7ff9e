import json
import re
import shlex
import subprocess
import sys
from html import unescape

import numpy as np
import pytest

import iclpde
from iclpde.cli import run

SOURCE = r"""
import math
from functools import partial
from pathlib import Path

import numpy as np

from iclpde.cells import step
from iclpde.claim import Claim, Origin
from iclpde.evidence import Evidence, Figure, Plot, Series, Table, Verdict

TEXT = "<script>alert(1)</script> & ![a](https://example.invalid/a.png)"


def draw(seed):
    return np.random.default_rng(seed).uniform()


def measure(seed, size, value=0.0, spread=0.0, label="$y$", plots=0):
    drawn = step(draw, seed=seed)
    return Evidence(
        [Figure("value", value, spread, at_most=1), Figure("draw", drawn), Figure(TEXT, math.nan)],
        [Plot("curve", TEXT, "$x$", label, [Series(TEXT, [1, 2], [3, 4])])] * plots,
        [Table(TEXT, [TEXT], [[TEXT], [size.value]])],
        method=TEXT,
    )


def interrupt_once(seed, size):
    if not Path("interrupted").exists():
        Path("interrupted").touch()
        raise KeyboardInterrupt
    return measure(seed, size)


def claim(name, function=measure, origin=Origin.OURS, **fields):
    fields.setdefault("control", partial(measure, value=0.0 if "expected" in fields else 2.0))
    return Claim(name, rf"$a^2$ and $\text{{<b>}}$ {TEXT}", TEXT, origin, function, **fields)


wrong = partial(measure, value=2.0)
refuted = {"counterexample": "Take $a = 0$.", "repair": "good.true"}
CLAIMS = [
    claim("interrupt", interrupt_once),
    claim("good.true", partial(measure, plots=1), proof="richardson"),
    claim("good.unsure", partial(measure, spread=5.0)),
    claim("good.erratum", wrong, Origin.PUBLISHED, expected=Verdict.FAILS, **refuted),
    claim("good.tempting", wrong, Origin.OVER_READING, expected=Verdict.FAILS),
    claim("bad.false", wrong),
    claim("bad.true", expected=Verdict.FAILS),
    claim("bad.vacuous", control=measure),
    claim("bad.never-true", wrong, expected=Verdict.FAILS, control=wrong),
    claim("bad.control", control=lambda seed, size: 1 / 0),
    claim("bad.crash", lambda seed, size: 1 / 0),
    claim("bad.label", partial(measure, label=r"$\nonsense$", plots=1)),
]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(SOURCE)
    return tmp_path


def verify(folder, line, jobs=1):
    code = run(["verify", "--from", "mine.py", "--jobs", str(jobs), *line.split()])
    text = (folder / "report" / "results.json").read_text()
    results = json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))
    return code, {claim["id"]: claim for claim in results.pop("claims")}, results


def test_expected_failures_and_inconclusive_runs_contradict_nothing(folder):
    code, claims, settings = verify(folder, "good --seed 3 --full")
    assert code == 0
    assert [claim["verdict"] for claim in claims.values()] == ["holds", "inconclusive", "fails", "fails"]
    assert (settings["format"], settings["seed"], settings["size"]) == (1, 3, "full")
    assert claims["good.erratum"]["measured"]["value"] == 2
    assert claims["good.true"]["tables"][0]["rows"][1] == ["full"]
    assert sorted(path.name for path in (folder / "report").iterdir()) == [
        "index.html",
        "latex",
        "plots",
        "results.json",
    ]


@pytest.mark.parametrize(
    ("name", "verdict", "error"),
    [
        ("bad.false", "fails", None),
        ("bad.true", "holds", None),
        ("bad.vacuous", "vacuous", None),
        ("bad.never-true", "vacuous", None),
        ("bad.control", "holds", "The control crashed"),
        ("bad.crash", "crashed", "ZeroDivisionError"),
        ("bad.label", "holds", "could not be drawn"),
    ],
)
def test_a_surprise_exits_1_and_loses_no_other_result(folder, capsys, name, verdict, error):
    code, claims, _ = verify(folder, f"{name} good.unsure")
    assert code == 1 and claims[name]["verdict"] == verdict
    assert error in claims[name]["error"] if error else claims[name]["error"] is None
    assert claims["good.unsure"]["measured"]["value"] == 0
    assert re.search(f"(ERROR in|UNEXPECTED:|VACUOUS: the control of) {name}", capsys.readouterr().out)
    assert "Not as expected" in (folder / "report" / "index.html").read_text()


def test_the_page_is_offline_and_its_links_resolve(folder):
    verify(folder, "good")
    page = (folder / "report" / "index.html").read_text()
    assert not re.search("<script|<img|<link|<b>.?</m|@import", page)
    assert "&lt;script&gt;alert(1)" in page and "<msup><mi>a</mi><mn>2</mn></msup>" in page
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids)) and "proof-richardson" in ids
    links = set(re.findall(r'<a href="(?!https)([^"]+)"', page))
    assert {"#good.true", "plots/good.true/curve.pdf", "plots/good.true/curve.csv"} <= links
    assert all(link[1:] in ids or (folder / "report" / link).exists() for link in links)

    erratum, tempting = (
        page.split(f'<article id="good.{name}">')[1].split("</article>")[0]
        for name in ("erratum", "tempting")
    )
    assert "fails as published" in erratum and "Counterexample" in erratum and 'href="#good.true"' in erratum
    assert "over-reading" in tempting and "as published" not in tempting


def test_the_pages_command_reproduces_a_claim_however_it_ran(folder):
    _, claims, _ = verify(folder, "good --seed 5", jobs=2)
    command = re.search('<pre class="command">(.*?)</pre>', (folder / "report" / "index.html").read_text())
    assert run(shlex.split(unescape(command[1]))[1:]) == 0
    [again] = json.loads((folder / "rerun" / "results.json").read_text())["claims"]
    assert again["measured"] == claims["good.true"]["measured"]
    assert len({(folder / out / again["plots"][0]).read_bytes() for out in ("report", "rerun")}) == 1
    assert (
        verify(folder, "good.unsure --seed 6")[1]["good.unsure"]["measured"]["draw"]
        != again["measured"]["draw"]
    )


@pytest.mark.parametrize("edit", ["", "# changed"])
def test_resumed_results_are_marked_and_an_edit_discards_them(folder, edit):
    assert run(["verify", "--from", "mine.py", "--jobs", "1", "interrupt", "good.unsure"]) == 130
    (folder / "mine.py").write_text(SOURCE + edit)
    code, claims, _ = verify(folder, "interrupt good.unsure")
    assert code == 0 and [claim["resumed"] for claim in claims.values()] == [False, not edit]
    assert ("Resumed:" in (folder / "report" / "index.html").read_text()) == (not edit)


def test_someone_elses_index_page_is_not_replaced(folder, capsys):
    (folder / "index.html").write_text("my site")
    assert run(["verify", "--from", "mine.py", "good", "--out", "."]) == 2
    assert (folder / "index.html").read_text() == "my site" and "would be lost" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nx = y", "line 2: NameError"),
        ("x =", "SyntaxError"),
        ("x = 1", "must define CLAIMS"),
        (SOURCE + "CLAIMS *= 2", "unique"),
    ],
    ids=range(4),
)
def test_a_broken_file_of_claims_is_bad_input(folder, capsys, text, message):
    (folder / "mine.py").write_text(text)
    assert run(["claims", "--from", "mine.py"]) == 2
    assert message in capsys.readouterr().err


def test_the_function_returns_what_the_command_writes(folder, capsys):
    returned = iclpde.verify("good", "bad.crash", source="mine.py", jobs=1)
    assert not capsys.readouterr().out and [path.name for path in folder.iterdir()] == ["mine.py"]
    written = iclpde.verify("good", "bad.crash", source="mine.py", jobs=1, out="report")
    assert repr(written) == repr(json.loads((folder / "report" / "results.json").read_text()))
    for claim in returned["claims"] + written["claims"]:
        del claim["seconds"]
    assert returned == written
    with pytest.raises(iclpde.InputError, match=r"missing\.py: No such file"):
        iclpde.verify(source="missing.py")


def test_the_function_needs_no_guard_in_a_script(folder):
    script = "import iclpde\nprint(len(iclpde.verify('good', source='mine.py', jobs=2)['claims']))"
    (folder / "script.py").write_text(script)
    assert subprocess.run([sys.executable, "script.py"], capture_output=True, text=True).stdout == "4\n"


def test_the_plots_of_claims_that_did_not_run_again_are_removed(folder):
    verify(folder, "good.true")
    verify(folder, "good.unsure")
    assert not (folder / "report" / "plots").exists()


@pytest.mark.parametrize("name", ["results.json", "plots/good.true/curve.csv"])
def test_a_users_file_is_refused_before_any_claim_runs(folder, capsys, name):
    verify(folder, "good.true")
    (folder / "report" / name).write_text("[1]")
    assert run(["verify", "--from", "mine.py", "--jobs", "1", "interrupt", "good.true"]) == 2
    assert f"{name} is not an earlier output" in capsys.readouterr().err
    assert (folder / "report" / name).read_text() == "[1]" and not (folder / "interrupted").exists()


def test_a_users_file_in_place_of_a_new_plot_is_kept_and_so_is_the_work(folder):
    mine = folder / "report" / "plots" / "good.true" / "curve.csv"
    mine.parent.mkdir(parents=True)
    mine.write_text("x,y\n1,2\n")
    with pytest.raises(iclpde.InputError, match=r"curve\.csv is not an earlier"):
        iclpde.verify("good.true", source="mine.py", out="report")
    assert mine.read_text() == "x,y\n1,2\n" and not (folder / "report" / "index.html").exists()
    mine.unlink()
    assert verify(folder, "good.true")[1]["good.true"]["resumed"]


def test_a_second_run_is_refused_while_the_first_works(folder):
    command = [sys.executable, "-m", "iclpde", "verify", "--from", "mine.py", "good.true"]
    second = (
        f"lambda *_: Evidence([], method=subprocess.run({command}, capture_output=True, text=True).stderr)"
    )
    (folder / "mine.py").write_text(f"{SOURCE}import subprocess\nCLAIMS += [claim('first', {second})]")
    assert "Another run is still working" in verify(folder, "first")[1]["first"]["method"]


@pytest.mark.parametrize("name", ["lemma", "lemma.md"])
def test_a_users_proof_page_is_included_with_those_it_links_to(folder, name):
    (folder / "mine.py").write_text(SOURCE.replace('"richardson"', repr(name)))
    with pytest.raises(iclpde.InputError, match=r"no proof page 'lemma'\. Write lemma\.md"):
        iclpde.verify("good.true", source="mine.py", out="report")
    assert not (folder / "report").exists()
    (folder / "lemma.md").write_text("# My lemma\nBy [a step](step.md) and [theirs](richardson.md).")
    (folder / "step.md").write_text("It is $x^2$.")
    verify(folder, "good.true")
    page = (folder / "report" / "index.html").read_text()
    assert "<h3>My lemma</h3>" in page and '<a href="#proof-lemma">Proof</a>' in page
    assert all(f'id="proof-{stem}"' in page for stem in ("lemma", "step", "richardson"))


def test_a_sweep_runs_each_combination_and_records_it(folder):
    code = run(
        [
            "verify",
            "good.true",
            "--from",
            "mine.py",
            "--jobs",
            "1",
            "--set",
            "value=0.5,-1,3",
            "--set",
            "spread=0,0.25",
        ]
    )
    claims = json.loads((folder / "report" / "results.json").read_text())["claims"]
    wanted = [(value, spread) for value in (0.5, -1, 3) for spread in (0, 0.25)]
    assert [(claim["parameters"]["value"], claim["parameters"]["spread"]) for claim in claims] == wanted
    assert [(claim["measured"]["value"], claim["figures"][0]["uncertainty"]) for claim in claims] == wanted
    assert code == 1 and [claim["verdict"] for claim in claims] == ["holds"] * 4 + ["fails"] * 2
    assert len({claim["plots"][0] for claim in claims}) == 6
    curve = (folder / "report" / "plots" / "good.true" / "sweep-1.csv").read_text()
    assert "spread = 0.25,measured,-1.0,-1.0,-1.25,-0.75" in curve
    assert "--set value=3.0 --set spread=0.25" in (folder / "report" / "index.html").read_text()


def test_a_claim_without_the_parameter_runs_once():
    found = iclpde.verify(
        "bad.crash", "good.unsure", source="mine.py", jobs=1, parameters={"value": np.arange(2)}
    )
    assert [(claim["id"], claim["parameters"].get("value")) for claim in found["claims"]] == [
        ("good.unsure", 0),
        ("good.unsure", 1),
        ("bad.crash", None),
    ]


@pytest.mark.parametrize(
    ("setting", "message"),
    [("K", "has no value"), ("k=3", "Theirs are K, "), ("K=2.5", "cannot take K = 2.5"), ("K=4,0", ">= 1")],
)
def test_a_bad_parameter_is_refused_before_any_work(folder, capsys, setting, message):
    assert run(["verify", "attention.doubling", "--set", setting]) == 2
    assert message in capsys.readouterr().err and not (folder / "report").exists()
