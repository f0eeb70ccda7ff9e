"""The training loop, data-parallel over every device of every host."""

import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from conservation.lanes import STENCIL_OPTIONS, WIDE_VECTORS
from conservation.networks import Network, build
from conservation.networks.blocks import Prompt
from conservation.training.checkpoints import Checkpoint, shipped
from conservation.training.data import Pool, Recipe, draw_prompt, solve_pool
from conservation.training.losses import BOTH_WAYS, LOSSES, errors
from conservation.training.plans import Plan, optimiser
from iclpde_errors import InputError

WEIGHTS, POOLS, PROMPTS, HELD_OUT = range(4)  # independent random streams
HELD_OUT_FLUXES, HELD_OUT_PROMPTS = 256, 64


@dataclass(frozen=True)
class Progress:
    checkpoint: Checkpoint
    loss: float  # mean since the last report
    held_out: float  # mean L1 error, on fluxes and fields that training never draws


def _key(seed: Array | int, stream: int, index: Array | int = 0) -> Array:
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), stream), index)


def _everywhere(*axes: str) -> NamedSharding:
    return NamedSharding(Mesh(np.array(jax.devices()), "prompts"), PartitionSpec(*axes))


_build = jax.jit(build, static_argnums=0)
_solve_pool = jax.jit(solve_pool, static_argnums=(1, 2), compiler_options=STENCIL_OPTIONS)


def start(plan: Plan) -> Checkpoint:
    network = (
        shipped(plan.start_from).network
        if plan.start_from
        else _build(plan.network, _key(plan.seed, WEIGHTS))
    )
    return Checkpoint(plan, network, jax.jit(optimiser(plan.optimiser).init)(network), step=0, seconds={})


def descend(
    network: Network, state: Any, loss: Callable[[Network], Array], method: optax.GradientTransformation
) -> tuple[Network, Any, Array]:
    """One optimiser step, and the loss before it."""
    value, gradient = jax.value_and_grad(loss)(network)
    updates, state = method.update(gradient, state, network)  # type: ignore[arg-type]
    return optax.apply_updates(network, updates), state, value  # type: ignore[arg-type, return-value]


@jax.jit(static_argnames=("recipe", "count"))
def _draw(pool: Pool, seed: int, stream: int, index: int, recipe: Recipe, count: int) -> Prompt:
    return jax.vmap(lambda key: draw_prompt(key, pool, recipe))(
        jax.random.split(_key(seed, stream, index), count)
    )


@jax.jit(static_argnames=("loss", "method"), compiler_options=WIDE_VECTORS)
def _step(
    network: Network, state: Any, prompts: Prompt, step: int, steps: int, rate: float, loss: str, method: str
) -> tuple[Network, Any, Array]:
    prompts = jax.lax.with_sharding_constraint(prompts, _everywhere("prompts"))
    dtype = jnp.float32 if jax.default_backend() == "cpu" else jnp.bfloat16
    progress = jnp.float32(step / steps)

    def mean_loss(network: Network) -> Array:
        return jax.vmap(lambda prompt: LOSSES[loss](network, prompt, progress, dtype))(prompts).mean()

    stepped = descend(network, state, mean_loss, optimiser(method, rate, steps))
    return jax.lax.with_sharding_constraint(stepped, _everywhere())


@jax.jit
def _mean_error(network: Network, prompts: Prompt) -> Array:
    return jax.lax.map(lambda prompt: jnp.abs(errors(network, prompt, jnp.float32)).mean(), prompts).mean()


def _finite(tree: Any) -> bool:
    return all(np.isfinite(np.asarray(leaf)).all() for leaf in jax.tree.leaves(tree))


def _require_one_run(checkpoint: Checkpoint) -> None:
    """Only the first process writes checkpoints, so a host with a disk of its own may hold an older one, or none."""
    mine = np.array([checkpoint.step, zlib.crc32(repr(checkpoint.plan).encode()) // 2], np.int32)
    everyone = multihost_utils.process_allgather(mine)
    if (everyone != mine).any():
        raise InputError(
            f"The processes hold different runs, at the steps {everyone[:, 0].tolist()}. Give each the same "
            "options, and copy the checkpoint of process 0 to every host."
        )


def train(checkpoint: Checkpoint, *, until: int | None = None, every: int = 100) -> Iterator[Progress]:
    """Continue a run up to step `until` (the plan's last by default), reporting `every` so many steps."""
    plan, seed, devices = checkpoint.plan, checkpoint.plan.seed, jax.devices()
    if jax.process_count() > 1:
        _require_one_run(checkpoint)
    if checkpoint.optimiser_state is None:
        raise InputError(
            "This checkpoint holds weights only, so it cannot be resumed. Start a new run instead."
        )
    if plan.batch % len(devices):
        raise InputError(
            f"The batch of {plan.batch} cannot be shared by {len(devices)} devices; use a multiple."
        )
    hardware, began = f"{len(devices)} x {devices[0].device_kind}", time.perf_counter()
    last = min(plan.steps, plan.steps if until is None else until)
    steps_per_pool = max(1, plan.recipe.fluxes * plan.recipe.reuse // plan.batch)

    recipe, cells = (
        replace(plan.recipe, reverse=0) if plan.loss in BOTH_WAYS else plan.recipe,
        plan.network.cells,
    )
    few = replace(recipe, fluxes=min(recipe.fluxes, HELD_OUT_FLUXES))
    held_out = _draw(_solve_pool(_key(0, HELD_OUT), few, cells), 0, HELD_OUT, 1, few, HELD_OUT_PROMPTS)
    network, state = jax.device_put((checkpoint.network, checkpoint.optimiser_state), _everywhere())
    losses, pool = [], None
    for step in range(checkpoint.step, last):
        if pool is None or step % steps_per_pool == 0:
            pool = jax.device_put(
                _solve_pool(_key(seed, POOLS, step // steps_per_pool), recipe, cells), _everywhere()
            )
        prompts = _draw(pool, seed, PROMPTS, step, recipe, plan.batch)
        network, state, loss = _step(
            network, state, prompts, step, plan.steps, plan.learning_rate, plan.loss, plan.optimiser
        )
        losses.append(loss)
        if (step + 1) % every == 0 or step + 1 == last:
            mean_loss, losses = float(np.mean(jax.device_get(losses))), []
            local_network, local_state = jax.tree.map(
                lambda array: array.addressable_data(0), (network, state)
            )
            error = float(_mean_error(local_network, held_out))
            # The loss is from before the last step, which may itself have ruined the weights.
            if not np.isfinite([mean_loss, error]).all() or not _finite((local_network, local_state)):
                raise InputError(f"The run diverged by step {step + 1}. Try a lower learning rate.")
            spent = checkpoint.seconds.get(hardware, 0) + time.perf_counter() - began
            reached = Checkpoint(
                plan, local_network, local_state, step + 1, checkpoint.seconds | {hardware: round(spent, 1)}
            )
            yield Progress(reached, mean_loss, error)
