"""Choosing each feature's bin edges, and turning features into bins."""

from dataclasses import dataclass, field

import numpy as np

from .. import _kernels as kernels
from .._runtime import Team
from .features import Features, address, segment_offsets, segment_positions, sparse_keys
from .sample import spread_picks

SAMPLE_ROWS = 100_000
KEYS_PER_BATCH = 1 << 21


@dataclass
class Edges:
    """Feature j's edges are `keys[offsets[j]:offsets[j + 1]]`; the first parts off missing values."""

    keys: np.ndarray
    offsets: np.ndarray
    values: np.ndarray | None = None  # while fitting: the value that each bin was made for

    @property
    def n_bins(self) -> np.ndarray:
        return np.diff(self.offsets) + 1


# Features, followed by the result of kernels.find_edges for them.
_Part = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@dataclass
class Bins:
    """A table of bin numbers, stored by column."""

    n_rows: int
    code_size: int
    columns: np.ndarray  # kernels.BIN_COLUMN records
    dense: dict[int, np.ndarray] = field(default_factory=dict)
    # The stored entries of sparse features: their rows and bins, and where each feature's start.
    sparse_rows: np.ndarray | None = None
    sparse_codes: np.ndarray | None = None
    sparse_starts: np.ndarray | None = None

    @classmethod
    def empty(cls, n_rows: int, n_features: int, most_bins: int) -> "Bins":
        return cls(n_rows, 1 + (most_bins > 256), np.zeros(n_features, kernels.BIN_COLUMN))

    @classmethod
    def of(cls, features: Features, edges: Edges, n_threads: int) -> "Bins":
        bins = cls.empty(features.n_rows, len(features.dense), edges.n_bins.max(initial=0))
        bins.fill(features, features.dense_ids, edges, n_threads)
        return bins

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(f"u{self.code_size}")

    def set_dense(self, feature: int, codes: np.ndarray) -> None:
        self.dense[feature] = codes
        self.columns[feature] = address(codes), 0, self.n_rows, 0

    def fill(self, features: Features, ids: np.ndarray, edges: Edges, n_threads: int) -> np.ndarray:
        """Bin the given dense features and all sparse ones. Returns each one's kernels.Finding."""
        findings = np.zeros(len(self.columns), np.uint8)
        stride = (self.n_rows + 63) // 64 * 64 | 64  # odd in cache lines, to spread over the sets
        codes = kernels.aligned_zeros(len(ids) * stride, self.dtype).reshape(len(ids), stride)
        findings[ids] = kernels.bin_columns(
            features.dense[ids], ids, features.rows, self.n_rows, edges, codes, n_threads
        )
        self.dense.update(zip(ids.tolist(), codes[:, : self.n_rows], strict=True))
        self.columns["codes"][ids] = address(codes) + np.arange(len(ids)) * codes.strides[0]
        self.columns["length"][ids] = self.n_rows
        if (matrix := features.sparse_matrix) is not None:
            ids, (keys, offsets) = features.sparse_ids, sparse_keys(matrix)
            codes = np.empty(len(keys), self.dtype)
            findings[ids] = kernels.bin_segments(keys, offsets, ids, edges, codes, n_threads)
            self.sparse_rows = matrix.indices.astype(np.int32, copy=False)
            self.sparse_codes = np.delete(codes, offsets[:-1])
            self.sparse_starts = np.zeros(len(self.columns), np.int64)
            self.sparse_starts[ids] = starts = matrix.indptr[:-1].astype(np.int64)
            self.columns["codes"][ids] = address(self.sparse_codes) + starts * self.code_size
            self.columns["rows"][ids] = address(self.sparse_rows) + starts * 4
            self.columns["length"][ids] = np.diff(matrix.indptr)
            self.columns["default_bin"][ids] = codes[offsets[:-1]]
        return findings


def level_edges(n_levels: int) -> np.ndarray:
    """The edges that put level i in bin i + 1."""
    return np.append(kernels.MISSING_KEY, np.arange(n_levels - 1.0).view(np.int64))


