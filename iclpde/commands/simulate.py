"""`iclpde simulate`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from iclpde_errors import InputError

Formula = Annotated[str, Parameter(allow_leading_hyphen=True)]


def simulate(
    *,
    flux: Formula,
    initial: Formula,
    to: float,
    out: Path,
    cells: int = 100,
    frames: int = 51,
    left: float = 0.0,
    length: float = 1.0,
    boundary: Literal["periodic", "open"] = "periodic",
    viscosity: float = 0.0,
    dt: float | None = None,
) -> None:
    """Solve u_t + f(u)_x = viscosity u_xx by WENO, and write the cell averages as a record.

    Parameters
    ----------
    flux
        A formula in u, such as "u*(1-u)".
    initial
        A formula in x, such as "0.5 + 0.3*sin(2*pi*x)" or "where(x < 0.5, 1, 0)".
    to
        The time of the last frame.
    out
        The record: .csv, .npz, .mat or .h5.
    cells
        Number of cells.
    frames
        Evenly spaced frames, the one at t = 0 included.
    left
        Where the domain starts.
    length
        Length of the domain.
    boundary
        Open ends have zero gradient.
    viscosity
        The coefficient of u_xx.
    dt
        The longest time step. The default is a stable one.
    """
    import numpy as np

    from conservation import solve
    from iclpde.files.limits import MAX_VALUES
    from iclpde.files.records import Record, check_record_output, write_record
    from iclpde.formula import parse_formula

    f, u0 = parse_formula(flux, ["u"]), parse_formula(initial, ["x"])
    if not (0 < to < np.inf and 0 < length < np.inf and np.isfinite(left)):
        raise InputError(
            f"--to is {to}, --length {length} and --left {left}. All must be finite, the first two positive."
        )
    if frames < 2 or cells < 5 or frames * cells > MAX_VALUES:
        raise InputError(
            f"Got {frames} frames of {cells} cells. A record needs at least 2 of 5, and at most {MAX_VALUES:,} values."
        )
    check_record_output(out)
    t, x = np.linspace(0, to, frames), left + (np.arange(cells) + 0.5) * length / cells
    nodes, weights = np.polynomial.legendre.leggauss(8)
    averages = sum(
        weight / 2 * u0(x + node * length / (2 * cells)) for node, weight in zip(nodes, weights, strict=True)
    )
    if not np.isfinite(averages).all():
        raise InputError(f"--initial {initial!r} is undefined near x = {x[~np.isfinite(averages)][0]:g}.")
    u = solve(averages, f, t, length=length, dt=dt, boundary=boundary, viscosity=viscosity)
    write_record(out, Record(t, x, u))
    print(f"Wrote {frames} frames of {cells} cells to {out}")
