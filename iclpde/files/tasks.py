"""A [data] section that holds many tasks: arrays with a first axis of tasks, or a file for each."""

import copy
import os
import re
from collections.abc import Iterator
from glob import glob
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from elliptic.laplace import Task
from iclpde.files.arrays import SUFFIXES, open_arrays
from iclpde.files.pairs import Pairs, read_pairs
from iclpde.files.problem import ProblemFile
from iclpde_errors import InputError

KEYS = ("u", "f", "sensors", "noise")


def read_tasks(problem: ProblemFile) -> Iterator[Pairs]:
    """Each task is read as `invert` would read it. An entry that has no tasks is shared by all of them."""
    by_task = {key: found for key in KEYS if (found := _by_task(problem, key))}
    if "u" not in by_task:
        raise InputError(
            f"{problem.where('u', 'data')} must hold many tasks: an array of shape (tasks, pairs, points), or a "
            'pattern such as "tasks/*/u.csv" with a table for each task.'
        )
    names = list(by_task["u"])
    for key, entries in by_task.items():
        if list(entries) != names:
            odd = sorted({*entries} ^ {*names}, key=str)[0]
            raise InputError(
                f"{problem.path}: u has {len(names)} tasks and {key} has {len(entries)}, and only one of them has the "
                f"task {odd!r}. Give both as arrays or both as patterns, for the same tasks."
            )
    for name in names:
        try:
            yield read_task(problem, **{key: entries[name] for key, entries in by_task.items()})
        except InputError as error:
            raise InputError(f"Task {name}: {error}") from None


def read_task(problem: ProblemFile, **data: Any) -> Pairs:
    """With these entries of [data] replaced. Arrays of f and u have a row per pair, and may be padded with NaN."""
    f, u = data.get("f"), data.get("u")
    if isinstance(f, np.ndarray) and isinstance(u, np.ndarray) and len(f) == len(u):
        data["f"] = np.where(np.isnan(u).all(1, keepdims=True) & np.isnan(f), 0.0, f)
    tables = {
        key: entry.T if isinstance(entry, np.ndarray) and key != "sensors" else entry
        for key, entry in data.items()
    }
    task = copy.copy(problem)
    task.data = replace(problem.data, **{"new_f": None} | tables)
    return read_pairs(task)


def as_task(pairs: Pairs) -> Task:
    return Task.of(pairs.space, pairs.sources, pairs.observed, pairs.sensors, pairs.noise)


def stated_noise(task: Task) -> float:
    """The rms of the stated levels, or else 1."""
    return float(np.sqrt(np.mean(task.data.weights[task.data.seen] ** -2.0)))


def task_files(problem: ProblemFile) -> list[Path]:
    """Those that the patterns match, which no output may replace."""
    return [path for key in KEYS for path in _matches(problem, _file(getattr(problem.data, key))).values()]


def _by_task(problem: ProblemFile, key: str) -> dict[Any, Any]:
    """Each task's own entry, by its number from 1 or by the text that the * stands for; nothing if it is shared."""
    given = getattr(problem.data, key)
    file, options = _file(given), given if isinstance(given, dict) else {}
    if files := _matches(problem, file):
        return {name: options | {"file": path} for name, path in files.items()}
    if isinstance(file, str | os.PathLike):
        path = problem.locate(file)
        if "*" in str(file):
            raise InputError(f"{problem.where(key, 'data')} is {file!r}, but no file matches that pattern.")
        if path.suffix.lower() not in SUFFIXES or not path.exists():
            return {}
        with open_arrays(path) as arrays:
            wanted = options.get("array")
            named = [
                array
                for array in arrays
                if wanted in (array.name, array.key) or (not wanted and array.key.lower() == key)
            ]
            found = named or ([] if wanted else arrays)
            if len(found) != 1 or len(found[0].shape) != 3:
                return {}
            file = found[0].read()
    return dict(enumerate(numbers(file, key), 1)) if getattr(file, "ndim", 0) == 3 else {}


def numbers(given: Any, name: str) -> np.ndarray:
    """As floats, with NaN for what is masked."""
    try:
        values = np.ma.asarray(given)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths. Pad the shorter ones with NaN.") from None
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} has the type {values.dtype.name}, but real numbers are needed.")
    return values.astype(float).filled(np.nan)


def _file(given: Any) -> Any:
    return given.get("file") if isinstance(given, dict) else given


def _matches(problem: ProblemFile, pattern: Any) -> dict[str, Path]:
    if not isinstance(pattern, str | os.PathLike) or "*" not in str(pattern):
        return {}
    pieces = problem.locate(pattern).absolute().as_posix().split("*")
    shape = re.compile("(.*)".join(map(re.escape, pieces)))
    paths = [Path(path) for path in glob("*".join(re.sub(r"([?[])", r"[\1]", piece) for piece in pieces))]
    named = {"/".join(match.groups()): path for path in paths if (match := shape.fullmatch(path.as_posix()))}
    return dict(sorted(named.items()))
