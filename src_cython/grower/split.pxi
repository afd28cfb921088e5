# The best split of one node, from its histogram of running sums.
#
# One vectorised loop scores a whole run of features: at a feature's last bin the right side is
# empty, so no boundary needs a test. Missing values are bin 0 and so go left; sending them right,
# and ordering levels (grower/levels), each rewrite one feature's sums and score them with the same
# loop. Among equal gains the lowest feature wins, then the lowest threshold.
#
# Uses base/common, base/maths, forest/tree, grower/layout.

cpdef enum Criterion:
    LEAST_SQUARES  # for gradients; the others are for classes
    GINI
    ENTROPY
    GAIN_RATIO
    ERROR

cdef struct LevelLimits:
    double min_rows  # of a level that is ordered by itself; also the weight of the prior
    double min_group_rows  # between one cut of the order and the next
    double l2  # added to the other
    double noise  # the sum of the squares of the rows' gradients, or weights, over their weight
    int64_t one_hot_bins  # a feature with no more bins splits one level from the rest
    int64_t max_left
    const double* output_noises  # with vector leaves, each output's multiple of `noise`

# In the histogram's integer units.
cdef struct Scorer:
    const Layout* layout
    int criterion
    double min_rows
    double min_weight
    double l1
    double l2
    LevelLimits levels
    bint bounded  # whether leaf values can meet a monotone constraint's bounds
    double smoothing  # a node's value counts as so many rows in its children's
    bint random_cuts

cdef struct Candidate:
    double gain  # -1 if there is none
    int64_t feature
    int64_t bin
    bint missing_left
    # Of a split on levels, in the memory of the worker that found it.
    uint8_t* right_set
    double* left_totals

cdef struct Bounds:
    double low
    double high

cdef struct Sides:
    double left
    double right

cdef struct Scan:
    const Scorer* scorer
    const double* histogram
    const double* totals
    double weight  # of the node
    double score  # of the node unsplit
    double value  # its own, under smoothing
    uint64_t seed  # for random cuts
    double low  # bounds on leaf values
    double high
    const Bounds* output_bounds  # in their place, with vector leaves
    double* scratch  # (4 + channels) arrays of `room` doubles
    double* level_scratch
    int64_t room
    Candidate best


cdef inline double x_log_x(double x) noexcept nogil:
    return x * log(x)


cdef inline double shrink(double gradient, double l1) noexcept nogil:
    return gradient - clip(gradient, -l1, l1)


cdef inline double leaf_value(double g, double h, double l1, double low, double high) noexcept nogil:
    return clip(-shrink(g, l1) / h, low, high)


cdef inline double value_score(double g, double h, double l1, double value) noexcept nogil:
    return -(2 * (g * value + l1 * fabs(value)) + h * value * value)


cdef inline double smoothed_value(
    double g, double h, double l1, double rows, double parent, double smoothing
) noexcept nogil:
    return (parent * smoothing * h - shrink(g, l1) * rows) / (h * (rows + smoothing))


cdef double value_below(
    const Scorer* s, const double* totals, double parent, double low, double high
) noexcept nogil:
    """The value of a node whose parent has this one."""
    cdef double g = totals[GRADIENT], h = totals[HESSIAN] + s.l2
    if s.smoothing > 0:
        return clip(smoothed_value(g, h, s.l1, totals[COUNT], parent, s.smoothing), low, high)
    return leaf_value(g, h, s.l1, low, high)


cdef double weight_of(const Layout* layout, const double* totals) noexcept nogil:
    cdef double weight = totals[HESSIAN]
    cdef int64_t channel
    for channel in range(FIRST_CLASS + 1, FIRST_CLASS + layout.n_classes):
        weight += totals[channel]
    if layout.leaf_width == 1:
        return weight
    for channel in range(HESSIAN + 2, layout.n_channels, 2):
        weight += totals[channel]
    return weight * (1. / layout.leaf_width)


