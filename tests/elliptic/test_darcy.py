import numpy as np
import skfem
from skfem.helpers import dot, grad

from elliptic.darcy import darcy_2d


def test_the_2d_task_agrees_with_scikit_fem():
    (f,), (u,) = darcy_2d(np.random.default_rng(3), 1, 1)
    rng, axis = np.random.default_rng(3), np.linspace(0, 1, 33)
    basis = skfem.Basis(skfem.MeshQuad.init_tensor(axis, axis), skfem.ElementQuad1(), intorder=3)
    waves = [
        np.cos(rng.normal(0, 2.5, (100, 2)) @ basis.doflocs + rng.uniform(0, 2 * np.pi, (100, 1)))
        for _ in "kf"
    ]
    log_k, source = (
        sigma * 0.02**0.5 * rng.standard_normal(100) @ w for sigma, w in zip([0.3, 5], waves, strict=True)
    )
    A = skfem.BilinearForm(lambda u, v, w: w.k * dot(grad(u), grad(v))).assemble(basis, k=np.exp(log_k))
    load = skfem.LinearForm(lambda v, w: w.f * v).assemble(basis, f=source)
    exact = skfem.solve(*skfem.condense(A, load, D=basis.get_dofs()))
    inner = basis.mesh.interior_nodes()
    inner = inner[np.lexsort(basis.doflocs[::-1, inner])]
    np.testing.assert_allclose([f[0], u[0]], [source[inner], exact[inner]], atol=1e-10)
