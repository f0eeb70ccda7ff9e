"""`iclpde.forecast`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

import conservation
from conservation.weno import Boundary
from iclpde.files.output import PathLike, write_csv
from iclpde.files.ownership import owning
from iclpde.files.recognisers import is_flux_table, is_forecast_picture, is_record
from iclpde.files.records import Record, check_record_output, read_record, write_record
from iclpde.forecast_summary import draw_forecast
from iclpde_errors import InputError

Source = PathLike | conservation.Record | tuple[ArrayLike, ArrayLike, ArrayLike]


def forecast(
    record: Source,
    *,
    to: float,
    out: PathLike | None = None,
    method: PathLike = "flux",
    reference: Source | list[Source] | None = None,
    boundary: Boundary | None = None,
    sample: int | None = None,
    reference_sample: int | Sequence[int] | None = None,
    **layout: Any,
) -> conservation.Forecast:
    """Continue a record: a path, a `Record`, or the arrays (t, x, u). Files are written only if `out` is given.

    The options are those of `iclpde forecast --help`. `reference` is one record or a list of them, and `layout`
    goes to `read_record`.
    """
    others = reference if isinstance(reference, list) else [] if reference is None else [reference]
    samples = [reference_sample] if isinstance(reference_sample, int) else list(reference_sample or [])
    inputs = [source for source in (record, *others, method) if isinstance(source, str | os.PathLike)]
    outputs = {}
    if out is not None:
        check_record_output(out)
        outputs = dict(zip(forecast_files(out), (is_record, is_flux_table, is_forecast_picture), strict=True))
    with owning(outputs, inputs=inputs) as make_way:
        given = _record(record, sample, boundary, layout)
        sources = others or ([record] if samples else [])
        references = [
            _record(one, number, boundary, layout) for one in sources for number in samples or [None]
        ]
        boundary = boundary or ("periodic" if given.repeated_end else None)
        result = conservation.forecast(
            given, to, references=references, method=str(method), boundary=boundary
        )
        if outputs:
            make_way()
            frames, table, picture = outputs
            write_record(frames, given.with_frames(result.t, result.u))
            write_csv(table, ["u", "flux", "wave_speed"], result.flux_table)
            draw_forecast(result, picture)
    return result


def forecast_files(out: PathLike) -> tuple[Path, Path, Path]:
    """Where the frames, the flux table and the picture go."""
    out = Path(out)
    return out, out.with_name(f"{out.stem}_flux.csv"), out.with_suffix(".png")


def _record(source: Source, sample: int | None, boundary: Boundary | None, layout: dict[str, Any]) -> Record:
    if isinstance(source, str | os.PathLike):
        return read_record(source, sample=sample, periodic=boundary and boundary == "periodic", **layout)
    if sample is not None:
        raise InputError(
            f"Sample {sample} was asked for, but only a file holds samples. Pass that record alone."
        )
    if isinstance(source, Record):
        return source
    if isinstance(source, conservation.Record):
        return Record(source.t, source.x, source.u)
    if not isinstance(source, tuple) or len(source) != 3:
        raise InputError(
            f"Got a {type(source).__name__}, but a record is a path, a Record or a tuple (t, x, u)."
        )
    return Record(*source)  # type: ignore[arg-type]
