"""What a tied transformer learns from random weights, held against the constructed one."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import icl_theory as icl
from icl_theory.trained_analysis import Moments, clipped_loss, fit_preconditioner, head_directions
from iclpde.cells import cell_seed, step
from iclpde.claim import Claim, Origin, Size
from iclpde.claims import _training_tasks as small
from iclpde.claims._evidence import mean_figure, ratio_figure
from iclpde.claims._training_tasks import CLIP, DEPTH, K
from iclpde.evidence import Evidence, Figure, Plot, Series, Table, Verdict
from iclpde.study.plots import measured

UNEXPLAINED = 0.25  # the most that Richardson's steps may leave of the network's squared solver error
ALIGNED = 0.9  # the least squared cosine between a head and its nearest eigenvector


def examine(seed: int, heads: str, kind: str, steps: int, constructed: bool) -> dict[str, Any]:
    """Train one network, or construct it with spectral heads, and measure it on fresh tasks."""
    rng = np.random.default_rng(seed)
    training, test = (small.draw_tasks(rng, kind, tasks) for tasks in (4 * steps, 1024))
    rows, moments = test.G.shape[1], Moments.of(test.G, test.b)
    mean_H = icl.normal_matrix(training.G).mean(axis=0) / rows
    eigenvectors = np.linalg.eigh(mean_H)[1]
    reference = icl.RichardsonTransformer(
        small.routing(heads, eigenvectors.T, rows), np.linalg.inv(rows * mean_H) / 2
    ).weights
    model = reference if constructed else small.train_network(rng, heads, training, steps)
    estimates = small.outputs(model, heads, test, 2 * DEPTH)

    imitated = fit_preconditioner(moments, estimates[DEPTH], DEPTH, CLIP)
    best = fit_preconditioner(Moments.of(training.G, training.b), training.z, DEPTH, CLIP)
    gains, directions = abs(np.linalg.eigvals(imitated @ mean_H)), head_directions(model)
    return {
        "network": small.losses(estimates, test),
        "constructed": small.losses(small.outputs(reference, heads, test, 2 * DEPTH), test),
        "trained B": small.losses(
            np.array([moments.richardson(best, L) for L in range(2 * DEPTH + 1)]), test
        ),
        "ridge": small.losses(test.solution, test),
        "unexplained": clipped_loss(estimates[DEPTH], moments.richardson(imitated, DEPTH), CLIP),
        "solver error": clipped_loss(estimates[DEPTH], test.solution, CLIP),
        "kappa": float(np.linalg.cond(mean_H)),
        "preconditioned kappa": float(gains.max() / gains.min()),
        "alignments": _alignments(directions @ eigenvectors),
        "span": float(np.linalg.matrix_norm(directions, ord=-2)),
    }


def _alignments(directions: NDArray) -> NDArray:
    """The squared cosine to the nearest axis."""
    return np.max(directions**2, axis=-1) / np.sum(directions**2, axis=-1)


def _networks(seed: int, size: Size, constructed: bool) -> tuple[dict[str, list[dict[str, Any]]], str]:
    steps, repeats = size.pick(1000, 2000, 20_000), size.pick(1, 1, 2)
    networks = {
        f"{heads}, {kind}": [
            step(
                examine,
                seed=cell_seed(seed, heads, kind, run),
                heads=heads,
                kind=kind,
                steps=steps,
                constructed=constructed,
            )
            for run in range(repeats)
        ]
        for heads, kind in small.SETTINGS[: size.pick(1, 4, 4)]
    }
    sizes = f"Per setting, {repeats} of them trained for {steps} steps on {4 * steps} tasks of 4 pairs. "
    return networks, small.TASKS + small.TRAINING + sizes


def preconditioner(seed: int, size: Size, constructed: bool = False) -> Evidence:
    networks, method = _networks(seed, size, constructed)
    figures, plots, rows, layers = [], [], [], np.arange(2 * DEPTH + 1)
    for setting, runs in networks.items():
        pooled = {name: np.hstack([run[name] for run in runs]) for name in runs[0]}
        kappa, preconditioned = pooled["kappa"].mean(), pooled["preconditioned kappa"].max()
        figures += [
            ratio_figure(
                f"{setting}: share of the solver error that no B explains",
                pooled["unexplained"],
                pooled["solver error"],
                at_most=UNEXPLAINED,
            ),
            Figure(f"{setting}: condition number of B E[H]", preconditioned, at_most=kappa / 2),
        ]
        curves = ("network", "constructed", "trained B")
        risks = [pooled[name][DEPTH].mean() for name in curves]
        rows.append(
            [setting, *risks, pooled["ridge"].mean(), pooled["network"][-1].mean(), kappa, preconditioned]
        )
        series = [measured(name, layers, pooled[name]) for name in curves]
        series.append(
            Series("ridge solution", layers, np.full(len(layers), pooled["ridge"].mean()), style="predicted")
        )
        name, title = f"trained-depth-{setting.replace(', ', '-').lower()}", f"Trained at 3 layers: {setting}"
        plots.append(Plot(name, title, "layers run $L$", "test risk", series, xscale="linear"))
    header = [
        "setting",
        "network",
        "constructed",
        "trained B",
        "ridge",
        "network run for 6 layers",
        "condition of E[H]",
        "of B E[H]",
    ]
    return Evidence(
        figures,
        plots,
        [Table("Test risk at 3 layers, and the effect of the fitted preconditioner", header, rows)],
        method=method + "On 1024 fresh tasks, $B$ is fitted so that 3 Richardson steps come nearest to the "
        "network's output. The mean squared gap that remains is divided by the network's own to the ridge "
        r"solution. The constructed network has $B = (2\,E[H])^{-1}$, and 'trained B' is that network with "
        "only $B$ trained.",
    )


def spectral_heads(seed: int, size: Size, constructed: bool = False) -> Evidence:
    networks, method = _networks(seed, size, constructed)
    found = {setting: np.hstack([run["alignments"] for run in runs]) for setting, runs in networks.items()}
    learned = np.sort(np.hstack(list(found.values())))
    chance = _alignments(np.random.default_rng(seed).standard_normal((100_000, K)))
    shares = np.linspace(0, 1, 101)
    series = [
        Series("trained heads", learned, np.arange(1, len(learned) + 1) / len(learned)),
        Series("random directions", np.quantile(chance, shares), shares, style="predicted"),
        Series("needed of every head", [ALIGNED, ALIGNED], [0, 1], style="bound"),
    ]
    rows = [
        [setting, found[setting].min(), found[setting].mean(), min(run["span"] for run in runs)]
        for setting, runs in networks.items()
    ]
    return Evidence(
        [
            Figure("least squared cosine of a head to its nearest eigenvector", learned[0], at_least=ALIGNED),
            mean_figure(
                "its mean over the heads, against random directions", learned, predicted=chance.mean()
            ),
        ],
        [
            Plot(
                "trained-heads",
                "Alignment of the heads with eigenvectors",
                "squared cosine to the nearest eigenvector",
                "share of heads below",
                series,
                xscale="linear",
                yscale="linear",
            )
        ],
        [
            Table(
                "Head directions (all three are 1 for constructed spectral heads)",
                ["setting", "least squared cosine", "mean", "least singular value of the directions"],
                rows,
            )
        ],
        method=method
        + r"A head's direction $p_h$ is read from its weights: in the first layer, key times value "
        r"contains $(p_h \cdot g_j)\, b_j$. For a constructed head that is its query.",
    )


CLAIMS = [
    Claim(
        id="trained.preconditioner",
        statement="From random weights, the tied transformer learns a preconditioned Richardson step: one "
        "matrix $B$ explains three quarters of its squared distance to the ridge solution, and at least "
        "halves the condition number of $E[H]$.",
        source="Aiad and Han, Section 2 and the end of Appendix D, read as a statement about training",
        origin=Origin.OVER_READING,
        measure=preconditioner,
        control=partial(preconditioner, constructed=True),
        expected=Verdict.FAILS,
        proof="trained-weights",
        counterexample="The nearest Richardson iteration does have a good preconditioner, but the network "
        "is not that iteration. At the depth it was trained for, it beats Richardson's steps with a trained "
        "$B$. Run for twice as many layers, it gets worse, where they keep improving.",
        repair="richardson.contraction",
    ),
    Claim(
        id="trained.spectral-heads",
        statement="From random weights, every head's direction comes to lie along an eigenvector of $E[G^T "
        "G]$, with a squared cosine of at least 0.9.",
        source="Aiad and Han, Section 2, on the useful choice of queries, read as a statement about training",
        origin=Origin.OVER_READING,
        measure=spectral_heads,
        control=partial(spectral_heads, constructed=True),
        expected=Verdict.FAILS,
        proof="trained-weights",
        counterexample="On average the heads lie nearer to eigenvectors than random directions do, but some "
        "lie far from all of them. Nothing forces them closer: any orthonormal directions give the same "
        "exact moment.",
        repair="attention.linear-exact",
    ),
]
