"""A record: a field u(t, x) on an even grid, read from and written to CSV, .npz, .mat or HDF5."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from iclpde.files.arrays import HDF5_SUFFIXES, SUFFIXES
from iclpde.files.frames import choose_sample, frames_in_arrays, frames_in_text
from iclpde.files.grids import even_grid, repeats_first_point
from iclpde.files.output import PathLike, atomic, check_output, write_csv
from iclpde_errors import InputError

WRITABLE = (".csv", ".npz", ".mat", *HDF5_SUFFIXES)


@dataclass(frozen=True, eq=False)
class Record:
    """u (len(t), len(x)) in float64. Once read, t and x ascend evenly, and no point is stored twice.

    `file_x` is x as the file gave it: as printed, in its order, and with any repeated periodic end point.
    `write_record` writes on that grid.
    """

    t: np.ndarray
    x: np.ndarray
    u: np.ndarray
    file_x: np.ndarray | None = None

    def __post_init__(self) -> None:
        for name in ("t", "x", "u"):
            object.__setattr__(self, name, np.asarray(getattr(self, name), float))
        if self.t.ndim != 1 or self.x.ndim != 1 or self.u.shape != (self.t.size, self.x.size):
            raise InputError(
                f"A record needs u of shape (len(t), len(x)), but t, x and u have the shapes "
                f"{self.t.shape}, {self.x.shape} and {self.u.shape}."
            )

    @property
    def dt(self) -> float:
        if len(self.t) < 2:
            raise InputError("The record has one frame, so it has no time step. Give at least two frames.")
        return float(self.t[-1] - self.t[0]) / (len(self.t) - 1)

    @property
    def dx(self) -> float:
        return float(self.x[-1] - self.x[0]) / (len(self.x) - 1)

    @property
    def length(self) -> float:
        """Of all cells together: the period, if the ends are periodic."""
        return self.dx * len(self.x)

    @property
    def repeated_end(self) -> bool:
        """Whether the file stored its first point again at the far end, which shows that it is periodic."""
        return self.file_x is not None and len(self.file_x) > len(self.x)

    def with_frames(self, t: ArrayLike, u: ArrayLike) -> "Record":
        """Other frames on the same grid, such as a forecast."""
        return replace(self, t=np.asarray(t), u=np.asarray(u))


def read_record(path: PathLike, *, sample: int | None = None, periodic: bool | None = None) -> Record:
    """`sample` picks one of a file's several records, counting from 0.

    A last column that repeats the first, a period later, is dropped. The data decide that, unless `periodic`
    says what the ends are: False keeps every column, and True also settles ends that are flat.
    """
    path = Path(path)
    if path.suffix.lower() in SUFFIXES:
        frames = frames_in_arrays(path, sample)
    else:
        frames = frames_in_text(path)
        choose_sample(path, sample, 1)
    if len(frames.x) < 2:
        raise InputError(f"{path} has {len(frames.x)} position, but a record needs a row of cells.")
    in_time, in_space = np.argsort(frames.t, kind="stable"), np.argsort(frames.x, kind="stable")
    t = even_grid(frames.t[in_time], "t", lambda index: frames.locate_t(in_time[index]))
    x = even_grid(frames.x[in_space], "x", lambda index: frames.locate_x(in_space[index]))
    u = frames.u[np.ix_(in_time, in_space)]
    cells = len(x) - repeats_first_point(x, u, periodic)
    return Record(t, x[:cells], np.ascontiguousarray(u[:, :cells]), frames.x)


def check_record_output(path: PathLike, *, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse now what `write_record` would refuse after the work."""
    check_output(path, inputs=inputs)
    if Path(path).suffix.lower() not in WRITABLE:
        raise InputError(f"Cannot write a record to {path}. Its name must end in {', '.join(WRITABLE)}.")


def write_record(path: PathLike, record: Record, *, inputs: Iterable[PathLike] = ()) -> None:
    """In the format that the suffix names, with a row per time."""
    check_record_output(path, inputs=inputs)
    t, x, u = record.t, record.x, record.u
    if record.file_x is not None:
        x, u = record.file_x, u[:, np.argsort(np.argsort(record.file_x)) % len(record.x)]
    suffix = Path(path).suffix.lower()
    if suffix == ".csv":
        rows = ([_printed(time), *frame.tolist()] for time, frame in zip(t, u, strict=True))
        write_csv(path, ["t", *map(_printed, x)], rows)
        return
    with atomic(path) as scratch:
        if suffix == ".npz":
            np.savez(scratch, t=t, x=x, u=u, axes="t,x")
        elif suffix == ".mat":
            from scipy.io import savemat

            savemat(scratch, {"t": t[:, None], "x": x, "u": u, "axes": "t,x"})
        else:
            import h5py

            with h5py.File(scratch, "w") as file:
                file.update({"t-coordinate": t, "x-coordinate": x, "tensor": u[None]})


def _printed(coordinate: float) -> str:
    """0.07 and not 0.07000000000000001."""
    return f"{coordinate:.15g}"