cdef double node_score(const Scorer* s, const double* totals, double low, double high) noexcept nogil:
    cdef double x, score = 0, weight = weight_of(s.layout, totals)
    cdef int64_t channel
    if s.criterion == LEAST_SQUARES:
        x = leaf_value(totals[GRADIENT], weight + s.l2, s.l1, low, high)
        return value_score(totals[GRADIENT], weight + s.l2, s.l1, x)
    for channel in range(FIRST_CLASS, s.layout.n_channels):
        x = totals[channel]
        if s.criterion == GINI:
            score += x * x / weight
        elif s.criterion == ERROR:
            score = max(score, x)
        else:
            score += x_log_x(x)
    return score if s.criterion == GINI or s.criterion == ERROR else score - x_log_x(weight)


cdef inline void gradient_scores(
    const Scan* scan, const double* sums, int64_t stride, int64_t n, int64_t monotone, double* out
) noexcept nogil:
    cdef const double* hessians = sums + HESSIAN * stride
    cdef const double* gradients = sums + GRADIENT * stride
    cdef double l1 = scan.scorer.l1, l2 = scan.scorer.l2, low = scan.low, high = scan.high
    cdef double g = scan.totals[GRADIENT], h = scan.weight, sign = monotone
    cdef double rows = scan.totals[COUNT], parent = scan.value, smoothing = scan.scorer.smoothing
    cdef double gl, gr, hl, hr, vl, vr, score
    cdef int64_t i
    if smoothing > 0:  # l1 then only shrinks the gradients, as in LightGBM
        for i in range(n):
            gl, gr, hl, hr = gradients[i], g - gradients[i], hessians[i] + l2, h - hessians[i] + l2
            vl = clip(smoothed_value(gl, hl, l1, sums[i], parent, smoothing), low, high)
            vr = clip(smoothed_value(gr, hr, l1, rows - sums[i], parent, smoothing), low, high)
            score = value_score(shrink(gl, l1), hl, 0, vl) + value_score(shrink(gr, l1), hr, 0, vr)
            out[i] = -INFINITY if sign * (vr - vl) < 0 else score
        return
    if not scan.scorer.bounded:
        for i in range(n):
            gl, gr = gradients[i], g - gradients[i]
            if l1 != 0:
                gl, gr = shrink(gl, l1), shrink(gr, l1)
            hl, hr = hessians[i] + l2, h - hessians[i] + l2
            out[i] = (gl * gl * hr + gr * gr * hl) / (hl * hr)
        return
    for i in range(n):
        gl, gr, hl, hr = gradients[i], g - gradients[i], hessians[i] + l2, h - hessians[i] + l2
        vl, vr = leaf_value(gl, hl, l1, low, high), leaf_value(gr, hr, l1, low, high)
        score = value_score(gl, hl, l1, vl) + value_score(gr, hr, l1, vr)
        out[i] = -INFINITY if sign * (vr - vl) < 0 else score


cdef double vector_score(const Scan* scan) noexcept nogil:
    """The score of a node with a vector leaf, which is the sum of its outputs' scores."""
    cdef const double* totals
    cdef double h, value, score = 0, l1 = scan.scorer.l1
    cdef int64_t k
    for k in range(scan.scorer.layout.leaf_width):
        totals = scan.totals + 2 * k
        h = totals[HESSIAN] + scan.scorer.l2
        value = leaf_value(totals[GRADIENT], h, l1, scan.output_bounds[k].low, scan.output_bounds[k].high)
        score += value_score(totals[GRADIENT], h, l1, value)
    return score


cdef inline Sides ordered_values(Sides g, Sides h, double l1, Bounds bounds, double sign) noexcept nogil:
    """One output's values. If they would go against the sign, both sides share the best one."""
    cdef double left = leaf_value(g.left, h.left, l1, bounds.low, bounds.high)
    cdef double right = leaf_value(g.right, h.right, l1, bounds.low, bounds.high)
    cdef double shared = leaf_value(g.left + g.right, h.left + h.right, 2 * l1, bounds.low, bounds.high)
    cdef bint against = sign * (right - left) < 0
    return Sides(shared if against else left, shared if against else right)


