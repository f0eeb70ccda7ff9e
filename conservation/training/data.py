"""Training data: pools of freshly solved trajectories, and prompts drawn from them.

Both are functions of a key alone, so a resumed run sees the data that an unbroken one would.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from conservation import weno
from conservation.fields import LIMIT, initial_fields
from conservation.fluxes import Cubic, FluxFamily, Wavy
from conservation.networks.blocks import EXAMPLES, Prompt
from conservation.prompts import change_of_variables

SPACING = 0.01  # between stored frames
STEPS_PER_FRAME = 20  # the paper's dt = 0.0005
STRIDE = 10  # frames: the paper's 0.1
SHORT, LONG = 50, 160  # last frame of the paper's trajectories, and of a record
FIELDS = 8  # short trajectories per flux: one for each example, and the rest for the questions


@dataclass(frozen=True)
class Recipe:
    """Which operators are drawn and how they are prompted. The defaults are the paper's."""

    family: Literal["cubic", "wide"] = "cubic"
    only: float | None = None  # one operator alone: the cubic with a = b = c = only
    fluxes: int = 256  # in a pool
    reuse: int = 16  # prompts drawn per flux before the next pool
    questions: int = 1
    reverse: float = 0.5  # this and the next four are shares of the prompts
    records: float = 0.0  # examples from one trajectory, with questions further along it
    shorter_strides: float = 0.0
    fewer_examples: float = 0.0
    rescaled: float = 0.0  # changed to variables in [-1, 1]


class Pool(NamedTuple):
    short: Array  # (fluxes, FIELDS, SHORT + 1, cells)
    long: Array | None  # (fluxes, LONG + 1, cells)


class Dice:
    """Independent float32 draws from one key, each of `shape` after any axes of its own. Their order matters."""

    def __init__(self, key: Array, shape: tuple[int, ...] = ()) -> None:
        self.state, self.shape = key, shape

    def key(self) -> Array:
        self.state, key = jax.random.split(self.state)
        return key

    def uniform(self, low: float = 0.0, high: float = 1.0, *shape: int) -> Array:
        return jax.random.uniform(self.key(), (*shape, *self.shape), jnp.float32, low, high)

    def log_uniform(self, low: float, high: float, *shape: int) -> Array:
        return low * (high / low) ** self.uniform(0, 1, *shape)

    def below(self, bound: Array | int, *shape: int) -> Array:
        return (self.uniform(0, 1, *shape) * bound).astype(jnp.int32)

    def chance(self, probability: float, *shape: int) -> Array:
        return self.uniform(0, 1, *shape) < probability


def draw_fluxes(key: Array, recipe: Recipe) -> FluxFamily:
    dice = Dice(key, (recipe.fluxes,))
    coefficients = dice.uniform(-1, 1, 3)
    if recipe.family == "cubic":
        return Cubic(*(coefficients if recipe.only is None else jnp.full_like(coefficients, recipe.only)))
    terms, wavy = 4, dice.chance(0.8)  # the rest stay plain cubics
    shrink = jnp.where(wavy, dice.uniform() ** 2 * dice.chance(0.7), 1)
    bump, step = dice.uniform(-2.5, 2.5, 2, terms) * dice.chance(0.4, 2, terms) * wavy
    cubic = Cubic(coefficients[0] * shrink, coefficients[1] * shrink**0.5, coefficients[2])
    return Wavy(cubic, dice.uniform(-1.8, 1.8, terms), dice.log_uniform(0.25, 2, terms), bump, step / 2)


def trajectories(
    key: Array, recipe: Recipe, flux: FluxFamily, viscosity: Array | None, frames: int, cells: int
) -> Array:
    """One (frames + 1, cells) trajectory per flux. The wide family also varies the fields and the dissipation."""
    dice, wide = Dice(key, (recipe.fluxes,)), recipe.family == "wide"
    length_scale = jnp.where(dice.chance(0.25 * wide), dice.log_uniform(0.3, 1.5), 1)
    u = initial_fields(dice.key(), recipe.fluxes, cells, length_scale[:, None]).T
    centre, half = (u.max(axis=0) + u.min(axis=0)) / 2, (u.max(axis=0) - u.min(axis=0)) / 2
    plateaus = centre + half * jnp.tanh(dice.log_uniform(2, 40) * (u - centre) / half)
    u = jnp.where(dice.chance(0.1 * wide), plateaus, u)
    diffusive = dice.chance(0.15 * wide)  # alpha is taken over [-3, 3], as in the rollout protocol
    low, high = jnp.where(diffusive, -LIMIT, u.min(axis=0)), jnp.where(diffusive, LIMIT, u.max(axis=0))
    scheme = weno.Scheme(1 / cells, weno.dissipation(flux, low, high), viscosity)
    stable_steps = jnp.ceil(SPACING / (0.9 * weno.longest_stable_step(scheme)))
    steps = stable_steps.clip(STEPS_PER_FRAME).astype(jnp.int32)
    steps = jnp.broadcast_to(steps, (frames, recipe.fluxes))
    later = weno.evolve(u, jnp.full(steps.shape, SPACING, jnp.float32), steps, flux, scheme)
    return jnp.concatenate([u[None], later]).transpose(2, 0, 1)


