"""`iclpde.predict`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from icl_theory.learning import LearnedSolver, Prediction, load
from iclpde.files.output import PathLike, atomic, paths_among
from iclpde.files.ownership import owning
from iclpde.files.prompts import Arrays, read_named
from iclpde.files.recognisers import GENERATOR, is_answer, is_prior
from iclpde_errors import InputError

if TYPE_CHECKING:
    from iclpde.priors import LearnedPrior


def predict(
    model: PathLike | LearnedSolver | LearnedPrior, prompt: Arrays, *, out: PathLike | None = None
) -> Prediction:
    """Predict u for `new_f` from the pairs `f` and `u`, which are arrays in a file or a dictionary."""
    if out is not None and Path(out).suffix.lower() != ".npz":
        raise InputError(f"Cannot write the answer to {out}. Its name must end in .npz.")
    with owning({} if out is None else {Path(out): is_answer}, inputs=paths_among(model, prompt)) as make_way:
        if isinstance(model, str | os.PathLike) and not is_prior(Path(model)):
            model = load(Path(model))
        if isinstance(model, LearnedSolver):
            answer = model.predict(*read_named(prompt, ["f", "u", "new_f"]))
        else:
            from iclpde.api.told import predict_with

            answer = predict_with(model, prompt)
        if out is not None:
            make_way()
            with atomic(out) as scratch:
                np.savez(scratch, **vars(answer), generator=GENERATOR)
    return answer
