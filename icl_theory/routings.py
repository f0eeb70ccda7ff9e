"""The attention variants, as weights: how each carries the residuals r_j into the message Z^T r."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax

from icl_theory.recurrent import Layout, Routing, gated_units
from icl_theory.tokens import mirrored_tokens
from icl_theory.transformer import LinearAttention, PooledSoftmaxAttention
from iclpde_errors import InputError


def linear_heads(projections: ArrayLike) -> Routing:
    """Head h returns P_h^T P_h G^T r: query 1, key r_j, value P_h g_j and output P_h^T.

    `projections` is (heads, head size, K), or (head size, K) for one head. `np.eye(K)` gives G^T r.
    """
    P = _checked(projections, "projections", "(heads, head size, K)", axes=3)
    layout = Layout.of(P.shape[-1])
    per_head = np.ones((len(P), 1, 1))
    heads = LinearAttention(per_head * layout.one, per_head * layout.r, P @ layout.g, P @ layout.message)
    return Routing(layout, (heads,), lambda G: G @ (P.mT @ P).sum(axis=0))


def signed_softmax(directions: ArrayLike, rows: int, temperature: float) -> Routing:
    """Aiad and Han's queries +p_h and -p_h with scalar values, combined as (tau M / 2)(m_+ - m_-) p_h.

    As tau grows, this tends to the moment of the *centred* rows. `mirrored_softmax` is the repair.
    """
    p = _checked_queries(directions, rows, temperature)
    signed, scale = np.vstack([p, -p]), temperature * rows / 2
    layout = Layout.of(p.shape[-1])
    heads = _scalar_heads(layout, signed, temperature, scale)
    return Routing(layout, (heads,), lambda G: scale * _attention(G, signed, temperature) @ signed, rows)


def mirrored_softmax(directions: ArrayLike, rows: int, temperature: float) -> Routing:
    """One query p_h per head over the rows and their negatives, with scalar values and output tau M p_h.

    With `np.eye(K)` as directions, Z_jk = tau sinh(G_jk / tau) / mean_l cosh(G_lk / tau) = G_jk + O(tau^-2).
    """
    p = _checked_queries(directions, rows, temperature)
    layout, scale = Layout.of(p.shape[-1]), temperature * rows

    def instruments(G: NDArray) -> NDArray:
        weights = _attention(np.concatenate([G, -G], axis=-2), p, temperature)
        return scale * (weights[..., :rows, :] - weights[..., rows:, :]) @ p

    heads = _scalar_heads(layout, p, temperature, scale)
    return Routing(layout, (heads,), instruments, rows, mirrored_tokens)


def vector_values(directions: ArrayLike, rows: int, temperature: float) -> Routing:
    """Queries p_h with the full values g_j r_j, averaged over heads: Z = D G for positive row weights D."""
    p = _checked_queries(directions, rows, temperature)
    return _evidence_heads(p, np.eye(p.shape[-1]), rows, temperature)


def projected_values(directions: ArrayLike, rows: int, temperature: float) -> Routing:
    """`vector_values` with the values projected onto the queries: Z = D G P^T P, where P has rows p_h."""
    p = _checked_queries(directions, rows, temperature)
    return _evidence_heads(p, p, rows, temperature)


def _scalar_heads(layout: Layout, p: NDArray, temperature: float, scale: float) -> PooledSoftmaxAttention:
    """Head h has scores p_h . g_j / tau and values r_j, and writes along scale * p_h."""
    per_head, p = np.ones((len(p), 1, 1)), p[:, None, :]
    query = per_head * layout.one / temperature
    return PooledSoftmaxAttention(query, p @ layout.g, per_head * layout.r, scale * p @ layout.message)


def _evidence_heads(p: NDArray, value_map: NDArray, rows: int, temperature: float) -> Routing:
    layout = Layout.of(p.shape[-1], evidence=True)
    g, _, one, r, _, message, evidence = layout
    each, per_head, scale = np.ones((len(g), 1)), np.ones((len(p), 1, 1)), rows / len(p)
    # The first units write g_j r_j into the evidence channel, and the second erase its old value.
    products = gated_units((g, each @ r, evidence.T), (each @ one, evidence, -evidence.T))
    heads = _scalar_heads(layout, p, temperature, scale)._replace(
        value=per_head * (value_map @ evidence), output=per_head * scale * (value_map @ message)
    )

    def instruments(G: NDArray) -> NDArray:
        row_weights = scale * _attention(G, p, temperature).sum(axis=-1, keepdims=True)
        return row_weights * G @ (value_map.T @ value_map)

    return Routing(layout, (products, heads), instruments, rows)


def _attention(G: NDArray, p: NDArray, temperature: float) -> NDArray:
    """The weight of row j in head h: (..., rows, heads)."""
    return softmax(G @ p.T / temperature, axis=-2)


def _checked_queries(directions: ArrayLike, rows: int, temperature: float) -> NDArray:
    if rows < 1 or not 0 < temperature < np.inf:
        raise InputError(
            f"Got rows = {rows} and temperature = {temperature}; needed at least one row and a positive, "
            "finite temperature. Try the number of rows of G, and 100 times its largest entry."
        )
    return _checked(directions, "directions", "(heads, K)", axes=2)


def _checked(weights: ArrayLike, name: str, shape: str, axes: int) -> NDArray:
    weights = np.asarray(weights, dtype=float)
    if weights.ndim not in (axes - 1, axes) or weights.size == 0 or not np.isfinite(weights).all():
        raise InputError(
            f"Got {name} of shape {weights.shape}; needed finite numbers as {shape}. Try np.eye(K)."
        )
    return weights.reshape(-1, *weights.shape[1 - axes :])
