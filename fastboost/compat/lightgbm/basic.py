"""The names of `lightgbm.basic`."""

from ._booster import Booster
from ._dataset import Dataset
from ._log import LGBMDeprecationWarning, LightGBMError, register_logger
from ._sources import Sequence
from .callback import EvalResult

__all__ = [
    "Booster",
    "Dataset",
    "EvalResult",
    "LGBMDeprecationWarning",
    "LightGBMError",
    "Sequence",
    "register_logger",
]
