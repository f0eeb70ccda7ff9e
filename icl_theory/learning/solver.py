"""A solver that was trained on prompts and told nothing else."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from icl_theory.learning.alone import ignorance, pseudo_inverse, regression
from icl_theory.learning.coordinates import Coordinates
from icl_theory.learning.fitting import adapted, fit_law
from icl_theory.learning.law import Condensed, OperatorLaw, Posterior
from icl_theory.learning.prompts import checked_pairs, checked_queries, in_unit, unit_of
from icl_theory.learning.span import MOST_POINTS, MatrixSpan, Pairs
from icl_theory.learning.threads import one_blas_thread
from iclpde_errors import InputError

LEAST_TASKS = 10
MOST_HELD_OUT, MOST_SCORED = 128, 48
UNSEEN = 0.05  # a load with this share outside the span of the training loads is unlike them
FAINT = 1e-6  # a smaller share of |u|^2 outside the training solutions' span is never surprising
LEAST_ALONE = 4  # pairs, above which a prompt shows the pseudo-inverse's error by itself
PRIOR_ENTRIES = 4  # that a prompt's own scale is blended with


@dataclass(frozen=True, eq=False)
class Prediction:
    """`u` and its standard error are shaped like the queries. `unlike` says, for each prompt, whether it is unlike
    the training tasks, is noisier than they were, or has loads unlike theirs. Its standard errors are then widened."""

    u: NDArray
    stderr: NDArray
    unlike: NDArray


@dataclass(frozen=True, eq=False)
class LearnedSolver:
    """`held_out` gives, for some numbers of pairs, the relative error against the u of tasks that were set aside.

    A prompt is unlike those if its mean squared misfit exceeds `surprise`. The other fields take f and u in
    `units`.
    """

    coordinates: Coordinates = field(repr=False)
    law: OperatorLaw = field(repr=False)
    span: MatrixSpan | None = field(default=None, repr=False)
    surprise: float = np.inf
    held_out: tuple[tuple[int, float], ...] = ()
    units: tuple[float, float] = (1.0, 1.0)

    @property
    def noise(self) -> float:
        """The standard deviation of the noise on the training tasks' u."""
        return float(np.sqrt(self.law.noise * self.coordinates.power)) * self.units[1]

    def predict(self, f: ArrayLike, u: ArrayLike, new_f: ArrayLike) -> Prediction:
        """From pairs (pairs, points) and queries (queries, points), with or without a leading axis of tasks."""
        points = len(self.coordinates.seen) - 1, self.coordinates.shared.shape[1]
        single, (of_f, of_u) = np.ndim(f) == 2, self.units
        prompts = checked_pairs(f, u, points, single=single)
        queries = in_unit("new_f", checked_queries(new_f, None if single else len(prompts), points[0]), of_f)
        with one_blas_thread():
            answers = [
                self._answer(in_unit("f", f, of_f), in_unit("u", u, of_u), new)
                for (f, u), new in zip(prompts, queries, strict=True)
            ]
        means, variances, _, unlike = (
            np.array(part[0] if single else part) for part in zip(*answers, strict=True)
        )
        return Prediction(means * of_u, np.sqrt(variances) * of_u, unlike)

    def _answer(self, f: NDArray, u: NDArray, new_f: NDArray) -> tuple[NDArray, NDArray, float, bool]:
        """The means, the variances, the prompt's mean squared misfit under the law, and whether it is unlike."""
        space, both, m = self.coordinates, np.r_[f, new_f], len(f)
        means, variances, misfit, noise = self._by_law(both, u)
        loads, (unseen, shares) = space.whole(both), space.unseen(both)
        # Each query gets the surest of up to three answers. What was learned says nothing of an unseen load.
        beyond = space.gain**2 * unseen[m:, None] / means.shape[1]
        answers = [(means, variances + beyond)]
        if self.span and m:
            means, variances = self.span.predict(f, u, new_f)
            answers.append((means, variances + beyond))
        if m > LEAST_ALONE:
            means, variances = pseudo_inverse(loads, u - space.mean_u, noise)
            answers.append((space.mean_u + means, variances))
        surest = np.argmin([variances.sum(1) for _, variances in answers], 0)
        means, variances = (
            np.array(part)[surest, np.arange(len(new_f))] for part in zip(*answers, strict=True)
        )
        unlike = misfit > self.surprise or shares.max(initial=0) > UNSEEN**2
        if unlike and m:  # the bars must then cover what linearity alone allows
            usual = space.mean_u + space.loads(both) @ (
                space.shared + space.to_x @ self.law.mean @ space.from_y
            )
            departures, doubts = ignorance(loads, u - usual[:m], noise)
            variances += doubts + (usual[m:] + departures - means) ** 2
        return means, variances, misfit, unlike

    def _by_law(self, f: NDArray, u: NDArray) -> tuple[NDArray, NDArray, float, float]:
        """f holds the prompt's loads and then the queries. Gives the means, variances, misfit and noise's variance."""
        space, m = self.coordinates, len(u)
        loads = space.loads(f)
        x, y = loads @ space.to_x, space.y(loads[:m], u)
        w, pooled = space.w(f, x), space.mean_u + loads @ space.shared
        prompt = Condensed.of(x[:m], w[:m], y)
        entries, posterior = y.size + PRIOR_ENTRIES, Posterior(self.law, prompt)
        # What y leaves out of u is a linear function of the load too, of the same size in every direction.
        rest, features = (
            u - pooled[:m] - y @ space.from_y,
            np.sqrt(space.floor / (x.shape[1] + 1)) * np.c_[x, w],
        )
        expected = (
            u.shape[1] * (np.sum(features[:m] ** 2) + m * self.law.noise * space.power) + FAINT * space.power
        )
        misfit = max((posterior.chi_squared + PRIOR_ENTRIES) / entries, np.sum(rest**2) / expected)
        if misfit > self.surprise:
            posterior = Posterior(adapted(self.law, prompt), prompt)

        noise = posterior.law.noise * space.power
        gains, left = regression(features, m, noise)
        means = pooled[m:] + gains @ rest
        variances = np.outer(left, np.maximum(0, 1 - np.sum(space.from_y**2, 0) / space.power))
        for k, query in enumerate(zip(x[m:], w[m:], strict=True)):
            mean, diagonal, factor = posterior.predict(*query)
            means[k] += mean @ space.from_y
            variances[k] += np.sum((np.diag(diagonal) + factor.T @ factor) @ space.from_y * space.from_y, 0)
        # A poor fit widens the bars. A close one may only mean less noise, of which the mean took no advantage.
        return means, variances * max(1, (posterior.chi_squared + PRIOR_ENTRIES) / entries), misfit, noise


