"""The whole answer for one task: the fit, its model check, the mesh's error, maps and predictions."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from elliptic.arrays import Array, batches
from elliptic.elements import FiniteElements
from elliptic.family import EllipticFamily
from elliptic.laplace.model import FieldModel
from elliptic.laplace.recovery import Prior, Recovery, recover
from elliptic.laplace.state import Task
from elliptic.mesh_error import CLEARLY, DOUBT, ROUGH_DOUBT, Defects, MeshError, estimators
from elliptic.model_check import ModelCheck, check_residual
from elliptic.nodal import Loads, load_vectors
from elliptic.threads import one_thread
from iclpde_errors import InputError

PROBES = 8  # rows of the law outside the subspace, whose effect on the data is measured


@dataclass(frozen=True, eq=False)
class FieldInversion:
    """`predictions` and their `stderr` are (new sources, unknowns). `fit.root` includes the mesh's error."""

    fit: Recovery
    model_check: ModelCheck
    mesh_error: MeshError
    predictions: Array
    stderr: Array

    @property
    def relative_misfit(self) -> float:
        misfit, data = self.fit.mode.misfit, self.fit.mode.misfit.data
        residual = misfit.residual[data.seen] / data.weights[data.seen]
        return float(np.linalg.norm(residual) / np.linalg.norm(data.given[data.seen]))

    def coefficients(self) -> tuple[Array, Array, Array]:
        """Those of all the modes, their covariance, and as rows the changes that the data do not determine.

        A field's projection on its part's modes is counted with them, since the data cannot tell the two apart.
        """
        fit, model = self.fit, self.fit.model
        chosen, projection = np.r_[*map(model.coefficient_span, model.unknowns)], model.onto_modes()
        spectrum, root = fit.mode.spectrum, fit.root @ projection.T
        covariance = root.T @ root
        unseen = (spectrum.strengths < fit.mode.sigma**2) & (len(chosen) == model.size) & (not fit.learned)
        null_directions = spectrum.axes.T[unseen] @ fit.basis.rows[:, chosen]
        return (
            projection @ fit.theta,
            covariance if self.model_check.passed else covariance * np.nan,
            null_directions,
        )

    @one_thread()
    def cell_means(self, part: str) -> tuple[Array, Array]:
        """The mean of a, V or the source in each cell, and its standard error: NaN if the model check failed."""
        model, root = self.fit.model, self.fit.root
        values, shares = (
            model.values(part, self.fit.theta),
            model.space.weights / model.space.weights.sum(1)[:, None],
        )
        stderr = np.zeros(len(shares))
        if part in model.tables:
            slopes = shares * values if model.unknowns[part].log else shares
            starts = np.arange(len(shares) + 1) * shares.shape[1]
            by_cell = sparse.csr_array((slopes.ravel(), np.arange(slopes.size), starts)) @ model.tables[part]
            columns = np.ascontiguousarray(root[:, model.spans[part]].T)
            for cells in batches(len(shares), len(root)):
                stderr[cells] = np.linalg.norm(by_cell[cells] @ columns, axis=1)
        return np.sum(shares * values, 1), stderr if self.model_check.passed else stderr * np.nan


@one_thread()
def invert(
    model: FieldModel, task: Task, prior: Prior | None = None, new_sources: Loads | None = None
) -> FieldInversion:
    """A learned law was fitted on this mesh and has taken up its error, so only other fits are corrected for that."""
    fit, error, doubt = recover(model, task, prior), MeshError("unknown"), 0.0
    defects = None if fit.learned else _estimator(fit)
    if defects:
        fit, error, doubt = _with_mesh_error(fit, defects)
    new_loads = load_vectors(model.space, new_sources or Loads())
    predictions, stderr = fit.predict(new_loads)
    if defects and error.kind == "corrected" and len(new_loads):
        predictions += defects.at(np.zeros(0), new_sources, new_loads, None)[0]
    if not (
        check := _check(fit, doubt)
    ).passed:  # a new solution may be off by the same share as the fitted ones
        share = np.sqrt(fit.mode.misfit.squared) / np.linalg.norm(task.data.weights * task.data.values)
        stderr = np.hypot(stderr, share * np.sqrt(np.mean(predictions**2, 1, keepdims=True)))
    return FieldInversion(fit, check, error, predictions, stderr)


def _check(fit: Recovery, doubt: float) -> ModelCheck:
    """A misfit is forgiven as far as the directions outside the subspace, or round-off, could explain it."""
    mode, data = fit.mode, fit.mode.misfit.data
    unresolved = (
        np.trace(mode.misfit.gram(fit.rest[:PROBES])) * len(fit.rest) / PROBES if len(fit.rest) else 0.0
    )
    doubt += 2 * np.sqrt(unresolved) + 10 * mode.spectrum.least_sigma * np.sqrt(mode.quadratic.count)
    freedom = mode.quadratic.count - mode.spectrum.determined(mode.sigma)
    check = check_residual(
        mode.misfit.residual, data.weights, data.places, freedom, doubt=doubt, stated=data.stated
    )
    return check if check.passed or mode.converged else replace(check, cause="limits")


def _estimator(fit: Recovery) -> Defects | None:
    """The quickest way to the mesh's error, for the equation with the fitted coefficients."""
    if not isinstance(fit.model.space, FiniteElements) or fit.mode.misfit.task.sources is None:
        return None
    fields = {part: fit.model.function(part, fit.theta) for part in fit.model.unknowns}
    return estimators(EllipticFamily.from_terms(fit.model.space, {part: [f] for part, f in fields.items()}))[
        0
    ]


def _with_mesh_error(plain: Recovery, defects: Defects) -> tuple[Recovery, MeshError, float]:
    """The likelier of the fits to u and to u less the mesh's error, with their difference as one more error; and the
    norm of the misfit that the mesh may still leave."""
    task, data = plain.mode.misfit.task, plain.mode.misfit.data
    try:
        [defect] = defects.at(
            np.zeros(0), task.sources, task.loads, None if data.probe is None else data.places
        )
    except InputError:  # a fit at the edge of the admissible set may leave it in a finer space
        return plain, MeshError("unknown"), 0.0
    corrected = plain.refit(replace(task, data=replace(data, values=(data.values - defect) * data.seen)))
    size = float(np.linalg.norm(data.weights * defect))
    doubt, excess = (ROUGH_DOUBT if defects.rough else DOUBT) * size, plain.mode.cost - corrected.mode.cost
    if (
        excess < -CLEARLY
        and plain.mode.sigma**2 < corrected.mode.sigma**2 - (DOUBT * size) ** 2 / data.seen.sum()
    ):
        return plain, MeshError("absent"), DOUBT * doubt
    shift = corrected.theta - plain.theta
    error = MeshError("corrected" if excess > 0 else "included", shift)
    return replace(corrected if excess > 0 else plain, shifts=shift[None]), error, 3 * doubt
