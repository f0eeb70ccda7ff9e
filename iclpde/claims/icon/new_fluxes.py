"""A network that saw only cubics, on other fluxes (sections 4.4 to 4.6)."""

import itertools
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from iclpde.cells import step
from iclpde.claim import Origin, Size, claim
from iclpde.claims._evidence import linear_plot, worst
from iclpde.claims.icon import METHODS, OURS, about, counts, curve, profile_plot, semilog_plot, settle
from iclpde.evidence import Evidence, Series

PRINTED_CUBICS = {
    "Taylor": (-1 / 6, 1 / 2, 1),
    "fit on [-1, 1]": (-0.157, 0.465, 0.998),
    "fit on [-2, 2]": (-0.132, 0.370, 0.971),
}
SIMILAR = (*PRINTED_CUBICS, "adaptive fit")
SCHEME = "From 11 frames 0.01 apart, the recursive scheme predicts 40 more, and checks use the last."

Curves = dict[str, dict[str, Any]]  # by label, the options of `continuation_errors`
Pairs = dict[str, list[tuple[str, str]]]  # by flux, the labels of a curve and of one that it should beat


def _study(
    seed: int,
    size: Size,
    network: str,
    curves: Curves,
    pairs: Pairs,
    source: str,
    method: str,
    factor: float = 1,
) -> Evidence:
    """A plot of the curves and a check of each pair, for each flux and direction. All share their initial fields."""
    from conservation.experiments.new_fluxes import continuation_errors

    count, looks = size.pick((12, 1), (8, 8), (512, 2))

    @cache
    def measure(flux: str, reverse: bool, label: str, block: int) -> tuple[np.ndarray, np.ndarray]:
        shared = {
            "seed": seed,
            "count": count,
            "block": block,
            "flux": flux,
            "reverse": reverse,
            "by": network,
        }
        return step(continuation_errors, **shared | curves[label])

    def log_ratios(flux: str, reverse: bool, pair: tuple[str, str], block: int) -> np.ndarray:
        better, worse = (measure(flux, reverse, label, block)[1][-1] for label in pair)
        return np.log(better / worse)

    figures, plots, used = [], [], [("each curve", count, 512)]
    for flux, reverse in list(itertools.product(pairs, (False, True)))[: size.pick(1, None, None)]:
        panel = f"{flux}, {'reverse' if reverse else 'forward'}"
        for pair in pairs[flux]:
            name = f"{panel}, {' over '.join(pair)}"
            blocks = map(partial(log_ratios, flux, reverse, pair), itertools.count())
            figure, instances = settle(f"log ratio, {name}", blocks, looks, at_most=np.log(1 / factor))
            figures.append(figure)
            used.append((name, instances, 512))
        series = [curve(label, *measure(flux, reverse, label, 0)) for label in curves]
        stem = panel.replace(",", "").replace(" ", "-")
        plots.append(semilog_plot(stem, f"{panel} ({source})", "$t$", "$L^1$ error", series))
    doubling = "A check doubles its paired instances until it is clear, and its interval is widened to allow for that."
    return Evidence(figures, plots, [counts(*used)], f"{SCHEME} {doubling} {method} {about(network)}")


@claim("icon.cubic-fits", Origin.PUBLISHED, control={"of": "tanh"})
def cubic_fits(seed: int, size: Size, *, of: str = "sin-cos") -> Evidence:
    r"""The Taylor and least-squares cubics of $\sin u - \cos u$ have the printed coefficients, to 0.003.

    Source: Yang and Osher (2024), section 4.4 and Figure 10
    """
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


