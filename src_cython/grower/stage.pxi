# The grower's interface to Python. It owns the memory, and shares a stage's trees among threads.
#
# Uses base/common, base/sums, binning/bins, forest/tree, grower/layout, grower/sampling, grower/quantiser,
# grower/histogram, grower/split, grower/levels, grower/schedule, grower/growth, grower/team,
# grower/shards, grower/labels, grower/batch, grower/grower.

cdef enum:
    POOL_SHARES = 16
    PARTIAL_BYTES = 1 << 20  # for each worker, but at least one partial histogram

# What a stage's trees are grown from, and where they go. Each tree has room for `capacity` leaves.
cdef struct StageData:
    const float* stats
    const Odds* odds
    const uint8_t* row_masks
    int64_t mask_stride  # between two trees' masks of rows, or 0 if they share one
    const uint8_t* column_masks
    uint64_t seed
    uint64_t odds_seed
    int64_t capacity
    Split* splits
    uint8_t* sets
    double* totals
    int32_t* row_leaves
    const double* class_units
    Carry* carries  # one for each tree, or NULL


cdef int64_t grow_output(
    const Fit* fit, const Workspace* memory, Team* team, const StageData* stage, int64_t output
) noexcept nogil:
    """Grow one of the stage's trees. Returns its number of splits, or a negated Outcome."""
    cdef GrowingTree tree
    memset(&tree, 0, sizeof(tree))
    tree.fit, tree.memory, tree.team = fit, memory, team
    tree.output, tree.seed = output, mix(stage.seed, output)
    if stage.row_masks != NULL:
        tree.row_mask = stage.row_masks + output * stage.mask_stride
    if stage.column_masks != NULL:
        tree.column_mask = stage.column_masks + output * fit.n_columns
    tree.stats = tree.quantiser.stats = stage.stats + 2 * output * fit.n_rows
    if stage.odds != NULL and stage.odds[output].gradient > 0:
        tree.quantiser.sampler = Sampler(
            stage.odds + output, mix(stage.odds_seed, output), fit.limits.first_row)
    tree.class_units = offset_or_null(stage.class_units, output * fit.layout.n_classes)
    cdef bint whole = tree.row_mask == NULL and tree.column_mask == NULL
    if whole and stage.carries != NULL and stage.class_units != NULL:
        tree.carry = stage.carries + output
    tree.splits = stage.splits + output * stage.capacity
    tree.sets = stage.sets + output * stage.capacity * fit.set_bytes
    tree.row_leaves = stage.row_leaves + output * fit.n_rows
    cdef int outcome = grow_tree(&tree, stage.totals + output * stage.capacity * fit.layout.n_channels)
    return tree.n_splits if outcome == GROWN else -outcome


cdef collect_sets(const StageData* stage, int64_t set_bytes, const int64_t* n_splits, int64_t n_trees):
    """The sets of all trees, one after another. The splits then point into these."""
    cdef int64_t tree, s, n_blocks = 0
    cdef Split* split
    for tree in range(n_trees):
        for s in range(n_splits[tree]):
            n_blocks += stage.splits[tree * stage.capacity + s].set_blocks
    result = empty((n_blocks, SET_BLOCK), np.uint8)
    cdef uint8_t* sets = bytes_of(result, n_blocks * SET_BLOCK)
    n_blocks = 0
    for tree in range(n_trees):
        for s in range(n_splits[tree]):
            split = stage.splits + tree * stage.capacity + s
            memcpy(sets + n_blocks * SET_BLOCK,
                   set_of(split, stage.sets + tree * stage.capacity * set_bytes),
                   split.set_blocks * SET_BLOCK)
            split.set_start = n_blocks
            n_blocks += split.set_blocks
    return result


cdef void close_gaps(
    const StageData* stage, int64_t n_channels, const int64_t* offsets, int64_t n_trees
) noexcept nogil:
    """Move each tree's splits and totals up to those of the tree before it."""
    cdef int64_t tree, n_splits
    for tree in range(1, n_trees):
        n_splits = offsets[tree + 1] - offsets[tree]
        memmove(stage.splits + offsets[tree], stage.splits + tree * stage.capacity, n_splits * sizeof(Split))
        memmove(stage.totals + (offsets[tree] + tree) * n_channels,
                stage.totals + tree * stage.capacity * n_channels, (n_splits + 1) * n_channels * 8)


