# An exact weighted quantile for each group of rows, by radix selection.
#
# Each round counts one more digit of the keys that still match their group's answer so far, and
# drops the other rows. Only integer counts are shared, so the work splits over threads and shards.

cdef struct Selection:
    const double* values
    const double* weights
    const int32_t* groups
    const uint8_t* mask
    bint magnitudes
    double weight_scale
    uint64_t* answers  # the digits found so far, in place
    int known_bits
    int digit_bits


cdef inline uint64_t selection_key(const Selection* job, int64_t row) noexcept nogil:
    cdef int64_t bits = bits_of(job.values[row]) & (INT64_MAX if job.magnitudes else -1)
    return bits ^ (bits >> 63 | INT64_MIN)


cdef inline int64_t group_of(const Selection* job, int64_t row) noexcept nogil:
    return job.groups[row] if job.groups != NULL else 0


cdef int64_t keep_candidates(Selection job, uint32_t* rows, int64_t first, int64_t n) noexcept nogil:
    cdef int64_t i, row, kept = 0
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
        rows[kept] = row
        kept += (selection_key(&job, row) ^ job.answers[group_of(&job, row)]) >> (
            64 - job.known_bits) == 0
    return kept


cdef void count_digits(Selection job, const uint32_t* rows, int64_t n, int64_t* counts) noexcept nogil:
    cdef int64_t i, row, digit
    for i in range(n):
        row = rows[i]
        digit = selection_key(&job, row) << job.known_bits >> (64 - job.digit_bits)
        counts[(group_of(&job, row) << job.digit_bits) + digit] += (
            max(1, to_integer(job.weights[row] * job.weight_scale)) if job.weights != NULL else 1)


cdef bint settle_ties(
    Selection* job, const uint32_t* rows, int64_t n, const int64_t* n_candidates, int team,
    int64_t n_groups, shards,
) except -1:
    """If each group's candidates are all equal, they are the answers."""
    seen = np.zeros((team, 2 * n_groups + 8, 1), np.int64)  # bits that some key has, and lacks
    cdef uint64_t* bits = <uint64_t*> int64s(seen, seen.size)
    cdef int64_t i, at, group
    cdef int worker
    for worker in prange(team, nogil=True, num_threads=team, schedule="static"):
        for i in range(share(n, worker, team), share(n, worker, team) + n_candidates[worker]):
            at = worker * (2 * n_groups + 8) + 2 * group_of(job, rows[i])
            bits[at] |= selection_key(job, rows[i])
            bits[at + 1] |= ~selection_key(job, rows[i])
    merged = np.bitwise_or.reduce(shards.gather(np.bitwise_or.reduce(seen)), axis=1)
    if (merged[::2] & merged[1::2]).any():
        return False
    for group in range(n_groups):
        job.answers[group] = <int64_t> merged[2 * group]
    return True


cdef void choose_digits(
    Selection* job, const int64_t* counts, int64_t n_groups, double quantile, int64_t* ranks
) noexcept nogil:
    cdef int64_t group, digit, total, n_digits = 1 << job.digit_bits
    for group in range(n_groups):
        if job.known_bits == 0:
            total = 0
            for digit in range(n_digits):
                total += counts[digit]
            ranks[group] = min(total, max(1, <int64_t> ceil(quantile * total)))
        digit = 0
        while digit < n_digits - 1 and counts[digit] < ranks[group]:
            ranks[group] -= counts[digit]
            digit += 1
        job.answers[group] |= <uint64_t> digit << (64 - job.known_bits - job.digit_bits)
        counts += n_digits
    job.known_bits += job.digit_bits


def group_quantiles(
    values, weights, groups, mask, int64_t n_groups, double quantile, shards, int n_threads,
    bint magnitudes=False,
):
    """For each group, the least value with that share of the group's weight at or below it.

    Without `groups` all rows are one. An empty group gets 0. `magnitudes` takes absolute values.
    """
    cdef int64_t n = len(values), size, start
    cdef double total = 1 if weights is None else exact_sum(weights, None, shards, n_threads)
    answers, ranks, candidates = (
        np.zeros(n_groups, np.int64), np.empty(n_groups, np.int64), np.empty(n, np.uint32))
    cdef Selection job = Selection(
        doubles(values, n), doubles(weights, n), int32s(groups, n), bytes_of(mask, n), magnitudes,
        ldexp(1, 50 - exponent_of(total)), <uint64_t*> int64s(answers, n_groups), 0, 0)
    # A first digit of 12 bits is the sign and the exponent. Small groups cannot pay for so many.
    cdef int widest = max(4, min(12, exponent_of(shards.count(n) / n_groups) + 1))
    cdef int worker, team = team_for(n // n_threads - (n_groups << widest) // 16, n_threads)
    sizes = np.diff(np.arange(team + 1) * n // team)
    cdef int64_t* n_candidates = int64s(sizes, team)
    cdef uint32_t* rows = <uint32_t*> int32s(candidates, n)
    cdef int64_t* counts
    cdef int n_rounds = 0
    while job.known_bits < 64:
        # Whatever survives two rounds in numbers is likely tied, and would survive the others.
        if n_rounds == 3 and settle_ties(&job, rows, n, n_candidates, team, n_groups, shards):
            break
        n_rounds += 1
        job.digit_bits = min(widest, 8, 64 - job.known_bits) if job.known_bits else widest
        size = n_groups << job.digit_bits
        histograms = np.zeros((team, size), np.int64)
        counts = int64s(histograms, team * size)
        for worker in prange(team, nogil=True, num_threads=team, schedule="static"):
            start = share(n, worker, team)
            n_candidates[worker] = keep_candidates(job, rows + start, start, n_candidates[worker])
            count_digits(job, rows + start, n_candidates[worker], counts + worker * size)
        merged = shards.sum(histograms.sum(axis=0) if team > 1 else histograms[0])
        choose_digits(&job, int64s(merged, size), n_groups, quantile, int64s(ranks, n_groups))
    bits = np.where(answers < 0, answers ^ INT64_MIN, ~answers)
    return np.where(ranks > 0, bits.view(np.float64), 0)


def clip_deviations(values, groups, centres, double limit, int n_threads):
    """Replace each value by its distance from its group's centre, clipped to the limit."""
    cdef int64_t i, n = len(values)
    cdef double* x = doubles(values, n)
    cdef const int32_t* group = int32s(groups, n)
    cdef const double* centre = doubles(centres, len(centres))
    for i in prange(n, nogil=True, num_threads=team_for(n, n_threads), schedule="static"):
        x[i] = clip(x[i] - centre[group[i]], -limit, limit)
