"""`iclpde.forecast`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import conservation
from conservation.weno import Boundary
from iclpde.files.ends import read_ends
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
    ends: PathLike | tuple[Any, Any, Any] | None = None,
    sample: int | None = None,
    reference_sample: int | list[int] | None = None,
    **layout: Any,
) -> conservation.Forecast:
    """Continue a record: a path, a `Record`, or the arrays (t, x, u). Files are written only if `out` is given.

    The options are those of `iclpde forecast --help`. `layout` takes the ones that say how to read the files.
    `ends` is a path, or the arrays (t, left, right).
    """
    samples = _listed(reference_sample)
    others = _listed(reference) or ([record] if samples else [])
    files = paths_among(record, *others)
    if layout and not files:
        raise InputError(f"Got {', '.join(layout)}, which is no option for a record in memory.")
    outputs = {}
    if out is not None:
        check_record_output(out)
        outputs = dict(
            zip(forecast_files(out), [*[is_record] * 3, is_flux_table, is_forecast_picture], strict=True)
        )
    with owning(outputs, inputs=[*files, method, *paths_among(ends)]) as make_way:
        read_as = "open" if ends is not None else boundary
        given = _record(record, sample, read_as, layout)
        references = [_record(one, n, read_as, layout) for one in others for n in samples or [None]]
        if isinstance(ends, str | os.PathLike):
            ends = read_ends(ends, given, layout.get("date_format"))
        result = conservation.forecast(
            given, to, references=references, method=method, boundary=boundary, ends=ends
        )
        if outputs:
            make_way()
            *records, table, picture = outputs
            settings = {"method": str(method), "boundary": result.law.boundary}
            for path, u in zip(records, (result.u, result.low, result.high), strict=True):
                write_record(path, given.with_frames(result.t, u), settings=settings)
            write_csv(table, result.flux_columns, result.flux_table)
            draw_forecast(result, picture)
    return result


def forecast_files(out: PathLike) -> tuple[Path, ...]:
    """Where the frames, the two edges of their band, the flux table and the picture go."""
    out = Path(out)
    edges = (out.with_stem(f"{out.stem}_{edge}") for edge in ("low", "high"))
    return out, *edges, out.with_name(f"{out.stem}_flux.csv"), out.with_suffix(".png")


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
            if isinstance(source, Record) and source.file_x is not None:
                return source
            record = Record(t, x, u, names=getattr(source, "names", ()))
            return replace(record.without_repeated_end(periodic), file_x=record.x)
    raise InputError(f"Got a {type(source).__name__}, but a record is a path, a Record or a tuple (t, x, u).")
