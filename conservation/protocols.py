"""The tests of a prediction method: one stride on unseen cubics, and rollouts on published and held-out fluxes."""

import math
import warnings
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from conservation import fields, prompts, weno
from conservation.fluxes import TEST_FLUXES, Cubic, Flux
from conservation.prediction import Predictor, predict
from conservation.solver import evolve_in_chunks, solve

CELLS = 100
STRIDE, DT, STRIDE_STEPS = 0.1, 0.0005, 200  # from a condition to its QoI, in so many steps of the solver
HORIZON, LONG_HORIZON = 10, 144  # strides in a rollout

# Mean L1 at horizons 1 and 10 of a cubic-trained ICON with a chain of operators (arXiv:2606.12318).
BEST_PUBLISHED = {
    "sin-cos": (0.00597, 0.02265),
    "tanh": (0.01244, 0.06184),
    "buckley-leverett": (0.02324, 0.10230),
}

# Its relative L2 errors at the `LONG_STEPS`, and their mean over all steps, from the results in its repository.
LONG_STEPS = (1, 10, LONG_HORIZON)
BEST_PUBLISHED_LONG = {
    "sin-cos": (0.0222, 0.116, 0.219, 0.174),
    "tanh": (0.0313, 0.195, 0.432, 0.375),
    "buckley-leverett": (0.0951, 0.334, 0.254, 0.315),
}

# For final scores only. Never train, tune or choose a design on these, and never change them.
HELD_OUT_FLUXES: dict[str, Flux] = {
    "exponential": lambda u: jnp.exp(u) / 4,  # convex and smooth
    "power": lambda u: 2 / 3 * jnp.abs(u) ** 1.5,  # convex, with unbounded curvature at 0
    "triangular": lambda u: jnp.minimum(u, (1 - u) / 2),  # a kink between two constant wave speeds
    "double-well": lambda u: (u**2 - 4) ** 2 / 16,  # two inflections
    "bell": lambda u: u * jnp.exp(-(u**2) / 2),  # three inflections, and flat tails
    "ripple": lambda u: u / 2 + jnp.sin(4 * u) / 4,  # an inflection every 0.8 in u
}

_initial_fields = jax.jit(fields.initial_fields, static_argnums=1)
_dissipation = eqx.filter_jit(weno.dissipation)


def _trained_rescaled(method: Any) -> bool:
    if method in ("flux", "hold"):
        return False
    from conservation.icon import named  # Optax and the networks load only when they are needed

    return named(method).plan.recipe.rescaled > 0


def predictor(method: Any, **options: Any) -> Predictor:
    """Any method of `predict`, told by default that the ends are periodic; or "hold", which predicts no change.

    A network that was trained without the change of variables is by default tested without it.
    """

    def answer(*prompt: np.ndarray, steps: int, reverse: bool) -> np.ndarray:
        if method == "hold":
            return np.repeat(prompt[-1][..., None, :], steps, axis=-2)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # a poor fit shows in the score
            return predict(*prompt, method=method, steps=steps, reverse=reverse, **options)

    options = {"boundary": "periodic", "radius": 1.0 if _trained_rescaled(method) else None} | options
    return answer  # type: ignore[return-value]


