"""The sweeps of a rate study: which designs each one runs, and how it is measured, one task at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import ceil
from typing import Literal

import numpy as np

from elliptic.arrays import Array
from iclpde.cells import cell_seed
from iclpde.study.subjects import Subject
from iclpde.study.trial import Design, Draw, Trial

PAIRS = 16  # where the prompt length is not what varies
CONVERGED = Design(PAIRS, depth=40)
Records = dict[str, Array]  # each of `Trial.record`'s numbers, as (lines, points, tasks)


@dataclass(frozen=True)
class Sweep:
    """Designs along an axis x, with a line for each network."""

    name: str
    title: str
    xlabel: str
    x: Sequence[float] | str  # or the name of a record, whose median is then used
    lines: Sequence[Sequence[Design]]
    slopes: Sequence[float] = ()  # that theory predicts
    meshes: Sequence[int] = ()  # each point's refinement, where the Galerkin error counts
    xscale: Literal["linear", "log"] = "log"
    stacked: bool = False  # the plot stacks the terms of the bound

    def run(self, subject: Subject, seed: int, tasks: int, draws: int) -> Records:
        return gather([measure_task(self, subject, seed, task, draws) for task in range(tasks)])


def measure_task(sweep: Sweep, subject: Subject, seed: int, task: int, draws: int) -> Records:
    """Every sweep sees the same tasks. The first task also checks the closed form against the forward pass."""
    draw = cache(lambda mesh, spread: Draw(subject.study(mesh), cell_seed(seed, task), spread))
    records = []
    for line in sweep.lines:
        for point, design in enumerate(line):
            trial = Trial(draw(sweep.meshes[point] if sweep.meshes else None, design.spread), design)
            records.append(trial.record(draws) | {"forward gap": 0.0 if task else trial.forward_gap()})
    return {name: values.reshape(len(sweep.lines), -1) for name, values in gather(records).items()}


def gather(records: Sequence[dict]) -> Records:
    """Stack the records along a new last axis."""
    return {name: np.stack([record[name] for record in records], axis=-1) for name in records[0]}


def by_prompt_length(lengths: Sequence[int], design: Design = CONVERGED) -> Sweep:
    line = [replace(design, pairs=pairs) for pairs in lengths]
    return Sweep("prompt-length", "Error against prompt length", "pairs $m$", lengths, [line], slopes=(-1,))


def by_depth(subject: Subject, doubling: bool = False) -> Sweep:
    deepest = subject.study().depth_for(PAIRS, 1e-7)
    depths = range(deepest.bit_length() + 1) if doubling else range(0, deepest + 1, ceil(deepest / 12))
    line = [Design(PAIRS, depth, "doubling" if doubling else "linear") for depth in depths]
    name = "depth-doubling" if doubling else "depth"
    title = f"Error against depth, {line[0].kind.label}"
    return Sweep(name, title, "layers $L$", list(depths), [line], xscale="linear")


def by_temperature(subject: Subject, design: Design | None = None) -> Sweep:
    design = design or Design(PAIRS, subject.study().depth_for(PAIRS, 1e-16), "softmax")
    taus = np.geomspace(1, 1000, 7).tolist()
    line = [replace(design, temperature=tau) for tau in taus]
    title, xlabel = "Error against temperature", r"temperature $\tau$, over the scale of $G$"
    return Sweep("temperature", title, xlabel, taus, [line], slopes=(-4,))


def by_effective_dimension(subject: Subject) -> Sweep:
    """K stays fixed. Narrower tasks, with the ridge that suits them, leave fewer directions to estimate."""
    study = subject.study()
    spectrum = np.maximum(np.linalg.eigvalsh(PAIRS * study.pair_moment), 0) / study.ridge
    grid = np.geomspace(1e-15, 1, 500)
    effective = np.sum(1 - 1 / (1 + np.outer(grid**2, spectrum)), axis=1)
    spreads = np.interp(effective[-1] * np.arange(1, 8) / 8, effective, grid)  # evenly spaced in K_eff
    line = [replace(CONVERGED, spread=float(spread)) for spread in [*spreads, 1]]
    title = f"Error against effective dimension, $K = {len(spectrum)}$"
    return Sweep("effective-dimension", title, r"$K_{\mathrm{eff}}$", "K_eff", [line], slopes=(1,))


def by_condition_number() -> Sweep:
    kappas = [1.0, 2.0, 4.0, *np.geomspace(10, 1e8, 8).tolist()]
    designs = Design(PAIRS, 24, "linear"), Design(PAIRS, 24, "doubling")
    lines = [[replace(design, kappa=kappa) for kappa in kappas] for design in designs]
    title, xlabel = "Error against conditioning, 24 layers", r"condition number $\kappa$ of $BH$"
    return Sweep("condition-number", title, xlabel, kappas, lines)


def by_mesh(subject: Subject) -> Sweep:
    meshes, space = subject.meshes(), subject.study().problem.family.space
    widths, degree = [space.mesh.param() / 2.0**level for level in meshes], int(space.element_name[1])
    title, line = "Error against mesh width", [CONVERGED] * len(meshes)
    return Sweep("mesh", title, "longest edge $h$", widths, [line], slopes=(2 * degree,), meshes=meshes)


def for_budget(subject: Subject, lengths: Sequence[int]) -> Sweep:
    """A softmax network whose depth and temperature are modest enough for every term to be present."""
    design = Design(depth=subject.study().depth_for(lengths[0], 1e-4), network="softmax", temperature=30.0)
    title = f"Error budget: mirrored softmax, $L = {design.depth}$"
    meshes = [0] * len(lengths) if subject.meshes() else []
    sweep = by_prompt_length(lengths, design)
    return replace(sweep, name="budget", title=title, slopes=(), meshes=meshes, stacked=True)
