"""Choosing each feature's bin edges."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .. import _kernels as kernels
from .._runtime import Team
from .._shards import Shards
from .features import Features, segment_offsets, segment_positions, sparse_keys
from .sample import shard_picks

SAMPLE_ROWS = 100_000
KEYS_PER_BATCH = 1 << 21


@dataclass
class Edges:
    """Feature j's are `keys[offsets[j]:offsets[j + 1]]`. The first parts off missing values."""

    keys: np.ndarray
    offsets: np.ndarray
    values: np.ndarray | None = None  # while fitting: the value that each bin was made for

    @property
    def n_bins(self) -> np.ndarray:
        return np.diff(self.offsets) + 1

    def of(self, feature: int) -> np.ndarray:
        return self.keys[self.offsets[feature] : self.offsets[feature + 1]]


def level_edges(n_levels: int) -> np.ndarray:
    """The edges that put level i in bin i + 1."""
    return np.append(kernels.MISSING_KEY, np.arange(n_levels - 1.0).view(np.int64))


def rows_to_sample(
    n_rows: int, max_bins: int, shards: Shards, size: int | None = None
) -> np.ndarray | None:
    """This shard's part of the rows that edges are found from, or None for all."""
    total, first = shards.count(n_rows), shards.offset(n_rows)
    size = size or max(SAMPLE_ROWS, 64 * max_bins)
    return None if total <= size else shard_picks(total, size, first, n_rows, 0)


@dataclass
class Keys:
    """The values of some rows: a way to get dense features' keys, and the sparse features."""

    n_rows: int
    dense_ids: np.ndarray
    dense: Callable[[np.ndarray], np.ndarray]  # features -> a new array of shape (features, rows)
    sparse_ids: np.ndarray
    sparse_matrix: sparse.csc_array | None

    @classmethod
    def of(cls, features: Features) -> "Keys":
        return cls(
            features.n_rows,
            features.dense_ids,
            features.dense_keys,
            features.sparse_ids,
            features.sparse_matrix,
        )


class EdgeFinder:
    """Finds edges from a sample of rows, then corrects them by what binning all rows found.

    A sample can hide a rare value. So a feature with few values in the sample and others elsewhere
    is counted in full, and one with infinities anywhere keeps bins for them.
    """

    def __init__(self, kinds: np.ndarray, max_bins: int, team: Team) -> None:
        self.kinds, self.max_bins, self.team = kinds.astype(np.int64), max_bins, team
        self._infinite = np.zeros(len(kinds), bool)
        self._open = np.ones(len(kinds), bool)
        # Features, then their edges, how many each has, and their bins' values. Later ones win.
        self._parts: list[tuple[np.ndarray, ...]] = [(np.empty(0, np.int64),) * 4]

    def fix(self, ids: np.ndarray, keys: np.ndarray, sizes: np.ndarray) -> None:
        """Take some features' edges as given."""
        self._open[ids] = False
        self._parts.append((ids, keys, sizes, np.full(len(keys), kernels.MISSING_KEY)))

    def edges(self, inspected: bool = False) -> Edges:
        """With `inspected`, binning by them reports what `correct` needs."""
        ids, keys, sizes, values = map(np.concatenate, zip(*self._parts, strict=True))
        latest = np.zeros(len(self.kinds), np.int64)
        np.maximum.at(latest, ids, np.arange(len(ids)))
        at = segment_positions(segment_offsets(sizes)[latest], sizes[latest])
        return Edges(keys[at], segment_offsets(sizes[latest]), values[at] if inspected else None)

    def find(self, sample: Keys, chosen: np.ndarray | None = None) -> None:
        """For the chosen features, or all that are not fixed."""
        chosen = self._open if chosen is None else chosen
        shards = self.team.shards
        n_rows = shards.count(sample.n_rows)

        def find_dense(ids: np.ndarray) -> tuple[np.ndarray, ...]:
            keys = shards.gather(sample.dense(ids))
            keys.sort(axis=1)
            return self._part(ids, keys.ravel(), np.arange(len(ids) + 1) * n_rows)

        ids = sample.dense_ids[chosen[sample.dense_ids]]
        n_threads = self.team.n_threads if shards.alone else 1
        n_batches = -(-len(ids) * n_rows // (KEYS_PER_BATCH * n_threads)) * n_threads
        batches = np.array_split(ids, min(max(n_batches, 1), len(ids))) if len(ids) else []
        self._parts += kernels.map_threads(find_dense, batches, n_threads)
        self._find_sparse(sample, chosen)

    def correct(
        self, findings: np.ndarray, sample: Keys, parts: Callable[[], Iterable[Keys]]
    ) -> np.ndarray:
        """Given each feature's kernels.Finding in all `parts`, return those whose edges changed."""
        flags = np.array([[kernels.Finding.UNSEEN_VALUE], [kernels.Finding.INFINITE_VALUE]])
        unseen, infinite = self._open & (self.team.shards.sum(findings & flags) > 0)
        self._infinite = infinite & (self.kinds == kernels.KeyKind.FLOAT_KEY)
        edges = self.edges(inspected=True)
        assert edges.values is not None
        few = (edges.values[edges.offsets[:-1]] != kernels.MISSING_KEY) | (edges.n_bins == 2)
        self.find(sample, self._infinite & ~few)
        if (counted := unseen & few).any():
            self._count(counted, parts())
        return np.flatnonzero(counted | (self._infinite & ~few))

    def _count(self, chosen: np.ndarray, parts: Iterable[Keys]) -> None:
        tallies: dict[int, list[np.ndarray]] = {}
        for part in parts:
            self._find_sparse(part, chosen)
            for j in part.dense_ids[chosen[part.dense_ids]].tolist():
                tally = np.unique(part.dense(np.array([j])), return_counts=True)
                tallies.setdefault(j, []).append(np.array(tally))
        for j, tally_parts in tallies.items():
            keys, counts = self.team.shards.gather(np.hstack(tally_parts))
            order, offsets = np.argsort(keys), np.array([0, len(keys)])
            self._parts.append(
                self._part(np.array([j]), keys[order], offsets, repeats=counts[order])
            )

    def _find_sparse(self, rows: Keys, chosen: np.ndarray) -> None:
        picked = chosen[rows.sparse_ids]
        if rows.sparse_matrix is None or not picked.any():
            return
        if not self.team.shards.alone:
            raise ValueError("Sparse tables cannot be split into shards.")
        matrix = rows.sparse_matrix if picked.all() else rows.sparse_matrix[:, picked]
        keys, offsets = sparse_keys(matrix)
        descents = np.append(keys[1:] < keys[:-1], False)
        descents[offsets[1:] - 1] = False
        unsorted = np.flatnonzero(np.logical_or.reduceat(descents, offsets[:-1]))
        for start, stop in np.column_stack([offsets[unsorted], offsets[unsorted + 1]]).tolist():
            keys[start:stop].sort()
        zeros = rows.n_rows - np.diff(offsets)
        self._parts.append(self._part(rows.sparse_ids[picked], keys, offsets, zeros=zeros))

    def _part(
        self, ids: np.ndarray, keys: np.ndarray, offsets: np.ndarray, **counts: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        kinds, infinite = self.kinds[ids], self._infinite[ids]
        return ids, *kernels.find_edges(keys, offsets, kinds, infinite, self.max_bins, **counts)
