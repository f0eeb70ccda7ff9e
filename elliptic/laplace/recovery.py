"""a, V and the source of one task with their errors, under a learned law or under Matérn's."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtrit

from elliptic.arrays import Array
from elliptic.laplace.descent import Basis, Mode, find_mode
from elliptic.laplace.grid import Matern
from elliptic.laplace.model import FieldModel
from elliptic.laplace.posterior import Law, Noise, Spectrum
from elliptic.laplace.start import vague_noise
from elliptic.laplace.state import BATCH, Task
from elliptic.laplace.subspace import fit_subspace
from elliptic.threads import one_thread
from iclpde_errors import InputError

RANKS, RANK_BUDGET = (
    (300, 1000),
    5 * 10**7,
)  # the least and greatest cap on the fields' rank, and on rank times values
DRAWS = 200  # of the law outside the subspace
ODDS = 100  # for a wider law, at which a task counts as unlike the training tasks


@dataclass(frozen=True, eq=False)
class Prior:
    """A learned law: theta = origin + z @ rows + standard normal numbers @ rest, where z has the `law`.

    A standard normal z would give the Matérn law that the training began with. `held_out` gives, for some numbers
    of pairs, the relative error against the u of tasks that were set aside. `unexplained` is the share of u that the
    equation misses in the training tasks, beyond their noise.
    """

    origin: Array = field(repr=False)
    rows: Array = field(repr=False)
    rest: Array = field(repr=False)
    law: Law = field(repr=False)
    noise: Noise
    stated: bool  # whether `noise` is relative to stated levels
    held_out: tuple[tuple[int, float], ...] = ()
    unexplained: float = 0.0


@dataclass(frozen=True, eq=False)
class Recovery:
    """The posterior of theta is Gaussian about `theta`, with the covariance root^T root.

    `rest` are rows of the law outside the `basis`, and `shifts` any further errors. `laws` are the Matérn laws that
    the data chose. `learned` says that a learned law was used. If the task is `unlike` that law, it was widened or
    set aside.
    """

    basis: Basis
    mode: Mode
    noise: Noise
    rest: Array
    shifts: Array | None = None
    laws: dict[str, Matern] = field(default_factory=dict)
    learned: bool = False
    unlike: bool = False

    @property
    def model(self) -> FieldModel:
        return self.basis.model

    @property
    def theta(self) -> Array:
        return self.mode.misfit.state.theta

    @cached_property
    def root(self) -> Array:
        """The noise is raised as for Student's intervals, since its level is itself an estimate."""
        mode = self.mode
        freedom = mode.quadratic.count - mode.spectrum.determined(mode.sigma) + self.noise.readings
        within = mode.spectrum.root(mode.sigma * stdtrit(max(freedom, 1.0), 0.975) / ndtri(0.975))
        return np.vstack([within @ self.basis.rows, self.rest, *([] if self.shifts is None else self.shifts)])

    def refit(self, task: Task) -> Recovery:
        """To nearly the same data, under the same law."""
        return replace(
            self, mode=find_mode(self.basis, task, self.mode.spectrum.law, self.noise, self.mode.z)
        )

    @one_thread()
    def predict(self, loads: Array) -> tuple[Array, Array]:
        """The solutions (count, unknowns) for these load vectors, and their standard errors."""
        state, root = self.mode.misfit.state, np.asfortranarray(self.root)
        u, fixed = state.solutions(loads)
        stderr, step = np.empty(u.shape), max(1, BATCH // (len(root) * u.shape[1]))
        for start in range(0, len(u), step):
            some = slice(start, start + step)
            stderr[some] = np.linalg.norm(state.changes(u[some], fixed[some], root), axis=0)
        return u, stderr


@one_thread()
def recover(model: FieldModel, task: Task, prior: Prior | None = None) -> Recovery:
    """Without a `prior`, each field gets the Matérn law that the data choose, and each mode a wide law."""
    if not np.nan_to_num(task.data.given).any():
        raise InputError("Every observed value of u is 0, which says nothing about the coefficients.")
    if prior is None:
        return _under_materns_law(model, task)
    basis = Basis(model, prior.origin, prior.rows)
    noise = vague_noise(task) if prior.stated or task.data.stated else prior.noise
    fit = Recovery(basis, find_mode(basis, task, prior.law, noise), noise, prior.rest, learned=True)
    if (wider := _under_a_wider_law(fit)) is None:
        return fit
    widened, alone = (
        replace(fit, mode=wider, unlike=True),
        replace(_under_materns_law(model, task), unlike=True),
    )
    return min(widened, alone, key=lambda each: each.mode.cost - each.noise.penalty(each.mode.sigma))


def _under_materns_law(model: FieldModel, task: Task) -> Recovery:
    most = int(np.clip(RANK_BUDGET // task.data.values.size, *RANKS))
    subspace, [mode] = fit_subspace(model, [task], most)
    laws = {block.part: law for block, law in subspace.laws.items()}
    return Recovery(subspace.basis, mode, vague_noise(task), subspace.rest(DRAWS), laws=laws)


def _under_a_wider_law(fit: Recovery) -> Mode | None:
    """The mode under the likeliest of a few wider laws, if the Bayes factor for those exceeds ODDS.

    By Markov's inequality, that happens to fewer than 1 / ODDS of the tasks that are drawn from the law itself.
    """
    mode, law = fit.mode, fit.mode.spectrum.law
    covariances = [factor * law.covariance for factor in (4, 25)]
    covariances += [law.covariance + share * np.eye(len(law.mean)) for share in (1e-4, 1e-2, 1, 100)]
    laws = [Law(law.mean, covariance) for covariance in covariances]
    costs = [Spectrum(mode.quadratic.gram, each).best_noise(mode.quadratic, fit.noise)[1] for each in laws]
    bar = mode.cost - 2 * np.log(ODDS * len(laws))
    if min(costs) > bar:
        return None
    # The quadratic may not hold as far as the new mode, so that mode must confirm the gain.
    wider = find_mode(fit.basis, mode.misfit.task, laws[np.argmin(costs)], fit.noise, mode.z)
    return wider if wider.cost < bar else None
