"""What a prediction costs (Table 3). These figures are times, so they vary from run to run."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from iclpde.claim import Claim, Origin, Size
from iclpde.claims._icon import PAPER, log_ratio, method
from iclpde.evidence import Evidence, Plot, Series, Table, Verdict

if TYPE_CHECKING:
    from conservation.training.checkpoints import Checkpoint

WENO, COMPACT, FULL_SIZE = "WENO, 200 steps", "ICON, compact", "ICON, the paper's size"
PUBLISHED = {
    WENO: 16.4,
    FULL_SIZE: 3.5,
    "fno-paper": 2.0,
    "fno-paper, tuning step": 7.4,
    "deeponet-paper": 0.8,
    "deeponet-paper, tuning step": 4.0,
}


def _milliseconds(call: Callable[[], object], repeats: int) -> np.ndarray:
    import jax

    stamps = []
    for _ in range(repeats + 1):  # the first call compiles
        jax.block_until_ready(call())
        stamps.append(time.perf_counter())
    return 1e3 * np.diff(stamps)


def _untrained(preset: str, rng: np.random.Generator) -> "Checkpoint":
    """Any weights take the same time, and NumPy draws them without compiling."""
    import jax

    from conservation.networks import blank
    from conservation.training.checkpoints import Checkpoint
    from conservation.training.plans import PRESETS

    shapes = blank(PRESETS[preset].network)
    network = jax.tree.map(lambda w: jax.device_put(0.05 * rng.standard_normal(w.shape, np.float32)), shapes)
    return Checkpoint(PRESETS[preset], network, optimiser_state=None, step=0, seconds={})


def _compare(times: dict[str, np.ndarray]) -> Evidence:
    name = COMPACT if COMPACT in times else FULL_SIZE
    return Evidence([log_ratio(f"time of {name} over WENO", times[name], times[WENO], at_most=0)])


def timing(seed: int, size: Size) -> Evidence:
    if size == Size.TEST:
        return Evidence([], deferred="Times each method; tests time nothing.")
    import jax

    from conservation import protocols, solve
    from conservation.fluxes import Cubic
    from conservation.training import finetuning

    rng, repeats = np.random.default_rng(seed), size.pick(0, 5, 50)
    pairs = protocols.cubic_pairs(rng, np.full((1, 3), 0.3))[:, 0]
    examples, question = pairs[:, :5], pairs[0, 5]

    def predicting(by: object) -> Callable[[], object]:
        return lambda: method(by)(examples[0], examples[1], question, steps=1, reverse=False)

    calls: dict[str, Callable[[], object]] = {
        WENO: partial(solve, question, Cubic(0.3, 0.3, 0.3), [0.1], dt=protocols.DT),
        COMPACT: predicting("icon-cubic"),
        "flux identification": predicting("flux"),
    }
    for preset in size.pick([], ["fno", "deeponet"], ["fno", "deeponet", "fno-paper", "deeponet-paper"]):
        network = _untrained(preset, rng).network
        calls[preset] = partial(finetuning.apply, network, question[None])
        calls[f"{preset}, tuning step"] = partial(next, finetuning.fine_tune(network, examples, 1e-5, rng))
    times = {name: _milliseconds(call, repeats) for name, call in calls.items()}
    times[FULL_SIZE] = _milliseconds(predicting(_untrained("paper", rng)), repeats // 5)
    rows = [(name, float(np.median(values)), PUBLISHED.get(name, "")) for name, values in times.items()]
    series = [Series(name, np.arange(1, len(values) + 1), values) for name, values in times.items()]
    compared, on_a_cpu = _compare(times), jax.default_backend() == "cpu"
    return replace(
        compared,
        figures=[figure if on_a_cpu else replace(figure, at_most=None) for figure in compared.figures],
        plots=[Plot("times", "Time of each call (Table 3)", "call", "ms", series, xscale="linear")],
        tables=[Table("Median time in ms", ["Method", "Here", "The paper, RTX 4090"], rows)],
        method=f"One prompt at a time, compiled, on this machine's {jax.devices()[0].device_kind}. "
        "The WENO is ours; the paper's is far slower. The counterexample is on a CPU, so an accelerator gives times "
        "and no verdict; set `JAX_PLATFORMS=cpu` for one.",
    )


def timing_control(seed: int, size: Size) -> Evidence:
    """The paper's own timings, of its own WENO."""
    return _compare({name: np.array([value]) for name, value in PUBLISHED.items()})


CLAIMS = [
    Claim(
        "icon.timing",
        "One ICON inference with five examples is faster than the 200 WENO steps that it replaces, in any WENO code.",
        f"An over-reading of {PAPER}, section 4.3 and Table 3, which time their own solver",
        Origin.OVER_READING,
        timing,
        timing_control,
        expected=Verdict.FAILS,
        counterexample="One line of 100 cells: 200 steps in a single compiled loop take about a "
        "millisecond on a CPU core. "
        "The paper's table holds for its own solver. ICON's advantage is that it needs no flux.",
    )
]