cdef void vector_scores(
    const Scan* scan, const double* sums, int64_t stride, int64_t n, int64_t monotone, double* out,
    double* weights,
) noexcept nogil:
    """The sum of the outputs' scores. The weight of a side is the mean of their Hessians."""
    cdef const double* hessians
    cdef const double* gradients
    cdef double total_g, total_h, l1 = scan.scorer.l1, l2 = scan.scorer.l2
    cdef int64_t i, k, width = scan.scorer.layout.leaf_width
    cdef Sides g, h, values
    cdef Bounds bounds
    for i in range(n):
        out[i], weights[i] = 0, 0
    for k in range(width):
        hessians, gradients = sums + (HESSIAN + 2 * k) * stride, sums + (GRADIENT + 2 * k) * stride
        total_h, total_g = scan.totals[HESSIAN + 2 * k], scan.totals[GRADIENT + 2 * k]
        bounds = scan.output_bounds[k]
        for i in range(n):
            weights[i] += hessians[i]
        if scan.scorer.bounded:
            for i in range(n):
                g = Sides(gradients[i], total_g - gradients[i])
                h = Sides(hessians[i] + l2, total_h - hessians[i] + l2)
                values = ordered_values(g, h, l1, bounds, monotone)
                out[i] += (value_score(g.left, h.left, l1, values.left)
                           + value_score(g.right, h.right, l1, values.right))
        else:
            for i in range(n):
                g = Sides(shrink(gradients[i], l1), shrink(total_g - gradients[i], l1))
                h = Sides(hessians[i] + l2, total_h - hessians[i] + l2)
                out[i] += (g.left * g.left * h.right + g.right * g.right * h.left) / (h.left * h.right)
    for i in range(n):
        weights[i] *= 1. / width


cdef inline void class_scores(
    const Scan* scan, const double* sums, int64_t stride, int64_t n, double* out, double* weights
) noexcept nogil:
    cdef double* right = weights + scan.room
    cdef const double* x
    cdef double total, wl, wr, weight = scan.weight, score = scan.score
    cdef int64_t i, channel
    cdef int criterion = scan.scorer.criterion
    for i in range(n):
        out[i], right[i], weights[i] = 0, 0, 0
    for channel in range(FIRST_CLASS, scan.scorer.layout.n_channels):
        x, total = sums + channel * stride, scan.totals[channel]
        if total == 0:
            continue
        if criterion == GINI:
            for i in range(n):
                weights[i] += x[i]
                out[i] += x[i] * x[i]
                right[i] += (total - x[i]) * (total - x[i])
        elif criterion == ERROR:
            for i in range(n):
                weights[i] += x[i]
                out[i], right[i] = max(out[i], x[i]), max(right[i], total - x[i])
        else:
            for i in range(n):
                weights[i] += x[i]
                out[i] += x_log_x(x[i]) + x_log_x(total - x[i])
    if criterion == GINI:
        for i in range(n):
            wl, wr = weights[i], weight - weights[i]
            out[i] = (out[i] * wr + right[i] * wl) / (wl * wr)
    elif criterion == ERROR:
        for i in range(n):
            out[i] += right[i]
    else:
        for i in range(n):
            right[i] = x_log_x(weights[i]) + x_log_x(weight - weights[i])
            out[i] -= right[i]
    # The ratio is scaled by the node's weight, to compare between nodes as the other gains do.
    total = x_log_x(weight)
    for i in range(n if criterion == GAIN_RATIO else 0):
        wl = total - right[i]
        out[i] = score + ((out[i] - score) * weight / wl if wl > 1e-12 * total else 0)


cdef inline const double* left_weights(const Scan* scan, const double* sums, int64_t stride) noexcept nogil:
    """The weight of the left side at each of the cells that were just scored."""
    if scan.scorer.criterion == LEAST_SQUARES and scan.scorer.layout.leaf_width == 1:
        return sums + HESSIAN * stride
    return scan.scratch + scan.room


cdef inline const double* weights_for(
    const Scan* scan, const double* sums, int64_t stride, int64_t channel
) noexcept nogil:
    """Like `left_weights`, to divide a channel by. A gradient has its own output's Hessian."""
    if scan.scorer.criterion == LEAST_SQUARES:
        return sums + (channel - 1) * stride
    return left_weights(scan, sums, stride)


cdef inline double weight_for(const Scan* scan, int64_t channel) noexcept nogil:
    """The same for the whole node."""
    return scan.totals[channel - 1] if scan.scorer.criterion == LEAST_SQUARES else scan.weight


