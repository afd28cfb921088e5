"""Categorical columns as features.

Up to 255 levels make one feature, which is split into subsets of levels. More make ordered
features instead: each level's row count, and its smoothed mean target. Training rows get a mean
from the other folds' rows only, so that none sees its own target.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .column import Column, Level, as_categories
from .sample import Sample

MAX_NATIVE_LEVELS = 255
FOLDS = 5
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
    def fit(cls, column: Column, rows: np.ndarray | None, sample: Sample) -> "Categories":
        column = as_categories(column)
        assert column.levels is not None
        codes = column.values if rows is None else column.values[rows]
        seen = np.bincount(codes.astype(np.intp) + 1, minlength=len(column.levels) + 1)[1:]
        least = 2 if np.count_nonzero(seen) > MAX_LEVELS_WITH_IDS else 1
        counts: dict[Level, int] = {}
        for code in np.flatnonzero(seen >= least).tolist():
            if (level := column.levels[code]) is not None:
                counts[level] = counts.get(level, 0) + int(seen[code])
        levels = sorted(counts, key=lambda level: (isinstance(level, str), level))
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
        _, means = fitted.fold_means(column, rows, sample)
        fitted.features += [
            Encoded(mean[:, FOLDS].copy(), target=k) for k, mean in enumerate(means)
        ]
        return fitted

    @cached_property
    def _numbers(self) -> dict[Level | None, int]:
        return {level: number for number, level in enumerate(self.levels)}

    def __getstate__(self) -> dict[str, object]:
        return {"levels": self.levels, "features": self.features}

    def match(self, column: Column, name: object) -> np.ndarray:
        """For each of a column's levels and then for none, its number here, or -1 if unknown."""
        assert column.levels is not None
        given = set(map(type, column.levels)) - {type(None)}
        if given and self.levels:
            was_text = {isinstance(self.levels[end], str) for end in (0, -1)}
            if not was_text & {kind is str for kind in given} and (column.values >= 0).any():
                was, now = ("text", "numbers") if True in was_text else ("numbers", "text")
                raise ValueError(f"Column {name!r} held {was} during fit, but now holds {now}.")
        number = self._numbers.get
        return np.array([*(number(level, -1) for level in column.levels), -1], np.int32)

    def fold_means(
        self, column: Column, rows: np.ndarray | None, sample: Sample
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """For each target, each level's mean without each fold and then with all.

        Also returns each row's position in such a flattened table, or -1 if it has no level.
        """
        width, chosen = FOLDS + 1, slice(None) if rows is None else rows
        size = len(self.levels) * width
        cells = (self.match(column, None) * width)[column.values]
        folds = np.random.default_rng(0).integers(FOLDS, size=sample.n_rows, dtype=np.uint8)
        cells[chosen] += folds
        np.maximum(cells, -1, out=cells)
        groups, ones = cells[chosen] + 1, np.ones(sample.n_rows)

        def out_of_fold(values: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
            sums = sample.group_sums(values, groups, size + 1, mask)[1:].reshape(-1, width)
            return sums.sum(axis=1, keepdims=True) - sums

        weights = out_of_fold(ones)
        smoothed = weights + PRIOR_ROWS * sample.total_weight / sample.total_rows
        # Means are kept less the overall mean, which changes no order and loses no digits.
        if sample.n_classes:
            shares = sample.class_shares()
            classes = range(sample.n_classes == 2, sample.n_classes)
            excess = [out_of_fold(ones, sample.y == k) - shares[k] * weights for k in classes]
        else:
            excess = [out_of_fold(y - sample.mean(y)) for y in np.atleast_2d(sample.y)]
        return cells, [sums / smoothed for sums in excess]
