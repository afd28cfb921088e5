# Prediction for a few rows. Each row descends several trees at once, so that their loads overlap.
#
# A step has no branch. A node is one word: the position of its left child, above the complement of
# its last bin that goes left. Adding the row's bin carries into that position just if the row goes
# right. A leaf is its own left child, and has a complement of 0, which never carries.
#
# Uses base/common, forest/tree, forest/predict.

cdef enum:
    WALK_TREES = 10
    SET_TEST = 1 << 16  # the lower half of a split on levels: a complement of 1, on slot 0


# A row has a slot that is always 0, then two for each feature: its bin, and that less 1, which
# wraps missing values round to the top.
cdef inline int64_t slots_for(int64_t n_features) noexcept nogil:
    return 1 + 2 * n_features


cdef inline void set_slots(uint32_t* slots, int64_t feature, uint32_t bin) noexcept nogil:
    slots[1 + 2 * feature], slots[2 + 2 * feature] = bin << 16, (bin - 1) << 16


cdef struct Nodes:
    uint64_t* words  # from the top: the left child's position in 32 bits, a complement in 16, and a slot
    int32_t* leaves  # the number of each one that is a leaf, among those of all trees
    int32_t* parents  # likewise, the split that each left child belongs to
    uint32_t* roots  # then the first again, to fill a group of WALK_TREES
    bint has_sets
    bint one_output
    int64_t steps  # that a row is expected to take through all trees


cdef inline uint64_t node_word(uint64_t left, uint64_t complement, uint64_t slot) noexcept nogil:
    return left << 32 | complement << 16 | slot


cdef void place_child(Nodes* nodes, const Trees* trees, int64_t tree, int64_t at, int32_t child) noexcept:
    """The children of split s lie side by side, 2 * s + 1 places after their tree's root."""
    if child < 0:
        nodes.words[at], nodes.leaves[at] = node_word(at, 0, 0), trees.leaf_offsets[tree] + ~child
        return
    cdef const Split* split = trees.splits + trees.split_offsets[tree] + child
    cdef int64_t left = nodes.roots[tree] + 2 * child + 1, shift = not split.missing_left
    cdef uint16_t complement = ~(split.threshold - shift)
    nodes.parents[left] = split - trees.splits
    if split.set_blocks:
        nodes.words[at], nodes.has_sets = node_word(left, 0, 0) | SET_TEST, True
    elif complement == 0:  # every row goes left, and this must not look like a leaf
        nodes.words[at] = node_word(left, 2, 0)
    else:
        nodes.words[at] = node_word(left, complement, 1 + 2 * split.feature + shift)


cdef object lay_out_nodes(Nodes* nodes, const Trees* trees):
    """Returns the arrays that `nodes` then points into."""
    cdef int64_t t, s, side, n_splits, size = 2 * trees.split_offsets[trees.count] + trees.count
    words, numbers = empty(size, np.uint64), empty((2, size), np.int32)
    roots = np.zeros(trees.count + WALK_TREES, np.uint32)
    nodes.words, nodes.roots = <uint64_t*> int64s(words, size), <uint32_t*> int32s(roots, len(roots))
    nodes.leaves = int32s(numbers, 2 * size)
    nodes.parents = nodes.leaves + size
    nodes.has_sets, nodes.one_output, nodes.steps = False, trees.width == 1, 0
    for t in range(trees.count):
        n_splits = trees.split_offsets[t + 1] - trees.split_offsets[t]
        nodes.roots[t] = 2 * trees.split_offsets[t] + t
        place_child(nodes, trees, t, nodes.roots[t], 0 if n_splits else ~0)
        for s in range(n_splits):
            for side in range(2):
                place_child(nodes, trees, t, nodes.roots[t] + 2 * s + 1 + side,
                            trees.splits[trees.split_offsets[t] + s].children[side])
        nodes.steps += 2 + 2 * (<object> n_splits).bit_length()
    for s in range(trees.leaf_offsets[trees.count]):
        nodes.one_output &= trees.outputs[s] == 0
    return words, numbers, roots


cdef inline void descend(
    const Nodes* nodes, const Trees* trees, const uint32_t* roots, const uint32_t* slots,
    bint has_sets, uint64_t* found,
) noexcept nogil:
    """The positions of a row's leaves in WALK_TREES trees."""
    cdef uint64_t[WALK_TREES] words
    cdef const uint64_t* table = nodes.words
    cdef const Split* split
    cdef uint64_t word, at, pending = 1
    cdef int64_t t
    for t in range(WALK_TREES):
        words[t] = table[roots[t]]
    while <uint32_t> pending:
        pending = 0
        for t in range(WALK_TREES):
            word = words[t]
            at = (word + slots[<uint16_t> word]) >> 32
            if has_sets and <uint32_t> word == SET_TEST:
                split = trees.splits + nodes.parents[at]
                at += goes_right(split, trees.sets, slots[1 + 2 * split.feature] >> 16)
            words[t] = table[at]
            pending |= words[t]
    for t in range(WALK_TREES):
        found[t] = words[t] >> 32


cdef void walk_rows(
    const Nodes* nodes, const Trees* trees, const uint32_t* slots, int64_t n_slots, int64_t n,
    double* raw, int64_t stride,
) noexcept nogil:
    """Add the trees to the scores of n rows, in the order that `predict_span` adds them."""
    cdef uint64_t[WALK_TREES] found
    cdef int64_t group, row, t, k, leaf, n_trees
    cdef double total
    for group in range(blocks_in(trees.count, WALK_TREES)):
        n_trees = min(WALK_TREES, trees.count - group * WALK_TREES)
        for row in range(n):
            if nodes.has_sets:
                descend(nodes, trees, nodes.roots + group * WALK_TREES, slots + row * n_slots, True, found)
            else:
                descend(nodes, trees, nodes.roots + group * WALK_TREES, slots + row * n_slots, False, found)
            if nodes.one_output:
                total = raw[row]
                for t in range(n_trees):
                    total += trees.values[nodes.leaves[found[t]]]
                raw[row] = total
                continue
            for t in range(n_trees):
                leaf = nodes.leaves[found[t]]
                for k in range(trees.width):
                    raw[(trees.outputs[leaf] + k) * stride + row] += trees.values[leaf * trees.width + k]
