"""The elliptic proposal's idea on conservation laws: a prompt is a least-squares system for the flux."""

import numpy as np

from elliptic.experiments.recovery import relative
from icl_theory import direct_solution, fit_rate, solve_ridge
from iclpde.cells import cell_seed, step
from iclpde.claim import Origin, Size, claim
from iclpde.claims._evidence import worst
from iclpde.claims.icon import curve, mean, semilog_plot
from iclpde.evidence import Evidence, Figure, Plot, Series

LOST = 0.05  # an L1 error at horizon 10 that means a wrong law


@claim("flux.weak-form", Origin.OURS, control={"shuffle": True})
def weak_system(seed: int, size: Size, *, shuffle: bool = False) -> Evidence:
    """The weak form of a smooth record is a system $Gz = b$ for the coefficients of the flux, and the constructed
    transformer solves it.

    Source: Aiad and Han (2026), equation (3), applied to conservation laws
    """
    from conservation.experiments.flux import smooth_wave_system

    spacings, errors, solver_gaps = [0.01, 0.005, 0.0025], [], []
    for spacing in spacings:
        G, b, truth = smooth_wave_system(seed, spacing, shuffle)
        z = solve_ridge(G, b, 0.0).z
        errors.append(relative(z - truth, truth))
        solver_gaps.append(relative(z - direct_solution(G, b, 0.0), z))
    order = fit_rate(spacings, errors, floor=0).slope
    title, series = "Error of the transformer's flux", [Series("doubling head", spacings, errors)]
    return Evidence(
        [
            Figure("relative error of the wave speed, closest frames", errors[-1], at_most=1e-3),
            Figure("its order in the frame spacing", order, predicted=2, at_least=1.7, at_most=2.3),
            worst("transformer against the direct solve", solver_gaps, 1e-8),
        ],
        [Plot("order", title, "frame spacing", "relative error", series, slopes=(2,))],
        method="Six frames of a smooth wave under a random cubic, on 1024 cells, tested against 16 sines and cosines. "
        "The doubling head solves $Gz = b$. The trapezoid rule in time leaves an error of second order, and shocks or "
        "wide frames leave more, which is why `predict` refines the flux through the solver.",
    )


@claim("flux.rollout", Origin.OURS, control={"mirrored": True})
def rollout(seed: int, size: Size, *, mirrored: bool = False) -> Evidence:
    """On all three test fluxes, at horizons 1 and 10, the mean $L^1$ error of flux identification is at least 20
    times below the best published one, and no prompt is lost.

    Source: arXiv:2606.12318, rollout protocol
    """
    from conservation.experiments.flux import identified_rollout
    from conservation.protocols import BEST_PUBLISHED

    count, figures, plots = size.pick(12, 40, 500), [], []
    for flux, published in list(BEST_PUBLISHED.items())[: size.pick(1, 3, 3)]:
        errors = step(
            identified_rollout, flux=flux, count=count, seed=cell_seed(seed, flux), mirrored=mirrored
        ).T
        for horizon, best in zip((1, 10), published, strict=True):
            figures.append(mean(f"{flux}, L1 at horizon {horizon}", errors[horizon - 1], at_most=best / 20))
        figures.append(worst(f"{flux}, worst prompt at horizon 10", errors[-1], LOST))
        series = [curve("flux identification", np.arange(1, 11), errors)]
        series.append(Series("best published", [1, 10], published))
        plots.append(semilog_plot(flux, f"Rollout error, {flux}", "horizon", "$L^1$ error", series))
    method = (
        f"The rollout protocol on {count} fields per flux (500 as published). Its data come from the scheme that "
        "flux identification solves with, which favours it; `docs/forecast.md` gives scores on other solvers' data."
    )
    return Evidence(figures, plots, method=method)
