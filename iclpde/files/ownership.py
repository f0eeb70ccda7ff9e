"""A command replaces only what it wrote itself, and one run at a time works on an output.

    outputs = {out / "result.json": is_result, out / "fields.png": is_fields_picture}
    with owning(outputs, stale={out / "predictions.csv": is_predictions}, inputs=[problem]) as make_way:
        ...  # the long work
        make_way()
        ...  # the writing

Each path comes with a recogniser, which tells from a file's content whether iclpde wrote it. They are in
`iclpde.files.recognisers`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from iclpde.files.output import PathLike, check_output, is_among
from iclpde_errors import InputError

Outputs = Mapping[Path, Callable[[Path], bool]]


@contextmanager
def owning(
    outputs: Outputs, *, stale: Outputs | None = None, inputs: Sequence[PathLike] = ()
) -> Iterator[Callable[[], None]]:
    """Reserve `outputs` for the block, or raise InputError if one is an input, a user's file or in use.

    `stale` names what an earlier run may have written and this one will not. Call the yielded function just
    before writing: it checks the outputs again, and removes the stale files that are ours.
    """
    check_ours(outputs, inputs)

    def make_way() -> None:
        check_ours(outputs, inputs)
        remove_ours(stale or {}, inputs)

    with ExitStack() as locks:
        for path in outputs:
            locks.enter_context(_locked(path))
        yield make_way


def check_ours(outputs: Outputs, inputs: Sequence[PathLike] = ()) -> None:
    """Refuse a path that cannot be written, or where anything would be lost but our own earlier output."""
    for path, is_ours in outputs.items():
        check_output(path, inputs=inputs)
        if path.exists() and path.stat().st_size and not is_ours(path):
            raise InputError(
                f"{path} is not an earlier output of this command, and would be lost. "
                "Move it, or choose another --out."
            )


def remove_ours(files: Outputs, inputs: Sequence[PathLike] = ()) -> None:
    """All are judged before any is removed, since some are recognised by the files beside them."""
    ours = [path for path, is_ours in files.items() if is_ours(path) and not is_among(path, inputs)]
    for path in ours:
        path.unlink()


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The operating system drops the lock when its process dies, so a killed run blocks nobody."""
    target = path.resolve()
    new_folders = [folder for folder in target.parents if not folder.exists()]
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another run is still working on {path}. Wait until it ends, or choose another --out."
        ) from None
    try:
        yield
    finally:
        with suppress(PermissionError):  # on Windows, where releasing the lock removes its file
            Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()
        with suppress(OSError):  # not empty
            for folder in new_folders:
                folder.rmdir()
