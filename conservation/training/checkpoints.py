"""Checkpoints: safetensors files with the weights, the optimiser's state and a JSON header."""

import functools
import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors
import safetensors.numpy

from conservation.networks import Network, blank
from conservation.training.plans import Plan, optimiser
from iclpde_errors import InputError

FORMAT = 1
WEIGHTS = Path(__file__).parents[1] / "weights"
SHIPPED = ("icon", "icon-cubic")


@dataclass(frozen=True)
class Checkpoint:
    """A run after `step` steps. `seconds` is the time spent on each kind of hardware, compilation included."""

    plan: Plan
    network: Network
    optimiser_state: Any  # None once only the weights are kept
    step: int
    seconds: dict[str, float]


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _trees(network: Network, optimiser_state: Any) -> dict[str, Any]:
    return {"network": network, "optimiser": optimiser_state}


def save(checkpoint: Checkpoint, path: str | Path, *, weights_only: bool = False) -> None:
    """Write atomically. `weights_only` drops the optimiser and rounds to float16: a sixth of the size or less."""
    trees = _trees(checkpoint.network, None if weights_only else checkpoint.optimiser_state)
    arrays = {
        _name(key): np.array(leaf, np.float16 if weights_only else None, order="C")
        for key, leaf in jax.tree.leaves_with_path(trees)
    }
    header = {"format": FORMAT, "plan": checkpoint.plan.to_dict()}
    header |= {"step": checkpoint.step, "seconds": checkpoint.seconds}
    path = Path(path).resolve()  # a link stays a link
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        with open(Path(folder, "draft"), "wb") as draft:
            draft.write(safetensors.numpy.save(arrays, {"iclpde": json.dumps(header)}))
            draft.flush()
            os.fsync(draft.fileno())
        os.replace(draft.name, path)


def load(path: str | Path) -> Checkpoint:
    """A run or exported weights, from a .safetensors file that `save` wrote."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})["iclpde"])
            arrays = file.get_tensors()
        if header["format"] > FORMAT:
            raise InputError(
                f"it has format {header['format']}, and this version reads up to {FORMAT}; upgrade iclpde"
            )
        plan = Plan.from_dict(header["plan"])
        network = blank(plan.network)
        resumable = any(name.startswith("optimiser") for name in arrays)
        state = jax.eval_shape(optimiser(plan.optimiser).init, network) if resumable else None

        def fill(key: Any, needed: jax.ShapeDtypeStruct) -> jax.Array:
            array = arrays[_name(key)]
            if array.shape != needed.shape or not np.isfinite(array).all():
                raise InputError(f"{_name(key)} is not a finite array of shape {needed.shape}")
            return jnp.asarray(array.astype(needed.dtype))

        trees = jax.tree.map_with_path(fill, _trees(network, state))
        return Checkpoint(plan, trees["network"], trees["optimiser"], header["step"], header["seconds"])
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"{path} is not a whole iclpde checkpoint: {cause}. It may be truncated, or come from another "
            "program. Use a file that `iclpde train` wrote."
        ) from error


def _trees_in(path: Path) -> set[str]:
    """Which of "network" and "optimiser" a file of ours holds. Only its header is read, so JAX does not start."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names = file.keys() if "iclpde" in (file.metadata() or {}) else []
    except safetensors.SafetensorError:
        return set()
    return {name.partition("/")[0] for name in names}


def is_checkpoint(path: Path) -> bool:
    return "network" in _trees_in(path)


def is_export(path: Path) -> bool:
    return _trees_in(path) == {"network"}


@functools.cache
def shipped(name: str) -> Checkpoint:
    return load(WEIGHTS / f"{name}.safetensors")
