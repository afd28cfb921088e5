"""The prediction methods of classifiers and of regressors."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, d2_pinball_score, r2_score

from .._dask.collections import targets_and_predictions
from .._data.table import UserTable, is_dask
from .._data.targets import read_vector
from .._model.links import SortedQuantiles
from .._model.model import Model
from .base import Booster


class Classifier(ClassifierMixin, Booster):
    classes_: np.ndarray
    _task = "classification"

    def predict(self, X: UserTable) -> np.ndarray:
        """The likeliest class of each row."""
        return self._predict(Model.classes, X)

    def predict_proba(self, X: UserTable) -> np.ndarray:
        """Each row's probability of each class, in the order of `classes_`."""
        return self._predict(Model.values, X)

    def predict_log_proba(self, X: UserTable) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def decision_function(self, X: UserTable) -> np.ndarray:
        """Each row's score for the second of two classes, or for each of more."""
        return self._predict(Model.decisions, X)

    def score(self, X: UserTable, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy."""
        return _score(accuracy_score, self, X, y, sample_weight)

    def staged_predict(self, X: UserTable) -> Iterator[np.ndarray]:
        """`predict` after each stage."""
        return self._staged(Model.classes, X)

    def staged_predict_proba(self, X: UserTable) -> Iterator[np.ndarray]:
        """`predict_proba` after each stage."""
        return self._staged(Model.values, X)

    def staged_decision_function(self, X: UserTable) -> Iterator[np.ndarray]:
        """`decision_function` after each stage."""
        return self._staged(Model.decisions, X)

    def staged_score(
        self, X: UserTable, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Iterator[float]:
        """The accuracy after each stage."""
        return (accuracy_score(y, p, sample_weight=sample_weight) for p in self.staged_predict(X))


class Regressor(RegressorMixin, Booster):
    _task = "regression"

    def predict(self, X: UserTable) -> np.ndarray:
        """Each row's predicted value."""
        return self._predict(Model.values, X)

    def score(self, X: UserTable, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The coefficient of determination; for several quantiles, the mean of their D² scores."""
        return _score(self._score_metric(), self, X, y, sample_weight)

    def staged_predict(self, X: UserTable) -> Iterator[np.ndarray]:
        """`predict` after each stage."""
        return self._staged(Model.values, X)

    def staged_score(
        self, X: UserTable, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Iterator[float]:
        """`score` after each stage."""
        metric = self._score_metric()
        return (metric(y, p, sample_weight=sample_weight) for p in self.staged_predict(X))

    def _score_metric(self) -> Callable[..., float]:
        if isinstance(self._fitted().link, SortedQuantiles):
            return partial(_mean_pinball_score, vars(self)["quantile"])
        return r2_score


def _mean_pinball_score(
    quantiles: ArrayLike, y: ArrayLike, predictions: np.ndarray, sample_weight: ArrayLike | None
) -> float:
    score = partial(d2_pinball_score, y, sample_weight=sample_weight)
    pairs = zip(predictions.T, np.ravel(quantiles), strict=True)
    return float(np.mean([score(column, alpha=quantile) for column, quantile in pairs]))


def _score(
    metric: Callable[..., float],
    booster: Classifier | Regressor,
    X: UserTable,
    y: ArrayLike,
    weights: ArrayLike | None,
) -> float:
    if is_dask(X):
        predict, check = booster._copy().predict, booster._check_columns
        y, predictions, weights = targets_and_predictions(predict, check, X, y, weights)
    else:
        predictions = booster.predict(X)
        y = y if sparse.issparse(y) else read_vector(y, "y", len(predictions), several=True)
    return metric(y, predictions, sample_weight=weights)
