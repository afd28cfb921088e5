# Exact path-dependent TreeSHAP and its interaction values, for a block of rows at a time.
#
# Let each player be known with probability t. A Shapley value is then the integral over t, from 0
# to 1, of the slope of the tree's expected value in that player's probability. With d players on a
# path, the slope is a polynomial of degree below d, so d / 2 Gauss-Legendre points are exact.
#
# Take a split whose player's earlier splits on the path kept a share z of the training rows. If a
# row obeyed those, the player is by now known with probability t / f, where f = t + (1 - t) z. So
#
#     chance of going left = left share + surprise * t / f,
#
# where the surprise is (the row goes left) - (left share), or 0 if the row disobeyed. The split adds
#
#     surprise * z / f^2 * (chance of reaching it) * (mean value on the left - on the right)
#
# to the slope. Chances pass down the tree and means pass up, by the same steps for every row.
#
# The interaction of two players is half the integral of the slope's own slope in the other player.
# Take the splits of that player above our split, which keep a share z. They multiply the chance of
# reaching it by t + (1 - t) z if the row obeyed them all, and otherwise by (1 - t) z. So the
# split's part of the slope grows at the relative rate (1 - z) / (t + (1 - t) z), or -1 / (1 - t).
#
# Uses base/common, binning/bins, forest/tree, forest/predict.

cdef enum:
    SHAP_ROWS = 64
    SHAP_POINTS = 7  # in one walk, which bounds the memory for each level of a deep tree

# What a split's place in its tree means for every row.
cdef struct ShapNode:
    double[2] shares  # of its training rows, on each side
    double count
    double kept  # z
    uint64_t outputs  # bit k % 64 is set if a leaf below adds to output k
    int32_t player
    int32_t parent
    int32_t side  # of its parent
    int32_t level  # the root's is 1
    int32_t earlier  # the level of the player's last split on the path, or 0
    int32_t n_players  # on the path, with its own

SHAP_NODE = np.dtype([
    ("shares", "f8", 2), ("count", "f8"), ("kept", "f8"), ("outputs", "u8"), ("player", "i4"),
    ("parent", "i4"), ("side", "i4"), ("level", "i4"), ("earlier", "i4"), ("n_players", "i4")])

# One walk of a tree, for one of its outputs and some of its quadrature points.
cdef struct ShapWalk:
    int64_t tree
    int64_t output
    int64_t first_point
    int64_t n_points

SHAP_WALK = int64_record("tree output first_point n_points")
POINTS_PER_WALK = SHAP_POINTS

# A split on the current path. Level 0 stands above the root, and every row obeys it.
cdef struct ShapLevel:
    double[SHAP_ROWS] surprise
    double[SHAP_POINTS][SHAP_ROWS] reach  # times the point's weight
    double[2][SHAP_POINTS][SHAP_ROWS] means
    double[SHAP_POINTS] inverse  # 1 / f
    double[SHAP_POINTS] rate  # of growth, for the rows that obey its player as far as `side`
    int64_t superseded  # whether its player splits again further down the path
    int64_t[2] varies  # 0 if a side's mean is the same at all points, and is held at the first
    int64_t split
    int64_t side  # that the walk is on
    int64_t[5] padding  # to whole cache lines

cdef struct ShapModel:
    Trees trees
    const ShapNode* nodes
    const ShapWalk* walks  # in order of output
    int64_t n_walks
    const double* points
    const double* weights
    const int64_t* columns  # each player's
    int64_t n_players
    int64_t n_columns
    int64_t n_outputs
    # For interactions. Each pair of players that share a path has sums, after those of the players.
    const int32_t* pair_numbers  # a square table, or NULL for plain SHAP values
    const int64_t* pairs  # the two players of each
    int64_t n_pairs


cdef inline uint64_t output_bit(int64_t output) noexcept nogil:
    return <uint64_t> 1 << (output & 63)


