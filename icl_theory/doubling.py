"""The doubling head: one tied linear-attention head that does 2^L Richardson steps in L layers.

A token's channels are (g_j, b_j, 1, y_j), with y_j = step * g_j at first. A layer sets
y_j <- 2 y_j - sum_l (y_j . g_l) y_l, which squares I - Y^T G (the Newton-Schulz iteration), and the read-out
is z = sum_j b_j y_j. Started from y_j = step * Z_j, the same weights solve Z^T G z = Z^T b.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from icl_theory.iterations import as_preconditioner, refuse_divergence
from icl_theory.systems import check_depth, checked_instruments, checked_system, normal_matrix
from icl_theory.tokens import channels, instrument_tokens
from icl_theory.transformer import FeedForward, Linear, LinearAttention, Transformer, forward
from iclpde_errors import InputError

DEEPEST = 90  # layers: enough for a G with condition number 1e13. Further ones would amplify round-off
MOST_TOKENS = 2**14  # a longer prompt is first compressed by a QR factorisation
GROUP = 2**13  # tasks run in groups of about this many tokens, which fit in the cache


def doubling_weights(unknowns: int, step: ArrayLike) -> Transformer:
    """The weights, for `instrument_tokens`. Only the embedding holds the step, a number or a matrix."""
    g, b, one, y = channels(unknowns, 1, 1, unknowns)
    embedding = g.T @ g + b.T @ b + one.T @ one + y.T @ as_preconditioner(step, unknowns) @ y
    readout = LinearAttention(query=one[None], key=b[None], value=y[None], output=np.eye(unknowns)[None])
    return Transformer(Linear(embedding), doubling_layer(g, y, one), readout)


def doubling_layer(g: NDArray, y: NDArray, one: NDArray) -> tuple[LinearAttention, FeedForward]:
    """The tied layer, given the matrices that read its three channels from a token."""
    half_correction = LinearAttention(query=y[None], key=g[None], value=y[None], output=-y[None] / 2)
    return half_correction, FeedForward(gate=np.ones((len(y), 1)) @ one, up=y, down=y.T)


def doubling_head(
    G: ArrayLike,
    b: ArrayLike,
    depth: int,
    *,
    step: ArrayLike,
    ridge: float = 0.0,
    instruments: ArrayLike | None = None,
    every_layer: bool = False,
) -> NDArray:
    """Richardson iterate number 2^depth for a fixed step, which must be below 2 / mu_max."""
    G, b = checked_system(G, b, ridge)
    check_depth(depth)
    Z = G if instruments is None else checked_instruments(instruments, G)
    H = normal_matrix(G, ridge, Z)
    refuse_divergence(H, step)
    if (np.linalg.matrix_rank(as_preconditioner(step, G.shape[-1]) @ H) < G.shape[-1]).any():
        raise _undetermined(G, ridge)  # each layer would double the round-off in the null space
    tokens = instrument_tokens(G, b, ridge, Z)
    return forward(doubling_weights(G.shape[-1], step), tokens, depth, every_layer=every_layer)


@dataclass(frozen=True)
class Solution:
    z: NDArray  # (..., K)
    depth: int  # the most layers that were run


def ridge_by_doubling(G: ArrayLike, b: ArrayLike, ridge: float = 0.0) -> Solution:
    """Minimise |G z - b|^2 + ridge |z|^2 with the doubling head, to round-off. No step or depth is needed.

    Two things come from outside the network: the columns are scaled to unit length, which makes the fixed
    step 1/K safe, and layers are added until I - Y^T G has vanished. A prompt of more than 16,384 rows
    is first rotated into at most 2K + 1 rows, which changes no layer's output.
    """
    return solve_instrumental(G, G, b, ridge)


def solve_instrumental(Z: ArrayLike, G: ArrayLike, b: ArrayLike, ridge: float = 0.0) -> Solution:
    """Solve (Z^T G + ridge I) z = Z^T b with the doubling head, for any invertible matrix, and to round-off.

    Starting from Z converges if the eigenvalues lie well inside the right half-plane. Otherwise one more
    attention block first replaces Z by Z Z^T G, which has the same solution and a symmetric positive matrix.
    """
    G, b = checked_system(G, b, ridge)
    Z = checked_instruments(Z, G)
    symmetric = np.array_equal(Z, G)
    short_Z, short_G, short_b = _shortened(G if symmetric else Z, G, b)
    tokens = instrument_tokens(short_G, short_b, ridge, short_Z)
    unknowns = G.shape[-1]
    lengths = np.hypot.reduce(tokens, axis=-2)  # of the columns, without overflow
    lengths[..., unknowns : unknowns + 2] = 1.0  # b and the constant channel are not rescaled
    if not lengths.all():
        raise _undetermined(G, ridge)
    tokens /= lengths[..., None, :]

    g, _, _, y = channels(unknowns, 1, 1, unknowns)
    if not symmetric and (np.linalg.matrix_norm(y @ tokens.mT @ tokens @ g.T, ord=-2) < 1e-14).any():
        raise _undetermined(G, ridge)  # the head would converge to the inverse of the round-off
    solution = _run_to_convergence(tokens, step=1 / unknowns)
    if solution is None and not symmetric:
        symmetrise = LinearAttention(query=y[None], key=y[None], value=g[None], output=y[None])
        solution = _run_to_convergence(tokens - tokens @ y.T @ y + symmetrise(tokens), step=1 / unknowns**2)
    if solution is None:
        raise _undetermined(G, ridge)
    return Solution(solution.z / lengths[..., :unknowns], solution.depth)


def _shortened(Z: NDArray, G: NDArray, b: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Fewer rows with the same Z^T G and Z^T b. Linear attention sees the rows only through such products."""
    rows, unknowns = G.shape[-2:]
    if rows <= MOST_TOKENS:
        return Z, G, b
    parts = [G, b[..., None]] if Z is G else [Z, G, b[..., None]]
    kept = np.zeros((*G.shape[:-2], 0, sum(part.shape[-1] for part in parts)))
    for start in range(0, rows, MOST_TOKENS // 8):
        block = np.concatenate([part[..., start : start + MOST_TOKENS // 8, :] for part in parts], axis=-1)
        kept = np.asarray(np.linalg.qr(np.concatenate([kept, block], axis=-2), mode="r"))
    return kept[..., :unknowns], kept[..., -1 - unknowns : -1], kept[..., -1]


def _run_to_convergence(tokens: NDArray, step: float) -> Solution | None:
    """None if the layers do not converge on some task."""
    unknowns = tokens.shape[-1] // 2 - 1
    model = doubling_weights(unknowns, step)
    tasks = tokens.reshape(-1, *tokens.shape[-2:])
    solutions = []
    for group in np.array_split(tasks, np.clip(tasks[..., 0].size // GROUP, 1, len(tasks))):
        if (solution := _run_group(model, group)) is None:
            return None
        solutions.append(solution)
    z = np.concatenate([solution.z for solution in solutions]).reshape(*tokens.shape[:-2], unknowns)
    return Solution(z, max(solution.depth for solution in solutions))


def _run_group(model: Transformer, tokens: NDArray) -> Solution | None:
    unknowns, stream = tokens.shape[-1] // 2 - 1, model.embedding(tokens)
    for depth in range(DEEPEST):
        G, Y = stream[..., :unknowns], stream[..., -unknowns:]
        defect = np.linalg.matrix_norm(np.eye(unknowns) - Y.mT @ G).max()
        if defect < 1e-2:  # three more squarings reach round-off
            return Solution(model.read(model.advance(model.advance(model.advance(stream)))), depth + 3)
        if not defect < 1e8:  # diverging, or NaN
            return None
        stream = model.advance(stream)
    return None


def _undetermined(G: NDArray, ridge: float) -> InputError:
    return InputError(
        f"The {G.shape[-2]} equations do not determine all {G.shape[-1]} coefficients at ridge = {ridge:g}: "
        "the system is singular to working precision. Add prompt pairs, drop dependent columns or raise the "
        "ridge."
    )
