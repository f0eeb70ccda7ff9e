"""`iclpde.forecast`."""

import os
from pathlib import Path
from typing import Any

import numpy as np

import conservation
from conservation.weno import Boundary
from iclpde.files.output import PathLike, paths_among, write_csv
from iclpde.files.ownership import owning
from iclpde.files.recognisers import is_flux_table, is_forecast_picture, is_record
from iclpde.files.records import Record, check_record_output, read_record, write_record
from iclpde.forecast_summary import draw_forecast
from iclpde_errors import InputError

Source = PathLike | conservation.Record | tuple[np.ndarray, np.ndarray, np.ndarray]


def forecast(
    record: Source,
    *,
    to: float,
    out: PathLike | None = None,
    method: PathLike = "flux",
    reference: Source | list[Source] | None = None,
    boundary: Boundary | None = None,
    sample: int | None = None,
    reference_sample: int | list[int] | None = None,
    **layout: Any,
) -> conservation.Forecast:
    """Continue a record: a path, a `Record`, or the arrays (t, x, u). Files are written only if `out` is given.

    The options are those of `iclpde forecast --help`. `layout` takes the ones that say how to read the files.
    """
    samples = _listed(reference_sample)
    others = _listed(reference) or ([record] if samples else [])
    files = paths_among(record, *others)
    if layout and not files:
        raise InputError(f"Got {', '.join(layout)}, which is no option for a record in memory.")
    outputs = {}
    if out is not None:
        check_record_output(out)
        outputs = dict(zip(forecast_files(out), (is_record, is_flux_table, is_forecast_picture), strict=True))
    with owning(outputs, inputs=[*files, method]) as make_way:
        given = _record(record, sample, boundary, layout)
        references = [_record(one, n, boundary, layout) for one in others for n in samples or [None]]
        boundary = boundary or ("periodic" if given.repeated_end else None)
        result = conservation.forecast(given, to, references=references, method=method, boundary=boundary)
        if outputs:
            make_way()
            frames, table, picture = outputs
            settings = {"method": str(method), "boundary": result.law.boundary}
            write_record(frames, given.with_frames(result.t, result.u), settings=settings)
            write_csv(table, ["u", "flux", "wave_speed"], result.flux_table)
            draw_forecast(result, picture)
    return result


def forecast_files(out: PathLike) -> tuple[Path, Path, Path]:
    """Where the frames, the flux table and the picture go."""
    return Path(out), Path(out).with_name(f"{Path(out).stem}_flux.csv"), Path(out).with_suffix(".png")


def _listed(option: Any) -> list[Any]:
    return option if isinstance(option, list) else [] if option is None else [option]


def _record(source: Source, sample: int | None, boundary: Boundary | None, layout: dict[str, Any]) -> Record:
    periodic = boundary and boundary == "periodic"
    match source:
        case str() | os.PathLike():
            return read_record(source, sample=sample, periodic=periodic, **layout)
        case _ if sample is not None:
            raise InputError(f"Sample {sample} was asked for, but only a file holds samples.")
        case conservation.Record(t, x, u) | (t, x, u):
            record = source if isinstance(source, Record) else Record(t, x, u)
            return record if record.file_x is not None else record.without_repeated_end(periodic)
    raise InputError(f"Got a {type(source).__name__}, but a record is a path, a Record or a tuple (t, x, u).")
