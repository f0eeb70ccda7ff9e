"""A learned solver as a safetensors file: an array for each field, and a JSON header."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from icl_theory.learning.coordinates import Coordinates
from icl_theory.learning.law import OperatorLaw
from icl_theory.learning.solver import LearnedSolver
from icl_theory.learning.span import MatrixSpan
from iclpde_errors import InputError

FORMAT = 1
HEADER = "iclpde-solver"
PARTS: dict[str, Any] = {"coordinates": Coordinates, "law": OperatorLaw, "span": MatrixSpan}


def to_bytes(solver: LearnedSolver) -> bytes:
    arrays = {
        f"{name}/{key}": np.array(value, order="C")
        for name in PARTS
        if (part := getattr(solver, name))
        for key, value in vars(part).items()
    }
    header = {
        "format": FORMAT,
        "surprise": solver.surprise,
        "held_out": solver.held_out,
        "units": solver.units,
    }
    return safetensors.numpy.save(arrays, {HEADER: json.dumps(header)})


def load(path: str | Path) -> LearnedSolver:
    """From a file that `iclpde learn` wrote."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header, arrays = json.loads((file.metadata() or {})[HEADER]), file.get_tensors()
        if header["format"] > FORMAT:
            raise InputError(
                f"{path} has format {header['format']}, and this version reads up to {FORMAT}. Upgrade iclpde."
            )
        present = {key.partition("/")[0] for key in arrays} | {"coordinates", "law"}
        parts = {
            name: kind(*(arrays[f"{name}/{field.name}"][()] for field in fields(kind)))
            for name, kind in PARTS.items()
            if name in present
        }
        return LearnedSolver(
            **parts,
            surprise=header["surprise"],
            held_out=tuple(map(tuple, header["held_out"])),
            units=tuple(header["units"]),
        )
    except (safetensors.SafetensorError, KeyError, OSError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} is not a model that `iclpde learn` wrote, or is damaged: {cause}."
        ) from None


def is_solver(path: Path) -> bool:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return HEADER in (file.metadata() or {})
    except safetensors.SafetensorError, OSError:
        return False
