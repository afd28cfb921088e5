"""A least number of rows in each bin."""

from dataclasses import replace

import numpy as np

from .. import _kernels as kernels
from .._parallel.threads import Team
from .binning import Bins
from .edges import Edges
from .features import address, segment_offsets
from .training_bins import TrainingBins


def merge_small_bins(
    binned: TrainingBins, least_rows: np.ndarray, team: Team, in_place: bool
) -> TrainingBins:
    """Merge neighbouring bins until each has its feature's `least_rows` of the fit's rows."""
    edges, bins, mask = binned.edges, binned.bins, None
    if binned.rows is not None:
        mask = np.zeros(bins.n_rows, bool)
        mask[binned.rows] = True
    starts = segment_offsets(edges.n_bins)
    enough = int(least_rows.max())
    counts = team.shards.sum(kernels.count_bins(bins, mask, starts, enough, team.n_threads))
    numbers = kernels.merged_numbers(counts, starts, least_rows)
    n_edges = numbers[starts[1:] - 1]
    changed = n_edges + 1 < edges.n_bins
    if not changed.any():
        return binned
    ids = changed.nonzero()[0]
    merged = bins if in_place else _with_own_codes(bins, ids)
    kernels.renumber_bins(bins, merged, ids, starts, numbers, team.n_threads)
    merged.columns["default_bin"] = numbers[starts[:-1] + bins.columns["default_bin"]]
    # Each feature's first bin has the number 0, and no edge below it.
    still_parts = (numbers[1:] > numbers[:-1])[numbers[1:] > 0]
    edges = Edges(edges.keys[still_parts], segment_offsets(n_edges))
    return replace(binned, edges=edges, bins=merged, shared=binned.shared & ~changed)


def _with_own_codes(bins: Bins, ids: np.ndarray) -> Bins:
    """The same table, in which these features' codes may be overwritten."""
    own = replace(bins, columns=bins.columns.copy(), dense=dict(bins.dense))
    for feature in own.dense.keys() & ids.tolist():
        own.set_dense(feature, bins.dense[feature].copy())
    if bins.sparse_codes is not None:
        own.sparse_codes = bins.sparse_codes.copy()
        is_sparse = own.columns["rows"] != 0
        own.columns["codes"][is_sparse] += address(own.sparse_codes) - address(bins.sparse_codes)
    return own
