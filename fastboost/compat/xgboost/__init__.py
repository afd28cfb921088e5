"""Stands in for `xgboost`: `from fastboost.compat import xgboost as xgb`."""

from . import callback
from ._estimators import (
    XGBClassifier,
    XGBModel,
    XGBRanker,
    XGBRegressor,
    XGBRFClassifier,
    XGBRFRegressor,
)

__all__ = [
    "XGBClassifier",
    "XGBModel",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
    "callback",
]

# Pickles then name the estimators by their public names, which will never move.
for _kind in XGBClassifier, XGBModel, XGBRanker, XGBRegressor, XGBRFClassifier, XGBRFRegressor:
    _kind.__module__ = __name__
