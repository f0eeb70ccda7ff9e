"""A network that saw only cubics, on other fluxes (sections 4.4 to 4.6)."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from iclpde.cells import step
from iclpde.claim import Claim, Origin, Size
from iclpde.claims._evidence import linear_plot, worst
from iclpde.claims.icon._shared import DIFFERENCES, METHODS, PAPER, beats, counts, curve, mean, semilog_plot
from iclpde.evidence import Evidence, Figure, Plot, Series

PRINTED_CUBICS = {
    "Taylor": (-1 / 6, 1 / 2, 1),
    "fit on [-1, 1]": (-0.157, 0.465, 0.998),
    "fit on [-2, 2]": (-0.132, 0.370, 0.971),
}
SIMILAR = (*PRINTED_CUBICS, "adaptive fit")
PAPER_FIGURES = {"sin-cos": "Figure 11", "tanh": "Figure 12"}
INSTANCES = {Size.TEST: 12, Size.DEFAULT: 8, Size.FULL: 512}


class Panel:
    """One plot of errors against time. Its curves share their initial fields, flux and direction."""

    def __init__(self, seed: int, size: Size, flux: str, reverse: bool) -> None:
        self.size, self.flux, self.name = size, flux, f"{flux}, {'reverse' if reverse else 'forward'}"
        self.shared = {"seed": seed, "count": INSTANCES[size], "flux": flux, "reverse": reverse}
        self.series: list[Series] = []

    def add(self, label: str, **options: Any) -> np.ndarray:
        """Measure one more curve, and return each instance's error at its last frame."""
        from conservation.experiments.new_fluxes import continuation_errors

        times, errors = step(continuation_errors, **self.shared | options)
        self.series.append(curve(label, times, errors))
        return errors[-1]

    def plot(self, figure: str) -> Plot:
        if self.size != Size.TEST:
            self.add(METHODS["icon"], by="icon")
            self.add(METHODS["flux"], by="flux", count=self.size.pick(0, 2, 32))
        stem = self.name.replace(", ", "-").replace(" ", "-")
        return semilog_plot(stem, f"{self.name} ({figure})", "$t$", "$L^1$ error", self.series)


def _panels(seed: int, size: Size, *fluxes: str) -> list[Panel]:
    every = [Panel(seed, size, flux, reverse) for flux in fluxes for reverse in (False, True)]
    return every[:1] if size == Size.TEST else every


def _evidence(figures: list[Figure], plots: list[Plot], size: Size, method: str) -> Evidence:
    table = counts(("instances", INSTANCES[size], 512))
    common = "From 11 frames 0.01 apart, the recursive scheme predicts 40 more, and checks use the last."
    return Evidence(figures, plots, [table], f"{common} {method} {DIFFERENCES}")


def cubic_fits(seed: int, size: Size, *, of: str = "sin-cos") -> Evidence:
    from conservation.fluxes import TEST_FLUXES
    from conservation.generalisation import fixed_cubics

    u, figures, plots = np.linspace(-3, 3, 121), [], []
    for label, cubic in fixed_cubics(TEST_FLUXES[of]).items():
        gaps = np.abs(cubic - PRINTED_CUBICS[label])
        figures.append(worst(f"largest gap in a coefficient, {label}", gaps, 3e-3))
    for name, flux in {"sin-cos": TEST_FLUXES[of], "tanh": TEST_FLUXES["tanh"]}.items():
        series = [Series("flux", u, np.asarray(flux(u) - flux(0.0)), style="curve")]
        for label, cubic in fixed_cubics(flux).items():
            series.append(Series(label, u, u * np.polyval(cubic, u), style="predicted"))
        plots.append(linear_plot(name, f"{name} and its cubics (Figure 10)", "$u$", "$f(u) - f(0)$", series))
    method = "Derivatives by automatic differentiation, and fits by Gauss quadrature."
    return Evidence(figures, plots, method=method)


def _profile_plots(seed: int) -> Iterator[Plot]:
    from conservation.experiments.new_fluxes import final_profiles

    x = (np.arange(100) + 0.5) / 100
    for reverse, name, title in [
        (False, "forecasts", "Forecast at $t = 0.5$ (Figure 8)"),
        (True, "hindcasts", "Hindcast to $t = 0$, solved on to $t = 0.5$ (Figure 9)"),
    ]:
        true, predicted = final_profiles(seed, 3, reverse)
        series = [Series(f"true {k}", x, u, style="curve", group=str(k - 1)) for k, u in enumerate(true, 1)]
        for k, u in enumerate(predicted, 1):
            series.append(Series(f"predicted {k}", x, u, style="predicted", group=str(k - 1)))
        yield linear_plot(name, title, "$x$", "$u$", series)


