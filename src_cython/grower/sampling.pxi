# Gradient-based sampling. A row's chance is the length of (odds.gradient g, odds.hessian h), up to 1.
# Dividing the statistics of the rows that are drawn by their chances keeps every sum unbiased.
#
# Uses no other file.

cdef struct Odds:
    float gradient  # 0 if the tree takes every row
    float hessian
    float outlier  # a row with a larger gradient is always drawn

cdef struct Sampler:
    const Odds* odds  # NULL if every row is taken as it is
    uint64_t seed
    int64_t first_row  # the number of this shard's first row, among the rows of all shards


cdef inline float squared_chance(const float* stats, Odds odds) noexcept nogil:
    cdef float a = stats[0] * odds.gradient, b = stats[1] * odds.hessian, one = 1
    return one if fabsf(stats[0]) > odds.outlier else a * a + b * b


cdef inline float uniform(uint32_t x) noexcept nogil:
    """A hash of x, between 0 and 1. It multiplies only 32 bits, so it vectorises everywhere."""
    x = (x ^ x >> 16) * 0x7FEB352DU
    x = (x ^ x >> 15) * 0x846CA68BU
    return <float> <int32_t> (x >> 8 | 1) * <float> (2.0 ** -24)


cdef inline void draw_rows(
    const Sampler* sampler, const float* stats, int64_t start, int64_t n, uint8_t* flags
) noexcept nogil:
    cdef Odds odds = sampler.odds[0]
    cdef float point
    cdef uint32_t i, first = sampler.seed + sampler.first_row + start
    stats += 2 * start
    for i in range(<uint32_t> n):
        point = uniform(first + i)
        # The test is negated so that a row with NaN is always drawn, and the tree then reports it.
        flags[i] = not squared_chance(stats + 2 * <int64_t> i, odds) <= point * point


cdef inline void divide_by_chances(const Sampler* sampler, float* stats, int64_t n) noexcept nogil:
    cdef Odds odds = sampler.odds[0]
    cdef float weight, one = 1
    cdef int64_t i
    for i in range(n):
        weight = one / sqrtf(min(one, squared_chance(stats + 2 * i, odds)))
        stats[2 * i] *= weight
        stats[2 * i + 1] *= weight
