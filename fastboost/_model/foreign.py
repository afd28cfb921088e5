"""An ensemble of scikit-learn estimators that are not our trees."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier

from .. import _kernels as kernels
from .._data.table import Table, UserTable, indexable
from .._data.targets import Targets
from .._sklearn import take_rows
from .ensemble import Ensemble
from .forest import Forest
from .links import NUMPY

# Added to each class's share of the weight, it keeps pure leaves finite and in order of size.
SMOOTHING = 1e-6


def confidence(algorithm: str, negative: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Real or Gentle AdaBoost's value for a leaf, from each class's share of all weight."""
    if algorithm == "real":
        return kernels.log_of((positive + SMOOTHING) / (negative + SMOOTHING)) / 2
    return (positive - negative) / np.maximum(positive + negative, 1e-300)


def class_scores(shares: np.ndarray) -> np.ndarray:
    """SAMME.R's values for each output and leaf, from each class's share of all weight there."""
    # Unlike a sum, the floor changes no leaf that has a fair weight of every class.
    logs = kernels.log_of(np.ascontiguousarray(np.maximum(shares, SMOOTHING)))
    return logs[1:] - logs[:1] if len(logs) == 2 else (len(logs) - 1) * (logs - NUMPY.mean(logs))


def predict_numbers(estimator: Any, X: UserTable) -> np.ndarray:
    predictions = np.ascontiguousarray(estimator.predict(X), float).ravel()
    if not np.isfinite(predictions).all():
        raise ValueError(f"The base estimator {estimator!r} predicted NaN or infinity.")
    return predictions


def positive_share(estimator: Any, X: UserTable) -> np.ndarray:
    """The probability of class 1, from a classifier or from a regressor of -1 and +1."""
    if is_classifier(estimator):
        return estimator.predict_proba(X) @ (estimator.classes_ == 1)
    return (np.clip(predict_numbers(estimator, X), -1, 1) + 1) / 2


@dataclass
class Member:
    """One fitted estimator, and how its predictions add to the raw score."""

    estimator: Any
    reading: str  # "discrete", "real", "gentle", "samme.r" or "mean"
    output: int
    scale: float = 1.0
    classes: np.ndarray | None = None  # for "discrete" and "samme.r"

    def predict_classes(self, X: UserTable) -> np.ndarray:
        assert self.classes is not None
        return np.searchsorted(self.classes, self.estimator.predict(X)).astype(np.int32)

    def predict_shares(self, X: UserTable) -> np.ndarray:
        """A row of probabilities for each class, also for those that it was not fitted to."""
        assert self.classes is not None
        known = np.asarray(self.estimator.predict_proba(X), float).T
        if not np.isfinite(known).all():
            raise ValueError(f"The base estimator {self.estimator!r} predicted NaN or infinity.")
        shares = np.zeros((max(len(self.classes), 2), known.shape[1]))
        shares[np.searchsorted(self.classes, self.estimator.classes_)] = known
        return shares

    def add(self, X: UserTable, raw: np.ndarray) -> None:
        if self.reading == "mean":
            raw[self.output] += self.scale * predict_numbers(self.estimator, X)
        elif self.reading == "samme.r":
            raw += self.scale * class_scores(self.predict_shares(X))
        elif self.reading != "discrete":
            share = positive_share(self.estimator, X)
            raw[self.output] += self.scale * confidence(self.reading, 1 - share, share)
        elif len(raw) == 1:
            raw[0] += self.scale * (2 * self.predict_classes(X) - 1)
        else:
            raw[self.predict_classes(X), np.arange(raw.shape[1])] += self.scale


def user_rows(table: Table, rows: np.ndarray | None) -> UserTable:
    return indexable(table) if rows is None else take_rows(indexable(table), rows)


@dataclass(eq=False)
class ForeignEnsemble(Ensemble):
    members: list[list[Member]]  # of each stage

    def stages(self, start: int, stop: int) -> Self:
        return replace(super().stages(start, stop), members=self.members[start:stop])

    def prepare(
        self,
        table: Table,
        n_threads: int,
        rows: np.ndarray | None = None,
        training: Targets | None = None,
    ) -> UserTable:
        return user_rows(table, rows)

    def find_leaves(self, rows: UserTable, stage: int, n_threads: int) -> tuple[Forest, np.ndarray]:
        """Each row has a leaf of its own."""
        members, n_rows = self.members[stage], Table(rows).n_rows
        raw = np.zeros((len(self.baseline), n_rows))
        self.add_stages(rows, range(stage, stage + 1), raw, n_threads)
        ones = np.ones(len(members) * n_rows)
        forest = Forest.of_leaves([n_rows] * len(members), ones, ones)
        leaves = np.tile(np.arange(n_rows, dtype=np.int32), (len(members), 1))
        if members[0].reading == "samme.r":
            return replace(forest, values=raw.T.ravel(), width=len(raw)), leaves
        if len(members) < len(raw):  # one learner votes for a class
            forest.outputs, raw = raw.argmax(axis=0).astype(np.int32), raw.max(axis=0)
        forest.values[:] = raw.ravel()
        return forest, leaves

    def add_stages(self, rows: UserTable, stages: range, raw: np.ndarray, n_threads: int) -> None:
        for stage in stages:
            for member in self.members[stage]:
                member.add(rows, raw)

    def stage_matrix(self, rows: UserTable, start: int, stop: int, n_threads: int) -> np.ndarray:
        X = take_rows(rows, np.arange(start, stop))
        return np.stack([predict_numbers(member.estimator, X) for (member,) in self.members])

    def importances(self, votes: np.ndarray | None) -> np.ndarray:
        try:
            shares = [[m.estimator.feature_importances_ for m in stage] for stage in self.members]
        except AttributeError as error:
            raise AttributeError(
                "Unable to compute feature importances since estimator does not have a "
                "feature_importances_ attribute"
            ) from error
        weights = None if votes is None else np.abs(votes)
        return np.average(np.mean(shares, axis=1), axis=0, weights=weights)
