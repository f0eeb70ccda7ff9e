"""Coefficients with error bars, from solutions observed everywhere or at sensors."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from elliptic.arrays import Array, checked
from elliptic.diagnosis import notes_on
from elliptic.elements import FiniteElements
from elliptic.family import EllipticFamily, predict
from elliptic.gauss_newton import Fit, best_fit
from elliptic.instruments import InnerSolver, direct_solve
from elliptic.mesh_error import MeshError, can_refine, with_mesh_error
from elliptic.nodal import AtNodes, Sources, load_vectors
from elliptic.problem import Box
from elliptic.prompt import Prompt
from elliptic.refinement import Refinement
from elliptic.threads import one_thread
from iclpde_errors import InputError


@dataclass(frozen=True, eq=False)
class Inversion(Fit):
    """A `Fit` whose error bars include the mesh's error. `notes` say what limits its meaning.

    `predictions` (count, d) solve for the new sources, in the finer space if the estimate is corrected.
    """

    mesh_error: MeshError
    relative_misfit: float
    predictions: Array
    notes: list[str]


@one_thread()
def invert(
    family: EllipticFamily,
    loads: ArrayLike | Sources,
    observed: ArrayLike,
    *,
    sensors: ArrayLike | None = None,
    box: Box | None = None,
    solve: InnerSolver = direct_solve,
    new_loads: ArrayLike | Sources = (),
    mesh_error: bool = True,
) -> Inversion:
    """Fit z to `observed`: the solutions (pairs, d), or their values at `sensors` (count, dimension).

    `loads` and `new_loads` are load vectors, or the sources themselves: functions, or `AtNodes(values)`. The fit
    is repeated with the mesh's error taken off u, unless `mesh_error` is False. `solve` computes every step.
    """
    space = family.space
    f, vectors = _given(family, "loads", loads)
    new_f, new_vectors = _given(family, "new_loads", new_loads)
    points = None if sensors is None else checked("sensors", sensors, ("count", space.dimension))
    places = space.nodes if points is None else points
    pairs = Prompt(vectors, checked("observed", observed, (len(vectors), len(places))))
    if not pairs.solutions.any():
        raise InputError("Every observed value of u is 0, which says nothing about the coefficients.")
    family.require_modes()

    def fit_to(u: Array) -> Fit:
        return best_fit(family, Prompt(vectors, u), points, box, solve)

    fit, error, predictions = fit_to(pairs.solutions), MeshError("unknown"), None
    if mesh_error and isinstance(space, FiniteElements) and can_refine(family) and np.isfinite(fit.sigma):
        with suppress(InputError):  # a fit at the edge of the admissible set may leave it in a finer space
            finer = Refinement(space, *space.enrichment)
            finer_family = finer.family(family.terms)

            def solved_finer(z: Array, f: Sources | None, vectors: Array, at: Array) -> list[Array]:
                """For each reading of the sources."""
                readings = finer.readings(vectors) if f is None else [finer.loads(f)]
                probe = finer.space.probe(at)
                return [predict(finer_family, z, reading) @ probe.T for reading in readings]

            own = predict(family, fit.z, vectors)
            own = own if points is None else own @ space.probe(points).T
            defects = [u - own for u in solved_finer(fit.z, f, vectors, places)]
            closest, error_found, reading = with_mesh_error(fit, pairs.solutions, defects, fit_to)
            if error_found.kind == "corrected" and len(new_vectors):
                solutions = solved_finer(closest.z, new_f, new_vectors, space.nodes)
                predictions = solutions[min(reading, len(solutions) - 1)]
            fit, error = closest, error_found
    if predictions is None:
        predictions = predict(family, fit.z, new_vectors) if len(new_vectors) else new_vectors
    misfit = float(np.linalg.norm(fit.residual) / np.linalg.norm(pairs.solutions[~fit.left_out]))
    notes = notes_on(family, pairs, points, box, fit, misfit, predictions)
    return Inversion(
        **vars(fit), mesh_error=error, relative_misfit=misfit, predictions=predictions, notes=notes
    )


def _given(family: EllipticFamily, name: str, loads: ArrayLike | Sources) -> tuple[Sources | None, Array]:
    """The sources, if they are known, and their load vectors."""
    if isinstance(loads, AtNodes) or (isinstance(loads, list | tuple) and all(map(callable, loads))):
        return loads, load_vectors(family.space, loads)
    return None, checked(name, loads, ("pairs", family.rows))  # type: ignore[arg-type]
