"""Affine families: A(z) u = f + f_0 + Phi z^f with A(z) = A_0 + sum_k z^A_k A_k and z = (z^f, z^A)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from elliptic.arrays import Array, Matrix, checked
from elliptic.linear import DENSE_LIMIT, Solver, SparseSolvers, least_squares
from elliptic.space import Field, Space
from elliptic.stacks import StackedModes
from elliptic.threads import in_threads
from iclpde_errors import InputError

CANCELLED = 1e-12  # a sum this much smaller than its terms is 0


@dataclass(frozen=True, eq=False)
class Coefficient:
    """a or V at the quadrature points: known + z[part] @ modes."""

    known: Array
    modes: Array
    part: slice

    def __call__(self, z: Array) -> Array:
        return self.known + z[self.part] @ self.modes


class Family:
    """A family given by its matrices: `base` is A_0, `modes` are the A_k and `sources` is Phi^T.

    They may be dense or sparse, unsymmetric or rectangular. `parts` maps "source" and "operator" to slices of
    z, and `size` is K. `load_size` is the length of a load vector that has boundary values too.
    """

    def __init__(
        self,
        base: Matrix,
        modes: Sequence[Matrix] | Array = (),
        sources: ArrayLike | None = None,
        known_source: ArrayLike | None = None,
    ) -> None:
        self.base = sparse.csr_array(base, dtype=np.float64)
        self.rows, self.unknowns = self.base.shape
        self.load_size = self.rows
        for k, matrix in enumerate([self.base, *modes]):
            if np.shape(matrix) != self.base.shape:
                raise InputError(
                    f"A_{k} has shape {np.shape(matrix)}, but A_0 has {self.base.shape}. "
                    "Assemble all the matrices in one basis."
                )
            checked(f"A_{k}", sparse.csr_array(matrix).data, ("entries",))
        self._modes = StackedModes(modes, self.rows)
        sources = np.zeros((0, self.rows)) if sources is None else sources
        known_source = np.zeros(self.rows) if known_source is None else known_source
        self.sources = checked("sources", sources, ("modes", self.rows))
        self.known_source = checked("known_source", known_source, (self.rows,))
        self.size = len(self.sources) + len(modes)
        self.source_part = slice(0, len(self.sources))
        self.operator_part = slice(len(self.sources), self.size)
        self.parts = {"source": self.source_part, "operator": self.operator_part}

    @property
    def names(self) -> list[str]:
        """A name for each entry of z, such as "a[0]"."""
        return [f"{name}[{k}]" for name, part in self.parts.items() for k in range(part.stop - part.start)]

    @property
    def modes(self) -> list[sparse.csr_array]:
        return [mode.copy() for mode in self._modes.matrices]

    def require_modes(self) -> None:
        if not self.size:
            raise InputError(
                "The family has no modes, so there is nothing to estimate. Give it at least one."
            )

    def split(self, z: Array) -> dict[str, Array]:
        return {name: z[part] for name, part in self.parts.items()}

    def matrix(self, z: ArrayLike) -> sparse.csr_array:
        """A(z) = A_0 + sum_k z^A_k A_k."""
        return self._modes.added_to(self.base, checked("z", z, (self.size,))[self.operator_part])

    def solver(self, z: ArrayLike) -> Solver:
        """A function that applies the (pseudo-)inverse of A(z) to right-hand sides (..., rows)."""
        return partial(least_squares, self._operator(z))

    def checked_loads(self, name: str, loads: ArrayLike, batch: tuple[int | str, ...]) -> Array:
        whole = np.shape(loads)[-1:] == (self.load_size,)
        return checked(name, loads, (*batch, self.load_size if whole else self.rows))

    def forcing(self, z: Array, loads: Array, weights: ArrayLike = 1.0) -> Array:
        """The right-hand sides f_i + w_i (f_0 + Phi z^f)."""
        return loads + np.multiply.outer(weights, self.known_source + z[self.source_part] @ self.sources)

    def columns(self, solutions: Array, weights: Array, loads: Array | None = None) -> Array:
        """The derivatives [-w_i Phi, A_k u_i] of the residual A(z) u_i - forcing, as (K, pairs, rows)."""
        columns = np.empty((self.size, len(solutions), self.rows))
        columns[self.source_part] = -weights[:, None] * self.sources[:, None]
        self._modes.multiply(solutions, out=columns[self.operator_part])
        return columns

    def _operator(self, z: ArrayLike) -> Matrix:
        """A(z), dense if it is small, since building a sparse array then costs more than solving with it."""
        if max(self.base.shape) > DENSE_LIMIT:
            return self.matrix(z)
        weights = np.append(1.0, checked("z", z, (self.size,))[self.operator_part])
        return (self._flattened @ weights).reshape(self.base.shape)

    @cached_property
    def _flattened(self) -> sparse.csc_array:
        """Column k holds the entries of A_k, so that a dense A(z) is one product."""
        matrices = [self.base, *self._modes.matrices]
        return sparse.vstack(matrices).reshape((len(matrices), -1)).T.tocsc()


class EllipticFamily(Family):
    """-div(a grad u) + V u = f + source on a space, where a, V and the source are known + sum z_k mode_k.

    `parts` maps "source", "a" and "V", in this order, to slices of z. The attributes `a` and `V` are
    functions of z that give the coefficient at the quadrature points. `terms` holds each field's known part
    and then its modes, as they were given.

    Values g on the boundary take B(z) g off the forcing, where B(z) = B_0 + sum_k z^A_k B_k is the space's lifting.
    """

    def __init__(
        self,
        space: Space,
        *,
        a: Field = 1.0,
        a_modes: Sequence[Field] = (),
        V: Field = 0.0,
        V_modes: Sequence[Field] = (),
        source: Field = 0.0,
        source_modes: Sequence[Field] = (),
    ) -> None:
        self.space = space
        self.terms = {"a": [a, *a_modes], "V": [V, *V_modes], "source": [source, *source_modes]}
        self._latest: dict[bytes, Solver] = {}
        self.a = _tabulate(space, "a", a, a_modes, start=len(source_modes))
        self.V = _tabulate(space, "V", V, V_modes, start=self.a.part.stop)
        for k, mode in enumerate([source, *source_modes], -1):
            space.sample(mode, f"Mode {k} of the source" if k >= 0 else "The known part of the source")

        def assembled(form: Callable[[Array], Matrix], modes: Array) -> list[Matrix]:
            return in_threads(form, list(modes.reshape(-1, *space.weights.shape)), modes.shape[1])

        super().__init__(
            space.stiffness(a) + (space.mass(V) if self.V.known.any() else 0) + space.robin[:, : space.size],
            assembled(space.stiffness, self.a.modes) + assembled(space.mass, self.V.modes),
            np.reshape([space.load(mode) for mode in source_modes], (-1, space.size)),
            space.load(source),
        )
        self.load_size, self._liftings = space.load_size, []
        if len(space.fixed):
            self._liftings = [space.lifting(a, V) + space.robin[:, space.size :]]
            self._liftings += assembled(space.lifting, self.a.modes)
            self._liftings += assembled(partial(space.lifting, 0.0), self.V.modes)
        space.free_tables()
        self.parts = {"source": self.source_part, "a": self.a.part, "V": self.V.part}
        if not len(a_modes):
            self.require_positive(np.zeros(self.size))
        if not len(V_modes):
            space.require_anchored(self.V.known)

    @classmethod
    def from_terms(cls, space: Space, terms: Mapping[str, Sequence[Field]]) -> Self:
        (a, *a_modes), (V, *V_modes), (source, *modes) = (terms[part] for part in ("a", "V", "source"))
        return cls(space, a=a, a_modes=a_modes, V=V, V_modes=V_modes, source=source, source_modes=modes)

    def forcing(self, z: Array, loads: Array, weights: ArrayLike = 1.0) -> Array:
        integrals, fixed = self.space.split_loads(loads, weights)
        forcing = super().forcing(z, integrals, weights)
        if self._liftings:
            B = sum(w * B_k for w, B_k in zip([1.0, *z[self.operator_part]], self._liftings, strict=True))
            forcing -= (B @ fixed.reshape(-1, fixed.shape[-1]).T).T.reshape(forcing.shape)
        return forcing

    def columns(self, solutions: Array, weights: Array, loads: Array | None = None) -> Array:
        """With B_k g_i added to A_k u_i. `loads` are needed only if they have boundary values of their own."""
        columns = super().columns(solutions, weights)
        if self._liftings:
            fixed = self.space.split_loads(solutions[:, :0] if loads is None else loads, weights)[1]
            for column, B_k in zip(columns[self.operator_part], self._liftings[1:], strict=True):
                column += (lifted := (B_k @ fixed.T).T)
                # Where boundary values alone drive u, the scale of a drops out. Round-off must not hide that.
                column[np.linalg.norm(column, axis=1) < CANCELLED * np.linalg.norm(lifted, axis=1)] = 0
        return columns

    def require_positive(self, z: Array) -> None:
        a = self.a(z)
        if a.min() <= 0:
            raise InputError(
                f"a is {a.min():.4g} at {self.space.describe_point(int(a.argmin()))}, but it must be "
                "positive everywhere. Raise its known part, or narrow the range of its coefficients."
            )

    def solver(self, z: ArrayLike) -> Solver:
        """Solves A(z) u = f. Only the latest factorisation is cached, since it can fill the memory."""
        z = checked("z", z, (self.size,))
        key = z[self.operator_part].tobytes()
        if (solve := self._latest.get(key)) is None:
            self.free_factors()
            solve = self._latest[key] = self._factor(z)
        return solve

    def free_factors(self) -> None:
        self._latest.clear()

    def _factor(self, z: Array) -> Solver:
        self.require_positive(z)
        if self.space.floating:
            self.space.require_anchored(self.V(z))
        A = self._operator(z)
        try:
            return self._solvers(A)
        except np.linalg.LinAlgError:
            raise InputError(
                f"V falls to {self.V(z).min():.4g}, which makes the operator indefinite. V >= 0 is needed: "
                "raise its known part, or narrow the range of its coefficients."
            ) from None

    @cached_property
    def _solvers(self) -> SparseSolvers:
        return SparseSolvers(self.space.nodes, self.space.couplings())


def predict(family: Family, z: ArrayLike, loads: ArrayLike, gamma: float = 0.0) -> Array:
    """For each load vector (..., rows), the u that minimises |A(z) u - forcing|^2 + gamma |u|^2."""
    z = checked("z", z, (family.size,))
    forcing = family.forcing(z, family.checked_loads("loads", loads, np.shape(loads)[:-1]))
    return least_squares(family.matrix(z), forcing, gamma) if gamma else family.solver(z)(forcing)


def _tabulate(space: Space, name: str, known: Field, modes: Sequence[Field], start: int) -> Coefficient:
    table = np.empty((len(modes), space.weights.size))

    def fill(k: int) -> None:
        table[k] = space.sample(modes[k], f"Mode {k} of {name}").ravel()

    # A user's own functions may share state, so they are called one at a time.
    safe = all(getattr(mode, "thread_safe", not callable(mode)) for mode in modes)
    in_threads(fill, range(len(modes)), space.weights.size if safe else 0)
    values = space.sample(known, f"The known part of {name}").reshape(-1)
    if not np.ptp(values):  # a constant is stored as one number
        values = np.broadcast_to(float(values[0]), values.shape)
    return Coefficient(values, table, slice(start, start + len(modes)))
