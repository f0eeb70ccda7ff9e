"""The learned solver on published tasks: its errors beside the pseudo-inverse's, its coverage and its speed.

Run with -s to see the errors. The seed is not one on which the method was developed.
"""

import numpy as np
import pytest

from elliptic.darcy import darcy_1d, darcy_2d
from elliptic.published import SineTask
from icl_theory.learning import learn

SEED = 2027
COLE = SineTask()


def cole(rng, tasks, pairs):
    f = COLE.queries(rng, tasks, pairs)
    return f, f @ COLE.operators(rng, tasks).mT


CASES = {  # the task, N, n, the noise, the lengths of the prompts, and the target for the second of them
    "2D Darcy": (darcy_2d, 1000, 40, 0.0, (1, 3, 39), 1e-3),
    "2D Darcy, 1% noise": (darcy_2d, 1000, 40, 0.01, (1, 3, 39), 3e-3),
    "1D Darcy": (darcy_1d, 1000, 40, 0.0, (1, 3, 39), 0.0866),
    "1D Darcy, 1% noise": (darcy_1d, 1000, 40, 0.01, (1, 3, 39), 0.0866),
    "Cole et al.": (cole, 200, 128, 0.0, (1, 8), 1e-8),
    "Cole et al., 1% noise": (cole, 4000, 128, 0.01, (1, 8), 0.018),
}


@pytest.mark.parametrize("name", CASES)
def test_learning(name, measure):
    draw, tasks, pairs, level, lengths, target = CASES[name]
    rng, solvers, errors = np.random.default_rng(SEED), [], []
    f, u = draw(rng, tasks, pairs)
    sigma = level * np.sqrt(np.mean(u**2))
    u += sigma * rng.standard_normal(u.shape)
    measure(f"learn, {name}", lambda: solvers.append(learn(f, u)), once=True)

    # Ten draws, since the tasks of one draw share their random cosines.
    f, u = map(np.concatenate, zip(*(draw(rng, 20, lengths[-1] + 1) for _ in range(10)), strict=True))
    noisy, exact = u + sigma * rng.standard_normal(u.shape), u[:, -1:]
    for m in lengths:
        answer = solvers[0].predict(f[:, :m], noisy[:, :m], f[:, -1:])
        guesses = answer.u, f[:, -1:] @ np.linalg.pinv(f[:, :m]) @ noisy[:, :m]
        ours, plain = (np.linalg.norm(guess - exact) / np.linalg.norm(exact) for guess in guesses)
        covered = np.mean(abs(answer.u - exact) < 1.96 * answer.stderr)
        by_norm = (
            {k: f"{v.mean():.2g}" for k, v in COLE.errors(answer.u, exact).items()} if draw is cole else ""
        )
        print(f"\n{name}, m = {m}: {ours:.2g} (pseudo-inverse {plain:.2g}), coverage {covered:.3f} {by_norm}")
        errors.append(ours)
    assert errors[1] <= target


def test_one_prediction(measure):
    f, u = darcy_2d(np.random.default_rng(SEED), 1001, 40)
    solver = learn(f[1:], u[1:])
    assert (
        measure("predict, 2D Darcy, 3 pairs", lambda: solver.predict(f[0, :3], u[0, :3], f[0, 3:4])).warm
        <= 0.005
    )
