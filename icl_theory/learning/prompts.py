"""Checks the arrays that users bring, and takes the padding off their prompts."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from icl_theory.learning.span import Pairs
from iclpde_errors import InputError

FARTHEST = 1e40  # times the unit of the training data. Larger values would overflow


def checked_pairs(
    f: ArrayLike, u: ArrayLike, points: tuple[int, int] | None = None, *, single: bool = False
) -> list[Pairs]:
    """Each task's pairs, without repeats and without those that are all NaN or masked.

    `points` are the sizes that one f and one u must have. A `single` task has no axis of tasks.
    """
    loads, solutions = _real("f", f), _real("u", u)
    axes = ["tasks", "pairs"][single:]
    fitting = loads.ndim == len(axes) + 1 and loads.shape[:-1] == solutions.shape[:-1]
    if not (fitting and (single or len(loads)) and loads.shape[-1] and solutions.shape[-1]):
        hint = " For one task, (pairs, points) will do." if points and not single else ""
        raise InputError(
            f"f and u have the shapes {loads.shape} and {solutions.shape}, but both must be ({', '.join(axes)}, "
            f"points), with the same {' and '.join(axes)}.{hint}"
        )
    if single:
        loads, solutions = loads[None], solutions[None]
    if points and (loads.shape[2], solutions.shape[2]) != points:
        raise InputError(
            f"f and u have {loads.shape[2]} and {solutions.shape[2]} points, but the model was trained on "
            f"{points[0]} and {points[1]}."
        )
    padding = np.isnan(loads).all(2) & np.isnan(solutions).all(2)
    for name, values in [("f", loads), ("u", solutions)]:
        if (faulty := ~np.isfinite(values).all(2) & ~padding).any():
            task, pair = np.argwhere(faulty)[0]
            raise InputError(
                f"{name} is NaN or infinite in pair {pair}{f' of task {task}' * (not single)}, counting from 0. Only a "
                "pair whose f and u are all NaN is taken as padding."
            )
    return [_distinct(f, u, ~pad) for f, u, pad in zip(loads, solutions, padding, strict=True)]


def _distinct(f: NDArray, u: NDArray, real: NDArray) -> Pairs:
    """A repeated pair says nothing new, and would count as if it did."""
    first = {f[k].tobytes() + u[k].tobytes(): k for k in np.flatnonzero(real)}
    kept = list(first.values())
    return (f, u) if len(kept) == len(f) else (f[kept], u[kept])


def checked_queries(new_f: ArrayLike, tasks: int | None, points: int) -> NDArray:
    """(tasks, queries, points). With `tasks` None, `new_f` has no axis of tasks."""
    queries, leading = _real("new_f", new_f), () if tasks is None else (tasks,)
    if queries.ndim != len(leading) + 2 or queries.shape[:-2] != leading or queries.shape[-1] != points:
        needed = ", ".join(map(str, [*leading, "queries", points]))
        raise InputError(f"new_f has the shape {queries.shape}, but with these pairs it must be ({needed}).")
    if not np.isfinite(queries).all():
        raise InputError(
            f"new_f is NaN or infinite at the index {np.argwhere(~np.isfinite(queries))[0].tolist()}."
        )
    return queries[None] if tasks is None else queries


def unit_of(arrays: Iterable[NDArray]) -> float:
    """A power of 2 that keeps the squares of these values far from overflow and underflow. Mostly it is 1."""
    exponent = np.frexp(max(abs(array).max() for array in arrays))[1]
    return 2.0 ** (64 * min(round(exponent / 64), 15))


def in_unit(name: str, values: NDArray, unit: float) -> NDArray:
    if abs(values).max(initial=0) / FARTHEST > unit:
        raise InputError(
            f"{name} reaches {abs(values).max():.2g}, which is far beyond the training data. Give it in their units."
        )
    return values if unit == 1 else values / unit


def _real(name: str, values: ArrayLike) -> NDArray:
    try:
        array = np.ma.asarray(values)
    except ValueError:
        raise InputError(
            f"{name} has rows of different lengths. Pad short prompts with pairs that are all NaN."
        ) from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} has the type {array.dtype}, but it must hold real numbers.")
    return np.ma.filled(array.astype(float, copy=False), np.nan)
