"""Slips, and marks such as -999 for a gap."""

import numpy as np
from scipy.spatial import KDTree

from elliptic.arrays import Array, Mask

NEAR = 5  # places around a value, its own included
FAR = 30  # times the size that nine in ten stay below: 49 deviations of a Gaussian


def outliers(given: Array, model: Array, places: Array) -> Mask:
    """Values that the model misses by much of their size, and that are spikes in the residual or, as they may have
    dragged the whole fit, in the data. Sizes count from each pair's median, and NaN is a gap.

    A feature that the modes cannot make is no spike, since it shows at its neighbours too.
    """
    seen = ~np.isnan(given)
    # A mark may fill much of the table, so each value counts once.
    once = np.zeros(given.size, bool)
    once[np.unique(np.where(seen, given, np.nanmax(given)), return_index=True)[1]] = True
    once = once.reshape(given.shape) & seen

    def medians(values: Array) -> Array:
        return np.array(
            [
                [np.median(np.unique(row[own])) if own.any() else 0]
                for row, own in zip(values, seen, strict=True)
            ]
        )

    def spikes(sizes: Array) -> Mask:
        found = gross & (sizes > FAR * np.quantile(sizes[once], 0.9, method="lower"))
        if found.any():
            found &= sizes > FAR * medians(sizes)
            pairs, at = np.nonzero(found)
            near = KDTree(places).query(places[at], range(1, min(NEAR, len(places)) + 1))[1]
            differs = given[pairs[:, None], near] != given[found, None]
            found[pairs, at] = sizes[found] > FAR * (sizes[pairs[:, None], near] * differs).max(axis=1)
        return found

    centres = medians(given)
    missed, swing, size = (
        np.nan_to_num(abs(gap)) for gap in (given - model, model - centres, given - centres)
    )
    gross = missed > swing / 4 + 1e-6 * swing.max()
    if not (gross.any() and once.any()):
        return np.zeros_like(seen)
    found = spikes(missed) | spikes(size)
    return found & size[~found].any()
