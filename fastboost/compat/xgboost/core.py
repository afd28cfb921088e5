"""The names of `xgboost.core`."""

from ._booster import Booster
from ._conventions import XGBoostError
from ._matrix import DataIter, DMatrix, ExtMemQuantileDMatrix, QuantileDMatrix

__all__ = [
    "Booster",
    "DMatrix",
    "DataIter",
    "ExtMemQuantileDMatrix",
    "QuantileDMatrix",
    "XGBoostError",
]
