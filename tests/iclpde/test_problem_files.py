import itertools

import numpy as np
import pytest

from iclpde.files.problem import read_problem

TEXT = 'mesh = "square"\ncells = 4\n[a]\nknown = "1"\nmodes = ["x", "x*y"]\nrange = [-0.2, 0.3]\n'


@pytest.fixture
def read(tmp_path):
    def problem(text):
        (tmp_path / "p.toml").write_bytes(text.encode())
        return read_problem(tmp_path / "p.toml")

    return problem


@pytest.mark.parametrize(
    "text", [TEXT, "\ufeff" + TEXT, TEXT.replace("\n", "\r\n"), TEXT.upper(), TEXT.replace('"1"', "1")]
)
def test_spellings_give_one_problem(read, text):
    problem = read(text).problem
    x, y = problem.family.space.points.reshape(2, -1)
    np.testing.assert_allclose(problem.family.a(problem.tasks.high), 1 + 0.3 * (x + x * y))
    assert problem.family.unknowns == 9 and problem.tasks.low.tolist() == [-0.2, -0.2]


def test_loads_and_noise(read):
    spec = read(TEXT + '[loads]\nmodes = ["1", "2"]\nmean = 3\n[noise]\non = "u"\nlevel = 0.05')
    np.testing.assert_allclose(spec.problem.loads.modes, np.outer([1, 2], np.full(9, 1 / 16)))
    np.testing.assert_allclose(spec.problem.loads.mean, 3 / 16)
    assert (spec.noise_on, spec.noise_level) == ("u", 0.05)


@pytest.mark.parametrize("known", ["0", "1e-6", "5 + x"])
def test_default_ranges_keep_the_equation_elliptic(read, known):
    text = (
        f'mesh = "lshape"\ncells = 2\n[a]\nknown = "{known}"\nmodes = ["1", "100*x"]\n[V]\nmodes = ["1", "y"]'
    )
    problem = read(text).problem
    for vertex in itertools.product(*zip(problem.tasks.low, problem.tasks.high, strict=True)):
        assert problem.family.a(np.array(vertex)).min() > 0
        assert np.linalg.eigvalsh(problem.family.matrix(vertex).toarray())[0] > 0


def test_built_in_nodes_run_along_x_first(read):
    points = read('element = "Q2"\n' + TEXT).domain.points
    np.testing.assert_allclose(points, [(i / 8, j / 8, 0) for j in range(9) for i in range(9)], atol=1e-14)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("modes", "mods", r"`mods` under \[a\] is not a known key. Did you mean `modes`"),
        ("[a]", "[V]", "says nothing of a"),
        ("[a]", "[sorce]", "Did you mean `source`"),
        ('known = "1"', 'element = "P2"', "It belongs above the first section"),
        ('"x*y"', '"x*z"', r"`modes` under \[a\].*'z' is unknown"),
        ('"x*y"', "true", r"`modes` under \[a\].*got `bool`"),
        ("[-0.2, 0.3]", "[0.3, -0.2]", "low < high"),
        ("cells = 4", "cells = 100000", "the limit is"),
        ("cells = 4", "cells = 0", "at least 1 cell"),
        ("cells = 4", 'element = "P3"', "Use P1 or P2"),
        ('"square"\ncells = 4', '"squar"', "is not a file"),
        ('mesh = "square"', "", "`mesh` is missing"),
        ('modes = ["x", "x*y"]', "", "no unknowns"),
        ('modes = ["x", "x*y"]', "blocks = [1000, 1000]", "the limit is"),
        ('modes = ["x", "x*y"]', 'regions = ["steel"]', "no region 'steel'"),
        ('"1"', "1 + x", "not valid TOML.*line 4"),
    ],
)
def test_faults_are_named(read, old, new, message):
    with pytest.raises(ValueError, match=message):
        read(TEXT.replace(old, new))
