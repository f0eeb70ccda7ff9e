"""Attention scores that are functions of a row: known noise levels, and learned feature maps."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from icl_theory.iterations import as_preconditioner
from icl_theory.recurrent import RichardsonTransformer
from icl_theory.routings import vector_values
from icl_theory.systems import checked_system
from icl_theory.transformer import Array


def route_by_scores(
    G: ArrayLike, b: ArrayLike, scores: ArrayLike, preconditioner: ArrayLike, depth: int
) -> NDArray:
    """Richardson steps with the rows weighted by softmax(scores), through the constructed forward pass.

    The scores enter as one more column of G, whose coefficient stays at 0.
    Scores of -log(sigma_j^2) lead to the best linear unbiased estimate under noise of deviations sigma_j.
    """
    G, b = checked_system(G, b)
    scored = np.concatenate([G, checked_system(G, scores)[1][..., None]], axis=-1)
    rows, K = G.shape[-2:]
    keep = np.eye(K, K + 1)
    routing = vector_values(np.eye(K + 1)[-1], rows, temperature=1.0)
    step = keep.T @ as_preconditioner(preconditioner, K) @ keep
    return RichardsonTransformer(routing, step)(scored, b, depth)[..., :K]


class FeatureRouting(NamedTuple):
    """Head k scores a row by p_k . g + g^T S_k g, and has the values g_jk r_j. S = 0 gives linear keys.

    One gated feed-forward block can form these quadratic features, which include the leverage g^T E[H]^-1 g.
    The weights and rows may be NumPy or JAX arrays.
    """

    p: Array  # (K, K)
    S: Array  # (K, K, K)
    B: Array  # the preconditioner of the mean over the rows

    def attention(self, G: Array) -> Array:
        """The weight of row j in head k, as (..., rows, K)."""
        features = (G[..., :, None] * G[..., None, :]).reshape(*G.shape[:-1], -1)
        scores = G @ self.p.T + features @ self.S.reshape(len(self.S), -1).T
        weights = G.__array_namespace__().exp(scores - scores.max(axis=-2, keepdims=True))
        return weights / weights.sum(axis=-2, keepdims=True)

    def __call__(self, G: Array, b: Array, depth: int) -> Array:
        """z <- z + B Z^T (b - G z) from 0, where Z is G times the attention weights."""
        Z, z = self.attention(G) * G, 0 * G[..., 0, :]
        for _ in range(depth):
            residuals = b - (G * z[..., None, :]).sum(axis=-1)
            z = z + (Z * residuals[..., None]).sum(axis=-2) @ self.B.T
        return z


def leverage(G: NDArray) -> NDArray:
    """The diagonal of G (G^T G)^-1 G^T."""
    return np.sum(np.linalg.qr(G)[0] ** 2, axis=-1)
