"""What gradient boosting minimises. Importing the package registers the built-in objectives."""

from . import classification, ranking, regression, smooth, survival
from .base import OBJECTIVES, Objective, make_objective

__all__ = [
    "OBJECTIVES",
    "Objective",
    "classification",
    "make_objective",
    "ranking",
    "regression",
    "smooth",
    "survival",
]
