"""Where each feature lies: in the tiles that rows are read from, and in a node's histogram."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse

from .. import _kernels as kernels
from .._data.features import address, segment_offsets
from .._data.fit_cache import Item
from .._data.training_bins import TrainingBins
from .bundling import Lane, make_lanes

RUN_CELLS = 512  # or fewer, to give each worker a run
TILE_BYTES = 32
MIN_TILE_LANES = 8  # since each tile costs a row two cache lines, however narrow it is
MERGE_ROWS = 4096  # a worker needs so many of a node's rows to outweigh a histogram of its own
# A sparse tile lists each row's bins, except every feature's commonest.
SPARSE_TILE_CELLS = 16384  # whose part of a histogram stays in the second-level cache
MOST_SPARSE_CELLS = 65000  # whose packed cells do, and whose numbers fit in two bytes
SPARSE_ENTRY_COST = 2  # in updates of a dense lane
CELL_COST = 6  # of flushing, subtracting and scanning it
SPARSE_ROW_COST = 20  # for the row's offset, its padding and its unpredictable length


@dataclass
class FeatureInfo:
    """One entry for each feature of the table."""

    n_bins: np.ndarray
    columns: np.ndarray
    categorical: np.ndarray
    monotone: np.ndarray
    mean_channels: np.ndarray  # as in kernels.FEATURE
    outputs: np.ndarray  # the only tree of a stage that may use it, or -1


@dataclass
class Load:
    """What building a typical node's histogram involves."""

    rows: int
    n_planes: int  # packed cells for each bin
    n_workers: int
    sharded: bool

    @property
    def max_codes(self) -> int:
        """A bundle costs each node a few steps for each code, and saves some for each row."""
        return min(256, self.rows // (2 * self.n_planes))

    def dense_tiles(self, n_lanes: int, code_size: int) -> int:
        """Workers share out tiles if there are plenty, or if they would have too few rows each."""
        fewest = -(-n_lanes * code_size // TILE_BYTES)
        if (most := -(-n_lanes // MIN_TILE_LANES)) < self.n_workers:
            return fewest  # they cannot all have one, and so share out nodes
        row_groups = 1 if fewest > self.n_workers else self.rows // (MERGE_ROWS * self.n_planes)
        groups = -(-self.n_workers // max(1, row_groups))
        return min(-(-fewest // groups) * groups, most)


class Layout:
    """The `usable` features of a table, arranged for kernels.Grower.

    The layout affects speed alone. Bundles and tiles of shared features go through the cache.
    """

    def __init__(
        self,
        binned: TrainingBins,
        info: FeatureInfo,
        usable: np.ndarray,
        interactions: list[set[int]] | None,
        load: Load,
        n_threads: int,
    ) -> None:
        self.bins = bins = binned.bins
        self.rows, self._binned, self._n_threads = binned.rows, binned, n_threads
        self.n_columns = int(info.columns.max()) + 1
        self.interactions = _both_directions(interactions, self.n_columns) if interactions else None
        # The root's totals are read from a feature that every tree uses, so one must remain.
        ids = np.flatnonzero(usable) if (usable & (info.outputs < 0)).any() else None
        ids = np.union1d(0, np.flatnonzero(usable)) if ids is None else ids
        shares = bins.columns["length"] / max(bins.n_rows, 1)
        stays_sparse = (bins.columns["rows"][ids] != 0) & (SPARSE_ENTRY_COST * shares[ids] < 1)
        dense, listed = ids[~stays_sparse], ids[stays_sparse]
        implied = bins.columns["default_bin"].copy()
        for j in dense[bins.columns["rows"][dense] != 0].tolist():
            bins.set_dense(j, self._reuse([j], "dense column", partial(bins.codes_of, j)))
        max_codes = load.max_codes if bins.code_size == 1 else 0
        groups = {
            output: self._lanes(dense[info.outputs[dense] == output], info.n_bins, max_codes)
            for output in sorted(set(info.outputs[dense].tolist()))
        }
        if skewed := _skewed(groups.get(-1, []), has_sparse_tile=len(listed) > 0):
            groups[-1] = [lane for lane in groups[-1] if lane.features[0] not in skewed]
            implied[list(skewed)], shares[list(skewed)] = zip(*skewed.values(), strict=True)
            listed = np.union1d(listed, list(skewed))
        parts = _deal(listed, shares, info.n_bins, implied, load) if len(listed) else []
        tiles = [t for lanes in groups.values() for t in _share_out(lanes, bins.code_size, load)]
        # Shards must agree on the order, whatever their own tiles. Otherwise each tile's cells lie
        # together, so that its runs are long and workers share no cache lines.
        if not load.sharded:
            members = [sorted(j for lane in lanes for j in lane.features) for lanes in tiles]
            ids = np.concatenate([*members, *parts])
        self._set_features(ids, info)
        self.root_feature = int(np.argmax(info.outputs[ids] < 0))  # the same on every shard

        self._owners: list[np.ndarray] = []
        self._tiles: list[np.ndarray] = []
        self._tile_of = np.zeros(len(ids), np.int64)
        for lanes in tiles:
            self._add_dense_tile(lanes)
        for part in parts:
            self._add_sparse_tile(self._positions[part], implied[part], shares[part].sum())
        self.tiles = np.frombuffer(bytearray().join(self._tiles), kernels.TILE)
        self._make_runs(info.outputs[ids], binned.has_missing[ids], load.n_workers)

    def _reuse(self, ids: list[int], recipe: Hashable, make: Callable[[], Item]) -> Item:
        """What the recipe makes from some features, from the cache if they are all shared."""
        if not self._binned.shared[ids].all():
            return make()
        return self._binned.cache.get((recipe, *ids), make)

    def _lanes(self, ids: np.ndarray, n_bins: np.ndarray, max_codes: int) -> list[Lane]:
        """Those of shared features come first, so that the others spoil the fewest tiles."""
        lanes, shared = list[Lane](), self._binned.shared[ids]
        for part in ids[shared].tolist(), ids[~shared].tolist():
            if part:
                columns = {j: self.bins.dense[j] for j in part}
                make = partial(make_lanes, columns, n_bins, max_codes, self._n_threads)
                lanes += self._reuse(part, ("lanes", max_codes), make)
        return lanes

    def _set_features(self, ids: np.ndarray, info: FeatureInfo) -> None:
        cells = segment_offsets(info.n_bins[ids])
        self.n_cells = int(cells[-1])
        self.features = features = np.zeros(len(ids), kernels.FEATURE)
        features["number"], features["column"] = ids, info.columns[ids]
        features["cell"], features["n_bins"] = cells[:-1], info.n_bins[ids]
        features["categorical"], features["monotone"] = info.categorical[ids], info.monotone[ids]
        features["mean_channel"], features["implied_bin"] = info.mean_channels[ids], -1
        self._positions = np.zeros(len(info.n_bins), np.int64)
        self._positions[ids] = np.arange(len(ids))

    def _add_tile(self, members: np.ndarray, **fields: int | np.ndarray) -> None:
        tile = np.zeros((), kernels.TILE)
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                self._owners.append(value)
                value = address(value)
            tile[name] = value
        self._tile_of[members] = len(self._tiles)
        self._tiles.append(tile)

    def _is_wide(self, lane: Lane) -> bool:
        """Whether it is a feature of many levels, which may have far more cells than others."""
        at = self._positions[lane.features[0]]
        return bool(lane.codes.itemsize > 1 and self.features["categorical"][at])

    def _add_dense_tile(self, lanes: list[Lane]) -> None:
        # Bundles need the total, which is read from the first lane. A tree never skips a bundle.
        lanes = sorted(lanes, key=lambda lane: (self._is_wide(lane), len(lane.features) == 1))
        features, width = self.features, len(lanes) - sum(map(self._is_wide, lanes))
        lane_cells = kernels.BYTE_LANE_CELLS
        if self.bins.code_size > 1 and width:
            lane_cells = (max(len(lane.bins) for lane in lanes[:width]) + 7) // 8 * 8 + 4
        starts = segment_offsets(
            np.array([lane_cells] * width + [len(lane.bins) for lane in lanes[width:]])
        )
        n_cells, links = int(starts[-1]), [np.empty((0, 2), np.int64)]
        for position, lane in enumerate(lanes):
            members = self._positions[lane.features]
            if len(members) == 1:
                features["source"][members] = starts[position]
                continue
            sources = n_cells + segment_offsets(features["n_bins"][members])
            implied = [np.bincount(bins).argmax() for bins in lane.bins.T]
            features["source"][members], features["implied_bin"][members] = sources[:-1], implied
            code, member = np.nonzero(lane.bins != implied)
            targets = sources[member] + lane.bins[code, member]
            links.append(np.column_stack([starts[position] + code, targets]))
            n_cells = int(sources[-1])
        columns = [part for lane in lanes for part in _in_parts(lane.codes, self.bins.dtype)]
        row_size = 1 << (len(columns) - 1).bit_length()  # so that no row crosses a cache line
        ids = [j for lane in lanes for j in lane.features]
        pack = partial(kernels.pack_tile, columns, row_size, self._n_threads)
        self._add_tile(
            self._positions[ids],
            row_work=len(lanes),
            codes=self._reuse(ids, ("dense tile", *(len(lane.features) for lane in lanes)), pack),
            width=width,
            n_wide=len(lanes) - width,
            wide_cells=starts[width:],
            row_size=row_size,
            lane_cells=lane_cells,
            n_cells=n_cells,
            total_cells=len(lanes[0].bins) if len(ids) > len(lanes) else 0,
            links=np.concatenate(links).astype(np.int32),
            n_links=sum(map(len, links)),
        )

    def _add_sparse_tile(self, members: np.ndarray, implied: np.ndarray, per_row: float) -> None:
        # Cell 0 takes every row, which gives the total that implies the commonest bins.
        sources = kernels.SPARSE_CHUNK + segment_offsets(self.features["n_bins"][members])
        self.features["source"][members] = sources[:-1]
        self.features["implied_bin"][members] = implied
        # Rows are filled a block at a time, in cache, unless finding each column's part costs more.
        block_rows = min(max(4096, int(32 * len(members) / (per_row + 1e-3))), self.bins.n_rows + 1)
        features = self.features[members]
        pack = partial(
            kernels.pack_sparse_tile, self.bins, features, sources[-1], block_rows, self._n_threads
        )
        starts, cells = self._reuse(features["number"].tolist(), "sparse tile", pack)
        work = int(SPARSE_ROW_COST + SPARSE_ENTRY_COST * per_row)
        self._add_tile(
            members, row_work=work, codes=cells, starts=starts, n_cells=sources[-1], total_cells=1
        )

    def _make_runs(self, outputs: np.ndarray, has_missing: np.ndarray, n_workers: int) -> None:
        features, size = self.features, min(RUN_CELLS, self.n_cells // n_workers + 1)
        alike = np.array(
            [
                self._tile_of,
                features["monotone"],
                features["mean_channel"],
                features["cell"] // size,
            ]
        )
        alone, numbers = features["categorical"] != 0, features["number"]
        breaks = (alike[:, 1:] != alike[:, :-1]).any(axis=0) | alone[1:] | alone[:-1]
        breaks |= numbers[1:] < numbers[:-1]  # within a run, the first of equal splits wins
        bounds = np.concatenate([[0], np.flatnonzero(breaks) + 1, [len(features)]])
        order = np.lexsort([self._tile_of[bounds[:-1]], outputs[bounds[:-1]]])
        first, stop = bounds[:-1][order], bounds[1:][order]
        self.runs = runs = np.zeros(len(first), kernels.RUN)
        runs["first"], runs["stop"], runs["output"] = first, stop, outputs[first]
        runs["cell"] = features["cell"][first]
        runs["has_missing"] = np.logical_or.reduceat(has_missing, bounds[:-1])[order]
        runs["n_cells"] = np.add.reduceat(features["n_bins"], bounds[:-1])[order]
        shapes = np.array(
            [features["n_bins"], features["implied_bin"], features["source"] - features["cell"]]
        )
        changes = np.append(0, (shapes[:, 1:] != shapes[:, :-1]).any(axis=0).cumsum())
        runs["uniform"] = (changes[first] == changes[stop - 1]) & (shapes[1, first] >= 0)
        runs["work"] = (runs["n_cells"] + 16) * np.where(alone[first], 8, 1)
        tiles, owners = self.tiles, self._tile_of[first]
        np.maximum.at(tiles["stop_run"], owners, np.arange(1, len(runs) + 1))
        tiles["first_run"] = tiles["stop_run"] - np.bincount(owners)  # since its runs lie together
        tiles["scan_work"] = np.bincount(owners, runs["work"])
        self.row_work = int(tiles["row_work"][runs["output"][tiles["first_run"]] <= 0].sum())


def _share_out(lanes: list[Lane], code_size: int, load: Load) -> list[list[Lane]]:
    """The lanes of each dense tile."""
    sizes = np.array([lane.codes.itemsize // code_size for lane in lanes], np.int64)
    starts, total = segment_offsets(sizes)[:-1], int(sizes.sum())
    # A lane of two codes may stick out past its tile's even share.
    spare = -(-total // (TILE_BYTES - 1)) if total > max(len(lanes), TILE_BYTES) else 0
    n_tiles = load.dense_tiles(total + spare, code_size)
    bounds = np.searchsorted(starts, [total * t // max(n_tiles, 1) for t in range(n_tiles + 1)])
    return [lanes[start:stop] for start, stop in pairwise(bounds) if start < stop]


def _in_parts(codes: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    """Columns of the given type, which side by side have the bytes of the codes."""
    if codes.dtype == dtype:
        return [np.ascontiguousarray(codes)]
    parts = codes.view(dtype).reshape(len(codes), codes.itemsize // dtype.itemsize)
    return [np.ascontiguousarray(part) for part in parts.T]


def _skewed(lanes: list[Lane], has_sparse_tile: bool) -> dict[int, tuple[int, float]]:
    """Features that are quicker in a sparse tile: the commonest bin, and the share outside it."""
    cost = 0 if has_sparse_tile else SPARSE_ROW_COST
    found = {}
    for lane in lanes if len(lanes) > cost else ():
        if len(lane.features) == 1 and len(lane.codes):
            counts = np.bincount(lane.codes[:: len(lane.codes) // 500 + 1])
            share = 1 - counts.max() / counts.sum()
            if SPARSE_ENTRY_COST * share < 1:
                found[lane.features[0]] = int(counts.argmax()), share
                cost -= 1 - SPARSE_ENTRY_COST * share
    return found if cost < 0 else {}


def _deal(
    ids: np.ndarray, shares: np.ndarray, n_bins: np.ndarray, implied: np.ndarray, load: Load
) -> list[np.ndarray]:
    """Each sparse tile's features, dealt out so that both entries and cells are even.

    Features of one shape lie together, so that loops over their bins are predictable.
    """
    cells = int(n_bins[ids].sum()) * load.n_planes
    # Each tile has a cost for each row. But the fewer they are, the more workers share each one,
    # and all of those flush all of its cells.
    cell_work = CELL_COST * cells / max(load.rows, 1)
    balanced = round((load.n_workers * cell_work / SPARSE_ROW_COST) ** 0.5)
    affordable = int(SPARSE_ENTRY_COST * shares[ids].sum() + cell_work) // SPARSE_ROW_COST
    for_cache, for_size = cells // SPARSE_TILE_CELLS, cells // MOST_SPARSE_CELLS + 1
    n_tiles = min(max(min(balanced, max(load.n_workers, for_cache)), for_size), affordable)
    n_tiles = min(n_tiles // load.n_workers * load.n_workers or n_tiles or 1, len(ids))
    dealt = ids[np.argsort(shares[ids], kind="stable")]
    parts = [dealt[t::n_tiles] for t in range(n_tiles)]
    return [part[np.lexsort([part, implied[part], n_bins[part]])] for part in parts]


def _both_directions(groups: list[set[int]], n_columns: int) -> list[np.ndarray]:
    """Each group's columns and each column's groups, as offsets and members."""
    offsets = segment_offsets(np.array([len(group) for group in groups]))
    columns = np.array([column for group in groups for column in sorted(group)], np.int64)
    shape = len(groups), n_columns
    by_column = sparse.csr_array((np.ones(len(columns)), columns, offsets), shape).tocsc()
    return [offsets, columns, by_column.indptr.astype(np.int64), by_column.indices.astype(np.int64)]
