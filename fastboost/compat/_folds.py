"""The folds of both libraries' `cv`, and the summary of their results."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from sklearn.model_selection import StratifiedKFold

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Fold:
    """Row numbers."""

    train: np.ndarray
    test: np.ndarray


def listed_folds(pairs: Iterable[Any]) -> list[Fold]:
    """From pairs of row numbers, such as a scikit-learn splitter yields."""
    folds = [Fold(np.asarray(pair[0]), np.asarray(pair[1])) for pair in pairs]
    if not folds:
        raise ValueError("folds is empty.")
    return folds


def folds_of_parts(parts: list[np.ndarray]) -> list[Fold]:
    """Each part is held out once."""
    if len(parts) < 2 or not all(len(part) for part in parts):
        raise ValueError("nfold must be at least 2, and at most the number of rows or queries.")
    return [Fold(np.concatenate(parts[:k] + parts[k + 1 :]), part) for k, part in enumerate(parts)]


def shuffled(n: int, shuffle: bool, seed: int) -> np.ndarray:
    """The numbers below n, in the order that both libraries draw from this seed."""
    return np.random.RandomState(seed).permutation(n) if shuffle else np.arange(n)


def stratified_folds(y: np.ndarray, n_folds: int, shuffle: bool, seed: int) -> list[Fold]:
    splitter = StratifiedKFold(n_folds, shuffle=shuffle, random_state=seed if shuffle else None)
    return listed_folds(splitter.split(y, y))


def sizes_of_queries(sizes: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The queries that these ascending rows fall in, and how many fall in each."""
    return np.unique(np.searchsorted(np.cumsum(sizes), rows, side="right"), return_counts=True)


def summarise(by_fold: Iterable[Mapping[Key, float]]) -> dict[Key, tuple[float, float]]:
    """Each result's mean and standard deviation over the folds."""
    values: dict[Key, list[float]] = {}
    for results in by_fold:
        for key, value in results.items():
            values.setdefault(key, []).append(value)
    return {key: (float(np.mean(each)), float(np.std(each))) for key, each in values.items()}
