"""The solver's tuning. None of it changes the scheme, so a reader of `weno` can skip it.

A line is one solution on the 1D grid. XLA, JAX's compiler, vectorises the scheme only across lines and only if there
are many, so `Fold` cuts a few lines into many. `map_blocks` shares blocks of lines among the cores.
"""

import contextlib
import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

LANES = 32  # lines that fill a CPU's vector instructions
MOST_THREADS = 8
WORTH_A_THREAD = 10**5  # cells times steps in one block, which take about a millisecond
FILLS_A_GPU = 2**14  # cells in all. With fewer, a CPU finishes before a GPU has launched its kernels

# Options for an outermost jax.jit. The widest vectors double the speed on AVX-512.
WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}
# The scheme's loops are also too short for XLA to gain by sharing them between threads.
STENCIL_OPTIONS = WIDE_VECTORS | {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}


def device_for(cells: int) -> contextlib.AbstractContextManager[object]:
    """Keeps a small solve on the CPU, unless JAX was told to use other platforms only."""
    if cells < FILLS_A_GPU:
        with contextlib.suppress(RuntimeError):
            return jax.default_device(jax.local_devices(backend="cpu")[0])
    return contextlib.nullcontext()


def map_blocks[Result](solve: Callable[[Any], Result], blocks: Sequence[Any], work: float) -> list[Result]:
    """Each block's result, in threads if its `work` (cells times steps) repays them. `solve` waits for JAX."""
    threads = min(len(blocks), os.cpu_count() or 1, MOST_THREADS)
    if threads < 2 or work < WORTH_A_THREAD:
        return [solve(block) for block in blocks]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(solve, blocks))


@dataclass(frozen=True)
class Fold:
    """Cuts a few long lines into many pieces that lie side by side: (cells, lines) <-> (rows, pieces * lines).

    The last pieces overlap if the line does not divide evenly. Ghost cells are the few beyond each end of a piece.
    """

    cells: int
    lines: int
    ghosts: int
    periodic: bool

    @cached_property
    def pieces(self) -> int:
        return max(1, min(math.ceil(LANES / self.lines), self.cells // (2 * self.ghosts)))

    @cached_property
    def rows(self) -> int:
        return math.ceil(self.cells / self.pieces)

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
        """The values of these cells of each whole line."""
        piece = cells // self.rows
        flat = (cells - self.starts[piece]) * self.pieces + piece
        return folded.reshape(-1, self.lines).at[flat].get(mode="promise_in_bounds")
