# The columns that a leaf may split on, by interaction constraints and by sampling.
#
# Uses base/common, grower/growth.


cdef inline bint restricts_columns(const GrowingTree* tree) noexcept nogil:
    return (tree.column_mask != NULL or tree.fit.interactions.group_offsets != NULL
            or tree.fit.limits.level_share < 1 or tree.fit.limits.column_share < 1)


cdef bint path_within(
    const Interactions* groups, const Ancestor* ancestors, int64_t split, int64_t group
) noexcept nogil:
    """Whether the group holds the column of this split, and of every split above it."""
    cdef int64_t i
    while split >= 0:
        for i in range(groups.group_offsets[group], groups.group_offsets[group + 1]):
            if groups.group_columns[i] == ancestors[split].column:
                break
        else:
            return False
        split = ancestors[split].parent
    return True


cdef void allow_interactions(const GrowingTree* tree, int64_t parent, uint8_t* allowed) noexcept nogil:
    """Flag the columns that may follow the splits from the root down to `parent`."""
    cdef const Interactions* groups = &tree.fit.interactions
    cdef bint unconstrained = groups.group_offsets == NULL or parent < 0
    memset(allowed, unconstrained, tree.fit.n_columns)
    if unconstrained:
        return
    cdef int64_t i, j, group, column = tree.memory.ancestors[parent].column
    for i in range(groups.column_offsets[column], groups.column_offsets[column + 1]):
        group = groups.column_groups[i]
        if path_within(groups, tree.memory.ancestors, parent, group):
            for j in range(groups.group_offsets[group], groups.group_offsets[group + 1]):
                allowed[groups.group_columns[j]] = True


cdef int64_t draw_columns(
    int64_t* columns, int64_t n, double fraction, const double* weights, uint64_t seed
) noexcept nogil:
    """Move a sample of n columns to the front of their list, and return the sample's size."""
    cdef int64_t i, j, size = min(n, max(1, <int64_t> ceil(fraction * n - 1e-9)))
    cdef double point, total = 0
    if fraction >= 1:
        return size
    if weights != NULL:
        for i in range(n):
            total += weights[columns[i]]
    for i in range(size):
        j = i + mix(seed, i) % (n - i)
        if weights != NULL:
            j, point = i, total * (mix(seed, i) >> 11) / 2.0 ** 53
            while j < n - 1 and point >= weights[columns[j]]:
                point -= weights[columns[j]]
                j += 1
            total -= weights[columns[j]]
        columns[i], columns[j] = columns[j], columns[i]
    return size


cdef inline uint64_t seed_of(const GrowingTree* tree, const Leaf* leaf) noexcept nogil:
    return mix(tree.seed, 2 * (leaf.parent + 1) + leaf.side)


cdef void allow_columns(const GrowingTree* tree, const Leaf* leaf, uint8_t* allowed) noexcept nogil:
    """Sample the tree's columns for the leaf's depth, and then those that its path permits."""
    cdef const Fit* fit = tree.fit
    cdef int64_t* columns = tree.memory.column_list
    cdef int64_t i, n_in_tree = 0, n_permitted = 0
    for i in range(fit.n_columns):
        columns[n_in_tree] = i
        n_in_tree += tree.column_mask == NULL or tree.column_mask[i] != 0
    allow_interactions(tree, leaf.parent, allowed)
    cdef uint64_t seed = mix(tree.seed, ~leaf.depth)
    for i in range(draw_columns(columns, n_in_tree, fit.limits.level_share, fit.column_weights, seed)):
        columns[n_permitted] = columns[i]
        n_permitted += allowed[columns[i]] != 0
    memset(allowed, 0, fit.n_columns)
    seed = seed_of(tree, leaf)
    for i in range(draw_columns(columns, n_permitted, fit.limits.column_share, fit.column_weights, seed)):
        allowed[columns[i]] = True
