"""The four timings of Yang and Osher at their sizes, on JAX's default device: python benchmarks/paper_size.py"""

import statistics
import time
from dataclasses import replace

import jax
import numpy as np

from conservation import icon, protocols
from conservation.fluxes import Cubic
from conservation.solver import solve
from conservation.training import loop
from conservation.training.plans import PRESETS


def cases():
    """Name -> (call, repeats). Each call starts from host arrays and waits for its result."""
    rng = np.random.default_rng(0)
    fields = protocols.random_fields(rng, 100_000)
    fluxes = Cubic(*np.repeat(rng.uniform(-1, 1, (3, 1000)).astype(np.float32), 100, axis=1))
    strides = np.full((5, len(fields)), protocols.STRIDE_STEPS)
    prompt = fields[None, :5], fields[None, 5:10], fields[None, 10]
    paper = loop.start(replace(PRESETS["icon-paper"], batch=16))
    steps = 1 if jax.default_backend() == "cpu" else 100  # between reports, which take time too
    training = loop.train(paper, every=steps)
    return {
        "WENO, 200 steps of one line": (lambda: solve(fields[0], Cubic(0.5, 0.5, 0.5), [0.1], dt=0.0005), 20),
        "WENO, the whole training set": (lambda: protocols.paper_frames(fields, fluxes, strides), 1),
        "ICON at the paper's size, one inference": (lambda: icon.roll_out(paper, *prompt), 20),
        "ICON at the paper's size, a rollout of 11 steps": (
            lambda: icon.roll_out(paper, *prompt, steps=11),
            20,
        ),
        f"ICON at the paper's size, {steps} training steps of 16": (lambda: next(training), 3),
    }


def report(warm_cases):
    print(jax.devices()[0].device_kind)
    for name, (call, repeats) in warm_cases.items():
        seconds = []
        for _ in range(repeats):
            began = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - began)
        print(f"{name}: {1e3 * statistics.median(seconds):.2f} ms", flush=True)


if __name__ == "__main__":
    timed = cases()
    for call, _ in timed.values():
        call()
    report(timed)
