"""Whether the tasks have a V or a source, where the problem does not say."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri

from elliptic.laplace.descent import Mode
from elliptic.laplace.model import FieldModel, Unknown
from elliptic.laplace.state import Misfit, Task
from elliptic.laplace.subspace import Subspace, fit_subspace
from elliptic.laplace.training import RANK, divided
from elliptic.linear import unit_diagonal
from elliptic.modes import cosine_modes, stretched
from elliptic.threads import one_thread

FALSE_ALARMS = 1e-4


@one_thread()
def needed_parts(model: FieldModel, tasks: Sequence[Task], optional: Sequence[str]) -> list[str]:
    """Those of the `optional` parts, V and the source, that the data show not to be 0. The most evident comes first.

    A field of log V whose truth is V = 0 has no mode to settle on, so it must be left out.
    """
    pilots, needed = divided(tasks)[2], list[str]()
    while absent := [part for part in optional if part not in needed]:
        unknowns = model.unknowns | dict.fromkeys(absent, Unknown())
        subspace, modes = fit_subspace(FieldModel(model.space, **unknowns), pilots, RANK // 2)
        odds = {part: _evidence_of(part, subspace, modes) for part in absent}
        if max(odds.values()) <= 0:
            break
        needed.append(max(odds, key=odds.__getitem__))
    return needed


def _evidence_of(part: str, subspace: Subspace, modes: list[Mode]) -> float:
    """The chi-square that a few cosines in this absent part remove, less what noise or unresolved directions could."""
    model, basis, points = subspace.model, subspace.basis, subspace.model.space.points
    low, high = points.min((1, 2)), points.max((1, 2))
    cosines = [stretched(mode, low, high) for mode in cosine_modes(2 ** len(points) + 1, len(points))]
    wider = FieldModel(model.space, **model.unknowns | {part: Unknown(0.0, cosines)})
    added, count = np.zeros(wider.size, bool), len(cosines)
    added[wider.spans[part]] = True
    rows = np.zeros((count + len(basis.rows), wider.size))
    rows[:count, added], rows[count:, ~added] = np.eye(count), basis.rows
    total, rest = -chdtri(count * len(modes), FALSE_ALARMS), subspace.rest(8)
    for mode in modes:
        theta = np.zeros(wider.size)
        theta[~added] = mode.misfit.state.theta
        misfit = Misfit(wider, theta, mode.misfit.task)
        gram, slope = misfit.gram(rows) / mode.sigma**2, rows @ misfit.gradient() / mode.sigma**2
        gram[count:, count:] += np.eye(len(basis.rows))
        slope[count:] += mode.z
        gram, lengths = unit_diagonal(gram)
        total += slope / lengths @ np.linalg.solve(gram + 1e-12 * np.eye(len(gram)), slope / lengths)
        total -= np.trace(mode.misfit.gram(rest)) / mode.sigma**2 if len(rest) else 0.0
    return float(total)
