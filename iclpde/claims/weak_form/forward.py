"""From z to u: the Galerkin orders, the final least-squares solve, and how an error in z reaches u."""

from collections.abc import Callable

import numpy as np

import elliptic
from elliptic.arrays import Array
from elliptic.elements import DOMAINS
from elliptic.experiments import final_solve as experiment
from elliptic.experiments.manufactured import SINE_DECAY, corner_error, sine_error, smooth_errors
from icl_theory import fit_rate
from iclpde.claim import Origin, Size, claim
from iclpde.claims._evidence import near, worst
from iclpde.evidence import Evidence, Figure, Plot, Series

ORDER_TOLERANCE = 0.15
FINEST_CELLS = {  # per side, at the default size
    "interval": {"P1": 64, "P2": 64},
    "square": {"P1": 32, "P2": 32, "Q1": 32, "Q2": 32},
    "cube": {"P1": 16, "P2": 8, "Q1": 8, "Q2": 6},
}
TEST_CELLS = {"interval": {"P1": 16, "P2": 16}, "square": {"P1": 16, "P2": 16}, "cube": {"Q1": 8}}
EPS = np.finfo(float).eps
GROWTH = 100  # a backward-stable solve of this size errs by less than GROWTH * EPS * condition number


def _order(name: str, h: Array, errors: Array, order: float, tolerance: float) -> Figure:
    """The slope between the two finest meshes, since an order is a limit."""
    slope = fit_rate(h[-2:], errors[-2:], floor=0).slope
    return Figure(name, slope, **near(order, tolerance))