def solve_pool(key: Array, recipe: Recipe, cells: int) -> Pool:
    dice = Dice(key, (recipe.fluxes,))
    flux = draw_fluxes(dice.key(), recipe)
    viscosity = dice.log_uniform(5e-4, 2e-2) * dice.chance(0.1) if recipe.family == "wide" else None
    keys = jax.random.split(dice.key(), FIELDS)
    short = jax.lax.map(lambda key: trajectories(key, recipe, flux, viscosity, SHORT, cells), keys)
    long = trajectories(dice.key(), recipe, flux, viscosity, LONG, cells) if recipe.records else None
    return Pool(short.swapaxes(0, 1), long)


def record_starts(dice: Dice, stride: Array, questions: int, reverse: Array) -> Array:
    """First frames of pairs along one record. No example shows a question's answer."""
    gap = jnp.where(dice.chance(0.7), stride, 1 + dice.below(stride))
    examples = gap * jnp.arange(EXAMPLES)
    first_question = examples[-1] + stride
    reach = dice.uniform() * (LONG - stride - first_question)
    starts = jnp.concatenate([examples, first_question + dice.below(reach, questions).at[0].set(0)])
    starts = jnp.where(reverse, starts.max() - starts, starts)
    return starts + dice.below(dice.uniform() ** 3 * (LONG - stride - starts.max()))


def _draw_pairs(dice: Dice, pool: Pool, recipe: Recipe) -> tuple[Array, Array]:
    """The (2, pairs, cells) conditions and QoIs of one flux, and whether they run back in time."""
    pairs, flux, reverse = EXAMPLES + recipe.questions, dice.below(recipe.fluxes), dice.chance(recipe.reverse)
    stride = jnp.where(dice.chance(recipe.shorter_strides), 1 + dice.below(STRIDE), STRIDE)
    ends = jnp.where(reverse, jnp.array([[1], [0]]), jnp.array([[0], [1]])) * stride
    is_example = jnp.arange(pairs) < EXAMPLES
    field = jnp.where(is_example, jnp.arange(pairs), EXAMPLES + jnp.arange(pairs) % (FIELDS - EXAMPLES))
    field = (field + dice.below(FIELDS)) % FIELDS
    frames = pool.short[flux, field, dice.below(SHORT - stride + 1, pairs) + ends]
    if pool.long is not None:
        along = pool.long[flux, record_starts(dice, stride, recipe.questions, reverse) + ends]
        from_record = dice.chance(recipe.records) & (is_example | dice.chance(0.9))
        frames = jnp.where(from_record[:, None], along, frames)
    return frames, reverse


def draw_prompt(key: Array, pool: Pool, recipe: Recipe) -> Prompt:
    """Pairs from the pool, each shifted in x; by chance also mirrored, fewer, noisy and rescaled."""
    dice = Dice(key)
    frames, reverse = _draw_pairs(dice, pool, recipe)
    _, pairs, cells = frames.shape
    x = jnp.arange(cells) + dice.below(cells, pairs)[:, None]
    if recipe.only is None:  # both families are closed under x -> -x and u -> -u
        x, frames = jnp.where(dice.chance(0.5), -x, x), jnp.where(dice.chance(0.5), -frames, frames)
    frames = jnp.take_along_axis(frames, x[None] % cells, axis=-1)

    unused = jnp.where(dice.chance(recipe.fewer_examples), dice.below(EXAMPLES), 0)
    # As in a rollout, the range of u comes from the examples in use and the first questions, and from no answer.
    last = jnp.array([[EXAMPLES], [EXAMPLES - 1]]) + jnp.array([[1], [0]]) * dice.below(recipe.questions)
    seen = jnp.take_along_axis(frames, jnp.arange(pairs).clip(unused, last)[..., None], axis=1)
    centre, unit = change_of_variables(seen.reshape(-1, cells))
    if recipe.family == "wide":  # measurement noise, on all but the answers
        deviation = dice.chance(0.08) * dice.log_uniform(1e-3, 5e-2) * unit
        noise = deviation * jax.random.normal(dice.key(), frames.shape, jnp.float32)
        frames += noise.at[1, EXAMPLES:].set(0)
    rescaled = dice.chance(recipe.rescaled)
    centre, unit = jnp.where(rescaled, centre, 0), jnp.where(rescaled, unit, 1)
    conditions, qois = (frames - centre) / unit
    return Prompt(conditions, qois, jnp.arange(EXAMPLES) >= unused, reverse, unit.reshape(()))
