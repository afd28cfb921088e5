# The best split of a feature's levels into two sets.
#
# The levels are sorted by their smoothed means, and the order is cut like any feature's bins. That
# is exact for gradients and for two classes. More classes each give an order of their own, and so
# do those outputs of a vector leaf in which the levels differ most.
#
# Sorting finds a gain even in pure noise. Take L levels, whose sums vary by `noise` for each unit
# of weight. Cutting off a share q of them, at the normal quantile z, gains about
#
#     chance = noise * L * pdf(z)^2 / (q (1 - q)).
#
# So a cut competes with other features by (sqrt(gain) - sqrt(chance))^2.
#
# Uses base/common, forest/tree, grower/layout, grower/split, grower/random_cuts.

cdef enum:
    FREE_LEVELS = 16  # that do not count toward L, so that a few levels are split by their exact gain
    ORDERING_OUTPUTS = 4  # the most that give an order, since each order is scored in all outputs
    RANKED_LEVELS = 256  # up to which counting the smaller keys is the quickest sort

# The levels that have enough rows in a node, and then one entry for all the others, if any.
cdef struct Levels:
    int64_t feature
    int64_t n
    int64_t n_named  # n, or n - 1
    double* sums  # `room` for each channel
    double* weights
    uint32_t* bins
    int32_t* keys
    uint32_t* order  # with room for twice as many


cdef inline int64_t level_scratch_size(int64_t room, int64_t n_channels) noexcept nogil:
    """In doubles, for one scan: its best candidate's totals and set, and a Levels."""
    return n_channels + room * (5 + n_channels)


cdef inline void start_level_search(Scan* scan, double* scratch) noexcept nogil:
    cdef int64_t n_channels = scan.scorer.layout.n_channels
    scan.best.left_totals, scan.best.right_set = scratch, <uint8_t*> (scratch + n_channels)
    scan.level_scratch = scratch + n_channels + scan.room


cdef Levels list_levels(const Scan* scan, int64_t f, double min_rows) noexcept nogil:
    cdef const Layout* layout = scan.scorer.layout
    cdef const double* counts = scan.histogram + layout.features[f].cell
    cdef const double* running
    cdef double* memory = scan.level_scratch
    cdef int64_t i, channel, n = 0, room = scan.room
    cdef Levels levels = Levels(
        f, 0, 0, memory + 4 * room, memory, <uint32_t*> (memory + room),
        <int32_t*> (memory + 2 * room), <uint32_t*> (memory + 3 * room))
    cdef double* sums
    cdef double rest, before = 0
    for i in range(layout.features[f].n_bins):
        levels.bins[n] = i
        n += counts[i] - before >= min_rows
        before = counts[i]
    levels.n = levels.n_named = n
    for channel in range(layout.n_channels):
        if not holds(layout, scan.totals, channel):
            continue
        running, sums = counts + channel * layout.n_cells, levels.sums + channel * room
        rest = scan.totals[channel]
        for i in range(n):
            sums[i] = in_bin(running, levels.bins[i])
            rest -= sums[i]
        if channel == COUNT and rest > 0:
            levels.n += 1
        if levels.n > n:
            sums[n] = rest
    memset(levels.weights, 0, 8 * levels.n)
    for channel in range(HESSIAN, HESSIAN + max(layout.n_classes, 1)):
        if holds(layout, scan.totals, channel):
            for i in range(levels.n):
                levels.weights[i] += levels.sums[channel * room + i]
    return levels


cdef void rank_keys(int32_t* keys, int64_t n, uint32_t* order) noexcept nogil:
    """This is quadratic, but it vectorises and never mispredicts."""
    cdef int64_t i, j, padded = (n + 15) & ~15
    cdef int32_t key, rank
    for i in range(n):
        keys[i] |= i  # so that no two are equal
    for i in range(n, padded):
        keys[i] = INT32_MAX
    for i in range(n):
        key, rank = keys[i], 0
        for j in range(padded):
            rank += keys[j] < key
        order[rank] = i


cdef void radix_sort(const int32_t* keys, int64_t n, uint32_t* order, uint32_t* spare) noexcept nogil:
    """The same order as `rank_keys`, by one stable pass for each of the three high bytes."""
    cdef uint32_t[3][256] starts
    cdef uint32_t key, size, total
    cdef int64_t i, byte
    cdef uint32_t* source = spare
    cdef uint32_t* target = order
    memset(starts, 0, sizeof(starts))
    for i in range(n):
        source[i], key = i, <uint32_t> keys[i] ^ 0x80000000U
        for byte in range(3):
            starts[byte][key >> 8 * (byte + 1) & 255] += 1
    for byte in range(3):
        total = 0
        for i in range(256):
            size, starts[byte][i] = starts[byte][i], total
            total += size
        for i in range(n):
            key = (<uint32_t> keys[source[i]] ^ 0x80000000U) >> 8 * (byte + 1) & 255
            target[starts[byte][key]] = source[i]
            starts[byte][key] += 1
        source, target = target, source


