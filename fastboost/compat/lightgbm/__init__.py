"""Stands in for `lightgbm`: `from fastboost.compat import lightgbm as lgb`."""

from . import callback
from ._estimators import LGBMClassifier, LGBMModel, LGBMRanker, LGBMRegressor
from .callback import (
    EarlyStopException,
    early_stopping,
    log_evaluation,
    record_evaluation,
    reset_parameter,
)

__all__ = [
    "EarlyStopException",
    "LGBMClassifier",
    "LGBMModel",
    "LGBMRanker",
    "LGBMRegressor",
    "callback",
    "early_stopping",
    "log_evaluation",
    "record_evaluation",
    "reset_parameter",
]

# Pickles then name the estimators by their public names, which will never move.
for _kind in LGBMClassifier, LGBMModel, LGBMRanker, LGBMRegressor:
    _kind.__module__ = __name__
