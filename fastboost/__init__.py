"""Fast AdaBoost, LogitBoost and gradient boosting for large tables, on the CPU."""

from importlib.metadata import version as _version

from . import plot
from ._data.dataset import Dataset
from ._estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor, LogitBoostClassifier
from ._estimators.auto import AutoBoostClassifier, AutoBoostRegressor
from ._estimators.exporting import to_lightgbm, to_onnx, to_xgboost
from ._estimators.gradient_boosting import GradientBoostingClassifier, GradientBoostingRegressor
from ._estimators.hist_gradient_boosting import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from ._estimators.importing import from_lightgbm, from_xgboost
from ._estimators.progress import Checkpoint, Progress
from ._estimators.ranker import HistGradientBoostingRanker
from ._estimators.saving import load
from ._estimators.survival import HistGradientBoostingSurvival
from ._estimators.tree_view import TreeView
from ._formats.archive import NotSaved
from ._objectives.user import Loss
from ._parallel.threads import show_config

__version__ = _version("fastboost-trees")
__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "AutoBoostClassifier",
    "AutoBoostRegressor",
    "Checkpoint",
    "Dataset",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRanker",
    "HistGradientBoostingRegressor",
    "HistGradientBoostingSurvival",
    "LogitBoostClassifier",
    "Loss",
    "NotSaved",
    "Progress",
    "TreeView",
    "from_lightgbm",
    "from_xgboost",
    "load",
    "plot",
    "show_config",
    "to_lightgbm",
    "to_onnx",
    "to_xgboost",
]

# Pickles then name these by their public names, which will never move.
for _name in set(__all__) - {"plot"}:
    globals()[_name].__module__ = __name__
