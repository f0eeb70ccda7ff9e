import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from iclpde.formula import FUNCTIONS, parse_formula

U = np.array([-1.5, 0.0, 0.25, 2.0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("u*(1-u)", U * (1 - U)),
        ("u^2/2 + 1", U * U / 2 + 1),
        ("-u^2", -(U * U)),
        ("2^3^2", 512),
        ("2^-u", 0.5**U),
        ("u**3", U * U * U),
        (" SIN(Pi*U)\n + e ", np.sin(np.pi * U) + np.e),
        ("2·π \N{MINUS SIGN} u", 2 * np.pi - U),
        ("0 <= u < 1", [0, 1, 1, 0]),
        ("(u > 0) - (u < 0)", [-1, 0, 1, 1]),
        ("where(u > 0, sqrt(u), -1)", [-1, -1, 0.5, 2**0.5]),
        ("max(0, min(u, 1))", [0, 0, 0.25, 1]),
    ],
)
def test_values_in_numpy_and_jax(text, expected):
    formula = parse_formula(text, ["u"])
    assert formula(U).shape == U.shape
    assert_allclose(formula(U), expected, rtol=1e-14)
    assert_allclose(jax.jit(formula)(U), expected, rtol=1e-5)


def test_every_function_agrees_between_numpy_and_jax():
    calls = [f"{name}({', '.join(['u'] * count)})" for name, (_, count) in FUNCTIONS.items()]
    formula = parse_formula(" + ".join(calls), ["u"])
    assert jax.jit(formula)(0.3) == pytest.approx(formula(0.3), rel=1e-5)


def test_shape_and_precision_follow_the_arguments():
    x, y = np.ones(3, np.float32), np.ones((2, 1), np.float32)
    for text in ("1", "x", "sqrt(2)*x*(y > 0)"):
        result = parse_formula(text, "xy")(x, y)
        assert (result.shape, result.dtype) == ((2, 3), np.float32)
    assert parse_formula("x^-1", "x")([2, 4]).tolist() == [0.5, 0.25]


def test_powers_are_smooth_through_zero():
    assert jax.grad(jax.grad(parse_formula("u^2 + u^1", "u")))(0.0) == 2


def test_equal_texts_share_a_compilation():
    traces = []
    apply = jax.jit(lambda flux, u: traces.append(flux) or flux(u), static_argnums=0)
    first = parse_formula("u^2", ["u"])
    for flux in (first, parse_formula("u^2", ("u",)), pickle.loads(pickle.dumps(first))):
        assert apply(flux, jnp.float32(3)) == 9
    assert len(traces) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a complete expression"),
        ("2u", r"2\*x, not 2x"),
        ("u(1-u)", r"u\*\(...\)"),
        ("0,5*u", "decimals with a point"),
        ("v + 1", "'v' is unknown. It may use u, pi, e"),
        ("E*u", "'E' is unknown"),  # a modulus or an energy, not 2.718
        ("U*u", "'U' is unknown"),
        ("LOG(u)", "no function"),  # a spreadsheet's has base 10
        ("sin(u, 1)", "takes 1 argument"),
        ("u # + 1", "no meaning"),
        ("9^9^9^9", "infinite"),
        ("(-1)^0.5", "undefined"),
        ("open('file')", "only numbers"),
        ("print(u)", "no function"),
        *((text, "only numbers") for text in ("u.real", "u[0]", "lambda: 1", "1j", "True", "sin(x=u)")),
        pytest.param("+".join("u" * 500), "nests over", id="deep"),
        pytest.param("(" * 3000 + "u" + ")" * 3000, "not a complete", id="brackets"),
        pytest.param("u" * 20_000, "limit is 10,000", id="long"),
    ],
)
def test_anything_else_is_refused_with_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        parse_formula(text, ["u"])


def test_many_points_are_evaluated_in_batches():
    x, y = np.linspace(0, 1, 401, dtype=np.float32)[:, None], np.linspace(0, 2, 500, dtype=np.float32)
    values = parse_formula("x - 2*y", ["x", "y"])(x, y)
    assert values.dtype == np.float32 and np.array_equal(values, x - 2 * y)
