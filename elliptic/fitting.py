"""The stages of a fit: outliers, the mesh's error, the model of the noise, and the model check."""

from dataclasses import dataclass, replace

import numpy as np

from elliptic.alternatives import explained
from elliptic.arrays import Array
from elliptic.family import EllipticFamily
from elliptic.gauss_newton import Descent, descend, first_estimate
from elliptic.instruments import InnerSolver
from elliptic.mesh_error import DOUBT, Choice, Defects, Found, closest, hopeless
from elliptic.misfit import Misfit
from elliptic.model_check import ModelCheck, check_residual, either
from elliptic.nodal import AtNodes, Loads
from elliptic.noise import Noise, unequal_noise
from elliptic.observations import Observations
from elliptic.outliers import outliers
from elliptic.problem import Box
from elliptic.projection import nominal
from elliptic.smooth import Patterns
from elliptic.source_noise import Measured, with_source_noise
from iclpde_errors import InputError

MOST_REFITS, MOST_ROUNDS = 5, 8
UNMODELLED = 0.1  # the most variance, beside that of u's noise, that noise on f may leave in other patterns
NEGLIGIBLE = 1e-5  # a misfit this small beside the variation of u says nothing about the noise or the model


@dataclass(frozen=True, eq=False)
class Fitter:
    """`loads` are the load vectors, and `sources` what they were made from, if that is known."""

    family: EllipticFamily
    sources: Loads | None
    loads: Array
    data: Observations
    box: Box | None
    solve: InnerSolver

    def run(self, estimators: list[Defects]) -> tuple[Choice, ModelCheck, Defects | None]:
        """The result, and the last of the `estimators` of the mesh's error that was used.

        Each is better and costlier than the one before, so it is tried only while that error matters.
        """
        data, f = self.data, None if self.sources is None else self.sources.f
        table = np.asarray(f.values) if isinstance(f, AtNodes) else None
        measured = Measured(self.family.space, self.loads, table) if f is None or table is not None else None
        plain = self._without_outliers()
        deeper = estimators[0].deeper() if estimators and f is not None else []
        result, found, z = None, Found(), plain.z
        for estimator in estimators + deeper if np.isfinite(plain.variance) else []:
            try:
                defects = estimator.at(
                    z, self.sources, self.loads, None if data.probe is None else data.places
                )
            except InputError:  # a fit at the edge of the admissible set may leave it in a finer space
                break
            earlier = found.defects if estimator.further else ()
            found = Found(defects, estimator.rough, earlier, unmeasured=DOUBT * (table is not None))
            choice, check = self._best(plain, found, measured)
            result, z = (choice, check, estimator), choice.corrected.z
            if not choice.matters:
                break
        return result or (*self._best(plain, found, measured), None)

    def _without_outliers(self) -> Descent:
        """The fit under the stated noise, or else white noise, repeated without any values far out of line."""
        data, start = self.data, nominal(self.family, self.box)
        left_out = np.zeros(data.values.shape, bool)
        for _ in range(1 + MOST_REFITS):
            noise = Noise(data.weights * ~left_out, least=float(data.stated))
            plain = Misfit(self.family, self.loads, data, noise, start)
            fit = descend(first_estimate(plain, self.box, self.solve), self.box, self.solve)
            previous, left_out = left_out, outliers(data.given, fit.misfit.model, data.places)
            if np.array_equal(left_out, previous):
                break
        return fit

    def _best(self, plain: Descent, found: Found, f: Measured | None) -> tuple[Choice, ModelCheck]:
        """The fit to u, or to u less a defect of the mesh, under the noise that its residual shows.

        If the model then fails its check, what looked like noise is not, and the fit under the first noise is kept.
        """
        versions = [replace(self.data, values=self.data.values - d) for d in (*found.defects, *found.earlier)]
        fits = [plain, *(replace(plain, misfit=replace(plain.misfit, data=data)) for data in versions)]
        if not (found.rough and hopeless(*fits)):  # on a large mesh, a second fit is costly
            fits = self._alike(plain, [self.data, *versions])
        first = closest(fits, found)
        choice, check = self._checked(first, fits, found, f)
        if not check.passed and found.rough and choice.error.kind == "absent":  # it may just fit badly
            fits = self._alike(plain, [self.data, *versions])
            first = closest(fits, found, may_be_absent=False)
            choice, check = self._checked(first, fits, found, f)
        if check.passed:
            return choice, check
        return first, replace(check, cause=self._check(closest([first.fit], Found())).cause or check.cause)

    def _checked(
        self, first: Choice, fits: list[Descent], found: Found, f: Measured | None
    ) -> tuple[Choice, ModelCheck]:
        doubt = first.doubt / np.median(self.data.weights[self.data.seen]) + self._negligible(first.fit)
        fit, patterns = self._with_noise(first.fit, f, doubt)
        if fit is first.fit:
            return first, self._check(first, patterns)
        fits = self._alike(fit, [other.misfit.data for other in fits])
        choice = closest(fits, found, may_be_absent=not found.rough or first.error.kind == "absent")
        check, noise = self._check(choice, patterns), fit.misfit.noise
        if noise.depends_on and not noise.source:
            # A misfit in a few values can pass for their noise. So the first fit is checked too, as if it had only
            # as many values as the noisiest would need to make up its residual.
            variances = noise.weights[noise.weights > 0] ** -2
            check = either(check, self._check(first, share=variances.mean() / variances.max()))
        return choice, check

    def _check(self, choice: Choice, patterns: Patterns | None = None, share: float = 1.0) -> ModelCheck:
        misfit, freedom = choice.fit.misfit, choice.fit.freedom
        whitened, weights = misfit.whitened, misfit.noise.weights
        defect = choice.plain.misfit.whitened - choice.corrected.misfit.whitened
        if choice.error.shift is not None and defect.any():  # at a singularity, more of the same is left
            whitened = whitened - np.clip(np.vdot(defect, whitened) / np.vdot(defect, defect), -2, 2) * defect
            freedom -= 1
        doubt = choice.doubt + self._negligible(choice.fit) * np.median(weights[weights > 0])
        if np.linalg.norm(whitened) <= doubt:
            return ModelCheck(True, 1.0)
        return check_residual(
            whitened,
            weights,
            self.data.places if misfit.noise.patterns is None and share == 1 else None,
            freedom - (1 - share) * misfit.noise.count,
            explained=explained(misfit, patterns or Patterns(misfit), whitened),
            doubt=doubt,
            stated=self.data.stated,
        )

    def _alike(self, fit: Descent, versions: list[Observations]) -> list[Descent]:
        """The fit to each version of the data, under this fit's noise."""
        return [
            fit
            if data is fit.misfit.data
            else descend(replace(fit.misfit, data=data), self.box, self.solve, fit.gram)
            for data in versions
        ]

    def _with_noise(self, fit: Descent, f: Measured | None, doubt: float) -> tuple[Descent, Patterns | None]:
        """Alternate between the noise and z, and return any patterns that belong to the last z.

        `doubt` is the norm of a misfit that may be the mesh's, and so is no evidence about the noise.
        """
        given, patterns = fit.misfit.noise, None
        used = given.weights > 0
        for _ in range(MOST_ROUNDS if fit.freedom > 1 and np.linalg.norm(fit.misfit.residual) > doubt else 0):
            misfit, noise = fit.misfit, given
            if not self.data.stated:
                spare = misfit.spare(fit.gram).clip(1e-6) * used
                on_u = misfit.whitened[:, : used.shape[1]] / np.where(used, misfit.noise.weights, 1)
                squares = on_u**2 + spare * doubt**2 / used.sum()
                variance, depends_on, widening = unequal_noise(
                    squares, spare, np.nan_to_num(misfit.model) * used, self.data.places
                )
                noise = Noise(used / np.sqrt(variance), depends_on=depends_on, widening=widening)
            if f is not None:
                noise = with_source_noise(noise, misfit, patterns := Patterns(misfit), f, doubt)
            if _same(noise, misfit.noise):
                break
            fit, patterns = descend(replace(misfit, noise=noise), self.box, self.solve), None
            if not fit.converged:
                break
        noise = fit.misfit.noise
        if not (noise.source and noise.source.beyond):
            return fit, patterns
        # Noise on f reaches rougher patterns too. They are left out, or if it is slight, it counts as noise on u.
        unmodelled = noise.source.beyond * noise.weights**2
        if np.median(unmodelled[used]) > UNMODELLED:
            noise = replace(noise, patterns=noise.source.patterns, depends_on=())
        else:
            noise = replace(noise, weights=noise.weights / np.sqrt(1 + unmodelled), least=1.0)
        return descend(replace(fit.misfit, noise=noise), self.box, self.solve), None

    def _negligible(self, fit: Descent) -> float:
        u = self.data.given[fit.misfit.noise.weights > 0]
        return float(NEGLIGIBLE * np.linalg.norm(u - u.mean()) + 1e-10 * np.linalg.norm(u))


def _same(one: Noise, other: Noise) -> bool:
    """To within a tenth. The scale counts only if there is noise on f."""
    used = one.weights > 0
    changes = np.log(one.weights[used] / other.weights[used])
    if one.source and other.source:
        return bool(
            changes.std() < 0.1 and abs(changes.mean() + np.log(one.source.sigma / other.source.sigma)) < 0.2
        )
    return bool(
        changes.std() < 0.1 and one.depends_on[:1] == other.depends_on[:1] and one.source is other.source
    )
