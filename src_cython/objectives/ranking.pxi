# The gradients of LambdaMART and XE-NDCG, DCG and precision. One thread takes a whole query, and
# adds its terms in a fixed order.
#
# Uses base/common, base/maths, binning/keys.

cdef enum:
    SORT_RUN = 32  # runs of this many rows are sorted by counting, and then merged
    PAIRS = 16  # this many pairs are evaluated together, at every CPU level
    MAX_DROP = 16  # how far a score may lie below the one that its power is relative to

cpdef enum RankLoss:
    NDCG_SWAPS  # a pair counts by the change in NDCG from swapping it
    PRECISION_SWAPS  # or by that in average precision, where gains are 0 or 1
    EQUAL_PAIRS
    XE_NDCG

cdef struct Ranking:  # a query's rows, best first
    int64_t* keys  # the keys of their scores
    int64_t* places  # their positions in the list of all queries' rows

cdef struct Rivals:  # consecutive rows of a ranking
    float[PAIRS] gain
    float[PAIRS] discount  # as the lower row of a pair
    float[PAIRS] upper_discount
    float[PAIRS] depth  # how far its score lies below that of an earlier row
    float[PAIRS] power  # exp(-depth)
    float[PAIRS] gradient
    float[PAIRS] hessian

cdef struct PairSums:  # for each row of a block, lanes of sums over its pairs with lower rows
    float[PAIRS * PAIRS] gradient
    float[PAIRS * PAIRS] hessian
    float[PAIRS] pull  # the gradients' sizes, for all rows together

cdef struct RankPass:
    const int64_t* starts
    const int64_t* rows
    const double* gains
    const double* discounts
    const double* raw
    const double* weights
    const double* scales
    float* stats
    int64_t truncation, cutoff
    uint64_t seed
    RankLoss loss
    bint precision
    bint normalises


cdef inline int64_t row_at(const RankPass* job, int64_t place) noexcept nogil:
    return job.rows[place] if job.rows != NULL else place


cdef inline void sort_run(
    const RankPass* job, int64_t start, int64_t n, int64_t* keys, int64_t* places
) noexcept nogil:
    """A row's rank is the number of rows that beat it. Counting them takes no branch, and vectorises."""
    cdef int64_t[SORT_RUN] own
    cdef int64_t i, j, rank
    for i in range(SORT_RUN):
        own[i] = INT64_MIN
    for i in range(n):
        own[i] = key_of(job.raw[row_at(job, start + i)])
    for i in range(n):
        rank = 0
        for j in range(SORT_RUN):
            rank += own[j] > own[i] - (j < i)
        keys[rank], places[rank] = own[i], start + i


cdef inline void merge_runs(
    Ranking source, Ranking target, int64_t start, int64_t middle, int64_t end
) noexcept nogil:
    cdef int64_t i, taken, second, left = start, right = middle, at = start
    while left < middle and right < end:
        second = source.keys[right] > source.keys[left]
        taken = left + ((right - left) & -second)
        target.keys[at], target.places[at] = source.keys[taken], source.places[taken]
        left, right, at = left + 1 - second, right + second, at + 1
    taken = left if left < middle else right
    for i in range(end - at):
        target.keys[at + i] = source.keys[taken + i]
        target.places[at + i] = source.places[taken + i]


cdef Ranking rank_rows(const RankPass* job, int64_t start, int64_t n, int64_t* scratch) noexcept nogil:
    """A stable sort by falling score, which needs 4 n words of scratch."""
    cdef Ranking ranking, spare
    cdef int64_t i, at, width = SORT_RUN
    ranking.keys, ranking.places = scratch, scratch + n
    spare.keys, spare.places = scratch + 2 * n, scratch + 3 * n
    for i in range(blocks_in(n, SORT_RUN)):
        at = i * SORT_RUN
        sort_run(job, start + at, min(SORT_RUN, n - at), ranking.keys + at, ranking.places + at)
    while width < n:
        for i in range(blocks_in(n, 2 * width)):
            at = 2 * width * i
            merge_runs(ranking, spare, at, min(at + width, n), min(at + 2 * width, n))
        ranking, spare, width = spare, ranking, 2 * width
    return ranking


