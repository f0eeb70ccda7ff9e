"""The training loop, data-parallel over every device of every host."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from conservation.lanes import STENCIL_OPTIONS, WIDE_VECTORS
from conservation.networks import Network, build
from conservation.networks.blocks import Prompt
from conservation.training.checkpoints import Checkpoint, load, shipped
from conservation.training.data import Pool, Recipe, draw_prompt, solve_pool
from conservation.training.devices import require_one_run, sharding
from conservation.training.head_start import head_start
from conservation.training.losses import BOTH_WAYS, LOSSES, errors
from conservation.training.plans import PRESETS, Plan, optimiser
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


_build = jax.jit(build, static_argnums=0)
_solve_pool = jax.jit(solve_pool, static_argnums=(1, 2), compiler_options=STENCIL_OPTIONS)


def start(plan: Plan) -> Checkpoint:
    """A run at step 0."""
    key = _key(plan.seed, WEIGHTS)
    initial = head_start if plan.network.head_start else _build
    network = shipped(plan.start_from).network if plan.start_from else initial(plan.network, key)
    return Checkpoint(plan, network, jax.jit(optimiser(plan.optimiser).init)(network), step=0, seconds={})


def start_or_resume(path: Path, preset: str | None = None, **changes: Any) -> Checkpoint:
    """The run at `path`, or else a new one. It must be of the `preset`, with each of the `changes` that is not None."""
    if preset is not None and preset not in PRESETS:
        raise InputError(f"{preset!r} is no preset. Choose from {', '.join(PRESETS)}.")
    changes = {name: value for name, value in changes.items() if value is not None}
    if not path.exists():
        return start(replace(PRESETS[preset or "compact"], **changes))
    checkpoint = load(path)
    if preset:
        changes |= {name: getattr(PRESETS[preset], name) for name in ("network", "recipe", "optimiser")}
    if differing := [name for name, value in changes.items() if getattr(checkpoint.plan, name) != value]:
        raise InputError(
            f"{path} holds a run with another {' and '.join(differing)}. Leave out the preset and those options to "
            "resume it, or train into another file."
        )
    return checkpoint


def descend(
    network: Network, state: Any, loss: Callable[[Network], Array], method: optax.GradientTransformation
) -> tuple[Network, Any, Array]:
    """One optimiser step, and the loss before it."""
    value, gradient = jax.value_and_grad(loss)(network)
    updates, state = method.update(gradient, state, network)  # type: ignore[arg-type]
    return optax.apply_updates(network, updates), state, value  # type: ignore[arg-type, return-value]


@jax.jit(static_argnames=("recipe", "count", "thinning"))
def _draw(
    pool: Pool, seed: int, stream: int, index: int, recipe: Recipe, count: int, thinning: int = 1
) -> Prompt:
    keys = jax.random.split(_key(seed, stream, index), count)
    prompts = jax.vmap(lambda key: draw_prompt(key, pool, recipe))(keys)
    return prompts._replace(
        conditions=prompts.conditions[..., ::thinning], qois=prompts.qois[..., ::thinning]
    )


@jax.jit(static_argnames="plan", compiler_options=WIDE_VECTORS)
def _step(
    network: Network, state: Any, prompts: Prompt, step: int, steps: int, rate: float, plan: Plan
) -> tuple[Network, Any, Array]:
    prompts = jax.lax.with_sharding_constraint(prompts, sharding("prompts"))
    dtype = (
        jnp.float32 if jax.default_backend() == "cpu" else jnp.bfloat16
    )  # a CPU gains nothing from fewer bits
    progress = jnp.float32(step / steps)

    def mean_loss(network: Network) -> Array:
        return jax.vmap(lambda prompt: LOSSES[plan.loss](network, prompt, progress, dtype))(prompts).mean()

    method = optimiser(plan.optimiser, rate, steps, head_start=plan.network.head_start)
    stepped = descend(network, state, mean_loss, method)
    return jax.lax.with_sharding_constraint(stepped, sharding())


@jax.jit
def _mean_error(network: Network, prompts: Prompt) -> Array:
    return jax.lax.map(lambda prompt: jnp.abs(errors(network, prompt, jnp.float32)).mean(), prompts).mean()


def _finite(tree: Any) -> bool:
    return all(np.isfinite(np.asarray(leaf)).all() for leaf in jax.tree.leaves(tree))


def train(checkpoint: Checkpoint, *, until: int | None = None, every: int = 100) -> Iterator[Progress]:
    """Continue a run up to step `until` (the plan's last by default), reporting `every` so many steps."""
    plan, devices = checkpoint.plan, jax.devices()
    seed, cells = plan.seed, plan.network.cells
    if jax.process_count() > 1:
        require_one_run(checkpoint)
    if checkpoint.optimiser_state is None:
        raise InputError("This checkpoint holds weights only, so it cannot be resumed. Start a new run.")
    if plan.batch % len(devices):
        raise InputError(f"{len(devices)} devices cannot share a batch of {plan.batch}; use a multiple.")
    hardware, began = f"{len(devices)} x {devices[0].device_kind}", time.perf_counter()
    last = min(plan.steps, plan.steps if until is None else until)
    steps_per_pool = max(1, plan.recipe.fluxes * plan.recipe.reuse // plan.batch)

    recipe = replace(plan.recipe, reverse=0) if plan.loss in BOTH_WAYS else plan.recipe
    few = replace(recipe, fluxes=min(recipe.fluxes, HELD_OUT_FLUXES))
    held_out = _draw(_solve_pool(_key(0, HELD_OUT), few, cells), 0, HELD_OUT, 1, few, HELD_OUT_PROMPTS)
    network, state = jax.device_put((checkpoint.network, checkpoint.optimiser_state), sharding())
    compiled = replace(plan, steps=1, learning_rate=1, seed=0)  # runs that differ in these share their code
    losses, pool = [], None
    for step in range(checkpoint.step, last):
        if pool is None or step % steps_per_pool == 0:
            key = _key(seed, POOLS, step // steps_per_pool)
            pool = jax.device_put(_solve_pool(key, recipe, cells), sharding())
        prompts = _draw(pool, seed, PROMPTS, step, recipe, plan.batch, plan.thinning(step))
        network, state, loss = _step(network, state, prompts, step, plan.steps, plan.learning_rate, compiled)
        losses.append(loss)
        if (step + 1) % every == 0 or step + 1 == last:
            mean_loss, losses = float(np.mean(jax.device_get(losses))), []
            local = jax.tree.map(lambda array: array.addressable_data(0), (network, state))
            error = float(_mean_error(local[0], held_out))
            # The loss is from before the last step, which may itself have ruined the weights.
            if not _finite((mean_loss, error, local)):
                raise InputError(f"The run diverged by step {step + 1}. Try a lower learning rate.")
            spent = checkpoint.seconds.get(hardware, 0) + time.perf_counter() - began
            seconds = checkpoint.seconds | {hardware: round(spent, 1)}
            yield Progress(Checkpoint(plan, local[0], local[1], step + 1, seconds), mean_loss, error)
