"""Building prompts from records, and the change of variables (Yang and Osher, sections 2.4 and 2.6.1).

An example is a pair of frames: a condition, and its quantity of interest (QoI) one stride later. A prompt is a few
examples and a question, which is a condition whose QoI is wanted.
"""

from collections.abc import Sequence
from typing import Any, get_args

import jax
import numpy as np
from numpy.typing import ArrayLike

from conservation.weno import Boundary
from iclpde_errors import InputError

LEAST_CELLS = 8


def as_array(values: Any, name: str) -> np.ndarray:
    """`values` as a NumPy array. Masked and traced arrays are refused, since converting them loses information."""
    parts = values if isinstance(values, list | tuple) else [values]
    if any(np.ma.is_masked(part) for part in parts):
        raise InputError(f"Found masked values in {name}, but every cell needs a number. Fill them in first.")
    try:
        return np.asarray(values)
    except jax.errors.TracerArrayConversionError:
        raise InputError(
            f"JAX is tracing {name}, but only `solve` runs under jit, vmap and grad. Pass plain arrays, "
            "with leading axes for a batch."
        ) from None


def real_values(values: Any, name: str) -> np.ndarray:
    u = as_array(values, name)
    if u.dtype.kind not in "fiu" or not np.isfinite(u).all():
        raise InputError(f"Found NaN, infinite or non-real values in {name}; every cell needs a number.")
    return u


def require_counts(**counts: Any) -> None:
    for name, count in counts.items():
        if not isinstance(count, int | np.integer) or count < 1:
            raise InputError(f"{name} is {count!r}, but it must be a whole number of at least 1.")


def examples(
    records: ArrayLike | Sequence[ArrayLike],
    stride: int = 1,
    *,
    reverse: bool = False,
    count: int | None = None,
    rng: np.random.Generator | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Conditions and QoIs that are `stride` frames apart, each (..., examples, cells).

    `records` is one (..., frames, cells) array in time order, or a list of them that obey the same law. With
    `count`, only so many pairs are kept: at random with `rng`, else evenly spread and ending on the last.
    """
    require_counts(stride=stride, count=1 if count is None else count)
    several = isinstance(records, list | tuple) and len(records) > 0 and np.ndim(records[0]) >= 2
    arrays = [as_array(record, "a record") for record in (records if several else [records])]  # type: ignore[union-attr]
    shapes = [array.shape for array in arrays]
    if min(map(len, shapes)) < 2 or len({(*shape[:-2], shape[-1]) for shape in shapes}) > 1:
        raise InputError(
            f"The records have the shapes {shapes}, but must be (..., frames, cells), alike in all but frames."
        )
    if stride >= (frames := max(shape[-2] for shape in shapes)):
        raise InputError(f"The stride is {stride} frames, but must be below the {frames} of a record.")
    arrays = [array[..., ::-1, :] if reverse else array for array in arrays]
    starts = [(array, frame) for array in arrays for frame in range(array.shape[-2] - stride)]
    if count is not None and count < len(starts):
        spread = np.linspace(len(starts) - 1, 0, count).round().astype(int)[::-1]
        kept = spread if rng is None else rng.choice(len(starts), count, replace=False)
        starts = [starts[k] for k in kept]
    conditions = np.stack([array[..., frame, :] for array, frame in starts], axis=-2)
    return conditions, np.stack([array[..., frame + stride, :] for array, frame in starts], axis=-2)


def change_of_variables(frames: Any, radius: Any = 1.0) -> tuple[Any, Any]:
    """The (centre, unit) for which v = (u - centre) / unit maps (..., frames, cells) onto [-radius, radius].

    Both are (..., 1, 1). NumPy and JAX arrays work alike.
    """
    low, high = frames.min(axis=(-2, -1), keepdims=True), frames.max(axis=(-2, -1), keepdims=True)
    return (high + low) / 2, (high - low + (high == low)) / (2 * radius)  # flat data get a range of 1


def checked(
    conditions: ArrayLike,
    qois: ArrayLike,
    question: ArrayLike | None = None,
    *,
    boundary: str | None = None,
    batched: bool = True,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The prompt as arrays, or an error that names what is wrong with it."""
    conditions, qois = real_values(conditions, "the conditions"), real_values(qois, "the QoIs")
    if conditions.shape != qois.shape or qois.ndim < 2 or (qois.ndim > 3 and not batched):
        raise InputError(
            f"The conditions have shape {conditions.shape} and the QoIs {qois.shape}, but both must be "
            f"({'..., ' * batched}examples, cells). conservation.examples cuts them from a record."
        )
    if not qois.size or qois.shape[-1] < LEAST_CELLS:
        raise InputError(
            f"The examples have shape {qois.shape}; at least one of {LEAST_CELLS} cells or more is needed."
        )
    question = qois[..., -1, :] if question is None else real_values(question, "the question")
    if question.shape[-1:] != qois.shape[-1:] or not question.size:
        raise InputError(
            f"The question has shape {question.shape}, but needs the examples' {qois.shape[-1]} cells."
        )
    require_boundary(boundary)
    return conditions, qois, question


def require_boundary(boundary: str | None) -> None:
    if boundary not in (None, *get_args(Boundary)):
        raise InputError(f"boundary is {boundary!r}, but must be 'periodic', 'open', or None to detect it.")
