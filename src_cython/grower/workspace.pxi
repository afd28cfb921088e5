# The grower's memory, and its interface to Python.

# What a stage's trees are grown from, and where they go.
cdef struct StageData:
    const float* stats
    const float* odds
    const uint8_t* row_mask
    const uint8_t* column_masks
    uint64_t seed
    Split* splits
    uint8_t* sets
    double* totals
    int32_t* row_leaves


cdef int64_t grow_output(Growth* g, const StageData* stage, int64_t tree) noexcept nogil:
    """The number of splits, or a negated Outcome."""
    g.output, g.seed, g.row_mask = tree, mix(stage.seed, tree), stage.row_mask
    g.column_mask = NULL if stage.column_masks == NULL else stage.column_masks + tree * g.n_columns
    g.stats = g.quantiser.stats = stage.stats + 2 * tree * g.n_rows
    g.quantiser.sampler = Sampler(stage.odds, g.seed, g.limits.first_row)
    if stage.odds != NULL:
        g.quantiser.sampler.odds += 2 * tree
    g.splits, g.row_leaves = stage.splits + tree * g.capacity, stage.row_leaves + tree * g.n_rows
    g.sets = stage.sets + tree * g.capacity * g.set_bytes
    cdef int outcome = grow_tree(g, stage.totals + tree * g.capacity * g.layout.n_channels)
    return g.n_splits if outcome == GROWN else -outcome


cdef collect_sets(const Growth* g, const StageData* stage, const int64_t* n_splits, int64_t n_trees):
    """The sets of all trees, one after another. The splits then point into these."""
    cdef int64_t tree, s, n_blocks = 0
    cdef Split* split
    for tree in range(n_trees):
        for s in range(n_splits[tree]):
            n_blocks += stage.splits[tree * g.capacity + s].set_blocks
    result = empty((n_blocks, SET_BLOCK), np.uint8)
    cdef uint8_t* sets = bytes_of(result, n_blocks * SET_BLOCK)
    n_blocks = 0
    for tree in range(n_trees):
        for s in range(n_splits[tree]):
            split = stage.splits + tree * g.capacity + s
            memcpy(sets + n_blocks * SET_BLOCK,
                   set_of(split, stage.sets + tree * g.capacity * g.set_bytes),
                   split.set_blocks * SET_BLOCK)
            split.set_start = n_blocks
            n_blocks += split.set_blocks
    return result


cdef int call_shards(void* owner, void* words, int64_t n) noexcept with gil:
    cdef Grower grower = <Grower> owner
    cdef const Growth* g = grower.workspaces
    cdef int64_t i, size = 1 if words != NULL else g.layout.n_channels * g.layout.n_cells
    cdef double* packed
    try:
        message = np.empty(n * size, np.int64 if words != NULL else np.float64)
        packed = doubles(message, n * size)
        for i in range(n):
            memcpy(packed + i * size, <double*> words + i if words != NULL
                   else histogram_of(g, g.searches[i].leaf), 8 * size)
        with np.errstate(all="ignore"):  # stale channels hold anything
            message = grower.shards.sum(message)
        packed = doubles(message, n * size)
        for i in range(n):
            memcpy(<double*> words + i if words != NULL else histogram_of(g, g.searches[i].leaf),
                   packed + i * size, 8 * size)
    except BaseException as error:
        grower.error = error
        return 1
    return 0


