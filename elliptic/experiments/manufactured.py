"""Galerkin errors against known solutions. The load is made with V, and the solve uses `V_used`."""

import numpy as np

import elliptic
from elliptic.arrays import Array

SINE_DECAY = 0.3


def _space(domain: str, cells: int, element: str) -> elliptic.Space:
    """With quadrature two degrees above the element's, so that the error's norm is integrated accurately."""
    mesh = elliptic.uniform_mesh(domain, cells, element)
    return elliptic.FiniteElements(mesh, element, quadrature_order=2 * int(element[1]) + 2)


def _solve(space: elliptic.Space, a: Array | float, V: float, f: Array) -> Array:
    return elliptic.predict(elliptic.EllipticFamily(space, a=a, V=V), [], space.load(f))


def smooth_errors(domain: str, cells: int, element: str, tilt: float, V: float, V_used: float) -> tuple:
    """The L2 and H1 errors when u is the product of sin(pi x_j), and a = 1 + tilt x."""
    space = _space(domain, cells, element)
    sines, slopes = np.sin(np.pi * space.points), np.pi * np.cos(np.pi * space.points)
    u, a = sines.prod(0), 1 + tilt * space.points[0]
    gradient = [slopes[j] * np.delete(sines, j, 0).prod(0) for j in range(space.dimension)]
    f = a * space.dimension * np.pi**2 * u - tilt * gradient[0] + V * u
    return space.errors(_solve(space, a, V_used, f), u, gradient)


def sine_error(modes: int, tilt: float, V: float, V_used: float) -> float:
    """The L2 error when u is the sum of SINE_DECAY^k sin(k pi x), and a = 1 + tilt cos(pi x)."""
    space = elliptic.SineBasis(modes, gauss_points=128)
    (x,), k = space.points, np.arange(1, 41)[:, None, None]
    u = np.sum(SINE_DECAY**k * np.sin(k * np.pi * x), 0)
    slope = np.sum(SINE_DECAY**k * k * np.pi * np.cos(k * np.pi * x), 0)
    curvature = -np.sum(SINE_DECAY**k * (k * np.pi) ** 2 * np.sin(k * np.pi * x), 0)
    a = 1 + tilt * np.cos(np.pi * x)
    f = -a * curvature + tilt * np.pi * np.sin(np.pi * x) * slope + V * u
    return space.errors(_solve(space, a, V_used, f), u, [slope])[0]


def corner_error(cells: int, element: str) -> float:
    """The H1 error on the L-shape for u = w s, with w = (1 - x^2)(1 - y^2) and s = r^(2/3) sin(2 theta / 3)."""
    space = _space("lshape", cells, element)
    x, y = space.points
    radius, theta = np.hypot(x, y), np.mod(np.arctan2(y, x) - np.pi / 2, 2 * np.pi)
    s, w = radius ** (2 / 3) * np.sin(2 * theta / 3), (1 - x**2) * (1 - y**2)
    grad_s = -2 / 3 * radius ** (-1 / 3) * np.array([np.cos(theta / 3), np.sin(theta / 3)])
    grad_w = -2 * np.array([x * (1 - y**2), y * (1 - x**2)])
    f = 2 * (2 - x**2 - y**2) * s - 2 * np.sum(grad_w * grad_s, 0)
    return space.errors(_solve(space, 1.0, 0.0, f), w * s, list(w * grad_s + s * grad_w))[1]
