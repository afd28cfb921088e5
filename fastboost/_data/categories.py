"""Categorical columns as features.

Up to 255 levels make one feature, which is split into subsets of levels. More make ordered
features instead: each level's row count, and its smoothed mean target. Training rows get a mean
from the other folds' rows only, so that none sees its own target.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .. import _kernels as kernels
from .column import Column, Level, as_categories
from .levels import LevelIndex
from .targets import Targets

MAX_NATIVE_LEVELS = 255
MAX_SET_LEVELS = 2**16 - 1  # since a bin's number has 16 bits, and bin 0 is for gaps
FOLDS = 10
PRIOR_ROWS = 20
# Among more levels than this, one with a single row is an id: it tells nothing about other rows.
MAX_LEVELS_WITH_IDS = 32
# Levels this common are also split on by name, beside their mean.
COMMON_LEVEL_ROWS = 1000


@dataclass
class Encoded:
    """One feature of a categorical column."""

    values: np.ndarray  # for each level
    native: bool = False  # whether the values are numbers of levels, to be split into subsets
    target: int = -1  # the class or output that they are the means of


@dataclass
class Categories:
    levels: list[Level]
    features: list[Encoded]

    @classmethod
    def fit(cls, column: Column, rows: np.ndarray | None, targets: Targets) -> "Categories":
        column = as_categories(column)
        assert column.levels is not None
        codes = column.values if rows is None else column.values[rows]
        seen = np.bincount(codes.astype(np.intp) + 1, minlength=len(column.levels) + 1)[1:]
        seen = targets.team.shards.sum(seen)
        counts: dict[Level, int] = {}
        for code in np.flatnonzero(seen).tolist():
            if (level := column.levels[code]) is not None:
                counts[level] = counts.get(level, 0) + int(seen[code])
        if sum(counts.values()) == targets.total_rows:
            # Files do not tell empty text from no value, so nor do we unless the column has both.
            counts.pop("", None)
        least = 2 if len(counts) > MAX_LEVELS_WITH_IDS else 1
        kept = (level for level, count in counts.items() if count >= least)
        levels = sorted(kept, key=lambda level: (isinstance(level, str), level))
        if len(levels) <= MAX_NATIVE_LEVELS:
            return cls(levels, [Encoded(np.arange(len(levels), dtype=float), native=True)])
        sizes = np.array([counts[level] for level in levels], float)
        fitted = cls(levels, [Encoded(sizes)])
        common = np.argsort(-sizes, kind="stable")[:MAX_NATIVE_LEVELS]
        common = common[sizes[common] >= COMMON_LEVEL_ROWS]
        if len(common):
            numbers = np.full(len(levels), np.nan)
            numbers[common] = np.arange(len(common))
            fitted.features.append(Encoded(numbers, native=True))
        cells, means = fitted.fold_means(column, rows, targets)
        vars(fitted)["_first_means"] = targets, (cells, means)  # until the fit asks for them
        fitted.features += [
            Encoded(mean[:, FOLDS].copy(), target=k) for k, mean in enumerate(means)
        ]
        return fitted

    @cached_property
    def index(self) -> LevelIndex:
        return LevelIndex(self.levels)

    def __getstate__(self) -> dict[str, object]:
        return {"levels": self.levels, "features": self.features}

    def match(self, column: Column) -> np.ndarray:
        """For each of a column's levels and then for none, its number here, or -1 if unknown."""
        return self.index.match(column)

    def training_means(
        self, column: Column, rows: np.ndarray | None, targets: Targets
    ) -> tuple[np.ndarray, list[np.ndarray]] | None:
        """`fold_means`, or None if the stored means serve, as in a warm start on new rows."""
        first_sample, folded = vars(self).pop("_first_means", (None, None))
        if first_sample is targets:
            return folded
        if self.features[-1].target < 0:
            return None
        numbers = self.match(column)[column.values if rows is None else column.values[rows]]
        sizes = targets.team.shards.sum(
            np.bincount(numbers + 1, minlength=len(self.levels) + 1)[1:]
        )
        may_hold_first_rows = (sizes >= self.features[0].values).all()
        return self.fold_means(column, rows, targets) if may_hold_first_rows else None

    def fold_means(
        self, column: Column, rows: np.ndarray | None, targets: Targets
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """For each target, each level's mean without each fold and then with all.

        Also returns each row's position in such a flattened table, or -1 if it has no level.
        """
        width, chosen = FOLDS + 1, slice(None) if rows is None else rows
        size = len(self.levels) * width
        cells = (self.match(column) * width)[column.values]
        folds = kernels.assign_folds(targets.n_rows, FOLDS, targets.first_row)
        cells[chosen] += folds
        np.maximum(cells, -1, out=cells)
        groups, ones = cells[chosen] + 1, np.ones(targets.n_rows)

        def out_of_fold(values: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
            sums = targets.group_sums(values, groups, size + 1, mask)[1:].reshape(-1, width)
            return sums.sum(axis=1, keepdims=True) - sums

        weights = out_of_fold(ones)
        smoothed = weights + PRIOR_ROWS * targets.total_weight / targets.total_rows
        # Means are kept less the overall mean, which changes no order and loses no digits.
        if targets.n_classes:
            shares = targets.class_shares()
            classes = range(targets.n_classes == 2, targets.n_classes)
            excess = [out_of_fold(ones, targets.y == k) - shares[k] * weights for k in classes]
        else:
            excess = [out_of_fold(y - targets.mean(y)) for y in np.atleast_2d(targets.y)]
        return cells, [sums / smoothed for sums in excess]
