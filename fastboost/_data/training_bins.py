"""The bins that one fit grows its trees on, from raw rows or from a Dataset."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from .. import _kernels as kernels
from .binned_table import BinnedTable
from .binning import Bins
from .cutting import fit_bins
from .edges import EdgeFinder, Edges
from .features import Features
from .fit_cache import FitCache
from .schema import Schema
from .table import Table
from .targets import Targets


@dataclass
class TrainingBins:
    """A Dataset's bins are read where they lie, so they may hold other rows than the fit's."""

    edges: Edges
    bins: Bins
    has_missing: np.ndarray  # for each feature, whether it may have missing values
    rows: np.ndarray | None  # the fit's rows of `bins`, ascending; None for all
    shared: np.ndarray  # for each feature, whether its bins are the same in every fit
    cache: FitCache  # for what is made from shared features alone


@dataclass
class TrainingRows:
    """Some rows of a table, and how their features are to be binned."""

    table: Table
    rows: np.ndarray | None
    held: np.ndarray | None  # for validation; the edges see these rows too
    schema: Schema
    targets: Targets
    max_bins: int
    sample_size: int | None
    thresholds: Mapping[int, np.ndarray] = field(default_factory=dict)  # of the earlier stages

    @contextmanager
    def binned(self) -> Iterator[TrainingBins]:
        """The bins, whose cache is this fit's to use until the block ends."""
        n_features = len(self.schema.columns)
        if not isinstance(self.table, BinnedTable):
            shared = np.zeros(n_features, bool)
            yield TrainingBins(*self._fit(np.arange(n_features)), None, shared, FitCache())
            return
        part = self.table if self.rows is None else self.table.take(self.rows)
        if part.edges.limited(part.numeric, self.thresholds) is not part.edges:
            raise ValueError(
                "This Dataset's bins would give the model too many thresholds on one column. Make "
                "it with the fitted model as its reference."
            )
        shared = np.isin(self.schema.columns, part.numeric)
        shared[list(self.schema.encoded)] = False
        own_ids = np.flatnonzero(~shared)
        finder = self._finder(np.arange(n_features))
        finder.fix(part.numeric, part.edges.keys, part.edges.n_bins - 1)
        has_missing = np.zeros(n_features, bool)
        # This exchanges with other shards, so it must not wait for the cache or hold it.
        if len(own_ids):
            own_edges, own_bins, has_missing[own_ids] = self._fit(own_ids)
            finder.fix(own_ids, own_edges.keys, own_edges.n_bins - 1)
        edges = finder.edges()
        most_bins = edges.n_bins[self.schema.native_levels == 0].max(initial=0)
        bins = Bins.empty(part.whole.n_rows, n_features, most_bins)
        with part.cache.next_fit():
            numeric, numeric_missing = part.cache.get(
                ("bins", bins.code_size), lambda: self._bin_numeric(part.whole, bins.code_size)
            )
            bins.borrow(numeric, part.numeric)
            has_missing[part.numeric] |= numeric_missing
            if len(own_ids):
                nearest = slice(None) if part.rows is None else _nearest(part.rows, bins.n_rows)
                for at, feature in enumerate(own_ids.tolist()):
                    codes = own_bins.codes_of(at)[nearest]
                    dtype = np.promote_types(bins.dtype, codes.dtype)
                    bins.set_dense(feature, codes.astype(dtype, copy=False))
            yield TrainingBins(edges, bins, has_missing, part.rows, shared, part.cache)

    def _finder(self, ids: np.ndarray) -> EdgeFinder:
        kinds = self.schema.kinds[self.schema.columns[ids]]
        return EdgeFinder(kinds, self.max_bins, self.targets.team)

    def _fit(self, ids: np.ndarray) -> tuple[Edges, Bins, np.ndarray]:
        """Find edges for some features, and bin them."""
        table, schema, n_threads = self.table, self.schema, self.targets.team.n_threads
        features = schema.features(table, ids, self.rows, self.targets, n_threads)

        def reread(rows: np.ndarray | None) -> Features:
            if rows is self.rows:
                return features
            if table.sparse is not None:
                others = schema.features(table, ids, rows, n_threads=n_threads)
                return replace(others, dense=features.dense)
            return replace(features, rows=rows, n_rows=table.n_rows if rows is None else len(rows))

        levels, finder = schema.native_levels[ids], self._finder(ids)
        found, bins, missing = fit_bins(
            features, levels, finder, reread, self.held, self.sample_size, table.n_rows
        )
        if (edges := found.limited(ids, self.thresholds)) is not found:
            bins = Bins.of(features, edges, n_threads)
        return edges, bins, missing

    def _bin_numeric(self, table: BinnedTable, code_size: int) -> tuple[Bins, np.ndarray]:
        """All rows of a Dataset's numeric columns, and whether each may have missing values."""
        features = Schema(table.kinds, table.times, {}).features(table, table.numeric)
        bins = Bins(table.n_rows, code_size, np.zeros(len(table.numeric), kernels.BIN_COLUMN))
        # Binning reports its findings only by edges that have values.
        edges = replace(table.edges, values=np.full_like(table.edges.keys, kernels.MISSING_KEY))
        findings = bins.fill(features, edges, self.targets.team.n_threads)
        return bins, findings & kernels.Finding.MISSING_VALUE > 0


def _nearest(rows: np.ndarray, n_rows: int) -> np.ndarray:
    """For each row of a table, the position in `rows` of itself or else of a neighbour.

    Trees never count the other rows. With a neighbour's bins they do not mislead the layout either.
    """
    steps = np.zeros(n_rows, np.intp)
    steps[rows[1:]] = 1
    return steps.cumsum(out=steps)
