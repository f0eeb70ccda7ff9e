"""One model: a family of laws with its ends and its scheme, and the solving of many of its laws at once.

Here the domain has length 1, the usual time between frames is 1, and the data lie in [-1, 1]. A fit sees a law as a
vector, whose named `Parts` the model gives.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from conservation import balance, weno
from conservation.identification.families import Family, Parts, source_module
from conservation.lanes import LANES, STENCIL_OPTIONS, device_for, map_blocks

Kind = Literal["periodic", "open", "fixed", "measured"]
# The data are exact averages, or they carry the error of a scheme on their own grid: one like ours, or another.
Scheme = Literal["exact", "ours", "other"]
ACCURATE, ROUGH = 0.3, 0.55  # time steps, as fractions of the longest stable one
KNOTS = 17  # times within one solve at which the values of held ends are given
CORRECTIONS = len(balance.Correction._fields)

_advance = jax.jit(balance.advance, static_argnames="rim", compiler_options=STENCIL_OPTIONS)


class End(NamedTuple):
    kind: Kind
    place: float = 0.5  # where a value is held, in the record's cells from the end of the domain
    value: tuple[float, ...] = ()  # of a fixed end

    @property
    def held(self) -> bool:
        return self.kind in ("fixed", "measured")


PERIODIC, OPEN, MEASURED = End("periodic"), End("open"), End("measured")


@dataclass(frozen=True)
class Model:
    """Laws that are solved in float32 on `cells` cells, for records of `record_cells` from so many separate `runs`."""

    family: Family
    record_cells: int
    runs: int
    cells: int
    ends: tuple[End, End]
    scheme: Scheme = "ours"

    @property
    def boundary(self) -> weno.Boundary:
        return "periodic" if self.ends[0] == PERIODIC else "open"

    @cached_property
    def _layout(self) -> list[tuple[slice, tuple[int, ...]]]:
        count, family = self.family.components, self.family
        flux, source = (count, family.terms), (count, family.source_sizes[-1])
        shapes = Parts(flux, (2,), (2,), (), source, (), (self.runs,), (CORRECTIONS,))
        stops = np.cumsum([math.prod(shape) for shape in shapes]).tolist()
        return list(zip(map(slice, [0, *stops], stops), shapes, strict=False))

    def parts(self, laws: np.ndarray) -> Parts:
        """Views of the (..., parameters) laws, through which they can also be changed."""
        return Parts(*(laws[..., where].reshape((*laws.shape[:-1], *shape)) for where, shape in self._layout))

    def vector(self, law: np.ndarray | float = 0.0, **changes: Any) -> np.ndarray:
        """A copy of the law, or laws, with the named parts replaced."""
        law = law + np.zeros(self._layout[-1][0].stop)
        parts = self.parts(law)
        for name, value in changes.items():
            getattr(parts, name)[...] = value
        return law

    def top_speed(self, laws: np.ndarray, states: np.ndarray) -> np.ndarray:
        return np.abs(self.family.speeds(self.parts(laws), states)).max(axis=(-2, -1))

    def steps(self, laws: np.ndarray, speed: Any, alpha: Any, duration: Any, fraction: float) -> np.ndarray:
        """How many steps cross `duration` at that fraction of the waves' stable step. Viscosity may use more."""
        law = self.parts(laws)
        c = balance.Correction(*np.maximum(np.moveaxis(law.correction, -1, 0), 0))
        fastest = np.maximum(
            speed, alpha + (c.upwind + c.squared * speed) * speed + 2 * self.family.components * c.jump
        )
        fastest = fastest + 4 * np.abs(law.correction[..., -1]) + 1e-30
        cautious = weno.Scheme(1 / self.cells, fastest / fraction, law.viscosity / 0.85)
        rate = 1 / weno.longest_stable_step(cautious) + 4 * np.abs(law.source).sum(axis=(-2, -1))
        return np.maximum(1, np.ceil(duration * rate))

    def advance(
        self,
        laws: np.ndarray,
        u: np.ndarray,
        *,
        durations: np.ndarray,
        steps: np.ndarray,
        alpha: np.ndarray,
        speed: np.ndarray,
        measured: np.ndarray | float,
        ends: Sequence[Sequence[End]] | None = None,
    ) -> np.ndarray:
        """(laws, states, components, cells): each of the states `u`, moved on under each law in its `steps`.

        `u`, `durations`, `alpha` and the (KNOTS, 2, components) values of `measured` ends broadcast against the
        leading axes (laws, states). `ends` can give each law open or periodic ones in place of the model's.
        """
        law, shape, scale = self.parts(laws), (len(laws), u.shape[-3]), self.cells / self.record_cells
        values = np.zeros((*np.shape(measured)[:-3], KNOTS, 2, self.family.components)) + measured
        for side, end in enumerate(self.ends):
            if end.kind == "fixed":
                values[..., side, :] = end.value
        # The solver's unit of length is a cell, and its unit of time is such that speeds keep their values.
        source = source_module(law._replace(source=law.source / self.cells))
        equations = self.family.module(law), source, law.viscosity * self.cells, law.correction.T
        kinds = np.array([[left == PERIODIC, left.held, right.held] for left, right in ends or [self.ends]]).T
        per_law = equations, np.broadcast_to(speed, len(laws)), np.broadcast_to(kinds, (3, len(laws)))
        per_line = [
            np.broadcast_to(array, shape + array.shape[array.ndim - rank :])
            for array, rank in ((u, 2), (values, 3), (durations * self.cells, 0), (alpha, 0))
        ]
        # Few shapes mean few compilations: one long line, or else blocks of lines.
        count = math.prod(shape)
        width = 1 if count == 1 else LANES
        blocks = np.arange(-(-count // width) * width).clip(max=count - 1).reshape(-1, width)
        place = np.repeat(np.float32([[end.place * scale] for end in self.ends]), width, axis=1)

        def move(block: np.ndarray) -> np.ndarray:
            which, state = np.divmod(block, shape[1])
            (flux, source, viscosity, correction), top, kinds = jax.tree.map(
                lambda a: np.float32(a[..., which]), per_law
            )
            u, values, duration, alpha = (
                np.moveaxis(array[which, state], 0, -1).astype(np.float32, order="C") for array in per_line
            )
            own = balance.Correction(*correction) if self.scheme == "other" else None
            equation = balance.Equation(flux, source, viscosity, alpha, own, top)
            sides = balance.Ends(kinds[0] > 0, kinds[1:] > 0, place, values)
            with device_for(width * self.cells):
                most = np.int32(steps[which].max())
                return np.asarray(_advance(u, equation, sides, duration, most, rim=max(1, int(scale))))

        moved = map_blocks(move, list(blocks), width * self.cells * float(steps.mean()))
        return np.moveaxis(np.concatenate(moved, axis=-1), -1, 0)[:count].reshape(*shape, *u.shape[-2:])
