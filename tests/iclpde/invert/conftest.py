import json
import sys
from pathlib import Path

import meshio
import numpy as np
import pytest

from iclpde.cli import run

sys.path.insert(0, str(Path(__file__).parent))

from made_data import SQUARE, as_text, solve


@pytest.fixture
def invert(tmp_path, monkeypatch):
    """The command, without its picture, which is slow to draw."""
    monkeypatch.setattr("iclpde.inversion.picture.save_picture", lambda *_: None)

    def command(text, *options, code=0, **tables):
        (tmp_path / "problem.toml").write_text(text)
        for name, table in tables.items():
            (tmp_path / f"{name}.csv").write_text(table if isinstance(table, str) else as_text(table))
        assert (
            run(["invert", str(tmp_path / "problem.toml"), "--out", str(tmp_path / "out"), *options]) == code
        )
        return None if code else json.loads((tmp_path / "out/result.json").read_text())

    return command


@pytest.fixture
def square(tmp_path):
    """The first line of a problem on SQUARE, and its tables."""
    points = np.pad(SQUARE.p.T, [(0, 0), (0, 1)])
    meshio.Mesh(
        points,
        [("triangle", SQUARE.t.T)],
        cell_data={"material": [7 + (SQUARE.p[0, SQUARE.t].mean(0) > 0.5)]},
    ).write(tmp_path / "m.vtu")
    return 'mesh = "m.vtu"\n', *solve(SQUARE, points)
