"""`iclpde.learn`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from icl_theory import learning
from icl_theory.learning.storage import is_solver, to_bytes
from iclpde.files.output import PathLike, paths_among, write_bytes
from iclpde.files.ownership import owning
from iclpde.files.prompts import Arrays, read_named
from iclpde.files.recognisers import is_prior

if TYPE_CHECKING:
    from iclpde.priors import LearnedPrior


def learn(
    tasks: Arrays,
    *,
    out: PathLike | None = None,
    jobs: int | None = 1,
    scheduler: str | None = None,
    progress: Callable[[str], None] = lambda line: None,
) -> learning.LearnedSolver | LearnedPrior:
    """Train a solver on a file or dictionary with `f` and `u`, each (tasks, pairs, points), and save it to `out`.

    Given a problem file, or a dictionary with a `mesh`, learn the law of its unknowns instead. Its tasks are spread
    over `jobs` processes (None for one per core), or over the workers of a Dask `scheduler`.
    """
    outputs = {} if out is None else {Path(out): _is_learned}
    if _is_problem(tasks):
        from iclpde.api.told import learn_prior

        return learn_prior(tasks, outputs, jobs, scheduler, progress)
    with owning(outputs, inputs=paths_among(tasks)) as make_way:
        solver = learning.learn(*read_named(tasks, ["f", "u"]), progress=progress)
        if out is not None:
            make_way()
            write_bytes(out, to_bytes(solver))
    return solver


def _is_problem(tasks: Arrays) -> bool:
    if isinstance(tasks, Mapping):
        return "mesh" in (str(key).lower() for key in tasks)
    return any(Path(path).suffix.lower() == ".toml" for path in paths_among(tasks))


def _is_learned(path: Path) -> bool:
    return is_solver(path) or is_prior(path)
