"""Noise on a table of f: how much the table's roughness allows, and how much the residual of u shows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from elliptic.arrays import Array, Matrix
from elliptic.elements import FiniteElements
from elliptic.instruments import Information
from elliptic.misfit import Misfit
from elliptic.nodal import at_all_nodes
from elliptic.noise import Noise, SourceNoise
from elliptic.recovery import extrapolation
from elliptic.smooth import Patterns
from elliptic.space import Space

EVIDENCE = (
    2.0  # the gain in twice the log-likelihood that noise on f must bring, and again any shape but the first
)
MOST_PAIRS, MOST_VALUES = 16, 400_000  # from which it is measured
SAMPLED_NODES = 200
MARGIN = 1.5  # on the roughness, which a sample measures
RATIOS = 10 ** np.arange(
    -1, 7.1, 0.25
)  # of the variance from f to that on u, in the pattern where it is greatest


@dataclass(frozen=True, eq=False)
class Measured:
    """Sources that may be noisy: a `table` of f (pairs, nodes), or else only the load vectors."""

    space: Space
    loads: Array
    table: Array | None

    @cached_property
    def mass(self) -> Matrix:
        return self.space.mass()

    @cached_property
    def roughness(self) -> float:
        """The most noise that f can have: noise would keep it this far from local polynomials."""
        space = self.space
        if not isinstance(space, FiniteElements):
            return np.inf
        pairs = np.unique(np.linspace(0, len(self.loads) - 1, MOST_PAIRS).astype(int))
        if self.table is None:
            scaling, nodes = sparse.diags_array(1 / self.mass.diagonal()), space.nodes
            f = np.array([cg(self.mass, load[: space.size], M=scaling)[0] for load in self.loads[pairs]])
        else:
            f, nodes = self.table[pairs], space.all_nodes[: self.table.shape[1]]
        spread = np.random.default_rng(0).permutation(len(nodes))[:SAMPLED_NODES]
        sample = np.union1d(spread, abs(f).argmax(1))
        misses = extrapolation(nodes, nodes[sample], 4 - (space.dimension == 3))
        misses -= sparse.eye_array(len(nodes), format="csr")[sample]
        level = np.linalg.norm(misses @ f.T) / (np.linalg.norm(misses.data) or np.nan) / np.sqrt(len(f))
        return float(np.nan_to_num(MARGIN * level * np.sqrt(max(1, space.size / len(nodes))), nan=np.inf))

    def shapes(self, volume: float) -> list[tuple[Matrix, Array]]:
        """Matrices from the noise to the loads, each with the noise's sizes (pairs or 1, nodes or 1), of rms 1.

        The noise is the same throughout, or in proportion to each pair's f or to each value, or on the load vectors.
        """
        same = np.ones((1, 1))
        if self.table is None or not isinstance(self.space, FiniteElements):
            return [(self.mass, same), (volume * sparse.eye_array(self.space.size), same)]
        f = abs(at_all_nodes(self.space, self.table)[:, self.space.interior])
        sizes = [np.sqrt(np.mean(f**2, 1, keepdims=True)), f] if f.any() else []
        return [(self.mass, same), *((self.mass, size / np.sqrt(np.mean(size**2))) for size in sizes)]


def with_source_noise(noise: Noise, misfit: Misfit, patterns: Patterns, f: Measured, doubt: float) -> Noise:
    """`noise` with the likeliest noise on f, by restricted maximum likelihood, if the residual shows any.

    It must explain more of u than `doubt`, the norm of what the mesh may get wrong.
    """
    weights, volume = noise.weights, float(np.sqrt(np.mean(patterns.volumes**2)))
    reach = np.linalg.norm(patterns.adjoints * patterns.volumes) * np.sqrt(len(weights)) * f.roughness
    if reach <= doubt or reach * weights.max() < 0.3 * np.sqrt(len(weights)):
        return noise
    count = min(MOST_PAIRS, max(2, MOST_VALUES // weights.shape[1]))
    pairs = np.unique(np.linspace(0, len(weights) - 1, count).astype(int))
    jacobians = [
        patterns.of(misfit.columns(slice(i, i + 1))[:, 0]) @ patterns.basis * weights[i] for i in pairs
    ]
    root = Information(np.sum([J @ J.T for J in jacobians], axis=0)).root
    rows = [
        np.vstack([root.T @ J, misfit.residual[i] * weights[i]])
        for i, J in zip(pairs, jacobians, strict=True)
    ]
    freedom = np.count_nonzero(weights[pairs]) - root.shape[1]
    if freedom < 2:
        return noise

    best, most, latest = noise, 0.0, None
    for k, (matrix, sizes) in enumerate(f.shapes(volume)):
        if matrix is not latest:  # orthonormal vectors of noise that span all that the patterns can see
            latest, directions = matrix, np.linalg.qr(matrix @ patterns.adjoints.T)[0].T
            loads = directions @ matrix
            responses = misfit.data.observe(misfit.solver(loads))
        sampled = _roots(directions, sizes[pairs % len(sizes)])
        effects = [R @ responses * weights[i] for i, R in zip(pairs, sampled, strict=True)]
        gain, level, scale, counted = _likeliest(
            effects, rows, freedom, f.roughness, known=misfit.data.stated
        )
        gain -= EVIDENCE * (1 + (k > 0))
        if gain > most and level * np.linalg.norm(responses) * np.sqrt(len(weights)) > doubt:
            roots = np.broadcast_to(level * _roots(directions, sizes), (len(weights), *[len(loads)] * 2))
            # What the patterns leave out counts as noise on u, as large as in the last of them.
            left = 0.0 if patterns.complete else np.linalg.eigvalsh(responses @ responses.T)[0].clip(0)
            left = left * level**2 * np.mean(sizes**2, 1, keepdims=True)
            source = SourceNoise(loads, roots, level, counted * len(weights) / len(pairs))
            best = replace(
                noise, weights=weights / np.sqrt(scale + left * weights**2), source=source, least=1.0
            )
            most = gain
    return best


def _roots(directions: Array, sizes: Array) -> Array:
    """For each row of `sizes`, the square root of the noise's covariance along the `directions`."""
    if sizes.shape[1] == 1:
        return sizes[..., None] * np.eye(len(directions))
    values, vectors = np.linalg.eigh([directions * size**2 @ directions.T for size in sizes])
    return vectors * np.sqrt(values.clip(0))[:, None] @ vectors.mT


