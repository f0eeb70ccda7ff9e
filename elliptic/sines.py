"""The spectral basis sin(k pi x), k = 1, 2, ..., of Cole et al., and its tensor products."""

import itertools

import numpy as np
from numpy.typing import ArrayLike

from elliptic.arrays import Array, checked
from elliptic.space import Space
from iclpde_errors import InputError


class SineBasis(Space):
    """`modes` sines per axis on the unit interval, square or cube, with `gauss_points` per axis."""

    def __init__(self, modes: int, dimension: int = 1, *, gauss_points: int | None = None) -> None:
        if modes < 1 or dimension not in (1, 2, 3):
            raise InputError(
                f"Got {modes} modes in dimension {dimension}, but modes >= 1 in 1D, 2D or 3D are needed."
            )

        def grid(axis: Array) -> Array:
            return np.array(list(itertools.product(axis, repeat=dimension)))

        roots, weights = np.polynomial.legendre.leggauss(gauss_points or 2 * modes + 16)
        points = grid((roots + 1) / 2)
        self.frequencies = np.pi * grid(np.arange(1.0, modes + 1))
        phases = self.frequencies[:, :, None] * points.T
        sines, slopes = np.sin(phases), self.frequencies[:, :, None] * np.cos(phases)
        gradients = [slopes[:, axis] * np.delete(sines, axis, 1).prod(1) for axis in range(dimension)]
        super().__init__(  # the whole domain is one cell
            values=sines.prod(1)[None],
            gradients=np.stack(gradients, axis=1)[None],
            points=points.T[:, None],
            weights=grid(weights / 2).prod(1)[None],
            unknowns=np.arange(modes**dimension)[None],
            nodes=grid(np.arange(1.0, modes + 1) / (modes + 1)),
        )

    def probe(self, points: ArrayLike, fixed: bool = False) -> Array:
        points = checked("points", points, ("count", self.dimension))
        return np.sin(points[:, None] * self.frequencies).prod(2)

    def interpolate(self, at_nodes: Array) -> Array:
        return at_nodes @ np.linalg.inv(self.probe(self.nodes)).T
