"""Trees as flat arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import attrgetter

import numpy as np
from numpy.typing import DTypeLike

from .. import _kernels as kernels
from .._data.edges import Edges, level_edges
from .._data.features import grouped_order, segment_offsets, segment_positions

SET_BLOCK_BINS = 8 * kernels.SET_BLOCK_BYTES


@dataclass
class Forest:
    """Each array lists one tree after another.

    A split's threshold is a bin while the forest is paired with a table of bins, and the key of a
    value in a fitted model. A split on levels has a set instead: some consecutive rows of `sets`,
    with a bit for each bin that goes right.

    A leaf adds `width` values, times its tree's weight, to as many consecutive outputs. The
    kernels know nothing of weights, so they take a forest that is `weighted`.
    """

    splits: np.ndarray  # kernels.SPLIT records
    sets: np.ndarray  # shape (blocks, kernels.SET_BLOCK_BYTES); a slice shares its parent's
    split_offsets: np.ndarray  # where each tree's splits start, and the last one's end
    leaf_offsets: np.ndarray  # likewise for its leaves
    values: np.ndarray  # a vector, with `width` entries for each leaf
    outputs: np.ndarray  # the first output that each leaf adds to
    counts: np.ndarray  # each leaf's number of training rows
    covers: np.ndarray  # their sum of Hessians, or of weights; NaN if that is not known
    weights: np.ndarray  # of each tree
    width: int = 1

    @classmethod
    def grown(
        cls,
        splits: np.ndarray,
        sets: np.ndarray,
        split_offsets: np.ndarray,
        counts: np.ndarray,
        covers: np.ndarray,
    ) -> "Forest":
        """One stage, in which tree k adds to output k. Its values are zero until they are set."""
        leaf_offsets = split_offsets + np.arange(len(split_offsets))
        return cls._stage(splits, sets, split_offsets, leaf_offsets, counts, covers)

    @classmethod
    def of_leaves(cls, n_leaves: Sequence[int], counts: np.ndarray, covers: np.ndarray) -> "Forest":
        """Like `grown`, for learners that are not our trees and find each row's leaf themselves."""
        splits, sets = np.empty(0, kernels.SPLIT), np.empty((0, kernels.SET_BLOCK_BYTES), np.uint8)
        leaf_offsets = segment_offsets(np.array(n_leaves))
        return cls._stage(splits, sets, np.zeros_like(leaf_offsets), leaf_offsets, counts, covers)

    @classmethod
    def _stage(
        cls,
        splits: np.ndarray,
        sets: np.ndarray,
        split_offsets: np.ndarray,
        leaf_offsets: np.ndarray,
        counts: np.ndarray,
        covers: np.ndarray,
    ) -> "Forest":
        values, outputs = np.zeros(len(counts)), kernels.segment_owners(leaf_offsets)
        counts, covers = counts.copy(), covers.copy()
        weights = np.array([1.0] * (len(leaf_offsets) - 1))
        return cls(
            splits, sets, split_offsets, leaf_offsets, values, outputs, counts, covers, weights
        )

    @classmethod
    def join(cls, forests: Sequence["Forest"]) -> "Forest":
        """The trees of several forests, whose leaves must have one width."""

        def joined(name: str, dtype: DTypeLike) -> np.ndarray:
            # As bytes, since NumPy copies records field by field.
            return np.frombuffer(bytearray().join(map(attrgetter(name), forests)), dtype)

        # Where each forest's last offset lies among those of all.
        seams = [end - 1 for end in accumulate(len(f.split_offsets) for f in forests[:-1])]

        def offsets(name: str) -> np.ndarray:
            own = joined(name, np.int64)
            is_size = np.ones(max(len(own) - 1, 0), bool)
            is_size[seams] = False
            return segment_offsets((own[1:] - own[:-1])[is_size])

        (width,) = {forest.width for forest in forests if len(forest.weights)} or {1}
        splits, n_blocks = joined("splits", kernels.SPLIT), [len(f.sets) for f in forests]
        if any(n_blocks):
            shifts = segment_offsets(np.array(n_blocks))[:-1].repeat(
                [len(f.splits) for f in forests]
            )
            splits["set_start"] = splits["set_start"] + shifts
        return cls(
            splits,
            joined("sets", np.uint8).reshape(-1, kernels.SET_BLOCK_BYTES),
            offsets("split_offsets"),
            offsets("leaf_offsets"),
            joined("values", np.float64),
            joined("outputs", np.int32),
            joined("counts", np.float64),
            joined("covers", np.float64),
            joined("weights", np.float64),
            width,
        ).compacted()

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, trees: slice) -> "Forest":
        start, stop, _ = trees.indices(len(self))
        split_offsets = self.split_offsets[start : stop + 1]
        leaf_offsets = self.leaf_offsets[start : stop + 1]
        leaves = slice(leaf_offsets[0], leaf_offsets[-1])
        return Forest(
            self.splits[split_offsets[0] : split_offsets[-1]],
            self.sets,
            split_offsets - split_offsets[0],
            leaf_offsets - leaf_offsets[0],
            self.values[leaves.start * self.width : leaves.stop * self.width],
            self.outputs[leaves],
            self.counts[leaves],
            self.covers[leaves],
            self.weights[start:stop],
            self.width,
        )

    def splits_of(self, tree: int) -> slice:
        return slice(self.split_offsets[tree], self.split_offsets[tree + 1])

    def leaves_of(self, tree: int) -> slice:
        return slice(self.leaf_offsets[tree], self.leaf_offsets[tree + 1])

    @property
    def n_splits(self) -> np.ndarray:
        """In each tree."""
        return self.split_offsets[1:] - self.split_offsets[:-1]

    @property
    def n_leaves(self) -> np.ndarray:
        """In each tree."""
        return self.leaf_offsets[1:] - self.leaf_offsets[:-1]

    @property
    def split_trees(self) -> np.ndarray:
        """Each split's tree."""
        return kernels.segment_owners(self.split_offsets)

    @property
    def leaf_trees(self) -> np.ndarray:
        """Each leaf's tree."""
        return kernels.segment_owners(self.leaf_offsets)

    @property
    def value_rows(self) -> np.ndarray:
        """A view of the values with shape (leaves, width)."""
        return self.values.reshape(-1, self.width)

    @property
    def value_outputs(self) -> np.ndarray:
        """The output that each value adds to, with shape (leaves, width)."""
        return self.outputs[:, None] + np.arange(self.width)

    def right_bins(self, split: np.void) -> np.ndarray:
        """For a split on levels, whether each bin goes right. Any further entries mean nothing."""
        blocks = self.sets[split["set_start"] :][: split["set_blocks"]]
        return np.unpackbits(blocks, bitorder="little").view(bool)

    def compacted(self) -> "Forest":
        """With no sets but those of its own splits, in their order."""
        if not (len(self.sets) or self.splits["set_start"].any()):
            return self
        splits, sizes = self.splits.copy(), self.splits["set_blocks"].astype(np.int64)
        sets = self.sets[segment_positions(splits["set_start"], sizes)]
        splits["set_start"] = segment_offsets(sizes)[:-1]
        return replace(self, splits=splits, sets=sets)

    def renumbered(self, features: np.ndarray, bins: Mapping[int, np.ndarray]) -> "Forest":
        """With each feature under the given number.

        For the features, so numbered, whose levels have other bins now: the bin that each had.
        """
        splits, sets = self.splits.copy(), [self.sets]
        splits["feature"], n_blocks = features[splits["feature"]], len(self.sets)
        for at in np.flatnonzero(np.isin(splits["feature"], list(bins))).tolist():
            right = self.right_bins(splits[at])[bins[splits["feature"][at]]]
            blocks = np.zeros((-(-len(right) // SET_BLOCK_BINS), kernels.SET_BLOCK_BYTES), np.uint8)
            blocks.flat[: -(-len(right) // 8)] = np.packbits(right, bitorder="little")
            splits["set_start"][at], splits["set_blocks"][at] = n_blocks, len(blocks)
            sets.append(blocks)
            n_blocks += len(blocks)
        return replace(self, splits=splits, sets=np.concatenate(sets)).compacted()

    def weighted(self) -> "Forest":
        """With the trees' weights multiplied into their values."""
        values = self.values * np.repeat(self.weights, self.n_leaves * self.width)
        return replace(self, values=values, weights=np.ones(len(self)))

    def with_single_values(self) -> "Forest":
        """With a width of 1: a copy of all the trees for each of a leaf's values."""
        columns = zip(self.value_rows.T, self.value_outputs.T, strict=True)
        copies = [
            replace(self, values=values.copy(), outputs=outputs.astype(np.int32), width=1)
            for values, outputs in columns
        ]
        return Forest.join(copies)

    def on_values(self, edges: Edges) -> "Forest":
        """With thresholds as keys, so that the edges are no longer needed."""
        splits = self.splits.copy()
        splits["threshold"] = edges.keys[edges.offsets[splits["feature"]] + splits["threshold"]]
        return replace(self, splits=splits)

    def on_bins(self, native_levels: np.ndarray) -> tuple["Forest", np.ndarray, Edges]:
        """The reverse, for the kernels: a weighted forest on the fewest features and bins.

        Also returns those features, and their edges.
        """
        splits = self.splits.copy()
        used, splits["feature"] = np.unique(splits["feature"], return_inverse=True)
        fixed = [
            level_edges(max(n, 1)) if n else [kernels.MISSING_KEY] for n in native_levels[used]
        ]
        owners = np.repeat(np.arange(len(used)), [len(keys) for keys in fixed])
        owners = np.concatenate([splits["feature"], owners])
        keys = np.concatenate([splits["threshold"], *fixed])
        order = grouped_order(owners, keys, len(used))
        owners, keys = owners[order], keys[order]
        new = np.ones(len(keys), bool)
        new[1:] = (owners[1:] != owners[:-1]) | (keys[1:] != keys[:-1])
        edges = Edges(keys[new], segment_offsets(np.bincount(owners[new], minlength=len(used))))
        if edges.n_bins.max(initial=0) > 2**16:
            raise ValueError("A model can have at most 65,534 thresholds on one feature.")
        bins = np.empty(len(keys), np.int64)
        bins[order] = np.cumsum(new) - 1 - edges.offsets[owners]
        splits["threshold"] = bins[: len(splits)]
        return replace(self.weighted(), splits=splits), used.astype(np.int64), edges

    def gains_by_tree(self) -> np.ndarray:
        """Each split's share of its tree's gain."""
        trees = self.split_trees
        totals = np.bincount(trees, self.splits["gain"], len(self))
        return self.splits["gain"] / np.where(totals > 0, totals, 1)[trees]
