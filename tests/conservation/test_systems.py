"""`solve` for systems and sources, against exact solutions."""

import numpy as np
import pytest
from scipy.optimize import brentq

from conservation import solve
from iclpde_errors import InputError


def averages(function, cells):
    x = (np.arange(20 * cells) + 0.5) / (20 * cells) - 0.5
    return np.reshape(function(x), (-1, cells, 20)).mean(axis=-1)


def dam_break(x, t):
    """Stoker's solution for depths 2 and 1 at rest, with g = 1."""

    def behind_shock(h):
        return (h - 1) * np.sqrt((h + 1) / (2 * h))

    h = brentq(lambda h: 2 * (2**0.5 - h**0.5) - behind_shock(h), 1, 2)
    v = behind_shock(h)
    c = np.clip((2 * 2**0.5 - x / t) / 3, h**0.5, 2**0.5)
    ahead = x > h * v / (h - 1) * t
    return np.where(ahead, 1, c**2), np.where(ahead, 0, c**2 * 2 * (2**0.5 - c))


def sod(x, t):
    """Density, momentum and energy in Sod's shock tube, for gamma = 1.4."""
    c_left = 1.4**0.5

    def behind_shock(p):
        return (p - 0.1) * np.sqrt(2 / (2.4 * 0.125) / (p + 0.1 / 6))

    p = brentq(lambda p: 5 * c_left * (1 - p ** (1 / 7)) - behind_shock(p), 0.1, 1)
    v, shocked = behind_shock(p), 0.125 * (6 * p + 0.1) / (p + 0.6)
    velocity = np.clip((c_left + x / t) / 1.2, 0, v)
    ratio = 1 - velocity / (5 * c_left)
    ahead = x > shocked * v / (shocked - 0.125) * t
    density = np.select([ahead, x > v * t], [0.125, shocked], ratio**5)
    velocity, pressure = np.where(ahead, 0, velocity), np.where(ahead, 0.1, ratio**7)
    return density, density * velocity, 2.5 * pressure + density * velocity**2 / 2


def euler(density, momentum, energy):
    pressure = 0.4 * (energy - momentum**2 / density / 2)
    return momentum, momentum**2 / density + pressure, (energy + pressure) * momentum / density


@pytest.mark.parametrize(
    ("exact", "flux"), [(dam_break, lambda h, m: (m, m**2 / h + h**2 / 2)), (sod, euler)]
)
def test_riemann_problems_converge(exact, flux):
    errors = []
    for cells in (100, 400):
        start, end = (averages(lambda x, t=t: exact(x, t), cells) for t in (1e-12, 0.2))
        errors.append(
            np.abs(solve(start, flux, [0.2], boundary="open", components=len(start))[0] - end).mean()
        )
    assert errors[0] < 0.01 and errors[1] < errors[0] / 3  # nearly first order, as jumps allow


def test_a_source_in_a_batch():
    x, t = (np.arange(64) + 0.5) / 64, np.array([0, 0.3])[:, None]
    sizes = np.array([1e-3, 1e3])[:, None, None]
    exact = sizes * np.exp(-2 * t) * np.sin(2 * np.pi * (x - t))
    solved = solve(exact[:, 0], lambda u: u, t[:, 0], source=lambda u: -2 * u)
    assert np.abs((solved - exact) / sizes).max() < 2e-5


@pytest.mark.parametrize(
    ("flux", "message"),
    [
        (lambda u, v: (v, -u), "not hyperbolic"),
        (lambda u, v: (v,), "gives 1 values"),
        (lambda u: u, "must take 2 arrays"),
        (lambda u, v: (v, v**2 / u), "no finite slope"),
    ],
)
def test_bad_systems_are_named(flux, message):
    with pytest.raises(InputError, match=message):
        solve(np.array([np.arange(8.0)] * 2), flux, [1], components=2)
