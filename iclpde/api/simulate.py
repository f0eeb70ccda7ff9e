"""`iclpde.simulate`."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conservation import cell_averages, solve
from conservation.records import MOST_COMPONENTS
from conservation.weno import Boundary
from iclpde.files.limits import MAX_VALUES
from iclpde.files.output import PathLike
from iclpde.files.ownership import owning
from iclpde.files.recognisers import is_record
from iclpde.files.records import Record, check_record_output, write_record
from iclpde.formula import CONSTANTS, FUNCTIONS, parse_formula
from iclpde_errors import InputError


def simulate(
    *,
    flux: str | Callable | Sequence[str],
    initial: str | Callable | Sequence[str | Callable] | ArrayLike,
    to: float,
    out: PathLike | None = None,
    cells: int | None = None,
    frames: int = 51,
    left: float = 0.0,
    length: float = 1.0,
    boundary: Boundary = "periodic",
    viscosity: float = 0.0,
    dt: float | None = None,
    source: str | Callable | Sequence[str] | None = None,
    components: str | Sequence[str] | None = None,
) -> Record:
    """Solve u_t + f(u)_x = viscosity u_xx + s(u). The record is written only if `out` is given.

    The options are those of `iclpde simulate --help`. `flux` may also be a function in jax.numpy, and `initial`
    a function of NumPy arrays, or the cell averages themselves. `cells` is their number, or else 100.
    For a system, each of `flux`, `initial` and `source` has an entry for each of the `components`.
    """
    options = dict(locals())
    names = _names(components, flux)
    starts = _entries(initial, "initial", names)
    if cells is None:
        cells = 100 if isinstance(starts[0], str) or callable(starts[0]) else np.size(starts[0])
    # Text and numbers are stored with the record. A Python function cannot be.
    options = {name: "; ".join(value) if _is_texts(value) else value for name, value in options.items()}
    settings = {
        name: value for name, value in (options | {"cells": cells, "out": None}).items() if np.isscalar(value)
    }
    f, s = _function(flux, "flux", names), source and _function(source, "source", names)
    starts = [parse_formula(start, ["x"]) if isinstance(start, str) else start for start in starts]
    if wrong := [np.shape(start) for start in starts if not callable(start) and np.shape(start) != (cells,)]:
        raise InputError(f"initial has shape {wrong[0]}, but needs an average for each of {cells} cells.")
    if not (0 < to < np.inf and 0 < length < np.inf and np.isfinite(left)):
        raise InputError(
            f"to is {to}, length {length}, left {left}. All must be finite, the first two positive."
        )
    if frames < 2 or cells < 5 or frames * cells > MAX_VALUES:
        raise InputError(
            f"Got {frames} frames of {cells} cells. A record needs at least 2 of 5, and at most {MAX_VALUES:,} values."
        )
    if out is not None:
        check_record_output(out)
    with owning({} if out is None else {Path(out): is_record}) as make_way:
        t, x = np.linspace(0, to, frames), left + (np.arange(cells) + 0.5) * length / cells
        u0 = np.array(
            [cell_averages(u, cells, left=left, length=length) if callable(u) else u for u in starts]
        )
        system = {"components": len(names)} if len(names) > 1 else {}
        options = {
            "length": length,
            "dt": dt,
            "boundary": boundary,
            "viscosity": viscosity,
            "source": s or None,
        }
        u = solve(u0 if system else u0[0], f, t, **options, **system)  # type: ignore[arg-type]
        record = Record(t, x, u, names=tuple(names) if system else ())
        if out is not None:
            make_way()
            write_record(out, record, settings=settings)
    return record


def _is_texts(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(entry, str) for entry in value)


def _split(value: str | Sequence[str]) -> list[str]:
    """Formulas come as a list, or in one text with semicolons between them."""
    return (value if isinstance(value, str) else ";".join(value)).split(";")


def _names(components: str | Sequence[str] | None, flux: Any) -> list[str]:
    if components is None:
        count = 1 if callable(flux) else len(_split(flux))
        names = [*"uvw", *[""] * count][:count]
    else:
        names = re.split(
            r"[\s,;]+", (components if isinstance(components, str) else ",".join(components)).strip()
        )
    fine = {name for name in names if name.isidentifier()} - {"t", "x", *CONSTANTS, *FUNCTIONS}
    if len(names) > MOST_COMPONENTS or len(fine) < len(names):
        raise InputError(
            f"A law has up to {MOST_COMPONENTS} components, each with a name of its own that is not t, x, e, pi or "
            f"that of a function. Got {len(names)}: {', '.join(names)}."
        )
    return names


def _entries(value: Any, option: str, names: list[str]) -> list[Any]:
    """One for each component."""
    is_text = isinstance(value, str) or _is_texts(value)
    entries = _split(value) if is_text else [value] if len(names) == 1 or callable(value) else list(value)
    if len(entries) != len(names):
        raise InputError(
            f"{option} has {len(entries)} entries, but needs one for each of {', '.join(names)}."
        )
    return entries


def _function(value: Any, option: str, names: list[str]) -> Callable[..., Any]:
    if callable(value):
        return value
    formulas = [parse_formula(text, names) for text in _entries(value, option, names)]
    return formulas[0] if len(names) == 1 else lambda *u: [formula(*u) for formula in formulas]
