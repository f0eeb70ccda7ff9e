"""A record, which is a field u(t, x) on an even grid, from and to a file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from conservation import records
from conservation.spacing import even_grid, repeats_first_point
from iclpde.files.arrays import HDF5_SUFFIXES, SUFFIXES
from iclpde.files.layout import Layout
from iclpde.files.output import PathLike, atomic, check_output, write_csv
from iclpde.files.recognisers import GENERATOR
from iclpde_errors import InputError

WRITABLE = (".csv", ".npz", ".mat", *HDF5_SUFFIXES)


@dataclass(frozen=True, eq=False)
class Record(records.Record):
    """Once read, t and x ascend evenly, and no point is stored twice. `reading` says how the file was read.

    `file_x` is x as the file gave it: as printed, in its order, and with any repeated periodic end point.
    `write_record` writes on that grid.
    """

    file_x: np.ndarray | None = None
    reading: str = ""

    @property
    def repeated_end(self) -> bool:
        """Whether the file stored its first point again at the far end, which shows that it is periodic."""
        return self.file_x is not None and len(self.file_x) > len(self.x)

    def without_repeated_end(self, periodic: bool | None) -> Record:
        """Without a last column that repeats the first. x must ascend."""
        if (
            len(self.x) < 2
            or not np.isfinite(self.u).all()
            or not repeats_first_point(self.x, self.u, periodic)
        ):
            return self
        return replace(self, x=self.x[:-1], u=self.u[:, :-1], file_x=self.x)

    def on_file_grid(self) -> tuple[np.ndarray, np.ndarray]:
        """x and u as they are written."""
        if self.file_x is None:
            return self.x, self.u
        return self.file_x, self.u[:, np.argsort(np.argsort(self.file_x)) % len(self.x)]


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
    t = even_grid(found.t.values[in_time], "t", lambda index: found.t.place(in_time[index]))
    x = even_grid(found.x.values[in_space], "x", lambda index: found.x.place(in_space[index]))
    record = Record(t, x, found.u[np.ix_(in_time, in_space)]).without_repeated_end(periodic)
    reading = (
        f"Read {path}{choices}: u from {found.source}; {len(t)} times from {t[0]:.12g} to {t[-1]:.12g} "
        f"({found.t.source}); {len(x)} positions from {x[0]:.6g} to {x[-1]:.6g} ({found.x.source})"
        + (", of which the last repeats the first." if record.repeated_end else ".")
    )
    return replace(record, u=np.ascontiguousarray(record.u), file_x=found.x.values, reading=reading)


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
    """In the format that the suffix names, with a row per time. All but CSV also keep the `settings` that made it."""
    check_record_output(path, inputs=inputs)
    t, (x, u) = record.t, record.on_file_grid()
    notes: dict[str, Any] = {"generator": GENERATOR, **settings} if settings else {}
    suffix = Path(path).suffix.lower()
    if suffix == ".csv":  # 15 digits print 0.07, and not 0.07000000000000001
        rows = ([f"{time:.15g}", *frame.tolist()] for time, frame in zip(t, u, strict=True))
        write_csv(path, ["t", *(f"{position:.15g}" for position in x)], rows)
        return
    with atomic(path) as scratch:
        if suffix == ".npz":
            np.savez(scratch, t=t, x=x, u=u, axes="t,x", **notes)
        elif suffix == ".mat":
            from scipy.io import savemat

            savemat(scratch, {"t": t[:, None], "x": x, "u": u, "axes": "t,x", **notes})
        else:
            import h5py

            with h5py.File(scratch, "w") as file:
                file.update({"t-coordinate": t, "x-coordinate": x, "tensor": u[None]})
                file.attrs.update(notes)
