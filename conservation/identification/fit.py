"""Levenberg-Marquardt through the solver, choosing the flux's degree as it goes."""

from typing import NamedTuple

import numpy as np

from conservation.identification.misfit import Misfit
from conservation.identification.model import ALPHA, DEGREE, SPEED, VISCOSITY, Solver, top_speed

DEGREES = np.array([1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32])
INDEPENDENT = 60  # residuals, in effect: a model's errors are strongly correlated
ROUND_OFF = 3e-5  # of float32 and of the time steps
CLOSE = 3e-3  # a misfit, on data in [-1, 1]
SMALL = 0.03  # a change of the residuals over which one Jacobian serves
CLEARLY, NEARLY = 0.7, 1.25  # times a rival's misfit


class Fit(NamedTuple):
    law: np.ndarray
    residuals: np.ndarray
    solver: Solver

    @property
    def error(self) -> float:
        return float(np.abs(self.residuals).mean())


def typical(residuals: np.ndarray) -> float:
    """The size above which a residual counts as an outlier, such as a shock's shape within its cell."""
    return float(2 * np.median(np.abs(residuals)) + 0.3 * np.abs(residuals).mean() + ROUND_OFF)


def degree_of(laws: np.ndarray) -> np.ndarray:
    return ((laws[..., SPEED] != 0) * np.arange(1, DEGREE + 1)).max(axis=-1)


class Linearised:
    """The loss near one law: the log of the mean |residual|^power, a weak prior for smoothness, and a price for
    each degree."""

    def __init__(
        self,
        misfit: Misfit,
        law: np.ndarray,
        r: np.ndarray,
        jacobian: np.ndarray,
        free: np.ndarray,
        power: float,
        price: float,
    ) -> None:
        self.law, self.r, self.free, self.power, self.cells = law, r, free, power, misfit.solver.cells
        self.speed, self.scale = top_speed(law) + 0.1 / self.cells, typical(r) / 2
        self.independent = max(INDEPENDENT, len(r) / 2 * misfit.noisy)
        self.price = price / self.independent
        self.order = np.arange(len(law))
        self.in_flux = self.order < DEGREE
        self.prior = (self.in_flux * self.order**2 / (10 * self.speed)) ** 2 / self.independent
        self.jacobian = jacobian
        size = np.hypot(self.scale, r)
        weighted = self.jacobian * size ** (power - 2) / np.sum(size**power)
        self.hessian = weighted @ self.jacobian.T + np.diag(self.prior)
        self.gradient = weighted @ r + self.prior * law

    def loss(self, laws: np.ndarray, r: np.ndarray) -> np.ndarray:
        data = 2 / self.power * np.log(np.mean(np.hypot(self.scale, r) ** self.power, axis=-1))
        return data + laws**2 @ self.prior + self.price * degree_of(laws)

    def step(self, degree: int, damping: float) -> np.ndarray:
        """The law of that degree after a damped Gauss-Newton step. Damping holds back high degrees most."""
        law, hessian, dropped = self.law, self.hessian, self.in_flux & (degree <= self.order)
        stiffness = (
            np.where(self.in_flux, hessian[0, 0] * (1 + self.order / 3) ** 2, np.diag(hessian)) + 1e-30
        )
        moving, change = self.free & ~dropped, np.where(dropped, -law, 0)
        system = (hessian + damping * np.diag(stiffness))[np.ix_(moving, moving)]
        change[moving] = np.linalg.solve(system, -(self.gradient + hessian @ change)[moving])
        new = law + change
        new[ALPHA] = np.clip(new[ALPHA], law[ALPHA] / 2, np.minimum(2 * law[ALPHA], max(3 * self.speed, 0.5)))
        new[VISCOSITY] = np.clip(new[VISCOSITY], 0, 4 * law[VISCOSITY] + self.speed / self.cells)
        return new if top_speed(new) < 3 * self.speed else law  # a wild step would also be slow to solve

    def worth_trying(self, damping: float) -> list[tuple[int, float]]:
        """Six pairs of degree and damping, which fill one block of the solver's lanes."""
        degrees = DEGREES[self.free[DEGREES - 1]]
        laws = np.array([self.step(degree, damping) for degree in degrees])
        best, second = degrees[np.argsort(self.loss(laws, self.r + (laws - self.law) @ self.jacobian))[:2]]
        same = max(1, int(degree_of(self.law)))
        factors = [(best, 1 / 30), (best, 1), (best, 30), (second, 1), (same, 1), (same, 1000)]
        return [(degree, factor * damping) for degree, factor in factors]


def improve(
    misfit: Misfit,
    law: np.ndarray,
    *,
    iterations: int,
    degree: int = DEGREE,
    viscous: bool = False,
    gain: float = 0.02,
    price: float = 2.0,
    power: float = 1.0,
) -> Fit:
    """Step until the loss falls by less than `gain`.

    A small `power` ignores outliers. It suits only a fit that is already close, since one that is far off would
    write off the rare values of u too.
    """
    solver, law, damping = misfit.solver, misfit.with_dissipation(law), 1e-2
    r = taken_at = misfit(law[None])[0]
    was_free = np.zeros(len(law), bool)
    for _ in range(iterations):
        free = min(degree, 2 * degree_of(law) + 6) > np.arange(len(law))
        free[ALPHA], free[VISCOSITY] = solver.free_alpha, viscous
        if (free & ~was_free).any() or np.abs(r - taken_at).max() > SMALL:
            jacobian, taken_at, was_free = misfit.jacobian(law, free), r, free
        here = Linearised(misfit, law, r, jacobian, free, power, price)
        tried = here.worth_trying(damping)
        laws = np.array([here.step(*choice) for choice in tried])
        residuals = misfit(laws)
        gains = here.loss(law, r) - here.loss(laws, residuals)
        best = gains.argmax()
        if gains[best] > 0:
            law, r = misfit.with_dissipation(laws[best]), residuals[best]
            damping = np.clip(tried[best][1] / 3, 1e-9, 0.03)
        if gains[best] < gain * INDEPENDENT / here.independent:
            break
    return Fit(law, r, solver)
