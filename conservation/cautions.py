"""The reasons to distrust a prediction by flux identification, in words."""

import numpy as np

from conservation.identification import Law

INSIDE_JUMPS = "occur only inside jumps"


class ForecastWarning(UserWarning):
    """A reason to distrust a prediction."""


def interval_text(low: float, high: float) -> str:
    """Both ends, with enough digits to show their difference."""
    digits = 4 + int(np.log10(max(abs(low), abs(high)) / (high - low)).clip(0, 12)) if high > low else 6
    return f"{low:.{digits}g} to {high:.{digits}g}"


def cautions(
    law: Law, records: list[np.ndarray], start: np.ndarray, prediction: np.ndarray, *, ends_given: bool
) -> list[str]:
    """What speaks against a `prediction` from `start` by the `law` of these `records`. Cells are the last axis."""

    def ends_rest(frames: np.ndarray) -> bool:
        """Whether both end cells keep one value, which open and periodic ends both allow."""
        return bool(frames[..., [0, -1]].std() <= 1e-3 * law.unit + 1.5 * law.noise)

    found = []
    if law.drift:
        found.append(
            f"No scalar conservation law explains these data, since the mean of u changes by {law.drift:.3g} "
            "although the ends are periodic. The forecast has no source or sink. Do not trust it."
        )
    elif not law.explains_data:
        found.append(
            f"No scalar conservation law explains these data. The best misses a frame by {law.misfit:.3g}, "
            f"where no change misses it by {law.change:.3g}. Do not trust the forecast."
        )
    answers = prediction.reshape(-1, *prediction.shape[-2:])
    if not ends_given and all(map(ends_rest, records)) and not all(map(ends_rest, answers)):
        found.append(
            f"No wave reaches an end in the record, so {law.boundary} ends are a guess, and the forecast "
            "depends on it. Set the boundary to open or periodic."
        )
    if law.unseen:
        found.append(
            f"Values of u from {interval_text(*law.unseen)} {INSIDE_JUMPS}, if at all. The data fix the speed of "
            "those jumps, but the flux between these values is a guess."
        )
    if law.extrapolates(start):
        found.append(
            f"The starting frame spans u = {interval_text(start.min(), start.max())}, outside the observed "
            "range, where the flux is extrapolated."
        )
    return found
