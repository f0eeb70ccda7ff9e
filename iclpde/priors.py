"""A learned law together with its equation and mesh, as a safetensors file."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import meshio
import msgspec
import numpy as np
import safetensors
import safetensors.numpy
import skfem
from skfem.io.meshio import to_meshio

from elliptic.arrays import Array
from elliptic.laplace import Prior
from elliptic.laplace.posterior import Law, Noise
from icl_theory.learning.storage import is_solver
from iclpde.cells.codec import decode, encode
from iclpde.files.mesh_formats import read_mesh
from iclpde.files.output import PathLike, paths_among
from iclpde.files.problem import PARTS, ProblemFile, read_problem
from iclpde.files.recognisers import PRIOR_HEADER
from iclpde.files.schema import Data, Expansion, listed
from iclpde_errors import InputError

FORMAT = 1


@dataclass(frozen=True, eq=False)
class LearnedPrior:
    """`keys` are those of the problem file, without its data. `sensors` are those of the tasks, if all shared them."""

    law: Prior
    keys: dict[str, Any] = field(repr=False)
    sensors: Array | None = field(repr=False)
    stated_noise: float = 1.0  # the rms of any stated levels, to which the law's noise is relative

    @classmethod
    def of(cls, law: Prior, problem: ProblemFile, sensors: Array | None, stated_noise: float) -> Self:
        keys = msgspec.to_builtins(msgspec.structs.replace(problem.keys, mesh=None, data=Data()))
        mesh = problem.keys.mesh
        if not problem.cells:
            mesh = read_mesh(problem.locate(mesh)) if paths_among(mesh) else mesh
            mesh = to_meshio(mesh) if isinstance(mesh, skfem.Mesh) else mesh
        return cls(law, keys | {"mesh": mesh, "cells": problem.cells or None}, sensors, stated_noise)

    @property
    def held_out(self) -> tuple[tuple[int, float], ...]:
        return self.law.held_out

    @property
    def noise(self) -> float:
        return self.law.noise.sigma * self.stated_noise

    @cached_property
    def problem(self) -> ProblemFile:
        return read_problem(self.keys)

    def read(self, source: PathLike | Mapping[str, Any], **entries: Any) -> ProblemFile:
        """A problem for this prior. Its boundary and sensors may be new, but not its mesh or unknowns."""
        problem = read_problem(source, unsaid={part: self.problem.section(part) for part in PARTS}, **entries)
        own, other = self.problem.domain, problem.domain
        nodes, size = other.space.all_nodes, np.ptp(other.space.all_nodes, axis=0).max()
        if nodes.shape != own.space.all_nodes.shape or abs(nodes - own.space.all_nodes).max() > 1e-6 * size:
            raise InputError(
                f"The prior was learned on another mesh ({own.reading}) than that of {problem.path} ({other.reading}). "
                "Use the same mesh and element, with the nodes in the same order."
            )
        for part in PARTS:
            learned, given = (_stated(each.section(part)) for each in (self.problem, problem))
            if learned != given:
                raise InputError(
                    f"{problem.path} has ({given}) under [{part}], but the prior was learned with "
                    f"({learned}). Write the same, or leave out [a], [V] and [source]."
                )
        regions = [
            [label for label in each.labels if label.startswith("region ")]
            for each in (self.problem, problem)
        ]
        if regions[0] != regions[1]:
            raise InputError(
                f"The mesh of {problem.path} has other regions than the prior's. Use the same tags."
            )
        return problem


def _stated(section: Expansion) -> str:
    entries = {key: listed(value) for key, value in msgspec.structs.asdict(section).items() if key != "range"}
    texts = {
        key: ", ".join(str(item).replace(" ", "").removesuffix(".0") for item in items)
        for key, items in entries.items()
    }
    return "; ".join(f"{key} = {text}" for key, text in texts.items() if text not in ("", "False"))


def to_bytes(prior: LearnedPrior) -> bytes:
    law, keys = prior.law, dict(prior.keys)
    if isinstance(mesh := keys["mesh"], meshio.Mesh):
        cells = [(block.type, block.data) for block in mesh.cells]
        sets = {name: members for name, members in mesh.cell_sets.items() if not name.startswith("gmsh:")}
        keys["mesh"] = {
            "points": mesh.points,
            "cells": cells,
            "cell_data": mesh.cell_data,
            "field_data": mesh.field_data,
            "cell_sets": sets,
        }
    text = json.dumps(encode({"keys": keys, "sensors": prior.sensors, "noise": prior.stated_noise}))
    arrays = {
        "origin": law.origin,
        "rows": law.rows,
        "rest": law.rest,
        "mean": law.law.mean,
        "covariance": law.law.covariance,
    }
    arrays["problem"] = np.frombuffer(text.encode(), np.uint8)
    header = {"format": FORMAT, "noise": vars(law.noise), "stated": law.stated, "held_out": law.held_out}
    header["unexplained"] = law.unexplained
    return safetensors.numpy.save(
        {name: np.array(a, order="C") for name, a in arrays.items()}, {PRIOR_HEADER: json.dumps(header)}
    )


def load(path: PathLike | LearnedPrior) -> LearnedPrior:
    """From a file that `iclpde learn` wrote for a problem file, unless it is loaded already."""
    if isinstance(path, LearnedPrior):
        return path
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})[PRIOR_HEADER])
            if header["format"] > FORMAT:
                raise InputError(
                    f"{path} has format {header['format']}, and this version reads up to {FORMAT}. Upgrade iclpde."
                )
            arrays = file.get_tensors()
        stored = decode(json.loads(arrays["problem"].tobytes()))
        law = Prior(
            arrays["origin"],
            arrays["rows"],
            arrays["rest"],
            Law(arrays["mean"], arrays["covariance"]),
            Noise(**header["noise"]),
            header["stated"],
            tuple(map(tuple, header["held_out"])),
            header["unexplained"],
        )
    except (
        safetensors.SafetensorError,
        KeyError,
        OSError,
        json.JSONDecodeError,
        UnicodeDecodeError,
    ) as error:
        if is_solver(Path(path)):
            raise InputError(
                f"{path} was learned without an equation, so it serves `iclpde predict` only."
            ) from None
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} is not a prior that `iclpde learn` wrote for a problem file, or is damaged: {cause}."
        ) from None
    keys = stored["keys"]
    return LearnedPrior(
        law,
        keys | {"mesh": meshio.Mesh(**keys["mesh"])} if isinstance(keys["mesh"], dict) else keys,
        stored["sensors"],
        stored["noise"],
    )
