"""Yang and Osher's sections 4.4 to 4.6: from 11 frames of a new law, predict 40 more, forwards or backwards."""

import jax
import numpy as np
from numpy.polynomial import Legendre, Polynomial

from conservation.fluxes import Cubic, Flux
from conservation.prediction import Predictor, recursive
from conservation.protocols import DT, distance
from conservation.solver import solve

SPACING, GIVEN, PREDICTED = 0.01, 11, 40


def cubic_fit(flux: Flux, low: float, high: float) -> np.ndarray:
    """The (a, b, c) of the cubic that is nearest to the flux in L2 on [low, high]."""
    nodes, weights = np.polynomial.legendre.leggauss(24)
    u = low + (high - low) * (nodes + 1) / 2
    fit = Legendre.fit(u, np.array(flux(u)).astype(float), 3, w=np.sqrt(weights))
    return np.pad(fit.convert(kind=Polynomial).coef, (0, 3))[3:0:-1]


def taylor_cubic(flux: Flux) -> np.ndarray:
    first = jax.grad(flux)
    second = jax.grad(first)
    return np.array([jax.grad(second)(0.0) / 6, second(0.0) / 2, first(0.0)], float)


def fixed_cubics(flux: Flux) -> dict[str, np.ndarray]:
    """The (a, b, c) of the paper's three cubics that resemble the flux whatever the data."""
    fits = {f"fit on [-{end}, {end}]": cubic_fit(flux, -end, end) for end in (1, 2)}
    return {"Taylor": taylor_cubic(flux)} | fits


def similar_cubics(flux: Flux, fields: np.ndarray) -> dict[str, Cubic]:
    """The paper's four, with one member for each of the (count, cells) initial fields."""
    members = {name: np.tile(cubic, (len(fields), 1)) for name, cubic in fixed_cubics(flux).items()}
    members["adaptive fit"] = np.array([cubic_fit(flux, u.min(), u.max()) for u in fields.astype(float)])
    return {name: Cubic(*coefficients.T) for name, coefficients in members.items()}


def records(fields: np.ndarray, flux: Flux) -> np.ndarray:
    """(count, 51, cells) frames from t = 0 to 0.5."""
    return solve(fields, flux, SPACING * np.arange(GIVEN + PREDICTED), dt=DT)


def continuation(
    predictor: Predictor, truth: np.ndarray, shown: np.ndarray, max_stride: int, reverse: bool, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Frame numbers, and the predicted frames: the last, and those that the recursive scheme reaches it through.

    The question is a frame of `truth`, and five examples per stride are drawn from the given frames of `shown`.
    """
    given = shown[:, -GIVEN:] if reverse else shown[:, :GIVEN]
    question, rng = truth[:, -GIVEN if reverse else GIVEN - 1], np.random.default_rng(seed)
    frames = recursive(
        predictor, given, question, PREDICTED, max_stride=max_stride, reverse=reverse, sparse=True, rng=rng
    )
    from_question = np.arange(PREDICTED, 0, -max_stride)[::-1]
    return (PREDICTED - from_question if reverse else GIVEN - 1 + from_question), frames


def errors(numbers: np.ndarray, frames: np.ndarray, truth: np.ndarray, flux: Flux) -> np.ndarray:
    """(times, count) L1 errors. A hindcast is solved forward to the question, and compared there (section 4.1)."""
    if numbers[-1] > GIVEN:  # a forecast
        return distance(frames, truth[:, numbers]).T
    back = [solve(frames[:, k], flux, [SPACING * (PREDICTED - n)])[:, 0] for k, n in enumerate(numbers)]
    return distance(np.array(back), truth[:, PREDICTED])
