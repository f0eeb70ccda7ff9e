"""Elliptic problems: prompts, weak-form systems, estimators and the final solve.

Vectors are rows: loads and solutions are (pairs, d). A task is z = (source, a, V).
"""

from elliptic.boundary import Boundary
from elliptic.constants import coercivity, pair_moment, query_moment
from elliptic.elements import FiniteElements, finite_elements, uniform_mesh
from elliptic.encoder import WeakSystem, dual_tests, encode, smooth_tests, whitened_tests
from elliptic.estimate import Estimate, ridge, solve_ridge
from elliptic.family import EllipticFamily, Family, predict
from elliptic.instruments import cramer_rao, cramer_rao_mse, sensitivities, whitened_instruments
from elliptic.inversion import Inversion, invert
from elliptic.linear import least_squares
from elliptic.modes import block_modes, cosine_modes, karhunen_loeve_modes, sine_modes
from elliptic.nodal import AtNodes, Loads, load_vectors
from elliptic.problem import CASES, Box, Gaussian, Problem, reference_problem
from elliptic.projection import nominal, project
from elliptic.prompt import Prompt
from elliptic.sines import SineBasis
from elliptic.space import Space

__all__ = [
    "CASES",
    "AtNodes",
    "Boundary",
    "Box",
    "EllipticFamily",
    "Estimate",
    "Family",
    "FiniteElements",
    "Gaussian",
    "Inversion",
    "Loads",
    "Problem",
    "Prompt",
    "SineBasis",
    "Space",
    "WeakSystem",
    "block_modes",
    "coercivity",
    "cosine_modes",
    "cramer_rao",
    "cramer_rao_mse",
    "dual_tests",
    "encode",
    "finite_elements",
    "invert",
    "karhunen_loeve_modes",
    "least_squares",
    "load_vectors",
    "nominal",
    "pair_moment",
    "predict",
    "project",
    "query_moment",
    "reference_problem",
    "ridge",
    "sensitivities",
    "sine_modes",
    "smooth_tests",
    "solve_ridge",
    "uniform_mesh",
    "whitened_instruments",
    "whitened_tests",
]
