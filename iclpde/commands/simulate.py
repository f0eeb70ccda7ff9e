"""`iclpde simulate`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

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
    source: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    components: str | None = None,
) -> None:
    """Solve u_t + f(u)_x = viscosity u_xx + s(u) by WENO, and write the cell averages as a record.

    Args:
        flux: A formula in u, such as "u*(1-u)". For a system, one for each component, as in "m; m^2/h + h^2/2".
        initial: A formula in x, such as "0.5 + 0.3*sin(2*pi*x)" or "where(x < 0.5, 1, 0)". For a system, one each.
        to: The time of the last frame.
        out: The record: .csv, .npz, .mat or .h5.
        cells: Number of cells.
        frames: Evenly spaced frames, the one at t = 0 included.
        left: Where the domain starts.
        length: Length of the domain.
        boundary: Open ends have zero gradient.
        viscosity: The coefficient of u_xx.
        dt: The longest time step. The default is a stable one.
        source: s, written like the flux.
        components: The names of a system's two or three components, such as h,m. The default is u,v,w.
    """
    options = dict(locals())
    from iclpde.api import simulate as api

    api.simulate(**options)
    print(f"Wrote {frames} frames of {cells} cells to {out}")
