"""`iclpde learn`."""

from functools import partial
from pathlib import Path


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
        print(f"  {error:.2g} from " + (f"{pairs} pair{'s' * (pairs != 1)}" if pairs else shortest))
    print(f"Wrote {out}")
