"""LightGBM's and XGBoost's scikit-learn estimators, trained by fastboost."""

from .lightgbm import (
    LGBMClassifier,
    LGBMRanker,
    LGBMRegressor,
    early_stopping,
    log_evaluation,
    record_evaluation,
    reset_parameter,
)
from .xgboost import XGBClassifier, XGBRanker, XGBRegressor

__all__ = [
    "LGBMClassifier",
    "LGBMRanker",
    "LGBMRegressor",
    "XGBClassifier",
    "XGBRanker",
    "XGBRegressor",
    "early_stopping",
    "log_evaluation",
    "record_evaluation",
    "reset_parameter",
]
