"""Finding the right basin: the weak form for close frames, and a search among cubic fluxes for wide ones."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from conservation import weno
from conservation.identification.fit import Fit, Structure, fit
from conservation.identification.misfit import Misfit
from conservation.identification.model import Model
from conservation.identification.runs import TRAVEL, Windows, wavelength
from conservation.identification.weak_form import weak_system

COARSE = 25  # cells, for waves that span at least 8 of them
ROUGH_GAIN = 10  # in the score. Smaller steps would only soak up the error of a grid that may yet be refined
CUBIC = Structure().smoothness


class Round(NamedTuple):
    reach: float  # wavelengths that the waves may move in a window
    draws: int
    kept: int
    roughest: int | None  # a row of the priors


# A round runs only if those before left much unexplained. Separate runs each see other values of u, which a high
# degree can fit by a wrong speed for each, so they alone get the rounds that stay cubic.
ROUNDS = (
    Round(0.4, 96, 2, CUBIC),
    Round(1.5, 768, 10, CUBIC),
    Round(2.0, 3072, 16, CUBIC),
    Round(0.4, 96, 2, None),
    Round(1.5, 768, 8, None),
)


def weak_law(windows: Windows, model: Model) -> tuple[np.ndarray, float]:
    """The cubic flux and the viscosity that solve the weak form, and the share of it that they leave."""
    family, waves = model.family, round(4 * model.family.components / wavelength(windows.starts))
    terms, rows = np.count_nonzero(family.priors[2]), []
    for (run, first, last), duration in zip(windows.spans, windows.durations, strict=True):
        frames = windows.runs[run].whole[None, first : last + 1]
        (G,), (diffusion,), (b,) = weak_system(frames, family.basis, model.boundary, waves)
        fluxes = np.kron(np.eye(family.components), G[:, :terms])
        rows.append(np.column_stack([duration * fluxes, duration * diffusion.T.ravel(), b.T.ravel()]))
    system = np.vstack(rows)
    units = np.r_[np.tile(family.priors[CUBIC, :terms], family.components), 0.1 / waves]
    z = units * _ridge(system[:, :-1] * units, system[:, -1], 2 * windows.speed)
    left = np.linalg.norm(system @ np.r_[z, -1]) / (np.linalg.norm(system[:, -1]) + 1e-30)
    law = model.vector(viscosity=max(z[-1], 0))
    model.parts(law).flux[:, :terms] = z[:-1].reshape(-1, terms)
    # Frames that are far apart, or that barely move, can give any answer.
    speed = model.top_speed(law, family.samples(windows.starts))
    return law / max(1, speed / (10 * windows.speed)), float(left)


def _ridge(G: np.ndarray, b: np.ndarray, size: float) -> np.ndarray:
    """z of about that size. What least squares cannot fit of b shows how far to trust the rest."""
    error = np.std(G @ np.linalg.lstsq(G, b, rcond=1e-3)[0] - b) + 1e-3 * np.std(b)
    return np.linalg.lstsq(np.vstack([G, 3 * error / size * np.eye(G.shape[1])]), np.r_[b, 0 * G[0]])[0]


def search(misfit: Misfit, weak: np.ndarray) -> Fit:
    """The best law for this misfit, from as few starts as it takes."""
    fits: list[Fit] = []
    for law, structure, roughest in _starts(misfit, weak):
        law = misfit.model.vector(law, dissipation=weno.MARGIN * misfit.run_speeds(law))
        fits.append(fit(misfit, law, structure, gain=ROUGH_GAIN, roughest=roughest))
        if good_enough(fits[-1]):
            fits = fits[-1:]
            break
    best = _slow_first(fits)[0]
    return best if best.near.roughest > CUBIC else fit(misfit, best.law, best.structure, gain=ROUGH_GAIN)


def good_enough(found: Fit) -> bool:
    windows = found.misfit.windows
    return found.error < 0.03 * windows.change + windows.noise.mean() + 1e-5


def _starts(misfit: Misfit, weak: np.ndarray) -> Iterator[tuple[np.ndarray, Structure, int | None]]:
    windows, model = misfit.windows, misfit.model
    length = wavelength(windows.starts)
    from_weak_form = weak, Structure(viscous=bool(model.parts(weak).viscosity)), None
    frames_apart = min(
        max(s.last - s.first for s in windows.spans if s.run == run) for run in set(windows.run)
    )
    if frames_apart > 2 or windows.speed < length * TRAVEL / 10 or model.family.components > 1:
        yield from_weak_form
        return
    if (
        len(windows.runs) == 1
        and np.abs(misfit(model.vector(weak, dissipation=misfit.top_speed(weak))[None])).mean()
        < windows.change / 8
    ):
        yield from_weak_form
    cells = COARSE if COARSE * length > 8 else model.cells
    coarse = Misfit(windows, replace(model, cells=cells, scheme="exact"), cells, running_sums=True)
    shift, duration = _nearest_shift(windows), windows.durations.max()
    for reach, draws, kept, roughest in ROUNDS:
        if roughest and len(windows.runs) == 1:
            continue
        rng, laws = np.random.default_rng(draws), np.tile(model.vector(), (draws, 1))
        speeds = rng.uniform(-1, 1, (draws, 3)) * rng.uniform(0, 1, (draws, 1)) * (1, 0.8, 0.5)
        speeds *= reach * min(1, 1.4 * length)
        speeds[::2, 0] = speeds[::2, 0] / 4 + shift
        model.parts(laws).flux[:, 0, :3] = speeds / duration
        laws[0] = model.vector(weak, viscosity=0)
        laws = laws[np.argsort(np.abs(laws).sum(axis=1))]  # laws of similar speed share a block
        laws = laws[np.argsort(np.abs(coarse(laws)).mean(axis=(1, 2, 3)))[:kept]]
        distinct: list[Fit] = []
        for one in _slow_first(
            [
                fit(coarse, law, Structure(), iterations=8, gain=15, flux_only=True, roughest=roughest)
                for law in laws
            ]
        ):
            if all(np.abs(one.residuals - other.residuals).mean() > 0.3 * other.error for other in distinct):
                distinct.append(one)
        yield from ((one.law, one.structure, roughest) for one in distinct[: 1 + kept // 4])


def _slow_first(fits: list[Fit]) -> list[Fit]:
    """Waves that skip a repeat of the pattern fit as well, so a faster law must fit better."""
    windows = fits[0].misfit.windows
    repeats = windows.durations.max() / wavelength(windows.starts)
    return sorted(fits, key=lambda one: one.error * (1 + one.misfit.top_speed(one.law) * repeats / 4))


def _nearest_shift(windows: Windows) -> float:
    """The shift that best lays the starts over the targets. Of a pattern's repeats, it takes the nearest."""
    shifts = np.fft.fftfreq(8 * windows.targets.shape[-1])
    spectrum = np.sum(np.fft.rfft(windows.targets) * np.fft.rfft(windows.starts).conj(), axis=(0, 1))
    overlap = np.fft.irfft(np.r_[0, spectrum[1:]], len(shifts))
    return float(shifts[np.argmax(overlap * (1 - 0.05 * np.abs(shifts)))])
