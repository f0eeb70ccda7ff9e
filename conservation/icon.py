"""Prediction with a trained network: the change of variables, averaging over symmetries, and the rollout."""

import os
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from conservation.identification.pairs import noise_level
from conservation.lanes import WIDE_VECTORS
from conservation.networks.baselines import SingleOperator
from conservation.networks.blocks import EXAMPLES, Network
from conservation.networks.compact import CompactIcon
from conservation.prompts import change_of_variables
from conservation.training.checkpoints import SHIPPED, Checkpoint, load, shipped
from iclpde_errors import InputError

# (orientation of x, sign of u, shift): each maps a conservation law to another, and cuts the patches elsewhere.
SYMMETRIES = np.array([(1, 1, 0), (-1, 1, 1), (1, -1, 2), (-1, -1, 3)])


def named(method: str | os.PathLike[str] | Checkpoint) -> Checkpoint:
    if isinstance(method, Checkpoint):
        return method
    if method in SHIPPED:
        return shipped(method)
    if not isinstance(method, str | os.PathLike) or not Path(method).is_file():
        raise InputError(
            f"The method {method!r} is neither flux, {', '.join(SHIPPED)}, nor a checkpoint file."
        )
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
    orientation, sign, shift = SYMMETRIES[: None if isinstance(network, CompactIcon) else 1].T[..., None]
    return (orientation * np.arange(cells) + shift) % cells, sign.astype(np.float32)


@jax.jit(compiler_options=WIDE_VECTORS)
def _encode(network: Network, conditions: Array, qois: Array, used: Array, reverse: Array) -> Any:
    def view(order: Any, sign: Any) -> Any:
        return network.encode(sign * conditions[:, order], sign * qois[:, order], used, reverse, jnp.float32)

    return jax.vmap(view)(*_views(network, qois.shape[-1]))


@jax.jit(compiler_options=WIDE_VECTORS)
def _step(network: Network, contexts: Any, u: Array) -> Array:
    order, sign = _views(network, len(u))
    answers = jax.vmap(lambda context, u: network.decode(context, u[None], jnp.float32)[0])(
        contexts, sign * u[order]
    )
    return jnp.take_along_axis(sign * answers, np.argsort(order), axis=1).mean(axis=0)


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

    The network sees each prompt mapped onto [-radius, radius], or as it is if `radius` is None or if its
    training never changed variables.
    """
    if reverse and not runs_backward(checkpoint):
        raise InputError(
            f"This {checkpoint.plan.network.kind} network knows one forward operator, so it cannot run back in "
            "time. Use flux, icon or icon-cubic."
        )
    centre, unit = 0.0, 1.0
    if radius is not None and checkpoint.plan.recipe.rescaled:
        centre, unit = change_of_variables(
            np.concatenate([conditions, qois, question[:, None]], axis=1), radius
        )
    scaled = [((u - centre) / unit).astype(np.float32) for u in (conditions, qois, question[:, None])]
    network, count = checkpoint.network, qois.shape[1]
    slots = np.arange(
        max(count, EXAMPLES) if isinstance(network, CompactIcon) else count
    )  # padded, to compile once
    answers = np.empty((len(question), steps, question.shape[-1]))
    for answer, condition, qoi, (u,) in zip(answers, *scaled, strict=True):
        contexts = _encode(
            network, condition[slots % count], qoi[slots % count], slots < count, np.bool_(reverse)
        )
        for step in range(steps):
            answer[step] = u = _step(network, contexts, u)
    answers = centre + unit * answers
    if isinstance(network, CompactIcon):  # it keeps mass in float32; make that hold in float64
        answers += question.mean(axis=-1)[:, None, None] - answers.mean(axis=-1, keepdims=True)
    return answers
