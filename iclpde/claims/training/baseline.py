"""The one-layer model of Cole et al. on its own elliptic task: a comparison, and shifts."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from elliptic.published import SineTask
from iclpde.claim import Origin, Size, claim
from iclpde.claims._evidence import ratio_figure
from iclpde.claims.training._settings import SINE_TASK
from iclpde.evidence import Evidence, Plot, Series, Table
from iclpde.study.one_layer import HOME, LONG, NOISE, ONE_LAYER, SHORT, WEAK, compare, fitted, under_shift
from iclpde.study.plots import measured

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


def _training(size: Size) -> tuple[int, int]:
    """The tasks and the sweeps that fit the one-layer model."""
    return size.pick((128, 10), (512, 100), (4096, 3000))


@claim("baseline.comparison", Origin.OURS, control={"own_prompt": False}, proof="baseline-risk")
def comparison(seed: int, size: Size, own_prompt: bool = True) -> Evidence:
    """On the elliptic task of Cole et al., the constructed transformer, which is told the family, has a smaller error
    with 8 pairs than the one-layer model with 32,000. That is so in $L^2$ and $H^1$, with exact solutions and with 1%
    noise.

    Source: Compares with the model of Cole et al. (arXiv:2409.12293), on the task of their public code
    """
    tasks, few = size.pick(8, 48, 1000), size.pick([SHORT], [1, 2, SHORT], [1, 2, 4, SHORT])
    runs = compare(np.random.default_rng(seed), tasks, few, _training(size), own_prompt)
    figures, plots, tables = [], [], []
    for data, errors in zip(["exact", "noisy"], runs, strict=True):
        rows = [(*row, by_norm["L2"].mean(), by_norm["H1"].mean()) for row, by_norm in errors.items()]
        tables.append(Table(f"Mean relative error, {data} solutions", ["method", "pairs", *HOME.norms], rows))
        for norm in HOME.norms:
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


@claim("baseline.shift", Origin.OURS, control={"constructed": False}, proof="baseline-risk")
def shift(seed: int, size: Size, constructed: bool = True) -> Evidence:
    """Constructed weights keep their error, to within a factor 2 in $L^2$ and $H^1$, when the fields double, when the
    loads triple, and when the loads become rougher.

    Source: Task shift and source shift, on the task of Cole et al. (arXiv:2409.12293)
    """
    tasks, models = size.pick(12, 32, 1000), fitted(np.random.default_rng(seed), NOISE, *_training(size))
    errors = {  # every shift rescales the same draws
        name: under_shift(np.random.default_rng([seed, 1]), task, tasks, models)
        for name, task in {"none": HOME, **SHIFTS}.items()
    }
    figures, checked = [], WEAK if constructed else ONE_LAYER
    for name, norm in product(SHIFTS, HOME.norms):
        after, before = errors[name][checked][norm], errors["none"][checked][norm]
        label = f"{name}, {norm}: error over that without a shift"
        figures.append(ratio_figure(label, after, before, at_most=2.0))
    methods = list(errors["none"])
    rows = [(name, m, *(e.mean() for e in errors[name][m].values())) for name, m in product(errors, methods)]
    series = [measured(m, range(len(errors)), [at[m]["H1"] for at in errors.values()]) for m in methods]
    title, xlabel = "Fixed weights under shifts", "shift: none, fields, load size, roughness"
    return Evidence(
        figures,
        [Plot("baseline-shift", title, xlabel, "relative H1 error", series, xscale="linear")],
        [Table("Mean relative error", ["shift", "method", *HOME.norms], rows)],
        method=f"{SINE_TASK}Here $d = 32$, with {tasks} tasks of 50 queries and 1% noise on $u$. The rougher "
        "loads have deviations that fall as $1/k$ instead of $1/k^2$. No weight changes with the shift. "
        f"{WEAK_FORM}The one-layer model is fitted to its closed-form risk in each norm.",
    )