cdef double measure_ranking(const RankPass* job, Ranking ranking, int64_t n) noexcept nogil:
    """DCG, or the sum of the precisions at relevant rows, averaged over all orders of ties."""
    cdef int64_t i, end, first = 0, cutoff = min(job.cutoff, n)
    cdef double gain, tied, others, above = 0, total = 0
    while first < cutoff:
        end, tied = first, 0
        while end < n and ranking.keys[end] == ranking.keys[first]:
            gain = job.gains[ranking.places[end]]
            tied += <double> (gain > 0) if job.precision else gain
            end += 1
        gain = tied / (end - first)
        for i in range(first, min(end, cutoff)):
            if job.precision:
                others = (i - first) * (tied - 1) / max(end - first - 1, 1)
                total += gain * (above + others + 1) / (i + 1)
            else:
                total += gain * job.discounts[i]
        first, above = end, above + tied
    return total


cdef void set_powers(Ranking ranking, int64_t first, int64_t n, Rivals* rivals) noexcept nogil:
    """A pair's odds are a ratio of two powers, so each row needs an exp, and no pair does."""
    cdef double[PAIRS] depth
    cdef double top = value_at(ranking.keys[first])
    cdef int64_t block, i
    for block in range(first // PAIRS, blocks_in(n, PAIRS)):
        for i in range(PAIRS):
            depth[i] = 0
        for i in range(min(PAIRS, n - block * PAIRS)):
            depth[i] = clip(top - value_at(ranking.keys[block * PAIRS + i]), 0, 1e30)
        for i in range(PAIRS):
            rivals[block].depth[i] = <float> depth[i]
            rivals[block].power[i] = <float> exp(-clip(depth[i], 0, 3 * MAX_DROP))


cdef inline void pair_with_later(
    Rivals* rivals, int32_t rank, int32_t n, bint pairwise, float floor, float slope, PairSums* out
) noexcept nogil:
    """Pair one row with those below it. Add their derivatives to theirs, and write its own to `out`."""
    cdef Rivals* own = rivals + rank // PAIRS
    cdef Rivals* other
    cdef float[PAIRS] gradients, hessians, pulls
    cdef int32_t block, i, lane = rank % PAIRS
    cdef float zero = 0, one = 1, gain = own.gain[lane], discount = own.upper_discount[lane]
    cdef float depth = own.depth[lane], inverse_power = one / own.power[lane]
    cdef float gap, stake, odds, distance, inverse, gradient, hessian
    for i in range(PAIRS):
        gradients[i] = hessians[i] = pulls[i] = 0
    for block in range((rank + 1) // PAIRS, blocks_in(n, PAIRS)):
        other = rivals + block
        for i in range(PAIRS):
            gap = gain - other.gain[i]
            stake = fabsf(gap) * (discount - other.discount[i])
            stake = one if pairwise & (gap != zero) else stake
            stake = stake if (block * PAIRS + i > rank) & (block * PAIRS + i < n) else zero
            odds = other.power[i] * inverse_power  # the odds that the lower row is the better one
            distance = floor + slope * fabsf(other.depth[i] - depth)
            inverse = one / ((one + odds) * distance)
            stake = stake * inverse
            hessian = stake * odds * (inverse * distance)
            gradient = -(stake * odds) if gap > zero else stake
            other.gradient[i] -= gradient
            other.hessian[i] += hessian
            gradients[i] += gradient
            hessians[i] += hessian
            pulls[i] += fabsf(gradient)
    memcpy(out.gradient + lane * PAIRS, gradients, sizeof(gradients))
    memcpy(out.hessian + lane * PAIRS, hessians, sizeof(hessians))
    for i in range(PAIRS):
        out.pull[i] += pulls[i]


cdef inline void add_across_lanes(const float* terms, float* totals) noexcept nogil:
    """Sum each row's lanes. A block of rows at once vectorises, where one row's sum does not."""
    cdef int row, i
    cdef float total
    for row in range(PAIRS):
        total = 0
        for i in range(PAIRS):
            total += terms[row * PAIRS + i]
        totals[row] += total


cdef double add_pairs(const RankPass* job, Ranking ranking, int64_t n, Rivals* rivals) noexcept nogil:
    """Sum each row's derivatives. Returns the sum of the sizes of all their gradient terms."""
    cdef PairSums sums
    cdef int64_t block, i, rank, anchor = 0, n_upper = min(job.truncation, n - 1)
    cdef double total = 0
    # Dividing by a pair's distance favours close pairs, unless all scores are equal.
    cdef float floor = 1 if ranking.keys[0] == ranking.keys[n - 1] or not job.normalises else 0.01
    set_powers(ranking, anchor, n, rivals)
    memset(sums.pull, 0, sizeof(sums.pull))
    for block in range(blocks_in(n_upper, PAIRS)):
        memset(sums.gradient, 0, sizeof(sums.gradient))
        memset(sums.hessian, 0, sizeof(sums.hessian))
        for rank in range(block * PAIRS, min(block * PAIRS + PAIRS, n_upper)):
            if value_at(ranking.keys[anchor]) - value_at(ranking.keys[rank]) > MAX_DROP:
                anchor = rank
                set_powers(ranking, anchor, n, rivals)
            pair_with_later(rivals, rank, n, job.loss == EQUAL_PAIRS, floor, job.normalises, &sums)
        add_across_lanes(sums.gradient, rivals[block].gradient)
        add_across_lanes(sums.hessian, rivals[block].hessian)
    for i in range(PAIRS):
        total += sums.pull[i]
    return 2 * total


cdef void discount_by_precision(
    const RankPass* job, Ranking ranking, int64_t n, Rivals* rivals
) noexcept nogil:
    """Discounts whose difference is what swapping two rows does to the sum of the precisions."""
    cdef int64_t i
    cdef double relevant, inverse, shared, hits = 0, inverse_ranks = 0
    for i in range(n):
        relevant, inverse = job.gains[ranking.places[i]], 1. / (i + 1)
        shared = hits * inverse - inverse_ranks
        rivals[i // PAIRS].discount[i % PAIRS] = <float> (shared + relevant * inverse)
        rivals[i // PAIRS].upper_discount[i % PAIRS] = <float> (shared + (1 - relevant) * inverse)
        hits, inverse_ranks = hits + relevant, inverse_ranks + relevant * inverse


cdef inline void write_row(
    const RankPass* job, int64_t place, double factor, double gradient, double hessian
) noexcept nogil:
    cdef int64_t row = row_at(job, place)
    cdef double weight = factor * job.weights[row] if job.weights != NULL else factor
    job.stats[2 * row], job.stats[2 * row + 1] = <float> (weight * gradient), <float> (weight * hessian)


cdef void write_lambdas(
    const RankPass* job, Ranking ranking, int64_t n, double scale, Rivals* rivals
) noexcept nogil:
    cdef int64_t i
    cdef double factor, pulls, least = INFINITY
    memset(rivals, 0, blocks_in(n, PAIRS) * sizeof(Rivals))
    for i in range(n):  # only gaps between gains matter, and single precision must keep them
        least = min(least, job.gains[ranking.places[i]])
    for i in range(n):
        rivals[i // PAIRS].gain[i % PAIRS] = <float> ((job.gains[ranking.places[i]] - least) * scale)
        rivals[i // PAIRS].discount[i % PAIRS] = <float> job.discounts[i]
        rivals[i // PAIRS].upper_discount[i % PAIRS] = <float> job.discounts[i]
    if job.loss == PRECISION_SWAPS:
        discount_by_precision(job, ranking, n, rivals)
    pulls = add_pairs(job, ranking, n, rivals) if scale > 0 else 0
    # A query's influence grows only as the logarithm of its pulls: log2(1 + pulls) / pulls.
    factor = 1.4426950408889634 * (log(1 + pulls) / pulls if pulls > 1e-8 else 1)
    factor = factor if job.normalises else 1
    for i in range(n):
        write_row(job, ranking.places[i], factor, rivals[i // PAIRS].gradient[i % PAIRS],
                  rivals[i // PAIRS].hessian[i % PAIRS])


cdef void write_cross_entropies(
    const RankPass* job, int64_t start, int64_t n, double* scratch
) noexcept nogil:
    """XE-NDCG (Bruch, 2021), with three terms of the series for the inverse Hessian."""
    cdef double* shares = scratch
    cdef double* terms = scratch + n
    cdef double* gradients = scratch + 2 * n
    cdef double* inverse_rests = scratch + 3 * n
    cdef double top = -INFINITY, total = 0, wanted = 0
    cdef uint64_t noise
    cdef int64_t i, _order
    for i in range(n):
        shares[i] = job.raw[row_at(job, start + i)]
        top = max(top, shares[i])
        # The score's leading bits renew the noise at each stage, and in a warm start likewise.
        noise = mix(job.seed ^ <uint64_t> bits_of(shares[i]) >> 40, start + i)
        terms[i] = job.gains[start + i] + 1 - to_double(noise >> 32) * 2.0 ** -32
    for i in range(n):
        shares[i] = exp(shares[i] - top)
    for i in range(n):
        total, wanted = total + shares[i], wanted + terms[i]
    for i in range(n):
        shares[i] /= total
        gradients[i] = terms[i] = shares[i] - terms[i] / wanted
        inverse_rests[i] = 1 / max(1 - shares[i], 1e-15)
    for _order in range(2):
        total = 0
        for i in range(n):
            terms[i] *= inverse_rests[i]
            total += terms[i]
        for i in range(n):
            terms[i] = shares[i] * (total - terms[i])
            gradients[i] += terms[i]
    for i in range(n):
        write_row(job, start + i, 1, gradients[i], shares[i] * (1 - shares[i]))


cdef double pass_query(const RankPass* job, int64_t query, int64_t* scratch) noexcept nogil:
    cdef int64_t start = job.starts[query], n = job.starts[query + 1] - start
    if job.stats != NULL and job.loss == XE_NDCG:
        write_cross_entropies(job, start, n, <double*> scratch)
        if not job.cutoff:
            return 0
    cdef Ranking ranking = rank_rows(job, start, n, scratch)
    if job.stats != NULL and job.loss != XE_NDCG:
        write_lambdas(job, ranking, n, job.scales[query], <Rivals*> (scratch + 8 * blocks_in(n, 2)))
    return measure_ranking(job, ranking, n)


def rank_pass(
    starts, rows, gains, discounts, raw, int n_threads, *, stats=None, weights=None, scales=None,
    int64_t truncation=0, RankLoss loss=NDCG_SWAPS, uint64_t seed=0, int64_t cutoff=0,
    bint precision=False, bint normalises=True,
):
    """Rank each query's rows by `raw`, and return the DCG, or summed precision, of its first `cutoff`.

    Query q has rows `rows[starts[q]:starts[q + 1]]`, and at least one. None stands for all rows in
    order. `gains` follows `rows`, and `discounts` has an item for each row of the largest query.

    `stats` receives each row's weighted gradient and Hessian, from the pairs that have a row among
    the first `truncation`. A query's gains are multiplied by its item of `scales`. XE-NDCG
    has no pairs, and takes only the `seed`. Unless it `normalises`, each pair counts in full, however
    far apart its scores are and however many pairs its query has.
    """
    cdef RankPass job
    cdef int64_t query, n = len(gains), n_queries = len(starts) - 1, largest = len(discounts)
    job.starts, job.rows = int64s(starts, n_queries + 1), int64s(rows, n)
    job.gains, job.discounts, job.raw = doubles(gains, n), doubles(discounts, largest), doubles(raw, n)
    job.stats, job.weights = floats(stats, 2 * n), doubles(weights, n)
    job.scales, job.seed, job.normalises = doubles(scales, n_queries), seed, normalises
    job.truncation, job.loss, job.cutoff, job.precision = truncation, loss, cutoff, precision
    cdef int team = team_for(16 * n if n_queries > 1 else 0, n_threads)
    cdef int64_t stride = blocks_in(largest, PAIRS) * (4 * PAIRS + sizeof(Rivals) // 8)
    cdef int64_t _chunk = max(1, min(n_queries * 2048 // n, n_queries // (4 * team)))
    result, scratch_array = np.empty(n_queries), aligned_zeros(team * stride, np.int64)
    cdef double* measures = doubles(result, n_queries)
    cdef int64_t* scratch = int64s(scratch_array, team * stride)
    for query in prange(n_queries, nogil=True, num_threads=team, schedule="dynamic", chunksize=_chunk):
        measures[query] = pass_query(&job, query, scratch + threadid() * stride)
    return result