cdef void sum_subtrees(
    const Split* splits, int64_t n_splits, const double* counts, const int32_t* outputs,
    int64_t width, ShapNode* nodes,
) noexcept nogil:
    cdef int64_t s, k, side, child
    cdef ShapNode* node
    for s in range(n_splits - 1, -1, -1):  # children come after their parents
        node = nodes + s
        for side in range(2):
            child = splits[s].children[side]
            if child < 0:
                check_index(~child, n_splits + 1)
                node.shares[side] = counts[~child]
                for k in range(width):
                    node.outputs |= output_bit(outputs[~child] + k)
            else:
                check_index(child - s - 1, n_splits - s - 1)
                node.shares[side] = nodes[child].count
                node.outputs |= nodes[child].outputs
                nodes[child].parent, nodes[child].side = s, side
        node.count = node.shares[0] + node.shares[1]
        node.shares[0] /= node.count
        node.shares[1] /= node.count


cdef void trace_paths(int64_t n_splits, ShapNode* nodes) noexcept nogil:
    cdef int64_t s
    cdef ShapNode* node
    cdef const ShapNode* step
    cdef const ShapNode* above
    for s in range(n_splits):
        step = node = nodes + s
        node.kept = 1
        while step != nodes and node.earlier == 0:
            above = nodes + step.parent
            if above.player == node.player:
                node.earlier, node.kept = above.level, above.kept * above.shares[step.side]
            step = above
        # The root is its own parent, and starts with zeros.
        node.level = nodes[node.parent].level + 1
        node.n_players = nodes[node.parent].n_players + (node.earlier == 0)


def shap_nodes(forest, counts, players):
    """A SHAP_NODE for each split, from each leaf's positive count and each split's player."""
    cdef Trees trees = trees_of(forest)
    cdef int64_t t, first, n_splits, total = len(forest.splits)
    cdef const double* leaf_counts = doubles(counts, trees.leaf_offsets[trees.count])
    result = np.zeros(total, SHAP_NODE)
    result["player"] = players
    cdef ShapNode* nodes = <ShapNode*> data_of(result, sizeof(ShapNode), total)
    with nogil:
        for t in range(trees.count):
            first = trees.split_offsets[t]
            n_splits = trees.split_offsets[t + 1] - first
            sum_subtrees(trees.splits + first, n_splits, leaf_counts + trees.leaf_offsets[t],
                         trees.outputs + trees.leaf_offsets[t], trees.width, nodes + first)
            trace_paths(n_splits, nodes + first)
    return result


# A walk is compiled twice, for a whole block and for its first few rows: one for each bit of this type.
ctypedef fused lanes_t:
    uint8_t
    uint64_t


cdef inline int64_t rows_in(lanes_t _) noexcept nogil:
    return 8 * sizeof(lanes_t)


cdef inline void enter_split(
    const Split* split, const uint8_t* sets, const ShapNode* node, const uint16_t* codes,
    ShapLevel* earlier, const double* points, int64_t n_points, ShapLevel* level, lanes_t lanes,
) noexcept nogil:
    cdef uint8_t[SHAP_ROWS] right
    cdef int64_t i, q
    cdef double if_left = node.shares[1], if_right = -node.shares[0]
    cdef double surprise, sign = 1 - 2 * earlier.side
    flag_right(split, sets, codes + <int64_t> split.feature * SHAP_ROWS, rows_in(lanes), right)
    for i in range(rows_in(lanes)):
        surprise = if_right if right[i] else if_left
        # No share is 0, so the sign of the earlier surprise tells which side the row obeyed.
        level.surprise[i] = surprise if sign * earlier.surprise[i] > 0 else 0
    for q in range(n_points):
        level.inverse[q] = 1 / (points[q] + (1 - points[q]) * node.kept)
    level.side, level.superseded, earlier.superseded = -1, False, True


cdef inline void pass_reach_down(
    const ShapNode* node, const double* points, int64_t n_points, ShapLevel* level, lanes_t lanes
) noexcept nogil:
    cdef int64_t i, q
    cdef double known, side_share = node.shares[level.side]
    for q in range(n_points):
        known = (1 - 2 * level.side) * points[q] * level.inverse[q]
        for i in range(rows_in(lanes)):
            level[1].reach[q][i] = level.reach[q][i] * (side_share + level.surprise[i] * known)


