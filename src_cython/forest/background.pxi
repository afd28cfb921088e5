# Exact SHAP values against background rows, which stand in for the columns that are unknown.
#
# Take one leaf, one row and one background row. Of the players on the leaf's path, let the
# background row disobey a, and the row itself b. If they both disobey one, no mixture of the two
# reaches the leaf. Otherwise a mixture does when it knows all the a players and none of the b. With
# c = a! b! / (a + b)!, each of the former has the Shapley value c / a, and each of the latter -c / b.
#
# Background rows that disobey the same players are one group, so a large background costs little.
#
# Uses base/common, binning/bins, forest/tree, forest/predict, forest/shap.

cdef enum:
    BATCH_ROWS = 1024  # which share the work of grouping the background

cdef struct Explained:
    Bins rows
    Bins background
    Trees trees
    const ShapNode* nodes
    const int64_t* columns  # each player's
    int64_t n_players
    int64_t n_columns
    int64_t n_outputs
    int64_t batch_rows  # a multiple of SHAP_ROWS
    int64_t stride  # of a level's flags: one for each row of a batch, then for each background row

cdef struct PathStep:
    int64_t split
    int64_t side
    int64_t superseded  # whether its player splits again further down the path

# One thread's memory. Level 0 stands above the root, and every row obeys it.
cdef struct BatchMemory:
    PathStep* path
    uint8_t* obeys  # for each level, whether each row obeys all its player's splits so far
    int64_t* last_levels  # of each player on the path
    int64_t* disobeyed  # the places in last_levels of the players that one group disobeys
    int32_t* groups  # each background row's
    int32_t* subgroups
    int32_t* examples  # a row of each group
    int32_t* sizes
    double* coefficients  # c, for each a and each row of a block
    double* shares  # for each player on the path and each row of a block
    double* sums  # for each output, player and row of the batch


cdef void flag_left(
    const Split* split, const uint8_t* sets, const Bins* bins, int64_t start, int64_t n,
    const uint8_t* earlier, uint8_t* obeys,
) noexcept nogil:
    cdef int64_t i
    cdef const BinColumn* column = bins.columns + split.feature
    for i in range(n):
        obeys[i] = earlier[i] & (not goes_right(split, sets, code_at(column, start + i)))


cdef int64_t group_background(const Explained* job, BatchMemory* memory, int64_t n_players) noexcept nogil:
    """Part the background by one player after another. Returns the number of groups."""
    cdef int64_t i, p, key, n = job.background.n_rows, n_groups = 1
    cdef const uint8_t* obeys
    memset(memory.groups, 0, n * sizeof(int32_t))
    for p in range(n_players):
        obeys = memory.obeys + memory.last_levels[p] * job.stride + job.batch_rows
        memset(memory.subgroups, -1, 2 * n_groups * sizeof(int32_t))
        n_groups = 0
        for i in range(n):
            key = 2 * <int64_t> memory.groups[i] + obeys[i]
            if memory.subgroups[key] < 0:
                memory.subgroups[key], memory.examples[n_groups] = n_groups, i
                n_groups += 1
            memory.groups[i] = memory.subgroups[key]
    memset(memory.sizes, 0, n_groups * sizeof(int32_t))
    for i in range(n):
        memory.sizes[memory.groups[i]] += 1
    return n_groups