cdef void score_cells(
    Scan* scan, const double* sums, int64_t stride, int64_t n, int64_t monotone
) noexcept nogil:
    """Start the scratch with the gain of each cell as a left side, or -1 if it is not allowed."""
    cdef double* gains = scan.scratch
    cdef const double* weights = left_weights(scan, sums, stride)
    cdef double rows = scan.scorer.min_rows, weight = scan.scorer.min_weight, score = scan.score
    cdef double most_rows = scan.totals[COUNT] - rows, most_weight = scan.weight - weight
    cdef int64_t i
    cdef bint allowed
    check_index(n - 1, scan.room)
    if scan.scorer.layout.leaf_width > 1:
        vector_scores(scan, sums, stride, n, monotone, gains, scan.scratch + scan.room)
    elif scan.scorer.criterion == LEAST_SQUARES:
        gradient_scores(scan, sums, stride, n, monotone, gains)
    else:
        class_scores(scan, sums, stride, n, gains, scan.scratch + scan.room)
    for i in range(n):
        allowed = ((sums[i] >= rows) & (sums[i] <= most_rows) & (weights[i] >= weight)
                   & (weights[i] <= most_weight) & (gains[i] > -INFINITY))
        gains[i] = max(gains[i] - score, 0.) if allowed else -1.


cdef void forbid_falling(
    Scan* scan, const double* sums, int64_t stride, int64_t n, int64_t channel
) noexcept nogil:
    """Forbid the cells at which the levels with the greater means would predict less.

    Such a split has found that a row's own target is missing from its mean. That is so where rows
    compete for a label, and it does not hold at prediction.
    """
    cdef double* gains = scan.scratch
    cdef const double* weights = weights_for(scan, sums, stride, channel)
    cdef const double* left = sums + channel * stride
    cdef double total = scan.totals[channel], weight = weight_for(scan, channel)
    cdef double sign = -1 if scan.scorer.criterion == LEAST_SQUARES else 1  # values oppose gradients
    cdef int64_t i
    for i in range(n):
        gains[i] = -1. if sign * (left[i] * weight - total * weights[i]) > 0 else gains[i]


cdef int64_t best_scored(const Scan* scan, int64_t n, double* gain) noexcept nogil:
    """The first cell of greatest gain, or -1 if none is allowed or matches the best so far."""
    cdef const double* gains = scan.scratch
    cdef int64_t i, best = -1, first = n
    for i in range(n):
        best = max(best, bits_of(gains[i]))  # as integers, which vectorises
    gain[0] = from_bits(best)
    if best < 0 or gain[0] < scan.best.gain:
        return -1
    for i in range(n):
        first = min(first, i if bits_of(gains[i]) == best else n)
    return first


cdef int64_t best_cell(
    Scan* scan, const double* sums, int64_t stride, int64_t n, const Feature* feature, double* gain
) noexcept nogil:
    """`best_scored`, among the cells that the feature's constraints allow."""
    score_cells(scan, sums, stride, n, feature.monotone)
    if feature.mean_channel:
        forbid_falling(scan, sums, stride, n, feature.mean_channel)
    return best_scored(scan, n, gain)


cdef inline bint beats(const Scan* scan, double gain, int64_t feature) noexcept nogil:
    cdef const Feature* features = scan.scorer.layout.features
    return gain > scan.best.gain or (
        gain == scan.best.gain >= 0 and features[feature].number < features[scan.best.feature].number)


cdef inline bint propose(
    Scan* scan, double gain, int64_t feature, int64_t bin, bint missing_left
) noexcept nogil:
    if bin < 0 or not beats(scan, gain, feature):
        return False
    scan.best.gain, scan.best.feature, scan.best.bin = gain, feature, bin
    scan.best.missing_left = missing_left
    return True


cdef inline double in_bin(const double* sums, int64_t bin) noexcept nogil:
    return sums[bin] - sums[bin - 1] if bin else sums[0]


