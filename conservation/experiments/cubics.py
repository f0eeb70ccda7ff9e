"""ICON on cubic fluxes: what it may see, and how it does by examples and by loss (sections 2.1 and 4.2)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from conservation import protocols
from conservation.fluxes import Cubic
from conservation.networks import PaperIcon, build
from conservation.solver import solve
from conservation.training import loop
from conservation.training.checkpoints import Checkpoint
from conservation.training.data import Recipe
from conservation.training.plans import PRESETS, Plan

ON_PAPERS_DATA = replace(PRESETS["compact"], recipe=Recipe(questions=3, fewer_examples=0.5))


def causal_effects(seed: int, preset: str, cells: int, leak: bool = False) -> np.ndarray:
    """(12, 5): how far QoIs 2 to 6 move when one is added to condition 1, to QoI 1, to condition 2, and so on.

    The network is the paper's, with random weights. With `leak`, each QoI is shown one pair too early.
    """
    pairs = np.random.default_rng(seed).standard_normal((6, 2, cells)).astype(np.float32)
    network = jax.jit(build, static_argnums=0)(PRESETS[preset].network, jax.random.key(seed))

    @jax.jit
    def predictions(network: PaperIcon, pairs: jax.Array) -> jax.Array:
        qois = jnp.roll(pairs[:, 1], -1, axis=0) if leak else pairs[:, 1]
        return network.next_functions(pairs[:, 0], qois, jnp.float32)

    base, nudges = predictions(network, pairs), np.eye(12, dtype=np.float32).reshape(12, 6, 2, 1)
    return np.array([np.abs(predictions(network, pairs + nudge) - base).max(axis=1) for nudge in nudges])


def profiles(
    network: str, seed: int, operators: Sequence[float], reverse: bool
) -> dict[float, dict[str, np.ndarray]]:
    """The frames of Figure 5 by operator and by name, for the cubics with a = b = c = operator."""
    cubics = np.outer(operators, np.ones(3))
    pairs = protocols.cubic_pairs(np.random.default_rng(seed), cubics)
    conditions, qois = pairs[::-1] if reverse else pairs
    predict, questions = protocols.predictor(network), conditions[:, 5]
    answers = predict(conditions[:, :5], qois[:, :5], questions, steps=1, reverse=reverse)[:, 0]
    curves = {"question": questions, "true QoI": qois[:, 5], "prediction": answers}
    if reverse:
        curves["prediction, solved forward"] = solve(answers, Cubic(*cubics.T), [protocols.STRIDE])[:, 0]
    return {operator: {name: u[k] for name, u in curves.items()} for k, operator in enumerate(operators)}


def random_cubic_errors(method: str | Checkpoint, seed: int, count: int, examples: list[int]) -> np.ndarray:
    """(direction, examples, norm, count) errors: forward and reverse, in L1 and L2."""
    rng, predict = np.random.default_rng(seed), protocols.predictor(method)
    cubics = rng.uniform(-1, 1, (count, 3))
    pairs = protocols.cubic_pairs(rng, cubics)
    errors = partial(protocols.cubic_errors, predict, cubics, pairs)
    return np.array([[errors(examples=n, reverse=back) for n in examples] for back in (False, True)])


def trained(plan: Plan) -> Checkpoint:
    *_, last = loop.train(loop.start(plan), every=plan.steps)
    return last.checkpoint


def trained_errors(loss: str, batch: int, steps: int, run_seed: int, seed: int, count: int) -> np.ndarray:
    """(direction, examples, norm) mean errors with 1 to 5 examples, after one run on the paper's data."""
    network = trained(replace(ON_PAPERS_DATA, steps=steps, batch=batch, loss=loss, seed=run_seed))
    return random_cubic_errors(network, seed, count, [1, 2, 3, 4, 5]).mean(axis=-1)


def toy_errors(loss: str, learning_rate: float, seed: int) -> np.ndarray:
    """As `random_cubic_errors`, after ten steps of a network with one narrow layer."""
    size = replace(ON_PAPERS_DATA.network, width=8, layers=1, hidden=8, heads=1, example_layers=1)
    plan = Plan(size, Recipe(fluxes=2, reverse=0), steps=10, batch=1, loss=loss, learning_rate=learning_rate)
    return random_cubic_errors(trained(plan), seed, 16, [5])
