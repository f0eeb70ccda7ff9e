"""The risk of ridge and of its rivals on Gaussian rows, with K standard normal coefficients."""

import numpy as np
from numpy.typing import NDArray

from icl_theory import direct_solution
from icl_theory.experiments.least_squares import Systems, gaussian, observed

SIGMA = 0.5
BATCH = 500  # tasks in memory at once


def by_decay(
    rng: np.random.Generator, tasks: int, rows: int, K: int, decays: NDArray
) -> tuple[NDArray, NDArray]:
    """K_eff and each task's squared error on a new row, when column k of G has the scale decay^-k."""
    G, dimensions, errors = rng.standard_normal((tasks, rows, K)), [], []
    for scales in decays[:, None] ** -np.arange(K):
        systems = observed(rng, G * scales, SIGMA, ridge=SIGMA**2)
        dimensions.append(np.mean(K - systems.ridge * np.linalg.inv(systems.H).trace(axis1=1, axis2=2)))
        errors.append(np.sum((scales * (systems.solution - systems.z)) ** 2, axis=-1))
    return np.array(dimensions), np.array(errors)


def rivals(
    rng: np.random.Generator, tasks: int, lengths: list[int], K: int, sigma: float, uniform_noise: bool
) -> dict[str, NDArray]:
    """Each estimator's |z_hat - z|^2 as (lengths, tasks), and under "Bayes" the least mean that is possible."""
    batches = [
        _batch(rng, BATCH, rows, K, sigma, uniform_noise) for rows in lengths for _ in range(tasks // BATCH)
    ]
    return {name: np.reshape([at[name] for at in batches], (len(lengths), tasks)) for name in batches[0]}


def _batch(
    rng: np.random.Generator, tasks: int, rows: int, K: int, sigma: float, uniform_noise: bool
) -> dict[str, NDArray]:
    clean, shape = gaussian(rng, tasks, rows, K), (tasks, rows)
    noise = rng.uniform(-(3**0.5), 3**0.5, shape) if uniform_noise else rng.standard_normal(shape)
    systems = Systems(clean.G, clean.b + sigma * noise, clean.z, sigma**2)
    estimates = {
        "ridge": systems.solution,
        "least squares": direct_solution(systems.G, systems.b),
        "fourth-power fit": _fourth_power_fit(systems),
        "ridge, 30 times": direct_solution(systems.G, systems.b, 30 * sigma**2),
    }
    risks = {name: np.sum((z - systems.z) ** 2, axis=-1) for name, z in estimates.items()}
    return risks | {"Bayes": sigma**2 * np.linalg.inv(systems.H).trace(axis1=1, axis2=2)}


def _fourth_power_fit(systems: Systems) -> NDArray:
    """Newton's method for the least sum of r^4, which gains from noise with light tails."""
    G, z = systems.G, systems.solution
    for _ in range(3):
        r = systems.b - np.matvec(G, z)
        z = z + direct_solution(G, r / 3, instruments=G * r[..., None] ** 2)
    return z
