"""A per-user cache of JAX's compilations, so that a command compiles once and not at every run."""

import contextlib
import os
from pathlib import Path

try:  # JAX makes the same choice
    from compression.zstd import decompress
except ImportError:
    from zlib import decompress  # type: ignore[assignment]

MAX_BYTES = 512 * 2**20
MAX_ENTRIES = 10_000


def use_compile_cache() -> None:
    """Point JAX at the cache through the environment, which reaches worker processes and imports nothing.

    ICLPDE_NO_COMPILE_CACHE=1 turns it off, and a JAX_COMPILATION_CACHE_DIR of the user's own is left alone.
    """
    if os.getenv("ICLPDE_NO_COMPILE_CACHE", "") not in ("", "0") or "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    with contextlib.suppress(OSError, RuntimeError):  # with no writable home, every run compiles afresh
        folder = Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache") / "iclpde" / "jax"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)  # entries are code. This fails if the folder is someone else's
        drop_damaged(folder)
        prune(folder)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def drop_damaged(folder: Path) -> None:
    """JAX never rewrites an entry, so one that a killed process cut short would cause a warning for good."""
    stamp = folder / "checked"
    last_check = stamp.stat().st_mtime if stamp.exists() else 0
    for entry in folder.glob("*-cache"):
        try:
            if entry.stat().st_mtime >= last_check:
                decompress(entry.read_bytes())
        except Exception:  # damaged, or just removed by another command
            entry.unlink(missing_ok=True)
    stamp.touch()


def prune(folder: Path, max_bytes: int = MAX_BYTES, max_entries: int = MAX_ENTRIES) -> None:
    """Drop the entries used longest ago. JAX's own limit would read the whole folder at every write."""
    with contextlib.suppress(FileNotFoundError):  # another command is pruning too
        entries = [(entry.stat(), entry.path) for entry in os.scandir(folder) if entry.is_file()]
        entries.sort(key=lambda entry: max(entry[0].st_atime, entry[0].st_mtime), reverse=True)
        kept = 0
        for rank, (status, path) in enumerate(entries):
            kept += status.st_size
            if kept > max_bytes or rank >= max_entries:
                os.unlink(path)
