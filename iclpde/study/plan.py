"""Everything that `iclpde rates` measures, as independent cells, and the report's sections made of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar

import numpy as np

from iclpde.cells import Cell, cell_seed
from iclpde.evidence import Evidence
from iclpde.study import noisy_solutions, sweeps, training
from iclpde.study.subjects import Subject
from iclpde.study.summary import needs, section, slope, with_galerkin


@dataclass(frozen=True)
class Plan:
    subject: Subject
    target: float
    seed: int
    tasks: int
    full: bool = False
    noise_on_u: bool = False

    NEEDS: ClassVar[str] = "What the target needs"

    @property
    def draws(self) -> int:
        return 32 if self.full else 8

    @property
    def lengths(self) -> list[int]:
        return [2**power for power in range(2, 11 if self.full else 9)]

    @property
    def training_lengths(self) -> list[int]:
        return training.LENGTHS if len(self.subject.study().centre) <= training.MOST_COEFFICIENTS else []

    @cached_property
    def sweeps(self) -> dict[str, sweeps.Sweep]:
        subject, study = self.subject, self.subject.study()
        chosen = {
            "Prompt length": sweeps.by_prompt_length(self.lengths),
            "Error budget": sweeps.for_budget(subject, self.lengths[::2]),
            "Depth": sweeps.by_depth(subject),
            "Depth with doubling": sweeps.by_depth(subject, doubling=True),
            "Temperature": sweeps.by_temperature(subject),
        }
        if len(subject.meshes()) > 1:
            chosen["Mesh"] = sweeps.by_mesh(subject)
        if study.sigma > 0:
            chosen["Effective dimension"] = sweeps.by_effective_dimension(subject)
        if len(study.centre) > 1:
            chosen["Conditioning"] = sweeps.by_condition_number()
        return chosen

    @property
    def cells(self) -> list[Cell]:
        shared: dict[str, Any] = {"subject": self.subject}
        cells = [
            Cell("target", needs, shared | {"target": self.target, "seed": self.seed, "tasks": self.tasks})
        ]
        cells += [
            Cell(
                f"training {n}",
                training.measure,
                shared | {"pairs": n, "tasks": self.tasks, "seed": self.seed},
            )
            for n in self.training_lengths
        ]
        for task in range(self.tasks if self.noise_on_u else 0):
            arguments = {
                "lengths": self.lengths,
                "draws": self.draws // 4,
                "seed": cell_seed(self.seed, task),
            }
            cells.append(Cell(f"noise-on-u {task}", noisy_solutions.measure_task, shared | arguments))
        for sweep in self.sweeps.values():
            cells += sweep.cells(self.subject, self.seed, self.tasks, self.draws)
        return cells

    def sections(self, values: Sequence[Any]) -> dict[str, Evidence]:
        """`values` are the results of `cells`, in order."""
        needed, remaining, sections = values[0], iter(values[1:]), {}
        trained = list(islice(remaining, len(self.training_lengths)))
        if self.noise_on_u:
            records = sweeps.gather(list(islice(remaining, self.tasks)))
            errors = records[noisy_solutions.ESTIMATORS[0]]
            sections["Noise on u"] = Evidence(
                slope("slope of the squared error with instruments", np.array(self.lengths), errors, -1),
                [noisy_solutions.plot(self.lengths, records)],
                method="[Whitened instruments](instruments.md) with two passes, and least squares on the "
                "study's test functions, both projected onto the ranges. The Cram\u00e9r-Rao bound is for "
                "unbiased estimators.",
            )
        for name, sweep in self.sweeps.items():
            records = sweeps.gather(list(islice(remaining, self.tasks)))
            sections[name] = section(sweep, records, self.subject.noise > 0)
            if sweep.name == "budget" and sweep.meshes:
                needed = with_galerkin(needed, records)
        if trained:
            sections["Trained weights"] = training.section(self.tasks, trained)
        return sections | {self.NEEDS: needed}
