"""The limits on a tree, as users give them and as the grower takes them."""

import math
from dataclasses import dataclass

import numpy as np

from .. import _kernels as kernels
from .._data.targets import Targets

LEVEL_ROWS = 3  # that are enough for a level to be ordered by itself, whatever a leaf needs
MAX_LEVEL_LEAVES = 256  # beyond which a whole level's histograms are too many to hold
SEARCH_LESS_ROWS = 50_000  # a smaller table has too little time to save
NARROW_ROWS = 50_000  # from which rounding errors average out, and an outlier stands out
NARROW_SPREAD = 16  # so that the lightest rows lose at most 4 of their 10 bits


@dataclass(frozen=True)
class TreeSettings:
    """In the user's units and columns."""

    max_bins: int = 255
    criterion: str = "least_squares"
    bin_sample_rows: int | None = None  # from which the edges are found
    min_bin_rows: int = 1
    column_bins: np.ndarray | None = None  # for each column, a lower limit than max_bins
    max_leaf_nodes: int | None = None
    max_depth: int | None = None
    level_by_level: bool = False  # else best first, where max_leaf_nodes binds
    min_samples_leaf: int | float = 1  # a count, or a share of the rows
    min_samples_split: int | float = 2
    min_hessian: float | None = 0.0  # None leaves it to the rule
    min_weight_fraction_leaf: float = 0.0
    min_gain: float = 0.0
    min_impurity_decrease: float = 0.0
    l1: float = 0.0
    l2: float = 0.0
    path_smoothing: float = 0.0  # a node's value counts as so many rows in its children's
    random_thresholds: bool = False
    ccp_alpha: float = 0.0
    gradient_share: float = 1.0  # of the rows, sampled by their gradients, that shape a tree
    searches_less: bool = False  # whether trees may skip rows and columns where that is harmless
    node_column_share: float = 1.0
    level_column_share: float = 1.0
    tree_column_share: float = 1.0
    column_weights: np.ndarray | None = None  # positive odds of being sampled
    one_hot_levels: int = 0  # a column with no more levels splits one from the rest
    max_left_levels: int = 2**16  # on the side of a split that is chosen by name
    # In a node, levels with fewer rows stay together. None follows min_samples_leaf.
    min_level_rows: int | None = None
    min_group_rows: int = 1  # between two neighbouring cuts of the sorted levels
    level_l2: float = 0.0  # added to l2 in the gain of such a cut
    vector_leaves: bool = False  # whether all outputs share one tree in each stage
    split_without_gain: bool = True
    narrowing: kernels.Narrowing = kernels.Narrowing.NEVER  # as the loss allows on a large table
    curvature: float = 1.0  # as in the plan
    unused_column: int | None = None  # which holds the offsets
    barred_columns: tuple[int, ...] = ()  # others that no tree may split
    monotone: np.ndarray | None = None
    interactions: list[set[int]] | None = None

    def leaf_width(self, n_outputs: int) -> int:
        return n_outputs if self.vector_leaves else 1

    def screens_columns(self, targets: Targets) -> bool:
        """Whether the fit skips columns by itself. A node's sample must be drawn from all."""
        samples = self.node_column_share < 1 or self.level_column_share < 1
        return self.searches_less and targets.total_rows >= SEARCH_LESS_ROWS and not samples

    def sizes_samples(self, targets: Targets) -> bool:
        """Whether the fit samples rows by itself. Smoothing needs each node's true count."""
        ruled_out = self.gradient_share < 1 or self.vector_leaves or self.path_smoothing
        return self.searches_less and targets.total_rows >= SEARCH_LESS_ROWS and not ruled_out

    def limits(self, targets: Targets, gradient_unit: float) -> dict[str, float]:
        """For the grower, in the units of the statistics."""

        def rows(limit: int | float) -> int:
            count = math.ceil(limit * targets.total_rows) if isinstance(limit, float) else limit
            return min(int(count), targets.total_rows + 1)

        leaf_rows, depth = rows(self.min_samples_leaf), min(int(self.max_depth or 2**31), 2**31)
        most = min(max(1, targets.total_rows // leaf_rows), 2 ** min(depth, 31))
        leaves = min(int(self.max_leaf_nodes or most), most)
        if leaves < most:
            order = "LEVEL_BY_LEVEL" if self.level_by_level else "BEST_FIRST"
        else:  # every order gives the same tree
            order = "LEVEL_BY_LEVEL" if most <= MAX_LEVEL_LEAVES else "DEPTH_FIRST"
        weight_unit, is_large = targets.weight_unit, targets.total_rows >= NARROW_ROWS
        return {
            "first_row": targets.first_row,
            "total_rows": targets.total_rows,
            "samples": self.gradient_share < 1 or self.sizes_samples(targets),
            "max_leaves": leaves,
            "order": kernels.Order[order],
            "max_depth": depth,
            "min_leaf_rows": leaf_rows,
            "min_split_rows": rows(self.min_samples_split),
            "min_level_rows": rows(self.min_level_rows or min(leaf_rows, LEVEL_ROWS)),
            "min_group_rows": rows(self.min_group_rows),
            "level_l2": self.level_l2 / weight_unit,
            "one_hot_bins": self.one_hot_levels + 1,
            "max_left_levels": self.max_left_levels,
            "min_weight": (self.min_hessian or 0) / weight_unit,
            "min_weight_share": self.min_weight_fraction_leaf,
            "min_gain": self.min_gain / weight_unit / gradient_unit / gradient_unit,
            "min_gain_per_weight": self.impurity(self.min_impurity_decrease, gradient_unit),
            "l1": self.l1 / weight_unit / gradient_unit,
            "l2": self.l2 / weight_unit,
            "smoothing": self.path_smoothing,
            "random_cuts": self.random_thresholds,
            "level_share": self.level_column_share,
            "column_share": self.node_column_share,
            "split_without_gain": self.split_without_gain,
            "narrowing": self._narrowing(targets),
            # A sample's statistics are of similar sizes, and far noisier than any rounding.
            "sample_narrowing": kernels.Narrowing["ALWAYS" if is_large else "NEVER"],
            "criterion": kernels.Criterion[self.criterion.upper()],
        }

    def _narrowing(self, targets: Targets) -> kernels.Narrowing:
        if targets.total_rows < NARROW_ROWS:
            return kernels.Narrowing.NEVER
        return self.narrowing if targets.weights_within(NARROW_SPREAD) else kernels.Narrowing.NEVER

    def impurity(self, value: float, gradient_unit: float) -> float:
        """One of scikit-learn's impurities, whose entropy is in bits, as a gain per weight."""
        return (
            value
            * (math.log(2) if self.criterion == "entropy" else 1)
            / gradient_unit
            / gradient_unit
        )
