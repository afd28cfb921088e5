"""An ensemble of scikit-learn estimators that are not our trees."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing

from .. import _kernels as kernels
from .._data.table import Table
from .ensemble import Ensemble

# Added to each class's share of the weight, it keeps pure leaves finite and in order of size.
SMOOTHING = 1e-6


def confidence(algorithm: str, negative: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Real or Gentle AdaBoost's value for a leaf, from each class's share of all weight."""
    if algorithm == "real":
        return kernels.log_of((positive + SMOOTHING) / (negative + SMOOTHING)) / 2
    return (positive - negative) / np.maximum(positive + negative, 1e-300)


def indexable(table: Table) -> Any:
    """The user's X in a form whose rows can be chosen."""
    if table.sparse is not None and table.names is None and not table.is_binned:
        return table.source if table.source.format in ("csr", "csc") else table.source.tocsr()
    return table.source if table.matrix is None else table.matrix


def predict_numbers(estimator: Any, X: Any) -> np.ndarray:
    predictions = np.ascontiguousarray(estimator.predict(X), float).ravel()
    if not np.isfinite(predictions).all():
        raise ValueError(f"The base estimator {estimator!r} predicted NaN or infinity.")
    return predictions


def positive_share(estimator: Any, X: Any) -> np.ndarray:
    """The probability of class 1, from a classifier or from a regressor of -1 and +1."""
    if is_classifier(estimator):
        return estimator.predict_proba(X) @ (estimator.classes_ == 1)
    return (np.clip(predict_numbers(estimator, X), -1, 1) + 1) / 2


@dataclass
class Member:
    """One fitted estimator, and how its predictions add to the raw score."""

    estimator: Any
    reading: str  # "discrete", "real", "gentle" or "mean"
    output: int
    scale: float = 1.0
    classes: np.ndarray | None = None  # for "discrete"

    def predict_classes(self, X: Any) -> np.ndarray:
        assert self.classes is not None
        return np.searchsorted(self.classes, self.estimator.predict(X)).astype(np.int32)

    def add(self, X: Any, raw: np.ndarray) -> None:
        if self.reading == "mean":
            raw[self.output] += self.scale * predict_numbers(self.estimator, X)
        elif self.reading != "discrete":
            share = positive_share(self.estimator, X)
            raw[self.output] += self.scale * confidence(self.reading, 1 - share, share)
        elif len(raw) == 1:
            raw[0] += self.scale * (2 * self.predict_classes(X) - 1)
        else:
            raw[self.predict_classes(X), np.arange(raw.shape[1])] += self.scale


@dataclass
class ForeignEnsemble(Ensemble):
    stages: list[list[Member]]

    @property
    def n_stages(self) -> int:
        return len(self.stages)

    def first_stages(self, n_stages: int) -> Self:
        return replace(super().first_stages(n_stages), stages=self.stages[:n_stages])

    def prepare(self, table: Table, n_threads: int) -> Any:
        return indexable(table)

    def add_stages(self, rows: Any, stages: range, raw: np.ndarray, n_threads: int) -> None:
        for stage in stages:
            for member in self.stages[stage]:
                member.add(rows, raw)

    def stage_matrix(self, rows: Any, start: int, stop: int, n_threads: int) -> np.ndarray:
        X = _safe_indexing(rows, np.arange(start, stop))
        return np.stack([predict_numbers(member.estimator, X) for (member,) in self.stages])

    def importances(self, votes: np.ndarray | None) -> np.ndarray:
        try:
            shares = [[m.estimator.feature_importances_ for m in stage] for stage in self.stages]
        except AttributeError as error:
            raise AttributeError(
                "Unable to compute feature importances since estimator does not have a "
                "feature_importances_ attribute"
            ) from error
        weights = None if votes is None else np.abs(votes)
        return np.average(np.mean(shares, axis=1), axis=0, weights=weights)
