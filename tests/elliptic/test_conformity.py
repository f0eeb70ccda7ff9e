import numpy as np
import pytest
import skfem

from elliptic import FiniteElements
from iclpde_errors import InputError

KINDS = [skfem.MeshTri, skfem.MeshQuad, skfem.MeshTet, skfem.MeshHex]


def box(kind, left, right, cells):
    across = [np.linspace(0, 1, cells + 1)] * (kind().dim() - 1)
    return kind.init_tensor(np.linspace(left, right, cells + 1), *across)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("cells", [3, 4], ids=["a seam", "hanging nodes"])
def test_cells_that_do_not_join_face_to_face_are_refused_with_the_place(kind, cells):
    with pytest.raises(InputError, match=r"not conforming at \(0\.5, "):
        FiniteElements(box(kind, 0, 0.5, 2) + box(kind, 0.5, 1, cells))


@pytest.mark.parametrize("kind", KINDS)
def test_overlapping_parts_are_refused(kind):
    with pytest.raises(InputError, match="meet or overlap"):
        FiniteElements(box(kind, 0, 0.6, 2) + box(kind, 0.47, 1, 3))


@pytest.mark.parametrize("kind", [skfem.MeshLine1, *KINDS])
def test_a_folded_mesh_is_refused_and_a_distorted_one_is_not(kind):
    mesh = kind().refined(2)
    inner = mesh.interior_nodes()
    jitter = np.zeros(mesh.p.shape)
    jitter[:, inner] = np.random.default_rng(0).uniform(-0.03, 0.03, (mesh.dim(), len(inner)))
    assert FiniteElements(kind(mesh.p + jitter, mesh.t)).weights.sum() == pytest.approx(1)
    jitter[0, inner[0]] = 0.37
    with pytest.raises(InputError, match="folded at"):
        FiniteElements(kind(mesh.p + jitter, mesh.t))


@pytest.mark.parametrize("kind", KINDS)
def test_a_real_gap_is_boundary(kind):
    space = FiniteElements(box(kind, 0, 0.49, 2) + box(kind, 0.51, 1, 3))
    assert space.weights.sum() == pytest.approx(0.98)
