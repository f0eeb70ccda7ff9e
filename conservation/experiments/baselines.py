"""Networks that learn one operator and are fine-tuned to another, against learning in context (section 4.3)."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice

import jax
import numpy as np

from conservation.networks import Network, blank
from conservation.protocols import cubic_pairs, predictor
from conservation.training import finetuning, loop
from conservation.training.plans import PRESETS


def largest_preset(kind: str) -> str:
    """The paper's size of "fno" or "deeponet" on an accelerator, and a small one on a CPU."""
    return kind if jax.default_backend() == "cpu" else f"{kind}-large"


def pretrained_weights(preset: str, seed: int) -> list[np.ndarray]:
    plan = replace(PRESETS[preset], seed=seed)
    *_, last = loop.train(loop.start(plan), every=plan.steps)
    return [np.asarray(weights) for weights in jax.tree.leaves(last.checkpoint.network)]


def with_weights(preset: str, weights: list[np.ndarray]) -> Network:
    return jax.tree.unflatten(jax.tree.structure(blank(PRESETS[preset].network)), jax.device_put(weights))


def operator_pairs(seed: int, operator: float, count: int) -> np.ndarray:
    """(2, count, cells) conditions and QoIs of the cubic with a = b = c = `operator`."""
    return cubic_pairs(np.random.default_rng(seed), np.full((1, 3), operator), count)[:, 0]


def tuned_errors(
    network: Network, examples: np.ndarray, tests: np.ndarray, rate: float, steps: Sequence[int], seed: int
) -> np.ndarray:
    """The mean L1 error on the pairs `tests`, after each number of `steps` of fine-tuning on the `examples`."""
    tuning = chain([network], finetuning.fine_tune(network, examples, rate, np.random.default_rng(seed)))
    stages = (tuned for done, tuned in enumerate(islice(tuning, max(steps) + 1)) if done in steps)
    return np.array([np.abs(finetuning.apply(tuned, tests[0]) - tests[1]).mean() for tuned in stages])


def in_context_error(method: str, examples: np.ndarray, tests: np.ndarray) -> float:
    """The mean L1 error on the pairs `tests`, with the `examples` as the prompt."""
    answers = predictor(method)(examples[0], examples[1], tests[0], steps=1, reverse=False)[:, 0]
    return np.abs(answers - tests[1]).mean()
