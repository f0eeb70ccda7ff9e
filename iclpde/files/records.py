"""A record, which is a field u(t, x) on an even grid, from and to a file."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from conservation import records
from conservation.spacing import even_grid, even_if_possible
from iclpde.files.arrays import HDF5_SUFFIXES, SUFFIXES
from iclpde.files.layout import Layout
from iclpde.files.output import PathLike, atomic, check_output, write_csv
from iclpde.files.recognisers import GENERATOR
from iclpde_errors import InputError

WRITABLE = (".csv", ".npz", ".mat", *HDF5_SUFFIXES)


@dataclass(frozen=True, eq=False)
class Record(records.Record):
    """Once read, t ascends, x ascends evenly, and no point is stored twice. `reading` says how the file was read.

    `file_x` is x as the file gave it: as printed, in its order, and with any repeated periodic end point.
    `write_record` writes on that grid.
    """

    file_x: np.ndarray | None = None
    reading: str = ""
    origin: str = ""  # the date or clock time at t = 0, if the file gave such times

    def on_file_grid(self) -> tuple[np.ndarray, np.ndarray]:
        """x and u as they are written."""
        if self.file_x is None:
            return self.x, self.u
        return self.file_x, self.u[..., np.argsort(np.argsort(self.file_x)) % len(self.x)]


def read_record(
    path: PathLike, *, sample: int | None = None, periodic: bool | None = None, **layout: Any
) -> Record:
    """`sample` picks one of a file's several records, counting from 0, and `layout` takes the fields of `Layout`.

    A last column that repeats the first, a period later, is dropped. The data decide that, unless `periodic`
    says what the ends are: False keeps every column, and True also settles ends that are flat.
    """
    from iclpde.files import array_frames, frames, sheet_frames, sheets  # writing needs no pandas

    path, choices = Path(path), ""
    if path.suffix.lower() in SUFFIXES:
        found = array_frames.frames_in_arrays(path, sample, Layout(**layout))
    else:
        sheet = sheets.read_sheet(path, Layout(**layout))
        found, choices = sheet_frames.frames_in_sheet(sheet, Layout(**layout)), f" ({sheet.choices})"
        frames.choose_sample(path, sample, 1)
    if len(found.x.values) < 2:
        raise InputError(f"{path} has {len(found.x.values)} position, but a record needs a row of cells.")
    in_time, in_space = (np.argsort(axis.values, kind="stable") for axis in (found.t, found.x))
    t = even_if_possible(found.t.values[in_time], "t", lambda index: found.t.place(in_time[index]))
    x = even_grid(found.x.values[in_space], "x", lambda index: found.x.place(in_space[index]))
    record = Record(t, x, found.u[in_time][..., in_space], names=found.names).without_marks()
    record, gaps = record.without_repeated_end(periodic), int(np.isnan(record.u).sum())
    reading = (
        f"Read {path}{choices}: u from {found.source}; {len(t)} times from {t[0]:.12g} to {t[-1]:.12g} "
        f"({found.t.source}); {len(x)} positions from {x[0]:.6g} to {x[-1]:.6g} ({found.x.source})"
        + (", of which the last repeats the first." if record.repeated_end else ".")
        + f" {gaps} of the values {'is' if gaps == 1 else 'are'} missing, or marked so." * (gaps > 0)
    )
    return replace(
        record,
        u=np.ascontiguousarray(record.u),
        file_x=found.x.values,
        reading=reading,
        origin=found.t.origin,
    )


def check_record_output(path: PathLike, *, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse now what `write_record` would refuse after the work."""
    check_output(path, inputs=inputs)
    if Path(path).suffix.lower() not in WRITABLE:
        raise InputError(f"Cannot write a record to {path}. Its name must end in {', '.join(WRITABLE)}.")


def write_record(
    path: PathLike,
    record: Record,
    *,
    inputs: Iterable[PathLike] = (),
    settings: Mapping[str, Any] | None = None,
) -> None:
    """In the format that the suffix names, with a row per time. All but CSV also keep the `settings` that made it.

    A system has a row per point in a CSV, and elsewhere an array per component.
    """
    check_record_output(path, inputs=inputs)
    t, (x, u) = record.t, record.on_file_grid()
    notes: dict[str, Any] = {"generator": GENERATOR, **settings} if settings else {}
    suffix = Path(path).suffix.lower()
    if suffix == ".csv":  # 15 digits print 0.07, and not 0.07000000000000001
        times, positions = ([f"{value:.15g}" for value in axis] for axis in (t, x))
        if record.names:
            points = zip(itertools.product(times, positions), np.hstack(list(u)).T.tolist(), strict=True)
            write_csv(path, ["t", "x", *record.names], ([*point, *values] for point, values in points))
        else:
            write_csv(
                path, ["t", *positions], ([time, *row.tolist()] for time, row in zip(times, u, strict=True))
            )
        return
    fields: dict[str, Any] = {"u": u}
    if record.names:
        fields = dict(zip(record.names, u.swapaxes(0, 1), strict=True)) | {
            "components": ",".join(record.names)
        }
        notes = {name: note for name, note in notes.items() if name not in fields}
    with atomic(path) as scratch:
        if suffix == ".npz":
            np.savez(scratch, t=t, x=x, axes="t,x", **fields, **notes)
        elif suffix == ".mat":
            from scipy.io import savemat

            savemat(scratch, {"t": t[:, None], "x": x, "axes": "t,x", **fields, **notes})
        else:
            import h5py

            with h5py.File(scratch, "w") as file:
                fields = fields | {"axes": "t,x"} if record.names else {"tensor": u[None]}
                file.update({"t-coordinate": t, "x-coordinate": x, **fields})
                file.attrs.update(notes)
