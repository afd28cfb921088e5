"""Stands in for `xgboost`: `from fastboost.compat import xgboost as xgb`."""

from . import callback
from ._estimators import XGBClassifier, XGBModel, XGBRanker, XGBRegressor

__all__ = ["XGBClassifier", "XGBModel", "XGBRanker", "XGBRegressor", "callback"]
