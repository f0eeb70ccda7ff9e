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


def _pairs(seed: int) -> np.ndarray:
    return protocols.cubic_pairs(np.random.default_rng(seed), np.full((1, 3), 0.3))[:, 0]


def _predicting(method: str | Checkpoint, pairs: np.ndarray) -> Callable[[], object]:
    return partial(
        protocols.predictor(method), pairs[0, :5], pairs[1, :5], pairs[0, 5], steps=1, reverse=False
    )


def race(seed: int, repeats: int, calls: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The times of one stride by WENO, whose steps are spread over so many `calls`, and by the compact network."""
    pairs = _pairs(seed)

    def weno() -> np.ndarray:
        u = pairs[0, 5]
        for _ in range(calls):
            [u] = solve(u, Cubic(0.3, 0.3, 0.3), [protocols.STRIDE / calls], dt=protocols.DT)
        return u

    return _milliseconds(weno, repeats), _milliseconds(_predicting("icon-cubic", pairs), repeats)


def call_times(seed: int, baselines: Sequence[str], repeats: int) -> dict[str, np.ndarray]:
    """The times of the other methods. The network of the paper's size is slow, and gets a fifth of the calls."""
    rng, pairs = np.random.default_rng(seed), _pairs(seed)
    calls = {"flux identification": _predicting("flux", pairs)}
    for preset in baselines:
        network = _untrained(preset, rng).network
        calls[preset] = partial(finetuning.apply, network, pairs[0, 5:])
        calls[f"{preset}, tuning step"] = partial(
            next, finetuning.fine_tune(network, pairs[:, :5], 1e-5, rng)
        )
    times = {name: _milliseconds(call, repeats) for name, call in calls.items()}
    times["ICON, the paper's size"] = _milliseconds(
        _predicting(_untrained("paper", rng), pairs), repeats // 5
    )
    return times
