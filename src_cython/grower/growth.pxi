# The grower's state, in four parts: the Fit is fixed, a Workspace is memory that tree after tree
# reuses, a Team is the workers, and a GrowingTree is the tree in hand. Workers run tasks, which may
# read the tree, and are told the rest by a job.
#
# Uses base/common, base/sums, binning/bins, forest/tree, grower/layout, grower/quantiser,
# grower/histogram, grower/split.

cpdef enum Order:
    BEST_FIRST = 0
    DEPTH_FIRST = 1  # needs the fewest histograms
    LEVEL_BY_LEVEL = -1  # needs the fewest exchanges between shards

# When a tree may round its rows' statistics to fit narrow cells.
cpdef enum Narrowing:
    NEVER
    IF_ALIKE  # if no Hessian, and hardly any gradient, is far below the mean
    ALWAYS  # for a loss to which rows with small statistics add next to nothing

cpdef enum Outcome:
    GROWN
    NO_ROOM  # the tree needs more leaves than the workspace can hold
    NOT_FINITE
    SHARDS_FAILED

cdef struct Limits:
    int64_t first_row  # the number of this shard's first row, among the rows of all shards
    int64_t total_rows
    int64_t max_leaves
    int64_t max_depth
    int64_t min_leaf_rows
    int64_t min_split_rows
    int64_t min_level_rows
    int64_t min_group_rows
    int64_t one_hot_bins
    int64_t max_left_levels
    double min_weight  # a leaf's weight is its Hessian, or the weight of its classes
    double min_weight_share  # the same limit, as a share of the root's weight
    double min_gain
    double min_gain_per_weight  # the same limit, for each unit of the root's weight
    double l1
    double l2
    double level_l2
    double smoothing
    bint random_cuts
    double level_share  # each depth samples this share of the tree's columns
    double column_share  # each node samples this share of its depth's columns
    bint split_without_gain  # as CART does, to get past symmetric targets such as XOR
    int narrowing
    bint samples  # whether each tree is grown on rows that are sampled by their gradients
    int criterion
    int order

# Groups of columns that may share a path from the root: each group's columns, and each column's groups.
cdef struct Interactions:
    const int64_t* group_offsets
    const int64_t* group_columns
    const int64_t* column_offsets
    const int64_t* column_groups

# What stays the same for a whole fit.
cdef struct Fit:
    Layout layout
    Bins bins
    Limits limits
    Interactions interactions
    int64_t n_rows
    const uint32_t* table_rows  # where each of the fit's rows lies in the bins, or NULL if it uses all
    const uint8_t* table_mask  # the same rows, as a flag for each row of the bins
    int64_t n_columns
    const double* column_weights  # each column's positive odds of being sampled, or NULL
    int64_t set_bytes  # the size of the largest set of bins that a split can have
    bint monotone  # whether any feature has a monotonic constraint
    bint discounts_chance  # whether any feature has so many levels that their noise matters
    void* shard_link  # a ShardLink, or NULL on one machine

cdef struct Leaf:
    Split best
    int64_t best_feature  # its position in the layout, or -1 if the leaf should not be split
    int64_t parent  # the number of a split, or -1 at the root
    int64_t side
    int64_t depth
    int64_t slot  # where its histogram lies in the pool, or -1 if it has none
    double low  # monotonic constraints keep its value between these two
    double high
    double value  # kept only for constraints and smoothing
    double priority

cdef struct Ancestor:
    int64_t parent
    int64_t column

# The job of building one leaf's histogram, and finding the best splits of that leaf and its sibling.
cdef struct Search:
    int64_t leaf
    int64_t sibling  # holds their parent's histogram, from which the leaf's is subtracted; or is -1
    int64_t row_groups  # the workers form a grid of row groups by tile groups
    int64_t tile_groups
    bint scan_builds  # whether each worker has whole tiles, and so scans each as it builds it

# The memory for one tree at a time.
cdef struct Workspace:
    int64_t capacity  # the most leaves that it can hold
    Leaf* leaves
    uint8_t* leaf_sets  # for each leaf, the set of its best split
    double* totals  # for each leaf: its channels, then those of its best split's left side
    Segment* segments  # for each leaf, one segment of `rows` for each worker
    Ancestor* ancestors  # for each split
    int64_t* queue  # a heap of the leaves that can be split
    Search* waiting  # the searches whose histograms have yet to be summed over shards
    uint32_t* rows  # rows of the bins, grouped by leaf
    uint8_t* marks  # scratch for partitioning by a sparse column
    float* table_stats  # with `table_rows`, each row's statistics at its place in the bins
    double* pool  # n_slots histograms
    int64_t n_slots
    int64_t* free_slots
    double* partials  # a histogram for each row group after the first
    int64_t n_partials
    uint8_t* allowed  # for a search's leaf and then its sibling, whether each column may be split
    int64_t* column_list
    # For each output of a tree with vector leaves.
    Quantiser* quantisers
    double* noises
    Bounds* bounds  # in each leaf

