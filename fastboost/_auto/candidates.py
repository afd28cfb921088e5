"""The settings that race each other, and how many of them each effort can afford."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .._data.rows import RowSet
from .._training.plan import Plan

USUAL_ROWS = 20_000  # up to which the settings below hold as they are
SAMPLED_ROWS = 100_000  # that shape a tree on a larger table, unless they are under a tenth of it
FOLD_ROWS = 500_000  # the folds that are run hold at most so many rows in all, or are one
MAX_LEAVES = 255  # up to which prediction is quickest
N_FOLDS = 5


@dataclass(frozen=True)
class Candidate:
    name: str
    leaves: int
    rate: float
    columns: float  # the share that each node may split on
    leaf_rows: int = 3
    l2: float = 1.0  # in rows
    subsample: float = 0.8
    random_thresholds: bool = False
    derives: bool = False  # whether it reads the derived columns too

    def plan(self, common: Plan, rows: RowSet, pace: float) -> Plan:
        """`common` has the loss, the constraints, and the L2 penalty that one row stands for."""
        n_rows, monotone = rows.targets.n_rows, common.trees.monotone
        size = math.sqrt(max(1, n_rows / USUAL_ROWS))
        share = max(0.1, SAMPLED_ROWS / n_rows)
        by_gradient = share < self.subsample and not common.trees.vector_leaves
        trees = replace(
            common.trees,
            max_leaf_nodes=min(round(self.leaves * size), MAX_LEAVES),
            min_samples_leaf=min(round(self.leaf_rows * size), max(1, n_rows // 20)),
            l2=self.l2 * size * common.trees.l2,
            node_column_share=self.columns,
            gradient_share=share if by_gradient else 1.0,
            random_thresholds=self.random_thresholds,
            monotone=None if monotone is None else _padded(monotone, rows.table.n_columns),
        )
        subsample = 1.0 if by_gradient else min(self.subsample, share)
        return replace(common, learning_rate=self.rate * pace, trees=trees, subsample=subsample)


def _padded(values: np.ndarray, length: int) -> np.ndarray:
    return np.pad(values, (0, length - len(values)))


@dataclass(frozen=True)
class Effort:
    candidates: tuple[Candidate, ...]  # the first is the one that a short time limit leaves
    survivors: tuple[int, ...]  # the most that go on after the first fold, the second, and so on
    pace: float  # multiplies the learning rates
    max_stages: int

    def most_fits(self, n_folds: int) -> int:
        """For the folds, and then for all rows."""
        counts = [len(self.candidates), *self.survivors, *self.survivors[-1:] * n_folds]
        return sum(counts[: n_folds + 1])


def fold_counts(n_rows: int) -> tuple[int, int]:
    """How many parts to cut a table into, and how many of them to hold out in turn."""
    n_held = min(max(FOLD_ROWS // n_rows, 1), N_FOLDS)
    return N_FOLDS if n_held == N_FOLDS else 2 * N_FOLDS, n_held


MEDIUM = Candidate("medium", 31, 0.07, 0.4)
RANDOM = Candidate("random", 63, 0.1, 0.6, subsample=1.0, random_thresholds=True)
SMALL_DERIVED = Candidate("small, derived", 8, 0.1, 0.4, derives=True)
RANDOM_DERIVED = replace(RANDOM, name="random, derived", derives=True)
EFFORTS = {
    "quick": Effort((MEDIUM,), (1,), 2.0, 300),
    "standard": Effort((MEDIUM, RANDOM, SMALL_DERIVED, RANDOM_DERIVED), (3, 2), 1.0, 1500),
    "thorough": Effort((MEDIUM, RANDOM, SMALL_DERIVED, RANDOM_DERIVED), (4,), 0.5, 4000),
}
