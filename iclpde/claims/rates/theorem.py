"""The main theorem on finite-element prompts: its depth term, its architecture term, and the whole bound."""

from dataclasses import replace

import numpy as np

import icl_theory as icl
from iclpde.claim import Origin, Size, claim
from iclpde.claims._evidence import near, slope_figure, worst
from iclpde.claims.rates._study import (
    Modes,
    covered,
    forward_pass,
    hypotheses,
    reference,
    sample,
    setting,
    tight,
)
from iclpde.evidence import Evidence, Figure, Table
from iclpde.parameters import Count, Dimension, Positive
from iclpde.study import Design, sweeps
from iclpde.study.plots import rate_plot, rms

ERRORS = ("error", "error deviation", "depth part", "depth part in H")  # the records that a control replaces
TABLED = ("error", "bound", "first theorem")


@claim("rate.depth", Origin.OURS, control={"stride": 2}, proof="main-theorem")
def depth(
    seed: int,
    size: Size,
    dimension: Dimension = 2,
    cells: Count = 12,
    K: Modes = 8,
    noise: Positive = 0.01,
    stride: int = 1,
) -> Evidence:
    r"""The depth adds a squared error that falls like $\rho^{2L}$, down to the statistical floor. With the doubling
    head it falls like $\rho^{2^{L+1}}$.

    Source: The second term of the bound that Aiad and Han aim for in Section 3, with its constant
    """
    # With `stride` 2, the network runs only half of the layers that the bound is told of.
    subject = reference(dimension, cells, K, noise)
    tasks, draws = size.pick((4, 4), sample(size), sample(size))
    linear, doubling = sweeps.by_depth(subject), sweeps.by_depth(subject, doubling=True)
    records, doubled = (sweep.run(subject, seed, tasks, draws) for sweep in (linear, doubling))
    if stride > 1:
        lines = [[replace(d, depth=d.depth // stride) for d in linear.lines[0]]]
        shallow = replace(linear, lines=lines).run(subject, seed, tasks, draws)
        records |= {name: shallow[name] for name in ERRORS}

    L, parts, rho = np.array(linear.x), records["depth part in H"][0].T, records["rho"][0, 0]
    late = L[-1] / 4 <= L  # by then the slowest direction leads
    slopes = [icl.fit_rate(L[late], part[late] ** 2, floor=1e-26, geometric=True).slope for part in parts]
    decay, limits = np.median(slopes / np.log(rho**2)), {"predicted": 1, "at_least": 0.999, "at_most": 1.15}
    over_floor = np.median(records["error"][0, -1] / doubled["error"][0, -1])
    heads = {"linear heads": records, "doubling head": doubled}
    shares = {name: run["depth part"] / (run["depth bound"] + 1e-13) for name, run in heads.items()}
    return Evidence(
        [
            Figure("median decay per layer over that of rho^2", decay, **limits),
            *(worst(f"{name}: worst depth part / bound", share, 1.0) for name, share in shares.items()),
            Figure("median error at the last depth over the statistical floor", over_floor, **near(1, 0.01)),
            *(covered(name, run, draws) for name, run in heads.items()),
            hypotheses(records, doubled),
            forward_pass(records, doubled),
        ],
        [rate_plot(linear, records), rate_plot(doubling, doubled)],
        method=f"{tasks} tasks with 16 pairs and {draws} draws of the noise. The depth part is the distance "
        r"to the output at infinite depth, and its rate in the $H$-norm is fitted for each task against that "
        r"task's $\rho$. " + setting(subject),
    )


@claim("rate.architecture", Origin.OURS, control={"mirrored": False}, proof="mirrored-softmax")
def architecture(
    seed: int,
    size: Size,
    dimension: Dimension = 2,
    cells: Count = 12,
    K: Modes = 8,
    noise: Positive = 0.01,
    depth: Count = 2000,
    mirrored: bool = True,
) -> Evidence:
    r"""For mirrored softmax, the architecture's share of the squared error is $O(\tau^{-4})$, within the theorem's
    explicit bound.

    Source: The last term of the bound that Aiad and Han aim for in Section 3, with its rate
    """
    softmax = icl.mirrored_softmax if mirrored else icl.signed_softmax
    subject = reference(dimension, cells, K, noise)
    tasks, draws = size.pick((6, 8), sample(size), sample(size))
    sweep = sweeps.by_temperature(subject, Design(sweeps.PAIRS, depth, "softmax", softmax=softmax))
    records, taus = sweep.run(subject, seed, tasks, draws), np.array(sweep.x)
    cold = taus >= 10  # so that theta is well below 1
    part = records["architecture part"][0, cold] ** 2
    return Evidence(
        [
            slope_figure("slope of the architecture part in tau", taus[cold], part, **near(-4, 0.05)),
            covered("architecture part", records, draws, "architecture part", "architecture bound"),
            covered("whole error", records, draws),
            hypotheses({"holds": records["holds"][:, cold]}),
            forward_pass(records),
        ],
        [rate_plot(sweep, records)],
        method=f"{tasks} tasks with 16 pairs, {draws} draws of the noise and {depth} layers of mirrored softmax. "
        "The architecture part is the distance from the layers' limit to the ridge solution. "
        + setting(subject),
    )


@claim("rate.end-to-end", Origin.OURS, control={"understated": 3.0}, proof="main-theorem")
def end_to_end(
    seed: int,
    size: Size,
    dimension: Dimension = 2,
    cells: Count = 12,
    K: Modes = 8,
    noise: Positive = 0.01,
    depth: Count = 2000,
    understated: Positive = 1.0,
) -> Evidence:
    """The whole bound, with computed constants, covers the prediction error: their ratio is at most 1. It is within a
    factor of 2 of the rms error against the Galerkin solution, on a small problem and on the reference problem.

    Source: The main theorem
    """
    # The prompts have `understated` times the noise that the bound is told of.
    large = reference(dimension, cells, K, noise)
    small = replace(large, cells=8, spread=min(0.1, large.spread), dual=True)
    tasks, draws = size.pick((4, 16), sample(size), sample(size))
    lengths = size.pick([4, 16], [4, 16, 64], [4, 8, 16, 32, 64, 128, 256])
    sweep = sweeps.by_prompt_length(lengths, Design(depth=depth, network="softmax"))
    figures, plots, rows, runs = [], [], [], []
    for name, subject in [("small problem", small), ("reference problem", large)]:
        records = sweep.run(subject, seed, tasks, draws)
        if understated != 1:
            noisier = sweep.run(replace(subject, noise=understated * noise), seed, tasks, draws)
            records |= {key: noisier[key] for key in ERRORS}
        # The rare prompt outside the hypotheses has no bound to compare with, and is counted below.
        inside = [rms(np.where(records["holds"], records[key], 0)[0]) for key in TABLED]
        figures += [covered(name, records, draws), tight(name, records, draws, factor=2)]
        plot = rate_plot(sweep, records)
        plots.append(replace(plot, name=name.replace(" ", "-"), title=f"The bound on the {name}"))
        rows += [[name, *row] for row in zip(lengths, *inside, strict=True)]
        runs.append(records)

    subject, few = size.pick(replace(large, cells=4), large, large), size.pick(2, tasks // 2, tasks // 2)
    others = {
        "meshes": sweeps.by_mesh(subject),
        "conditioning": sweeps.by_condition_number(),
        "budget": sweeps.for_budget(subject, size.pick([4, 16], [4, 16, 64, 256], lengths)),
    }
    for name, other in others.items():
        runs.append(other.run(subject, seed, few, draws // 2))
        figures.append(covered(name, runs[-1], draws // 2))
        if other.meshes:  # the Galerkin term would hide a fault in the others
            label = f"{name}, without Galerkin"
            figures.append(covered(label, runs[-1], draws // 2, "estimation", "estimation bound"))
        plots.append(rate_plot(other, runs[-1]))
    return Evidence(
        [*figures, hypotheses(*runs), forward_pass(*runs)],
        plots,
        [Table("Relative rms errors", ["problem", "$m$", "measured", "bound", "Theorem 1 alone"], rows)],
        method=f"{tasks} tasks with {draws} draws of the noise and {depth} layers of mirrored softmax, against "
        r"the solution on the same mesh. The small problem has 8 cells a side, $|z_k| \le 0.1$ and all "
        f"test functions. The other plots use {few} tasks. Only the plot against $\\kappa$ makes its "
        f"preconditioner from each prompt. For the meshes and the budget, quadratic elements "
        f"on the finest mesh stand in for the PDE. " + setting(large),
    )