# What a worker learns of its rows' statistics. Each pair is for the gradients, then the Hessians.
cdef struct Sizes:
    ExactSum[3] sums  # the third is of the squares of the gradients, or of the classes' weights
    double[2] largest
    double least_hessian

# One worker's own memory.
cdef struct Worker:
    Sizes sizes
    double seconds
    Scan[2] scans
    void* cells
    void* prefix
    double* scratch
    double* level_scratch[2]  # for each scan
    int64_t* leaf_sums

cdef struct Team:
    Worker* workers
    int size
    int stalls

cdef struct GrowingTree:
    const Fit* fit
    const Workspace* memory
    Team* team
    # What it is grown from.
    int64_t output  # its number within the stage
    uint64_t seed
    const float* stats  # a pair for each of the fit's rows
    const uint8_t* row_mask
    const uint8_t* column_mask
    # Its integer units, and the limits in those units.
    Quantiser quantiser
    Scorer scorer
    double[2] bounds  # on the summed sizes of the gradients and Hessians of all rows, sampled or not
    double noise  # as in LevelLimits, but in the units of the statistics
    double gain_unit
    double min_gain
    # How far it has grown.
    Split* splits
    uint8_t* sets  # set_bytes for each split
    int32_t* row_leaves  # the partition uses it as scratch, until the tree is grown
    int64_t n_splits
    int64_t n_queued
    int64_t n_free_slots
    int64_t n_waiting

# A worker without a core stalls each task for a time slice. After this many stalls, the calling
# thread finishes the stage alone.
cdef enum:
    MAX_STALLS = 2

ctypedef void (*Task)(const GrowingTree* tree, const void* job, int worker) noexcept nogil


cdef void run_task(const GrowingTree* tree, Task task, const void* job, int64_t work) noexcept nogil:
    """Call the task once for each worker. If the work is small, this thread makes all the calls."""
    cdef Team* team = tree.team
    cdef int worker
    if team_for(work, team.size) == 1 or team.stalls >= MAX_STALLS:
        for worker in range(team.size):
            task(tree, job, worker)
        return
    cdef double longest = 0, start = openmp.omp_get_wtime()
    for worker in prange(team.size, num_threads=team.size, schedule="static"):
        team.workers[worker].seconds = openmp.omp_get_wtime()
        task(tree, job, worker)
        team.workers[worker].seconds = openmp.omp_get_wtime() - team.workers[worker].seconds
    for worker in range(team.size):
        longest = max(longest, team.workers[worker].seconds)
    team.stalls += openmp.omp_get_wtime() - start - longest > 1e-3


cdef inline double* totals_of(const GrowingTree* tree, int64_t leaf) noexcept nogil:
    check_index(leaf, tree.memory.capacity)
    return tree.memory.totals + 2 * leaf * tree.fit.layout.n_channels


cdef inline Bounds* bounds_of(const GrowingTree* tree, int64_t leaf) noexcept nogil:
    check_index(leaf, tree.memory.capacity)
    return tree.memory.bounds + leaf * tree.fit.layout.leaf_width


cdef inline Segment* segments_of(const GrowingTree* tree, int64_t leaf) noexcept nogil:
    check_index(leaf, tree.memory.capacity)
    return tree.memory.segments + leaf * tree.team.size


cdef inline double* histogram_of(const GrowingTree* tree, int64_t leaf) noexcept nogil:
    cdef int64_t slot = tree.memory.leaves[leaf].slot
    check_index(slot, tree.memory.n_slots)
    return tree.memory.pool + slot * histogram_size(&tree.fit.layout)


cdef inline int64_t local_rows(const GrowingTree* tree, int64_t leaf) noexcept nogil:
    """How many of the leaf's rows are on this shard."""
    cdef const Segment* segments = segments_of(tree, leaf)
    cdef int64_t worker, n = 0
    for worker in range(tree.team.size):
        n += segments[worker].stop - segments[worker].start
    return n


cdef inline bint takes_all_rows(const GrowingTree* tree) noexcept nogil:
    return tree.row_mask == NULL and tree.quantiser.sampler.odds == NULL