cdef void share_leaf(
    const Explained* job, BatchMemory* memory, int64_t n_players, int64_t n_groups, int64_t start
) noexcept nogil:
    """Set `shares`: a block of rows' Shapley values for a leaf worth 1, summed over the background."""
    cdef double[SHAP_ROWS] n_disobeyed, parts, total
    cdef uint8_t[SHAP_ROWS] reachable
    cdef const uint8_t* obeys
    cdef const uint8_t* example
    cdef double* c = memory.coefficients
    cdef double* shares
    cdef double size
    cdef uint8_t any_reachable
    cdef int64_t i, p, a, group
    for i in range(SHAP_ROWS):
        n_disobeyed[i], total[i], c[i] = n_players, 0, 1
    for p in range(n_players):
        obeys = memory.obeys + memory.last_levels[p] * job.stride + start
        for i in range(SHAP_ROWS):
            n_disobeyed[i] -= obeys[i]
    for a in range(1, n_players + 1):
        for i in range(SHAP_ROWS):
            c[a * SHAP_ROWS + i] = c[(a - 1) * SHAP_ROWS + i] * a / (a + n_disobeyed[i])
    memset(memory.shares, 0, n_players * SHAP_ROWS * sizeof(double))

    for group in range(n_groups):
        example, a, any_reachable = memory.obeys + job.batch_rows + memory.examples[group], 0, 0
        for p in range(n_players):
            memory.disobeyed[a] = p
            a += not example[memory.last_levels[p] * job.stride]
        memset(reachable, 1, SHAP_ROWS)
        for p in range(a):
            obeys = memory.obeys + memory.last_levels[memory.disobeyed[p]] * job.stride + start
            for i in range(SHAP_ROWS):
                reachable[i] &= obeys[i]
        for i in range(SHAP_ROWS):
            any_reachable |= reachable[i]
        if not any_reachable:
            continue
        size = memory.sizes[group]
        for i in range(SHAP_ROWS):
            parts[i] = size * c[a * SHAP_ROWS + i] * reachable[i]
            total[i] += parts[i]
        size = 1.0 / max(a, 1)
        for p in range(a):
            shares = memory.shares + memory.disobeyed[p] * SHAP_ROWS
            for i in range(SHAP_ROWS):
                shares[i] += size * parts[i]

    for i in range(SHAP_ROWS):
        total[i] /= max(n_disobeyed[i], 1.0)
    for p in range(n_players):
        obeys = memory.obeys + memory.last_levels[p] * job.stride + start
        shares = memory.shares + p * SHAP_ROWS
        for i in range(SHAP_ROWS):
            shares[i] -= total[i] * (1 - obeys[i])


cdef void explain_leaf(
    const Explained* job, BatchMemory* memory, const ShapNode* nodes, int64_t depth, int64_t leaf, int64_t n
) noexcept nogil:
    cdef int64_t i, k, p, level, block, player, output, n_players = 0, width = job.trees.width
    cdef double value
    cdef double* sums
    for level in range(1, depth + 1):
        memory.last_levels[n_players] = level
        n_players += not memory.path[level].superseded
    cdef int64_t n_groups = group_background(job, memory, n_players)
    for block in range(blocks_in(n, SHAP_ROWS)):
        share_leaf(job, memory, n_players, n_groups, block * SHAP_ROWS)
        for k in range(width):
            value, output = job.trees.values[leaf * width + k], job.trees.outputs[leaf] + k
            check_index(output, job.n_outputs)
            for p in range(n_players):
                player = nodes[memory.path[memory.last_levels[p]].split].player
                sums = memory.sums + (output * job.n_players + player) * job.batch_rows + block * SHAP_ROWS
                for i in range(SHAP_ROWS):
                    sums[i] += value * memory.shares[p * SHAP_ROWS + i]


cdef void explain_tree(
    const Explained* job, BatchMemory* memory, int64_t tree, int64_t start, int64_t n
) noexcept nogil:
    """Depth first, with `path` as the stack."""
    cdef const Split* splits = job.trees.splits + job.trees.split_offsets[tree]
    cdef const ShapNode* nodes = job.nodes + job.trees.split_offsets[tree]
    cdef int64_t i, child, stride = job.stride, batch_rows = job.batch_rows
    cdef int64_t level = job.trees.split_offsets[tree + 1] > job.trees.split_offsets[tree]
    cdef PathStep* step
    cdef const uint8_t* earlier
    cdef uint8_t* obeys
    memory.path[1] = PathStep(0, -1, False)
    while level:
        step, obeys = memory.path + level, memory.obeys + level * stride
        earlier = memory.obeys + nodes[step.split].earlier * stride
        step.side += 1
        memory.path[nodes[step.split].earlier].superseded = step.side < 2
        if step.side == 2:
            level -= 1
            continue
        if step.side == 0:
            flag_left(splits + step.split, job.trees.sets, &job.rows, start, n, earlier, obeys)
            flag_left(splits + step.split, job.trees.sets, &job.background, 0, job.background.n_rows,
                      earlier + batch_rows, obeys + batch_rows)
        else:
            for i in range(stride):
                obeys[i] ^= earlier[i]
        child = splits[step.split].children[step.side]
        if child < 0:
            explain_leaf(job, memory, nodes, level, job.trees.leaf_offsets[tree] + ~child, n)
        else:
            level += 1
            memory.path[level] = PathStep(child, -1, False)


