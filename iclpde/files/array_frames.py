"""Finds t, x and u among a file's arrays, whichever way round they are stored."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from iclpde.files.arrays import Stored, as_numbers, open_arrays
from iclpde.files.frames import Axis, Frames, best_named, choose_sample, spaced
from iclpde.files.layout import Layout
from iclpde_errors import InputError

AXES_BY_NAME = {"usol": "xt", "tensor": "tx", "data": "tx"}  # the conventions of PINNs and PDEBench
OPTIONS = {"t": "--time, or give --dt", "x": "--position, or give --dx", "u": "--array"}


def frames_in_arrays(path: Path, sample: int | None, layout: Layout) -> Frames:
    """A system's components are the arrays that `layout`, or else the file's entry "components", lists."""
    with open_arrays(path) as arrays:
        keys, listed = [a.key for a in arrays], layout.array or _text(arrays, "components")
    names = tuple(re.split(r"\s*[,;]\s*", listed))
    if len(names) < 2 or listed in keys:
        return _one_component(path, sample, layout)
    parts = [_one_component(path, sample, replace(layout, array=name)) for name in names]
    if len({part.u.shape for part in parts}) > 1:
        raise InputError(
            f"{path}: the arrays {listed} differ in shape, so they are not one record's components."
        )
    u, source = np.stack([part.u for part in parts], axis=1), "; ".join(part.source for part in parts)
    return replace(parts[0], u=u, source=source, names=names)


def _text(arrays: list[Stored], key: str) -> str:
    return next((str(a.read().astype(str).ravel()[0]) for a in arrays if a.key.lower() == key), "")


def _one_component(path: Path, sample: int | None, layout: Layout) -> Frames:
    with open_arrays(path) as arrays:
        numbered = [a for a in arrays if re.match(r"\d+/", a.name)]  # PDEBench has a group per sample
        if groups := sorted({a.name.split("/")[0] for a in numbered}, key=int):
            group, sample = groups[choose_sample(path, sample, len(groups))], None
            arrays = [a for a in arrays if a not in numbered or a.name.startswith(f"{group}/")]
        t, x, u = _roles(path, arrays, layout)
        values, dims = _one_sample(u, sample, [a.key for a in (t, x) if a])
        (times, t_along), (positions, x_along) = _coordinate(t, dims), _coordinate(x, dims)
        stored = _text(arrays, "axes")

    sizes = {"t": len(times.values), "x": len(positions.values)}  # 0 where a spacing stands in
    if layout.axes != "x,t" and values.shape == (sizes["t"] - 1, sizes["x"]) != values.shape[::-1]:
        times, sizes["t"] = replace(times, values=times.values[:-1]), len(values)  # PDEBench lists one more
    shown = "tx" if t_along == 0 or x_along == 1 else "xt" if t_along == 1 or x_along == 0 else ""
    hints = [stored.lower(), shown, AXES_BY_NAME.get(u.key.lower(), ""), "" if t or x else "tx"]
    axes = _orientation(u, values.shape, sizes, layout.axes, hints)
    values = values if axes == "tx" else values.T
    times = times if layout.dt is None else spaced("t", len(values), layout.dt)
    positions = positions if layout.dx is None else spaced("x", len(values.T), layout.dx)
    return Frames(times, positions, values, f"array {u.name!r}, stored as {','.join(axes)}")


def _orientation(u: Stored, shape: tuple, sizes: dict[str, int], stated: str | None, hints: list[str]) -> str:
    """Either "tx" or "xt": as stated, or by the first hint that fits the shape, or the only way that does."""
    fitting = [a + b for a, b in ("tx", "xt") if sizes[a] in (0, shape[0]) and sizes[b] in (0, shape[1])]
    for hint in [stated] if stated else hints + fitting * (len(fitting) == 1):
        if (way := re.sub("[^tx]", "", hint)) in fitting:
            return way
    where = f"{u.path}: {u.name!r}"
    if len(fitting) == 2:
        raise InputError(
            f"{where} could be stored either way round. Give --axes t,x if each row is a time, or x,t."
        )
    raise InputError(
        f"{where} has the shape {u.shape}, which does not fit {sizes['t'] or 'the'} times and "
        f"{sizes['x'] or 'the'} positions{f' as --axes {stated}' if stated else ''}."
    )


def _roles(path: Path, arrays: list[Stored], layout: Layout) -> tuple[Stored | None, Stored | None, Stored]:
    """The arrays t, x and u. A NetCDF file's own coordinates come before whatever else has their names."""

    def find(role: str, stated: str | None, tiers: list[list[Stored]], others: list[Stored]) -> Stored:
        """The stated one; or the best named in the first of the `tiers` that has one; or the only other."""
        named = ([tier[k] for k in best_named(dict(enumerate(a.key for a in tier)), role)] for tier in tiers)
        found = next(filter(None, named), others)
        if stated:
            found = [a for a in arrays if stated in (a.name, a.key)]
        if len(found) == 1:
            return found[0]
        listed = ", ".join(repr(array.name) for array in (found or arrays)[:12]) or "none"
        has = f"several arrays that could be {role}" if found else f"no array named {stated or role}; it has"
        raise InputError(f"{path} has {has}: {listed}. Name it with {OPTIONS[role]}.")

    bounds = {np.array(a.attrs.get("bounds", "")).astype(str).item() for a in arrays}
    matrices = [a for a in arrays if sum(size > 1 for size in a.shape) > 1 and a.key not in bounds]
    vectors = [a for a in arrays if a not in matrices]
    dims = {dim for a in matrices if layout.array in (None, a.name, a.key) for dim in a.dims}
    coordinates = [a for a in vectors if a.key in dims and a.shape != (1,)]
    dated = [a for a in vectors if " since " in str(a.attrs.get("units"))]
    t = find("t", layout.time, [coordinates, vectors, arrays], dated) if layout.dt is None else None
    spatial = [a for a in coordinates if a is not t]
    tiers = [spatial] if spatial else [vectors, arrays]
    x = find("x", layout.position, tiers, spatial) if layout.dx is None else None
    rest = [a for a in arrays if a not in (t, x)]
    return t, x, find("u", layout.array, [rest], [a for a in matrices if a in rest])


