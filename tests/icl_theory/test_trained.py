"""Training from random weights, and the tools that read trained weights."""

import re

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import icl_theory as icl
from icl_theory import trained
from icl_theory.trained import minimise, train
from icl_theory.trained_analysis import (
    Moments,
    clipped_loss,
    fit_preconditioner,
    head_directions,
    trained_risk_bound,
)

ROWS = 12
ROUTINGS = {
    "linear": lambda p: icl.linear_heads(p[:, None]),
    "softmax": lambda p: icl.mirrored_softmax(p, ROWS, 10.0),
}


def tasks(seed, count):
    rng = np.random.default_rng(seed)
    G, z = rng.normal(size=(count, ROWS, 2)), rng.normal(size=(count, 2))
    return G, np.einsum("trk,tk->tr", G, z), z


@pytest.mark.parametrize(("heads", "x64"), [("linear", True), ("softmax", False)])
def test_one_trained_layer_reaches_the_best_gradient_step(heads, x64):
    """The best step eta G^T b has the risk (K + 1) / (M + K + 1) = 0.2, against 1 for no estimate."""
    routing, (G, b, z), (G_test, b_test, z_test) = ROUTINGS[heads](np.eye(2)), tasks(0, 4000), tasks(1, 4000)

    def from_step(step):
        like = icl.RichardsonTransformer(routing, step).weights
        with jax.enable_x64(x64):
            return train(like, routing.tokens(G, b), z, 1, np.random.default_rng(0), steps=1000)

    model = from_step(1.0)
    assert clipped_loss(icl.forward(model, routing.tokens(G_test, b_test), 1), z_test, 3.0).mean() < 0.22
    jax.tree.map(np.testing.assert_array_equal, model, from_step(5.0))  # only the shapes of `like` count


def test_a_deep_network_does_not_overflow_on_prompts_of_mixed_sizes():
    routing, (G, b, z), rng = ROUTINGS["linear"](np.eye(2)), tasks(2, 1000), np.random.default_rng(0)
    sizes = np.exp(0.5 * rng.normal(size=(1000, 1)))
    tokens = routing.tokens(sizes[..., None] * G, sizes * b)
    model = train(icl.RichardsonTransformer(routing, 1.0).weights, tokens, z, 8, rng, steps=500)
    assert np.mean((icl.forward(model, tokens, 8) - z) ** 2) < 0.7  # with no clipping. The estimate 0 has 1
    assert np.isfinite(icl.forward(model, 100 * tokens, 50)).all()


def test_minimise_finds_a_mean_and_ignores_overflow():
    data = np.append(np.random.default_rng(0).normal(2.0, 0.1, 999), np.inf)
    found = minimise(lambda w, x: (w - x) ** 2, np.zeros(()), [data], np.random.default_rng(0), steps=500)
    assert found == pytest.approx(2.0, abs=0.02)


@pytest.mark.parametrize("heads", ROUTINGS)
def test_every_product_of_training_has_full_precision(heads, monkeypatch):
    """On a GPU the default is TF32. The lowered program shows the precision on any machine."""
    programs, descend = [], trained._descend

    def lower(loss, weights, state, *batches):
        programs.append(descend.lower(loss, weights, state, *batches).as_text())
        return weights, state

    monkeypatch.setattr(trained, "_descend", lower)
    routing, (G, b, z) = ROUTINGS[heads](np.eye(2)), tasks(0, 100)
    like = icl.RichardsonTransformer(routing, 1.0).weights
    train(like, routing.tokens(G, b), z, 1, np.random.default_rng(0), steps=50)
    products = re.findall(r"dot_general.*", programs[0])
    assert products and all("precision = [HIGHEST, HIGHEST]" in product for product in products)


def test_training_refuses_wrong_shapes_and_scales():
    (G, b, z), rng = tasks(0, 10), np.random.default_rng(0)
    like = icl.RichardsonTransformer(icl.linear_heads(np.eye(2)), 1.0).weights
    with pytest.raises(ValueError, match="routing's own"):
        train(like, G, z, 1, rng)
    for scale in (100.0, 1e-3, np.nan):
        with pytest.raises(ValueError, match="unit variance"):
            train(like, icl.row_tokens(scale * G, scale * b), z, 1, rng)


def test_the_preconditioner_of_a_constructed_network_is_recovered():
    (G, b, _), B = tasks(0, 200), np.array([[0.6, 0.1], [-0.2, 0.4]])
    outputs = icl.RichardsonTransformer(icl.linear_heads(np.eye(2)), B / ROWS).weights
    outputs = icl.forward(outputs, icl.row_tokens(G, b), 3)
    np.testing.assert_allclose(Moments.of(G, b).richardson(B, 3), outputs, atol=1e-12)
    np.testing.assert_allclose(fit_preconditioner(Moments.of(G, b), outputs, 3, 3.0), B, atol=1e-3)
    assert np.linalg.norm(fit_preconditioner(Moments.of(G, b), outputs, 3, 3.0, radius=0.2)) <= 0.2


@pytest.mark.parametrize("heads", ROUTINGS)
def test_head_directions_survive_a_change_of_basis_and_a_swap_of_key_and_value(heads):
    p = np.array([[0.6, 0.8], [1.0, 0.0]])
    model = icl.RichardsonTransformer(ROUTINGS[heads](p), 1.0).weights
    attention, basis = model.layer[0], np.random.default_rng(0).normal(size=(9, 9))
    moved = attention._replace(key=attention.value @ basis, value=attention.key @ basis)
    other = icl.Transformer(
        icl.Linear(np.linalg.solve(basis, model.embedding.weight)), (moved,), model.readout
    )
    np.testing.assert_allclose([head_directions(model), head_directions(other)], [p, p], atol=1e-10)


@given(st.integers(0, 1000), st.floats(0.01, 3), st.integers(1, 4))
def test_the_lipschitz_constant_covers_the_loss(seed, radius, depth):
    (G, b, z), pair = tasks(seed, 5), np.random.default_rng(seed).normal(size=(2, 2, 2))
    pair *= radius / np.linalg.norm(pair, axis=(1, 2)).max()
    moments = Moments.of(G, b)
    first, second = (clipped_loss(moments.richardson(B, depth), z, 3.0) for B in pair)
    assert abs(first - second).max() <= moments.lipschitz(radius, depth, 3.0) * np.linalg.norm(
        pair[0] - pair[1]
    )


def test_the_bound_covers_many_weights_that_memorise():
    """A table of p labels, each 1: every entry that the N samples never showed has the loss 1."""
    p, N = 10_000, 1000
    assert trained_risk_bound(0.0, N, p, p**0.5, 2.0, 1.0) >= (1 - 1 / p) ** N


def test_the_bound_covers_a_trained_constant_and_tends_to_the_least_risk():
    """The mean of N labels 0 or 1 has the risk (1 + 1/N) / 4, with p = B = 1, r = 1/2 and Lip = 2."""
    N = 10.0 ** np.arange(13)
    bound = trained_risk_bound(0.25, N, 1, 0.5, 2.0, 1.0)
    assert (bound >= (1 + 1 / N) / 4).all() and bound[-1] == pytest.approx(0.25, rel=1e-4)
    assert trained_risk_bound(0.0, 100, 1, 0.5, 2.0, 1.0) == pytest.approx(
        1.582 * (np.log(300) + 2) / 100, rel=1e-4
    )
