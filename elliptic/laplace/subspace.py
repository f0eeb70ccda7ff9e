"""Matérn laws fitted to the data, and the directions in which the data tell more than those laws do.

A field has a value at every node, but only these few directions need a posterior. In all others the law holds as
it is. The directions are the leading eigenvectors of the Gauss-Newton matrix J^T J against the law's precision.
They are found by subspace iteration, which takes turns with the fit and with the choice of the laws.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from scipy.linalg import block_diag, qr
from scipy.optimize import minimize

from elliptic.arrays import Array
from elliptic.laplace.descent import MOST_STEPS, Basis, Mode, find_mode
from elliptic.laplace.grid import Matern
from elliptic.laplace.model import Block, FieldModel
from elliptic.laplace.posterior import Law, Posterior, inverse
from elliptic.laplace.start import first_guess, units, vague_noise, wide_rows
from elliptic.laplace.state import Misfit, Task

FIRST_RANK, LEAST_RANK, GROWTH = 32, 16, 3
INFORMED = 0.03  # a direction is kept if the data's precision in it is this share of the law's
MOST_ROUNDS, STEPS_PER_ROUND = 12, 2
SETTLED = 0.15  # a change of log scale or log length
LONGEST = np.log([10, 3])  # change of log scale and of log length in one round
GUESS, DOUBT = (
    np.array([0.7, 0.4]),
    np.array([1.5, 1.0]),
)  # of scale / unit and length / diameter, and of their logs


@dataclass(frozen=True, eq=False)
class Subspace:
    """Each block of theta has its `rows`, whose weights z are standard normal under the laws."""

    model: FieldModel
    origin: Array
    rows: dict[Block, Array]
    laws: dict[Block, Matern]

    @cached_property
    def basis(self) -> Basis:
        return Basis(self.model, self.origin, block_diag(*self.rows.values()))

    @cached_property
    def spans(self) -> dict[Block, slice]:
        """Each block's entries of z."""
        ends = pairwise(accumulate(map(len, self.rows.values()), initial=0))
        return {block: slice(*end) for block, end in zip(self.rows, ends, strict=True)}

    def coordinates(self, theta: Array) -> Array:
        """z of the nearest point."""
        parts = []
        for block, rows in self.rows.items():
            change = (theta - self.origin)[block.span]
            if law := self.laws.get(block):
                parts.append(law.whiten(rows) @ law.whiten(change))
            else:
                parts.append(np.linalg.solve(rows.T, change))
        return np.concatenate(parts)

    def rest(self, count: int, deviations: dict[Block, float] | None = None) -> Array:
        """Random rows whose Gram matrix is about the laws' covariance outside the subspace."""
        rest, rng = np.zeros((count, self.model.size)), np.random.default_rng(0)
        for block, law in self.laws.items():
            if len(self.rows[block]) < law.grid.size:
                white, kept = rng.standard_normal((count, law.grid.size)), law.whiten(self.rows[block])
                deviation = deviations[block] if deviations else 1.0
                rest[:, block.span] = deviation * law.colour(white - white @ kept.T @ kept) / np.sqrt(count)
        return rest if rest.any() else rest[:0]


def fit_subspace(
    model: FieldModel,
    tasks: Sequence[Task],
    most: int,
    *,
    fill: bool = False,
    progress: Callable[[str], None] = lambda line: None,
) -> tuple[Subspace, list[Mode]]:
    """The subspace, with at most `most` rows for the fields, and each task's mode in it.

    With `fill`, the rows that these tasks do not need go to the smoothest directions left, for other tasks.
    """
    rng, thetas = np.random.default_rng(0), [first_guess(model, task) for task in tasks]
    origin = np.median(thetas, axis=0)
    sizes = units(Misfit(model, origin, tasks[0]))
    guesses = {
        block: GUESS * [sizes[block.part], model.grid.diameter] for block in model.blocks if block.field
    }
    laws = {block: Matern(model.grid, *guess) for block, guess in guesses.items()}
    rows = {
        block: _smooth_rows(laws[block], FIRST_RANK, rng)
        if block.field
        else wide_rows(model, block.part, sizes[block.part])
        for block in model.blocks
    }
    subspace = Subspace(model, origin, rows, laws)

    def modes_from(thetas: list[Array], steps: int = MOST_STEPS) -> list[Mode]:
        law = Law.standard(len(subspace.basis.rows))
        return [
            find_mode(
                subspace.basis, task, law, vague_noise(task), z=subspace.coordinates(theta), steps=steps
            )
            for task, theta in zip(tasks, thetas, strict=True)
        ]

    for _ in range(MOST_ROUNDS if laws else 0):
        modes = modes_from(thetas, steps=STEPS_PER_ROUND)
        thetas = [mode.misfit.state.theta for mode in modes]
        laws, change = _likeliest_laws(subspace, modes, guesses)
        ranks = dict(zip(laws, _next_ranks(subspace, laws, modes, most, fill), strict=True))
        rows = {
            block: _next_rows(subspace, block, law, modes, ranks[block], rng) for block, law in laws.items()
        }
        grew = any(len(rows[block]) > 1.2 * len(subspace.rows[block]) + LEAST_RANK for block in rows)
        subspace = replace(subspace, rows=subspace.rows | rows, laws=laws)
        progress(
            "; ".join(
                f"{block.part}: scale {law.scale:.3g}, length {law.length:.3g}, {len(rows[block])} directions"
                for block, law in laws.items()
            )
        )
        if change < SETTLED and not grew:
            break
    return subspace, modes_from(thetas)