def _one_sample(u: Stored, sample: int | None, coordinates: list[str]) -> tuple[np.ndarray, list[str]]:
    """The matrix, and the names of its axes. The samples' axis is the first, unless names show otherwise."""
    axes = [k for k, dim in enumerate(u.dims) if dim in coordinates]
    if len(axes) != 2:
        single_channel = len(u.shape) > 2 and u.shape[-1] == 1
        axes = list(range(len(u.shape) - single_channel))[-2:]
    extra = [size for k, size in enumerate(u.shape) if k not in axes and size != 1]
    if len(axes) < 2 or len(extra) > 1:
        raise InputError(
            f"{u.path}: {u.name!r} has the shape {u.shape}, but a record is one value per time and position."
        )
    chosen = choose_sample(u.path, sample, extra[0] if extra else 1)
    index = tuple(slice(None) if k in axes else chosen * (size > 1) for k, size in enumerate(u.shape))
    return u.numbers(index, gaps=True), [u.dims[k] for k in axes if u.dims]


def _coordinate(array: Stored | None, dims: list[str]) -> tuple[Axis, int]:
    """A vector, empty if there is none, and the axis of u that its name or its mesh grid shows (else -1)."""
    if array is None:
        return Axis(np.empty(0), str, ""), -1
    values, source = np.squeeze(array.read()), f"array {array.name!r}"
    if values.dtype.kind in "mM":
        source += f", as seconds from {values.min()}"
        values = (values - values.min()) / np.timedelta64(1, "s")
    values, axis = as_numbers(np.asarray(values), f"{array.path}: {array.name!r}"), -1
    if values.ndim == 2:
        axis = 0 if np.all(values == values[:, :1]) else 1 if np.all(values == values[0]) else -1
        values = values if axis < 0 else values.take(0, 1 - axis)
    axis = dims.index(array.key) if array.key in dims else axis
    if values.ndim > 1:
        raise InputError(f"{array.path}: {array.name!r} has the shape {array.shape}, but must be a vector.")
    return Axis(values.ravel(), lambda index: f"{array.path}, {array.name}[{index}]", source), axis
