"""The bound for a whole family, and inversely the prompt length and depth that a target error needs."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from iclpde.cells import cell_seed
from iclpde.study.family import Study
from iclpde.study.trial import Design, Draw, NetworkName, Trial
from iclpde_errors import InputError

MOST_ROWS = 2**19
STATISTICAL_SHARE = 0.95  # of the target, less the Galerkin error. The rest is left for finite depth


@dataclass(frozen=True)
class FamilyBound:
    """Relative rms errors. The theorem bounds each task and prompt; this is the rms over a sample of them.

    `hypotheses` gives the share of the sample on which each holds. Unless all are 1, the bound is infinite.
    """

    design: Design
    total: float
    terms: dict[str, float]
    hypotheses: dict[str, float]

    @property
    def holds(self) -> bool:
        return min(self.hypotheses.values()) == 1


def error_bound(study: Study, design: Design, *, tasks: int = 32, seed: int = 0) -> FamilyBound:
    """Each term of the main theorem, and whether its hypotheses hold."""
    return _bound_by_depth(_draws(study, tasks, seed, design.spread), design)(design.depth)


def requirements(
    study: Study,
    target: float,
    *,
    network: NetworkName = "doubling",
    temperature: float = 100.0,
    tasks: int = 32,
    seed: int = 0,
) -> FamilyBound:
    """A short prompt, and the least depth for it, that bring the bound to the relative error `target`."""
    draws = _draws(study, tasks, seed)
    floor = _rms([draw.galerkin for draw in draws]) / study.scale
    if not floor < target < np.inf:
        raise InputError(
            f"Got the target {target:g}; needed one above the Galerkin error {floor:.3g}, which no prompt "
            "lowers. Raise the target or refine the mesh."
        )
    allowed = floor + STATISTICAL_SHARE * (target - floor)
    design = Design(network=network, temperature=temperature)
    deepest, longest = design.kind.deepest, MOST_ROWS // study.tests.shape[1]

    def bounds(pairs: int) -> Callable[[int], FamilyBound]:
        return _bound_by_depth(draws, replace(design, pairs=pairs))

    pairs = _least(lambda pairs: bounds(pairs)(deepest).total <= allowed, longest)
    if pairs is None:
        best = bounds(longest)(deepest)
        failed = [name for name, share in best.hypotheses.items() if share < 1]
        cause = f"it fails that {failed[0]}" if failed else f"it is {best.total:.3g}"
        cure = "Raise the temperature" if failed else "Raise the target"
        raise InputError(f"Even {longest:,} pairs do not bring the bound to {target:g}: {cause}. {cure}.")
    at_depth = bounds(pairs)
    return at_depth(_least(lambda depth: at_depth(depth).total <= target, deepest) or deepest)


def _draws(study: Study, tasks: int, seed: int, spread: float = 1.0) -> list[Draw]:
    if not isinstance(tasks, Integral) or tasks < 1:
        raise InputError(f"Got {tasks} tasks; needed a whole number, at least 1. Try 32.")
    return [Draw(study, cell_seed(seed, index), spread) for index in range(tasks)]


def _bound_by_depth(draws: list[Draw], design: Design) -> Callable[[int], FamilyBound]:
    """The bound as a function of the depth, so that each prompt's constants are computed once."""
    theorems, scale = [Trial(draw, design).theorem for draw in draws], draws[0].study.scale
    holds = {name: float(np.mean([t.hypotheses[name] for t in theorems])) for name in theorems[0].hypotheses}

    def at(depth: int) -> FamilyBound:
        deep = replace(design, depth=depth)
        bounds = [theorem.bound(deep.steps) for theorem in theorems]
        terms = {name: _rms([bound.terms[name] for bound in bounds]) / scale for name in bounds[0].terms}
        return FamilyBound(deep, _rms([bound.total for bound in bounds]) / scale, terms, holds)

    return at


def _rms(values: list[float]) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _least(enough: Callable[[int], bool], most: int) -> int | None:
    """A count up to `most` that is enough while one less is not, by doubling and then bisection."""
    low, high = 0, 1
    while not enough(high):
        if high == most:
            return None
        low, high = high, min(2 * high, most)
    return low + 1 + bisect_left(range(low + 1, high), True, key=enough)
