"""Data for `iclpde invert`, from scikit-fem's own assembly and from exact solutions."""

import io
from itertools import product

import numpy as np
import pytest
import skfem
from scipy.spatial import KDTree
from skfem.helpers import dot, grad

from elliptic.elements import DOMAINS

FAMILY = '[a]\nknown = "1"\nmodes = ["1", "x^2"]\n[V]\nmodes = ["1"]\n[source]\nmodes = ["x"]\n'
TRUTH = {"a": [0.5, 0.3], "V": [2.0], "source": [1.5]}
DATA = '[data]\nf = "f.csv"\nu = "u.csv"\n'
SQUARE = skfem.MeshTri().refined(3)


def solve(mesh, points, *, element=None, a=lambda x: 1.5 + 0.3 * x[0] ** 2, V=2.0, source=1.5, pairs=4):
    """Tables of f and u with a row for each of the points, and 77 where a point is not in the mesh."""
    basis = skfem.Basis(mesh, element or mesh.elem())
    A = skfem.BilinearForm(lambda u, v, w: a(w.x) * dot(grad(u), grad(v)) + V * u * v).assemble(basis)
    mass = skfem.BilinearForm(lambda u, v, _: u * v).assemble(basis)
    hidden = skfem.LinearForm(lambda v, w: source * w.x[0] * v).assemble(basis)
    phases = basis.doflocs.T @ np.random.default_rng(0).normal(0, 3, (mesh.dim(), pairs))
    f = 10 * (np.cos(phases) if element is None else 0.3 + phases)
    u = np.array(
        [skfem.solve(*skfem.condense(A, mass @ load + hidden, D=basis.get_dofs())) for load in f.T]
    ).T
    distance, nearest = KDTree(basis.doflocs.T).query(points[:, : mesh.dim()])
    return [np.where(distance[:, None] < 1e-9, table[nearest], 77.0) for table in (f, u)]


def as_text(table, header=""):
    text = io.StringIO()
    np.savetxt(text, table, delimiter=",", header=header, comments="")
    return text.getvalue()


def assert_truth(result, tolerance=1e-7):
    for part, values in TRUTH.items():
        assert result["coefficients"][part] == pytest.approx(values, abs=tolerance)


def manufactured(points, waves, V):
    """Tables of f and u = prod sin(k pi x) that solve the PDE itself, for a = 1.5 + 0.3 x^2 and the source 1.5 x."""
    x, k = points[:, :1], np.pi * np.array(waves)[:, : points.shape[1]]
    sines = np.sin(points[:, None] * k)
    u, u_x = sines.prod(2), k[:, 0] * np.cos(k[:, 0] * x) * sines[..., 1:].prod(2)
    return ((1.5 + 0.3 * x**2) * np.sum(k**2, 1) + V) * u - 0.6 * x * u_x - 1.5 * x, u


def on_a_grid(mesh, cells, element="P1", V=2.0):
    axis = np.linspace(0, 1, cells * int(element[1]) + 1)
    points = np.array(list(product(axis, repeat=DOMAINS[mesh])))[:, ::-1]
    f, u = manufactured(points, [(1, 1, 1), (2, 1, 1), (1, 2, 1), (3, 2, 1)], V)
    return f'mesh = "{mesh}"\ncells = {cells}\nelement = "{element}"\n{FAMILY}{DATA}', f, u


def errors_and_bars(result):
    found, bars = (
        np.concatenate([result[key][part] for part in TRUTH]) for key in ("coefficients", "stderr")
    )
    return found - np.concatenate(list(TRUTH.values())), bars


def on_the_square(loads, sensors, a=lambda x: 2.0, free=lambda x: x[0] < -1):
    """u (sensors, pairs) by quadratic elements on a fine mesh. It is 0 on the boundary, but where that is `free`."""
    mesh = skfem.MeshTri().refined(4)
    basis = skfem.Basis(mesh, skfem.ElementTriP2())
    A = skfem.BilinearForm(lambda u, v, w: a(w.x) * dot(grad(u), grad(v))).assemble(basis)
    held = basis.get_dofs(mesh.facets_satisfying(lambda x: ~free(x), boundaries_only=True))
    vectors = [skfem.LinearForm(lambda v, w, f=f: f(*w.x) * v).assemble(basis) for f in loads]
    return basis.probes(sensors.T) @ np.transpose(
        [skfem.solve(*skfem.condense(A, b, D=held)) for b in vectors]
    )


SENSORS = np.random.default_rng(5).uniform(0.08, 0.92, (20, 2))
LOADS = {"1": lambda x, y: 1 + 0 * x, "x": lambda x, y: x, "y^2": lambda x, y: y**2}
PLAIN = {"mesh": "square", "a": {"modes": ["1"]}, "data": {"f": list(LOADS), "sensors": SENSORS}}


def noisy(u, level=0.005, seed=0):
    return u + level * u.std() * np.random.default_rng(seed).standard_normal(u.shape)


def assert_covers(result, a, within):
    (found,), (stderr,) = result["coefficients"]["a"], result["stderr"]["a"]
    assert result["model_check"]["passed"] and abs(found - a) < 3 * stderr < 3 * within * a
