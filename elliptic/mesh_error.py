"""The mesh's share of an inversion's error. A defect is the PDE's solution less the mesh's own."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from elliptic.arrays import Array
from elliptic.elements import FiniteElements
from elliptic.family import EllipticFamily, predict
from elliptic.gauss_newton import Descent
from elliptic.local_error import local_defect
from elliptic.nodal import AtNodes, Loads, at_all_nodes
from elliptic.refinement import Refinement

# Unknowns of the finer space, by dimension: up to which it is always used, and used if the mesh's error matters.
CHEAP, AFFORDABLE = {1: 20_000, 2: 20_000, 3: 12_000}, {1: 200_000, 2: 200_000, 3: 50_000}
CLEARLY = 9  # noise variances: three deviations
DOUBT, ROUGH_DOUBT = 0.1, 0.4  # the share of a defect that may well be wrong


@dataclass(frozen=True, eq=False)
class MeshError:
    """`shift` is how far the defect moves each coefficient, where the error bars include that.

    The estimate is "corrected" by it, or has it only "included" in the error bars. It is "absent" from data that
    were simulated on this very mesh, and "unknown" where it could not be estimated.
    """

    kind: Literal["corrected", "included", "absent", "unknown"]
    shift: Array | None = None


@dataclass(frozen=True, eq=False)
class Defects:
    """From a solve in a finer space, or if they are `rough`, from the solution's own derivatives."""

    family: EllipticFamily
    space: FiniteElements
    rough: bool

    def at(self, z: Array, sources: Loads | None, loads: Array, sensors: Array | None) -> list[Array]:
        """One for each way to read the loads, if their `sources` are not known."""
        space = self.space
        if self.rough:
            f = None if sources is None else sources.f
            table = at_all_nodes(space, f.values) if isinstance(f, AtNodes) else None
            return [local_defect(self.family, z, loads, table, sensors)]
        own = predict(self.family, z, loads)
        own = own if sensors is None else space.evaluate(space.probe(sensors, fixed=True), own, loads)
        finer = self._finer
        family = finer.family_at(self.family, z)
        probe = finer.space.probe(space.nodes if sensors is None else sensors, fixed=True)
        readings = finer.readings(loads) if sources is None else [finer.loads(sources)]
        strengths = z[self.family.source_part]
        return [finer.space.evaluate(probe, predict(family, strengths, f), f) - own for f in readings]

    @cached_property
    def _finer(self) -> Refinement:
        return Refinement(self.space, *self.space.enrichment)


def estimators(family: EllipticFamily) -> list[Defects]:
    """In the order in which to try them."""
    space = family.space
    if not isinstance(space, FiniteElements):
        return []
    anywhere = all(np.ndim(field) < 2 for fields in family.terms.values() for field in fields)  # type: ignore[arg-type]
    unknowns = space.size * 2**space.dimension if anywhere else np.inf
    rough = [Defects(family, space, rough=True)] * (unknowns > CHEAP[space.dimension])
    return rough + [Defects(family, space, rough=False)] * (unknowns <= AFFORDABLE[space.dimension])


@dataclass(frozen=True, eq=False)
class Choice:
    """The `plain` fit to u, and that `corrected` by the defect numbered `reading`. The rows of `errors` are errors in z
    that the covariance must add."""

    plain: Descent
    corrected: Descent
    error: MeshError
    errors: Array
    rough: bool = False
    reading: int = 0

    @property
    def fit(self) -> Descent:
        return self.corrected if self.error.kind == "corrected" else self.plain

    @property
    def defect(self) -> float:
        """Its whitened norm."""
        plain, corrected = self.plain.misfit, self.corrected.misfit
        return float(np.linalg.norm((plain.data.values - corrected.data.values) * plain.noise.weights))

    @property
    def doubt(self) -> float:
        """The norm of the whitened misfit that the mesh may leave. It grows with the part that z cannot follow."""
        unfitted = float(np.linalg.norm(self.plain.misfit.whitened - self.corrected.misfit.whitened))
        share = DOUBT**2 if self.error.kind == "absent" else ROUGH_DOUBT if self.rough else DOUBT
        return share * (self.defect + 3 * unfitted)

    @property
    def covariance(self) -> Array:
        """A rough defect may be off in any direction, so its size counts too."""
        size = ROUGH_DOUBT * self.defect * (self.rough and self.error.shift is not None)
        return self.errors.T @ self.errors + size**2 * self.fit.information.inverse

    @property
    def matters(self) -> bool:
        """Whether a better defect could change the result."""
        return self.error.kind != "absent" and self.defect**2 > self.fit.variance


def closest(plain: Descent, corrected: list[Descent], rough: bool, may_be_absent: bool = True) -> Choice:
    """Of the fit to u and those to u less each defect, all under one model of the noise."""
    none = np.zeros((0, len(plain.z)))
    if not corrected:
        return Choice(plain, plain, MeshError("unknown"), none)
    reading = int(np.argmin([fit.misfit.squared for fit in corrected]))
    best = corrected[reading]
    if best.converged < plain.converged:
        return Choice(plain, best, MeshError("unknown"), none)

    def excess(fit: Descent) -> float:
        return fit.misfit.squared - best.misfit.squared

    shift, round_off = best.z - plain.z, 1e4 * plain.round_off
    error = MeshError("corrected" if excess(plain) > round_off else "included", shift)
    choice = Choice(plain, best, error, shift[None], rough, reading)
    doubt = CLEARLY * np.nan_to_num(best.variance) + (DOUBT * choice.defect) ** 2 + round_off
    if may_be_absent and excess(plain) < -doubt:
        return replace(choice, error=MeshError("absent"), errors=none)
    # A reading that fits about as well could be the right one, so its distance counts as an error too.
    return replace(
        choice, errors=np.array([shift, *(fit.z - best.z for fit in corrected if excess(fit) <= doubt)])
    )
