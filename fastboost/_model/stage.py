"""One round's learners, between being fitted and joining the model."""

from dataclasses import dataclass, replace

import numpy as np

from .forest import Forest


@dataclass
class Stage:
    """The learners of one round. A rule fills in the forest's leaf values.

    A tree with vector leaves is held as a copy for each output, so rules need not know of it.
    """

    number: int
    forest: Forest
    totals: np.ndarray  # for each leaf: rows, then (Hessian, gradient) or each class's weight
    leaves: np.ndarray  # each row's leaf in each tree; valid until the next stage is fitted
    mask: np.ndarray | None  # the rows that it was fitted to, if not all
    scale: float = 1.0  # by which the rule multiplied the learners' own outputs
    leaf_width: int = 1  # how many copies of one tree the forest holds, if it has vector leaves

    @property
    def trees(self) -> Forest:
        """As the model keeps them."""
        if (width := self.leaf_width) == 1:
            return self.forest
        first, copies = self.forest[:1], self.forest
        values = copies.values.reshape(width, -1).T.ravel()
        covers = copies.covers.reshape(width, -1).sum(axis=0)
        return replace(first, splits=first.splits.copy(), values=values, covers=covers, width=width)

    def class_shares(self) -> np.ndarray:
        """For each leaf, each class's share of the weight in its tree."""
        weights, trees = self.totals[:, 1:], self.forest.leaf_trees
        return weights / np.maximum(np.bincount(trees, weights.sum(axis=1)), 1e-300)[trees, None]

    def means(self) -> np.ndarray:
        """Each leaf's least-squares value, or Newton step."""
        return -self.totals[:, 2] / np.maximum(self.totals[:, 1], 1e-300)

    def largest_leaf(self, tree: int) -> int:
        """The one with the most training rows."""
        return int(self.forest.counts[self.forest.leaves_of(tree)].argmax())

    def n_leaves(self, tree: int) -> int:
        return int(self.forest.n_leaves[tree])
