"""Prediction with a trained in-context operator network (ICON): rescale u, step, average over symmetries."""

import os
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from conservation.cleaning import noise_level
from conservation.lanes import WIDE_VECTORS
from conservation.networks.baselines import SingleOperator
from conservation.networks.blocks import EXAMPLES, Network
from conservation.networks.compact import CompactIcon
from conservation.prompts import change_of_variables
from conservation.training.checkpoints import SHIPPED, Checkpoint, load, shipped
from iclpde_errors import InputError

# (orientation of x, sign of u, shift in cells). Each turns a prompt into another valid one, which we call a view.
SYMMETRIES = np.array([(1, 1, 0), (-1, 1, 1), (1, -1, 2), (-1, -1, 3)])
GPU_BATCH = 64  # prompts at a time. A CPU is fastest with one


def named(method: str | os.PathLike[str] | Checkpoint) -> Checkpoint:
    """The checkpoint of a shipped network's name, or of a file."""
    if isinstance(method, Checkpoint):
        return method
    if method in SHIPPED:
        return shipped(method)
    if not isinstance(method, str | os.PathLike) or not Path(method).is_file():
        raise InputError(f"The method {method!r} is neither flux, {', '.join(SHIPPED)}, nor a checkpoint.")
    return load(Path(method))


def runs_backward(checkpoint: Checkpoint) -> bool:
    """A baseline ignores the examples, and only ever applies the forward operator that it was trained on."""
    return not isinstance(checkpoint.network, SingleOperator)


def require_periodic(conditions: np.ndarray, qois: np.ndarray, boundary: str | None) -> None:
    """Refuse (prompts, examples, cells) pairs that have open ends, or whose drifting mass says so."""
    drift = np.abs((qois - conditions).mean(axis=-1)).mean(axis=-1)
    change = np.abs(qois - conditions).mean(axis=(-2, -1))
    # Noise moves the mean too, and so does a shock that passes a point sample.
    noise = np.array([noise_level(prompt) for prompt in qois])
    round_off = 1e-6 * np.abs(qois).max(axis=(-2, -1))
    allowed = np.maximum(0.1 * change, 4 * noise / qois.shape[-1] ** 0.5) + round_off
    if boundary == "open" or (boundary is None and (drift > allowed).any()):
        raise InputError(
            "The networks know periodic ends only, but these examples have open ends or do not keep their mass. "
            "Use the method flux, or set the boundary to periodic if you know that it is."
        )


def _views(network: Network, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """The order of cells and the sign of u in each view. Only the compact network is averaged over several."""
    symmetries = SYMMETRIES if isinstance(network, CompactIcon) else SYMMETRIES[:1]
    orientation, sign, shift = symmetries.T[..., None]
    return (orientation * np.arange(cells) + shift) % cells, sign.astype(np.float32)


@jax.jit(static_argnames="dtype", compiler_options=WIDE_VECTORS)
def _encode(
    network: Network, conditions: Array, qois: Array, used: Array, reverse: Array, dtype: DTypeLike
) -> Any:
    """What the network keeps of the examples, for each prompt and view."""

    def prompt(conditions: Array, qois: Array) -> Any:
        def view(order: Any, sign: Any) -> Any:
            return network.encode(sign * conditions[:, order], sign * qois[:, order], used, reverse, dtype)

        return jax.vmap(view)(*_views(network, qois.shape[-1]))

    return jax.vmap(prompt)(conditions, qois)


@jax.jit(static_argnames="dtype", compiler_options=WIDE_VECTORS)
def _step(network: Network, contexts: Any, u: Array, dtype: DTypeLike) -> Array:
    """One stride from each prompt's u: the mean of the views' answers, each turned back."""
    order, sign = _views(network, u.shape[-1])
    decode = jax.vmap(jax.vmap(lambda context, view: network.decode(context, view[None], dtype)[0]))
    answers = sign * decode(contexts, sign * u[:, order])
    return jnp.take_along_axis(answers, np.argsort(order)[None], axis=-1).mean(axis=1)


def roll_out(
    checkpoint: Checkpoint,
    conditions: np.ndarray,
    qois: np.ndarray,
    question: np.ndarray,
    *,
    steps: int = 1,
    reverse: bool = False,
    radius: float | None = 1.0,
) -> np.ndarray:
    """(prompts, examples, cells) twice and (prompts, cells) -> (prompts, steps, cells), on the network's grid.

    The network sees each prompt mapped onto [-radius, radius], or as it is if `radius` is None. A baseline
    always sees it as it is, since its one operator does not survive a change of variables.
    """
    if reverse and not runs_backward(checkpoint):
        raise InputError(
            f"This {checkpoint.plan.network.kind} network knows one forward operator, so it cannot run back in "
            "time. Use flux, icon or icon-cubic."
        )
    centre, unit = 0.0, 1.0
    if radius is not None and not isinstance(checkpoint.network, SingleOperator):
        frames = np.concatenate([conditions, qois, question[:, None]], axis=1)
        centre, unit = change_of_variables(frames, radius)
    conditions, qois, starts = (
        ((u - centre) / unit).astype(np.float32) for u in (conditions, qois, question[:, None])
    )
    network, count = checkpoint.network, qois.shape[1]
    # Tuning: a short prompt is filled up with unused repeats, so that every length shares one compilation.
    slots = np.arange(max(count, EXAMPLES) if isinstance(network, CompactIcon) else count)
    shown, used = slots % count, slots < count
    on_gpu = jax.default_backend() != "cpu"
    # Tuning: the published network is large enough to gain from float16, whose rounding is far below its error.
    dtype = jnp.float16 if on_gpu and checkpoint.plan.network.head_start else jnp.float32
    batch = GPU_BATCH if on_gpu and len(question) > 1 else 1
    answers = np.empty((len(question), steps, question.shape[-1]))
    for first in range(0, len(question), batch):
        prompts = np.arange(first, first + batch) % len(question)
        examples = conditions[prompts][:, shown], qois[prompts][:, shown]
        contexts, u = _encode(network, *examples, used, np.bool_(reverse), dtype), starts[prompts, 0]
        for step in range(steps):
            answers[prompts, step] = u = _step(network, contexts, u, dtype)
    answers = centre + unit * answers
    if isinstance(network, CompactIcon):  # it keeps mass only to the round-off of float32
        answers += question.mean(axis=-1)[:, None, None] - answers.mean(axis=-1, keepdims=True)
    return answers
