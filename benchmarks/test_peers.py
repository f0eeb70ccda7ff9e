"""Ours and a peer side by side, to equal error. Ours runs first, and the peer's case checks the ratio."""

from functools import cache, partial

import numpy as np
import pytest
import skfem
from scipy.optimize import least_squares
from scipy.sparse.linalg import splu
from skfem.helpers import dot, grad

import conservation
import elliptic
import icl_theory

sides = pytest.mark.parametrize("side", ["ours", "peer"])


@pytest.fixture
def compare(side, measure, ledger):
    def run(name, peer_name, ours, peer, *, at_least, slow=False):
        if side == "ours":
            measure(f"{name}: ours", ours)
        else:
            theirs = measure(f"{name}: {peer_name}", peer, once=slow)
            if our_cost := ledger.get(f"{name}: ours"):  # unless this case was selected alone
                assert theirs.warm >= at_least * our_cost.warm

    return run


def sharpclaw(u0, time, steps):
    """Burgers' equation by PyClaw's fifth-order WENO and its ten-stage SSP Runge-Kutta method."""
    from clawpack import pyclaw, riemann

    solver = pyclaw.SharpClawSolver1D(riemann.burgers_1D)
    solver.bc_lower[0] = solver.bc_upper[0] = pyclaw.BC.periodic
    solver.dt_variable, solver.dt_initial = False, time / steps
    domain = pyclaw.Domain(pyclaw.Dimension(0.0, 1.0, len(u0), name="x"))
    state = pyclaw.State(domain, 1)
    state.problem_data["efix"], state.q[0] = True, u0
    solution = pyclaw.Solution(state, domain)
    solver.setup(solution)
    solver.dt = time / steps
    solver.evolve_to_time(solution, time)
    return state.q[0]


