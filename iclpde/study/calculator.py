"""The bound for a whole family, and inversely the prompt length and depth that a target error needs."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from icl_theory import Bound
from icl_theory.bounds import TERMS
from iclpde.cells import cell_seed
from iclpde.study.family import Study
from iclpde.study.trial import Design, Draw, Network, Trial
from iclpde_errors import InputError

MOST_ROWS, MOST_LAYERS = 2**19, 2**24
STATISTICAL_SHARE = 0.95  # of the error that the mesh leaves; the rest is for finite depth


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
    return _by_depth(_draws(study, tasks, seed, design.spread), design)(design.depth)


def requirements(
    study: Study,
    target: float,
    *,
    network: Network = "doubling",
    temperature: float = 100.0,
    tasks: int = 32,
    seed: int = 0,
) -> FamilyBound:
    """A short prompt, and the least depth for it, that bring the bound to the relative error `target`."""
    draws = _draws(study, tasks, seed)
    floor = _rms([draw.geometry.galerkin for draw in draws]) / study.scale
    if not floor < target < np.inf:
        raise InputError(
            f"Got the target {target:g}; needed one above the Galerkin error {floor:.3g}, which no prompt "
            "lowers. Raise the target or refine the mesh."
        )
    design, allowed = (
        Design(network=network, temperature=temperature),
        floor + STATISTICAL_SHARE * (target - floor),
    )
    deepest, longest = 60 if network == "doubling" else MOST_LAYERS, MOST_ROWS // study.tests.shape[1]

    def deep(pairs: int) -> FamilyBound:
        return _by_depth(draws, replace(design, pairs=pairs))(deepest)

    pairs = _least(lambda pairs: deep(pairs).total <= allowed, longest)
    if pairs is None:
        best = deep(longest)
        failed = [name for name, share in best.hypotheses.items() if share < 1]
        raise InputError(
            f"Even {longest:,} pairs do not bring the bound to {target:g}: "
            + (
                f"it fails that {failed[0]}. Raise the temperature."
                if failed
                else f"it is {best.total:.3g}. Raise the target."
            )
        )
    at_depth = _by_depth(draws, replace(design, pairs=pairs))
    return at_depth(_least(lambda depth: at_depth(depth).total <= target, deepest) or deepest)


def _draws(study: Study, tasks: int, seed: int, spread: float = 1.0) -> list[Draw]:
    if tasks < 1:
        raise InputError(f"Got {tasks} tasks; needed at least one. Try 32.")
    return [Draw(study, cell_seed(seed, index), spread) for index in range(tasks)]


def _by_depth(draws: list[Draw], design: Design) -> Callable[[int], FamilyBound]:
    theorems, scale = [Trial(draw, design).theorem for draw in draws], draws[0].study.scale

    def at(depth: int) -> FamilyBound:
        deep = replace(design, depth=depth)
        bounds: list[Bound] = [theorem.bound(deep.steps) for theorem in theorems]
        return FamilyBound(
            deep,
            _rms([bound.total for bound in bounds]) / scale,
            {name: _rms([bound.terms[name] for bound in bounds]) / scale for name in TERMS},
            {
                name: float(np.mean([bound.hypotheses[name] for bound in bounds]))
                for name in bounds[0].hypotheses
            },
        )

    return at


def _rms(values: Sequence[float]) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _least(enough: Callable[[int], bool], most: int) -> int | None:
    """A count up to `most` that is enough while one less is not, by doubling and then bisection."""
    low, high = 0, 1
    while not enough(high):
        if high == most:
            return None
        low, high = high, min(2 * high, most)
    return low + 1 + bisect_left(range(low + 1, high), True, key=enough)
