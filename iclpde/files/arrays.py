"""The named arrays of NumPy, MATLAB, HDF5 and NetCDF files. Each is read only when asked for, and never unpickled."""

import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from iclpde.files.limits import MAX_ARCHIVE_BYTES, check_file, check_values
from iclpde_errors import InputError

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
SUFFIXES = (".npy", ".npz", ".mat", ".nc", ".nc4", *HDF5_SUFFIXES)
ENCODING = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned", "units", "calendar")
VALID = ("valid_range", "valid_min", "valid_max")
UNWRITTEN = 9.969209968386869e36  # what NetCDF leaves in a cell that was never written
NEGLIGIBLE = 1e-6


@dataclass(frozen=True, eq=False)
class Stored:
    """An array in the file `path`. `fetch(index)` reads a part of it, and `dims` name its axes if the file does."""

    path: Path
    name: str
    shape: tuple[int, ...]
    fetch: Callable[[Any], Any]
    sliceable: bool = False  # a part can be read without the rest
    dims: tuple[str, ...] = ()
    attrs: Mapping[str, Any] = field(default_factory=dict)

    @property
    def key(self) -> str:
        """Its name without the groups that hold it."""
        return self.name.rpartition("/")[2].strip()

    def read(self, index: tuple = ()) -> np.ndarray:
        """Unpacked, with NaN for fill values and datetime64 for dates."""
        check_values(self.path, np.broadcast_to(0, self.shape)[index].shape if self.sliceable else self.shape)
        with _unreadable(self.path):
            values = np.asarray(self.fetch(index))
            low, high = self.attrs.get("valid_range", map(self.attrs.get, ("valid_min", "valid_max")))
            if low is not None or high is not None:
                valid = np.clip(values, low, high) == values
                values = values if valid.all() else np.where(valid, values, np.nan)
            return _decoded(values, self.attrs)

    def numbers(self, index: tuple = (), *, gaps: bool = False) -> np.ndarray:
        """As float64, with NaN for any allowed `gaps`. An imaginary part at the level of round-off is dropped."""
        return as_numbers(self.read(index), f"{self.path}: {self.name!r}", gaps=gaps)


def _decoded(values: np.ndarray, attrs: Mapping[str, Any]) -> np.ndarray:
    """By NetCDF's conventions for packing, fill values and dates."""
    encoding = {key: np.ravel(attrs[key])[0] for key in ENCODING if np.size(attrs.get(key, []))}
    if not encoding:
        return values
    import xarray

    encoding = {key: value.decode() if isinstance(value, bytes) else value for key, value in encoding.items()}
    packed = xarray.Dataset({"values": ([*map(str, range(values.ndim))], values, encoding)})
    return xarray.decode_cf(packed, decode_timedelta=False)["values"].to_numpy()


def as_numbers(values: np.ndarray, where: str, *, gaps: bool = False) -> np.ndarray:
    if values.dtype.kind not in "biufc" or not values.size:
        raise InputError(f"{where} holds no numbers. Save it as a plain numeric array.")
    missing = ~np.isfinite(values) | (values == np.float64(UNWRITTEN))
    values = np.where(missing, 0, values) if gaps and missing.any() else values
    if missing.any() and not gaps:
        first = np.argwhere(missing)[0].tolist()
        raise InputError(
            f"{where} is {values[*first]} at index {first}, or has a fill value there. "
            "Gaps cannot be read: fill in the value."
        )
    if np.iscomplexobj(values) and np.abs(values.imag).max() > NEGLIGIBLE * np.abs(values).max():
        raise InputError(f"{where} is complex, but must be real. Save the part that you mean.")
    return np.where(missing, np.nan, values.real.astype(float))


