"""The covariance of a fit, from whichever model of the noise its residual supports."""

from typing import Literal

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtri, stdtrit

from elliptic.arrays import Array, Mask
from elliptic.instruments import Information
from elliptic.misfit import Linearisation

NoiseKind = Literal["white", "unequal", "correlated"]
NEAR = 5  # locations around a value, its own included
FAR = 30  # times the residual that nine in ten stay below: 49 deviations of a Gaussian


def classify_noise(residual: Array, locations: Array) -> NoiseKind:
    """Correlated if neighbours agree in sign, unequal if the tails are too heavy for one Gaussian."""
    if len(locations) > 1 and residual.any():
        neighbours = KDTree(locations).query(locations, k=2)[1]
        first, second = np.divmod(np.unique(np.sort(neighbours, 1) @ [len(locations), 1]), len(locations))
        if significance(residual[:, first] * residual[:, second]) > 4:
            return "correlated"
        kurtosis = np.mean((residual / np.sqrt(np.mean(residual**2))) ** 4)
        if kurtosis > 3 + 3 * np.sqrt(24 / residual.size):
            return "unequal"
    return "white"


def outliers(observed: Array, model: Array, locations: Array) -> Mask:
    """Slips, and marks such as -999 for a gap: values that the model misses by much of their size, and that are
    spikes in the residual or, as they may have dragged the whole fit, in the data.

    A feature that the modes cannot make is no spike, since it shows at its neighbours too.
    """

    def spikes(sizes: Array) -> Mask:
        usual = np.maximum(np.median(sizes, axis=1, keepdims=True), np.quantile(sizes, 0.9, method="lower"))
        found = gross & (sizes > FAR * usual)
        if found.any():
            pairs, places = np.nonzero(found)
            near = KDTree(locations).query(locations[places], range(1, min(NEAR, len(locations)) + 1))[1]
            differs = observed[pairs[:, None], near] != observed[found, None]
            found[pairs, places] = sizes[found] > FAR * (sizes[pairs[:, None], near] * differs).max(axis=1)
        return found

    missed = abs(observed - model)
    gross = missed > abs(model) / 4 + 1e-6 * abs(model).max()
    found = spikes(missed) | spikes(abs(observed))
    return found & observed[~found].any()


def significance(products: Array) -> float:
    """About standard normal if the terms are uncorrelated with mean zero, whatever their variances."""
    return float(products.sum() / (np.linalg.norm(products) or 1.0))


def covariance(sums: Linearisation, prior: Array, variance: float, freedom: float, noise: NoiseKind) -> Array:
    """`prior` is the penalty's matrix, and `freedom` the number of observations less the fitted directions.

    White noise gives variance (J^T J)^-1, and unequal noise the sandwich form. Correlated noise adds the
    jackknife over pairs. Each is widened so that 1.96 deviations make Student's 95% interval.
    """
    hessian = sums.grams.sum(0) + prior
    inverse = Information(hessian).inverse
    if noise == "white":
        return _student(freedom) * variance * inverse
    sandwich = inverse @ (sums.scatter * (1 + len(prior) / freedom) + variance * prior) @ inverse
    groups = len(sums.grams)
    if noise == "unequal" or groups == 1:
        return _student(freedom) * sandwich
    step = inverse @ sums.gradients.sum(0)
    parts = zip(sums.grams, sums.gradients, strict=True)
    shifts = np.array([Information(hessian - gram).inverse @ (pull - gram @ step) for gram, pull in parts])
    shifts -= shifts.mean(0)
    return sandwich + _student(groups - 1) * (groups - 1) / groups * shifts.T @ shifts


def _student(freedom: float) -> float:
    return float(stdtrit(freedom, 0.975) / ndtri(0.975)) ** 2
