# The grower's state, in four parts: the Fit is fixed, a Workspace is memory that tree after tree
# reuses, a Team is the workers, and a GrowingTree is the tree in hand. Workers run tasks, which may
# read the tree, and are told the rest by a job.
#
# Uses base/common, base/sums, binning/bins, forest/tree, grower/layout, grower/quantiser,
# grower/histogram, grower/split, grower/schedule.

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
    int sample_narrowing  # for a tree that is grown on a sample by gradients
    bint samples  # whether a tree may be grown on rows that are sampled by their gradients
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
    int64_t choice_bytes
    double row_cost  # of searching a node, for each of its rows; the same on every shard
    double node_cost  # and besides its rows
    double rebuilt_rows  # a node with fewer in its larger child does not keep its histogram
    void* shard_link  # a ShardLink, or NULL on one machine

# A node's best split, or the best that one worker found. The totals of the left side follow it in
# memory, and then its set.
cdef struct Choice:
    Split split  # its gain is in the tree's integer units
    int64_t feature  # its position in the layout, or -1 if there is no split
    double score  # of the node unsplit

# A node may get its children before its turn, and they join the tree only if that turn comes.
cdef struct Node:
    Node* parent
    Node* children  # the left and then the right, or NULL
    int64_t depth
    int64_t leaf  # its number among the leaves, once it has joined the tree
    int64_t split  # the number of its split, once that has
    uint64_t seed
    bint can_split  # by the limits, whatever its histogram holds
    double low  # monotonic constraints keep its value between these two
    double high
    double value  # kept only for constraints and smoothing
    double* totals
    double* histogram  # in the pool, or NULL
    Choice* best

# A node that waits for its turn.
cdef struct Turn:
    double priority
    int32_t leaf  # the lower goes first among equals
    int32_t place  # in the queue, while looking ahead; -1 if it is not there yet
    Node* node

# A binary heap.
cdef struct Queue:
    Turn* turns
    int64_t size

# The job of building one node's histogram, and finding the best splits of that node and its sibling.
cdef struct Search:
    Node* node
    Node* sibling  # holds their parent's histogram, from which the node's is subtracted; or is NULL

# One tile's share of a search. If its rows are cut into pieces, each after the first builds a partial
# histogram.
cdef struct Strip:
    const Search* search
    const Tile* tile
    int64_t stretch  # numbers the stretches of neighbouring strips that are of one search
    int64_t first_partial
    int64_t n_partials
    bint scans_at_once  # whether the worker that builds it also scans it, while it is in cache

# The memory for one tree at a time.
cdef struct Workspace:
    int64_t capacity  # the most leaves that it can hold
    int64_t max_nodes
    int64_t max_batch
    Node* nodes  # the root is the first
    Node** leaves
    double* totals  # for each node
    char* choices  # for each node
    Segment* segments  # for each worker, one segment of `rows` for each node
    Turn* queue
    Turn* turns_ahead
    const Tile** tiles  # those that the tree uses
    Node** batch
    Search* searches
    Strip* strips
    Schedule schedule  # its arrays
    char* findings  # two Choices for each stretch of strips in each part of a schedule
    uint32_t* rows  # rows of the bins, grouped by leaf
    uint8_t* marks  # scratch for partitioning by a sparse column
    float* table_stats  # with `table_rows`, each row's statistics at its place in the bins
    double* pool  # n_slots histograms
    int64_t n_slots
    double** free_slots
    double* partials
    int64_t n_partials
    # For each output of a tree with vector leaves.
    Quantiser* quantisers
    double* noises
    Bounds* bounds  # in each node

# What a worker learns of its rows' statistics. Each pair is for the gradients, then the Hessians.
cdef struct Sizes:
    ExactSum[3] sums  # the third is of the squares of the gradients, or of the classes' weights
    int64_t n_rows  # follows the sums, and is summed over shards with them
    double[2] largest
    double least_hessian

# One worker's own memory.
cdef struct Worker:
    Sizes sizes
    const Node* scanned  # the node of the search that its scans are of
    Scan[2] scans  # of that node and of its sibling
    uint8_t* allowed[2]  # for each scan, whether each column may be split
    double* level_scratch[2]
    int64_t* column_list
    void* cells
    void* prefix
    double* scratch
    int64_t* leaf_sums
    Pair* leaf_cells
    char[CACHE_LINE] gap

cdef struct Team:
    Worker* workers
    int size
    double credit  # the seconds that its threads have saved in this stage, and a few to start with

# What a stump on class weights leaves for that of the next stage.
cdef struct Carry:
    double* histogram  # the root's, before the classes' units are applied
    double scale  # of the histogram, or 0 if there is none
    int64_t mass_bits  # enough for any one of the weights
    float* weights  # each row's in the histogram
    float* earlier  # for the rows that have just changed, their weights before that

cdef struct GrowingTree:
    const Fit* fit
    const Workspace* memory
    Team* team
    # What it is grown from.
    int64_t output  # its number within the stage
    uint64_t seed
    const float* stats  # a pair for each of the fit's rows
    const double* class_units  # what a weight of 1 stands for in each class, or NULL for 1
    Carry* carry  # or NULL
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
    int64_t n_nodes
    int64_t n_free_slots
    Queue queue  # of the leaves that have a split to make
    int64_t n_tiles
    # The batch in hand.
    int64_t n_batch  # the nodes to partition
    int64_t n_searches
    int64_t n_strips
    Schedule schedule


cdef inline double* left_totals(const Choice* choice) noexcept nogil:
    return <double*> (choice + 1)


cdef inline uint8_t* right_set(const GrowingTree* tree, const Choice* choice) noexcept nogil:
    return <uint8_t*> (left_totals(choice) + tree.fit.layout.n_channels)


cdef inline int64_t number_of(const GrowingTree* tree, const Node* node) noexcept nogil:
    check_index(node - tree.memory.nodes, tree.memory.max_nodes)
    return node - tree.memory.nodes


cdef inline Bounds* bounds_of(const GrowingTree* tree, const Node* node) noexcept nogil:
    return tree.memory.bounds + number_of(tree, node) * tree.fit.layout.leaf_width


cdef inline Segment* segment_of(const GrowingTree* tree, const Node* node, int worker) noexcept nogil:
    return tree.memory.segments + worker * tree.memory.max_nodes + number_of(tree, node)


cdef inline int64_t local_rows(const GrowingTree* tree, const Node* node) noexcept nogil:
    """How many of the node's rows are on this shard."""
    cdef int64_t n = 0
    cdef int worker
    for worker in range(tree.team.size):
        n += segment_of(tree, node, worker).stop - segment_of(tree, node, worker).start
    return n


cdef inline double likely_rows(const GrowingTree* tree, const Node* node) noexcept nogil:
    """About the same, without reading what other cores have written."""
    if node.parent == NULL:
        return local_rows(tree, node)
    return node.totals[COUNT] * tree.fit.n_rows / tree.fit.limits.total_rows


cdef inline bint takes_all_rows(const GrowingTree* tree) noexcept nogil:
    return tree.row_mask == NULL and tree.quantiser.sampler.odds == NULL
