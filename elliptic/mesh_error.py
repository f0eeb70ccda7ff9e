"""The mesh's share of an inversion's error. A defect is the PDE's solution less the mesh's own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import expit

from elliptic.arrays import Array
from elliptic.elements import FiniteElements
from elliptic.family import EllipticFamily, predict
from elliptic.gauss_newton import Descent
from elliptic.local_error import local_defect
from elliptic.nodal import AtNodes, Loads, at_all_nodes
from elliptic.refinement import Refinement

# Unknowns of the finer space, by dimension: up to which it is always used, and used if the mesh's error matters.
CHEAP, AFFORDABLE = {1: 20_000, 2: 20_000, 3: 12_000}, {1: 200_000, 2: 200_000, 3: 50_000}
MATTERS = 0.3  # times the variance that the noise gives z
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
    """From a solve in a finer space, or if they are `rough`, from the solution's own derivatives.

    The finer space is the next better one, on a mesh that is halved so many `further` times.
    """

    family: EllipticFamily
    space: FiniteElements
    rough: bool
    further: int = 0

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

    def deeper(self) -> list[Defects]:
        """The one in a space finer still, if that is cheap."""
        cheap = self.space.size * 4**self.space.dimension <= CHEAP[self.space.dimension]
        return [replace(self, further=1)] * (cheap and not self.rough)

    @cached_property
    def _finer(self) -> Refinement:
        halvings, element = self.space.enrichment
        return Refinement(self.space, halvings + self.further, element)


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
class Found:
    """`defects` for each reading of the loads. If there is an `earlier` one, from a less fine space, the step from it
    measures what is still wrong, but for the share `unmeasured` that a table of f leaves open."""

    defects: Sequence[Array] = ()
    rough: bool = False
    earlier: Sequence[Array] = ()
    unmeasured: float = 0.0


@dataclass(frozen=True, eq=False)
class Choice:
    """The `plain` fit to u, and that `corrected` by the defect numbered `reading`, under one model of the noise.

    The mesh adds `covariance` to that of the chosen `fit`, and may leave a whitened misfit of the norm `doubt`.
    """

    plain: Descent
    corrected: Descent
    error: MeshError
    covariance: Array | float = 0.0
    doubt: float = 0.0
    reading: int = 0

    @property
    def fit(self) -> Descent:
        return self.corrected if self.error.kind == "corrected" else self.plain

    @property
    def matters(self) -> bool:
        """Whether the mesh widens the error bars by much."""
        return bool(np.sum(self.covariance * self.fit.gram) > MATTERS * self.fit.variance)


def hopeless(plain: Descent, shifted: Descent) -> bool:
    """Whether u less a defect fits so badly at the plain z that, to first order, no other z brings it near."""
    pull, step = shifted.misfit.gradient, shifted.misfit.whitened - plain.misfit.whitened
    excess = shifted.misfit.squared - pull @ plain.information.inverse @ pull - plain.misfit.squared
    return bool(excess > 2 * (CLEARLY * plain.variance + DOUBT**2 * np.sum(step**2)))


def closest(fits: list[Descent], found: Found, may_be_absent: bool = True) -> Choice:
    """Of the fits to u, to u less each defect, and to u less any earlier one."""
    plain, readings = fits[0], fits[1 : 1 + len(found.defects)]
    if not readings:
        return Choice(plain, plain, MeshError("unknown"))
    reading = int(np.argmin([fit.misfit.squared for fit in readings]))
    best = readings[reading]
    if best.converged < plain.converged:
        return Choice(plain, plain, MeshError("unknown"))

    def excess(fit: Descent) -> float:
        return fit.misfit.squared - best.misfit.squared

    def step_from(fit: Descent) -> tuple[float, float]:
        """The whitened norms of the step in the data, and of the part of it that z cannot follow."""
        step = (fit.misfit.data.values - best.misfit.data.values) * best.misfit.noise.weights
        return float(np.linalg.norm(step)), float(np.linalg.norm(fit.misfit.whitened - best.misfit.whitened))

    (whole, unfitted), shift, round_off = step_from(plain), best.z - plain.z, 1e4 * plain.round_off
    variance, reach = np.nan_to_num(best.variance) + round_off, whole + 3 * unfitted
    signal = float(np.linalg.norm(plain.misfit.data.values * plain.misfit.noise.weights))
    clearly = CLEARLY * variance + (DOUBT * whole) ** 2
    if may_be_absent and excess(plain) < -clearly:
        return Choice(plain, best, MeshError("absent"), doubt=DOUBT**2 * min(reach, signal), reading=reading)
    # `errors` are in z. `size` is that of an error in u of unknown shape, which may move z in any direction.
    if found.earlier:
        step = step_from(fits[-1])[0]
        wrong_choice = expit(-abs(excess(plain)) / (2 * variance)) if excess(plain) > 0 else 0.5
        errors = [best.z - fits[-1].z, np.sqrt(2 * wrong_choice + found.unmeasured**2) * shift]
        size, doubt = (step + found.unmeasured * whole) / 2, 2 * step + found.unmeasured * reach
    else:
        # A reading that fits about as well could be the right one, so its distance counts as an error too.
        errors = [shift, *(fit.z - best.z for fit in readings if excess(fit) <= clearly)]
        size, doubt = ROUGH_DOUBT * whole * found.rough, (ROUGH_DOUBT if found.rough else DOUBT) * reach
    # Near a singular operator the defects are huge, and must not excuse any misfit at all.
    doubt = min(doubt, DOUBT * signal)
    covariance = np.transpose(errors) @ errors + size**2 * best.information.inverse
    error = MeshError("corrected" if excess(plain) > round_off else "included", shift)
    return Choice(plain, best, error, covariance, doubt, reading)
