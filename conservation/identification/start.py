"""The frame that a forecast starts from, where the last measured one has noise or gaps. Values are in [-1, 1]."""

import numpy as np

from conservation.cleaning import denoised
from conservation.grids import resample
from conservation.identification.fit import Fit
from conservation.identification.inflow import Measured
from conservation.identification.norm import ROUND_OFF
from conservation.identification.rollout import rollout
from conservation.identification.runs import Run

MEMORY = 8  # frames


def filtered(fit: Fit, run: Run) -> tuple[np.ndarray, np.ndarray]:
    """The run's last frame and its variance, by Kalman's filter over the last few frames, with a variance per cell."""
    run, model, windows = Run(run.t[-MEMORY:], run.u[-MEMORY:]), fit.misfit.model, fit.misfit.windows
    gaps, noise = np.isnan(run.u), windows.noise[:, None] ** 2 + ROUND_OFF**2
    if not windows.noise.any() and not gaps[-1].any():
        return run.u[-1], 0 * run.u[-1]
    # In a gap, the measurement is what interpolation gives, and is worth as little.
    doubt = noise + _interpolation_variance(gaps, run.whole)
    growth = max(fit.error - windows.noise.mean(), ROUND_OFF) ** 2 / windows.durations.mean()
    law, u, variance = model.vector(fit.law, drift=0)[None], run.whole[0], doubt[0]
    for k, step in enumerate(np.diff(run.t), start=1):
        (moved,) = rollout(fit, model, law, u[None], [step], Measured(run.t - run.t[k - 1], run.ends))
        u, variance = resample(moved[0], u.shape[-1], model.boundary), variance + growth * step
        gain = variance / (variance + doubt[k])
        u, variance = u + gain * (run.whole[k] - u), (1 - gain) * variance
    return denoised(u, np.sqrt(np.median(variance, axis=-1)) * (windows.noise > 0)), variance


def _interpolation_variance(gaps: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """As for a spline: it grows with the cube of the distance from the nearest measurement."""
    x = np.arange(gaps.shape[-1])
    before = x - np.maximum.accumulate(np.where(gaps, -len(x), x), axis=-1)
    after = np.minimum.accumulate(np.where(gaps, 2 * len(x), x)[..., ::-1], axis=-1)[..., ::-1] - x
    bend = np.mean(np.diff(frames, 2) ** 2, axis=-1, keepdims=True)
    return np.minimum(bend * np.minimum(before, after) ** 3, 1)
