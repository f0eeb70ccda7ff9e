"""`predict`: one call for every method, and the paper's recursive scheme on top of it."""

import math
import os
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import ArrayLike

from conservation.cautions import ForecastWarning, cautions
from conservation.grids import resample
from conservation.identification import identify
from conservation.identification.runs import runs_in
from conservation.prompts import checked, examples, real_values, require_counts
from conservation.weno import Boundary
from iclpde_errors import InputError

if TYPE_CHECKING:
    from conservation.training.checkpoints import Checkpoint


class Predictor(Protocol):
    """`predict` with its method chosen."""

    def __call__(
        self, conditions: np.ndarray, qois: np.ndarray, question: np.ndarray, *, steps: int, reverse: bool
    ) -> np.ndarray: ...


def predict(
    conditions: ArrayLike,
    qois: ArrayLike,
    question: ArrayLike,
    *,
    method: "str | os.PathLike[str] | Checkpoint" = "flux",
    steps: int = 1,
    reverse: bool = False,
    boundary: Boundary | None = None,
    radius: float | None = 1.0,
) -> np.ndarray:
    """(..., examples, cells) twice and (..., cells) -> (..., steps, cells), each step one stride of the examples.

    `method` is "flux" for flux identification, "icon" or "icon-cubic" for a shipped network, or a checkpoint.
    `reverse` says that the examples run back in time. Leading axes broadcast, and any grid and units will do.
    Flux identification detects the `boundary` unless it is given; networks need periodic ends, and see each
    prompt mapped onto [-radius, radius], or unchanged if `radius` is None.
    Flux identification issues a `ForecastWarning` for each reason to doubt its answer.
    """
    conditions, qois, question = checked(conditions, qois, question, boundary=boundary)
    require_counts(steps=steps)
    if radius is not None and not 0 < radius < math.inf:
        raise InputError(f"radius is {radius}, but it must be positive and finite, or None.")
    try:
        batch = np.broadcast_shapes(qois.shape[:-2], question.shape[:-1])
    except ValueError:
        raise InputError(
            f"Examples of shape {qois.shape} do not go with a question of shape {question.shape}. They must be "
            "(..., examples, cells) and (..., cells), with leading axes that broadcast."
        ) from None
    precision = np.result_type(question.dtype if question.dtype.kind == "f" else float, np.float32)
    prompt_of = np.broadcast_to(np.arange(math.prod(qois.shape[:-2])).reshape(qois.shape[:-2]), batch).ravel()
    conditions, qois = (u.reshape(-1, *qois.shape[-2:]).astype(float) for u in (conditions, qois))
    questions = np.broadcast_to(question, (*batch, qois.shape[-1])).reshape(-1, qois.shape[-1]).astype(float)

    if method == "flux":
        answers = np.empty((len(questions), steps, questions.shape[-1]))
        for prompt, pairs in enumerate(zip(conditions, qois, strict=True)):
            asked = prompt_of == prompt
            answers[asked] = _by_identification(*pairs, questions[asked], steps, reverse, boundary)
    else:
        from conservation import icon  # Optax and the networks load only when they are needed

        checkpoint = icon.named(method)
        icon.require_periodic(conditions, qois, boundary)
        prompts = (
            resample(u, checkpoint.plan.network.cells)
            for u in (conditions[prompt_of], qois[prompt_of], questions)
        )
        answers = icon.roll_out(checkpoint, *prompts, steps=int(steps), reverse=reverse, radius=radius)
        answers = resample(answers, questions.shape[-1])
    return answers.reshape(*batch, steps, -1).astype(precision)


def _by_identification(
    conditions: np.ndarray,
    qois: np.ndarray,
    questions: np.ndarray,
    steps: int,
    reverse: bool,
    boundary: Boundary | None,
) -> np.ndarray:
    forward = (qois[::-1], conditions[::-1]) if reverse else (conditions, qois)
    law, times = identify(*forward, boundary=boundary), np.arange(1, steps + 1)
    last = runs_in(*forward)[-1]
    if reverse:
        answers = np.array([law.hindcast(u, times) for u in questions])
    else:
        starts = (law.filtered(last)[0][0] if np.array_equal(u, last.u[-1, 0]) else u for u in questions)
        answers = np.array([law.forecast(u, times) for u in starts])
    for text in cautions(law, questions, -steps if reverse else steps):
        warnings.warn(text, ForecastWarning, stacklevel=3)
    return answers


def recursive(
    predictor: Predictor,
    records: ArrayLike | Sequence[ArrayLike],
    question: ArrayLike,
    frames: int,
    *,
    max_stride: int = 1,
    reverse: bool = False,
    count: int = 5,
    sparse: bool = False,
    rng: np.random.Generator | None = None,
) -> np.ndarray:
    """The next (..., frames, cells) after `question`, or before it, at the records' spacing (section 2.5).

    The first `max_stride` frames are each one step from the question, and every later one is a step of
    `max_stride` from an earlier prediction. Each stride gets `count` examples from the `records`.
    With `sparse`, only the last frame and those that it depends on are computed, `max_stride` apart.
    """
    require_counts(frames=frames, max_stride=max_stride)
    start = real_values(question, "the question")[..., None, :]

    def step(stride: int, starts: np.ndarray, steps: int) -> np.ndarray:
        conditions, qois = (
            u[..., None, :, :] for u in examples(records, stride, reverse=reverse, count=count, rng=rng)
        )
        return predictor(conditions, qois, starts, steps=steps, reverse=reverse)

    strides = [1 + (frames - 1) % max_stride] if sparse else range(1, min(max_stride, frames) + 1)
    first = np.concatenate([step(stride, start, 1)[..., 0, :] for stride in strides], axis=-2)
    if frames <= max_stride:
        return first
    later = step(max_stride, first, (frames - 1) // max_stride).swapaxes(-2, -3)
    return np.concatenate([first, later.reshape(*first.shape[:-2], -1, first.shape[-1])], axis=-2)[
        ..., :frames, :
    ]
