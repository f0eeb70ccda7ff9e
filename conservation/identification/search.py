"""Finding the right basin: the weak form for close frames, and a search among cubics for wide ones."""

import numpy as np

from conservation.identification.fit import CLEARLY, CLOSE, ROUND_OFF, Fit, improve
from conservation.identification.misfit import Misfit
from conservation.identification.model import PARAMETERS, VISCOSITY, Solver, top_speed
from conservation.identification.pairs import nearest_shift, wavelength
from conservation.identification.weak_form import weak_form
from conservation.weno import Boundary

COARSE, MEDIUM, FINE = 25, 128, 1024  # cells
# (degree, rounds, starts refined): a stage runs only if those before left much unexplained. Cubics are for
# separate runs: each sees other values of u, which a high degree can fit by a wrong speed for each.
# A round is (wavelengths that the waves may move, draws, starts kept).
Rounds = list[tuple[float, int, int]]
NEAR, FAR, FARTHEST = [(0.4, 96, 2)], [(0.3, 192, 5), (1.5, 768, 8)], [(2.0, 3072, 16)]
STAGES = ((3, NEAR, 1), (3, FAR, 4), (10, NEAR, 1), (3, FARTHEST, 3), (10, FAR, 4))


def _medium_cells(frames: np.ndarray) -> int:
    """The data's own grid, or a coarser one that leaves some 24 cells to a wave."""
    cells, length = MEDIUM, wavelength(frames)
    while cells * length < 24 and cells < FINE:
        cells *= 2
    return min(cells, frames.shape[-1])


def _weak_law(
    conditions: np.ndarray, qois: np.ndarray, boundary: Boundary, viscous: bool = False
) -> np.ndarray:
    """The cubic that solves the weak form."""
    law, length = np.zeros(PARAMETERS), wavelength(conditions)
    G, b = weak_form(conditions, qois, 3, boundary=boundary, waves=round(3 / length), viscous=viscous)
    units = np.array([length] * 3 + [length**2 / 10] * viscous)
    z = units * np.linalg.lstsq(G * units, b, rcond=1e-3)[0].clip(-1, 1)
    law[:3], law[VISCOSITY] = z[:3], max(z[3:].sum(), 0)
    return law


def _slow_first(fits: list[Fit], length: float) -> list[Fit]:
    """Waves that skip a repeat of the pattern fit as well, so a faster law must fit better."""
    return sorted(fits, key=lambda fit: fit.error * (1 + top_speed(fit.law) / length / 4))


def _starts(
    conditions: np.ndarray, qois: np.ndarray, boundary: Boundary, rounds: Rounds, degree: int
) -> list[np.ndarray]:
    """The best few smooth laws that differ, best first."""
    length = wavelength(conditions)
    cells = COARSE if COARSE * length > 8 else _medium_cells(conditions)
    misfit = Misfit(conditions, qois, Solver(cells, boundary), running_sums=True)
    shift, weak = nearest_shift(conditions, qois), _weak_law(conditions, qois, boundary)
    fits = []
    for reach, draws, keep in rounds:
        rng, laws = np.random.default_rng(draws), np.zeros((draws, PARAMETERS))
        laws[:, :3] = rng.uniform(-1, 1, (draws, 3)) * rng.uniform(0, 1, (draws, 1)) * (1, 0.8, 0.5)
        laws *= reach * min(1, 1.4 * length)
        laws[::2, 0] = laws[::2, 0] / 4 + shift
        laws[0] = weak
        laws = laws[np.argsort(np.abs(laws).sum(axis=1))]  # laws of similar speed share a block
        best = misfit.ranked(laws)[:keep]
        fits += [improve(misfit, law, degree=degree, iterations=8, gain=0.05, price=0.6) for law in best]
    distinct: list[Fit] = []
    for fit in _slow_first(fits, length):
        if all(np.abs(fit.residuals - other.residuals).mean() > 0.3 * other.error for other in distinct):
            distinct.append(fit)
    return [fit.law for fit in distinct]


def search(
    conditions: np.ndarray, qois: np.ndarray, boundary: Boundary, good_enough: float, separate_runs: bool
) -> Fit:
    """The best law on the data's own grid, or on a coarser one if that is large."""
    solver = Solver(_medium_cells(conditions), boundary, free_alpha=True, separate_runs=separate_runs)
    plain, sums = Misfit(conditions, qois, solver), Misfit(conditions, qois, solver, running_sums=True)
    length = wavelength(conditions)
    fits: list[Fit] = []
    for degree, rounds, tried in STAGES:
        if degree == 3 and not separate_runs:
            continue
        starts = _starts(conditions, qois, boundary, rounds, degree)[:tried]
        if degree == 3:
            cubic = _slow_first([improve(plain, law, degree=3, iterations=12) for law in starts], length)[0]
            if cubic.error < good_enough:
                return _beyond_cubic(plain, cubic)
            continue
        for law in starts:
            law = improve(sums, law, iterations=10, gain=0.05, price=0.3).law if fits else law
            fits.append(improve(plain, law, iterations=25))
            if fits[-1].error < good_enough:
                return fits[-1]
        best = _slow_first(fits, length)[0]
        if (viscous := _with_viscosity(plain, best.law)).error < good_enough:
            return viscous
    return viscous if viscous.error < CLEARLY * best.error else best


def _beyond_cubic(misfit: Misfit, cubic: Fit) -> Fit:
    """A cubic that leaves something can be a local minimum, so a higher degree also starts afresh."""
    if cubic.error < 2 * ROUND_OFF:
        return cubic
    laws = [cubic.law]
    if cubic.error > CLOSE:
        laws += _starts(misfit.conditions, misfit.qois, misfit.solver.boundary, NEAR, degree=10)[:1]
    return min((improve(misfit, law, iterations=25) for law in laws), key=lambda fit: fit.error)


def _with_viscosity(misfit: Misfit, law: np.ndarray) -> Fit:
    """From that inviscid law, or from the weak form's viscous one if it is closer."""
    weak = _weak_law(misfit.conditions, misfit.qois, misfit.solver.boundary, viscous=True)
    start = misfit.ranked(np.array([law, misfit.with_dissipation(weak)]))[0]
    return improve(misfit, start, viscous=True, iterations=10, gain=0.05)
