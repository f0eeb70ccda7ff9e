"""Find the cell that holds each point, on straight and curved meshes."""

import numpy as np
import skfem
from scipy.spatial import KDTree

from elliptic.arrays import Array, Indices
from iclpde_errors import InputError

SLACK = 1e-3  # of a cell: points on the boundary may have been rounded in print
MOST_CANDIDATES = 2048
NEWTON_STEPS = 8


def shape_functions(element: skfem.Element, reference: Array) -> tuple[Array, Array]:
    """Values (functions, count) and gradients (functions, dimension, count) in the reference cell."""
    values, gradients = zip(*(element.lbasis(reference, i) for i in range(len(element.doflocs))), strict=True)
    return np.array(values), np.array(gradients)


def locate(mesh: skfem.Mesh, points: Array) -> tuple[Indices, Array]:
    """The cell of each point (count, dimension), and its reference coordinates (dimension, count)."""
    corners = mesh.doflocs.T[mesh.dofs.element_dofs.T]
    tree = KDTree(corners.mean(1))
    cells, reference = np.zeros(len(points), int), np.zeros(points.T.shape)
    outside = np.full(len(points), np.inf)
    # Try the nearest cells, in rounds that grow, until a point is inside one. Each round starts again from
    # the nearest, because the tree ranks cells at equal distances differently from one query to the next.
    tried, most = 0, min(len(corners), MOST_CANDIDATES)
    while tried < most and len(searching := np.flatnonzero(outside > 1e-10)):
        ranks = np.arange(min(4 * tried + 2, most)) + 1
        for batch in np.array_split(searching, 1 + len(searching) * len(ranks) // 100_000):
            candidates = tree.query(points[batch], k=ranks)[1].ravel()
            found, distance = pull_back(mesh, corners[candidates], np.repeat(points[batch], len(ranks), 0))
            best = distance.reshape(len(batch), -1).argmin(1) + len(ranks) * np.arange(len(batch))
            closer = distance[best] < outside[batch]
            batch, best = batch[closer], best[closer]
            cells[batch], outside[batch] = candidates[best], distance[best]
            reference[:, batch] = found[:, best]
        tried = ranks[-1]
    if (outside > SLACK).any():
        first = np.argmax(outside > SLACK)
        raise InputError(
            f"Point {first + 1}, {tuple(points[first].tolist())}, is outside the mesh, which spans "
            f"{tuple(mesh.p.min(1).tolist())} to {tuple(mesh.p.max(1).tolist())}. "
            "Check the points' units and the order of their coordinates."
        )
    return cells, reference


def pull_back(mesh: skfem.Mesh, corners: Array, points: Array) -> tuple[Array, Array]:
    """Invert each cell's map by Newton's method, and say how far outside the cell the result is."""
    element = mesh.elem()
    reference = np.tile(element.doflocs.mean(0)[:, None], len(points))
    for _ in range(2 if mesh.affine else NEWTON_STEPS):
        values, gradients = shape_functions(element, reference)
        miss = points - np.einsum("in,nix->nx", values, corners)
        jacobian = np.einsum("irn,nix->nxr", gradients, corners)
        jacobian[np.linalg.det(jacobian) == 0] = np.eye(points.shape[1])
        step = np.linalg.solve(jacobian, miss[..., None])[..., 0].T
        reference = np.clip(reference + step, -0.5, 1.5)
    is_simplex = mesh.refdom.nnodes == points.shape[1] + 1
    beyond = (reference.sum(0) if is_simplex else reference.max(0)) - 1
    return reference, np.max([beyond, -reference.min(0), abs(step).max(0)], axis=0)
