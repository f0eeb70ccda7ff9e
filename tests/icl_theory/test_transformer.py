"""The generic forward pass, against the textbook formulas and across array libraries."""

import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

import icl_theory as icl

rng = np.random.default_rng(0)
G, b = rng.normal(size=(2, 12, 3)), rng.normal(size=(2, 12))
ROUTINGS = {
    "linear": icl.linear_heads(np.eye(3)),
    "signed": icl.signed_softmax(np.eye(3), 12, 5.0),
    "mirrored": icl.mirrored_softmax(np.eye(3), 12, 5.0),
    "vector": icl.vector_values(np.eye(3)[:2], 12, 5.0),
    "projected": icl.projected_values(np.eye(3)[:2], 12, 5.0),
}
MODELS = {
    name: (icl.RichardsonTransformer(routing, 0.03, ridge=0.1).weights, routing.tokens)
    for name, routing in ROUTINGS.items()
} | {"doubling": (icl.doubling_weights(3, 0.01), lambda G, b: icl.instrument_tokens(G, b, 0.1))}


@pytest.mark.parametrize(
    ("kind", "normalise"),
    [
        (icl.LinearAttention, lambda scores: scores),
        (icl.SoftmaxAttention, lambda scores: softmax(scores, -1)),
    ],
)
def test_attention_is_the_textbook_sum(kind, normalise):
    rng = np.random.default_rng(1)
    tokens, heads = rng.normal(size=(7, 5)), kind(*(rng.normal(size=(3, size, 5)) for size in (2, 2, 4, 4)))
    expected = sum(
        normalise((tokens @ Q.T) @ (tokens @ K.T).T) @ (tokens @ V.T) @ out
        for Q, K, V, out in zip(*heads, strict=True)
    )
    np.testing.assert_allclose(heads(tokens), expected, rtol=1e-11)


@pytest.mark.parametrize("name", ["signed", "mirrored", "vector", "projected"])
def test_pooling_the_query_changes_nothing_for_constructed_weights(name):
    model, tokens = MODELS[name]
    pooled = icl.PooledSoftmaxAttention
    layer = tuple(icl.SoftmaxAttention(*block) if type(block) is pooled else block for block in model.layer)
    assert icl.SoftmaxAttention in map(type, layer)
    full = icl.forward(model._replace(layer=layer), tokens(G, b), 5)
    np.testing.assert_allclose(full, icl.forward(model, tokens(G, b), 5), atol=1e-13)


@pytest.mark.parametrize("prompt_in", [np, jnp], ids=["numpy", "jax"])
@pytest.mark.parametrize("name", MODELS)
def test_jax_agrees_with_numpy_in_value_and_gradient(name, prompt_in):
    model, tokens = MODELS[name]
    rng = np.random.default_rng(2)
    direction = jax.tree.map(lambda weight: rng.normal(size=weight.shape), model)

    def loss(shift, G, b):
        shifted = jax.tree.map(lambda weight, change: weight + shift * change, model, direction)
        return (icl.forward(shifted, tokens(G, b), 2, every_layer=True) ** 2).sum()

    with jax.enable_x64(True):
        of_shift = partial(loss, G=prompt_in.asarray(G), b=prompt_in.asarray(b))
        value, slope = map(float, jax.jit(jax.value_and_grad(of_shift))(0.0))
    assert value == pytest.approx(loss(0.0, G, b), rel=1e-12)
    assert slope == pytest.approx((loss(1e-7, G, b) - loss(-1e-7, G, b)) / 2e-7, rel=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_no_token_by_token_matrix_is_formed(name):
    model, tokens = MODELS[name]
    long_prompt = tokens(np.zeros((1000, 3)), np.zeros(1000))
    program = jax.make_jaxpr(lambda tokens: icl.forward(model, tokens, 1))(long_prompt)
    assert max(value.aval.size for line in program.eqns for value in line.outvars) <= 20 * len(long_prompt)


def test_import_does_not_load_jax():
    subprocess.run(
        [sys.executable, "-c", "import icl_theory, sys; assert 'jax' not in sys.modules"], check=True
    )


@pytest.mark.parametrize("name", MODELS)
def test_a_prompt_in_pieces_gives_the_same_outputs(name, monkeypatch):
    model, tokens = MODELS[name]
    stream, whole = model.embedding(tokens(G, b)), []
    for _ in range(5):
        whole.append(model.read(stream))
        stream = model.advance(stream)
    monkeypatch.setattr(icl.transformer, "PIECE", 1)
    monkeypatch.setattr(icl.transformer, "SHORTEST_PIECE", 4)
    in_pieces = icl.transformer._InPieces(model)
    assert in_pieces.suits(model, tokens(G, b)) and len(in_pieces.embedding(tokens(G, b))) >= 3
    assert np.abs(icl.forward(model, tokens(G, b), 4, every_layer=True) - whole).max() < 1e-13
