"""A plan is everything that determines a training run. `PRESETS` names the usual ones."""

import math
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

from conservation.networks.blocks import Architecture
from conservation.training.data import Recipe
from conservation.training.losses import BOTH_WAYS, LOSSES
from iclpde_errors import InputError

READERS = 4.0  # see `_after_head_start`


@dataclass(frozen=True)
class Plan:
    network: Architecture
    recipe: Recipe
    steps: int
    batch: int  # prompts per step, over all devices
    loss: str = "l2"
    optimiser: Literal["adamw", "muon"] = "adamw"
    learning_rate: float = 1e-4
    seed: int = 0
    start_from: str | None = None  # shipped weights, in place of random ones
    coarse: tuple[
        float, ...
    ] = ()  # each entry halves the cells of the prompts, up to that share of the steps

    def __post_init__(self) -> None:
        for name in ("steps", "batch", "learning_rate"):
            if not 0 < getattr(self, name) < math.inf:
                raise InputError(f"{name} is {getattr(self, name)}, but it must be positive.")
        if not 0 <= self.seed < 2**31:
            raise InputError(f"The seed is {self.seed}, but it must be from 0 to 2^31 - 1.")
        if self.coarse and self.network.kind != "paper":
            raise InputError("Only a network of the kind paper can be trained on coarser grids.")
        if self.loss not in LOSSES:
            raise InputError(f"The loss is {self.loss!r}, but it must be one of {', '.join(LOSSES)}.")
        if self.network.head_start and not (self.network.folded and self.optimiser == "muon"):
            raise InputError("A head start needs a folded network of the kind paper, and the optimiser muon.")
        if self.loss in BOTH_WAYS and self.network.kind not in ("compact", "paper"):
            raise InputError(f"The {self.loss} loss needs a network that learns both directions in context.")

    def thinning(self, step: int) -> int:
        """The prompts of this step keep one cell in so many."""
        return 2 ** sum(step < share * self.steps for share in self.coarse)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_dict(fields: dict[str, Any]) -> "Plan":
        rest = {name: value for name, value in fields.items() if name not in ("network", "recipe")}
        rest["coarse"] = tuple(rest.get("coarse", ()))
        return Plan(Architecture(**fields["network"]), Recipe(**fields["recipe"]), **rest)


def learning_rate(name: str, peak: Any, steps: Any, step: Any) -> Any:
    """AdamW warms up for a tenth of the run and decays as a cosine. Muon warms up briefly and decays linearly."""
    warm_up = steps / 10 if name == "adamw" else jnp.minimum(steps / 10, 200)
    decayed = (step - warm_up) / (steps - warm_up)
    share = jnp.cos(jnp.pi / 2 * decayed) ** 2 if name == "adamw" else 1 - decayed
    return jnp.float32(peak * jnp.where(step < warm_up, step / warm_up, share))


def _after_head_start(updates: Any, weights: Any) -> Any:
    """The first block stays as it is. Matrices that read the tokens take longer steps than those that write them."""
    blocks = jax.tree.map(lambda update: update.at[0].set(0), updates.blocks)
    blocks = eqx.tree_at(lambda b: (b.qkv.weight, b.up.weight), blocks, replace_fn=lambda w: READERS * w)
    return eqx.tree_at(lambda network: network.blocks, updates, blocks)


def optimiser(
    name: str, peak_rate: Any = 0.0, steps: Any = 1, *, head_start: bool = False
) -> optax.GradientTransformation:
    """The paper's Table 2 ("adamw"), or Muon. `peak_rate` and `steps` may be JAX tracers."""
    rate = partial(learning_rate, name, peak_rate, steps)
    if name == "adamw":
        return optax.chain(optax.clip_by_global_norm(1), optax.adamw(rate, 0.9, 0.999, weight_decay=1e-4))

    def matrices(weights: Any) -> Any:
        """Muon takes the stacked layers' matrices; Adam takes embeddings, heads, biases and taps."""
        axes = optax.contrib.MuonDimensionNumbers(reduction_axis=1, output_axis=2)
        return jax.tree.map(lambda w: axes if w.ndim == 3 and min(w.shape[1:]) > 3 else None, weights)

    muon = optax.contrib.muon(
        rate, weight_decay=0.05, consistent_rms=0.2, muon_weight_dimension_numbers=matrices
    )
    adjusted = optax.stateless(_after_head_start) if head_start else optax.identity()
    return optax.chain(optax.clip_by_global_norm(1), muon, adjusted)


