"""Projection of an estimate onto the coefficients for which the equation is elliptic."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from elliptic.arrays import Array, checked
from elliptic.family import Coefficient, EllipticFamily, Family
from elliptic.linear import unit_diagonal
from elliptic.problem import Box
from iclpde_errors import InputError

FLOOR = 0.01  # a projected a stays above this share of its typical size
MOST_CUTS = 200  # rounds in which `nearest` adds violated constraints
Floor = tuple[Coefficient, Array | float]  # the constraint coefficient(z) >= floor at every point


def is_elliptic(family: Family, z: Array) -> bool:
    """Whether a is positive and A(z) is definite. A family of bare matrices has no such condition."""
    if not isinstance(family, EllipticFamily):
        return True
    if family.a(z).min() <= 0:
        return False
    if family.V(z).min() < 0 or family.space.floating:
        try:
            family.solver(z)
        except InputError:
            return False
    return True


def project(
    family: Family, z: Array, metric: Array | None = None, box: Box | None = None
) -> tuple[Array, bool]:
    """The admissible point nearest z in the norm of the matrix `metric`, and whether it differs from z.

    z moves only if it is outside `box`, or if a is not positive, or if A(z) is indefinite. In the last two
    cases it moves to where V >= 0 and a is at least a hundredth of its typical size.
    """
    z = checked("z", z, (family.size,))
    floors = box_floors(box)
    moved = nearest(z, metric, floors)
    if isinstance(family, EllipticFamily) and not is_elliptic(family, moved):
        typical = np.mean(abs(family.a(moved))) or 1.0
        fixed = family.a.known[~family.a.modes.any(0)]  # where no mode reaches, a cannot be raised
        floor = min(FLOOR * typical, fixed[fixed > 0].min(initial=np.inf))
        V_floor = np.where(family.V.modes.any(0), 0.0, family.V.known)
        moved = nearest(
            z, metric, [*floors, (family.a, floor), (family.V, V_floor), *anchors(family, FLOOR * typical)]
        )
    return moved, moved is not z


def anchors(family: EllipticFamily, a: float) -> list[Floor]:
    """Where the boundary has only fluxes, V alone fixes the level of u. So its mean must reach a / diameter^2."""
    space, V, floors = family.space, family.V, []
    for cells in space.floating:
        shares = (space.weights * cells[:, None]).ravel() / space.weights[cells].sum()
        mean = Coefficient(np.atleast_1d(V.known @ shares), (V.modes @ shares)[:, None], V.part)
        if mean.modes.any():
            floors.append((mean, a / np.sum(np.ptp(space.points[:, cells], axis=(1, 2)) ** 2)))
    return list(floors)


def nominal(family: Family, box: Box | None = None) -> Array:
    """The z at which to linearise before seeing data: 0 if that is elliptic, or else one with a nearly constant."""
    z = np.zeros(family.size)
    if isinstance(family, EllipticFamily) and family.a.known.min() <= 0:
        modes, level = family.a.modes, abs(family.a.known).max() or _natural_a(family)
        lengths = np.linalg.norm(modes, axis=1) + np.finfo(float).tiny
        gram, moments = modes @ modes.T / lengths / lengths[:, None], modes @ (level - family.a.known)
        z[family.a.part] = np.linalg.lstsq(gram, moments / lengths, rcond=1e-12)[0] / lengths
    if isinstance(family, EllipticFamily) and not family.V.known.any():
        z = nearest(z, None, anchors(family, float(np.mean(abs(family.a(z))))))
    return project(family, z, box=box)[0]


def _natural_a(family: EllipticFamily) -> float:
    """The a that balances a transfer on the boundary or a known V. They are all that can give it a unit."""
    space = family.space
    others = space.robin.sum() + abs(family.V.known) @ space.weights.ravel() / 10
    return float(others * space.weights.sum() ** (2 / space.dimension - 1)) / 2 / space.dimension or 1.0


def safe_box(family: EllipticFamily, limits: Box) -> tuple[Array, Array]:
    """The ends of a box of tasks: `limits` where they are finite, and elsewhere a range about the nominal task in
    which a changes by at most half and the operator stays definite."""
    centre, radii = nominal(family, limits), np.ones(family.size)
    a = family.a(centre)
    width = np.ptp(family.space.points.reshape(family.space.dimension, -1), axis=1).min()
    eigenvalue = (np.pi / width) ** 2  # of the Laplacian, by Poincare's inequality if u is given all round
    if not all(side.is_dirichlet for side in getattr(family.space, "sides", [])):
        eigenvalue = _least_rate(family, centre) / a.min() / 2
    V_room = np.maximum(family.V(centre), 0) + a.min() * eigenvalue / 2
    for coefficient, room in [(family.a, a), (family.V, V_room)]:
        if coefficient.modes.any():
            sizes = abs(coefficient.modes).max(1)
            sizes[sizes == 0] = 1.0
            radii[coefficient.part] = 0.5 / np.max((1 / sizes) @ abs(coefficient.modes) / room) / sizes
    if not family.V.known.any():  # keep V >= 0 where the modes allow it
        centre[family.V.part] += radii[family.V.part] * (family.V.modes >= 0).all(1)
    low = np.where(np.isfinite(limits.low), limits.low, np.minimum(centre - radii, limits.high))
    return low, np.where(np.isfinite(limits.high), limits.high, np.maximum(centre + radii, limits.low))


def _least_rate(family: EllipticFamily, z: Array) -> float:
    """The least eigenvalue of A(z) in the L2 norm, by inverse iteration."""
    u, mass, solve = np.ones(family.unknowns), family.space.mass(), family.solver(z)
    for _ in range(10):
        u = solve(mass @ u)
        u /= (length := np.sqrt(u @ mass @ u))
    return float(1 / length)


def box_floors(box: Box | None) -> list[Floor]:
    if box is None:
        return []
    identity, zero = np.eye(len(box.low)), np.zeros(len(box.low))
    return [
        (Coefficient(zero, identity, slice(None)), box.low),
        (Coefficient(zero, -identity, slice(None)), -box.high),
    ]


def nearest(z: Array, metric: Array | None, floors: Sequence[Floor]) -> Array:
    """The point nearest z that meets all the floors, or z itself if it does.

    Few of the many constraints bind, so the worst violated ones are added in rounds. Each round is a
    least-distance problem, which Lawson and Hanson reduce to non-negative least squares.
    """
    point = z
    normals: list[Array] = []
    shortfalls: list[float] = []
    for _ in range(MOST_CUTS):
        cuts = len(normals)
        for coefficient, floor in floors:
            slack = coefficient(point) - floor
            worst = int(slack.argmin())
            terms = abs(coefficient.modes[:, worst]) @ (abs(z) + abs(point))[coefficient.part]
            if slack[worst] < -1e-9 * (abs(coefficient.known[worst]) + terms):  # by more than round-off
                normal = np.zeros(len(z))
                normal[coefficient.part] = coefficient.modes[:, worst]
                normals.append(normal)
                shortfalls.append(normal @ (point - z) - slack[worst])
        if len(normals) == cuts:
            return point
        point = z + _least_distance(metric, np.array(normals), np.array(shortfalls))
    raise _infeasible()


def _least_distance(metric: Array | None, normals: Array, shortfalls: Array) -> Array:
    """The shortest step with normals @ step >= shortfalls."""
    from scipy.optimize import nnls  # slow to import, and seldom needed

    identity = np.eye(normals.shape[1])
    scaled, scales = unit_diagonal(identity if metric is None else metric)
    root = cholesky(scaled + 1e-12 * identity) * scales
    directions = solve_triangular(root, normals.T, trans="T")
    lengths = np.linalg.norm(directions, axis=0)
    if not lengths.all():
        raise _infeasible()
    distances = shortfalls / lengths
    system = np.vstack([directions / lengths, distances / distances.max()])
    target = np.eye(len(system))[-1]
    multipliers = nnls(system, target, maxiter=100 * len(normals))[0]
    if np.linalg.norm(system @ multipliers - target) < 1e-12:
        raise _infeasible()
    # Solved again as equalities, which is accurate even for an ill-conditioned metric.
    binding = multipliers > 0
    step = np.linalg.lstsq(system[:-1, binding].T, distances[binding], rcond=None)[0]
    return solve_triangular(root, step)


def _infeasible() -> InputError:
    return InputError(
        "No choice of coefficients makes a positive and V non-negative everywhere, as the equation needs. "
        "Give a a positive known part or a constant mode, or widen the coefficients' range."
    )
