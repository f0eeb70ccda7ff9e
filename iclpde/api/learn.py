"""`iclpde.learn`."""

from collections.abc import Callable
from pathlib import Path

from icl_theory import learning
from icl_theory.learning.storage import is_solver, to_bytes
from iclpde.files.output import PathLike, paths_among, write_bytes
from iclpde.files.ownership import owning
from iclpde.files.prompts import Arrays, read_named


def learn(
    tasks: Arrays, *, out: PathLike | None = None, progress: Callable[[str], None] = lambda line: None
) -> learning.LearnedSolver:
    """Train a solver on a file or dictionary with `f` and `u`, each (tasks, pairs, points), and save it to `out`."""
    with owning({} if out is None else {Path(out): is_solver}, inputs=paths_among(tasks)) as make_way:
        solver = learning.learn(*read_named(tasks, ["f", "u"]), progress=progress)
        if out is not None:
            make_way()
            write_bytes(out, to_bytes(solver))
    return solver
