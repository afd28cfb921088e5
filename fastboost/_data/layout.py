"""Where each feature lies: in the tiles that rows are read from, and in a node's histogram."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .. import _kernels as kernels
from .binning import Bins
from .bundling import Lane, make_lanes
from .features import address, segment_offsets, segment_positions

TILE_BYTES = 32
RUN_CELLS = 512
SPARSE_TILE_CELLS = 16384  # whose packed cells stay in the second-level cache
DENSE_SHARE = 0.25  # of stored entries, from which a sparse column is quicker as a dense one


@dataclass
class FeatureInfo:
    """One entry for each feature of the table."""

    n_bins: np.ndarray
    columns: np.ndarray
    categorical: np.ndarray
    monotone: np.ndarray
    outputs: np.ndarray  # the only tree of a stage that may use it, or -1


class Layout:
    """The `usable` features of a table, arranged for kernels.Grower."""

    def __init__(
        self,
        bins: Bins,
        info: FeatureInfo,
        usable: np.ndarray,
        interactions: list[set[int]] | None,
        max_codes: int,
        n_threads: int,
    ) -> None:
        self.bins = bins
        self.n_columns = int(info.columns.max()) + 1
        self.interactions = _both_directions(interactions, self.n_columns) if interactions else None
        # The root's totals are read from a feature that every tree uses, so one must remain.
        ids = np.flatnonzero(usable) if (usable & (info.outputs < 0)).any() else None
        ids = np.union1d(0, np.flatnonzero(usable)) if ids is None else ids
        cells = segment_offsets(info.n_bins[ids])
        self.n_cells = int(cells[-1])
        self.features = features = np.zeros(len(ids), kernels.FEATURE)
        features["number"], features["column"] = ids, info.columns[ids]
        features["cell"], features["n_bins"] = cells[:-1], info.n_bins[ids]
        features["categorical"], features["monotone"] = info.categorical[ids], info.monotone[ids]
        features["implied_bin"] = -1

        self._owners: list[np.ndarray] = []
        self._tiles: list[np.ndarray] = []
        self._tile_of = np.zeros(len(ids), np.int64)
        self.row_work = 0
        stored = bins.columns[ids]
        is_sparse = (stored["rows"] != 0) & (stored["length"] < DENSE_SHARE * bins.n_rows)
        outputs = info.outputs[ids]
        for output in np.unique(outputs[~is_sparse]):
            members = np.flatnonzero(~is_sparse & (outputs == output)).tolist()
            columns = {f: self._dense_column(int(ids[f])) for f in members}
            limit = max_codes if bins.code_size == 1 else 0
            lanes = make_lanes(columns, features["n_bins"], limit, n_threads)
            n_tiles = -(-len(lanes) * bins.code_size // TILE_BYTES)
            for t in range(n_tiles):
                start, stop = len(lanes) * t // n_tiles, len(lanes) * (t + 1) // n_tiles
                self._add_dense_tile(lanes[start:stop], n_threads)
            self.row_work += len(lanes) if output <= 0 else 0
        if is_sparse.any():
            self._add_sparse_tiles(np.flatnonzero(is_sparse), n_threads)
        self.tiles = np.stack(self._tiles)
        self._make_runs(outputs)

    def _dense_column(self, feature: int) -> np.ndarray:
        bins = self.bins
        if feature not in bins.dense:
            codes = np.full(bins.n_rows, bins.columns["default_bin"][feature], bins.dtype)
            rows, stored = self._stored_entries(np.array([feature]))
            codes[rows] = stored
            bins.set_dense(feature, codes)
        return bins.dense[feature]

    def _stored_entries(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bins = self.bins
        assert bins.sparse_starts is not None
        assert bins.sparse_rows is not None and bins.sparse_codes is not None
        at = segment_positions(bins.sparse_starts[features], bins.columns["length"][features])
        return bins.sparse_rows[at], bins.sparse_codes[at]

    def _add_tile(self, members: np.ndarray, **fields: int | np.ndarray) -> None:
        tile = np.zeros((), kernels.TILE)
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                self._owners.append(value)
                value = address(value)
            tile[name] = value
        self._tile_of[members] = len(self._tiles)
        self._tiles.append(tile)

    def _add_dense_tile(self, lanes: list[Lane], n_threads: int) -> None:
        features = self.features
        lane_cells = kernels.BYTE_LANE_CELLS
        if self.bins.code_size > 1:
            lane_cells = (max(len(lane.bins) for lane in lanes) + 7) // 8 * 8 + 4
        n_cells, links = len(lanes) * lane_cells, [np.empty((0, 2), np.int64)]
        for position, lane in enumerate(lanes):
            if len(lane.features) == 1:
                features["source"][lane.features] = position * lane_cells
                continue
            sources = n_cells + segment_offsets(features["n_bins"][lane.features])
            implied = [np.bincount(bins).argmax() for bins in lane.bins.T]
            features["source"][lane.features] = sources[:-1]
            features["implied_bin"][lane.features] = implied
            code, member = np.nonzero(lane.bins != implied)
            targets = sources[member] + lane.bins[code, member]
            links.append(np.column_stack([position * lane_cells + code, targets]))
            n_cells = int(sources[-1])
        row_size = 1 << (len(lanes) - 1).bit_length()  # so that no row crosses a cache line
        self._add_tile(
            np.concatenate([lane.features for lane in lanes]),
            codes=kernels.pack_tile([lane.codes for lane in lanes], row_size, n_threads),
            width=len(lanes),
            row_size=row_size,
            lane_cells=lane_cells,
            n_cells=n_cells,
            total_cells=len(lanes[0].bins),
            links=np.concatenate(links).astype(np.int32),
            n_links=sum(map(len, links)),
            n_bundles=len(links) - 1,
        )

    def _add_sparse_tiles(self, members: np.ndarray, n_threads: int) -> None:
        features, n_rows = self.features, self.bins.n_rows
        stored = self.bins.columns[features["number"][members]]
        features["implied_bin"][members] = stored["default_bin"]
        per_row = int(stored["length"].sum()) // n_rows + 1
        self.row_work += 2 * per_row
        # Each tile costs every row an offset, so there must be enough entries to share out.
        n_tiles = min(per_row // 32, features["n_bins"][members].sum() // SPARSE_TILE_CELLS)
        n_tiles = max(1, min(n_tiles // n_threads * n_threads or n_tiles, len(members)))
        work = np.cumsum(stored["length"] + 1)
        cuts = np.searchsorted(work, np.arange(1, n_tiles) * work[-1] // n_tiles)
        parts = [part for part in np.split(members, cuts) if len(part)]

        def by_rows(part: np.ndarray) -> sparse.csr_array:
            # Cell 0 takes every row, which gives the total that implies the default bins.
            sources = features["source"][part] = 1 + segment_offsets(features["n_bins"][part])[:-1]
            lengths = self.bins.columns["length"][features["number"][part]]
            rows, codes = self._stored_entries(features["number"][part])
            cells = np.repeat(sources.astype(np.uint32), lengths) + codes
            shape = n_rows, len(part)
            return sparse.csc_array((cells, rows, segment_offsets(lengths)), shape).tocsr()

        for part, rows in zip(parts, kernels.map_threads(by_rows, parts, n_threads), strict=True):
            n_cells = 1 + int(features["n_bins"][part].sum())
            starts = rows.indptr.astype(np.int64)
            self._add_tile(part, codes=rows.data, starts=starts, n_cells=n_cells, total_cells=1)

    def _make_runs(self, outputs: np.ndarray) -> None:
        features = self.features
        alike = np.stack([self._tile_of, features["monotone"], features["cell"] // RUN_CELLS])
        alone = features["categorical"] != 0
        breaks = (alike[:, 1:] != alike[:, :-1]).any(axis=0) | alone[1:] | alone[:-1]
        bounds = np.concatenate([[0], np.flatnonzero(breaks) + 1, [len(features)]])
        order = np.lexsort([self._tile_of[bounds[:-1]], outputs[bounds[:-1]]])
        first, stop = bounds[:-1][order], bounds[1:][order]
        self.runs = runs = np.zeros(len(first), kernels.RUN)
        runs["first"], runs["stop"], runs["output"] = first, stop, outputs[first]
        runs["cell"] = features["cell"][first]
        runs["n_cells"] = np.append(features["cell"], self.n_cells)[stop] - runs["cell"]
        work = (runs["n_cells"] + 16) * np.where(alone[first], 8, 1) * (runs["output"] <= 0)
        runs["work"] = np.cumsum(work) - work + work // 2
        self.scan_work = int(work.sum()) + 1
        tiles, starts, counts = np.unique(
            self._tile_of[first], return_index=True, return_counts=True
        )
        self.tiles["first_run"][tiles], self.tiles["stop_run"][tiles] = starts, starts + counts


def _both_directions(groups: list[set[int]], n_columns: int) -> list[np.ndarray]:
    """Each group's columns and each column's groups, as offsets and members."""
    offsets = segment_offsets(np.array([len(group) for group in groups]))
    columns = np.array([column for group in groups for column in sorted(group)], np.int64)
    shape = len(groups), n_columns
    by_column = sparse.csr_array((np.ones(len(columns)), columns, offsets), shape).tocsc()
    return [offsets, columns, by_column.indptr.astype(np.int64), by_column.indices.astype(np.int64)]
