"""The risk of trained weights against the number of tasks N and the length n of their prompts."""

from functools import partial

import numpy as np

from icl_theory.experiments.training import PAIRS, network_losses, train_preconditioners
from iclpde.cells import cell_seed, step
from iclpde.claim import Origin, Size, claim
from iclpde.claims._evidence import mean_figure, slope_figure, worst
from iclpde.claims.training._settings import KINDS, TASKS, TRAINING
from iclpde.evidence import Evidence, Plot
from iclpde.study.plots import measured
from iclpde.study.training import risk_series


@claim("rate.tasks", Origin.OURS, control={"shuffled": True}, proof="trained-weights")
def tasks(seed: int, size: Size, shuffled: bool = False) -> Evidence:
    r"""Weights trained on $N$ tasks have a mean risk of at most $1.582\, \inf \mathcal{R} + O(p \log(N) / N)$, with
    the constants of the proof. The slope of the excess risk is reported.

    Source: Sharpens the term Comp/sqrt(N) in the target bound of Aiad and Han, Section 3
    """
    counts = (4 ** np.arange(2, size.pick(7, 7, 9))).tolist()
    lengths = [2, PAIRS] if size == Size.TEST else [1, 2, PAIRS, 8, 16]
    repeats, steps, most = size.pick(3, 8, 24), size.pick(0, 1500, 6000), counts[-1]
    figures, plots = [], []
    for kind in list(KINDS)[: size.pick(1, 2, 2)]:
        on_kind = partial(step, draw_rows=KINDS[kind])
        run = partial(on_kind, train_preconditioners, seed=cell_seed(seed, kind), shuffled=shuffled)
        in_N = run(pairs=PAIRS, counts=counts, repeats=repeats)
        in_n = [run(pairs=n, counts=[most], repeats=size.pick(3, 3, 6)) for n in lengths]
        ratios = [*in_N["risks"] / in_N["bound"][:, None], *(at["risks"][0] / at["bound"] for at in in_n)]
        excess = in_N["risks"] - in_N["least"]
        figures += [
            mean_figure(f"{kind}: largest mean risk over its bound", max(ratios, key=np.mean), at_most=1.0),
            slope_figure(f"{kind}: slope of the excess risk in N", counts, excess, predicted=-1.0),
            worst(f"{kind}: gap between the forward pass and the trained recursion", in_N["gap"], 1e-9),
        ]
        against_N = risk_series(counts, in_N["risks"], in_N["bound"])
        against_N.append(measured("its excess risk", counts, excess))
        against_n = risk_series(lengths, [at["risks"][0] for at in in_n], [at["bound"][0] for at in in_n])
        only = "linear" if kind == "Gaussian" else "softmax"
        for heads in size.pick([], [only], ["linear", "softmax"]):
            own_seed = cell_seed(seed, kind, heads)
            network = partial(on_kind, network_losses, seed=own_seed, heads=heads, steps=steps)
            label = f"all weights trained, {heads}"
            some_N, some_n = (counts, lengths) if size == Size.FULL else (counts[::2], lengths[:3])
            by_N = [network(count=N, pairs=PAIRS) for N in some_N]
            by_n = [by_N[-1] if n == PAIRS else network(count=most, pairs=n) for n in some_n]
            against_N.append(measured(label, some_N, by_N))
            against_n.append(measured(label, some_n, by_n))
            figures.append(mean_figure(f"{kind}: risk at N = {most} with {label}", by_N[-1]))
        name, title = f"rate-tasks-{kind.lower()}", f"{kind.capitalize()} tasks"
        plots += [
            Plot(name, f"{title}, $n = 4$", "training tasks $N$", "risk", against_N, slopes=[-1]),
            Plot(f"{name}-length", f"{title}, $N = {most}$", "pairs $n = m$", "risk", against_n),
        ]
    networks = (
        f"The curves for all weights show one network per point, after {steps} steps. {TRAINING}"
        "No bound is drawn for them: with 600 weights it is above the risk of the estimate 0."
    )
    return Evidence(
        figures,
        plots,
        method=TASKS + "The bound is checked on the constructed network with linear heads and 3 layers, "
        f"whose preconditioner $B$ (9 weights) is trained by L-BFGS, {repeats} times for each $N$. The "
        "tasks are drawn from a population of twice the largest $N$, so that the risk and the Lipschitz "
        "constant are exact. The least risk is that of $B$ trained on the whole population, and "
        r"$\varepsilon_{\mathrm{opt}}$ is taken as 0. " + (networks if steps else ""),
    )