cdef inline void leave_split(
    const ShapNode* node, const double* points, int64_t n_points, ShapLevel* level, double* sums,
    lanes_t lanes,
) noexcept nogil:
    """Add the split's part to its player's sums, and pass its mean up."""
    cdef double[SHAP_ROWS] integral
    cdef int64_t i, q
    cdef double known, scale, gap, left_share = node.shares[0]
    cdef ShapLevel* parent = level - 1
    cdef const double* left
    cdef const double* right
    cdef double* mean
    for i in range(rows_in(lanes)):
        integral[i] = 0
    for q in range(n_points):
        known, scale = points[q] * level.inverse[q], node.kept * level.inverse[q] * level.inverse[q]
        left, right = level.means[0][q * level.varies[0]], level.means[1][q * level.varies[1]]
        mean = parent.means[parent.side][q]
        for i in range(rows_in(lanes)):
            gap = left[i] - right[i]
            integral[i] += scale * level.reach[q][i] * gap
            mean[i] = right[i] + (left_share + level.surprise[i] * known) * gap
    for i in range(rows_in(lanes)):
        sums[i] += level.surprise[i] * integral[i]


cdef inline void set_rates(
    const ShapNode* node, const double* points, int64_t n_points, ShapLevel* level
) noexcept nogil:
    cdef int64_t q
    cdef double kept = node.kept * node.shares[level.side]
    for q in range(n_points):
        level.rate[q] = (1 - kept) / (points[q] + (1 - points[q]) * kept)


cdef void add_interactions(
    const ShapModel* model, const ShapNode* nodes, const double* points, int64_t n_points,
    const ShapLevel* levels, const ShapLevel* level, double* sums,
) noexcept nogil:
    """Add a split's part to the sums of its player's pair with each player above it."""
    cdef double[SHAP_POINTS][SHAP_ROWS] slopes
    cdef double[SHAP_ROWS] obeyed, disobeyed
    cdef const ShapNode* node = nodes + level.split
    cdef const ShapLevel* above
    cdef const double* left
    cdef const double* right
    cdef double* pair_sums
    cdef double scale, rate, sign
    cdef int64_t i, q, depth, pair
    for i in range(SHAP_ROWS):
        disobeyed[i] = 0
    for q in range(n_points):
        scale, rate = node.kept * level.inverse[q] * level.inverse[q] / 2, 1 / (points[q] - 1)
        left, right = level.means[0][q * level.varies[0]], level.means[1][q * level.varies[1]]
        for i in range(SHAP_ROWS):
            slopes[q][i] = scale * level.surprise[i] * level.reach[q][i] * (left[i] - right[i])
            disobeyed[i] += rate * slopes[q][i]
    for depth in range(1, node.level):
        above = levels + depth
        if above.superseded:
            continue
        for i in range(SHAP_ROWS):
            obeyed[i] = above.rate[0] * slopes[0][i]
        for q in range(1, n_points):
            rate = above.rate[q]
            for i in range(SHAP_ROWS):
                obeyed[i] += rate * slopes[q][i]
        pair = model.pair_numbers[node.player * model.n_players + nodes[above.split].player]
        check_index(pair, model.n_pairs)
        pair_sums, sign = sums + (model.n_players + pair) * SHAP_ROWS, 1 - 2 * above.side
        for i in range(SHAP_ROWS):
            pair_sums[i] += obeyed[i] if sign * above.surprise[i] > 0 else disobeyed[i]


