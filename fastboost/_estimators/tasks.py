"""The prediction methods of classifiers and of regressors."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, d2_pinball_score, r2_score

from .._dask.collections import targets_and_predictions
from .._data.rows import read_labels
from .._data.table import UserTable, is_dask
from .._data.targets import read_vector, read_weights
from .._model.links import SortedQuantiles
from .._model.margins import margins
from .._model.model import Model
from .base import Booster, Estimator


class Classifies(ClassifierMixin, Estimator):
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
        """The accuracy. A row of several labels is right if all that it has are."""
        return _score(_accuracy, self, X, y, sample_weight)

    def margins(self, X: UserTable, y: ArrayLike) -> np.ndarray:
        """How far each row's own class leads the best other in `decision_function`.

        A row with a negative margin is misclassified. Under Discrete AdaBoost the lead is a share
        of all votes, from -1 to 1. With several labels, each has a column.
        """
        return self._margins(self._fitted(), X, y)

    def _margins(self, model: Model, X: UserTable, y: ArrayLike) -> np.ndarray:
        raw = model.raw(self._read(X), None, self.n_jobs)
        return margins(model, raw, self._encode(y, raw.shape[1]))

    def _encode(self, y: ArrayLike, n_rows: int, weights: np.ndarray | None = None) -> np.ndarray:
        labels = self._fitted().labels
        assert labels is not None
        given = read_labels(y, "y", n_rows, labels.multilabel, gaps=True)
        return labels.encode(given, "y", weights)


class ClassifiesWithOffsets(Classifies):
    def predict(self, X: UserTable, offset: ArrayLike | None = None) -> np.ndarray:
        """The likeliest class of each row, or 0 or 1 for each label."""
        return self._predict(Model.classes, X, offset)

    def predict_proba(self, X: UserTable, offset: ArrayLike | None = None) -> np.ndarray:
        """Each row's probability of each class or label, in the order of `classes_`."""
        return self._predict(Model.values, X, offset)

    def decision_function(self, X: UserTable, offset: ArrayLike | None = None) -> np.ndarray:
        """Each row's log-odds of the second of two classes, or its score for each of more."""
        return self._predict(Model.decisions, X, offset)


class Classifier(Classifies, Booster):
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
        return (_accuracy(_read_y(y, p), p, sample_weight) for p in self.staged_predict(X))


class Regresses(RegressorMixin, Estimator):
    _task = "regression"

    def predict(self, X: UserTable) -> np.ndarray:
        """Each row's predicted value."""
        return self._predict(Model.values, X)

    def score(self, X: UserTable, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The coefficient of determination; for several quantiles, the mean of their D² scores."""
        return _score(self._score_metric(), self, X, y, sample_weight)

    def _score_metric(self) -> Callable[..., float]:
        if isinstance(self._fitted().link, SortedQuantiles):
            return partial(_mean_pinball_score, vars(self)["quantile"])
        return _r2


class RegressesWithOffsets(Regresses):
    def predict(self, X: UserTable, offset: ArrayLike | None = None) -> np.ndarray:
        """Each row's predicted value, or a row of them for several targets or quantiles."""
        return self._predict(Model.values, X, offset)


class Regressor(Regresses, Booster):
    def staged_predict(self, X: UserTable) -> Iterator[np.ndarray]:
        """`predict` after each stage."""
        return self._staged(Model.values, X)

    def staged_score(
        self, X: UserTable, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Iterator[float]:
        """`score` after each stage."""
        metric = self._score_metric()
        return (metric(_read_y(y, p), p, sample_weight) for p in self.staged_predict(X))


def _gaps(y: np.ndarray) -> np.ndarray | None:
    """Which of several targets are missing, or None if none is."""
    return np.isnan(y) if y.ndim == 2 and y.dtype.kind == "f" and np.isnan(y.sum()) else None


def _accuracy(y: np.ndarray, predictions: np.ndarray, weights: ArrayLike | None) -> float:
    if (gaps := _gaps(y)) is not None and y.shape == predictions.shape:
        y, weights = np.where(gaps, predictions, y), _only(~gaps.all(axis=1), weights)
    return accuracy_score(y, predictions, sample_weight=weights)


def _r2(y: np.ndarray, predictions: np.ndarray, weights: ArrayLike | None) -> float:
    """With gaps, the mean over the outputs that have any target."""
    if (gaps := _gaps(y)) is None or y.shape != predictions.shape or gaps.all():
        return r2_score(y, predictions, sample_weight=weights)
    scores = [
        r2_score(np.nan_to_num(truth), column, sample_weight=_only(known, weights))
        for truth, column, known in zip(y.T, predictions.T, ~gaps.T, strict=True)
        if known.any()
    ]
    return float(np.mean(scores))


def _only(rows: np.ndarray, weights: ArrayLike | None) -> np.ndarray:
    """Weights that are zero in all other rows."""
    given = read_weights(weights, "sample_weight", len(rows))
    return rows * (1.0 if given is None else given)


def _read_y(y: Any, predictions: np.ndarray) -> Any:
    if sparse.issparse(y):
        return y
    return read_vector(y, "y", len(predictions), several=True, gaps=True)


def _mean_pinball_score(
    quantiles: ArrayLike, y: ArrayLike, predictions: np.ndarray, sample_weight: ArrayLike | None
) -> float:
    score = partial(d2_pinball_score, y, sample_weight=sample_weight)
    pairs = zip(predictions.T, np.ravel(quantiles), strict=True)
    return float(np.mean([score(column, alpha=quantile) for column, quantile in pairs]))


def _score(
    metric: Callable[..., float],
    booster: Classifies | Regresses,
    X: UserTable,
    y: ArrayLike,
    weights: ArrayLike | None,
) -> float:
    if is_dask(X):
        predict, check = booster._copy().predict, booster._check_columns
        y, predictions, weights = targets_and_predictions(predict, check, X, y, weights)
    else:
        predictions = booster.predict(X)
    return metric(_read_y(y, predictions), predictions, weights)