@claim("icon.new-flux", Origin.PUBLISHED, control={"swap": True})
def new_flux(seed: int, size: Size, *, network: str = OURS, swap: bool = False) -> Evidence:
    r"""Trained on cubics, ICON predicts $\sin u - \cos u$ and $\tanh u$ both ways in time, with typically under a
    fifth of the error of assuming no change.

    Source: Yang and Osher (2024), section 4.4 and Figures 8, 9, 11 and 12
    """
    from conservation.experiments.new_fluxes import final_profiles

    curves: Curves = {network: {}, "no change": {"by": "hold"}}
    if size != Size.TEST:
        curves |= {f"on the cubic: {cubic}": {"law": cubic} for cubic in SIMILAR}
    if size != Size.TEST and network == OURS:
        curves[METHODS["icon"]] = {"by": "icon"}
        curves[METHODS["flux"]] = {"by": "flux", "count": size.pick(0, 2, 32)}
    pair = ("no change", network) if swap else (network, "no change")
    pairs = {flux: [pair] for flux in ("sin-cos", "tanh")}
    method = "The plots add the errors on each similar cubic's own equation."
    evidence = _study(seed, size, network, curves, pairs, "Figures 11 and 12, Comparison 1", method, factor=5)
    forecasts, hindcasts = (final_profiles(network, seed, 3, reverse) for reverse in (False, True))
    profiles = [
        profile_plot("forecasts", "Forecast at $t = 0.5$ (Figure 8)", forecasts),
        profile_plot("hindcasts", "Hindcast to $t = 0$, solved on to $t = 0.5$ (Figure 9)", hindcasts),
    ]
    return replace(evidence, plots=[*evidence.plots, *profiles])


@claim("icon.not-memorised", Origin.PUBLISHED, control={"swap": True})
def not_memorised(seed: int, size: Size, *, network: str = OURS, swap: bool = False) -> Evidence:
    """Examples of the true flux give lower errors than examples of each of the four similar cubics.

    Source: Yang and Osher (2024), section 4.4, Comparison 2
    """
    cubics = SIMILAR[2:3] if size == Size.TEST else SIMILAR
    curves: Curves = {"true examples": {}} | {cubic: {"examples": cubic} for cubic in cubics}
    checks = [(cubic, "true examples") if swap else ("true examples", cubic) for cubic in cubics]
    method = "Examples come from the true flux or from a similar cubic; the truth stays."
    pairs = {"tanh": checks, "sin-cos": checks}
    return _study(seed, size, network, curves, pairs, "Figures 11 and 12, Comparison 2", method)


@claim("icon.change-of-variables", Origin.PUBLISHED, control={"best": "r = 3"})
def change_of_variables(seed: int, size: Size, *, network: str = OURS, best: str = "r = 1") -> Evidence:
    """Mapping each prompt onto $[-r, r]$ works best at $r = 1$, among $r = 0.5, 1, 2, 3$ and no change.

    Source: Yang and Osher (2024), section 4.5 and Figure 13
    """
    radii = (1.0, 3.0) if size == Size.TEST else (0.5, 1.0, 2.0, 3.0, None)
    curves = {f"r = {r:g}" if r else "no change of variables": {"radius": r} for r in radii}
    pairs = {"sin-cos": [(best, other) for other in curves if other != best]}
    return _study(seed, size, network, curves, pairs, "Figure 13", "Only $r$ varies.")


@claim("icon.strides", Origin.PUBLISHED, control={"order": -1})
def strides(seed: int, size: Size, *, network: str = OURS, order: int = 1) -> Evidence:
    r"""Larger strides help until the operator leaves the training range: for $\sin u - \cos u$ the maximum stride
    0.05 beats 0.01, and for three times that flux 0.03 beats both.

    Source: Yang and Osher (2024), section 4.6 and Figure 14
    """
    frames = size.pick([1, 5], [1, 3, 5], [1, 2, 3, 4, 5])
    curves = {f"S = {s / 100}": {"max_stride": used} for s, used in zip(frames, frames[::order], strict=True)}
    pairs = {
        "sin-cos": [("S = 0.05", "S = 0.01")],
        "3 sin-cos": [("S = 0.03", "S = 0.01"), ("S = 0.03", "S = 0.05")],
    }
    return _study(seed, size, network, curves, pairs, "Figure 14", "Only the maximum stride $S$ varies.")
