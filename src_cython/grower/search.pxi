# Building a leaf's histogram and finding its best split, with the work spread over the team.
# The job of each task here is a Search.
#
# Uses base/common, forest/tree, grower/layout, grower/histogram, grower/split, grower/random_cuts,
# grower/levels, grower/growth, grower/shards, grower/outputs, grower/columns.


cdef inline double* partial_of(const GrowingTree* tree, int64_t leaf, int64_t row_group) noexcept nogil:
    """The histogram that a row group builds. The first group builds the leaf's own."""
    if row_group == 0:
        return histogram_of(tree, leaf)
    check_index(row_group - 1, tree.memory.n_partials)
    return tree.memory.partials + (row_group - 1) * histogram_size(&tree.fit.layout)


cdef inline bint in_use(const GrowingTree* tree, const Run* run) noexcept nogil:
    return run.output < 0 or run.output == tree.output


cdef inline bint scans_run(const GrowingTree* tree, int worker, const Run* run) noexcept nogil:
    """Whether the run falls in the worker's share of a scan."""
    cdef int64_t work = tree.fit.layout.scan_work
    return in_use(tree, run) and (
        share(work, worker, tree.team.size) <= run.work < share(work, worker + 1, tree.team.size))


cdef int64_t tiles_in_use(const GrowingTree* tree) noexcept nogil:
    cdef const Layout* layout = &tree.fit.layout
    cdef int64_t t, n = 0
    for t in range(layout.n_tiles):
        n += in_use(tree, layout.runs + layout.tiles[t].first_run)
    return n


cdef void arrange_workers(const GrowingTree* tree, Search* search, int64_t n_rows) noexcept nogil:
    """Choose the cheapest grid of row groups by tile groups.

    Costs are counted in rows added to one tile. Each row group also costs a histogram to merge.
    """
    cdef const Layout* layout = &tree.fit.layout
    cdef int64_t row_groups, tile_groups, n_tiles = tiles_in_use(tree), n_workers = tree.team.size
    cdef double flush_cost = 2. * layout.n_cells * max(layout.n_classes, 1) / layout.row_work
    cdef double merge_cost = flush_cost * n_tiles / min(n_workers, layout.n_runs)
    cdef double tiles_each, cost, least = INFINITY
    search.row_groups = search.tile_groups = 1
    for tile_groups in range(1, min(n_workers, n_tiles) + 1):
        tiles_each = blocks_in(n_tiles, tile_groups)
        row_groups = max(1, min(
            n_workers // tile_groups, tree.memory.n_partials + 1,
            <int64_t> sqrt(tiles_each * n_rows / merge_cost)))
        cost = tiles_each * (n_rows / <double> row_groups + flush_cost)
        if row_groups > 1:
            cost += merge_cost * row_groups
        if cost < least:
            least, search.row_groups, search.tile_groups = cost, row_groups, tile_groups


cdef inline void merge_run(const GrowingTree* tree, const Search* search, const Run* run) noexcept nogil:
    cdef int64_t group
    for group in range(1, search.row_groups):
        combine(&tree.fit.layout, run, totals_of(tree, search.leaf), histogram_of(tree, search.leaf),
                partial_of(tree, search.leaf, group), 1)


cdef void scan_run(Scan* scan, const Run* run, const uint8_t* allowed) noexcept nogil:
    """`allowed` has a flag for each column, or is NULL to allow all."""
    cdef const Feature* features = scan.scorer.layout.features
    cdef int64_t f, first = run.first, stop
    while first < run.stop:
        stop = run.stop
        if allowed != NULL:
            stop = first + 1
            while stop < run.stop and allowed[features[stop].column] == allowed[features[first].column]:
                stop += 1
        if allowed == NULL or allowed[features[first].column]:
            if features[first].categorical:
                scan_levels(scan, first)
            elif scan.scorer.random_cuts:
                for f in range(first, stop):
                    scan_random_threshold(scan, f)
            else:
                scan_ordered(scan, first, stop, run.has_missing)
        first = stop


cdef void describe_split(const Scan* scan, Split* split, uint8_t* right_set, double* left) noexcept nogil:
    """Turn the best candidate into a split, and find the totals of its left side."""
    cdef const Feature* feature = scan.scorer.layout.features + scan.best.feature
    memset(split, 0, sizeof(Split))
    split.feature, split.gain = feature.number, scan.best.gain
    if feature.categorical:
        describe_set(scan, split, right_set, left)
    else:
        describe_threshold(scan, split, left)


