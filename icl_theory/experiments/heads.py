"""What attention heads return, on the tasks of Aiad and Han's Appendix D and on harder ones."""

from collections.abc import Callable

import numpy as np
from numpy.linalg import matrix_norm, norm
from numpy.typing import NDArray

import icl_theory as icl
from icl_theory.experiments.least_squares import Systems, first_message, gaussian, observed, orthonormal

K, ROWS = 8, 128
Variant = Callable[[NDArray, int, float], icl.Routing]  # from queries, rows and a temperature


def appendix_d(seed: int, tasks: int, unknowns: int = K, sigma: float = 0.1) -> Systems:
    return gaussian(np.random.default_rng(seed), tasks, ROWS, unknowns, sigma, ridge=0.01)


def uncentred(seed: int, tasks: int, K: int = K, sigma: float = 0.1) -> Systems:
    rng = np.random.default_rng(seed)
    return observed(rng, rng.normal(0.5, 1, (tasks, ROWS, K)), sigma, ridge=0.01)


def scaled_columns(seed: int, tasks: int, rotate: bool = False) -> Systems:
    rng = np.random.default_rng(seed)
    G = rng.standard_normal((tasks, ROWS, K)) * np.geomspace(1, 100, K)
    return observed(rng, G @ orthonormal(rng, tasks, K, K) if rotate else G, sigma=0.1, ridge=0.01)


def frame_errors(rng: np.random.Generator, systems: Systems, tight: bool) -> list[NDArray]:
    """The moment's error for six splits of a random frame into heads. A tight frame has S = I."""
    errors = []
    for heads, head_size in [(1, 8), (2, 4), (4, 2), (8, 1), (3, 4), (5, 3)]:
        shape = (heads * head_size, K)
        frame = orthonormal(rng, *shape) if tight else rng.standard_normal(shape) / shape[0] ** 0.5
        errors.append(systems.moment_error(icl.linear_heads(frame.reshape(heads, head_size, K))))
    return errors


def defect_errors(rng: np.random.Generator, systems: Systems, defects: NDArray) -> tuple[list, NDArray]:
    """The moment's error when one direction of S falls short by each defect: on `systems`, and along it."""
    basis = orthonormal(rng, K, K)
    spoilt = [icl.linear_heads(np.vstack([(1 - defect) ** 0.5 * basis[:1], basis[1:]])) for defect in defects]
    along = [norm(first_message(routing, np.eye(K), basis[0]) - basis[0]) for routing in spoilt]
    return [systems.moment_error(routing) for routing in spoilt], np.array(along)


def softmax_against_bounds(systems: Systems, variant: Variant, tau: float) -> NDArray:
    """Measured values and the bounds proved for mirrored tokens, as (2, 3, tasks).

    The three values are the moment's error, the layer's Lipschitz constant and the error of its limit.
    """
    G, b, H, axes = systems.G, systems.b, systems.H, np.eye(systems.G.shape[-1])
    routing = variant(axes, ROWS, tau)
    B, root = icl.best_scalar(H), np.linalg.cholesky(H)
    layer = axes - B @ icl.normal_matrix(G, systems.ridge, routing.instruments(G))
    found = [
        norm(first_message(routing, G, b) - np.vecmat(b, G), axis=-1),
        matrix_norm(root.mT @ layer @ np.linalg.inv(root.mT), ord=2),
        icl.norm_in(H, systems.limit(routing) - systems.solution),
    ]
    theta, rho = abs(G).max(axis=(1, 2)) / tau, icl.contraction_factor(H, B)
    slack, residual = theta**2 * matrix_norm(G) / 2, norm(b - np.matvec(G, systems.solution), axis=-1)
    chi = slack / np.sqrt(np.linalg.eigvalsh(H)[:, 0])
    return np.array([found, [slack * norm(b, axis=-1), rho + (1 + rho) * chi, chi * residual / (1 - chi)]])


def jacobi_variants(systems: Systems, depth: int, precondition: bool) -> dict[str, NDArray]:
    """The MSE after each layer for every kind of head, at a temperature of ten times the largest entry."""
    tau, axes, half = 10 * abs(systems.G).max(), np.eye(K), np.eye(K)[::2]
    routings = {
        "linear": icl.linear_heads(axes),
        "mirrored softmax": icl.mirrored_softmax(axes, ROWS, tau),
        "vector values, 4 queries": icl.vector_values(half, ROWS, tau),
        "projected values": icl.projected_values(half, ROWS, tau),
        "linear, rank 4": icl.linear_heads(half),
    }
    shape = icl.jacobi(systems.H, 1.0) if precondition else None
    errors = {name: systems.mse_by_layer(routing, depth, shape) for name, routing in routings.items()}
    return errors | {"linear, scalar step": systems.mse_by_layer(routings["linear"], depth)}


def jacobi_errors(systems: Systems, depth: int) -> NDArray:
    """The MSE after each layer for linear heads, with each task's best damping."""
    return systems.mse_by_layer(icl.linear_heads(np.eye(K)), depth, icl.jacobi(systems.H, 1.0))


def jacobi_spectra(H: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The condition number before and after Jacobi, and the contraction factor without damping."""
    B = icl.jacobi(H, 1.0)
    return np.linalg.cond(H), np.linalg.cond(B**0.5 @ H @ B**0.5), icl.contraction_factor(H, B)
