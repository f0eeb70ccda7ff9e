"""The model of the noise, and how the variance of u's noise differs from value to value, as the residual shows it."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from elliptic.arrays import Array
from elliptic.recovery import polynomials

EVIDENCE = 6.0  # the gain in twice the log-likelihood that each further parameter must bring
MOST_LEVELS, EM_STEPS, SCORING_STEPS = 4, 40, 10
MOST_SAMPLES = 20_000  # values or groups from which a few parameters are estimated
RATIOS = 10 ** np.arange(
    -0.5, 4.1, 0.5
)  # of the variance that grows with u to the constant one, at a typical u
GROUPS = {"sensor": (0,), "pair": (1,), "value": ()}  # the axes along which each kind of group extends


@dataclass(frozen=True, eq=False)
class SourceNoise:
    """The error in the load of pair i is c @ roots[i] @ loads, for a standard normal c. `sigma` is its rms in f.

    `freedom` is the number of values that it was in effect measured from. `beyond` is the largest variance that it
    gives u in a pattern that `loads` do not reach. They do reach `patterns`.
    """

    loads: Array
    roots: Array
    sigma: float
    freedom: float
    beyond: float
    patterns: Array


@dataclass(frozen=True, eq=False)
class Noise:
    """`weights` (pairs, places) is one over the deviation of the noise on u, and 0 for a value that is not used.

    The residual gives their common scale, but it is at least `least`. `depends_on` names what the deviation was found
    to vary with, and `widening` is the factor on variances that pays for having estimated that. If there are
    `patterns` (count, places), the fit sees only the parts of u along them.
    """

    weights: Array
    source: SourceNoise | None = None
    least: float = 0.0
    depends_on: tuple[str, ...] = ()
    widening: float = 1.0
    patterns: Array | None = None

    @property
    def count(self) -> int:
        """Of the numbers that are fitted."""
        return int(
            np.count_nonzero(self.weights, axis=1)
            .clip(max=None if self.patterns is None else len(self.patterns))
            .sum()
        )


@dataclass(frozen=True, eq=False)
class Factor:
    """One way in which the variance differs, and the `gain` in twice the log-likelihood less its price."""

    variance: Array
    gain: float
    widening: float = 1.0


def unequal_noise(
    squares: Array, spare: Array, u: Array, places: Array
) -> tuple[Array, tuple[str, ...], float]:
    """The variance of each value, what it depends on, and the widening, from squared residuals (pairs, places).

    A square has the expectation `spare` times the variance. The variance is a product of factors: one that grows
    with u^2, a smooth one in space, and levels by sensor, by pair and by single value.
    The best is taken while any pays its price.
    """
    variance, widening, taken = np.full(squares.shape, squares.sum() / spare.sum()), 1.0, list[str]()
    fits = {"u": partial(_growing, u=u), "place": partial(_smooth, places=places)}
    fits |= {name: partial(_by_group, axes=axes) for name, axes in GROUPS.items()}
    while factors := {
        name: fit(squares / variance, spare) for name, fit in fits.items() if name not in taken
    }:
        name = max(factors, key=lambda name: factors[name].gain)
        if factors[name].gain <= 0:
            break
        variance, widening = variance * factors[name].variance, widening * factors[name].widening
        taken.append(name)
    return variance, tuple(taken), widening


def _growing(squares: Array, spare: Array, u: Array) -> Factor:
    """A constant plus a multiple of u^2."""
    sizes, sample = u**2 / (np.mean(u**2) or 1.0), _sample(u.size)
    s, n = squares.ravel()[sample], spare.ravel()[sample]
    shapes = 1 + np.r_[0, RATIOS][:, None] * sizes.ravel()[sample]
    levels = (1 / shapes) @ s / n.sum()
    deviances = n.sum() * np.log(levels) + np.log(shapes) @ n
    best = int(deviances[1:].argmin())
    return Factor(
        levels[best + 1] * (1 + RATIOS[best] * sizes), deviances[0] - deviances[best + 1] - EVIDENCE
    )


def _smooth(squares: Array, spare: Array, places: Array) -> Factor:
    """The exponential of a polynomial, by Fisher scoring."""
    best, sample = Factor(np.ones(1), 0.0), _sample(len(places))
    s, n = squares.sum(0)[sample], spare.sum(0)[sample]
    for degree in (1, 2):
        terms = polynomials(places, degree)
        X, logs = terms[:, sample], np.zeros(len(terms))
        inverse, single = np.linalg.pinv(X * n @ X.T), n.sum() * (1 + np.log(s.sum() / n.sum()))
        for _ in range(SCORING_STEPS):
            step = inverse @ X @ (s * np.exp(-logs @ X) - n)
            logs += step / max(1, abs(step @ X).max())
        gain = single - s @ np.exp(-logs @ X) - n @ (logs @ X) - EVIDENCE * (len(terms) + 1) / 2
        best = Factor(np.exp(logs @ terms), gain) if gain > best.gain else best
    return best


def _by_group(squares: Array, spare: Array, axes: tuple[int, ...]) -> Factor:
    """Each group has one of a few levels. It is weighted by the posterior mean of its precision."""
    sums, counts = squares.sum(axes, keepdims=True), spare.sum(axes, keepdims=True)
    sample = _sample(sums.size)
    s, n = sums.ravel()[sample], counts.ravel()[sample]
    s, n = s[n > 1e-6], n[n > 1e-6]
    mean = s.sum() / n.sum()
    best, single = Factor(np.ones(1), 0.0), -n.sum() * (1 + np.log(mean))
    if np.sum((s / mean - n) ** 2 / n) < 2 * len(n):  # they scatter no more than one level would make them
        return best
    for count in range(2, min(MOST_LEVELS, len(n)) + 1):
        levels, shares, likelihood = _mixture(s, n, count)
        gain = likelihood - single - 2 * (count - 1) * EVIDENCE
        # Some values can be fitted closely by chance, so the quietest level needs many behind it. Where each value
        # has a level of its own, it needs most of them.
        quiet = _posterior(s, n, levels, shares)[0][levels.argmin()] @ n
        if gain <= best.gain or quiet < (2 / 3 * n.sum() if not axes and count == 2 else EVIDENCE):
            break
        posterior = _posterior(sums.ravel(), counts.ravel(), levels, shares)[0]
        precision = 1 / levels @ posterior
        # By Louis' formula, doubt about a group's level takes this much from its information.
        lost = (levels**-2.0 @ posterior - precision**2) @ sums.ravel()
        kept = 1 - lost / (precision @ counts.ravel())
        best = Factor(1 / precision.reshape(sums.shape), gain, 1 / max(kept, 0.25))
    return best


def _mixture(sums: Array, counts: Array, count: int) -> tuple[Array, Array, float]:
    """So many levels, their shares and twice the log-likelihood, by expectation-maximisation."""
    low, high = np.quantile(sums / counts, [0.25, 1])
    levels, shares, likelihood = np.geomspace(low, high, count), np.full(count, 1 / count), -np.inf
    for _ in range(EM_STEPS):
        posterior, latest = _posterior(sums, counts, levels, shares)
        if latest < likelihood + 0.02:
            break
        levels, shares, likelihood = posterior @ sums / (posterior @ counts), posterior.mean(1), latest
    return levels, shares, likelihood


def _posterior(sums: Array, counts: Array, levels: Array, shares: Array) -> tuple[Array, float]:
    """The chance of each level (levels, groups), and twice the log-likelihood."""
    logs = np.log(shares)[:, None] - (sums / levels[:, None] + counts * np.log(levels)[:, None]) / 2
    highest = logs.max(0)
    chances = np.exp(np.maximum(logs - highest, -200))
    return chances / chances.sum(0), 2 * float(np.sum(highest + np.log(chances.sum(0))))


def _sample(count: int) -> Array | slice:
    return (
        slice(None) if count <= MOST_SAMPLES else np.random.default_rng(0).choice(count, MOST_SAMPLES, False)
    )
