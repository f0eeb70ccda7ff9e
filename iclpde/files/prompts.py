"""The named arrays of prompts, from a file, a dictionary or a tuple."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from iclpde.files.arrays import SUFFIXES, open_arrays
from iclpde.files.output import PathLike
from iclpde_errors import InputError

Arrays = PathLike | Mapping[str, Any] | tuple


def read_named(source: Arrays, names: list[str], optional: Sequence[str] = ()) -> list[Any]:
    """Names match in any letter case. An `optional` array that is missing gives None."""

    def key_of(name: str, keys: list[str]) -> str | None:
        found = [key for key in keys if key == name] or [key for key in keys if key.lower() == name]
        if not found and name in optional:
            return None
        if len(found) != 1:
            where = "The input" if isinstance(source, Mapping) else source
            raise InputError(
                f"{where} needs one array named {name}, but it has {', '.join(keys[:12]) or 'none'}."
            )
        return found[0]

    if isinstance(source, tuple | list):
        if len(source) != len(names):
            raise InputError(f"Got {len(source)} arrays, but needed ({', '.join(names)}).")
        return [*source, *[None] * len(optional)]
    if isinstance(source, Mapping):
        return [source[key] if (key := key_of(name, list(source))) else None for name in [*names, *optional]]
    if Path(source).suffix.lower() not in SUFFIXES:
        raise InputError(
            f"{source} must be an .npz, .mat, HDF5 or NetCDF file with the arrays {', '.join(names)}."
        )
    with open_arrays(Path(source)) as arrays:
        by_name = {array.name: array for array in arrays}
        return [
            by_name[key].read() if (key := key_of(name, list(by_name))) else None
            for name in [*names, *optional]
        ]
