# The state of one growing tree, and how its team of workers runs a task.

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
    NO_ROOM  # for so many leaves
    NOT_FINITE
    SHARDS_FAILED

cdef struct Limits:
    int64_t first_row  # this shard's, among all
    int64_t total_rows
    int64_t max_leaves
    int64_t max_depth
    int64_t min_leaf_rows
    int64_t min_split_rows
    int64_t category_rows
    int64_t one_hot_bins
    int64_t max_left_levels
    double min_weight  # of a leaf: its Hessian, or the weight of its classes
    double min_weight_share  # of the root's
    double min_gain
    double min_gain_per_weight  # of the root
    double l1
    double l2
    double level_share  # of the tree's columns, sampled for each depth
    double column_share  # of those, sampled at each node
    bint split_without_gain  # as CART does, to get past symmetric targets such as XOR
    int narrowing
    bint samples  # by gradient
    int criterion
    int order

# Sets of columns that may share a path from the root, listed in both directions.
cdef struct Interactions:
    const int64_t* group_offsets
    const int64_t* group_columns
    const int64_t* column_offsets
    const int64_t* column_groups

cdef struct Leaf:
    Split best
    int64_t best_feature  # in the layout
    int64_t parent  # a split, or -1
    int64_t side
    int64_t depth
    int64_t slot  # its histogram in the pool, or -1
    double low
    double high
    double priority

cdef struct Ancestor:
    int64_t parent
    int64_t column

# One worker's own memory.
cdef struct Worker:
    ExactSum[2] sums
    double[2] largest
    double least_hessian
    double seconds
    Scan[2] scans
    void* cells
    void* prefix
    double* scratch
    int64_t* leaf_sums

# A leaf whose histogram has been built, and a sibling that holds their parent's, or -1.
cdef struct Search:
    int64_t leaf
    int64_t sibling

# Replaces n words by their sums over all shards, or with no words, the searches' histograms.
ctypedef int (*SumShards)(void* owner, void* words, int64_t n) noexcept nogil

cdef struct Growth:
    # Fixed for the fit.
    Layout layout
    Bins bins
    int64_t n_rows  # that the fit uses
    const uint32_t* table_rows  # where each of them lies in the bins, or NULL if they are all
    Limits limits
    Interactions interactions
    int64_t n_columns
    int64_t room  # the cells of the longest run
    int64_t set_bytes  # in the largest set of bins that a split can have
    int64_t row_work  # updates for one row
    int64_t scan_work
    bint monotone
    SumShards sum_shards  # NULL on one machine
    void* owner
    # Memory.
    int64_t capacity  # in leaves
    Leaf* leaves
    uint8_t* leaf_sets  # for each leaf, the set of its best split
    Ancestor* ancestors
    double* totals  # for each leaf: its channels, then those of its best split's left side
    Segment* segments
    int64_t* queue
    Search* searches
    uint32_t* rows
    uint8_t* marks
    float* table_stats  # with `table_rows`: the statistics, at their rows' places in the bins
    double* pool
    int64_t n_slots
    int64_t* free_slots
    double* partials
    int64_t n_partials
    uint8_t* allowed
    int64_t* column_list
    Worker* workers
    # This tree.
    int team
    int stalls
    int64_t output
    uint64_t seed
    const float* stats
    const uint8_t* row_mask
    const uint8_t* column_mask
    const double* column_weights  # positive odds of being sampled, or NULL
    Quantiser quantiser
    Scorer scorer
    double[2] bounds  # on the sums of the sizes of all rows' statistics, sampled or not
    double gain_unit
    double min_gain
    Split* splits
    uint8_t* sets  # set_bytes for each split
    int64_t n_splits
    int32_t* row_leaves  # also the partition's scratch, until the tree is grown
    int64_t queued
    int64_t n_free
    int64_t n_searches
    # What the workers are doing.
    int64_t leaf
    int64_t sibling
    int64_t row_groups
    int64_t tile_groups
    bint scan_builds  # whether each worker has whole tiles, and scans each as it builds it

# A worker without a core stalls each task for a time slice. After so many stalls, the calling
# thread finishes the stage alone.
cdef enum:
    MAX_STALLS = 2

ctypedef void (*Task)(Growth*, int worker) noexcept nogil


cdef void run(Growth* g, Task task, int64_t work) noexcept nogil:
    """Call the task for every worker; on this thread alone if the work is small."""
    cdef int worker
    if team_for(work, g.team) == 1 or g.stalls >= MAX_STALLS:
        for worker in range(g.team):
            task(g, worker)
        return
    cdef double longest = 0, start = openmp.omp_get_wtime()
    for worker in prange(g.team, num_threads=g.team, schedule="static"):
        g.workers[worker].seconds = openmp.omp_get_wtime()
        task(g, worker)
        g.workers[worker].seconds = openmp.omp_get_wtime() - g.workers[worker].seconds
    for worker in range(g.team):
        longest = max(longest, g.workers[worker].seconds)
    g.stalls += openmp.omp_get_wtime() - start - longest > 1e-3


cdef inline double* totals_of(const Growth* g, int64_t leaf) noexcept nogil:
    check_index(leaf, g.capacity)
    return g.totals + 2 * leaf * g.layout.n_channels


cdef inline Segment* segments_of(const Growth* g, int64_t leaf) noexcept nogil:
    check_index(leaf, g.capacity)
    return g.segments + leaf * g.team


cdef inline int64_t local_rows(const Growth* g, int64_t leaf) noexcept nogil:
    cdef int64_t worker, n = 0
    for worker in range(g.team):
        n += segments_of(g, leaf)[worker].stop - segments_of(g, leaf)[worker].start
    return n
