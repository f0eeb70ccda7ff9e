"""`iclpde forecast`."""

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
    from iclpde.files.output import check_output, write_csv
    from iclpde.files.records import check_record_output, read_record, write_record
    from iclpde.forecasting.forecast import forecast as continue_record
    from iclpde.forecasting.forecast import held_out
    from iclpde.forecasting.summary import draw_forecast, remarks

    paths = [record, *(reference or [])]
    inputs, table, picture = (
        [*paths, Path(method)],
        out.with_name(f"{out.stem}_flux.csv"),
        out.with_suffix(".png"),
    )
    check_record_output(out, inputs=inputs)
    for path in (table, picture):
        check_output(path, inputs=inputs)
    periodic = None if boundary is None else boundary == "periodic"
    given = read_record(record, sample=sample, periodic=periodic)
    samples: list[int | None] = [*reference_sample] if reference_sample else [None]
    files = reference or ([record] if reference_sample else [])
    references = [read_record(path, sample=number, periodic=periodic) for path in files for number in samples]
    boundary = boundary or ("periodic" if given.repeated_end else None)

    result = continue_record(given, references, to, method=method, boundary=boundary)
    check = held_out(
        [given, *references], method=method, boundary=result.law.boundary, backward=result.backward
    )
    write_record(out, given.with_frames(result.t, result.u), inputs=inputs)
    write_csv(table, ["u", "flux", "wave_speed"], result.flux_table(), inputs=inputs)
    draw_forecast(result, picture, inputs)
    print(*remarks(result, check, method), sep="\n")
    print(
        f"Wrote {len(result.t)} frame{'s' * (len(result.t) > 1)} to {out}, the flux to {table} and "
        f"a picture to {picture}"
    )
