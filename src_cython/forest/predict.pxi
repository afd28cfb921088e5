# Prediction on bins, a span of rows at a time.
#
# A tree of up to 256 leaves is replayed: each split in turn moves rows of one leaf to a new one,
# in a loop over bytes that vectorises. Larger trees, and very few rows, walk down from the root.
#
# Uses base/common, binning/bins, forest/tree.

cdef enum:
    SPAN = 2048
    REPLAY_LEAVES = 256


cdef inline void replay_split(
    const Split* split, const uint8_t* sets, const code_t* codes, int64_t n, uint8_t new,
    uint8_t* leaves,
) noexcept nogil:
    cdef uint8_t[SPAN] flags
    cdef int64_t i
    cdef uint8_t old = split.leaf
    cdef code_t shift = not split.missing_left
    cdef code_t limit = split.threshold - shift
    if split.set_blocks:
        flag_right(split, sets, codes, n, flags)
        for i in range(n):
            leaves[i] = new if (leaves[i] == old) & (flags[i] != 0) else leaves[i]
    else:
        for i in range(n):
            leaves[i] = new if (leaves[i] == old) & exceeds(codes[i], shift, limit) else leaves[i]


cdef inline void prefetch_next_span(
    const BinColumn* column, const code_t* codes, int64_t start, int64_t n
) noexcept nogil:
    """The CPU cannot follow so many short streams by itself."""
    cdef int64_t i
    check_index(start + n - 1, column.length)
    for i in range(0, n if start + 2 * n <= column.length else 0, 64):
        prefetch(codes + start + n + i)


cdef inline Cut cut_of(const Split* split, const uint8_t* codes, uint8_t new) noexcept nogil:
    cdef uint32_t four = 0x01010101
    cdef uint8_t shift = not split.missing_left
    cdef uint8_t limit = split.threshold - shift
    return Cut(codes, shift * four, limit * four, split.leaf * four, new * four)


cdef inline void replay_column(
    const Split* split, const uint8_t* sets, const BinColumn* column, const code_t* codes,
    int64_t n_rows, int64_t start, int64_t n, uint8_t new, uint8_t* leaves,
) noexcept nogil:
    cdef code_t[SPAN] dense
    cdef const uint32_t* rows = column.rows
    cdef code_t default = column.default_bin
    cdef int64_t i, length = column.length
    if rows == NULL:
        prefetch_next_span(column, codes, start, n)
        replay_split(split, sets, codes + start, n, new, leaves)
        return
    for i in range(n):
        dense[i] = default
    i = first_if_even(column, n_rows, start)
    while i < length and rows[i] < start + n:
        prefetch(rows + i + 256)  # for the next span, if the column is frequent
        dense[rows[i] - start] = codes[i]
        i += 1
    replay_split(split, sets, &dense[0], n, new, leaves)


cdef void replay_tree(
    const Bins* bins, const Split* splits, const uint8_t* sets, int64_t n_splits, int64_t start,
    int64_t n, uint8_t* leaves,
) noexcept nogil:
    cdef Cut[REPLAY_LEAVES] cuts  # the latest splits, which wait to be applied in one pass
    cdef int64_t s, n_cuts = 0
    cdef const BinColumn* column
    n = min(64 * blocks_in(n, 64), bins.n_rows - start)  # whole vectors are quicker than a tail
    cdef bint in_runs = CUT_ROWS > 0 and n % max(CUT_ROWS, 1) == 0
    memset(leaves, 0, n)
    for s in range(n_splits):
        check_index(splits[s].feature, bins.n_columns)
        column = bins.columns + splits[s].feature
        if in_runs and column.code_size == 1 and column.rows == NULL and not splits[s].set_blocks:
            check_index(start + n - 1, column.length)
            cuts[n_cuts] = cut_of(splits + s, <const uint8_t*> column.codes + start, s + 1)
            n_cuts += 1
            continue
        apply_cuts(cuts, n_cuts, n, leaves)
        n_cuts = 0
        if column.code_size == 1:
            replay_column(splits + s, sets, column, <const uint8_t*> column.codes, bins.n_rows,
                          start, n, s + 1, leaves)
        else:
            replay_column(splits + s, sets, column, <const uint16_t*> column.codes, bins.n_rows,
                          start, n, s + 1, leaves)
    apply_cuts(cuts, n_cuts, n, leaves)


cdef void walk_tree(
    const Bins* bins, const Split* splits, const uint8_t* sets, int64_t n_splits, int64_t start,
    int64_t n, int32_t* leaves,
) noexcept nogil:
    """All rows descend one level at a time, so that their loads overlap."""
    cdef int32_t[SPAN] active
    cdef int32_t row, node
    cdef int64_t i, kept
    cdef const Split* split
    for i in range(n):
        active[i] = i
        leaves[i] = ~0
    while n > 0:
        kept = 0
        for i in range(n):
            row = active[i]
            check_index(~leaves[row], n_splits)
            split = splits + ~leaves[row]
            node = split.children[
                goes_right(split, sets, code_at(bins.columns + split.feature, start + row))]
            leaves[row] = ~node
            active[kept] = row
            kept += node >= 0
        n = kept


cdef inline bint replays(int64_t n_splits, int64_t n_rows) noexcept nogil:
    return n_splits < REPLAY_LEAVES and n_splits <= 8 * n_rows


