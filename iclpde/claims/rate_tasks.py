"""The risk of trained weights against the number of tasks N and the length n of their prompts."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import icl_theory as icl
from icl_theory.trained_analysis import Moments, Population
from iclpde.cells import cell_seed, step
from iclpde.claim import Claim, Origin, Size
from iclpde.claims import _training_tasks as small
from iclpde.claims._evidence import mean_figure, worst
from iclpde.claims._training_tasks import CLIP, DEPTH, PAIRS, K
from iclpde.evidence import Evidence, Figure, Plot, Series
from iclpde.study.plots import CONFIDENCE, measured

RADIUS = 30.0  # of the ball that holds B; the inverse of E[H] has norm below 7


def train_preconditioners(
    seed: int, kind: str, pairs: int, counts: list[int], repeats: int, shuffled: bool
) -> dict[str, Any]:
    """Train B on N tasks from a finite population, on which its risk and Lipschitz constant are exact."""
    rng = np.random.default_rng(seed)
    population = small.draw_tasks(rng, kind, 2 * max(counts), pairs)
    moments = Moments.of(population.G, population.b)
    curve = Population(moments, population.z, DEPTH, CLIP, RADIUS).learning_curve(
        counts, repeats, rng, shuffled
    )
    few, rows = population.first(32), population.G.shape[1]
    network = icl.RichardsonTransformer(small.routing("linear", np.eye(K), rows), curve.best / rows).weights
    gap = (
        icl.forward(network, icl.row_tokens(few.G, few.b), DEPTH) - moments.richardson(curve.best, DEPTH)[:32]
    )
    return {"risks": curve.risks, "least": curve.least, "bound": curve.bound, "gap": abs(gap).max()}


def network_losses(seed: int, heads: str, kind: str, count: int, pairs: int, steps: int) -> NDArray:
    """The test losses of a network whose weights were all trained, on `count` tasks."""
    rng = np.random.default_rng(seed)
    model = small.train_network(rng, heads, small.draw_tasks(rng, kind, count, pairs), steps)
    test = small.draw_tasks(rng, kind, 1024, pairs)
    return small.losses(small.outputs(model, heads, test)[-1], test)


def tasks(seed: int, size: Size, shuffled: bool = False) -> Evidence:
    counts = (4 ** np.arange(2, size.pick(7, 7, 9))).tolist()
    lengths = [2, PAIRS] if size == Size.TEST else [1, 2, PAIRS, 8, 16]
    repeats, steps, most = size.pick(3, 8, 24), size.pick(0, 1500, 6000), counts[-1]
    figures, plots = [], []
    for kind in ["Gaussian", "finite-element"][: size.pick(1, 2, 2)]:
        run = partial(step, train_preconditioners, seed=cell_seed(seed, kind), kind=kind, shuffled=shuffled)
        in_N = run(pairs=PAIRS, counts=counts, repeats=repeats)
        in_n = [run(pairs=n, counts=[most], repeats=size.pick(3, 3, 6)) for n in lengths]
        ratios = [*in_N["risks"] / in_N["bound"][:, None], *(at["risks"][0] / at["bound"] for at in in_n)]
        excess = in_N["risks"] - in_N["least"]
        rate = icl.fit_rate(counts, excess, floor=0.0, confidence=CONFIDENCE)
        figures += [
            mean_figure(f"{kind}: largest mean risk over its bound", max(ratios, key=np.mean), at_most=1.0),
            Figure(f"{kind}: slope of the excess risk in N", rate.slope, rate.half_width, predicted=-1.0),
            worst(f"{kind}: gap between the forward pass and the trained recursion", in_N["gap"], 1e-9),
        ]
        against_N = [
            measured("$B$ trained", counts, in_N["risks"], "B"),
            Series("its proved bound", counts, in_N["bound"], style="bound", group="B"),
            measured("its excess risk", counts, excess),
        ]
        against_n = [
            measured("$B$ trained", lengths, [at["risks"][0] for at in in_n], "B"),
            Series("its proved bound", lengths, [at["bound"][0] for at in in_n], style="bound", group="B"),
        ]
        only = "linear" if kind == "Gaussian" else "softmax"
        for heads in size.pick([], [only], ["linear", "softmax"]):
            network = partial(
                step, network_losses, seed=cell_seed(seed, kind, heads), heads=heads, kind=kind, steps=steps
            )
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
        f"The curves for all weights show one network per point, after {steps} steps. {small.TRAINING}"
        "No bound is drawn for them: with 600 weights it is above the risk of the estimate 0."
    )
    return Evidence(
        figures,
        plots,
        method=small.TASKS
        + "The bound is checked on the constructed network with linear heads and 3 layers, "
        f"whose preconditioner $B$ (9 weights) is trained by L-BFGS, {repeats} times for each $N$. The "
        "tasks are drawn from a population of twice the largest $N$, so that the risk and the Lipschitz "
        "constant are exact. The least risk is that of $B$ trained on the whole population, and "
        r"$\varepsilon_{\mathrm{opt}}$ is taken as 0. " + (networks if steps else ""),
    )


CLAIMS = [
    Claim(
        id="rate.tasks",
        statement=r"Weights trained on $N$ tasks have a mean risk of at most $1.582\, \inf \mathcal{R} + "
        r"O(p \log(N) / N)$, with the constants of the proof. The slope of the excess risk is reported.",
        source=r"Sharpens the term Comp/sqrt(N) in the target bound of Aiad and Han, Section 3",
        origin=Origin.OURS,
        measure=tasks,
        control=partial(tasks, shuffled=True),
        proof="trained-weights",
    )
]
