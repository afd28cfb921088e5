# Sums of doubles that do not depend on the order of their terms.
#
# The exponent range is cut into limbs of 32 bits at fixed places. A term is sliced into integer
# multiples of the limbs' units, and only the three highest limbs that any term reached are read,
# which keeps at least 63 bits below the largest term. Partial sums merge by integer addition.
#
# Uses base/common, base/maths.

cdef enum:
    LIMBS = 64
    LOWEST_UNIT = -1056  # the exponent of limb 0
    SUM_WORDS = 2 * LIMBS + 8

cdef struct ExactSum:
    int64_t[LIMBS] limbs
    int64_t[LIMBS] reached  # non-zero where a limb has been the highest that some term needed
    int64_t overflowed
    int64_t[7] padding  # keeps threads' sums on separate cache lines


cdef inline int64_t largest_term(const double* x, const double* w, int64_t n) noexcept nogil:
    """The bits of the largest |x * w|. Bits order as the magnitudes do, and compare faster."""
    cdef int64_t i, largest = 0
    for i in range(n):
        largest = max(largest, bits_of(x[i] * w[i] if w != NULL else x[i]) & INT64_MAX)
    return largest


cdef inline void add_terms(ExactSum* total, const double* terms, int64_t n, int64_t largest) noexcept nogil:
    """`largest` is the bits of the largest magnitude among the terms."""
    cdef uint64_t high = 0, middle = 0, low = 0
    cdef double rest, rounded
    cdef int64_t i
    if largest == 0:
        return
    cdef int64_t top = max(2, ((largest >> 52) - 1022 - LOWEST_UNIT) // 32)
    if top >= LIMBS:
        total.overflowed += 1
        return
    cdef double high_rounder = ROUNDER * from_bits((32 * top + LOWEST_UNIT + 1023) << 52)
    cdef double middle_rounder = high_rounder * 2.0 ** -32
    cdef double low_rounder = middle_rounder * 2.0 ** -32
    for i in range(n):
        rounded = terms[i] + high_rounder
        high += bits_of(rounded)
        rest = terms[i] - (rounded - high_rounder)
        rounded = rest + middle_rounder
        middle += bits_of(rounded)
        rest = rest - (rounded - middle_rounder)
        low += bits_of(rest + low_rounder)
    total.limbs[top] += <int64_t> (high - n * <uint64_t> bits_of(high_rounder))
    total.limbs[top - 1] += <int64_t> (middle - n * <uint64_t> bits_of(middle_rounder))
    total.limbs[top - 2] += <int64_t> (low - n * <uint64_t> bits_of(low_rounder))
    total.reached[top] += 1


cdef void merge_sums(ExactSum* total, const ExactSum* part) noexcept nogil:
    cdef int i
    for i in range(SUM_WORDS):
        (<int64_t*> total)[i] += (<const int64_t*> part)[i]


cdef double value_of(const ExactSum* total) noexcept nogil:
    """The sum, which is infinite if any term was NaN or beyond 2^991."""
    cdef int limb, top = LIMBS - 1
    cdef double value = 0
    if total.overflowed:
        return INFINITY
    while top > 2 and not total.reached[top]:
        top -= 1
    for limb in range(top, top - 3, -1):
        value += ldexp(<double> total.limbs[limb], 32 * limb + LOWEST_UNIT)
    return value


cdef class Sums:
    """A few exact sums for each worker of a team."""

    cdef object words
    cdef ExactSum* first
    cdef int count

    def __cinit__(self, int team, int count):
        self.words = np.zeros((team, count, SUM_WORDS), np.int64)
        self.first = <ExactSum*> int64s(self.words, team * count * SUM_WORDS)
        self.count = count

    cdef inline ExactSum* of_this_thread(self) noexcept nogil:
        return self.first + openmp.omp_get_thread_num() * self.count

    cdef list values(self, shards):
        words = shards.sum(self.words.sum(axis=0))
        cdef ExactSum* totals = <ExactSum*> int64s(words, self.count * SUM_WORDS)
        return [value_of(totals + i) for i in range(self.count)]


cdef inline void add_weighted(
    ExactSum* total, const double* values, const double* weights, int64_t n
) noexcept nogil:
    cdef double[BLOCK] terms
    cdef int64_t i
    if weights == NULL:
        add_terms(total, values, n, largest_term(values, NULL, n))
        return
    for i in range(n):
        terms[i] = values[i] * weights[i]
    add_terms(total, terms, n, largest_term(terms, NULL, n))


cdef inline const double* offset_or_null(const double* optional, int64_t start) noexcept nogil:
    return optional + start if optional != NULL else NULL


def exact_sum(values, weights, shards, int n_threads):
    """The sum of values, times weights if given, over all shards."""
    cdef int64_t start, n = len(values)
    cdef const double* x = doubles(values, n)
    cdef const double* w = doubles(weights, n)
    cdef int team = team_for(n // 4, n_threads)
    cdef Sums sums = Sums(team, 1)
    for start in prange(0, n, BLOCK, nogil=True, num_threads=team, schedule="static"):
        add_weighted(sums.of_this_thread(), x + start, offset_or_null(w, start), min(BLOCK, n - start))
    return sums.values(shards)[0]


cdef inline void add_by_group(
    int64_t* totals, const double* x, const double* w, const int32_t* group, const uint8_t* mask,
    int64_t n, double scale,
) noexcept nogil:
    cdef int64_t[2 * BLOCK + 1] buffer
    cdef int64_t* parts = buffer + (<size_t> &buffer[0] & 8) // 8  # aligned for Pair
    cdef int64_t i
    cdef double term
    for i in range(n):
        term = (x[i] * w[i] if w != NULL else x[i]) * scale
        if mask != NULL:
            term = term if mask[i] else 0
        parts[2 * i] = to_integer(term)
        parts[2 * i + 1] = to_integer((term - to_double(parts[2 * i])) * 2.0 ** 31)
    for i in range(n):
        (<Pair*> totals)[group[i]] = pair_add((<Pair*> totals)[group[i]], (<Pair*> parts)[i])


def group_sums(values, weights, groups, mask, int64_t n_groups, shards, int n_threads):
    """Each group's sum of values times weights, to 62 bits below the largest term.

    Given a mask, only its rows count.
    """
    cdef int64_t start, n = len(values), stride = 2 * n_groups + 8
    cdef const double* x = doubles(values, n)
    cdef const double* w = doubles(weights, n)
    cdef const int32_t* group = int32s(groups, n)
    cdef const uint8_t* flags = bytes_of(mask, n)
    cdef int worker, team = team_for(n - 4 * n_groups * n_threads, n_threads)
    maxima = np.zeros(team)
    cdef int64_t* largest = int64s(maxima, team)
    for worker in prange(team, nogil=True, num_threads=team, schedule="static"):
        start = share(n, worker, team)
        largest[worker] = largest_term(
            x + start, offset_or_null(w, start), share(n, worker + 1, team) - start)
    cdef double bound = shards.max(maxima.max())
    if not bound < INFINITY:
        return np.full(n_groups, NAN)
    cdef double scale = ldexp(1, min(31 - exponent_of(bound), 1000))
    words = aligned_zeros(team * stride, np.int64)
    cdef int64_t* totals = int64s(words, team * stride)
    for start in prange(0, n, BLOCK, nogil=True, num_threads=team, schedule="static"):
        add_by_group(totals + threadid() * stride, x + start, offset_or_null(w, start), group + start,
                     flags + start if flags != NULL else NULL, min(BLOCK, n - start), scale)
    parts = shards.sum(words.reshape(team, stride).sum(axis=0))[:2 * n_groups]
    return (parts[::2] + parts[1::2] * 2.0 ** -31) / scale
