# Building a leaf's histogram and finding its best split, with the work spread over the team.


cdef inline double* histogram_of(const Growth* g, int64_t leaf) noexcept nogil:
    check_index(g.leaves[leaf].slot, g.n_slots)
    return g.pool + g.leaves[leaf].slot * g.layout.n_channels * g.layout.n_cells


cdef inline double* partial_of(const Growth* g, int64_t row_group) noexcept nogil:
    if row_group == 0:
        return histogram_of(g, g.leaf)
    check_index(row_group - 1, g.n_partials)
    return g.partials + (row_group - 1) * g.layout.n_channels * g.layout.n_cells


cdef inline bint in_use(const Growth* g, const Run* run) noexcept nogil:
    return run.output < 0 or run.output == g.output


cdef inline bint scans_run(const Growth* g, int worker, const Run* run) noexcept nogil:
    return in_use(g, run) and (
        share(g.scan_work, worker, g.team) <= run.work < share(g.scan_work, worker + 1, g.team))


cdef int64_t tiles_in_use(const Growth* g) noexcept nogil:
    cdef int64_t t, n = 0
    for t in range(g.layout.n_tiles):
        n += in_use(g, g.layout.runs + g.layout.tiles[t].first_run)
    return n


cdef void arrange_workers(Growth* g, int64_t n_rows) noexcept nogil:
    """Choose a grid of row groups by tile groups. Each row group costs a histogram to merge."""
    cdef int64_t rows, tiles, n_tiles = tiles_in_use(g)
    cdef double flush_rows = 2. * g.layout.n_cells * max(g.layout.n_classes, 1) / g.row_work
    cdef double merge_rows = flush_rows * n_tiles / min(g.team, g.layout.n_runs)  # for each group
    cdef double each, cost, least = INFINITY
    for tiles in range(1, min(g.team, n_tiles) + 1):
        each = blocks_in(n_tiles, tiles)
        rows = max(1, min(g.team // tiles, g.n_partials + 1, <int64_t> sqrt(each * n_rows / merge_rows)))
        cost = each * (n_rows / <double> rows + flush_rows) + merge_rows * rows * (rows > 1)
        if cost < least:
            least, g.row_groups, g.tile_groups = cost, rows, tiles


cdef void build_tiles(Growth* g, int worker, bint then_scan) noexcept nogil:
    """The worker's part of the grid."""
    cdef int64_t row_group = worker // g.tile_groups, tile_group = worker % g.tile_groups
    if row_group >= g.row_groups:
        return
    cdef int64_t t, r, seen = 0, n = local_rows(g, g.leaf)
    cdef const Tile* tile
    cdef RowRange node = RowRange(
        g.rows, segments_of(g, g.leaf), g.team, share(n, row_group, g.row_groups),
        share(n, row_group + 1, g.row_groups))
    cdef Accumulator acc = Accumulator(
        &g.layout, &g.quantiser, totals_of(g, g.leaf), g.workers[worker].cells,
        g.workers[worker].prefix, partial_of(g, row_group), g.column_mask)
    for t in range(g.layout.n_tiles):
        tile = g.layout.tiles + t
        if not in_use(g, g.layout.runs + tile.first_run):
            continue
        if seen % g.tile_groups == tile_group:
            accumulate_tile(&acc, tile, &node)
            for r in range(tile.first_run, tile.stop_run if then_scan else 0):
                finish_run(g, worker, g.layout.runs + r)
        seen += 1


cdef void accumulate_task(Growth* g, int worker) noexcept nogil:
    build_tiles(g, worker, False)


cdef inline void merge_run(Growth* g, const Run* run) noexcept nogil:
    cdef int64_t group
    for group in range(1, g.row_groups):
        combine(&g.layout, run, totals_of(g, g.leaf), partial_of(g, 0), partial_of(g, group), 1)


cdef void merge_task(Growth* g, int worker) noexcept nogil:
    cdef int64_t r
    for r in range(g.layout.n_runs):
        if scans_run(g, worker, g.layout.runs + r):
            merge_run(g, g.layout.runs + r)


cdef void build_histogram(Growth* g, int64_t leaf) noexcept nogil:
    """From the leaf's rows. Unless it is needed sooner, as much as can be is left to the scan."""
    cdef bint needed_sooner = g.n_splits == 0 or g.sum_shards != NULL
    cdef int64_t n = local_rows(g, leaf)
    g.leaf = leaf
    arrange_workers(g, n)
    g.scan_builds = g.tile_groups == g.team and not needed_sooner
    if not g.scan_builds:
        run(g, accumulate_task,
            n * g.row_work + 2 * g.layout.n_cells if g.row_groups * g.tile_groups > 1 else 0)
    if needed_sooner:
        run(g, merge_task, (g.row_groups - 1) * g.layout.n_cells)
        g.row_groups = 1


cdef bint can_split(const Growth* g, int64_t leaf) noexcept nogil:
    cdef const double* totals = totals_of(g, leaf)
    cdef double heaviest = 0, weight = weight_of(&g.layout, totals)
    cdef int64_t channel
    for channel in range(FIRST_CLASS, FIRST_CLASS + g.layout.n_classes):
        heaviest = max(heaviest, totals[channel])
    return (
        g.n_splits + 1 < g.limits.max_leaves and g.leaves[leaf].depth < g.limits.max_depth
        and totals[COUNT] >= max(g.limits.min_split_rows, 2 * g.limits.min_leaf_rows)
        and weight >= 2 * g.scorer.min_weight and heaviest < weight)


cdef bint path_within(const Growth* g, int64_t split, int64_t group) noexcept nogil:
    cdef int64_t i
    while split >= 0:
        for i in range(g.interactions.group_offsets[group], g.interactions.group_offsets[group + 1]):
            if g.interactions.group_columns[i] == g.ancestors[split].column:
                break
        else:
            return False
        split = g.ancestors[split].parent
    return True


cdef inline bint restricts_columns(const Growth* g) noexcept nogil:
    return (g.column_mask != NULL or g.interactions.group_offsets != NULL
            or g.limits.level_share < 1 or g.limits.column_share < 1)


cdef int64_t draw_columns(Growth* g, int64_t n, double share, uint64_t seed) noexcept nogil:
    """Move a sample of the first n of `column_list` to its front, and return the sample's size."""
    cdef int64_t* columns = g.column_list
    cdef const double* weights = g.column_weights
    cdef int64_t i, j, size = min(n, max(1, <int64_t> ceil(share * n - 1e-9)))
    cdef double point, total = 0
    for i in range(n if weights != NULL else 0):
        total += weights[columns[i]]
    for i in range(size if share < 1 else 0):
        j = i + mix(seed, i) % (n - i)
        if weights != NULL:
            j, point = i, total * (mix(seed, i) >> 11) / 9007199254740992.
            while j < n - 1 and point >= weights[columns[j]]:
                point -= weights[columns[j]]
                j += 1
            total -= weights[columns[j]]
        columns[i], columns[j] = columns[j], columns[i]
    return size


cdef void allow_columns(Growth* g, int64_t leaf, uint8_t* allowed) noexcept nogil:
    """Those that the leaf's path and the tree's mask permit, then a sample of them."""
    cdef const Interactions* sets = &g.interactions
    cdef int64_t i, j, group, column, n = 0, parent = g.leaves[leaf].parent
    cdef int64_t* columns = g.column_list
    cdef bint free = sets.group_offsets == NULL or parent < 0
    memset(allowed, free, g.n_columns)
    if not free:
        column = g.ancestors[parent].column
        for i in range(sets.column_offsets[column], sets.column_offsets[column + 1]):
            group = sets.column_groups[i]
            if path_within(g, parent, group):
                for j in range(sets.group_offsets[group], sets.group_offsets[group + 1]):
                    allowed[sets.group_columns[j]] = True
    for column in range(g.n_columns):
        columns[n] = column
        n += g.column_mask == NULL or g.column_mask[column] != 0
    j, n = draw_columns(g, n, g.limits.level_share, mix(g.seed, ~g.leaves[leaf].depth)), 0
    for i in range(j):
        columns[n] = columns[i]
        n += allowed[columns[i]] != 0
    memset(allowed, 0, g.n_columns)
    cdef uint64_t seed = mix(g.seed, 2 * (parent + 1) + g.leaves[leaf].side)
    for i in range(draw_columns(g, n, g.limits.column_share, seed)):
        allowed[columns[i]] = True


cdef void finish_run(Growth* g, int worker, const Run* run) noexcept nogil:
    """Finish one run of both histograms, and scan it while it is in cache."""
    cdef Scan* scans = g.workers[worker].scans
    cdef int64_t i
    if not needs_run(&g.layout, g.column_mask, run):
        return
    merge_run(g, run)
    if scans[1].histogram != NULL:
        combine(&g.layout, run, totals_of(g, g.leaf), histogram_of(g, g.sibling),
                histogram_of(g, g.leaf), -1)
    for i in range(2):
        if scans[i].histogram != NULL:
            scan_run(scans + i, run, g.allowed + i * g.n_columns if restricts_columns(g) else NULL)


cdef void scan_task(Growth* g, int worker) noexcept nogil:
    cdef Worker* me = g.workers + worker
    cdef int64_t r, i, leaf
    cdef Scan* scan
    for i in range(2):
        leaf, scan = g.sibling if i else g.leaf, me.scans + i
        scan.scorer, scan.histogram, scan.best.gain, scan.best.feature = &g.scorer, NULL, -1, -1
        if leaf >= 0 and can_split(g, leaf):
            scan.scratch, scan.room = me.scratch, g.room
            scan.histogram, scan.totals = histogram_of(g, leaf), totals_of(g, leaf)
            scan.low, scan.high = g.leaves[leaf].low, g.leaves[leaf].high
            scan.weight = weight_of(&g.layout, scan.totals)
            scan.score = node_score(&g.scorer, scan.totals, scan.low, scan.high)
    if g.scan_builds:
        build_tiles(g, worker, True)
        return
    for r in range(g.layout.n_runs):
        if scans_run(g, worker, g.layout.runs + r):
            finish_run(g, worker, g.layout.runs + r)


cdef bint worth_splitting(const Growth* g, int64_t leaf, Scan* scan) noexcept nogil:
    if scan.best.gain < 0:
        return False
    if scan.best.gain <= 1e-13 * fabs(scan.score):  # rounding error
        scan.best.gain = 0
    if scan.best.gain > g.min_gain:
        return True
    # Class totals show whether a node is pure. Gradients do not, so there only the root may try.
    return g.limits.split_without_gain and g.min_gain == 0 and (
        g.leaves[leaf].depth + 1 < g.limits.max_depth) and (g.layout.n_classes > 0 or g.n_splits == 0)


cdef void find_splits(Growth* g, int64_t built, int64_t sibling) noexcept nogil:
    """Set the best split of the leaf just built, and of a sibling that holds its parent's histogram.

    `best_feature` is -1 for a leaf that should stay one.
    """
    cdef int64_t i, worker, leaf
    cdef Scan* scan
    cdef const Candidate* other
    g.leaf, g.sibling = built, sibling
    for i in range(2 if restricts_columns(g) else 0):
        leaf = sibling if i else built
        if leaf >= 0:
            allow_columns(g, leaf, g.allowed + i * g.n_columns)
    run(g, scan_task, g.scan_work * g.layout.n_channels * g.row_groups
        + g.scan_builds * local_rows(g, built) * g.row_work)
    for i in range(2 if sibling >= 0 else 1):
        leaf, scan = sibling if i else built, g.workers[0].scans + i
        for worker in range(1, g.team):
            other = &g.workers[worker].scans[i].best
            if beats(scan, other.gain, other.feature):
                scan.best = other[0]
        if worth_splitting(g, leaf, scan):
            g.leaves[leaf].best_feature = scan.best.feature
            describe_split(scan, &g.leaves[leaf].best, g.leaf_sets + leaf * g.set_bytes,
                           totals_of(g, leaf) + g.layout.n_channels)
