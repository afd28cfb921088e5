"""LightGBM's and XGBoost's interfaces, trained by fastboost."""

from ._installing import blank_model as blank_model
from ._installing import install
from .lightgbm import (
    LGBMClassifier,
    LGBMRanker,
    LGBMRegressor,
    early_stopping,
    log_evaluation,
    record_evaluation,
    reset_parameter,
)
from .xgboost import XGBClassifier, XGBRanker, XGBRegressor, XGBRFClassifier, XGBRFRegressor

__all__ = [
    "LGBMClassifier",
    "LGBMRanker",
    "LGBMRegressor",
    "XGBClassifier",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
    "early_stopping",
    "install",
    "log_evaluation",
    "record_evaluation",
    "reset_parameter",
]
