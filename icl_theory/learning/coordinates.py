"""A few coordinates x of f and y of u, in which the tasks differ, and the linear map that they share outside them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

MOST_X, MOST_Y, MOST_ENTRIES = 260, 80, 8000  # of x, of y, and of the map between them
MOST_DIRECTIONS = 1500  # of f or u, that are looked at
NEGLIGIBLE = 1e-5  # share of the rms
EVIDENT = 25  # times the blur: a response this large is real, however weak its load
SMALLEST_SPREAD = 1e-3  # an entry of f that varies less than this share of the largest may have other units
WEAK_GAIN = 0.1  # a direction of f counts at least as if T passed on this share of its usual gain


@dataclass(frozen=True, eq=False)
class Coordinates:
    """f and u are taken less their means, and f is multiplied by `lift` and gets a constant entry `one`.

    `seen` spans the training loads, whose rms along it is `sizes`.
    In units of those, `to_x` gives x. Then u = the loads times `shared` + y `from_y`. What y leaves out has the
    variance `floor` in each direction. `gain` bounds |u| / |f|, and `outside` is the usual size of what x
    leaves out of f.
    """

    mean_f: NDArray
    lift: NDArray
    mean_u: NDArray
    seen: NDArray
    sizes: NDArray
    to_x: NDArray
    shared: NDArray
    from_y: NDArray
    one: float
    floor: float
    gain: float
    outside: float

    @classmethod
    def of(cls, f: NDArray, u: NDArray) -> Self:
        """From all pairs as rows, which are centred in place."""
        mean_f, mean_u = f.mean(0), u.mean(0)
        f -= mean_f
        u -= mean_u
        spread = np.sqrt(np.einsum("ij,ij->j", f, f))
        spread = np.where(
            spread > 1e-12 * spread.max(), spread / (spread.max() or 1), 1
        )  # below that is round-off
        lift = np.maximum(1, SMALLEST_SPREAD / spread)
        f *= lift
        one = float(np.sqrt(np.vdot(f, f) / f.size)) or 1.0
        squares, seen = _principal(np.c_[f, np.full(len(f), one)])
        kept = squares > (NEGLIGIBLE / 10) ** 2 * squares[0]
        seen, sizes = seen[:, kept], np.sqrt(squares[kept])
        loads = (f @ seen[:-1] + one * seen[-1]) / sizes
        shared = loads.T @ u / len(f)
        power = np.vdot(u, u) / len(u)
        usual_gain = np.sqrt(power / squares.sum())

        # x follows what the pooled map passes on. Differences between tasks blur that map for weak loads.
        blur = max(power - np.sum(shared**2), 0) / len(f)
        evident = np.sqrt(np.maximum(np.sum(shared**2, 1) - EVIDENT * blur, 0))
        passed = shared * _trust(np.maximum(usual_gain * sizes, evident), blur)
        weak, shapes = WEAK_GAIN * usual_gain * sizes, seen[:-1] * sizes / lift[:, None]
        sharp = _sharpened(passed, u, shapes, weak, blur) if f.shape == u.shape else passed
        relevance, to_x = np.linalg.eigh(sharp @ sharp.T + np.diag(weak**2))
        to_x, left_out = np.hsplit(to_x[:, ::-1], [_needed(relevance[::-1], power, MOST_X)])

        common = to_x @ (to_x.T @ shared)
        variances, from_y = _principal(u, less=common)
        count = _needed(variances, power, min(MOST_Y, MOST_ENTRIES // to_x.shape[1]))
        from_y, rest = from_y[:, :count].T, variances[count : len(u)]
        # White noise gives a flat spectrum, whose median is a little below its mean. It is no part of u.
        noise = np.median(rest) / (1 - min(1, u.shape[1] / len(u)) / 3) if len(rest) else 0
        # The law learns the map from x to y. For the rest, the pooled map serves where it stands out.
        within_y = (shared - common) @ from_y.T @ from_y
        parts = [(within_y, blur), (shared - shared @ from_y.T @ from_y, rest.sum() / len(f))]
        shared = sum(part * _trust(weak, blur) * _clarity(part, blur) for part, blur in parts)
        return cls(
            mean_f,
            lift,
            mean_u,
            seen,
            sizes,
            to_x,
            shared,
            from_y * np.sqrt(power),
            one,
            floor=max(0.0, float(np.sum(rest - noise))) / max(1, u.shape[1] - count),
            gain=float(np.linalg.norm(passed / sizes[:, None], 2)),
            outside=float(
                np.sqrt(np.sum(sizes**2 @ left_out**2) + np.sum(squares[~kept]) + 1e-16 * squares[0])
            ),
        )

    @property
    def power(self) -> float:
        """The usual |u|^2, which is the unit of y^2."""
        return float(np.sum(self.from_y[0] ** 2))

    def whole(self, f: NDArray) -> NDArray:
        return np.c_[(f - self.mean_f) * self.lift, np.full(len(f), self.one)]

    def loads(self, f: NDArray) -> NDArray:
        return self.whole(f) @ self.seen / self.sizes

    def w(self, f: NDArray, x: NDArray) -> NDArray:
        """What x leaves out of f, in units of its usual size. It has no entries if x leaves out nothing."""
        if x.shape[1] == len(self.seen):
            return x[:, :0]
        return (self.whole(f) - (x @ self.to_x.T * self.sizes) @ self.seen.T) / self.outside

    def unseen(self, f: NDArray) -> tuple[NDArray, NDArray]:
        """The square of each f's part outside the span of the training loads, and that as a share of the whole."""
        whole = self.whole(f)
        squares = np.sum((whole - whole @ self.seen @ self.seen.T) ** 2, 1)
        return squares, squares / np.sum(whole**2, 1)

    def y(self, loads: NDArray, u: NDArray) -> NDArray:
        return (u - self.mean_u - loads @ self.shared) @ self.from_y.T / self.power