cdef void finish_run(
    const GrowingTree* tree, const Search* search, Scan* scans, const Run* run
) noexcept nogil:
    """Finish one run of the leaf's and the sibling's histograms, and scan it while it is in cache."""
    cdef const Fit* fit = tree.fit
    cdef int64_t i
    if not needs_run(&fit.layout, tree.column_mask, run):
        return
    merge_run(tree, search, run)
    if scans[1].histogram != NULL:
        combine(&fit.layout, run, totals_of(tree, search.leaf), histogram_of(tree, search.sibling),
                histogram_of(tree, search.leaf), -1)
    for i in range(2):
        if scans[i].histogram != NULL:
            scan_run(scans + i, run,
                     tree.memory.allowed + i * fit.n_columns if restricts_columns(tree) else NULL)


cdef void build_task(const GrowingTree* tree, const void* job, int worker) noexcept nogil:
    """Build the worker's part of the grid."""
    cdef const Search* search = <const Search*> job
    cdef int64_t row_group = worker // search.tile_groups, tile_group = worker % search.tile_groups
    if row_group >= search.row_groups:
        return
    cdef const Layout* layout = &tree.fit.layout
    cdef Worker* me = tree.team.workers + worker
    cdef int64_t t, r, seen = 0, n = local_rows(tree, search.leaf)
    cdef const Tile* tile
    cdef RowRange node = RowRange(
        tree.memory.rows, segments_of(tree, search.leaf), tree.team.size,
        share(n, row_group, search.row_groups), share(n, row_group + 1, search.row_groups))
    cdef Accumulator acc = Accumulator(
        layout, &tree.quantiser, totals_of(tree, search.leaf), me.cells, me.prefix,
        partial_of(tree, search.leaf, row_group), tree.column_mask)
    for t in range(layout.n_tiles):
        tile = layout.tiles + t
        if not in_use(tree, layout.runs + tile.first_run):
            continue
        if seen % search.tile_groups == tile_group:
            if layout.leaf_width > 1:
                accumulate_outputs(tree, &acc, tile, &node)
            else:
                accumulate_tile(&acc, tile, &node)
            if search.scan_builds:
                for r in range(tile.first_run, tile.stop_run):
                    finish_run(tree, search, me.scans, layout.runs + r)
        seen += 1


cdef void merge_task(const GrowingTree* tree, const void* job, int worker) noexcept nogil:
    cdef const Layout* layout = &tree.fit.layout
    cdef int64_t r
    for r in range(layout.n_runs):
        if scans_run(tree, worker, layout.runs + r):
            merge_run(tree, <const Search*> job, layout.runs + r)


cdef Search build_histogram(const GrowingTree* tree, int64_t leaf, int64_t sibling) noexcept nogil:
    """Start a search by building the leaf's histogram from its rows.

    As much as possible is left for `find_splits`, which then needs fewer parallel regions. But the
    histogram is finished here at the root, whose totals come from it, and for a sum over shards.
    """
    cdef const Layout* layout = &tree.fit.layout
    cdef bint finish_now = tree.n_splits == 0 or is_sharded(tree)
    cdef int64_t work, n = local_rows(tree, leaf)
    cdef Search search
    search.leaf, search.sibling = leaf, sibling
    arrange_workers(tree, &search, n)
    search.scan_builds = search.tile_groups == tree.team.size and not finish_now
    if not search.scan_builds:
        work = (n * layout.row_work + 2 * layout.n_cells) * layout.leaf_width
        run_task(tree, build_task, &search, work if search.row_groups * search.tile_groups > 1 else 0)
    if finish_now:
        run_task(tree, merge_task, &search, (search.row_groups - 1) * layout.n_cells)
        search.row_groups = 1
    return search


cdef bint can_split(const GrowingTree* tree, int64_t leaf) noexcept nogil:
    cdef const Limits* limits = &tree.fit.limits
    cdef const double* totals = totals_of(tree, leaf)
    cdef double heaviest_class = 0, weight = weight_of(&tree.fit.layout, totals)
    cdef int64_t channel
    for channel in range(FIRST_CLASS, FIRST_CLASS + tree.fit.layout.n_classes):
        heaviest_class = max(heaviest_class, totals[channel])
    return (
        tree.n_splits + 1 < limits.max_leaves and tree.memory.leaves[leaf].depth < limits.max_depth
        and totals[COUNT] >= max(limits.min_split_rows, 2 * limits.min_leaf_rows)
        and weight >= 2 * tree.scorer.min_weight and heaviest_class < weight)