cdef Layout layout_of(table, int64_t n_classes, int64_t leaf_width) except *:
    return Layout(
        features=<const Feature*> data_of(table.features, sizeof(Feature), len(table.features)),
        runs=<const Run*> data_of(table.runs, sizeof(Run), len(table.runs)),
        tiles=<const Tile*> data_of(table.tiles, sizeof(Tile), len(table.tiles)),
        n_runs=len(table.runs), n_tiles=len(table.tiles), n_cells=table.n_cells,
        n_channels=1 + (n_classes or 2 * leaf_width), code_size=table.bins.code_size,
        n_classes=n_classes, leaf_width=leaf_width,
        run_cells=8 * blocks_in(table.runs["n_cells"].max(), 8), tile_cells=table.tiles["n_cells"].max(),
        root_feature=table.root_feature, row_work=table.row_work)


cdef class Grower:
    """Grows the n_trees trees of each stage on one table.

    The first n_apart go to one thread each, in a workspace of its own. The team shares each of the
    others, in the first workspace. The histogram pools take about pool_bytes in all, or so much for
    every POOL_SHARES workspaces.

    With a leaf_width above 1, a stage has one tree, which takes so many rows of statistics.
    """

    cdef Fit fit
    cdef Workspace* workspaces
    cdef Team* teams  # one for each workspace
    cdef Carry* carries  # one for each tree, if they can be kept
    cdef int n_workspaces, max_team
    cdef int64_t n_trees, n_apart, pool_bytes
    cdef ShardLink shard_link
    cdef object table, table_mask, column_weights, arrays  # the structs point into these
    cdef object splits, sets, totals
    cdef readonly object row_leaves

    def __init__(
        self, table, dict limits, int64_t n_classes, int64_t n_trees, int64_t n_apart, shards,
        int max_threads, int64_t pool_bytes, column_weights=None, int64_t leaf_width=1,
    ):
        cdef Fit* fit = &self.fit
        self.table, self.column_weights, self.shard_link = table, column_weights, ShardLink(shards)
        fit.layout = layout_of(table, n_classes, leaf_width)
        fit.bins = bins_of(table.bins)
        fit.limits = limits
        if leaf_width > 1 and (n_classes or n_trees > 1 or fit.limits.samples):
            raise ValueError("Vector leaves are for one tree a stage, on gradients that are not sampled.")
        fit.n_rows = fit.bins.n_rows if table.rows is None else len(table.rows)
        fit.table_rows = <const uint32_t*> int32s(table.rows, fit.n_rows)
        if table.rows is not None:
            self.table_mask = np.zeros(fit.bins.n_rows, bool)
            self.table_mask[table.rows] = True
            fit.table_mask = bytes_of(self.table_mask, fit.bins.n_rows)
        fit.n_columns = table.n_columns
        fit.column_weights = doubles(column_weights, fit.n_columns)
        most_bins = table.features["n_bins"][table.features["categorical"] != 0].max(initial=0)
        fit.set_bytes = SET_BLOCK * blocks_in(most_bins, 8 * SET_BLOCK)
        fit.discounts_chance = most_bins > FREE_LEVELS
        fit.monotone = table.features["monotone"].any()
        if table.interactions is not None:
            group_offsets, columns, column_offsets, groups = table.interactions
            fit.interactions = Interactions(
                int64s(group_offsets, len(group_offsets)), int64s(columns, len(columns)),
                int64s(column_offsets, fit.n_columns + 1), int64s(groups, len(columns)))
        fit.choice_bytes = 64 * blocks_in(sizeof(Choice) + 8 * fit.layout.n_channels + fit.set_bytes, 64)
        fit.row_cost, fit.node_cost = fit.layout.row_work * leaf_width, 2 * histogram_size(&fit.layout)
        if shards.alone:  # so few rows are summed sooner than a histogram returns from memory
            fit.rebuilt_rows = 0.2 * fit.node_cost / max(fit.row_cost, 1)
        else:
            fit.shard_link = <void*> self.shard_link
            fit.row_cost = shards.max(fit.row_cost * fit.n_rows / fit.limits.total_rows / max_threads)
            fit.node_cost *= 16  # to send the histogram
        if fit.layout.tile_cells * max(n_classes, 1) >= 2 ** 31:
            raise MemoryError(f"{n_classes} classes with {fit.layout.tile_cells} bins are too many.")
        self.n_trees, self.n_apart, self.pool_bytes = n_trees, n_apart, pool_bytes
        self.n_workspaces = max(1, min(max_threads, n_apart))
        self.max_team = max_threads if n_apart < n_trees else 1
        self.row_leaves = np.empty((n_trees, fit.n_rows), np.int32)
        self.allocate(min(fit.limits.max_leaves, 1024))

    cdef void* reserve(self, int64_t count, int64_t item_size, bint zeroed=True) except NULL:
        # A spare cache line keeps threads' memory apart.
        cdef int64_t size = count * item_size + 64 + CACHE_LINE
        self.arrays.append((np.zeros if zeroed else empty)(size, np.uint8))
        cdef uint8_t* start = bytes_of(self.arrays[-1], size)
        return start + (-<int64_t> start & 63)

    cdef allocate(self, int64_t capacity):
        """Make all memory anew, for trees of up to `capacity` leaves."""
        cdef int i, n_workers
        self.arrays = []
        self.splits = np.zeros((self.n_trees, capacity), SPLIT)
        self.sets = np.zeros(self.n_trees * capacity * self.fit.set_bytes, np.uint8)
        self.totals = np.zeros((self.n_trees, capacity, self.fit.layout.n_channels))
        self.workspaces = <Workspace*> self.reserve(self.n_workspaces, sizeof(Workspace))
        self.teams = <Team*> self.reserve(self.n_workspaces, sizeof(Team))
        for i in range(self.n_workspaces):
            n_workers = self.max_team if i == 0 else 1
            self.allocate_workspace(self.workspaces + i, capacity, n_workers)
            self.allocate_batch(self.workspaces + i, n_workers)
            self.teams[i].workers = self.allocate_workers(capacity, n_workers)
        if self.fit.layout.n_classes and self.fit.limits.max_leaves <= 2:
            self.allocate_carries()

    cdef allocate_carries(self):
        cdef int64_t tree, histogram_bytes = 8 * histogram_size(&self.fit.layout)
        cdef bint is_view = self.shard_link.shards.max(self.fit.table_rows != NULL)
        if is_view or self.n_trees * histogram_bytes > self.pool_bytes:
            return
        self.carries = <Carry*> self.reserve(self.n_trees, sizeof(Carry))
        for tree in range(self.n_trees):
            self.carries[tree].histogram = <double*> self.reserve(1, histogram_bytes)
            self.carries[tree].weights = <float*> self.reserve(self.fit.n_rows, 4)
            self.carries[tree].earlier = <float*> self.reserve(self.fit.n_rows, 4)

    cdef allocate_workspace(self, Workspace* memory, int64_t capacity, int n_workers):
        cdef const Fit* fit = &self.fit
        cdef int64_t histogram_bytes = 8 * histogram_size(&fit.layout)
        cdef int64_t width = fit.layout.leaf_width
        cdef int64_t affordable = self.pool_bytes // (histogram_bytes * min(self.n_workspaces, POOL_SHARES))
        memory.capacity, memory.max_batch = capacity, largest_batch(fit, n_workers)
        # Looking ahead may double the nodes. The spare ones keep the workers' segments apart.
        memory.max_nodes = (4 if memory.max_batch > 1 else 2) * capacity + CACHE_LINE // sizeof(Segment)
        memory.n_slots = max(2, min(capacity + min(memory.max_batch - 1, capacity - 2), affordable))
        memory.n_partials = min(max(1, affordable), (n_workers - 1) * max(1, min(
            2 * MAX_ROUNDS, PARTIAL_BYTES // histogram_bytes)))
        memory.nodes = <Node*> self.reserve(memory.max_nodes, sizeof(Node))
        memory.leaves = <Node**> self.reserve(capacity, sizeof(Node*))
        memory.totals = <double*> self.reserve(memory.max_nodes * fit.layout.n_channels, 8)
        memory.choices = <char*> self.reserve(memory.max_nodes, fit.choice_bytes)
        memory.segments = <Segment*> self.reserve(memory.max_nodes * n_workers, sizeof(Segment))
        memory.queue = <Turn*> self.reserve(capacity, sizeof(Turn))
        memory.tiles = <const Tile**> self.reserve(fit.layout.n_tiles, sizeof(Tile*))
        memory.rows = <uint32_t*> self.reserve(fit.n_rows, 4, False)
        memory.marks = <uint8_t*> self.reserve(fit.bins.n_rows * self.table.bins.columns["rows"].any(), 1)
        if fit.table_rows != NULL:
            memory.table_stats = <float*> self.reserve(fit.bins.n_rows * width, 8)
        # Clearing would take one thread milliseconds. Only a sum over shards reads unwritten cells.
        memory.pool = <double*> self.reserve(memory.n_slots, histogram_bytes, fit.shard_link != NULL)
        memory.free_slots = <double**> self.reserve(memory.n_slots, sizeof(double*))
        memory.partials = <double*> self.reserve(memory.n_partials, histogram_bytes, False)
        memory.quantisers = <Quantiser*> self.reserve(width, sizeof(Quantiser))
        memory.noises = <double*> self.reserve(width, 8)
        memory.bounds = <Bounds*> self.reserve(memory.max_nodes * width, sizeof(Bounds))

    cdef allocate_batch(self, Workspace* memory, int n_workers):
        cdef int64_t n_searches = 2 * memory.max_batch, n_parts = MAX_ROUNDS * n_workers
        cdef int64_t n_strips = n_searches * self.fit.layout.n_tiles
        cdef int64_t n_stretches = min(n_strips, n_searches * n_workers)
        memory.turns_ahead = <Turn*> self.reserve(memory.max_nodes, sizeof(Turn))
        memory.batch = <Node**> self.reserve(memory.max_batch, sizeof(Node*))
        memory.searches = <Search*> self.reserve(n_searches, sizeof(Search))
        memory.strips = <Strip*> self.reserve(n_strips, sizeof(Strip))
        memory.schedule.chores = <Chore*> self.reserve(n_strips, sizeof(Chore))
        memory.schedule.pieces = <Piece*> self.reserve(n_strips + n_parts, sizeof(Piece))
        memory.schedule.part_starts = <int64_t*> self.reserve(n_parts + 1, 8)
        memory.findings = <char*> self.reserve(2 * (n_stretches + n_parts), self.fit.choice_bytes)

    cdef Worker* allocate_workers(self, int64_t capacity, int n_workers) except NULL:
        cdef const Layout* layout = &self.fit.layout
        cdef Worker* workers = <Worker*> self.reserve(n_workers, sizeof(Worker))
        cdef int i, scan
        for i in range(n_workers):
            workers[i].cells = self.reserve(layout.tile_cells * (layout.n_channels - 1), 8)
            workers[i].prefix = self.reserve(layout.run_cells, sizeof(Pair))
            workers[i].scratch = <double*> self.reserve(layout.run_cells * (4 + layout.n_channels), 8)
            workers[i].column_list = <int64_t*> self.reserve(self.fit.n_columns, 8)
            for scan in range(2):
                workers[i].allowed[scan] = <uint8_t*> self.reserve(self.fit.n_columns, 1)
                workers[i].level_scratch[scan] = <double*> self.reserve(
                    level_scratch_size(layout.run_cells, layout.n_channels), 8)
            if self.fit.limits.samples:
                workers[i].leaf_sums = <int64_t*> self.reserve(capacity * LEAF_WORDS, 8)
                workers[i].leaf_cells = <Pair*> self.reserve(capacity * LEAF_COPIES, sizeof(Pair))
        return workers

    cdef void grow_outputs(self, const StageData* stage, int n_threads, int64_t* results) noexcept nogil:
        """Write what `grow_output` returns for each tree."""
        cdef int64_t i, tree, n_apart = self.n_apart if n_threads > 1 else 0
        for i in range(self.n_workspaces):
            self.teams[i].size = 1
        # All threads join even if some get no tree, since libgomp would end those that stay out.
        for tree in prange(n_apart, num_threads=n_threads, schedule="dynamic"):
            i = tree if n_apart < n_threads else threadid()
            results[tree] = grow_output(&self.fit, self.workspaces + i, self.teams + i, stage, tree)
        self.teams[0].size, self.teams[0].credit = min(n_threads, self.max_team), FIRST_CREDIT
        for tree in range(n_apart, self.n_trees):
            results[tree] = grow_output(&self.fit, self.workspaces, self.teams, stage, tree)
            if results[tree] < 0:
                break

    def grow(
        self, stats, row_mask, odds, uint64_t odds_seed, column_mask, uint64_t seed, int n_threads,
        class_units=None,
    ):
        """Grow a tree for each row of `stats`, on the rows and columns in the optional masks.

        `column_mask` has a row for each tree, and `row_mask` may. So has `odds`, with which a tree is
        grown on a sample by gradients. Its totals and gains are still those of all rows in the mask.

        Stumps on class weights may have `class_units`: for each tree and class, what a weight of 1 stands
        for. They must lie between 1/2 and 2, and each row must keep its class from call to call.

        Returns the splits, their sets, where each tree's splits start, and the totals of each
        leaf. `row_leaves` then holds every row's leaf in each tree.
        """
        cdef const Fit* fit = &self.fit
        cdef int64_t tree, n = fit.n_rows, n_trees = self.n_trees, capacity = self.workspaces.capacity
        if odds is not None and (fit.layout.n_classes or not fit.limits.samples):
            raise ValueError("Odds are for a grower that samples gradients.")
        if class_units is not None and (not fit.layout.n_classes or fit.limits.max_leaves > 2):
            raise ValueError("Units are for stumps on class weights.")
        cdef int64_t mask_stride = n if row_mask is not None and row_mask.ndim == 2 else 0
        cdef StageData stage = StageData(
            floats(stats, 2 * n * n_trees * fit.layout.leaf_width), <Odds*> floats(odds, 3 * n_trees),
            bytes_of(row_mask, n + mask_stride * (n_trees - 1)), mask_stride,
            bytes_of(column_mask, n_trees * fit.n_columns), seed, odds_seed, capacity,
            <Split*> data_of(self.splits, sizeof(Split), n_trees * capacity),
            bytes_of(self.sets, len(self.sets)), doubles(self.totals, self.totals.size),
            int32s(self.row_leaves, n * n_trees), doubles(class_units, n_trees * fit.layout.n_classes),
            self.carries)
        offset_array = np.zeros(n_trees + 1, np.int64)
        cdef int64_t* offsets = int64s(offset_array, n_trees + 1)
        with nogil:
            self.grow_outputs(&stage, n_threads, offsets + 1)
        cdef int64_t outcome = 0
        for tree in range(n_trees):
            outcome = max(outcome, -offsets[tree + 1])
        if outcome == NO_ROOM:
            self.allocate(min(fit.limits.max_leaves, 4 * capacity))
            return self.grow(stats, row_mask, odds, odds_seed, column_mask, seed, n_threads)
        if outcome == NOT_FINITE:
            raise ValueError("The gradients of the loss are not finite. Try a lower learning_rate.")
        if outcome == SHARDS_FAILED:
            raise self.shard_link.error
        sets = collect_sets(&stage, fit.set_bytes, offsets + 1, n_trees)
        for tree in range(n_trees):
            offsets[tree + 1] += offsets[tree]
        close_gaps(&stage, fit.layout.n_channels, offsets, n_trees)
        cdef int64_t n_splits = offsets[n_trees], n_totals = (n_splits + n_trees) * fit.layout.n_channels
        splits, totals = empty(n_splits, SPLIT), empty((n_splits + n_trees, fit.layout.n_channels))
        memcpy(data_of(splits, sizeof(Split), n_splits), stage.splits, n_splits * sizeof(Split))
        memcpy(doubles(totals, n_totals), stage.totals, 8 * n_totals)
        return splits, sets, offset_array, totals