cdef void shap_walk(
    const ShapModel* model, const ShapWalk* walk, const uint16_t* codes, ShapLevel* levels,
    double* sums, lanes_t lanes,
) noexcept nogil:
    """Depth first, with `levels` as the stack. Other outputs' leaves count as 0."""
    cdef int64_t i, k, q, child, n_points = walk.n_points, width = model.trees.width
    cdef int64_t first = model.trees.split_offsets[walk.tree]
    cdef int64_t first_leaf = model.trees.leaf_offsets[walk.tree]
    cdef const uint8_t* sets = model.trees.sets
    cdef const Split* splits = model.trees.splits + first
    cdef const ShapNode* nodes = model.nodes + first
    cdef const double* values = model.trees.values + first_leaf * width
    cdef const int32_t* outputs = model.trees.outputs + first_leaf
    cdef const double* points = model.points + walk.first_point
    cdef const ShapNode* node
    cdef ShapLevel* level = levels + 1
    cdef double value
    for q in range(n_points):
        value = model.weights[walk.first_point + q]
        for i in range(rows_in(lanes)):
            level.reach[q][i] = value
    level.split = 0
    enter_split(splits, sets, nodes, codes, levels, points, n_points, level, lanes)
    while level != levels:
        node = nodes + level.split
        level.side += 1
        if level.side == 2:
            check_index(node.player, model.n_players)
            if model.pair_numbers != NULL and node.n_players > 1:
                add_interactions(model, nodes, points, n_points, levels, level, sums)
            leave_split(node, points, n_points, level, sums + <int64_t> node.player * SHAP_ROWS, lanes)
            levels[node.earlier].superseded = False
            level -= 1
            continue
        child = splits[level.split].children[level.side]
        level.varies[level.side] = child >= 0 and nodes[child].outputs & output_bit(walk.output) != 0
        if level.varies[level.side]:
            pass_reach_down(node, points, n_points, level, lanes)
            if model.pair_numbers != NULL:
                set_rates(node, points, n_points, level)
            level += 1
            level.split = child
            enter_split(splits + child, sets, nodes + child, codes, levels + nodes[child].earlier,
                        points, n_points, level, lanes)
        else:
            k = walk.output - outputs[~child] if child < 0 else -1
            value = values[~child * width + k] if 0 <= k < width else 0
            for i in range(rows_in(lanes)):
                level.means[level.side][0][i] = value


cdef void load_shap_codes(const Bins* bins, int64_t start, int64_t n, uint16_t* codes) noexcept nogil:
    """SHAP_ROWS codes for each feature. Those after the first n are valid, but no row's."""
    cdef int64_t i, j
    cdef const BinColumn* column
    for j in range(bins.n_columns):
        column = bins.columns + j
        if column.rows == NULL:
            for i in range(n):
                codes[i] = stored_code(column, start + i)
        else:
            for i in range(n):
                codes[i] = column.default_bin
            for i in range(first_stored(column, start), first_stored(column, start + n)):
                codes[column.rows[i] - start] = stored_code(column, i)
        codes += SHAP_ROWS


cdef void write_interactions(
    const ShapModel* model, double* sums, int64_t n, double* result
) noexcept nogil:
    """One output's square for each of n rows. The diagonal gets what the pairs leave of a value."""
    cdef int64_t i, k, pair, first, second, width = model.n_columns, step = model.n_outputs
    cdef const double* pair_sums = sums + model.n_players * SHAP_ROWS
    for pair in range(model.n_pairs):
        for k in range(2):
            first = model.pairs[2 * pair + k]
            for i in range(SHAP_ROWS):
                sums[first * SHAP_ROWS + i] -= pair_sums[pair * SHAP_ROWS + i]
    for i in range(n):
        for k in range(model.n_players):
            result[model.columns[k] * (width + 1) * step] = sums[k * SHAP_ROWS + i]
        for pair in range(model.n_pairs):
            first, second = model.columns[model.pairs[2 * pair]], model.columns[model.pairs[2 * pair + 1]]
            result[(first * width + second) * step] = pair_sums[pair * SHAP_ROWS + i]
            result[(second * width + first) * step] = pair_sums[pair * SHAP_ROWS + i]
        result += width * width * step


