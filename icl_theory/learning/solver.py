"""A solver that was trained on prompts and told nothing else."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from icl_theory.learning.coordinates import Coordinates
from icl_theory.learning.fitting import adapted, fit_law
from icl_theory.learning.law import Condensed, OperatorLaw, Posterior
from icl_theory.learning.prompts import checked_pairs, checked_queries
from icl_theory.learning.span import MatrixSpan, Pairs
from icl_theory.learning.threads import one_blas_thread
from iclpde_errors import InputError

LEAST_TASKS = 10
MOST_HELD_OUT, MOST_SCORED = 128, 48
UNSEEN = 0.05  # a load with this share outside the span of the training loads is unlike them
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

    A prompt is unlike those if its mean squared misfit exceeds `surprise`.
    """

    coordinates: Coordinates = field(repr=False)
    law: OperatorLaw = field(repr=False)
    span: MatrixSpan | None = field(default=None, repr=False)
    surprise: float = np.inf
    held_out: tuple[tuple[int, float], ...] = ()

    @property
    def noise(self) -> float:
        """The standard deviation of the noise on the training tasks' u."""
        return float(np.sqrt(self.law.noise) * np.linalg.norm(self.coordinates.from_y[0]))

    def predict(self, f: ArrayLike, u: ArrayLike, new_f: ArrayLike) -> Prediction:
        """From pairs (pairs, points) and queries (queries, points), with or without a leading axis of tasks."""
        points = len(self.coordinates.seen) - 1, self.coordinates.shared.shape[1]
        single = np.ndim(f) == 2
        prompts = checked_pairs(
            np.ma.asarray(f)[None] if single else f, np.ma.asarray(u)[None] if single else u, points
        )
        queries = checked_queries(new_f, None if single else len(prompts), points[0])
        with one_blas_thread():
            answers = [self._answer(*prompt, new) for prompt, new in zip(prompts, queries, strict=True)]
        means, variances, _, unlike = (
            np.array(part[0] if single else part) for part in zip(*answers, strict=True)
        )
        return Prediction(means, np.sqrt(variances), unlike)

    def _answer(self, f: NDArray, u: NDArray, new_f: NDArray) -> tuple[NDArray, NDArray, float, bool]:
        """The means, the variances, the prompt's mean squared misfit under the law, and whether it is unlike."""
        space = self.coordinates
        prompt, loads = _condensed(space, f, u), space.loads(new_f)
        entries, posterior = prompt.y.shape[1] * prompt.count + PRIOR_ENTRIES, Posterior(self.law, prompt)
        misfit = (posterior.chi_squared + PRIOR_ENTRIES) / entries
        if misfit > self.surprise:
            posterior = Posterior(adapted(self.law, prompt), prompt)

        # A load that x does not describe has a response of which the law knows little or nothing.
        outside = np.sum(((loads - loads @ space.to_x @ space.to_x.T) * space.sizes) ** 2, 1)
        means = space.mean_u + loads @ space.shared
        variances = np.empty(means.shape)
        for k, x in enumerate(loads @ space.to_x):
            y, diagonal, factor = posterior.predict(
                x, max(1.0, outside[k] / max(space.outside, 1e-20 * space.one**2))
            )
            means[k] += y @ space.from_y
            covariance = np.diag(diagonal) + factor.T @ factor
            variances[k] = np.sum(covariance @ space.from_y * space.from_y, 0) + space.floor
        variances *= (posterior.chi_squared + PRIOR_ENTRIES) / entries

        if self.span and len(f):
            exact, doubts = self.span.predict(f, u, new_f)
            if doubts.sum() < variances.sum():
                means, variances = exact, doubts
        unseen, shares = space.unseen(np.r_[f, new_f])
        variances += space.gain**2 * unseen[len(f) :, None] / means.shape[1]
        return means, variances, misfit, misfit > self.surprise or shares.max(initial=0) > UNSEEN**2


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
    aside = set(scorable[: np.clip(len(tasks) // 8, 3, min(MOST_HELD_OUT, len(scorable)))])
    held_out, known = [tasks[k] for k in aside], [tasks[k] for k in order if k not in aside]
    all_f, all_u = (np.concatenate(side) for side in zip(*known, strict=True))
    if not np.ptp(all_u, axis=0).any():
        raise InputError("Every pair has the same u, which shows no operator.")
    space = Coordinates.of(all_f, all_u)
    del all_f, all_u
    progress(f"Kept {space.to_x.shape[1]} components of f and {len(space.from_y)} of u")
    with one_blas_thread():
        return _trained(space, known, held_out, progress)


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
    if len(space.sizes) <= longest + 1 and (span := MatrixSpan.of(known, held_out)):
        weak_form = replace(solver, span=span)
        if (exact := _scores(weak_form, scored)[0])[-1][1] < errors[-1][1] / 2:
            solver, errors = weak_form, exact
    return replace(solver, surprise=2 * max(1.0, *misfits), held_out=errors)


def _condensed(space: Coordinates, f: NDArray, u: NDArray) -> Condensed:
    loads = space.loads(f)
    return Condensed.of(loads @ space.to_x, space.y(loads, u))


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
