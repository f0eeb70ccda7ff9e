"""Training on several devices and hosts: each device holds all the weights, and a share of the batch."""

import zlib

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from conservation.training.checkpoints import Checkpoint
from iclpde_errors import InputError


def join(coordinator: str, processes: int, process_id: int) -> None:
    """Connect to the other processes, before any computation. Process 0 listens on `coordinator` only."""
    jax.distributed.initialize(
        coordinator,
        processes,
        process_id,
        coordinator_bind_address=coordinator,
        cluster_detection_method="deactivate",  # on finding Slurm or Open MPI, JAX would use one GPU a process
    )


def sharding(*axes: str) -> NamedSharding:
    """A copy on every device, or with the axis "prompts" a share of the batch on each."""
    return NamedSharding(Mesh(np.array(jax.devices()), "prompts"), PartitionSpec(*axes))


def require_one_run(checkpoint: Checkpoint) -> None:
    """Only the first process writes checkpoints, so a host with a disk of its own may hold an older one, or none."""
    mine = np.array([checkpoint.step, zlib.crc32(repr(checkpoint.plan).encode()) // 2], np.int32)
    everyone = multihost_utils.process_allgather(mine)
    if (everyone != mine).any():
        raise InputError(
            f"The processes hold different runs, at the steps {everyone[:, 0].tolist()}. Give each the same "
            "options, and copy the checkpoint of process 0 to every host."
        )
