"""The settings that race each other, and how many of them each effort can afford."""

import math
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from .._training.plan import Plan

USUAL_ROWS = 20_000  # up to which the settings below hold as they are
SAMPLED_ROWS = 100_000  # that shape a tree on a larger table, unless they are under a tenth of it
LARGE_TABLE_PARTS = 10
MAX_LEAVES = 255  # up to which prediction is quickest
PACE_CHANGES = 0.25, 1.25


@dataclass(frozen=True)
class Candidate:
    name: str
    leaves: int
    rate: float
    columns: float = 1.0  # the share that each node may split on
    leaf_rows: int = 3
    l2: float = 0.3  # in rows
    subsample: float = 1.0
    random_thresholds: bool = False
    derives: bool = False  # whether it reads the derived columns too

    def plan(self, common: Plan, n_rows: int, n_columns: int, pace: float = 1.0) -> Plan:
        """`common` has the loss, the constraints, and the L2 penalty that one row stands for."""
        monotone, size = common.trees.monotone, size_of(n_rows)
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
            monotone=None if monotone is None else _padded(monotone, n_columns),
        )
        subsample = 1.0 if by_gradient else min(self.subsample, share)
        plan = replace(common, learning_rate=self.rate * pace, trees=trees, subsample=subsample)
        return replace(plan, objective=copy(plan.objective))  # in which a fit may keep notes


def size_of(n_rows: int) -> float:
    """The factor by which the trees of a larger table have more leaves, and more rows in each."""
    return math.sqrt(max(1, n_rows / USUAL_ROWS))


def _padded(values: np.ndarray, length: int) -> np.ndarray:
    return np.pad(values, (0, length - len(values)))


@dataclass(frozen=True)
class Effort:
    candidates: tuple[Candidate, ...]  # the first is the one that a short time limit leaves
    survivors: tuple[int, ...]  # the most that go on after the first fold, the second, and so on
    n_folds: int
    pace: float  # multiplies the first fold's learning rates
    usual_stages: int  # a candidate whose first fold took fewer then learns more slowly
    max_stages: int

    def change_of_pace(self, n_stages: float) -> float:
        """After a first fit of so many stages. Small steps pay where the signal soon ends."""
        return float(np.clip(math.sqrt(n_stages / self.usual_stages), *PACE_CHANGES))

    def fold_counts(self, n_rows: int) -> tuple[int, int]:
        """How many parts to cut a table into, and how many of them to hold out in turn."""
        if n_rows <= SAMPLED_ROWS:
            return self.n_folds, self.n_folds
        return LARGE_TABLE_PARTS, max(self.n_folds * SAMPLED_ROWS // n_rows, 1)

    def stage_limit(self, n_rows: int) -> int:
        """A few rows may be separable, and gain without end."""
        return min(self.max_stages, 2 * n_rows + 30)


GREEDY = Candidate("greedy", 16, 0.2, leaf_rows=1, l2=0.1)
SAMPLED = Candidate("sampled", 31, 0.15, 0.4, subsample=0.85)
RANDOM = Candidate("random", 20, 0.3, leaf_rows=1, random_thresholds=True)
DERIVED = Candidate("derived", 12, 0.2, 0.4, l2=1, subsample=0.85, derives=True)
RANDOM_DERIVED = Candidate("random derived", 40, 0.2, 0.5, random_thresholds=True, derives=True)
STANDARD = GREEDY, SAMPLED, RANDOM, DERIVED, RANDOM_DERIVED
FURTHER = (
    Candidate("large random", 96, 0.2, 0.5, random_thresholds=True),
    Candidate("large derived", 48, 0.15, 0.3, l2=1, subsample=0.85, derives=True),
    Candidate("cautious", 16, 0.15, 0.3, leaf_rows=10, l2=10, subsample=0.7),
)
EFFORTS = {
    "quick": Effort((GREEDY, RANDOM), (2,), 3, 1.0, 60, 250),
    "standard": Effort(STANDARD, (3, 2), 4, 1.0, 200, 800),
    "thorough": Effort(STANDARD + FURTHER, (6, 5), 5, 0.5, 600, 3000),
}
