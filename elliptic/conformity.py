"""Whether a mesh's cells join face to face and do not overlap. A facet is a cell's end, side or face."""

import numpy as np
import skfem
from scipy.spatial import KDTree

from elliptic.arrays import Array, Indices
from elliptic.locate import pull_back, shape_functions
from iclpde_errors import InputError

STEP = 0.01  # beyond a facet, as a share of the way from its cell's centre. A narrower gap is a seam
BATCH = 2**11  # cells


def boundary_vertices(mesh: skfem.Mesh) -> Indices:
    """Those of the facets that only one cell has. This spares scikit-fem's slow numbering of all facets."""
    vertices = _facet_vertices(mesh)
    return np.unique(np.delete(vertices, _twins(vertices).ravel(), 0))


def require_conforming(mesh: skfem.Mesh) -> None:
    """A facet that only one cell has counts as boundary, where u = 0. So nothing may lie just beyond it."""
    nodes = mesh.doflocs.T[mesh.dofs.element_dofs.T]
    element, vertices = mesh.elem(), _facet_vertices(mesh)
    middles = element.doflocs[mesh.refdom.facets].mean(1)
    outwards = STEP * (middles - middles.mean(0))
    on, beyond = (
        (shape_functions(element, reference.T)[0].T @ nodes).reshape(len(vertices), -1)
        for reference in (middles, middles + outwards)
    )

    one, other = _twins(vertices)
    normals = _normals(mesh.p.T[vertices[one]])
    sides = [np.einsum("fx,fx->f", normals, beyond[facets] - on[facets]) for facets in (one, other)]
    folded = np.r_[one[sides[0] * sides[1] >= 0], np.intersect1d(one, other, assume_unique=True)]
    if not mesh.affine:  # a curved or twisted cell can fold over itself
        inner = 0.9 * element.doflocs + 0.1 * element.doflocs.mean(0)
        volumes = np.linalg.det(np.einsum("irq,eix->eqxr", shape_functions(element, inner.T)[1], nodes))
        folded = np.r_[folded, len(middles) * np.flatnonzero(volumes.min(1) * volumes.max(1) <= 0)]
    if len(folded):
        raise InputError(
            f"The mesh is folded at {_described(on[folded[0]])}: its cells overlap there. Untangle it, or remesh."
        )

    outer = np.delete(np.arange(len(vertices)), np.r_[one, other])
    if (covered := _first_inside(mesh, nodes, beyond[outer])) is not None:
        raise InputError(
            f"The mesh is not conforming at {_described(on[outer[covered]])}: cells meet or overlap there without "
            "sharing a whole face, which would force u = 0 inside the domain. Remove the hanging nodes or weld the "
            "seam (Gmsh: BooleanFragments or Coherence), and mesh again."
        )


def _facet_vertices(mesh: skfem.Mesh) -> Indices:
    """(cells * facets of a cell, vertices of a facet)."""
    return mesh.t.T[:, mesh.refdom.facets].reshape(-1, len(mesh.refdom.facets[0]))


def _twins(vertices: Indices) -> Indices:
    """(2, count): the pairs of facets that have the same vertices."""
    keys = np.sort(vertices)
    order = np.lexsort(keys.T)
    keys = keys[order]
    same = np.flatnonzero((keys[1:] == keys[:-1]).all(axis=1))
    return order[[same, same + 1]]


def _normals(corners: Array) -> Array:
    """Of facets (count, vertices, dimension), at their middles and pointing either way."""
    if corners.shape[-1] == 1:
        return np.ones((len(corners), 1))
    if corners.shape[-1] == 2:
        return (corners[:, 1] - corners[:, 0])[:, ::-1] * [1, -1]
    return np.cross(corners[:, 2] - corners[:, 0], corners[:, -1] - corners[:, 1])


def _first_inside(mesh: skfem.Mesh, nodes: Array, points: Array) -> int | None:
    """A point that lies in a cell, if any does. Each cell tries the points in its bounding box."""
    low, high, tree = nodes.min(1), nodes.max(1), KDTree(points)
    centres, radii = (low + high) / 2, (high - low).max(1) / 2
    near = np.flatnonzero(tree.query_ball_point(centres, radii, p=np.inf, return_length=True))
    for batch in np.array_split(near, 1 + len(near) // BATCH) if len(near) else []:
        found = tree.query_ball_point(centres[batch], radii[batch], p=np.inf)
        cells, tried = np.repeat(batch, [len(indices) for indices in found]), np.concatenate(found)
        boxed = ((low[cells] <= points[tried]) & (points[tried] <= high[cells])).all(1)
        inside = pull_back(mesh, nodes[cells[boxed]], points[tried[boxed]])[1] < 1e-9
        if inside.any():
            return int(tried[boxed][inside].min())
    return None


def _described(point: Array) -> str:
    return "(" + ", ".join(f"{coordinate:.6g}" for coordinate in point) + ")"
