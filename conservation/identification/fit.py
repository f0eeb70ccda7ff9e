"""One fit and one score: robust Gauss-Newton steps through the solver, towards the law with the most evidence.

The parameters have a Gaussian prior. Its `Structure` says how smooth the flux is and which terms the law has, and
each step chooses it anew. The score is -2 log of the evidence, in Laplace's approximation:

    2 N log(norm of the residuals)  +  |z|^2  +  log det(posterior precision of z)  +  prices,

where z is the law in units of the prior's deviations, and N counts the independent residuals.
"""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from conservation.balance import Correction
from conservation.identification.families import Parts
from conservation.identification.misfit import Misfit
from conservation.identification.norm import Norm

PRICES = (4, 6, 16, 4)  # -2 log of the prior odds of a viscosity, a source, a drift and a kink
STABLE = 0.7  # times the top speed: with less dissipation, shocks break the entropy condition
CAUTION = (
    1.7  # times a deviation. The start is as noisy as the target, which gives 1.4; the rest is for its bias
)
EAGER = 6  # times as much do residuals count during a search, which also looks that many priors ahead
SMALL = 0.03  # a change of the residuals over which one Jacobian serves
DAMPINGS = (1 / 30, 1, 30, 1000)  # times the last one that served, tried side by side


class Structure(NamedTuple):
    smoothness: int = 2  # a row of the family's priors
    viscous: bool = False
    source: int = 0  # terms
    drifts: bool = False
    kinked: bool = False  # a step can lose a kink, but only a rival start can find one


