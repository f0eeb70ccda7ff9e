"""Learning a family of linear operators from prompts alone, and predicting with standard errors."""

from icl_theory.learning.solver import LearnedSolver, Prediction, learn
from icl_theory.learning.storage import load
from icl_theory.learning.weights import as_transformer

__all__ = ["LearnedSolver", "Prediction", "as_transformer", "learn", "load"]
