"""Stands in for `lightgbm`: `from fastboost.compat import lightgbm as lgb`."""

from . import basic, callback, compat, engine, plotting, sklearn
from .basic import Booster, Dataset, EvalResult, LightGBMError, Sequence, register_logger
from .callback import (
    EarlyStopException,
    early_stopping,
    log_evaluation,
    record_evaluation,
    reset_parameter,
)
from .engine import CVBooster, cv, train
from .plotting import (
    create_tree_digraph,
    plot_importance,
    plot_metric,
    plot_split_value_histogram,
    plot_tree,
)
from .sklearn import LGBMClassifier, LGBMModel, LGBMRanker, LGBMRegressor

__version__ = "4.7.0"  # of the LightGBM whose interface this is
__all__ = [
    "Booster",
    "CVBooster",
    "Dataset",
    "EarlyStopException",
    "EvalResult",
    "LGBMClassifier",
    "LGBMModel",
    "LGBMRanker",
    "LGBMRegressor",
    "LightGBMError",
    "Sequence",
    "basic",
    "callback",
    "compat",
    "create_tree_digraph",
    "cv",
    "early_stopping",
    "engine",
    "log_evaluation",
    "plot_importance",
    "plot_metric",
    "plot_split_value_histogram",
    "plot_tree",
    "plotting",
    "record_evaluation",
    "register_logger",
    "reset_parameter",
    "sklearn",
    "train",
]

# Pickles then name the classes by their public names, which will never move.
for _kind in Booster, Dataset, LightGBMError, LGBMClassifier, LGBMModel, LGBMRanker, LGBMRegressor:
    _kind.__module__ = __name__
