# An exact weighted quantile for each group of rows, by radix selection.
#
# A quantile that falls between two rows is their midpoint, so each group has two searches: search g
# finds the lower row of group g, and search n_groups + g the upper. Each round counts one more digit
# of the keys that still match a search's answer so far, and drops the other rows. While a group's two
# answers agree, its searches share the lower one's counts. Only integer counts are exchanged, so the
# work splits over threads and shards.
#
# Uses base/common, base/maths, base/sums.

cdef struct Selection:
    const double* values
    const double* weights
    const int32_t* groups
    const uint8_t* mask
    int64_t n_groups
    bint magnitudes
    double weight_scale
    uint64_t* answers  # for each search, the leading digits of its answer's key
    int known_bits
    int digit_bits
    bint parted  # whether the two searches of any group have different answers so far


cdef inline uint64_t selection_key(const Selection* job, int64_t row) noexcept nogil:
    """An unsigned integer that sorts as the row's value does."""
    cdef int64_t bits = bits_of(job.values[row]) & (INT64_MAX if job.magnitudes else -1)
    return bits ^ (bits >> 63 | INT64_MIN)


cdef inline int64_t group_of(const Selection* job, int64_t row) noexcept nogil:
    return job.groups[row] if job.groups != NULL else 0


cdef inline bint matches(const Selection* job, int64_t row, int64_t search) noexcept nogil:
    return (selection_key(job, row) ^ job.answers[search]) >> (64 - job.known_bits) == 0


cdef inline int64_t search_of(const Selection* job, int64_t row) noexcept nogil:
    """The search that counts a remaining row."""
    cdef int64_t group = group_of(job, row)
    return group if not job.parted or matches(job, row, group) else job.n_groups + group


cdef int64_t keep_candidates(Selection job, uint32_t* rows, int64_t first, int64_t n) noexcept nogil:
    cdef int64_t i, row, group, kept = 0
    if job.known_bits == 0 and job.mask == NULL:
        for i in range(n):
            rows[i] = first + i
        return n
    if job.known_bits == 0:
        for row in range(first, first + n):
            rows[kept] = row
            kept += job.mask[row] != 0
        return kept
    for i in range(n):
        row = rows[i]
        rows[kept], group = row, group_of(&job, row)
        kept += matches(&job, row, group) | (job.parted and matches(&job, row, job.n_groups + group))
    return kept


cdef void count_digits(Selection job, const uint32_t* rows, int64_t n, int64_t* counts) noexcept nogil:
    cdef int64_t i, row, digit
    for i in range(n):
        row = rows[i]
        digit = selection_key(&job, row) << job.known_bits >> (64 - job.digit_bits)
        counts[(search_of(&job, row) << job.digit_bits) + digit] += (
            max(1, to_integer(job.weights[row] * job.weight_scale)) if job.weights != NULL else 1)


cdef bint settle_ties(
    Selection* job, const uint32_t* rows, int64_t n, const int64_t* n_candidates, int n_parts, int team,
    shards,
) except -1:
    """If each search's candidates are all equal, make them the answers and return True."""
    cdef int64_t i, at, group, upper, stride = 4 * job.n_groups + 8
    seen = np.zeros((n_parts, stride, 1), np.int64)  # the bits that some key has, and that some key lacks
    cdef uint64_t* bits = <uint64_t*> int64s(seen, seen.size)
    cdef int part
    for part in prange(n_parts, nogil=True, num_threads=team, schedule="static"):
        for i in range(share(n, part, n_parts), share(n, part, n_parts) + n_candidates[part]):
            at = part * stride + 2 * search_of(job, rows[i])
            bits[at] |= selection_key(job, rows[i])
            bits[at + 1] |= ~selection_key(job, rows[i])
    merged = np.bitwise_or.reduce(shards.gather(np.bitwise_or.reduce(seen)), axis=1)
    if (merged[::2] & merged[1::2]).any():
        return False
    bits = <uint64_t*> int64s(merged, stride)
    for group in range(job.n_groups):
        upper = job.n_groups + group
        job.answers[upper] = bits[2 * (group if job.answers[upper] == job.answers[group] else upper)]
        job.answers[group] = bits[2 * group]
    return True


cdef void add_parts(int64_t* counts, int64_t size, int n_parts, int team) noexcept nogil:
    """Add the other parts' counts to those of the first."""
    cdef int64_t start, part, i
    for start in prange(0, size, BLOCK, num_threads=team_for(size * (n_parts - 1), team), schedule="static"):
        for part in range(1, n_parts):
            for i in range(start, min(start + BLOCK, size)):
                counts[i] += counts[part * size + i]


cdef void choose_ranks(
    const Selection* job, int64_t group, const int64_t* counts, double quantile, int64_t* ranks
) noexcept nogil:
    """The weight at or below the answers of the group's searches, from the first round's counts."""
    cdef int64_t digit, total = 0
    for digit in range(1 << job.digit_bits):
        total += counts[(group << job.digit_bits) + digit]
    cdef double slack = total * 2.0 ** -36  # covers the rounding of the weights and of the quantile
    ranks[group] = min(total, max(1, <int64_t> ceil(quantile * total - slack)))
    ranks[job.n_groups + group] = min(total, <int64_t> (quantile * total + slack) + 1)


