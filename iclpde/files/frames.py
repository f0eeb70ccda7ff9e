"""Finds t, x and u in a sheet of text or among a file's arrays, whichever way round they are stored."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from iclpde.files.arrays import Stored, open_arrays
from iclpde.files.numerals import decimal_mark, is_number
from iclpde.files.sheets import Sheet, read_sheet, row_values
from iclpde.files.tables import has_index
from iclpde_errors import InputError

NAMES = {
    "t": ("t", "tt", "time", "times", "t-coordinate"),
    "x": ("x", "xx", "position", "positions", "x-coordinate"),
    "u": ("u", "uu", "usol", "tensor", "data"),
}
AXES_BY_NAME = {"usol": "xt", "tensor": "tx", "data": "tx"}  # the conventions of PINNs and PDEBench


@dataclass(frozen=True)
class Frames:
    """u (len(t), len(x)) in the file's order. `locate_t(i)` and `locate_x(j)` say where each one stands."""

    t: np.ndarray
    x: np.ndarray
    u: np.ndarray
    locate_t: Callable[[int], str]
    locate_x: Callable[[int], str]


def frames_in_text(path: Path) -> Frames:
    sheet = read_sheet(path)
    skip = int(
        has_index(sheet) and any(_axis_named(cell) for _, cells in sheet.headers for cell in cells[1:3])
    )
    for _, cells in sheet.headers:
        axes = [_axis_named(cell) for cell in cells[skip : skip + 4]]
        if len(axes) == 3 and axes.count("t") == axes.count("x") == 1:
            return _from_columns(
                path, sheet, *(sheet.values[:, skip + axes.index(a)] for a in ("t", "x", None))
            )
    for row, cells in reversed(sheet.headers):
        labels = [re.sub(r"^\s*[xtXT]\s*=", "", cell) for cell in cells[skip + 1 :]]
        if labels and sum(map(is_number, labels)) > len(labels) / 2:
            return _from_matrix(path, sheet, (row, [cells[skip], *labels]), skip)
    raise InputError(
        f"{path}, row {sheet.rows[0]}: these {sheet.values.shape[1]} numbers have no header as wide that "
        "gives the positions. A record starts with t and then each cell's x, as in t,0.005,0.015,..."
    )


def _axis_named(cell: str) -> str | None:
    """Reads "t", "Time (s)" and "t \\ x" as t."""
    word = re.match(r"\W*([a-z]*)(?![a-z]|\s*=|_?\d)", cell.lower())
    return next((axis for axis in "tx" if word and word[1] in NAMES[axis]), None)


def _from_matrix(path: Path, sheet: Sheet, header: tuple[int, list[str]], skip: int) -> Frames:
    row, (corner, *labels) = header
    column = sheet.first_column + skip + 1
    across = np.array(row_values(path, (row, labels), decimal_mark(labels) or sheet.mark, column))
    down, values = sheet.values[:, skip], sheet.values[:, skip + 1 :]

    def in_rows(index: int) -> str:
        return f"{path}, row {sheet.rows[index]}"

    def in_header(index: int) -> str:
        return f"{path}, row {row}, column {column + index}"

    match _axis_named(corner):
        case "t":
            return Frames(down, across, values, in_rows, in_header)
        case "x":
            return Frames(across, down, values.T, in_header, in_rows)
    raise InputError(
        f"{path}, row {row}: the header starts with {corner.strip()!r}, so the rows could be times or "
        "positions. Write t there if each row is a time, or x if each row is a position."
    )


