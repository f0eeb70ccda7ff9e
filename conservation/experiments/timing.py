"""What one prediction or one step of fine-tuning costs, in milliseconds (Table 3)."""

import time
from collections.abc import Callable, Sequence
from functools import partial

import jax
import numpy as np

from conservation import protocols
from conservation.fluxes import Cubic
from conservation.networks import blank
from conservation.solver import solve
from conservation.training import finetuning
from conservation.training.checkpoints import Checkpoint
from conservation.training.plans import PRESETS


def _milliseconds(call: Callable[[], object], repeats: int) -> np.ndarray:
    stamps = []
    for _ in range(repeats + 1):  # the first call compiles
        jax.block_until_ready(call())
        stamps.append(time.perf_counter())
    return 1e3 * np.diff(stamps)


def _untrained(preset: str, rng: np.random.Generator) -> Checkpoint:
    """Any weights take the same time, and NumPy draws them without compiling."""
    shapes = blank(PRESETS[preset].network)
    network = jax.tree.map(lambda w: jax.device_put(0.05 * rng.standard_normal(w.shape, np.float32)), shapes)
    return Checkpoint(PRESETS[preset], network, optimiser_state=None, step=0, seconds={})


def call_times(seed: int, baselines: Sequence[str], repeats: int) -> dict[str, np.ndarray]:
    """The time of each call, by method. The network of the paper's size is slow, and gets a fifth of the calls."""
    rng = np.random.default_rng(seed)
    pairs = protocols.cubic_pairs(rng, np.full((1, 3), 0.3))[:, 0]
    examples, question = pairs[:, :5], pairs[0, 5]
    prompt = examples[0], examples[1], question

    def predicting(method: str | Checkpoint) -> Callable[[], object]:
        return partial(protocols.predictor(method), *prompt, steps=1, reverse=False)

    calls: dict[str, Callable[[], object]] = {
        "WENO, 200 steps": partial(solve, question, Cubic(0.3, 0.3, 0.3), [0.1], dt=protocols.DT),
        "ICON, compact": predicting("icon-cubic"),
        "flux identification": predicting("flux"),
    }
    for preset in baselines:
        network = _untrained(preset, rng).network
        calls[preset] = partial(finetuning.apply, network, question[None])
        calls[f"{preset}, tuning step"] = partial(next, finetuning.fine_tune(network, examples, 1e-5, rng))
    times = {name: _milliseconds(call, repeats) for name, call in calls.items()}
    times["ICON, the paper's size"] = _milliseconds(predicting(_untrained("paper", rng)), repeats // 5)
    return times
