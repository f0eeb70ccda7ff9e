"""Finds claims by id or glob: the package's own, and those in a user's Python file."""

import difflib
import hashlib
import re
import sys
import traceback
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from types import ModuleType

from iclpde.claim import Claim
from iclpde.claims import all_claims
from iclpde_errors import InputError

# Topics in reading order, with their headings in the report. Any other topic follows, under its own name.
TOPICS = {
    **dict.fromkeys(["galerkin", "encoder", "predict"], "Elliptic problems and their weak-form systems"),
    **dict.fromkeys(["richardson", "attention", "softmax", "jacobi", "pipeline"], "Constructed transformers"),
    "rate": "Error rates and bounds",
    **dict.fromkeys(["kernel", "trained", "baseline"], "Kernels, trained transformers and the baseline"),
    **dict.fromkeys(["weno", "fields", "flux"], "Conservation laws and flux identification"),
    "icon": "In-context operator networks",
}


def select_claims(patterns: Sequence[str] = (), source: Path | None = None) -> list[Claim]:
    """The claims that match any pattern, from `source` if it is given. "weno" means "weno.*"."""
    claims = sorted(all_claims(), key=_position) if source is None else _claims_in(source)
    ids = [claim.id for claim in claims]
    for name in ids:
        if ids.count(name) > 1 or not re.fullmatch(r"\w[\w.-]*", name):
            raise InputError(f"The claim id {name!r} must be unique, and made of letters, digits and . _ -")
    chosen: set[str] = set()
    for pattern in patterns:
        glob = pattern.lower()
        found = [name for name in ids if fnmatchcase(name.lower(), glob)]
        found = found or [name for name in ids if name.lower().startswith(f"{glob}.")]
        if not found:
            close = difflib.get_close_matches(glob, ids + sorted({claim.topic for claim in claims}))
            hint = f"Did you mean {' or '.join(close)}? " if close else ""
            raise InputError(f"No claim matches {pattern!r}. {hint}`iclpde claims` lists them all.")
        chosen.update(found)
    return [claim for claim in claims if claim.id in chosen or not patterns]


def _position(claim: Claim) -> int:
    return [*TOPICS, claim.topic].index(claim.topic)


def _claims_in(source: Path) -> list[Claim]:
    """Runs the file as a module, which steps and dataclasses need. An unchanged file runs once per process."""
    try:
        code = source.read_bytes()
    except OSError as error:
        raise InputError(f"{source}: {error.strerror}. Give a Python file that defines CLAIMS.") from None
    name = f"iclpde_claims_{hashlib.sha256(bytes(source.resolve()) + code).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(source.resolve())
        try:
            exec(compile(code, module.__file__, "exec"), vars(module))
        except Exception as error:
            del sys.modules[name]
            frames = traceback.extract_tb(error.__traceback__)
            place = "".join([f", line {f.lineno}" for f in frames if f.filename == module.__file__][-1:])
            raise InputError(f"{source}{place}: {type(error).__name__}: {error}") from error
    claims = getattr(sys.modules[name], "CLAIMS", None)
    if not (isinstance(claims, list | tuple) and claims and all(isinstance(c, Claim) for c in claims)):
        raise InputError(f"{source} must define CLAIMS, a list of one or more iclpde.claim.Claim.")
    return list(claims)
