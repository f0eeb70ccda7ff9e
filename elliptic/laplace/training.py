"""Learn the law of a, V and the source from the prompts of many tasks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from elliptic.arrays import Array
from elliptic.laplace.adequacy import unexplained_share
from elliptic.laplace.empirical import EmpiricalBayes
from elliptic.laplace.fitter import Fitter
from elliptic.laplace.model import FieldModel
from elliptic.laplace.posterior import Law, Noise, Quadratic
from elliptic.laplace.recovery import DRAWS, Prior
from elliptic.laplace.state import Task
from elliptic.laplace.subspace import Subspace, fit_subspace
from elliptic.threads import one_thread
from iclpde_errors import InputError

# Like `map`: it calls a function on each item, perhaps in other processes, and gives the results in order.
Spread = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

LEAST_TASKS = 10
HELD_OUT_SHARE, MOST_HELD_OUT = 8, 16
RANK = 240  # of all the fields together
PILOTS = (3, 40)  # the least and the most tasks that choose the subspace
MOST_PASSES = 5
SETTLED = 0.25  # the passes end when one renews less than this share of the tasks


@one_thread()
def learn(
    model: FieldModel,
    tasks: Sequence[Task],
    *,
    spread: Spread = map,
    progress: Callable[[str], None] = lambda line: None,
) -> Prior:
    """Each pass finds every task's mode under the current law, and then fits the law to Laplace's approximations."""
    held_out, tasks, pilots = divided(tasks)
    progress(f"Choosing the directions on {len(pilots)} of {len(tasks) + len(held_out)} tasks")
    subspace, modes = fit_subspace(model, pilots, RANK, fill=True)
    subspace, features, doubts = _by_size(subspace)
    centre = np.median([subspace.coordinates(mode.misfit.state.theta) for mode in modes], axis=0)
    law, noise = Law(centre, np.eye(len(centre))), Noise(np.median([mode.sigma for mode in modes]), 0.3)
    basis, misfits, sigmas = subspace.basis, dict[int, Quadratic](), np.zeros(len(tasks))
    gram = modes[0].misfit.gram(basis.rows)
    del modes

    for number in range(1, MOST_PASSES + 1):
        jobs = [(task, misfits.get(j), sigmas[j]) for j, task in enumerate(tasks)]
        renewed = {j: fit for j, fit in enumerate(spread(Fitter(basis, law, noise, gram).renew, jobs)) if fit}
        for j, (quadratic, sigma) in renewed.items():
            misfits[j], sigmas[j] = Quadratic(**quadratic), sigma
        progress(f"Pass {number}: fitted {len(renewed)} tasks, in {len(basis.rows)} directions")
        if number == 1:
            bayes = EmpiricalBayes(features, doubts, sigmas)
        bayes.fit(list(misfits.values()))
        law, noise, sigmas = bayes.law, bayes.noise, bayes.sigmas
        if len(renewed) < SETTLED * len(tasks):
            break

    variances = bayes.target.variances + bayes.mean_target.variances
    rest = subspace.rest(
        DRAWS, {block: np.sqrt(variances[span][-1]) for block, span in subspace.spans.items()}
    )
    progress(f"Testing on {len(held_out)} held-out tasks")
    errors = _held_out_errors(Fitter(basis, law, noise, gram), held_out, spread)
    prior = Prior(basis.origin, basis.rows, rest, law, noise, tasks[0].data.stated, errors)
    return replace(prior, unexplained=unexplained_share(model, [*held_out, *tasks], prior))


def divided(tasks: Sequence[Task]) -> tuple[list[Task], list[Task], list[Task]]:
    """Those that are held out, the others, and the first few of these, which choose the subspace."""
    if len(tasks) < LEAST_TASKS:
        raise InputError(
            f"Got {len(tasks)} tasks, but at least {LEAST_TASKS} are needed. Hundreds are better."
        )
    shuffled = [tasks[j].only(tasks[j].data.seen) for j in np.random.default_rng(0).permutation(len(tasks))]
    count = min(max(len(tasks) // HELD_OUT_SHARE, 2), MOST_HELD_OUT)
    pilots = np.clip(10 * RANK // int(np.mean([task.data.seen.sum() for task in tasks])), *PILOTS)
    return shuffled[:count], shuffled[count:], shuffled[count : count + pilots]


def _by_size(subspace: Subspace) -> tuple[Subspace, Array, Array]:
    """The same subspace with each field's rows from smooth to rough, and the features and doubts of a `Target`.

    Each block has a level, and each field a slope against the logarithm of its rows' sizes.
    """
    rows, features, doubts = dict(subspace.rows), [], []
    for block, span in subspace.spans.items():
        shapes = [(np.ones(len(rows[block])), 10.0)]
        if block.field:
            sizes, axes = np.linalg.eigh(rows[block] * subspace.model.grid.mass @ rows[block].T)
            rows[block], logs = axes.T[::-1] @ rows[block], np.log(np.maximum(sizes[::-1], 1e-16 * sizes[-1]))
            shapes.append((logs - logs[:10].mean(), 0.7))
        for shape, doubt in shapes:
            features.append(np.pad(shape, (span.start, len(subspace.basis.rows) - span.stop)))
            doubts.append(doubt)
    return replace(subspace, rows=rows), np.array(features), np.array(doubts)


def _held_out_errors(fitter: Fitter, tasks: list[Task], spread: Spread) -> tuple[tuple[int, float], ...]:
    """Each task's last pair is predicted from its first, and from all the others. Where no task has two pairs, every
    fourth value is predicted from the rest, which counts as 0 pairs."""
    most, jobs = (
        int(np.ceil(np.median([len(task.loads) for task in tasks]))) - 1,
        list[tuple[int, Task, Task]](),
    )
    for pairs in sorted({min(1, most), most}):
        for task in tasks:
            seen, number = task.data.seen, np.arange(len(task.loads))[:, None]
            if not pairs:
                asked = seen & (np.cumsum(seen).reshape(seen.shape) % 4 == 2)
                jobs.append((pairs, task.only(seen & ~asked), task.only(asked)))
            elif len(seen) > pairs:
                jobs.append(
                    (pairs, task.only(seen & (number < pairs)), task.only(seen & (number == number[-1])))
                )
    jobs = [job for job in jobs if len(job[1].loads) and len(job[2].loads)]
    squares = np.array(list(spread(fitter.test, [job[1:] for job in jobs])))
    counts = np.array([job[0] for job in jobs])
    return tuple((int(k), float(np.sqrt(np.divide(*squares[counts == k].sum(0))))) for k in np.unique(counts))
