"""Everything that `iclpde rates` measures, as independent cells, and the report's sections made of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

from iclpde.cells import Cell
from iclpde.evidence import Evidence, Figure
from iclpde.study import noisy_solutions, sweeps, training
from iclpde.study.plots import rms
from iclpde.study.subjects import Subject
from iclpde.study.summary import needs, section

BUDGET, TRAINED, NOISE_ON_U = "Error budget", "Trained weights", "Noise on u"  # headings in the report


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
    def trains(self) -> bool:
        return len(self.subject.study().centre) <= training.MOST_COEFFICIENTS

    @property
    def plot_names(self) -> list[str]:
        """Known before anything is measured, so that a run can reserve its files."""
        names = [sweep.name for sweep in self.sweeps.values()]
        return names + [noisy_solutions.PLOT] * self.noise_on_u + training.PLOTS * self.trains

    @cached_property
    def sweeps(self) -> dict[str, sweeps.Sweep]:
        subject, study = self.subject, self.subject.study()
        chosen = {
            "Prompt length": sweeps.by_prompt_length(self.lengths),
            BUDGET: sweeps.for_budget(subject, self.lengths[::2]),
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
        return [cell for cells in self._cells_by_section.values() for cell in cells]

    @cached_property
    def _cells_by_section(self) -> dict[str, list[Cell]]:
        def cell(name: str, function: Callable[..., Any], **arguments: Any) -> Cell:
            return Cell(name, function, {"subject": self.subject, "seed": self.seed, **arguments})

        def each_task(name: str, function: Callable[..., Any], **arguments: Any) -> list[Cell]:
            return [cell(f"{name} {task}", function, task=task, **arguments) for task in range(self.tasks)]

        cells = {self.NEEDS: [cell("target", needs, target=self.target, tasks=self.tasks)]}
        if self.trains:
            cells[TRAINED] = [
                cell(f"training {n}", training.measure, pairs=n, tasks=self.tasks) for n in training.LENGTHS
            ]
        if self.noise_on_u:
            measure = noisy_solutions.measure_task
            cells[NOISE_ON_U] = each_task("noise-on-u", measure, lengths=self.lengths, draws=self.draws // 4)
        for name, sweep in self.sweeps.items():
            cells[name] = each_task(sweep.name, sweeps.measure_task, sweep=sweep, draws=self.draws)
        return cells

    def sections(self, values: Sequence[Any]) -> dict[str, Evidence]:
        """`values` are the results of `cells`, in order."""
        remaining, sections = iter(values), {}
        results = {name: [next(remaining) for _ in cells] for name, cells in self._cells_by_section.items()}
        needed = results[self.NEEDS][0]
        if self.noise_on_u:
            sections[NOISE_ON_U] = noisy_solutions.section(self.lengths, sweeps.gather(results[NOISE_ON_U]))
        for name, sweep in self.sweeps.items():
            records = sweeps.gather(results[name])
            sections[name] = section(sweep, records, self.subject.noise > 0)
            if name == BUDGET and sweep.meshes:
                galerkin = Figure("Galerkin error on your mesh, relative rms", rms(records["Galerkin"])[0, 0])
                needed = replace(needed, figures=[galerkin])
        if self.trains:
            sections[TRAINED] = training.section(self.tasks, results[TRAINED])
        return sections | {self.NEEDS: needed}
