import numpy as np
from sklearn.datasets import load_diabetes

from fastboost import GradientBoostingRegressor


class CostlyShortfall:
    """Predicting too little costs five times as much as predicting too much."""

    def loss(self, y, raw):
        return np.where(raw < y, 5, 1) * (raw - y) ** 2 / 2

    def gradient(self, y, raw):
        return np.where(raw < y, 5, 1) * (raw - y)


X, y = load_diabetes(return_X_y=True)
model = GradientBoostingRegressor(loss=CostlyShortfall(), n_estimators=20).fit(X, y)
assert (model.predict(X) > y).mean() > 0.6