def _sharpened(passed: NDArray, u: NDArray, shapes: NDArray, weak: NDArray, blur: float) -> NDArray:
    """A root of the loads' relevance, with less blur than the pooled map. `shapes` holds the loads, as columns.

    Most operators respond to the shapes that they put out, and u shows those with no blur. So the map is cut off
    after as many of them as gives the least squared error, by Mallows' rule. The shapes that follow count as much as
    a `weak` response, so they come before other weak loads. Smooth loads are as good a guide themselves.
    """
    variances, directions = _principal(u[:: 1 + len(u) // 8000])
    basis = np.linalg.qr(shapes.T @ directions, "complete").Q
    rows = basis.T @ passed
    count, by_loads = (1 + np.argmax(np.cumsum(np.sum(M**2, 1) - 2 * blur)) for M in (rows, passed))
    if 2 * count > by_loads:
        return passed
    following = basis[:, count : len(variances)]
    squares = np.minimum(variances[count : len(basis)], weak**2 @ following**2)
    return np.c_[basis[:, :count] @ rows[:count], following * squares**0.5]


def _clarity(rows: NDArray, blur: float) -> NDArray:
    """The share of each row's square that is no blur."""
    return np.maximum(0, 1 - blur / np.maximum(np.sum(rows**2, 1, keepdims=True), 1e-300))


def _trust(signal: NDArray, blur: float) -> NDArray:
    """Wiener's factor for each row of a map."""
    return (signal**2 / (signal**2 + blur))[:, None]


def _needed(squares: NDArray, total: float, most: int) -> int:
    """The leading directions after which a negligible share of the total is left."""
    return int(np.clip(np.sum(np.cumsum(squares[::-1]) > NEGLIGIBLE**2 * total), 1, most))


def _principal(rows: NDArray, less: NDArray | None = None) -> tuple[NDArray, NDArray]:
    """The eigenvalues, descending, and eigenvectors of the rows' second moment, less `less`^T `less`."""
    basis = None
    if rows.shape[1] > MOST_DIRECTIONS:  # random combinations of the rows span nearly all that matters
        mixing = np.random.default_rng(0).standard_normal((len(rows), min(len(rows), MOST_DIRECTIONS)))
        basis = np.linalg.qr(rows.T @ mixing)[0]
        rows, less = rows @ basis, None if less is None else less @ basis
    values, vectors = np.linalg.eigh(rows.T @ rows / len(rows) - (0 if less is None else less.T @ less))
    return np.maximum(values[::-1], 0), vectors[:, ::-1] if basis is None else basis @ vectors[:, ::-1]
