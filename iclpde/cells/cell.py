"""A cell, which is an independent piece of work, and the resumable steps inside it."""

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
from typing import Any

from threadpoolctl import threadpool_limits

from iclpde.cells.codec import decode, encode, load, save
from iclpde.cells.identity import call_key
from iclpde_errors import InputError

# Errors that reach the caller with their kind and message, most specific first. Others become a RuntimeError.
PASSED_ON = {kind.__name__: kind for kind in (InputError, ValueError, OSError)}
_step_folder: ContextVar[Path | None] = ContextVar("step_folder", default=None)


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


def cell_seed(seed: int, *labels: str | float) -> int:
    """A seed below 2^31 for the cell with these labels, whichever other cells run."""
    text = json.dumps([seed, *labels], default=lambda number: number.item())
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4]) >> 1


def step[T](function: Callable[..., T], /, **arguments: Any) -> T:
    """`function(**arguments)`, kept on disk until the run ends, so that a long cell resumes part-way.

    The function, arguments and result obey the rules of a `Cell`. Outside a run nothing is stored.
    """
    key, folder = call_key(function, arguments), _step_folder.get()
    stored = load(folder / f"{key}.json") if folder else None
    if stored is None:
        stored = {"value": encode(function(**arguments))}
        if folder:
            save(folder / f"{key}.json", stored)
    return decode(stored["value"])


def execute(cell: Cell, folder: Path | None) -> dict[str, Any]:
    """Run a cell here, with its steps in `folder`. Gives the fields of its `Outcome`, as JSON values."""
    if folder and not folder.parent.is_dir():  # a cluster's worker may not see the store
        folder = None
    resumed = folder is not None and any(map(load, folder.glob("*.json")))
    start = time.perf_counter()
    try:
        with _step_folder.set(folder), _fixed_threads():
            fields = {"value": encode(cell.function(**cell.arguments))}
    except (Exception, SystemExit) as error:
        kind = next((name for name, kind in PASSED_ON.items() if isinstance(error, kind)), None)
        message = str(error) if kind else f"{type(error).__name__}: {error}"
        fields = {"error": message, "error_kind": kind, "traceback": traceback.format_exc()}
    return fields | {"seconds": time.perf_counter() - start, "resumed": resumed}


@contextmanager
def _fixed_threads() -> Iterator[None]:
    """A fixed few threads per cell, so that jobs do not compete and sums are always taken in the same order.

    JAX reads these variables at its first computation. It gets two threads, as its callbacks deadlock with one.
    """
    import scipy.linalg  # noqa: F401  (SciPy's BLAS can be limited only once it is loaded)

    settings = {"PJRT_NPROC": "2", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        with threadpool_limits(1):
            yield
    finally:
        for name in settings:
            os.environ.pop(name, None)
        os.environ.update(before)
