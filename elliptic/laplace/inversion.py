"""The whole answer for one task: the fit, its model check, the mesh's error, maps and predictions."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from elliptic.arrays import Array, Mask, batches
from elliptic.elements import FiniteElements
from elliptic.family import EllipticFamily
from elliptic.fitting import MOST_REFITS
from elliptic.laplace.model import FieldModel
from elliptic.laplace.recovery import Prior, Recovery, recover
from elliptic.laplace.state import Task
from elliptic.mesh_error import CLEARLY, DOUBT, ROUGH_DOUBT, Defects, MeshError, estimators
from elliptic.model_check import ModelCheck, check_residual
from elliptic.nodal import Loads, load_vectors
from elliptic.outliers import outliers
from elliptic.threads import one_thread
from iclpde_errors import InputError

PROBES = 8  # rows of the law outside the subspace, whose effect on the data is measured


@dataclass(frozen=True, eq=False)
class FieldInversion:
    """`predictions` and their `stderr` are (new sources, unknowns). `fit.root` includes the mesh's error.

    `left_out` marks the gross outliers among the values of u.
    """

    fit: Recovery
    model_check: ModelCheck
    mesh_error: MeshError
    predictions: Array
    stderr: Array
    left_out: Mask

    @property
    def relative_misfit(self) -> float:
        misfit, data = self.fit.mode.misfit, self.fit.mode.misfit.data
        residual = misfit.residual[data.seen] / data.weights[data.seen]
        return float(np.linalg.norm(residual) / np.linalg.norm(data.given[data.seen]))

    @property
    def parts(self) -> Array:
        """The name of the part that each coefficient belongs to."""
        return np.array(
            [part for part, unknown in self.fit.model.unknowns.items() for _ in unknown.modes], str
        )

    def coefficients(self) -> tuple[Array, Array, Array]:
        """Those of all the modes, their covariance, and as rows the changes that the data do not determine.

        A field's projection on its part's modes is counted with them, since the data cannot tell the two apart.
        """
        fit, model = self.fit, self.fit.model
        projection = model.onto_modes()
        root = fit.root @ projection.T
        covariance = root.T @ root * (1.0 if self.model_check.passed else np.nan)
        return projection @ fit.theta, covariance, self._null_directions()

    @cached_property
    def undetermined(self) -> Mask:
        """Whether the null directions make up most of each coefficient's error."""
        _, covariance, null_directions = self.coefficients()
        return np.linalg.norm(null_directions, axis=0) > np.sqrt(np.diag(covariance)) / 2

    def _null_directions(self) -> Array:
        """Changes of the coefficients that keep over half of the variance that their wide law gives them."""
        fit, spectrum = self.fit, self.fit.mode.spectrum
        rows = spectrum.axes.T @ fit.basis.rows @ fit.model.onto_modes().T
        wide = np.linalg.norm(rows, axis=0)
        unseen = rows[(spectrum.strengths < fit.mode.sigma**2) & (not fit.learned)]
        _, shares, directions = np.linalg.svd(unseen / np.where(wide, wide, 1), full_matrices=False)
        return (shares[:, None] * directions * wide)[shares**2 > 0.5]

    @one_thread()
    def cell_means(self, part: str) -> tuple[Array, Array]:
        """The mean of a, V or the source in each cell, and its standard error.

        That is NaN if the model check failed, or if the data leave one of the part's coefficients undetermined.
        """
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
        known = self.model_check.passed and not self.undetermined[self.parts == part].any()
        return np.sum(shares * values, 1), stderr if known else stderr * np.nan


@one_thread()
def invert(
    model: FieldModel, task: Task, prior: Prior | None = None, new_sources: Loads | None = None
) -> FieldInversion:
    """A learned law was fitted on this mesh and has taken up its error, so only other fits are corrected for that."""
    fit, error, doubt = _without_outliers(model, task, prior), MeshError("unknown"), 0.0
    left_out, task = task.data.seen & ~fit.mode.misfit.data.seen, fit.mode.misfit.task
    defects = None if fit.learned else _estimator(fit)
    if defects:
        fit, error, doubt = _with_mesh_error(fit, defects)
    new_loads = load_vectors(model.space, new_sources or Loads())
    predictions, stderr = fit.predict(new_loads)
    if defects and error.kind == "corrected" and len(new_loads):
        predictions += defects.at(np.zeros(0), new_sources, new_loads, None)[0]
    check, share = _check(fit, doubt), prior.unexplained if prior else 0.0
    if not check.passed:
        share = max(
            share, np.sqrt(fit.mode.misfit.squared) / np.linalg.norm(task.data.weights * task.data.values)
        )
    # A new solution may be off by the same share as the fitted ones.
    stderr = np.hypot(stderr, share * np.sqrt(np.mean(predictions**2, 1, keepdims=True)))
    return FieldInversion(fit, check, error, predictions, stderr, left_out)


def _without_outliers(model: FieldModel, task: Task, prior: Prior | None) -> Recovery:
    """The fit, repeated without any values far out of line."""
    data, left_out = task.data, np.zeros_like(task.data.seen)
    for _ in range(1 + MOST_REFITS):
        fit = recover(model, replace(task, data=data.without(left_out)), prior)
        fitted = data.given - data.values + data.observe(fit.mode.misfit.u)
        previous, left_out = left_out, outliers(data.given, fitted, data.places)
        if np.array_equal(left_out, previous):
            break
    return fit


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
    better = replace(task, data=replace(data, values=(data.values - defect) * data.seen))
    if plain.laws and task.sources is not None and np.size(task.sources.points):
        # Near a point source the error is known only roughly, and a field would imitate it. So it counts as noise too.
        weights = data.weights / np.hypot(1, data.weights * defect / plain.mode.sigma)
        corrected = recover(plain.model, replace(better, data=replace(better.data, weights=weights)))
        return (
            corrected,
            MeshError("corrected", corrected.theta - plain.theta),
            float(np.linalg.norm(weights * defect)),
        )
    corrected = plain.refit(better)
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