def fit_bins(
    features: Features, native_levels: np.ndarray, max_bins: int, team: Team
) -> tuple[Edges, Bins, np.ndarray]:
    """The edges, the bins, and whether each feature has more than one bin in use.

    Edges come from a sample of rows. That could hide a rare value, so a feature is read in full if
    it has few values in the sample and others elsewhere, or if it has infinities.
    """
    shards = team.shards
    total, first = shards.count(features.n_rows), shards.offset(features.n_rows)
    rows, wanted = None, max(SAMPLE_ROWS, 64 * max_bins)
    if total > wanted:
        rows = spread_picks(total, wanted, np.random.default_rng(0)) - first
        rows = rows[(rows >= 0) & (rows < features.n_rows)]
    parts = _find_edges(features, native_levels == 0, rows, max_bins, team)
    for j in np.flatnonzero(native_levels):
        keys = level_edges(native_levels[j])
        parts.append((np.array([j]), keys, np.array([len(keys)]), np.full(len(keys), keys[0])))
    edges = _join(parts, len(native_levels))
    assert edges.values is not None
    most_bins = edges.n_bins.max() if rows is None else max_bins + 1
    bins = Bins.empty(features.n_rows, len(native_levels), most_bins)
    findings = bins.fill(features, features.dense_ids, edges, team.n_threads)
    Finding = kernels.Finding
    unseen, infinite, missing = 0 < shards.sum(
        findings
        & np.array([[Finding.UNSEEN_VALUE], [Finding.INFINITE_VALUE], [Finding.MISSING_VALUE]])
    )
    few_values = (edges.values[edges.offsets[:-1]] != kernels.MISSING_KEY) | (edges.n_bins == 2)
    again = (native_levels == 0) & (
        (unseen & few_values) | (infinite & (features.dense["kind"] == 0))
    )
    if rows is not None and again.any():
        edges = _join(parts + _find_edges(features, again, None, max_bins, team), len(again))
        edges.values = None
        bins.fill(
            features, np.intersect1d(features.dense_ids, again.nonzero()), edges, team.n_threads
        )
    return Edges(edges.keys, edges.offsets), bins, edges.n_bins + missing > 2


def _join(parts: list[_Part], n_features: int) -> Edges:
    """All features' edges in order. A later part replaces an earlier one's."""
    ids, keys, sizes, values = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    latest = np.zeros(n_features, np.int64)
    np.maximum.at(latest, ids, np.arange(len(ids)))
    positions = segment_positions(segment_offsets(sizes)[latest], sizes[latest])
    return Edges(keys[positions], segment_offsets(sizes[latest]), values[positions])


def _find_edges(
    features: Features, chosen: np.ndarray, rows: np.ndarray | None, max_bins: int, team: Team
) -> list[_Part]:
    shards = team.shards
    n_rows = shards.count(features.n_rows if rows is None else len(rows))

    def dense_part(ids: np.ndarray) -> _Part:
        keys = shards.gather(features.dense_keys(ids, rows))
        keys.sort(axis=1)
        offsets, kinds = np.arange(len(ids) + 1) * n_rows, features.dense["kind"][ids]
        return ids, *kernels.find_edges(keys.ravel(), offsets, 0 * ids, kinds, max_bins)

    ids = features.dense_ids[chosen[features.dense_ids]]
    n_threads = team.n_threads if shards.alone else 1
    n_batches = -(-len(ids) * n_rows // (KEYS_PER_BATCH * n_threads)) * n_threads
    batches = np.array_split(ids, min(n_batches, len(ids))) if len(ids) else []
    parts = kernels.map_threads(dense_part, batches, n_threads)
    if features.sparse_matrix is not None and (picked := chosen[features.sparse_ids]).any():
        if not shards.alone:
            raise ValueError("Sparse tables cannot be split into shards.")
        matrix = features.sparse_matrix if picked.all() else features.sparse_matrix[:, picked]
        keys, offsets = sparse_keys(matrix if rows is None else matrix[rows])
        descents = np.append(keys[1:] < keys[:-1], False)
        descents[offsets[1:] - 1] = False
        unsorted = np.flatnonzero(np.logical_or.reduceat(descents, offsets[:-1]))
        for start, stop in zip(
            offsets[unsorted].tolist(), offsets[unsorted + 1].tolist(), strict=True
        ):
            keys[start:stop].sort()
        ids, zeros = features.sparse_ids[picked], n_rows - np.diff(offsets)
        parts.append((ids, *kernels.find_edges(keys, offsets, zeros, 0 * ids, max_bins)))
    return parts
