"""Array types, and the check that every array from a caller passes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iclpde_errors import InputError

type Array = NDArray[np.floating[Any]]
type Indices = NDArray[np.integer]
type Mask = NDArray[np.bool_]
Matrix = Any  # a NumPy array or a SciPy sparse array


def checked(name: str, values: ArrayLike, shape: tuple[int | str, ...], gaps: bool = False) -> Array:
    """`values` as finite floats, or NaN if there may be `gaps`.

    In `shape` a number is a required length and a word names a free axis.
    """
    array = np.asarray(values)
    if array.dtype.kind in "cSU":
        raise InputError(f"{name} has the type {array.dtype.name}, but real numbers are needed. Convert it.")
    array = array.astype(np.float64, copy=False)
    if array.ndim != len(shape) or any(
        not isinstance(needed, str) and needed != length
        for needed, length in zip(shape, array.shape, strict=True)
    ):
        raise InputError(
            f"{name} has shape {array.shape}, but ({', '.join(map(str, shape))}) is needed. "
            "Check the order of its axes, and that it belongs to this mesh and family."
        )
    if not (allowed := ~np.isinf(array) if gaps else np.isfinite(array)).all():
        index = tuple(np.argwhere(~allowed)[0].tolist())
        raise InputError(
            f"{name} holds {array[index]} at index {index}, but finite numbers are needed. "
            "Repair or remove that entry."
        )
    return array


def batches(count: int, width: int) -> list[slice]:
    """Slices of `count` items with `width` numbers each, short enough for temporaries to stay in cache."""
    step = max(256, 2**16 // max(width, 1))
    return [slice(start, start + step) for start in range(0, count, step)]


def not_negative(name: str, value: float) -> float:
    if not 0 <= value < np.inf:
        raise InputError(f"{name} is {value}, but a finite number >= 0 is needed. Use 0 for none.")
    return value
