"""Pictures of a fitted estimator. They need matplotlib, which the `plot` extra installs.

Each function draws on `ax`, or else on a new pyplot figure, and returns the axes.
"""

from ._columns import importances, shap_summary
from ._curves import learning_curves
from ._dependence import partial_dependence
from ._margins import heaviest_rows, margins
from ._tree import tree

__all__ = [
    "heaviest_rows",
    "importances",
    "learning_curves",
    "margins",
    "partial_dependence",
    "shap_summary",
    "tree",
]