@contextmanager
def open_arrays(path: Path) -> Iterator[list[Stored]]:
    import h5py

    suffix = path.suffix.lower()
    check_file(path)
    # NetCDF-4 and MATLAB's -v7.3 files are HDF5 too.
    is_hdf5 = suffix in HDF5_SUFFIXES or (suffix not in (".npy", ".npz") and h5py.is_hdf5(path))
    check_file(path, np.inf if is_hdf5 else MAX_ARCHIVE_BYTES)
    readers = {".npy": _in_npy, ".npz": _in_npz, ".mat": _in_mat}
    with ExitStack() as files:
        with _unreadable(path):
            if is_hdf5:
                arrays = _in_hdf5(path, files.enter_context(h5py.File(path)), matlab=suffix == ".mat")
            else:
                arrays = readers.get(suffix, _in_netcdf)(path, files)
        yield arrays


def _in_npy(path: Path, files: ExitStack) -> list[Stored]:
    array = np.lib.format.open_memmap(path, mode="r")
    return [Stored(path, path.stem, array.shape, array.__getitem__, sliceable=True)]


def _in_npz(path: Path, files: ExitStack) -> list[Stored]:
    arrays: Any = files.enter_context(np.lib.npyio.NpzFile(files.enter_context(path.open("rb"))))

    def stored(name: str) -> Stored:
        with arrays.zip.open(f"{name}.npy") as file:
            short = np.lib.format.read_magic(file) == (1, 0)
            header = np.lib.format.read_array_header_1_0 if short else np.lib.format.read_array_header_2_0
            return Stored(path, name, header(file)[0], lambda index: arrays[name][index])

    return [stored(name) for name in arrays if f"{name}.npy" in arrays.zip.namelist()]


def _in_mat(path: Path, files: ExitStack) -> list[Stored]:
    from scipy.io import loadmat, whosmat

    def stored(name: str, shape: tuple[int, ...]) -> Stored:
        return Stored(path, name, shape, lambda index: loadmat(path, variable_names=[name])[name][index])

    return [stored(name, shape) for name, shape, _ in whosmat(str(path))]


def _in_netcdf(path: Path, files: ExitStack) -> list[Stored]:
    import xarray

    variables: Any = files.enter_context(xarray.open_dataset(path, engine="scipy", decode_cf=False)).variables
    return [Stored(path, key, v.shape, v.__getitem__, True, v.dims, v.attrs) for key, v in variables.items()]


def _in_hdf5(path: Path, file: Any, matlab: bool) -> list[Stored]:
    """MATLAB's -v7.3 files are HDF5 with the axes reversed, and complex numbers as pairs."""
    arrays = []

    def from_matlab(dataset: Any, index: Any) -> np.ndarray:
        values = dataset[()].T[index]
        if dataset.attrs.get("MATLAB_class") == b"char":
            return np.array("".join(map(chr, values.ravel())))
        return values["real"] + 1j * values["imag"] if values.dtype.names == ("real", "imag") else values

    def visit(name: str, node: Any) -> None:
        if getattr(node, "shape", None) is None:  # a group, or an empty dataset
            return
        if b"not a netCDF variable" in np.bytes_(node.attrs.get("NAME", "")):  # only a dimension
            return
        if matlab:
            arrays.append(Stored(path, name, node.shape[::-1], lambda index: from_matlab(node, index)))
            return
        dims = tuple(axis[0].name.rpartition("/")[2] if len(axis) else axis.label for axis in node.dims)
        fill = {"_FillValue": node.fillvalue} if node.dtype.kind in "iuf" and node.fillvalue else {}
        attrs = fill | {key: node.attrs[key] for key in (*ENCODING, *VALID, "bounds") if key in node.attrs}
        arrays.append(Stored(path, name, node.shape, node.__getitem__, True, dims * all(dims), attrs))

    file.visititems(visit)
    return arrays


@contextmanager
def _unreadable(path: Path) -> Iterator[None]:
    """Each library has its own exceptions for a damaged file."""
    from scipy.io.matlab import MatReadError

    damage = (ValueError, OSError, EOFError, IndexError, TypeError, RuntimeError)
    try:
        yield
    except (*damage, MatReadError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {path} as a {path.suffix} file ({error}). Save it again, as plain numeric arrays."
        ) from None
