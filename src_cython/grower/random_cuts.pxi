# Random thresholds: each node tries one cut of each feature, drawn from all of the feature's bins
# and not only from those that hold its rows. The features still compete by their gains.
#
# Uses base/common, grower/layout, grower/split.


cdef inline int64_t random_cut(const Scan* scan, int64_t f, int64_t n_cuts) noexcept nogil:
    return mix(scan.seed, scan.scorer.layout.features[f].number) % <uint64_t> n_cuts


cdef void forbid_all_but_one(Scan* scan, int64_t f, int64_t n) noexcept nogil:
    """Among the n cells that were just scored."""
    cdef int64_t i, kept = random_cut(scan, f, max(n, 1))
    for i in range(n):
        scan.scratch[i] = scan.scratch[i] if i == kept else -1.


cdef void scan_random_threshold(Scan* scan, int64_t f) noexcept nogil:
    """Missing values may go to either side of it, or be all that is on its left."""
    cdef const Layout* layout = scan.scorer.layout
    cdef const Feature* feature = layout.features + f
    cdef const double* sums = scan.histogram + feature.cell
    cdef double* without_missing = scan.scratch + 4 * scan.room
    cdef bint has_missing = sums[0] > 0
    cdef int64_t channel, n_cuts = feature.n_bins - 2 + has_missing
    if n_cuts < 1 or not holds(layout, scan.totals, feature.mean_channel):
        return
    cdef int64_t found, bin = feature.n_bins - 2 - random_cut(scan, f, n_cuts)
    cdef double gain
    if bin == 0:  # missing values have no order, so no constraint applies
        score_cells(scan, sums, layout.n_cells, 1, 0)
        found = best_scored(scan, 1, &gain)
    else:
        found = best_cell(scan, sums + bin, layout.n_cells, 1, feature, &gain)
    if found == 0:
        propose(scan, gain, f, bin, True)
    if not has_missing:
        return
    for channel in range(layout.n_channels):
        if holds(layout, scan.totals, channel):
            without_missing[channel] = sums[channel * layout.n_cells + bin] - sums[channel * layout.n_cells]
    if best_cell(scan, without_missing, 1, 1, feature, &gain) == 0:
        propose(scan, gain, f, bin, False)
