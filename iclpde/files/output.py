"""Outputs appear whole or not at all, and never replace an input."""

import csv
import io
import json
import math
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from iclpde_errors import InputError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, *, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a file that cannot or must not be written. Commands call this before their long work."""
    target = Path(path).resolve()
    if not target.exists():
        check_folder(target.parent)
    elif not target.is_file():
        kind = "a folder" if target.is_dir() else "not a regular file"
        raise InputError(f"The output {path} is {kind}. Give the name of a file.")
    elif is_among(target, inputs):
        raise InputError(f"The output {path} is also an input, which would be lost. Choose another --out.")


def paths_among(*sources: Any) -> list[PathLike]:
    """The inputs that are files, and not arrays."""
    return [source for source in sources if isinstance(source, str | os.PathLike)]


def is_among(path: Path, others: Iterable[PathLike]) -> bool:
    """Whether an existing file is one of `others`, under any name."""
    return any(os.path.exists(other) and path.samefile(other) for other in others)


def check_folder(folder: PathLike) -> None:
    """Refuse a folder that could not be made or written to."""
    folder = Path(folder).absolute()
    nearest = next(parent for parent in (folder, *folder.parents) if parent.exists())
    if not nearest.is_dir():
        raise InputError(f"The output needs a folder at {nearest}, which is a file. Choose another --out.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"The output folder {nearest} is not writable. Choose another --out.")


@contextmanager
def atomic(path: PathLike, *, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a scratch path with the same suffix. It takes the place of `path` if the block succeeds."""
    check_output(path, inputs=inputs)
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{secrets.token_hex(8)}{Path(path).suffix.lower()}")
    try:
        yield scratch
        if target.exists():
            scratch.chmod(target.stat().st_mode)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: PathLike, content: bytes, *, inputs: Iterable[PathLike] = ()) -> None:
    with atomic(path, inputs=inputs) as scratch:
        scratch.write_bytes(content)


def write_text(path: PathLike, text: str, *, inputs: Iterable[PathLike] = ()) -> None:
    write_bytes(path, text.encode(), inputs=inputs)


def write_json(path: PathLike, value: Any) -> None:
    write_text(path, json_text(value))


def json_text(value: Any) -> str:
    return json.dumps(plain(value), indent=2, allow_nan=False) + "\n"


def write_csv(path: PathLike, header: Sequence[Any], rows: Iterable[Iterable[Any]]) -> None:
    write_text(path, csv_text(header, rows))


def csv_text(header: Sequence[Any], rows: Iterable[Iterable[Any]]) -> str:
    """Numbers keep every digit. An empty header writes no header row."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    if len(header):
        writer.writerow(header)
    writer.writerows(rows.tolist() if isinstance(rows, np.ndarray) else rows)
    return text.getvalue()


def plain(value: Any) -> Any:
    """As strict JSON holds it: arrays become lists, and NaN and infinities become None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, str):
        return str(value)  # not an enum's member
    return None if isinstance(value, float) and not math.isfinite(value) else value
