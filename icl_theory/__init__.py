"""From a system G z = b to z, by iteration and by attention; error bounds; rate fits.

Importing this package does not load JAX.
"""

from icl_theory.bounds import Bound, Geometry, MainTheorem
from icl_theory.doubling import Solution, doubling_head, doubling_weights, solve_instrumental
from icl_theory.doubling import ridge_by_doubling as solve_ridge
from icl_theory.iterations import (
    best_scalar,
    chebyshev,
    contraction_factor,
    heavy_ball,
    jacobi,
    richardson,
    spectrum_ends,
)
from icl_theory.rates import Rate, fit_rate, mean_and_half_width, mean_with_band
from icl_theory.recurrent import Layout, RichardsonTransformer, Routing
from icl_theory.routings import (
    linear_heads,
    mirrored_softmax,
    projected_values,
    signed_softmax,
    vector_values,
)
from icl_theory.systems import direct_solution, effective_dimension, norm_in, normal_matrix, with_ridge_rows
from icl_theory.tokens import instrument_tokens, mirrored_tokens, row_tokens
from icl_theory.transformer import (
    FeedForward,
    Linear,
    LinearAttention,
    PooledSoftmaxAttention,
    SoftmaxAttention,
    Transformer,
    forward,
)

__all__ = [
    "Bound",
    "FeedForward",
    "Geometry",
    "Layout",
    "Linear",
    "LinearAttention",
    "MainTheorem",
    "PooledSoftmaxAttention",
    "Rate",
    "RichardsonTransformer",
    "Routing",
    "SoftmaxAttention",
    "Solution",
    "Transformer",
    "best_scalar",
    "chebyshev",
    "contraction_factor",
    "direct_solution",
    "doubling_head",
    "doubling_weights",
    "effective_dimension",
    "fit_rate",
    "forward",
    "heavy_ball",
    "instrument_tokens",
    "jacobi",
    "linear_heads",
    "mean_and_half_width",
    "mean_with_band",
    "mirrored_softmax",
    "mirrored_tokens",
    "norm_in",
    "normal_matrix",
    "projected_values",
    "richardson",
    "row_tokens",
    "signed_softmax",
    "solve_instrumental",
    "solve_ridge",
    "spectrum_ends",
    "vector_values",
    "with_ridge_rows",
]
