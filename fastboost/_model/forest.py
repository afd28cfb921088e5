"""Trees as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .. import _kernels as kernels
from .._data.edges import Edges, level_edges
from .._data.features import segment_offsets


@dataclass
class Forest:
    """Tree t has splits `offsets[t]` to `offsets[t + 1]`, and one leaf more, from `offsets[t] + t`.

    A split's threshold is a bin while the forest is paired with a table of bins, and the key of a
    value in a fitted model.
    """

    splits: np.ndarray  # kernels.SPLIT records
    offsets: np.ndarray
    values: np.ndarray  # what each leaf adds to the raw score
    outputs: np.ndarray  # and to which of its outputs
    counts: np.ndarray  # the training rows in each leaf

    @classmethod
    def join(cls, forests: Sequence["Forest"]) -> "Forest":
        def joined(name: str, dtype: object) -> np.ndarray:
            # As bytes, since NumPy copies records field by field.
            return np.frombuffer(bytearray().join(getattr(f, name).data for f in forests), dtype)

        sizes = [np.diff(forest.offsets) for forest in forests]
        return cls(
            joined("splits", kernels.SPLIT),
            segment_offsets(np.concatenate([np.empty(0, np.int64), *sizes])),
            joined("values", np.float64),
            joined("outputs", np.int32),
            joined("counts", np.float64),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, trees: slice) -> "Forest":
        start, stop, _ = trees.indices(len(self))
        first, last = self.offsets[start], self.offsets[stop]
        leaves = slice(first + start, last + stop)
        offsets = self.offsets[start : stop + 1] - first
        return Forest(
            self.splits[first:last],
            offsets,
            self.values[leaves],
            self.outputs[leaves],
            self.counts[leaves],
        )

    def leaves_of(self, tree: int) -> slice:
        return slice(self.offsets[tree] + tree, self.offsets[tree + 1] + tree + 1)

    @property
    def leaf_trees(self) -> np.ndarray:
        """Each leaf's tree."""
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.offsets) + 1)

    def on_values(self, edges: Edges) -> "Forest":
        """With thresholds as keys, so that the edges are no longer needed."""
        splits = self.splits.copy()
        splits["threshold"] = edges.keys[edges.offsets[splits["feature"]] + splits["threshold"]]
        return replace(self, splits=splits)

    def on_bins(self, native_levels: np.ndarray) -> tuple["Forest", np.ndarray, Edges]:
        """The reverse: a forest on the fewest features and bins, then those features and edges."""
        splits = self.splits.copy()
        used, splits["feature"] = np.unique(splits["feature"], return_inverse=True)
        fixed = [
            level_edges(max(n, 1)) if n else [kernels.MISSING_KEY] for n in native_levels[used]
        ]
        owners = np.repeat(np.arange(len(used)), [len(keys) for keys in fixed])
        owners = np.concatenate([splits["feature"], owners])
        keys = np.concatenate([splits["threshold"], *fixed])
        order = np.lexsort([keys, owners])
        owners, keys = owners[order], keys[order]
        new = np.ones(len(keys), bool)
        new[1:] = (owners[1:] != owners[:-1]) | (keys[1:] != keys[:-1])
        edges = Edges(keys[new], segment_offsets(np.bincount(owners[new], minlength=len(used))))
        if edges.n_bins.max(initial=0) > 2**16:
            raise ValueError("A model can have at most 65,534 thresholds on one feature.")
        bins = np.empty(len(keys), np.int64)
        bins[order] = np.cumsum(new) - 1 - edges.offsets[owners]
        splits["threshold"] = bins[: len(splits)]
        return replace(self, splits=splits), used, edges

    def gains_by_tree(self) -> np.ndarray:
        """Each split's share of its tree's gain."""
        trees = np.repeat(np.arange(len(self)), np.diff(self.offsets))
        totals = np.bincount(trees, self.splits["gain"], len(self))
        return self.splits["gain"] / np.where(totals > 0, totals, 1)[trees]
