# The best split of one node, from its histogram of running sums.
#
# One vectorised loop scores a whole run of features: at a feature's last bin the right side is
# empty, so no boundary needs a test. Missing values are bin 0 and so go left; sending them right,
# and ordering categories, each rewrite one feature's sums and score them with the same loop.
# Among equal gains the lowest feature wins, then the lowest threshold.
#
# Uses base/common, base/maths, forest/tree, grower/layout.

cpdef enum Criterion:
    LEAST_SQUARES  # for gradients; the others are for classes
    GINI
    ENTROPY
    GAIN_RATIO
    ERROR

# In the histogram's integer units.
cdef struct Scorer:
    const Layout* layout
    int criterion
    double min_rows
    double min_weight
    double l1
    double l2
    double category_rows  # a level with fewer rows is not ordered; also the weight of the prior
    int64_t one_hot_bins  # a feature with no more bins splits one level from the rest
    int64_t max_left_levels
    bint bounded  # whether leaf values can meet a monotone constraint's bounds

cdef struct Candidate:
    double gain  # -1 if there is none
    int64_t feature
    int64_t bin
    bint missing_left
    uint8_t[32] left_set

cdef struct Scan:
    const Scorer* scorer
    const double* histogram
    const double* totals
    double weight  # of the node
    double score  # of the node unsplit
    double low  # bounds on leaf values
    double high
    double* scratch  # (4 + channels) arrays of `room` doubles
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


cdef double weight_of(const Layout* layout, const double* totals) noexcept nogil:
    cdef double weight = totals[HESSIAN]
    cdef int64_t channel
    for channel in range(FIRST_CLASS + 1, FIRST_CLASS + layout.n_classes):
        weight += totals[channel]
    return weight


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
    cdef double gl, gr, hl, hr, vl, vr, score
    cdef int64_t i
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


