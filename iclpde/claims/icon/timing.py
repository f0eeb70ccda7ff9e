"""What a prediction costs (Table 3). These figures are times, so they vary from run to run."""

from dataclasses import replace

import numpy as np

from iclpde.claim import Origin, Size, claim
from iclpde.claims.icon import beats, semilog_plot
from iclpde.evidence import Evidence, Figure, Series, Table, Verdict

WENO, COMPACT, FULL_SIZE = "WENO, 200 steps", "ICON, compact", "ICON, the paper's size"
PUBLISHED = {
    WENO: 16.4,
    FULL_SIZE: 3.5,
    "fno-paper": 2.0,
    "fno-paper, tuning step": 7.4,
    "deeponet-paper": 0.8,
    "deeponet-paper, tuning step": 4.0,
}


def _faster_than_weno(times: dict[str, np.ndarray]) -> Figure:
    return beats(f"time of {COMPACT} over WENO", times[COMPACT], times[WENO])


def _control(seed: int, size: Size) -> Evidence:
    """The same race, against a WENO code that returns to Python after every step."""
    from conservation.experiments.timing import race

    return Evidence([_faster_than_weno(dict(zip((WENO, COMPACT), race(seed, 5, calls=200), strict=True)))])


@claim("icon.timing", Origin.OVER_READING, control=_control, expected=Verdict.FAILS)
def timing(seed: int, size: Size) -> Evidence:
    """One ICON inference with five examples is faster than the 200 WENO steps that it replaces, in any WENO code.

    Source: An over-reading of Yang and Osher (2024), section 4.3 and Table 3, which time their own solver

    Counterexample: One line of 100 cells: 200 steps in a single compiled loop take about a millisecond on a CPU core.
    The paper's table holds for its own solver. ICON's advantage is that it needs no flux.
    """
    if size == Size.TEST:
        return Evidence([], deferred="Times each method; tests time nothing.")
    import jax

    from conservation.experiments.timing import call_times, race

    baselines = size.pick([], ["fno", "deeponet"], ["fno", "deeponet", "fno-paper", "deeponet-paper"])
    repeats = size.pick(0, 5, 50)
    times = dict(zip((WENO, COMPACT), race(seed, repeats), strict=True)) | call_times(
        seed, baselines, repeats
    )
    figure = _faster_than_weno(times)
    rows = [(name, float(np.median(values)), PUBLISHED.get(name, "")) for name, values in times.items()]
    series = [Series(name, np.arange(1, len(values) + 1), values) for name, values in times.items()]
    return Evidence(
        [figure if jax.default_backend() == "cpu" else replace(figure, at_most=None)],
        [semilog_plot("times", "Time of each call (Table 3)", "call", "ms", series)],
        [Table("Median time in ms", ["Method", "Here", "The paper, RTX 4090"], rows)],
        f"One prompt at a time, compiled, on this machine's {jax.devices()[0].device_kind}. "
        "The WENO is ours; the paper's is far slower. The counterexample is on a CPU, so an accelerator gives times "
        "and no verdict; set `JAX_PLATFORMS=cpu` for one.",
    )
