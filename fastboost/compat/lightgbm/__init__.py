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
