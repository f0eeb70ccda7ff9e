"""The one-layer model of Cole et al. on its own elliptic task: a comparison, and shifts."""

from functools import partial
from itertools import product

import numpy as np
from numpy.typing import NDArray

from elliptic.published import SineTask
from icl_theory import doubling_head
from icl_theory.baseline import Baseline, family_free
from icl_theory.baseline_training import fit_baseline
from iclpde.claim import Claim, Origin, Size
from iclpde.claims._evidence import ratio_figure
from iclpde.claims.training._settings import SINE_TASK
from iclpde.evidence import Evidence, Plot, Series, Table
from iclpde.study.plots import measured

LONG, SHORT, NOISE = 32_000, 8, 0.01
WEAK, ONE_LAYER = "weak form, 8 pairs", "one layer, 32,000 pairs"
SHIFTS = {
    "fields twice as large": SineTask(spread=2.0),
    "loads three times as large": SineTask(size=3.0),
    "rougher loads": SineTask(decay=0.5),
}
WEAK_FORM = (
    "The weak-form method is told the family, linearised to 8 + 8 sine modes about $a = V = 1$. It scales "
    "the prompt to an rms $u$ of 1, tests with $A_0^{-1}$, and runs the doubling head with step 0.01, 32 "
    "layers and a ridge of $10^{-6}$ plus the squared noise level. Errors are means of unsquared relative "
    "errors. "
)


def _head(level: float) -> partial[NDArray]:
    return partial(doubling_head, depth=32, step=0.01, ridge=level**2 + 1e-6)


def _fitted(rng: np.random.Generator, size: Size, level: float) -> dict[str, Baseline]:
    """The weights for 32,000 pairs, fitted once for each norm."""
    task = SineTask()
    T, sweeps = task.operators(rng, size.pick(128, 512, 4096)), size.pick(10, 100, 3000)
    return {
        norm: fit_baseline(T, task.root**2, LONG, task.sigma(level), np.diag(weights), sweeps)
        for norm, weights in task.norms.items()
    }


def comparison(seed: int, size: Size, own_prompt: bool = True) -> Evidence:
    rng, task, tasks = np.random.default_rng(seed), SineTask(), size.pick(8, 48, 1000)
    T, queries = task.operators(rng, tasks), task.queries(rng, tasks, 50)
    few, many = size.pick([SHORT], [1, 2, SHORT], [1, 2, 4, SHORT]), [SHORT, 128, 2000, LONG]
    identity = Baseline(np.eye(task.d), np.linalg.inv(task.root**2))
    figures, plots, tables = [], [], []
    for data, level in {"exact": 0.0, "noisy": NOISE}.items():
        prompts = {m: task.prompts(rng, T, m, level) for m in sorted({*few, 4, 16, *many})}
        predictions = {("no prompt: a = V = 1", 0): queries @ task.nominal.T}
        for m in many:
            predictions["one layer, P = I and Q = inverse of F", m] = identity(prompts[m].moment, queries)
        for norm, model in _fitted(rng, size, level).items():
            predictions[f"one layer, P and Q fitted in {norm}", LONG] = model(prompts[LONG].moment, queries)
        for m in (4, SHORT, 16, 128):
            f, u = prompts[m].loads, prompts[m].solutions
            ridge = task.d * task.sigma(level) ** 2 * np.sum(f**2, axis=(1, 2)) / np.sum(u**2, axis=(1, 2))
            predictions["family-free", m] = family_free(f, u, queries, ridge)
        for m in few:
            given = prompts[m] if own_prompt else task.prompts(rng, np.roll(T, 1, axis=0), m, level)
            predictions["weak form", m] = task.weak_form(given, queries, _head(level))

        errors = {row: task.errors(predicted, queries @ T.mT) for row, predicted in predictions.items()}
        rows = [(*row, by_norm["L2"].mean(), by_norm["H1"].mean()) for row, by_norm in errors.items()]
        tables.append(Table(f"Mean relative error, {data} solutions", ["method", "pairs", *task.norms], rows))
        for norm in task.norms:
            in_norm = {row: by_norm[norm] for row, by_norm in errors.items()}
            best = min((error for (_, m), error in in_norm.items() if m == LONG), key=np.mean)
            name = f"{data}, {norm}: error with 8 pairs over the one-layer model's best with 32,000"
            figures.append(ratio_figure(name, in_norm["weak form", SHORT], best, at_most=1.0))
            plots.append(_errors_plot(data, norm, in_norm))
    return Evidence(
        figures,
        plots,
        tables,
        method=f"{SINE_TASK}Here $d = 32$, with {tasks} tasks of 50 queries. Noise on $u$ is white, at 1% of its rms "
        "entry. The fitted $P$ and $Q$ minimise the closed-form risk at 32,000 pairs over other tasks, by "
        "alternating least squares, which finds a local optimum. The family-free estimator is $[u_i] "
        r"[f_i]^+ f$, with the ridge $d\,\sigma^2 \sum |f_i|^2 / \sum |u_i|^2$ under noise. "
        f"{WEAK_FORM}The one-layer model is not told the family.",
    )