cdef inline const double* level_weights(
    const Scan* scan, const Levels* levels, int64_t channel
) noexcept nogil:
    if scan.scorer.layout.leaf_width == 1:
        return levels.weights
    return weights_for(scan, levels.sums, scan.room, channel)


cdef inline double prior_weight(const Scan* scan, int64_t channel) noexcept nogil:
    return (scan.scorer.levels.min_rows - 1) * weight_for(scan, channel) / scan.totals[COUNT]


cdef int64_t choose_outputs(const Scan* scan, const Levels* levels, int64_t* channels) noexcept nogil:
    """List the gradients that would gain most from a leaf for each level. Returns how many."""
    cdef double[ORDERING_OUTPUTS + 1] gains
    cdef const double* weights
    cdef double gain, centre, prior, excess
    cdef int64_t i, channel, n = 0
    for channel in range(GRADIENT, scan.scorer.layout.n_channels, 2):
        gain, centre = 0, scan.totals[channel] / weight_for(scan, channel)
        weights, prior = level_weights(scan, levels, channel), prior_weight(scan, channel) + scan.scorer.l2
        for i in range(levels.n):
            excess = levels.sums[channel * scan.room + i] - centre * weights[i]
            gain += excess * excess / (weights[i] + prior)
        i = n
        while i and gains[i - 1] < gain:
            gains[i], channels[i] = gains[i - 1], channels[i - 1]
            i -= 1
        gains[i], channels[i], n = gain, channel, min(n + 1, ORDERING_OUTPUTS)
    return n


cdef void sort_levels(const Scan* scan, Levels* levels, int64_t channel) noexcept nogil:
    """Set their order by their smoothed mean in a channel."""
    cdef const double* sums = levels.sums + channel * scan.room
    cdef const double* weights = level_weights(scan, levels, channel)
    cdef double centre = scan.totals[channel] / weight_for(scan, channel)
    cdef double prior = prior_weight(scan, channel)
    cdef float mean
    cdef int32_t key
    cdef int64_t i
    for i in range(levels.n):
        mean = (sums[i] - centre * weights[i]) / (weights[i] + prior)
        memcpy(&key, &mean, 4)
        levels.keys[i] = (key ^ (key >> 31 & INT32_MAX)) & ~255  # sorts as the mean does
    if levels.n <= RANKED_LEVELS:
        rank_keys(levels.keys, levels.n, levels.order)
    else:
        radix_sort(levels.keys, levels.n, levels.order, levels.order + scan.room)