def random_fields(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """The paper's initial data, (*shape, CELLS) in float32."""
    block, count = 128, math.prod(shape)  # one block size, so one compilation
    seeds = rng.integers(2**31, size=math.ceil(count / block))
    blocks = [_initial_fields(jax.random.key(seed), block) for seed in seeds]
    return np.concatenate(blocks)[:count].reshape(*shape, CELLS)


def distance(a: np.ndarray, b: np.ndarray, norm: int = 1) -> np.ndarray:
    """The L1 or L2 distance between frames on the unit interval."""
    return np.mean(np.abs(a - b) ** norm, axis=-1) ** (1 / norm)


def paper_frames(u0: np.ndarray, flux: Flux, steps: np.ndarray, alpha: float | None = None) -> np.ndarray:
    """(lines, times, cells) frames of the paper's scheme, with the (times, lines) `steps` of DT between them."""
    dissipation = _dissipation(flux, u0.min(axis=1), u0.max(axis=1)) if alpha is None else np.float32(alpha)
    scheme = weno.Scheme(np.float32(1 / CELLS), dissipation, unit=np.float32(1))
    return evolve_in_chunks(u0.T, steps * np.float32(DT), steps.astype(np.int32), flux, scheme, "periodic")


def cubic_grid(points: int = 11) -> np.ndarray:
    """The (points^3, 3) coefficients on a uniform grid in [-1, 1]^3."""
    return np.stack(np.meshgrid(*[np.linspace(-1, 1, points)] * 3, indexing="ij"), axis=-1).reshape(-1, 3)


def cubic_pairs(rng: np.random.Generator, coefficients: np.ndarray, pairs: int = 6) -> np.ndarray:
    """(2, operators, pairs, cells): frames at random times in [0, 0.4], and one stride later (section 3)."""
    lines = len(coefficients) * pairs
    flux = Cubic(*np.repeat(coefficients.astype(np.float32), pairs, axis=0).T)
    steps = np.stack([rng.integers(4 * STRIDE_STEPS + 1, size=lines), np.full(lines, STRIDE_STEPS)])
    return paper_frames(random_fields(rng, lines), flux, steps).swapaxes(0, 1).reshape(2, -1, pairs, CELLS)


def cubic_errors(
    predict: Predictor,
    coefficients: np.ndarray,
    pairs: np.ndarray,
    *,
    examples: int = 5,
    reverse: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """L1 and L2 errors on each operator's last pair: equation (19), or (20) through the exact forward operator."""
    conditions, qois = pairs[::-1] if reverse else pairs
    prompt = conditions[:, :examples], qois[:, :examples], conditions[:, -1]
    answer = predict(*prompt, steps=1, reverse=reverse)[:, 0]
    later = solve(answer, Cubic(*coefficients.T), [STRIDE])[:, 0] if reverse else answer
    return distance(later, pairs[1, :, -1]), distance(later, pairs[1, :, -1], norm=2)


def score_cubics(method: Any, cubics: np.ndarray, examples: int, reverse: bool, seed: int) -> np.ndarray:
    """(2, operators): the L1 and the L2 error on one fresh prompt for each cubic."""
    pairs = cubic_pairs(np.random.default_rng(seed), cubics, max(6, examples + 1))
    return np.array(cubic_errors(predictor(method), cubics, pairs, examples=examples, reverse=reverse))


def rollout_records(rng: np.random.Generator, flux: Flux, count: int, horizon: int = HORIZON) -> np.ndarray:
    """(count, 6 + horizon, cells) frames a stride apart, from a random time in [0, 0.1]. alpha is that of [-3, 3]."""
    steps = np.full((6 + horizon, count), STRIDE_STEPS)
    steps[0] = rng.integers(STRIDE_STEPS + 1, size=count)
    alpha = _dissipation(flux, np.float32(-fields.LIMIT), np.float32(fields.LIMIT))
    return paper_frames(random_fields(rng, count), flux, steps, float(alpha))


def rollout_errors(predict: Predictor, records: np.ndarray) -> np.ndarray:
    """(count, HORIZON) L1 errors. Six frames give five examples and the question; only later ones are scored."""
    given, future = records[:, :6], records[:, 6:]
    return distance(predict(*prompts.examples(given), given[:, -1], steps=HORIZON, reverse=False), future)


def score_rollout(method: Any, flux: str, count: int, seed: int) -> np.ndarray:
    """(count, HORIZON) L1 errors on fresh records of a named flux. The method is not told that they are periodic."""
    records = rollout_records(np.random.default_rng(seed), (TEST_FLUXES | HELD_OUT_FLUXES)[flux], count)
    return rollout_errors(predictor(method, boundary=None), records)


def score_long_rollout(method: Any, flux: str, count: int, seed: int) -> np.ndarray:
    """(count, LONG_HORIZON) relative L2 errors, one for each frame. The rest is as in `score_rollout`."""
    records = rollout_records(np.random.default_rng(seed), TEST_FLUXES[flux], count, LONG_HORIZON)
    given, future = records[:, :6], records[:, 6:]
    answer = predictor(method, boundary=None)(
        *prompts.examples(given), given[:, -1], steps=LONG_HORIZON, reverse=False
    )
    return distance(answer, future, norm=2) / distance(future, 0 * future, norm=2)
