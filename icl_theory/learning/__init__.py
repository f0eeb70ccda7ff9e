"""Learning a family of linear operators from prompts alone, and predicting with standard errors."""

from icl_theory.learning.solver import LearnedSolver, Prediction, learn
from icl_theory.learning.storage import load

__all__ = ["LearnedSolver", "Prediction", "learn", "load"]
