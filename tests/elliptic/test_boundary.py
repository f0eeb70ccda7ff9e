"""Dirichlet, flux and Robin conditions against the manufactured solution u = 3 + exp(k . x)."""

import numpy as np
import pytest
import skfem

import elliptic
from elliptic import Boundary, Loads
from elliptic.elements import DOMAINS
from iclpde_errors import InputError

K, V, H = np.array([0.9, -0.7, 0.5]), 2.0, 3.0
Z = np.array([0.5, 0.4, V])  # a = 1 + 0.5 + 0.4 x


def wave(*x):
    return np.exp(sum(k * axis for k, axis in zip(K, x, strict=False)))


def exact(*x):
    return 3 + wave(*x)


def source(*x):
    return V * exact(*x) - ((1.5 + 0.4 * x[0]) * np.sum(K[: len(x)] ** 2) + 0.4 * K[0]) * wave(*x)


def conditions(dimension):
    """Robin at x = 1, a flux at y = 0 (in 1D at x = 0), and the value elsewhere."""
    axis = min(dimension - 1, 1)

    def flow(axis, *x):
        return (1.5 + 0.4 * x[0]) * K[axis] * wave(*x)

    return [Boundary(lambda *x: True, value=exact)] * (dimension > 1) + [
        Boundary(lambda *x: x[0] > 0.999, flux=lambda *x: flow(0, *x) + H * exact(*x), transfer=H),
        Boundary(lambda *x: x[axis] < 0.001, flux=lambda *x: -flow(axis, *x)),
    ]


def family_on(space):
    return elliptic.EllipticFamily(space, a_modes=[1.0, lambda *x: x[0]], V_modes=[1.0])


@pytest.mark.parametrize(
    ("domain", "element", "cells"),
    [
        ("interval", "P1", 8),
        ("interval", "P2", 8),
        *(("square", element, 6) for element in ("P1", "P2", "Q1", "Q2")),
        *(("cube", element, 4) for element in ("P1", "Q1")),
        *(("cube", element, 2) for element in ("P2", "Q2")),
    ],
)
def test_mixed_conditions_converge_at_the_textbook_orders(domain, element, cells):
    dimension, degree, errors = DOMAINS[domain], int(element[1]), []
    for count in (cells, 2 * cells):
        space = elliptic.finite_elements(domain, count, element, boundary=conditions(dimension))
        u = elliptic.predict(family_on(space), Z, space.load(source))
        errors.append(space.errors(u, exact, [lambda *x, k=k: k * wave(*x) for k in K[:dimension]]))
    assert np.log2(np.divide(*errors)) == pytest.approx([degree + 1, degree], abs=0.15)


def test_a_robin_condition_on_a_curved_boundary():
    """-div grad u = 4 with du/dn + 2 u = 0 on the unit circle gives u = 2 - r^2."""
    space = elliptic.FiniteElements(
        skfem.MeshTri2.init_circle(2), boundary=[Boundary(lambda *x: 1, transfer=2)]
    )
    u = elliptic.predict(elliptic.EllipticFamily(space), [], space.load(4.0))
    np.testing.assert_allclose(u, 2 - np.sum(space.nodes**2, 1), atol=2e-3)


def pairs_with_their_own_data():
    space = elliptic.finite_elements("square", 8, boundary=conditions(2))
    own = {0: [0.0, lambda x, y: 5 * y, -2.0], 2: [1.0, 0.0, lambda x, y: x]}
    loads = Loads([source] * 3, points=[(0.3, 0.4)], rates=[[0], [1], [2]], boundary=own)
    family, vectors = family_on(space), elliptic.load_vectors(space, loads)
    return family, elliptic.Prompt(vectors, elliptic.predict(family, Z, vectors))


def test_data_of_a_pair_add_to_those_of_the_boundary():
    _, prompt = pairs_with_their_own_data()
    value, robin, flux = conditions(2)
    value = Boundary(value.where, value=lambda *x: exact(*x) - 2)
    flux = Boundary(flux.where, flux=lambda x, y, shared=flux.flux: shared(x, y) + x)
    space = elliptic.finite_elements("square", 8, boundary=[value, robin, flux])
    u = elliptic.predict(family_on(space), Z, space.load(source) + 2 * space.probe([(0.3, 0.4)]).toarray()[0])
    np.testing.assert_allclose(prompt.solutions[2], u)


@pytest.mark.parametrize("estimator", [elliptic.ridge, elliptic.whitened_instruments])
def test_the_estimators_take_boundary_data(estimator):
    family, prompt = pairs_with_their_own_data()
    np.testing.assert_allclose(estimator(family, prompt).z, Z, rtol=1e-8)


def test_boundary_values_alone_leave_the_scale_of_a_open():
    space = elliptic.finite_elements("square", 6, boundary=[Boundary(lambda x, y: 1, value=exact)])
    family, loads = elliptic.EllipticFamily(space, a=0.0, a_modes=[1.0]), np.zeros((1, space.size))
    assert elliptic.ridge(family, elliptic.Prompt(loads, elliptic.predict(family, [2], loads))).rank == 0


def test_fluxes_all_round_need_a_positive_V():
    space = elliptic.finite_elements("square", 4, boundary=[Boundary(lambda x, y: 1, flux=0)])
    with pytest.raises(InputError, match="only up to a constant"):
        elliptic.EllipticFamily(space, a_modes=[1.0])
    family, loads = family_on(space), np.array([space.load(source), space.load(lambda x, y: y)])
    estimate = elliptic.whitened_instruments(
        family, elliptic.Prompt(loads, elliptic.predict(family, Z, loads))
    )
    np.testing.assert_allclose(estimate.z, Z, rtol=1e-8)


def test_each_piece_of_a_mesh_needs_its_own_reference():
    one = skfem.MeshTri().refined(2)
    with pytest.raises(InputError, match=r"around \(2\.\d+, .* only up to a constant"):
        both = one + one.translated([2, 0])
        elliptic.EllipticFamily(
            elliptic.FiniteElements(both, boundary=[Boundary(lambda x, y: x > 1.5, flux=0)])
        )


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (lambda: [Boundary(lambda x, y: x > 2, value=1)], "No facet"),
        (lambda: [Boundary(lambda x, y: x < 0.001, value=1), Boundary(lambda x, y: 1, flux=0)], "cover all"),
        (lambda: [Boundary(lambda x, y: 1, transfer=-1)], "must be >= 0"),
        (lambda: [Boundary(lambda x, y: 1, value=lambda x, y: 1 / x)], "not finite"),
        (lambda: [Boundary(lambda x, y: 1, value=1, flux=0)], "either a `value`"),
    ],
)
def test_faults_are_named(entries, message):
    with pytest.raises(InputError, match=message):
        elliptic.finite_elements("square", 4, boundary=entries())
