"""Results as JSON, exactly and without pickle. Every result passes through it, stored or not."""

import base64
import dataclasses
import io
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from iclpde.evidence import Evidence, Figure, Plot, Series, Table
from iclpde.files.output import write_text

CLASSES = {kind.__name__: kind for kind in (Evidence, Figure, Plot, Series, Table)}
DECODERS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "dict": dict,
    "bytes": base64.b64decode,
    "array": lambda content: np.load(io.BytesIO(content), allow_pickle=False),
}


def encode(value: Any) -> Any:
    """JSON's own values stand for themselves, and anything else is a one-entry object {kind: content}."""
    if isinstance(value, np.generic):
        return encode(value.item())
    if value is None or isinstance(value, bool | int | float | str):
        return str(value) if isinstance(value, str) else value  # not an enum's member
    if isinstance(value, list | range):
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value))}
    if isinstance(value, Mapping):
        return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    if hasattr(value, "__array__"):
        content = io.BytesIO()
        np.save(content, np.asarray(value), allow_pickle=False)
        return {"array": encode(content.getvalue())}
    if type(value) in CLASSES.values():
        return {type(value).__name__: [encode(getattr(value, f.name)) for f in dataclasses.fields(value)]}
    allowed = "numbers, text, bytes, arrays, lists, tuples, dicts and the classes of iclpde.evidence"
    raise TypeError(f"A cell or step returned a {type(value).__name__}, but only {allowed} can be stored.")


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    [(kind, content)] = value.items()
    return DECODERS[kind](decode(content)) if kind in DECODERS else CLASSES[kind](*decode(content))


def save(path: Path, fields: dict[str, Any]) -> None:
    write_text(path, json.dumps(fields))


def load(path: Path) -> dict[str, Any] | None:
    """None if there is no such file, or if a power cut left it incomplete."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError, ValueError:
        return None