cdef inline bint may_beat(const Scan* scan, int64_t cell, int64_t n, bint missing_left) noexcept nogil:
    """False only if no threshold among n cells matches the best so far. Most runs end here.

    Penalties on values, smoothing and bounds only lower a score, so they can be left out.
    """
    if scan.scorer.criterion != LEAST_SQUARES or scan.best.gain < 0 or scan.scorer.layout.leaf_width > 1:
        return True
    cdef const double* counts = scan.histogram + cell
    cdef const double* hessians = counts + HESSIAN * scan.scorer.layout.n_cells
    cdef const double* gradients = counts + GRADIENT * scan.scorer.layout.n_cells
    cdef double moved = 0 if missing_left else counts[0], l2 = scan.scorer.l2
    cdef double least_rows = scan.scorer.min_rows + moved
    cdef double most_rows = scan.totals[COUNT] - scan.scorer.min_rows + moved
    cdef double g_low = 0 if missing_left else gradients[0], g_high = scan.totals[GRADIENT] + g_low
    cdef double h_low = 0 if missing_left else hessians[0], h_high = scan.weight + h_low
    cdef double g = scan.totals[GRADIENT], h = scan.weight + 2 * l2
    cdef double hl, hr, gap, bar = scan.best.gain + scan.score
    cdef int64_t i, found = 0
    cdef bint matches
    bar -= 1e-12 * (scan.best.gain + fabs(scan.score))  # more than any rounding error
    bar = bar * h - g * g  # since a split scores (g * g + gap * gap / (hl * hr)) / h
    for i in range(n):
        hl, hr = hessians[i] - h_low + l2, h_high - hessians[i] + l2
        gap = (gradients[i] - g_low) * hr - (g_high - gradients[i]) * hl
        matches = (not gap * gap < bar * hl * hr) & (counts[i] >= least_rows) & (counts[i] <= most_rows)
        found += matches
    return found > 0


cdef void scan_ordered(Scan* scan, int64_t first, int64_t stop, bint has_missing) noexcept nogil:
    """Thresholds on consecutive features, which have the same constraints."""
    cdef const Layout* layout = scan.scorer.layout
    cdef const Feature* features = layout.features
    cdef double* shifted = scan.scratch + 4 * scan.room
    cdef const double* sums
    cdef int64_t i, channel, f = first, start = features[first].cell
    cdef int64_t n = features[stop - 1].cell + features[stop - 1].n_bins - start
    cdef double gain
    cdef int64_t cell = -1
    if not holds(layout, scan.totals, features[f].mean_channel):
        return
    if may_beat(scan, start, n, True):
        cell = best_cell(scan, scan.histogram + start, layout.n_cells, n, features + f, &gain)
    if cell >= 0:
        while start + cell >= features[f].cell + features[f].n_bins:
            f += 1
        propose(scan, gain, f, start + cell - features[f].cell, True)
    for f in range(first, stop if has_missing else first):
        n = features[f].n_bins
        if scan.histogram[features[f].cell] == 0 or not may_beat(scan, features[f].cell, n, False):
            continue
        if features[f].monotone:  # missing values have no order, so they may be parted off anyway
            score_cells(scan, scan.histogram + features[f].cell, layout.n_cells, 1, 0)
            cell = best_scored(scan, 1, &gain)
            propose(scan, gain, f, cell, True)
        for channel in range(layout.n_channels):
            sums = scan.histogram + channel * layout.n_cells + features[f].cell
            for i in range(n if holds(layout, scan.totals, channel) else 0):
                shifted[channel * scan.room + i] = sums[i] - sums[0]
        # The last bin has no edge to be a threshold.
        cell = best_cell(scan, shifted, scan.room, n - 1, features + f, &gain)
        propose(scan, gain, f, cell, False)


cdef void describe_threshold(const Scan* scan, Split* split, double* left) noexcept nogil:
    """Complete the split from the best candidate, and find the totals of its left side."""
    cdef const Layout* layout = scan.scorer.layout
    cdef const Candidate* best = &scan.best
    cdef const Feature* feature = layout.features + best.feature
    cdef const double* counts = scan.histogram + feature.cell
    cdef const double* sums
    cdef int64_t channel, last = best.bin
    for channel in range(layout.n_channels):
        sums, left[channel] = counts + channel * layout.n_cells, 0
        if holds(layout, scan.totals, channel):
            left[channel] = sums[best.bin] - (0 if best.missing_left else sums[0])
    # If the node has no missing values, they follow most of its rows.
    split.missing_left = best.missing_left if counts[0] > 0 else 2 * left[COUNT] > scan.totals[COUNT]
    while 0 < last < feature.n_bins - 1 and counts[last + 1] == counts[last]:
        last += 1
    split.threshold = (best.bin + last) // 2  # the middle of a gap that holds none of the rows
