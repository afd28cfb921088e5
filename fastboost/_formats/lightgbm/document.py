"""The contents of a LightGBM model file, under the file's own names."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

# The bits of a split's decision_type. Two more tell what counts as missing.
CATEGORICAL, DEFAULT_LEFT = 1, 2
MISSING_BITS, ZERO_IS_MISSING, NAN_IS_MISSING = 12, 4, 8


@dataclass(eq=False)
class Tree:
    """A child is a split's number, or ~leaf. A split on levels has a set's number as threshold."""

    split_feature: np.ndarray
    split_gain: np.ndarray
    threshold: np.ndarray
    decision_type: np.ndarray
    left_child: np.ndarray
    right_child: np.ndarray
    leaf_value: np.ndarray
    leaf_weight: np.ndarray
    leaf_count: np.ndarray
    internal_value: np.ndarray
    internal_weight: np.ndarray
    internal_count: np.ndarray
    cat_boundaries: np.ndarray  # where each set's words start, and the last one's end
    cat_threshold: np.ndarray  # words of 32 bits, with one for each code that goes left
    shrinkage: float = 1.0

    @property
    def num_leaves(self) -> int:
        return len(self.leaf_value)

    @property
    def num_cat(self) -> int:
        return len(self.cat_boundaries) - 1

    def categories(self, split: int) -> np.ndarray:
        """The codes that go left. All others go right, and so do gaps."""
        start, stop = self.cat_boundaries[int(self.threshold[split]) :][:2]
        words = self.cat_threshold[start:stop].astype("<u4")
        return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))


@dataclass(eq=False)
class Document:
    num_class: int
    num_tree_per_iteration: int
    label_index: int
    max_feature_idx: int
    objective: str  # its name, and then any settings that prediction needs
    average_output: bool
    feature_names: list[str]
    feature_infos: list[str]  # "[least:greatest]", codes joined by colons, or "none"
    monotone_constraints: list[int] = field(default_factory=list)
    trees: list[Tree] = field(default_factory=list)
    parameters: dict[str, str] = field(default_factory=dict)
    # The levels of each column that had pandas' categorical type. It does not say which those are.
    pandas_categorical: list[list[Any]] | None = None
