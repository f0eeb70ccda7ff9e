"""The named arrays of NumPy, MATLAB and HDF5 files. Each is read only when asked for, and never unpickled."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from iclpde.files.limits import MAX_ARCHIVE_BYTES, check_bytes, check_values
from iclpde_errors import InputError

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
SUFFIXES = (".npy", ".npz", ".mat", *HDF5_SUFFIXES)
NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class Stored:
    """An array in the file `path`. `fetch(index)` reads it, or one entry of its first axis."""

    path: Path
    name: str
    shape: tuple[int, ...]
    fetch: Callable[[Any], Any]
    sliceable: bool = False  # a part can be read without the rest

    def read(self, index: int | None = None) -> np.ndarray:
        check_values(self.path, self.shape[1:] if self.sliceable and index is not None else self.shape)
        with _unreadable(self.path):
            return np.asarray(self.fetch(() if index is None else index))

    def numbers(self, index: int | None = None) -> np.ndarray:
        """As float64, without gaps. An imaginary part at the level of round-off is dropped."""
        values = self.read(index)
        where = f"{self.path}: {self.name!r}"
        if values.dtype.kind not in "biufc" or not values.size:
            raise InputError(f"{where} holds no numbers. Save it as a plain numeric array.")
        if not np.isfinite(values).all():
            first = tuple(np.argwhere(~np.isfinite(values))[0].tolist())
            raise InputError(
                f"{where} is {values[first]} at index {list(first)}. Gaps cannot be read: fill in the value."
            )
        if np.iscomplexobj(values) and np.abs(values.imag).max() > NEGLIGIBLE * np.abs(values).max():
            raise InputError(f"{where} is complex, but must be real. Save the part that you mean.")
        return values.real.astype(float)


@contextmanager
def open_arrays(path: Path) -> Iterator[list[Stored]]:
    import h5py

    suffix = path.suffix.lower()
    path.stat()  # a missing file is reported as such
    with ExitStack() as stack:
        if suffix in HDF5_SUFFIXES or (suffix == ".mat" and h5py.is_hdf5(path)):
            with _unreadable(path):
                arrays = _in_hdf5(path, stack.enter_context(h5py.File(path)), matlab=suffix == ".mat")
        else:
            check_bytes(path, MAX_ARCHIVE_BYTES)
            with _unreadable(path):
                arrays = {".npy": _in_npy, ".npz": _in_npz, ".mat": _in_mat}[suffix](path)
        yield arrays


def _in_npy(path: Path) -> list[Stored]:
    array = np.lib.format.open_memmap(path, mode="r")
    return [Stored(path, path.stem, array.shape, array.__getitem__, sliceable=True)]


def _in_npz(path: Path) -> list[Stored]:
    def stored(archive: zipfile.ZipFile, member: str) -> Stored:
        def fetch(index: Any) -> np.ndarray:
            with np.load(path, allow_pickle=False) as arrays:
                return arrays[member][index]

        with archive.open(member) as file:
            short = np.lib.format.read_magic(file) == (1, 0)
            header = np.lib.format.read_array_header_1_0 if short else np.lib.format.read_array_header_2_0
            return Stored(path, member.removesuffix(".npy"), header(file)[0], fetch)

    with zipfile.ZipFile(path) as archive:
        return [stored(archive, member) for member in archive.namelist() if member.endswith(".npy")]


def _in_mat(path: Path) -> list[Stored]:
    from scipy.io import loadmat, whosmat

    def stored(name: str, shape: tuple[int, ...]) -> Stored:
        return Stored(path, name, shape, lambda index: loadmat(path, variable_names=[name])[name][index])

    return [stored(name, shape) for name, shape, _ in whosmat(str(path))]


def _in_hdf5(path: Path, file: Any, matlab: bool) -> list[Stored]:
    """MATLAB's -v7.3 files are HDF5 with the axes reversed, and complex numbers as pairs."""
    arrays = []

    def from_matlab(dataset: Any, index: Any) -> np.ndarray:
        values = dataset[()].T[index]
        if dataset.attrs.get("MATLAB_class") == b"char":
            return np.array("".join(map(chr, values.ravel())))
        return values["real"] + 1j * values["imag"] if values.dtype.names == ("real", "imag") else values

    def visit(name: str, node: Any) -> None:
        if getattr(node, "shape", None) is None:
            return
        if matlab:
            arrays.append(Stored(path, name, node.shape[::-1], lambda index: from_matlab(node, index)))
        else:
            arrays.append(Stored(path, name, node.shape, node.__getitem__, sliceable=True))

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