def _errors_plot(data: str, norm: str, errors: dict[tuple[str, int], NDArray]) -> Plot:
    ignored, *methods = dict.fromkeys(method for method, _ in errors)
    series = [Series(ignored, [1, LONG], [errors[ignored, 0].mean()] * 2, style="predicted")]
    for method in methods:
        curve = {m: error for (name, m), error in errors.items() if name == method and error.mean() > 1e-9}
        series.append(measured(method, list(curve), list(curve.values())))
    title = f"The task of Cole et al., {data} solutions"
    return Plot(f"baseline-{data}-{norm.lower()}", title, "pairs $m$", f"relative {norm} error", series)


def shift(seed: int, size: Size, constructed: bool = True) -> Evidence:
    rng, tasks, home = np.random.default_rng(seed), size.pick(12, 32, 1000), SineTask()
    fitted, shifts, errors = _fitted(rng, size, NOISE), {"none": home, **SHIFTS}, {}
    for name, task in shifts.items():
        same = np.random.default_rng([seed, 1])  # the same draws, rescaled
        T, queries = task.operators(same, tasks), task.queries(same, tasks, 50)
        short, long = (task.prompts(same, T, pairs, NOISE) for pairs in (SHORT, LONG))
        score = partial(task.errors, exact=queries @ T.mT)
        errors[name, WEAK] = score(home.weak_form(short, queries, _head(NOISE)))
        errors[name, ONE_LAYER] = {norm: score(fitted[norm](long.moment, queries))[norm] for norm in fitted}
        errors[name, "no prompt"] = score(queries @ home.nominal.T)
    figures, checked = [], WEAK if constructed else ONE_LAYER
    for name, norm in product(SHIFTS, home.norms):
        after, before = errors[name, checked][norm], errors["none", checked][norm]
        label = f"{name}, {norm}: error over that without a shift"
        figures.append(ratio_figure(label, after, before, at_most=2.0))
    rows = [[*row, *(error.mean() for error in by_norm.values())] for row, by_norm in errors.items()]
    series = [
        measured(method, range(len(shifts)), [errors[name, method]["H1"] for name in shifts])
        for method in (WEAK, ONE_LAYER, "no prompt")
    ]
    title, xlabel = "Fixed weights under shifts", "shift: none, fields, load size, roughness"
    return Evidence(
        figures,
        [Plot("baseline-shift", title, xlabel, "relative H1 error", series, xscale="linear")],
        [Table("Mean relative error", ["shift", "method", *home.norms], rows)],
        method=f"{SINE_TASK}Here $d = 32$, with {tasks} tasks of 50 queries and 1% noise on $u$. The rougher "
        "loads have deviations that fall as $1/k$ instead of $1/k^2$. No weight changes with the shift. "
        f"{WEAK_FORM}The one-layer model is fitted to its closed-form risk in each norm.",
    )


CLAIMS = [
    Claim(
        id="baseline.comparison",
        statement="On the elliptic task of Cole et al., the constructed transformer, which is told the "
        "family, has a smaller error with 8 pairs than the one-layer model with 32,000. That is so in $L^2$ "
        "and $H^1$, with exact solutions and with 1% noise.",
        source="Compares with the model of Cole et al. (arXiv:2409.12293), on the task of their public code",
        origin=Origin.OURS,
        measure=comparison,
        control=partial(comparison, own_prompt=False),
        proof="baseline-risk",
    ),
    Claim(
        id="baseline.shift",
        statement="Constructed weights keep their error, to within a factor 2 in $L^2$ and $H^1$, when the "
        "fields double, when the loads triple, and when the loads become rougher.",
        source="Task shift and source shift, on the task of Cole et al. (arXiv:2409.12293)",
        origin=Origin.OURS,
        measure=shift,
        control=partial(shift, constructed=False),
        proof="baseline-risk",
    ),
]
