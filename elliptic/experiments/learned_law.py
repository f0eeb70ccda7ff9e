"""A law learned on the task of Cole et al., against the oracle that is given the true law and noise level."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from elliptic.arrays import Array
from elliptic.laplace import FieldModel, Prior, Task, Unknown, learn, recover
from elliptic.laplace.descent import Basis, find_mode
from elliptic.laplace.posterior import Law, Noise
from elliptic.observations import Observations
from elliptic.published import SineTask

QUERIES = 8


@dataclass(frozen=True)
class Comparison:
    """Mean relative errors by norm; the share of values of u within their 95% intervals, and of prompts flagged."""

    learned: dict[str, float]
    oracle: dict[str, float]
    coverage: float
    unlike: float


class OnSines:
    """The learner is told the equation and the Galerkin space, and fits log a and log V as fields."""

    def __init__(self, spread: float = 1.0, noise: float = 0.01) -> None:
        self.task, self.noise = SineTask(spread=spread), noise
        space, modes = self.task.space, spread * self.task.fields[:, None]
        field = Unknown(1.0, [1.0], log=True, field=True)
        self.model = FieldModel(space, a=field, V=field)
        self.truth = FieldModel(
            space, a=Unknown(0.1, list(modes), log=True), V=Unknown(1.0, list(2 * modes), log=True)
        )

    def draw(self, rng: np.random.Generator, tasks: int, pairs: int) -> tuple[list[Task], Array]:
        """The tasks' prompts, and their solution operators."""
        T = self.task.operators(rng, tasks)
        loads = self.task.queries(rng, tasks, pairs)
        both = zip(
            loads, loads @ T.mT + self.task.sigma(self.noise) * rng.standard_normal(loads.shape), strict=True
        )
        return [Task(f, Observations.of(self.task.space, f, u)) for f, u in both], T

    def train(self, rng: np.random.Generator, tasks: int, pairs: int) -> Prior:
        return learn(self.model, self.draw(rng, tasks, pairs)[0])

    def oracle(self, task: Task, queries: Array) -> Array:
        size = self.truth.size
        basis, noise = (
            Basis(self.truth, np.zeros(size), np.eye(size)),
            Noise(self.task.sigma(self.noise), 1e-4),
        )
        return find_mode(basis, task, Law.standard(size), noise).misfit.state.solutions(queries)[0]

    def compare(self, rng: np.random.Generator, prior: Prior, tasks: int, pairs: int) -> Comparison:
        prompts, T = self.draw(rng, tasks, pairs)
        queries = self.task.queries(rng, tasks, QUERIES)
        exact, fits = queries @ T.mT, [recover(self.model, task, prior) for task in prompts]
        u, stderr = np.swapaxes([fit.predict(f) for fit, f in zip(fits, queries, strict=True)], 0, 1)
        best = np.array([self.oracle(task, f) for task, f in zip(prompts, queries, strict=True)])
        learned, oracle = (
            {norm: float(errors.mean()) for norm, errors in self.task.errors(guess, exact).items()}
            for guess in (u, best)
        )
        covered = abs(u - exact) <= ndtri(0.975) * stderr
        return Comparison(
            learned, oracle, float(covered.mean()), float(np.mean([fit.unlike for fit in fits]))
        )
