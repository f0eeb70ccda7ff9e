"""`iclpde learn`."""

from functools import partial
from pathlib import Path

USELESS = 0.5  # a relative error on held-out tasks


def learn(tasks: Path, /, *, out: Path, jobs: int | None = None, scheduler: str | None = None) -> None:
    """Train a solver for a family of linear problems on pairs (f, u), told nothing else or told the equation.

    Args:
        tasks: An .npz, .mat or HDF5 file with f and u, each of shape (tasks, pairs, points). Or a problem file (.toml)
            whose data hold many tasks, to learn the law of log a, log V and the source on its mesh.
        out: The model, a .safetensors file for `iclpde predict`. One from a problem file serves `invert --prior` too.
        jobs: Local processes for the tasks of a problem file. The default is one per core, as far as memory allows.
        scheduler: Address of a Dask scheduler, to fit those tasks on its workers instead.
    """
    from icl_theory.learning import LearnedSolver
    from iclpde.api.learn import learn

    model = learn(tasks, out=out, jobs=jobs, scheduler=scheduler, progress=partial(print, flush=True))
    print(f"The noise on u has the standard deviation {model.noise:.2g}.")
    print("Relative error on held-out tasks, against their u with its noise:")
    shortest = "0 pairs" if isinstance(model, LearnedSolver) else "three quarters of a pair"
    for pairs, error in model.held_out:
        print(f"  {_percent(error)} from " + (f"{pairs} pair{'s' * (pairs != 1)}" if pairs else shortest))
    if not isinstance(model, LearnedSolver) and model.law.unexplained:
        print(
            f"The equation misses {_percent(model.law.unexplained)} of u in a way that is not noise, and the bars of "
            "predictions allow for that. If it is more than the mesh's error, check the equation and its boundary."
        )
    if min(error for _, error in model.held_out) > USELESS:
        print(
            "Warning: the model predicts little of u. Unless u is that noisy, check that the axes are (tasks, pairs, "
            "points), that each f belongs to its u, and that any equation and boundary are right."
        )
    print(f"Wrote {out}")


def _percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):g}%"
