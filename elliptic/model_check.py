"""One test of whether a fit leaves only noise, and the likeliest cause if it leaves more."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.special import chdtrc, fdtrc, ndtr

from elliptic.arrays import Array

LEVEL = 0.01  # the share of right models that may fail
CAUSES = {
    "a": "a varies in a way that its modes cannot follow",
    "V": "V is not 0, or varies in a way that its modes cannot follow",
    "source": "there is a source, shared by all pairs, that the model lacks",
    "boundary value": "u on the boundary is not what the problem states, which by default is 0",
    "boundary kind": "a part of the boundary has another condition than stated, such as an insulated side",
    "boundary flux": "a flux or transfer on the boundary is not what the problem states",
    "limits": "a `range`, or the need for a positive a, holds the fit back, or the fit did not settle",
    "pairs": "some pairs have a scale or an offset of their own: check their units, and which f goes with which u",
    "at sources": "u is off where the sources are strongest, as in a pumped well: leave those readings empty",
    "sensors": "some sensors have an offset that all pairs share",
    "indefinite": "the data come from an indefinite operator, and the fit keeps to positive definite ones",
    "smooth": "the misfit is smooth, so the model lacks a local feature, or the noise is correlated",
    "noise": "the misfit looks like noise, but it is larger than the stated noise",
}


@dataclass(frozen=True)
class ModelCheck:
    """`p_value` is the chance, at most, that a right model leaves such a residual. `cause` is a key of CAUSES."""

    passed: bool
    p_value: float
    cause: str | None = None


def check_residual(
    whitened: Array,
    weights: Array,
    places: Array | None,
    freedom: float,
    *,
    explained: Mapping[str, Sequence[tuple[float, int]]] | None = None,
    doubt: float = 0.0,
    stated: bool = False,
) -> ModelCheck:
    """`whitened` (pairs, places or more) is the residual times its `weights`, and has `freedom` degrees of freedom.

    `explained` has, for some causes, parts of its squared norm that so many further unknowns would remove. Each
    gets an F test. If there are `places`, so do their offsets, and neighbours are tested for correlation. The size is
    tested against any `stated` noise. Bonferroni's bound joins them. A misfit of the norm `doubt` is forgiven.
    """
    total, residual = float(np.sum(whitened**2)), whitened[:, : weights.shape[1]]
    if freedom < 1 or total <= doubt**2:
        return ModelCheck(True, 1.0)
    strength = np.sum(weights**2, 0)
    offsets = np.sum(weights * residual, 0)[strength > 0] ** 2 / strength[strength > 0]
    p_values, scores = {}, {}
    shared = {} if places is None else {"sensors": [(offsets.sum(), len(offsets))]}
    for cause, trials in {**(explained or {}), **shared}.items():
        part, count = np.transpose(trials)
        if (possible := (count > 0) & (count <= freedom - 1)).any():
            part, count = part[possible], count[possible]
            left, beyond = np.maximum(total - part, 1e-12 * total), (np.sqrt(part) - doubt).clip(0) ** 2
            p_values[cause] = (
                len(part) * fdtrc(count, freedom - count, beyond / count / (left / (freedom - count))).min()
            )
            # Schwarz's criterion. The unknowns act to first order, so a closer fit than this is luck.
            scores[cause] = np.max(
                freedom * np.log(total / (left + 1e-3 * total)) - count * np.log(max(freedom, 100))
            )
    if places is not None and len(places) > 1:
        products = np.prod(residual[:, _neighbours(places)], axis=1)
        p_values["smooth"] = ndtr((2 * doubt**2 - products.sum()) / (np.linalg.norm(products) or np.inf))
    if stated:
        p_values["noise"] = chdtrc(freedom, (np.sqrt(total) - doubt) ** 2)
    p_value = min(1.0, len(p_values) * float(min(p_values.values(), default=1.0)) if p_values else 1.0)
    if p_value >= LEVEL:
        return ModelCheck(True, p_value)
    failed = [cause for cause, p in p_values.items() if len(p_values) * p < LEVEL]
    return ModelCheck(False, p_value, max(failed, key=lambda cause: scores.get(cause, -np.inf)))


def either(one: ModelCheck, other: ModelCheck) -> ModelCheck:
    """Two checks as one."""
    worse = min(one, other, key=lambda check: check.p_value)
    p_value = min(1.0, 2 * worse.p_value)
    return ModelCheck(p_value >= LEVEL, p_value, worse.cause if p_value < LEVEL else None)


def _neighbours(places: Array) -> Array:
    """(2, count): each place and its nearest, with no such pair twice."""
    nearest = np.sort(KDTree(places).query(places, k=2)[1], 1)
    return np.array(np.divmod(np.unique(nearest @ [len(places), 1]), len(places)))
