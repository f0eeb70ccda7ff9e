"""Integrals of a source that is too narrow or too sharp for a cell's quadrature points, by cutting the cell up."""

from collections.abc import Callable
from typing import Any

import numpy as np
import skfem
from skfem.quadrature import get_quadrature

from elliptic.arrays import Array, Indices
from elliptic.locate import shape_functions

TOLERANCE = 1e-4  # on a piece's error, as a share of the integral of |f|
MOST_CUTS, MOST_PIECES = 24, 4000
BOXES = 8  # along each axis, on which a formula is first bounded


class Cutter:
    """A piece is a cell's number with corners (corners, dimension) in the reference cell, which has `linear` shapes.

    Samples alone can miss a peak. So where f has `bounds(*intervals)`, as a typed formula does, whatever they allow is
    searched for.
    """

    def __init__(
        self, mesh: skfem.Mesh, element: skfem.Element, linear: type[skfem.Mesh], order: int
    ) -> None:
        self.mesh, self.element, self.linear = mesh, element, linear.elem()
        halved = linear(self.linear.doflocs.T, np.arange(len(self.linear.doflocs))[:, None]).refined()
        self.children = np.array([shape_functions(self.linear, halved.p[:, t])[0].T for t in halved.t.T])
        points, self.weights = get_quadrature(mesh.refdom, order)
        self.points = shape_functions(self.linear, points)[0].T

    def mend(self, f: Callable[..., Any], samples: Array, weights: Array, local: Array) -> None:
        """Correct the integrals `local` (cells, local functions), which come from these samples and weights."""
        volumes, total = np.einsum("eq->e", weights), abs(local).sum()
        usual = total / volumes.sum()
        cells = np.flatnonzero(volumes * self._highest(f, samples) > TOLERANCE * total)
        corners = np.broadcast_to(self.linear.doflocs, (len(cells), *self.linear.doflocs.shape))
        swing, unseen = np.ptp(samples[cells], axis=1), self._unseen(f, cells, corners, samples[cells])
        sharp = (swing > usual / 2) | (unseen > swing + usual)
        cells, corners, count = cells[sharp], corners[sharp], len(self.children)
        own, doubt = local[cells], (volumes[cells] * (swing + unseen)[sharp])
        for cuts in range(1, MOST_CUTS):
            if not len(worst := np.argsort(-doubt)[: min(MOST_PIECES, np.count_nonzero(doubt))]):
                return
            cells, own = np.repeat(cells[worst], count), own[worst]
            corners = (self.children @ corners[worst, None]).reshape(len(cells), *corners.shape[1:])
            values, parts = self._integrals(f, cells, corners, share=1 / count**cuts)
            unseen = self._unseen(f, cells, corners, values)
            hidden = (
                volumes[cells] / count**cuts * np.where(unseen > np.ptp(values, axis=1) + usual, unseen, 0)
            )
            change = parts.reshape(len(own), count, -1).sum(1) - own
            errors = abs(change).sum(1)
            total = max(total, abs(parts).sum())
            doubt = np.maximum(np.repeat(errors, count), hidden)
            doubt[doubt <= TOLERANCE * total] = 0
            improved = doubt.reshape(-1, count).any(1) | (
                cuts > 1
            )  # a cell that was right keeps its own rule
            np.add.at(local, cells[::count][improved], change[improved])
            own = parts

    def _integrals(
        self, f: Callable[..., Any], cells: Indices, corners: Array, share: float
    ) -> tuple[Array, Array]:
        """f at the quadrature points of each piece, and its integrals against the cell's functions."""
        reference = self.points @ corners
        x, jacobians = self._mapped(cells, reference)
        with np.errstate(all="ignore"):
            values = np.broadcast_to(f(*x), x.shape[1:]).astype(np.float64)
        values = np.where(np.isfinite(values), values, 0)  # a single point has no weight
        shapes = shape_functions(self.element, reference.reshape(-1, len(x)).T)[0].reshape(-1, *values.shape)
        return values, np.einsum("ieq,eq->ei", shapes, values * jacobians * self.weights * share)

    def _mapped(self, cells: Indices, reference: Array) -> tuple[Array, Array]:
        """The points (dimension, pieces, count) and the sizes of the Jacobian at `reference` (pieces, count, ...)."""
        nodes = self.mesh.doflocs.T[self.mesh.dofs.element_dofs.T[cells]]
        values, slopes = shape_functions(self.mesh.elem(), reference.reshape(-1, reference.shape[-1]).T)
        x = np.einsum("ieq,eix->xeq", values.reshape(len(values), *reference.shape[:2]), nodes)
        slopes = slopes.reshape(*slopes.shape[:2], *reference.shape[:2])[
            ..., : 1 if self.mesh.affine else None
        ]
        return x, abs(np.linalg.det(np.einsum("ireq,eix->eqxr", slopes, nodes)))

    def _unseen(self, f: Any, cells: Indices, corners: Array, samples: Array) -> Array:
        """How far f may go beyond its samples on each piece."""
        if not (hasattr(f, "bounds") and len(cells)):
            return np.zeros(len(cells))
        x = self._mapped(cells, corners)[0]
        low, high = f.bounds(*zip(x.min(-1), x.max(-1), strict=True))
        return np.nan_to_num(np.fmax(high - samples.max(1), samples.min(1) - low), posinf=1e200).clip(0)

    def _highest(self, f: Any, samples: Array) -> float:
        highest = max(samples.max(), -samples.min())
        if not hasattr(f, "bounds"):
            return highest
        edges = np.linspace(self.mesh.doflocs.min(1), self.mesh.doflocs.max(1), BOXES + 1).T
        intervals = zip(np.meshgrid(*edges[:, :-1]), np.meshgrid(*edges[:, 1:]), strict=True)
        return np.fmax.reduce([highest, *(np.max(np.abs(end)) for end in f.bounds(*intervals))])
