"""Size limits, far above real use, that are checked before a file is read."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

from iclpde_errors import InputError

MAX_TEXT_BYTES = 2**30
MAX_ARCHIVE_BYTES = 2**32
MAX_VALUES = 10**8


def check_file(path: Path, most_bytes: float = math.inf) -> None:
    if not path.is_file() or not os.access(path, os.R_OK):
        raise InputError(f"{path} is not a file that can be read. Check its name, and its permissions.")
    if (size := path.stat().st_size) > most_bytes:
        raise InputError(
            f"{path} has {size:,} bytes, and the limit for its format is {most_bytes:,}. "
            "Save only the part that you need."
        )


def check_values(path: Path, shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_VALUES:
        raise InputError(
            f"{path} holds {' x '.join(map(str, shape))} values, and the limit is {MAX_VALUES:,}. "
            "Save only the part that you need."
        )
