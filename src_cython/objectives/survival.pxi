# Cox's partial likelihood, and the count of ordered pairs behind a concordance index. Sums that
# run across rows are made by one thread, in the order of the rows.
#
# Uses base/common, base/maths, objectives/gradients.

cdef double DEEPEST_RISK = 600  # how far below the highest a score may lie, so that no sum is 0


def cox_pass(periods, events, deaths, weights, raw, int n_threads, *, stats=None, row_losses=None):
    """Breslow's cumulative hazard in each period, for a row with the highest raw score.

    Period p starts at the p-th distinct time of an event, and `deaths[p]` is the weight of those
    events. Period 0 has none. `periods` holds the last one in which each row is at risk, and
    `events` whether an event ended it.

    `stats` receives each row's weighted gradient and Hessian, with the hazard held fixed.
    `row_losses` receives the rows' terms of the negated log-likelihood, without their weights.
    """
    cdef int64_t i, start, n = raw.size, n_periods = len(deaths)
    cdef const int32_t* period = int32s(periods, n)
    cdef const uint8_t* event = bytes_of(events, n)
    cdef const double* died = doubles(deaths, n_periods)
    cdef const double* w = doubles(weights, n)
    cdef const double* score = doubles(raw, n)
    cdef float* out = floats(stats, 2 * n)
    cdef double* loss = doubles(row_losses, n)
    ratios, sums, hazards = np.empty(n), np.zeros(n_periods), np.zeros(n_periods)
    cdef double* ratio = doubles(ratios, n)
    cdef double* at_risk = doubles(sums, n_periods)
    cdef double* hazard = doubles(hazards, n_periods)
    cdef double weight, expected, total = 0, top = raw.max()
    cdef int team = team_for(n, n_threads)
    for start in prange(0, n, BLOCK, nogil=True, num_threads=team, schedule="static"):
        for i in range(start, min(start + BLOCK, n)):
            ratio[i] = exp(max(score[i] - top, -DEEPEST_RISK))
    with nogil:
        for i in range(n):
            check_index(period[i], n_periods)
            at_risk[period[i]] += ratio[i] * w[i] if w != NULL else ratio[i]
        for i in range(n_periods - 1, 0, -1):
            total += at_risk[i]
            at_risk[i] = total
        for i in range(1, n_periods):
            hazard[i] = hazard[i - 1] + died[i] / at_risk[i]
    if out != NULL:
        for i in prange(n, nogil=True, num_threads=team, schedule="static"):
            weight, expected = w[i] if w != NULL else 1, ratio[i] * hazard[period[i]]
            out[2 * i], out[2 * i + 1] = to_float(weight * (expected - event[i])), to_float(weight * expected)
    if loss != NULL:
        for i in range(n_periods):
            at_risk[i] = log(at_risk[i])
        for i in prange(n, nogil=True, num_threads=team, schedule="static"):
            loss[i] = event[i] * (at_risk[period[i]] - (score[i] - top))
    return hazards


def weigh_lower_ranks(ranks, weights, counts, own_ranks):
    """For each count, the weight of so many first rows whose rank is below the given one.

    Half of the weight of equal ranks is added. `counts` must rise, and ranks be below the number
    of rows. A Fenwick tree makes the time O(n log n).
    """
    cdef int64_t query, at, row = 0, n = len(ranks), n_queries = len(counts)
    cdef const int64_t* rank = int64s(ranks, n)
    cdef const double* w = doubles(weights, n)
    cdef const int64_t* count = int64s(counts, n_queries)
    cdef const int64_t* own = int64s(own_ranks, n_queries)
    result, scratch = np.empty(n_queries), np.zeros(2 * n + 1)
    cdef double* out = doubles(result, n_queries)
    cdef double* tree = doubles(scratch, 2 * n + 1)
    cdef double* equal = tree + n + 1
    with nogil:
        for query in range(n_queries):
            while row < count[query]:
                equal[rank[row]] += w[row]
                at = rank[row] + 1
                while at <= n:
                    tree[at] += w[row]
                    at += at & -at
                row += 1
            out[query], at = equal[own[query]] / 2, own[query]
            while at > 0:
                out[query] += tree[at]
                at -= at & -at
    return result
