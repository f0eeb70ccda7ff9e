"""A record as its file lays it out, before it is sorted and checked."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from iclpde_errors import InputError

NAMES = {  # the likeliest first
    "t": ("t", "tt", "time", "times", "t-coordinate", "timestamp", "datetime", "date", "seconds"),
    "x": ("x", "xx", "position", "positions", "x-coordinate", "distance", "z", "depth", "y"),
    "u": ("u", "uu", "usol", "tensor", "data"),
}


@dataclass(frozen=True)
class Axis:
    """Times or positions in the file's order. `place(i)` says where one stands, and `source` where all do."""

    values: np.ndarray
    place: Callable[[int], str]
    source: str
    origin: str = ""  # the date or clock time from which seconds are counted


@dataclass(frozen=True)
class Frames:
    t: Axis
    x: Axis
    u: np.ndarray  # (times, positions), or (times, components, positions) with `names`
    source: str
    names: tuple[str, ...] = ()


def spaced(name: str, count: int, step: float) -> Axis:
    """Frames from t = 0, or cells from x = 0."""
    if not 0 < step < np.inf:
        raise InputError(f"--d{name} is {step}, but it must be positive and finite.")
    return Axis(step * (np.arange(count) + (name == "x") / 2), str, f"--d{name}")


def axis_named(heading: str) -> str | None:
    """Reads "t", "Time (s)", "time_s" and "t \\ x" as t."""
    return next((axis for axis in "tx" if first_word(heading).lower() in NAMES[axis]), None)


def first_word(heading: str) -> str:
    word = re.match(r"\W*([A-Za-z]*)(?![A-Za-z]|\s*=|_?\d)", heading)
    return word[1] if word else ""


def best_named(words: dict[int, str], role: str) -> list[int]:
    """The keys of the likeliest names for the role. Beside another name for the time, T is a temperature."""
    ranks = {
        k: (w == "T", NAMES[role].index(w.lower()), w != w.lower())
        for k, w in words.items()
        if w.lower() in NAMES[role]
    }
    return [k for k, rank in ranks.items() if rank == min(ranks.values())]


def choose_sample(path: Path, sample: int | None, count: int) -> int:
    if sample is None and count == 1:
        return 0
    if sample is None or not 0 <= sample < count:
        held = f"{count} samples, numbered 0 to {count - 1}" if count != 1 else "one sample, numbered 0"
        raise InputError(f"{path} holds {held}. Choose with --sample, or for a reference --reference-sample.")
    return sample
