"""Error against depth, with its proved bound: for preconditioners, momentum and the doubling head."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

import icl_theory as icl
from icl_theory.experiments.least_squares import Systems, depth_to_reach, observed


def correlated(rng: np.random.Generator, tasks: int, K: int) -> Systems:
    """2K rows and K correlated columns whose scales span a factor of 30."""
    mixed = rng.standard_normal((tasks, 2 * K, K)) + rng.standard_normal((tasks, 2 * K, 1))
    return observed(rng, mixed * np.geomspace(1, 30, K), sigma=0.1, ridge=0.01)


def preconditioners(systems: Systems) -> dict[str, NDArray]:
    """The general one inverts the normal matrix of three quarters of the rows, and is scaled to converge."""
    H, sketch = (
        systems.H,
        np.linalg.inv(icl.normal_matrix(systems.G[:, : 3 * systems.G.shape[1] // 4], systems.ridge)),
    )
    general = sketch / np.linalg.eigvals(sketch @ H).real.max(axis=-1)[:, None, None]
    return {"scalar": icl.best_scalar(H), "Jacobi": icl.jacobi(H), "general": general}


def contraction(systems: Systems, B: NDArray, depth: int, norm: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The relative error in `norm`, the same on the slowest mode, and rho^L: each (depth + 1, tasks)."""

    def decay(s: Systems) -> NDArray:
        z = icl.richardson(s.G, s.b, depth, preconditioner=B, ridge=s.ridge, every_layer=True)
        errors = icl.norm_in(norm, z - s.solution)
        return errors / errors[0]

    rho = icl.contraction_factor(systems.H, B)
    return decay(systems), decay(_slowest_mode(systems, B)), rho ** np.arange(depth + 1)[:, None]


def growth_per_layer(systems: Systems, step: float) -> NDArray:
    """The factor by which a layer multiplies the slowest mode's error, at the step `step` / mu_max."""
    axes = np.eye(systems.G.shape[-1])
    B = step / icl.spectrum_ends(systems.H)[1] * axes
    stiff = _slowest_mode(systems, B)
    weights = icl.RichardsonTransformer(icl.linear_heads(axes), B, systems.ridge).weights
    return stiff.relative_error(icl.forward(weights, icl.row_tokens(stiff.G, stiff.b), 20)) ** (1 / 20)


def _slowest_mode(systems: Systems, B: NDArray) -> Systems:
    """The same matrices, with the ridge solution along the eigenvector of I - B H of greatest modulus."""
    root = np.linalg.cholesky(B)
    gains, vectors = np.linalg.eigh(root.mT @ systems.H @ root)
    mode = root @ np.take_along_axis(vectors, abs(1 - gains).argmax(axis=-1)[:, None, None], axis=-1)
    b = np.linalg.pinv(systems.G).mT @ systems.H @ mode
    return Systems(systems.G, b[..., 0], mode[..., 0], systems.ridge)


def depth_table(systems: Systems, depth: int, best_step: bool) -> tuple[NDArray, NDArray]:
    """The MSE after each step, and the gap to a four-head transformer on the first 16 tasks."""
    (least, greatest), K, few = icl.spectrum_ends(systems.H), systems.G.shape[-1], systems.first(16)
    B = (2 / (least + greatest) if best_step else 1 / greatest) * np.eye(K)
    z = icl.richardson(systems.G, systems.b, depth, preconditioner=B, ridge=systems.ridge, every_layer=True)
    transformer = icl.RichardsonTransformer(icl.linear_heads(np.eye(K).reshape(4, -1, K)), B[:16], few.ridge)
    return systems.mse(z), abs(transformer(few.G, few.b, depth, every_layer=True) - z[:, :16])


def _q(kappa: float) -> float:
    """The factor by which an accelerated step shrinks the error."""
    return (kappa**0.5 - 1) / (kappa**0.5 + 1)


Method = tuple[Callable, Callable[[NDArray, float], NDArray]]  # a solver, and its bound(L, kappa)
RICHARDSON: Method = (icl.richardson, lambda L, kappa: ((kappa - 1) / (kappa + 1)) ** L)
ACCELERATED: dict[str, Method] = {
    "heavy ball": (icl.heavy_ball, lambda L, kappa: (1 + L * (1 + _q(kappa))) * _q(kappa) ** L),
    "Chebyshev": (icl.chebyshev, lambda L, kappa: 2 * _q(kappa) ** L),
}


def depth_needed(method: Method, systems: Systems, kappa: float) -> tuple[NDArray, int, float]:
    """The layers to an error of 1e-6 for each task and by the bound, and the worst error over its bound."""
    solve, bound = method
    bounds = bound(np.arange(int(8 * kappa) + 50), kappa)[:, None]
    limit = int(depth_to_reach(bounds, 1e-6)[0])
    errors = systems.relative_error(solve(systems.G, systems.b, limit, every_layer=True))
    return depth_to_reach(errors, 1e-6), limit, np.max(errors / bounds[: len(errors)])


def layers(systems: Systems, depth: int, step: float, doubling: bool) -> NDArray:
    """z after each layer: of the doubling head, or else of linear heads that take one step per layer."""
    single = icl.RichardsonTransformer(icl.linear_heads(np.eye(systems.G.shape[-1])), step, systems.ridge)
    run: Callable = partial(icl.doubling_head, step=step, ridge=systems.ridge) if doubling else single
    return run(systems.G, systems.b, depth, every_layer=True)


def gap_to_doubled_steps(systems: Systems, depth: int, doubling: bool) -> NDArray:
    """The relative distance between layer L and Richardson iterate 2^L, at the step 1."""
    steps = icl.richardson(systems.G, systems.b, 2**depth, preconditioner=1.0, every_layer=True)
    steps = steps[2 ** np.arange(depth + 1)]
    gap = layers(systems, depth, 1.0, doubling) - steps
    return icl.norm_in(systems.H, gap) / icl.norm_in(systems.H, steps)


def fixed_weight_solvers(
    G: NDArray, b: NDArray, typical: NDArray, pairs: int, most: int
) -> dict[str, NDArray]:
    """z after each layer of three transformers whose weights know only `typical`, which is E[G^T G].

    The depth is that at which the slowest task's bound is 1e-9, and at most `most`.
    """
    B, axes = np.linalg.inv(typical) / 8, np.eye(len(typical))
    rho = icl.contraction_factor(icl.normal_matrix(G), B).max()
    depth = min(int(np.log(1e-9) / np.log(rho)), most)
    softmax = icl.mirrored_softmax(axes, G.shape[1], 1e4 * np.sqrt(typical.max() / pairs))
    step = 1e-2 / typical.trace()
    return {
        "linear heads": icl.RichardsonTransformer(icl.linear_heads(axes), B)(G, b, depth, every_layer=True),
        "mirrored softmax": icl.RichardsonTransformer(softmax, B)(G, b, depth, every_layer=True),
        "doubling head": icl.doubling_head(G, b, min(depth, 40), step=step, every_layer=True),
    }
