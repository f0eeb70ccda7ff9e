"""Hashes of everything that a stored result depends on: code, weights, libraries, function and arguments."""

import hashlib
import io
import os
import pickle
import platform
import sys
from collections.abc import Callable, Mapping
from functools import cache
from importlib import metadata, util
from pathlib import Path
from types import FunctionType
from typing import Any

PACKAGES = ("conservation", "elliptic", "icl_theory", "iclpde", "iclpde_errors", "proofs")
LIBRARIES = ("numpy", "scipy", "jax", "jaxlib", "equinox", "optax", "scikit-fem", "sympy", "matplotlib")
JAX_SETTINGS = ("JAX_ENABLE_X64", "JAX_PLATFORMS", "JAX_DEFAULT_MATMUL_PRECISION", "XLA_FLAGS")


@cache
def versions() -> dict[str, str]:
    """Python, the libraries that compute or draw, and under "code" a hash of our sources and weights."""
    specs = [util.find_spec(package) for package in PACKAGES]
    folders = [Path(spec.origin).parent for spec in specs if spec and spec.origin]
    libraries = {name: metadata.version(name) for name in ("iclpde", *LIBRARIES)}
    return {"python": platform.python_version(), **libraries, "code": _digest([*map(content_hash, folders)])}


def code_key() -> str:
    return _digest([versions(), [os.environ.get(name) for name in JAX_SETTINGS]])


def call_key(function: Callable[..., Any], arguments: Mapping[str, Any]) -> str:
    """Differs whenever the function, its source file, an argument, or a file that one names differs."""
    content = io.BytesIO()
    describer = _Describer(content, protocol=5)
    describer.fast = True  # no memo, so equal values give equal bytes whether or not they are one object
    try:
        describer.dump((function, sorted(arguments.items())))
    except (pickle.PicklingError, AttributeError) as error:
        raise TypeError(f"A cell or step needs a top-level function and plain arguments: {error}") from None
    return hashlib.sha256(content.getvalue()).hexdigest()[:32]


def content_hash(path: Path) -> str:
    """Of a file, or of the names and contents of a folder's files."""
    if path.is_file():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    entries = sorted(path.iterdir()) if path.is_dir() else []
    kept = [entry for entry in entries if not entry.name.startswith((".", "__pycache__"))]
    return _digest([(entry.name, content_hash(entry)) for entry in kept])


class _Describer(pickle.Pickler):
    """Pickles only to hash. A path, or a user's function or class, stands for its name and its file's content."""

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, Path):
            return f"{value} {content_hash(value)}"
        if not isinstance(value, FunctionType | type) or value.__module__.partition(".")[0] in PACKAGES:
            return None
        name = f"{value.__module__}.{value.__qualname__}"
        if value.__module__ != "__main__" or "<" in name:  # a worker has only copies of a script's functions
            pickle.dumps(value)  # refuses a closure or a lambda
        if source := getattr(sys.modules[value.__module__], "__file__", None):
            return f"{name} {content_hash(Path(source))}"
        # A function typed into a notebook may change at any time, so it is never reused.
        return os.urandom(16).hex() if isinstance(value, FunctionType) else name


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]
