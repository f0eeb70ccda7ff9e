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

MOST_UNKNOWNS = {1: 20_000, 2: 20_000, 3: 12_000}  # of the finer space, by dimension
MOST_TABLE = 5 * 10**6  # coefficients times quadrature points
CLEARLY = 9  # noise variances: three deviations
DOUBT = 0.1  # the share of the mesh's error that the finer space may itself get wrong


@dataclass(frozen=True, eq=False)
class MeshError:
    """`shift` is how far the finer space moves each coefficient, where the error bars include that."""

    kind: Literal["corrected", "included", "absent", "unknown"]
    shift: Array | None = None


def with_mesh_error(
    problem: ProblemFile, pairs: Pairs, fit_to: Callable[[Array], Inversion]
) -> tuple[Inversion, MeshError]:
    """The closer of the fits to u and to u less the mesh's error, with their difference in its error bars.

    Data that were simulated on this very mesh have no such error, and show it by favouring the first fit.
    """
    plain = fit_to(pairs.observed)
    defect = _defect(problem, pairs, plain.z) if np.isfinite(plain.sigma) else None
    if defect is None:
        return plain, MeshError("unknown")
    corrected = fit_to(pairs.observed - defect)
    gain = (plain.sigma**2 - corrected.sigma**2) * (np.sum(~plain.left_out) - plain.rank)
    round_off = 1e-20 * np.sum(pairs.observed[~plain.left_out] ** 2)
    explained = plain.noise != "correlated" or plain.sigma < corrected.sigma / 10
    if explained and -gain > CLEARLY * corrected.sigma**2 + DOUBT**2 * np.sum(defect**2) + round_off:
        return plain, MeshError("absent")
    fit, shift = corrected if gain > round_off else plain, corrected.z - plain.z
    mesh_error = MeshError("included" if fit is plain else "corrected", shift)
    covariance = fit.covariance + np.outer(shift, shift)
    return replace(fit, covariance=covariance, stderr=np.hypot(fit.stderr, shift)), mesh_error


def _defect(problem: ProblemFile, pairs: Pairs, z: Array) -> Array | None:
    """The finer space's u less this one's, where u is observed. None on a curved or large mesh."""
    space = problem.domain.space
    large = space.size * 2**space.dimension > MOST_UNKNOWNS[space.dimension]
    if space.curved or large or len(z) * space.weights.size > MOST_TABLE:
        return None
    own = predict(problem.family, z, pairs.loads)
    places = space.nodes if pairs.sensors is None else pairs.sensors
    with suppress(ValueError):  # a fit at the edge of the admissible set may be outside it in the finer space
        finer = problem.refined(*space.enrichment)
        better = predict(finer.family, z, read_loads(finer)) @ finer.domain.space.probe(places).T
        return better - (own if pairs.sensors is None else own @ space.probe(places).T)
    return None
