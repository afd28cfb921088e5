# Walks over one tree's nodes, for other libraries' files. Their numbers may be anything.
#
# Uses base/common, grower/growth, grower/queue.


def order_nodes(left, right, ranks):
    """The fields of a `Shape`, from each node's children and rank."""
    cdef int64_t side, child, n = len(left), n_splits = 0
    cdef const int64_t* lefts = int64s(left, n)
    cdef const int64_t* rights = int64s(right, n)
    cdef const int64_t* rank = int64s(ranks, n)
    if not 0 < n < INT32_MAX:
        raise ValueError("a tree has no nodes, or too many")
    # A node's slot is its place among all splits' children, or -1 until it is reached.
    words, halves = empty((3, n), np.int64), empty((3, n), np.int32)
    turns = empty(n * sizeof(Turn), np.uint8)
    cdef int64_t* split_nodes = int64s(words, 3 * n)
    cdef int64_t* leaf_nodes = split_nodes + n
    cdef int64_t* slots = leaf_nodes + n
    cdef int32_t* cut_leaves = int32s(halves, 3 * n)
    cdef int32_t* children = cut_leaves + n
    cdef Queue waiting = Queue(<Turn*> bytes_of(turns, len(turns)), 0)
    cdef Turn turn  # with a node as its `leaf`, which breaks ties, and that node's leaf as its `place`
    cdef int32_t leaf
    memset(slots, -1, 8 * n)
    leaf_nodes[0] = 0
    if lefts[0] != -1:
        push_turn(&waiting, Turn(0, 0, 0, NULL))
    while waiting.size:
        turn = pop_turn(&waiting)
        split_nodes[n_splits], cut_leaves[n_splits] = turn.leaf, turn.place
        if n_splits:
            children[slots[turn.leaf]] = n_splits
        for side in range(2):
            child = rights[turn.leaf] if side else lefts[turn.leaf]
            leaf = n_splits + 1 if side else turn.place
            if not 0 < child < n or slots[child] >= 0:
                raise ValueError("a node's child is absent, or has another parent")
            slots[child], leaf_nodes[leaf], children[2 * n_splits + side] = 2 * n_splits + side, child, ~leaf
            if lefts[child] != -1:
                push_turn(&waiting, Turn(-<double> rank[child], child, leaf, NULL))
        n_splits += 1
    pairs = halves.ravel()[n:n + 2 * n_splits].reshape(n_splits, 2)
    return words[0, :n_splits], words[1, :n_splits + 1], halves[0, :n_splits], pairs


def sum_below_splits(cut_leaves, of_leaves):
    """For each split, the sum of the rows of the leaves below it. This overwrites those rows."""
    cdef int64_t k, split, n = len(cut_leaves), width = of_leaves.size // (n + 1)
    cdef const int32_t* cut = int32s(cut_leaves, n)
    cdef double* below = doubles(of_leaves, (n + 1) * width)
    result = empty((n, *of_leaves.shape[1:]))
    cdef double* sums = doubles(result, n * width)
    for split in range(n - 1, -1, -1):
        if not 0 <= cut[split] <= split:
            raise ValueError("A split cuts a leaf that is not there yet.")
        for k in range(width):
            below[cut[split] * width + k] += below[(split + 1) * width + k]
            sums[split * width + k] = below[cut[split] * width + k]
    return result
