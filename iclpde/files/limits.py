"""Size limits, far above real use, that are checked before a file is read."""

import math
from collections.abc import Sequence
from pathlib import Path

from iclpde_errors import InputError

MAX_TEXT_BYTES = 2**30
MAX_ARCHIVE_BYTES = 2**32
MAX_VALUES = 10**8


def check_bytes(path: Path, limit: int) -> None:
    size = path.stat().st_size
    if not path.is_file():
        raise InputError(f"{path} is {'a folder' if path.is_dir() else 'not a regular file'}. Name a file.")
    if size > limit:
        raise InputError(
            f"{path} has {size / 2**30:.1f} GiB, and the limit for its format is {limit / 2**30:g} GiB. "
            "Save only the part that you need."
        )


def check_values(path: Path, shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_VALUES:
        raise InputError(
            f"{path} holds {' x '.join(map(str, shape))} values, and the limit is {MAX_VALUES:,}. "
            "Save only the part that you need."
        )