cdef void find_leaves(
    const Bins* bins, const Split* splits, const uint8_t* sets, int64_t n_splits, int64_t start,
    int64_t n, int32_t* leaves,
) noexcept nogil:
    """The leaves of up to SPAN rows."""
    cdef uint8_t[SPAN] small
    cdef int64_t i
    if replays(n_splits, n):
        replay_tree(bins, splits, sets, n_splits, start, n, small)
        for i in range(n):
            leaves[i] = small[i]
    else:
        walk_tree(bins, splits, sets, n_splits, start, n, leaves)


# The arrays of a Forest whose trees all have a weight of 1.
cdef struct Trees:
    const Split* splits
    const uint8_t* sets
    const int64_t* split_offsets
    const int64_t* leaf_offsets
    const double* values  # `width` for each leaf
    const int32_t* outputs  # the first that each leaf adds to
    int64_t width
    int64_t count


cdef Trees trees_of(forest) except *:
    cdef int64_t count = len(forest.split_offsets) - 1, width = forest.width
    cdef const int64_t* split_offsets = int64s(forest.split_offsets, count + 1)
    cdef const int64_t* leaf_offsets = int64s(forest.leaf_offsets, count + 1)
    return Trees(
        <const Split*> data_of(forest.splits, sizeof(Split), split_offsets[count]),
        bytes_of(forest.sets, len(forest.sets) * SET_BLOCK), split_offsets, leaf_offsets,
        doubles(forest.values, leaf_offsets[count] * width),
        int32s(forest.outputs, leaf_offsets[count]), width, count)


ctypedef fused leaf_t:
    uint8_t
    int32_t


cdef inline void add_leaves(
    const Trees* trees, int64_t tree, const leaf_t* leaves, int64_t n, double* raw, int64_t stride
) noexcept nogil:
    """Add one tree's values to raw scores that lie `stride` apart for each output."""
    cdef uint8_t[SPAN] small
    cdef int64_t i, k, done = 0, first = trees.leaf_offsets[tree], width = trees.width
    cdef int64_t n_leaves = trees.leaf_offsets[tree + 1] - first
    cdef const double* values = trees.values + first * width
    cdef const int32_t* outputs = trees.outputs + first
    cdef int32_t mixed = n_leaves > n
    cdef double left = values[0], right = values[n_leaves - 1]
    if width > 1:
        for k in range(width):
            for i in range(n):
                check_index(leaves[i], n_leaves)
                raw[(outputs[leaves[i]] + k) * stride + i] += values[leaves[i] * width + k]
        return
    if not mixed:
        for i in range(n_leaves):
            mixed |= outputs[i] ^ outputs[0]
    if mixed:
        for i in range(n):
            check_index(leaves[i], n_leaves)
            raw[outputs[leaves[i]] * stride + i] += values[leaves[i]]
        return
    raw += outputs[0] * stride
    if n_leaves == 2:
        for i in range(n):
            raw[i] += right if leaves[i] else left
        return
    if leaf_t is uint8_t:
        done = add_values(leaves, values, n_leaves, n, raw)
    elif n_leaves <= 32:
        for i in range(n):
            small[i] = leaves[i]
        done = add_values(small, values, n_leaves, n, raw)
    for i in range(done, n):
        check_index(leaves[i], n_leaves)
        raw[i] += values[leaves[i]]


cdef void predict_span(
    const Bins* bins, const Trees* trees, int64_t start, int64_t n, double* raw, int64_t stride
) noexcept nogil:
    cdef uint8_t[SPAN] small
    cdef int32_t[SPAN] leaves
    cdef int64_t t, n_splits
    cdef const Split* splits
    for t in range(trees.count):
        splits = trees.splits + trees.split_offsets[t]
        n_splits = trees.split_offsets[t + 1] - trees.split_offsets[t]
        if replays(n_splits, n):
            replay_tree(bins, splits, trees.sets, n_splits, start, n, small)
            add_leaves(trees, t, &small[0], n, raw, stride)
        else:
            walk_tree(bins, splits, trees.sets, n_splits, start, n, leaves)
            add_leaves(trees, t, &leaves[0], n, raw, stride)


cdef inline int64_t span_for(int64_t n_rows, int team) noexcept nogil:
    return min(SPAN, 64 * blocks_in(max(n_rows, 1), 64 * team))


def add_trees(binned, forest, raw, int64_t first_row, int n_threads):
    """Add the forest's values to `raw`, of shape (outputs, rows), for rows from first_row on."""
    cdef Bins bins = bins_of(binned)
    cdef Trees trees = trees_of(forest)
    cdef int64_t start, n = raw.shape[1]
    cdef double* scores = doubles(raw, raw.size)
    if first_row + n > bins.n_rows:
        raise ValueError("More scores than rows.")
    cdef int team = team_for(n * trees.count, n_threads)
    cdef int64_t part, span = span_for(n, team)
    for part in prange(blocks_in(n, span), nogil=True, num_threads=team, schedule="static"):
        start = part * span
        predict_span(&bins, &trees, first_row + start, min(span, n - start), scores + start, n)


def apply_trees(binned, forest, int n_threads):
    """Each row's leaf in each tree, with shape (trees, rows)."""
    cdef Bins bins = bins_of(binned)
    cdef Trees trees = trees_of(forest)
    cdef int64_t t, start, n = bins.n_rows
    result = np.empty((trees.count, n), np.int32)
    cdef int32_t* leaves = int32s(result, trees.count * n)
    cdef int team = team_for(n * trees.count, n_threads)
    for start in prange(0, n, SPAN, nogil=True, num_threads=team, schedule="static"):
        for t in range(trees.count):
            find_leaves(&bins, trees.splits + trees.split_offsets[t], trees.sets,
                        trees.split_offsets[t + 1] - trees.split_offsets[t], start,
                        min(SPAN, n - start), leaves + t * n + start)
    return result
