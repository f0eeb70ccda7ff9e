"""The Galerkin discretisation converges at its textbook orders."""

from functools import partial

import numpy as np

import elliptic
from elliptic.arrays import Array
from elliptic.elements import DOMAINS
from icl_theory import fit_rate
from iclpde.claim import Claim, Origin, Size
from iclpde.claims._evidence import near
from iclpde.evidence import Evidence, Figure, Plot, Series

ORDER_TOLERANCE = 0.15
SINE_DECAY = 0.3
# Domain, element, and the finest number of cells per side at the default size.
STUDIES = [
    ("interval", "P1", 64),
    ("interval", "P2", 64),
    ("square", "P1", 32),
    ("square", "P2", 32),
    ("square", "Q1", 32),
    ("square", "Q2", 32),
    ("cube", "P1", 16),
    ("cube", "P2", 8),
    ("cube", "Q1", 8),
    ("cube", "Q2", 6),
]


def _space(domain: str, cells: int, element: str) -> elliptic.Space:
    """With quadrature two degrees above the element's, so that the error's norm is integrated accurately."""
    mesh = elliptic.uniform_mesh(domain, cells, element)
    return elliptic.FiniteElements(mesh, element, quadrature_order=2 * int(element[1]) + 2)


def _solve(space: elliptic.Space, a: Array | float, V: float, f: Array) -> Array:
    return elliptic.predict(elliptic.EllipticFamily(space, a=a, V=V), [], space.load(f))


def _smooth_errors(space: elliptic.Space, tilt: float, V: float, V_used: float) -> tuple[float, float]:
    """u is the product of sin(pi x_j), and a = 1 + tilt x."""
    sines, slopes = np.sin(np.pi * space.points), np.pi * np.cos(np.pi * space.points)
    u, a = sines.prod(0), 1 + tilt * space.points[0]
    gradient = [slopes[j] * np.delete(sines, j, 0).prod(0) for j in range(space.dimension)]
    f = a * space.dimension * np.pi**2 * u - tilt * gradient[0] + V * u
    return space.errors(_solve(space, a, V_used, f), u, gradient)


def _sine_error(modes: int, tilt: float, V: float, V_used: float) -> float:
    """u is the sum of SINE_DECAY^k sin(k pi x), and a = 1 + tilt cos(pi x)."""
    space = elliptic.SineBasis(modes, gauss_points=128)
    (x,), k = space.points, np.arange(1, 41)[:, None, None]
    u = np.sum(SINE_DECAY**k * np.sin(k * np.pi * x), 0)
    slope = np.sum(SINE_DECAY**k * k * np.pi * np.cos(k * np.pi * x), 0)
    curvature = -np.sum(SINE_DECAY**k * (k * np.pi) ** 2 * np.sin(k * np.pi * x), 0)
    a = 1 + tilt * np.cos(np.pi * x)
    f = -a * curvature + tilt * np.pi * np.sin(np.pi * x) * slope + V * u
    return space.errors(_solve(space, a, V_used, f), u, [slope])[0]


def _corner_error(cells: int, element: str) -> float:
    """u = w s, with w = (1 - x^2)(1 - y^2) and the harmonic s = r^(2/3) sin(2 theta / 3) of the corner."""
    space = _space("lshape", cells, element)
    x, y = space.points
    radius, theta = np.hypot(x, y), np.mod(np.arctan2(y, x) - np.pi / 2, 2 * np.pi)
    s, w = radius ** (2 / 3) * np.sin(2 * theta / 3), (1 - x**2) * (1 - y**2)
    grad_s = -2 / 3 * radius ** (-1 / 3) * np.array([np.cos(theta / 3), np.sin(theta / 3)])
    grad_w = -2 * np.array([x * (1 - y**2), y * (1 - x**2)])
    f = 2 * (2 - x**2 - y**2) * s - 2 * np.sum(grad_w * grad_s, 0)
    return space.errors(_solve(space, 1.0, 0.0, f), w * s, list(w * grad_s + s * grad_w))[1]


def _order(name: str, cells: Array, errors: Array, order: float, tolerance: float) -> Figure:
    """The slope between the two finest meshes, since an order is a limit."""
    slope = fit_rate(1 / cells[-2:], errors[-2:], floor=0).slope
    return Figure(name, slope, **near(order, tolerance))