_PROMPTS = Recipe(
    questions=6, reverse=0.35, records=0.4, shorter_strides=0.2, fewer_examples=0.3, rescaled=0.85
)
_ICON_CUBIC = Plan(
    Architecture("compact", width=192, layers=6, hidden=256, heads=4, head_size=32, example_layers=3),
    replace(_PROMPTS, fluxes=16384, reuse=32),
    steps=34_000,
    batch=256,
    loss="l1",
    optimiser="muon",
    learning_rate=2e-3,
)
_WIDE = replace(_ICON_CUBIC.recipe, family="wide", records=0.65, reverse=0.25, rescaled=1.0)
_FORWARD = Recipe(reverse=0, fluxes=1024, reuse=4)
_ONE_OPERATOR = Recipe(only=0.2, reverse=0, questions=3, fluxes=128, reuse=64)


def _on_a_cpu(network: Architecture, recipe: Recipe, steps: int, batch: int) -> Plan:
    return Plan(network, recipe, steps, batch, "l1", optimiser="muon", learning_rate=6e-3)


def _as_published(network: Architecture, recipe: Recipe) -> Plan:
    return Plan(network, recipe, steps=10**6, batch=16)


def _on_a_gpu(network: Architecture, batch: int, reuse: int) -> Plan:
    recipe = replace(_ONE_OPERATOR, fluxes=4096, reuse=reuse)
    return Plan(network, recipe, 20_000, batch, "l1", optimiser="muon", learning_rate=3e-3)


_COMPACT = Architecture("compact", width=64, layers=3, hidden=96, heads=4, head_size=16, example_layers=2)
_PAPER = Architecture("paper", width=256, layers=6, hidden=1024, heads=8, head_size=256)
_SMALL_PAPER = Architecture("paper", width=48, layers=5, hidden=96, heads=4, head_size=12, cells=6)
_FNO = Architecture("fno", width=24, layers=4, hidden=48, modes=20)
_PAPER_FNO = Architecture("fno", width=256, layers=4, hidden=256, modes=38)
_DEEPONET = Architecture("deeponet", width=96, layers=4, hidden=192, modes=50)
_PAPER_DEEPONET = Architecture("deeponet", width=1024, layers=6, hidden=1024, modes=50)
_ICON_PAPER = Plan(
    replace(_PAPER, folded=True, head_start=True),
    Recipe(fluxes=8192),
    steps=30_000,
    batch=32,
    optimiser="muon",
    learning_rate=5e-4,
    coarse=(0.2, 0.82),
)

PRESETS = {
    "compact": _on_a_cpu(_COMPACT, _PROMPTS, steps=10_000, batch=8),
    "icon-cubic": _ICON_CUBIC,
    "icon": replace(_ICON_CUBIC, recipe=_WIDE, steps=23_000, learning_rate=1.5e-3, start_from="icon-cubic"),
    "icon-paper": _ICON_PAPER,
    "paper": _as_published(_PAPER, Recipe()),
    "paper-small": Plan(_SMALL_PAPER, _FORWARD, steps=8000, batch=16, optimiser="muon", learning_rate=1e-2),
    "fno": _on_a_cpu(_FNO, _ONE_OPERATOR, steps=20_000, batch=4),
    "fno-paper": _as_published(_PAPER_FNO, _ONE_OPERATOR),
    "fno-large": _on_a_gpu(_PAPER_FNO, batch=32, reuse=16),
    "deeponet": _on_a_cpu(_DEEPONET, _ONE_OPERATOR, steps=15_000, batch=16),
    "deeponet-paper": _as_published(_PAPER_DEEPONET, _ONE_OPERATOR),
    "deeponet-large": _on_a_gpu(_PAPER_DEEPONET, batch=128, reuse=32),
}