cdef int64_t best_cell(
    Scan* scan, const double* sums, int64_t stride, int64_t n, int64_t monotone, double* gain
) noexcept nogil:
    """The first cell of greatest gain, or -1 if none is allowed or matches the best so far."""
    cdef double* gains = scan.scratch
    cdef double* class_weights = scan.scratch + scan.room
    cdef const double* weights = class_weights
    cdef double rows = scan.scorer.min_rows, weight = scan.scorer.min_weight, score = scan.score
    cdef double most_rows = scan.totals[COUNT] - rows, most_weight = scan.weight - weight
    cdef int64_t i, best = -1
    cdef bint allowed
    check_index(n - 1, scan.room)
    if scan.scorer.criterion == LEAST_SQUARES:
        gradient_scores(scan, sums, stride, n, monotone, gains)
        weights = sums + HESSIAN * stride
    else:
        class_scores(scan, sums, stride, n, gains, class_weights)
    for i in range(n):
        allowed = ((sums[i] >= rows) & (sums[i] <= most_rows) & (weights[i] >= weight)
                   & (weights[i] <= most_weight) & (gains[i] > -INFINITY))
        gains[i] = max(gains[i] - score, 0.) if allowed else -1.
        best = max(best, bits_of(gains[i]))  # as integers, which vectorises
    gain[0] = from_bits(best)
    if best < 0 or gain[0] < scan.best.gain:
        return -1
    cdef int64_t first = n
    for i in range(n):
        first = min(first, i if bits_of(gains[i]) == best else n)
    return first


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

    Penalties on values and bounds only lower a score, so they can be left out.
    """
    if scan.scorer.criterion != LEAST_SQUARES or scan.best.gain < 0:
        return True
    cdef const double* counts = scan.histogram + cell
    cdef const double* hessians = counts + HESSIAN * scan.scorer.layout.n_cells
    cdef const double* gradients = counts + GRADIENT * scan.scorer.layout.n_cells
    cdef double moved = not missing_left, l2 = scan.scorer.l2
    cdef double least_rows = scan.scorer.min_rows + moved * counts[0]
    cdef double most_rows = scan.totals[COUNT] - scan.scorer.min_rows + moved * counts[0]
    cdef double g_low = moved * gradients[0], g_high = scan.totals[GRADIENT] + g_low
    cdef double h_low = moved * hessians[0], h_high = scan.weight + h_low
    cdef double gl, gr, hl, hr, bar = scan.best.gain + scan.score
    cdef int64_t i, found = 0
    bar -= 1e-12 * (scan.best.gain + fabs(scan.score))  # more than any rounding error
    for i in range(n):
        gl, gr = gradients[i] - g_low, g_high - gradients[i]
        hl, hr = hessians[i] - h_low + l2, h_high - hessians[i] + l2
        found |= (<int64_t> (not gl * gl * hr + gr * gr * hl < bar * hl * hr)
                  & <int64_t> (counts[i] >= least_rows) & <int64_t> (counts[i] <= most_rows))
    return found


cdef void scan_ordered(Scan* scan, int64_t first, int64_t stop, bint has_missing) noexcept nogil:
    """Thresholds on consecutive features, which share one monotone direction."""
    cdef const Layout* layout = scan.scorer.layout
    cdef const Feature* features = layout.features
    cdef double* shifted = scan.scratch + 4 * scan.room
    cdef const double* sums
    cdef int64_t i, channel, f = first, start = features[first].cell
    cdef int64_t n = features[stop - 1].cell + features[stop - 1].n_bins - start
    cdef double gain
    cdef int64_t cell = -1
    if may_beat(scan, start, n, True):
        cell = best_cell(scan, scan.histogram + start, layout.n_cells, n, features[f].monotone, &gain)
    if cell >= 0:
        while start + cell >= features[f].cell + features[f].n_bins:
            f += 1
        propose(scan, gain, f, start + cell - features[f].cell, True)
    for f in range(first, stop if has_missing else first):
        n = features[f].n_bins
        if scan.histogram[features[f].cell] == 0 or not may_beat(scan, features[f].cell, n, False):
            continue
        if features[f].monotone:  # missing values have no order, so they may be parted off anyway
            cell = best_cell(scan, scan.histogram + features[f].cell, layout.n_cells, 1, 0, &gain)
            propose(scan, gain, f, cell, True)
        for channel in range(layout.n_channels):
            sums = scan.histogram + channel * layout.n_cells + features[f].cell
            for i in range(n if holds(layout, scan.totals, channel) else 0):
                shifted[channel * scan.room + i] = sums[i] - sums[0]
        # The last bin has no edge to be a threshold.
        cell = best_cell(scan, shifted, scan.room, n - 1, features[f].monotone, &gain)
        propose(scan, gain, f, cell, False)


cdef int64_t order_levels(
    const Scan* scan, const Feature* feature, int64_t channel, uint8_t* order
) noexcept nogil:
    """Sort the levels that have enough rows by their smoothed mean in a channel."""
    cdef const Layout* layout = scan.scorer.layout
    cdef const double* counts = scan.histogram + feature.cell
    cdef double[256] weights
    cdef int32_t[256] keys
    cdef int32_t key, rank
    cdef int64_t i, j, n = 0
    cdef double rows = scan.scorer.category_rows, centre = scan.totals[channel] / scan.weight
    cdef double prior = (rows - 1) * scan.weight / scan.totals[COUNT], excess
    cdef float mean
    memcpy(weights, counts + HESSIAN * layout.n_cells, 8 * feature.n_bins if holds(
        layout, scan.totals, HESSIAN) else 0)
    if not holds(layout, scan.totals, HESSIAN):
        memset(weights, 0, 8 * feature.n_bins)
    for j in range(FIRST_CLASS + 1, FIRST_CLASS + layout.n_classes):
        for i in range(feature.n_bins if scan.totals[j] > 0 else 0):
            weights[i] += counts[j * layout.n_cells + i]
    for i in range(feature.n_bins):
        excess = in_bin(counts + channel * layout.n_cells, i) - centre * in_bin(weights, i)
        mean = excess / (in_bin(weights, i) + prior)
        memcpy(&key, &mean, 4)
        # An integer that sorts as the mean does, with the level in its low byte.
        keys[n] = (key ^ (key >> 31 & 0x7FFFFFFF)) & ~255 | i
        n += in_bin(counts, i) >= rows
    for i in range(n, (n + 15) & ~15):
        keys[i] = 0x7FFFFFFF
    for i in range(n):  # ranking is quadratic, but vectorises and never mispredicts
        key, rank = keys[i], 0
        for j in range((n + 15) & ~15):
            rank += keys[j] < key
        order[rank] = key & 255
    return n


cdef void scan_order(Scan* scan, int64_t f, const uint8_t* order, int64_t n, int step) noexcept nogil:
    """Send the first few of n levels left, reading `order` forward or backward."""
    cdef const Layout* layout = scan.scorer.layout
    cdef double* ordered = scan.scratch + 4 * scan.room
    cdef const double* sums
    cdef int64_t i, channel
    cdef double running, gain
    for channel in range(layout.n_channels):
        sums, running = scan.histogram + channel * layout.n_cells + layout.features[f].cell, 0
        for i in range(n if holds(layout, scan.totals, channel) else 0):
            running += in_bin(sums, order[i * step])
            ordered[channel * scan.room + i] = running
    cdef int64_t last = best_cell(scan, ordered, scan.room, n, 0, &gain)
    if propose(scan, gain, f, last, False):
        memset(scan.best.left_set, 0, 32)
        for i in range(last + 1):
            scan.best.left_set[order[i * step] >> 3] |= 1 << (order[i * step] & 7)


cdef void scan_categorical(Scan* scan, int64_t f) noexcept nogil:
    """Subsets of levels: exact for gradients and two classes, else each class against the rest."""
    cdef const Layout* layout = scan.scorer.layout
    cdef uint8_t[256] order
    cdef int64_t i, n, channel, present = 0, most = scan.scorer.max_left_levels
    for channel in range(FIRST_CLASS, FIRST_CLASS + layout.n_classes):
        present += scan.totals[channel] > 0
    for channel in range(FIRST_CLASS if layout.n_classes else GRADIENT, layout.n_channels):
        if not holds(layout, scan.totals, channel):
            continue
        n = order_levels(scan, layout.features + f, channel, order)
        if n == 0:
            return
        if layout.features[f].n_bins <= scan.scorer.one_hot_bins:
            for i in range(n):
                scan_order(scan, f, order + i, 1, 1)
        else:
            scan_order(scan, f, order, min(n, most), 1)
            # Rare levels stay right, so with any of them the two directions differ.
            if n > most or scan.scratch[4 * scan.room + n - 1] < scan.totals[COUNT]:
                scan_order(scan, f, order + n - 1, min(n, most), -1)
        if present == 2:
            return


cdef void scan_run(Scan* scan, const Run* run, const uint8_t* allowed) noexcept nogil:
    """`allowed` has a flag for each column, or is NULL to allow all."""
    cdef const Feature* features = scan.scorer.layout.features
    cdef int64_t first = run.first, stop
    while first < run.stop:
        stop = run.stop
        if allowed != NULL:
            stop = first + 1
            while stop < run.stop and allowed[features[stop].column] == allowed[features[first].column]:
                stop += 1
        if allowed == NULL or allowed[features[first].column]:
            if features[first].categorical:
                scan_categorical(scan, first)
            else:
                scan_ordered(scan, first, stop, run.has_missing)
        first = stop


cdef void describe_split(
    const Scan* scan, Split* split, uint8_t* right_set, double* left
) noexcept nogil:
    """Turn the best candidate into a split, and find the totals of its left side."""
    cdef const Layout* layout = scan.scorer.layout
    cdef const Candidate* best = &scan.best
    cdef const Feature* feature = layout.features + best.feature
    cdef const double* counts = scan.histogram + feature.cell
    cdef const double* sums
    cdef int64_t b, channel, last = best.bin
    for channel in range(layout.n_channels):
        sums, left[channel] = counts + channel * layout.n_cells, 0
        if not holds(layout, scan.totals, channel):
            continue
        if not feature.categorical:
            left[channel] = sums[best.bin] - (0 if best.missing_left else sums[0])
        for b in range(feature.n_bins if feature.categorical else 0):
            left[channel] += in_bin(sums, b) * (best.left_set[b >> 3] >> (b & 7) & 1)
    # Whatever the node has not seen follows most of its rows.
    cdef bint mostly_left = 2 * left[COUNT] > scan.totals[COUNT]
    memset(split, 0, sizeof(Split))
    split.feature, split.gain = feature.number, best.gain
    if feature.categorical:
        split.set_blocks = 1
        memset(right_set, 0, SET_BLOCK)
        for b in range(256):
            if b < feature.n_bins and in_bin(counts, b) > 0:
                right_set[b >> 3] |= ~best.left_set[b >> 3] & 1 << (b & 7)
            else:
                right_set[b >> 3] |= (not mostly_left) << (b & 7)
        split.missing_left = not right_set[0] & 1
        return
    split.missing_left = best.missing_left if counts[0] > 0 else mostly_left
    while 0 < last < feature.n_bins - 1 and counts[last + 1] == counts[last]:
        last += 1
    split.threshold = (best.bin + last) // 2  # the middle of a gap that holds none of the rows