cdef void explain_batch(
    const Explained* job, BatchMemory* memory, int64_t start, double* result
) noexcept nogil:
    cdef int64_t i, tree, player, output, n = min(job.batch_rows, job.rows.n_rows - start)
    cdef double* row
    memset(memory.obeys, 1, job.stride)
    memset(memory.sums, 0, job.n_outputs * job.n_players * job.batch_rows * sizeof(double))
    for tree in range(job.trees.count):
        explain_tree(job, memory, tree, start, n)
    for i in range(n):
        for player in range(job.n_players):
            row = result + ((start + i) * job.n_columns + job.columns[player]) * job.n_outputs
            for output in range(job.n_outputs):
                row[output] = (memory.sums[(output * job.n_players + player) * job.batch_rows + i]
                               / job.background.n_rows)


cdef void* new_memory(list owners, int64_t n_bytes) except NULL:
    owners.append(aligned_zeros(n_bytes, np.uint8))
    return bytes_of(owners[len(owners) - 1], n_bytes)


def background_shap(binned, background, forest, nodes, columns, values, int n_threads):
    """Set the players' `columns` of `values`, zeros of shape (rows, columns, outputs)."""
    cdef int64_t n_rows = binned.n_rows, n_background = background.n_rows
    cdef int team = team_for(n_rows * len(nodes), n_threads if n_rows > SHAP_ROWS else 1)
    cdef int64_t batch_rows = min(BATCH_ROWS, span_for(n_rows, team))
    cdef Explained job = Explained(
        bins_of(binned), bins_of(background), trees_of(forest),
        <const ShapNode*> data_of(nodes, sizeof(ShapNode), len(forest.splits)),
        int64s(columns, len(columns)), len(columns), values.shape[1], values.shape[2], batch_rows,
        batch_rows + 64 * blocks_in(n_background, 64))
    cdef double* result = doubles(values, n_rows * job.n_columns * job.n_outputs)
    cdef int64_t thread, batch, n_levels = nodes["level"].max() + 1
    owners = []
    cdef BatchMemory* memories = <BatchMemory*> new_memory(owners, team * sizeof(BatchMemory))
    for thread in range(team):
        memories[thread] = BatchMemory(
            path=<PathStep*> new_memory(owners, n_levels * sizeof(PathStep)),
            obeys=<uint8_t*> new_memory(owners, n_levels * job.stride),
            last_levels=<int64_t*> new_memory(owners, 8 * n_levels),
            disobeyed=<int64_t*> new_memory(owners, 8 * n_levels),
            groups=<int32_t*> new_memory(owners, 4 * n_background),
            subgroups=<int32_t*> new_memory(owners, 8 * n_background),
            examples=<int32_t*> new_memory(owners, 4 * n_background),
            sizes=<int32_t*> new_memory(owners, 4 * n_background),
            coefficients=<double*> new_memory(owners, 8 * n_levels * SHAP_ROWS),
            shares=<double*> new_memory(owners, 8 * n_levels * SHAP_ROWS),
            sums=<double*> new_memory(owners, 8 * job.n_outputs * job.n_players * batch_rows))
    for batch in prange(blocks_in(n_rows, batch_rows), nogil=True, num_threads=team, schedule="dynamic"):
        explain_batch(&job, memories + threadid(), batch * batch_rows, result)
