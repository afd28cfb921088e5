"""Stands in for `xgboost`: `from fastboost.compat import xgboost as xgb`."""

from . import callback
from ._estimators import XGBClassifier, XGBModel, XGBRanker, XGBRegressor

__all__ = ["XGBClassifier", "XGBModel", "XGBRanker", "XGBRegressor", "callback"]

# Pickles then name the estimators by their public names, which will never move.
for _kind in XGBClassifier, XGBModel, XGBRanker, XGBRegressor:
    _kind.__module__ = __name__
