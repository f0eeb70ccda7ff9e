"""TOML sections whose keys are matched in any letter case, and whose faults are named."""

import difflib
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from iclpde_errors import InputError

MAX_BYTES = 2**20
REQUIRED = object()
Keys = Mapping[str, Sequence[str]]  # the keys of each section, with "" for the top of the file


@dataclass(frozen=True)
class Section:
    path: Path
    name: str
    values: dict[str, Any]

    def section(self, name: str) -> "Section":
        return Section(self.path, name, self.values.get(name, {}))

    def where(self, key: str) -> str:
        return f"{self.path}, `{key}`" + (f" under [{self.name}]" if self.name else "")

    def wrong(self, key: str, needed: str) -> InputError:
        found = f"is {self.values[key]!r:.200}" if key in self.values else "is missing"
        return InputError(f"{self.where(key)} {found}, but it needs {needed}.")

    def get(self, key: str, kind: Any, needed: str, default: Any = REQUIRED) -> Any:
        if key not in self.values and default is not REQUIRED:
            return default
        value = self.values.get(key)
        if isinstance(value, bool) or not isinstance(value, kind):
            raise self.wrong(key, needed)
        return value.strip() if isinstance(value, str) else value

    def choice(self, key: str, choices: Sequence[str], default: Any) -> Any:
        if key not in self.values:
            return default
        for choice in choices:
            if str(self.values[key]).strip().lower() == choice.lower():
                return choice
        raise self.wrong(key, "one of " + ", ".join(f'"{choice}"' for choice in choices))

    def listed(self, key: str) -> list[Any]:
        """A list, where a single item stands for a list of one."""
        value = self.values.get(key, [])
        return value if isinstance(value, list) else [value]


def read_toml(path: Path, keys: Keys) -> Section:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give the path of a problem's TOML file.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} has {path.stat().st_size:,} bytes; the limit is {MAX_BYTES:,}.")
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, which TOML needs. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Put formulas and paths in straight quotes, as in "
            'known = "1", and write paths with /.'
        ) from None
    return Section(path, "", _matched(path, "", values, keys))


def _matched(path: Path, name: str, values: dict[str, Any], keys: Keys) -> dict[str, Any]:
    section, spellings = Section(path, name, values), {key.lower(): key for key in keys[name]}
    matched = {}
    for typed, value in values.items():
        key = spellings.get(typed.lower())
        if key is None:
            raise InputError(f"{section.where(typed)} is not a known key. {_hint(typed.lower(), name, keys)}")
        if key in matched:
            raise InputError(f"{section.where(key)} is given twice, in different letter case. Keep one.")
        if not name and key in keys:
            if not isinstance(value, dict):
                raise section.wrong(typed, f"to be a section: a line [{key}] above {', '.join(keys[key])}")
            value = _matched(path, key, value, keys)
        matched[key] = value
    return matched


def _hint(typed: str, name: str, keys: Keys) -> str:
    homes = [f"under [{home}]" if home else "above the first section" for home in keys if typed in keys[home]]
    if homes:
        return f"It belongs {' or '.join(homes)}."
    close = difflib.get_close_matches(typed, keys[name], n=1)
    return (f"Did you mean `{close[0]}`? " if close else "") + f"The keys here are {', '.join(keys[name])}."
