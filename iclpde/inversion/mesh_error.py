"""The mesh's share of an inversion's error, from one solve in a finer space."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from elliptic import Inversion, predict
from elliptic.arrays import Array
from iclpde.files.pairs import Pairs, read_loads
from iclpde.files.problem import ProblemFile
from iclpde_errors import InputError

MOST_UNKNOWNS = {1: 20_000, 2: 20_000, 3: 12_000}  # of the finer space, by dimension
MOST_TABLE = 5 * 10**6  # coefficients times quadrature points
CLEARLY = 9  # noise variances: three deviations
DOUBT = 0.1  # the share of the mesh's error that the finer space may itself get wrong


@dataclass(frozen=True, eq=False)
class MeshError:
    """`shift` is how far the finer space moves each coefficient, where the error bars include that.

    A corrected estimate belongs to the finer space, so its `predictions` for the new sources are solved there.
    """

    kind: Literal["corrected", "included", "absent", "unknown"]
    shift: Array | None = None
    predictions: Array | None = None


def with_mesh_error(
    problem: ProblemFile, pairs: Pairs, fit_to: Callable[[Array], Inversion]
) -> tuple[Inversion, MeshError]:
    """The closer of the fits to u and to u less the mesh's error, with their difference in its error bars.

    Data that were simulated on this very mesh have no such error, and show it by favouring the first fit.
    """
    plain, space = fit_to(pairs.observed), problem.domain.space
    large = space.size * 2**space.dimension > MOST_UNKNOWNS[space.dimension]
    large = large or len(plain.z) * space.weights.size > MOST_TABLE
    if np.isfinite(plain.sigma) and not (space.curved or large):
        # A fit at the edge of the admissible set may be outside it in the finer space.
        with suppress(InputError):
            return _compared(problem, pairs, plain, fit_to)
    return plain, MeshError("unknown")


def _compared(
    problem: ProblemFile, pairs: Pairs, plain: Inversion, fit_to: Callable[[Array], Inversion]
) -> tuple[Inversion, MeshError]:
    space, finer = problem.domain.space, problem.refined(*problem.domain.space.enrichment)
    loads, new_loads = read_loads(finer)

    def solved_finer(z: Array, loads: Array, places: Array) -> Array:
        return predict(finer.family, z, loads) @ finer.domain.space.probe(places).T

    own = predict(problem.family, plain.z, pairs.loads)
    if pairs.sensors is None:
        defect = solved_finer(plain.z, loads, space.nodes) - own
    else:
        defect = solved_finer(plain.z, loads, pairs.sensors) - own @ space.probe(pairs.sensors).T
    defect[plain.left_out] = 0  # marks for gaps must stay equal to be known as such
    corrected = fit_to(pairs.observed - defect)
    if corrected.converged < plain.converged or not np.array_equal(corrected.left_out, plain.left_out):
        return plain, MeshError("unknown")

    gain = (plain.sigma**2 - corrected.sigma**2) * (np.sum(~plain.left_out) - plain.rank)
    round_off = 1e-20 * np.sum(pairs.observed[~plain.left_out] ** 2)
    explained = plain.noise != "correlated" or plain.sigma < corrected.sigma / 10
    if explained and -gain > CLEARLY * corrected.sigma**2 + DOUBT**2 * np.sum(defect**2) + round_off:
        return plain, MeshError("absent")
    fit, shift = corrected if gain > round_off else plain, corrected.z - plain.z
    if fit is plain:
        mesh_error = MeshError("included", shift)
    else:
        predictions = solved_finer(fit.z, new_loads, space.nodes) if len(new_loads) else None
        mesh_error = MeshError("corrected", shift, predictions)
    covariance = fit.covariance + np.outer(shift, shift)
    return replace(fit, covariance=covariance, stderr=np.hypot(fit.stderr, shift)), mesh_error
