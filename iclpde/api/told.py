"""`iclpde.learn` and `iclpde.predict` when they are told the equation."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from elliptic import laplace
from icl_theory.learning import Prediction
from iclpde import priors
from iclpde.cells.spreading import spread
from iclpde.files.output import PathLike, write_bytes
from iclpde.files.ownership import Outputs, owning
from iclpde.files.problem import FIELD, PARTS, read_problem
from iclpde.files.prompts import Arrays, read_named
from iclpde.files.tasks import as_task, numbers, read_task, read_tasks, stated_noise, task_files
from iclpde_errors import InputError


def learn_prior(
    problem: Any,
    outputs: Outputs,
    jobs: int | None,
    scheduler: str | None,
    progress: Callable[[str], None],
) -> priors.LearnedPrior:
    spec = read_problem(problem, unsaid=dict.fromkeys(PARTS, FIELD))
    with owning(outputs, inputs=[*spec.inputs, *task_files(spec)]) as make_way:
        tasks = list[laplace.Task]()
        for pairs in read_tasks(spec):
            if not tasks:
                progress(f"{spec.reading[:-1]}. In the first task: {pairs.reading}.")
            tasks.append(as_task(pairs))
        said = read_problem(problem, unsaid={"a": FIELD})
        if optional := [part for part in spec.model.spans if part not in said.model.spans]:
            progress(f"Testing whether the data need {' or '.join(optional)}")
            spec = read_problem(
                problem,
                unsaid=dict.fromkeys(["a", *laplace.needed_parts(spec.model, tasks, optional)], FIELD),
            )
        names = ["log " * spec.model.unknowns[part].log + part for part in spec.model.spans]
        progress(f"Learning the law of {', '.join(names)}")
        workers = partial(spread, jobs=jobs, scheduler=scheduler)
        law = laplace.learn(spec.model, tasks, spread=workers, progress=progress)
        places = tasks[0].data.places
        shared = spec.data.sensors is not None and all(
            np.array_equal(task.data.places, places) for task in tasks
        )
        prior = priors.LearnedPrior.of(law, spec, places if shared else None, stated_noise(tasks[0]))
        for out in outputs:
            make_way()
            write_bytes(out, priors.to_bytes(prior))
    return prior


def predict_with(model: PathLike | priors.LearnedPrior, prompt: Arrays) -> Prediction:
    """u is at the prompt's `sensors`, or else at those of the training tasks, or else at the nodes."""
    prior, needed, optional = priors.load(model), ["f", "u", "new_f"], ["sensors", "noise"]
    named = zip([*needed, *optional], read_named(prompt, needed, optional), strict=True)
    problem, arrays = prior.problem, {key: numbers(given, key) for key, given in named if given is not None}
    shapes = {key: arrays[key].shape for key in needed}
    _require_shapes(len(problem.domain.points), **shapes)
    for key in optional:
        if key in arrays and arrays[key].ndim == 3 and arrays[key].shape[:1] != shapes["u"][:-2]:
            raise InputError(f"{key} has the shape {arrays[key].shape}, so its tasks are not those of u.")
    if prior.sensors is not None and shapes["u"][-1] == len(prior.sensors):
        arrays.setdefault("sensors", prior.sensors)
    u, stderr = np.zeros((2, *shapes["new_f"]))
    unlike = np.zeros(shapes["u"][:-2], bool)
    for task in np.ndindex(unlike.shape):
        data = {
            key: array[task] if array.ndim == 3 else array if array.ndim else float(array)
            for key, array in arrays.items()
        }
        if np.isnan(data["u"]).all():
            raise InputError(
                f"Every value of u{list(task) or ''} is NaN, but a prior needs at least one reading."
            )
        pairs = read_task(problem, **data)
        answer = laplace.invert(problem.model, as_task(pairs), prior.law, pairs.new_sources)
        unlike[task] = answer.fit.unlike or not answer.model_check.passed
        u[task] = problem.domain.at_points(answer.predictions, pairs.new_loads)
        stderr[task] = problem.domain.errors_at_points(answer.stderr)
    return Prediction(u, stderr, unlike)


def _require_shapes(nodes: int, f: tuple, u: tuple, new_f: tuple) -> None:
    agree = len(f) in (2, 3) and len(new_f) == len(f) and f[:-1] == u[:-1] and f[:-2] == new_f[:-2]
    if not (agree and f[-1] == new_f[-1] == nodes and all(f + u + new_f)):
        raise InputError(
            f"f, u and new_f have the shapes {f}, {u} and {new_f}. They need (pairs, nodes), (pairs, nodes or sensors) "
            f"and (queries, nodes), all with or without a first axis of tasks. The mesh has {nodes} nodes."
        )
