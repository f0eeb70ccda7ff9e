"""Ways in which a model may be wrong, each as a few further unknowns, and how much of the residual each explains."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from elliptic.arrays import Array
from elliptic.elements import FiniteElements
from elliptic.misfit import Misfit
from elliptic.recovery import polynomials
from elliptic.smooth import Patterns

DEGREES = {1: (5, 3), 2: (3, 2), 3: (2, 1)}  # by dimension: of the polynomials added to a, and to the rest
INDEPENDENT = 1e-6  # the least share of a direction that must lie outside the others
type Change = Callable[
    [Array, Array], Array
]  # from solutions and loads to further loads (unknowns, pairs, rows)


def explained(misfit: Misfit, patterns: Patterns, whitened: Array) -> dict[str, list[tuple[float, int]]]:
    """For each cause, the part of |`whitened`|^2 that its unknowns remove to first order, and their number.

    They are tried all together, and one by one. Each pair's values are taken in an orthonormal basis of its patterns.
    """
    changes, shapes = _changes(misfit, patterns.volumes), _shapes_of_each_pair(misfit, patterns)
    rows: dict[str, list[Array]] = {cause: [] for cause in ("limits", *changes, *shapes)}
    residuals, latest = [], np.zeros(0)
    for pairs in misfit.blocks(width=12):
        u, loads = misfit.mended_solutions[pairs], misfit.loads[pairs]
        effects = {cause: patterns.of(change(u, loads)) for cause, change in changes.items()}
        effects |= {cause: shape[:, pairs] for cause, shape in shapes.items()}
        effects["limits"] = patterns.of(misfit.columns(pairs))
        for k, pair in enumerate(range(pairs.start, pairs.stop)):
            if misfit.noise.source or not np.array_equal(misfit.noise.weights[pair], latest):
                latest, basis = misfit.noise.weights[pair], misfit.whiten(pair, patterns.basis)
                values, vectors = np.linalg.eigh(basis @ basis.T)
                kept = values > 1e-13 * values[-1]
                vectors, lengths = vectors[:, kept], np.sqrt(values[kept])
            residuals.append(basis @ whitened[pair] @ vectors / lengths)
            for cause, effect in effects.items():
                rows[cause].append(effect[:, k] @ vectors * lengths)

    residual, fitted = np.concatenate(residuals), _span(np.hstack(rows["limits"]))
    parts = {"limits": [(float(np.sum((fitted @ residual) ** 2)), len(fitted))]}
    residual -= fitted @ residual @ fitted
    least = INDEPENDENT
    if misfit.noise.patterns is not None:
        # Some of f's noise stays in J, so a direction that is this near its span would point along the residual.
        signal = [
            misfit.whiten(pair, u[None]) for pair, u in enumerate(misfit.data.observe(misfit.solutions))
        ]
        least = float(np.linalg.norm(whitened) / np.linalg.norm(signal))
    for cause in changes:
        unknowns = np.hstack(rows[cause])
        spans = [_span(some, fitted, least) for some in (unknowns, *unknowns[:, None])]
        parts[cause] = [(float(np.sum((span @ residual) ** 2)), len(span)) for span in spans]
    for cause in shapes:
        span = sparse.block_diag([sparse.coo_array(_span(block)) for block in rows[cause]], format="csr")
        # With z fitted again: `overlaps` are the cosines of the angles between the two spans.
        directions, overlaps, _ = np.linalg.svd(span @ fitted.T, full_matrices=False)
        along, apart = span @ residual, overlaps < 1 - INDEPENDENT
        regained = np.sum(
            (along @ directions[:, apart]) ** 2 * overlaps[apart] ** 2 / (1 - overlaps[apart] ** 2)
        )
        parts[cause] = [(float(along @ along + regained), len(along) - int(np.sum(~apart)))]
    return parts


def _shapes_of_each_pair(misfit: Misfit, patterns: Patterns) -> dict[str, Array]:
    """(unknowns of a pair, pairs, patterns): its scale and offset, and an excess at sensors that lie in its source."""
    data, model = misfit.data, misfit.data.observe(misfit.mended_solutions)
    shapes = {"pairs": [model, np.ones(model.shape)]}
    if data.probe is not None and not misfit.noise.source:
        shapes["at sources"] = [data.observe(misfit.loads[:, : misfit.family.rows])]
    return {cause: np.array(tables) @ patterns.basis.T for cause, tables in shapes.items()}


def _span(rows: Array, beside: Array | None = None, least: float = INDEPENDENT) -> Array:
    """Orthonormal rows that span what these add to the orthonormal rows `beside`."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    rows = rows / np.where(lengths > 0, lengths, 1)
    _, singular, right = np.linalg.svd(rows if beside is None else rows - rows @ beside.T @ beside, False)
    return right[singular > least]


def _changes(misfit: Misfit, volumes: Array) -> dict[str, Change]:
    """They need only point the right way, so their integrals are lumped at the nodes."""
    family, space = misfit.family, misfit.family.space
    if not isinstance(space, FiniteElements):
        return {}
    for_a, modes = (polynomials(space.nodes, degree)[:, None] for degree in DEGREES[space.dimension])
    A = family.matrix(misfit.z)
    sums, diagonal = A @ np.ones(space.size), A.diagonal()
    links = A - sparse.diags_array(diagonal)
    beside_given = np.isin(np.arange(space.size), space.unknowns[(space.unknowns < 0).any(1)])
    to_given = beside_given * sums  # how strongly each node is tied to those where u is given
    areas = [side.integrals(1.0)[space.interior] for side in space.sides if not side.is_dirichlet]
    area = np.sum([0 * volumes, *areas], axis=0)
    x = polynomials(space.nodes, 1)[1:]
    faces = np.vstack([x, -x]).argmax(0) == np.arange(2 * len(x))[:, None]  # of the bounding box, the nearest
    by_face = np.vstack([faces, faces * np.sum(x**2, 0)])[:, None]
    lifting = space.lifting(family.a(misfit.z).reshape(space.weights.shape))

    def outflow(u: Array, loads: Array) -> Array:
        return to_given * u + (lifting @ space.split_loads(loads)[1].T).T

    def flow(u: Array) -> Array:
        """Row i has the sum of A_ij (u_j - u_i) over the other unknowns j."""
        rows = u.reshape(-1, space.size)
        return ((links @ rows.T).T - (sums - diagonal) * rows).reshape(u.shape)

    flow_of_modes = flow(for_a)

    def in_a(u: Array, loads: Array) -> Array:
        """Each A_ij grows by the mean of the mode at i and j."""
        return (for_a * (flow(u) + 2 * outflow(u, loads)) + flow(for_a * u) - u * flow_of_modes) / 2

    def shared(loads: Array) -> Change:
        return lambda u, _: np.broadcast_to(loads, (len(loads), *u.shape))

    changes: dict[str, Change] = {
        "a": in_a,
        "V": lambda u, _: modes * (volumes * u),
        "source": shared(modes * volumes),
        "boundary value": shared(modes * to_given),
        "boundary kind": lambda u, loads: by_face * outflow(u, loads),
    }
    if areas:
        changes["boundary flux"] = lambda u, _: np.vstack([modes * (area * u), modes * (area + 0 * u)])
    return changes
