import numpy as np
import pytest
from numpy.testing import assert_allclose

import iclpde
from elliptic.darcy import darcy_1d
from elliptic.published import SineTask
from icl_theory.learning import learn, load
from icl_theory.learning.law import Condensed, OperatorLaw, Posterior
from iclpde import InputError
from iclpde.cli import run


def relative(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


def coverage(answer, exact):
    return np.mean(abs(answer.u - exact) < 1.96 * answer.stderr)


@pytest.mark.parametrize("pairs", [1, 3, 9])
def test_the_posterior_is_that_of_a_dense_gaussian(pairs):
    rng, (p, q, rank) = np.random.default_rng(0), (4, 3, 5)
    rows, columns = rng.uniform(0.1, 1, q), rng.uniform(0.1, 1, p)
    law = OperatorLaw(
        rng.normal(size=(p, q)), rng.normal(size=(p, q, rank)), rows, columns, 0.5, 0.3, 0.2, np.zeros((p, q))
    )
    x, w, y = rng.normal(size=(pairs + 1, p)), rng.normal(size=(pairs + 1, 2)), rng.normal(size=(pairs, q))
    modes, design = law.modes.reshape(-1, rank), np.kron(x, np.eye(q))
    K = design @ (modes @ modes.T + np.diag(np.kron(columns, rows))) @ design.T
    K += np.kron(0.5 * w @ w.T + 0.3 * np.eye(pairs + 1), np.diag(rows))
    seen, cross = K[:-q, :-q] + 0.2 * np.eye(pairs * q), K[-q:, :-q]
    deviation = (y - x[:-1] @ law.mean).ravel()

    posterior = Posterior(law, Condensed.of(x[:-1], w[:-1], y))
    mean, diagonal, factor = posterior.predict(x[-1], w[-1])
    assert_allclose(mean, x[-1] @ law.mean + cross @ np.linalg.solve(seen, deviation))
    assert_allclose(
        np.diag(diagonal) + factor.T @ factor, K[-q:, -q:] - cross @ np.linalg.solve(seen, cross.T)
    )
    assert_allclose(
        posterior.deviance, deviation @ np.linalg.solve(seen, deviation) + np.linalg.slogdet(seen)[1]
    )


def test_exact_pairs_of_cole_et_al_are_predicted_to_round_off():
    rng, task = np.random.default_rng(11), SineTask()
    f = task.queries(rng, 210, 128)
    u = f @ task.operators(rng, 210).mT
    answer = learn(f[:200], u[:200]).predict(f[200:, :8], u[200:, :8], f[200:, 8:12])
    assert relative(answer.u, u[200:, 8:12]) < 1e-8 and not answer.unlike.any()


def drift(rng, tasks, pairs, d=12, spread=0.2):
    """-a u'' + b u' = f + s, which is unsymmetric and has a hidden source."""
    a, b, s = np.array([1.0, 2.0, 1.0])[:, None, None, None] * np.exp(
        spread * rng.normal(size=(3, tasks, 1, 1))
    )
    steps = np.eye(d) - np.eye(d, k=-1)
    f = rng.normal(size=(tasks, pairs, d))
    return f, np.linalg.solve(a * d**2 * (steps + steps.T) + b * d * steps, (f + s).mT).mT


@pytest.mark.parametrize(("pairs", "tolerance"), [(5, 2e-3), (20, 1e-9)])
def test_ragged_prompts_of_an_unsymmetric_family_with_a_source(pairs, tolerance):
    rng = np.random.default_rng(12)
    f, u = drift(rng, 200, pairs)
    padding = np.arange(pairs) >= rng.integers(pairs // 2, pairs + 1, (200, 1))
    f[padding] = u[padding] = np.nan
    solver, (f, u) = learn(1e6 * f, 1e-9 * u), drift(rng, 20, 8)
    new_f, exact = 1e6 * f[:, -2:], 1e-9 * u[:, -2:]
    f, u = f[:, :6], u[:, :6]
    f[::2, 1] = u[::2, 1] = np.nan
    assert relative(solver.predict(1e6 * f, 1e-9 * u, new_f).u, exact) < tolerance


@pytest.fixture(scope="module")
def darcy():
    """A solver trained with 1% noise, the noise's size, and new tasks."""
    rng = np.random.default_rng(13)
    f, u = darcy_1d(rng, 400, 12)
    sigma = 0.01 * np.sqrt(np.mean(u**2))
    return learn(f, u + sigma * rng.normal(size=u.shape)), sigma, *darcy_1d(rng, 300, 20)


@pytest.mark.parametrize("pairs", [1, 3, 16])
def test_the_intervals_cover_under_noise(darcy, pairs):
    solver, sigma, f, u = darcy
    noisy = u[:, :pairs] + sigma * np.random.default_rng(14).normal(size=u[:, :pairs].shape)
    answer = solver.predict(f[:, :pairs], noisy, f[:, -2:])
    assert 0.92 < coverage(answer, u[:, -2:]) < 0.98 and answer.unlike.mean() < 0.02
    assert solver.noise == pytest.approx(sigma, rel=0.03)
    pseudo_inverse = f[:, -2:] @ np.linalg.pinv(f[:, :pairs], rtol=1e-2) @ noisy
    assert relative(answer.u, u[:, -2:]) < relative(pseudo_inverse, u[:, -2:]) / 3


def test_a_prompt_or_a_load_unlike_the_training_tasks_gets_wide_bars(darcy):
    solver, sigma, f, u = darcy
    f, u = f[:30], u[:30]
    usual, other = solver.predict(f[:, :3], u[:, :3], f[:, -2:]), np.roll(u, 15, axis=2)
    answer = solver.predict(f[:, :3], other[:, :3], f[:, -2:])
    assert answer.unlike.all() and coverage(answer, other[:, -2:]) > 0.85
    assert np.median(answer.stderr) > 10 * np.median(usual.stderr)
    rough = solver.predict(f[0, :3], u[0, :3], [np.sin(7 * np.pi * np.arange(1, 51) / 51) * 1e3])
    assert np.sqrt(np.mean(rough.stderr**2)) > 1e3 / (7 * np.pi) ** 2 / 2 > 100 * sigma


def test_a_query_outside_the_training_loads_is_flagged(darcy):
    solver, _, f, u = darcy
    assert solver.predict(f[0, :3], u[0, :3], [np.sin(np.arange(50))]).unlike


@pytest.mark.parametrize("change", ["offsets", "units", "repeats and masks"])
def test_what_says_nothing_new_changes_nothing(change):
    f, u = drift(np.random.default_rng(17), 130, 9)
    if change != "repeats and masks":
        f = f + 3e4 if change == "offsets" else f * np.r_[1e-7, np.ones(11)]
    offset = 300 * (change == "offsets")
    solver, pairs = learn(f[20:], u[20:] + offset), (f[:20, :6], u[:20, :6] + offset)
    answer = solver.predict(*pairs, f[:20, -2:])
    assert relative(answer.u - offset, u[:20, -2:]) < 2e-3
    if change == "repeats and masks":
        padded = [np.ma.masked_equal(np.concatenate([side, side, 0 * side + 7], 1), 7) for side in pairs]
        assert_allclose(solver.predict(*padded, f[:20, -2:]).stderr, answer.stderr, rtol=1e-4)


@pytest.mark.parametrize("pairs", [3, 8])
def test_the_bars_cover_another_equation(darcy, pairs):
    solver, _, f, _ = darcy
    steps = 51 * (np.eye(50) - np.eye(50, k=-1))
    u = f[:20] @ np.linalg.inv(steps @ steps.T)  # one end is insulated
    answer = solver.predict(f[:20, :pairs], u[:, :pairs], f[:20, -2:])
    assert answer.unlike.all() and coverage(answer, u[:, -2:]) > 0.95


def test_many_exact_pairs_leave_no_floor():
    rng = np.random.default_rng(18)
    solver, (f, u) = learn(*darcy_1d(rng, 60, 12)), darcy_1d(rng, 10, 40)
    assert relative(solver.predict(f[:, :-1], u[:, :-1], f[:, -1:]).u, u[:, -1:]) < 1e-9


def test_a_dense_family_is_learned_exactly_from_fewer_pairs_than_points():
    rng, d = np.random.default_rng(19), 16
    A = 2 * np.eye(d) + np.tensordot(rng.uniform(-1, 1, (160, 3)), rng.normal(size=(3, d, d)) / d, 1)
    f = rng.normal(size=(160, 5, d))
    u = np.linalg.solve(A, f.mT).mT
    assert relative(learn(f[10:], u[10:]).predict(f[:10, :2], u[:10, :2], f[:10, 2:]).u, u[:10, 2:]) < 1e-10


@pytest.mark.parametrize(("of_f", "of_u"), [(1e200, 1e200), (1e-200, 1e-200), (1e-200, 1e200)])
def test_extreme_units_change_nothing(of_f, of_u, tmp_path):
    f, u = drift(np.random.default_rng(20), 31, 8, d=4)
    iclpde.learn({"f": of_f * f[1:], "u": of_u * u[1:]}, out=tmp_path / "model.safetensors")
    answer = load(tmp_path / "model.safetensors").predict(of_f * f[0, :3], of_u * u[0, :3], of_f * f[0, 3:])
    assert relative(answer.u / of_u, u[0, 3:]) < 1e-9 and 0 < answer.stderr.max() / of_u < 1e-6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f, u: (f, u[:2], f), r"shapes \(3, 50\) and \(2, 50\), but both must be \(pairs, points\)"),
        (lambda f, u: (f, np.nan * u, f), "in pair 0, counting"),
        (lambda f, u: (f, 1e200 * u, f), "far beyond the training data"),
    ],
)
def test_bad_prompts_are_explained_in_their_own_shape(darcy, change, message):
    solver, _, f, u = darcy
    with pytest.raises(InputError, match=message):
        solver.predict(*change(f[0, :3], u[0, :3]))


