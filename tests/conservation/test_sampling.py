"""Initial data and fluxes with features that a fixed set of samples would miss."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from conservation import cell_averages, solve
from conservation.riemann import riemann_averages
from iclpde.formula import FUNCTIONS, parse_formula
from iclpde_errors import InputError

STEP = 1.0 * (np.arange(100) < 50)


@pytest.mark.parametrize(
    ("text", "mass"),
    [
        ("where(0.5<x<0.501,100,0)", 0.1),
        ("1 + 1e6*(0.31<x<0.3100001)", 1.1),
        ("1e6*exp(-((x-0.3)/1e-6)^2)", math.sqrt(math.pi)),
        ("floor(7*x)", 3),
        ("sin(1000*x)", (1 - math.cos(1000)) / 1000),
        ("log(x)", -1),
        ("1/sqrt(x)", 2),
        ("(x^2 - 0.25)/(x - 0.5)", 1),  # 0/0 at one point
    ],
)
def test_a_typed_formula_has_its_exact_mass(text, mass):
    assert cell_averages(parse_formula(text, "x"), 100).mean() == pytest.approx(mass, rel=1e-7)


def test_a_pulse_is_shared_between_the_cells_that_it_covers():
    averages = cell_averages(lambda x: (x > 0.999) & (x < 1.003), 5, left=-1, length=5)
    assert averages == pytest.approx([0, 0.001, 0.003, 0, 0], abs=1e-12)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (parse_formula("1/(x - 0.503)", "x"), "near x = 0.503, where they have a pole"),
        (parse_formula("1/x", "x"), "near x = 0, where they have a pole"),
        (parse_formula("sqrt(0.7 - x)", "x"), "undefined near x = 0.7"),
        (lambda x: np.exp(1j * x), "real numbers"),
    ],
)
def test_data_without_averages_are_refused(function, message):
    with pytest.raises(InputError, match=message):
        cell_averages(function, 100)


@pytest.mark.parametrize(
    "text",
    [f"{name}(3*x - 1)" for name, (_, count) in FUNCTIONS.items() if count == 1 and name != "tan"]
    + ["x*(1 - x)", "(x - 0.2)^2", "mod(x, 0.3)", "min(x, -x)", "hypot(x, 1)", "where(0.1<x<0.2, 5, x)"],
)
def test_bounds_hold_every_value(text):
    formula, (a, b) = parse_formula(text, "x"), np.sort(np.random.default_rng(0).uniform(-2, 2, (2, 200)), 0)
    values = formula(np.linspace(a, b, 500))
    defined = np.isfinite(values).all(axis=0)
    least, greatest = formula.bounds((a, b))
    within = (least - 1e-8 <= values) & (values <= greatest + 1e-8)
    assert defined.any() and within[:, defined].all()


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("where(u>0.5,0.1,0)", 0.5),
        ("u^2/2 - 1e-5*(u>0.123)", 0.123),
        ("u + (0.3<u<0.3000001)", 0.3),
        ("u + 1e-9/(u - 0.3)", 0.3),
        ("sqrt(abs(u - 0.3))", 0.3),
    ],
)
def test_a_flux_with_a_jump_a_pole_or_a_cusp_is_refused(text, place):
    with pytest.raises(InputError, match=f"Near u = {place} the flux jumps, has a pole, or is too steep"):
        solve(STEP, parse_formula(text, "u"), [0.1], boundary="open")


def test_a_jump_is_refused_in_float32_and_under_jit():
    def flux(u):
        return jnp.where(u > 0.5, 0.1, 0)

    with pytest.raises(InputError, match="flux jumps"):
        solve(STEP.astype(np.float32), flux, [0.01])
    with pytest.raises((RuntimeError, ValueError), match="flux jumps"):
        jax.jit(lambda u: solve(u, flux, [0.01], dt=0.005))(STEP).block_until_ready()


@pytest.mark.parametrize("text", ["min(u, (1 - u)/2)", "u + (u>1.001)"])
def test_a_kink_or_a_jump_outside_the_data_is_solved(text):
    flux = parse_formula(text, "u")
    exact = riemann_averages(flux, 1, 0, np.linspace(-0.5, 0.5, 101), 0.2)
    assert np.abs(solve(STEP, flux, [0.2], boundary="open")[0] - exact).mean() < 0.015
