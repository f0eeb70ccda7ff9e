"""The elliptic half of an end-to-end test: systems for any solver, and a score for the z that it returns."""

import numpy as np

import elliptic
from elliptic.arrays import Array


class Pipeline:
    """Tasks with 1% noise on f, as systems `G` (tasks, rows, K) and `b`, and four queries.

    `typical` is E[G^T G] over other tasks, so it knows the family and the length but not these prompts.
    """

    def __init__(self, rng: np.random.Generator, problem: elliptic.Problem, tasks: int, pairs: int) -> None:
        family = problem.family
        self.family, self._gram = family, family.space.gram("H1")
        tests, sigma = elliptic.smooth_tests(family.space, min(16, family.unknowns)), problem.sigma("f", 0.01)
        truths = [problem.tasks.draw(rng) for _ in range(tasks)]
        prompts = [problem.prompt(rng, z, pairs, noisy="f", sigma=sigma) for z in truths]
        systems = [elliptic.encode(family, prompt, tests) for prompt in prompts]
        self.G, self.b = np.array([s.G for s in systems]), np.array([s.b for s in systems])
        moments = [elliptic.pair_moment(problem, problem.tasks.draw(rng), tests) for _ in range(32)]
        self.typical, self.queries = pairs * np.mean(moments, axis=0), problem.loads.draw(rng, 4)
        self.direct = self._predict([elliptic.ridge(family, prompt, tests=tests).z for prompt in prompts])

    def gaps(self, estimates: Array) -> Array:
        """For each task's estimate of z, the worst relative H1 gap to the direct solve's predictions."""
        predicted = self._predict([elliptic.project(self.family, z)[0] for z in estimates])
        norm = self.family.space.norm
        return (norm(predicted - self.direct, self._gram) / norm(self.direct, self._gram)).max(axis=-1)

    def _predict(self, estimates: list[Array]) -> Array:
        return np.array([elliptic.predict(self.family, z, self.queries) for z in estimates])