cdef void discount_chance(
    Scan* scan, const double* sums, int64_t n, int64_t n_levels, int64_t channel
) noexcept nogil:
    """Scale each cut's gain, under any criterion, as chance scales its least-squares gain."""
    cdef double* gains = scan.scratch
    cdef const double* weights = weights_for(scan, sums, scan.room, channel)
    cdef const double* left = sums + channel * scan.room
    cdef double weight = weight_for(scan, channel), centre = scan.totals[channel] / weight
    cdef double step = 1. / n_levels
    cdef double middle = 0.637 * scan.scorer.levels.noise * (n_levels - FREE_LEVELS)  # at q = 1/2
    cdef float q, root, kept, excess
    cdef int32_t i
    if scan.scorer.criterion != LEAST_SQUARES:
        middle *= centre * (1 - centre)
    elif scan.scorer.layout.leaf_width > 1:
        middle *= scan.scorer.levels.output_noises[(channel - GRADIENT) // 2]
    cdef double scale = sqrt(weight / middle)
    for i in range(<int32_t> n):
        q = (i + 1) * step
        root = sqrtf(4 * q * (1 - q))
        # The chance falls off from the middle as (4 q (1 - q))^(5/8), to within a few percent.
        root = root * sqrtf(sqrtf(root)) * <float> (weights[i] * (weight - weights[i]))
        excess = fabs(left[i] - centre * weights[i]) * scale
        kept = max(excess - sqrtf(root), 0) / max(excess, <float> 1e-30)
        gains[i] = gains[i] * (kept * kept) if gains[i] > 0 else gains[i]


cdef void forbid_small_groups(Scan* scan, const double* counts, int64_t n) noexcept nogil:
    """Allow a cut only once enough rows have joined since the last, and while enough remain."""
    cdef double last = 0, least = scan.scorer.levels.min_group_rows
    cdef int64_t i
    for i in range(n):
        if scan.scratch[i] < 0 or min(counts[i] - last, scan.totals[COUNT] - counts[i]) < least:
            scan.scratch[i] = -1
        else:
            last = counts[i]


cdef void keep_set(
    Scan* scan, const Levels* levels, const double* left_sums, const uint32_t* left, int64_t n_left,
    int step,
) noexcept nogil:
    """Note the best candidate's totals and set, given its left levels, which lie `step` apart."""
    cdef const Layout* layout = scan.scorer.layout
    cdef const Feature* feature = layout.features + levels.feature
    cdef uint8_t* bits = scan.best.right_set
    cdef int64_t i, bin, channel
    for channel in range(layout.n_channels):
        scan.best.left_totals[channel] = (
            left_sums[channel * scan.room] if holds(layout, scan.totals, channel) else 0)
    # Levels that the node lacks join its rare ones, or else most of its rows.
    cdef bint mostly_right = 2 * left_sums[COUNT] <= scan.totals[COUNT]
    cdef bint others_right = mostly_right or levels.n > levels.n_named
    for i in range(n_left):
        others_right &= left[i * step] != levels.n_named
    memset(bits, 255 * others_right, SET_BLOCK * blocks_in(feature.n_bins, 8 * SET_BLOCK))
    if not others_right:
        for i in range(levels.n_named):
            bits[levels.bins[i] >> 3] |= 1 << (levels.bins[i] & 7)
    for i in range(n_left):
        if left[i * step] < levels.n_named:
            bin = levels.bins[left[i * step]]
            bits[bin >> 3] &= ~(1 << (bin & 7))
    if scan.histogram[feature.cell] == 0:
        bits[0] = bits[0] & ~1 | mostly_right


cdef void scan_order(Scan* scan, const Levels* levels, int64_t channel, int step) noexcept nogil:
    """Send the first few levels left, reading their order forward or backward."""
    cdef const Layout* layout = scan.scorer.layout
    cdef const uint32_t* order = levels.order + (0 if step > 0 else levels.n - 1)
    cdef double* ordered = scan.scratch + 4 * scan.room
    cdef int64_t i, c, n = min(levels.n - 1, scan.scorer.levels.max_left)
    cdef double running, gain
    for c in range(layout.n_channels):
        if holds(layout, scan.totals, c):
            running = 0
            for i in range(n):
                running += levels.sums[c * scan.room + order[i * step]]
                ordered[c * scan.room + i] = running
    score_cells(scan, ordered, scan.room, n, 0)
    if scan.scorer.levels.min_group_rows > 1:
        forbid_small_groups(scan, ordered, n)
    if scan.scorer.random_cuts:
        forbid_all_but_one(scan, levels.feature, n)
    if levels.n > FREE_LEVELS and best_scored(scan, n, &gain) >= 0:
        discount_chance(scan, ordered, n, levels.n, channel)
    cdef int64_t last = best_scored(scan, n, &gain)
    if propose(scan, gain, levels.feature, last, False):
        keep_set(scan, levels, ordered + last, order, last + 1, step)


cdef void scan_one_hot(Scan* scan, int64_t f) noexcept nogil:
    """Send one level left."""
    cdef Levels levels = list_levels(scan, f, 1)
    cdef double gain
    score_cells(scan, levels.sums, scan.room, levels.n, 0)
    if scan.scorer.random_cuts:
        forbid_all_but_one(scan, f, levels.n)
    cdef int64_t best = best_scored(scan, levels.n, &gain)
    if propose(scan, gain, f, best, False):
        levels.order[0] = best
        keep_set(scan, &levels, levels.sums + best, levels.order, 1, 1)


cdef void scan_sorted(Scan* scan, Levels* levels, int64_t channel) noexcept nogil:
    sort_levels(scan, levels, channel)
    scan_order(scan, levels, channel, 1)
    if levels.n - 1 > scan.scorer.levels.max_left or scan.scorer.levels.min_group_rows > 1:
        scan_order(scan, levels, channel, -1)  # which these limits give other cuts


cdef void scan_levels(Scan* scan, int64_t f) noexcept nogil:
    cdef const Scorer* usual = scan.scorer
    cdef const Layout* layout = usual.layout
    if layout.features[f].n_bins <= usual.levels.one_hot_bins:
        scan_one_hot(scan, f)
        return
    cdef Levels levels = list_levels(scan, f, usual.levels.min_rows)
    if levels.n < 2:
        return
    cdef int64_t i, channel, n_present = 0
    for channel in range(FIRST_CLASS, FIRST_CLASS + layout.n_classes):
        n_present += scan.totals[channel] > 0
    cdef Scorer penalised = usual[0]
    penalised.l2 += usual.levels.l2
    scan.scorer = &penalised
    cdef int64_t[ORDERING_OUTPUTS + 1] channels
    if layout.leaf_width > 1:
        for i in range(choose_outputs(scan, &levels, channels)):
            scan_sorted(scan, &levels, channels[i])
    elif layout.n_classes == 0:
        scan_sorted(scan, &levels, GRADIENT)
    for channel in range(FIRST_CLASS, FIRST_CLASS + layout.n_classes):
        if holds(layout, scan.totals, channel):
            scan_sorted(scan, &levels, channel)
            if n_present == 2:  # the other class gives the same order, reversed
                break
    scan.scorer = usual


cdef void describe_set(const Scan* scan, Split* split, uint8_t* right_set, double* left) noexcept nogil:
    """Complete the split from the best candidate, with its set and the totals of its left side."""
    cdef const Layout* layout = scan.scorer.layout
    split.set_blocks = blocks_in(layout.features[scan.best.feature].n_bins, 8 * SET_BLOCK)
    split.missing_left = not scan.best.right_set[0] & 1
    memcpy(right_set, scan.best.right_set, SET_BLOCK * split.set_blocks)
    memcpy(left, scan.best.left_totals, 8 * layout.n_channels)
