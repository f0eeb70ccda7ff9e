"""Networks that learn one operator and are fine-tuned to another, against learning in context (section 4.3)."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice

import jax
import numpy as np

from conservation.networks import Network
from conservation.protocols import cubic_pairs, predictor
from conservation.training import finetuning, loop
from conservation.training.plans import PRESETS

PRETRAINED_ON = 0.2  # an operator is the cubic with a = b = c = that number
RATES = (1e-5, 1e-4, 1e-3)

Group = Sequence[int]  # the seeds of some examples and of their tests, which are the same for every method


def _pairs(group: Group, operator: float, examples: int, tests: int) -> list[np.ndarray]:
    """The group's examples and its tests, each (2, count, cells): conditions and QoIs."""
    cubic, draws = np.full((1, 3), operator), zip(group, (examples, tests), strict=True)
    return [cubic_pairs(np.random.default_rng(seed), cubic, count)[:, 0] for seed, count in draws]


def in_context_errors(
    method: str, targets: Sequence[float], groups: Sequence[Group], tests: int
) -> np.ndarray:
    """(targets, groups) mean L1 errors, with five examples as the prompt. The last group is left out."""

    def error(target: float, group: Group) -> float:
        (before, after), (questions, truth) = _pairs(group, target, 5, tests)
        return np.abs(
            predictor(method)(before, after, questions, steps=1, reverse=False)[:, 0] - truth
        ).mean()

    return np.array([[error(target, group) for group in groups[:-1]] for target in targets])


def budget(kind: str, brief: bool) -> tuple[str, int, tuple[int, ...]]:
    """For "fno" or "deeponet": the preset, its steps of pretraining, and those of fine-tuning at which it is scored.

    The network has the paper's size only in a whole run on an accelerator.
    """
    if brief:
        return kind, 1000, (0, 1, 3, 10, 30, 100)
    preset = kind if jax.default_backend() == "cpu" else f"{kind}-large"
    return preset, PRESETS[preset].steps, (0, 1, 3, 10, 30, 100, 300, 1000)


def _error(network: Network, pairs: np.ndarray) -> float:
    return float(np.abs(finetuning.apply(network, pairs[0]) - pairs[1]).mean())


def fine_tuning_errors(
    kind: str,
    brief: bool,
    seed: int,
    targets: Sequence[float],
    examples: Sequence[int],
    groups: Sequence[Group],
    tests: int,
) -> tuple[float, np.ndarray]:
    """The L1 error on the operator of pretraining, and the (targets, examples, groups, stages) errors on others.

    The last group only chooses the rate for each number of examples, on the middle target, and is not reported.
    """
    preset, steps, stages = budget(kind, brief)
    *_, pretrained = loop.train(loop.start(replace(PRESETS[preset], steps=steps, seed=seed)), every=steps)
    network = jax.device_put(jax.device_get(pretrained.checkpoint.network))  # unsharded, to compile once
    last = len(groups) - 1

    def errors(target: float, count: int, rate: float, group: int) -> list[float]:
        shown, unseen = _pairs(groups[group], target, count, tests)
        tuning = chain([network], finetuning.fine_tune(network, shown, rate, np.random.default_rng(group)))
        return [
            _error(tuned, unseen)
            for done, tuned in enumerate(islice(tuning, stages[-1] + 1))
            if done in stages
        ]

    middle = targets[len(targets) // 2]
    rates = {n: min((errors(middle, n, rate, last)[-1], rate) for rate in RATES)[1] for n in examples}
    tuned = [[[errors(t, n, rates[n], group) for group in range(last)] for n in examples] for t in targets]
    return _error(network, _pairs(groups[0], PRETRAINED_ON, 5, tests)[1]), np.array(tuned)
