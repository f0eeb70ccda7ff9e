"""The mesh's share of an inversion's error, from a solve in a finer space."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from elliptic.arrays import Array
from elliptic.elements import FiniteElements
from elliptic.family import EllipticFamily
from elliptic.gauss_newton import Fit

MOST_UNKNOWNS = {1: 20_000, 2: 20_000, 3: 12_000}  # of the finer space, by dimension
MOST_TABLE = 5 * 10**6  # coefficients times quadrature points
CLEARLY = 9  # noise variances: three deviations
DOUBT = 0.1  # the share of the mesh's error that the finer space may itself get wrong


@dataclass(frozen=True, eq=False)
class MeshError:
    """`shift` is how far the finer space moves each coefficient, where the error bars include that.

    The estimate is "corrected" by it, or has it only "included" in the error bars. It is "absent" from data that
    were simulated on this very mesh, and "unknown" where it could not be estimated.
    """

    kind: Literal["corrected", "included", "absent", "unknown"]
    shift: Array | None = None


def can_refine(family: EllipticFamily) -> bool:
    """Whether a finer space is affordable, and the fields are known there."""
    space = family.space
    return (
        isinstance(space, FiniteElements)
        and not space.curved
        and space.size * 2**space.dimension <= MOST_UNKNOWNS[space.dimension]
        and family.size * space.weights.size <= MOST_TABLE
        and all(np.ndim(field) < 2 for fields in family.terms.values() for field in fields)  # type: ignore[arg-type]
    )


def with_mesh_error(
    plain: Fit, observed: Array, defects: list[Array], fit_to: Callable[[Array], Fit]
) -> tuple[Fit, MeshError, int]:
    """The closest of the fits to u and to u less a defect, with their difference in its error bars.

    A defect is the finer solution less the mesh's own, for one reading of the sources. The number of the best
    reading is returned too.
    """
    defects = [np.where(plain.left_out, 0, defect) for defect in defects]  # so that -999 stays -999
    fits = [fit_to(observed - defect) for defect in defects]
    best = int(np.argmin([fit.sigma for fit in fits]))
    corrected = fits[best]
    if corrected.converged < plain.converged or not np.array_equal(corrected.left_out, plain.left_out):
        return plain, MeshError("unknown"), best

    round_off = 1e-20 * np.sum(observed[~plain.left_out] ** 2)
    doubt = CLEARLY * corrected.sigma**2 + DOUBT**2 * np.sum(defects[best] ** 2) + round_off

    def excess(fit: Fit) -> float:
        """Of its squared misfit over that of the corrected fit."""
        return float((fit.sigma**2 - corrected.sigma**2) * (np.sum(~plain.left_out) - plain.rank))

    explained = plain.noise != "correlated" or plain.sigma < corrected.sigma / 10
    if explained and excess(plain) < -doubt:
        return plain, MeshError("absent"), best
    chosen = corrected if excess(plain) > round_off else plain
    shift = corrected.z - plain.z
    # A reading that fits about as well could be the right one, so its distance counts as an error too.
    errors = np.array([shift, *(fit.z - corrected.z for fit in fits if excess(fit) <= doubt)])
    widened = replace(
        chosen,
        covariance=chosen.covariance + errors.T @ errors,
        stderr=np.hypot(chosen.stderr, np.linalg.norm(errors, axis=0)),
    )
    return widened, MeshError("included" if chosen is plain else "corrected", shift), best
