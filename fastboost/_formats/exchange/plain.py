"""Trees as other libraries see them: over the user's columns, with a code for each level."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ... import _kernels as kernels
from ..._data.column import Level
from ..stored import require

MAX_CODE = 2**24 - 1  # beyond which a float32 skips whole numbers


@dataclass(frozen=True, eq=False)
class Shape:
    """A tree's nodes in the order of `Forest`: split s cuts a leaf, whose right part is s + 1."""

    split_nodes: np.ndarray
    leaf_nodes: np.ndarray
    cut_leaves: np.ndarray  # the leaf that each split cuts
    children: np.ndarray  # shape (splits, 2): a split's number, or ~leaf

    @classmethod
    def of(cls, left: np.ndarray, right: np.ndarray, ranks: np.ndarray) -> Self:
        """From each node's children. Node 0 is the root, and a leaf's left child is -1.

        Splits keep the order of their `ranks`, as far as each follows its parent. Nodes that the
        root does not lead to are left out.
        """
        given = (np.ascontiguousarray(each, np.int64) for each in (left, right, ranks))
        return cls(*kernels.order_nodes(*given))

    @classmethod
    def of_splits(cls, children: np.ndarray) -> Self:
        """From each split's children, as numbers of splits or ~leaf. Its nodes are those too."""
        n = len(children)
        require((children >= ~n) & (children < n), "a split's child is absent")
        nodes = np.full((2, 2 * n + 1), -1)
        nodes[:, :n] = np.where(children < 0, n + ~children, children).T
        shape = cls.of(nodes[0], nodes[1], np.arange(2 * n + 1))
        require(len(shape.split_nodes) == n, "a split is not part of its tree")
        return cls(shape.split_nodes, shape.leaf_nodes - n, shape.cut_leaves, shape.children)


@dataclass(frozen=True, eq=False)
class PlainTree:
    """Its splits and leaves are numbered as in `Forest`."""

    # For each split:
    children: np.ndarray
    cut_leaves: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray  # the greatest value that goes left, or NaN if none does
    missing_left: np.ndarray
    gains: np.ndarray
    members: dict[int, np.ndarray]  # of a split on levels: the codes that part from all others
    members_left: np.ndarray
    # For each leaf:
    values: np.ndarray  # a row, which it adds to consecutive outputs
    counts: np.ndarray
    covers: np.ndarray
    sources: np.ndarray  # its number in the tree that this one was made from
    output: int  # the first that it adds to

    @property
    def n_splits(self) -> int:
        return len(self.columns)

    @cached_property
    def on_levels(self) -> np.ndarray:
        found = np.zeros(self.n_splits, bool)
        found[list(self.members)] = True
        return found

    def mirrored(self, chosen: np.ndarray) -> Self:
        """With some splits' sides swapped. Each must be on levels, or part off only the gaps."""
        if not chosen.any():
            return self
        shape = Shape.of_splits(np.where(chosen[:, None], self.children[:, ::-1], self.children))
        opposite, leaves = np.where(np.isnan(self.thresholds), np.inf, np.nan), shape.leaf_nodes
        return replace(
            self,
            children=shape.children,
            cut_leaves=shape.cut_leaves,
            thresholds=np.where(chosen, opposite, self.thresholds),
            missing_left=self.missing_left ^ chosen,
            members_left=self.members_left ^ chosen,
            values=self.values[leaves],
            counts=self.counts[leaves],
            covers=self.covers[leaves],
            sources=self.sources[leaves],
        )

    def singles(self) -> list[Self]:
        """A copy for each of a leaf's values. They share out the gains and covers."""
        if (width := self.values.shape[1]) == 1:
            return [self]
        shared = replace(self, gains=self.gains / width, covers=self.covers / width)
        return [
            replace(shared, values=self.values[:, k, None], output=self.output + k)
            for k in range(width)
        ]

    def totals(self, of_leaves: np.ndarray) -> np.ndarray:
        """For each split, the sum over the leaves below it."""
        cut_leaves = np.ascontiguousarray(self.cut_leaves, np.int32)
        return kernels.sum_below_splits(cut_leaves, of_leaves.astype(float, order="C"))

    def inner_values(self) -> np.ndarray:
        """For each split, the mean of the leaves below it, weighted by their covers."""
        weights = np.maximum(self.covers, 1e-100)[:, None]
        return self.totals(weights * self.values) / self.totals(weights)


@dataclass(frozen=True, eq=False)
class Coding:
    """A categorical column's levels, and the number that stands for each in the trees."""

    levels: list[Level]
    codes: np.ndarray
    is_listed: bool  # if so, the file lists the levels in order; if not, they are their codes

    @classmethod
    def listing(cls, levels: list[Level]) -> Self:
        return cls(levels, np.arange(len(levels)), True)

    @classmethod
    def of_codes(cls, codes: np.ndarray) -> Self:
        return cls(codes.tolist(), codes, False)


@dataclass(frozen=True, eq=False)
class PlainModel:
    """Its raw scores are the baseline plus the sum of the trees."""

    n_columns: int
    codings: dict[int, Coding]  # in the order of the columns
    baseline: np.ndarray
    trees: list[PlainTree]  # within a stage, the outputs come round once for each parallel tree
    trees_per_stage: int
    scales: np.ndarray  # each stage's learning rate, which its values already include

    @property
    def coded_columns(self) -> tuple[int, ...]:
        """The categorical ones whose levels are not listed."""
        return tuple(j for j, coding in self.codings.items() if not coding.is_listed)

    def with_single_values(self) -> Self:
        trees = [single for tree in self.trees for single in tree.singles()]
        width = self.trees[0].values.shape[1] if trees else 1
        return replace(self, trees=trees, trees_per_stage=self.trees_per_stage * width)

    def with_baseline_in_trees(self) -> Self:
        """The first tree of each output carries it. A model without trees gains some."""
        n_outputs, model = len(self.baseline), self
        if not self.trees and self.baseline.any():
            leaves = [_lone_leaf(output) for output in range(n_outputs)]
            model = replace(self, trees=leaves, trees_per_stage=n_outputs, scales=np.ones(1))
        trees, left = list(model.trees), self.baseline.copy()
        for number, tree in enumerate(trees[: model.trees_per_stage]):
            outputs = slice(tree.output, tree.output + tree.values.shape[1])
            trees[number] = replace(tree, values=tree.values + left[outputs])
            left[outputs] = 0
        return replace(model, trees=trees, baseline=left)

    def scaled(self, factor: float) -> Self:
        trees = [replace(tree, values=tree.values * factor) for tree in self.trees]
        return replace(self, trees=trees, baseline=self.baseline * factor)


def _lone_leaf(output: int) -> PlainTree:
    none, one = np.empty(0, np.int32), np.ones(1)
    flags, numbers = none.astype(bool), none.astype(float)
    splits = none.reshape(0, 2), none, none, numbers, flags, numbers, dict[int, np.ndarray](), flags
    return PlainTree(*splits, np.zeros((1, 1)), one, one, np.zeros(1, np.intp), output)
