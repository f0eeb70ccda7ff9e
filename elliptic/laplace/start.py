"""Where a fit starts, whatever the units: constant coefficients of the right size, and a wide law around them."""

import numpy as np

from elliptic.arrays import Array
from elliptic.laplace.model import FieldModel
from elliptic.laplace.posterior import Noise
from elliptic.laplace.state import Misfit, Task
from iclpde_errors import InputError

WIDE = 3.0  # the deviation of a mode at its peak, in its part's units
RESCALINGS = 8


def first_guess(model: FieldModel, task: Task) -> Array:
    """Scaling a and V by s turns u into u_0 + w / s, so two solves give the s that fits the data best."""
    scale, best = 1.0, Misfit(model, _at_scale(model, 1.0), task)
    space = model.space
    driven = space.split_loads(task.loads)[0].any() or model.known_load.any() or space.robin.nnz
    for _ in range(RESCALINGS if driven and model.unknowns["a"].modes else 0):
        try:
            w = 2 * (best.residual - Misfit(model, _at_scale(model, 2 * scale), task).residual)
            size = np.vdot(w, w) or 1e-300
            unseen = size < 1e-4 * best.squared  # then make w large enough to tell, whatever the misfit
            factor = (
                np.sqrt(0.01 * best.squared / size) if unseen else abs(1 - np.vdot(best.residual, w) / size)
            )
            trial_scale = scale / np.clip(factor, 1e-6, 1e6)
            trial = Misfit(model, _at_scale(model, trial_scale), task)
        except InputError:  # a or V is out of bounds there
            break
        if not (trial.squared < 0.99 * best.squared or (unseen and trial.squared < 1.5 * best.squared)):
            break
        scale, best = trial_scale, trial
    return best.state.theta


def units(misfit: Misfit) -> dict[str, float]:
    """For each part, a change of g that changes u by about its own size."""
    model, data, (a, V) = misfit.state.model, misfit.data, misfit.state.values.values()
    response = data.weights * data.observe(misfit.state.solve(model.space.load(1.0)[None]))
    sizes = {
        "source": _variation(misfit.task) / (np.sqrt(np.mean(response[data.seen] ** 2)) or 1.0),
        "a": a.mean(),
        "V": abs(V).mean() + a.mean() * _least_curvature(model),
    }
    return {part: 1.0 if model.unknowns[part].log else float(size) for part, size in sizes.items()}


def wide_rows(model: FieldModel, part: str, unit: float) -> Array:
    """Combinations of the part's modes that are orthogonal on the domain, and each as large as is plausible."""
    table = model.tables[part][:, : len(model.unknowns[part].modes)]
    gram = (table.T @ table.multiply(model.space.weights.reshape(-1, 1))).toarray()
    lengths = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1.0))
    sizes, vectors = np.linalg.eigh(gram / lengths / lengths[:, None])
    rows = vectors / np.sqrt(np.where(sizes > 1e-13, sizes, 1.0)) @ vectors.T / lengths
    peaks = np.array([abs(table @ row).max() for row in rows])
    return WIDE * unit * rows / np.where(peaks > 0, peaks, 1.0)[:, None]


def vague_noise(task: Task) -> Noise:
    """A stated level is trusted until the data refute it. Otherwise, think of 1% within a factor of ten."""
    return Noise(1.0, 0.1) if task.data.stated else Noise(0.01 * _variation(task), 2.0)


def _variation(task: Task) -> float:
    data = task.data
    centred = data.weights * (data.values - np.average(data.values, weights=data.weights**2))
    return float(np.sqrt(np.mean(centred[data.seen] ** 2)) or abs(data.weights * data.values).max() or 1.0)


def _least_curvature(model: FieldModel) -> float:
    """About the least eigenvalue of the Laplacian, and so the V / a at which V begins to matter."""
    return float(
        np.sum(np.pi**2 / np.ptp(model.space.points.reshape(model.space.dimension, -1), axis=1) ** 2)
    )


def _at_scale(model: FieldModel, scale: float) -> Array:
    """theta for which the modes come nearest to scaling a by `scale`, and to a V that matches it."""
    theta = np.zeros(model.size)

    def reach(part: str, g: Array | float) -> None:
        if count := len(model.unknowns[part].modes):
            rows = wide_rows(model, part, 1.0)
            table = model.tables[part][:, :count]
            gram = rows @ (table.T @ table).toarray() @ rows.T
            sums = rows @ (table.T @ np.broadcast_to(g, table.shape[0]))
            theta[model.coefficient_span(part)] = np.linalg.lstsq(gram, sums, rcond=1e-12)[0] @ rows

    a, V = model.known["a"], model.known["V"]
    if model.unknowns["a"].log:
        reach("a", np.log(scale))
    else:
        reach("a", (scale - 1) * a if a.min() > 0 else scale * (abs(a).max() or 1.0) - a)
    matching = model.values("a", theta).mean() * _least_curvature(model)
    if model.unknowns["V"].log and matching > 0:
        reach("V", np.log(matching / V.mean()))
    elif model.space.floating and V.min() <= 0:
        reach("V", matching - V)
    return theta
