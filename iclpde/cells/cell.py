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
# Errors that reach the caller with their kind and message, most specific first. Others become a RuntimeError.
PASSED_ON = {kind.__name__: kind for kind in (InputError, ValueError, OSError)}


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
    error_kind: str | None = None  # a key of PASSED_ON
    lost: bool = False  # the process that ran it died

    def raise_error(self) -> None:
        """Raise what the cell raised, if anything. Its own traceback is shown as the cause."""
        if self.lost:
            raise ChildProcessError(f"The cell {self.name} did not finish. {self.error}")
        if self.error_kind:
            raise PASSED_ON[self.error_kind](self.error) from RuntimeError(self.traceback)
        if self.error is not None:
            raise RuntimeError(f"The cell {self.name} failed.\n{self.traceback}")


@dataclass
class _Steps:
    folder: Path | None
    taken: set[str] = field(default_factory=set)  # by this run, so finding them stored is not resuming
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
        kind = next((name for name, kind in PASSED_ON.items() if isinstance(error, kind)), None)
        message = str(error) if kind else f"{type(error).__name__}: {error}"
        fields = {"error": message, "error_kind": kind, "traceback": traceback.format_exc()}
    finally:
        _steps.reset(token)
    return fields | {"seconds": time.perf_counter() - start, "resumed": steps.resumed}


@contextmanager
def _fixed_threads() -> Iterator[None]:
    """One core per cell, so that jobs do not compete and sums are always taken in the same order.

    JAX reads these variables at its first computation. It gets two threads, as its callbacks deadlock with one.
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
