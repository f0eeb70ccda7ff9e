"""The manual's examples run. A page's Python blocks share a namespace, in an empty folder."""

import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

import pytest

from iclpde.catalogue import select_claims
from iclpde.cli import build_app, run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^iclpde (.*)$", re.MULTILINE)
SHORTER = {"rates": "--tasks 2 --jobs 1", "train": "--steps 2", "evaluate": "--grid 2 --draws 2 --jobs 1"}


def named(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@named([page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))])
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = ModuleType("manual_page")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # so that a traceback names the page's line
        exec(compile(padding + block[1], page, "exec"), vars(module))


def commands(page):
    blocks = re.findall(r"(?s)```sh\n(.*?)```", page.read_text(encoding="utf-8"))
    return [shlex.split(line, comments=True) for line in COMMAND.findall("".join(blocks))]


@named([page for page in PAGES if commands(page)])
def test_shell_examples_run(page, tmp_path, monkeypatch):
    """Lines for a cluster, and for the built-in claims, are only parsed: other tests run those."""
    monkeypatch.chdir(tmp_path)
    if problem := re.search(r"(?s)```toml\n(.*?)```", page.read_text(encoding="utf-8")):
        Path("problem.toml").write_text(problem[1], encoding="utf-8")
    assert run(["examples", "demo"]) == 0
    repeated = [["examples", "demo"], *(commands(PAGES[0]) if page != PAGES[0] else [])]
    for line in commands(page):
        arguments = build_app(line[0]).parse_args(line, exit_on_error=False)[1]
        if line[0] == "verify" and "--from" not in line:
            assert select_claims(arguments.args, None)
        elif line not in repeated and not any("NODE" in word for word in line):
            assert run([*line, *SHORTER.get(line[0], "").split()]) == 0, line


@named(PAGES)
def test_links_lead_to_files(page):
    prose = re.sub(r"(?s)```.*?```|`.*?`|\$.*?\$", "", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
