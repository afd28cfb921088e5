# Conversions between floats and integers, and our own exp and log. All of them vectorise and give
# the same bits everywhere. exp and log are within about two units in the last place of the truth.
#
# Uses base/common.

cdef extern from *:
    """
    #define FB_ROUNDER 6755399441055744.0
    #define FB_ROUNDER_BITS 0x4338000000000000LL
    """
    # 1.5 * 2^52. Adding it rounds a smaller number to an integer, held in the low bits of the sum.
    # Unlike a cast, that vectorises at every CPU level.
    const double ROUNDER "FB_ROUNDER"
    const int64_t ROUNDER_BITS "FB_ROUNDER_BITS"

# These are variables, because GCC clips to a constant by slow comparisons and blends.
cdef double LARGEST_POWER = 708, LARGEST_FLOAT = 1e38


cdef inline int64_t bits_of(double x) noexcept nogil:
    cdef int64_t bits
    memcpy(&bits, &x, 8)
    return bits


cdef inline double from_bits(int64_t bits) noexcept nogil:
    cdef double x
    memcpy(&x, &bits, 8)
    return x


cdef inline int64_t to_integer(double x) noexcept nogil:
    """The nearest integer, for |x| < 2^51."""
    return bits_of(x + ROUNDER) - ROUNDER_BITS


cdef inline int32_t round_small(float x) noexcept nogil:
    """The nearest integer, for |x| <= 2^22. A vector holds twice as many floats as doubles."""
    cdef int32_t bits
    x += <float> 12582912
    memcpy(&bits, &x, 4)
    return bits - 0x4B400000


cdef inline double to_double(int64_t x) noexcept nogil:
    """The same number as a double, for |x| < 2^51."""
    return from_bits(x + ROUNDER_BITS) - ROUNDER


cdef inline double clip(double x, double low, double high) noexcept nogil:
    x = low if x < low else x
    return high if x > high else x


cdef inline int exponent_of(double x) noexcept nogil:
    """The least e with |x| < 2^e, or 0 for 0."""
    cdef int exponent
    frexp(x, &exponent)
    return exponent


cdef inline double reduce_power(double x, double* scale) noexcept nogil:
    """The small r, and the power of two, for which exp(x) is exp(r) times that scale."""
    x = clip(x, -LARGEST_POWER, LARGEST_POWER)
    cdef double shifted = x * 1.4426950408889634 + ROUNDER
    cdef double k = shifted - ROUNDER
    scale[0] = from_bits(<uint64_t> (bits_of(shifted) + 1023) << 52)
    # ln 2 is taken in two parts. The first is short enough that its product with k is exact.
    return x - k * 0.6931471803691238 - k * 1.9082149292705877e-10


cdef inline double small_exp(double r) noexcept nogil:
    cdef double s = r * r
    cdef double even = 1 / 2. + s * (1 / 24. + s * (1 / 720. + s * (
        1 / 40320. + s * (1 / 3628800. + s * (1 / 479001600.)))))
    cdef double odd = 1 / 6. + s * (1 / 120. + s * (1 / 5040. + s * (
        1 / 362880. + s * (1 / 39916800. + s * (1 / 6227020800.)))))
    return 1 + (r + s * (even + r * odd))


cdef inline double exp(double x) noexcept nogil:
    """The result stays between e^-708 and e^708."""
    cdef double scale = 0, r = reduce_power(x, &scale)
    return small_exp(r) * scale


cdef void exps(const double* x, double factor, bint of_size, int64_t n, double* out) noexcept nogil:
    """exp(factor x), or exp(factor |x|), for up to BLOCK values.

    The CPU overlaps the steps of two short loops far better than those of a long one.
    """
    cdef double[BLOCK] rest
    cdef int64_t i
    for i in range(n):
        rest[i] = reduce_power(factor * (fabs(x[i]) if of_size else x[i]), out + i)
    for i in range(n):
        out[i] *= small_exp(rest[i])


cdef inline double reduce_ratio(double x, double* whole) noexcept nogil:
    """The small r, and the multiple of log(2), for which log(x) is that plus log((1 + r) / (1 - r))."""
    cdef int64_t k = <int64_t> (<uint64_t> (bits_of(x) + 0x00095F619980C433LL) >> 52) - 1023
    cdef double m = from_bits(bits_of(x) - <int64_t> (<uint64_t> k << 52))  # sqrt(1/2) to sqrt(2)
    whole[0] = to_double(k) * 0.6931471805599453
    return (m - 1) / (m + 1)


cdef inline double small_log(double r) noexcept nogil:
    cdef double s = r * r
    cdef double t = s * s
    cdef double even = 2 / 3. + t * (2 / 7. + t * (2 / 11. + t * (2 / 15. + t * (2 / 19.))))
    cdef double odd = 2 / 5. + t * (2 / 9. + t * (2 / 13. + t * (2 / 17. + t * (2 / 21.))))
    return 2 * r + r * s * (even + s * odd)


cdef inline double log(double x) noexcept nogil:
    """x must be positive and not subnormal, or 0. The result at 0 is finite, so 0 log 0 is 0."""
    cdef double whole = 0, r = reduce_ratio(x, &whole)
    return whole + small_log(r)


cdef void take_logs(double* x, int64_t n) noexcept nogil:
    """Of up to BLOCK values, in two loops as in `exps`."""
    cdef double[BLOCK] rest
    cdef int64_t i
    for i in range(n):
        rest[i] = reduce_ratio(x[i], x + i)
    for i in range(n):
        x[i] += small_log(rest[i])


cdef inline double fall_per_unit(double x, double power) noexcept nogil:
    """(1 - power) / x, where power is exp(-x) and x >= 0. It keeps its digits when x is small."""
    return 1 - x * (1 / 2. - x * (1 / 6. - x * (1 / 24.))) if x < 1e-3 else (1 - power) / x


def exp_of(values):
    """Elementwise exp. NumPy's own differs in the last bit between CPUs."""
    result = np.array(values, np.float64, order="C")
    cdef int64_t i, n = result.size
    cdef double* x = doubles(result, n)
    for i in range(n):
        x[i] = exp(x[i])
    return result


def log_of(values):
    """Elementwise log of positive values. NumPy's own differs in the last bit between CPUs."""
    result = np.array(values, np.float64, order="C")
    cdef int64_t i, n = result.size
    cdef double* x = doubles(result, n)
    for i in range(n):
        x[i] = log(x[i])
    return result
