"""`iclpde.predict`."""

from pathlib import Path

import numpy as np

from icl_theory.learning import LearnedSolver, Prediction, load
from iclpde.files.output import PathLike, atomic, paths_among
from iclpde.files.ownership import owning
from iclpde.files.prompts import Arrays, read_named
from iclpde.files.recognisers import GENERATOR, is_answer
from iclpde_errors import InputError


def predict(model: PathLike | LearnedSolver, prompt: Arrays, *, out: PathLike | None = None) -> Prediction:
    """Predict u for `new_f` from the pairs `f` and `u`, which are arrays in a file or a dictionary."""
    if out is not None and Path(out).suffix.lower() != ".npz":
        raise InputError(f"Cannot write the answer to {out}. Its name must end in .npz.")
    with owning({} if out is None else {Path(out): is_answer}, inputs=paths_among(model, prompt)) as make_way:
        solver = model if isinstance(model, LearnedSolver) else load(Path(model))
        answer = solver.predict(*read_named(prompt, ["f", "u", "new_f"]))
        if out is not None:
            make_way()
            with atomic(out) as scratch:
                np.savez(scratch, **vars(answer), generator=GENERATOR)
    return answer