def test_noise_in_the_prompt_alone_is_noticed():
    rng = np.random.default_rng(15)
    solver, (f, u) = learn(*drift(rng, 150, 20)), drift(rng, 40, 8)
    noisy = u[:, :6] + 0.01 * np.sqrt(np.mean(u**2)) * rng.normal(size=u[:, :6].shape)
    answer = solver.predict(f[:, :6], noisy, f[:, -2:])
    assert answer.unlike.all() and relative(answer.u, u[:, -2:]) < 0.01 and coverage(answer, u[:, -2:]) > 0.85


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f, u: (f[:9], u[:9]), "Only 9 tasks"),
        (lambda f, u: (f[0], u[0]), r"must be \(tasks, pairs, points\)"),
        (lambda f, u: (f, u[:, :2]), "same tasks and pairs"),
        (lambda f, u: (f, np.where(u == u[4, 2, 1], np.nan, u)), "u is NaN or infinite in pair 2 of task 4"),
        (lambda f, u: (f, 0 * u), "the same u"),
        (lambda f, u: (1j * f, u), "real numbers"),
    ],
)
def test_bad_tasks_are_explained(change, message):
    with pytest.raises(InputError, match=message):
        learn(*change(*drift(np.random.default_rng(0), 12, 3)))


def test_the_commands_give_the_functions_answer_and_keep_other_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    f, u = drift(np.random.default_rng(16), 41, 14)
    np.savez("tasks.npz", f=f[1:], u=u[1:])
    np.savez("prompt.npz", f=f[0, :3], u=u[0, :3], new_f=f[0, 3:5])
    for _ in range(2):
        assert run(["learn", "tasks.npz", "--out", "model.safetensors"]) == 0
        assert run(["predict", "model.safetensors", "prompt.npz", "--out", "answer.npz"]) == 0
    assert "held-out" in capsys.readouterr().out and load("model.safetensors").span
    expected = iclpde.predict(iclpde.learn({"f": f[1:], "u": u[1:]}), (f[0, :3], u[0, :3], f[0, 3:5]))
    with np.load("answer.npz") as answer:
        assert_allclose(answer["u"], u[0, 3:5], rtol=1e-8)
        assert_allclose(answer["stderr"], expected.stderr, rtol=1e-3)
    for line, message in [
        ("predict model.safetensors prompt.npz --out tasks.npz", "would be lost"),
        ("predict model.safetensors tasks.npz --out other.npz", "needs one array named new_f"),
        ("predict tasks.npz prompt.npz --out other.npz", "is not a model"),
    ]:
        assert run(line.split()) == 2 and message in capsys.readouterr().err


def test_a_noisy_pair_is_not_repeated_as_if_exact(darcy):
    solver, sigma, f, u = darcy
    noisy = u[:40, :6] + sigma * np.random.default_rng(21).normal(size=(40, 6, 50))
    assert coverage(solver.predict(f[:40, :6], noisy, f[:40, :1]), u[:40, :1]) > 0.9


def test_a_prompt_cleaner_than_the_training_tasks_keeps_its_coverage():
    rng = np.random.default_rng(3)
    f, u = (values[..., ::4] for values in darcy_1d(rng, 200, 8))
    solver = learn(f[:120], u[:120] + 0.01 * u.std() * rng.standard_normal(u[:120].shape))
    assert coverage(solver.predict(f[120:, :3], u[120:, :3], f[120:, 3:]), u[120:, 3:]) > 0.9
