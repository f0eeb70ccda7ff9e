"""Separate runs of a scheme each have their own dissipation, which a flux of high degree would otherwise soak up."""

from dataclasses import replace

import numpy as np

from conservation.identification.fit import CLEARLY, ROUND_OFF, Fit, improve
from conservation.identification.misfit import Misfit
from conservation.identification.model import ALPHA, VISCOSITY, top_speed, top_speeds


def shared_unless_clearly_worse(conditions: np.ndarray, qois: np.ndarray, own: Fit, noisy: bool) -> Fit:
    """Pairs that do not join up may come from separate runs, or still from one."""
    misfit = Misfit(conditions, qois, replace(own.solver, separate_runs=False))
    law = np.r_[own.law[: ALPHA.start], np.median(own.law[ALPHA])]
    shared = improve(misfit, law, viscous=law[VISCOSITY] > 0, iterations=6)
    return own if not noisy and own.error + ROUND_OFF < CLEARLY * shared.error else shared


def with_typical_dissipation(law: np.ndarray, conditions: np.ndarray) -> np.ndarray:
    """The law with the one dissipation that a run would typically have if it reached all values of u."""
    ratio = np.median(law[ALPHA] / (top_speeds(law, conditions) + 1e-30))
    return np.r_[law[: ALPHA.start], min(ratio, 3) * top_speed(law)]