cdef void choose_digit(Selection* job, int64_t search, const int64_t* counts, int64_t* rank) noexcept nogil:
    cdef int64_t digit = 0
    while digit < (1 << job.digit_bits) - 1 and counts[digit] < rank[0]:
        rank[0] -= counts[digit]
        digit += 1
    job.answers[search] |= <uint64_t> digit << (64 - job.known_bits - job.digit_bits)


cdef void choose_digits(
    Selection* job, const int64_t* counts, double quantile, int64_t* ranks, int team
) noexcept nogil:
    cdef int64_t group, upper, counted, n = job.n_groups
    for group in prange(n, num_threads=team_for(n << job.digit_bits, team), schedule="static"):
        if job.known_bits == 0:
            choose_ranks(job, group, counts, quantile, ranks)
        upper = n + group
        counted = group if job.answers[upper] == job.answers[group] else upper
        choose_digit(job, upper, counts + (counted << job.digit_bits), ranks + upper)
        choose_digit(job, group, counts + (group << job.digit_bits), ranks + group)
    for group in range(n):
        job.parted |= job.answers[n + group] != job.answers[group]
    job.known_bits += job.digit_bits


def group_quantiles(
    values, weights, groups, mask, int64_t n_groups, double quantile, shards, int n_threads,
    bint magnitudes=False,
):
    """For each group, the middle of the range of values that minimise the pinball loss.

    Without `groups` all rows are one. An empty group gets 0. `magnitudes` takes absolute values.
    """
    cdef int64_t n = len(values), size, start
    cdef double total = 1 if weights is None else exact_sum(weights, None, shards, n_threads)
    answers, ranks = np.zeros((2, 2 * n_groups), np.int64)
    candidates = np.empty(n, np.uint32)
    cdef Selection job = Selection(
        doubles(values, n), doubles(weights, n), int32s(groups, n), bytes_of(mask, n), n_groups,
        magnitudes, ldexp(1, 50 - exponent_of(total)), <uint64_t*> int64s(answers, 2 * n_groups),
        0, 0, False)
    # A first digit of 12 bits covers the sign and the exponent. Each thread has counts of its own, so
    # fewer bits are quicker where it has few rows of a group. Shards must agree, whatever their threads.
    cdef int part, team = team_for(n // 2, n_threads), n_pairs = max(1, team // 2) if shards.alone else 1
    cdef int widest = max(4, min(12, exponent_of(shards.count(n) / n_groups / n_pairs) + 1))
    cdef int n_parts = max(1, min(team, 8 * n // (n_groups << widest)))
    sizes = np.diff(np.arange(n_parts + 1) * n // n_parts)
    cdef int64_t* n_candidates = int64s(sizes, n_parts)
    cdef uint32_t* rows = <uint32_t*> int32s(candidates, n)
    cdef int64_t* counts
    cdef int n_rounds = 0
    while job.known_bits < 64:
        # Many rows that are still candidates by now are probably tied, and more rounds would not part them.
        if n_rounds == 3 and settle_ties(&job, rows, n, n_candidates, n_parts, team, shards):
            break
        n_rounds += 1
        job.digit_bits = min(widest, 8, 64 - job.known_bits) if job.known_bits else widest
        size = (2 * n_groups if job.parted else n_groups) << job.digit_bits
        histograms = np.empty((n_parts, size), np.int64)
        counts = int64s(histograms, n_parts * size)
        for part in prange(n_parts, nogil=True, num_threads=team, schedule="static"):
            start = share(n, part, n_parts)
            memset(counts + part * size, 0, 8 * size)
            n_candidates[part] = keep_candidates(job, rows + start, start, n_candidates[part])
            count_digits(job, rows + start, n_candidates[part], counts + part * size)
        if n_parts > 1:
            add_parts(counts, size, n_parts, team)
        merged = shards.sum(histograms[0])
        choose_digits(&job, int64s(merged, size), quantile, int64s(ranks, 2 * n_groups), team)
    bits = np.where(answers < 0, answers ^ INT64_MIN, ~answers)
    lower, upper = np.where(ranks > 0, bits.view(np.float64), 0).reshape(2, n_groups)
    return (lower + upper) / 2


def clip_deviations(values, groups, centres, double limit, int n_threads):
    """Replace each value by its distance from its group's centre, clipped to the limit."""
    cdef int64_t i, n = len(values)
    cdef double* x = doubles(values, n)
    cdef const int32_t* group = int32s(groups, n)
    cdef const double* centre = doubles(centres, len(centres))
    for i in prange(n, nogil=True, num_threads=team_for(n, n_threads), schedule="static"):
        x[i] = clip(x[i] - centre[group[i]], -limit, limit)
