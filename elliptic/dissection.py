"""Sparse Cholesky factors by nested dissection, held in dense blocks so that BLAS does the work."""

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from elliptic.arrays import Array, Indices, Mask, Matrix
from elliptic.threads import all_threads, allowed_threads, in_threads, one_thread

LEAF = 64  # unknowns at which halving stops: smaller blocks cost more in Python than they save in arithmetic
WORTH_THINNING = 2000  # nodes from which it pays to search for the thinnest cut
STRIP = 64  # rows that `_add_upper` adds at a time
BLOCKS, MOST_ENTRIES = (
    (32, 256),
    2**22,
)  # right-hand sides that one thread solves at a time, and their numbers
LARGE = 10**8  # a front that needs more operations than this gets all the BLAS threads


@dataclass(frozen=True, eq=False)
class Front:
    """Unknowns that are eliminated together (`own`), and the later ones that they are coupled to (`border`)."""

    own: slice
    border: Indices
    children: list[Front]


class Dissection:
    """An order of elimination: halve the nodes, order each half likewise, and put the nodes between them last.

    `couplings` has the sparsity pattern of the matrices to be factored, or a larger one.
    """

    def __init__(self, nodes: Array, couplings: Matrix) -> None:
        couplings = abs(couplings).tocsr()
        pieces: list[tuple[Indices, list[int]]] = []

        def dissect(members: Indices, links: sparse.csr_array) -> list[int]:
            """Add these nodes' pieces, and return the numbers of those that have no parent yet."""
            children: list[int] = []
            if len(members) > LEAF:
                points = nodes[members]
                along = points[:, np.ptp(points, axis=0).argmax()]
                if (first := along < np.median(along)).any():
                    first, cut = _separator(links, first)
                    for side in (first, ~first & ~cut):
                        children += dissect(
                            members[side], links[side][:, side] if side.sum() > LEAF else links
                        )
                    members = members[cut]
            if not len(members):
                return children
            pieces.append((members, children))
            return [len(pieces) - 1]

        dissect(np.arange(len(nodes)), couplings)
        self.order = np.concatenate([members for members, _ in pieces])
        couplings, stop = couplings[self.order][:, self.order], 0
        self.fronts: list[Front] = []
        for members, numbers in pieces:
            start, stop, children = stop, stop + len(members), [self.fronts[k] for k in numbers]
            neighbours = couplings.indices[couplings.indptr[start] : couplings.indptr[stop]]
            reached = np.concatenate([neighbours, *(child.border for child in children)], dtype=np.intp)
            self.fronts.append(Front(slice(start, stop), np.unique(reached[reached >= stop]), children))


def _separator(links: sparse.csr_array, first: Mask) -> tuple[Mask, Mask]:
    """One side of a cut near the edge of `first`, and the cut's own nodes. No link joins the two sides."""
    cut = ~first & (links @ first > 0)
    if len(first) < WORTH_THINNING:
        return first, cut
    band = cut | (links @ cut > 0)
    # The fewest nodes that block every path across the band, by Menger's theorem: each node is an entry and an
    # exit, joined by an edge of capacity 1, and a greatest flow saturates those of the cut.
    size, within = int(band.sum()), links[band]
    starts, ends = ((within @ (side & ~band) > 0)[None] * size for side in (first, ~first))
    network = sparse.block_array(
        [
            [None, sparse.eye_array(size), None, None],
            [(within[:, band] > 0) * size, None, None, ends.T],
            [starts, None, sparse.csr_array((1, 1)), None],
            [None, None, None, sparse.csr_array((1, 1))],
        ],
        format="csr",
        dtype=np.int32,
    )
    if not (starts.any() and ends.any()):
        return first, cut
    spare = network - maximum_flow(network, 2 * size, 2 * size + 1).flow > 0
    reached = np.zeros(2 * size + 2, bool)
    reached[breadth_first_order(spare, 2 * size, return_predecessors=False)] = True
    entries, exits = reached[:-2].reshape(2, size)
    first, cut = first.copy(), band.copy()
    first[band], cut[band] = exits, entries & ~exits
    return first, cut


