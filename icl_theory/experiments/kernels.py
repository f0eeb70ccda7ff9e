"""Scores and feature maps at work: under unequal noise, in kernel ridge regression, and when trained."""

from math import comb
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import softmax

import icl_theory as icl
from icl_theory.kernel import FeatureRouting, leverage, route_by_scores
from icl_theory.trained_analysis import clipped_loss
from icl_theory.transformer import Array

K, DEPTH, CLIP = 4, 3, 3.0


def _variance(G: NDArray, scores: NDArray, sigma: NDArray) -> NDArray:
    """E |z_hat - z|^2 given the rows, at the fixed point of the layer that weights them by these scores."""
    Z = softmax(scores, axis=-1)[..., None] * G
    return np.sum((np.linalg.inv(Z.mT @ G) @ Z.mT * sigma[:, None]) ** 2, axis=(1, 2))


class Variances(NamedTuple):
    plain: NDArray  # (contrasts, tasks), with uniform weights
    routed: NDArray  # the same with the scores -power log(sigma)
    gain_under_equal_noise: NDArray  # the variance with uniform weights, over the least with other scores
    gap_to_weighted: NDArray  # between the output of 60 layers and weighted least squares, on two tasks


def unequal_noise(rng: Generator, tasks: int, contrasts: list, power: float, rows: int = 512) -> Variances:
    """Each Gaussian row has the noise level 1 or 1 / contrast, at even odds."""
    G, quiet = rng.standard_normal((tasks, rows, K)), rng.random((tasks, rows)) < 0.5
    sigmas, equal = [np.where(quiet, 1 / contrast, 1.0) for contrast in contrasts], np.ones((tasks, rows))
    plain, routed = (np.array([_variance(G, -p * np.log(s), s) for s in sigmas]) for p in (0, power))
    others = [G[..., 0], np.log(leverage(G)), -np.log(leverage(G)), 0.1 * G[..., 0]]
    gain = _variance(G, 0 * equal, equal) / np.min([_variance(G, other, equal) for other in others], axis=0)

    G, sigma = G[:2], sigmas[-1][:2]
    b = G @ rng.standard_normal(K) + sigma * rng.standard_normal(sigma.shape)
    deep = route_by_scores(G, b, -power * np.log(sigma), 0.8 / rows, 60)
    return Variances(plain, routed, gain, abs(deep - icl.direct_solution(G / sigma[..., None], b / sigma)))


def kernel_ridge(
    rng: Generator, tasks: int, grid: NDArray, in_values: bool
) -> tuple[NDArray, NDArray, NDArray]:
    """Predictions on the grid: by each layer, by each dual iterate, and by kernel ridge regression."""
    rows, degree, penalty, depth = 16, 3, 1.0, 2000
    g = rng.uniform(-1, 1, (tasks, rows))
    b = np.sin(3 * g) + 0.1 * rng.standard_normal(g.shape)

    def features(x: NDArray) -> NDArray:
        """phi(x) . phi(y) = (1 + x y)^3."""
        return np.stack([comb(degree, k) ** 0.5 * x**k for k in range(degree + 1)], axis=-1)

    gram, to_grid = (1 + g[..., None] * g[:, None]) ** degree, (1 + grid[:, None] * g[:, None]) ** degree
    system, step = gram + penalty * np.eye(rows), 1 / (rows * 2**degree + penalty)
    alphas = [np.zeros((tasks, rows, 1))]
    for _ in range(depth):
        alphas.append(alphas[-1] + step * (b[..., None] - system @ alphas[-1]))
    dual, exact = to_grid @ np.array(alphas), to_grid @ np.linalg.solve(system, b[..., None])
    if in_values:
        transformer = icl.RichardsonTransformer(icl.linear_heads(np.eye(degree + 1)), step, penalty)
        predicted = transformer(features(g), b, depth, every_layer=True) @ features(grid).T
    else:  # the features set the scores, and nothing else
        predicted = route_by_scores(g[..., None], b, features(g).mean(axis=-1), step, depth)[None] * grid
    return predicted, dual[..., 0], exact[..., 0]


def sparse_tasks(rng: Generator, tasks: int, short_noise: float) -> tuple[NDArray, NDArray, NDArray]:
    """G, b and z, which has one nonzero entry. A third of the 32 rows are four times longer than the rest."""
    long = rng.random((tasks, 32)) < 1 / 3
    G = rng.standard_normal((tasks, 32, K)) * np.where(long, 1.6, 0.4)[..., None]
    z = np.eye(K)[rng.integers(K, size=tasks)] * rng.choice([-2.0, 2.0], (tasks, 1))
    return G, np.matvec(G, z) + rng.normal(scale=np.where(long, 0.2, short_noise)), z


def _routing_loss(model: FeatureRouting, G: Array, b: Array, z: Array, quadratic: Array) -> Array:
    estimate = model._replace(S=model.S * quadratic[0])(G, b, DEPTH)
    return ((estimate - z) ** 2).mean(axis=-1).clip(max=CLIP)


def trained_routing(rng: Generator, training: tuple, test: tuple, steps: int, quadratic: float) -> tuple:
    """Each test task's loss, and the attention that its rows get, from least to most leverage. 1 is uniform.

    `quadratic` = 0 keeps S = 0. Training has poor local optima, so the best of four starts is kept.
    """
    from icl_theory.trained import minimise  # loads JAX

    (G, b, z), data = test, (*training, np.full(len(training[0]), quadratic))
    starts = [FeatureRouting(*(rng.normal(0, 0.05, (K,) * axes) for axes in (2, 3, 2))) for _ in range(4)]
    ends = [minimise(_routing_loss, start, data, rng, steps=steps) for start in starts]
    best = min(ends, key=lambda model: _routing_loss(model, *data).mean())
    model = best._replace(S=best.S * quadratic)
    attention = np.take_along_axis(32 * model.attention(G).mean(axis=-1), np.argsort(leverage(G)), -1)
    return clipped_loss(model(G, b, DEPTH), z, CLIP), attention