cdef class Grower:
    """Grows the n_trees trees of each stage on one table.

    The first n_apart go to one thread each, in a workspace of its own. The team shares each of the
    others, in the first workspace. The histogram pools stay within about pool_bytes in all.
    """

    cdef Growth template
    cdef Growth* workspaces
    cdef int n_workspaces, max_team
    cdef int64_t n_trees, n_apart, pool_bytes, tile_cells
    cdef object table, shards, error, memory, splits, sets, totals, column_weights
    cdef readonly object row_leaves

    def __init__(
        self, table, dict limits, int64_t n_classes, int64_t n_trees, int64_t n_apart, shards,
        int max_threads, int64_t pool_bytes, column_weights=None,
    ):
        cdef Growth* g = &self.template
        self.table, self.shards, self.n_trees, self.pool_bytes = table, shards, n_trees, pool_bytes
        g.layout = Layout(
            <const Feature*> data_of(table.features, sizeof(Feature), len(table.features)),
            <const Run*> data_of(table.runs, sizeof(Run), len(table.runs)),
            <const Tile*> data_of(table.tiles, sizeof(Tile), len(table.tiles)),
            len(table.runs), len(table.tiles), table.n_cells, 1 + (n_classes or 2),
            table.bins.code_size, n_classes)
        g.bins, g.limits = bins_of(table.bins), limits
        g.n_rows = g.bins.n_rows if table.rows is None else len(table.rows)
        g.table_rows = <const uint32_t*> int32s(table.rows, g.n_rows)
        g.n_columns, g.row_work, g.scan_work = table.n_columns, table.row_work, table.scan_work
        g.room = (table.runs["n_cells"].max() + 7) // 8 * 8
        most_bins = table.features["n_bins"][table.features["categorical"] != 0].max(initial=0)
        g.set_bytes = SET_BLOCK * blocks_in(most_bins, 8 * SET_BLOCK)
        g.monotone = table.features["monotone"].any()
        self.column_weights = column_weights
        if column_weights is not None:
            g.column_weights = doubles(column_weights, g.n_columns)
        if table.interactions is not None:
            a, b, c, d = table.interactions
            g.interactions = Interactions(
                int64s(a, len(a)), int64s(b, len(b)), int64s(c, g.n_columns + 1), int64s(d, len(b)))
        if not shards.alone:
            g.sum_shards, g.owner = call_shards, <void*> self
        self.tile_cells = table.tiles["n_cells"].max()
        if self.tile_cells * max(n_classes, 1) >= 2 ** 31:
            raise MemoryError(f"{n_classes} classes with {self.tile_cells} bins are too many.")
        self.n_apart, self.n_workspaces = n_apart, max(1, min(max_threads, n_apart))
        self.max_team = max_threads if n_apart < n_trees else 1
        self.row_leaves = np.empty((n_trees, g.n_rows), np.int32)
        self.allocate(min(g.limits.max_leaves, 1024))

    cdef void* reserve(self, int64_t count, int64_t item_size) except NULL:
        # A spare cache line keeps threads' memory apart.
        self.memory.append(aligned_zeros(count * item_size + 64, np.uint8))
        return data_of(self.memory[-1], 1, count * item_size + 64)

    cdef allocate(self, int64_t capacity):
        cdef Growth* g
        cdef int i, worker, team
        cdef int64_t n_channels = self.template.layout.n_channels
        cdef int64_t size = n_channels * self.template.layout.n_cells
        cdef int64_t affordable = self.pool_bytes // (8 * size * self.n_workspaces)
        self.memory = []
        self.template.capacity = capacity
        self.splits = np.zeros((self.n_trees, capacity), SPLIT)
        self.sets = np.zeros(self.n_trees * capacity * self.template.set_bytes, np.uint8)
        self.totals = np.zeros((self.n_trees, capacity, n_channels))
        self.workspaces = <Growth*> self.reserve(self.n_workspaces, sizeof(Growth))
        for i in range(self.n_workspaces):
            g, team = self.workspaces + i, 1 if i else self.max_team
            g[0] = self.template
            g.n_slots = max(2, min(capacity, affordable))
            g.n_partials = min(team - 1, max(1, affordable))
            g.leaves = <Leaf*> self.reserve(capacity, sizeof(Leaf))
            g.leaf_sets = <uint8_t*> self.reserve(capacity, g.set_bytes)
            g.ancestors = <Ancestor*> self.reserve(capacity, sizeof(Ancestor))
            g.totals = <double*> self.reserve(capacity * 2 * n_channels, 8)
            g.segments = <Segment*> self.reserve(capacity * team, sizeof(Segment))
            g.queue = <int64_t*> self.reserve(capacity, 8)
            g.searches = <Search*> self.reserve(capacity, sizeof(Search))
            g.rows = <uint32_t*> self.reserve(g.n_rows, 4)
            g.marks = <uint8_t*> self.reserve(g.bins.n_rows, 1)
            if g.table_rows != NULL:
                g.table_stats = <float*> self.reserve(g.bins.n_rows, 8)
            g.pool = <double*> self.reserve(g.n_slots * size, 8)
            g.free_slots = <int64_t*> self.reserve(g.n_slots, 8)
            g.partials = <double*> self.reserve(g.n_partials * size, 8)
            g.allowed = <uint8_t*> self.reserve(2 * g.n_columns, 1)
            g.column_list = <int64_t*> self.reserve(g.n_columns, 8)
            g.workers = <Worker*> self.reserve(team, sizeof(Worker))
            for worker in range(team):
                g.workers[worker].cells = self.reserve(self.tile_cells * (n_channels - 1), 8)
                g.workers[worker].prefix = self.reserve(g.room, sizeof(Pair))
                g.workers[worker].scratch = <double*> self.reserve(g.room * (4 + n_channels), 8)
                if g.limits.samples:
                    g.workers[worker].leaf_sums = <int64_t*> self.reserve(
                        capacity * LEAF_COPIES * LEAF_WORDS, 8)

    def grow(self, stats, row_mask, odds, column_mask, uint64_t seed, int n_threads):
        """Grow a tree for each row of `stats`, on the rows and columns in the optional masks.

        `column_mask` has a row for each tree. So has `odds`, which a grower that samples by
        gradient takes instead of a mask of rows. Its totals are still those of all rows.

        Returns the splits, their sets, where each tree's splits start, and the totals of each
        leaf. `row_leaves` then holds every row's leaf in each tree.
        """
        cdef int64_t tree, n = self.template.n_rows, capacity = self.template.capacity
        if (odds is not None) != self.template.limits.samples or (
                odds is not None and (row_mask is not None or self.template.layout.n_classes)):
            raise ValueError("Odds are for a grower that samples gradients, and replace a mask.")
        cdef StageData stage = StageData(
            floats(stats, 2 * n * self.n_trees), floats(odds, 2 * self.n_trees), bytes_of(row_mask, n),
            bytes_of(column_mask, self.n_trees * self.template.n_columns), seed,
            <Split*> data_of(self.splits, sizeof(Split), self.n_trees * capacity),
            bytes_of(self.sets, len(self.sets)),
            doubles(self.totals, self.totals.size), int32s(self.row_leaves, n * self.n_trees))
        cdef Split* splits = stage.splits
        cdef double* totals = stage.totals
        offsets = np.zeros(self.n_trees + 1, np.int64)
        cdef int64_t* sizes = int64s(offsets, self.n_trees + 1) + 1
        cdef int64_t n_channels = self.template.layout.n_channels
        cdef int outcome, outer = min(n_threads, self.n_workspaces)
        cdef int64_t apart = self.n_apart if outer > 1 else 0
        for tree in range(outer):
            self.workspaces[tree].team, self.workspaces[tree].stalls = 1, 0
        with nogil:
            for tree in prange(apart, num_threads=outer, schedule="dynamic"):
                sizes[tree] = grow_output(self.workspaces + threadid(), &stage, tree)
            self.workspaces.team = min(n_threads, self.max_team)
            for tree in range(apart, self.n_trees):
                sizes[tree] = grow_output(self.workspaces, &stage, tree)
                if sizes[tree] < 0:
                    break
        outcome = -offsets.min()
        if outcome == NO_ROOM:
            self.allocate(min(self.template.limits.max_leaves, 4 * capacity))
            return self.grow(stats, row_mask, odds, column_mask, seed, n_threads)
        if outcome == NOT_FINITE:
            raise ValueError("The gradients of the loss are not finite. Try a lower learning_rate.")
        if outcome == SHARDS_FAILED:
            raise self.error
        sets = collect_sets(&self.template, &stage, sizes, self.n_trees)
        for tree in range(1, self.n_trees):
            sizes[tree] += sizes[tree - 1]
            memmove(splits + sizes[tree - 1], splits + tree * capacity,
                    (sizes[tree] - sizes[tree - 1]) * sizeof(Split))
            memmove(totals + (sizes[tree - 1] + tree) * n_channels, totals + tree * capacity * n_channels,
                    (sizes[tree] - sizes[tree - 1] + 1) * n_channels * 8)
        cdef int64_t n_splits = sizes[self.n_trees - 1]
        return (self.splits.ravel()[:n_splits].copy(), sets, offsets,
                self.totals.reshape(-1, n_channels)[:n_splits + self.n_trees].copy())
