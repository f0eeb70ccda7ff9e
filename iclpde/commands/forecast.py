"""`iclpde forecast`."""

import warnings
from pathlib import Path
from typing import Literal


def forecast(
    record: Path,
    /,
    *,
    to: float,
    out: Path,
    method: str = "flux",
    reference: list[Path] | None = None,
    boundary: Literal["periodic", "open"] | None = None,
    sample: int | None = None,
    reference_sample: list[int] | None = None,
) -> None:
    """Continue a record of a 1D conservation law, told nothing of its flux.

    Writes frames at the record's spacing, the last at the time given. Beside OUT.csv go OUT_flux.csv, with the
    flux and wave speed, and the picture OUT.png.

    Parameters
    ----------
    record
        Frames of u(t, x): .csv, .npz, .mat or HDF5.
    to
        The time to reach. A time before the record gives a hindcast.
    out
        The predicted frames: .csv, .npz, .mat or .h5.
    method
        flux (identification through the solver), the networks icon or icon-cubic, or a checkpoint file.
    reference
        Another record of the same law, on the same grid. May be repeated.
    boundary
        The default is whichever fits the record better. Open ends have zero gradient.
    sample
        Which record of a file that holds several, counting from 0.
    reference_sample
        Which record of each reference file to use, or of RECORD if there is no such file. May be repeated.
    """
    options = dict(locals())
    from conservation import ForecastWarning
    from iclpde.api import forecast as api
    from iclpde.forecast_summary import remarks

    with warnings.catch_warnings(action="ignore", category=ForecastWarning):  # they are among the remarks
        result = api.forecast(**options)
    _, table, picture = api.forecast_files(out)
    print(*remarks(result, method), sep="\n")
    frames = f"{len(result.t)} frame{'s' * (len(result.t) > 1)}"
    print(f"Wrote {frames} to {out}, the flux to {table} and a picture to {picture}")
