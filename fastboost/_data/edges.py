"""Choosing each feature's bin edges."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from .. import _kernels as kernels
from .._parallel.shards import Shards
from .._parallel.threads import Team
from .features import (
    Features,
    absent_key,
    grouped_order,
    segment_offsets,
    segment_positions,
    stored_values,
)
from .picking import shard_picks

SAMPLE_ROWS = 100_000
KEYS_PER_BATCH = 1 << 21
LEAST_TASK_KEYS = 1 << 13  # that are worth a thread
MOST_TASK_KEYS = 1 << 18  # that stay in its cache
MAX_EDGES = 2**16 - 1  # of one feature, since a bin's number has 16 bits


@dataclass
class Edges:
    """Feature j's are `keys[offsets[j]:offsets[j + 1]]`. The first parts off missing values."""

    keys: np.ndarray
    offsets: np.ndarray
    values: np.ndarray | None = None  # while fitting: the value that each bin was made for

    @property
    def n_bins(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1] + 1

    def of(self, feature: int) -> np.ndarray:
        return self.keys[self.offsets[feature] : self.offsets[feature + 1]]

    def joined(self, ids: np.ndarray, thresholds: Mapping[int, np.ndarray]) -> "Edges":
        """With a model's thresholds as edges too. `ids` has these features' numbers in it."""
        used = {at: thresholds[j] for at, j in enumerate(ids.tolist()) if j in thresholds}
        return self._replaced({at: np.union1d(self.of(at), keys) for at, keys in used.items()})

    def limited(self, ids: np.ndarray, thresholds: Mapping[int, np.ndarray]) -> "Edges":
        """Edges that leave the `joined` ones within MAX_EDGES: usually this very object.

        Where there is too little room, half of it is filled, so that later fits have some too. The
        other edges move to thresholds that the model has.
        """
        changes = {}
        for at, feature in enumerate(ids.tolist() if thresholds else ()):
            own, used = self.of(at), thresholds.get(feature, self.keys[:0])
            room = MAX_EDGES - len(used)
            if len(own) > room and len(new := np.setdiff1d(own, used)) > room:
                kept = new[np.linspace(0, len(new) - 1, room // 2).astype(int)]
                moved = used.take(np.searchsorted(used, np.setdiff1d(own, kept)), mode="clip")
                changes[at] = np.union1d(kept, moved)
        return self._replaced(changes)

    def _replaced(self, changes: Mapping[int, np.ndarray]) -> "Edges":
        if not changes:
            return self
        parts = [changes.get(j, self.of(j)) for j in range(len(self.offsets) - 1)]
        return Edges(np.concatenate(parts), segment_offsets(np.array(list(map(len, parts)))))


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
    # From features and a number of threads, a new array of shape (features, rows).
    dense: Callable[[np.ndarray, int], np.ndarray]
    sparse_ids: np.ndarray
    sparse_matrix: sparse.csc_array | None
    sparse_gaps: bool = False

    @classmethod
    def of(cls, features: Features) -> "Keys":
        return cls(
            features.n_rows,
            features.dense_ids,
            features.dense_keys,
            features.sparse_ids,
            features.sparse_matrix,
            features.sparse_gaps,
        )

    def tally(self, feature: int) -> np.ndarray:
        """A dense feature's distinct keys, above how often each occurs."""
        return np.array(np.unique(self.dense(np.array([feature]), 1), return_counts=True))


class EdgeFinder:
    """Finds edges from a sample of rows, then corrects them by what binning all rows found.

    A sample can hide rare values. So a feature with few values in the sample and others elsewhere
    is counted in full. Any other has `regions`, its tails and wide gaps, which are one bin each
    until `correct` cuts them from all of their rows.
    """

    def __init__(self, kinds: np.ndarray, max_bins: int, team: Team) -> None:
        self.kinds, self.max_bins, self.team = kinds.astype(np.int64), max_bins, team
        self.regions = np.empty(0, kernels.REGION)
        self._sampled_share = 1.0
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
        if ids.tolist() == list(range(len(self.kinds))):  # each was found once, and in order
            return Edges(keys, segment_offsets(sizes), values if inspected else None)
        latest = np.zeros(len(self.kinds), np.int64)
        np.maximum.at(latest, ids, np.arange(len(ids)))
        at = segment_positions(segment_offsets(sizes)[latest], sizes[latest])
        return Edges(keys[at], segment_offsets(sizes[latest]), values[at] if inspected else None)

    def find(self, sample: Keys, table_rows: int) -> None:
        """Find edges for the features that are not fixed. This shard has `table_rows` in all."""
        chosen, shards = self._open, self.team.shards
        n_rows = shards.count(sample.n_rows)
        share = self._sampled_share = n_rows / max(shards.count(table_rows), 1)

        ids = sample.dense_ids[chosen[sample.dense_ids]]
        # Shards must make the same exchanges, whatever their threads.
        at_once = KEYS_PER_BATCH * (self.team.n_threads if shards.alone else 1)
        n_rounds = -(-len(ids) * n_rows // at_once)
        for some in np.array_split(ids, min(max(n_rounds, 1), len(ids))) if len(ids) else ():
            self._find_dense(some, shards.gather(sample.dense(some, self.team.n_threads)), share)
        self._find_sparse(sample, chosen, share)

    def _find_dense(self, ids: np.ndarray, keys: np.ndarray, share: float) -> None:
        """The calling thread owns the keys, since the heap of any other would stay as large."""

        def find(first: int, stop: int) -> tuple[np.ndarray, ...]:
            keys[first:stop].sort(axis=1)
            offsets = np.arange(stop - first + 1) * keys.shape[1]
            return self._part(ids[first:stop], keys[first:stop].ravel(), offsets, share)

        self._find_in_batches(find, np.arange(len(ids) + 1) * max(keys.shape[1], 1))

    def _find_in_batches(
        self, find: Callable[[int, int], tuple[np.ndarray, ...]], offsets: np.ndarray
    ) -> None:
        """Share out ranges of features, whose keys start at the offsets."""
        n_keys, n_threads = int(offsets[-1]), self.team.n_threads
        fewest, most = n_keys // MOST_TASK_KEYS + 1, n_keys // LEAST_TASK_KEYS + 1
        if (n_batches := min(max(n_threads, fewest), most)) == 1:
            return self._add(find(0, len(offsets) - 1))
        bounds = offsets.searchsorted(np.arange(n_batches + 1) * n_keys // n_batches)
        batches = list(pairwise(np.unique(bounds).tolist()))
        self._add(*kernels.map_threads(lambda batch: find(*batch), batches, n_threads))

    def correct(
        self, findings: np.ndarray, found: np.ndarray, parts: Callable[[], Iterable[Keys]]
    ) -> np.ndarray:
        """Settle the edges, given each feature's kernels.Finding and the values found in regions.

        Returns the features that were counted again in all `parts`, and must be binned again.
        """
        if self._sampled_share == 1:
            return np.empty(0, np.int64)
        flags = np.array([[kernels.Finding.UNSEEN_VALUE], [kernels.Finding.INFINITE_VALUE]])
        unseen, infinite = self._open & (self.team.shards.sum(findings & flags) > 0)
        edges = self.edges(inspected=True)
        assert edges.values is not None
        few = (edges.values[edges.offsets[:-1]] != kernels.MISSING_KEY) | (edges.n_bins == 2)
        # With too few bins to spare any for regions, infinities are also set apart by a count.
        counted = np.where(few, unseen, infinite & (self.kinds == kernels.KeyKind.FLOAT_KEY))
        counted[self.regions["feature"]] = False
        if len(self.regions):
            self._cut_regions(edges, found)
        if counted.any():
            self._count(counted, parts())
        return np.flatnonzero(counted)

    def _cut_regions(self, edges: Edges, found: np.ndarray) -> None:
        """Replace the provisional edges around each region with ones found from all of its rows."""
        regions, features = self.regions, self.regions["feature"]
        inside = np.stack([found["region"], found["key"], found["count"]])
        numbers, ones = np.arange(len(regions)), np.ones(len(regions), np.int64)
        beside = [np.stack([numbers, regions[side], ones]) for side in ("low", "high")]
        owners, keys, counts = np.hstack([self.team.shards.gather(inside), *beside])
        order = grouped_order(owners, keys, len(regions))
        offsets = segment_offsets(np.bincount(owners))
        new, sizes = kernels.find_region_edges(
            keys[order], counts[order], offsets, regions, self.kinds[features]
        )

        has_low, has_high = (regions[side] != kernels.MISSING_KEY for side in ("low", "high"))
        regions["added_edges"] = sizes - has_low - has_high
        upper = edges.offsets[features] + regions["bin"]  # where the edge above each region lies
        n_edges, ids = edges.n_bins - 1, np.unique(features)
        kept = np.repeat(np.isin(np.arange(len(n_edges)), ids), n_edges)
        kept[upper[has_low] - 1] = kept[upper[has_high]] = False
        at = np.repeat(upper, sizes)
        np.add.at(n_edges, features, regions["added_edges"])
        self.fix(ids, np.insert(edges.keys, at, new)[np.insert(kept, at, True)], n_edges[ids])

    def _count(self, chosen: np.ndarray, parts: Iterable[Keys]) -> None:
        tallies: dict[int, list[np.ndarray]] = {}
        for part in parts:
            self._find_sparse(part, chosen, 1)
            ids = part.dense_ids[chosen[part.dense_ids]].tolist()
            found = kernels.map_threads(part.tally, ids, self.team.n_threads)
            for j, tally in zip(ids, found, strict=True):
                tallies.setdefault(j, []).append(tally)
        for j, tally_parts in tallies.items():
            keys, counts = self.team.shards.gather(np.hstack(tally_parts))
            order, offsets = np.argsort(keys), np.array([0, len(keys)])
            self._add(self._part(np.array([j]), keys[order], offsets, 1, repeats=counts[order]))

    def _find_sparse(self, rows: Keys, chosen: np.ndarray, share: float) -> None:
        picked = chosen[rows.sparse_ids]
        if rows.sparse_matrix is None or not picked.any():
            return
        if not self.team.shards.alone:
            raise ValueError("Sparse tables cannot be split into shards.")
        matrix = rows.sparse_matrix if picked.all() else rows.sparse_matrix[:, picked]
        ids = rows.sparse_ids[picked]
        values, starts = stored_values(matrix), matrix.indptr.astype(np.int64)
        offsets, absent = starts + np.arange(len(starts)), absent_key(rows.sparse_gaps)
        zeros = (rows.n_rows - np.diff(offsets)) * (not rows.sparse_gaps)

        def find(first: int, stop: int) -> tuple[np.ndarray, ...]:
            keys, unsorted = kernels.segment_keys(values.dense, starts[first : stop + 1], absent)
            own, long = offsets[first : stop + 1] - offsets[first], np.flatnonzero(unsorted)
            for start, end in zip(own[long].tolist(), own[long + 1].tolist(), strict=True):
                keys[start:end].sort()
            return self._part(ids[first:stop], keys, own, share, zeros=zeros[first:stop])

        self._find_in_batches(find, offsets)

    def _part(
        self, ids: np.ndarray, keys: np.ndarray, offsets: np.ndarray, share: float,
        **counts: np.ndarray,
    ) -> tuple[np.ndarray, ...]:  # fmt: skip
        """An argument for `_add`, from sorted keys that are a `share` of all rows."""
        kinds = self.kinds[ids]
        return ids, *kernels.find_edges(keys, offsets, kinds, self.max_bins, share, **counts)

    def _add(self, *parts: tuple[np.ndarray, ...]) -> None:
        found = [self.regions] if len(self.regions) else []
        for ids, *edges, regions in parts:
            self._parts.append((ids, *edges))
            if len(regions):
                regions["feature"] = ids[regions["feature"]]
                found.append(regions)
        if found:
            self.regions = np.concatenate(found) if len(found) > 1 else found[0]
