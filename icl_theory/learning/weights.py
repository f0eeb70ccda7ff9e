"""The weights that training by moments gives to the network of `icl_theory.learning.network`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from icl_theory.doubling import doubling_layer
from icl_theory.learning.network import Encoder, Network, Wiring, attention
from icl_theory.learning.solver import PRIOR_ENTRIES, LearnedSolver
from icl_theory.learning.span import MatrixSpan
from icl_theory.recurrent import gated_units
from icl_theory.transformer import Block, FeedForward
from iclpde_errors import InputError

MOST_UNKNOWNS = 1100  # the weights are dense, so their memory grows as its square
LEAST_NOISE = 1e-6  # share of the rms. The network forms G^T G, so round-off would swamp a smaller one
LONGEST = 2**16  # pairs of the usual size, for which the step is safe
LAST_SQUARINGS = 6  # take the slowest error from 1/e to round-off


def as_transformer(solver: LearnedSolver) -> Network:
    """The solver's weak form if it learned one, and otherwise its law of solution operators.

    It answers as `solver.predict` does on prompts that are like the training tasks, and never widens its bars.
    """
    if solver.units != (1, 1):
        raise InputError(
            "This solver's data are too large or too small for a variance. Train on them in other units."
        )
    return _of_span(solver.span) if solver.span else _of_law(solver)


def _of_law(solver: LearnedSolver) -> Network:
    """The little that the coordinates leave out of f and u is taken as white error."""
    space, law = solver.coordinates, solver.law
    law = replace(law, unmodelled=law.unmodelled + law.outside * (space.to_x.shape[1] < len(space.seen)))
    points = len(space.mean_f)
    loads = _affine(space.loads, points)
    to_x, noise = space.to_x.T @ loads, np.maximum(law.floor**0.5, LEAST_NOISE)
    to_y = _affine(lambda v: space.y(space.loads(v[:, :points]), v[:, points:]), points + len(space.mean_u))
    pair_x = np.insert(to_x, [points] * len(space.mean_u), 0, axis=1)
    to_b = (to_y - law.mean.T @ pair_x) / noise[:, None]
    modes = _root(law.modes, np.outer(law.columns, law.rows)) / noise[:, None]
    wiring = Wiring(Encoder(pair_x, to_b, modes, points), unscaled=len(space.mean_u))

    at, from_b = wiring.at, noise[:, None] * space.from_y
    x, each = to_x @ at.new_f, np.ones((len(at.u), 1))
    constant = law.rows * law.unmodelled @ space.from_y**2 + space.floor
    doubts = gated_units(
        (x, x, (law.doubt @ space.from_y**2 @ at.unscaled).T),
        (wiring.is_query, wiring.is_query, (constant[None] @ at.unscaled).T),
    )
    readout = [
        wiring.respond(x, from_b @ at.u),
        *wiring.sensitivities(x, from_b @ at.left, from_b @ at.right),
        *wiring.variance(at.unscaled),
        doubts,
        *wiring.misfit(PRIOR_ENTRIES),
        FeedForward(each @ at.scale, at.unscaled, at.variance.T),
    ]
    pooled = space.shared.T @ loads + (law.mean @ space.from_y).T @ to_x
    pooled[:, -1] += space.mean_u
    return wiring.network(*_depth_and_step(modes), readout, at.u + pooled @ at.new_f)


def _of_span(span: MatrixSpan) -> Network:
    (points, d), outputs = span.to_f.shape, len(span.to_u)
    to_x = np.block([[np.zeros((d, points)), span.to_u.T, np.zeros((d, 1))], [np.zeros(points + outputs), 1]])
    to_b = (np.c_[span.to_f.T, np.zeros((d, outputs + 1))] - span.mean.T @ to_x) / LEAST_NOISE
    modes = _root(np.moveaxis(span.modes, 0, -1), np.full(span.mean.shape, span.error**2)) / LEAST_NOISE
    modes = np.pad(modes, [(0, 0), (0, 0), (0, max(0, d - modes.shape[2]))])  # a slot for each row of A
    channels = ["row", "inverse", "load", "solution", "left_load", "right_load"]
    wiring = Wiring(Encoder(to_x, to_b, modes, points), None, **dict.fromkeys(channels, d))

    # The first d slots get the rows of A(z), and the query its load less the hidden source.
    at, (depth, step) = wiring.at, _depth_and_step(modes)
    index, each = at.position[:d], np.ones((d, 1)) @ wiring.one
    source = np.eye(d + 1)[:, -1:] @ wiring.is_query
    assemble: list[Block] = [
        wiring.respond(np.eye(d + 1, d) @ index, LEAST_NOISE * at.row),
        wiring.respond(source, -LEAST_NOISE * at.load),
        gated_units(
            (each, span.mean[:-1].T @ index, at.row.T),
            (each, span.to_f.T @ at.new_f[:-1] - span.mean.T @ source, at.load.T),
        ),
        FeedForward(each, step * at.row, at.inverse.T),
    ]
    x = np.r_[at.solution, wiring.is_query]
    readout = [
        *assemble,
        *doubling_layer(at.row, at.inverse, wiring.one) * depth,
        attention(at.load, at.inverse, index, at.solution),
        *wiring.sensitivities(x, LEAST_NOISE * at.left_load, LEAST_NOISE * at.right_load),
        attention(at.left_load, at.inverse, index, span.from_u @ at.left),
        attention(at.right_load, at.inverse, index, span.from_u @ at.right),
        *wiring.variance(at.variance),
    ]
    return wiring.network(depth, step, readout, span.from_u.T @ at.solution)


def _root(modes: NDArray, remainder: NDArray) -> NDArray:
    """The fewest modes with the covariance of these and of independent entries with the variances `remainder`."""
    if remainder.size > MOST_UNKNOWNS:
        raise InputError(
            f"This solver's operators have {remainder.size:,} entries, but dense weights can be built for at most "
            f"{MOST_UNKNOWNS:,}. Use its `predict`, or train on fewer points."
        )
    both = np.c_[modes.reshape(remainder.size, -1), np.diag(remainder.ravel() ** 0.5)]
    directions, sizes, _ = np.linalg.svd(both, full_matrices=False)
    kept = sizes >= min(1e-3 * LEAST_NOISE, sizes[0])
    return (directions * sizes)[:, kept].reshape(*remainder.shape, -1)


def _depth_and_step(modes: NDArray) -> tuple[int, float]:
    """x has the second moment I, so a pair adds the squares of the modes to the trace of H. Also H >= I."""
    halvings = int(np.ceil(np.log2(LONGEST * (1 + np.sum(modes**2)))))
    return halvings + LAST_SQUARINGS, 2.0**-halvings


def _affine(function: Callable[[NDArray], NDArray], size: int) -> NDArray:
    """The matrix M with function(v) = M (v, 1), for an affine function of rows."""
    images = function(np.eye(size + 1, size))
    return np.r_[images[:-1] - images[-1], images[-1:]].T
