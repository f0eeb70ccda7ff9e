"""The small tasks that transformers are trained on, and the training itself.

Every task has K = 3 coefficients of unit variance and 4 rows per pair. The rows have a mean square of 1.
"""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

import icl_theory as icl
from icl_theory.experiments.least_squares import Systems, orthonormal
from icl_theory.trained_analysis import clipped_loss

if TYPE_CHECKING:
    import elliptic

K, ROWS, PAIRS, DEPTH = 3, 4, 4, 3
SIGMA = 0.2
CLIP = 3.0  # the largest loss of the estimate 0
SPREAD = 0.3  # of the finite-element coefficients
SETTINGS = [(heads, kind) for kind in ("Gaussian", "finite-element") for heads in ("linear", "softmax")]
TASKS = (
    "Tasks have $K = 3$ uniform coefficients of unit variance, 4 rows per pair and noise of deviation 0.2 "
    "on $b$. Gaussian rows have a rotated covariance with eigenvalues 2, 0.75 and 0.25. Finite-element rows "
    "come from P1 elements on 5 x 5 cells, with two modes of $a$, one of $V$, and four smooth test "
    "functions. The loss is the squared error of $z$ per coordinate, clipped at 3. "
)
TRAINING = (
    "A network has the shapes and the forward pass of the constructed one, with 3 heads of size 1 and 3 tied "
    "layers. All its 600 weights start at random, and Adam trains them in batches of 32. "
)


def draw_tasks(rng: np.random.Generator, kind: str, tasks: int, pairs: int = PAIRS) -> Systems:
    z = rng.uniform(-(3**0.5), 3**0.5, (tasks, K))
    if kind == "Gaussian":
        root = np.sqrt([[2.0], [0.75], [0.25]]) * orthonormal(np.random.default_rng(0), K, K)
        G = rng.standard_normal((tasks, pairs * ROWS, K)) @ root
    else:
        rows = rng.standard_normal((tasks, pairs, ROWS)) @ mode_rows(z * SPREAD / 3**0.5)
        G = rows.reshape(tasks, -1, K) / np.sqrt(ROWS * np.mean(mode_rows(np.zeros((1, K))) ** 2))
    b = (G @ z[..., None])[..., 0] + SIGMA * rng.standard_normal(G.shape[:-1])
    return Systems(G, b, z, ridge=SIGMA**2)


def mode_rows(z: NDArray) -> NDArray:
    """The weak-form rows W^T A_k A(z)^-1 f of each load mode f, as (tasks, load modes, ROWS * K)."""
    family, tests, loads = element_problem()
    modes = np.array([mode.toarray() for mode in family.modes])
    solutions = np.linalg.solve(family.base.toarray() + np.tensordot(z, modes, 1), loads.T)
    return solutions.mT @ np.einsum("dr,kde->erk", tests, modes).reshape(family.unknowns, -1)


@cache
def element_problem() -> tuple["elliptic.Family", NDArray, NDArray]:
    import elliptic

    space = elliptic.finite_elements("square", 5)
    family = elliptic.EllipticFamily(space, a_modes=elliptic.cosine_modes(2, 2), V=40.0, V_modes=[40.0])
    loads = np.array([space.load(mode) for mode in elliptic.sine_modes(ROWS, 2)])
    return family, elliptic.smooth_tests(space, ROWS), loads


def routing(heads: str, directions: NDArray, rows: int) -> icl.Routing:
    if heads == "linear":
        return icl.linear_heads(directions[:, None])
    return icl.mirrored_softmax(directions, rows, temperature=1e3)


def tokens(heads: str, tasks: Systems) -> NDArray:
    """Attention takes a mean, so repeating a short prompt changes nothing and saves a compilation."""
    rows = tasks.G.shape[1]
    once = routing(heads, np.eye(K), rows).tokens(tasks.G, tasks.b)
    return np.tile(once, (1, max(1, PAIRS * ROWS // rows), 1))


def train_network(rng: np.random.Generator, heads: str, tasks: Systems, steps: int) -> icl.Transformer:
    from icl_theory.trained import train

    like = icl.RichardsonTransformer(routing(heads, np.eye(K), 1), 1.0).weights
    return train(like, tokens(heads, tasks), tasks.z, DEPTH, rng, steps=steps, clip=CLIP)


def outputs(model: icl.Transformer, heads: str, tasks: Systems, depth: int = DEPTH) -> NDArray:
    """The estimates after 0, ..., depth layers, in float64. Those that blow up are cut off at 1000."""
    with np.errstate(all="ignore"):
        estimates = icl.forward(model, tokens(heads, tasks), depth, every_layer=True)
    return np.nan_to_num(estimates, nan=1e3).clip(-1e3, 1e3)


def losses(estimates: NDArray, tasks: Systems) -> NDArray:
    return clipped_loss(estimates, tasks.z, CLIP)
