"""ICON as published, the compact ICON that ships, and the FNO and DeepONet baselines."""

import jax
from jax import Array

from conservation.networks.baselines import DeepOnet, Fno
from conservation.networks.blocks import Architecture, Network
from conservation.networks.compact import CompactIcon
from conservation.networks.paper import PaperIcon


def build(size: Architecture, key: Array) -> Network:
    """A network with random weights."""
    return {"compact": CompactIcon, "paper": PaperIcon, "fno": Fno, "deeponet": DeepOnet}[size.kind](
        size, key
    )


def blank(size: Architecture) -> Network:
    """A network that holds only the shape and type of each weight."""
    return jax.eval_shape(lambda: build(size, jax.random.key(0)))
