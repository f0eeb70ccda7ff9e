"""The WENO (weighted essentially non-oscillatory) scheme, and the random fields that it starts from."""

from typing import Any

import numpy as np

from icl_theory import fit_rate
from iclpde.claim import Origin, Size, claim
from iclpde.claims._evidence import linear_plot, worst
from iclpde.claims.icon import semilog_plot
from iclpde.evidence import Evidence, Figure, Plot, Series


@claim("weno.order", Origin.OURS, control={"averages": False}, proof="weno-coefficients")
def order(seed: int, size: Size, *, averages: bool = True) -> Evidence:
    """On smooth cell averages the scheme converges at fifth order. The paper calls it third-order.

    Source: Yang and Osher (2024), section 3
    """
    from conservation.experiments.weno import smooth_wave_error

    cells = size.pick([80, 160], [40, 80, 160, 320], [20, 40, 80, 160, 320, 640])
    errors = [smooth_wave_error(seed, n, averages) for n in cells]
    slope, series = -fit_rate(cells[-2:], errors[-2:], floor=0).slope, [Series("WENO", cells, errors)]
    return Evidence(
        [Figure("order in L1, on the two finest grids", slope, predicted=5, at_least=4.7, at_most=5.5)],
        [Plot("order", "Error on a smooth wave", "cells", "$L^1$ error", series, slopes=(-3, -5))],
        method="Burgers' equation before the wave breaks, against exact cell averages from the characteristics. The "
        "time step is $\\Delta x^{5/4} / 2$, so that RK4 does not hide the fifth order.",
    )


@claim("weno.conservation", Origin.OURS, control={"boundary": "open"}, proof="weno-coefficients")
def conservation_of_mass(seed: int, size: Size, *, boundary: Any = "periodic") -> Evidence:
    r"""With periodic ends, $\int u \, dx$ is kept to round-off.

    Source: Yang and Osher (2024), section 3
    """
    from conservation.experiments.weno import mass_drift

    count, times, figures, series = size.pick(32, 128, 1024), np.linspace(0.05, 0.5, 10), [], []
    for dtype in ["float64"] if size == Size.TEST else ["float32", "float64"]:
        drift, round_off = mass_drift(seed, count, times, dtype, boundary), np.finfo(dtype).eps
        figures.append(worst(f"largest drift in {dtype}, in units of round-off", drift / round_off, 100))
        series.append(Series(dtype, times, drift))
    plot = semilog_plot("drift", "Largest change of mass", "$t$", "drift", series)
    return Evidence(figures, [plot], method=f"{count} random cubics and fields, through their shocks.")


@claim("weno.entropy", Origin.PUBLISHED, control={"dissipation": 0.0})
def entropy(seed: int, size: Size, *, dissipation: float | None = None) -> Evidence:
    """The scheme converges to the entropy solutions of Riemann problems, for convex and non-convex fluxes.

    Source: Yang and Osher (2024), section 3
    """
    from conservation.experiments.weno import riemann_solutions

    every = ["transonic fan", "Burgers shock", "cubic", "Buckley-Leverett"]
    cells = size.pick([100, 800], [100, 400, 1600], [100, 200, 400, 800, 1600, 3200])
    figures, errors, profiles = [], [], []
    for name in size.pick(["transonic fan", "cubic"], every, every) if dissipation is None else every[:1]:
        solutions = [riemann_solutions(seed, name, n, dissipation) for n in cells]
        distances = [np.abs(u - exact).mean() for _, u, exact in solutions]
        slope = -fit_rate(cells, distances, floor=0).slope
        figures.append(Figure(f"order in L1, {name}", slope, at_least=0.5))
        errors.append(Series(name, cells, distances))
        x, u, exact = solutions[0]
        profiles.append(Series(name, x, u, style="curve", group=name))
        profiles.append(Series("", x, exact, style="bound", group=name))
    plots = [
        Plot("errors", "Distance to the entropy solution", "cells", "$L^1$ error", errors, slopes=(-1,)),
        linear_plot("profiles", "On 100 cells; the exact solutions are dotted", "$x$", "$u$", profiles),
    ]
    method = "Against Osher's formula. The order must be at least 1/2, which monotone schemes guarantee."
    return Evidence(figures, plots, method=method)


@claim("weno.invariances", Origin.PUBLISHED, control={"rescale_flux": False})
def invariances(seed: int, size: Size, *, rescale_flux: bool = True) -> Evidence:
    r"""Solutions obey the stride scaling $F_{kf,\tau} = F_{f,k\tau}$ and the change of variables
    $u = \alpha v + \beta$, and commute with translation and reflection.

    Source: Yang and Osher (2024), equations (14) and (15)
    """
    from conservation.experiments.weno import symmetry_gaps

    figures, series = [], []
    for name, gaps in symmetry_gaps(seed, 32, 0.2, rescale_flux).items():
        figures.append(worst(f"largest L1 gap, {name}", gaps, 1e-4 if name == "scale of u" else 1e-10))
        series.append(Series(name, np.arange(1, 33), np.sort(gaps).clip(1e-17)))
    return Evidence(
        figures,
        [semilog_plot("gaps", "Gap between the two routes", "field, sorted", "$L^1$ gap", series)],
        method="32 random cubics and fields to $t = 0.2$, in float64. A change of scale is a symmetry of the equation "
        "but of the scheme only up to its absolute $\\varepsilon = 10^{-6}$, so it is held to $10^{-4}$, far below the "
        "scheme's error at a shock.",
    )


@claim("fields.covariance", Origin.PUBLISHED, control={"length_scale": 0.8})
def covariance(seed: int, size: Size, *, length_scale: float = 1.0) -> Evidence:
    r"""Before rejection, initial data have mean 0 and covariance $\exp(-(1 - \cos 2\pi(x - x')))$.

    Source: Yang and Osher (2024), equation (17)
    """
    from conservation.experiments.weno import field_moments

    count, x = size.pick(20_000, 100_000, 500_000), np.arange(100) / 100
    means, sample = field_moments(seed, count, length_scale)
    kernel = np.exp(-(1 - np.cos(2 * np.pi * np.subtract.outer(x, x))))
    errors = np.abs(sample - kernel) / np.sqrt((1 + kernel**2) / count)
    figures = [
        worst("largest error of a covariance entry, in standard errors", errors, 5.5),
        worst("largest mean, in standard errors", np.abs(means) * count**0.5, 5.5),
    ]
    series = [Series("sample", x[:51], sample[0, :51])]
    series.append(Series("equation (17)", x[:51], kernel[0, :51], style="predicted"))
    plot = linear_plot("kernel", "Covariance with $u(0)$", "$x$", "covariance", series)
    method = f"{count:,} fields. By a union bound, 5,150 right entries all pass with probability 0.9998."
    return Evidence(figures, [plot], method=method)
