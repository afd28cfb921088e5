"""Stands in for `xgboost`: `from fastboost.compat import xgboost as xgb`."""

from . import callback, config, core, plotting, sklearn, training
from ._configuration import VERSION
from .config import config_context, get_config, set_config
from .core import Booster, DataIter, DMatrix, ExtMemQuantileDMatrix, QuantileDMatrix, XGBoostError
from .plotting import plot_importance, plot_tree, to_graphviz
from .sklearn import (
    XGBClassifier,
    XGBModel,
    XGBRanker,
    XGBRegressor,
    XGBRFClassifier,
    XGBRFRegressor,
)
from .training import cv, train

__version__ = ".".join(map(str, VERSION))
__all__ = [
    "Booster",
    "DMatrix",
    "DataIter",
    "ExtMemQuantileDMatrix",
    "QuantileDMatrix",
    "XGBClassifier",
    "XGBModel",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
    "XGBoostError",
    "callback",
    "config",
    "config_context",
    "core",
    "cv",
    "get_config",
    "plot_importance",
    "plot_tree",
    "plotting",
    "set_config",
    "sklearn",
    "to_graphviz",
    "train",
    "training",
]

# Pickles then name the classes by their public names, which will never move.
for _name in *core.__all__, *sklearn.__all__:
    globals()[_name].__module__ = __name__