@sides
@pytest.mark.parametrize("cells", [100, 10_000])
def test_weno_per_stage(cells, compare, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # PyClaw writes a log where it is imported
    pytest.importorskip("clawpack.pyclaw")
    u0, time = 0.5 + 0.1 * np.sin(2 * np.pi * np.arange(cells) / cells), 50 / cells
    ours = partial(conservation.solve, u0, lambda u: u**2 / 2, [time], dt=time / 500)
    peer = partial(sharpclaw, u0, time, 200)
    assert np.abs(ours()[0] - peer()).max() < 1e-5
    compare(f"2000 WENO stages, {cells} cells", "SharpClaw", ours, peer, at_least=4)


@sides
def test_flux_of_a_record(compare):
    """PySINDy's weak form is told the true terms' family and does not solve; ours is held to its error or better."""
    pysindy = pytest.importorskip("pysindy")
    t, x = 0.005 * np.arange(41), (np.arange(128) + 0.5) / 128
    u0 = 0.4 + 0.5 * np.sin(2 * np.pi * (np.arange(2048) + 0.5) / 2048)
    record = conservation.solve(u0, lambda u: u**2 / 2, t).reshape(41, 128, -1).mean(axis=-1)
    u = np.linspace(0, 0.8)

    def ours():
        return np.abs(conservation.identify(*conservation.examples(record)).wave_speed(u) / 0.005 - u).max()

    def peer():
        grid, powers = (
            np.stack(np.meshgrid(x, t, indexing="ij"), axis=-1),
            pysindy.PolynomialLibrary(2, include_bias=False),
        )
        library = pysindy.WeakPDELibrary(
            function_library=powers, derivative_order=1, spatiotemporal_grid=grid, K=200
        )
        model = pysindy.SINDy(
            feature_library=library, optimizer=pysindy.STLSQ(threshold=0.05, alpha=1e-14)
        ).fit(record.T[..., None], t=t)
        terms = dict(zip(model.get_feature_names(), model.coefficients()[0], strict=True))
        return np.abs(-(terms["x0_1"] + terms["x0x0_1"] * u + terms["x0^2x0_1"] * u**2) - u).max()

    print(f"\nerror of the wave speed: ours {ours():.1e}, PySINDy {peer():.1e}")
    assert ours() <= peer() < 0.01
    compare("flux of a smooth record", "PySINDy", ours, peer, at_least=2)


@cache
def problem(cells, size, pairs):
    rng, modes = np.random.default_rng(3), elliptic.cosine_modes(size, 2, amplitude=0.9 / size)
    space = elliptic.finite_elements("square", cells, "P1")
    family = elliptic.EllipticFamily(space, a=1.0, a_modes=modes)
    z, loads = (
        rng.uniform(-1, 1, size),
        rng.standard_normal((pairs, 16)) @ [space.load(f) for f in elliptic.sine_modes(16, 2)],
    )
    basis = skfem.Basis(space.mesh, space.element, intorder=space.quadrature_order)
    at_points = np.array([mode(*np.asarray(basis.global_coordinates())) for mode in modes])
    return family, z, elliptic.Prompt(loads, elliptic.predict(family, z, loads)), basis, at_points


@sides
@pytest.mark.parametrize("cells", [20, 70])
def test_encoding(cells, compare):
    family, _, prompt, basis, modes = problem(cells, 12, 12)
    form, interior = skfem.LinearForm(lambda v, w: w.mode * dot(grad(w.u), grad(v))), family.space.interior

    def peer():
        whole = np.zeros((len(prompt.solutions), basis.N))
        whole[:, interior] = prompt.solutions
        fields = [basis.interpolate(u) for u in whole]
        return np.vstack(
            [np.array([form.assemble(basis, u=u, mode=mode)[interior] for mode in modes]).T for u in fields]
        )

    ours = partial(elliptic.encode, family, prompt)
    assert np.allclose(ours().G, peer())
    compare(f"encoding, {(cells + 1) ** 2} nodes", "a form per entry", ours, peer, at_least=50)


@sides
def test_inversion(compare):
    family, z, prompt, basis, modes = problem(316, 32, 16)
    u = prompt.solutions + 0.01 * prompt.solutions.std() * np.random.default_rng(4).standard_normal(
        prompt.solutions.shape
    )
    stiffness, interior = (
        skfem.BilinearForm(lambda u, v, w: w.a * dot(grad(u), grad(v))),
        family.space.interior,
    )
    ours = partial(elliptic.invert, family, prompt.loads, u)
    our_error = np.linalg.norm(ours().z - z)

    def residual(z):
        matrix = stiffness.assemble(basis, a=1 + np.tensordot(z, modes, 1))[interior][:, interior]
        factors = splu(matrix.tocsc(), permc_spec="MMD_AT_PLUS_A", options={"SymmetricMode": True})
        return (factors.solve(prompt.loads.T).T - u).ravel()

    def stop_at_equal_error(x):
        if np.linalg.norm(x - z) <= 1.1 * our_error:
            raise StopIteration

    peer = partial(least_squares, residual, np.zeros(32), callback=stop_at_equal_error)
    compare("invert, 100,000 nodes, K = 32, m = 16", "least_squares", ours, peer, at_least=10, slow=True)


@sides
@pytest.mark.parametrize(("tasks", "rows"), [(1000, 128), (1, 400_000)])
def test_least_squares(tasks, rows, compare):
    """On well-conditioned systems, where the normal equations lose nothing."""
    rng = np.random.default_rng(5)
    G, b = rng.standard_normal((tasks, rows, 16)), rng.standard_normal((tasks, rows))

    def peer():
        return [np.linalg.lstsq(*system)[0] for system in zip(G, b, strict=True)]

    ours = partial(icl_theory.direct_solution, G, b)
    assert np.abs(ours() - peer()).max() < 1e-12
    compare(f"least squares, {tasks} x {rows} rows", "lstsq", ours, peer, at_least=2)


@pytest.mark.parametrize(("tasks", "rows"), [(1000, 128), (1, 400_000)])
def test_least_squares_by_attention(tasks, rows, measure):
    """The same systems. Each of the doubling head's layers costs about as much as a whole direct solve."""
    rng = np.random.default_rng(5)
    G, b = rng.standard_normal((tasks, rows, 16)), rng.standard_normal((tasks, rows))
    assert np.abs(icl_theory.solve_ridge(G, b).z - icl_theory.direct_solution(G, b)).max() < 1e-12
    measure(f"least squares, {tasks} x {rows} rows: doubling head", partial(icl_theory.solve_ridge, G, b))
