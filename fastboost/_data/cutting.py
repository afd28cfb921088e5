"""Finding a table's edges while binning its rows, whether those are in memory or in batches."""

from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np

from .. import _kernels as kernels
from .binning import Bins
from .edges import EdgeFinder, Edges, Keys, level_edges, rows_to_sample
from .features import Features


class RowSource(Protocol):
    """Rows that can be read more than once."""

    def sample(self, rows: np.ndarray | None) -> Keys:
        """The keys of some ascending rows, or of all."""

    def all_keys(self) -> Iterable[Keys]:
        """Those of every row that has a say in the edges, in any number of parts."""

    def bin(self, edges: Edges, regions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Bin all rows. Returns each feature's kernels.Finding, and the values in the regions."""


def cut(
    source: RowSource,
    counted: np.ndarray | None,
    n_rows: int,
    finder: EdgeFinder,
    sample_size: int | None = None,
) -> np.ndarray:
    """Find edges from a sample, bin the rows by them, and correct them by what that found.

    Of the n_rows, only those `counted` have a say. The source's bins are then right but for the
    finder's regions, and for the features that are returned, which must be binned again.
    """
    n_counted = n_rows if counted is None else len(counted)
    picks = rows_to_sample(n_counted, finder.max_bins, finder.team.shards, sample_size)
    rows = counted if picks is None else picks if counted is None else counted[picks]
    finder.find(source.sample(rows), n_counted)
    findings, found = source.bin(finder.edges(inspected=True), finder.regions)
    return finder.correct(findings, found, source.all_keys)


class _RowsInMemory:
    def __init__(
        self,
        features: Features,
        is_ordered: np.ndarray,
        finder: EdgeFinder,
        reread: Callable[[np.ndarray | None], Features],
        held: np.ndarray | None,
        table_rows: int,
    ) -> None:
        self._features, self._is_ordered, self._finder = features, is_ordered, finder
        self._reread, self._held, self.counted = reread, held, features.rows
        self.n_rows = features.n_rows
        if held is not None and features.rows is not None:
            self.n_rows += len(held)
            if self.n_rows == table_rows:
                self.counted = None
            else:  # a stable sort merges the two ascending runs
                self.counted = np.sort(np.concatenate([features.rows, held]), kind="stable")

    def sample(self, rows: np.ndarray | None) -> Keys:
        # Rows beyond a sample may bring values that need more bins.
        self._least_bins = 0 if rows is self.counted else self._finder.max_bins + 1
        return Keys.of(self._reread(rows))

    def all_keys(self) -> Iterable[Keys]:
        return [Keys.of(self._reread(self.counted))]

    def bin(self, edges: Edges, regions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        most_bins = edges.n_bins[self._is_ordered].max(initial=self._least_bins)
        n_threads = self._finder.team.n_threads

        def bin_part(features: Features) -> tuple[Bins, np.ndarray, np.ndarray]:
            bins = Bins.empty(features.n_rows, len(self._is_ordered), most_bins)
            findings = bins.fill(features, edges, n_threads)
            return bins, findings, bins.collect(features, regions, n_threads)

        self.bins, self.findings, self.found = bin_part(self._features)
        if self._held is None:
            return self.findings, self.found
        _, findings, found = bin_part(self._reread(self._held))
        self.findings |= findings
        return self.findings, np.append(self.found, found)


def fit_bins(
    features: Features,
    native_levels: np.ndarray,
    finder: EdgeFinder,
    reread: Callable[[np.ndarray | None], Features],
    held: np.ndarray | None = None,
    sample_size: int | None = None,
    table_rows: int = 0,
) -> tuple[Edges, Bins, np.ndarray]:
    """The edges, the features' bins, and whether each feature has missing values.

    Edges also see the rows `held` out for validation, so that they do not depend on the split.
    `reread` gives the same features for other rows of the table, which has `table_rows`.
    """
    team = finder.team
    for j in np.flatnonzero(native_levels):
        keys = level_edges(native_levels[j])
        finder.fix(np.array([j]), keys, np.array([len(keys)]))
    rows = _RowsInMemory(features, native_levels == 0, finder, reread, held, table_rows)
    changed = cut(rows, rows.counted, rows.n_rows, finder, sample_size)
    edges = finder.edges()
    rows.bins.revise(edges, finder.regions, rows.found, team.n_threads)
    if len(changed):
        rows.bins.fill(features, edges, team.n_threads, changed)
    missing = rows.findings.astype(np.int64) & kernels.Finding.MISSING_VALUE
    return edges, rows.bins, team.shards.sum(missing) > 0
