"""Noise on a table of f: how much the table's roughness allows, and how much the residual of u shows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg, norm
from scipy.spatial import KDTree

from elliptic.arrays import Array, Matrix
from elliptic.elements import FiniteElements
from elliptic.instruments import Information
from elliptic.misfit import Misfit
from elliptic.nodal import at_all_nodes
from elliptic.noise import Noise, SourceNoise
from elliptic.recovery import extrapolation
from elliptic.smooth import Patterns
from elliptic.space import Space

# In twice the log-likelihood: what noise on f must gain, as must any shape but the first; and what it is granted if
# it is as large as the table is rough.
EVIDENCE, HINT = 2.0, 4.0
MOST_PAIRS, MOST_VALUES = 16, 400_000  # from which it is measured
SAMPLED_NODES = 200
SPREAD = 0.15  # of the logarithm of the roughness about that of the noise which causes it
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
        """The level of noise that would keep f as far from local polynomials as it is. f cannot have much more."""
        space = self.space
        if not isinstance(space, FiniteElements):
            return np.inf
        pairs = np.unique(np.linspace(0, len(self.loads) - 1, MOST_PAIRS).astype(int))
        if self.table is None:
            scaling, nodes = sparse.diags_array(1 / self.mass.diagonal()), space.nodes
            f = np.array([cg(self.mass, load[: space.size], M=scaling)[0] for load in self.loads[pairs]])
        else:
            f, nodes = self.table[pairs], space.all_nodes[: self.table.shape[1]]
        free = np.arange(len(nodes)) if self.table is None else space.interior[space.interior < len(nodes)]
        sample = np.random.default_rng(0).permutation(free)[:SAMPLED_NODES]
        sample = np.union1d(sample, abs(f).argmax(1))  # a narrow source may hold all the noise
        misses = extrapolation(nodes, nodes[sample], 4 - (space.dimension == 3))
        misses -= sparse.eye_array(len(nodes), format="csr")[sample]
        gains = norm(misses, axis=1)
        if not len(free) or gains.min() < 1e-6:  # the polynomials pass through so few nodes
            return np.inf
        level = np.sqrt(np.mean((misses @ f.T / gains[:, None]) ** 2))
        return float(level * np.sqrt(max(1, space.size / len(free))))

    def shapes(self, volume: float) -> list[tuple[Matrix, Array]]:
        """Matrices from the noise to the loads, each with the noise's sizes (pairs or 1, nodes or 1), of rms 1.

        The noise is the same throughout, or in proportion to each pair's f or to each value, or on the load vectors.
        """
        same = np.ones((1, 1))
        if self.table is None or not isinstance(self.space, FiniteElements):
            return [(self.mass, same), (volume * sparse.eye_array(self.space.size), same)]
        squares = at_all_nodes(self.space, self.table)[:, self.space.interior] ** 2
        # A value's size is judged by its neighbours', or its own noise would set its weight and bias the fit.
        nodes = self.space.nodes
        near = KDTree(nodes).query(nodes, range(2, 2 * nodes.shape[1] + 2))[1] % len(nodes)
        sizes = [np.sqrt(squares.mean(1, keepdims=True)), np.sqrt(squares[:, near].mean(-1))] * bool(
            squares.any()
        )
        return [(self.mass, same), *((self.mass, size / np.sqrt(np.mean(size**2))) for size in sizes)]


def with_source_noise(noise: Noise, misfit: Misfit, patterns: Patterns, f: Measured, doubt: float) -> Noise:
    """`noise` with the likeliest noise on f, by restricted maximum likelihood, if the residual shows any.

    It must explain more of u than `doubt`, the norm of what the mesh may get wrong.
    """
    weights, volume = noise.weights, float(np.sqrt(np.mean(patterns.volumes**2)))
    reach = (
        np.linalg.norm(patterns.adjoints * patterns.volumes)
        * np.sqrt(len(weights))
        * f.roughness
        * np.exp(3 * SPREAD)
    )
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
        gain, level, scale, counted = _likeliest(effects, rows, freedom, f, known=misfit.data.stated)
        gain -= EVIDENCE * (k > 0)
        if gain > most and level * np.linalg.norm(responses) * np.sqrt(len(weights)) > doubt:
            roots = np.broadcast_to(level * _roots(directions, sizes), (len(weights), *[len(loads)] * 2))
            # The last patterns are found only roughly, so an earlier one stands for those that are left out.
            beyond = (
                np.linalg.eigvalsh(responses @ responses.T)[len(loads) // 4]
                * level**2
                * (not patterns.complete)
            )
            source = SourceNoise(
                loads, roots, level, counted * len(weights) / len(pairs), beyond, patterns.basis
            )
            best = replace(noise, weights=weights / np.sqrt(scale), source=source)
            most = gain
    return best


def _roots(directions: Array, sizes: Array) -> Array:
    """For each row of `sizes`, the square root of the noise's covariance along the `directions`."""
    if sizes.shape[1] == 1:
        return sizes[..., None] * np.eye(len(directions))
    values, vectors = np.linalg.eigh([directions * size**2 @ directions.T for size in sizes])
    return vectors * np.sqrt(values.clip(0))[:, None] @ vectors.mT


def _likeliest(
    effects: list[Array], rows: list[Array], freedom: int, f: Measured, known: bool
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

    def price(level: float) -> float:
        above = np.log(level / f.roughness) / SPREAD if 0 < f.roughness < np.inf else -np.inf
        if f.table is None:
            return EVIDENCE + max(above, 0) ** 2
        return above**2 - HINT if above > 0 else min(above**2 - HINT, EVIDENCE)

    def deviance(ratio: float) -> tuple[float, float]:
        squares = outside + coordinates / (1 + ratio * values) @ coordinates.T
        *pivots, residual = np.diag(np.linalg.cholesky(squares)) ** 2
        variance = 1.0 if known else residual / freedom
        fit = np.sum(np.log1p(ratio * values)) + np.sum(np.log(pivots)) + freedom * np.log(variance)
        return fit + residual / variance + (price(np.sqrt(ratio * variance)) if ratio else 0), variance

    ratios = RATIOS / values.max()
    coarse = min(ratios, key=deviance)
    ratio = min(coarse * 10 ** np.linspace(-0.2, 0.2, 9), key=deviance)
    least, variance = deviance(ratio)
    level = float(np.sqrt(ratio * variance))
    counted = np.sum((ratio * values / (1 + ratio * values)) ** 2) + (price(level) < 0) / (2 * SPREAD**2)
    return deviance(0.0)[0] - least, level, variance, float(counted)
