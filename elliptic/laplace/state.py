"""The solutions at one value of theta, and their derivatives."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from elliptic.arrays import Array, Mask
from elliptic.elements import FiniteElements
from elliptic.laplace.model import FieldModel
from elliptic.nodal import Loads, Sources, load_vectors
from elliptic.observations import Observations
from elliptic.space import Space
from iclpde_errors import InputError

BATCH = 2**22  # numbers in a temporary array
MOST_ADJOINTS, MOST_RESPONSES = (
    500,
    5 * 10**7,
)  # beyond these, a product with the responses is slower than a solve


@dataclass(frozen=True, eq=False)
class Task:
    """The pairs of one task: their load vectors, what was observed of their solutions, and perhaps their sources."""

    loads: Array
    data: Observations
    sources: Loads | None = None

    @classmethod
    def of(
        cls, space: Space, sources: Sources, observed: Any, sensors: Any = None, noise: Any = None
    ) -> Self:
        """The arguments are those of `elliptic.invert`."""
        sources = sources if isinstance(sources, Loads) else Loads(sources)
        loads = load_vectors(space, sources)
        return cls(
            loads, Observations.of(space, loads, observed, sensors, noise).without_poles(sources), sources
        )

    def only(self, chosen: Mask) -> Task:
        """With these of its values, and the pairs that have any."""
        data, pairs = self.data, chosen.any(1)
        given, values, weights = (
            np.where(chosen, data.given, np.nan),
            data.values * chosen,
            data.weights * chosen,
        )
        return Task(
            self.loads[pairs], replace(data, given=given[pairs], values=values[pairs], weights=weights[pairs])
        )


class State:
    """The equation at theta. Raises InputError where it has no solution, or a is not positive."""

    def __init__(self, model: FieldModel, theta: Array) -> None:
        self.model, self.theta, space = model, theta, model.space
        self.values = {part: model.values(part, theta) for part in "aV"}
        a, V = self.values["a"], self.values["V"]
        if a.min() <= 0:
            raise InputError(
                f"a is {a.min():.4g} at {space.describe_point(int(a.argmin()))}, but it must be positive everywhere."
            )
        space.require_anchored(V)
        A = space.stiffness(a) + space.robin[:, : space.size]
        try:
            self.solve = model.solvers(A + space.mass(V) if V.any() else A)
        except np.linalg.LinAlgError:
            raise InputError(f"V falls to {V.min():.4g}, which makes the operator indefinite.") from None

    def solutions(self, loads: Array) -> tuple[Array, Array]:
        """u at the free nodes and at the fixed ones."""
        model, space, (a, V) = self.model, self.model.space, self.values.values()
        F, fixed = space.split_loads(loads)
        F = F + model.known_load
        if "source" in model.spans:
            F += self.theta[model.spans["source"]] @ model.source_loads
        if fixed.any():
            F = F - fixed @ (space.lifting(a, V) + space.robin[:, space.size :]).T
        return self.solve(F), fixed

    def forces(self, u: Array, fixed: Array) -> sparse.csr_array:
        """The derivative of forcing - A(theta) u in theta, as (parameters, pairs * unknowns). du = A^-1 of this."""
        model, space = self.model, self.model.space
        if isinstance(space, FiniteElements):
            local = space.with_boundary(u, fixed)[:, space.cell_nodes]
        else:
            local = u[:, space.unknowns]
        blocks = []
        for part, table in model.tables.items():
            if part == "source":
                blocks.append(sparse.hstack([model.source_loads] * len(u), format="csr"))
                continue
            if part == "a":  # grad u . grad phi
                gradients = space.gradients.transpose(0, 3, 1, 2)
                forms = local.transpose(1, 0, 2)[:, None] @ gradients @ gradients.mT
            else:  # u phi
                forms = (local.transpose(1, 0, 2) @ space.values).mT[..., None] * space.values.mT[:, :, None]
            blocks.append(
                model.integrals(table, self.values[part] if model.unknowns[part].log else 1.0, -forms)
            )
        return sparse.vstack(blocks, format="csr")

    def changes(self, u: Array, fixed: Array, rows: Array) -> Array:
        """The change of the solutions u along each of `rows` (count, parameters), as (count, pairs, unknowns)."""
        return self.solve((rows @ self.forces(u, fixed)).reshape(len(rows), *u.shape))


class Misfit:
    """The weighted residual r = weights * (model - values) of one task at theta. J is its Jacobian."""

    def __init__(self, model: FieldModel, theta: Array, task: Task) -> None:
        self.state, self.task, self.data, data = State(model, theta), task, task.data, task.data
        self.u, self.fixed = self.state.solutions(task.loads)
        self.residual = data.weights * (data.observe(self.u) - data.values)
        self.squared = float(np.sum(self.residual**2))

    def gradient(self) -> Array:
        """J^T r, by one adjoint solve for each pair."""
        pull = self.data.weights * self.residual
        adjoints = self.state.solve(self.data.spread(pull))
        return sum(forces @ adjoints[pairs].ravel() for pairs, forces in self._forces)

    def gram(self, rows: Array) -> Array:
        """rows J^T J rows^T."""
        return sum(along @ along.T for _, _, along in self._along(rows))

    def gram_product(self, rows: Array) -> Array:
        """rows J^T J."""
        product = np.zeros(rows.shape)
        for pairs, forces, along in self._along(rows):
            weights = self.data.weights[pairs]
            pull = (along.reshape(-1, *weights.shape) * weights).reshape(-1, weights.shape[1])
            if self._responses is not None:
                adjoints = pull @ self._responses
            else:
                adjoints = self.state.solve(self.data.spread(pull))
            product += adjoints.reshape(len(rows), -1) @ forces.T
        return product

    def _along(self, rows: Array) -> Iterator[tuple[slice, sparse.csr_array, Array]]:
        """For each batch of pairs, their forces and rows J^T."""
        rows, unknowns = np.asfortranarray(rows), self.u.shape[1]
        for pairs, forces in self._forces:
            pushes = (rows @ forces).reshape(-1, unknowns)
            if self._responses is not None:
                seen = pushes @ self._responses.T
            else:
                seen = self.data.observe(self.state.solve(pushes))
            weights = self.data.weights[pairs]
            yield pairs, forces, (seen.reshape(-1, *weights.shape) * weights).reshape(len(rows), -1)

    @cached_property
    def _forces(self) -> list[tuple[slice, sparse.csr_array]]:
        step = max(1, BATCH // (256 * self.u.shape[1]))
        batches = [slice(start, start + step) for start in range(0, len(self.u), step)]
        return [(pairs, self.state.forces(self.u[pairs], self.fixed[pairs])) for pairs in batches]

    @cached_property
    def _responses(self) -> Array | None:
        """The adjoint solutions, a row for each sensor: what it reads for a unit force at each node."""
        places, unknowns, probe = self.data.weights.shape[1], self.u.shape[1], self.data.probe
        if places > MOST_ADJOINTS or places * unknowns > MOST_RESPONSES:
            return None
        return self.state.solve(np.eye(unknowns) if probe is None else sparse.csr_array(probe).toarray())
