"""Learners and baselines on the task of Cole et al., which all train and are tested on the same draws."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from elliptic.experiments.oracle import posterior_mode
from elliptic.published import SineTask
from icl_theory.baseline import family_free
from icl_theory.baseline_training import fit_baseline
from icl_theory.learning import learn

PAIRS = 8  # in a prompt, wherever a learner is trained for one length
QUERIES = 8
MOST_FITTED, SWEEPS = 1024, 30  # tasks and sweeps for the one-layer model

Predictor = Callable[[NDArray, NDArray, NDArray], NDArray]  # (f, u, new_f) -> new u, with an axis of tasks


class Draw(NamedTuple):
    """Tasks with their solution operators T, and pairs whose u has this level of noise."""

    task: SineTask
    level: float
    T: NDArray
    f: NDArray
    u: NDArray

    @classmethod
    def of(cls, rng: np.random.Generator, d: int, level: float, tasks: int, pairs: int) -> Draw:
        task = SineTask(d)
        T, f = task.operators(rng, tasks), task.queries(rng, tasks, pairs)
        return cls(task, level, T, f, f @ T.mT + task.sigma(level) * rng.standard_normal(f.shape))


def no_prompt(data: Draw, rng: np.random.Generator) -> Predictor:
    pooled = np.linalg.lstsq(np.vstack(data.f), np.vstack(data.u))[0]
    return lambda f, u, new_f: new_f @ pooled


def pseudo_inverse(data: Draw, rng: np.random.Generator) -> Predictor:
    """It is told the size of the noise, for its ridge."""
    noise = data.task.d * data.task.sigma(data.level) ** 2
    return lambda f, u, new_f: family_free(f, u, new_f, noise * np.sum(f**2, (1, 2)) / np.sum(u**2, (1, 2)))


def one_layer(data: Draw, rng: np.random.Generator) -> Predictor:
    """It is told the training tasks' operators, the size of the noise and the loads' covariance."""
    task = data.task
    model = fit_baseline(data.T[:MOST_FITTED], task.root**2, PAIRS, task.sigma(data.level), sweeps=SWEEPS)
    return lambda f, u, new_f: model(u.mT @ f / f.shape[1], new_f)


def gpt(data: Draw, rng: np.random.Generator, **sizes: int) -> Predictor:
    from icl_theory.experiments.gpt import GPT  # which loads JAX

    return GPT.trained(data.f, data.u, rng, pairs=PAIRS, **sizes).predict


def by_descent(data: Draw, rng: np.random.Generator, **options: Any) -> Predictor:
    from icl_theory.experiments.descent import TiedNetwork  # which loads JAX

    return TiedNetwork.trained(data.f, data.u, rng, pairs=PAIRS, **options).predict


def by_moments(data: Draw, rng: np.random.Generator) -> Predictor:
    solver = learn(data.f, data.u)
    return lambda f, u, new_f: solver.predict(f, u, new_f).u


def oracle(data: Draw, rng: np.random.Generator) -> Predictor:
    def predict(f: NDArray, u: NDArray, new_f: NDArray) -> NDArray:
        return new_f @ [posterior_mode(data.task, *prompt, data.level) for prompt in zip(f, u, strict=True)]

    return predict


def score(
    learner: Callable[..., Predictor],
    seed: int,
    level: float,
    sizes: tuple[int, int, int, int],
    lengths: list[int],
    own_prompt: bool = True,
    **options: Any,
) -> dict[str, Any]:
    """In each norm, the errors (lengths, test tasks); and the CPU seconds of training.

    `sizes` are d, the training tasks, their pairs and the test tasks. Without `own_prompt`, each test task gets
    another's prompt.
    """
    (d, tasks, pairs, tests), rngs = sizes, np.random.default_rng(seed).spawn(3)
    training, test = (
        Draw.of(rngs[0], d, level, tasks, pairs),
        Draw.of(rngs[1], d, level, tests, max(lengths) + QUERIES),
    )
    start = time.process_time()
    predict = learner(training, rngs[2], **options)
    seconds = time.process_time() - start
    new_f, (f, u) = (
        test.f[:, -QUERIES:],
        (np.roll(side, 0 if own_prompt else 1, 0) for side in (test.f, test.u)),
    )
    errors = [test.task.errors(predict(f[:, :m], u[:, :m], new_f), new_f @ test.T.mT) for m in lengths]
    return {norm: np.array([at[norm] for at in errors]) for norm in test.task.norms} | {"seconds": seconds}
