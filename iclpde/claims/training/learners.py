"""The solver of `iclpde learn`: as a transformer, trained by gradient descent, and against the baselines."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np

from elliptic.published import SineTask
from icl_theory.learning import learn
from icl_theory.learning.weights import LEAST_NOISE, as_transformer
from iclpde.cells import step
from iclpde.claim import Origin, Size, claim
from iclpde.claims._evidence import ratio_figure, worst
from iclpde.claims.training._settings import SINE_TASK
from iclpde.evidence import Evidence, Plot, Series, Table
from iclpde.study import learners
from iclpde.study.learners import PAIRS, QUERIES, Draw, score
from iclpde.study.plots import measured

NOISE = 0.01
NORMS = list(SineTask().norms)
OURS, ORACLE = "learned solver", "oracle"


@claim("learned.transformer", Origin.OURS, control={"share_of_layers": 0.5}, proof="doubling")
def transformer(seed: int, size: Size, share_of_layers: float = 1.0) -> Evidence:
    """The solver of `iclpde learn` is a tied transformer. On prompts like its training tasks, one generic forward pass
    takes the pairs and the query to the fast path's $u$ and standard error, to within $10^{-5}$ of $\\|u\\|$.

    Source: The system of Aiad and Han, Section 1
    """
    rng, d, tests = np.random.default_rng(seed), size.pick(6, 8, 16), size.pick(1, 4, 4)
    figures, series, rows, lengths = [], [], [], [4, 8, 16]
    for data, level in [("exact", 0.0), ("noisy", NOISE)]:
        training, test = (
            Draw.of(rng, d, level, size.pick(64, 64, 256), d + 8),
            Draw.of(rng, d, level, tests, 17),
        )
        solver = learn(training.f, training.u)
        network = as_transformer(solver)
        network = network._replace(depth=int(share_of_layers * network.depth))
        gaps = np.empty((2, len(lengths), tests))
        for (i, m), (j, (f, u)) in product(enumerate(lengths), enumerate(zip(test.f, test.u, strict=True))):
            fast, (mean, variance) = solver.predict(f[:m], u[:m], f[-1:]), network(f[:m], u[:m], f[-1:])
            differences = [mean - fast.u, abs(variance) ** 0.5 - fast.stderr]
            gaps[:, i, j] = np.linalg.matrix_norm(differences) / np.linalg.norm(fast.u)
        for name, gap in zip(["u", "the standard error"], gaps, strict=True):
            figures.append(worst(f"{data}: largest gap in {name}", gap, 10 * LEAST_NOISE))
            series.append(Series(f"{data}: {name}", lengths, gap.max(axis=1)))
        kind = "weak form" if solver.span else "law of solution operators"
        rows.append((data, kind, len(network.slots), network.depth))
    return Evidence(
        figures,
        [Plot("learned-transformer", "Forward pass against fast path", "pairs $m$", "relative gap", series)],
        [Table("The networks", ["data", "learned", "slots", "tied layers"], rows)],
        method=f"{SINE_TASK}Here $d = {d}$. The solver is trained on {len(training.f)} tasks of {d + 8} pairs, exact "
        f"or with 1% noise on $u$. Each length of prompt is tried on {tests} new tasks, with the same weights. "
        "The network treats exact data as if their noise were $10^{-6}$ of the rms, which sets the gap there.",
    )


def _sizes(sizes: tuple[int, int, int, int]) -> str:
    d, tasks, pairs, tests = sizes
    return (
        f"{SINE_TASK}Here $d = {d}$. All learners get the same {tasks} tasks of {pairs} pairs. Errors are mean "
        f"relative errors on {tests} new tasks of {QUERIES} queries. Noise is white, at 1% of the rms of $u$, in "
        "training and in the prompt. The networks trained by Adam see $u$ less the tasks' pooled linear fit, and "
        "batches of 32 prompts. Their CPU seconds include compilation. "
    )


@claim("learned.descent", Origin.OURS, control={"steps": 0}, proof="doubling")
def descent(seed: int, size: Size, steps: int | None = None) -> Evidence:
    """Trained from random modes by gradient descent on the query loss, with linear or with softmax heads, the tied
    network comes within a factor 2 of training by moments in $L^2$, under 1% noise. With the same weights, a longer
    prompt than it was trained on lowers its error, and one of 2 pairs is better than none.

    Source: The training of Aiad and Han, Section 1
    """
    sizes = size.pick((8, 128, 16, 64), (8, 128, 32, 128), (32, 4000, 128, 512))
    (modes, usual), lengths = (
        size.pick((8, 500), (8, 1000), (16, 10_000)),
        size.pick([2, 8, 32], [2, 8, 32], [1, 2, 8, 32, 128]),
    )
    steps = usual if steps is None else steps
    run = partial(step, score, seed=seed, level=NOISE, sizes=sizes, lengths=lengths)
    moments, blind = run(learner=learners.by_moments), run(learner=learners.no_prompt)
    scores, figures, at = {"no prompt": blind, "moments": moments}, [], lengths.index
    for heads in ["linear", "softmax"]:
        scores[f"descent, {heads}"] = found = run(
            learner=learners.by_descent, heads=heads, modes=modes, steps=steps
        )
        L2, own = found["L2"], at(PAIRS)
        figures += [
            ratio_figure(f"{heads}: L2 error over that by moments", L2[own], moments["L2"][own], at_most=2.0),
            ratio_figure(f"{heads}: H1 error over that by moments", found["H1"][own], moments["H1"][own]),
            ratio_figure(f"{heads}: L2 error at m = 32 over that at 8", L2[at(32)], L2[own], at_most=1.0),
            ratio_figure(
                f"{heads}: L2 error at m = 2 over no prompt", L2[at(2)], blind["L2"][0], at_most=1.0
            ),
        ]
    header = ["training", "norm", *(f"m = {m}" for m in lengths), "CPU seconds"]
    rows = [
        [name, norm, *found[norm].mean(1), found["seconds"]]
        for norm in NORMS
        for name, found in scores.items()
    ]
    series = [measured(name, lengths, found["L2"]) for name, found in scores.items()]
    return Evidence(
        figures,
        [
            Plot(
                "learned-descent",
                "Trained on prompts of 8 pairs",
                "test pairs $m$",
                "relative L2 error",
                series,
            )
        ],
        [Table("Mean relative error", header, rows)],
        method=f"{_sizes(sizes)}The tied network has {modes} modes and 24 layers, and trains for {steps} steps on "
        f"prompts of {PAIRS} pairs and as many noisy queries. Its encoder and read-out are trained, and its tied layer "
        "keeps the constructed weights. Only that layer's heads are softmax heads.",
    )


@claim("learned.baselines", Origin.OURS, control={"own_prompt": False})
def baselines(seed: int, size: Size, own_prompt: bool = True) -> Evidence:
    """On the task of Cole et al., from 8 pairs and told nothing, the solver of `iclpde learn` has a smaller error than
    no prompt, the pseudo-inverse, their one-layer model and a GPT-style transformer. That is so in $L^2$ and $H^1$,
    on exact data and with 1% noise.

    Source: Compares with the model of Cole et al. (arXiv:2409.12293), on the task of their public code
    """
    sizes = size.pick((12, 64, 18, 24), (12, 128, 18, 32), (32, 4000, 128, 512))
    gpt = dict(
        zip(["width", "layers", "steps"], size.pick((16, 1, 50), (32, 2, 500), (64, 3, 20_000)), strict=True)
    )
    methods: dict[str, dict[str, Any]] = {
        "no prompt": {"learner": learners.no_prompt},
        "pseudo-inverse": {"learner": learners.pseudo_inverse},
        "Cole et al.": {"learner": learners.one_layer},
        "GPT": {"learner": learners.gpt, **gpt},
        OURS: {"learner": learners.by_moments, "own_prompt": own_prompt},
        ORACLE: {"learner": learners.oracle},
    }
    figures, tables, series = [], [], []
    for data, level in [("exact", 0.0), ("noisy", NOISE)]:
        run = partial(step, score, seed=seed, level=level, sizes=sizes, lengths=[PAIRS])
        scores = {name: run(**options) for name, options in methods.items()}
        for norm, most in zip(NORMS, [1.2, 2.0], strict=True):
            errors = {name: found[norm][0] for name, found in scores.items()}
            series.append(measured(f"{data}, {norm}", range(len(errors)), list(errors.values())))
            ours, oracle = errors.pop(OURS), errors.pop(ORACLE)
            best = min(errors.values(), key=np.mean)
            figures.append(
                ratio_figure(f"{data}, {norm}: error over the best baseline's", ours, best, at_most=1.0)
            )
            if level:  # the target is for the full number of training tasks
                limit = {"at_most": most} if size == Size.FULL else {}
                figures.append(
                    ratio_figure(f"{data}, {norm}: error over the oracle's", ours, oracle, **limit)
                )
        rows = [
            [name, *(found[norm].mean() for norm in NORMS), found["seconds"]]
            for name, found in scores.items()
        ]
        tables.append(
            Table(f"Mean relative error, {data} data", ["method", *NORMS, "CPU seconds of training"], rows)
        )
    title, xlabel = "From 8 pairs", "none, pseudo-inverse, Cole, GPT, ours, oracle"
    return Evidence(
        figures,
        [Plot("learned-baselines", title, xlabel, "relative error", series, xscale="linear")],
        tables,
        method=f"{_sizes(sizes)}No prompt is that pooled fit. The pseudo-inverse is told the noise, for its "
        "ridge. The one-layer model is fitted to its closed-form risk at 8 pairs, and is told the training tasks' "
        f"operators, the noise and the loads' covariance. The GPT has {gpt['layers']} untied layers of width "
        f"{gpt['width']}, and trains for {gpt['steps']} steps. The oracle is the posterior mode of both fields, under "
        "their true law and the true equation.",
    )
