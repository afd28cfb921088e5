"""Code such as users hand to fastboost. The pickles in tests/models name it, so its names stay.

The learners are our own, since scikit-learn's pickles are meant only for the same release.
"""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

import fastboost as fb
from fastboost import compat
from fastboost.compat.xgboost.callback import TrainingCallback


class SquaredLoss(fb.Loss):
    def loss(self, y, raw):
        return (y - raw) ** 2 / 2

    def gradient(self, y, raw):
        return raw - y


class LogLoss:
    def loss(self, y, raw):
        return np.logaddexp(0, raw) - y * raw

    def gradient(self, y, raw):
        return logistic_objective(y, raw)[0]

    def hessian(self, y, raw):
        return logistic_objective(y, raw)[1]


def squared_objective(y, raw):
    return raw - y, np.ones(len(y))


def logistic_objective(y, raw):
    p = 1 / (1 + np.exp(-raw))
    return p - y, p * (1 - p)


def softmax_objective(y, raw):
    p = np.exp(raw) / np.exp(raw).sum(axis=1, keepdims=True)
    return p - (y[:, None] == np.arange(raw.shape[1])), 2 * p * (1 - p)


def worst_error(y, predictions):
    return float(np.abs(y - predictions).max())


def falling_rate(number):
    return 0.5 / (1 + number)


class CountRounds(TrainingCallback):
    rounds = 0

    def after_iteration(self, model, epoch, evals_log):
        self.rounds += 1
        return False


class Line(RegressorMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        roots = np.ones(len(y)) if sample_weight is None else np.sqrt(sample_weight)
        terms = np.column_stack([X, np.ones(len(y))])
        self.coef_ = np.linalg.lstsq(terms * roots[:, None], y * roots)[0]
        return self

    def predict(self, X):
        return np.asarray(X) @ self.coef_[:-1] + self.coef_[-1]


class NearestMean(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        self.classes_ = np.unique(y)
        self.means_ = np.array([np.average(X, 0, weights * (y == k)) for k in self.classes_])
        return self

    def predict_proba(self, X):
        nearness = 1 / (1 + ((np.asarray(X)[:, None] - self.means_) ** 2).sum(axis=2))
        return nearness / nearness.sum(axis=1, keepdims=True)

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class ShiftedRegressor(fb.HistGradientBoostingRegressor):
    def __init__(self, shift=0.0, max_iter=3, warm_start=False):
        super().__init__(max_iter=max_iter, max_leaf_nodes=6, warm_start=warm_start, random_state=0)
        self.shift = shift

    def fit(self, X, y, **arguments):
        super().fit(X, y, **arguments)
        self.mean_ = float(np.mean(y))
        return self

    def predict(self, X):
        return super().predict(X) + self.shift + self.mean_


class OwnLGBMClassifier(compat.LGBMClassifier):
    def __init__(self, n_estimators=3):
        super().__init__(n_estimators=n_estimators, num_leaves=6)


class OwnXGBRegressor(compat.XGBRegressor):
    def __init__(self, n_estimators=3):
        super().__init__(n_estimators=n_estimators, max_depth=2)