class Linearised:
    """The score near one law, for the structures that differ from its own in one respect."""

    def __init__(
        self,
        misfit: Misfit,
        law: np.ndarray,
        r: np.ndarray,
        structure: Structure,
        power: float,
        flux_only: bool,
        roughest: int,
    ) -> None:
        self.misfit, self.flux_only, self.norm = misfit, flux_only, Norm(power, misfit.windows.floor)
        model, self.scales = misfit.model, misfit.scales(law)
        self.roughest = min(structure.smoothness + (EAGER if misfit.running_sums else 2), roughest)
        widest = Structure(self.roughest, True, model.family.source_sizes[-1], True, structure.kinked)
        self.free = self.deviations([widest])[0] > 0
        self.jacobian = misfit.jacobian(law, self.free)
        self.move_to(law, r)

    def move_to(self, law: np.ndarray, r: np.ndarray) -> None:
        """Keeps the Jacobian, which serves for small changes."""
        self.law, self.r, self.count = (
            law,
            r.ravel(),
            self.norm.independent(r, self.misfit.windows.noise.any()),
        )
        # A search is far from any good law, where the evidence would never pay for the terms that lead to one.
        self.count *= EAGER if self.misfit.running_sums else 1
        self.low, self.high = bounds(self.misfit, law)
        self.weigh(self.r)

    def weigh(self, expected: np.ndarray) -> None:
        """The weights of least squares that match the robust norm at the `expected` residuals."""
        weighted = self.jacobian * (self.count * self.norm.weights(expected))
        self.hessian, self.gradient = weighted @ self.jacobian.T, weighted @ self.r

    def neighbours(self, own: Structure) -> list[Structure]:
        found = [own._replace(smoothness=row) for row in range(self.roughest + 1)]
        if not self.flux_only:
            # Viscosity and a source can stand in for each other, so they change together.
            terms = itertools.product((False, True), self.misfit.model.family.source_sizes)
            found += [own._replace(viscous=viscous, source=source) for viscous, source in terms]
            found += [one._replace(kinked=False) for one in found[: self.roughest + 1]]
            found += [own._replace(drifts=not own.drifts)]
        return list(dict.fromkeys([own, *found]))

    def deviations(self, structures: list[Structure]) -> np.ndarray:
        model = self.misfit.model
        rows, viscous, source, drifts, kinked = np.array(structures).T
        deviations = np.tile(self.scales, (len(structures), 1))
        parts = model.parts(deviations)
        parts.flux[...] *= model.family.priors[rows, None]
        parts.viscosity[...] *= viscous
        parts.source[...] *= np.arange(parts.source.shape[-1]) < source[:, None, None]
        parts.drift[...] *= drifts
        parts.kink[...] *= kinked[:, None]
        return deviations * (model.vector(flux=1) if self.flux_only else 1)

    def precision(self, deviations: np.ndarray, damping: np.ndarray | float = 0.0) -> np.ndarray:
        """Of z."""
        d, identity = deviations[:, self.free], np.eye(len(self.hessian))
        return (
            d[:, :, None] * (self.hessian + identity * np.atleast_2d(damping)[:, None]) * d[:, None]
            + identity
        )

    def best(self, structures: list[Structure], damping: np.ndarray | float) -> np.ndarray:
        """Each structure's law after a damped step. A parameter that passes a bound is held there."""
        deviations, free, here = self.deviations(structures), self.free, self.law[self.free]
        flux = self.misfit.model.vector(flux=1)[free] > 0
        # Damping holds all the flux's terms back alike, even those that the data barely see.
        stiffness = np.where(flux, np.diag(self.hessian)[flux].max(), np.diag(self.hessian))
        damping = np.reshape(damping, (-1, 1)) * stiffness
        laws = np.where(free, 0, self.law if self.flux_only else 0) + 0 * deviations
        for _ in range(2):
            d, offset = deviations[:, free], here - laws[:, free]
            pull = offset @ self.hessian + offset * damping - self.gradient
            stepped = laws.copy()
            stepped[:, free] += (
                d * np.linalg.solve(self.precision(deviations, damping), (d * pull)[..., None])[..., 0]
            )
            bounded = stepped.clip(self.low, self.high)
            if not (passed := bounded != stepped).any():
                break
            laws, deviations = np.where(passed, bounded, laws), np.where(passed, 0, deviations)
        return bounded

    def expected(self, laws: np.ndarray) -> np.ndarray:
        return self.r + (laws - self.law)[..., self.free] @ self.jacobian

    def complexity(self, structures: list[Structure], laws: np.ndarray) -> np.ndarray:
        deviations = self.deviations(structures)
        z = np.divide(laws, deviations, out=np.zeros_like(laws), where=deviations > 0)
        prices = (np.array(structures)[:, 1:] > 0) @ PRICES
        if (
            self.misfit.windows.noise.any()
        ):  # a curved source can gain about this much by damping the starts' noise
            prices = prices + self.count / 20 * np.array(
                [one.source > 1 + len(self.misfit.windows.noise) for one in structures]
            )
        return np.sum(z**2, axis=1) + np.linalg.slogdet(self.precision(deviations))[1] + prices

    def misses(self, r: np.ndarray) -> np.ndarray:
        """The part of the score that the (..., residuals) make."""
        return 2 * self.count * np.log(self.norm(r))

    def score(self, structures: list[Structure], laws: np.ndarray, r: np.ndarray) -> np.ndarray:
        return self.misses(r) + self.complexity(structures, laws)

    def promising(self, structure: Structure, damping: float) -> Structure:
        """The structure that a few reweighted steps on the linearised residuals lead to."""
        for _ in range(3):
            structures = self.neighbours(structure)
            laws = self.best(structures, damping)
            expected = self.expected(laws)
            best = self.score(structures, laws, expected).argmin()
            structure = structures[best]
            self.weigh(expected[best])
        return structure

    def draws(self, structure: Structure, pairs: int, rng: np.random.Generator) -> np.ndarray:
        """Laws from the posterior, in opposite pairs. Each pair has a structure that is drawn by its evidence."""
        structures = self.neighbours(structure)
        laws = self.best(structures, 0.0)
        scores = self.score(structures, laws, self.expected(laws))
        laws[0] = self.law
        shares = np.cumsum(np.exp((scores.min() - scores) / 2))
        chosen = np.searchsorted(shares, (np.arange(pairs) + 0.5) / pairs * shares[-1])
        deviations = self.deviations(structures)[chosen]
        roots = np.linalg.cholesky(self.precision(deviations)).swapaxes(1, 2)
        deviations[:, self.free] *= np.linalg.solve(roots, rng.standard_normal((*roots.shape[:2], 1)))[..., 0]
        return np.vstack([laws[chosen] + sign * CAUTION * deviations for sign in (1, -1)]).clip(
            self.low, self.high
        )


