"""The reasons to distrust a prediction by flux identification, in words. A failed model check comes first."""

import numpy as np

from conservation.identification import Law
from conservation.identification.law import UNEXPLAINED
from conservation.identification.runs import AUDIBLE

UNCERTAIN = "The data barely fix the wave speed"
VAGUE = 0.1  # of the top speed: a standard error that is worth a sentence


class ForecastWarning(UserWarning):
    """A reason to distrust a prediction."""


def interval_text(low: float, high: float) -> str:
    """Both ends, with enough digits to show their difference."""
    digits = 4 + int(np.log10(max(abs(low), abs(high)) / (high - low)).clip(0, 12)) if high > low else 6
    return f"{low:.{digits}g} to {high:.{digits}g}"


def cautions(law: Law, start: np.ndarray, horizon: float) -> list[str]:
    """What speaks against a prediction from the `start` frames to that time. A hindcast has a negative one."""
    found = []
    unexplained = f"No {'scalar ' * (law.components == 1)}conservation law explains these data"
    if law.unexplained >= UNEXPLAINED:
        found.append(
            f"{unexplained}, even with a source. The best leaves {law.unexplained:.0%} of the change between frames, "
            "beyond what noise accounts for. The forecast is rough at best."
        )
    elif not law.explains_data:
        found.append(
            f"{unexplained}, since the waves {'speed up' if law.drift > 0 else 'slow down'} by about "
            f"{abs(law.drift):.0%} during the record. The forecast keeps their last speed."
        )
    if law.depends_on_guessed_ends(start, horizon):
        found.append(
            f"No wave is seen to cross an end in the record, so {law.boundary} ends are a guess, and the forecast "
            "depends on it. Set the boundary to open or periodic."
        )
    if law.components == 1:
        u = np.linspace(*law.observed, 101)
        vague = u[
            law.wave_speed_stderr(u)
            > VAGUE * np.abs(law.wave_speed(u)).max() + AUDIBLE / law.model.record_cells
        ]
        if len(vague) > len(u) / 4 and law.explains_data and not law.viscosity:
            found.append(
                f"{UNCERTAIN} for u from {interval_text(vague[0], vague[-1])}. Such values occur only inside jumps, "
                "or move too little."
            )
    if law.extrapolates(start):
        found.append(
            f"The starting frame spans u = {interval_text(start.min(), start.max())}, outside the observed "
            "range, where the flux is extrapolated."
        )
    return found
