"""The in-context operator network (ICON) as published and as shipped, and two baselines that learn one operator."""

import jax
from jax import Array

from conservation.networks.baselines import DeepOnet, Fno
from conservation.networks.blocks import Architecture, Network
from conservation.networks.compact import CompactIcon
from conservation.networks.paper import PaperIcon


def build(size: Architecture, key: Array) -> Network:
    """A network with random weights."""
    kinds = {"compact": CompactIcon, "paper": PaperIcon, "fno": Fno, "deeponet": DeepOnet}
    return kinds[size.kind](size, key)


def weight_count(network: Network) -> int:
    return sum(array.size for array in jax.tree.leaves(network))


def blank(size: Architecture) -> Network:
    """A network that holds only the shape and type of each weight."""
    return jax.eval_shape(lambda: build(size, jax.random.key(0)))