class Cholesky:
    """A = L L^T by the multifrontal method. Calling it solves A u = f for right-hand sides (..., size)."""

    @one_thread()
    def __init__(self, A: Matrix, dissection: Dissection) -> None:
        upper = sparse.triu(A.tocsr()[dissection.order][:, dissection.order], format="csr")
        rows = np.repeat(np.arange(A.shape[0]), np.diff(upper.indptr))
        self.dissection, place = dissection, np.zeros(A.shape[0], np.intp)
        updates: dict[Front, Array] = {}
        self.blocks: list[tuple[Array, Array]] = []  # the inverse of L's diagonal block, and the block below
        for front in dissection.fronts:
            own, size, border = front.own, front.own.stop - front.own.start, len(front.border)
            place[own], place[front.border] = np.arange(size), size + np.arange(border)
            # `top` holds the own rows, and `update` the border's Schur complement, as upper triangles.
            top, update = np.zeros((size, size + border)), np.zeros((border, border))
            entries = slice(upper.indptr[own.start], upper.indptr[own.stop])
            top[place[rows[entries]], place[upper.indices[entries]]] = upper.data[entries]
            for child in front.children:
                places, left = place[child.border], updates.pop(child)
                split = np.searchsorted(places, size)
                _add_upper(top, places, left[:split])
                _add_upper(update, places[split:] - size, left[split:, split:])
            with all_threads() if size * (size + border) ** 2 > LARGE else nullcontext():
                inverse, below, updates[front] = _eliminate(top, update)
            self.blocks.append((inverse, below))

    @one_thread()
    def __call__(self, f: Array) -> Array:
        rows = f.reshape(-1, f.shape[-1])
        u = np.empty(rows.shape)

        block = int(np.clip(min(-(-len(rows) // allowed_threads()), MOST_ENTRIES // rows.shape[1]), *BLOCKS))

        def sweep(start: int) -> None:
            columns = np.ascontiguousarray(rows[start : start + block].T[self.dissection.order], np.float64)
            u[start : start + block, self.dissection.order] = self._substitute(columns).T

        in_threads(sweep, range(0, len(rows), block), block * rows.shape[1] // 4)
        return u.reshape(f.shape)

    def _substitute(self, u: Array) -> Array:
        """Forward with L and back with L^T, in place."""
        steps = list(zip(self.dissection.fronts, self.blocks, strict=True))
        for front, (inverse, below) in steps:
            u[front.own] = inverse @ u[front.own]
            u[front.border] -= below @ u[front.own]
        for front, (inverse, below) in reversed(steps):
            u[front.own] = inverse.T @ (u[front.own] - below.T @ u.take(front.border, 0))
        return u


def _eliminate(top: Array, update: Array) -> tuple[Array, Array, Array]:
    """The inverse of L's diagonal block, the block below it, and the Schur complement update - below below^T."""
    size = len(top)
    diagonal, failed = lapack.dpotrf(top[:, :size].T, lower=True)
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    inverse = lapack.dtrtri(diagonal, lower=True, overwrite_c=True)[0]
    if not len(update):
        return inverse, np.zeros((0, size)), update
    below = blas.dtrmm(1.0, inverse, top[:, size:].T, side=True, lower=True, trans_a=True)
    return inverse, below, blas.dsyrk(-1.0, below, 1.0, update.T, lower=True, overwrite_c=True).T


def _add_upper(matrix: Array, places: Indices, rows: Array) -> None:
    """matrix[places[i], places[j]] += rows[i, j], in strips that skip most of the lower triangle."""
    for start in range(0, len(rows), STRIP):
        strip = rows[start : start + STRIP, start:]
        slots = places[start : start + len(strip), None] * matrix.shape[1] + places[start:]
        np.add.at(matrix.ravel(), slots.ravel(), strip.ravel())
