"""Separate runs of a scheme each have their own dissipation, which a flux of high degree would otherwise soak up."""

from dataclasses import replace

import numpy as np

from conservation.identification.fit import CLEARLY, ROUND_OFF, Fit, improve, typical
from conservation.identification.misfit import Misfit
from conservation.identification.model import ALPHA, DEGREE, PARAMETERS, VISCOSITY


def shared_or_own_dissipation(conditions: np.ndarray, qois: np.ndarray, fit: Fit) -> Fit:
    """Pairs that do not join up may come from separate runs, or still from one."""
    shared = improve(
        Misfit(conditions, qois, replace(fit.solver, alpha_by_range=False)),
        fit.law,
        viscous=fit.law[VISCOSITY] > 0,
        iterations=6,
    )
    own = with_own_dissipations(conditions, qois, fit)
    return own if own.error + ROUND_OFF < CLEARLY * shared.error else shared


def with_own_dissipations(conditions: np.ndarray, qois: np.ndarray, fit: Fit, degree: int = DEGREE) -> Fit:
    """Alternate steps on each pair's dissipation and on the law."""
    for _ in range(6):
        nudged = fit.law * np.where(np.arange(PARAMETERS) == ALPHA, 1.05, 1)
        r, moved = Misfit(conditions, qois, fit.solver)(np.array([fit.law, nudged])).reshape(2, len(qois), -1)
        slopes = (moved - r) / 0.05
        weighted = slopes / np.hypot(typical(r), r)
        change = -np.sum(weighted * r, axis=1) / (np.sum(weighted * slopes, axis=1) + 1e-30)
        factors = ((1 + change.clip(-0.3, 1)) * fit.solver.alpha_factors).clip(0.6)
        misfit = Misfit(conditions, qois, replace(fit.solver, alpha_factors=tuple(factors)))
        before, fit = (
            fit,
            improve(misfit, fit.law, degree=degree, viscous=fit.law[VISCOSITY] > 0, iterations=3),
        )
        if fit.error > 0.85 * before.error:
            return min(fit, before, key=lambda fit: fit.error)
    return fit