cdef void explain_block(
    const ShapModel* model, const Bins* bins, int64_t start, uint16_t* codes, ShapLevel* levels,
    double* sums, double* result,
) noexcept nogil:
    cdef int64_t i, w, player, output, n = min(SHAP_ROWS, bins.n_rows - start)
    cdef int64_t row_size = model.n_columns * model.n_outputs
    cdef double* row
    load_shap_codes(bins, start, n, codes)
    for i in range(SHAP_ROWS):
        levels.surprise[i] = 1
    for w in range(model.n_walks):
        if n <= 8 and model.pair_numbers == NULL:
            shap_walk(model, model.walks + w, codes, levels, sums, <uint8_t> 0)
        else:
            shap_walk(model, model.walks + w, codes, levels, sums, <uint64_t> 0)
        output = model.walks[w].output
        if w + 1 < model.n_walks and model.walks[w + 1].output == output:
            continue
        check_index(output, model.n_outputs)
        if model.pair_numbers != NULL:
            write_interactions(model, sums, n, result + start * model.n_columns * row_size + output)
        else:
            for i in range(n):
                row = result + (start + i) * row_size + output
                for player in range(model.n_players):
                    row[model.columns[player] * model.n_outputs] = sums[player * SHAP_ROWS + i]
        memset(sums, 0, (model.n_players + model.n_pairs) * SHAP_ROWS * sizeof(double))


def tree_shap(
    binned, forest, nodes, walks, points, weights, columns, values, int n_threads, pairs=None
):
    """Set the players' `columns` of `values`, zeros of shape (rows, columns, outputs).

    Given all `pairs` of players that share a path, the shape is (rows, columns, columns, outputs).
    """
    cdef Bins bins = bins_of(binned)
    cdef int64_t n_players = len(columns), n_pairs = 0, row_size = values.shape[1] * values.shape[-1]
    pair_numbers = None
    if pairs is not None:
        n_pairs, row_size = len(pairs), row_size * values.shape[1]
        pair_numbers = np.full((n_players, n_players), -1, np.int32)
        pair_numbers[pairs, pairs[:, ::-1]] = np.arange(n_pairs)[:, None]
    cdef ShapModel model = ShapModel(
        trees_of(forest), <const ShapNode*> data_of(nodes, sizeof(ShapNode), len(forest.splits)),
        <const ShapWalk*> data_of(walks, sizeof(ShapWalk), len(walks)), len(walks),
        doubles(points, len(points)), doubles(weights, len(points)),
        int64s(columns, n_players), n_players, values.shape[1], values.shape[-1],
        int32s(pair_numbers, n_players * n_players), int64s(pairs, 2 * n_pairs), n_pairs)
    cdef double* result = doubles(values, bins.n_rows * row_size)
    cdef int64_t block, thread, n_blocks = blocks_in(bins.n_rows, SHAP_ROWS)
    cdef int team = team_for(bins.n_rows * len(nodes), n_threads if n_blocks > 1 else 1)

    cdef int64_t n_codes = bins.n_columns * SHAP_ROWS, n_sums = (n_players + n_pairs) * SHAP_ROWS
    cdef int64_t n_levels = nodes["level"].max(initial=0) + 1
    cdef int64_t level_bytes = team * n_levels * sizeof(ShapLevel)
    code_memory = aligned_zeros(team * n_codes, np.uint16)
    level_memory = aligned_zeros(level_bytes, np.uint8)
    sum_memory = aligned_zeros(team * n_sums, np.float64)
    cdef uint16_t* codes = <uint16_t*> data_of(code_memory, 2, team * n_codes)
    cdef ShapLevel* levels = <ShapLevel*> bytes_of(level_memory, level_bytes)
    cdef double* sums = doubles(sum_memory, team * n_sums)
    for block in prange(n_blocks, nogil=True, num_threads=team, schedule="dynamic"):
        thread = threadid()
        explain_block(&model, &bins, block * SHAP_ROWS, codes + thread * n_codes,
                      levels + thread * n_levels, sums + thread * n_sums, result)
