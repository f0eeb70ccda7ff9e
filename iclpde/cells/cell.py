"""A cell, how one is run, and the resumable steps inside it."""

import hashlib
import json
import os
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from iclpde.cells.codec import decode, encode, load, save
from iclpde.cells.identity import call_key
from iclpde_errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Cell:
    """The call `function(**arguments)`, which must depend on nothing else.

    The function is defined at the top level of a module. A `Path` among the arguments stands for the file's
    content. The result is made of numbers, text, bytes, arrays, lists, tuples, dicts and the classes of
    `iclpde.evidence`.
    """

    name: str
    function: Callable[..., Any]
    arguments: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    """`resumed` says that the value, or a step of it, was stored by an unfinished run."""

    name: str
    value: Any = None
    seconds: float = 0.0
    resumed: bool = False
    error: str | None = None
    traceback: str = ""
    bad_input: bool = False  # the error is an InputError
    lost: bool = False  # the process that ran it died


@dataclass
class _Steps:
    folder: Path | None
    taken: set[str] = field(default_factory=set)
    resumed: bool = False


_steps: ContextVar[_Steps | None] = ContextVar("steps", default=None)


def cell_seed(seed: int, *labels: str | float) -> int:
    """A seed below 2^31 for the cell with these labels, whichever other cells run."""
    text = json.dumps([seed, *labels], default=lambda number: number.item())
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4]) >> 1


def step(function: Callable[..., T], /, **arguments: Any) -> T:
    """`function(**arguments)`, kept on disk until the run ends, so that a long cell resumes part-way.

    The function, arguments and result obey the rules of a `Cell`. Outside a run nothing is stored.
    """
    key = call_key(function, arguments)
    steps = _steps.get()
    if steps is None or steps.folder is None:
        return decode(encode(function(**arguments)))
    path = steps.folder / f"{key}.json"
    stored = load(path)
    if stored is None:
        stored = {"value": encode(function(**arguments))}
        save(path, stored)
    elif key not in steps.taken:
        steps.resumed = True
    steps.taken.add(key)
    return decode(stored["value"])


def execute(cell: Cell, folder: Path | None) -> dict[str, Any]:
    """Run a cell here, with its steps in `folder`. Gives the fields of its `Outcome`, as JSON values."""
    shared = folder is not None and folder.parent.is_dir()  # a cluster's worker may not see the store
    steps = _Steps(folder if shared else None)
    token = _steps.set(steps)
    start = time.perf_counter()
    try:
        with _fixed_threads():
            fields = {"value": encode(cell.function(**cell.arguments))}
    except (Exception, SystemExit) as error:
        bad_input = isinstance(error, InputError)
        message = str(error) if bad_input else f"{type(error).__name__}: {error}"
        fields = {"error": message, "traceback": traceback.format_exc(), "bad_input": bad_input}
    finally:
        _steps.reset(token)
    return fields | {"seconds": time.perf_counter() - start, "resumed": steps.resumed}


@contextmanager
def _fixed_threads() -> Iterator[None]:
    """One core per cell: jobs do not compete, and sums are taken in the same order on every machine.

    JAX reads its settings at its first computation. Its pool keeps a second thread, since callbacks
    deadlock with one.
    """
    import scipy.linalg  # noqa: F401  (SciPy's BLAS can be limited only once it is loaded)

    flags = f"{os.environ.get('XLA_FLAGS', '')} --xla_cpu_multi_thread_eigen=false".strip()
    settings = {"PJRT_NPROC": "2", "XLA_FLAGS": flags, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        with threadpool_limits(1):
            yield
    finally:
        for name in settings:
            os.environ.pop(name, None)
        os.environ.update(before)
