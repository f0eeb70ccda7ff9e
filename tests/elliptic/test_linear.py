from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import elliptic
from elliptic import linear
from elliptic.dissection import Cholesky, Dissection

seeds, sides = st.integers(0, 2**32 - 1), st.integers(1, 12)


@given(seeds, sides, sides, sides, st.floats(0, 10), st.floats(-8, 8))
def test_error_grows_with_the_condition_number_not_its_square(seed, rows, columns, rank, decades, scale):
    rng, rank = np.random.default_rng(seed), min(rows, columns, rank)
    U, V = (np.linalg.qr(rng.standard_normal((side, rank)))[0] for side in (rows, columns))
    A, u = U * np.logspace(scale, scale - decades, rank) @ V.T, V @ rng.standard_normal(rank)
    assert np.linalg.norm(elliptic.least_squares(A, A @ u) - u) <= 1e-14 * 10**decades * np.linalg.norm(u)


@given(seeds, sides, sides, st.floats(-6, 2))
def test_gamma_gives_the_filtered_singular_values(seed, rows, columns, exponent):
    rng, gamma = np.random.default_rng(seed), 10**exponent
    A, f = rng.standard_normal((rows, columns)), rng.standard_normal((3, rows))
    U, s, Vt = np.linalg.svd(A, full_matrices=False)
    np.testing.assert_allclose(
        elliptic.least_squares(A, f, gamma), f @ U * (s / (s**2 + gamma)) @ Vt, atol=1e-9
    )


@pytest.mark.parametrize("gamma", [0.0, 1e-3])
@pytest.mark.parametrize("shape", [(40, 40, 40), (60, 40, 40), (40, 60, 40), (40, 40, 30), (60, 40, 30)])
def test_the_sparse_route_agrees_with_the_dense_one(monkeypatch, shape, gamma):
    rng, (rows, columns, rank) = np.random.default_rng(0), shape
    A, f = (
        rng.standard_normal((rows, rank)) @ rng.standard_normal((rank, columns)),
        rng.standard_normal((2, rows)),
    )
    expected = elliptic.least_squares(A, f, gamma)
    monkeypatch.setattr(linear, "SVD_LIMIT", 0)
    np.testing.assert_allclose(elliptic.least_squares(sparse.csr_array(A), f, gamma), expected, atol=1e-8)


@pytest.mark.parametrize("cells", [6, 24])
def test_definite_solves_and_their_refusal(cells):
    space = elliptic.finite_elements("square", cells)
    A, u = space.stiffness(), np.random.default_rng(0).standard_normal((2, 20, space.size))
    np.testing.assert_allclose(linear.definite_solver(A)(u @ A.toarray()), u, atol=1e-10)
    with pytest.raises(np.linalg.LinAlgError):
        linear.definite_solver(A - 30 * space.mass())  # the least eigenvalue is near 2 pi^2


@pytest.mark.parametrize(
    ("domain", "cells", "element"),
    [
        ("interval", 400, "P1"),
        ("lshape", 7, "P2"),
        ("square", 10, "Q2"),
        ("cube", 8, "P1"),
        ("cube", 4, "P2"),
    ],
)
def test_large_families_solve_like_a_dense_matrix(domain, cells, element):
    space = elliptic.finite_elements(domain, cells, element)
    family = elliptic.EllipticFamily(space, a_modes=[lambda x, *_: x > 0.4], V_modes=[1.0])
    f = np.random.default_rng(0).standard_normal((2, 30, space.size))
    assert space.size > linear.DENSE_LIMIT
    for z in ([1e4, 3.0], [0.0, -1.0], [1e4, 3.0]):
        expected = f @ np.linalg.inv(family.matrix(z).toarray())
        np.testing.assert_allclose(family.solver(z)(f), expected, atol=1e-9 * abs(expected).max())
    with pytest.raises(ValueError, match="indefinite"):
        family.solver([0.0, -100.0])


@given(seeds, st.integers(1, 400), st.floats(0, 3), st.integers(1, 3), st.sampled_from([0, 2000]))
def test_dissection_of_any_graph(seed, size, degree, dimension, thinning):
    """Its nodes may coincide, and it may fall into pieces."""
    rng = np.random.default_rng(seed)
    edges = sparse.random_array((size, size), density=min(degree / size, 1), rng=rng)
    A, u = edges @ edges.T + sparse.eye_array(size), rng.standard_normal(size)
    with mock.patch("elliptic.dissection.WORTH_THINNING", thinning):
        solve = Cholesky(A, Dissection(rng.integers(0, 5, (size, dimension)), A))
    np.testing.assert_allclose(solve(A @ u), u, atol=1e-11)


def test_a_cut_goes_through_the_waist_beside_the_middle(monkeypatch):
    """A chain of layers of 10 nodes, each joined to all of the next. One layer, beside the median, has 2."""
    monkeypatch.setattr("elliptic.dissection.WORTH_THINNING", 0)
    layers = np.repeat(np.arange(9), [10, 10, 10, 10, 10, 2, 10, 10, 10])
    links = sparse.csr_array(1.0 * (abs(layers - layers[:, None]) <= 1))
    dissection = Dissection(layers[:, None], links)
    assert layers[dissection.order[dissection.fronts[-1].own]].tolist() == [5, 5]
