"""Gaussian laws of log a, log V and the source: fitted to one task or learned from many, with Laplace's posterior."""

from elliptic.laplace.inversion import FieldInversion, invert
from elliptic.laplace.model import LOG_FIELD, SOURCE_FIELD, FieldModel, Unknown
from elliptic.laplace.parts import needed_parts
from elliptic.laplace.recovery import Prior, Recovery, recover
from elliptic.laplace.state import Task
from elliptic.laplace.training import learn

__all__ = [
    "LOG_FIELD",
    "SOURCE_FIELD",
    "FieldInversion",
    "FieldModel",
    "Prior",
    "Recovery",
    "Task",
    "Unknown",
    "invert",
    "learn",
    "needed_parts",
    "recover",
]
