"""`iclpde forecast`."""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from iclpde.files.layout import Layout


def forecast(
    record: Path,
    /,
    *,
    to: float,
    out: Path,
    method: str = "flux",
    reference: list[Path] | None = None,
    boundary: Literal["periodic", "open"] | None = None,
    ends: Path | None = None,
    sample: int | None = None,
    reference_sample: list[int] | None = None,
    layout: Annotated[Layout | None, Parameter(name="*", group="How to read the records")] = None,
) -> None:
    """Continue a record of a 1D conservation law or system, told nothing of its flux or source.

    Writes frames at the record's spacing, and beside OUT.csv a 95% band as OUT_low.csv and OUT_high.csv, the flux as
    OUT_flux.csv and a picture as OUT.png.

    Args:
        record: Frames of u(t, x): a text table, .xlsx, .npz, .mat, NetCDF or HDF5.
        to: The time to reach. A time before the record gives a hindcast.
        out: The predicted frames: .csv, .npz, .mat or .h5.
        method: flux (identification through the solver), the networks icon or icon-cubic, or a checkpoint file.
        reference: Another record of the same law, on the same grid. May be repeated.
        boundary: The default is whichever fits the record best. With open, each side has zero gradient, or is fixed
            or measured.
        ends: A table with the columns t, left and right: the values in the end cells during the forecast.
        sample: Which record of a file that holds several, counting from 0.
        reference_sample: Which record of each reference file to use, or of RECORD if there is no such file. May be
            repeated.
    """
    options = dict(locals())
    options |= asdict(options.pop("layout") or Layout())
    from conservation import ForecastWarning
    from iclpde.api import forecast as api
    from iclpde.forecast_summary import remarks

    with warnings.catch_warnings(action="ignore", category=ForecastWarning):  # they are among the remarks
        result = api.forecast(**options)
    _, low, high, table, picture = api.forecast_files(out)
    frames = f"{len(result.t)} frame{'s' * (len(result.t) > 1)}"
    print(*remarks(result, method), sep="\n")
    print(
        f"Wrote {frames} to {out}, a 95% band to {low} and {high}, the flux to {table} and a picture to {picture}"
    )
