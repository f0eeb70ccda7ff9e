"""a, V and the source of one task with their errors, under a learned law or under Matérn's."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, ndtri, stdtrit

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
    of pairs, the relative error against the u of tasks that were set aside.
    """

    origin: Array = field(repr=False)
    rows: Array = field(repr=False)
    rest: Array = field(repr=False)
    law: Law = field(repr=False)
    noise: Noise
    stated: bool  # whether `noise` is relative to stated levels
    held_out: tuple[tuple[int, float], ...] = ()


@dataclass(frozen=True, eq=False)
class Recovery:
    """The posterior of theta is Gaussian about `theta`, with the covariance root^T root.

    `rest` are rows of the law outside the `basis`, and `shifts` any further errors. `laws` are the Matérn laws that
    the data chose. `learned` says that a learned law was used, and `unlike` that one was given but did not fit.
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
    if prior is not None:
        basis = Basis(model, prior.origin, prior.rows)
        noise = vague_noise(task) if prior.stated or task.data.stated else prior.noise
        mode = find_mode(basis, task, prior.law, noise)
        if _log_odds_of_a_wider_law(mode, prior.law, noise) < np.log(ODDS):
            return Recovery(basis, mode, noise, prior.rest, learned=True)
        return replace(recover(model, task), unlike=True)
    most = int(np.clip(RANK_BUDGET // task.data.values.size, *RANKS))
    subspace, [mode] = fit_subspace(model, [task], most)
    laws = {block.part: law for block, law in subspace.laws.items()}
    return Recovery(subspace.basis, mode, vague_noise(task), subspace.rest(DRAWS), laws=laws)


def _log_odds_of_a_wider_law(mode: Mode, law: Law, noise: Noise) -> float:
    """A Bayes factor. By Markov's inequality, a task drawn from `law` exceeds B with a probability below 1 / B."""
    wider = [factor * law.covariance for factor in (4, 25)]
    wider += [law.covariance + share * np.eye(len(law.mean)) for share in (1e-4, 1e-2, 1, 100)]
    spectra = [Spectrum(mode.quadratic.gram, Law(law.mean, covariance)) for covariance in wider]
    costs = np.array([spectrum.best_noise(mode.quadratic, noise)[1] for spectrum in spectra])
    return float(logsumexp((mode.cost - costs) / 2, b=1 / len(costs)))
