"""Classification and regression: their targets, and their predictions from raw scores."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from .. import _kernels as kernels
from .._dask.collections import targets_and_predictions
from .._data.table import is_dask
from .._data.targets import read_numbers, read_vector
from .._objectives.losses import error_rate
from .._parallel.shards import Shards
from .._parallel.threads import thread_count
from .._training.validation import Rows
from .base import Booster

MAX_CLASSES = 10_000


def _distinct(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind != "O":
        common = np.unique(labels[:: len(labels) // 1000 + 1])  # far quicker than sorting all
        return np.union1d(common, labels[_positions(labels, common) < 0]) if len(common) else common
    try:
        values = sorted(set(labels.tolist()))
    except TypeError:
        raise ValueError("Unknown label type: y mixes labels of different types.") from None
    return np.array(values, object)


def _positions(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label's position among the classes, or -1."""
    kinds = {labels.dtype.kind, classes.dtype.kind}
    if kinds <= set("biuf") or kinds == {"U"}:
        if len(classes) == 2:
            return (2 * (labels == classes[1]).view(np.int8) + (labels == classes[0]) - 1).astype(
                np.int32
            )
        positions = np.searchsorted(classes[:-1], labels).astype(np.int32)
        positions[classes[positions] != labels] = -1
        return positions
    known = {label: position for position, label in enumerate(classes.tolist())}
    return np.array([known.get(label, -1) for label in labels.tolist()], np.int32)


class Classifier(ClassifierMixin, Booster):
    classes_: np.ndarray

    def _learn_targets(
        self, y: Any, n_rows: int, weights: np.ndarray | None, shards: Shards
    ) -> np.ndarray:
        labels = read_vector(y, "y", n_rows)
        counted = labels if weights is None or weights.all() else labels[weights > 0]
        if not hasattr(self, "classes_"):
            found = [part for part in shards.gather_objects(_distinct(counted)) if len(part)]
            classes = found[0] if len(found) == 1 else _distinct(np.concatenate(found))
            if any(
                isinstance(label, float) and label % 1
                for label in classes[: 10 * MAX_CLASSES].tolist()
            ):
                raise ValueError(
                    "Unknown label type: continuous. A classifier needs discrete classes, but y "
                    "holds fractions."
                )
            if len(classes) > MAX_CLASSES:
                raise ValueError(f"y has {len(classes)} classes, but the limit is {MAX_CLASSES}.")
            self.classes_ = classes
        self.n_classes_ = len(self.classes_)
        positions = _positions(labels, self.classes_)
        if ((positions < 0) if weights is None else (positions < 0) & (weights > 0)).any():
            raise ValueError("With warm_start, y may only hold the classes of the first fit.")
        return np.maximum(positions, 0, out=positions)

    def _read_targets(self, y: Any, name: str, n_rows: int) -> np.ndarray:
        labels = read_vector(y, name, n_rows)
        positions = _positions(labels, self.classes_)
        if (positions < 0).any():
            unseen = _distinct(labels[positions < 0]).tolist()
            raise ValueError(f"{name} contains previously unseen labels: {unseen}")
        return positions

    @property
    def _n_classes(self) -> int:
        return max(len(self.classes_), 2)

    def _user_targets(self, rows: Rows) -> np.ndarray:
        return self.classes_[rows.targets.y]

    def _training_error(self, rule: Any) -> float:
        return error_rate(rule.targets, rule.raw)

    def _decision(self, raw: np.ndarray, n_stages: int | None = None) -> np.ndarray:
        return raw

    def _scores(self, raw: np.ndarray, n_stages: int | None = None) -> np.ndarray:
        return by_row(self._decision(raw, n_stages))

    def _logits(self, raw: np.ndarray, n_stages: int | None = None) -> np.ndarray:
        """The log-odds, or for more classes, the scores whose softmax is the probabilities."""
        return self._decision(raw, n_stages)

    def _response(self, raw: np.ndarray, n_stages: int | None = None) -> np.ndarray:
        if len(self.classes_) == 1:
            return np.ones((raw.shape[1], 1))
        return kernels.probabilities(
            self._logits(raw, n_stages), thread_count(self.n_jobs, raw.size)
        )

    def _labels(self, raw: np.ndarray, n_stages: int | None = None) -> np.ndarray:
        logits = self._logits(raw, n_stages)
        best = logits.argmax(axis=0) if len(logits) > 1 else (logits[0] > 0).view(np.uint8)
        return self.classes_.take(best, mode="clip")

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row."""
        return self._predict(self._labels, X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probability of each class, in the order of `classes_`."""
        return self._predict(self._response, X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """Each row's score for the second of two classes, or for each of more."""
        return self._predict(self._scores, X)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each stage."""
        return (self._labels(raw, n) for n, raw in enumerate(self._staged_raw(X), 1))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """`predict_proba` after each stage."""
        return (self._response(raw, n) for n, raw in enumerate(self._staged_raw(X), 1))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """`decision_function` after each stage."""
        return (self._scores(raw, n) for n, raw in enumerate(self._staged_raw(X), 1))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        return _score(accuracy_score, self, X, y, sample_weight)

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """The accuracy after each stage."""
        return (accuracy_score(y, p, sample_weight=sample_weight) for p in self.staged_predict(X))


class Regressor(RegressorMixin, Booster):
    def _read_targets(self, y: Any, name: str, n_rows: int) -> np.ndarray:
        return read_numbers(y, name, n_rows)

    def _response(self, raw: np.ndarray, n_stages: int | None = None) -> np.ndarray:
        return by_row(raw)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's predicted value."""
        return self._predict(self._response, X)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each stage."""
        return (self._response(raw) for raw in self._staged_raw(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination."""
        return _score(r2_score, self, X, y, sample_weight)

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """The coefficient of determination after each stage."""
        return (r2_score(y, p, sample_weight=sample_weight) for p in self.staged_predict(X))


def _score(metric: Callable[..., float], booster: Booster, X: Any, y: Any, weights: Any) -> float:
    if is_dask(X):
        y, predictions, weights = targets_and_predictions(booster, X, y, weights)
    else:
        predictions = booster.predict(X)
        y = y if sparse.issparse(y) else read_vector(y, "y", len(predictions), several=True)
    return metric(y, predictions, sample_weight=weights)


def by_row(scores: np.ndarray) -> np.ndarray:
    return scores[0] if len(scores) == 1 else scores.T
