"""What the claims about the main theorem share."""

from typing import Annotated

import numpy as np
from msgspec import Meta
from scipy.special import stdtrit

from elliptic.arrays import Array
from iclpde.claim import Size
from iclpde.claims._evidence import worst
from iclpde.evidence import Figure
from iclpde.study.plots import CONFIDENCE
from iclpde.study.subjects import Reference
from iclpde.study.sweeps import Records

Modes = Annotated[int, Meta(ge=3, le=64)]  # K in the reference problem, where two modes are those of V


def reference(dimension: int, cells: int, K: int, noise: float) -> Reference:
    spread = min(Reference.spread, 0.9 / (K - 2))  # so that a stays positive
    return Reference(dimension=dimension, cells=cells, a_modes=K - 2, spread=spread, noise=noise)


def setting(subject: Reference) -> str:
    family = subject.study().problem.family
    return (
        f"The reference problem in {subject.dimension}D has $d = {family.unknowns}$ and $K = {family.size}$, with "
        f"{100 * subject.noise:g}% noise on $f$. Errors are in the energy norm, "
        "and the weights are fixed for the family. A layer is an affine map, so outputs come from its powers; "
        "the forward pass repeats up to 12 layers of the first task. The error's linear part is averaged exactly "
        "over the noise, and the rest over the draws."
    )


def sample(size: Size) -> tuple[int, int]:
    """Tasks, and draws of the noise for each."""
    return size.pick((12, 16), (32, 16), (256, 64))


def covered(name: str, records: Records, draws: int, error: str = "error", bound: str = "bound") -> Figure:
    """Squared error over squared bound, averaged over the tasks drawn, at the sweep's worst point.

    The theorem bounds each task's mean over the noise, so only the draws of the noise make this uncertain.
    """
    squares, tasks = records[bound] ** 2, records[bound].shape[-1]
    ratios = np.mean(records[error] ** 2 / squares, axis=-1).ravel()
    deviations = np.linalg.norm(records.get(f"{error} deviation", 0.0) / squares, axis=-1).ravel() / tasks
    widths = _half_widths(deviations, draws)
    point = np.argmax(ratios - widths if np.any(ratios - widths > 1) else ratios + widths)
    name = f"{name}: squared error / bound at the worst point"
    return Figure(name, float(ratios[point]), float(widths[point]), at_most=1.0)


def tight(name: str, records: Records, draws: int, factor: float) -> Figure:
    """Bound over rms error at the worst point, on the prompts that have a bound."""
    error, bound, deviation = (
        np.linalg.norm(np.where(records["holds"], records[key], 0), axis=-1).ravel()
        for key in ("error", "bound", "error deviation")
    )
    ratios = bound / error
    widths = ratios * _half_widths(deviation, draws) / (2 * error**2)
    point = np.argmax(ratios + widths)
    return Figure(f"{name}: bound / rms error", float(ratios[point]), float(widths[point]), at_most=factor)


def _half_widths(deviations: Array, draws: int) -> Array:
    """Half-widths of intervals that hold for all the points at once, by Bonferroni's inequality."""
    return stdtrit(draws - 1, 1 - (1 - CONFIDENCE) / (2 * len(deviations))) * deviations


def forward_pass(*sweeps: Records) -> Figure:
    return worst("forward pass against its closed form", [run["forward gap"].max() for run in sweeps], 1e-8)


def hypotheses(*sweeps: Records) -> Figure:
    """Where they fail the bound is infinite, and covering the error would say nothing."""
    share = np.mean(np.concatenate([records["holds"].ravel() for records in sweeps]))
    return Figure("share of prompts on which the hypotheses hold", float(share), at_least=0.9)