def _likeliest(
    effects: list[Array], rows: list[Array], freedom: int, most: float, known: bool
) -> tuple[float, float, float, float]:
    """The gain in twice the log-likelihood, the level of f's noise, the variance of u's, and the values counted.

    For each pair, `rows` are [J^T, r] and have the covariance variance I + level^2 B B^T, with B^T in `effects`. In
    the eigenvectors of B B^T that is diagonal. If the variance is `known`, it is 1.
    """
    spectra, inside, outside = [], [], 1e-12 * np.eye(len(rows[0]))
    for B, X in zip(effects, rows, strict=True):
        values, vectors = np.linalg.eigh(B @ B.T)
        kept = values > 1e-10 * values[-1]
        basis = (vectors[:, kept] / np.sqrt(values[kept])).T @ B
        spectra.append(values[kept])
        inside.append(X @ basis.T)
        rest = X - inside[-1] @ basis
        outside = outside + rest @ rest.T
    values, coordinates = np.concatenate(spectra), np.hstack(inside)
    if not len(values):
        return 0.0, 0.0, 1.0, 0.0

    def deviance(ratio: float) -> tuple[float, float]:
        squares = outside + coordinates / (1 + ratio * values) @ coordinates.T
        *pivots, residual = np.diag(np.linalg.cholesky(squares)) ** 2
        variance = 1.0 if known else residual / freedom
        fit = np.sum(np.log1p(ratio * values)) + np.sum(np.log(pivots)) + freedom * np.log(variance)
        return fit + residual / variance if ratio * variance <= most**2 else np.inf, variance

    ratios = RATIOS / values.max()
    coarse = min(ratios, key=deviance)
    ratio = min(coarse * 10 ** np.linspace(-0.2, 0.2, 9), key=deviance)
    least, variance = deviance(ratio)
    counted = np.sum((ratio * values / (1 + ratio * values)) ** 2)
    return deviance(0.0)[0] - least, float(np.sqrt(ratio * variance)), variance, float(counted)