def _from_columns(path: Path, sheet: Sheet, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> Frames:
    """One row per point, with the columns t, x and u."""
    times, first_t, frame = np.unique(t, return_index=True, return_inverse=True)
    positions, first_x, cell = np.unique(x, return_index=True, return_inverse=True)
    slots, first = np.unique(frame * len(positions) + cell, return_index=True)
    if len(slots) < len(u):
        again = np.setdiff1d(np.arange(len(u)), first)[0]
        raise InputError(
            f"{path}, row {sheet.rows[again]}: t = {t[again]:.10g}, x = {x[again]:.10g} appears twice. "
            "Remove one."
        )
    if len(slots) < len(times) * len(positions):
        i, j = divmod(int(np.sum(slots == np.arange(len(slots)))), len(positions))
        raise InputError(
            f"{path}: the frame that starts in row {sheet.rows[first_t[i]]} (t = {times[i]:.10g}) has no "
            f"value at x = {positions[j]:.10g}. Gaps cannot be read: every frame needs every position."
        )
    return Frames(
        times,
        positions,
        u[first].reshape(len(times), -1),
        lambda index: f"{path}, row {sheet.rows[first_t[index]]}",
        lambda index: f"{path}, row {sheet.rows[first_x[index]]}",
    )


def frames_in_arrays(path: Path, sample: int | None) -> Frames:
    with open_arrays(path) as arrays:
        groups = sorted(
            {array.name.split("/")[0] for array in arrays if re.match(r"\d+/", array.name)}, key=int
        )
        if groups:  # a numbered group per sample
            chosen = groups[choose_sample(path, sample, len(groups))]
            arrays = [a for a in arrays if a.name.startswith(f"{chosen}/") or not re.match(r"\d+/", a.name)]
            sample = None
        t, x = _find(path, arrays, "t"), _find(path, arrays, "x")
        u = _find(path, [array for array in arrays if array not in (t, x)], "u")
        values = _one_sample(u, sample)
        (times, t_axis), (positions, x_axis) = _coordinate(t), _coordinate(x)
        stated = next((str(a.read().astype(str).ravel()[0]) for a in arrays if _key(a) == "axes"), "")

    shapes = {"tx": (len(times), len(positions)), "xt": (len(positions), len(times))}
    fitting = [axes for axes, shape in shapes.items() if shape == values.shape]
    if len(fitting) == 2:
        meshed = {(0, 1): "tx", (1, 0): "xt"}.get((t_axis, x_axis))
        known = re.sub("[^tx]", "", stated.lower()) or meshed or AXES_BY_NAME.get(_key(u))
        if known not in shapes:
            raise InputError(
                f"{path}: t and x both have {len(times)} values, so {u.name!r} could be stored either way "
                "round. Add the variable axes = 't,x' if each row is a time, or 'x,t' if each is a position."
            )
        fitting = [known]
    elif not fitting and values.shape == (len(times) - 1, len(positions)):
        times, fitting = times[:-1], ["tx"]  # PDEBench lists the time of a frame that it does not store
    elif not fitting:
        raise InputError(
            f"{path}: {u.name!r} has the shape {u.shape}, but {len(times)} times and {len(positions)} "
            f"positions need {shapes['tx']} or {shapes['xt']}, after an axis of samples if there is one."
        )
    return Frames(
        times,
        positions,
        values if fitting == ["tx"] else values.T,
        lambda index: f"{path}, {t.name}[{index}]",
        lambda index: f"{path}, {x.name}[{index}]",
    )


def choose_sample(path: Path, sample: int | None, count: int) -> int:
    if sample is None and count == 1:
        return 0
    if sample is None or not 0 <= sample < count:
        held = f"{count} samples, numbered 0 to {count - 1}" if count != 1 else "one sample, numbered 0"
        raise InputError(f"{path} holds {held}. Choose with --sample, or for a reference --reference-sample.")
    return sample


def _key(array: Stored) -> str:
    return array.name.rpartition("/")[2].strip().lower()


def _find(path: Path, arrays: list[Stored], role: str) -> Stored:
    """By name, in any letter case. u may also be the only matrix there is."""
    matrices = [array for array in arrays if sum(size > 1 for size in array.shape) > 1]
    found = [array for array in arrays if _key(array) in NAMES[role]] or (matrices if role == "u" else [])
    found = [array for array in found if array.name == role] or found
    if len(found) != 1:
        listed = ", ".join(repr(array.name) for array in (found or arrays)[:12]) or "none"
        problem = f"several arrays that could be {role}" if found else f"no array named {role}; it has"
        raise InputError(f"{path} has {problem}: {listed}. A record needs arrays named t, x and u.")
    return found[0]


def _one_sample(u: Stored, sample: int | None) -> np.ndarray:
    shape = u.shape[:-1] if len(u.shape) > 2 and u.shape[-1] == 1 else u.shape  # a single channel
    if len(shape) not in (2, 3):
        raise InputError(
            f"{u.path}: {u.name!r} has the shape {u.shape}, but a record is one value per time and position."
        )
    index = choose_sample(u.path, sample, shape[0] if len(shape) == 3 else 1)
    return u.numbers(index if len(shape) == 3 else None).reshape(shape[-2:])


def _coordinate(array: Stored) -> tuple[np.ndarray, int]:
    """A vector, and the axis along which it varies if it was stored as a mesh grid (else -1)."""
    values = np.squeeze(array.numbers())
    if values.ndim <= 1:
        return values.ravel(), -1
    for axis, lines in enumerate((values.T, values)):
        if values.ndim == 2 and np.all(lines == lines[0]):
            return lines[0], axis
    raise InputError(f"{array.path}: {array.name!r} has the shape {array.shape}, but must be a vector.")
