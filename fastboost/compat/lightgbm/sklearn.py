"""The names of `lightgbm.sklearn`."""

from ._estimators import LGBMClassifier, LGBMModel, LGBMRanker, LGBMRegressor

__all__ = ["LGBMClassifier", "LGBMModel", "LGBMRanker", "LGBMRegressor"]