def learn(
    f: ArrayLike, u: ArrayLike, *, progress: Callable[[str], None] = lambda line: None
) -> LearnedSolver:
    """From f and u of shape (tasks, pairs, points). A pair that is all NaN pads a shorter prompt."""
    tasks = [pairs for pairs in checked_pairs(f, u) if len(pairs[0])]
    order = np.random.default_rng(0).permutation(len(tasks))
    scorable = [k for k in order if len(tasks[k][0]) > 1]
    if len(scorable) < LEAST_TASKS:
        raise InputError(
            f"Only {len(scorable)} tasks have two or more pairs, but learning a family needs at least {LEAST_TASKS}. "
            "Hundreds are better."
        )
    lengths = sorted({len(pairs[0]) for pairs in tasks})
    progress(
        f"Read {len(tasks):,} tasks of {f'{lengths[0]} to ' * (len(lengths) > 1)}{lengths[-1]} pairs, "
        f"with {tasks[0][0].shape[1]:,} points of f and {tasks[0][1].shape[1]:,} of u"
    )
    of_f, of_u = (unit_of(side) for side in zip(*tasks, strict=True))
    tasks = [(in_unit("f", f, of_f), in_unit("u", u, of_u)) for f, u in tasks]
    aside = set(scorable[: np.clip(len(tasks) // 8, 3, min(MOST_HELD_OUT, len(scorable)))])
    held_out, known = [tasks[k] for k in aside], [tasks[k] for k in order if k not in aside]
    all_f, all_u = (np.concatenate(side) for side in zip(*known, strict=True))
    if not np.ptp(all_u, axis=0).any():
        raise InputError("Every pair has the same u, which shows no operator.")
    space = Coordinates.of(all_f, all_u)
    del all_f, all_u
    progress(f"Kept {space.to_x.shape[1]} components of f and {len(space.from_y)} of u")
    with one_blas_thread():
        return replace(_trained(space, known, held_out, progress), units=(of_f, of_u))


def _trained(
    space: Coordinates, known: list[Pairs], held_out: list[Pairs], progress: Callable[[str], None]
) -> LearnedSolver:
    for count, law in enumerate(
        fit_law(*([_condensed(space, *pairs) for pairs in group] for group in (known, held_out))), 1
    ):
        progress(f"Fit {count}: the tasks differ in {law.rank} directions")
    solver, scored = LearnedSolver(space, law), held_out[:MOST_SCORED]
    errors, misfits = _scores(solver, scored)
    longest = max(len(f) for f, _ in known)
    if (len(space.sizes) <= longest + 1 or len(space.mean_f) <= MOST_POINTS) and (
        span := MatrixSpan.of(known, held_out)
    ):
        weak_form = replace(solver, span=span)
        exact = _scores(weak_form, scored)[0]
        if any(new < old / 2 for (_, new), (_, old) in zip(exact, errors, strict=True)):
            solver, errors = weak_form, exact
    return replace(solver, surprise=2 * max(1.0, *misfits), held_out=errors)


def _condensed(space: Coordinates, f: NDArray, u: NDArray) -> Condensed:
    loads = space.loads(f)
    x = loads @ space.to_x
    w = np.linalg.qr(space.w(f, x).T, "r").T  # training needs only the products of the rows
    return Condensed.of(x, w, space.y(loads, u))


def _scores(solver: LearnedSolver, tasks: list[Pairs]) -> tuple[tuple[tuple[int, float], ...], list[float]]:
    """The pooled relative error on each task's last pair, from 0, 1, 3 and 8 others; and all the misfits."""
    errors, misfits = [], []
    for m in (0, 1, 3, 8):
        if long_enough := [(f, u) for f, u in tasks if len(f) > m]:
            means, _, found, _ = zip(
                *(solver._answer(f[:m], u[:m], f[-1:]) for f, u in long_enough), strict=True
            )
            truth = np.array([u[-1:] for _, u in long_enough])
            errors.append((m, float(np.linalg.norm(means - truth) / np.linalg.norm(truth))))
            misfits += found
    return tuple(errors), misfits
