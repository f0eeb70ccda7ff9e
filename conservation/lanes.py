"""Keeps a CPU's vector lanes and cores busy. XLA vectorises a stencil only across lines, and only if there are many."""

import contextlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Result = TypeVar("Result")
LANES = 32
MOST_THREADS = 8
WORTH_A_THREAD = 10**5  # cells times steps in one block: about a millisecond
FILLS_A_GPU = 2**14  # cells in all; with fewer, each kernel's launch costs more than a CPU takes for its work

# Compiler options, for outermost calls only. The widest vectors double the speed on AVX-512, and a stencil's
# loops are too short to share between threads.
WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}
STENCIL_OPTIONS = WIDE_VECTORS | {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}


def device_for(cells: int) -> contextlib.AbstractContextManager[object]:
    """Keeps a small solve on the CPU, unless JAX was told to use other platforms only."""
    if cells < FILLS_A_GPU:
        with contextlib.suppress(RuntimeError):
            return jax.default_device(jax.local_devices(backend="cpu")[0])
    return contextlib.nullcontext()


def map_blocks(solve: Callable[[Any], Result], blocks: Sequence[Any], work: float) -> list[Result]:
    """Each block's result, in order. `work` is a block's cells times steps, and `solve` must wait for its result."""
    threads = min(len(blocks), os.cpu_count() or 1, MOST_THREADS)
    if threads < 2 or work < WORTH_A_THREAD:
        return [solve(block) for block in blocks]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(solve, blocks))


@dataclass(frozen=True)
class Fold:
    """Cuts a few long lines into many pieces that lie side by side: (cells, lines) <-> (rows, pieces * lines).

    Pieces overlap where they do not divide the line, and fetch their ghost cells from one another.
    """

    cells: int
    lines: int
    ghosts: int
    periodic: bool

    @cached_property
    def pieces(self) -> int:
        return max(1, min(-(-LANES // self.lines), self.cells // (2 * self.ghosts)))

    @cached_property
    def rows(self) -> int:
        return -(-self.cells // self.pieces)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.minimum(np.arange(self.pieces) * self.rows, self.cells - self.rows)

    def repeat(self, per_line: Array) -> Array:
        """One value per line, on the last axis -> one per piece."""
        return per_line if per_line.shape[-1:] in ((), (1,)) else jnp.tile(per_line, self.pieces)

    def split(self, u: Array) -> Array:
        return u[np.arange(self.rows)[:, None] + self.starts].reshape(self.rows, -1)

    def join(self, folded: Array) -> Array:
        return folded if self.pieces == 1 else self._take(folded, np.arange(self.cells))

    def pad(self, folded: Array) -> Array:
        """Add the ghost cells: the neighbours' values, or past an open end the last cell's."""
        if self.pieces == 1 and self.periodic:
            return jnp.concatenate([folded[-self.ghosts :], folded, folded[: self.ghosts]])
        offsets = np.r_[-self.ghosts : 0, self.rows : self.rows + self.ghosts]
        wanted = offsets[:, None] + self.starts
        wanted = wanted % self.cells if self.periodic else wanted.clip(0, self.cells - 1)
        ghosts = self._take(folded, wanted).reshape(len(offsets), -1)
        return jnp.concatenate([ghosts[: self.ghosts], folded, ghosts[self.ghosts :]])

    def _take(self, folded: Array, cells: np.ndarray) -> Array:
        piece = cells // self.rows
        flat = (cells - self.starts[piece]) * self.pieces + piece
        return folded.reshape(-1, self.lines).at[flat].get(mode="promise_in_bounds")