cdef void start_scan(
    const GrowingTree* tree, int64_t leaf, double* scratch, double* level_scratch, Scan* scan
) noexcept nogil:
    """The scan gets no histogram if there is no such leaf, or if it cannot be split."""
    scan.scorer, scan.histogram, scan.best.gain, scan.best.feature = &tree.scorer, NULL, -1, -1
    if leaf >= 0 and can_split(tree, leaf):
        scan.scratch, scan.room = scratch, tree.fit.layout.run_cells
        start_level_search(scan, level_scratch)
        scan.histogram, scan.totals = histogram_of(tree, leaf), totals_of(tree, leaf)
        scan.low, scan.high = tree.memory.leaves[leaf].low, tree.memory.leaves[leaf].high
        scan.value, scan.seed = tree.memory.leaves[leaf].value, ~seed_of(tree, tree.memory.leaves + leaf)
        scan.weight = weight_of(&tree.fit.layout, scan.totals)
        if tree.fit.layout.leaf_width > 1:
            scan.output_bounds = bounds_of(tree, leaf)
            scan.score = vector_score(scan)
        elif tree.scorer.smoothing > 0:  # what a split that parts off no rows would score
            scan.score = value_score(
                shrink(scan.totals[GRADIENT], tree.scorer.l1), scan.weight + tree.scorer.l2, 0,
                value_below(&tree.scorer, scan.totals, scan.value, scan.low, scan.high))
        else:
            scan.score = node_score(&tree.scorer, scan.totals, scan.low, scan.high)


cdef void scan_task(const GrowingTree* tree, const void* job, int worker) noexcept nogil:
    cdef const Search* search = <const Search*> job
    cdef const Layout* layout = &tree.fit.layout
    cdef Worker* me = tree.team.workers + worker
    cdef int64_t r
    start_scan(tree, search.leaf, me.scratch, me.level_scratch[0], me.scans)
    start_scan(tree, search.sibling, me.scratch, me.level_scratch[1], me.scans + 1)
    if search.scan_builds:
        build_task(tree, search, worker)
        return
    for r in range(layout.n_runs):
        if scans_run(tree, worker, layout.runs + r):
            finish_run(tree, search, me.scans, layout.runs + r)


cdef bint worth_splitting(const GrowingTree* tree, const Leaf* leaf, Scan* scan) noexcept nogil:
    if scan.best.gain < 0:
        return False
    if scan.best.gain <= 1e-13 * fabs(scan.score):  # so small a gain is rounding error
        scan.best.gain = 0
    if scan.best.gain > tree.min_gain:
        return True
    # Class totals show whether a node is pure. Gradients do not, so with them only the root may try.
    return (
        tree.fit.limits.split_without_gain and tree.min_gain == 0
        and leaf.depth + 1 < tree.fit.limits.max_depth
        and (tree.fit.layout.n_classes > 0 or tree.n_splits == 0))


cdef void keep_best_split(const GrowingTree* tree, int64_t number, int which) noexcept nogil:
    """Give leaf `number` the best split that any worker's scan `which` found, if it is worth making."""
    cdef Leaf* leaf = tree.memory.leaves + number
    cdef Scan* scan = tree.team.workers[0].scans + which
    cdef const Candidate* other
    cdef int worker
    for worker in range(1, tree.team.size):
        other = &tree.team.workers[worker].scans[which].best
        if beats(scan, other.gain, other.feature):
            scan.best = other[0]
    if worth_splitting(tree, leaf, scan):
        leaf.best_feature = scan.best.feature
        describe_split(scan, &leaf.best, tree.memory.leaf_sets + number * tree.fit.set_bytes,
                       totals_of(tree, number) + tree.fit.layout.n_channels)


cdef void find_splits(const GrowingTree* tree, const Search* search) noexcept nogil:
    """Finish a search, which sets the best splits of its leaf and of its sibling."""
    cdef const Layout* layout = &tree.fit.layout
    cdef const Workspace* memory = tree.memory
    cdef int64_t work = layout.scan_work * layout.n_channels * search.row_groups
    if search.scan_builds:
        work += local_rows(tree, search.leaf) * layout.row_work * layout.leaf_width
    if restricts_columns(tree):
        allow_columns(tree, memory.leaves + search.leaf, memory.allowed)
        if search.sibling >= 0:
            allow_columns(tree, memory.leaves + search.sibling, memory.allowed + tree.fit.n_columns)
    run_task(tree, scan_task, search, work)
    keep_best_split(tree, search.leaf, 0)
    if search.sibling >= 0:
        keep_best_split(tree, search.sibling, 1)