def _smooth_rows(law: Matern, count: int, rng: np.random.Generator) -> Array:
    """Close to the law's leading eigenfunctions."""
    fields = law.colour(rng.standard_normal((min(count, law.grid.size), law.grid.size)))
    return _orthonormal(law, law.colour_transposed(fields * law.grid.mass))


def _orthonormal(law: Matern, white: Array) -> Array:
    return law.colour(qr(white.T, mode="economic", overwrite_a=True, check_finite=False)[0].T)


def _next_ranks(
    subspace: Subspace, laws: dict[Block, Matern], modes: list[Mode], most: int, fill: bool
) -> list[int]:
    """More rows for a field if nearly all of them are informed, and fewer if few are."""
    ranks, informed = np.array([len(subspace.rows[block]) for block in laws]), np.zeros(len(laws))
    for k, (block, law) in enumerate(laws.items()):
        strengths = (
            np.linalg.eigvalsh(_mean_gram(subspace, block, modes)) * (law.tau / subspace.laws[block].tau) ** 2
        )
        informed[k] = np.sum(strengths > INFORMED)
    size, needed = subspace.model.grid.size, 1.25 * informed + LEAST_RANK
    if fill and size * len(laws) <= most:
        return [size] * len(laws)
    wanted = np.where(informed > 0.9 * ranks, GROWTH * ranks, needed)
    if fill or wanted.sum() > most:
        wanted = most * needed / needed.sum()
    return np.clip(np.minimum(wanted, GROWTH * ranks), 1, size).astype(int).tolist()


def _mean_gram(subspace: Subspace, block: Block, modes: list[Mode]) -> Array:
    span = subspace.spans[block]
    return np.mean([mode.quadratic.gram[span, span] / mode.sigma**2 for mode in modes], axis=0)


def _next_rows(
    subspace: Subspace, block: Block, law: Matern, modes: list[Mode], count: int, rng: np.random.Generator
) -> Array:
    """One step of subspace iteration, from the best informed rows and random new ones."""
    grid, axes = law.grid, np.linalg.eigh(_mean_gram(subspace, block, modes))[1]
    if count == grid.size:
        return law.colour(np.eye(count))
    fields = axes.T[::-1][:count] @ subspace.rows[block]
    fields = np.vstack([fields, law.colour(rng.standard_normal((count - len(fields), grid.size)))])
    rows = np.zeros((count, subspace.model.size))
    rows[:, block.span] = fields
    product = sum(mode.misfit.gram_product(rows)[:, block.span] / mode.sigma**2 for mode in modes) / len(
        modes
    )
    # A faint direct view of the field decides among the directions that the data do not see, for the smoothest.
    return _orthonormal(
        law, law.colour_transposed(product + fields * grid.mass / (law.scale**2 * grid.mass.sum()))
    )


def _likeliest_laws(
    subspace: Subspace, modes: list[Mode], guesses: dict[Block, Array]
) -> tuple[dict[Block, Matern], float]:
    """The scales and lengths under which the data are likeliest, and the largest change in their logarithms."""
    grid, size = subspace.model.grid, len(subspace.basis.rows)
    terms = {}  # the precision of a block's z is (kappa^4 terms[0] + 2 kappa^2 terms[1] + terms[2]) / tau^2
    for block in subspace.laws:
        rows = subspace.rows[block]
        weighted, bent = rows * np.sqrt(grid.mass), rows @ grid.stiffness / np.sqrt(grid.mass)
        terms[block] = [weighted @ weighted.T, weighted @ bent.T, bent @ bent.T]

    def laws_at(logs: Array) -> dict[Block, Matern]:
        return {
            block: Matern(grid, *np.exp(own)) for block, own in zip(terms, logs.reshape(-1, 2), strict=True)
        }

    def cost(logs: Array) -> tuple[float, Array]:
        """-2 log of the probability of the data and of `logs`, and its gradient."""
        precision, by_kappa = np.eye(size), {}
        for block, law in laws_at(logs).items():
            own, (mass, stiffness, bending) = (subspace.spans[block],) * 2, terms[block]
            precision[own] = (law.kappa**4 * mass + 2 * law.kappa**2 * stiffness + bending) / law.tau**2
            by_kappa[block] = 4 * (law.kappa**4 * mass + law.kappa**2 * stiffness) / law.tau**2
            by_kappa[block] -= 2 * law.smoothness * precision[own]
        covariance, volume = inverse(precision)
        surprise = (logs.reshape(-1, 2) - np.log(list(guesses.values()))) / DOUBT
        total, excess = np.sum(surprise**2), np.zeros((size, size))
        for mode in modes:
            sigma = max(mode.sigma, 30 * mode.spectrum.least_sigma)
            posterior = Posterior(mode.quadratic, np.zeros(size), precision, sigma)
            z = posterior.mode
            total += posterior.squared / sigma**2 + z @ precision @ z + posterior.log_determinant - volume
            excess += posterior.covariance + np.outer(z, z) - covariance
        slopes = []
        for block in terms:
            own = (subspace.spans[block],) * 2
            slopes.append([-2 * np.vdot(precision[own], excess[own]), -np.vdot(by_kappa[block], excess[own])])
        return total, (slopes + 2 * surprise / DOUBT).ravel()

    now = np.log([[law.scale, law.length] for law in subspace.laws.values()])
    low, high = np.maximum(now - LONGEST, [-np.inf, np.log(grid.finest)]), now + LONGEST
    high = np.maximum(low, np.minimum(high, [np.inf, np.log(3 * grid.diameter)]))
    bounds = np.column_stack([low.ravel(), high.ravel()])
    found = minimize(
        cost, now.ravel(), jac=True, bounds=bounds, options={"gtol": 0.1, "ftol": 0, "maxfun": 25}
    ).x
    return laws_at(found), float(abs(found - now.ravel()).max())