def new_flux(seed: int, size: Size, *, by: str = "icon-cubic") -> Evidence:
    figures, plots = [], []
    for panel in _panels(seed, size, "sin-cos", "tanh"):
        errors = panel.add("icon-cubic", by=by)
        for cubic in SIMILAR if size != Size.TEST else ():
            panel.add(f"on the cubic: {cubic}", law=cubic)
        holding = panel.add("no change", by="hold")
        figures.append(beats(f"{panel.name}, over no change", errors, holding, factor=5))
        figures.append(mean(f"L1, {panel.name}", errors))
        plots.append(panel.plot(f"{PAPER_FIGURES[panel.flux]}, Comparison 1"))
    plots += _profile_plots(seed) if size != Size.TEST else []
    return _evidence(figures, plots, size, "The plots add the errors on each similar cubic's own equation.")


def not_memorised(seed: int, size: Size, *, true_examples: str = "") -> Evidence:
    figures, plots = [], []
    for panel in _panels(seed, size, "tanh", "sin-cos"):
        errors = panel.add("true examples", examples=true_examples)
        for cubic in size.pick(SIMILAR[2:3], SIMILAR, SIMILAR):
            others = panel.add(cubic, examples="" if true_examples else cubic)
            figures.append(beats(f"{panel.name}, true examples over {cubic}", errors, others))
        plots.append(panel.plot(f"{PAPER_FIGURES[panel.flux]}, Comparison 2"))
    method = "Examples come from the true flux or from a similar cubic; the truth stays."
    return _evidence(figures, plots, size, method)


def change_of_variables(seed: int, size: Size, *, best: float = 1.0) -> Evidence:
    figures, plots, radii = [], [], (1.0, 3.0) if size == Size.TEST else (0.5, 1.0, 2.0, 3.0, None)
    for panel in _panels(seed, size, "sin-cos"):
        errors = {r: panel.add(f"$r = {r:g}$" if r else "no change of variables", radius=r) for r in radii}
        least = errors.pop(best)
        figures += [beats(f"{panel.name}, r = {best:g} over {r or 'none'}", least, errors[r]) for r in errors]
        plots.append(panel.plot("Figure 13"))
    method = "The network was trained at $r = 1$ and unchanged, which favours those two."
    return _evidence(figures, plots, size, method)


def strides(seed: int, size: Size, *, order: int = 1) -> Evidence:
    figures, plots, frames = [], [], size.pick([1, 5], [1, 3, 5], [1, 2, 3, 4, 5])
    used = dict(zip(frames, frames[::order], strict=True))
    for panel in _panels(seed, size, "sin-cos", "3 sin-cos"):
        errors = {s: panel.add(f"$S = {s / 100}$", max_stride=used[s]) for s in frames}
        for better, worse in [(5, 1)] if panel.flux == "sin-cos" else [(3, 1), (3, 5)]:
            name = f"{panel.name}, S = {better / 100} over {worse / 100}"
            figures.append(beats(name, errors[better], errors[worse]))
        plots.append(panel.plot("Figure 14"))
    return _evidence(figures, plots, size, "Only the maximum stride $S$ varies.")


CLAIMS = [
    Claim(
        "icon.cubic-fits",
        "The Taylor and least-squares cubics of $\\sin u - \\cos u$ have the printed coefficients, "
        "to $3 \\cdot 10^{-3}$.",
        f"{PAPER}, section 4.4 and Figure 10",
        Origin.PUBLISHED,
        cubic_fits,
        partial(cubic_fits, of="tanh"),
    ),
    Claim(
        "icon.new-flux",
        "Trained on cubics, ICON predicts $\\sin u - \\cos u$ and $\\tanh u$ both ways in time, with typically under a "
        "fifth of the error of assuming no change.",
        f"{PAPER}, section 4.4 and Figures 8, 9, 11 and 12",
        Origin.PUBLISHED,
        new_flux,
        partial(new_flux, by="hold"),
    ),
    Claim(
        "icon.not-memorised",
        "Examples of the true flux give lower errors than examples of each of the four similar cubics.",
        f"{PAPER}, section 4.4, Comparison 2",
        Origin.PUBLISHED,
        not_memorised,
        partial(not_memorised, true_examples="Taylor"),
    ),
    Claim(
        "icon.change-of-variables",
        "Mapping each prompt onto $[-r, r]$ works best at $r = 1$, among $r = 0.5, 1, 2, 3$ and no change.",
        f"{PAPER}, section 4.5 and Figure 13",
        Origin.PUBLISHED,
        change_of_variables,
        partial(change_of_variables, best=3.0),
    ),
    Claim(
        "icon.strides",
        "Larger strides help until the operator leaves the training range: for $\\sin u - \\cos u$ the maximum stride "
        "0.05 beats 0.01, and for three times that flux 0.03 beats both.",
        f"{PAPER}, section 4.6 and Figure 14",
        Origin.PUBLISHED,
        strides,
        partial(strides, order=-1),
    ),
]
