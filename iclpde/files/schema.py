"""The keys of a problem file. They are matched in any letter case."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from iclpde.files.limits import check_file
from iclpde_errors import InputError

MAX_BYTES = 2**20
MAX_COEFFICIENTS = 2000
Formula = str | int | float
Count = Annotated[int, Meta(gt=0)]


class Section(Struct, frozen=True, forbid_unknown_fields=True, rename=str.lower):
    pass


class Expansion(Section, frozen=True):
    """A field: the known part, plus an unknown coefficient times each mode, region and block.

    With `field`, the sum also has an unknown value at each node. With `log`, its exponential multiplies the known part.
    """

    known: Formula | None = None
    modes: list[Formula] | Formula = []
    regions: list[str | int] | str | int = []
    blocks: list[Count] | Count = []
    range: list[float | list[float]] | None = None
    log: bool | None = None
    field: bool = False

    @property
    def has_modes(self) -> bool:
        return bool(listed(self.modes) or listed(self.regions) or listed(self.blocks))


class Loads(Section, frozen=True):
    modes: Annotated[int, Meta(ge=0, le=MAX_COEFFICIENTS)] | list[Formula] | str | float = 16
    mean: Formula = 0


class BoundaryEntry(Section, frozen=True):
    """A list has an item for each pair, and `new` then has one for each case to predict."""

    where: Formula | None = None
    tag: list[str | int] | str | int | None = None
    value: Annotated[list[Formula], Meta(min_length=1)] | Formula | None = None
    flux: Annotated[list[Formula], Meta(min_length=1)] | Formula | None = None
    transfer: Formula | None = None
    new: list[Formula] | Formula | None = None


class PointEntry(Section, frozen=True):
    at: list[float] | float
    rate: Annotated[list[float], Meta(min_length=1)] | float
    new: list[float] | float | None = None


class Noise(Section, frozen=True):
    on: Annotated[str, Meta(pattern=r"^\s*[fuFU]\s*$")] = "f"
    level: Annotated[float, Meta(ge=0, le=1e300)] = 0.01


class TableEntry(Section, frozen=True):
    """A table, and whatever is said about how to read it."""

    file: Any
    sheet: str | None = None
    array: str | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    columns: list[str] = []
    label: str | None = None
    transpose: bool | None = None


class Data(Section, frozen=True):
    """Each is a file's name, a `TableEntry`, a list, or from Python an array."""

    f: Any = None
    u: Any = None
    sensors: Any = None
    noise: Any = None
    new_f: Any = None


class Keys(Section, frozen=True):
    mesh: Any
    cells: int | None = None
    element: str | None = None
    tags: str | None = None
    a: Expansion | None = None
    V: Expansion = Expansion()
    source: Expansion = Expansion()
    boundary: list[BoundaryEntry] = []
    point: list[PointEntry] = []
    loads: Loads = Loads()
    noise: Noise = Noise()
    data: Data = Data()


SECTIONS: dict[str, type[Section]] = {"": Keys, "loads": Loads, "noise": Noise, "data": Data}
SECTIONS |= dict.fromkeys(("a", "V", "source"), Expansion)
SECTIONS |= {"[boundary]": BoundaryEntry, "[point]": PointEntry}


def read_toml(path: Path) -> dict[str, Any]:
    check_file(path, MAX_BYTES)
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, which TOML needs. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Put formulas and paths in straight quotes, as in "
            'known = "1", and write paths with /.'
        ) from None


def validated[S: Section](values: Mapping[str, Any], kind: type[S], source: str) -> S:
    try:
        return msgspec.convert(_in_lower_case(values, source), kind, strict=False)
    except msgspec.ValidationError as error:
        fault, _, at = str(error).partition(" - at ")
        names = re.findall(r"\.(\w+)", at)
        path = ["V" if name == "v" else name for name in names]
        path[:1] = [f"[{name}]" if f"[{name}]" in SECTIONS else name for name in path[:1]]
        match fault.split("`"):
            case ["Object missing required field ", key, ""]:
                message = f"{where(source, key, *path)} is missing."
            case ["Object contains unknown field ", key, *_]:
                hint = _hint(key, SECTIONS[path[0]] if path else kind)
                message = f"{where(source, key, *path)} is not a known key. {hint}"
            case ["Expected ", "array", ", got ", "object", ""] if len(path) == 1:
                message = (
                    f"{source}: write [{path[0]}] with two pairs of brackets, since there may be several."
                )
            case _:
                message = f"{where(source, path[-1], *path[:-1])}: {fault.replace(' | null', '')}."
        raise InputError(message) from None


def where(source: str, key: str, section: str = "") -> str:
    return f"{source}, `{key}`" + f" under [{section}]" * bool(section)


def listed(value: Any) -> list[Any]:
    """A single item stands for a list of one."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _in_lower_case(values: Mapping[str, Any], source: str) -> dict[str, Any]:
    lowered: dict[str, Any] = {}
    for key, value in values.items():
        if str(key).lower() in lowered:
            raise InputError(f"{where(source, key)} is given twice, in different letter case. Keep one.")
        if isinstance(value, list | tuple) and any(isinstance(item, Mapping) for item in value):
            value = [_in_lower_case(item, source) if isinstance(item, Mapping) else item for item in value]
        lowered[str(key).lower()] = _in_lower_case(value, source) if isinstance(value, Mapping) else value
    return lowered


def _hint(typed: str, kind: type[Section]) -> str:
    homes = [name for name, other in SECTIONS.items() if typed in other.__struct_encode_fields__]
    if homes and kind is not TableEntry:
        return f"It belongs {' or '.join(f'under [{name}]' if name else 'above the first section' for name in homes)}."
    close = difflib.get_close_matches(typed, kind.__struct_fields__, n=1)
    guess = f"Did you mean `{close[0]}`? " if close else ""
    return f"{guess}The keys here are {', '.join(kind.__struct_fields__)}."