@claim("galerkin.order", Origin.PUBLISHED, control={"with_potential": False})
def orders(seed: int, size: Size, *, with_potential: bool = True) -> Evidence:
    """Elements of degree $p = 1, 2$ converge at order $p + 1$ in $L^2$ and $p$ in $H^1$, in one, two and three
    dimensions. The sine basis converges geometrically for analytic data with an odd periodic solution. On the L-shape
    the $H^1$ order drops to $2/3$.

    Source: Aiad and Han, section 1, equation (2); standard finite-element theory
    """
    tilt, V = np.random.default_rng(seed).uniform([0.3, 2.0], [0.6, 8.0])
    data = tilt, V, V if with_potential else 0.0
    figures, curves = [], {"L2": list[Series](), "H1": list[Series]()}
    for domain, elements in size.pick(TEST_CELLS, FINEST_CELLS, FINEST_CELLS).items():
        for element, finest in elements.items():
            cells = [size.pick(1, 1, 2) * finest * quarters // 4 for quarters in (2, 3, 4)]
            h = 1 / np.array(cells)
            errors = np.array([smooth_errors(domain, n, element, *data) for n in cells]).T
            label, degree = f"{element} in {DOMAINS[domain]}D", int(element[1])
            for norm, error, order in zip(curves, errors, [degree + 1, degree], strict=True):
                figures.append(_order(f"{norm} order, {label}", h, error, order, ORDER_TOLERANCE))
                curves[norm].append(Series(label, h, error))

    modes = range(4, 21, 2)
    sine_errors = np.array([sine_error(count, *data) for count in modes])
    decay = np.exp(fit_rate(modes, sine_errors, floor=0, geometric=True).slope)
    limits = near(SINE_DECAY, 0.05 * SINE_DECAY)
    figures.append(Figure("Sine basis: L2 error factor per mode", decay, **limits))

    cells = [size.pick(4, 8, 16) * factor for factor in (1, 2, 4)]
    h = 1 / np.array(cells)
    linear, quadratic = (np.array([corner_error(n, element) for n in cells]) for element in ("P1", "P2"))
    singular_part = np.sqrt(linear[1:] ** 2 - linear[:-1] ** 2 / 4)  # cancels the smooth part's C h^2
    figures += [
        _order("H1 order on the L-shape, P1, singular part", h[1:], singular_part, 2 / 3, 0.1),
        _order("H1 order on the L-shape, P2", h, quadratic, 2 / 3, 0.1),
    ]
    corner = [Series("P1", h, linear), Series("P2", h, quadratic)]
    sines = [Series("sine basis", modes, sine_errors)]
    return Evidence(
        figures,
        plots=[
            Plot("l2", "Smooth solution", "$h$", "$L^2$ error", curves["L2"], slopes=[2, 3]),
            Plot("h1", "Smooth solution", "$h$", "$H^1$ error", curves["H1"], slopes=[1, 2]),
            Plot("sines", "Analytic solution", "modes $d$", "$L^2$ error", sines, xscale="linear"),
            Plot("lshape", "Re-entrant corner", "$h$", "$H^1$ error", corner, slopes=[2 / 3]),
        ],
        method=f"Manufactured solutions with $a = 1 + {tilt:.2f}x$ and $V = {V:.2f}$; each order is the slope "
        f"between the two finest meshes. The sine basis has $u = \\sum_k {SINE_DECAY}^k \\sin k\\pi x$ "
        f"and $a = 1 + {tilt:.2f}\\cos \\pi x$. On the L-shape $u$ has the corner's $r^{{2/3}}$ "
        "singularity. There the squared P1 error is $A h^{4/3} + B h^2$, and the second term is removed "
        "by subtracting a quarter of the squared error at $2h$.",
    )


@claim(
    "predict.least-squares",
    Origin.PUBLISHED,
    control={"solve": experiment.normal_equations},
    proof="prediction-error",
)
def final_solve(seed: int, size: Size, *, solve: Callable = elliptic.least_squares) -> Evidence:
    r"""The final solve returns the minimiser of $\|Au - f\|^2 + \gamma \|u\|^2$ of least norm for singular,
    rectangular and ill-conditioned $A$, without squaring the condition number. The relative bias is at most
    $\gamma / (\gamma + s_{\min}^2)$, sharply. If $A(\hat z) \succeq \alpha X$ then
    $\|\hat u - u\|_X \le \|G_q (\hat z - z)\|_{X^{-1}} / \alpha$.

    Source: Aiad and Han, section 1 and Appendix A
    """
    rng, trials = np.random.default_rng(seed), size.pick(2, 20, 500)
    kappas, gammas = np.logspace(0, 12, 7), np.logspace(-8, 0, 5)
    figures, series = [], []
    for shape in experiment.SHAPES:
        runs = [[experiment.consistent_error(rng, solve, shape, k) for _ in range(trials)] for k in kappas]
        errors = np.max(runs, axis=1)
        general = [experiment.general_error(rng, solve, shape, gamma) for gamma in [0.0, *gammas]]
        figures += [
            worst(f"Error / (eps * condition number), {shape}", errors / (EPS * kappas), GROWTH),
            worst(f"Error for any f and gamma, {shape}", general, GROWTH * EPS / gammas[0]),
        ]
        series.append(Series(shape, kappas, errors))
    series.append(Series(rf"${GROWTH}\,\epsilon\,\kappa$", kappas, GROWTH * EPS * kappas, style="bound"))

    bias, bound = experiment.biases(rng, solve, gammas, trials)
    figures += [
        worst("Largest bias / bound", bias / bound, 1 + 1e-6),
        Figure("Bias / bound along the weakest direction", np.min(bias[0] / bound), at_least=1 - 1e-6),
        worst("Largest prediction error / its bound from z", experiment.propagation(rng, 5 * trials), 1),
    ]
    biases = [
        Series("weakest direction", gammas, bias[0]),
        Series("random $u$, largest", gammas, bias[1:].max(0)),
        Series("$\\gamma / (\\gamma + s_{\\min}^2)$", gammas, bound, style="bound"),
    ]
    return Evidence(
        figures,
        [
            Plot("conditioning", "The final solve", "condition number $\\kappa$", "relative error", series),
            Plot("bias", "The price of $\\gamma$", "$\\gamma$", "relative bias", biases),
        ],
        method=f"Matrices are built from a chosen singular value decomposition, {trials} for each shape and "
        "condition number, so the exact answer is known. The last check draws pairs of tasks from the "
        "joint reference problem on a 6 x 6 mesh, with $X = A_0$.",
    )
