"""`iclpde learn`."""

from functools import partial
from pathlib import Path


def learn(tasks: Path, /, *, out: Path) -> None:
    """Train a solver for a family of linear problems on pairs (f, u), told nothing else.

    Args:
        tasks: An .npz, .mat or HDF5 file with f and u, each of shape (tasks, pairs, points).
        out: The model, a .safetensors file for `iclpde predict`.
    """
    from iclpde.api.learn import learn

    solver = learn(tasks, out=out, progress=partial(print, flush=True))
    print(f"The noise on u has the standard deviation {solver.noise:.2g}.")
    print("Relative error on held-out tasks, against their u with its noise:")
    for pairs, error in solver.held_out:
        print(f"  {error:.2g} from {pairs} pair{'s' * (pairs != 1)}")
    print(f"Wrote {out}")
