"""Finding the right basin: the weak form for close frames, and a search among cubics for wide ones."""

import numpy as np

from conservation.identification.fit import Fit, improve
from conservation.identification.misfit import Misfit
from conservation.identification.model import PARAMETERS, Solver
from conservation.identification.weak_form import weak_form
from conservation.weno import Boundary

COARSE, MEDIUM = 25, 128  # cells
# (reach, draws, starts kept, starts refined): each round runs only if the ones before left much unexplained.
ROUNDS = ((0.4, 96, 2, 1), (0.3, 192, 5, 3), (1.5, 768, 8, 3))


def starts(
    conditions: np.ndarray, qois: np.ndarray, boundary: Boundary, *, reach: float, draws: int, keep: int
) -> list[Fit]:
    """The best few smooth laws, best first, among those whose waves cross about `reach` of the domain or less."""
    misfit = Misfit(conditions, qois, Solver(COARSE, boundary), running_sums=True)
    rng = np.random.default_rng(draws)
    laws = np.zeros((draws, PARAMETERS))
    laws[:, :3] = reach * rng.uniform(-1, 1, (draws, 3)) * rng.uniform(0, 1, (draws, 1)) * (1, 0.8, 0.5)
    overlap = np.fft.irfft(np.sum(np.fft.rfft(qois) * np.fft.rfft(conditions).conj(), axis=0), qois.shape[-1])
    laws[::2, 0] = laws[::2, 0] / 4 + np.fft.fftfreq(len(overlap))[overlap.argmax()]
    laws[0, :3] = np.linalg.lstsq(*weak_form(conditions, qois, 3, boundary=boundary, waves=3), rcond=1e-3)[
        0
    ].clip(-1, 1)
    laws = laws[np.argsort(np.abs(laws).sum(axis=1))]  # laws of similar speed share a block
    best = laws[np.argsort(np.abs(misfit(laws)).mean(axis=1))[:keep]]
    return sorted(
        (improve(misfit, law, degree=10, iterations=8, gain=0.05, price=0.6) for law in best),
        key=lambda fit: fit.error,
    )


def search(
    conditions: np.ndarray, qois: np.ndarray, boundary: Boundary, good_enough: float, separate_runs: bool
) -> Fit:
    """The best law on the data's own grid, or on a coarser one if that is large."""
    solver = Solver(min(qois.shape[-1], MEDIUM), boundary, free_alpha=True, alpha_by_range=separate_runs)
    plain, sums = Misfit(conditions, qois, solver), Misfit(conditions, qois, solver, running_sums=True)
    fits: list[Fit] = []
    for reach, draws, keep, refined in ROUNDS:
        for start in starts(conditions, qois, boundary, reach=reach, draws=draws, keep=keep)[:refined]:
            law = improve(sums, start.law, iterations=10, gain=0.05, price=0.3).law if fits else start.law
            fits.append(improve(plain, law, iterations=25))
            if fits[-1].error < good_enough:
                return fits[-1]
        best = min(fits, key=lambda fit: fit.error)
        viscous = improve(plain, best.law, viscous=True, iterations=10, gain=0.05)
        if viscous.error < good_enough:
            return viscous
    return best
