import os
import subprocess
import sys

import pytest

from iclpde import InputError
from iclpde.cli import COMMANDS, run
from iclpde.commands.examples import SHIPPED
from iclpde.compile_cache import drop_damaged, prune, use_compile_cache


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=True
    ).stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    assert run([command, "--help"]) == 0
    assert f"Usage: iclpde {command}" in capsys.readouterr().out


@pytest.mark.parametrize(("argument", "heavy"), [("--help", "numpy"), ("claims", "jax")])
def test_quick_commands_import_nothing_heavy(argument, heavy):
    code = f"import sys; from iclpde.cli import run; run([{argument!r}]); print({heavy!r} in sys.modules)"
    assert python(code).split()[-1] == "False"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("verfy", "'verfy' is no command"),
        ("verify --seed one", "--seed"),
        ("verify --seed -1", "--seed is -1"),
        ("verify --jobs 0", "--jobs is 0"),
        ("verify --ful", "--ful"),
        ("verify galerkin.oder", "Did you mean galerkin.order"),
        ("verify --from missing.py", "missing.py: No such file"),
    ],
)
def test_bad_input_gives_one_message_and_exit_code_2(line, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(line.split()) == 2
    printed = capsys.readouterr()
    assert printed.err.startswith("iclpde: error: ") and message in printed.err
    assert printed.err.count("\n") == 1
    assert not printed.out and not list(tmp_path.iterdir())


def test_claims_are_chosen_by_id_topic_or_glob(capsys):
    assert run(["claims", "Jacobi", "*.signed-pair", "jacobi.s*"]) == 0
    listed = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert list(listed) == ["softmax.signed-pair", "jacobi.scaled", "jacobi.rotated"]
    assert listed["softmax.signed-pair"].startswith("answered no")


def test_examples_are_copied_and_edits_are_kept(tmp_path):
    (tmp_path / "my_claims.py").write_text("mine")
    assert run(["examples", str(tmp_path)]) == 0
    assert (tmp_path / "my_claims.py").read_text() == "mine"
    assert (tmp_path / "plate.toml").read_bytes() == (SHIPPED / "plate.toml").read_bytes()


@pytest.fixture
def environment(tmp_path, monkeypatch):
    clean = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    monkeypatch.setattr(os, "environ", clean | {"XDG_CACHE_HOME": str(tmp_path)})
    return os.environ


def test_jax_fills_a_private_compile_cache(environment, tmp_path):
    use_compile_cache()
    python("import jax; jax.jit(lambda x: x + 1)(1.0)")
    folder = tmp_path / "iclpde" / "jax"
    assert list(folder.glob("*-cache")) and folder.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("setting", [{"ICLPDE_NO_COMPILE_CACHE": "1"}, {"JAX_COMPILATION_CACHE_DIR": "mine"}])
def test_the_compile_cache_yields_to_the_user(environment, tmp_path, setting):
    environment.update(setting)
    use_compile_cache()
    assert environment.get("JAX_COMPILATION_CACHE_DIR") == setting.get("JAX_COMPILATION_CACHE_DIR")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("share", [0, 0.5])
def test_an_entry_cut_short_heals_and_a_whole_one_stays(environment, tmp_path, share):
    use_compile_cache()
    code = "import warnings, jax; warnings.filterwarnings('error', 'Error reading');"
    code += "jax.jit(jax.lax.sin)(1.0); jax.jit(jax.lax.cos)(1.0)"
    python(code)
    cut, *whole = (tmp_path / "iclpde" / "jax").glob("*-cache")
    cut.write_bytes(cut.read_bytes()[: int(share * cut.stat().st_size)])
    drop_damaged(cut.parent)
    assert not cut.exists() and whole and all(entry.exists() for entry in whole)
    python(code)
    assert cut.exists()


def test_a_bug_is_not_reported_as_bad_input(monkeypatch):
    monkeypatch.setattr("iclpde.catalogue.select_claims", lambda *_: int("a bug"))
    with pytest.raises(ValueError, match="a bug"):
        run(["claims"])


def test_a_librarys_reason_is_kept_on_one_line(monkeypatch, capsys):
    def refuse(*_):
        raise InputError("Cannot read it:\nno header")

    monkeypatch.setattr("iclpde.catalogue.select_claims", refuse)
    assert run(["claims"]) == 2
    assert capsys.readouterr().err == "iclpde: error: Cannot read it: no header\n"


def test_importing_the_package_loads_no_science():
    assert python("import sys, iclpde; print('numpy' in sys.modules)") == "False\n"


def test_pruning_keeps_the_entries_used_last(tmp_path):
    for age, name in enumerate("cabd"):
        (tmp_path / name).write_bytes(b"1234")
        os.utime(tmp_path / name, (1000 - age, 0))
    prune(tmp_path, max_bytes=12)
    assert sorted(os.listdir(tmp_path)) == ["a", "b", "c"]
    prune(tmp_path, max_entries=1)
    assert os.listdir(tmp_path) == ["c"]
