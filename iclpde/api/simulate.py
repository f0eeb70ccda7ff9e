"""`iclpde.simulate`."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from conservation import cell_averages, solve
from conservation.weno import Boundary
from iclpde.files.limits import MAX_VALUES
from iclpde.files.output import PathLike
from iclpde.files.ownership import owning
from iclpde.files.recognisers import is_record
from iclpde.files.records import Record, check_record_output, write_record
from iclpde.formula import parse_formula
from iclpde_errors import InputError


def simulate(
    *,
    flux: str | Callable,
    initial: str | Callable | ArrayLike,
    to: float,
    out: PathLike | None = None,
    cells: int | None = None,
    frames: int = 51,
    left: float = 0.0,
    length: float = 1.0,
    boundary: Boundary = "periodic",
    viscosity: float = 0.0,
    dt: float | None = None,
) -> Record:
    """Solve u_t + f(u)_x = viscosity u_xx. The record is written only if `out` is given.

    The options are those of `iclpde simulate --help`. `flux` may also be a function in jax.numpy, and `initial`
    a function of NumPy arrays, or the cell averages themselves. `cells` is their number, or else 100.
    """
    if cells is None:
        cells = 100 if isinstance(initial, str) or callable(initial) else np.size(initial)
    # Text and numbers are stored with the record. A Python function cannot be.
    settings = {name: value for name, value in locals().items() if name != "out" and np.isscalar(value)}
    f = parse_formula(flux, ["u"]) if isinstance(flux, str) else flux
    u0 = parse_formula(initial, ["x"]) if isinstance(initial, str) else initial
    if not callable(u0) and np.shape(u0) != (cells,):
        raise InputError(f"initial has shape {np.shape(u0)}, but needs an average for each of {cells} cells.")
    if not (0 < to < np.inf and 0 < length < np.inf and np.isfinite(left)):
        raise InputError(
            f"to is {to}, length {length}, left {left}. All must be finite, the first two positive."
        )
    if frames < 2 or cells < 5 or frames * cells > MAX_VALUES:
        raise InputError(
            f"Got {frames} frames of {cells} cells. A record needs at least 2 of 5, and at most {MAX_VALUES:,} values."
        )
    if out is not None:
        check_record_output(out)
    with owning({} if out is None else {Path(out): is_record}) as make_way:
        t, x = np.linspace(0, to, frames), left + (np.arange(cells) + 0.5) * length / cells
        u0 = cell_averages(u0, cells, left=left, length=length) if callable(u0) else u0
        record = Record(t, x, solve(u0, f, t, length=length, dt=dt, boundary=boundary, viscosity=viscosity))
        if out is not None:
            make_way()
            write_record(out, record, settings=settings)
    return record