def orders(seed: int, size: Size, *, with_potential: bool = True) -> Evidence:
    tilt, V = np.random.default_rng(seed).uniform([0.3, 2.0], [0.6, 8.0])
    data = tilt, V, V if with_potential else 0.0
    figures, curves = [], {"L2": list[Series](), "H1": list[Series]()}
    for domain, element, finest in STUDIES:
        if (
            size == Size.TEST
            and (domain == "cube" or element[0] == "Q")
            and (domain, element) != ("cube", "Q1")
        ):
            continue
        finest = size.pick(min(finest, 16), finest, 2 * finest)
        cells = np.array([finest // 2, 3 * finest // 4, finest])
        errors = np.array([_smooth_errors(_space(domain, n, element), *data) for n in cells]).T
        label, degree = f"{element} in {DOMAINS[domain]}D", int(element[1])
        for norm, error, order in zip(curves, errors, [degree + 1, degree], strict=True):
            figures.append(_order(f"{norm} order, {label}", cells, error, order, ORDER_TOLERANCE))
            curves[norm].append(Series(label, 1 / cells, error))

    modes = np.arange(4, 21, 2)
    sine_errors = np.array([_sine_error(int(count), *data) for count in modes])
    decay = np.exp(fit_rate(modes, sine_errors, floor=0, geometric=True).slope)
    limits = {"at_least": 0.95 * SINE_DECAY, "at_most": 1.05 * SINE_DECAY}
    figures.append(Figure("Sine basis: L2 error factor per mode", decay, predicted=SINE_DECAY, **limits))

    cells = size.pick(4, 8, 16) * np.array([1, 2, 4])
    linear, quadratic = (np.array([_corner_error(n, element) for n in cells]) for element in ("P1", "P2"))
    singular_part = np.sqrt(linear[1:] ** 2 - linear[:-1] ** 2 / 4)  # cancels the smooth part's C h^2
    figures += [
        _order("H1 order on the L-shape, P1, singular part", cells[1:], singular_part, 2 / 3, 0.1),
        _order("H1 order on the L-shape, P2", cells, quadratic, 2 / 3, 0.1),
    ]
    corner = [Series("P1", 1 / cells, linear), Series("P2", 1 / cells, quadratic)]
    sines = [Series("sine basis", modes, sine_errors)]
    return Evidence(
        figures,
        plots=[
            Plot("l2", "Smooth solution", "$h$", "$L^2$ error", curves["L2"], slopes=[2, 3]),
            Plot("h1", "Smooth solution", "$h$", "$H^1$ error", curves["H1"], slopes=[1, 2]),
            Plot("sines", "Analytic solution", "modes $d$", "$L^2$ error", sines, xscale="linear"),
            Plot("lshape", "Re-entrant corner", "$h$", "$H^1$ error", corner, slopes=[2 / 3]),
        ],
        method=(
            f"Manufactured solutions with $a = 1 + {tilt:.2f}x$ and $V = {V:.2f}$; each order is the slope "
            f"between the two finest meshes. The sine basis has $u = \\sum_k {SINE_DECAY}^k \\sin k\\pi x$ "
            f"and $a = 1 + {tilt:.2f}\\cos \\pi x$. On the L-shape $u$ has the corner's $r^{{2/3}}$ "
            "singularity. There the squared P1 error is $A h^{4/3} + B h^2$, and the second term is removed "
            "by subtracting a quarter of the squared error at $2h$."
        ),
    )


CLAIMS = [
    Claim(
        id="galerkin.order",
        statement=(
            "Elements of degree $p = 1, 2$ converge at order $p + 1$ in $L^2$ and $p$ in $H^1$, in one, two "
            "and three dimensions. The sine basis converges geometrically for analytic data with an odd "
            "periodic solution. On the L-shape the $H^1$ order drops to $2/3$."
        ),
        source="Aiad and Han, section 1, equation (2); standard finite-element theory",
        origin=Origin.PUBLISHED,
        measure=orders,
        control=partial(orders, with_potential=False),
    )
]
