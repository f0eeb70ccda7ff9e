"""One configuration of the experiments on new fluxes, as a step that can resume."""

from collections.abc import Callable
from typing import Any

import numpy as np

from iclpde.cells import step
from iclpde.claim import Size
from iclpde.claims._icon import ALTERNATIVES, curve, method
from iclpde.evidence import Plot, Series

SIMILAR = ("Taylor", "fit on [-1, 1]", "fit on [-2, 2]", "adaptive fit")


def instances(size: Size) -> int:
    return size.pick(12, 8, 512)


def flux_named(name: str) -> Callable[[Any], Any]:
    from conservation.fluxes import TEST_FLUXES

    return (lambda u: 3 * TEST_FLUXES["sin-cos"](u)) if name == "3 sin-cos" else TEST_FLUXES[name]


def run(
    seed: int,
    count: int,
    flux: str,
    reverse: bool,
    by: str = "icon-cubic",
    law: str = "",
    examples: str = "",
    radius: float | None = 1.0,
    max_stride: int = 5,
) -> tuple[np.ndarray, np.ndarray]:
    """Times, and the (times, count) errors of the method `by`.

    `law` replaces the flux by that similar cubic, and `examples` does so in the examples only.
    """
    from conservation import generalisation
    from conservation.protocols import random_fields

    fields, true_flux = random_fields(np.random.default_rng(seed), count), flux_named(flux)
    similar = generalisation.similar_cubics(true_flux, fields) if law or examples else {}
    true_flux = similar.get(law, true_flux)
    truth = generalisation.records(fields, true_flux)
    shown = generalisation.records(fields, similar[examples]) if examples else truth
    predictor = method(by, radius=radius)
    numbers, frames = generalisation.continuation(predictor, truth, shown, max_stride, reverse, seed)
    return generalisation.SPACING * numbers, generalisation.errors(numbers, frames, truth, true_flux)


class Experiment:
    """Configurations that share their initial fields, flux and direction."""

    def __init__(self, seed: int, size: Size, flux: str, reverse: bool) -> None:
        self.size, self.shared = (
            size,
            {"seed": seed, "count": instances(size), "flux": flux, "reverse": reverse},
        )
        self.name = f"{flux}, {'reverse' if reverse else 'forward'}"
        self.series: list[Series] = []

    def final_errors(self, label: str, **configuration: Any) -> np.ndarray:
        """Each instance's error at the last frame. The whole curve joins the plot."""
        times, errors = step(run, **self.shared | configuration)
        self.series.append(curve(label, times, errors))
        return errors[-1]

    def plot(self, figure: str) -> Plot:
        if self.size != Size.TEST:
            for by, label in ALTERNATIVES.items():
                count = self.size.pick(0, 2, 32) if by == "flux" else instances(self.size)
                self.final_errors(label, by=by, count=count)
        stem = self.name.replace(", ", "-").replace(" ", "-")
        return Plot(stem, f"{self.name} ({figure})", "$t$", "$L^1$ error", self.series, xscale="linear")
