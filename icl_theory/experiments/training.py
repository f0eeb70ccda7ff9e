"""Training on small tasks: K = 3 coefficients of unit variance, and 4 rows per pair with a mean square of 1.

`heads` is "linear" or "softmax". `draw_rows(rng, z, pairs)` gives the matrices G of the tasks z.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import icl_theory as icl
from icl_theory.experiments.least_squares import Systems, orthonormal
from icl_theory.trained_analysis import Moments, Population, clipped_loss, fit_preconditioner, head_directions

K, ROWS, PAIRS, DEPTH, SIGMA = 3, 4, 4, 3, 0.2
CLIP = 3.0  # the largest loss of the estimate 0
RADIUS = 30.0  # of the ball that holds B; the inverse of E[H] has norm below 7
DrawRows = Callable[[np.random.Generator, NDArray, int], NDArray]


def gaussian_rows(rng: np.random.Generator, z: NDArray, pairs: int) -> NDArray:
    root = np.sqrt([[2.0], [0.75], [0.25]]) * orthonormal(np.random.default_rng(0), K, K)
    return rng.standard_normal((len(z), pairs * ROWS, K)) @ root


def draw_tasks(rng: np.random.Generator, draw_rows: DrawRows, tasks: int, pairs: int = PAIRS) -> Systems:
    z = rng.uniform(-(3**0.5), 3**0.5, (tasks, K))
    G = draw_rows(rng, z, pairs)
    return Systems(G, np.matvec(G, z) + SIGMA * rng.standard_normal(G.shape[:-1]), z, SIGMA**2)


def train_preconditioners(
    seed: int, draw_rows: DrawRows, pairs: int, counts: list[int], repeats: int, shuffled: bool
) -> dict[str, Any]:
    """The learning curve of B on a finite population, and the gap between its recursion and `forward`."""
    rng = np.random.default_rng(seed)
    tasks = draw_tasks(rng, draw_rows, 2 * max(counts), pairs)
    moments = Moments.of(tasks.G, tasks.b)
    curve = Population(moments, tasks.z, DEPTH, CLIP, RADIUS).learning_curve(counts, repeats, rng, shuffled)
    network = _constructed("linear", np.eye(K), curve.best / (pairs * ROWS), pairs * ROWS)
    outputs = icl.forward(network, icl.row_tokens(tasks.G[:32], tasks.b[:32]), DEPTH)
    gap = abs(outputs - moments.richardson(curve.best, DEPTH)[:32]).max()
    return {"risks": curve.risks, "least": curve.least, "bound": curve.bound, "gap": gap}


def network_losses(seed: int, heads: str, draw_rows: DrawRows, count: int, pairs: int, steps: int) -> NDArray:
    """The test losses of a network whose weights were all trained, on `count` tasks."""
    rng = np.random.default_rng(seed)
    model = _trained(rng, heads, draw_tasks(rng, draw_rows, count, pairs), steps)
    test = draw_tasks(rng, draw_rows, 1024, pairs)
    return clipped_loss(_outputs(model, heads, test, DEPTH)[-1], test.z, CLIP)


def examine(seed: int, heads: str, draw_rows: DrawRows, steps: int, constructed: bool) -> dict[str, Any]:
    """Train one network, or construct it with spectral heads, and measure it on fresh tasks."""
    rng, rows = np.random.default_rng(seed), PAIRS * ROWS
    training, test = (draw_tasks(rng, draw_rows, tasks) for tasks in (4 * steps, 1024))
    moments, mean_H = Moments.of(test.G, test.b), icl.normal_matrix(training.G).mean(axis=0) / rows
    eigenvectors = np.linalg.eigh(mean_H)[1]
    reference = _constructed(heads, eigenvectors.T, np.linalg.inv(rows * mean_H) / 2, rows)
    model = reference if constructed else _trained(rng, heads, training, steps)
    outputs = _outputs(model, heads, test, 2 * DEPTH)

    imitated = fit_preconditioner(moments, outputs[DEPTH], DEPTH, CLIP)
    best = fit_preconditioner(Moments.of(training.G, training.b), training.z, DEPTH, CLIP)
    gains, directions = abs(np.linalg.eigvals(imitated @ mean_H)), head_directions(model)
    estimates = {
        "network": outputs,
        "constructed": _outputs(reference, heads, test, 2 * DEPTH),
        "trained B": np.array([moments.richardson(best, L) for L in range(2 * DEPTH + 1)]),
        "ridge": test.solution,
    }
    return {name: clipped_loss(estimate, test.z, CLIP) for name, estimate in estimates.items()} | {
        "unexplained": clipped_loss(outputs[DEPTH], moments.richardson(imitated, DEPTH), CLIP),
        "solver error": clipped_loss(outputs[DEPTH], test.solution, CLIP),
        "kappa": np.linalg.cond(mean_H),
        "preconditioned kappa": gains.max() / gains.min(),
        "alignments": alignments(directions @ eigenvectors),
        "span": np.linalg.matrix_norm(directions, ord=-2),
    }


def alignments(directions: NDArray) -> NDArray:
    """The squared cosine to the nearest axis."""
    return np.max(directions**2, axis=-1) / np.sum(directions**2, axis=-1)


def _routing(heads: str, directions: NDArray, rows: int) -> icl.Routing:
    if heads == "linear":
        return icl.linear_heads(directions[:, None])
    return icl.mirrored_softmax(directions, rows, temperature=1e3)


def _constructed(heads: str, directions: NDArray, B: NDArray, rows: int) -> icl.Transformer:
    return icl.RichardsonTransformer(_routing(heads, directions, rows), B).weights


def _tokens(heads: str, tasks: Systems) -> NDArray:
    """A short prompt is repeated to the usual length, to save a compilation. Attention's mean is unchanged."""
    rows = tasks.G.shape[1]
    once = _routing(heads, np.eye(K), rows).tokens(tasks.G, tasks.b)
    return np.tile(once, (1, max(1, PAIRS * ROWS // rows), 1))


def _trained(rng: np.random.Generator, heads: str, tasks: Systems, steps: int) -> icl.Transformer:
    from icl_theory.trained import train  # which loads JAX

    like = _constructed(heads, np.eye(K), np.eye(K), 1)
    return train(like, _tokens(heads, tasks), tasks.z, DEPTH, rng, steps=steps, clip=CLIP)


def _outputs(model: icl.Transformer, heads: str, tasks: Systems, depth: int) -> NDArray:
    """The estimates after 0, ..., depth layers. Those that blow up are cut off at 1000."""
    with np.errstate(all="ignore"):
        estimates = icl.forward(model, _tokens(heads, tasks), depth, every_layer=True)
    return np.nan_to_num(estimates, nan=1e3).clip(-1e3, 1e3)