def least_dissipation(law: Parts, speed: np.ndarray) -> np.ndarray:
    return (STABLE - Correction(*law.correction.T).upwind.clip(0, STABLE)) * speed


def bounds(misfit: Misfit, law: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the next step may reach: a law that is stable, and not much slower to solve than this one."""
    model, parts, speed = misfit.model, misfit.model.parts(law), misfit.top_speed(law) + misfit.windows.speed
    least = least_dissipation(parts, misfit.run_speeds(law)) * (model.scheme != "exact")
    reach = 1.5 * model.parts(misfit.scales(law)).correction
    low = model.vector(-np.inf, viscosity=0, dissipation=least, correction=-reach, drift=-0.9)
    most = {
        "viscosity": 4 * parts.viscosity + speed / model.cells,
        "dissipation": 3 * speed + parts.dissipation,
    }
    return low, model.vector(np.inf, correction=reach, drift=0.9, **most)


@dataclass(frozen=True, eq=False)
class Fit:
    misfit: Misfit
    law: np.ndarray
    structure: Structure
    residuals: np.ndarray
    near: Linearised

    @property
    def error(self) -> float:
        return float(np.abs(self.residuals).mean())

    def score(self, norm: Norm, count: float) -> float:
        """For a comparison, in which both sides take the same norm and the same count of independent residuals."""
        complexity = self.near.complexity([self.structure], self.law[None])[0]
        return float(2 * count * np.log(norm(self.residuals.ravel())) + complexity)


def fit(
    misfit: Misfit,
    law: np.ndarray,
    structure: Structure,
    *,
    power: float = 1.0,
    iterations: int = 20,
    gain: float = 1.0,
    flux_only: bool = False,
    roughest: int | None = None,
) -> Fit:
    """Step until the score falls by less than `gain`.

    A small `power` suits only a fit that is already close, since one that is far off would write off the rare
    values of u too. With `flux_only`, the law's other parts stay as they are. `roughest` limits the prior.
    """
    roughest = roughest or len(misfit.model.family.priors) - 1
    law, damping = law.clip(*bounds(misfit, law)), 1e-3
    r = linearised_at = misfit(law[None])[0]
    near = Linearised(misfit, law, r, structure, power, flux_only, roughest)
    stalled = stale = False
    for _ in range(iterations):
        outgrown = structure.smoothness >= near.roughest < roughest
        if outgrown or np.abs(r - linearised_at).max() > (0 if stale else SMALL):
            near, linearised_at = Linearised(misfit, law, r, structure, power, flux_only, roughest), r
        structures = [near.promising(structure, damping / 30)] * (len(DAMPINGS) - 1) + [structure]
        dampings = damping * np.array(DAMPINGS)
        laws = near.best(structures, dampings)
        tame = misfit.top_speed(laws) < 3 * (
            misfit.top_speed(law) + misfit.windows.speed
        )  # else slow to solve
        laws = np.where(tame[:, None], laws, law)
        residuals = misfit(laws)
        sizes = near.misses(np.reshape([r, *residuals], (len(laws) + 1, -1)))
        complexities = near.complexity([structure, *structures], np.vstack([law, laws]))
        # A richer structure has been chosen for where its steps lead, so the first of them need not pay for it.
        own = near.complexity(structures, np.tile(law, (len(laws), 1)))
        own *= np.all(np.array(structures) >= structure, axis=1)
        gains = tame * (sizes[0] - sizes[1:] + np.maximum(complexities[0], own) - complexities[1:])
        best = gains.argmax()
        promised = sizes[0] - near.misses(near.expected(laws[0]))
        if gains[best] > 0:
            law, r, structure = laws[best], residuals[best], structures[best]
        near.move_to(law, r)
        if gains[best] < gain and (stalled or promised < 5 * gain):
            break
        stalled, stale = gains[best] < gain, gains[best] < promised / 2
        damping = float(np.clip(30 * damping if stalled else dampings[best] / 3, 1e-9, 0.03))
    return Fit(misfit, law, structure, r, near)
